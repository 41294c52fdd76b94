//! What judging costs, end to end, against the same work without the judge (docs/benchmarks.md).
//!
//! Arguments choose among the parts in `PARTS`.

mod baselines;
mod go_judge;
mod languages;
mod requests;
#[expect(dead_code, reason = "only the soak uses TCP")]
#[path = "../support/mod.rs"]
mod support;
mod table;

use std::fmt::Display;
use std::fs::read_to_string;
use std::process::ExitCode;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::baselines::{Workspace, source};
use self::support::{Connection, Daemon};
use self::table::Bound::{Faster, Within};
use self::table::{Table, by_turns, millis, percentile};

const CASES: usize = 1_000;
const REQUESTS: usize = 200;

type Part = fn(&mut Bench);

const PARTS: [(&str, Part); 15] = [
    ("cases", cases),
    ("request", one_request),
    ("c", requests::in_c),
    ("python", requests::in_python),
    ("numpy", requests::with_numpy),
    ("body", requests::beside_a_large_body),
    ("daemon", requests::daemons_time),
    ("compile", new_source),
    ("output", large_output),
    ("dialogue", dialogue),
    ("scale", scale),
    ("kill", overrun),
    ("go", languages::new_go_source),
    ("languages", languages::in_turn),
    ("packages", languages::packages),
];

struct Bench {
    workspace: Workspace,
    one_slot: Judge,
    two_slots: Judge,
    table: Table,
}

struct Judge {
    client: Connection,
    daemon: Daemon,
}

impl Judge {
    fn start(slots: usize) -> Self {
        Self::with_config(slots, "")
    }

    fn with_config(slots: usize, config: &str) -> Self {
        let daemon = Daemon::start(&format!("slots = {slots}\nclient_timeout = '1h'\n{config}"));
        Self { client: daemon.connect(), daemon }
    }

    fn upload(&mut self, content: &[u8]) -> String {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(content)));
        assert!(self.client.send(&format!("PUT /v1/blobs/{digest}"), "", content).0 < 300);
        digest
    }

    fn store(&mut self, name: &str, problem: Value) {
        self.client.call(&format!("PUT /v1/problems/{name}"), problem);
    }

    fn store_sums(&mut self, name: &str, count: usize) {
        let case = |case| {
            let (input, answer) = sum_case(case);
            json!({"name": case.to_string(), "input": {"text": input}, "answer": {"text": answer}})
        };
        self.store(name, json!({"cases": (0..count).map(case).collect::<Vec<_>>()}));
    }

    fn run(&mut self, problem: &str, (name, text): (&str, &str), limits: Value) -> (Value, f64) {
        let request =
            json!({"problem": problem, "source": {"name": name, "content": {"text": text}}, "limits": limits});
        let (report, time) = self.client.timed("POST /v1/runs", &request);
        (report, time.as_secs_f64() * 1e3)
    }

    /// The time of a run that has to pass, over its cases.
    fn per_case(&mut self, problem: &str, source: (&str, &str)) -> f64 {
        let (report, time) = self.pass(problem, source);
        time / report["passed"].as_f64().unwrap()
    }

    fn pass(&mut self, problem: &str, source: (&str, &str)) -> (Value, f64) {
        let (report, time) = self.run(problem, source, json!({"output": "128MiB"}));
        assert!(report["verdict"] == "AC" && report["passed"] == report["total"], "{report}");
        assert_eq!(report["isolation"], "namespaces");
        (report, time)
    }

    /// `key` is a line of its `status`.
    fn mib(&self, key: &str) -> f64 {
        mib(self.daemon.process.id(), "status", key)
    }

    /// With each shared page divided among those who map it.
    fn launchers_mib(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.daemon.process.id())).unwrap();
        let children = threads.flatten().filter_map(|thread| read_to_string(thread.path().join("children")).ok());
        children.collect::<String>().split_whitespace().map(|launcher| mib(launcher, "smaps_rollup", "Pss:")).sum()
    }
}

fn mib(pid: impl Display, file: &str, key: &str) -> f64 {
    let status = read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB")?.trim().parse::<f64>().ok());
    kib.unwrap() / 1024.0
}

