//! Problems with a signature: one table of problems, in every language that has a driver.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Daemon, Folder, Setup, assert_has, example};

const REVERSE: &str = "signature = 'reverseList(head: ListNode) -> ListNode'";
const LEDGER: &str = "signature = 'Ledger(name: string, start: long)'\norder = 'any'\nmethods = ['add(amount: int)', 'sum() -> long', \
    'share(part: float) -> float', 'isAbove(limit: int, strictly: bool) -> bool', 'tagged(rows: string[][], mark: char) -> string[][]']";
const CALLS: &str = r#"["Ledger","add","add","add","sum","share","isAbove","tagged"]
[["é 😀\"",9007199254740993],[-2147483648],[2147483647],[5],[],[1],[7,true],[[["a",""],[]]," "]]"#;
const CHECKER: &str =
    "import sys\nn, found = int(open(sys.argv[1]).read()), int(input())\nsys.exit(43 - (n % found == 0 and found < n))";

/// Each problem's settings, and its cases. A case is an input, an answer, and the verdict of the right solution.
fn table() -> Vec<(String, Vec<[String; 3]>)> {
    let results =
        |sum: &str, share: &str| format!(r#"[null,null,null,null,{sum},{share},true,[[],["a é 😀\""," é 😀\""]]]"#);
    let (long, deep) = (Vec::from_iter(0..50_000), |nodes: &str| format!("[1{}]", nodes.repeat(20_000)));
    let problem = |settings: &str, cases: &[[&str; 3]]| {
        (settings.to_owned(), cases.iter().map(|it| it.map(String::from)).collect())
    };
    vec![
        problem(
            REVERSE,
            &[
                ["[1,2,3]", "[3,2,1]", "AC"],
                ["[]", "[]", "AC"],
                [&json!(long).to_string(), &json!(Vec::from_iter(long.iter().rev())).to_string(), "AC"],
                ["[1,2]", "[2]", "WA"],
            ],
        ),
        problem(
            "signature = 'mirror(root: TreeNode) -> TreeNode'",
            &[
                ["[1,null,2,-3]", "[1,2,null,null,-3]", "AC"],
                ["[]", "[]", "AC"],
                [&deep(",null,2"), &deep(",2,null"), "AC"],
                ["[1,2]", "[1,2]", "WA"],
            ],
        ),
        problem(
            "signature = 'removeDuplicates(nums: list[int]) -> int'\nresult_in = 'nums'",
            &[["[1,1,2]", "[1,2]", "AC"], ["[1,1,2]", "[1,2,2]", "WA"]],
        ),
        problem(
            "signature = 'reverseString(s: list[char])'",
            &[[r#"["a"," ","\\"]"#, r#"["\\"," ","a"]"#, "AC"], [r#"["a","b"]"#, r#"["a","b"]"#, "WA"]],
        ),
        problem(
            LEDGER,
            &[
                [CALLS, &results("9007199254740997", "0.33333"), "AC"],
                [CALLS, &results("9007199254740996", "0.33333"), "WA"],
                [CALLS, &results("9007199254740997", "0.3334"), "WA"],
            ],
        ),
        problem(
            "signature = 'anyFactor(n: int) -> int'\n[[judging.checkers]]\nfiles = 'check.py'\nconvention = 'kattis'",
            &[["15", "5", "AC"], ["7", "7", "WA"]],
        ),
    ]
}

fn folder(settings: &str, cases: &[[String; 3]]) -> Folder {
    let settings = format!("samples = ['1']\nlimits.cpu = '60s'\n[judging.function]\nstyle = 'call'\n{settings}");
    let problem = Folder::with(&[("problem.toml", &settings), ("check.py", CHECKER)]);
    for (number, [input, answer, _]) in (1..).zip(cases) {
        problem.write(&format!("{number}.in"), input);
        problem.write(&format!("{number}.ans"), answer);
    }
    problem
}

fn verdicts(report: &Value) -> Vec<&str> {
    report["cases"].as_array().unwrap().iter().map(|case| case["verdict"].as_str().unwrap()).collect()
}

fn check(language: &str, file: &str) {
    let daemon = Setup { all_languages: true, ..Setup::default() }.start();
    let (path, flags) =
        (format!("{}/fixtures/signatures/{file}", env!("CARGO_MANIFEST_DIR")), format!("--lang {language}"));
    let source = fs::read_to_string(&path).unwrap();
    for (settings, cases) in table() {
        let problem = folder(&settings, &cases);
        let report = daemon.judge(problem.path(), &path, &flags);
        assert_eq!(verdicts(&report), Vec::from_iter(cases.iter().map(|case| &case[2])), "{settings}: {report:#}");

        // The solution has each declaration of the starter code, so that code has the form that the driver calls.
        let starter = daemon.ctl(&["starter", problem.path(), "--lang", language]).stdout;
        let declarations: Vec<_> =
            starter.lines().map(str::trim).filter(|it| it.contains('(') && it.ends_with('{')).collect();
        assert!(declarations.iter().all(|line| source.contains(line)), "{starter}");
        if declarations.is_empty() {
            let empty = daemon.judge(problem.path(), &problem.write(file, &starter), &flags);
            assert!(starter.contains("def ") && verdicts(&empty)[0] == "WA", "{starter}\n{empty:#}");
        }
    }

    let (settings, cases) = table().remove(0);
    let problem = folder(&settings, &cases[..2]);
    let (number, line) = (1..).zip(source.lines()).find(|(_, line)| line.contains("FAULT: ")).unwrap();
    let indent = &line[..line.len() - line.trim_start().len()];
    let judge_with = |statement: &str| {
        daemon.judge(
            problem.path(),
            &problem.write(file, source.replace(line, &format!("{indent}{statement}"))),
            &flags,
        )
    };
    let wrong = judge_with(line.split_once("FAULT: ").unwrap().1);
    assert_has(&wrong, json!({"cases": [{"verdict": "WA", "difference": {"expected": "[3,2,1]"}}, {"verdict": "AC"}]}));
    // Only the sample shows what was printed.
    assert!(
        wrong["cases"][0]["stderr"].as_str().unwrap().contains("looking at") && wrong["cases"][1]["stderr"].is_null()
    );

    let broken = judge_with("before = = 1;");
    let message = broken["compile"]["message"].as_str().unwrap();
    let places = [format!(":{number}:"), format!(":{number}\n"), format!("line {number}\n"), format!("({number},")];
    assert!(broken["verdict"] == "CE" && places.iter().any(|place| message.contains(place)), "{message}");
}

macro_rules! languages {
    ($($language:ident: $file:literal),+) => {$(
        #[test]
        #[ignore = "needs its toolchain: scripts/test installs it and runs it"]
        fn $language() {
            check(stringify!($language), $file);
        }
    )+};
}

languages!(python: "solution.py", cpp: "solution.cpp", java: "Solution.java", javascript: "solution.js", typescript: "solution.ts", go: "solution.go", rust: "solution.rs");

#[test]
fn each_way_to_give_no_result_has_its_verdict() {
    let (daemon, problem) = (Daemon::start(), folder(REVERSE, &[["[1,2]", "[2,1]", ""].map(String::from)]));
    let right = "return ListNode(2, ListNode(1))";
    for (body, verdict, words) in [
        (format!("print('MemoryError [1,2] end\\n' * 10**5); {right}"), "AC", ""),
        ("print('2 2 1 end'); sys.exit(0)".to_owned(), "RE", "exited before it returned"),
        ("return [2, 1]".to_owned(), "WA", "[2, 1], which is not of the type ListNode"),
        ("head.next.next = head; return head".to_owned(), "WA", "a list with a cycle"),
        ("return ListNode(2, ListNode(10**5000))".to_owned(), "WA", ""),
        ("return ListNode(type('A', (), {'__eq__': lambda *_: True})())".to_owned(), "WA", "not of the type int"),
        ("return 1 // 0".to_owned(), "RE", ""),
    ] {
        let source = problem.write("a.py", format!("class Solution:\n  def reverseList(self, head):\n    {body}"));
        let case = daemon.judge(problem.path(), &source, "--output 64KiB")["cases"][0].clone();
        assert!(case["verdict"] == verdict && case["message"].as_str().unwrap_or_default().contains(words), "{case:#}");
    }
    daemon.ctl(&["run", problem.path(), &problem.write("a.c", "")]).assert_failed(2, "and not c");
    problem.write("1.in", "[1,\"2\"]");
    daemon.ctl(&["run", problem.path(), &problem.join("a.py")]).assert_failed(2, "1.in: its input does not fit");
}

#[test]
fn the_problem_of_the_guide_is_stored_and_tried_on_an_input() {
    let daemon = Daemon::start();
    let problem = Folder::with(&[
        ("problem.toml", &example("signatures.md", "toml")),
        ("1.in", "[2,7,11]\n9\n"),
        ("1.ans", "[1,0]\n"),
    ]);
    let source = problem.write("a.py", example("signatures.md", "python"));
    assert_eq!(daemon.ctl(&["problem", "add", "two-sum", problem.path()]).status, 0);
    let report = daemon.judge("two-sum", &source, "");
    assert_has(&report, json!({"verdict": "AC"}));
    assert_eq!(daemon.ctl(&["starter", "two-sum", "--lang", "cpp17"]).stdout, example("signatures.md", "cpp"));
    daemon.ctl(&["starter", "two-sum", "--lang", "c"]).assert_failed(2, "and not c");

    let exec =
        |input: &str| daemon.ctl(&["exec", &source, "--problem", "two-sum", "--stdin", &problem.write("input", input)]);
    assert_eq!(exec("[5,1,2]\n3").stdout, "[1,2]\n");
    exec("[5,1,2]").assert_failed(2, "the number of arguments is 1, but twoSum takes 2");

    // The driver is written from the signature, and the environment's digest covers it.
    problem.write("problem.toml", example("signatures.md", "toml").replace("target: int", "target: long"));
    assert_ne!(daemon.judge(problem.path(), &source, "")["binding"]["environment"], report["binding"]["environment"]);
}
