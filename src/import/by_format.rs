//! Reads a problem with the reader of its format, and then does what all formats have in common.

use super::reader::Reader;
use super::{Format, Lint, Package, cms, dmoj, hustoj, hydro, kattis, luogu, plain, polygon, qingdao, syzoj, uoj};

/// The formats that one settings file marks, by its name alone.
pub(super) const SETTINGS_FILES: [(&str, Format); 4] = [
    (dmoj::SETTINGS, Format::Dmoj),
    (uoj::SETTINGS, Format::Uoj),
    (syzoj::SETTINGS, Format::Syzoj),
    (cms::SETTINGS, Format::Cms),
];

pub(super) fn read(format: Format, mut reader: Reader) -> Result<Package, String> {
    let read = match format {
        Format::Plain | Format::Fps | Format::Tasks => plain::read,
        Format::Kattis | Format::Domjudge => kattis::read,
        Format::Polygon => polygon::read,
        Format::Hydro => hydro::read,
        Format::Luogu => luogu::read,
        Format::Qingdao => qingdao::read,
        Format::Hustoj => hustoj::read,
        Format::Dmoj => dmoj::read,
        Format::Uoj => uoj::read,
        Format::Syzoj => syzoj::read,
        Format::Cms => cms::read,
    };
    let mut package = read(&mut reader)?;
    // If a format has no place for example solutions, the package may keep them where a plain problem does.
    if package.examples.is_empty() && ![Format::Kattis, Format::Plain].contains(&format) {
        package.examples = plain::examples(&mut reader);
    }
    if package.problem.judging.output_only && format != Format::Plain {
        // These examples are outputs, so they are cleaned up as the answers are.
        for (name, content) in package.examples.iter_mut().flat_map(|example| &mut example.program.files) {
            *content = reader.unix_copy(name, *content)?;
        }
    }
    let has_settings = [Format::Kattis, Format::Hydro].contains(&format)
        || SETTINGS_FILES.iter().any(|(_, own)| *own == format)
        || reader.has(plain::SETTINGS);
    if let Some(path) =
        reader.likely_checker().filter(|_| package.problem.judging.compares() && format != Format::Polygon)
    {
        let detail = format!(
            "{} looks like a checker or interactor, but the format {format} does not use it",
            reader.show(&path)
        );
        if !has_settings && reader.options.format.is_none() {
            return Err(detail + ": name it in a problem.toml, or pass --format to judge without it");
        }
        reader.warn(Lint::Import, detail);
    }
    package.finish(reader)
}
