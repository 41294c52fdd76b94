//! What toolchains cost: a prepared cache, many languages in turn, and large packages in an identity.

use std::cell::RefCell;
use std::time::Duration;

use crate::baselines::source;
use crate::table::Bound::Within;
use crate::table::{by_turns, percentile};
use crate::{Bench, Judge, REQUESTS};

const LANGUAGES: usize = 24;
const WARM_UP_ROUNDS: usize = 8;

pub fn new_go_source(Bench { workspace, one_slot, table, .. }: &mut Bench) {
    let text = |version: usize| {
        format!(
            "package main\nimport \"fmt\"\nfunc main() {{\n  var a, b int\n  fmt.Scan(&a, &b)\n  if a >= -{version} {{ fmt.Println(a + b) }}\n}}\n"
        )
    };
    one_slot.store_sums("sum", 1);
    let (mut ours, mut theirs) = ((0..).map(text), (0..).map(text));
    let times = by_turns(&mut [&mut || one_slot.pass("sum", ("a.go", &ours.next().unwrap())).1, &mut || {
        workspace.write("a.go", theirs.next().unwrap());
        workspace.shell("GOCACHE=$PWD/go-cache CGO_ENABLED=0 go build -o a a.go")
    }]);
    table.ratio("a new Go source on one case, against `go build` with a warm cache", times[0], times[1], Within(1.5));
}

/// Each language is C with mounts of its own, so that the languages differ in their sandboxes and not in their programs.
pub fn in_turn(Bench { workspace, table, .. }: &mut Bench) {
    let define = |number| {
        let mount = workspace.path(format!("{number}.in"));
        format!(
            "languages.c{number} = {{ extends = 'c', extensions = ['c{number}'], run.mounts = [{mount:?}], compile.mounts.append = [{mount:?}] }}\n"
        )
    };
    let judge = RefCell::new(Judge::with_config(1, &(0..LANGUAGES).map(define).collect::<String>()));
    judge.borrow_mut().store_sums("sum", 1);
    let (sum, judge) = (source("SUM"), &judge);
    let median = |languages: usize| {
        let once = |turn: usize| judge.borrow_mut().per_case("sum", (&format!("a.c{}", turn % languages), &sum));
        percentile((0..REQUESTS).map(once), 50)
    };
    // The daemon starts to watch a toolchain only after some dozens of requests, so one round does not warm them all.
    (0..WARM_UP_ROUNDS).for_each(|_| _ = median(LANGUAGES));
    let times = by_turns(&mut [&mut || median(LANGUAGES), &mut || median(1)]);
    table.ratio("a request with 24 languages in turn, against one language", times[0], times[1], Within(1.1));
}

/// The packages are in the identity of a language whose programs are compiled C, so that Python's own start, which varies by
/// more than the bound, is not in the times.
pub fn packages(Bench { table, .. }: &mut Bench) {
    let language = |id: &str, packages: &str| {
        format!(
            "[languages.{id}]\nextends = 'python'\nextensions = ['{id}']\nrequires = ['/usr/bin/python3']\n{packages}\n\
             compile = {{ command = ['/usr/bin/gcc', '-O2', '-static', '-x', 'c', '-o', 'main', '{{source}}'], mounts = ['/usr', '/lib', '/bin'] }}\n\
             run.command = ['{{program}}/main']\n"
        )
    };
    let config = language("bare", "") + &language("heavy", "packages = ['numpy', 'scipy', 'pandas']");
    let (judge, sum) = (RefCell::new(Judge::with_config(1, &config)), source("SUM"));
    judge.borrow_mut().store_sums("sum", 1);
    for (pace, count, pause) in [("one after another", REQUESTS, 0), ("a second apart", 2, 1_100)] {
        let median = |name: &str| {
            let once = |_| {
                std::thread::sleep(Duration::from_millis(pause));
                judge.borrow_mut().per_case("sum", (name, &sum))
            };
            percentile((0..count).map(once), 49)
        };
        let times = by_turns(&mut [&mut || median("a.heavy"), &mut || median("a.bare")]);
        table.figure(
            &format!("what numpy, scipy and pandas add to each request, {pace}"),
            times[0] - times[1],
            1.0,
            "ms",
        );
    }
}
