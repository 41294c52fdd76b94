//! A real `judged`, which must stop cleanly and leave nothing behind when its test ends.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::cgroup::Cgroup;
use super::{Folder, JUDGED, Said, entries, eventually, host, is_emulated, judgectl, under_cgroup};

const NOBODY: u32 = 65_534;

/// With these a test waits for no compiler: the sources of `binary` are executables.
const LANGUAGES: &str = r#"
[languages.sh]
extensions = ["sh"]
source = "main.sh"
requires = []
run.command = ["/bin/sh", "{program}/{source}"]

[languages.binary]
extensions = ["bin"]
source = "main.bin"
keep_name = true
requires = []
run = { command = ["{program}/{source}"], mounts = [] }
"#;

/// Some tests try every language, and would otherwise take longer on a host that has more toolchains.
const USUAL_LANGUAGES: &str =
    "builtin_languages = ['c', 'cpp', 'cpp17', 'go', 'java', 'javascript', 'pypy', 'python', 'rust']\n";

#[derive(Debug, Clone, Default)]
pub struct Setup {
    pub ordinary_user: bool,
    pub no_isolation: bool,
    /// Even where the tests run under `cgroup`.
    pub watchdog: bool,
    /// 2 if `None`.
    pub slots: Option<usize>,
    pub config: String,
    /// Leaves the config as it is, with every built-in language and none of the tests' own.
    pub all_languages: bool,
    /// A command that the daemon is started through.
    pub through: Vec<String>,
    /// A new folder if `None`.
    pub state: Option<String>,
}

pub struct Daemon {
    pub setup: Setup,
    process: Child,
    pub cgroup: Option<Cgroup>,
    pub folder: Folder,
}

impl Setup {
    /// Root and an ordinary user, with isolation and without. When the tests are not root, the
    /// first two are the same.
    pub fn each_kind() -> impl Iterator<Item = Self> {
        [(false, false), (true, false), (false, true), (true, true)]
            .into_iter()
            // The last differs only in having no cgroup, and under `cgroup` it has one.
            .take(if under_cgroup() { 3 } else { 4 })
            .map(|(ordinary_user, no_isolation)| Self { ordinary_user, no_isolation, ..Self::default() })
    }

    pub fn start(self) -> Daemon {
        host::share_cpus();
        let (folder, cgroup) = (Folder::new(), Cgroup::new());
        assert!(cgroup.is_some() || !under_cgroup(), "the tests were given no cgroup to divide");
        fs::create_dir(folder.join("home")).unwrap();
        if self.drops_root() {
            std::os::unix::fs::chown(folder.join("home"), Some(NOBODY), Some(NOBODY)).unwrap();
            // The checkout may be in a folder that only root can enter.
            folder.link(JUDGED, "judged");
            // Under `watchdog` the user gets no cgroup, which tests that case too.
            cgroup.iter().filter(|_| under_cgroup()).for_each(|cgroup| cgroup.hand_to(NOBODY));
        }
        let mut daemon = Daemon { process: self.spawn(&folder, cgroup.as_ref()), setup: self, cgroup, folder };
        daemon.await_ready();
        daemon
    }

    pub fn write_config(&self, folder: &Folder) {
        let usual = if self.config.contains("builtin_languages") { "" } else { USUAL_LANGUAGES };
        // Under emulation, preparing the cache would take longer than the test.
        let no_cache = if is_emulated() { "languages.java.cache = false\n" } else { "" };
        let config = format!("{usual}{no_cache}{}\n{LANGUAGES}", self.config);
        folder.write("judged.toml", if self.all_languages { &self.config } else { &config });
    }

    fn state(&self, folder: &Folder) -> String {
        self.state.clone().unwrap_or_else(|| folder.join("home/state"))
    }

    pub fn is_root(&self) -> bool {
        !self.ordinary_user && nix::unistd::geteuid().is_root()
    }

    fn drops_root(&self) -> bool {
        self.ordinary_user && nix::unistd::geteuid().is_root()
    }