fn sum_case(case: usize) -> (String, String) {
    (format!("{case} {}\n", case * 2), format!("{}\n", case * 3))
}

fn cases(Bench { workspace, one_slot, two_slots, table }: &mut Bench) {
    let (sum, bare, workspace) = (source("SUM"), workspace.bare(), &*workspace);
    one_slot.store_sums("sums", CASES);
    two_slots.store_sums("sums", CASES);
    let peers = workspace.peers();
    let mut of_peers: Vec<_> = peers.iter().map(|peer| move || peer.per_case(workspace, CASES, 1)).collect();
    let own: [&mut dyn FnMut() -> f64; 4] = [
        &mut || one_slot.per_case("sums", ("sum.c", &sum)),
        &mut || bare.per_case(workspace, CASES, 1),
        &mut || two_slots.per_case("sums", ("sum.c", &sum)),
        &mut || bare.per_case(workspace, CASES, 2),
    ];
    let times = by_turns(&mut own.into_iter().chain(of_peers.iter_mut().map(|peer| peer as _)).collect::<Vec<_>>());
    table.ratio("a case at 1 slot, against a bare loop", times[0], times[1], Within(2.5));
    table.ratio("a case at 2 slots, against two bare loops", times[2], times[3], Within(2.3));
    for (peer, time) in peers.iter().zip(&times[4..]) {
        table.ratio(&format!("a case at 1 slot, against {}", peer.name), times[0], *time, Faster(4.0));
    }
}

fn one_request(Bench { workspace, one_slot, table, .. }: &mut Bench) {
    one_slot.store_sums("sum", 1);
    let (sum, median) = (source("SUM"), |once: &mut dyn FnMut() -> f64| percentile((0..REQUESTS).map(|_| once()), 50));
    for peer in workspace.peers() {
        for (language, name) in [("C", "sum.c"), ("C++", "sum.cpp")] {
            let times = by_turns(&mut [&mut || median(&mut || one_slot.per_case("sum", (name, &sum))), &mut || {
                median(&mut || peer.once(workspace, 0))
            }]);
            table.ratio(&format!("a request in {language}, against {}", peer.name), times[0], times[1], Within(1.0));
        }
    }
}

fn new_source(Bench { workspace, one_slot, table, .. }: &mut Bench) {
    let text = |version: usize| {
        format!(
            "#include <bits/stdc++.h>\nusing namespace std;\nint main() {{\n  long long a, b;\n  cin >> a >> b;\n  \
             cout << (a < -{version} ? 0 : a + b) << endl;\n}}\n"
        )
    };
    one_slot.store_sums("twenty", 20);
    let (mut ours, mut theirs) = ((0..).map(text), (0..).map(text));
    let mut judged = || {
        let (report, time) = one_slot.pass("twenty", ("a.cpp", &ours.next().unwrap()));
        assert!(report["compile"].is_object() && report["compile"]["cached"] != true, "{report}");
        time
    };
    let times = by_turns(&mut [&mut judged, &mut || {
        workspace.write("a.cpp", theirs.next().unwrap());
        workspace.shell("g++ -O2 a.cpp -o a; for case in $(seq 0 19); do ./a <$case.in >out; cmp out $case.ans; done")
    }]);
    table.ratio("a new C++ source on 20 cases, against `g++ -O2` and a shell loop", times[0], times[1], Faster(4.0));
}

fn large_output(Bench { workspace, one_slot, table, .. }: &mut Bench) {
    let text: String = (0..100u64 << 16).map(|line| format!("{line:07} {:07}\n", line * 7 % 9_999_991)).collect();
    workspace.write("large.in", &text);
    workspace.write("large.ans", &text);
    workspace.shell("sync large.in large.ans");
    let content = json!({"digest": one_slot.upload(text.as_bytes())});
    one_slot.store("large", json!({"cases": [{"name": "1", "input": content, "answer": content}]}));
    let times = by_turns(&mut [&mut || one_slot.per_case("large", ("copy.c", &source("COPY"))), &mut || {
        let time = workspace.shell("./COPY <large.in >large.out; cmp large.out large.ans");
        std::fs::remove_file(workspace.path("large.out")).map(|()| time).unwrap()
    }]);
    table.ratio("100 MiB in and out, against a redirection and `cmp`", times[0], times[1], Within(1.3));
}

