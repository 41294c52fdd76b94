//! Adds what LeetCode lets a Go solution leave out: the package clause, and the imports of the standard library.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{code_of, defines};

/// Each package, and something in it. Go refuses an import that is not used, so the latter is always mentioned.
const PACKAGES: [(&str, &str); 23] = [
    ("bytes", "Equal"),
    ("cmp", "Less[int]"),
    ("container/heap", "Init"),
    ("container/list", "New"),
    ("crypto/md5", "Sum"),
    ("errors", "New"),
    ("fmt", "Sprint"),
    ("maps", "Clone[map[int]int]"),
    ("math", "Abs"),
    ("math/big", "NewInt"),
    ("math/bits", "Len"),
    ("math/rand", "Int"),
    ("os", "Exit"),
    ("reflect", "TypeOf"),
    ("regexp", "Match"),
    ("slices", "Sort[[]int]"),
    ("sort", "Ints"),
    ("strconv", "Itoa"),
    ("strings", "Join"),
    ("testing", "Short"),
    ("time", "Now"),
    ("unicode", "IsUpper"),
    ("unicode/utf8", "Valid"),
];

pub fn completed(source: &[u8]) -> Vec<u8> {
    static CLAUSE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m-u)^package +\w+").expect("it is valid"));
    let (imports, mentions) = needed(source, |path| !is_imported(source, path));
    let start = format!("package main{imports}");
    let whole = match CLAUSE.is_match(&code_of(source)) {
        true => CLAUSE.replace(source, start.as_bytes()).into_owned(),
        false => [start.as_bytes(), b"; /*line solution.go:1:1*/", source].concat(),
    };
    [whole, format!("\n{mentions}").into_bytes()].concat()
}

/// Returns the start of a file for `code`, which has no imports. Of the packages in `written`, it keeps those that the
/// code uses.
pub fn header(written: &str, code: &str) -> String {
    let is_other = |path: &&str| PACKAGES.iter().all(|(known, _)| known != path) && !path.contains('.');
    let is_used = |path: &&str| code.contains(&format!("{}.", path.rsplit('/').next().unwrap_or(path)));
    let paths: BTreeSet<_> = written.split('"').skip(1).step_by(2).filter(is_other).filter(is_used).collect();
    let others: String = paths.into_iter().map(|path| format!("; import \"{path}\"")).collect();
    let (imports, mentions) = needed(code.as_bytes(), |_| true);
    format!("package main{others}{imports}\n{mentions}")
}

/// Returns the imports of the wanted packages that the source seems to use, and declarations that mention them.
fn needed(source: &[u8], is_wanted: impl Fn(&str) -> bool) -> (String, String) {
    static SELECTOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(\w\.)?\b(\w+)\.[A-Z]").expect("it is valid"));
    let code = code_of(source);
    let selectors = SELECTOR.captures_iter(&code).filter(|it| it.get(1).is_none());
    let mentioned: Vec<_> = selectors.filter_map(|it| Some(it.get(2)?.as_bytes())).collect();
    let one = |(path, member): (&str, &str)| {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_needed = mentioned.contains(&name.as_bytes()) && is_wanted(path) && !defines(source, name);
        is_needed.then(|| (format!("; import \"{path}\""), format!("var _ = {name}.{member}\n")))
    };
    PACKAGES.into_iter().filter_map(one).unzip()
}

fn is_imported(source: &[u8], path: &str) -> bool {
    static IMPORTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m-u)(^|;)\s*import\s*(\([^)]*\)|[^\n;]*)").expect("it is valid"));
    IMPORTS.find_iter(source).any(|it| memchr::memmem::find(it.as_bytes(), format!("\"{path}\"").as_bytes()).is_some())
}
