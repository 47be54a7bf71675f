//! Compiled programs, as files to take to another system.

use std::path::Path;

use object::{Object, ObjectSection, ObjectSegment};
use trial::{Error, Result};

/// Whether a compiled program needs a loader, and with it shared libraries.
pub fn is_dynamic(program: &Path) -> Result<bool> {
    let bytes = fs_err::read(program)?;
    let elf = object::File::parse(&*bytes).map_err(|_| {
        Error::input(format!(
            "{} is not a compiled program; for a script, list its interpreter",
            program.display()
        ))
    })?;
    Ok(elf.section_by_name(".interp").is_some())
}

/// A compiled program without its symbols and debugging information, which are most of it.
pub fn loadable_part(program: &Path) -> Result<Vec<u8>> {
    let mut bytes = fs_err::read(program)?;
    let ends = object::File::parse(&*bytes)
        .map(|elf| elf.segments().map(|s| s.file_range().0 + s.file_range().1).max());
    if let Ok(Some(end)) = ends {
        bytes.truncate(end as usize);
    }
    Ok(bytes)
}

/// The program that the kernel starts in order to run this one: a script's interpreter, or a loader.
pub fn interpreter(program: &[u8]) -> Option<&Path> {
    let name = match program.strip_prefix(b"#!") {
        Some(line) => line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty())?,
        None => {
            let section =
                object::File::parse(program).ok()?.section_by_name(".interp")?.data().ok()?;
            section.strip_suffix(b"\0")?
        }
    };
    Some(Path::new(str::from_utf8(name).ok()?))
}
