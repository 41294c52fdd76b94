//! Formats reports for people to read.

use console::{Alignment, measure_text_width, pad_str};
use indicatif::{ProgressBar, ProgressStyle};

use super::layout::{self, fact, indent, verdict};
use super::terminal::{Stream, notice};
use crate::api::Event;
use crate::describe;
use crate::escape::{escape, escape_lines};
use crate::model::{CaseReport, Difference, Execution, GroupReport, Limits, Report, ShownCase, Verdict};
use crate::model::{RunStanding, State, Trial, written_labels};

/// How many lines of stderr are shown for a failed case during a run. `show` prints all that was stored.
const STDERR_LINES: usize = 8;
const MAX_NAME_WIDTH: usize = 40;

/// Prints each case as it finishes, above a bar that is drawn only on a terminal.
pub struct RunProgress {
    bar: ProgressBar,
    width: usize,
    print_cases: bool,
    limits: Option<Limits>,
}

impl RunProgress {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>, print_cases: bool) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} cases, {elapsed}").expect("the template is valid");
        Self { bar: ProgressBar::no_length().with_style(style), width: name_width(names), print_cases, limits: None }
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Started { total, limits, .. } => {
                if self.limits.replace(limits).is_some() {
                    self.bar.suspend(|| {
                        notice("the run starts again, since the daemon restarted or the toolchain changed")
                    });
                }
                self.bar.set_length(total as u64);
                self.bar.set_position(0);
            }
            Event::Case(shown) => {
                // The names of a stored problem's cases are not known in advance.
                self.width = self.width.max(name_width([shown.name()].into_iter()));
                if let Some(limits) = self.limits.filter(|_| self.print_cases) {
                    self.bar.suspend(|| Stream::Out.print(&case(&shown, &limits, self.width, Some(STDERR_LINES))));
                }
                self.bar.inc(1);
            }
            Event::Finished(_) | Event::Failed(_) => {}
        }
    }
}

impl Drop for RunProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Formats the end of a report, which follows the cases: the verdict, and the binding that it is valid for.
pub fn conclusion(report: &Report, stream: Stream) -> String {
    let mut text = groups(report, stream);
    if let Some(compile) = report.compile.as_ref().filter(|_| report.verdict == Verdict::CompileError) {
        text += &indent(&compile.message, "");
    }
    let summary = escape_lines(&describe::outcome(report));
    // Without an oracle the output was not checked, so a clean exit is not shown as AC.
    let unjudged = report.binding.oracle.is_none() && report.verdict == Verdict::Accepted;
    text +=
        &if unjudged { format!("{summary}\n") } else { format!("{}  {summary}\n", verdict(report.verdict, stream)) };

    text += &fact("run", &(report.run.clone() + if report.unrecorded { " (not recorded)" } else { "" }), stream);
    let stored = report.problem.as_ref().zip(report.version);
    let draft = if report.draft { " (a draft)" } else { "" };
    text.extend(
        stored.map(|(problem, version)| fact("problem", &format!("{problem}, version {version}{draft}"), stream)),
    );
    text.extend(report.trial.iter().map(|Trial { kind, problem, version }| {
        fact("trial", &format!("{kind} only, with {problem}, version {version}{draft}; this is no submission"), stream)
    }));
    text.extend(report.standing.iter().map(|standing| self::standing(standing, stream)));
    let labels = (!report.labels.is_empty()).then(|| written_labels(&report.labels).join(" "));
    let links = [
        ("labels", &labels),
        ("replaces", &report.replaces),
        ("replaced by", &report.replaced_by),
        ("replay of", &report.replay_of),
    ];
    text.extend(links.into_iter().filter_map(|(label, value)| Some(fact(label, value.as_ref()?, stream))));
    text.extend(report.budget.as_ref().map(|budget| fact("budget", budget, stream)));
    text.extend(report.weaker.then(|| fact("weaker", "the tests ran in the candidate's own process", stream)));
    let setting =
        format!("{}, enforcement {}, isolation {}", report.toolchain.version, report.enforcement, report.isolation);
    text + &layout::binding(&report.binding, stream) + &fact("", setting.trim_start_matches(", "), stream)
}

fn standing(RunStanding { state, reasons, details }: &RunStanding, stream: Stream) -> String {
    match state {
        State::Valid => fact("standing", "valid", stream),
        State::Stale => {
            let words = stream.style().red().bold().apply_to(format!("stale: {}", describe::joined(reasons)));
            format!("{:12} {words}\n", "standing") + &details.iter().map(|it| fact("", it, stream)).collect::<String>()
        }
    }
}

fn groups(report: &Report, stream: Stream) -> String {
    let width = name_width(report.groups.iter().map(|group| group.name.as_str()));
    let group = |group: &GroupReport| {
        let score = group.score.map(|own| format!("  {}", describe::score(own, group.max_score))).unwrap_or_default();
        let blocked =
            group.blocked_by.as_ref().map(|other| format!("  it requires {}", escape(other))).unwrap_or_default();
        format!(
            "group {}  {}{score}{blocked}\n",
            pad_str(&escape(&group.name), width, Alignment::Left, None),
            verdict(group.verdict, stream)
        )
    };
    report.groups.iter().map(group).collect()
}

/// Formats the report of `exec`, which is printed after the program's own output.
pub fn lone_execution(report: &Report, stream: Stream) -> String {
    let cases = report.cases.iter().filter_map(ShownCase::whole).map(|case| {
        indent(case.stderr.as_deref().unwrap_or_default(), "") + &usage(&case.execution, &report.limits) + "\n"
    });
    cases.collect::<String>() + &conclusion(report, stream)
}

