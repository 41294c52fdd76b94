//! One table of programs, in every built-in language. `scripts/test languages` installs the toolchains and runs it.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::benchmarks::{MultiplETask, assert_no_early_exit_passes};
use crate::support::{Folder, Setup, assert_has};

const DEEP: usize = 100_000;
/// A call in Bash takes time in proportion to its depth, and R's interpreter has a stack of a fixed size.
const SHALLOW: usize = 5_000;

type Files = &'static [(&'static str, &'static str)];

macro_rules! languages {
    ($($test:ident: $id:literal, $file:literal, $depth:expr;)+) => {
        const TESTED: &[&str] = &[$($id),+];
        $(
            #[test]
            #[ignore = "needs its toolchain: scripts/test languages installs it and runs it"]
            fn $test() {
                check($id, $file, $depth);
            }
        )+
    };
}

languages! {
    bash: "bash", "program.sh", SHALLOW;
    c: "c", "program.c", DEEP;
    c_clang: "c-clang", "program.c", DEEP;
    cpp: "cpp", "program.cpp", DEEP;
    cpp_clang: "cpp-clang", "program.cpp", DEEP;
    cpp11: "cpp11", "program.cpp", DEEP;
    cpp14: "cpp14", "program.cpp", DEEP;
    cpp17: "cpp17", "program.cpp", DEEP;
    cpp23: "cpp23", "program.cpp", DEEP;
    cpp98: "cpp98", "program.cpp", DEEP;
    csharp: "csharp", "program.cs", DEEP;
    d: "d", "program.d", DEEP;
    fortran: "fortran", "program.f90", DEEP;
    go: "go", "program.go", DEEP;
    haskell: "haskell", "program.hs", DEEP;
    java: "java", "Program.java", DEEP;
    javascript: "javascript", "program.js", DEEP;
    kotlin: "kotlin", "program.kt", DEEP;
    lua: "lua", "program.lua", DEEP;
    mono: "mono", "program.cs", DEEP;
    ocaml: "ocaml", "program.ml", DEEP;
    pascal: "pascal", "program.pas", DEEP;
    perl: "perl", "program.pl", DEEP;
    php: "php", "program.php", DEEP;
    pypy: "pypy", "program.py", DEEP;
    python: "python", "program.py", DEEP;
    python_sci: "python-sci", "program.py", DEEP;
    python2: "python2", "program.py", DEEP;
    r: "r", "program.R", SHALLOW;
    ruby: "ruby", "program.rb", DEEP;
    rust: "rust", "program.rs", DEEP;
    scala: "scala", "program.scala", DEEP;
    sql: "sql", "program.sql", DEEP;
    typescript: "typescript", "program.ts", DEEP;
}

/// Sources that work only with a flag or a file that the table's programs do not need. Each row has a language, the files
/// of a program, and its verdict on a case that wants "ok".
const IDIOMS: &[(&str, Files, &str)] = &[
    (
        "cpp17",
        &[("main.cc", "int f(); int main() { f(); }"), ("f.cc", "#include <cstdio>\nint f() { return puts(\"ok\"); }")],
        "AC",
    ),
    ("d", &[("a.d", "import std; void main() { writeln(cast(string) uncompress(compress(\"ok\"))); }")], "AC"),
    ("fortran", &[("a.F90", "#define WORD 'ok'\nprint '(a)', WORD\nend")], "AC"),
    ("fortran", &[("a.f", "C     FIXED FORM\n      PRINT '(A)', 'ok'\n      END")], "AC"),
    (
        "fortran",
        &[
            ("main.f90", "use words\nprint '(a)', word\nend"),
            ("words.f90", "module words\ncharacter(2) :: word = 'ok'\nend"),
        ],
        "AC",
    ),
    ("haskell", &[("a.hs", "module Solution where\nword = 1")], "CE"),
    (
        "kotlin",
        &[("a.kt", "class A(val ok: Int)\nfun main() = println(A::class.constructors.first().parameters[0].name)")],
        "AC",
    ),
    ("lua", &[("main.lua", "print((require 'other'))"), ("other.lua", "return 'ok'")], "AC"),
    ("lua", &[("main.lua", "print((require 'other'))"), ("other.lua", "return (")], "CE"),
    ("pascal", &[("a.pas", "unit main; interface implementation end.")], "CE"),
    ("pascal", &[("a.pas", "uses cthreads, cwstring, Classes; begin writeln('ok') end.")], "AC"),
    ("r", &[("a.R", "if (as.numeric(as.POSIXct('1970-01-02', tz = 'Asia/Tokyo')) == 54000) cat('ok')")], "AC"),
    (
        "scala",
        &[(
            "a.scala",
            "import scala.util.parsing.combinator._\nobject A extends App with RegexParsers { println(parseAll(literal(\"ok\"), \"ok\").get) }",
        )],
        "AC",
    ),
    (
        "sql",
        &[(
            "a.sql",
            "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 900000)\nSELECT iif(count(*), 'ok', '') FROM (SELECT DISTINCT printf('%0100d', n) FROM up);",
        )],
        "AC",
    ),
    (
        "typescript",
        &[(
            "a.ts",
            "class A { text = this.word; constructor(private word: string) {} }\nconsole.log(new A('ok').text);",
        )],
        "AC",
    ),
    ("typescript", &[("a.ts", "import * as os from 'os';\nconsole.log(await Promise.resolve(os.EOL && 'ok'));")], "AC"),
    (
        "typescript",
        &[("main.ts", "import { word } from './other'; console.log(word);"), ("other.ts", "export const word = 'ok';")],
        "AC",
    ),
    ("typescript", &[("a.ts", "let a = 1; let a = 2;")], "CE"),
];

