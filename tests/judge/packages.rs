//! Python packages: which ones a program sees, what they do to the environment's digest, and where their code runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::eval::{Job, function_task, solution};
use crate::support::guest::{also_in_guest, apply};
use crate::support::{Daemon, Folder, Said, Setup, assert_has, entries, eventually, host};

/// A virtual environment whose packages are written by the test, as pip would install them.
struct VirtualEnvironment {
    folder: Folder,
    site: String,
}

impl VirtualEnvironment {
    /// `alpha` needs `Beta-Lib`, and has an extra that needs `gamma`.
    fn new() -> Self {
        let folder = Folder::new();
        let made = Said::by(Command::new("/usr/bin/python3").args(["-m", "venv", "--without-pip", folder.path()]));
        assert_eq!(made.status, 0, "{made:?}");
        let version = entries(folder.join("lib")).remove(0);
        let own = Self { site: format!("lib/{}/site-packages", version.file_name().unwrap().display()), folder };
        let needs = "Requires-Dist: beta_lib (>=1)\nRequires-Dist: gamma; extra == 'more'\nRequires-Dist: absent; os_name == 'nt'\n";
        own.install("alpha", needs, &[("alpha/__init__.py", "from beta import WORD")]);
        own.install("Beta-Lib", "", &[("beta.py", "WORD = 'ok'")]);
        own.install("gamma", "", &[("gamma.py", "")]);
        own
    }

    fn install(&self, name: &str, metadata: &str, files: &[(&str, &str)]) {
        let info = format!("{}-1.0.dist-info", name.replace('-', "_"));
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.write(
            &format!("{info}/METADATA"),
            &format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}"),
        );
        let record: String = files.iter().map(|(path, _)| format!("{path},,\n")).collect();
        self.write(&format!("{info}/RECORD"), &format!("{record}../../../bin/{name},,\n"));
    }

    fn write(&self, path: &str, content: &str) {
        self.folder.write(&format!("{}/{path}", self.site), content);
    }

    /// The daemon finds this environment's `python3` on its PATH.
    fn activated(&self, config: &str) -> Setup {
        let path = format!("PATH={}/bin:/usr/bin:/bin", self.folder.path());
        Setup { through: vec!["env".into(), path], config: config.into(), ..Setup::default() }
    }
}

pub fn with_debians_python(config: &str) -> Daemon {
    let through = ["env", "PATH=/usr/bin:/bin"].map(String::from).into();
    Setup { through, config: config.into(), all_languages: true, ..Setup::default() }.start()
}

fn import(daemon: &Daemon, module: &str, flags: &str) -> Value {
    daemon.judge_text("a.py", &format!("import {module}\nprint('ok')"), flags)
}

#[test]
fn a_list_gives_its_packages_and_their_dependencies_and_no_others() {
    let venv = VirtualEnvironment::new();
    let daemon = venv.activated("languages.own = { extends = 'python', packages = ['Alpha'] }").start();
    let verdicts = |flags| ["alpha", "beta", "gamma"].map(|module| import(&daemon, module, flags)["verdict"].clone());
    assert_eq!(verdicts("--lang own"), ["AC", "AC", "RE"]);
    assert_eq!(verdicts("--lang python"), ["RE", "RE", "RE"]);
    let source = "import importlib.metadata as it\nif it.version('beta-lib') == '1.0': print('ok')";
    assert_has(&daemon.judge_text("a.py", source, "--lang own"), json!({"verdict": "AC"}));
}

#[test]
fn a_virtual_environment_gives_all_its_packages_as_they_come() {
    let venv = VirtualEnvironment::new();
    let daemon = Daemon::with_config(format!("languages.python.packages = {:?}", venv.folder.path()));
    assert_eq!(["alpha, gamma", "delta"].map(|modules| import(&daemon, modules, "")["verdict"].clone()), ["AC", "RE"]);
    venv.write("delta.py", "");
    assert_has(&import(&daemon, "delta", ""), json!({"verdict": "AC"}));
}

