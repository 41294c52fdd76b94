//! Checks that a compiler's output can be executed. A failed exec is JE, which a source must not be able to cause.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{ET_DYN, ET_EXEC, PT_INTERP};
use elf::endian::AnyEndian;

use super::executable::ProgramFolder;
use crate::model::Isolation;
use crate::sandbox::Command;

/// Returns the message for a compile error, if `command` starts a file in `folder` that the kernel would refuse.
pub fn check(command: &Command, folder: &ProgramFolder) -> Option<&'static str> {
    const NO_PROGRAM: &str =
        "the compiler made no executable: the source needs a main program, and not only a module\n";
    let path = folder.on_host().join(Path::new(command.arguments.first()?).strip_prefix(folder.as_seen()).ok()?);
    if !path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0) {
        return Some(NO_PROGRAM);
    }
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    if ![ET_EXEC, ET_DYN].contains(&elf.ehdr.e_type) {
        return Some(NO_PROGRAM);
    }
    let segment = *elf.segments().iter().find(|segment| segment.p_type == PT_INTERP)?;
    let named = elf
        .segment_data(&segment)
        .ok()
        .and_then(|bytes| std::ffi::CStr::from_bytes_with_nul(bytes).ok()?.to_str().ok());
    let is_loader = |loader: &Path| {
        let has_usual_name = loader.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
        has_usual_name
            && loader.is_absolute()
            && loader.is_file()
            && (folder.isolation == Isolation::None || command.layout.shows(loader))
    };
    (!named.map(Path::new).is_some_and(is_loader))
        .then_some("the executable needs a dynamic loader that its sandbox does not have\n")
}
