//! What a verdict is valid for: one candidate, one oracle and one environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    CandidateDigest, Digest, Encoding, EnvironmentDigest, Language, Limits, Oracle, OracleDigest, Program, RunLimits,
    Step, fingerprint, harness_digest, is_default, script_zygote_digest, words,
};

// The test in `revisions` fails when one of these may have to be raised.

/// Raised by any change to how programs are built, confined or measured that can change a verdict.
pub(super) const SANDBOX_REVISION: u32 = 4;
/// Raised by any change to `rules::attribute` that can change a verdict.
pub(super) const ATTRIBUTION_REVISION: u32 = 3;
/// Raised by any change to the daemon's side of function tasks that can change a verdict.
pub const HARNESS_REVISION: u32 = 2;

words! {
    /// What enforces a program's memory and process limits.
    Enforcement {
        /// The kernel enforces them, through `memory.max` and `pids.max`.
        Cgroup = "cgroup",
        /// The supervisor enforces them, by measuring the program at short intervals.
        Watchdog = "watchdog",
    }
}

words! {
    /// What separates a program from the host.
    Isolation {
        Namespaces = "namespaces",
        /// Nothing separates the program, and only the limits apply. This is for trusted code.
        None = "none",
    }
}

/// The host uids, and gids of the same number, that slots may take.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UidRange {
    pub first: u32,
    pub count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    pub candidate: CandidateDigest,
    /// This is null for a single execution without cases, which has no oracle.
    pub oracle: Option<OracleDigest>,
    pub environment: EnvironmentDigest,
}

impl Binding {
    pub fn of(candidate: &Candidate, oracle: Option<&Oracle>, environment: &Environment) -> Self {
        Self { candidate: candidate.digest(), oracle: oracle.map(Oracle::digest), environment: environment.digest() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The name is kept only if it matters to the language, or if other files may refer to it.
    pub name: Option<String>,
    pub content: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub files: Vec<SourceFile>,
}

impl Candidate {
    /// Returns the digest of the first file, which is the candidate's entry point.
    pub fn source(&self) -> Digest {
        self.files[0].content
    }

    /// Converts the candidate back to a `Program`. `name` is the file name that it was submitted under.
    pub fn program(&self, name: &str, language: &str) -> Program {
        let named = |file: &SourceFile| (file.name.as_deref().unwrap_or(name).to_owned(), file.content);
        let entry = Some(named(&self.files[0]).0);
        Program { files: self.files.iter().map(named).collect(), language: Some(language.to_owned()), entry }
    }

    pub fn fingerprint(&self) -> Digest {
        fingerprint(&self.program("", "").files)
    }

    pub fn digest(&self) -> CandidateDigest {
        let mut encoding = Encoding::new("judged.candidate.1");
        for file in &self.files {
            encoding.each("name", &file.name).field("content", file.content);
        }
        CandidateDigest(encoding.finish())
    }
}

/// Identifies the toolchain that a run was judged with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ToolchainIdentity {
    /// The version is only for display. Only `digest` identifies the toolchain.
    pub version: String,
    pub digest: Digest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub architecture: String,
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    pub sandbox_revision: u32,
    pub attribution_revision: u32,
    /// This is set only in a function task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harness_revision: Option<u32>,
    /// In a function task: the digest of the harness's files, or of the driver if the problem has a signature.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harness: Option<Digest>,
    /// The digest of the zygote's files, if ordinary programs are forked from a zygote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zygote: Option<Digest>,
    /// The digest of the system call policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system_calls: Option<Digest>,
    pub limits: Limits,
    pub compile_limits: Limits,
    pub language: Arc<Language>,
    pub toolchain: ToolchainIdentity,
    /// The limits of the cases that do not use `limits`, by the case's position.
    #[serde(default, skip_serializing_if = "is_default")]
    pub case_limits: BTreeMap<usize, Limits>,
    /// The environments of the oracle's checkers, interactor and grader, and then that of a function task's tests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helpers: Vec<Environment>,
}

/// The parts of an environment that are the same for every language and every run on one daemon.
#[derive(Clone, Copy)]
pub struct HostProfile {
    pub enforcement: Enforcement,
    pub isolation: Isolation,
    /// The digest of the system call policy.
    pub system_calls: Digest,
    pub compile_limits: Limits,
    /// Whether a zygote can fork programs into their sandboxes.
    pub can_fork: bool,
}

impl Environment {
    /// Creates an environment with this build's architecture and revisions.
    pub fn new(host: &HostProfile, limits: Limits, language: Arc<Language>, toolchain: ToolchainIdentity) -> Self {
        let HostProfile { enforcement, isolation, system_calls, compile_limits, can_fork } = *host;
        Self {
            architecture: std::env::consts::ARCH.to_owned(),
            enforcement,
            isolation,
            sandbox_revision: SANDBOX_REVISION,
            attribution_revision: ATTRIBUTION_REVISION,
            harness_revision: None,
            harness: None,
            zygote: (can_fork && language.forks_scripts()).then(script_zygote_digest),
            system_calls: Some(system_calls),
            limits,
            compile_limits,
            language,
            toolchain,
            case_limits: BTreeMap::new(),
            helpers: Vec::new(),
        }
    }

