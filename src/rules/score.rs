//! Computes the verdicts and scores of the groups and of the run from the verdicts of the cases (docs/judging.md).

use std::collections::{BTreeSet, HashMap};

use super::ruling::Mark;
use crate::model::{
    Aggregate, CaseSettings, Group, GroupReport, Judging, Oracle, Precedence, ScoreScale, Verdict, is_within,
    same_score,
};

/// A verdict and a score.
pub type Grade = (Verdict, f64);

/// Grades one group after another, each after the groups within it. The last is the whole problem.
pub struct Tally<'a> {
    oracle: &'a Oracle,
    nodes: Vec<GroupNode>,
    cases: Vec<Grade>,
    graded: Vec<GroupReport>,
}

struct GroupNode {
    group: Group,
    members: Vec<Member>,
    full_score: Option<f64>,
}

#[derive(Clone, Copy)]
enum Member {
    Case(usize),
    GroupNode(usize),
}

pub fn is_scored(oracle: &Oracle) -> bool {
    gives_points(&oracle.judging)
        || oracle.judging.groups.iter().any(|group| group.points.is_some())
        || oracle.cases.iter().any(|case| case.settings.points.is_some())
}

/// `None` if the problem is not scored, or its score has no bound that can be known.
pub fn full_score(oracle: &Oracle) -> Option<f64> {
    nodes(oracle).pop()?.full_score.filter(|_| is_scored(oracle))
}

/// Returns a case's score. `mark` is the score that a helper gave, and `scores` says how to interpret it. The error
/// says what the helper did wrong.
pub fn of_case(
    judging: &Judging,
    case: &CaseSettings,
    accepted: bool,
    mark: Option<Mark>,
    scores: ScoreScale,
) -> Result<f64, String> {
    let is_pass_fail = judging.groups.iter().any(|it| it.name == case.group && it.score == Aggregate::AllOrNothing);
    let needs_mark = scores == ScoreScale::PointsRequired || (scores == ScoreScale::Bounded && case.points.is_none());
    let unmarked = if accepted { case.points.unwrap_or(0.0) } else { case.reject_points };
    let fault = match mark {
        Some(Mark::Share(share))
            if scores != ScoreScale::Bounded && (case.points.is_some() || scores.is_of_the_case()) =>
        {
            return Ok(share * case.points.unwrap_or(0.0));
        }
        _ if scores == ScoreScale::Bounded && !judging.counts(&case.group) => return Ok(unmarked),
        None if accepted && needs_mark && !is_pass_fail => "accepted the output, but gave it no score",
        None => return Ok(unmarked),
        Some(_) if !accepted && !matches!(scores, ScoreScale::PointsAlways | ScoreScale::OutOfAnswer) => {
            "rejected the output, yet gave it a score"
        }
        Some(_) if is_pass_fail && scores != ScoreScale::OutOfAnswer => {
            "gave a score in a group that is all or nothing"
        }
        Some(Mark::Share(share)) => match case.points {
            Some(points) => return Ok(share * points),
            None => "gave a share of a case that has no points",
        },
        Some(Mark::Points(points)) => {
            let is_over = case.points.is_some_and(|most| points > most && !same_score(points, most));
            match scores == ScoreScale::Bounded && (is_over || points < 0.0) {
                true => "gave a score below zero, or above the case's points",
                false => return Ok(points),
            }
        }
    };
    Err(fault.to_owned())
}

impl<'a> Tally<'a> {
    /// `cases` must have a grade for every case, and no grade may be JE.
    pub fn new(oracle: &'a Oracle, cases: Vec<Grade>) -> Self {
        Self { oracle, nodes: nodes(oracle), cases, graded: Vec::new() }
    }

