//! Finds the shared libraries that a toolchain's files load, by the rules of ld.so(8).
//!
//! `ldd` would do this too, but it runs the loader on each file, and a file can make the loader run code.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, PT_INTERP, SHT_DYNAMIC};
use elf::endian::AnyEndian;

/// A dynamically linked program needs this file in addition to its libraries.
const LOADER_CACHE: &str = "/etc/ld.so.cache";
/// The loader looks here if its cache does not have a library.
const DEFAULT_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// What an executable or a library asks of the loader.
struct ElfObject {
    machine: u16,
    interpreter: Option<PathBuf>,
    needed: Vec<String>,
    /// These folders are also searched for the libraries that this object's libraries need.
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

/// Returns the libraries that these files load, directly or not, including the loader. A file that is not an ELF object
/// loads none. A library that cannot be found is left out, because a runtime may have loaded it by its path.
pub fn libraries(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let (cached, mut found) = (loader_cache(), BTreeSet::new());
    let mut pending: Vec<_> =
        files.into_iter().filter_map(|file| Some((ElfObject::read(file.as_ref())?, Vec::new()))).collect();
    while let Some((ElfObject { machine, interpreter, needed, mut rpath, runpath }, inherited)) = pending.pop() {
        found.extend(interpreter);
        rpath.extend(inherited);
        for name in needed {
            let own = if runpath.is_empty() { &rpath } else { &runpath }.iter().map(|folder| folder.join(&name));
            let known = cached.iter().filter(|(known, _)| *known == name).map(|(_, path)| path.clone());
            for path in own.chain(known).chain(DEFAULT_FOLDERS.map(|folder| Path::new(folder).join(&name))) {
                if found.contains(&path) {
                    break;
                }
                if let Some(library) = ElfObject::read(&path).filter(|library| library.machine == machine) {
                    pending.push((library, rpath.clone()));
                    found.insert(path);
                    break;
                }
            }
        }
    }
    found.into_iter().collect()
}

/// Returns what a sandbox must mount for programs that use these libraries. That includes the libraries' whole folders,
/// because a runtime can load other libraries from there by their names.
pub fn loader_mounts(libraries: &[PathBuf]) -> Vec<PathBuf> {
    let folders = libraries.iter().filter_map(|library| library.parent()).map(Path::to_owned);
    folders.chain(libraries.iter().cloned()).chain([LOADER_CACHE.into()]).collect()
}

/// Returns each name in the loader's cache, with its path. A host whose loader has no cache has no `ldconfig` either.
fn loader_cache() -> Vec<(String, PathBuf)> {
    let listed = Command::new("/sbin/ldconfig").arg("-p").env_clear().stdin(Stdio::null()).output();
    let entry = |line: &str| Some((line.split_whitespace().next()?.to_owned(), line.split_once(" => ")?.1.into()));
    String::from_utf8_lossy(&listed.map(|it| it.stdout).unwrap_or_default()).lines().filter_map(entry).collect()
}

impl ElfObject {
    fn read(path: &Path) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let interpreter = elf.segments().iter().find(|segment| segment.p_type == PT_INTERP).copied();
        let interpreter: Option<PathBuf> = interpreter.and_then(|segment| {
            Some(std::ffi::CStr::from_bytes_until_nul(elf.segment_data(&segment).ok()?).ok()?.to_str().ok()?.into())
        });
        let entries: Vec<_> = elf.dynamic().ok()??.iter().map(|entry| (entry.d_tag, entry.d_val())).collect();
        let dynamic = elf.section_headers().iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
        let (machine, strings) = (elf.ehdr.e_machine, *elf.section_headers().get(dynamic.sh_link as usize)?);
        let strings = elf.section_data_as_strtab(&strings).ok()?;
        let texts = |tag| {
            let offsets = entries.iter().filter(move |entry| entry.0 == tag).map(|entry| entry.1);
            offsets.filter_map(|offset| strings.get(offset.try_into().ok()?).ok())
        };
        // The loader follows the links to an executable, but not those to a library.
        let own = if interpreter.is_some() { path.canonicalize().ok()? } else { path.to_owned() };
        let origin = own.parent()?.to_str()?.to_owned();
        let folders = |tag| {
            let expand = |folder: &str| PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
            // Without `..`, a library that is reached in many ways has one path, and so is read only once.
            let direct = |folder: PathBuf| {
                if folder.iter().any(|part| part == "..") { folder.canonicalize().ok() } else { Some(folder) }
            };
            texts(tag)
                .flat_map(|list| list.split(':'))
                .map(expand)
                .filter(|folder| folder.is_absolute())
                .filter_map(direct)
                .collect()
        };
        let needed = texts(DT_NEEDED).map(String::from).collect();
        Some(Self { machine, interpreter, needed, rpath: folders(DT_RPATH), runpath: folders(DT_RUNPATH) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_libraries_are_those_that_the_loader_itself_lists() {
        let folder = tempfile::tempdir().unwrap();
        let build = "mkdir lib; echo 'int inner;' >inner.c; echo 'int outer;' >outer.c; echo 'int main() {}' >main.c
            link='gcc -Wl,--no-as-needed -Llib -Wl,-rpath-link,lib'
            $link -shared inner.c -lm -o lib/libinner.so; $link -shared outer.c -linner -o lib/libouter.so
            $link main.c -louter -Wl,--disable-new-dtags,-rpath,'$ORIGIN/lib' -o inherits
            $link main.c -linner -Wl,--enable-new-dtags,-rpath,'/none:${ORIGIN}/lib' -o direct";
        assert!(Command::new("sh").args(["-ec", build]).current_dir(&folder).status().unwrap().success());
        let real = |paths: Vec<PathBuf>| BTreeSet::from_iter(paths.iter().map(|path| path.canonicalize().unwrap()));
        for program in [folder.path().join("inherits"), folder.path().join("direct"), "/bin/ls".into()] {
            let listed =
                String::from_utf8(Command::new("ldd").arg(&program).env_clear().output().unwrap().stdout).unwrap();
            let expected = listed.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect();
            assert_eq!(real(libraries([&program])), real(expected), "{program:?}");
        }
        assert_eq!(libraries([folder.path().join("main.c")]), [] as [PathBuf; 0]);
    }
}