    /// Converts the environment for a function task. Returns `None` if the language does not support function tasks.
    pub fn harnessed(mut self) -> Option<Self> {
        let run = self.language.harness_step()?;
        (Arc::make_mut(&mut self.language).run, self.zygote) = (run, None);
        Some(self.with_harness(harness_digest()))
    }

    pub fn with_harness(self, harness: Digest) -> Self {
        Self { harness_revision: Some(HARNESS_REVISION), harness: Some(harness), ..self }
    }

    pub fn run_limits(&self) -> RunLimits {
        RunLimits { common: self.limits, cases: self.case_limits.clone() }
    }

    pub fn digest(&self) -> EnvironmentDigest {
        let mut encoding = Encoding::new("judged.environment.1");
        encoding
            .field("architecture", &self.architecture)
            .field("enforcement", self.enforcement)
            .field("isolation", self.isolation)
            .field("sandbox_revision", self.sandbox_revision)
            .field("attribution_revision", self.attribution_revision)
            .each("harness_revision", self.harness_revision)
            .each("harness", self.harness)
            .each("zygote", self.zygote)
            .each("system_calls", self.system_calls)
            .field("toolchain", self.toolchain.digest)
            .field("source", &self.language.source)
            .each("conventions", self.language.conventions)
            .each("counts_as", &self.language.counts_as)
            .each("compiles_on_failure", self.language.compiles_on_failure.then_some(true));
        if let Some(compile) = &self.language.compile {
            encode_step(encoding.field("step", "compile"), compile, &self.compile_limits);
        }
        encode_step(encoding.field("step", "run"), &self.language.run, &self.limits);
        if let Some(heap) = &self.language.heap {
            encoding
                .field("heap_percent", heap.percent)
                .field("heap_reserve", heap.reserve.0)
                .each("heap_full", &heap.full);
        }
        encoding.each("uncaught", &self.language.uncaught).each("thread_crash", &self.language.thread_crash);
        for (position, limits) in &self.case_limits {
            encode_limits(encoding.field("case", position), limits);
        }
        encoding.each("helper", self.helpers.iter().map(Self::digest));
        EnvironmentDigest(encoding.finish())
    }
}

fn encode_step(encoding: &mut Encoding, step: &Step, limits: &Limits) {
    encoding
        .each("argument", &step.command)
        .each("env", step.env.iter().map(|(name, value)| format!("{name}={value}")))
        .each("mount", &step.mounts)
        .each("hide", &step.hide);
    encode_limits(encoding, limits);
}

fn encode_limits(encoding: &mut Encoding, limits: &Limits) {
    encoding
        .field("cpu_us", limits.cpu.micros())
        .field("wall_us", limits.wall.micros())
        .field("memory", limits.memory.0)
        .field("output", limits.output.0)
        .field("pids", limits.pids)
        .field("open_files", limits.open_files);
}

#[cfg(test)]
mod tests {
    use super::super::{Case, Comparison, Judging, Mode, StatedLimits};
    use super::*;

