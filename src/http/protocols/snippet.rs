//! What the protocols have in common when they make a snippet from a request, and read its report.

use std::panic::resume_unwind;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use regex::Regex;

use crate::api::Content;
use crate::model::{CaseReport, Report, ShownCase, Size, Time, WrittenTime};
use crate::service::{AvailableLanguage, Snippet};

/// Returns a snippet with one source.
pub fn snippet(language: &AvailableLanguage, name: &str, source: Content) -> Snippet {
    let (entry, sources) = (name.to_owned(), [(name.to_owned(), source)].into());
    let mut snippet = Snippet { language: language.id.clone(), entry, sources, ..Snippet::default() };
    // The other services compile Rust without optimisation, so an overflow panics there.
    if language.id == "rust" {
        snippet.options.compiler_options.push("-Cdebug-assertions=on".to_owned());
    }
    snippet
}

/// Line breaks are skipped, because many encoders add them.
pub fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    STANDARD_PAD_INDIFFERENT
        .decode(text.trim().replace(['\r', '\n'], ""))
        .map_err(|error| format!("is not valid base64: {error}"))
}

/// Returns a path with no `./` and no `//` in it.
pub fn plain_path(path: &str) -> String {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Returns the number in a toolchain's version, such as `12.2.0`.
pub fn version_number(language: &AvailableLanguage) -> &str {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+){0,2}").expect("it is valid"));
    let numbers = || NUMBER.find_iter(&language.installation.version).map(|it| it.as_str());
    numbers().find(|it| it.contains('.')).or(numbers().next()).unwrap_or("0")
}

pub fn seconds(count: f64) -> Option<WrittenTime> {
    Some(WrittenTime(Time::from_secs(1).times(count)))
}

pub fn kib(count: f64) -> Option<Size> {
    Some(Size::kib(1).times(count))
}

/// Returns the program's execution, unless it has not run.
pub fn executed(report: &Report) -> Option<&CaseReport> {
    report.cases.first().and_then(ShownCase::whole)
}

/// Looks up several languages at once. After a start, finding them one by one takes longer than some clients wait.
pub fn find_each<K: Send, T: Send>(keys: impl IntoIterator<Item = K>, find: impl Fn(K) -> Option<T> + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = keys.into_iter().map(|key| scope.spawn(|| find(key))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}
