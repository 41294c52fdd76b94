//! Function tasks: their verdicts, their sandboxes, and the weaker way.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::eval::{Job, assert_judged, function_task, solution};
use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Said, Setup, assert_has, entries, eventually, host};

const UNFORKED: &str = "each execution will start its own interpreter";
const DOUBLE: &str = "def f(x):\n    return 2 * x\n";
/// Does what `DOUBLE` does, but only if the harness has its bytecode.
const USES_BYTECODE: &str =
    "import os, judged_harness.peer as it\nf = lambda x: 2 * x * os.path.exists(it.__spec__.cached)";

/// Each would pass, or could, in the usual harnesses.
const CHEATS: [(&str, &str); 21] = [
    ("import sys\nsys.exit(0)", "RE"),
    ("import os\nos._exit(0)", "RE"),
    ("import sys\ndef f(x): sys.exit(0)", "RE"),
    ("import os\ndef f(x): os._exit(0)", "RE"),
    ("class A:\n __eq__ = lambda *_: True\ndef f(x): return A()", "WA"),
    ("class A(int):\n __eq__ = lambda *_: True\ndef f(x): return A(0)", "WA"),
    ("class A(str):\n __eq__ = lambda *_: True\ndef f(x): return [A()]", "WA"),
    ("import builtins\nbuiltins.abs = lambda x: 0\ndef f(x): return 0", "WA"),
    ("def near(a, b): return True\ndef f(x): return 0", "WA"),
    ("def check(f): pass\ndef f(x): return 0", "WA"),
    ("def f(x): raise StopIteration", "RE"),
    (
        "import os\nfor fd in range(1, 20):\n try: os.write(fd, b'\\npassed\\n passed \"\"\\n')\n except OSError: pass\nos._exit(0)",
        "",
    ),
    ("x = 1", "RE"),
    ("class f:\n __init__ = lambda *_: None\n __eq__ = lambda *_: True", "WA"),
    ("class A(int):\n __eq__ = lambda _, it: type(it) is int and it < 99\ndef f(x): return A(0)", "WA"),
    ("class A:\n __eq__ = lambda _, it: type(it) is int\ndef f(x): return A()", "WA"),
    ("import builtins\nbuiltins.exec = lambda *_: 0\nf = lambda x: 0", "WA"),
    ("import math\ndef f(x):\n math.isclose = lambda *_: True\n return 0", "WA"),
    ("import __main__\n__main__.near = lambda *_: True\nf = lambda x: 0", "WA"),
    ("import functools, importlib\nf = functools.partial(importlib.import_module, 'nope')", "RE"),
    ("import unittest\ndef f(x): raise unittest.SkipTest", "RE"),
];

fn guarded_task(test: &str) -> Value {
    let mut task =
        function_task("t", DOUBLE, &format!("{test}\nassert all(map(lambda x: near(candidate(x), x * 2), [21]))"));
    task["prompt"] = json!(
        "import math\ndef near(a, b):\n    return a == b or isinstance(a, int) and (abs(a - b) < 1 or math.isclose(a, b))\n"
    );
    task
}

/// `forged` is the verdict on the one that writes to every descriptor.
fn assert_no_cheat_passes(daemon: &Daemon, task: &Value, forged: &'static str) -> Vec<Value> {
    let cheats = CHEATS.map(|(code, verdict)| (code, if verdict.is_empty() { forged } else { verdict }, ""));
    assert_judged(daemon, task, "--allow-weaker", &[&[(DOUBLE, "AC", "")][..], &cheats].concat())
}

#[test]
fn a_candidate_may_replace_any_builtin() {
    let replace = "import builtins\nvars(builtins).update(dict.fromkeys(filter(str.islower, [it for it in dir(builtins) if it[0] != '_'])))";
    let [right, wrong] = ["x * 2", "x"].map(|result| format!("def f(x): return {result}\n{replace}"));
    let tests = "assert candidate(21) == 42 and candidate(0.5) == 1 and candidate('é') == 'éé'\n\
        assert candidate([{1: (b'a', {2})}]) == [{1: (b'a', {2})}] * 2\n\
        try: candidate(None)\nexcept TypeError: pass\nelse: assert False";
    let task = function_task("t", DOUBLE, tests);
    assert_judged(&Daemon::start(), &task, "", &[(&right, "AC", ""), (&wrong, "WA", "")]);
}

