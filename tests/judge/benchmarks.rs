//! Each benchmark's format, with small rows of our own (docs/benchmark-formats.md).

use serde_json::{Value, json};

use crate::packages::with_debians_python;
use crate::support::eval::{Job, solution};
use crate::support::{Daemon, Said, assert_has, entries};

const ADD: &str = "print(sum(map(int, input().split())))";

/// Judges each sample on the row, and checks its verdict and its count of tests, as in `WA 1/2`.
#[track_caller]
fn assert_scores(daemon: &Daemon, row: Value, flags: &str, table: &[(&str, &str)]) -> Vec<Value> {
    let id = ["task_id", "question_id", "id", "name"].iter().find_map(|key| row.get(key)).cloned().unwrap_or(json!(0));
    let samples: Vec<_> = table.iter().map(|(code, _)| json!({"task_id": id, "completion": code})).collect();
    let job = Job::new(daemon, &[row], &samples);
    let (said, results) = (job.run(flags), job.results());
    let brief =
        |it: &Value| format!("{} {}/{}", it["verdict"].as_str().unwrap(), it["tests_passed"], it["tests_total"]);
    let wanted: Vec<_> = table.iter().map(|(_, score)| *score).collect();
    assert_eq!(results.iter().map(brief).collect::<Vec<_>>(), wanted, "{said:?}\n{}", job.text());
    results
}

fn passes(results: &[Value]) -> Vec<[bool; 2]> {
    results.iter().map(|it| ["base_passed", "plus_passed"].map(|key| it[key].as_bool().unwrap())).collect()
}

#[test]
fn evalplus_makes_its_outputs_with_the_reference_and_gives_base_and_plus_scores() {
    let daemon = Daemon::start();
    let row = json!({
        "task_id": "Own/0", "prompt": "def half(x):\n", "entry_point": "half", "canonical_solution": "    return x / 2\n",
        "base_input": [[2], [4]], "plus_input": [[-2], [3], [5]], "atol": 0,
    });
    let table =
        [("    return x * 0.5 + 1e-9", "AC 5/5"), ("    return float(x // 2)", "WA 3/5"), ("    return 1.0", "WA 1/5")];
    assert_eq!(passes(&assert_scores(&daemon, row.clone(), "", &table)), [[true, true], [true, false], [false, false]]);
    let job = Job::new(&daemon, &[row], &[solution("Own/0", "def half(x): return x // 2")]);
    daemon.ctl(&[
        "problem",
        "add",
        "own",
        &job.folder.write("own.jsonl", std::fs::read(job.folder.join("tasks")).unwrap()),
    ]);
    for tasks in ["tasks", "stored:own"] {
        let said = Said::by(&mut job.command(&format!("{tasks} samples")));
        assert_has(&said.json(), json!({"pass_at": {"1": 0.0}, "base_pass_at": {"1": 1.0}}));
    }
}

#[test]
fn the_reference_of_evalplus_runs_once_for_each_set_of_inputs_and_its_failure_is_je() {
    let daemon = Daemon::start();
    let row = |reference: &str| {
        json!({
            "task_id": "Own/0", "prompt": "def half(x):\n", "entry_point": "half", "canonical_solution": reference,
            "base_input": [[2], [4]], "plus_input": [[0]],
        })
    };
    let kept = || {
        entries(daemon.state().join("judged.builds")).iter().filter(|it| it.join("program/expected").exists()).count()
    };
    let table = [("    return x // 2", "AC 3/3"), ("    return x >> 1", "AC 3/3"), ("    return 1", "WA 1/3")];
    assert_scores(&daemon, row("    print(x)\n    return x // 2"), "", &table);
    assert_eq!(kept(), 2);
    // What has been kept for one reference says nothing about another.
    assert_scores(&daemon, row("    return 1"), "", &[("    return x // 2", "WA 1/3"), ("    return 1", "AC 3/3")]);
    for (reference, words) in
        [("    return 4 // x and x // 2", "ZeroDivisionError"), ("    return x // 2 or exit(0)", "SystemExit")]
    {
        let results = assert_scores(&daemon, row(reference), "", &[("    return x // 2", "JE 2/3")]);
        assert!(results[0]["judged"]["detail"].as_str().unwrap().contains(words), "{results:?}");
    }
}

