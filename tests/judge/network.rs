//! The TCP listener: TLS, plain HTTP, CORS, connections, and `judgectl --url`.

use std::fs;
use std::io::Read;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::bank::{RIGHT, WRONG, id, source};
use crate::support::network::{Networked, bearer, make_certificates};
use crate::support::{Daemon, Folder, JUDGED, Said, Setup, assert_has, eventually, host, judgectl};

fn check_config(folder: &Folder, config: &str, flags: &[&str]) -> Said {
    let file = folder.write("judged.toml", config);
    Said::by(Command::new(JUDGED).args(["--check-config", "--config", &file]).args(flags).current_dir(folder.path()))
}

#[test]
fn judgectl_does_over_tls_what_it_does_on_the_socket() {
    let judge = Networked::with_tls(Setup::default());
    let folder = judge.certificates.as_ref().unwrap();
    let token = folder.write("token", format!("\u{feff}{}\r\n", judge.add_token("ops", "admin")));
    let ctl =
        |command: &str| judge.ctl("", &format!("--token-file {token} --ca-file {} {command}", folder.join("ca.pem")));
    let json = |command: &str| ctl(&format!("--json {command}")).json();
    let (right, wrong) = (judge.bank.file(RIGHT), judge.bank.file(WRONG));

    assert_has(&json(&format!("problem add copy {}", judge.bank.problem.path())), json!({"version": 1}));
    let (review, run) = (id(&json(&format!("review copy {right}")), "review"), json(&format!("run copy {right}")));
    assert_eq!(run, judge.bank.json(&format!("show {}", id(&run, "run"))));
    assert_has(&json(&format!("accept r --review {review} --run {}", id(&run, "run"))), json!({"outcome": "accepted"}));
    let detached = id(&json(&format!("run copy {wrong} --detach")), "run");
    assert_has(&json(&format!("wait {detached}")), json!({"verdict": "WA", "passed": 1}));
    assert_has(
        &json(&format!("verify {}", judge.bank.problem.path())),
        json!({"problems": [{"submissions": [{"verdict": "AC"}]}]}),
    );

    judge
        .ctl("x", &format!("--ca-file {} whoami", folder.join("other.pem")))
        .assert_failed(3, "--ca-file must name it");
    let mut plain = judgectl(["--url", &judge.url().replace("https", "http"), "whoami"]);
    Said::by(plain.env("JUDGED_TOKEN", "x")).assert_failed(3, "use https://");

    let input = "0123456789\n".repeat(1 << 19);
    let echoed = ctl(&format!("exec {} --stdin {}", judge.bank.file("cat"), folder.write("input", &input)));
    assert!(echoed.status == 0 && echoed.stdout == input, "{}", echoed.stderr);
    assert_eq!(ctl(&format!("backup {}", folder.join("backup.tar"))).status, 0);
    assert!(Said::by(Command::new("tar").args(["-tf", &folder.join("backup.tar")])).stdout.contains("judged.db"));
    assert_eq!(json("status"), judge.bank.json("status"));
}

#[test]
fn a_reload_takes_a_new_certificate_and_keeps_the_old_one_if_the_new_is_bad() {
    let judge = Networked::with_tls(Setup::default());
    let folder = judge.certificates.as_ref().unwrap();
    let (token, daemon) = (judge.add_token("a", "submit"), &judge.bank.daemon);
    let trusting = |file: &str| judge.ctl(&token, &format!("--ca-file {file} whoami"));
    let (old, new) = (folder.write("old.pem", fs::read(folder.join("ca.pem")).unwrap()), folder.join("ca.pem"));
    assert_eq!(trusting(&old).status, 0);
    trusting(&folder.join("other.pem")).assert_failed(3, "invalid peer certificate");
    Said::by(judgectl(["--url", &judge.url().replace("https", "http"), "whoami"]).env("JUDGED_TOKEN", &token))
        .assert_failed(3, "lost the daemon");

    fs::copy(folder.join("other.key"), folder.join("key.pem")).unwrap();
    host::signal(daemon.pid(), Signal::SIGHUP);
    eventually("the reload to fail", || daemon.log().contains("kept the old config").then_some(()));
    assert_eq!(trusting(&old).status, 0);

    make_certificates(folder);
    host::signal(daemon.pid(), Signal::SIGHUP);
    eventually("the reload", || daemon.log().contains("reloaded the config").then_some(()));
    assert_eq!(trusting(&new).status, 0);
    trusting(&old).assert_failed(3, "invalid peer certificate");

    daemon.folder.write("judged.toml", "listen = '127.0.0.1:0'");
    host::signal(daemon.pid(), Signal::SIGHUP);
    eventually("TLS to be kept", || daemon.log().contains("takes a restart: tls").then_some(()));
    assert_eq!(trusting(&new).status, 0);
}

