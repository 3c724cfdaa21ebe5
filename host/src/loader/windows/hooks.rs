//! What a library calls in place of the system functions that would outlive it.
//!
//! Each hook passes its caller's arguments to the real function, which is why that call is sound,
//! and notes the result in the ledger under the library that the code in question lies in.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::os::windows::io::BorrowedHandle;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::System::Console::{PHANDLER_ROUTINE, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::{
    CreateThread, LPTHREAD_START_ROUTINE, RegisterWaitForSingleObject, TLS_OUT_OF_INDEXES,
    TlsAlloc, TlsFree, UnregisterWaitEx, WAITORTIMERCALLBACK,
};
use windows_sys::core::BOOL;

use super::ledger::Ledger;

/// The hook for an imported function, if it needs one.
pub fn find(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"CreateThread" => create_thread as _,
        b"RegisterWaitForSingleObject" => register_wait as _,
        b"UnregisterWaitEx" => unregister_wait as _,
        b"SetConsoleCtrlHandler" => set_console_handler as _,
        b"TlsAlloc" => allocate_index as _,
        b"TlsFree" => free_index as _,
        _ => return None,
    })
}

unsafe extern "system" fn create_thread(
    attributes: *const SECURITY_ATTRIBUTES,
    stack: usize,
    main: LPTHREAD_START_ROUTINE,
    argument: *const c_void,
    flags: u32,
    id: *mut u32,
) -> HANDLE {
    extern "system" fn do_nothing(_: *mut c_void) -> u32 {
        0
    }

    // Locked throughout, so that a check sees either the new thread or no thread in the making.
    let mut ledger = Ledger::lock();
    let owner = main.and_then(|main| ledger.owner_of(main as usize));
    let is_closing = owner.as_ref().is_some_and(|owner| owner.is_closing);
    let main: LPTHREAD_START_ROUTINE = if is_closing { Some(do_nothing) } else { main };
    // SAFETY: the caller's arguments.
    let thread = unsafe { CreateThread(attributes, stack, main, argument, flags, id) };
    if let Some(owner) = owner.filter(|_| !thread.is_null()) {
        // SAFETY: the handle is open, and its owner has not seen it yet.
        match unsafe { BorrowedHandle::borrow_raw(thread) }.try_clone_to_owned() {
            Ok(thread) => owner.add_thread(thread),
            Err(_) => owner.pinned = Some("it started a thread that the host cannot follow"),
        }
    }
    thread
}

/// Tokio waits for a child process in this way.
unsafe extern "system" fn register_wait(
    wait: *mut HANDLE,
    object: HANDLE,
    callback: WAITORTIMERCALLBACK,
    argument: *const c_void,
    timeout: u32,
    flags: u32,
) -> BOOL {
    // SAFETY: the caller's arguments; on success, `wait` has been written.
    unsafe {
        let done = RegisterWaitForSingleObject(wait, object, callback, argument, timeout, flags);
        if let Some(callback) = callback.filter(|_| done != 0)
            && let Some(owner) = Ledger::lock().owner_of(callback as usize)
        {
            owner.waits.push((*wait).addr());
        }
        done
    }
}

unsafe extern "system" fn unregister_wait(wait: HANDLE, completion: HANDLE) -> BOOL {
    // Only this form blocks until the callback has returned, and meanwhile its caller keeps the
    // library mapped. Struck out first, since another wait may get the same handle right after.
    if completion == INVALID_HANDLE_VALUE {
        Ledger::lock().all().for_each(|owner| owner.waits.retain(|known| *known != wait.addr()));
    }
    // SAFETY: the caller's arguments.
    unsafe { UnregisterWaitEx(wait, completion) }
}

/// `tokio::signal` installs one, and never removes it.
unsafe extern "system" fn set_console_handler(handler: PHANDLER_ROUTINE, add: BOOL) -> BOOL {
    if let Some(handler) = handler
        && let Some(owner) = Ledger::lock().owner_of(handler as usize)
    {
        owner.pinned = Some("it installed a handler for console signals");
    }
    // SAFETY: the caller's arguments.
    unsafe { SetConsoleCtrlHandler(handler, add) }
}

/// `TlsAlloc` has no arguments, so only the return address tells who is asking.
#[unsafe(naked)]
unsafe extern "system" fn allocate_index() -> u32 {
    naked_asm!("mov rcx, [rsp]", "jmp {}", sym allocate_index_for)
}

extern "system" fn allocate_index_for(caller: usize) -> u32 {
    // SAFETY: it has no conditions.
    let index = unsafe { TlsAlloc() };
    if let Some(owner) = Ledger::lock().owner_of(caller).filter(|_| index != TLS_OUT_OF_INDEXES) {
        owner.indexes.push(index);
    }
    index
}

unsafe extern "system" fn free_index(index: u32) -> BOOL {
    Ledger::lock().all().for_each(|owner| owner.indexes.retain(|known| *known != index));
    // SAFETY: the caller's argument.
    unsafe { TlsFree(index) }
}
