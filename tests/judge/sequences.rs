//! Random sequences of edits, drafts, reviews, runs, accepts, rejudges, erasures and restarts, against a model that knows no digests.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::binding::toy_toolchain;
use crate::support::bank::{column, id};
use crate::support::{Daemon, Folder, assert_has, eventually};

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
    /// The run has the label of one of three students.
    Run {
        program: u8,
        student: u8,
    },
    Draft {
        answer: u8,
        cpu: u8,
    },
    RunDraft(u8),
    Preview,
    Publish,
    Discard,
    /// The stale runs of one student, or of all.
    Rejudge(Option<u8>),
    Erase(u8),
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

#[derive(Clone)]
struct Run {
    id: String,
    content: Content,
    student: u8,
    /// For a run on a draft: what that version held. Its toolchain is always 0.
    draft: Option<Content>,
    is_replaced: bool,
    is_stored: bool,
}

impl Run {
    /// Whether a job can choose the run.
    fn is_submission(&self) -> bool {
        self.is_stored && !self.is_replaced && self.draft.is_none()
    }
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
    /// Its `toolchain` is always 0.
    draft: Option<Content>,
    runs: Vec<Run>,
    /// What a listener to the events believes: the last id, and each run's state.
    heard: (String, BTreeMap<String, Value>),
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
        4 => (0..3u8, 0..3u8).prop_map(|(program, student)| Step::Run { program, student }),
        3 => (0..2u8, 0..2u8).prop_map(|(answer, cpu)| Step::Draft { answer, cpu }),
        2 => (0..3u8).prop_map(Step::RunDraft),
        1 => Just(Step::Preview),
        2 => Just(Step::Publish),
        1 => Just(Step::Discard),
        2 => prop::option::of(0..3u8).prop_map(Step::Rejudge),
        1 => (0..3u8).prop_map(Step::Erase),
        6 => (0..12u8, 0..2usize, 0..2usize).prop_map(|(result, review, run)| Step::Accept { result, review, run }),
        3 => (0..12u8, 0..3u8, name()).prop_map(|(result, program, name)| Step::Settle { result, program, name }),
        1 => any::<Index>().prop_map(Step::Again),
        1 => any::<Index>().prop_map(Step::Revoke),
        1 => Just(Step::Collect),
        1 => Just(Step::Restart),
    ];
    prop::collection::vec(step, 30..60)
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

    fn put(&self, to: Content, query: &str) {
        let problem = json!({
            "cases": [{"name": "1", "input": {"text": ""}, "answer": {"text": to.answer.to_string()}}],
            "limits": {"cpu": format!("{}s", 30 + to.cpu)},
            "solutions": {"example": {"text": format!("echo {}", to.program)}},
        });
        assert_eq!(self.daemon.http(&format!("PUT /v1/problems/{}{query}", self.problem), problem).status, 200);
    }

    fn edit(&mut self, to: Content) {
        self.put(to, "");
        self.make_current(to);
    }

    fn make_current(&mut self, to: Content) {
        self.draft.take_if(|draft| Content { toolchain: to.toolchain, ..*draft } == to);
        self.givers.extend((to != self.now || self.givers.is_empty()).then_some(Giver::Version));
        self.now = to;
        for review in self.reviews.iter_mut().filter(|review| review.content.program == to.program) {
            review.names.push("example");
        }
    }

    fn labels(&self, student: u8) -> Value {
        json!({"student": format!("{}-{student}", self.problem)})
    }

    fn run(&mut self, program: u8, student: u8, draft: Option<Content>) {
        let mut request = self.request(program);
        (request["labels"], request["draft"]) = (self.labels(student), draft.is_some().into());
        let content = Content { program, toolchain: self.now.toolchain, ..draft.unwrap_or(self.now) };
        let report = self.post("runs", request);
        assert_has(&report, json!({"verdict": verdict(content), "standing": {"state": "valid"}}));
        self.runs.push(Run { id: id(&report, "run"), content, student, draft, is_replaced: false, is_stored: true });
    }

    /// Returns what the run is compared with.
    fn target(&self, run: &Run) -> Content {
        let draft = self.draft.filter(|_| run.draft == self.draft);
        Content { program: run.content.program, toolchain: self.now.toolchain, ..draft.unwrap_or(self.now) }
    }

    /// Runs a job to its end, and checks that it flips exactly the `chosen` runs whose verdicts differ on their targets.
    fn job(&mut self, request: Value, chosen: &[(usize, Content)]) {
        let route = format!("GET /v1/jobs/{}", id(&self.post("jobs", request), "job"));
        let job =
            eventually("the job", || Some(self.daemon.http(&route, "").json()).filter(|it| it["state"] != "running"));
        assert_has(&job, json!({"state": "done", "total": chosen.len(), "rejudged": chosen.len()}));
        let flips = chosen.iter().filter(|(index, to)| verdict(self.runs[*index].content) != verdict(*to));
        let flips: BTreeSet<_> = flips.map(|(index, _)| self.runs[*index].id.clone()).collect();
        let listed = self.daemon.http(&format!("{route}/runs"), "").json();
        assert_eq!(BTreeSet::from_iter(column(listed["runs"].as_array().unwrap(), "/run")), flips);
        self.seen.extend((!flips.is_empty()).then(|| format!("flipped, preview {}", !job["preview"].is_null())));
    }

    fn rejudge(&mut self, student: Option<u8>) {
        let is_chosen = |run: &Run| run.is_submission() && student.is_none_or(|it| it == run.student);
        let targets =
            self.runs.iter().enumerate().filter(|(_, run)| is_chosen(run)).map(|(at, run)| (at, self.target(run)));
        let chosen: Vec<_> = targets.filter(|(at, to)| self.runs[*at].content != *to).collect();
        let labels = student.map_or(json!({}), |student| self.labels(student));
        self.job(json!({"filter": {"problem": self.problem, "labels": labels}}), &chosen);
        for (index, content) in chosen {
            let old = self.runs[index].clone();
            let id = id(&self.daemon.http(&format!("GET /v1/runs/{}", old.id), "").json(), "replaced_by");
            self.runs[index].is_replaced = true;
            self.runs.push(Run { id, content, ..old });
        }
    }

    fn erase(&mut self, student: u8) {
        let (mut erased, mut refused) = (0, 0);
        for (index, run) in self.runs.iter_mut().enumerate().filter(|(_, run)| run.is_stored && run.student == student)
        {
            let results = self.results.values().filter(|&&(_, kept)| kept == index).count();
            run.is_stored = results > 0;
            (erased, refused) = (erased + usize::from(results == 0), refused + results);
        }
        let reply = self.post("erase", json!({"labels": self.labels(student)}));
        assert_has(&reply, json!({"erased": erased, "refused": vec![json!({}); refused]}));
        self.seen.extend(
            [("erased", erased), ("not erased", refused)].iter().filter(|it| it.1 > 0).map(|it| it.0.to_owned()),
        );
    }

    /// Compares the listing, the search by state and the stream of events with the model.
    fn compare_runs(&mut self) {
        let request = format!("GET /v1/events?follow=false HTTP/1.0\r\nLast-Event-ID: {}\r\n\r\n", self.heard.0);
        for (field, value) in self.daemon.send(request.as_bytes()).body.lines().filter_map(|line| line.split_once(": "))
        {
            if field == "id" {
                self.heard.0 = value.to_owned();
            } else if field == "data" && value != "null" {
                let run: Value = serde_json::from_str(value).unwrap();
                self.heard.1.insert(id(&run, "run"), run["standing"]["state"].clone());
            }
        }
        let mut listed = BTreeMap::new();
        for state in ["valid", "stale"] {
            let page =
                self.daemon.http(&format!("GET /v1/runs?problem={}&state={state}&limit=1000", self.problem), "").json();
            listed.extend(page["runs"].as_array().unwrap().iter().map(|run| (id(run, "run"), run.clone())));
        }
        assert_eq!(listed.len(), self.runs.iter().filter(|run| run.is_stored).count());
        for run in self.runs.iter().filter(|run| run.is_stored) {
            let reasons = differences(run.content, self.target(run));
            let (state, shown) = (if reasons.is_empty() { "valid" } else { "stale" }, &listed[&run.id]);
            let standing = json!({"state": state, "reasons": reasons});
            assert_has(
                shown,
                json!({"standing": standing, "verdict": verdict(run.content), "labels": self.labels(run.student)}),
            );
            assert_eq!((shown["replaced_by"].is_string(), &self.heard.1[&run.id]), (run.is_replaced, &json!(state)));
            // The promise itself: a submission is valid only if it ran on what the problem holds now.
            if shown["standing"]["state"] == "valid" && shown["draft"] != true {
                assert_eq!(Content { program: run.content.program, ..self.now }, run.content);
            }
            self.seen.insert(format!("{state} run, draft {}", run.draft.is_some()));
            self.seen.extend(reasons.iter().map(|reason| format!("run {reason}")));
        }
    }

    fn accept(&mut self, result: u8, review: usize, run: usize) {
        let (confirmed, Run { id: run_id, content: ran, is_stored, .. }) = (&self.reviews[review], &self.runs[run]);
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
            Step::Run { program, student } => self.run(program, student, None),
            Step::Draft { answer, cpu } => {
                let to = Content { answer, cpu, ..self.now };
                self.put(to, "?draft=true");
                self.draft = (to != self.now).then_some(Content { toolchain: 0, ..to }).or(self.draft);
            }
            Step::RunDraft(_) | Step::Preview | Step::Publish | Step::Discard if self.draft.is_none() => {}
            Step::RunDraft(program) => self.run(program, 0, self.draft),
            Step::Preview => {
                let runs = self.runs.iter().enumerate().filter(|(_, it)| it.is_submission());
                let on_draft =
                    |(at, run): (usize, &Run)| (at, Content { program: run.content.program, ..self.draft.unwrap() });
                let chosen: Vec<_> = runs.map(on_draft).collect();
                self.job(json!({"filter": {"problem": self.problem}, "preview": true}), &chosen);
            }
            Step::Publish => {
                assert_has(
                    &self.post(&format!("problems/{}/publish", self.problem), json!({})),
                    json!({"published": true}),
                );
                self.make_current(Content { toolchain: self.now.toolchain, ..self.draft.unwrap() });
            }
            Step::Discard => {
                assert_has(
                    &self.post(&format!("problems/{}/discard", self.problem), json!({})),
                    json!({"draft": null}),
                );
                self.draft = None;
            }
            Step::Rejudge(student) => self.rejudge(student),
            Step::Erase(student) => self.erase(student),
            Step::Accept { result, review, run } => {
                if let Some((review, run)) =
                    self.reviews.len().checked_sub(review + 1).zip(self.runs.len().checked_sub(run + 1))
                {
                    self.accept(result, review, run);
                }
            }
            Step::Settle { result, program, name } => {
                for step in [
                    Step::Review { program, name },
                    Step::Run { program, student: result % 3 },
                    Step::Accept { result, review: 0, run: 0 },
                ] {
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
                    run.is_stored = self.results.values().any(|&(_, kept)| kept == index);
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
            let (review, ran) = (&self.reviews[review], self.runs[run].content);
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
fn no_result_or_run_is_ever_valid_for_content_that_it_did_not_run_on() {
    let (home, config) = toy_toolchain();
    let shared = RefCell::new((Daemon::with_config(config), BTreeSet::new(), 0));
    let config = Config {
        cases: 20,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&steps(), |steps| {
        let (daemon, seen, count) = &mut *shared.borrow_mut();
        *count += 1;
        let (problem, now) = (format!("p{count}"), Content { program: 0, answer: 0, cpu: 0, toolchain: 0 });
        let (givers, reviews, runs, results, draft) = Default::default();
        let heard = (String::new(), BTreeMap::new());
        let mut world = World { daemon, home: &home, seen, problem, now, givers, reviews, runs, results, draft, heard };
        for step in [Step::Answer(0), Step::Toolchain(0)].into_iter().chain(steps) {
            world.take(step);
            world.compare();
            world.compare_runs();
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
    let of_runs = ["run oracle_changed", "run environment_changed", "erased", "not erased"].map(String::from);
    let of_drafts = [true, false]
        .map(|it| ["valid run, draft", "stale run, draft", "flipped, preview"].map(|what| format!("{what} {it}")));
    let each = each.chain(of_runs).chain(of_drafts.into_iter().flatten());
    assert_eq!(each.chain(others.map(String::from)).filter(|it| !seen.contains(it)).collect::<Vec<_>>(), [""; 0]);
}