/// Formats a whole report, with the evidence of every execution.
pub fn stored(report: &Report) -> String {
    let mut text = String::new();
    if let Some(compile) = &report.compile {
        let when = if compile.cached { " (in an earlier run)" } else { "" };
        text += &format!("compile  {}{when}\n{}", escape(&compile.execution.explanation), evidence(&compile.execution));
        if report.verdict != Verdict::CompileError {
            text += &indent(&compile.message, "    | ");
        }
    }
    let width = name_width(report.cases.iter().map(ShownCase::name));
    for shown in &report.cases {
        text += &case(shown, &report.limits, width, None);
        if let Some(case) = shown.whole() {
            text += &(evidence(&case.execution) + &indent(case.stdout.as_deref().unwrap_or_default(), "    stdout | "));
            text.extend(
                case.files.iter().flatten().map(|(path, it)| format!("    fetched {}, {}\n", escape(path), it.bytes)),
            );
        }
    }
    let (origin, stream) = (&report.provenance, Stream::Out);
    text += &conclusion(report, stream);
    text += &fact("source", &format!("{} ({})", report.source, report.language), stream);
    text += &fact("limits", &describe::all_limits(&report.limits), stream);
    text.extend(report.comparison.map(|comparison| fact("comparison", &describe::comparison(&comparison), stream)));
    let times = [("admitted", &origin.admitted), ("started", &origin.started)];
    text.extend(times.into_iter().filter_map(|(label, time)| Some(fact(label, time.as_ref()?, stream))));
    text + &fact(
        "finished",
        &format!("{} on {}, Linux {}, judged {}", origin.finished, origin.host, origin.kernel, origin.judged),
        stream,
    )
}

/// Formats one case: a line of summary, followed by its `case_details`.
fn case(case: &ShownCase, limits: &Limits, width: usize, brief: Option<usize>) -> String {
    let name = escape(case.name());
    let start = format!("{}  {}", pad_str(&name, width, Alignment::Left, None), verdict(case.verdict(), Stream::Out));
    match case {
        ShownCase::Whole(case) => {
            let reused =
                case.reused_from.as_ref().map(|run| format!("   reused from {}", escape(run))).unwrap_or_default();
            let score = case.score.map(|own| format!("   score {}", describe::score(own, None))).unwrap_or_default();
            let passes = case.passes.map(|count| format!("   pass {count}")).unwrap_or_default();
            format!(
                "{start}  {}{score}{passes}{reused}\n{}",
                usage(&case.execution, &case.limits.unwrap_or(*limits)),
                case_details(case, brief)
            )
        }
        ShownCase::Withheld { cause, cpu_ms: Some(cpu), wall_ms: Some(wall), memory_bytes: Some(memory), .. } => {
            format!("{start}  cpu {cpu:>8}   wall {wall:>8}   memory {memory:>9}   hidden; cause {cause}\n")
        }
        ShownCase::Withheld { cause, .. } => format!("{start}  hidden; cause {cause}\n"),
    }
}

fn usage(execution: &Execution, limits: &Limits) -> String {
    let Execution { cpu_ms, wall_ms, memory_bytes, .. } = execution;
    format!(
        "cpu {cpu_ms:>8} / {}   wall {wall_ms:>8} / {}   memory {memory_bytes:>9} / {}",
        limits.cpu, limits.wall, limits.memory
    )
}

/// Formats the details of a case. If `brief` is set, it limits the lines of each message and of stderr, and details are
/// shown only where they may explain the verdict.
fn case_details(case: &CaseReport, brief: Option<usize>) -> String {
    let mut text = String::new();
    if brief.is_none() || !matches!(case.verdict, Verdict::Accepted | Verdict::WrongAnswer) && case.error.is_none() {
        text += &format!("    {}\n", escape(&case.execution.explanation));
    }
    text += &layout::list(case.error.as_slice());
    if brief.is_none() || case.verdict != Verdict::Accepted {
        for (said, prefix) in [(&case.message, "    message | "), (&case.judge_message, "    for judges | ")] {
            let lines: Vec<_> = said.iter().flat_map(|said| said.lines()).take(brief.unwrap_or(usize::MAX)).collect();
            text += &indent(&lines.join("\n"), prefix);
        }
    }
    if case.details_omitted && (brief.is_none() || case.verdict != Verdict::Accepted) {
        text += "    its details were left out, because the report had no more room for them\n";
    }
    if let Some(Difference { line, expected, found }) = &case.difference {
        let [expected, found] = [expected, found].map(|side| {
            side.as_ref().map_or("the end of the output".to_owned(), |text| format!("\"{}\"", escape(text)))
        });
        text += &format!("    line {line}: expected {expected}, found {found}\n");
    }
    if brief.is_none() || case.verdict == Verdict::RuntimeError || case.sample {
        let lines: Vec<_> = case.stderr.as_deref().unwrap_or_default().trim_end().lines().collect();
        text += &indent(&lines[lines.len().saturating_sub(brief.unwrap_or(usize::MAX))..].join("\n"), "    stderr | ");
    }
    text
}

fn evidence(execution: &Execution) -> String {
    format!("    cause {}: {}\n", execution.cause, describe::evidence(execution).join("; "))
}

fn name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|name| measure_text_width(&escape(name))).max().unwrap_or(0).min(MAX_NAME_WIDTH)
}
