//! The daemon in a container: under runc in the guest, and with a container's restrictions on the host.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::bank::id;
use crate::support::guest::{apply, only_in_guest};
use crate::support::{Folder, JUDGECTL, JUDGED, Said, Setup, assert_has, eventually, host, judgectl};

const COMPOSE: &str = include_str!("../../container/compose.yaml");
const CONFIG: &str = "languages.binary = { extensions = ['bin'], source = 'main.bin', keep_name = true, requires = [], \
    run = { command = ['{program}/{source}'], mounts = [] } }";

/// Each program of `programs.c`, with its flags and its verdict.
const PROGRAMS: [(&str, &str, &str); 6] = [
    ("has_no_privileges", "", "AC"),
    ("sees_nothing_of_the_host", "", "AC"),
    ("has_no_network", "", "AC"),
    ("cannot_change_its_input", "", "AC"),
    ("holds_96_mib", "--memory 48MiB", "MLE"),
    ("needs_24_processes", "--pids 8", "RE"),
];

struct Container {
    runc: Child,
    name: String,
    bundle: Folder,
}

/// Builds a root file system that has only the two binaries, `ldd` with its shell, and their libraries.
fn build_root(bundle: &Folder) {
    let script = r#"mkdir -p root/usr/bin root/var/lib/judged state; cp "$0" "$1" root/usr/bin
        ldd "$0" /bin/bash | grep -o '/[^ :]*' | grep -vx "$0" | xargs cp -L --parents -t root /usr/bin/ldd"#;
    let said = Said::by(Command::new("sh").args(["-ec", script, JUDGED, JUDGECTL]).current_dir(bundle.path()));
    assert_eq!(said.status, 0, "{said:?}");
    bundle.write("root/etc/judged/judged.toml", CONFIG);
}

/// Translates the compose file into runc's config, as Docker would. Each setting of `without` is left out first.
fn runtime_config(bundle: &Folder, without: &[&str]) -> Value {
    let compose: Value = serde_saphyr::from_str(COMPOSE).unwrap();
    let service = &compose["services"]["judged"];
    assert!(
        service.get("privileged").is_none() && service["cap_drop"] == json!(["ALL"]) && service["cgroup"] == "private"
    );
    let list = |key: &str| -> Vec<&str> {
        service[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap())
            .filter(|it| !without.contains(it))
            .collect()
    };
    let has = |option| list("security_opt").contains(&option);
    let capabilities: Vec<_> = list("cap_add").iter().map(|name| format!("CAP_{name}")).collect();
    let entry: Vec<String> =
        serde_json::from_str(include_str!("../../container/Containerfile").split_once("ENTRYPOINT ").unwrap().1)
            .unwrap();
    let command = list("command").into_iter().map(|word| word.replace("0.0.0.0:8700", "127.0.0.1:0"));
    let mount = |kind: &str, at: &str, option: &str| json!({"type": kind, "source": kind, "destination": at, "options": ["nosuid", option]});
    let mut mounts = vec![
        mount("proc", "/proc", "nodev"),
        mount("tmpfs", "/dev", "mode=755"),
        mount("sysfs", "/sys", "ro"),
        mount("cgroup", "/sys/fs/cgroup", if has("writable-cgroups=true") { "rw" } else { "ro" }),
        json!({"type": "bind", "source": bundle.join("state"), "destination": "/var/lib/judged", "options": ["rbind"]}),
    ];
    mounts.extend(list("tmpfs").into_iter().map(|at| mount("tmpfs", at, "noexec")));
    let mut seccomp: Value = serde_json::from_str(include_str!("../../container/seccomp.json")).unwrap();
    if !has("seccomp=seccomp.json") {
        // Docker's own profile refuses these to a container that lacks CAP_SYS_ADMIN.
        seccomp["syscalls"] = json!([{"names": ["unshare", "mount", "pivot_root"], "action": "SCMP_ACT_ERRNO"}]);
    }
    let covered = |paths| if has("systempaths=unconfined") { json!([]) } else { paths };
    // It shares the guest's network, so that the test can reach its port on loopback.
    let namespaces = ["pid", "ipc", "uts", "mount", "cgroup"].map(|kind| json!({"type": kind}));
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": service["read_only"]},
        "mounts": mounts,
        "process": {
            "args": Vec::from_iter(entry.into_iter().chain(command)),
            "env": ["PATH=/usr/bin"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": {"bounding": capabilities, "permitted": capabilities, "effective": capabilities},
            "noNewPrivileges": has("no-new-privileges=true"),
        },
        "linux": {
            "namespaces": namespaces,
            "seccomp": seccomp,
            "maskedPaths": covered(json!(["/proc/kcore", "/proc/keys"])),
            "readonlyPaths": covered(json!(["/proc/sys"])),
        },
    })
}

