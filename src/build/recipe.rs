//! Which files go into a compile, under which names (docs/languages.md).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tempfile::{NamedTempFile, TempPath};

use crate::drivers::DrivenSource;
use crate::error::{Context, Error, Result};
use crate::model::{
    Build, Candidate, Digest, Driver, Encoding, ExecOptions, Language, Limits, Program, Signature, SourceFile,
    StatedLimits, Step, check_file_name, check_files, extension, is_default, is_within,
};
use crate::sandbox::Given;
use crate::store::Blobs;
use crate::text::strip_bom;
use crate::toolchain::CommandInput;

/// If a program has several files and names no entry, a file with one of these stems is the entry.
const USUAL_ENTRIES: [&str; 3] = ["__main__", "main", "Main"];

#[derive(Clone)]
pub struct Recipe {
    /// Each file, by its name in the compile.
    pub files: BTreeMap<String, RecipeFile>,
    pub entry: String,
    /// The files that are passed to the compiler.
    pub sources: Vec<String>,
    pub defines: Vec<String>,
    /// What a request adds to the compiler's command, and the compile limits that it has lowered.
    pub options: Vec<String>,
    pub limits: StatedLimits,
    /// The digest of all the fields above, including each file's content.
    pub digest: Digest,
    /// The blobs of the candidate's files, before anything was added to them.
    pub origins: Vec<Digest>,
}

#[derive(Clone)]
pub enum RecipeFile {
    Blob(Digest),
    Temporary(Arc<TempPath>),
}

impl RecipeFile {
    pub fn path(&self, blobs: &Blobs) -> PathBuf {
        match self {
            Self::Blob(digest) => blobs.path(*digest),
            Self::Temporary(file) => file.to_path_buf(),
        }
    }

    /// A text that is in memory is passed as it is, so that it needs no file on the host.
    pub fn copy(&self, blobs: &Blobs) -> Given {
        let in_memory = match self {
            Self::Blob(digest) => blobs.in_memory(*digest),
            Self::Temporary(_) => None,
        };
        let text = in_memory.and_then(|content| String::from_utf8(content.to_vec()).ok());
        text.map_or_else(|| Given::Copy(self.path(blobs)), Given::Text)
    }

    /// The content of a blob is verified.
    pub fn read(&self, blobs: &Blobs) -> Result<Vec<u8>> {
        match self {
            Self::Blob(digest) => blobs.read(*digest).step("read a source"),
            Self::Temporary(file) => fs::read(&**file).step("read a source"),
        }
    }
}

/// What a build is kept under, apart from its toolchain.
pub struct BuildIdentity<'a> {
    pub digest: Digest,
    /// The build is removed when one of these blobs is.
    pub origins: &'a [Digest],
}

/// Why a program's files cannot be compiled in its language.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SourceError {
    #[error("{0}")]
    InvalidFiles(String),
    #[error("none of its files is a source in its language")]
    NoSource,
    #[error("it has several sources, and none is called main")]
    NoEntry,
}

/// Returns a program's files as a candidate. The entry comes first, and a file keeps its name only if the name can
/// matter.
pub fn arrange(program: &Program, language: &Language, build: Option<&Build>) -> Result<Candidate, SourceError> {
    let is_referred_to = build.is_some_and(|build| !build.files.is_empty() && !build.headers_only);
    if let (1, Some((name, &content))) = (program.files.len(), program.files.iter().next()) {
        // A name whose extension is not the language's, as can happen with --lang, means nothing to the compiler.
        let name = match (language.reads(name), language.keep_name, is_referred_to) {
            (_, false, false) => extension(name)
                .and_then(|own| {
                    let kept = || language.keep_extensions.iter();
                    kept().find(|kept| *kept == own).or_else(|| kept().find(|kept| kept.eq_ignore_ascii_case(own)))
                })
                .map(|kept| Path::new(&language.source).with_extension(kept).to_string_lossy().into_owned()),
            (true, ..) => Some(name.rsplit('/').next().unwrap_or(name).to_owned()),
            (false, _, false) => Some(language.source.clone()),
            (false, _, true) => Some(format!("solution.{}", extension(&language.source).unwrap_or("txt"))),
        };
        name.iter().try_for_each(|name| check_file_name(name)).map_err(SourceError::InvalidFiles)?;
        return Ok(Candidate { files: vec![SourceFile { name, content }] });
    }
    arrange_with_names(program, language, build)
}

