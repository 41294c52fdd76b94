//! Random sequences of edits, reviews, runs, accepts and restarts, against a model that knows no digests.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::binding::toy_toolchain;
use crate::support::bank::id;
use crate::support::{Daemon, Folder, assert_has};

/// A program prints its number, and passes if that is the answer.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Content {
    program: u8,
    answer: u8,
    cpu: u8,
    toolchain: u8,
}

#[derive(Debug, Clone)]
enum Step {
    Answer(u8),
    Cpu(u8),
    Example(u8),
    Toolchain(u8),
    Review {
        program: u8,
        name: Option<&'static str>,
    },
    Run(u8),
    /// Counted from the newest, since old ones seldom match.
    Accept {
        result: u8,
        review: usize,
        run: usize,
    },
    /// A review, a run and an accept of one program.
    Settle {
        result: u8,
        program: u8,
        name: Option<&'static str>,
    },
    /// The request that gave a result, once more.
    Again(Index),
    Revoke(Index),
    Collect,
    Restart,
}

struct Review {
    id: String,
    content: Content,
    names: Vec<&'static str>,
    revoked: bool,
}

/// What gave names their content, oldest first.
enum Giver {
    Version,
    Review(usize),
}

struct World<'a> {
    daemon: &'a mut Daemon,
    home: &'a Folder,
    seen: &'a mut BTreeSet<String>,
    problem: String,
    /// Its `program` is the example solution.
    now: Content,
    givers: Vec<Giver>,
    reviews: Vec<Review>,
    /// With whether it is still stored.
    runs: Vec<(String, Content, bool)>,
    results: BTreeMap<u8, (usize, usize)>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let name = || prop::sample::select(&[None, None, Some("mine"), Some("example")][..]);
    let step = prop_oneof![
        2 => (0..2u8).prop_map(Step::Answer),
        2 => (0..2u8).prop_map(Step::Cpu),
        2 => (0..3u8).prop_map(Step::Example),
        1 => (0..2u8).prop_map(Step::Toolchain),
        2 => (0..3u8, name()).prop_map(|(program, name)| Step::Review { program, name }),
        2 => (0..3u8).prop_map(Step::Run),
        6 => (0..12u8, 0..2usize, 0..2usize).prop_map(|(result, review, run)| Step::Accept { result, review, run }),
        3 => (0..12u8, 0..3u8, name()).prop_map(|(result, program, name)| Step::Settle { result, program, name }),
        1 => any::<Index>().prop_map(Step::Again),
        1 => any::<Index>().prop_map(Step::Revoke),
        1 => Just(Step::Collect),
        1 => Just(Step::Restart),
    ];
    prop::collection::vec(step, 20..50)
}

fn differences(a: Content, b: Content) -> Vec<&'static str> {
    [
        (a.program != b.program, "candidate_changed"),
        (a.answer != b.answer, "oracle_changed"),
        ((a.cpu, a.toolchain) != (b.cpu, b.toolchain), "environment_changed"),
    ]
    .into_iter()
    .filter_map(|(differs, reason)| differs.then_some(reason))
    .collect()
}

fn verdict(content: Content) -> &'static str {
    if content.program == content.answer { "AC" } else { "WA" }
}