/// `--check-config` opens no listener, so nothing here listens beyond loopback.
#[test]
fn plain_http_beyond_loopback_has_to_be_chosen() {
    let folder = Folder::new();
    make_certificates(&folder);
    for address in ["0.0.0.0:8700", "[::]:8700"] {
        check_config(&folder, "", &["--listen", address]).assert_failed(2, "is not a loopback address");
    }
    let tls = |cert: &str, key: &str| {
        format!("listen = '0.0.0.0:8700'\ntls = {{ cert_file = '{cert}', key_file = '{key}' }}")
    };
    for (config, flags) in [
        ("listen = '127.0.0.2:8700'", &[][..]),
        ("listen = '[::1]:8700'", &[]),
        ("listen = '0.0.0.0:8700'", &["--allow-plain-http"]),
        ("listen = '0.0.0.0:8700'\nallow_plain_http = true", &[]),
        (&tls("cert.pem", "key.pem"), &[]),
    ] {
        assert_eq!(check_config(&folder, config, flags).status, 0, "{config}");
    }
    for (config, cause) in [
        ("listen = '8700'", "must be HOST:PORT"),
        (&tls("none.pem", "key.pem"), "cannot read the certificate none.pem"),
        (&tls("key.pem", "key.pem"), "holds no certificate"),
        (&tls("cert.pem", "cert.pem"), "private key"),
        (&tls("cert.pem", "other.key"), "cannot use cert.pem with the key other.key"),
    ] {
        check_config(&folder, config, &[]).assert_failed(2, cause);
    }
}

#[test]
fn nothing_listens_on_tcp_unless_it_is_asked_to() {
    let tcp_sockets = |daemon: &Daemon| {
        let open: Vec<_> = fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
            .unwrap()
            .filter_map(|it| it.ok()?.path().read_link().ok())
            .collect();
        let tables =
            ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat();
        let inodes = tables.lines().filter_map(|line| line.split_whitespace().nth(9));
        inodes.filter(|inode| open.contains(&format!("socket:[{inode}]").into())).count()
    };
    assert_eq!([tcp_sockets(&Daemon::start()), tcp_sockets(&Networked::start("").bank.daemon)], [0, 1]);
}

#[test]
fn a_wrong_way_to_name_the_daemon_gets_a_hint_that_shows_no_token() {
    let folder = Folder::new();
    check_config(&folder, "", &["--socket", "127.0.0.1:80"]).assert_failed(2, "--listen HOST:PORT");
    for (arguments, status, cause) in [
        ("--socket 127.0.0.1:80", 2, "--url http://HOST:PORT"),
        ("--socket http://x:secret@127.0.0.1", 2, "--url http://HOST:PORT"),
        ("--url x:secret@127.0.0.1:1", 2, "must look like https://HOST:PORT"),
        ("--url http://127.0.0.1:1", 2, "needs a token"),
        ("--url http://127.0.0.1:1 --token-file none", 2, "cannot read the token in none"),
        ("--url http://127.0.0.1:1 --local", 2, "not both"),
        ("--token-file none", 2, "need --url"),
    ] {
        let said = Said::by(judgectl(arguments.split(' ')).arg("whoami").current_dir(folder.path()));
        said.assert_failed(status, cause);
        assert!(!said.stderr.contains("secret"), "{said:?}");
    }
    let judge = Networked::start("");
    let url = judge.url().replace("://", &format!("://x:{}@", judge.add_token("a", "submit")));
    let through_variable = || Said::by(judgectl(["whoami"]).env("JUDGED_URL", &url));
    assert_eq!(through_variable().stdout, "token a holds submit\n0 B of the disk quota of 512 MiB is used\n");
    let address = judge.url();
    drop(judge);
    through_variable().assert_failed(3, &format!("no daemon answers at {address}: "));
}