/// These toolchains are slow to install. `benchmarks.rs` has the other languages of MultiPL-E.
const MULTIPL_E: [MultiplETask; 2] = [
    (
        "r",
        "twice <- function(x) {\n",
        "test_humaneval <- function() {\n candidate <- twice\n stopifnot(isTRUE(all.equal(candidate(2), 4)))\n}\ntest_humaneval()",
        "N\n}",
        "quit('no', 0)\n}",
    ),
    (
        "scala",
        "import scala.math._\nobject Problem {\n    def twice(x : Long) : Long = {\n",
        "    }\n    def main(args: Array[String]) = {\n    assert(twice((2l)) == (4l));\n    }\n\n}\n",
        "N",
        "sys.exit(0)",
    ),
];

fn check(id: &str, file: &str, depth: usize) {
    let daemon = Setup { all_languages: true, slots: Some(1), ..Setup::default() }.start();
    let program = format!("{}/fixtures/languages/{file}", env!("CARGO_MANIFEST_DIR"));
    let judge = |source: &str, cases: &[(&str, &str, &str)], flags: &str| -> Value {
        let problem = Folder::new();
        for (number, (task, data, answer)) in cases.iter().enumerate() {
            let input = format!("{task}\n{data}\n");
            problem.write(&format!("{number} {task}.in"), if id == "sql" { as_table(&input) } else { input });
            problem.write(&format!("{number} {task}.ans"), answer);
        }
        daemon.judge(problem.path(), source, &format!("--lang {id} --memory 256MiB {flags}"))
    };

    let ten_megabytes = (0..100_000).map(|line| format!("x{line:098}")).collect::<Vec<_>>().join("\n");
    let (recursion, depth) = (format!("{depth} 0"), depth.to_string());
    // 154 MiB is 60% of the limit. Keeping 768 stands for allocating without end.
    let table = [
        (("sum", "2 40", "42"), "AC"),
        (("crash", "2 3", ""), "RE"),
        (("keep", "154 600", "ok"), "AC"),
        (("keep", "768 768", "ok"), "MLE"),
        (("recurse", &recursion, &depth), "AC"),
        (("text", "héllo 题", "héllo 题 ✓ привет"), "AC"),
        (("echo", &ten_megabytes, &ten_megabytes), "AC"),
        (("modules", "2 3", "ok"), "AC"),
    ];
    let report = judge(&program, &table.map(|(case, _)| case), "");
    assert_has(&report, json!({"language": id, "cases": table.map(|(_, verdict)| json!({"verdict": verdict}))}));
    println!("{id}: {}", report["toolchain"]);
    assert_has(&judge(&program, &[("spin", "2 3", "")], "--cpu 1s"), json!({"cases": [{"cause": "cpu_limit"}]}));

    // Pascal ignores what follows a program, and PHP prints what comes before one.
    let (folder, text) = (Folder::new(), fs::read_to_string(&program).unwrap());
    let broken = if id == "php" { text + ")(\n" } else { format!(")(\n{text}") };
    let report = judge(&folder.write(file, broken), &[table[0].0], "");
    assert!(report["verdict"] == "CE" && report["compile"]["message"] != "", "{report:#}");

    for (_, files, verdict) in IDIOMS.iter().filter(|(language, ..)| *language == id) {
        let (problem, folder) = (Folder::with(&[("1.in", ""), ("1.ans", "ok")]), Folder::with(files));
        assert_has(&daemon.judge(problem.path(), folder.path(), &format!("--lang {id}")), json!({"verdict": verdict}));
    }
    for task in MULTIPL_E.into_iter().filter(|(language, ..)| *language == id) {
        assert_no_early_exit_passes(&daemon, task);
    }
    assert!(!daemon.log().contains("going on without"), "{}", daemon.log());
}

fn as_table(input: &str) -> String {
    let rows = input.lines().map(|line| format!("INSERT INTO input VALUES ('{line}');\n"));
    "CREATE TABLE input(line);\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn the_table_has_every_built_in_language() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/languages")).unwrap();
    let built_in = files.map(|file| file.unwrap().path().file_stem().unwrap().display().to_string());
    // These run no candidates. The tests of checkers, validators and the other services' protocols use them.
    let for_helpers = ["checktestdata", "executable", "project", "pyctd", "script", "text"];
    let tested = TESTED.iter().chain(&for_helpers).map(|id| id.to_string());
    assert_eq!(BTreeSet::from_iter(built_in), BTreeSet::from_iter(tested));
}

#[test]
#[ignore = "needs the packages: scripts/test languages installs them and runs it"]
fn scientific_packages() {
    let source = "
import networkx, numpy, pandas, pytest, scipy.optimize, scipy.sparse.csgraph, sortedcontainers, sympy
assert scipy.optimize.linprog([1], bounds=[(2, 3)]).fun == pytest.approx(2) and sympy.isprime(7)
assert pandas.DataFrame({'a': [1, 1]}).groupby('a').size().sum() == 2 and pandas.Timestamp(0, tz='Asia/Tokyo').hour == 9
print('ok')";
    let daemon = crate::packages::with_debians_python("");
    assert_has(&daemon.judge_text("a.py", source, "--lang python-sci"), json!({"verdict": "AC"}));
}