    /// Grades groups until one needs the grader, and returns the grader's arguments and input. Pass the grader's answer
    /// to `record`.
    pub fn advance(&mut self) -> Option<(Vec<String>, Vec<Grade>)> {
        while let Some(GroupNode { group, members, .. }) = self.nodes.get(self.graded.len()) {
            if let Some((required, verdict)) = self.unmet(group) {
                self.push((verdict, 0.0), Some(required));
                continue;
            }
            let grade = |member: &Member| match *member {
                Member::Case(position) => self.cases[position],
                Member::GroupNode(index) => (self.graded[index].verdict, self.graded[index].score.unwrap_or(0.0)),
            };
            let mut grades: Vec<_> = members.iter().map(grade).collect();
            if let Some(failed) = grades.iter().position(|(verdict, _)| *verdict != Verdict::Accepted) {
                grades.truncate(if group.stop_at_failure { failed + 1 } else { grades.len() });
            }
            match &group.grader_arguments {
                Some(arguments) => return Some((arguments.clone(), grades)),
                None => self.record(combine(group, &grades)),
            }
        }
        None
    }

    pub fn record(&mut self, grade: Grade) {
        self.push(grade, None);
    }

    /// Returns the report of the whole problem, and the reports of the other groups.
    pub fn finish(mut self) -> (GroupReport, Vec<GroupReport>) {
        if !is_scored(self.oracle) {
            self.graded.iter_mut().for_each(|group| (group.score, group.max_score) = (None, None));
        }
        (self.graded.pop().expect("the whole problem is always a group"), self.graded)
    }

    fn push(&mut self, (verdict, score): Grade, blocked_by: Option<String>) {
        let GroupNode { group, full_score, .. } = &self.nodes[self.graded.len()];
        let (name, max_score) = (group.name.clone(), *full_score);
        self.graded.push(GroupReport { name, verdict, score: Some(score), max_score, blocked_by });
    }

    /// Finds a failed group that `group` requires, directly or indirectly. Returns its name and its first failure.
    fn unmet(&self, group: &Group) -> Option<(String, Verdict)> {
        let (mut open, mut seen) = (group.requires.iter().rev().collect::<Vec<_>>(), BTreeSet::new());
        while let Some(name) = open.pop() {
            if !seen.insert(name) {
                continue;
            }
            let own =
                self.oracle.cases.iter().zip(&self.cases).filter(|(case, _)| is_within(&case.settings.group, name));
            if let Some(verdict) = own.map(|(_, grade)| grade.0).find(|verdict| *verdict != Verdict::Accepted) {
                return Some((name.clone(), verdict));
            }
            let groups = self.oracle.judging.groups.iter();
            open.extend(groups.filter(|it| it.name == *name).flat_map(|it| it.requires.iter().rev()));
        }
        None
    }
}

fn combine(group: &Group, grades: &[Grade]) -> Grade {
    use Verdict::{Accepted, MemoryLimit, OutputLimit, RuntimeError, TimeLimit, WrongAnswer};
    let has = |verdict: &Verdict| grades.iter().any(|grade| grade.0 == *verdict);
    let first_error = grades.iter().map(|grade| grade.0).find(|verdict| *verdict != Accepted);
    let verdict = match group.verdict {
        _ if group.accept_if_any && has(&Accepted) => None,
        Precedence::FirstError => first_error,
        Precedence::WorstError => {
            [RuntimeError, MemoryLimit, TimeLimit, OutputLimit, WrongAnswer].into_iter().find(has)
        }
        Precedence::HighestError => {
            [RuntimeError, OutputLimit, MemoryLimit, TimeLimit, WrongAnswer].into_iter().find(has)
        }
        Precedence::AlwaysAccept => None,
    };
    let scores: Vec<_> = grades.iter().map(|grade| grade.1).collect();
    (verdict.unwrap_or(Accepted), aggregate(group, &scores, first_error.is_none()))
}

fn aggregate(group: &Group, scores: &[f64], all_accepted: bool) -> f64 {
    let fold = |pick: fn(f64, f64) -> f64| scores.iter().copied().reduce(pick).unwrap_or(0.0);
    let score = match group.score {
        Aggregate::Sum => fold(|a, b| a + b),
        Aggregate::Average => fold(|a, b| a + b) / scores.len().max(1) as f64,
        Aggregate::Min => fold(f64::min),
        Aggregate::Max => fold(f64::max),
        Aggregate::AllOrNothing => group.points.filter(|_| all_accepted).unwrap_or(0.0),
    };
    // Remove rounding errors, so that seven sevenths of 100 add up to exactly 100.
    if same_score(score, score.round()) { score.round() } else { score }
}

fn gives_points(judging: &Judging) -> bool {
    judging.checkers.iter().chain(&judging.interactor).any(|helper| !helper.scores.is_of_the_case())
}

