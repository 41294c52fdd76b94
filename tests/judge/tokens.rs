//! Tokens: who gets in with one, what it may do, and what is recorded about it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::process::Command;

use serde_json::json;
use walkdir::WalkDir;

use crate::support::bank::{RIGHT, id, source};
use crate::support::network::{Networked, bearer};
use crate::support::{ABSENT, Said, assert_has, eventually};

const ROLES: [&str; 6] = ["submit", "backend", "author", "review", "accept", "admin"];

/// Reads the table of routes in the docs: for each route, the text of its column "who".
fn documented_access() -> BTreeMap<&'static str, &'static str> {
    let rows =
        include_str!("../../docs/protocol.md").lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` | "));
    rows.filter(|(route, _)| route.contains(" /v1/"))
        .map(|(route, rest)| (route, rest.split(" | ").next().unwrap()))
        .collect()
}

#[test]
fn every_route_lets_in_exactly_the_callers_that_the_docs_name() {
    let (judge, documented) = (Networked::start(""), documented_access());
    let tokens = ROLES.map(|role| bearer(&judge.add_token(role, role)));
    let mut routes = 0;
    for (route, methods) in judge.http("", "GET /v1/openapi.json", "").json()["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let who = documented[&*format!("{method} {route}")];
            let status = |headers: &str| {
                let query = if route == "/v1/events" { "?follow=false" } else { "" };
                judge.http(headers, &format!("{method} {}{query}", route.replace(['{', '}'], "")), "{}").status
            };
            for stranger in ["", &bearer("judged_0")] {
                assert_eq!(status(stranger), if who == "anyone" { 200 } else { 401 }, "{method} {route}");
            }
            // The doctor takes seconds, so only one role tries it.
            for (role, token) in ROLES.iter().zip(&tokens).take(if route == "/v1/doctor" { 1 } else { ROLES.len() }) {
                let may =
                    *role == "admin" || ["anyone", "any role"].contains(&who) || who.split(", ").any(|it| it == *role);
                let status = status(token);
                assert!(status != 401 && (status != 403) == may, "{role} got {status} from {method} {route}");
            }
            routes += 1;
        }
    }
    assert_eq!(routes, documented.len());
}

#[test]
fn a_request_with_no_valid_token_is_refused_before_its_body_and_writes_nothing() {
    let judge = Networked::start("");
    let (token, history) = (judge.add_token("a", "admin"), judge.bank.json("history"));
    let state = judge.bank.daemon.state();
    let written = || ["judged.db", "judged.db-wal"].map(|name| fs::read(state.join(name)).unwrap());
    let (before, last_changed) =
        (written(), format!("{}{}", &token[..token.len() - 1], if token.ends_with('0') { 1 } else { 0 }));
    for header in [
        "",
        "Authorization: Bearer\r\n",
        "Authorization: Basic ?\r\n",
        &format!("Authorization: {token}\r\n"),
        &bearer(&last_changed),
    ] {
        // The body never comes, so a daemon that waited for it would not answer.
        let reply = judge.send(&format!("POST /v1/runs HTTP/1.1\r\n{header}Content-Length: 1000000\r\n\r\n"));
        assert_has(&reply.json(), json!({"status": 401, "code": "unauthorized"}));
        assert!(reply.head.contains("www-authenticate: bearer"), "{reply:?}");
    }
    assert!(written() == before);
    assert_eq!(judge.bank.json("history"), history);
}

#[test]
fn a_token_is_shown_once_outlasts_a_restart_and_is_never_stored_or_logged() {
    let mut judge = Networked::start("");
    let added = judge.bank.ctl("token add backend --roles submit,author");
    let token = added.stdout.trim();
    judge.bank.ctl("token add backend --roles admin").assert_failed(2, "already named \"backend\"");
    assert_eq!(judge.ctl(token, &format!("run sum {}", judge.bank.file(RIGHT))).status, 0);
    judge.ctl(token, "token list").assert_failed(2, "needs the role admin, but token backend holds submit, author");
    let listed = judge.bank.json("token list");
    let wanted =
        json!({"name": "backend", "roles": ["submit", "author"], "active": true, "expires": null, "token": ABSENT});
    assert_has(&listed, json!({"tokens": [wanted]}));

    let secret = &token[token.len() - 32..];
    let files = WalkDir::new(judge.bank.daemon.state()).into_iter().flatten().filter(|it| it.file_type().is_file());
    let stored =
        files.filter_map(|it| fs::read(it.path()).ok()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for text in stored.chain([judge.bank.daemon.log(), listed.to_string(), judge.bank.json("history").to_string()]) {
        assert!(!text.contains(secret));
    }
    assert!(judge.bank.daemon.log().contains(r#"principal="token:backend""#));

    judge.bank.daemon.restart();
    let whoami = json!({"principal": "token:backend", "uid": null, "roles": ["submit", "author"]});
    assert_has(&judge.ctl(token, "--json whoami").json(), whoami.clone());
    let url = judge.url().replace("://", &format!("://x:{token}@")) + "/v1/whoami";
    assert_has(&Said::by(Command::new("curl").args(["-s", "--noproxy", "*", &url])).json(), whoami.clone());
    let on_socket = format!("GET /v1/whoami HTTP/1.1\r\nConnection: close\r\n{}\r\n", bearer(token));
    assert_has(&judge.bank.daemon.send(on_socket.as_bytes()).json(), whoami);
    assert_has(&judge.bank.json("check"), json!({"faults": []}));
}

#[test]
fn revoking_a_token_ends_its_open_requests_and_its_name_can_be_used_again() {
    let judge = Networked::start("");
    let old = judge.add_token("a", "submit");
    let slow = json!({"source": source("sleep 100"), "limits": {"wall": "20s"}});
    let waiting = ["*/*", "application/x-ndjson"]
        .map(|accept| judge.begin_http(&bearer(&old), "POST /v1/executions", accept, &slow));
    eventually("both runs to start", || (judge.bank.json("queue")["running"] == 2).then_some(()));

    assert_has(
        &judge.bank.json("token revoke a"),
        json!({"active": false, "revoked": {"uid": nix::unistd::geteuid().as_raw()}}),
    );
    judge.ctl(&old, "whoami").assert_failed(2, "has been revoked");
    let [plain, streamed] = waiting.map(|mut connection| {
        let mut reply = String::new();
        connection.read_to_string(&mut reply).ok();
        reply
    });
    assert!(plain.starts_with("HTTP/1.1 401"), "{plain}");
    assert!(!streamed.contains("finished") && !streamed.ends_with("0\r\n\r\n"), "{streamed}");

    let new = judge.add_token("a", "submit");
    judge.ctl(&old, "whoami").assert_failed(2, "has been revoked");
    let runs = eventually("both runs to end", || {
        Some(judge.ctl(&new, "--json runs").json()).filter(|it| it["runs"][1].is_object())
    });
    assert_has(&runs, json!({"runs": vec![json!({"verdict": "JE", "principal": "token:a"}); 2]}));
    let events = ["token_added", "token_revoked", "token_added"].map(|event| json!({"event": event, "token": "a"}));
    assert_has(&judge.bank.json("history --after 1"), json!({"entries": events}));
}

#[test]
fn a_token_stops_working_when_it_expires() {
    let judge = Networked::start("");
    let [brief, lasting] = [("a", "1s"), ("b", "90d")].map(|(name, time)| {
        id(&judge.bank.json(&format!("token add {name} --roles submit --expires {time}")), "token")
    });
    eventually("the token to expire", || {
        (judge.http(&bearer(&brief), "GET /v1/whoami", "").status == 401).then_some(())
    });
    assert_eq!(judge.http(&bearer(&lasting), "GET /v1/whoami", "").status, 200);
    assert_has(
        &judge.bank.json("token list"),
        json!({"tokens": [{"active": false, "revoked": null}, {"active": true}]}),
    );
    for (request, status) in [
        (json!({"name": "c", "roles": []}), 422),
        (json!({"name": "a\n", "roles": ["submit"]}), 422),
        (json!({"name": "c", "roles": ["submit"], "expires_in": "0s"}), 422),
    ] {
        assert_eq!(judge.bank.daemon.http("POST /v1/tokens", &request).status, status, "{request}");
    }
    judge.bank.ctl("token revoke c").assert_failed(2, "there is no token named \"c\"");
}

#[test]
fn each_token_is_a_principal_with_its_own_runs_blobs_keys_and_budgets() {
    let judge = Networked::start("");
    // A token does not become a user by having that user's name.
    let [own, other, reviewer] =
        [("root", "submit"), ("0", "submit"), ("alice", "review")].map(|(name, roles)| judge.add_token(name, roles));
    let (file, budget) =
        (judge.bank.file(RIGHT), id(&judge.bank.json("budget open sum --attempts 3 --for token:root"), "budget"));
    let report = judge.ctl(&own, &format!("--json run sum {file} --key k --budget {budget}")).json();
    assert_has(&report, json!({"verdict": "AC", "cases": [{"withheld": true}, {"withheld": true}]}));
    assert_has(&judge.bank.json(&format!("budget show {budget}")), json!({"holder": "token:root", "left": 2}));

    let digest = format!("sha256:{}", crate::binding::sha256(RIGHT.as_bytes()));
    let missing =
        |token: &str| judge.http(&bearer(token), "POST /v1/missing-blobs", json!({"digests": [digest]})).json();
    assert_eq!([missing(&own), missing(&other)], [json!({"digests": []}), json!({"digests": [digest]})]);
    judge.ctl(&other, &format!("show {}", id(&report, "run"))).assert_failed(2, "another's run");
    judge.ctl(&other, &format!("run sum {file} --budget {budget}")).assert_failed(2, "another user's");
    assert_ne!(id(&judge.ctl(&other, &format!("--json run sum {file} --key k")).json(), "run"), id(&report, "run"));

    let review = judge.ctl(&reviewer, &format!("--json review sum {file}")).json();
    assert_has(&review, json!({"reviewed": {"principal": "token:alice", "uid": null, "user": "alice"}}));
    assert!(judge.bank.ctl("history").stdout.lines().last().unwrap().contains(" token alice "));
}
