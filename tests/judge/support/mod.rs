//! Starts daemons, lays out problems, and reads what `judgectl` says.

pub mod bank;
pub mod browser;
mod cgroup;
mod daemon;
pub mod disk;
pub mod eval;
#[cfg(feature = "fleet")]
pub mod fleet;
pub mod guest;
pub mod host;
pub mod http;
pub mod network;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use daemon::{Daemon, Setup};
pub use http::exchange;
use serde_json::Value;
use tempfile::TempDir;

pub const JUDGECTL: &str = env!("CARGO_BIN_EXE_judgectl");
pub const JUDGED: &str = env!("CARGO_BIN_EXE_judged");
pub const SUM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/sum");

/// Whether daemons run under `cgroup`.
pub fn under_cgroup() -> bool {
    std::env::var_os("JUDGED_TEST_CGROUP").is_some()
}

/// Whether the CPU is emulated, and ten to twenty times slower than the host's.
pub fn is_emulated() -> bool {
    std::env::var_os("JUDGED_TEST_EMULATED").is_some()
}

pub fn solution(path: &str) -> String {
    format!("{SUM}/submissions/{path}")
}

/// The first block of this language on a page of the docs.
pub fn example(page: &str, language: &str) -> String {
    let page = fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().to_owned()
}

/// A temporary folder that any user can enter.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        Self(folder)
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self::new();
        files.iter().for_each(|(name, content)| drop(folder.write(name, content)));
        folder
    }

    /// A problem of `count` cases, each of which wants "ok".
    pub fn wanting_ok(count: usize) -> Self {
        let folder = Self::new();
        for number in 1..=count {
            folder.write(&format!("{number}.in"), "in\n");
            folder.write(&format!("{number}.ans"), "ok\n");
        }
        folder
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.join(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_executable(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.write(name, content);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// Gives a binary a second name here.
    pub fn link(&self, binary: &str, name: &str) {
        fs::hard_link(binary, self.join(name)).unwrap_or_else(|_| {
            assert!(Command::new("cp").args([binary, &self.join(name)]).status().unwrap().success())
        });
    }

    /// One of the programs of `programs.c`, as a source in the tests' own language, `binary`.
    pub fn program(&self, name: &str) -> String {
        static BUILT: OnceLock<Vec<u8>> = OnceLock::new();
        let built = BUILT.get_or_init(|| {
            let path = self.write("programs.c", include_str!("../programs.c"));
            let binary = self.join("programs");
            let gcc = Command::new("gcc")
                .args(["-Wall", "-Werror", "-static", "-s", "-pthread", "-o", &binary, &path])
                .status();
            assert!(gcc.expect("the tests need gcc").success());
            fs::read(binary).unwrap()
        });
        self.write_executable(&format!("{name}.bin"), built)
    }
}

/// What a command printed.
#[derive(Debug)]
pub struct Said {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Said {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Said {
    pub fn by(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn after(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Checks the exit status, and that stderr names the cause.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, cause: &str) {
        assert!(self.status == status && self.stderr.contains(cause), "wanted {status} and {cause:?}: {self:#?}");
    }
}

pub fn judgectl(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(JUDGECTL);
    command.args(arguments);
    for name in ["JUDGED_SOCKET", "JUDGED_URL", "JUDGED_TOKEN", "JUDGED_CA_FILE", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Returns a command for a Python that has the package `judged`, and finds this daemon and our `judgectl`.
pub fn python_with_client(daemon: &Daemon) -> Command {
    let binaries = std::path::Path::new(JUDGECTL).parent().unwrap().display();
    let mut command = Command::new("python3");
    command.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/clients/python/src")).arg("-B");
    command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    command.env_remove("JUDGED_URL").env("JUDGED_SOCKET", daemon.socket());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// As the value of a key in `wanted`, this says that `actual` must not have that key. A wanted `null` must be there.
pub const ABSENT: &str = "(absent)";

/// Checks that `actual` has all that `wanted` has. An array's items are matched by position.
#[track_caller]
pub fn assert_has(actual: &Value, wanted: Value) {
    assert!(has(actual, &wanted), "wanted {wanted:#}\nin {actual:#}");
}

pub fn has(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| match actual.get(key) {
            Some(actual) => has(actual, wanted),
            None => wanted == ABSENT,
        }),
        (Value::Array(actual), Value::Array(wanted)) => {
            actual.len() == wanted.len() && actual.iter().zip(wanted).all(|(a, w)| has(a, w))
        }
        _ => actual == wanted,
    }
}

/// Waits for something that is bound to happen. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