impl World<'_> {
    fn holds(&self, name: &str) -> Option<u8> {
        self.givers.iter().rev().find_map(|giver| match giver {
            Giver::Version => (name == "example").then_some(self.now.program),
            Giver::Review(index) => {
                let review = &self.reviews[*index];
                (!review.revoked && review.names.contains(&name)).then_some(review.content.program)
            }
        })
    }

    fn staleness(&self, review: &Review) -> Vec<&'static str> {
        let own = review.content.program;
        let program = review.names.iter().filter_map(|name| self.holds(name)).find(|&held| held != own).unwrap_or(own);
        let mut reasons = differences(review.content, Content { program, ..self.now });
        reasons.extend(review.revoked.then_some("review_revoked"));
        reasons
    }

    fn post(&self, route: &str, body: Value) -> Value {
        self.daemon.http(&format!("POST /v1/{route}"), body).json()
    }

    fn request(&self, program: u8) -> Value {
        json!({"problem": self.problem, "source": {"name": "a.toy", "content": {"text": format!("echo {program}")}}})
    }

    fn edit(&mut self, to: Content) {
        let problem = json!({
            "cases": [{"name": "1", "input": {"text": ""}, "answer": {"text": to.answer.to_string()}}],
            "limits": {"cpu": format!("{}s", 30 + to.cpu)},
            "solutions": {"example": {"text": format!("echo {}", to.program)}},
        });
        assert_eq!(self.daemon.http(&format!("PUT /v1/problems/{}", self.problem), problem).status, 200);
        self.givers.extend((to != self.now || self.givers.is_empty()).then_some(Giver::Version));
        self.now = to;
        for review in self.reviews.iter_mut().filter(|review| review.content.program == to.program) {
            review.names.push("example");
        }
    }

    fn accept(&mut self, result: u8, review: usize, run: usize) {
        let (confirmed, (run_id, ran, is_stored)) = (&self.reviews[review], &self.runs[run]);
        let revoked = Vec::from_iter(confirmed.revoked.then_some("review_revoked"));
        let (outcome, reasons) = match self.results.get(&result) {
            Some(&kept) if kept == (review, run) => ("duplicate", self.staleness(confirmed)),
            Some(_) => ("refused", vec!["result_conflict"]),
            None if !is_stored => ("refused", [vec!["unknown_run"], revoked].concat()),
            None if confirmed.content != *ran => ("refused", [differences(confirmed.content, *ran), revoked].concat()),
            None if self.staleness(confirmed).is_empty() => ("accepted", Vec::new()),
            None => ("refused", self.staleness(confirmed)),
        };
        let claim = json!({"result": format!("{}-{result}", self.problem), "review": confirmed.id, "run": run_id});
        assert_has(&self.post("accept", claim), json!({"outcome": outcome, "reasons": reasons}));
        self.seen.extend(reasons.iter().map(|reason| format!("{outcome} {reason}")));
        if outcome == "accepted" {
            self.results.insert(result, (review, run));
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Answer(answer) => self.edit(Content { answer, ..self.now }),
            Step::Cpu(cpu) => self.edit(Content { cpu, ..self.now }),
            Step::Example(program) => self.edit(Content { program, ..self.now }),
            Step::Toolchain(toolchain) => {
                self.home.write("lib/word", toolchain.to_string());
                self.now.toolchain = toolchain;
            }
            Step::Review { program, name } => {
                let mut request = self.request(program);
                request["name"] = json!(name);
                let names = name.into_iter().chain((program == self.now.program).then_some("example")).collect();
                let (id, content) = (id(&self.post("reviews", request), "review"), Content { program, ..self.now });
                self.givers.push(Giver::Review(self.reviews.len()));
                self.reviews.push(Review { id, content, names, revoked: false });
            }
            Step::Run(program) => {
                let run = id(&self.post("runs", self.request(program)), "run");
                self.runs.push((run, Content { program, ..self.now }, true));
            }
            Step::Accept { result, review, run } => {
                if let Some((review, run)) =
                    self.reviews.len().checked_sub(review + 1).zip(self.runs.len().checked_sub(run + 1))
                {
                    self.accept(result, review, run);
                }
            }
            Step::Settle { result, program, name } => {
                for step in
                    [Step::Review { program, name }, Step::Run(program), Step::Accept { result, review: 0, run: 0 }]
                {
                    self.take(step);
                }
            }
            Step::Again(_) if self.results.is_empty() => {}
            Step::Again(index) => {
                let (&result, &(review, run)) = self.results.iter().nth(index.index(self.results.len())).unwrap();
                self.accept(result, review, run);
            }
            Step::Revoke(_) if self.reviews.is_empty() => {}
            Step::Revoke(index) => {
                let index = index.index(self.reviews.len());
                self.post(&format!("reviews/{}/revoke", self.reviews[index].id), json!({}));
                self.reviews[index].revoked = true;
            }
            Step::Collect => {
                self.post("gc", json!({"older_than": "0s"}));
                for (index, run) in self.runs.iter_mut().enumerate() {
                    run.2 = self.results.values().any(|&(_, kept)| kept == index);
                }
            }
            Step::Restart => self.daemon.restart(),
        }
    }

    fn compare(&mut self) {
        let status = self.daemon.http(&format!("GET /v1/results?problem={}", self.problem), "").json();
        let standings = status["results"].as_array().unwrap();
        assert_eq!(standings.len(), self.results.len());
        for (result, &(review, run)) in &self.results {
            let standing = standings.iter().find(|it| it["result"] == format!("{}-{result}", self.problem)).unwrap();
            let (review, ran) = (&self.reviews[review], self.runs[run].1);
            // The promise itself, apart from how the model finds its reasons.
            if standing["state"] == "valid" {
                assert_eq!(Content { program: ran.program, ..self.now }, ran);
                assert!(review.names.iter().all(|name| self.holds(name) == Some(ran.program)));
            }
            let reasons = self.staleness(review);
            let state = if reasons.is_empty() { "valid" } else { "stale" };
            assert_has(standing, json!({"state": state, "reasons": reasons, "verdict": verdict(ran)}));
            self.seen.extend(
                reasons.iter().map(|reason| format!("stale {reason}")).chain([format!("{state} {}", verdict(ran))]),
            );
        }
    }
}

#[test]
fn no_result_is_ever_valid_for_content_that_it_did_not_run_on() {
    let (home, config) = toy_toolchain();
    let shared = RefCell::new((Daemon::with_config(config), BTreeSet::new(), 0));
    let config = Config {
        cases: 24,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&steps(), |steps| {
        let (daemon, seen, count) = &mut *shared.borrow_mut();
        *count += 1;
        let (problem, now) = (format!("p{count}"), Content { program: 0, answer: 0, cpu: 0, toolchain: 0 });
        let (givers, reviews, runs, results) = Default::default();
        let mut world = World { daemon, home: &home, seen, problem, now, givers, reviews, runs, results };
        for step in [Step::Answer(0), Step::Toolchain(0)].into_iter().chain(steps) {
            world.take(step);
            world.compare();
        }
        assert_has(&world.post("check", json!(null)), json!({"faults": []}));
        Ok(())
    });
    outcome.unwrap();

    // The sequences have to have reached all of these, or they would show nothing.
    let seen = &shared.borrow().1;
    let moves = ["candidate_changed", "oracle_changed", "environment_changed", "review_revoked"];
    let each = moves.iter().flat_map(|reason| [format!("refused {reason}"), format!("stale {reason}")]);
    let others = ["valid AC", "valid WA", "refused result_conflict", "refused unknown_run", "duplicate oracle_changed"];
    assert_eq!(each.chain(others.map(String::from)).filter(|it| !seen.contains(it)).collect::<Vec<_>>(), [""; 0]);
}
