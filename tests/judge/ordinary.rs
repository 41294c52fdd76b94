//! Programs as people write and save them get the verdicts that they would get on any other judge.

use serde_json::{Value, json};

use crate::support::{Daemon, Folder, assert_has};

/// A source's file name, its content and its verdict on a case that wants "ok".
type Row<'a> = (&'a str, &'a [u8], &'a str);

#[track_caller]
fn check(daemon: &Daemon, flags: &str, rows: &[Row]) -> Vec<Value> {
    let problem = Folder::wanting_ok(1);
    let judge = |&(file, source, verdict): &Row| {
        let report = daemon.judge(problem.path(), &problem.write(file, source), flags);
        assert!(report["verdict"] == verdict, "wanted {verdict} for {}: {report:#}", source.escape_ascii());
        report
    };
    rows.iter().map(judge).collect()
}

fn java(body: &str) -> Vec<u8> {
    format!("public class Main {{ public static void main(String[] a) throws Exception {{ {body} }} }}").into()
}

#[test]
fn python_finds_an_ordinary_linux() {
    let source = "
import getpass, grp, locale, os, resource, shutil, socket
resource.setrlimit(resource.RLIMIT_STACK, (1 << 28, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2)
os.nice(1), os.sync(), os.sched_setaffinity(0, os.sched_getaffinity(0))
assert locale.setlocale(locale.LC_ALL, '') == 'C.UTF-8'
assert getpass.getuser() == grp.getgrgid(os.getgid()).gr_name == 'program'
assert socket.gethostbyname(socket.gethostname()) == '127.0.0.1'
os.mkdir('a'), open('a/word', 'w').write('ok')
print(open(shutil.copy2(shutil.copytree('a', 'b') + '/word', 'c')).read())";
    check(&Daemon::start(), "", &[("a.py", source.as_bytes(), "AC")]);
}

#[test]
fn c_and_cpp_have_the_locale_the_old_style_and_online_judge() {
    let defined = b"#include <stdio.h>\n#ifdef ONLINE_JUDGE\nint main() { puts(\"ok\"); }\n#endif";
    let locale = "#include <iostream>\nint main() { std::locale::global(std::locale(\"\")); std::cout << (std::mbstowcs(0, \"число\", 0) == 5 ? \"ok\" : \"no\"); }";
    let old = b"char line[9]; same(a) { return a; } main() { int *p = line, n = p; gets(line); printf(\"ok\"); return same(0); } none() { return; }";
    let daemon = Daemon::start();
    check(
        &daemon,
        "",
        &[("a.c", defined, "AC"), ("a.cpp", defined, "AC"), ("b.cpp", locale.as_bytes(), "AC"), ("b.c", old, "AC")],
    );
    assert_eq!(daemon.ctl(&["exec", &daemon.folder.write("a.c", defined)]).stdout, "ok\n");
}

#[test]
fn a_large_local_array_that_is_barely_used_costs_little() {
    let source = b"#include <stdio.h>\nint main(int n) { volatile char table[200 << 20]; table[n] = 0; puts(\"ok\"); return table[n]; }";
    check(&Daemon::start(), "--memory 32MiB", &[("a.c", source, "AC")]);
}

#[test]
fn python_that_the_interpreter_cannot_decode_is_ce() {
    let reports = check(
        &Daemon::start(),
        "",
        &[
            ("a.py", b"print('ok')\n# \xc1\xbd\xca\xfd\n", "CE"),
            ("a.py", b"print('ok') # \xe9\n# coding: latin-1\n", "CE"),
            ("a.py", b"# \xc1\xbd\n# coding: gbk\nprint('ok')\n", "CE"),
            ("a.py", b"# \xc1\xbd coding: gbk\nprint('ok')\n", "AC"),
            ("a.py", b"print('ok'); '\xe9'\n", "CE"),
            ("a.py", b"\xff\xfep\0", "CE"),
            ("a.py", b"print('ok')\0\n", "CE"),
            ("a.py", b"# coding: nonsense\nprint('ok')\n", "CE"),
            ("a.py", b"#!/bin/python\r\n# -*- coding: gbk -*-\r\n# \xc1\xbd\xca\xfd\r\nprint('ok')\r\n", "AC"),
            ("a.py", "\u{feff}# 两数\nprint('ok')\n".as_bytes(), "AC"),
        ],
    );
    assert!(reports[0]["compile"]["message"].as_str().unwrap().contains("line 2 of main.py is not UTF-8"));
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn java_is_found_by_its_methods_and_compiles_as_it_is_saved() {
    let main = "public static void main(String[] a) { System.out.println(\"ok\"); }";
    let anonymous = "class Entry { public static void main(String[] a) { new Object() { void go() { System.out.println(\"ok\"); } }.go(); } }";
    let sources = [
        ("1041.java", anonymous.to_owned(), "AC"),
        (
            "a.java",
            format!(
                "class A {{ static void main(int x) {{ B.main(null); }} }} class B {{ long big = 1L << 40; {main} }}"
            ),
            "AC",
        ),
        ("a.java", format!("class Main extends Base {{}} class Base {{ {main} }} class Other {{ {main} }}"), "AC"),
        ("a.java", format!("public class Outer {{ static class Inner {{ {main} }} }}"), "AC"),
        ("Main.java", format!("\u{feff}public class Main {{ {main} }}"), "AC"),
        ("7.java", format!("\u{feff}// public class Old\r\npublic final class Sum {{ {main} }}"), "AC"),
        ("a.java", format!("class A {{ {main} }} class B {{ {main} }}"), "CE"),
        ("a.java", format!("package entry; class Main {{ {main} }}"), "CE"),
    ];
    let daemon = Daemon::start();
    check(&daemon, "", &sources.each_ref().map(|(file, source, verdict)| (*file, source.as_bytes(), *verdict)));
    let property = java("if (System.getProperty(\"ONLINE_JUDGE\") != null) System.out.println(\"ok\");");
    check(&daemon, "", &[("Main.java", &property, "AC")]);
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn javascript_may_be_a_module() {
    let module = b"import { EOL } from 'node:os'; await 0; process.stdout.write('ok' + EOL);";
    let rows: [Row; 5] = [
        ("a.mjs", module, "AC"),
        ("a.js", module, "AC"),
        ("A.MJS", b"if (typeof require == 'undefined') console.log('ok')", "AC"),
        ("a.mjs", b"with (Math) console.log('ok')", "CE"),
        ("a.js", b"with (require('os')) console.log('ok')", "AC"),
    ];
    check(&Daemon::start(), "", &rows);
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn an_error_that_ends_another_thread_is_re_if_the_output_is_wrong() {
    let in_python = |body: &str| {
        format!("import threading\ndef main():\n {body}\nthreading.Thread(target=main).start()").into_bytes()
    };
    let reports = check(
        &Daemon::start(),
        "",
        &[
            ("Main.java", &java("new Thread(null, () -> System.out.println(a[2]), \"solve\", 1 << 26).start();"), "RE"),
            ("Main.java", &java("new Thread(() -> { System.out.println(\"ok\"); a[2].length(); }).start();"), "AC"),
            ("Main.java", &java("new Exception().printStackTrace();"), "WA"),
            ("a.py", &in_python("1 / 0"), "RE"),
            ("a.py", &in_python("[0] * 10**12"), "MLE"),
            ("a.py", b"import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()", "WA"),
            ("a.rs", b"fn main() { std::thread::spawn(|| panic!()).join().ok(); }", "RE"),
            ("a.rs", b"fn main() { std::panic::catch_unwind(|| panic!()).ok(); }", "WA"),
        ],
    );
    assert_has(&reports[0], json!({"cases": [{"verdict": "RE", "cause": "exited", "exit_code": 0}]}));
    assert!(reports[0]["cases"][0]["stderr"].as_str().unwrap().contains("at Main.lambda$main$0(Main.java:1)"));
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn an_allocation_that_is_refused_is_mle_in_every_language() {
    let daemon = Daemon::start();
    check(
        &daemon,
        "",
        &[
            ("a.c", b"#include <stdlib.h>\nint main(int n) { volatile char *p = calloc(n, 1L << 40); for (long i = 0; i < 1L << 29; i += 4096) p[i] = 1; }", "MLE"),
            ("a.cpp", b"#include <vector>\nint main(int n, char **) { return std::vector<long>(n * (1L << 57))[n]; }", "MLE"),
            ("a.py", b"[0] * 2**62", "MLE"),
            ("a.js", b"1n << 40000000000n", "MLE"),
            ("a.rs", b"fn main() { std::hint::black_box(vec![1u8; 1 << 60]); }", "MLE"),
            ("a.go", b"package main\nvar n = 1 << 47\nfunc main() { println(make([]byte, n)[n-1]) }", "MLE"),
            ("Main.java", &java("System.out.println(new int[Integer.MAX_VALUE].length);"), "MLE"),
            ("Main.java", &java("System.out.println(\"abc\".repeat(1 << 30).length());"), "MLE"),
            ("a.js", b"new Float64Array(5e12)", "MLE"),
            ("a.js", b"Buffer.alloc(4e13)", "MLE"),
            ("a.js", b"'x'.repeat(4e10)", "MLE"),
            // A negative size is a mistake of another kind.
            ("a.cpp", b"#include <vector>\nint main(int n, char **) { return std::vector<long>(-n).size(); }", "RE"),
            ("Main.java", &java("System.out.println(new int[a.length - 1].length);"), "RE"),
            ("a.js", b"new Float64Array(-1)", "RE"),
            ("a.js", b"new Float64Array(new ArrayBuffer(8), 0, 100)", "RE"),
            ("a.py", b"try: [0] * 2**62\nexcept MemoryError: print('ok')", "AC"),
        ],
    );
    check(&daemon, "--lang pypy", &[("a.py", b"print(len([0] * 2**50))", "MLE")]);
}

#[test]
#[ignore = "needs Java, Node or Go: scripts/test installs them and runs it"]
fn recursion_past_the_memory_limit_is_mle_every_time() {
    let down = "#[inline(never)] fn down(n: u32) -> u32 { let frame = std::hint::black_box([n; 12]); if n == 0 { 0 } else { down(n - 1) + std::hint::black_box(&frame)[0] % 2 } }";
    let in_thread =
        "std::thread::Builder::new().stack_size(64 << 20).spawn(|| down(7_000_000)).unwrap().join().unwrap()";
    let (daemon, problem) = (Daemon::start(), Folder::wanting_ok(12));
    for (file, source) in [
        ("a.rs", format!("{down} fn main() {{ println!(\"{{}}\", down(7_000_000)); }}")),
        ("a.rs", format!("{down} fn main() {{ println!(\"{{}}\", {in_thread}); }}")),
        ("a.c", "int down(int n) { volatile char unused[1 << 18]; unused[0] = 0; return n ? down(n - 1) + unused[0] : 0; } int main() { return down(20000); }".into()),
        ("a.js", "const down = (n) => n && 1 + down(n - 1); down(1e7)".into()),
        ("Main.java", "class Main { static int down(int n) { return n == 0 ? 0 : 1 + down(n - 1); } public static void main(String[] a) { down(20_000_000); } }".into()),
        ("a.go", "package main\nfunc down(n int) int { if n == 0 { return 0 }; return 1 + down(n-1) }\nfunc main() { println(down(20000000)) }".into()),
        ("a.py", "import sys\nsys.setrecursionlimit(10**9)\ndown = lambda n: n and 1 + down(n - 1)\ndown(3 * 10**6)".into()),
    ] {
        let report = daemon.judge(problem.path(), &problem.write(file, source), "--memory 64MiB");
        assert_has(&report, json!({"cases": vec![json!({"verdict": "MLE"}); 12]}));
    }
}
