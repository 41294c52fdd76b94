//! The same programs without the judge: bare, and in other sandboxes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::table::millis;

/// isolate's box, unless ISOLATE_BOX names another. Whatever it holds is removed.
const BOX: &str = "9";
const BUBBLEWRAP: &str = "bwrap --unshare-all --proc /proc --dev /dev --tmpfs /tmp";
pub const PYTHON: &str = "/usr/bin/python3";

/// A folder of programs and cases.
pub struct Workspace(TempDir);

/// A way to run one of the workspace's programs.
pub struct Runner {
    pub name: &'static str,
    command: Vec<String>,
    cleanup: Option<Command>,
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

pub fn source(program: &str) -> String {
    format!("#define {program}\n{}", include_str!("programs.c"))
}

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        for program in ["SUM", "COPY", "ASK", "REPLY"] {
            workspace.write("main.c", source(program));
            workspace.shell(&format!("gcc -O2 -static -pthread main.c -o {program}"));
        }
        workspace
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn shell(&self, script: &str) -> f64 {
        millis(|| {
            let status = Command::new("sh").args(["-ec", script]).current_dir(&self.0).status();
            assert!(status.unwrap().success(), "{script}");
        })
    }

    pub fn dialogue(&self) -> f64 {
        millis(|| {
            let mut asker =
                Command::new(self.path("ASK")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let (questions, replies) = (asker.stdout.take().unwrap(), asker.stdin.take().unwrap());
            assert!(Command::new(self.path("REPLY")).stdin(questions).stdout(replies).status().unwrap().success());
            assert_eq!(asker.wait().unwrap().code(), Some(42));
        })
    }

    pub fn bare(&self) -> Runner {
        Runner { name: "a bare loop", command: vec![self.path("SUM").display().to_string()], cleanup: None }
    }

    pub fn bubblewrap(&self) -> Runner {
        let mut command = words(&format!("{BUBBLEWRAP} --ro-bind"));
        command.extend([self.path("SUM").display().to_string(), "/SUM".into(), "/SUM".into()]);
        Runner { name: "bubblewrap", command, cleanup: None }
    }

    /// Returns a bare start of the workspace's `sum.py`, and one under bubblewrap.
    pub fn in_python(&self) -> [Runner; 2] {
        let script = self.path("sum.py").display().to_string();
        let mut confined =
            words(&format!("{BUBBLEWRAP} --ro-bind /usr /usr --ro-bind /lib /lib --ro-bind-try /lib64 /lib64"));
        confined.extend(["--ro-bind", &script, "/sum.py", PYTHON, "/sum.py"].map(String::from));
        [("a bare start", vec![PYTHON.into(), script]), ("bubblewrap", confined)].map(|(name, command)| Runner {
            name,
            command,
            cleanup: None,
        })
    }

    pub fn peers(&self) -> Vec<Runner> {
        let mut peers = vec![self.bubblewrap()];

        // Without --cg, which would need its own daemon and could only slow it.
        let id = format!("--box-id={}", std::env::var("ISOLATE_BOX").unwrap_or(BOX.into()));
        match Command::new("isolate").args([&id, "--init"]).stderr(Stdio::inherit()).output() {
            Err(error) => eprintln!("isolate is left out: {error}"),
            Ok(said) => {
                assert!(said.status.success(), "isolate cannot make its box");
                let folder = Path::new(str::from_utf8(&said.stdout).unwrap().trim());
                fs::copy(self.path("SUM"), folder.join("box/SUM")).unwrap();
                let mut cleanup = Command::new("isolate");
                cleanup.args([&id, "--cleanup"]);
                let command = words(&format!("isolate {id} --silent --run ./SUM"));
                peers.push(Runner { name: "`isolate --run`", command, cleanup: Some(cleanup) });
            }
        }
        peers
    }
}

impl Runner {
    /// The output is thrown away, and nothing is compared or stored.
    pub fn once(&self, workspace: &Workspace, case: usize) -> f64 {
        millis(|| {
            let input = File::open(workspace.path(format!("{case}.in"))).unwrap();
            let status =
                Command::new(&self.command[0]).args(&self.command[1..]).stdin(input).stdout(Stdio::null()).status();
            assert!(status.unwrap().success(), "{}", self.name);
        })
    }

    pub fn per_case(&self, workspace: &Workspace, cases: usize, at_once: usize) -> f64 {
        let share = |first| (first..cases).step_by(at_once).map(|case| self.once(workspace, case)).sum::<f64>();
        let all = || std::thread::scope(|scope| (0..at_once).for_each(|first| drop(scope.spawn(move || share(first)))));
        millis(all) / cases as f64
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.cleanup.as_mut().map(Command::status);
    }
}
