//! What an execution may use, and how several sources of limits combine.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Encoding, Size, Time, WrittenTime};

/// The limits in force for an execution.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Limits {
    #[serde(rename = "cpu_ms")]
    pub cpu: Time,
    #[serde(rename = "wall_ms")]
    pub wall: Time,
    #[serde(rename = "memory_bytes")]
    pub memory: Size,
    #[serde(rename = "output_bytes")]
    pub output: Size,
    /// The limit on threads and processes together.
    pub pids: u32,
    pub open_files: u32,
}

impl Limits {
    /// The limits that apply when neither the config, the problem nor the request states any.
    pub fn built_in() -> Self {
        StatedLimits::default().resolve().expect("the built-in limits are valid")
    }

    /// Returns the tick count at which the supervisor kills a process. The kernel checks RLIMIT_CPU against the timer
    /// ticks that found the process running. If one other task is busy, those can add up to twice the exact CPU time.
    pub fn most_ticks(&self) -> Time {
        Time::from_micros(self.cpu.micros().saturating_add(self.cpu.micros().max(1_000_000)))
    }

    /// The hard RLIMIT_CPU in seconds. The soft limit is one second less, and so at least a second above `most_ticks`.
    pub fn cpu_backstop_secs(&self) -> u64 {
        self.most_ticks().micros().div_ceil(1_000_000) + 2
    }

    /// The higher of the two, for each limit.
    pub fn widest(&self, other: &Self) -> Self {
        Self {
            cpu: self.cpu.max(other.cpu),
            wall: self.wall.max(other.wall),
            memory: self.memory.max(other.memory),
            output: self.output.max(other.output),
            pids: self.pids.max(other.pids),
            open_files: self.open_files.max(other.open_files),
        }
    }
}

impl From<Limits> for StatedLimits {
    fn from(limits: Limits) -> Self {
        Self {
            cpu: Some(WrittenTime(limits.cpu)),
            wall: Some(WrittenTime(limits.wall)),
            memory: Some(limits.memory),
            output: Some(limits.output),
            pids: Some(limits.pids),
            open_files: Some(limits.open_files),
        }
    }
}

/// The limits that one source states, such as a request or a problem. A limit that is left out comes from the next
/// source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StatedLimits {
    pub cpu: Option<WrittenTime>,
    pub wall: Option<WrittenTime>,
    /// Bytes, or a string such as "128MiB".
    #[schema(value_type = Option<WrittenSize>)]
    pub memory: Option<Size>,
    /// Bytes, or a string such as "64MiB".
    #[schema(value_type = Option<WrittenSize>)]
    pub output: Option<Size>,
    #[serde(default, deserialize_with = "super::whole")]
    pub pids: Option<u32>,
    #[serde(default, deserialize_with = "super::whole")]
    pub open_files: Option<u32>,
}

/// What a problem's limits are multiplied by, for one language.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Factors {
    /// Multiplies the CPU limit, and also the wall limit if one is stated.
    pub time: f64,
    pub memory: f64,
}

impl Default for Factors {
    fn default() -> Self {
        Self { time: 1.0, memory: 1.0 }
    }
}

impl Factors {
    pub fn check(&self, language: &str) -> Result<(), String> {
        match [self.time, self.memory].into_iter().find(|factor| !(0.01..=100.0).contains(factor)) {
            Some(factor) => Err(format!("a factor for {language} is {factor}, but must be between 0.01 and 100")),
            None => Ok(()),
        }
    }

    pub fn apply(&self, limits: StatedLimits) -> StatedLimits {
        let longer = |time: WrittenTime| WrittenTime(time.0.times(self.time));
        let memory = limits.memory.map(|size| size.times(self.memory));
        StatedLimits { cpu: limits.cpu.map(longer), wall: limits.wall.map(longer), memory, ..limits }
    }
}

/// All that a problem says about limits.
#[derive(Debug, Clone, Default)]
pub struct ProblemLimits {
    pub limits: StatedLimits,
    /// The limits of the cases that have their own, by the case's position.
    pub cases: BTreeMap<usize, StatedLimits>,
    /// The factors for each language.
    pub factors: BTreeMap<String, Factors>,
}

impl From<RunLimits> for ProblemLimits {
    fn from(RunLimits { common, cases }: RunLimits) -> Self {
        let cases = cases.into_iter().map(|(position, own)| (position, own.into())).collect();
        Self { limits: common.into(), cases, factors: BTreeMap::new() }
    }
}

impl ProblemLimits {
    /// Returns a digest of the limits of single cases and languages, or `None` if there are none.
    pub fn finer_digest(&self) -> Option<Digest> {
        let mut encoding = Encoding::new("judged.allowance.1");
        encoding.tree("cases", &self.cases).tree("factors", &self.factors);
        (!self.cases.is_empty() || !self.factors.is_empty()).then(|| encoding.finish())
    }
}

