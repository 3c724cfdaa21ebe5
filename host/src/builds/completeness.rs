//! Finds libraries that are only partly written, which would crash the system's loader.
//!
//! A truncated file has parts that lie past its end. A preallocated one has zeros where its
//! format allows none, and each format has something of that kind at its very end.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use object::read::elf::{ElfFile, FileHeader, SectionHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadRef, SectionKind, elf, pe,
};

use super::Cause;
use super::inspect::{Data, Library};

pub const CUT_OFF: Cause = Cause::Incomplete("its headers describe parts that are not there");
pub const UNWRITTEN: Cause = Cause::Incomplete("parts of it are still all zeros");

/// Longer than any padding between functions.
const HOLE_BYTES: usize = 16 << 10;

pub fn check(library: &Library, file: &File) -> Result<(), Cause> {
    let size = file.metadata()?.len();
    let segments = library.segments().map(|segment| segment.file_range());
    let sections = library.sections().filter_map(|section| section.file_range());
    if segments.chain(sections).any(|(start, length)| start.saturating_add(length) > size) {
        return Err(CUT_OFF);
    }
    let has_end = match library {
        Library::Elf32(library) => elf_has_end(library),
        Library::Elf64(library) => elf_has_end(library),
        Library::Pe32(library) => pe_has_end(library, size)?,
        Library::Pe64(library) => pe_has_end(library, size)?,
        // Mach-O ends with the names of its symbols, and a signature that the system checks.
        _ => library.symbols().last().is_none_or(|last| last.name().is_ok_and(|n| !n.is_empty())),
    };
    if !has_end || library.segments().next().is_none() || code_has_hole(library, file)? {
        return Err(UNWRITTEN);
    }
    Ok(())
}

/// ELF ends with its section headers or, after `patchelf`, with its dynamic table.
fn elf_has_end<'a, Elf: FileHeader>(library: &ElfFile<'a, Elf, Data<'a>>) -> bool {
    let endian = library.endian();
    let sections = library.elf_section_table();
    let is_written = |header: &Elf::SectionHeader| match header.sh_type(endian) {
        elf::SHT_NULL => false,
        elf::SHT_STRTAB => header.sh_size(endian).into() > 0,
        _ => true,
    };
    let dynamic = library.section_by_name(".dynamic");
    sections.iter().skip(1).all(is_written)
        && dynamic.is_none_or(|section| section.data().is_ok_and(|table| !is_blank(table)))
}

/// PE ends with its relocations, then the names of its symbols, then a signature, if it has each.
fn pe_has_end<'a, Pe: ImageNtHeaders>(
    library: &PeFile<'a, Pe, Data<'a>>,
    size: u64,
) -> Result<bool, Cause> {
    let data = library.data();
    // Relocations and names may end with two bytes of zeros, but never with four.
    let ends_written = |start: u64, length: u64| {
        let end = data.read_bytes_at((start + length).saturating_sub(4), 4);
        end.map(|end| !is_blank(end)).map_err(|()| CUT_OFF)
    };
    let mut written = true;

    if let Some(relocations) = library.data_directory(pe::IMAGE_DIRECTORY_ENTRY_BASERELOC) {
        let (start, length) = relocations.file_range(&library.section_table()).or(Err(CUT_OFF))?;
        written &= ends_written(start.into(), length.into())?;
    }
    let header = library.nt_headers().file_header();
    let symbols = u64::from(header.pointer_to_symbol_table.get(LittleEndian));
    if symbols != 0 {
        let count = u64::from(header.number_of_symbols.get(LittleEndian));
        let names = symbols + count * pe::IMAGE_SIZEOF_SYMBOL as u64;
        let length = data.read_at::<object::U32<LittleEndian>>(names).or(Err(CUT_OFF))?;
        let length = length.get(LittleEndian);
        written &= length >= 4 && ends_written(names, length.into())?;
    }
    if let Some(signature) = library.data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY) {
        // This one directory gives a file offset in place of an address.
        let (start, length) = signature.address_range();
        if u64::from(start) + u64::from(length) > size {
            return Err(CUT_OFF);
        }
    }
    Ok(written)
}

/// Linkers and parallel downloads write out of order, so the end can arrive before the middle.
fn code_has_hole(library: &Library, mut file: &File) -> Result<bool, Cause> {
    let code = library.sections().filter(|section| section.kind() == SectionKind::Text);
    let mut block = [0; HOLE_BYTES];
    for (start, length) in code.filter_map(|section| section.file_range()) {
        file.seek(SeekFrom::Start(start))?;
        for _ in 0..length / HOLE_BYTES as u64 {
            file.read_exact(&mut block)?;
            if is_blank(&block) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