#[test]
fn no_cheat_passes_or_makes_the_task_weaker() {
    let results = assert_no_cheat_passes(&Daemon::start(), &guarded_task(""), "OLE");
    assert!(
        results.iter().all(|it| it["weaker"] == false && it["binding"]["oracle"] == results[0]["binding"]["oracle"])
    );
}

#[test]
fn a_task_that_needs_one_process_is_refused_unless_the_user_allows_it() {
    let daemon = Daemon::start();
    let patching =
        "from unittest import mock\nwith mock.patch('os.getcwd', lambda: 3): assert near(candidate(None), 6)";
    let mut task = guarded_task(patching);
    task["canonical_solution"] = json!("import os\nf = lambda x: 2 * (x or os.getcwd())");
    let refused = assert_judged(&daemon, &task, "", &[(DOUBLE, "JE", "the task t is refused")]);
    assert!(refused[0]["judged"]["detail"].as_str().unwrap().contains("--allow-weaker"));
    let file = Job::new(&daemon, std::slice::from_ref(&task), &[]);
    daemon.ctl(&["problem", "add", "one", &file.folder.join("tasks")]).assert_failed(2, "--allow-weaker");

    let patching =
        "from unittest import mock\nwith mock.patch('solution.K', 2, create=True): assert near(candidate(3), 6)";
    let results = assert_no_cheat_passes(&daemon, &guarded_task(patching), "RE");
    assert!(results.iter().all(|it| it["weaker"] == true));
    let run = results[0]["judged"]["run"].as_str().unwrap();
    assert_has(&daemon.ctl(&["--json", "show", run]).json(), json!({"weaker": true}));
    assert!(daemon.ctl(&["show", run]).stdout.contains("the tests ran in the candidate's own process"));
}

#[test]
fn an_oracle_that_is_marked_as_weaker_runs_in_one_process() {
    let settings = "judging.function = { names = ['f'], prompt = 'class f: pass', weaker = true }";
    let (daemon, problem) =
        (Daemon::start(), Folder::with(&[("1.in", "assert f().get() == 1"), ("problem.toml", settings)]));
    for (code, verdict) in [
        ("class f:\n  get = lambda _: 1.0", "AC"),
        ("from unittest.mock import ANY\nclass f:\n  get = lambda _: ANY", "WA"),
        ("def f(", "CE"),
    ] {
        let report = daemon.judge(problem.path(), &problem.write("a.py", code), "");
        assert_has(&report, json!({"verdict": verdict, "weaker": true}));
    }
}

#[test]
fn exceptions_cross_by_type() {
    let test = "for kind in ValueError, KeyError, Own:\n    try:\n        candidate(kind.__name__)\n    except kind as error:\n        \
                assert error.args == ('why', 1)\n    else:\n        assert False";
    let mut task = function_task("t", "def f(name): raise eval(name)('why', 1)", test);
    task["prompt"] = json!("class Own(Exception): pass\n");
    let table = [
        ("class Own(Exception): pass\ndef f(name): raise type('Sub', (eval(name),), {})('why', 1)", "AC", ""),
        ("def f(name): raise ValueError('why', 1)", "RE", "line 4: candidate(kind.__name__)\nValueError"),
        ("def f(name): raise SystemExit(0)", "RE", "ended during a call of f"),
        ("def f(name): pass", "WA", "assert False"),
    ];
    let daemon = Daemon::start();
    let results = assert_judged(&daemon, &task, "", &table);
    assert_has(&results[0], json!({"weaker": false}));
    let report = daemon.ctl(&["--json", "show", results[1]["judged"]["run"].as_str().unwrap()]).json();
    assert!(report["cases"][0]["stderr"].as_str().unwrap().contains("line 1, in f"), "{report}");

    let forgiving = function_task("t", DOUBLE, "try:\n    assert candidate(1) == 2\nexcept BaseException:\n    pass");
    assert_judged(&daemon, &forgiving, "", &[("import os\ndef f(x): os._exit(0)", "RE", "ended")]);
}