/// Returns the groups, each after its subgroups. An ignored group is not a member of its parent.
fn nodes(oracle: &Oracle) -> Vec<GroupNode> {
    let groups: HashMap<_, _> = oracle.judging.groups.iter().map(|group| (group.name.as_str(), group)).collect();
    let above = |name: &str| {
        let parents = name.rmatch_indices('/').map(|(end, _)| &name[..end]);
        parents.filter_map(|parent| groups.get_key_value(parent)).map(|(name, _)| *name).next().unwrap_or("")
    };
    let mut members = HashMap::<&str, Vec<Result<usize, &str>>>::new();
    for (position, case) in oracle.cases.iter().enumerate() {
        let (mut name, mut member) = (case.settings.group.as_str(), Ok(position));
        // A group becomes a member of its parent when its first case is found.
        loop {
            let own = members.entry(name).or_default();
            own.push(member);
            if name.is_empty() || own.len() > 1 {
                break;
            }
            (name, member) = (above(name), Err(name));
        }
    }
    let mut nodes = Vec::new();
    add_node(oracle, "", &members, &mut nodes);
    nodes
}

fn add_node(oracle: &Oracle, name: &str, all: &HashMap<&str, Vec<Result<usize, &str>>>, nodes: &mut Vec<GroupNode>) {
    let group = oracle.judging.groups.iter().find(|group| group.name == name).cloned().unwrap_or_default();
    let (mut members, mut fulls, is_open) = (Vec::new(), Vec::new(), gives_points(&oracle.judging));
    for member in all.get(name).into_iter().flatten() {
        match *member {
            Ok(position) => {
                members.push(Member::Case(position));
                fulls.push(oracle.cases[position].settings.points.or((!is_open).then_some(0.0)));
            }
            Err(inner) => {
                add_node(oracle, inner, all, nodes);
                if let Some(node) = nodes.last().filter(|node| !node.group.ignored) {
                    members.push(Member::GroupNode(nodes.len() - 1));
                    fulls.push(node.full_score);
                }
            }
        }
    }
    let fulls = fulls.into_iter().collect::<Option<Vec<_>>>().filter(|_| group.grader_arguments.is_none());
    let full_score = group.points.or_else(|| Some(aggregate(&group, &fulls?, true)));
    nodes.push(GroupNode { group, members, full_score });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Case, Comparison, Digest, points};

    /// Each word of `cases` is a group, a colon, and the case's points.
    fn oracle(groups: &str, cases: &str) -> Oracle {
        let case = |word: &str| {
            let (group, points) = word.split_once(':').unwrap();
            let settings = CaseSettings { group: group.into(), points: points.parse().ok(), ..CaseSettings::default() };
            Case { settings, ..Case::new(word.into(), Digest::of(b""), Digest::of(b"")) }
        };
        let judging: Judging = toml::from_str(&format!("groups = [{groups}]")).unwrap();
        let cases: Vec<_> = cases.split(' ').map(case).collect();
        judging.check(&cases).unwrap();
        Oracle::new(Comparison::default(), cases, judging)
    }

    fn grade(oracle: &Oracle, verdicts: &str) -> GroupReport {
        let grade = |(word, case): (&str, &Case)| {
            (
                word.parse().unwrap(),
                of_case(&oracle.judging, &case.settings, word == "AC", None, ScoreScale::Share).unwrap(),
            )
        };
        let mut tally = Tally::new(oracle, verdicts.split(' ').zip(&oracle.cases).map(grade).collect());
        assert_eq!(tally.advance(), None);
        tally.finish().0
    }

    #[test]
    fn groups_combine_as_their_settings_say() {
        let subtasks =
            "{name = 'a', score = 'min'}, {name = 'b', score = 'all_or_nothing', points = 60, requires = ['a']}";
        let chain = "{name = 'a'}, {name = 'b', requires = ['a']}, {name = 'c', requires = ['b']}";
        let olympiad =
            "{name = 's', ignored = true}, {name = 'x', accept_if_any = true}, {name = 'x/1'}, {name = 'x/2'}";
        for (groups, cases, verdicts, expected) in [
            ("", ":30 :70", "TLE AC", "TLE 70/100"),
            ("{score = 'average'}", ":30 :70", "AC WA", "WA 15/50"),
            ("{score = 'max'}", ":30 :70", "AC WA", "WA 30/70"),
            ("{stop_at_failure = true}", ":1 :2 :4", "AC WA AC", "WA 1/7"),
            ("{verdict = 'worst_error'}", ":1 :1 :1", "WA OLE TLE", "TLE 0/3"),
            ("{verdict = 'highest_error'}", ":1 :1 :1", "WA OLE TLE", "OLE 0/3"),
            ("{verdict = 'worst_error', stop_at_failure = true}", ":1 :1", "WA RE", "WA 0/2"),
            ("{verdict = 'always_accept'}", ":1 :1", "RE AC", "AC 1/2"),
            (subtasks, "a:40 a:40 b: b:", "AC AC AC AC", "AC 100/100"),
            (subtasks, "a:40 b: a:40 b:", "AC AC AC RE", "RE 40/100"),
            (subtasks, "a:40 a:40 b: b:", "AC WA AC AC", "WA 0/100"),
            (chain, "a:1 b:2 c:4", "WA AC AC", "WA 0/7"),
            (olympiad, "s:9 x/1:40 x/2:60", "WA AC TLE", "AC 40/100"),
            (olympiad, "s:9 x/1:40 x/2:60", "AC RE TLE", "RE 0/100"),
        ] {
            let whole = grade(&oracle(groups, cases), verdicts);
            let [score, full] = [whole.score, whole.max_score].map(|score| points(score.unwrap()));
            assert_eq!(format!("{} {score}/{full}", whole.verdict), expected, "{groups} {verdicts}");
        }
    }

    #[test]
    fn a_mark_must_fit_its_case() {
        let judging =
            oracle("{name = 'p', score = 'all_or_nothing', points = 1}, {name = 's', ignored = true}", "p: s:").judging;
        for (scores, group, worth, accepted, mark, expected) in [
            ("share", "", Some(10.0), false, Some(Mark::Share(0.5)), Some(5.0)),
            ("points", "", Some(10.0), true, Some(Mark::Points(12.0)), Some(12.0)),
            ("points", "", Some(10.0), false, Some(Mark::Points(1.0)), None),
            ("points_always", "", None, false, Some(Mark::Points(1.0)), Some(1.0)),
            ("points_required", "", Some(1.0), true, None, None),
            ("points_required", "", Some(1.0), false, None, Some(0.0)),
            ("bounded", "", Some(10.0), true, Some(Mark::Points(12.0)), None),
            ("bounded", "", Some(10.0), true, Some(Mark::Share(0.5)), Some(5.0)),
            ("bounded", "", Some(10.0), true, None, Some(10.0)),
            ("bounded", "", None, true, None, None),
            ("bounded", "", None, true, Some(Mark::Share(0.5)), None),
            ("bounded", "p", None, true, None, Some(0.0)),
            ("bounded", "p", None, true, Some(Mark::Points(1.0)), None),
            ("bounded", "s", None, true, Some(Mark::Points(1.0)), Some(0.0)),
        ] {
            let case = CaseSettings { group: group.into(), points: worth, ..CaseSettings::default() };
            let score = of_case(&judging, &case, accepted, mark, scores.parse().unwrap());
            assert_eq!(score.ok(), expected, "{scores} {group} {accepted} {mark:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn passing_every_case_gives_the_full_score_and_nothing_gives_more(
            ways in prop::array::uniform3("sum|min|max|average"),
            cases in "a:[0-9] b:[0-9] a/c:[0-9]( (a|b|a/c|):[0-9]){0,4}",
            verdicts in "(AC|AC|WA)( (AC|AC|WA)){6}",
        ) {
            let [a, b, c] = ways;
            let groups = format!("{{name = 'a', score = '{a}'}}, {{name = 'b', score = '{b}', requires = ['a/c']}}, {{name = 'a/c', score = '{c}'}}");
            let oracle = oracle(&groups, &cases);
            prop_assert_eq!(grade(&oracle, &verdicts.replace("WA", "AC")).score, full_score(&oracle));
            prop_assert!(grade(&oracle, &verdicts).score <= full_score(&oracle));
        }
    }
}