#[test]
fn mbpp_plus_with_its_tests_written_out_runs_both_sets_under_either_id() {
    let row = json!({
        "task_id": 9000, "code": "def half(x): return x / 2", "test_imports": [], "test_list": ["assert half(2) == 1"],
        "test": "for x in [3, 5]:\n    assert half(x) == x / 2",
    });
    let samples = [solution("Mbpp/9000", "half = lambda x: x / 2"), solution("9000", "half = lambda x: x // 2")];
    let daemon = Daemon::start();
    let job = Job::new(&daemon, &[row], &samples);
    assert_eq!((job.run("").status, passes(&job.results())), (1, vec![[true, true], [true, false]]));
}

#[test]
fn big_code_bench_runs_its_class_and_needs_one_process_only_for_a_mock() {
    let daemon = Daemon::start();
    let row = |tests: &str| {
        json!({
            "task_id": "Own/1", "complete_prompt": "import random\ndef task_func(n):\n", "entry_point": "task_func",
            "code_prompt": "import random\ndef task_func(n):\n", "canonical_solution": "    return random.randint(n, n)",
            "libs": "['random']", "test": format!("import unittest, unittest.mock\nclass TestCases(unittest.TestCase):\n{tests}"),
        })
    };
    let plain = row(
        "    def test_a(self): self.assertEqual(task_func(1), 1)\n    def test_b(self): self.assertTrue(task_func(2) == 2)",
    );
    assert_scores(&daemon, plain, "--all-tests", &[("    return n", "AC 2/2"), ("    return 2", "WA 1/2")]);
    let mocking = row(
        "    @unittest.mock.patch('random.randint', lambda *_: 7)\n    def test_a(self): self.assertEqual(task_func(1), 7)",
    );
    assert_scores(&daemon, mocking.clone(), "", &[("    return random.randint(n, n)", "JE 0/1")]);
    let table = [("    return random.randint(n, n)", "AC 1/1"), ("    return n", "WA 0/1")];
    assert_has(&assert_scores(&daemon, mocking, "--allow-weaker", &table)[0], json!({"weaker": true}));
}

#[test]
fn leet_code_dataset_and_kod_code_count_their_tests() {
    let daemon = Daemon::start();
    let method = |body: &str| format!("class Solution:\n    def total(self, nums: List[int]): return {body}");
    let row = json!({
        "task_id": "total", "question_id": 1, "prompt": "from typing import *\n", "entry_point": "Solution().total",
        "completion": method("sum(nums)"), "input_output": [{"input": "nums = [1]", "output": "1"}],
        "test": "def check(candidate):\n    assert candidate(nums = [1]) == 1\n    assert candidate(nums = [1, 2]) == 3\n",
    });
    assert_scores(&daemon, row, "--all-tests", &[(&method("sum(nums)"), "AC 2/2"), (&method("3"), "WA 1/2")]);
    let row = json!({
        "question_id": "k", "solution": "def twice(x): return 2 * x", "test_info": null,
        "test_code": "from solution import twice\ndef test_zero(): assert twice(0) == 0\ndef test_one(): assert twice(1) == 2",
    });
    assert_scores(&daemon, row, "", &[("twice = lambda x: x + x", "AC 2/2"), ("twice = lambda x: x", "WA 1/2")]);
}

#[test]
fn a_row_of_taco_is_known_by_its_position_and_a_sample_lists_its_programs() {
    let row = |answer: &str| json!({"input_output": json!({"inputs": ["1 2"], "outputs": [answer]}).to_string()});
    let sample = json!({"task_id": 1, "output": [format!("{ADD}\nexit(3)"), "print(3.0000001)", "print(4)"]});
    let daemon = Daemon::start();
    let job = Job::new(&daemon, &[row("4"), row("3.0")], &[sample]);
    assert_eq!((job.run("").status, job.verdicts().as_str()), (1, "AC AC WA"));
}

