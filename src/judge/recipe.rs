//! Which files go into a compile, under which names (docs/languages.md).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tempfile::{NamedTempFile, TempPath};

use crate::model::{
    Build, Candidate, Digest, Encoding, Language, Program, SourceFile, Step, check_file_name, check_files, extension,
};
use crate::store::Blobs;
use crate::sys::{Context, Result};

/// What the entry of several files is called, where nothing names it.
const USUAL_ENTRIES: [&str; 3] = ["__main__", "main", "Main"];

#[derive(Clone)]
pub struct Recipe {
    /// Each file on the host, by the path that it is saved under.
    pub files: BTreeMap<String, PathBuf>,
    pub entry: String,
    /// Those that the compiler is to be given.
    pub sources: Vec<String>,
    pub defines: Vec<String>,
    /// Of all the above, with each file's content.
    pub digest: Digest,
    /// Those of its files that are in the store.
    blobs: BTreeMap<String, Digest>,
    /// The others.
    written: Vec<Arc<TempPath>>,
}

/// A program's files with the entry first, and with a name only where that can matter.
pub fn arrange(
    program: &Program,
    language: &Language,
    build: Option<&Build>,
) -> std::result::Result<Candidate, String> {
    let is_referred_to = build.is_some_and(|build| !build.files.is_empty() && !build.headers_only);
    if let (1, Some((name, &content))) = (program.files.len(), program.files.iter().next()) {
        // A name with another extension, as with --lang, means nothing to the compiler.
        let name = match (language.reads(name), language.keep_name, is_referred_to) {
            (_, false, false) => None,
            (true, ..) => Some(name.rsplit('/').next().unwrap_or(name).to_owned()),
            (false, _, false) => Some(language.source.clone()),
            (false, _, true) => Some(format!("solution.{}", extension(&language.source).unwrap_or("txt"))),
        };
        name.iter().try_for_each(|name| check_file_name(name))?;
        return Ok(Candidate { files: vec![SourceFile { name, content }] });
    }

    check_files(&program.files, program.entry.as_ref())?;
    let sources: Vec<_> = program.files.keys().filter(|path| language.reads(path)).collect();
    let usual =
        |stem: &&str| sources.iter().find(|path| Path::new(path).with_extension("") == Path::new(stem)).copied();
    let uses = |step: &Step, placeholder: &str| step.command.iter().any(|word| word.contains(placeholder));
    let takes_all = language.compile.iter().any(|step| uses(step, "{sources}")) && !uses(&language.run, "{source}");
    let any_will_do = sources.len() == 1 || takes_all || build.is_some_and(|build| build.entry.is_some());
    let entry = (program.entry.as_ref().or_else(|| USUAL_ENTRIES.iter().find_map(usual)))
        .or(sources.first().copied().filter(|_| any_will_do))
        .or(program.files.keys().next().filter(|_| extension(&language.source).is_none()))
        .ok_or(if sources.is_empty() {
            "none of its files is a source in its language"
        } else {
            "it has several sources, and none is called main: name the one to start from with --entry"
        })?;
    let mut files: Vec<_> = program.files.iter().collect();
    files.sort_by_key(|(path, _)| *path != entry);
    let named = |(path, content): (&String, &Digest)| SourceFile { name: Some(path.clone()), content: *content };
    Ok(Candidate { files: files.into_iter().map(named).collect() })
}

impl Recipe {
    /// For a program that is in its folder already.
    pub fn of_entry(name: &str) -> Self {
        let (files, sources, defines, blobs, written) = Default::default();
        let (entry, digest) = (name.to_owned(), Digest::of(name.as_bytes()));
        Self { files, entry, sources, defines, digest, blobs, written }
    }

    /// For a source of the judge's own.
    pub fn of_text(name: &str, text: &str, temporary: &Path) -> Result<Self> {
        let file = write(text.as_bytes(), temporary).step(format_args!("write {name}"))?;
        let (files, sources) = ([(name.to_owned(), file.to_path_buf())].into(), vec![name.to_owned()]);
        let mut encoding = Encoding::new("judged.recipe.1");
        encoding.field("name", name).field("text", text);
        let (entry, digest) = (name.to_owned(), encoding.finish());
        Ok(Self { files, entry, sources, defines: Vec::new(), digest, blobs: BTreeMap::new(), written: vec![file] })
    }

    pub fn new(
        candidate: &Candidate,
        language: &Language,
        build: Option<&Build>,
        (blobs, temporary): (&Blobs, &Path),
    ) -> Result<Self> {
        let (none, name) = (Build::default(), |file: &SourceFile| file.name.clone().unwrap_or(language.source.clone()));
        let (build, entry) = (build.unwrap_or(&none), name(&candidate.files[0]));
        let mut stored: BTreeMap<_, _> = candidate.files.iter().map(|file| (name(file), file.content)).collect();
        let mut files: BTreeMap<_, _> = stored.iter().map(|(name, blob)| (name.clone(), blobs.path(*blob))).collect();
        let mut written = Vec::new();
        if !build.prepend.is_empty() || !build.append.is_empty() {
            let own = blobs.read(candidate.files[0].content).step("wrap the source")?;
            let own = own.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&own);
            let whole = [build.prepend.as_bytes(), own, build.append.as_bytes()].concat();
            let whole = write(&whole, temporary).step("wrap the source")?;
            stored.remove(&entry);
            files.insert(entry.clone(), whole.to_path_buf());
            written.push(whole);
        }

        let compiled = files.keys().chain(build.files.keys().filter(|_| !build.headers_only));
        let mut sources: Vec<_> = compiled.filter(|path| **path == entry || language.reads(path)).cloned().collect();
        sources.sort();
        sources.dedup();
        // A header must not take the place of a source that the judge has named.
        let added = build.files.iter().filter(|(path, _)| **path != entry || candidate.files[0].name.is_some());
        for (path, &blob) in added {
            stored.insert(path.clone(), blob);
            files.insert(path.clone(), blobs.path(blob));
        }
        let (entry, defines) = (build.entry.clone().unwrap_or(entry), build.defines.clone());
        let mut encoding = Encoding::new("judged.recipe.1");
        encoding
            .field("candidate", candidate.digest())
            .field("build", serde_json::to_string(build).step("describe a build")?)
            .each("file", files.keys())
            .each("source", &sources);
        Ok(Self { files, entry, sources, defines, digest: encoding.finish(), blobs: stored, written })
    }

    /// With checked copies in place of its blobs. A build outlasts its run, so it must be of just what `digest` names.
    pub fn snapshot(&self, blobs: &Blobs) -> Result<Self> {
        let mut snapshot = self.clone();
        for (name, blob) in std::mem::take(&mut snapshot.blobs) {
            let copy = blobs.copy(blob).step("copy a source")?;
            snapshot.files.insert(name, copy.to_path_buf());
            snapshot.written.push(Arc::new(copy));
        }
        Ok(snapshot)
    }
}

fn write(content: &[u8], temporary: &Path) -> io::Result<Arc<TempPath>> {
    let file = NamedTempFile::new_in(temporary)?.into_temp_path();
    fs::write(&file, content).map(|()| Arc::new(file))
}