    // The expected digests were computed from docs/digests.md by a separate program.

    #[test]
    fn candidate_digests_match_the_golden_vectors() {
        let digest = |name: Option<&str>| {
            let file = SourceFile { name: name.map(String::from), content: Digest::of(b"print(5)\n") };
            Candidate { files: vec![file] }.digest().to_string()
        };
        assert_eq!(digest(None), "sha256:87d55ca822a28fd9010ecf031a761438453acf76cca5bfce908cc7aa977dc28c");
        assert_eq!(
            digest(Some("Main.java")),
            "sha256:0bcdc95637123a7b8d754a07bee431267ebeecdb227627dc6ee057e62f0c37ff"
        );
    }

    #[test]
    fn oracle_digests_match_the_golden_vectors() {
        let case = Case::new("1".into(), Digest::of(b"2 3\n"), Digest::of(b"5\n"));
        let digest = |comparison| Oracle::new(comparison, vec![case.clone()], Judging::default()).digest().to_string();
        assert_eq!(
            digest(Comparison::default()),
            "sha256:c7494552bbf7927ce0c36ead7f3dd5416b0f07673ea3fb0e29da0eabb1abc87e"
        );
        let tolerant =
            Comparison { absolute_tolerance: Some(1e-6), relative_tolerance: Some(0.5), ..Mode::Tokens.into() };
        assert_eq!(digest(tolerant), "sha256:9453bd15803a3d95945300352c728ddeb3c332936fc265e1f3c926c2b4ace27f");
    }

    #[test]
    fn an_oracle_with_a_checker_and_scores_matches_the_golden_vector() {
        let checker = format!("{{files = {{'a/b.c' = '{}'}}, convention = 'testlib'}}", Digest::of(b""));
        let judging = format!(
            "checkers = [{checker}]\npasses = 2\ngroups = [{{name = 'g', ignored = true, grader_arguments = []}}]"
        );
        let settings = toml::from_str("points = 40\nlimits.cpu = '1s'").unwrap();
        let case = Case { settings, ..Case::new("1".into(), Digest::of(b"2 3\n"), Digest::of(b"5\n")) };
        let comparison = Comparison { case_sensitive: true, ..Mode::Kattis.into() };
        let oracle = Oracle::new(comparison, vec![case], toml::from_str(&judging).unwrap());
        assert_eq!(
            oracle.digest().to_string(),
            "sha256:e8204c1c9da39f9e1edd00db8deee9d78a1b702f021b75b74d1d301674e38e9e"
        );
    }

    #[test]
    fn an_environment_digest_matches_the_golden_vector() {
        let language = toml::from_str(
            r#"
            extensions = ["x"]
            source = "main.x"
            requires = ["x"]
            compile = { command = ["{x}", "-c"], mounts = ["/usr"] }
            run = { command = ["{x}"], env = { B = "2", A = "1" }, mounts = [], hide = ["/h"] }
            heap = { percent = 90, reserve = 1024, full = ["full"] }
            "#,
        );
        let limits = StatedLimits::default().resolve().unwrap();
        let environment = Environment {
            architecture: "x86_64".into(),
            enforcement: Enforcement::Cgroup,
            isolation: Isolation::Namespaces,
            sandbox_revision: 1,
            attribution_revision: 1,
            harness_revision: None,
            harness: None,
            zygote: None,
            system_calls: None,
            limits,
            compile_limits: Limits { pids: 512, ..limits },
            language: language.unwrap(),
            toolchain: ToolchainIdentity { version: "1".into(), digest: Digest::of(b"") },
            case_limits: BTreeMap::new(),
            helpers: Vec::new(),
        };
        assert_eq!(
            environment.digest().to_string(),
            "sha256:4511c485a558410d7e079f5221aee04ac534e5b8a2dfab254c8ca3b1354b6658"
        );
    }
}
