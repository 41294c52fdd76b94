//! Languages: their memory, their compilers, and what happens when a toolchain is at fault.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::guest::{also_in_guest, apply};
use crate::support::{ABSENT, Daemon, Folder, Said, Setup, assert_has, eventually, example, host};

/// Each program reads how many MiB to keep alive and how many to allocate in all, a MiB at a time.
mod memory {
    use super::*;

    fn check(file: &str, source: &str) {
        // 77 MiB is 60% of the limit. Keeping 512 stands for allocating without end.
        let cases = [
            ("live.in", "77 77"),
            ("garbage.in", "8 256"),
            ("live and garbage.in", "77 256"),
            ("without end.in", "512 512"),
        ];
        let problem = Folder::with(&cases);
        cases.iter().for_each(|(name, _)| drop(problem.write(&name.replace(".in", ".ans"), "ok")));
        let report = Daemon::start().judge(problem.path(), &problem.write(file, source), "--memory 128MiB");
        let [fits, does_not] = ["AC", "MLE"].map(|verdict| json!({"verdict": verdict}));
        assert_has(&report, json!({"cases": [fits, fits, fits, does_not]}));
    }

    #[apply(also_in_guest!)]
    #[test]
    fn c() {
        check(
            "a.c",
            r#"
            #include <stdio.h>
            #include <stdlib.h>
            #include <string.h>
            char *volatile kept[512];
            int main(void) {
                int live, all;
                scanf("%d %d", &live, &all);
                for (int i = 0; i < all; i++) { free(kept[i % live]); kept[i % live] = memset(malloc(1 << 20), 1, 1 << 20); }
                puts("ok");
            }"#,
        );
    }

    #[apply(also_in_guest!)]
    #[test]
    fn cpp() {
        check(
            "a.cpp",
            r#"
            #include <cstdio>
            char *volatile kept[512];
            int main() {
                int live, all;
                std::scanf("%d %d", &live, &all);
                for (int i = 0; i < all; i++) { delete[] kept[i % live]; kept[i % live] = new char[1 << 20]{1}; }
                std::puts("ok");
            }"#,
        );
    }

    #[apply(also_in_guest!)]
    #[test]
    fn python() {
        check(
            "a.py",
            "live, total = map(int, input().split())\nkept = {}\nfor i in range(total):\n    kept[i % live] = bytes([i % 7]) * (1 << 20)\nprint('ok')",
        );
    }

    /// In a second thread, as solutions that want a deep stack are written.
    #[apply(also_in_guest!)]
    #[test]
    #[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
    fn java() {
        check(
            "Main.java",
            r#"
            public class Main extends Thread {
                static long[][] kept = new long[512][];
                static int live, all;
                public void run() {
                    for (int i = 0; i < all; i++) kept[i % live] = new long[1 << 17];
                    System.out.println("ok");
                }
                public static void main(String[] args) throws Exception {
                    String[] words = new String(System.in.readAllBytes()).split(" ");
                    live = Integer.parseInt(words[0]);
                    all = Integer.parseInt(words[1]);
                    new Main().start();
                }
            }"#,
        );
    }

    #[apply(also_in_guest!)]
    #[test]
    #[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
    fn javascript() {
        check(
            "a.js",
            r#"
            const [live, all] = require("fs").readFileSync(0, "utf8").split(" ").map(Number), kept = [], row = new Array(1 << 17).fill(0.5);
            for (let i = 0; i < all; i++) kept[i % live] = row.slice();
            console.log("ok");"#,
        );
    }

    #[apply(also_in_guest!)]
    #[test]
    fn rust() {
        check(
            "a.rs",
            r#"
            fn main() {
                let mut line = String::new();
                std::io::stdin().read_line(&mut line).unwrap();
                let numbers: Vec<usize> = line.split(' ').map(|word| word.parse().unwrap()).collect();
                let mut kept = vec![Vec::new(); numbers[0]];
                for i in 0..numbers[1] { kept[i % numbers[0]] = vec![1u8; 1 << 20]; }
                if kept.iter().all(|row| row[numbers[1]] == 1) { println!("ok"); }
            }"#,
        );
    }

