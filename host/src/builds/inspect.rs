//! Decides whether a file is a plugin that this host can load, and reads its manifest.

use std::env::consts::ARCH;
use std::fs::File;

use aalis_abi::{ABI_VERSION, MANIFEST_SECTIONS, Manifest};
use object::{Architecture, Object, ObjectKind, ObjectSection, ReadCache, ReadRef};
use serde::Deserialize;

use super::{Cause, completeness};
use crate::config::is_id_part;

/// Reads only the parts that are asked for, so a large file takes little memory.
pub type Data<'a> = &'a ReadCache<&'a File>;
pub type Library<'a> = object::File<'a, Data<'a>>;

const ELF: &str = "ELF (Linux)";
const PE: &str = "PE (Windows)";
const MACH_O: &str = "Mach-O (macOS)";
const HOST_FORMAT: &str = match (cfg!(windows), cfg!(target_vendor = "apple")) {
    (true, _) => PE,
    (_, true) => MACH_O,
    _ => ELF,
};
const MAGIC_NUMBERS: [(&[u8], &str); 4] =
    [(b"\x7fELF", ELF), (b"MZ", PE), (b"\xcf\xfa\xed\xfe", MACH_O), (b"\xce\xfa\xed\xfe", MACH_O)];
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub fn inspect(file: &File) -> Result<Manifest, Cause> {
    let size = file.metadata()?.len();
    let data = &ReadCache::new(file);
    let head = data.read_bytes_at(0, size.min(64)).map_err(|()| completeness::CUT_OFF)?;
    let format = format_of(head)?;
    let library = Library::parse(data).map_err(|_| completeness::CUT_OFF)?;
    check_kind(&library)?;
    completeness::check(&library, file)?;
    if format != HOST_FORMAT {
        return Err(Cause::OtherSystem { found: format, host: HOST_FORMAT });
    }
    check_machine(&library)?;
    let manifest = read_manifest(&library)?;
    check_own_std(&library)?;
    Ok(manifest)
}

fn format_of(head: &[u8]) -> Result<&'static str, Cause> {
    if head.is_empty() {
        return Err(Cause::Empty);
    }
    let Some(last) = head.iter().rposition(|&byte| byte != 0) else {
        return Err(completeness::UNWRITTEN);
    };
    let written = &head[..=last];
    let known = MAGIC_NUMBERS
        .iter()
        .find(|(magic, _)| written.starts_with(magic) || magic.starts_with(written));
    known.map(|&(_, format)| format).ok_or(Cause::NotALibrary(match head {
        [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => "a static archive",
        [0xca, 0xfe, 0xba, ..] => "a universal binary, of which `lipo -thin` makes a library",
        _ => "text or other data",
    }))
}

fn check_kind(library: &Library) -> Result<(), Cause> {
    // A position-independent ELF executable calls itself a library, but names an interpreter.
    let is_program = library.section_by_name(".interp").is_some();
    match library.kind() {
        ObjectKind::Dynamic if !is_program => Ok(()),
        ObjectKind::Dynamic | ObjectKind::Executable => Err(Cause::NotALibrary("an executable")),
        ObjectKind::Relocatable => Err(Cause::NotALibrary("an object file")),
        _ if library.segments().next().is_none() => Err(completeness::UNWRITTEN),
        _ => Err(Cause::NotALibrary("another kind of binary")),
    }
}

fn check_machine(library: &Library) -> Result<(), Cause> {
    // `object` and Rust give machines the same names, but for this one.
    let found = match library.architecture() {
        Architecture::I386 => "x86".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    if found == ARCH { Ok(()) } else { Err(Cause::OtherMachine { found, host: ARCH }) }
}

/// A shared std would start the plugin's threads where the host cannot see them.
fn check_own_std(library: &Library) -> Result<(), Cause> {
    let names = library.section_by_name(".dynstr").and_then(|section| section.data().ok());
    let mut names = names.unwrap_or_default().split(|&byte| byte == 0);
    if names.any(|name| name.starts_with(b"libstd-")) { Err(Cause::SharedStd) } else { Ok(()) }
}

fn read_manifest(library: &Library) -> Result<Manifest, Cause> {
    let section = MANIFEST_SECTIONS.iter().find_map(|name| library.section_by_name(name));
    let section = section.ok_or(Cause::NotAPlugin)?;
    if section.size() > MAX_MANIFEST_BYTES {
        return Err(Cause::BadManifest("it is larger than 1 MiB".into()));
    }
    let json = str::from_utf8(section.data().map_err(unreadable)?).map_err(unreadable)?;
    parse_manifest(json.trim_matches('\0'))
}

fn parse_manifest(json: &str) -> Result<Manifest, Cause> {
    // Under another ABI, every other key may have another shape.
    #[derive(Deserialize)]
    struct Versioned {
        abi: u64,
    }
    let Versioned { abi } = serde_json::from_str(json).map_err(unreadable)?;
    if abi != u64::from(ABI_VERSION) {
        return Err(Cause::OtherAbi { found: abi });
    }
    let manifest: Manifest = serde_json::from_str(json).map_err(unreadable)?;
    if !is_id_part(&manifest.name) {
        return Err(unreadable(format!("{:?} cannot be a plugin's name", manifest.name)));
    }
    Ok(manifest)
}

fn unreadable(error: impl ToString) -> Cause {
    Cause::BadManifest(error.to_string())
}
