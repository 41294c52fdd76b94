//! `judgectl console`.

use std::io::BufReader;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::{env, fs};

use serde_json::{Value, json};

use super::start;
use crate::support::bank::{LIMITS, id};
use crate::support::browser::Browser;
use crate::support::http::Response;
use crate::support::{Folder, Said, assert_has, eventually, exchange, judgectl};

/// A running `judgectl console`, which is killed when this is dropped.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    fn printed_json(&mut self) -> Value {
        let stdout = BufReader::new(self.0.stdout.take().unwrap());
        serde_json::Deserializer::from_reader(stdout).into_iter().next().unwrap().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn send(address: &str, line: &str, headers: &str) -> Response {
    let request = format!("{line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}\r\n");
    exchange(TcpStream::connect(address).unwrap(), request.as_bytes()).unwrap()
}

#[test]
#[ignore = "needs Chromium: scripts/test installs it and runs it"]
fn with_a_private_daemon_one_command_opens_the_console_as_the_calling_user() {
    let home = Folder::with(&[("judged.toml", "builtin_languages = ['bash']")]);
    let problem = Folder::with(&[("1.in", ""), ("1.ans", "ok\n"), ("submissions/accepted/a.sh", "echo ok\n")]);
    problem.write("problem.toml", LIMITS);
    let local = |words: &[&str]| {
        let flags = ["--local", "--state", &home.join("state"), "--config", &home.join("judged.toml")];
        let mut command = judgectl(flags.iter().chain(&["--enforcement", "watchdog"]).chain(words));
        command.env("XDG_CACHE_HOME", home.path());
        command
    };
    assert_eq!(Said::by(&mut local(&["problem", "add", "ok", problem.path(), "--draft"])).status, 0);
    home.write_executable("xdg-open", "#!/bin/sh\necho \"$1\" >\"$0.new\" && mv \"$0.new\" \"$0.url\"\n");
    let path = format!("{}:{}", home.path(), env::var("PATH").unwrap());
    let console = Running::start(local(&["console"]).env("DISPLAY", ":0").env("PATH", path));
    let browser = Browser::start();

    browser.open(eventually("a browser to be started", || fs::read_to_string(home.join("xdg-open.url")).ok()).trim());
    browser.assert_lacks(&["Sign out"]);
    browser.click("Review");
    browser.assert_shows(&["all of it is new"]);
    browser.click("Judge 1 solution");
    browser.await_end("accepted/a.sh AC");
    for step in ["Confirm", "Accept this run", "Publish version 1"] {
        browser.click(step);
    }
    browser.assert_shows(&["ok published"]);

    // The private daemon ends with the command, or else this would wait for it.
    drop(console);
    let accepted = json!({"uid": nix::unistd::geteuid().as_raw()});
    let status = Said::by(&mut local(&["--json", "status"])).json();
    assert_has(&status, json!({"results": [{"state": "valid", "accepted": accepted}]}));
}

#[test]
fn the_link_signs_in_one_browser_which_reaches_only_the_console() {
    let judge = start("");
    let mut console = Running::start(&mut judge.command(&judge.add_token("rita", "review"), "--json console"));
    let url = id(&console.printed_json(), "url");
    let (address, link) = url.strip_prefix("http://").and_then(|rest| Some(rest.split_at(rest.find('/')?))).unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{url}");
    send(address, "GET /console/inbox", "").assert_is(403, "not signed in");
    send(address, &format!("GET {link}0"), "").assert_is(403, "This link is wrong");

    let opened = send(address, &format!("GET {link}"), "");
    opened.assert_is(303, "httponly; samesite=lax");
    let cookie = opened.head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    let (forged, cookie) = (format!("Cookie: {cookie}0\r\n"), format!("Cookie: {cookie}\r\n"));
    send(address, &format!("GET {link}"), "").assert_is(403, "another browser has used it");
    send(address, &format!("GET {link}"), &cookie).assert_is(303, "location: /console");
    send(address, "GET /console/inbox", &forged).assert_is(403, "not signed in");
    send(address, "GET /console/inbox", &cookie).assert_is(200, "token rita");
    send(address, "GET /v1/whoami", &cookie).assert_is(303, "location: /console");
    send(address, "POST /console/problems/sum/rejudge", &format!("{cookie}Origin: http://other\r\n"))
        .assert_is(403, "");
    assert_eq!(judge.bank.json("job list")["jobs"], json!([]));
    judge.bank.json("token revoke rita");
    send(address, "GET /console/inbox", &cookie).assert_is(403, "has been revoked");
}

#[test]
fn the_command_says_why_it_cannot_start() {
    let (judge, taken) = (start(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    judge.bank.ctl(&format!("console --port {port}")).assert_failed(2, &format!("cannot listen on port {port}"));
    judge.ctl("judged_wrong", "console").assert_failed(2, "the token is wrong");
    Said::by(&mut judgectl(["--socket", "/no/socket", "console"])).assert_failed(3, "no daemon answers");
}