    #[apply(also_in_guest!)]
    #[test]
    #[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
    fn go() {
        check(
            "a.go",
            r#"
            package main
            import "fmt"
            var kept [512][]byte
            func main() {
                var live, all int
                fmt.Scan(&live, &all)
                for i := 0; i < all; i++ {
                    row := make([]byte, 1<<20)
                    for at := 0; at < len(row); at += 4096 { row[at] = 1 }
                    kept[i%live] = row
                }
                fmt.Println("ok")
            }"#,
        );
    }
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn a_full_heap_is_mle_in_the_runtimes_own_words() {
    let source =
        "public class Main { public static void main(String[] a) { System.out.println(new long[1 << 26].length); } }";
    let report = Daemon::start().judge_text("Main.java", source, "");
    assert_has(&report, json!({"verdict": "MLE", "cases": [{"cause": "heap_limit"}]}));
    assert!(report["cases"][0]["explanation"].as_str().unwrap().contains("OutOfMemoryError"), "{report}");
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn a_source_that_does_not_compile_is_ce_with_the_compilers_message() {
    let daemon = Daemon::start();
    for (file, source, message) in [
        ("a.c", "int main(void) { return nowhere; }", "nowhere"),
        (
            "a.c",
            "const char i[] __attribute__((section(\".interp\"))) = \"/none\"; int main(void) {}",
            "dynamic loader",
        ),
        ("a.cpp", "int nowhere(); int main() { return nowhere(); }", "undefined reference"),
        ("a.py", "if True\n", "SyntaxError"),
        ("a.js", "let let = ;", "SyntaxError"),
        ("a.js", "import fs from 'fs'; fs.open(", "SyntaxError"),
        ("Main.java", "class Main { int x = nowhere; }", "nowhere"),
        ("a.java", "class Other {}", "no class to run"),
        ("a.rs", "fn main() { nowhere }", "nowhere"),
        ("a.go", "package library\n", "main package"),
    ] {
        let report = daemon.judge_text(file, source, "");
        assert_has(&report, json!({"verdict": "CE", "cases": []}));
        assert!(report["compile"]["message"].as_str().unwrap().contains(message), "{report:#}");
    }
}

#[test]
fn a_compiler_over_its_own_limit_is_ce_naming_the_limit() {
    let slow = "constexpr long f(int n) { long s = 0; for (int i = 0; i < 200000; i++) s += i % n; return s; }\n"
        .to_owned()
        + &(1..200).map(|n| format!("static_assert(f({n}) >= 0);\n")).collect::<String>();
    let report = Daemon::with_config("compile_limits = { cpu = '1s', wall = '60s' }").judge_text("a.cpp", &slow, "");
    assert_has(&report, json!({"verdict": "CE", "compile": {"cause": "cpu_limit"}}));
}

#[test]
fn a_compiler_cannot_see_the_answers() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let digest = crate::binding::sha256(b"ok\n");
    let blob = daemon.state().join(format!("blobs/{}/{}", &digest[..2], &digest[2..]));
    for answer in [problem.join("1.ans").into(), blob] {
        let report = daemon.judge(problem.path(), &problem.write("a.c", format!("#include {answer:?}")), "");
        assert!(
            answer.exists() && report["compile"]["message"].as_str().unwrap().contains("No such file"),
            "{report:#}"
        );
    }
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn java_finds_the_class_to_run() {
    let daemon = Daemon::start();
    let body = "{ public static void main(String[] a) { System.out.println(\"ok\"); } }";
    for (file, head) in [
        ("1234 题.java", "public class Main"),
        ("a.java", "package a.b.c.d.e; class Main"),
        ("A.java", "class A {} class Main"),
        ("Sum.JAVA", "public class Sum"),
        ("b.java", "class Only"),
        ("Solution.java", "public class Solution"),
    ] {
        assert_has(&daemon.judge_text(file, &format!("{head} {body}"), ""), json!({"verdict": "AC"}));
    }
    assert_has(&daemon.judge_text("-J.java", "", ""), json!({"code": "invalid_source"}));
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn node_loses_no_output_at_exit_and_gets_away_with_no_flood() {
    let (daemon, line) = (Daemon::start(), "y".repeat(4 << 20));
    let problem = Folder::with(&[("1.in", ""), ("1.ans", &line)]);
    let source = problem.write("a.js", "console.log('y'.repeat(4 << 20)); process.exit(0);");
    assert_has(&daemon.judge(problem.path(), &source, ""), json!({"verdict": "AC"}));
    assert_has(
        &daemon.judge(problem.path(), &source, "--output 1000"),
        json!({"verdict": "OLE", "cases": [{"stdout_bytes": 1001}]}),
    );
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn node_collects_small_garbage_beside_live_data_of_60_percent() {
    let source = "#!/usr/bin/env node
        kept = []; row = new Array(120).fill(0.5);
        for (let kib = 0; kib < 500 * 1024; kib++) kept[kib % (77 * 1024)] = row.slice();
        console.log('ok');";
    assert_has(&Daemon::start().judge_text("a.js", source, "--memory 128MiB"), json!({"verdict": "AC"}));
}

#[test]
fn python_is_isolated_has_its_standard_library_and_can_use_processes() {
    let source = "
import concurrent.futures, ctypes, decimal, hashlib, sqlite3, sys, zlib
assert sys.flags.ignore_environment and sys.flags.no_user_site and sys.stdout.encoding == 'utf-8'
with concurrent.futures.ProcessPoolExecutor(2) as pool:
    print(*pool.map(str.lower, 'OK'), sep='')
exit()";
    for daemon in Setup::each_kind().map(Setup::start) {
        assert_has(&daemon.judge_text("a.py", source, ""), json!({"verdict": "AC"}));
    }
}

#[test]
fn lang_overrides_the_extension() {
    assert_has(
        &Daemon::start().judge_text("a.c", "print('ok')", "--lang python"),
        json!({"verdict": "AC", "language": "python"}),
    );
}

#[test]
fn a_missing_toolchain_is_an_error_that_names_it() {
    let daemon =
        Daemon::with_config("languages.c.requires = ['no-such-cc']\nlanguages.cpp.identity = ['/no/such/cc1plus']");
    let problem = Folder::wanting_ok(1);
    for (file, name) in [("a.c", "no-such-cc is not installed"), ("a.cpp", "/no/such/cc1plus")] {
        let said = daemon.ctl(&["--json", "run", problem.path(), &problem.write(file, "")]);
        said.assert_failed(3, name);
        assert_has(&said.json(), json!({"code": "toolchain_missing", "verdict": ABSENT}));
    }
}

#[test]
fn a_broken_toolchain_is_je_and_not_the_candidates_ce_or_re() {
    let daemon = Daemon::with_config(
        "languages.c.compile.mounts = ['/usr/bin']\nlanguages.python.run.hide = ['{stdlib}/encodings']",
    );
    for (file, source) in [("a.c", "int main(void) {}"), ("a.py", "print('ok')")] {
        let report = daemon.judge_text(file, source, "");
        assert!(
            report["verdict"] == "JE" && report["error"].as_str().unwrap().contains("fails its own selftest"),
            "{report:#}"
        );
    }
    assert!(daemon.judge_text("a.py", "", "")["error"].as_str().unwrap().contains("Fatal Python error"));
}

#[test]
fn a_mount_that_would_show_the_state_is_refused() {
    let mut daemon = Daemon::start();
    daemon.setup.config = format!("languages.c.run.mounts = [{:?}]", daemon.folder.path());
    daemon.restart();
    assert!(
        daemon.judge_text("a.c", "", "")["detail"].as_str().unwrap().contains("would show programs the judge's state")
    );
}

#[test]
fn a_new_language_takes_only_the_config_in_the_docs() {
    let daemon = Daemon::with_config(example("configuring-languages.md", "toml"));
    let verdict = |source| daemon.judge_text("a.dash", source, "")["verdict"].clone();
    assert_eq!(["echo OK | tr A-Z a-z", "echo (;", "exit 1"].map(verdict), ["AC", "CE", "RE"]);
}

#[test]
fn an_operators_language_keeps_working_when_it_becomes_built_in() {
    let config = r#"
        [languages.perl]
        extensions = ["pl", "rb"]
        source = "main.pl"
        requires = ["perl"]
        compile.command = ["{perl}", "-c", "{source}"]
        run.command = ["{perl}", "{program}/{source}"]
        selftest = 'print "ok\n";'
    "#;
    let daemon = Setup { config: config.into(), all_languages: true, ..Setup::default() }.start();
    let verdict = |source| daemon.judge_text("a.rb", source, "")["verdict"].clone();
    assert_eq!(["use strict; print 'ok';", "print (;", "die;"].map(verdict), ["AC", "CE", "RE"]);
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn toolchains_in_a_private_home_folder_work() {
    let home = Folder::new();
    let make =
        "chmod 700 . && python3 -m venv --without-pip venv && mkdir nvm && cp \"$(node -p process.execPath)\" nvm/node";
    assert!(std::process::Command::new("sh").args(["-c", make]).current_dir(home.path()).status().unwrap().success());
    let path = format!("PATH={0}/venv/bin:{0}/nvm:/usr/bin:/bin", home.path());
    let daemon = Setup { through: vec!["env".into(), path], ..Setup::default() }.start();
    let node = format!("if (process.execPath == {:?}) console.log('ok')", home.join("nvm/node"));
    for (file, source) in [("a.py", "import json; print('ok')"), ("a.js", &node)] {
        assert_has(&daemon.judge_text(file, source, ""), json!({"verdict": "AC"}));
    }
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn javas_garbage_leaves_room_for_its_stack_and_its_direct_buffers_count() {
    let daemon = Daemon::start();
    let verdict = |body: &str| {
        let members =
            "static Object[] kept = new Object[512]; static int down(int n) { return n == 0 ? 0 : 1 + down(n - 1); }";
        let source = format!(
            "class Main {{ {members} public static void main(String[] a) {{ {body} System.out.println(\"ok\"); }} }}"
        );
        daemon.judge_text("Main.java", &source, "--memory 128MiB")["verdict"].clone()
    };
    assert_eq!(verdict("for (int i = 0; i < 40; i++) kept[0] = new byte[8 << 20]; down(600_000);"), "AC");
    assert_eq!(verdict("for (int i = 0; i < 512; i++) kept[i] = java.nio.ByteBuffer.allocateDirect(1 << 20);"), "MLE");
}

#[test]
fn a_compile_whose_back_end_was_killed_from_outside_is_done_again() {
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(1));
    let source = problem.write("a.cpp", "#include <iostream>\n#include <regex>\nint main() { std::cout << \"ok\"; }");
    let run = daemon.begin(problem.path(), &source, "");
    let is_back_end =
        |process: &host::Process| process.command.contains("cc1plus") && process.command.contains("main.cpp");
    host::signal(
        eventually("cc1plus", || host::descendants(daemon.pid()).into_iter().find(is_back_end)).pid,
        Signal::SIGKILL,
    );
    assert_has(&Said::after(run).json(), json!({"verdict": "AC", "compile": {"attempts": 2}}));
}
