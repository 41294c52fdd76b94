//! Gives each format's importer access to the files of one problem. Every error names its file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::io::Read;
use std::path::PathBuf;
use std::rc::Rc;

use super::notice::{Lint, Notice};
use super::tree::{Leaf, Tree, below, join};
use super::{Contents, Options};
use crate::api::MAX_BLOB;
use crate::model::{Digest, Files, Program, Size, extension};
use crate::text::decode;

/// The size limit for a settings file.
pub const MAX_SETTINGS: Size = Size::mib(1);
const MAX_PROGRAM_FILE: Size = Size::mib(64);
const TESTLIB: &str = "testlib.h";
const COMPILED_EXTENSIONS: [&str; 10] = ["exe", "dll", "so", "o", "obj", "class", "jar", "pyc", "pdb", "gch"];
/// How ELF, PE and Mach-O files start.
const MAGIC: [&[u8]; 4] = [b"\x7fELF", b"MZ\x90\0", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

pub struct Reader {
    /// The problem's path, as the user would write it.
    pub shown: String,
    files: BTreeMap<String, Leaf>,
    pub options: Options,
    pub contents: Contents,
    pub notices: Vec<Notice>,
    /// The inputs that had CRLF or a BOM, and were converted.
    pub from_windows: Vec<String>,
    /// The inputs that have CRLF, and were not converted.
    pub with_crlf: Vec<String>,
    /// The digests of the files that have been read. Links can give one file many names, but it is read only once.
    known: HashMap<Result<PathBuf, (usize, usize)>, Digest>,
    unix: HashMap<Digest, Digest>,
}

impl Reader {
    pub fn new(shown: String, files: BTreeMap<String, Leaf>, options: Options) -> Self {
        let (contents, notices, from_windows, with_crlf, known, unix) = Default::default();
        Self { shown, files, options, contents, notices, from_windows, with_crlf, known, unix }
    }

    pub fn show(&self, path: &str) -> String {
        join(&self.shown, path)
    }

    /// Builds the message for an error in a file's content.
    pub fn fault(&self, path: &str, what: impl Display) -> String {
        format!("in {}: {what}", self.show(path))
    }

    pub fn warn(&mut self, kind: Lint, detail: String) {
        self.notices.push(Notice { kind, detail });
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn has_folder(&self, path: &str) -> bool {
        below(&self.files, path).next().is_some()
            || matches!(self.files.get(path), Some(Leaf::Unusable { is_folder: true, .. }))
    }

    /// Adds the files of a zip to the problem's own, which they do not replace. Returns their paths.
    pub fn open_archive(&mut self, path: &str) -> Result<Vec<String>, String> {
        let file = self.leaf(path, MAX_BLOB)?.to_file().map_err(|error| self.unreadable(path, error))?;
        let files = Tree::of_zip(self.show(path), file, None)?.files("")?;
        let names = files.keys().cloned().collect();
        files.into_iter().for_each(|(name, leaf)| _ = self.files.entry(name).or_insert(leaf));
        Ok(names)
    }

    pub fn is_zipped(&self) -> bool {
        self.files.values().any(|leaf| matches!(leaf, Leaf::Zipped { .. }))
    }

    /// Returns a file that is named like a checker or an interactor, in one of the folders where the cases' settings
    /// would be.
    pub fn likely_checker(&self) -> Option<String> {
        let is_likely = |path: &String| {
            let (stem, extension) = path.rsplit('/').next().and_then(|name| name.split_once('.')).unwrap_or_default();
            let is_any_of = |word: &str, words: &str| words.split(' ').any(|own| own.eq_ignore_ascii_case(word));
            is_any_of(stem, "checker check chk spj tpj upj interactor")
                && is_any_of(extension, "c cc cpp cxx py sh java pas go rs")
        };
        let paths = ["", "testdata", "testcase"]
            .map(|folder| self.children(folder).into_iter().map(move |name| join(folder, &name)));
        paths.into_iter().flatten().find(is_likely)
    }

    /// Warns if the file is in UTF-16. No format converts such a file, so every solution would fail on it.
    pub fn warn_of_utf_16(&mut self, path: &str) {
        if matches!(self.start(path, 2)[..], [0xff, 0xfe] | [0xfe, 0xff]) {
            self.warn(
                Lint::Encoding,
                format!("{} looks like UTF-16, but is used as it is: save it as UTF-8", self.show(path)),
            );
        }
    }

    /// Returns the first of these paths that is a file.
    pub fn first_of(&self, paths: &[impl AsRef<str>]) -> Option<String> {
        paths.iter().map(AsRef::as_ref).find(|path| self.has(path)).map(String::from)
    }

    /// Returns the paths of all files below a folder, relative to that folder. Fails if a part of the folder cannot be
    /// read.
    pub fn under(&self, folder: &str) -> Result<Vec<String>, String> {
        self.under_where(folder, |_| true)
    }

    pub fn under_where(&self, folder: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>, String> {
        let above = folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder]);
        let inside = below(&self.files, folder).map(|(path, _)| path).filter(|path| wanted(path));
        let inside: Vec<_> = inside.map(String::from).collect();
        for path in above.map(String::from).chain(inside.iter().map(|path| join(folder, path))) {
            if let Some(Leaf::Unusable { why, is_folder: true }) = self.files.get(&path) {
                return Err(self.unreadable(&path, why));
            }
        }
        Ok(inside)
    }

    /// Returns the names of the files and folders directly in a folder.
    pub fn children(&self, folder: &str) -> Vec<String> {
        let names = below(&self.files, folder).map(|(path, _)| path.split('/').next().unwrap_or(path));
        names.collect::<BTreeSet<_>>().into_iter().map(String::from).collect()
    }

    pub fn start(&self, path: &str, length: u64) -> Vec<u8> {
        self.files.get(path).map(|leaf| leaf.start(length)).unwrap_or_default()
    }

    pub fn bytes(&self, path: &str, max_size: Size) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let read = self.leaf(path, max_size)?.read(|from| from.take(max_size.0).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| self.unreadable(path, error))
    }

    /// Reads a settings file, whatever its encoding.
    pub fn text(&self, path: &str) -> Result<String, String> {
        Ok(decode(&self.bytes(path, MAX_SETTINGS)?).into_owned())
    }

    /// Adds the file to the contents unchanged, and returns its digest.
    pub fn file(&mut self, path: &str) -> Result<Digest, String> {
        let leaf = self.leaf(path, MAX_BLOB)?.clone();
        let key = match &leaf {
            Leaf::OnDisk(path) => Ok(path.clone()),
            Leaf::Zipped { zip, index, .. } => Err((Rc::as_ptr(zip).addr(), *index)),
            Leaf::Unusable { why, .. } => return Err(self.unreadable(path, why)),
        };
        if let Some(&digest) = self.known.get(&key) {
            return Ok(digest);
        }
        let name = self.show(path);
        let digest = match &key {
            Ok(on_disk) => self.contents.add_file(on_disk),
            Err(_) => leaf.read(|from| self.contents.add(&name, from)),
        };
        digest.inspect(|&digest| _ = self.known.insert(key, digest)).map_err(|error| self.unreadable(path, error))
    }

    /// Like `file`, but removes a BOM and converts CRLF to LF.
    pub fn unix_file(&mut self, path: &str) -> Result<Digest, String> {
        let digest = self.file(path)?;
        self.unix_copy(path, digest)
    }

    pub fn input(&mut self, path: &str) -> Result<Digest, String> {
        let (own, unix) = (self.file(path)?, self.unix_file(path)?);
        self.from_windows.extend((own != unix).then(|| path.to_owned()));
        Ok(unix)
    }

    /// Adds content that is not a file of its own, such as code inside a document.
    pub fn put(&mut self, name: &str, bytes: &[u8]) -> Result<Digest, String> {
        let digest = self.contents.add(&self.show(name), bytes).map_err(|error| self.unreadable(name, error))?;
        self.unix_copy(name, digest)
    }

    pub fn content(&self, digest: Digest) -> Vec<u8> {
        self.contents.read(digest).unwrap_or_default()
    }

    pub fn mentions(&self, program: &Program, text: &str) -> bool {
        program.files.values().any(|&file| memchr::memmem::find(&self.content(file), text.as_bytes()).is_some())
    }

    /// Collects the source files at `path`, which is a file or a folder. Compiled files are left out. `take` adds each
    /// file to the contents.
    pub fn sources(
        &mut self,
        path: &str,
        mut take: impl FnMut(&mut Self, &str) -> Result<Digest, String>,
    ) -> Result<Files, String> {
        let (folder, names) = match path.rsplit_once('/').unwrap_or(("", path)) {
            _ if self.has_folder(path) => (path, self.under(path)?),
            (folder, name) => (folder, vec![name.to_owned()]),
        };
        let mut files = Files::new();
        for name in names {
            let path = join(folder, &name);
            if !self.is_built(&path) {
                self.leaf(&path, MAX_PROGRAM_FILE)?;
                files.insert(name, take(self, &path)?);
            }
        }
        Ok(files)
    }

    /// Reads a checker, an interactor, a grader or a validator.
    pub fn program(&mut self, path: &str) -> Result<Program, String> {
        let files = self.sources(path, Self::unix_file)?;
        if files.is_empty() {
            return Err(format!("{} is compiled, but the judge needs its source", self.show(path)));
        }
        self.complete(path, Program { files, ..Program::default() })
    }

    /// Reads a program like `program`, together with the C and C++ headers that are in the same folder.
    pub fn program_with_headers(&mut self, path: &str) -> Result<Program, String> {
        let mut program = self.program(path)?;
        if self.has(path) && matches!(extension(path), Some("c" | "cc" | "cpp")) {
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            for header in self.children(folder).iter().filter(|name| matches!(extension(name), Some("h" | "hpp"))) {
                program.files.extend(self.sources(&join(folder, header), Self::unix_file)?);
            }
        }
        Ok(program)
    }

    /// Adds testlib.h if the program includes it, and finds its `build` and `run` scripts.
    pub fn complete(&mut self, path: &str, mut program: Program) -> Result<Program, String> {
        if ["build", "run"].iter().any(|script| program.files.contains_key(*script)) {
            program.language = Some("script".to_owned());
        }
        let includes = regex::bytes::Regex::new(r#"(?m)^\s*#\s*include\s*["<]testlib\.h[">]"#).expect("it is valid");
        if !program.files.contains_key(TESTLIB)
            && program.files.values().any(|&file| includes.is_match(&self.content(file)))
        {
            let own =
                self.files.keys().filter(|path| path.rsplit('/').next() == Some(TESTLIB)).min_by_key(|path| path.len());
            let header = match (own.cloned(), &self.options.testlib) {
                (Some(own), _) => self.unix_file(&own)?,
                (None, Some(given)) => {
                    let file = if given.is_dir() { given.join(TESTLIB) } else { given.clone() };
                    let added = self.contents.add_file(&file);
                    self.unix_copy(TESTLIB, added.map_err(|error| format!("cannot read {}: {error}", file.display()))?)?
                }
                (None, None) => {
                    let advice = "name a copy with --testlib or JUDGED_TESTLIB";
                    return Err(format!("{} includes {TESTLIB}, which the package lacks: {advice}", self.show(path)));
                }
            };
            program.files.insert(TESTLIB.to_owned(), header);
        }
        Ok(program)
    }

    /// Returns whether the file is a compiler's output.
    pub fn is_built(&self, path: &str) -> bool {
        match extension(path).map(str::to_lowercase).as_deref() {
            _ if path.rsplit('/').next() == Some("run") => false,
            None | Some("out" | "bin") => MAGIC.contains(&&self.start(path, 4)[..]),
            Some(extension) => COMPILED_EXTENSIONS.contains(&extension),
        }
    }

    pub fn unix_copy(&mut self, path: &str, digest: Digest) -> Result<Digest, String> {
        if let Some(&unix) = self.unix.get(&digest) {
            return Ok(unix);
        }
        let name = self.show(path);
        let unix = self.contents.is_from_windows(digest).and_then(|is_from_windows| match is_from_windows {
            true => self.contents.add_unix_copy(&name, digest),
            false => Ok(digest),
        });
        unix.inspect(|&unix| _ = self.unix.insert(digest, unix)).map_err(|error| self.unreadable(path, error))
    }

    fn leaf(&self, path: &str, max_size: Size) -> Result<&Leaf, String> {
        self.under_where(path, |_| false)?;
        let leaf = self.files.get(path).ok_or_else(|| format!("{} is missing", self.show(path)))?;
        if leaf.size().map_err(|error| self.unreadable(path, error))? > max_size {
            return Err(format!("{} is larger than {max_size}, the most that the judge takes", self.show(path)));
        }
        Ok(leaf)
    }

    fn unreadable(&self, path: &str, cause: impl Display) -> String {
        format!("cannot read {}: {cause}", self.show(path))
    }
}