impl Container {
    fn start(bundle: Folder, without: &[&str]) -> Self {
        let name = format!("judged{}", without.concat().replace(|c: char| !c.is_alphanumeric(), ""));
        let mut config = runtime_config(&bundle, without);
        config["linux"]["cgroupsPath"] = format!("system.slice:runc:{name}").into();
        bundle.write("config.json", config.to_string());
        let mut runc = Command::new("runc");
        runc.args(["--systemd-cgroup", "run", &name]).current_dir(bundle.path());
        Self { runc: runc.stderr(File::create(bundle.join("log")).unwrap()).spawn().unwrap(), name, bundle }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.bundle.join("log")).unwrap()
    }

    fn runc(&self, verb: &str, arguments: &str) -> Said {
        Said::by(Command::new("runc").args(["--systemd-cgroup", verb, &self.name]).args(arguments.split_whitespace()))
    }
}

#[apply(only_in_guest!)]
fn with_the_settings_of_the_compose_file_it_is_isolated_and_under_cgroup_and_each_setting_is_needed() {
    host::share_cpus();
    let mut bundle = Folder::new();
    build_root(&bundle);
    for (setting, flag) in [
        ("writable-cgroups=true", "--security-opt writable-cgroups=true"),
        ("systempaths=unconfined", "--security-opt systempaths=unconfined"),
        ("seccomp=seccomp.json", "--security-opt seccomp=container/seccomp.json"),
        ("SETFCAP", "--cap-add SETFCAP"),
    ] {
        let mut container = Container::start(bundle, &[setting]);
        let status = eventually("the daemon to refuse", || container.runc.try_wait().unwrap());
        assert!(status.code() == Some(3) && container.log().contains(flag), "without {setting}: {}", container.log());
        bundle = container.bundle;
    }

    let mut container = Container::start(bundle, &[]);
    let log = eventually("the daemon", || {
        assert_eq!(container.runc.try_wait().unwrap(), None, "{}", container.log());
        Some(container.log()).filter(|log| log.contains("ready on"))
    });
    assert!(!log.contains("share the daemon's uid"), "{log}");
    let url = log.split_once("listening on ").unwrap().1.split_once(' ').unwrap().0;
    let token = id(&container.runc("exec", "judgectl --json token add backend --roles author").json(), "token");
    let problem = Folder::wanting_ok(1);
    for (program, flags, verdict) in PROGRAMS {
        let arguments =
            format!("--json --url {url} run {} {} --cpu 60s {flags}", problem.path(), problem.program(program));
        let report = Said::by(judgectl(arguments.split_whitespace()).env("JUDGED_TOKEN", &token)).json();
        assert_has(&report, json!({"verdict": verdict, "enforcement": "cgroup", "isolation": "namespaces"}));
    }
    assert_eq!(container.runc("kill", "TERM").status, 0);
    assert!(eventually("the daemon to stop", || container.runc.try_wait().unwrap()).success(), "{}", container.log());
}

#[test]
#[ignore = "needs root: scripts/test runs it"]
fn as_root_it_isolates_under_each_restriction_that_allows_that() {
    let folder = Folder::new();
    let masking = folder.write_executable("masking", "#!/bin/sh\nmount --bind /dev/null /proc/keys && exec \"$@\"");
    for (through, has_own_uids) in [
        ("setpriv --bounding-set=-all,+setuid,+setgid,+setfcap".to_owned(), true),
        ("setpriv --bounding-set=-sys_ptrace".to_owned(), true),
        (folder.program("filters_pivot_root"), true),
        (format!("unshare --mount {masking}"), true),
        ("unshare --user --map-root-user".to_owned(), false),
    ] {
        let daemon = Setup { through: through.split(' ').map(String::from).collect(), ..Setup::default() }.start();
        eventually("the daemon's warnings", || daemon.log().contains("ready on").then_some(()));
        assert_eq!(daemon.log().contains("share the daemon's uid"), !has_own_uids, "{through}: {}", daemon.log());
        for (program, flags, verdict) in PROGRAMS {
            assert_has(&daemon.judge_program(program, flags), json!({"verdict": verdict, "isolation": "namespaces"}));
        }
    }
}