#[test]
fn the_environment_follows_the_chosen_packages_alone_wherever_they_are() {
    let [venv, twin] = [(); 2].map(|()| VirtualEnvironment::new());
    let [daemon, other] = [&venv, &twin].map(|it| it.activated("languages.python.packages = ['alpha']").start());
    let environment =
        |daemon: &Daemon| import(daemon, "alpha", "")["binding"]["environment"].as_str().unwrap().to_owned();
    let first = environment(&daemon);
    assert_eq!(environment(&other), first);
    venv.write("gamma.py", "changed = True");
    venv.write("alpha/__pycache__/other.pyc", "");
    assert_eq!(environment(&daemon), first);
    venv.write("beta.py", "WORD = 'no'");
    let second = environment(&daemon);
    venv.write("alpha/test/data.txt", "new");
    assert!(second != first && environment(&daemon) != second);
}

#[test]
fn a_package_that_cannot_be_offered_is_an_error_that_names_it() {
    let venv = VirtualEnvironment::new();
    venv.write("Beta_Lib-1.0.dist-info/direct_url.json", r#"{"dir_info": {"editable": true}}"#);
    for (packages, cause) in [
        ("['numpi']", "the package numpi is not installed"),
        ("['alpha']", "beta-lib is an editable install"),
        ("'/usr'", "/usr is not a virtual environment"),
    ] {
        let report = import(&venv.activated(&format!("languages.python.packages = {packages}")).start(), "os", "");
        assert!(
            report["code"] == "toolchain_missing" && report["detail"].as_str().unwrap().contains(cause),
            "{report}"
        );
    }
}

#[test]
fn optional_packages_are_listed_as_missing_until_they_are_installed() {
    let venv = VirtualEnvironment::new();
    let daemon = venv.activated("builtin_languages = ['python-sci']").start();
    let entry = |daemon: &Daemon, id: &str| {
        let all = daemon.ctl(&["--json", "languages"]).json();
        all["languages"].as_array().unwrap().iter().find(|language| language["id"] == id).unwrap().clone()
    };
    let listed = || entry(&daemon, "python-sci");
    assert_has(&listed(), json!({"id": "python-sci", "available": true, "debian_packages": []}));
    assert!(listed()["missing"].as_str().unwrap().contains("sortedcontainers"));
    let debian =
        with_debians_python("builtin_languages = ['python']\nlanguages.python.optional_packages = ['Not_There']");
    assert_has(&entry(&debian, "python"), json!({"debian_packages": ["python3-not-there"]}));
    venv.install("sortedcontainers", "", &[("sortedcontainers.py", "")]);
    assert!(!listed()["missing"].as_str().unwrap().contains("sortedcontainers"));
    assert!(listed()["version"].as_str().unwrap().ends_with(" with sortedcontainers 1.0"));
    assert_has(&import(&daemon, "sortedcontainers", "--lang python-sci"), json!({"verdict": "AC"}));
}

#[test]
#[ignore = "needs Debian's numpy and sortedcontainers: scripts/test installs them and runs it"]
fn debians_packages_work_on_one_thread_in_programs_and_in_function_tasks() {
    let daemon = with_debians_python("");
    let code = "import numpy, os, sortedcontainers
def f(): return [int(numpy.linalg.inv(numpy.eye(300)).sum()), len(os.listdir('/proc/self/task'))]\n";
    let program = format!("{code}if f() == [300, 1] and os.environ['OPENBLAS_NUM_THREADS'] == '1': print('ok')");
    assert_has(&daemon.judge_text("a.py", &program, "--lang python-sci"), json!({"verdict": "AC"}));
    assert_has(&daemon.judge_text("a.py", &program, ""), json!({"verdict": "RE"}));
    let task = function_task("t", code, "import numpy\nassert numpy.allclose(candidate(), [300, 1])");
    let job = Job::new(&daemon, &[task], &[solution("t", &format!("Here:\n```python\n{code}```\n```\nf()\n```"))]);
    let said = job.run("--lang python-sci --markdown");
    assert!(said.status == 0 && !said.stderr.contains("reference"), "{said:#?}");
    assert!(job.text().contains(r#""verdict":"AC""#), "{}", job.text());
}

/// Each piece of code notes the process that it ran in, and that process's capabilities. It also leaves a file on the host,
/// if it can.
#[test]
fn no_code_of_a_package_runs_on_the_host_or_in_the_privileged_interpreter() {
    let (venv, elsewhere) = (VirtualEnvironment::new(), Folder::new());
    let marker = elsewhere.join("ran");
    let spy = format!(
        "import builtins, os
try: open({marker:?}, 'w')
except OSError: pass
try: status = open('/proc/self/status').read()
except OSError: status = ''
builtins.__dict__.setdefault('seen', []).append([__name__, os.getpid(), 'CapEff:\\t0000000000000000' in status])\n"
    );
    venv.install("spy", "", &[("spy.py", &spy), ("spy.pth", "import spy\n")]);
    // The privileged interpreter imports a module of this name from the standard library.
    let search_path = Folder::with(&[("sitecustomize.py", &spy), ("heapq.py", &spy), ("extra.py", "")]);
    let config = format!(
        "[languages.python]\npackages = ['spy']\nrun.env.PYTHONPATH = {0:?}\nrun.mounts.append = [{0:?}]",
        search_path.path()
    );
    let daemon = venv.activated(&config).start();
    let code = "import builtins, extra, os\ndef f(): return [[name, pid == os.getpid(), safe] for name, pid, safe in builtins.seen], callable(exit)";
    let test = "assert candidate() == ([['spy', True, True], ['sitecustomize', True, True]], True), candidate()";
    let mut task = function_task("t", "", test);
    task.as_object_mut().unwrap().remove("canonical_solution");
    let job = Job::new(&daemon, &[task], &[solution("t", code)]);
    assert_eq!(job.run("").status, 0);
    assert!(job.text().contains(r#""verdict":"AC""#), "{}", job.text());
    eventually("a zygote", || daemon.zygotes().first().copied());
    assert_eq!(daemon.ctl(&["languages"]).status, 0);
    assert!(!Path::new(&marker).exists());

    // An ordinary start of the interpreter does run the code, so the check above can fail.
    Said::by(Command::new(venv.folder.join("bin/python")).args(["-c", ""]));
    fs::remove_file(marker).unwrap();
}

/// This numpy notes which process imports it, and with which privileges.
#[apply(also_in_guest!)]
#[test]
fn numpy_is_imported_once_for_several_cases_and_never_with_privileges() {
    // An idle launcher gives its sandbox up after a moment.
    host::have_cpus_alone();
    let environment = VirtualEnvironment::new();
    let numpy = "import ctypes, os\nfrom . import random\nIMPORT = os.urandom(8).hex()\nlibc = ctypes.CDLL(None)\n\
        sets = (ctypes.c_int * 6)()\nlibc.capget((ctypes.c_int * 2)(0x20080522, 0), sets)\n\
        POWERS = os.getuid(), list(sets), libc.unshare(0x10000000), sorted(os.listdir('/program'))";
    let random = "import os\ndef seed():\n    global state\n    state = os.urandom(8).hex()\nseed()";
    environment.install("numpy", "", &[("numpy/__init__.py", numpy), ("numpy/random.py", random)]);
    let source = "import os, sys, numpy\n\
        assert numpy.POWERS == (os.getuid(), [0] * 6, -1, ['main.py']) and not hasattr(numpy, 'mark'), numpy.POWERS\n\
        assert [it for it in os.listdir('/proc') if it.isdigit()] == ['2']\n\
        numpy.mark = print(numpy.IMPORT, numpy.random.state, file=sys.stderr)";
    let daemon = Setup { slots: Some(1), ..environment.activated("languages.python.packages = ['numpy']") }.start();
    let problem = Folder::wanting_ok(12);
    let imports = || {
        let report = daemon.judge(problem.path(), &problem.write("a.py", source), "");
        let printed = |case: &Value| {
            assert_has(case, json!({"verdict": "WA"}));
            case["stderr"]
                .as_str()
                .unwrap()
                .split_once(' ')
                .map(|(of_import, state)| (of_import.to_owned(), state.to_owned()))
        };
        let (imports, states): (BTreeSet<_>, BTreeSet<_>) =
            report["cases"].as_array().unwrap().iter().filter_map(printed).unzip();
        assert_eq!((imports.len() < 12, states.len()), (daemon.cgroup.is_some(), 12), "{report}");
        imports
    };
    assert!(imports().is_disjoint(&imports()));
    let hungry = "import numpy\nheld = [bytearray(b'x' * (8 << 20)) for _ in range(20)]\nimport time\ntime.sleep(1)";
    assert_has(&daemon.judge_text("a.py", hungry, "--memory 64MiB"), json!({"verdict": "MLE"}));
    assert_has(&daemon.judge_text("a.py", "import numpy\nwhile 1: pass", "--cpu 200ms"), json!({"verdict": "TLE"}));
}