/// The limits in force throughout a run.
#[derive(Debug, Clone, PartialEq)]
pub struct RunLimits {
    pub common: Limits,
    /// The limits of the cases that do not use `common`, by the case's position.
    pub cases: BTreeMap<usize, Limits>,
}

impl RunLimits {
    pub fn of_case(&self, position: usize) -> Limits {
        self.cases.get(&position).copied().unwrap_or(self.common)
    }

    /// The highest that any case has, for each limit.
    pub fn widest(&self) -> Limits {
        self.cases.values().fold(self.common, |widest, own| widest.widest(own))
    }
}

/// A size in a request: a number of bytes, or a string with a unit.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes to OpenAPI what `Size` deserializes from")]
enum WrittenSize {
    Bytes(u64),
    Text(SizeText),
}

#[derive(Serialize, ToSchema)]
#[schema(example = "128MiB", pattern = r"^ *([0-9]{1,18} *[bB]?|[0-9]{1,9}(\.[0-9]{0,9})? *[kKmMgG][iI][bB]) *$")]
struct SizeText(String);

impl StatedLimits {
    pub fn or(self, fallback: Self) -> Self {
        Self {
            cpu: self.cpu.or(fallback.cpu),
            wall: self.wall.or(fallback.wall),
            memory: self.memory.or(fallback.memory),
            output: self.output.or(fallback.output),
            pids: self.pids.or(fallback.pids),
            open_files: self.open_files.or(fallback.open_files),
        }
    }

    /// Returns each limit's key, and its value in the form that a command-line flag takes.
    pub fn written(&self) -> [(&'static str, Option<String>); 6] {
        [
            ("cpu", self.cpu.map(|time| time.to_string())),
            ("wall", self.wall.map(|time| time.to_string())),
            ("memory", self.memory.map(Size::written)),
            ("output", self.output.map(Size::written)),
            ("pids", self.pids.map(|count| count.to_string())),
            ("open_files", self.open_files.map(|count| count.to_string())),
        ]
    }

    /// Fills in what no source stated, and checks that each limit can be enforced.
    pub fn resolve(self) -> Result<Limits, String> {
        let millisecond = Time::from_millis(1);
        let cpu = within("cpu", self.cpu.map_or(Time::from_secs(2), |cpu| cpu.0), millisecond, Time::from_secs(3_600))?;
        let wall = self.wall.map_or(Time::from_micros(cpu.micros() * 2 + 1_000_000), |wall| wall.0);
        Ok(Limits {
            cpu,
            wall: within("wall", wall, millisecond, Time::from_secs(10_800))?,
            memory: within("memory", self.memory.unwrap_or(Size::mib(256)), Size::mib(1), Size::mib(1 << 20))?,
            output: within("output", self.output.unwrap_or(Size::mib(64)), Size(0), Size::mib(4 << 10))?,
            pids: within("pids", self.pids.unwrap_or(16), 1, 4_096)?,
            open_files: within("open_files", self.open_files.unwrap_or(256), 4, 4_096)?,
        })
    }
}

fn within<T: PartialOrd + Display>(name: &str, value: T, least: T, most: T) -> Result<T, String> {
    if value < least || value > most {
        return Err(format!("the {name} limit is {value}, but must be between {least} and {most}"));
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stated(text: &str) -> StatedLimits {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn the_first_source_wins_and_wall_follows_the_final_cpu_limit() {
        let limits = stated("cpu = '300ms'").or(stated("cpu = '1s'\nmemory = '64MiB'")).resolve().unwrap();
        assert_eq!(
            (limits.cpu, limits.wall, limits.memory, limits.output),
            (Time::from_millis(300), Time::from_millis(1_600), Size::mib(64), Size::mib(64))
        );
    }

    #[test]
    fn ticks_may_run_ahead_by_the_cpu_limit_or_a_second_and_the_backstop_lies_beyond() {
        for (cpu, ticks, hard) in [(100, 1_100, 4), (1_000, 2_000, 4), (1_200, 2_400, 5), (2_000, 4_000, 6)] {
            let limits = stated(&format!("cpu = '{cpu}ms'")).resolve().unwrap();
            assert_eq!((limits.most_ticks(), limits.cpu_backstop_secs()), (Time::from_millis(ticks), hard));
        }
    }

    #[test]
    fn a_limit_out_of_range_is_named() {
        for (text, name) in
            [("cpu = '0s'", "cpu"), ("wall = '999min'", "wall"), ("memory = 256", "memory"), ("pids = 0", "pids")]
        {
            assert!(stated(text).resolve().unwrap_err().starts_with(&format!("the {name} limit")), "{text}");
        }
    }
}