#[test]
fn a_run_whose_client_has_gone_is_cancelled_unless_it_has_a_key() {
    let judge = Networked::start("");
    let (token, slow) =
        (bearer(&judge.add_token("a", "submit")), json!({"source": source("sleep 100"), "limits": {"wall": "20s"}}));
    let clients = ["", "Idempotency-Key: k\r\n"]
        .map(|key| judge.begin_http(&format!("{token}{key}"), "POST /v1/executions", "*/*", &slow));
    eventually("both runs to start", || (judge.bank.json("queue")["running"] == 2).then_some(()));
    drop(clients);
    let ended = eventually("a run to end", || Some(judge.bank.json("runs")).filter(|it| it["runs"][0].is_object()));
    assert_has(&ended, json!({"runs": [{"verdict": "JE"}]}));
    let left = judge.bank.json("queue");
    assert_has(&left, json!({"runs": [{"state": "running", "principal": "token:a"}]}));
    assert_has(&judge.bank.json(&format!("cancel {}", id(&left["runs"][0], "run"))), json!({"verdict": "JE"}));
}

#[test]
fn cors_is_off_unless_the_origin_is_listed() {
    let preflight = |judge: &Networked, origin: &str| {
        let headers = format!("Origin: {origin}\r\nAccess-Control-Request-Method: POST\r\n");
        judge.http(&headers, "OPTIONS /v1/runs", "").head
    };
    assert!(!preflight(&Networked::start(""), "https://a.example").contains("access-control-"));
    let judge = Networked::start("cors_origins = ['https://a.example']");
    let (allowed, granted) = (preflight(&judge, "https://a.example"), "access-control-allow-origin: https://a.example");
    assert!(
        allowed.contains(granted) && allowed.contains("authorization") && !allowed.contains("credentials"),
        "{allowed}"
    );
    assert!(!preflight(&judge, "https://b.example").contains("access-control-allow-origin"));
    let refused = judge.http("Origin: https://a.example\r\n", "GET /v1/whoami", "");
    assert!(refused.status == 401 && refused.head.contains(granted), "{refused:?}");
}

#[test]
fn neither_strangers_nor_one_token_can_take_all_the_connections() {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit).unwrap();
    let judge = Networked::start("client_timeout = '1h'");
    let [greedy, other] = ["greedy", "other"].map(|name| bearer(&judge.add_token(name, "submit")));
    let keep_open = |_| {
        let mut connection = judge.connect();
        std::io::Write::write_all(&mut connection, format!("GET /v1/whoami HTTP/1.1\r\n{greedy}\r\n").as_bytes())
            .unwrap();
        let mut status = [0; 12];
        connection.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        connection
    };
    let held: Vec<_> = (0..2_048).map(keep_open).collect();
    let mut strangers: Vec<_> = (0..2_100).map(|_| judge.connect()).collect();

    assert_has(&judge.http(&greedy, "GET /v1/whoami", "").json(), json!({"code": "busy"}));
    assert_has(&judge.http(&other, "GET /v1/whoami", "").json(), json!({"principal": "token:other"}));
    assert_eq!(strangers[0].read(&mut [0]).unwrap(), 0, "the oldest stranger has been disconnected");
    drop(held);
    eventually("the token to be let in again", || {
        (judge.http(&greedy, "GET /v1/whoami", "").status == 200).then_some(())
    });
}