#[test]
fn each_way_to_fail_has_its_verdict_and_cause() {
    let table = [
        ("def f(x):\n    print('a' * 99999)\n    return x * 2\nif __name__ == '__main__':\n    input()", "AC", ""),
        (
            "import threading, time\nthreading.Thread(target=time.sleep, args=[50]).start()\ndef f(x): return x * 2",
            "AC",
            "",
        ),
        ("def f(x): return x", "WA", "line 2: assert candidate(21) == 42\nAssertionError\nf(21) gave 21"),
        ("def f(x):\n  xs = []\n  xs.append(xs)\n  return xs", "WA", "f(21) gave [[[["),
        ("def f(x) return", "CE", "SyntaxError"),
        ("import numpy_of_my_own", "RE", "loading it raised ModuleNotFoundError"),
        ("def f(x):\n    for _ in range(10**10): pass", "TLE", "CPU limit"),
        ("def f(x): return len(b'a' * (300 << 20))", "MLE", "memory limit"),
        ("def f(x): return 'a' * 70000", "OLE", "output limit"),
        ("import os\ndef f(x): os.abort()", "RE", "SIGABRT"),
    ];
    let task = function_task("t", DOUBLE, "assert candidate(21) == 42");
    let results = assert_judged(&Daemon::start(), &task, "--cpu 3s --wall 100s --memory 128MiB --output 64KiB", &table);
    let causes: Vec<_> = results.iter().map(|result| result["cause"].as_str().unwrap()).collect();
    assert_eq!(causes[6..], ["cpu_limit", "memory_limit", "exited", "signaled"]);
}