    fn spawn(&self, folder: &Folder, cgroup: Option<&Cgroup>) -> Child {
        self.write_config(folder);
        let procs = cgroup.map_or("/dev/null".into(), |cgroup| cgroup.0.join("cgroup.procs"));
        let mut command = Command::new("sh");
        // It also inherits what it must not pass on: a descriptor, and ignored signals.
        command
            .args(["-c", r#"echo $$ >"$0"; exec env --ignore-signal=USR1,CHLD "$@" 7</dev/null"#])
            .arg(procs)
            .args(&self.through);
        if self.drops_root() {
            command
                .args(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", &folder.join("judged")])
                .env("PATH", "/usr/bin:/bin");
        } else {
            command.arg(JUDGED);
        }
        command.args([
            "--config",
            &folder.join("judged.toml"),
            "--socket",
            &folder.join("home/socket"),
            "--state",
            &self.state(folder),
        ]);
        command.args(["--slots", &self.slots.unwrap_or(2).to_string()]);
        command.args(["--enforcement", if under_cgroup() && !self.watchdog { "cgroup" } else { "watchdog" }]);
        command.args(["--isolation", if self.no_isolation { "none" } else { "namespaces" }]);
        command.stdin(Stdio::null()).stderr(File::create(folder.join("log")).unwrap()).spawn().unwrap()
    }
}

impl Daemon {
    pub fn start() -> Self {
        Setup::default().start()
    }

    pub fn with_config(config: impl ToString) -> Self {
        Setup { config: config.to_string(), ..Setup::default() }.start()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn socket(&self) -> String {
        self.folder.join("home/socket")
    }

    pub fn state(&self) -> PathBuf {
        self.setup.state(&self.folder).into()
    }

    pub fn upload(&self, content: &str) {
        let hex = crate::binding::sha256(content.as_bytes());
        assert_eq!(self.http(&format!("PUT /v1/blobs/sha256:{hex}"), content).status, 204);
    }

    /// Where the blob with this content is. A new blob may have no file yet, so this has a running daemon write those files.
    pub fn blob(&self, content: &str) -> PathBuf {
        self.try_http("POST /v1/gc", r#"{"older_than": "36500d", "dry_run": true}"#);
        let hex = crate::binding::sha256(content.as_bytes());
        self.state().join(format!("blobs/{}/{}", &hex[..2], &hex[2..]))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = judgectl(["--socket", &self.socket()].iter().chain(arguments));
        command.env("XDG_CACHE_HOME", self.folder.join("cache"));
        command
    }

    pub fn ctl(&self, arguments: &[&str]) -> Said {
        Said::by(&mut self.command(arguments))
    }

    /// Starts judging. Time is plentiful, unless `flags` says otherwise.
    pub fn begin(&self, problem: &str, source: &str, flags: &str) -> Child {
        let roomy =
            [["--cpu", "60s"], ["--wall", "100s"]].into_iter().filter(|[flag, _]| !flags.contains(flag)).flatten();
        self.command(&["--json", "run", problem, source]).args(roomy).args(flags.split_whitespace()).spawn().unwrap()
    }

    pub fn judge(&self, problem: &str, source: &str, flags: &str) -> Value {
        Said::after(self.begin(problem, source, flags)).json()
    }

    /// Judges a source on one case that wants "ok".
    pub fn judge_text(&self, name: &str, source: &str, flags: &str) -> Value {
        let problem = Folder::wanting_ok(1);
        self.judge(problem.path(), &problem.write(name, source), flags)
    }

    /// Judges one of `programs.c` likewise.
    pub fn judge_program(&self, name: &str, flags: &str) -> Value {
        let problem = Folder::wanting_ok(1);
        self.judge(problem.path(), &problem.program(name), flags)
    }

    pub fn launchers(&self) -> Vec<u32> {
        host::descendants(self.pid())
            .iter()
            .filter(|process| process.parent == self.pid())
            .map(|process| process.pid)
            .collect()
    }

    /// The interpreters that its launchers keep. Their forks are in other pid namespaces.
    pub fn zygotes(&self) -> Vec<u32> {
        self.children_of_launchers(" --fork ")
    }

    pub fn inits(&self) -> Vec<u32> {
        self.children_of_launchers(" --role=launcher ")
    }

    fn children_of_launchers(&self, command_end: &str) -> Vec<u32> {
        let launchers = self.launchers();
        let is_wanted = |it: &host::Process| launchers.contains(&it.parent) && it.command.ends_with(command_end);
        host::descendants(self.pid()).into_iter().filter(is_wanted).map(|process| process.pid).collect()
    }

    /// Waits for the daemon to exit, and gives its status.
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the daemon to exit", || self.process.try_wait().unwrap()).code()
    }

    /// Replaces the config, and returns the line that the daemon logs about it.
    pub fn reload(&mut self, config: &str) -> String {
        let seen = self.log().lines().count();
        self.setup.config = config.into();
        self.setup.write_config(&self.folder);
        host::signal(self.pid(), Signal::SIGHUP);
        eventually("the reload", || {
            self.log().lines().skip(seen).find(|line| line.contains("config")).map(String::from)
        })
    }

    pub fn restart(&mut self) {
        host::signal(self.pid(), Signal::SIGTERM);
        assert_eq!(self.wait(), Some(0));
        self.start_again();
    }

    /// Starts it again on the same state, once it has exited.
    pub fn start_again(&mut self) {
        self.wait();
        // A child that the daemon forked just before it was killed holds its socket for a moment longer.
        eventually("the old socket to close", || UnixStream::connect(self.socket()).err());
        // A cgroup that passes controllers down takes no process. systemd would make a new one.
        if let Some(cgroup) = self.cgroup.as_ref().filter(|_| under_cgroup()) {
            for path in cgroup.below().iter().chain([&cgroup.0]) {
                fs::write(path.join("cgroup.subtree_control"), "-memory -pids -cpu").ok();
            }
        }
        self.process = self.setup.spawn(&self.folder, self.cgroup.as_ref());
        self.await_ready();
    }

    /// Checks that it holds nothing of any execution: no process, cgroup or temporary file.
    #[track_caller]
    pub fn assert_idle(&self) {
        let state = self.state();
        // Each execution is taken down just after its verdict has gone out.
        eventually("only launchers, zygotes and waiting inits to be left", || {
            let waiting = [self.zygotes(), self.inits()].concat();
            host::descendants(self.pid())
                .iter()
                .all(|it| it.parent == self.pid() || waiting.contains(&it.pid))
                .then_some(())
        });
        let program_folder = state.join("judged.builds").to_string_lossy().into_owned();
        let escaped: Vec<_> =
            host::processes().into_iter().filter(|process| process.command.contains(&program_folder)).collect();
        assert_eq!(escaped, []);
        eventually("no temporary file to be left", || entries(state.join("judged.tmp")).is_empty().then_some(()));
        let is_kept =
            |build: &PathBuf| ["manifest.json", "program/judged_harness"].iter().any(|it| build.join(it).exists());
        eventually("only kept builds", || entries(state.join("judged.builds")).iter().all(is_kept).then_some(()));
        let cgroups = || self.cgroup.iter().flat_map(Cgroup::below).filter(|path| !path.ends_with("daemon"));
        eventually("only the daemon's own tree to be there", || (cgroups().count() <= 1).then_some(()));
    }

    fn await_ready(&mut self) {
        eventually("the daemon to listen", || {
            assert!(self.process.try_wait().unwrap().is_none(), "the daemon exited: {}", self.log());
            UnixStream::connect(self.socket()).ok()
        });
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?} logged:\n{}", self.setup, self.log());
            self.process.kill().and_then(|()| self.process.wait()).ok();
            return;
        }
        let launchers = [self.launchers(), self.zygotes()].concat();
        if self.process.try_wait().unwrap().is_none() {
            self.assert_idle();
            host::signal(self.pid(), Signal::SIGTERM);
        }
        assert_eq!(self.wait(), Some(0), "{}", self.log());
        assert!(!launchers.into_iter().any(host::is_alive) && !Path::new(&self.socket()).exists());
        assert_eq!(self.cgroup.iter().flat_map(Cgroup::below).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    }
}