/// Does the same as `arrange`, but every file keeps its name.
pub fn arrange_with_names(
    program: &Program,
    language: &Language,
    build: Option<&Build>,
) -> Result<Candidate, SourceError> {
    check_files(&program.files, program.entry.as_ref()).map_err(SourceError::InvalidFiles)?;
    let sources: Vec<_> = program.files.keys().filter(|path| language.reads(path)).collect();
    let usual =
        |stem: &&str| sources.iter().find(|path| Path::new(path).with_extension("") == Path::new(stem)).copied();
    let uses = |step: &Step, placeholder: &str| step.command.iter().any(|word| word.contains(placeholder));
    let names_entry = uses(&language.run, "{source}") || uses(&language.run, "{stem}");
    let takes_all = language.compile.iter().any(|step| uses(step, "{sources}")) && !names_entry;
    let any_can_be_entry = sources.len() == 1 || takes_all || build.is_some_and(|build| build.entry.is_some());
    let entry = (program.entry.as_ref().or_else(|| USUAL_ENTRIES.iter().find_map(usual)))
        .or(sources.first().copied().filter(|_| any_can_be_entry))
        .or(program.files.keys().next().filter(|_| extension(&language.source).is_none()))
        .ok_or(if sources.is_empty() { SourceError::NoSource } else { SourceError::NoEntry })?;
    let mut files: Vec<_> = program.files.iter().collect();
    files.sort_by_key(|(path, _)| *path != entry);
    let named = |(path, content): (&String, &Digest)| SourceFile { name: Some(path.clone()), content: *content };
    Ok(Candidate { files: files.into_iter().map(named).collect() })
}

