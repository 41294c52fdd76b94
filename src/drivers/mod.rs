//! Writes the programs that call a candidate in a problem with a signature, and the code that a candidate starts from
//! (docs/signatures.md). A driver is given one case's input, and never an answer.

mod calls;
mod go;
mod starter;
mod types;

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::json;

pub use self::go::header as go_header;
pub use self::starter::starter;
use crate::model::{Callable, Digest, Driver, Encoding, Signature, Type};

/// The file in the working directory to which a driver writes the result.
pub const RESULT_FILE: &str = ".judged.result";

const PYTHON: &str = include_str!("templates/driver.py");
const JAVASCRIPT: &str = include_str!("templates/driver.js");
const CPP: &str = include_str!("templates/driver.cpp");
const JAVA: &str = include_str!("templates/JudgedDriver.java");
const GO: &str = include_str!("templates/driver.go");
const RUST: &str = include_str!("templates/driver.rs.in");

/// This goes on the candidate's first line, so that its lines keep their numbers.
const JAVA_IMPORTS: &str =
    "import java.util.*; import java.util.function.*; import java.util.stream.*; import java.math.*; ";
static JAVA_PACKAGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m-u)^package [\w.]+;").expect("it is valid"));
const RUST_MAIN: &str = "\nmod judged_driver;\n#[allow(unused_imports)]\nuse judged_driver::prelude::*;\n\
    fn main() {\n    judged_driver::main()\n}\n";

/// A candidate's source together with its driver. Each of the two is a file's name and its content.
pub struct DrivenSource {
    pub solution: (&'static str, Vec<u8>),
    pub driver: (&'static str, String),
    /// Which of the two the program starts from.
    pub entry: &'static str,
    /// Whether the entry includes the other file, so that the compiler must not be given that file too.
    pub is_included: bool,
}

impl DrivenSource {
    /// Every line of the candidate keeps its number.
    pub fn new(driver: Driver, signature: &Signature, source: &[u8]) -> Self {
        let (solution, name, template) = match driver {
            Driver::Python => ("solution.py", "judged_driver.py", PYTHON),
            Driver::JavaScript => ("solution.js", "judged_driver.js", JAVASCRIPT),
            Driver::TypeScript => ("solution.ts", "judged_driver.ts", JAVASCRIPT),
            Driver::Cpp => ("solution.cpp", "judged_driver.cpp", CPP),
            Driver::Java => ("Solution.java", "JudgedDriver.java", JAVA),
            Driver::Go => ("solution.go", "judged_driver.go", GO),
            Driver::Rust => ("solution.rs", "judged_driver.rs", RUST),
        };
        let text = match driver {
            Driver::Java => [JAVA_IMPORTS.as_bytes(), &JAVA_PACKAGE.replace(source, &b""[..])].concat(),
            Driver::Rust => [source, RUST_MAIN.as_bytes()].concat(),
            Driver::Go => go::completed(source),
            _ => source.to_vec(),
        };
        Self {
            solution: (solution, text),
            driver: (name, filled(template, driver, signature, source)),
            entry: if driver == Driver::Rust { solution } else { name },
            is_included: matches!(driver, Driver::Cpp | Driver::Rust),
        }
    }

    pub fn digest(&self) -> Digest {
        let mut encoding = Encoding::new("judged.driver.1");
        for (name, content) in [(self.solution.0, &self.solution.1[..]), (self.driver.0, self.driver.1.as_bytes())] {
            encoding.field("name", name).field("content", Digest::of(content));
        }
        encoding.finish()
    }
}

/// Returns a digest that differs between builds of the judge whose drivers differ.
#[cfg(feature = "fleet")]
pub fn templates_digest() -> Digest {
    Digest::of([PYTHON, JAVASCRIPT, CPP, JAVA, GO, RUST].concat().as_bytes())
}

/// Keeps each section from `// @if CONDITION` to `// @end` whose condition holds, and fills in the placeholders.
fn filled(template: &str, driver: Driver, signature: &Signature, source: &[u8]) -> String {
    let holds = |condition: &str| match condition.split_once(' ') {
        Some(("uses", "ListNode")) => signature.uses(&Type::ListNode),
        Some(("uses", _)) => signature.uses(&Type::TreeNode),
        Some((_, name)) => !defines(source, name),
        None => false,
    };
    let (mut text, mut is_kept) = (String::new(), true);
    for line in template.split_inclusive('\n') {
        match line.trim().strip_prefix("// @") {
            Some(marker) => is_kept = marker.strip_prefix("if ").is_none_or(holds),
            None if is_kept => text += line,
            None => {}
        }
    }
    let Signature { entry, methods, result_in, .. } = signature;
    let described = |it: &Callable| {
        let parameters: Vec<_> = it.parameters.iter().map(|(_, kind)| kind.to_string()).collect();
        json!({"name": it.name, "parameters": parameters, "returns": it.returns.as_ref().map(Type::to_string)})
    };
    let as_row = |it: &Callable| {
        let returns = it.returns.as_ref().map(Type::to_string).unwrap_or_default();
        let parameters: String = it.parameters.iter().map(|(_, kind)| format!(", \"{kind}\"")).collect();
        format!("{{\"{}\", \"{returns}\"{parameters}}}", it.name)
    };
    let whole = json!({"entry": described(entry), "methods": Vec::from_iter(methods.iter().map(described)), "result_in": result_in});
    let values = [
        ("@RESULT@", RESULT_FILE.to_owned()),
        ("@SIGNATURE@", whole.to_string()),
        ("@CALLS@", calls::of(driver, signature)),
        ("@CALLABLES@", [entry].into_iter().chain(methods).map(as_row).collect::<Vec<_>>().join(", ")),
        ("@RESULT_IN@", result_in.map_or("-1".to_owned(), |position| position.to_string())),
        ("@OWNER@", if signature.is_class() { &entry.name } else { "Solution" }.to_owned()),
    ];
    values.into_iter().fold(text, |text, (placeholder, value)| text.replace(placeholder, &value))
}

/// Returns a source in C's family of languages without its comments and strings.
fn code_of(source: &[u8]) -> Vec<u8> {
    static OTHER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)//.*|/\*(?s:.)*?\*/|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])'|`[^`]*`"#).expect("it is valid")
    });
    OTHER.replace_all(source, &b""[..]).into_owned()
}

/// Whether the source declares this name at its top level.
fn defines(source: &[u8], name: &str) -> bool {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?m-u)^[ \t]*(?:(?:public|final|typedef) +)*(?:struct|class|type|func|var) +(\w+)[ \t]*([^\w\s]|\w|$)",
        )
        .expect("it is valid")
    });
    let code = code_of(source);
    // `struct ListNode;` and `struct ListNode *f()` only mention the type.
    let count = |brace, end| memchr::memchr_iter(brace, &code[..end]).count();
    let mut found =
        DECLARATION.captures_iter(&code).filter(|it| &it[1] == name.as_bytes() && !matches!(&it[2], b";" | b"*"));
    found.any(|it| count(b'{', it.get_match().start()) == count(b'}', it.get_match().start()))
}