fn dialogue(Bench { workspace, one_slot, table, .. }: &mut Bench) {
    let interactor = json!({"files": {"ask.c": one_slot.upload(source("ASK").as_bytes())}, "convention": "kattis"});
    let case = json!({"name": "1", "input": {"text": ""}, "answer": {"text": ""}});
    let problem = json!({"cases": [case], "limits": {"cpu": "20s"}, "judging": {"interactor": interactor}});
    one_slot.store("dialogue", problem);
    let times = by_turns(&mut [&mut || one_slot.per_case("dialogue", ("reply.c", &source("REPLY"))), &mut || {
        workspace.dialogue()
    }]);
    table.ratio("100,000 round trips, against plain pipes", times[0], times[1], Within(1.3));
}

fn scale(Bench { two_slots, table, .. }: &mut Bench) {
    two_slots.store_sums("sums", CASES);
    two_slots.store_sums("many", CASES * 10);
    let judge = std::cell::RefCell::new(two_slots);
    let per_case = |problem| judge.borrow_mut().per_case(problem, ("sum.c", &source("SUM")));
    let times = by_turns(&mut [&mut || per_case("many"), &mut || per_case("sums")]);
    table.ratio("a case among 10,000, against one among 1,000", times[0], times[1], Within(1.1));
}

fn overrun(Bench { two_slots, table, .. }: &mut Bench) {
    two_slots.store_sums("loops", 300);
    let (report, _) = two_slots.run("loops", ("spin.c", &source("SPIN")), json!({"cpu": "100ms"}));
    assert_eq!(report["cases"].as_array().unwrap().len(), 300);
    let past = report["cases"].as_array().unwrap().iter().map(|case| {
        assert_eq!(case["evidence"]["killed_for"], "cpu_limit", "{case}");
        case["cpu_ms"].as_f64().unwrap() - 100.0
    });
    table.figure("a busy loop's CPU time past its limit, p99", percentile(past, 99), 20.0, "ms");
}

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|word| PARTS.iter().all(|(name, _)| name != word)) {
        eprintln!("{unknown:?} is none of {:?}", PARTS.map(|(name, _)| name));
        return ExitCode::from(2);
    }
    let findings =
        Judge::with_config(1, "builtin_languages = []").client.call("POST /v1/doctor", Value::Null).to_string();
    assert!(!findings.contains("get no cgroup"), "each case must pay for a cgroup, so run this as root: {findings}");
    let mut bench = Bench {
        workspace: Workspace::new(),
        one_slot: Judge::start(1),
        two_slots: Judge::start(2),
        table: Table::default(),
    };
    for case in 0..CASES {
        let (input, answer) = sum_case(case);
        bench.workspace.write(&format!("{case}.in"), input);
        bench.workspace.write(&format!("{case}.ans"), answer);
    }
    let (fresh, health) = (bench.two_slots.mib("VmRSS:"), bench.two_slots.client.call("GET /v1/health", Value::Null));
    println!(
        "Under {}:\n\n| work | judged | baseline | ratio | bound |\n|---|---|---|---|---|",
        health["enforcement"].as_str().unwrap()
    );
    let parts = PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name));
    let time = millis(|| parts.for_each(|(_, part)| part(&mut bench)));

    std::thread::sleep(std::time::Duration::from_secs(3));
    let Bench { one_slot, two_slots, table, .. } = &mut bench;
    let most = |key| one_slot.mib(key).max(two_slots.mib(key));
    table.figure("the daemon's memory, idle at its start", fresh, 20.0, "MiB");
    table.figure("the same, idle after all of the above", most("VmRSS:"), 20.0, "MiB");
    table.figure("the same, at its peak", most("VmHWM:"), 100.0, "MiB");
    println!("\nThe launchers of two slots hold {:.1} MiB more.", two_slots.launchers_mib());
    println!("{} missed, in {:.0} s", table.misses, time / 1e3);
    ExitCode::from(u8::from(table.misses > 0))
}