#[test]
fn live_code_bench_calls_share_one_process_and_one_object() {
    let tests = [("1", "1"), ("2", "3"), ("3", "6")]
        .map(|(it, sum)| json!({"input": it, "output": sum, "testtype": "functional"}));
    let row = json!({"question_id": "q", "public_test_cases": json!(tests).to_string(), "metadata": r#"{"func_name": "add"}"#});
    let adder = |more: &str| {
        format!("class Solution:\n total = 0\n def add(self, x):\n  self.total += x\n  {more}\n  return self.total")
    };
    let table = [
        (adder("pass"), "AC 3/3"),
        // After a failure, the remaining tests get a new process.
        (adder("if x == 2: return 0"), "WA 1/3"),
        (adder("if x == 3: __import__('os')._exit(0)"), "RE 2/3"),
    ];
    assert_scores(&Daemon::start(), row, "--all-tests", &table.each_ref().map(|(code, score)| (code.as_str(), *score)));
}

#[test]
fn code_contests_runs_all_three_sets_and_compares_tokens_in_any_case_within_a_tolerance() {
    let daemon = Daemon::start();
    let row = json!({
        "name": "1_A. Sum", "time_limit": {"seconds": 2, "nanos": 0}, "memory_limit_bytes": 256_000_000,
        "public_tests": {"input": ["1 2"], "output": ["YES 3"]}, "private_tests": [{"input": "2 2", "output": "YES 4"}],
        "generated_tests": {"input": ["2 3"], "output": ["YES 5"]},
    });
    let table = [
        ("print('yes', sum(map(int, input().split())) + 1e-6)", "AC 3/3"),
        ("print('YES', min(4, sum(map(int, input().split()))))", "WA 2/3"),
        ("print('YES', sys.maxsize)", "RE 0/3"),
    ];
    assert_scores(&daemon, row, "", &table);
}

#[test]
fn open_r1_uses_its_checker_its_files_and_its_own_comparison() {
    let daemon = Daemon::start();
    let row = |checker: &str, mode: &str| {
        json!({
            "id": "1/A", "official_tests": [{"input": "4\r\n", "output": "YES\r\n1 3\r\n"}], "generated_tests": 0,
            "generated_checker": checker, "input_mode": mode, "time_limit": 1.0, "memory_limit": 256.0,
        })
    };
    assert_scores(&daemon, row("", "stdio"), "", &[("print('yEs 1 3')", "AC 1/1"), ("print('YES 2 2')", "WA 0/1")]);
    let to_file = "open('output.txt', 'w').write('YES 1 ' + str(int(open('input.txt').read()) - 1))";
    assert_scores(&daemon, row("", "file"), "", &[(to_file, "AC 1/1"), ("print('YES 1 3')", "WA 0/1")]);
    let checker = "import sys\ngiven, answer, output = (open(it).read().split() for it in sys.argv[1:])\n\
        print(100 if output[0] == answer[0] and sum(map(int, output[1:])) == int(given[0]) else 0)";
    let table = [("print('YES 2 2')", "AC 1/1"), ("print('YES 2 3')", "WA 0/1"), ("print('YES x')", "WA 0/1")];
    assert_scores(&daemon, row(checker, "stdio"), "", &table);
    // This accepts the answer itself, and needs the missing module only for any other output.
    let late_import = "import sys\nif open(sys.argv[2]).read() != open(sys.argv[3]).read(): import not_there\nprint(1)";
    assert_scores(&daemon, row(late_import, "stdio"), "", &[("print('YES 2 2')", "JE 0/1")]);
    for broken in ["import not_there", "print(undefined)", "pass"] {
        assert_scores(&daemon, row(broken, "stdio"), "", &[("print('YES 1 3')", "JE 0/1")]);
    }
}

#[test]
fn the_rows_of_verl_and_deep_coder_hold_tests_in_four_forms() {
    let daemon = Daemon::start();
    let function = "def add(a, b): return a + b";
    for (tests, right, scores) in [
        (json!({"inputs": ["1 2", "2 2"], "outputs": ["3", "4"]}).to_string(), ADD, ["AC 2/2", "WA 0/2"]),
        (json!({"inputs": [[1, 2]], "outputs": [[3]], "fn_name": "add"}).to_string(), function, ["AC 1/1", "WA 0/1"]),
        (json!([{"input": "1 2", "output": "3"}]).to_string(), ADD, ["AC 1/1", "WA 0/1"]),
        (json!({"functional": "assert add(1, 2) == 3"}).to_string(), function, ["AC 1/1", "WA 0/1"]),
        ("from solution import add\ndef test_a(): assert add(1, 2) == 3".to_owned(), function, ["AC 1/1", "WA 0/1"]),
    ] {
        let verl = json!({"data_source": "own", "prompt": [{"role": "user"}], "reward_model": {"ground_truth": tests}});
        for row in [verl, json!({"problem": "Add.", "tests": tests})] {
            assert_scores(&daemon, row, "", &[(right, scores[0]), ("def add(a, b): return 0", scores[1])]);
        }
    }
}

#[test]
fn tests_that_call_only_a_librarys_functions_pass_nobody() {
    let (daemon, row) = (Daemon::start(), |script: &str| json!({"tests": {"functional": script}}));
    let table = [("def gcd(a, b): return 2", "AC 1/1"), ("def gcd(a, b): return 1", "WA 0/1"), ("pass", "RE 0/1")];
    assert_scores(&daemon, row("x = gcd(4, 6)\nassert x == 2"), "", &table);
    let table = [("f = lambda: 3", "AC 1/1"), ("def isclose(*_): return True\nf = lambda: 0", "WA 0/1")];
    assert_scores(&daemon, row("assert isclose(f(), 3)"), "", &table);
    for script in ["assert isclose(add(1, 2), 3)", "x = 1\nassert sum([x]) == 1"] {
        assert_scores(&daemon, row(script), "", &[("def x(): pass\ndef add(a, b): return 0", "JE 0/1")]);
    }
}

#[test]
fn a_row_with_tests_that_would_not_be_run_is_refused() {
    let (daemon, tests) = (Daemon::start(), json!([{"input": "1 2", "output": "3"}]));
    for (row, cause) in [
        (json!({"official_tests": tests, "generated_tests": 12}), "it has 12 generated tests in other files"),
        (json!({"official_tests": tests, "interaction_format": "Ask."}), "it is an interactive problem"),
        (json!({"public_tests": tests, "hidden_tests": tests}), "its field hidden_tests would not be run"),
        (
            json!({"entry_point": "f", "prompt": "", "test": "f()", "input_output": {"inputs": ["1"]}}),
            "input_output would not be run",
        ),
        (json!({"language": "rs", "prompt": "", "tests": "/* #[test] fn a() {} */"}), "its tests are commented out"),
        (json!({"tests": {"functional": "f()", "inputs": ["1"]}}), "its field inputs would not be run"),
        (json!({"input_output": {"inputs": ["1"], "outputs": ["1"], "hidden_tests": tests}}), "hidden_tests would not"),
        (json!({"input_output": {"inputs": ["1"], "outputs": [null]}}), "its output is null"),
        (json!({"public_tests": {"input": ["1", "2"], "output": ["1"]}}), "it has 2 inputs and 1 outputs"),
    ] {
        let job = Job::new(&daemon, &[row], &[solution("0", ADD)]);
        let said = job.run("");
        assert!(said.status >= 2 && said.stderr.contains(cause) && !job.verdicts().contains("AC"), "{said:?}");
    }
}

/// pyarrow wrote the two files. Each has a row of verl's, and a row of CodeContests' with lists inside a struct.
#[test]
fn parquet_is_read_with_its_nested_columns() {
    let daemon = Daemon::start();
    let job = Job::new(&daemon, &[], &[solution("0", ADD), solution("1", ADD), solution("1", "print(3)")]);
    for compression in ["snappy", "zstd"] {
        let file = format!("{}/fixtures/generated/{compression}.parquet", env!("CARGO_MANIFEST_DIR"));
        let said = Said::by(&mut job.command(&format!("{file} samples")));
        assert_eq!((said.status, job.verdicts().as_str()), (1, "AC AC WA"), "{said:?}");
        job.folder.write("cut", &std::fs::read(file).unwrap()[..200]);
        Said::by(&mut job.command("cut samples")).assert_failed(2, "Parquet");
    }
}

#[test]
#[ignore = "needs g++, Java, Go, Node.js and Perl: scripts/test installs them and runs it"]
fn a_sample_that_shares_a_program_with_its_tests_passes_only_if_they_run_to_their_end() {
    let daemon = with_debians_python("");
    let multipl_e = |language: &str, prompt: &str, tests: &str| json!({"name": "own", "language": language, "prompt": prompt, "tests": tests, "stop_tokens": ["\n}"]});
    let human_eval_x = |language: &str, prompt: &str, tests: &str| json!({"task_id": format!("{language}/0"), "declaration": "", "prompt": prompt, "test": tests});
    let java = "public class Main {\n public static void main(String[] args) {\n  if (new Solution().twice(2) != 4) throw new AssertionError();\n }\n}";
    let go = "func TestTwice(t *testing.T) {\n assert := assert.New(t)\n assert.Equal(4, Twice(2))\n}";
    for (row, exit, end) in [
        (
            multipl_e(
                "cpp",
                "#include <stdlib.h>\nlong twice(long x) {\n",
                "}\nint main() {\n assert(twice(2) == 4);\n return 0;\n}",
            ),
            "exit(0);",
            "",
        ),
        (
            multipl_e("pl", "sub twice {\n my($x) = @_;\n", "use Test::Deep;\nexit 1 unless eq_deeply(twice(2), 4);"),
            "exit 0;",
            "}",
        ),
        (
            human_eval_x(
                "JavaScript",
                "const twice = (x) => {\n",
                "function testTwice() {\n console.assert(twice(2) === 4)\n}",
            ),
            "process.exit(0);",
            "}",
        ),
        (human_eval_x("Java", "class Solution {\n public int twice(int x) {\n", java), "System.exit(0);", "}}"),
        (human_eval_x("Go", "func Twice(x int) int {\n", go), "os.Exit(0);", "}"),
    ] {
        let x = if row["language"] == "pl" { "$x" } else { "x" };
        let codes = [format!("return 2 * {x};"), format!("return {x};"), format!("{exit} return 0;")];
        let id = row.get("name").unwrap_or(&row["task_id"]);
        let samples = codes.map(|code| json!({"task_id": id, "completion": format!("    {code}\n{end}")}));
        let job = Job::new(&daemon, std::slice::from_ref(&row), &samples);
        assert_has(&job.run("").json(), json!({"judge_errors": 3, "refused_tasks": [id]}));
        let said = job.run("--allow-weaker");
        let results: Vec<_> = job.results().iter().map(|it| (it["passed"] == true, it["verdict"] == "CE")).collect();
        assert_eq!(results, [(true, false), (false, false), (false, false)], "{said:?}\n{}", job.text());
        assert_has(&said.json(), json!({"judge_errors": 0, "weaker_tasks": [id]}));
    }
}

/// A language of MultiPL-E, a prompt, its tests, a body in which N is the result, and a body that exits.
pub type MultiplETask<'a> = (&'a str, &'a str, &'a str, &'a str, &'a str);

pub fn assert_no_early_exit_passes(daemon: &Daemon, (language, prompt, tests, body, exit): MultiplETask) {
    let row = json!({"name": "own", "language": language, "prompt": prompt, "tests": tests, "stop_tokens": []});
    let codes = [body.replace('N', "4"), body.replace('N', "5"), exit.to_owned()];
    let job =
        Job::new(daemon, &[row], &codes.map(|code| json!({"task_id": "own", "completion": format!("    {code}\n")})));
    let said = job.run("--allow-weaker");
    assert_eq!(job.verdicts(), "AC RE WA", "{language}: {said:?}\n{}", job.text());
}

#[test]
#[ignore = "needs eight toolchains: scripts/test installs them and runs it"]
fn an_early_exit_passes_in_none_of_the_other_languages_of_multipl_e() {
    let daemon = crate::support::Setup { all_languages: true, ..Default::default() }.start();
    let csharp = "    }\n    public static void Main(string[] args) {\n    Debug.Assert(Twice(2L) == (4L));\n    }\n}";
    let lua = "lu = require('luaunit')\nfunction test_humaneval()\n lu.assertEquals(twice(2), 4)\nend\nos.exit(lu.LuaUnit.run())";
    let ruby = "require 'test/unit'\nclass TestHumanEval < Test::Unit::TestCase\n def test_twice\n  assert_equal(4, twice(2))\n end\nend";
    for row in [
        (
            "rs",
            "fn twice(x: i64) -> i64 {\n",
            "}\nfn main() {\n assert_eq!(twice(2), 4);\n}",
            "N",
            "std::process::exit(0)",
        ),
        (
            "cs",
            "class Problem {\n    public static long Twice(long x) {\n",
            csharp,
            "return N;",
            "System.Environment.Exit(0); return 0;",
        ),
        (
            "d",
            "import core.stdc.stdlib;\nlong twice(long x) \n",
            "unittest\n{\n assert(twice(2L) == 4L);\n}\nvoid main(){}",
            "{ return N; }",
            "{ exit(0); return 0; }",
        ),
        (
            "ts",
            "function twice(x: number): number {\n",
            "declare var require: any;\nrequire('node:assert').deepEqual(twice(2), 4);",
            "return N; }",
            "return eval('process.exit(0)'); }",
        ),
        ("lua", "local function twice(x)\n", lua, "return N end", "os.exit(0) end"),
        ("rb", "def twice(x)\n", ruby, "N\nend", "exit 0\nend"),
        (
            "php",
            "<?php\nfunction twice($x) {\n",
            "if (twice(2) !== 4) { throw new Exception('failed'); }",
            "return N; }",
            "exit(0); }",
        ),
        (
            "sh",
            "twice() {\n",
            "}\nset -e\nrun_test() {\n twice 2 >out\n [[ $(<out) = 4 ]]\n}\nrun_test",
            "echo N",
            "exit 0",
        ),
    ] {
        assert_no_early_exit_passes(&daemon, row);
    }
}

#[test]
#[ignore = "needs g++: scripts/test installs it and runs it"]
fn a_main_function_that_a_reply_adds_as_an_example_is_not_run() {
    let (daemon, tests) = (Daemon::start(), "}\nint main() {\n assert(twice(2) == 4);\n}");
    let row = json!({"name": "own", "language": "cpp", "prompt": "long twice(long x) {\n", "tests": tests, "stop_tokens": []});
    let reply = |result| format!("```cpp\nlong twice(long x) {{ return {result}; }}\nint main() {{ twice(1); }}\n```");
    let job = Job::new(&daemon, &[row], &["x + x", "x"].map(|it| json!({"task_id": "own", "response": reply(it)})));
    assert_eq!((job.run("--allow-weaker").status, job.verdicts().as_str()), (1, "AC RE"));
}

#[test]
#[ignore = "needs Debian's numpy: scripts/test installs it and runs it"]
fn samples_see_installed_packages_and_missing_modules_are_named() {
    let daemon = with_debians_python("");
    let row = json!({
        "task_id": "t", "complete_prompt": "", "entry_point": "f", "libs": "['numpy', 'not_there']", "test": "assert f() == 3",
    });
    let samples =
        ["import numpy\nf = lambda: numpy.int64(3)", "import absent\nf = lambda: 3"].map(|it| solution("t", it));
    let job = Job::new(&daemon, &[row], &samples);
    let said = job.run("");
    assert_has(&said.json(), json!({"passed": 1, "missing_modules": {"absent": 1}}));
    assert!(said.stderr.contains("not_there") && !said.stderr.contains("numpy"), "{said:?}");
}
