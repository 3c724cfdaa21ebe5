//! Points a loaded library's imports at other functions.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use object::pe::ImageNtHeaders64;
use object::read::pe::{ImageOptionalHeader as _, Import, PeFile64};
use object::{LittleEndian, ReadCache};
use widestring::U16CString;
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, VirtualProtect};

/// Replaces each import for which `hook` has a function, and returns where the library lies.
pub fn redirect(library: &Path, hook: fn(&[u8]) -> Option<*const ()>) -> Result<Range<usize>> {
    let name = U16CString::from_os_str(library)?;
    // SAFETY: the name ends in a zero.
    let base = unsafe { GetModuleHandleW(name.as_ptr()) };
    ensure!(!base.is_null(), io::Error::last_os_error());

    let data = ReadCache::new(File::open(library)?);
    let file = PeFile64::parse(&data)?;
    let table = file.import_table()?.context("it imports nothing")?;
    for descriptor in table.descriptors()? {
        let descriptor = descriptor?;
        let from = table.name(descriptor.name.get(LittleEndian))?;
        ensure!(!from.starts_with(b"std-"), "it shares its standard library");
        // In the file, each slot still names the function whose address it has in memory.
        let slots = descriptor.first_thunk.get(LittleEndian);
        let mut thunks = table.thunks(slots)?;
        let mut slot = base.wrapping_byte_add(slots as usize).cast::<*const ()>();
        while let Some(thunk) = thunks.next::<ImageNtHeaders64>()? {
            if let Import::Name(_, name) = table.import::<ImageNtHeaders64>(thunk)?
                && let Some(hook) = hook(name)
            {
                // SAFETY: the system's loader has filled this slot, and the hook has the same type.
                unsafe { overwrite(slot, hook) }?;
            }
            slot = slot.wrapping_add(1);
        }
    }
    let size = file.nt_headers().optional_header.size_of_image() as usize;
    Ok(base.addr()..base.addr() + size)
}

/// # Safety
/// `slot` must be mapped, and `function` must be able to stand in for what it holds.
unsafe fn overwrite(slot: *mut *const (), function: *const ()) -> Result<()> {
    let (size, mut protection) = (size_of_val(&function), 0);
    // SAFETY: the caller's promise. The page may hold code too, so it stays executable.
    unsafe {
        let is_open = VirtualProtect(slot.cast(), size, PAGE_EXECUTE_READWRITE, &mut protection);
        ensure!(is_open != 0, io::Error::last_os_error());
        slot.write_unaligned(function);
        VirtualProtect(slot.cast(), size, protection, &mut protection);
    }
    Ok(())
}