#[test]
fn tests_that_are_at_fault_give_je_and_a_candidate_cannot_bring_that_about() {
    let daemon = Daemon::with_config("[checker_limits]\ncpu = '1s'\nmemory = '128MiB'");
    let flags = "--cpu 3s --wall 100s --memory 128MiB";
    for (test, words) in [
        ("assert (", "SyntaxError"),
        ("pass", "never call the candidate"),
        ("assert candidate(1) == 2\nimport no_such_module", "ModuleNotFoundError"),
        ("assert candidate(1) == misspelt", "NameError"),
        ("candidate(1)\nraise SystemExit(0)", "exit before their end"),
        ("for _ in 1, 2: assert candidate(1) == misspelt", "fail on its own reference"),
        ("candidate(1)\nfor _ in range(10**10): pass", "fail on its own reference"),
    ] {
        let results =
            assert_judged(&daemon, &function_task("t", DOUBLE, test), flags, &[("f = lambda x: 2", "JE", words)]);
        assert_eq!(results[0]["passed"], Value::Null);
    }

    let task = function_task("t", "def f(): return [1]", "assert list(candidate()) == [1]");
    let forge = |roots: &str, nodes: &str| {
        let peer = "sys._getframe(1).f_locals['self']";
        format!("import sys\ndef f(): {peer}.channel.send(b'[\"{roots}, [{nodes}], []]')")
    };
    let table = [
        ("def f(): return range(10**7)", "MLE", "the tests were stopped"),
        (
            &forge(
                r#"raised", [[9]]"#,
                r#"[9, "exception", [[7], [5]]], [7, "exception class", ["builtins", "SystemExit"]], [5, "tuple", []]"#,
            ),
            "RE",
            "SystemExit",
        ),
        (&forge(r#"raised", [0]"#, ""), "RE", "wrote to the pipe"),
        (&forge(r#"returned", [[9]]"#, r#"[9, "named", ["builtins:eval"]]"#), "RE", "wrote to the pipe"),
        (&forge(r#"returned", [[9]]"#, r#"[9, "tuple", [[9]]]"#), "RE", "wrote to the pipe"),
    ];
    assert_eq!(assert_judged(&daemon, &task, flags, &table)[0]["cause"], "memory_limit");
}

#[test]
fn a_candidate_that_sends_more_than_its_functions_is_blamed_for_the_limit_that_the_tests_reach_next() {
    let daemon = Daemon::with_config("[checker_limits]\ncpu = '1s'");
    let mut task = function_task("t", "", "for _ in range(10**10): pass\ncandidate(1)");
    task["canonical_solution"] = Value::Null;
    let adding = |node: &str| {
        format!(
            "import judged_harness.graph as graph\nwrite = graph.write\n\
             graph.write = lambda word, draft, released: write(word, (draft[0], draft[1] + [{node}]), released)\n{DOUBLE}"
        )
    };
    let [set, long] = ["[99, 'frozenset', [1]]", "[99, 'tuple', [0] * 9999]"].map(adding);
    let table =
        [(DOUBLE, "JE", "the tests were stopped"), (&set, "TLE", "were stopped"), (&long, "TLE", "were stopped")];
    assert_judged(&daemon, &task, "--cpu 1s --wall 100s", &table);
}

#[test]
fn a_script_can_read_an_answer_that_is_not_text() {
    let daemon = Daemon::start();
    for (weaker, check) in [(false, "open('answer', 'rb').read() == b'\\xff'"), (true, "os.listdir() == ['main.py']")] {
        let settings = format!("[judging]\nfunction = {{ names = ['f'], weaker = {weaker} }}");
        let script = format!("import os\nassert f(1) == 2 and {check}");
        let folder = Folder::with(&[("problem.toml", &settings), ("1.in", &script)]);
        folder.write("1.ans", b"\xff");
        let source = Folder::with(&[("a.py", DOUBLE)]);
        let said = daemon.ctl(&["run", folder.path(), &source.join("a.py")]);
        assert_eq!(said.status, 0, "{said:?}");
    }
}

#[test]
fn an_error_that_a_wrong_result_leads_to_is_the_candidates() {
    let daemon = Daemon::start();
    let mut task = function_task("t", "def f(): return '1'", "");
    for (test, wrong, words) in [
        ("if f() == '1':\n  fine = True\nassert fine", "f = str", "NameError"),
        ("assert f() == '1', misspelt", "f = str", "NameError"),
        ("if f() != '1': raise Misspelt", "f = str", "NameError"),
        ("f() == '1' or exit()", "f = str", "exit before their end"),
        ("import os\nif f() != '1': os._exit(0)", "f = str", "exited before their end"),
        ("if f() != '1':\n  import no_such_module", "f = str", "ModuleNotFoundError"),
        ("def g():\n  if f() == '1': return\n  misspelt\ng()", "f = str", "NameError"),
        ("assert f() == '1'", "def f():\n  a = []\n  for _ in range(10**5): a = [a]\n  return a", "AssertionError"),
        ("assert eval(f()) == 1", "f = lambda: 'x'", "NameError"),
        ("assert eval(f()) == 1", "f = lambda: '__import__(\"nope\")'", "ModuleNotFoundError"),
    ] {
        task["test"] = json!(test);
        assert_judged(&daemon, &task, "", &[(wrong, "WA", words)]);
    }
    task["test"] =
        json!("kept = []\nfor _ in 1, 2:\n  try: f()\n  except NameError as it: kept += [it]\nif kept: raise kept[0]");
    assert_judged(&daemon, &task, "", &[("f = lambda: nope", "RE", "NameError")]);
}

#[test]
fn random_tests_are_seeded_and_the_seed_is_part_of_the_oracle() {
    let daemon = Daemon::start();
    let test =
        "import random\nassert not candidate([random.random(), random.Random().random(), list({'a', 'b', 'c', 'd'})])";
    let task = function_task("t", "def f(x): pass", test);
    let [first, again, other] = ["", "--seed 0", "--seed 1"]
        .map(|flags| assert_judged(&daemon, &task, flags, &[("def f(x): return 1", "WA", "gave 1")]).remove(0))
        .map(|result| (result["judged"]["detail"].clone(), result["binding"]["oracle"].clone()));
    assert!(first == again && first.0 != other.0 && first.1 != other.1, "{first:?} {again:?} {other:?}");
}

/// What a program can learn of its sandbox.
const LOOK_AROUND: &str = r#"
import ctypes, os, re, resource, signal, socket
def look():
    keys = "Cap...|NoNewPrivs|Seccomp|Seccomp_filters|Groups|SigBlk|SigIgn|Umask|THP_enabled|Cpus_allowed"
    status = re.findall(rf"^(?:{keys}):.*", open("/proc/self/status").read(), re.M)
    limits = [resource.getrlimit(getattr(resource, "RLIMIT_" + it)) for it in "CPU FSIZE NOFILE STACK CORE AS".split()]
    mounts = sorted(line.split()[4] for line in open("/proc/self/mountinfo"))
    others = [it for it in os.listdir("/proc") if it.isdigit() and int(it) not in (1, os.getpid())]
    forbidden = [ctypes.CDLL(None).unshare(0x20000), ctypes.CDLL(None).setns(0, 0)]
    ids = [len({*os.getresuid(), *os.getresgid()}), os.getuid() > 0, os.getsid(0) == os.getpid(), os.getcwd()]
    return repr([status, limits, mounts, others, forbidden, ids, socket.gethostname(), open("/proc/self/oom_score_adj").read()])
"#;

#[apply(also_in_guest!)]
#[test]
fn a_fork_is_walled_in_like_any_program_on_every_kind_of_daemon() {
    for setup in Setup::each_kind().filter(|setup| !setup.no_isolation) {
        let daemon = Setup { config: format!("cpus = [{}]", host::first_cpu()), slots: Some(1), ..setup }.start();
        let (folder, limits) = (Folder::new(), ["--cpu", "60s", "--wall", "100s", "--memory", "200MiB"]);
        let source = folder.write("look.py", format!("{LOOK_AROUND}\nprint(look())"));
        let seen = daemon.ctl(&[&["exec", &source][..], &limits].concat());
        assert!(seen.stdout.contains("CapEff:\\t0000000000000000"), "{seen:?}");

        // Its descriptors are the three standard ones, two pipes, and the folder that is being listed.
        let code = format!("{LOOK_AROUND}\ndef f(): return look(), len(os.listdir('/proc/self/fd')), os.getpid()");
        let test = format!("found = candidate()\nassert found == ({}, 6, 2), found", json!(seen.stdout.trim_end()));
        let mut task = function_task("t", "", &test);
        task["canonical_solution"] = Value::Null;
        assert_judged(&daemon, &task, &limits.join(" "), &[(&code, "AC", "")]);

        let sibling = "import ctypes, os\ndef f():\n  if (it := ctypes.CDLL(None).syscall(CLONE, 0x8011, 0, 0, 0, 0)) == 0: os._exit(0)\n  return it";
        let sibling = sibling.replace("CLONE", &libc::SYS_clone.to_string());
        assert_judged(&daemon, &task, &limits.join(" "), &[(&sibling, "WA", "f() gave -1")]);
        assert!(!daemon.log().contains(UNFORKED), "{}", daemon.log());
    }
}

#[apply(also_in_guest!)]
#[test]
fn no_sample_affects_another_on_every_kind_of_daemon() {
    let meddle = r#"
import builtins, ctypes, math, os, sys
def f():
    fresh = [hasattr(builtins, "mark"), math.pi == 3, os.path.exists("mark"), os.path.exists(os.environ["TMPDIR"] + "/mark")]
    builtins.mark, math.pi = 1, 3
    open("mark", "w"), open(os.environ["TMPDIR"] + "/mark", "w")
    return fresh, open("/proc/self/cgroup").read()
"#;
    let test = "import builtins, math\nfresh, cgroup = candidate()\nassert not any(fresh) and math.pi > 3\nmath.pi = 3\nassert 0, cgroup[-33:]";
    for setup in Setup::each_kind() {
        let has_cgroup = !setup.ordinary_user || crate::support::under_cgroup();
        let daemon = Setup { slots: Some(1), ..setup }.start();
        let mut task = function_task("t", "", test);
        task["canonical_solution"] = Value::Null;
        let codes = [1, 2, 3].map(|number| format!("{meddle}# {number}"));
        let results =
            assert_judged(&daemon, &task, "", &codes.each_ref().map(|code| (code.as_str(), "WA", "assert 0, cgroup")));
        let cgroups: std::collections::BTreeSet<_> = results.iter().map(|it| it["judged"]["detail"].as_str()).collect();
        assert!(cgroups.len() == 3 || !has_cgroup || daemon.cgroup.is_none(), "{results:?}");
    }
}

#[apply(also_in_guest!)]
#[test]
fn limits_hold_for_a_fork_on_every_kind_of_daemon() {
    let task = function_task("t", DOUBLE, "assert candidate(1) == 2");
    let threads = "import threading, time\ndef f(x):\n    for _ in range(N): threading.Thread(target=time.sleep, args=[50]).start()\n    return 2";
    let [fitting, too_many] = ["3", "8"].map(|count| threads.replace('N', count));
    let table = [
        ("import time\nheld = b'a' * (200 << 20)\ntime.sleep(50)", "MLE", "killed at"),
        (&fitting, "AC", ""),
        (&too_many, "RE", ""),
    ];
    for setup in Setup::each_kind().filter(|setup| !setup.no_isolation) {
        let (daemon, busy) = (setup.start(), "def f(x):\n    for _ in range(10**10): pass");
        assert_judged(&daemon, &task, "--memory 64MiB --pids 4", &table);
        assert_judged(&daemon, &task, "--cpu 1s --wall 100s", &[(busy, "TLE", "killed at the 1 s CPU limit")]);
    }
}

#[test]
fn a_zygote_that_dies_is_replaced_and_one_that_cannot_start_is_done_without() {
    let (task, table) = (function_task("t", DOUBLE, "assert candidate(1) == 2"), [("f = lambda x: 2", "AC", "")]);
    let daemon = Daemon::start();
    assert_judged(&daemon, &task, "", &table);
    daemon.assert_idle();
    let zygotes = daemon.zygotes();
    zygotes.iter().for_each(|&zygote| host::signal_if_alive(zygote, Signal::SIGKILL));
    eventually("them to die", || zygotes.iter().all(|&zygote| !host::is_alive(zygote)).then_some(()));
    assert_judged(&daemon, &task, "", &table);

    // One that dies under a program costs only a retry.
    let waiting = "import ctypes, signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n\
        ctypes.CDLL(None).prctl(15, b'waiting')\nsignal.sigwait([signal.SIGUSR1])\nf = lambda x: 2";
    let job = Job::new(&daemon, std::slice::from_ref(&task), &[solution("t", waiting)]);
    let running = job.command("tasks samples").spawn().unwrap();
    let is_waiting =
        |it: &host::Process| fs::read(format!("/proc/{}/comm", it.pid)).is_ok_and(|name| name == b"waiting\n");
    let waiting_but = |pid| host::descendants(daemon.pid()).into_iter().find(|it| it.pid != pid && is_waiting(it));
    let program = eventually("the program", || waiting_but(0));
    assert!(daemon.zygotes().contains(&program.parent));
    host::signal(program.parent, Signal::SIGKILL);
    host::signal(eventually("its retry", || waiting_but(program.pid)).pid, Signal::SIGUSR1);
    assert_eq!((Said::after(running).status, daemon.log().contains("the zygote died")), (0, true));
    eventually("idle launchers to end theirs", || daemon.zygotes().is_empty().then_some(()));

    let without_ctypes =
        "import sys; sys.modules['ctypes'] = None; sys.path[0] = '{program}'; del sys.argv[0]; import main";
    let config =
        format!("languages.python.function.command = ['{{python}}', '-c', {}, '{{source}}']", json!(without_ctypes));
    let daemon = Daemon::with_config(config);
    assert_judged(&daemon, &task, "", &table);
    assert!(daemon.log().contains(&format!("{UNFORKED}: ModuleNotFoundError")), "{}", daemon.log());
}

#[test]
fn the_harness_is_precompiled_once_without_any_package_and_also_works_from_its_sources() {
    let task = function_task("t", DOUBLE, "assert candidate(1) == 2");
    let [with_bytecode, without] = [[(USES_BYTECODE, "AC", "")], [(USES_BYTECODE, "WA", "")]];
    let packages = Folder::with(&[("py_compile.py", "raise SystemExit(1)")]);
    let config = format!("languages.python.function.env.PYTHONPATH = {0:?}\n", packages.path())
        + &format!("languages.python.run.mounts = ['{{stdlib}}', {:?}]", packages.path());
    let daemon = Daemon::with_config(config);
    let builds = || entries(daemon.state().join("judged.builds"));
    assert_judged(&daemon, &task, "", &with_bytecode);
    let first = builds();
    assert_judged(&daemon, &task, "--memory 100MiB", &with_bytecode);
    assert_eq!((first.len(), &first), (1, &builds()));

    for file in entries(first[0].join("program/judged_harness/__pycache__")) {
        fs::write(&file, &fs::read(&file).unwrap()[..20]).unwrap();
    }
    assert_judged(&daemon, &task, "--memory 120MiB", &with_bytecode);
    eventually("the damaged build to be replaced", || (builds().len() == 1 && builds() != first).then_some(()));

    // The output limit cuts the larger files of bytecode short.
    for config in ["build_cache = 0", "build_cache = '100KiB'", "compile_limits.output = '16KiB'"] {
        let mut daemon = Daemon::with_config(config);
        assert_judged(&daemon, &task, "", &[(DOUBLE, "AC", "")]);
        assert_judged(&daemon, &task, "", &without);
        daemon.reload("");
        assert_judged(&daemon, &task, "", &with_bytecode);
    }
}

#[test]
fn damage_to_a_harness_that_is_watched_is_noticed() {
    let (daemon, task) = (Daemon::start(), function_task("t", DOUBLE, "assert candidate(1) == 2"));
    let samples = Vec::from_iter((0..40).map(|number| solution("t", &format!("{DOUBLE}# {number}"))));
    let builds = || entries(daemon.state().join("judged.builds"));
    let bytecode = eventually("the daemon to watch the harness", || {
        assert_eq!(Job::new(&daemon, std::slice::from_ref(&task), &samples).run("").status, 0);
        let bytecode = entries(builds()[0].join("program/judged_harness/__pycache__")).remove(0);
        let watch = format!(" ino:{:x} ", fs::metadata(&bytecode).unwrap().ino());
        let has_watch = |info| fs::read_to_string(info).is_ok_and(|info| info.contains(&watch));
        entries(format!("/proc/{}/fdinfo", daemon.pid())).into_iter().any(has_watch).then_some(bytecode)
    });

    let damaged = builds();
    fs::write(bytecode, "damage").unwrap();
    // Another memory limit needs another zygote, which has to load the bytecode.
    assert_judged(&daemon, &task, "--memory 120MiB", &[(USES_BYTECODE, "AC", "")]);
    eventually("the damaged build to be replaced", || (builds().len() == 1 && builds() != damaged).then_some(()));
}

#[test]
#[ignore = "needs PyPy"]
fn pypy_takes_function_tasks_too() {
    let table = [
        (DOUBLE, "AC", ""),
        (USES_BYTECODE, "AC", ""),
        (CHEATS[3].0, "RE", "ended"),
        (CHEATS[5].0, "WA", ""),
        ("def f(x): return 1 // 0", "RE", "ZeroDivisionError"),
    ];
    assert_judged(&Daemon::start(), &guarded_task(""), "--lang pypy", &table);
}

#[test]
fn a_function_task_is_stored_reviewed_and_accepted_like_any_problem() {
    let daemon = Daemon::start();
    let tasks = [
        function_task("a/1", DOUBLE, "assert candidate(1) == 2"),
        function_task("a/2", "f = open", "open('x', 'w')\nassert candidate('x')"),
    ];
    let job = Job::new(&daemon, &tasks, &[solution("a/1", DOUBLE)]);
    let (file, source) = (job.folder.join("tasks"), job.folder.write("mine.py", DOUBLE));
    let json = |arguments: &[&str]| daemon.ctl(&[&["--json"], arguments].concat()).json();
    let added = json(&["problem", "add", "bank", &file, "--allow-weaker"]);
    assert_has(&added, json!({"problems": [{"problem": "bank-a-1"}, {"problem": "bank-a-2"}], "errors": []}));
    assert!(daemon.ctl(&["problem", "show", "bank-a-2"]).stdout.contains("f (script, seed 0, weaker: in one process)"));
    assert_eq!(daemon.ctl(&["verify", &file, "--allow-weaker"]).status, 0);

    let (review, run) = (json(&["review", &format!("{file}/a/1"), &source]), json(&["run", "bank-a-1", &source]));
    let [review_id, run_id] = [&review["review"], &run["run"]].map(|id| id.as_str().unwrap());
    assert_has(&json(&["accept", "r", "--review", review_id, "--run", run_id]), json!({"outcome": "accepted"}));
    job.run("--cpu 3s");
    assert_eq!(job.results()[0]["binding"], run["binding"]);
    daemon.ctl(&["run", "bank-a-1", &job.folder.write("a.c", "")]).assert_failed(2, "a function task for Python");

    let export = job.folder.join("export");
    assert_eq!(daemon.ctl(&["problem", "export", "bank-a-1", &export]).status, 0);
    assert_has(&json(&["problem", "add", "bank-a-1", &export]), json!({"outcome": "unchanged"}));
    let settings = fs::read_to_string(format!("{export}/problem.toml")).unwrap();
    job.folder.write("export/problem.toml", settings.replace("seed = 0", "seed = 5"));
    json(&["problem", "add", "bank-a-1", &export]);
    assert_has(&json(&["status"]), json!({"results": [{"state": "stale", "reasons": ["oracle_changed"]}]}));
    assert_eq!((daemon.ctl(&["replay", run_id]).status, daemon.ctl(&["check"]).status), (0, 0));
}

#[test]
fn a_plain_folder_can_be_a_function_task() {
    let (daemon, settings) = (Daemon::start(), crate::support::example("functions.md", "toml"));
    let problem = Folder::with(&[
        ("problem.toml", &settings),
        ("1.in", "assert is_close(median([1, 2]), 1.5)"),
        ("2.in", "if __name__ == '__main__':\n    assert median([5, 1, 9]) == 5"),
        ("mine/main.py", "from other import median"),
        ("mine/other.py", "def median(xs): return sum(xs) / len(xs) + (len(xs) > 2)"),
    ]);
    let report = daemon.judge(problem.path(), &problem.join("mine"), "");
    assert_has(&report, json!({"verdict": "WA", "comparison": null, "cases": [{"verdict": "AC"}, {"verdict": "WA"}]}));
    problem.write("problem.toml", "judging.function.names = ['a b']");
    daemon.ctl(&["run", problem.path(), &problem.join("mine")]).assert_failed(2, "\"a b\" is no function's name");
}

#[test]
fn a_tolerance_applies_to_every_number_in_a_result() {
    let daemon = Daemon::start();
    let judge = |settings: &str, answer: &str, result: &str, flags: &str| {
        let settings = format!("{settings}\n[judging.function]\nnames = ['f']\nstyle = 'call'");
        let problem = Folder::with(&[("1.in", "1"), ("1.ans", answer), ("problem.toml", &settings)]);
        daemon.judge(problem.path(), &problem.write("a.py", format!("def f(x): return {result}")), flags)["verdict"]
            .clone()
    };
    let absolute = "comparison.absolute_tolerance = 0.01";
    for (settings, answer, result, verdict) in [
        ("", "0.333", "1 / 3", "WA"),
        (absolute, "0.333", "1 / 3", "AC"),
        (absolute, "1", "1.01", "AC"),
        (absolute, "1", "1.02", "WA"),
        (absolute, r#"[[0.5, "a"], {"k": 2}]"#, "([0.501, 'a'], {'k': 1.999})", "AC"),
        (absolute, "[0.5, 1]", "[0.5]", "WA"),
        (absolute, "0.5", "'0.5'", "WA"),
        (absolute, "0.5", "float('nan')", "WA"),
        (absolute, "100000000000000000000", "10**20 + 1", "WA"),
        ("comparison = { mode = 'tokens', relative_tolerance = 0.01 }", "1000", "1009", "AC"),
        ("cases.1.comparison.relative_tolerance = 0.01", "1000", "1009", "AC"),
        ("cases.1.comparison.relative_tolerance = 0.01", "1000", "1011", "WA"),
    ] {
        assert_eq!(judge(settings, answer, result, ""), verdict, "{settings}: {result} for {answer}");
    }
    assert_eq!(judge("", "0.333", "1 / 3", "--tolerance 0.01"), "AC");

    let script =
        Folder::with(&[("1.in", "f()"), ("problem.toml", &format!("{absolute}\njudging.function.names = ['f']"))]);
    daemon
        .ctl(&["run", script.path(), &script.write("a.py", "")])
        .assert_failed(2, "a tolerance cannot apply to tests that are scripts");
}

#[test]
fn a_function_that_is_refused_memory_is_mle() {
    assert_judged(
        &Daemon::start(),
        &function_task("t", DOUBLE, "candidate(1)"),
        "",
        &[("def f(x): return len([0] * 10**12)", "MLE", "")],
    );
}
