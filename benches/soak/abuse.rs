//! A principal that takes all that it can get, and a bystander who measures how long that makes others wait.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::Connection;

/// Returns the content's digest, and the status of the reply.
pub fn upload(connection: &mut Connection, content: &[u8]) -> (String, u16) {
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(content)));
    let (status, ..) = connection.send(&format!("PUT /v1/blobs/{digest}"), "", content);
    (digest, status)
}

/// Fills the slots, the queue and its quota, leaves large requests unfinished, and asks for what it may not have.
/// Returns how often each kind of request got each status.
pub fn abuse(
    connect: &impl Fn() -> Connection,
    programs: &[u8],
    is_over: &impl Fn() -> bool,
) -> BTreeMap<String, usize> {
    let (mut connection, mut statuses, mut unfinished) = (connect(), BTreeMap::new(), Vec::new());
    let (digest, mut filler) = (upload(&mut connection, programs).0, vec![b' '; 4 << 20]);
    for round in (0u64..).take_while(|_| !is_over()) {
        let mut count = |kind: &str, status: u16| *statuses.entry(format!("{kind} {status}")).or_default() += 1;
        for number in 0..4 {
            let source = json!({"name": "sleeps.bin", "content": {"digest": digest}});
            let share = (round * 4 + number).to_string();
            let sleeper = json!({"source": source, "problem": "ok", "share": share, "detach": true});
            count("run", connection.send("POST /v1/runs", "", sleeper.to_string().as_bytes()).0);
            count("backup", connection.send("GET /v1/backup", "", b"").0);
        }
        filler[..8].copy_from_slice(&round.to_ne_bytes());
        count("upload", upload(&mut connection, &filler).1);

        let mut stalled = connect();
        let head = format!("POST /v1/runs HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n", stalled.authorization, 63 << 20);
        [head.as_bytes(), &filler].into_iter().try_for_each(|part| stalled.stream.get_mut().write_all(part)).unwrap();
        unfinished.insert(0, stalled);
        unfinished.truncate(12);
        std::thread::sleep(Duration::from_millis(250));
    }
    statuses
}

/// Submits one case twice a second. Returns how much longer than its case each run took.
pub fn measure_delays(mut connection: Connection, programs: &[u8], is_over: &impl Fn() -> bool) -> Vec<Duration> {
    let source = json!({"name": "passes.bin", "content": {"digest": upload(&mut connection, programs).0}});
    let case = json!({"name": "1", "input": {"text": "in\n"}, "answer": {"text": "ok\n"}});
    let mut delays = Vec::new();
    while !is_over() {
        let (report, time) =
            connection.timed("POST /v1/runs", &json!({"source": source, "problem": {"cases": [case]}}));
        assert_eq!(report["verdict"], "AC");
        delays
            .push(time.saturating_sub(Duration::from_secs_f64(report["cases"][0]["wall_ms"].as_f64().unwrap() / 1e3)));
        std::thread::sleep(Duration::from_millis(500));
    }
    delays
}