impl Recipe {
    pub fn identity(&self) -> BuildIdentity<'_> {
        BuildIdentity { digest: self.digest, origins: &self.origins }
    }

    /// Returns the values for the language's commands. `program` is the program's folder as the program sees it.
    pub fn command_input<'a>(&'a self, program: &'a Path, limits: &'a Limits) -> CommandInput<'a> {
        CommandInput { entry: &self.entry, sources: &self.sources, defines: &self.defines, program, limits }
    }

    /// Returns the recipe for a source that the judge itself provides.
    pub fn of_text(name: &str, text: &str, temporary: &Path) -> Result<Self> {
        let file = write(text.as_bytes(), temporary).step(format_args!("write {name}"))?;
        let (files, sources) = ([(name.to_owned(), file)].into(), vec![name.to_owned()]);
        let mut encoding = Encoding::new("judged.recipe.1");
        encoding.field("name", name).field("text", text);
        let (entry, digest) = (name.to_owned(), encoding.finish());
        let (defines, options, limits, origins) = Default::default();
        Ok(Self { files, entry, sources, defines, options, limits, digest, origins })
    }

    pub fn new(
        candidate: &Candidate,
        language: &Language,
        build: Option<&Build>,
        blobs: &Blobs,
        temporary: &Path,
    ) -> Result<Self> {
        let wanted_name = build.and_then(|build| build.candidate_name.as_ref()).filter(|_| candidate.files.len() == 1);
        let name = |file: &SourceFile| wanted_name.or(file.name.as_ref()).unwrap_or(&language.source).clone();
        let none = Build::default();
        let (build, entry) = (build.unwrap_or(&none), name(&candidate.files[0]));
        let mut files: BTreeMap<_, _> =
            candidate.files.iter().map(|it| (name(it), RecipeFile::Blob(it.content))).collect();
        if !build.prepend.is_empty() || !build.append.is_empty() {
            let own = blobs.read(candidate.files[0].content).step("wrap the source")?;
            let whole = [build.prepend.as_bytes(), strip_bom(&own), build.append.as_bytes()].concat();
            files.insert(entry.clone(), write(&whole, temporary).step("wrap the source")?);
        }

        let compiled = files.keys().chain(build.files.keys().filter(|_| !build.headers_only));
        let mut sources: Vec<_> = compiled.filter(|path| **path == entry || language.reads(path)).cloned().collect();
        sources.sort();
        sources.dedup();
        // A header must not take the place of a source that the judge has named.
        let added = build.files.iter().filter(|(path, _)| **path != entry || candidate.files[0].name.is_some());
        files.extend(added.map(|(path, &blob)| (path.clone(), RecipeFile::Blob(blob))));
        let (entry, defines) = (build.entry.clone().unwrap_or(entry), build.defines.clone());
        let mut encoding = Encoding::new("judged.recipe.1");
        encoding
            .field("candidate", candidate.digest())
            .field("build", serde_json::to_string(build).step("describe a build")?)
            .each("file", files.keys())
            .each("source", &sources);
        let origins = candidate.files.iter().map(|file| file.content).collect();
        let (options, limits) = Default::default();
        Ok(Self { files, entry, sources, defines, options, limits, digest: encoding.finish(), origins })
    }

    pub fn add_options(&mut self, ExecOptions { compiler_options, compile_limits, .. }: &ExecOptions) {
        if !compiler_options.is_empty() || !is_default(compile_limits) {
            let mut encoding = Encoding::new("judged.recipe.1");
            encoding.field("recipe", self.digest).each("option", compiler_options).tree("limits", compile_limits);
            (self.options, self.limits, self.digest) = (compiler_options.clone(), *compile_limits, encoding.finish());
        }
    }

    /// Adds the options to a compiler's command. Some compilers refuse an option that comes twice, so each option replaces
    /// the command's own word for the same thing, such as `--edition=2021`.
    pub fn apply_options(&self, command: &mut Vec<String>) {
        let name =
            |word: &str| word.split('=').next().filter(|it| it.starts_with("--") && *it != "--param").map(String::from);
        let is_replaced = |word: &String| {
            self.options.iter().any(|it| {
                (it == "-O" && it == word) || (word.contains('=') && name(it).is_some_and(|it| Some(it) == name(word)))
            })
        };
        command.retain(|word| !is_replaced(word));
        command.extend_from_slice(&self.options);
    }

    /// Adds the driver that calls the candidate, and gives the candidate's entry the name that the driver expects.
    pub fn add_driver(&mut self, driver: Driver, signature: &Signature, blobs: &Blobs, temporary: &Path) -> Result<()> {
        let own = std::mem::take(&mut self.entry);
        let source = self.files.remove(&own).ok_or_else(|| Error::new("a recipe lacks its entry"))?.read(blobs)?;
        let driven = DrivenSource::new(driver, signature, strip_bom(&source));
        self.sources.retain(|name| *name != own);
        for (name, content) in
            [(driven.solution.0, &driven.solution.1[..]), (driven.driver.0, driven.driver.1.as_bytes())]
        {
            self.replace(name, content, temporary)?;
            self.sources.retain(|other| other != name);
            self.sources.extend((name == driven.entry || !driven.is_included).then(|| name.to_owned()));
        }
        let mut encoding = Encoding::new("judged.recipe.1");
        encoding.field("recipe", self.digest).field("driver", driven.digest());
        (self.entry, self.digest) = (driven.entry.to_owned(), encoding.finish());
        Ok(())
    }

    /// Replaces the content of one file. The digest does not change, so the new content must be derived from the old.
    pub fn replace(&mut self, name: &str, content: &[u8], temporary: &Path) -> Result<()> {
        self.files.insert(name.to_owned(), write(content, temporary).step(format_args!("write {name}"))?);
        Ok(())
    }

    /// Renames one source, unless the new name is taken. As with `replace`, the digest does not change.
    pub fn rename(&mut self, old: &str, new: &str) {
        if self.files.keys().any(|other| is_within(other, new)) {
            return;
        }
        let file = self.files.remove(old);
        self.files.extend(file.map(|file| (new.to_owned(), file)));
        let names = self.sources.iter_mut().chain([&mut self.entry]);
        names.filter(|name| *name == old).for_each(|name| new.clone_into(name));
    }

    /// Returns the files as copies for a working directory.
    pub fn copies<'a>(&'a self, blobs: &'a Blobs) -> impl Iterator<Item = (String, Given)> {
        self.files.iter().map(|(name, file)| (name.clone(), file.copy(blobs)))
    }

    /// Returns the recipe with verified copies in place of its blobs. A build outlasts its run, so it must be made from
    /// exactly the content that `digest` names.
    pub fn snapshot(&self, blobs: &Blobs) -> Result<Self> {
        let mut snapshot = self.clone();
        for file in snapshot.files.values_mut() {
            if let RecipeFile::Blob(blob) = *file {
                *file = RecipeFile::Temporary(blobs.copy(blob).step("copy a source")?.into());
            }
        }
        Ok(snapshot)
    }
}

fn write(content: &[u8], temporary: &Path) -> io::Result<RecipeFile> {
    let file = NamedTempFile::new_in(temporary)?.into_temp_path();
    fs::write(&file, content).map(|()| RecipeFile::Temporary(file.into()))
}
