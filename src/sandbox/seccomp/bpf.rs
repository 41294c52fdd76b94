//! Compiles rules about system calls into a filter for the kernel.
//!
//! The kernel compiles a filter again for each sandbox, so it has to be short: a binary search on the call's number,
//! and then one block of instructions for each distinct way of answering.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::mem::offset_of;
use std::num::TryFromIntError;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_int, c_long, seccomp_data,
    sock_filter as Instruction,
};

use crate::sys::seccomp::Filter;

/// The kernel's `AUDIT_ARCH_*`: an ELF machine, with the flags for 64 bits and little-endian.
#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;

type Result<T> = std::result::Result<T, TryFromIntError>;

/// For each system call, the first rule whose conditions all hold decides the action.
pub struct Policy {
    pub rules: Vec<Rule>,
    pub otherwise: Action,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub call: c_long,
    pub tests: Vec<Condition>,
    pub answer: Action,
}

/// Each condition names an argument by its position, from 0. Only `Above` and `IsExactly` use more than the argument's low 32 bits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    Is(usize, c_int),
    HasAny(usize, c_int),
    HasNone(usize, c_int),
    Above(usize, u64),
    IsExactly(usize, u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Allow,
    /// The call fails with this `errno`.
    Fail(c_int),
    /// The call returns 0, and does nothing.
    Pretend,
    /// The call waits for the supervisor.
    Notify,
}

impl Policy {
    /// The filter kills a process that makes a call of a foreign ABI, because that ABI has other call numbers.
    pub fn compile(&self) -> Result<Filter> {
        let mut choices = BTreeMap::<u32, Vec<_>>::new();
        for Rule { call, tests, answer } in &self.rules {
            choices.entry((*call).try_into()?).or_default().push((&tests[..], *answer));
        }
        // `ranges` maps the first call number of each range to the index of its block. Block 0 has no rules.
        let (mut blocks, mut ranges) = (vec![Vec::new()], BTreeMap::from([(0, 0)]));
        for (call, own) in choices {
            let known = blocks.iter().position(|block| *block == own);
            ranges.extend([(call, known.unwrap_or(blocks.len())), (call + 1, 0)]);
            blocks.extend(known.is_none().then_some(own));
        }
        let mut ranges = Vec::from_iter(ranges);
        ranges.dedup_by_key(|(_, block)| *block);
        let blocks = blocks.iter().map(|choices| self.block(choices)).collect::<Result<Vec<_>>>()?;

        let mut filter = vec![
            load(offset_of!(seccomp_data, arch))?,
            jump(BPF_JEQ, ARCHITECTURE, [1, 0])?,
            finish(libc::SECCOMP_RET_KILL_PROCESS)?,
            load(offset_of!(seccomp_data, nr))?,
        ];
        filter.extend(search(&ranges, &blocks)?);
        filter.extend(blocks.concat());
        Ok(filter)
    }

    fn block(&self, choices: &[(&[Condition], Action)]) -> Result<Filter> {
        let mut block = Vec::new();
        for (tests, answer) in choices {
            let mut rest = vec![finish(answer.code())?];
            for test in tests.iter().rev() {
                rest = [test.instructions(rest.len())?, rest].concat();
            }
            block.extend(rest);
            if tests.is_empty() {
                return Ok(block);
            }
        }
        block.push(finish(self.otherwise.code())?);
        Ok(block)
    }
}

/// A binary search that ends in a jump to the block of the call's range. The blocks must follow it directly.
fn search(ranges: &[(u32, usize)], blocks: &[Filter]) -> Result<Filter> {
    let (mut steps, mut open) = (Vec::new(), vec![ranges]);
    while let Some(part) = open.pop() {
        let (below, above) = part.split_at(part.len() / 2);
        if below.is_empty() {
            continue;
        }
        let steps_left = ranges.len() - 2 - steps.len();
        let distance = |half: &[(u32, usize)], to_its_search| match half {
            [(_, block)] => steps_left + blocks[..*block].iter().map(Vec::len).sum::<usize>(),
            _ => to_its_search,
        };
        steps.push(jump(BPF_JGE, above[0].0, [distance(above, below.len() - 1), distance(below, 0)])?);
        open.extend([above, below]);
    }
    Ok(steps)
}

impl Condition {
    /// Returns instructions that continue with the next one if the condition holds, and otherwise skip `rest`
    /// instructions.
    fn instructions(self, rest: usize) -> Result<Filter> {
        let half = |argument: usize, word: usize| load(offset_of!(seccomp_data, args) + 8 * argument + 4 * word);
        Ok(match self {
            Self::Is(argument, value) => vec![half(argument, 0)?, jump(BPF_JEQ, value.cast_unsigned(), [0, rest])?],
            Self::HasAny(argument, bits) => vec![half(argument, 0)?, jump(BPF_JSET, bits.cast_unsigned(), [0, rest])?],
            Self::HasNone(argument, bits) => vec![half(argument, 0)?, jump(BPF_JSET, bits.cast_unsigned(), [rest, 0])?],
            Self::IsExactly(argument, value) => {
                let (high, low) = halves(value)?;
                let (of_high, of_low) = (jump(BPF_JEQ, high, [0, rest + 2])?, jump(BPF_JEQ, low, [0, rest])?);
                vec![half(argument, 1)?, of_high, half(argument, 0)?, of_low]
            }
            Self::Above(argument, value) => {
                let (high, low) = halves(value)?;
                vec![
                    half(argument, 1)?,
                    jump(BPF_JGT, high, [3, 0])?,
                    jump(BPF_JEQ, high, [0, rest + 2])?,
                    half(argument, 0)?,
                    jump(BPF_JGT, low, [0, rest])?,
                ]
            }
        })
    }
}

impl Action {
    fn code(self) -> u32 {
        match self {
            Self::Allow => libc::SECCOMP_RET_ALLOW,
            Self::Fail(error) => libc::SECCOMP_RET_ERRNO | error.cast_unsigned(),
            Self::Pretend => libc::SECCOMP_RET_ERRNO,
            Self::Notify => libc::SECCOMP_RET_USER_NOTIF,
        }
    }
}

/// The text that the policy's digest is computed from. It uses the kernel's numbers, so renaming code does not change
/// it.
impl Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rules = Vec::from_iter(&self.rules);
        rules.sort_by_key(|rule| rule.call);
        for Rule { call, tests, answer } in rules {
            write!(f, "{call}")?;
            tests.iter().try_for_each(|test| match test {
                Condition::Is(argument, value) => write!(f, " {argument}={value}"),
                Condition::HasAny(argument, bits) => write!(f, " {argument}&{bits}"),
                Condition::HasNone(argument, bits) => write!(f, " {argument}!&{bits}"),
                Condition::Above(argument, value) => write!(f, " {argument}>{value}"),
                Condition::IsExactly(argument, value) => write!(f, " {argument}=={value}"),
            })?;
            writeln!(f, " {:x}", answer.code())?;
        }
        writeln!(f, "{:x}", self.otherwise.code())
    }
}

fn halves(value: u64) -> Result<(u32, u32)> {
    Ok(((value >> 32).try_into()?, (value & 0xffff_ffff).try_into()?))
}

fn load(offset: usize) -> Result<Instruction> {
    Ok(Instruction { code: (BPF_LD | BPF_W | BPF_ABS).try_into()?, jt: 0, jf: 0, k: offset.try_into()? })
}

/// The jump skips `holds` instructions if the comparison is true, and otherwise `fails` instructions.
fn jump(comparison: u32, k: u32, [holds, fails]: [usize; 2]) -> Result<Instruction> {
    Ok(Instruction { code: (BPF_JMP | comparison).try_into()?, jt: holds.try_into()?, jf: fails.try_into()?, k })
}

fn finish(k: u32) -> Result<Instruction> {
    Ok(Instruction { code: BPF_RET.try_into()?, jt: 0, jf: 0, k })
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Runs a filter as the kernel would.
    fn run(filter: &Filter, architecture: u32, call: u32, arguments: [u64; 6]) -> u32 {
        let words = [call, architecture, 0, 0].map(u32::to_le_bytes);
        let data = [words.as_flattened(), arguments.map(u64::to_le_bytes).as_flattened()].concat();
        let (mut at, mut value) = (0, 0);
        loop {
            let Instruction { code, jt, jf, k } = filter[at];
            let holds = match u32::from(code) {
                BPF_RET => return k,
                code if code == BPF_LD | BPF_W | BPF_ABS => {
                    value = u32::from_le_bytes(data[k as usize..][..4].try_into().unwrap());
                    true
                }
                code if code == BPF_JMP | BPF_JEQ => value == k,
                code if code == BPF_JMP | BPF_JGE => value >= k,
                code if code == BPF_JMP | BPF_JGT => value > k,
                code if code == BPF_JMP | BPF_JSET => value & k != 0,
                code => panic!("the instruction {code:x}"),
            };
            at += 1 + usize::from(if holds { jt } else { jf });
        }
    }

    pub fn assert_compiles_faithfully(policy: &Policy, arguments: [u64; 6]) {
        let low = |argument: usize| u32::try_from(arguments[argument] & 0xffff_ffff).unwrap().cast_signed();
        let holds = |test: &Condition| match *test {
            Condition::Is(argument, value) => low(argument) == value,
            Condition::HasAny(argument, bits) => low(argument) & bits != 0,
            Condition::HasNone(argument, bits) => low(argument) & bits == 0,
            Condition::Above(argument, value) => arguments[argument] > value,
            Condition::IsExactly(argument, value) => arguments[argument] == value,
        };
        let filter = policy.compile().unwrap();
        for call in (0..600).chain([1 << 30, u32::MAX]) {
            let rule = policy.rules.iter().find(|rule| rule.call == c_long::from(call) && rule.tests.iter().all(holds));
            let wanted = rule.map_or(policy.otherwise, |rule| rule.answer);
            assert_eq!(run(&filter, ARCHITECTURE, call, arguments), wanted.code(), "{call} {arguments:?}");
        }
        assert_eq!(run(&filter, 0x4000_0003, 1, arguments), libc::SECCOMP_RET_KILL_PROCESS);
    }

    fn argument() -> impl Strategy<Value = u64> {
        (0..3u64, 0..4u64).prop_map(|(high, low)| high << 32 | low)
    }

    fn rule() -> impl Strategy<Value = Rule> {
        let test = (0..5, 0..6usize, 0..4, argument()).prop_map(|(kind, at, small, large)| match kind {
            0 => Condition::Is(at, small),
            1 => Condition::HasAny(at, small),
            2 => Condition::HasNone(at, small),
            3 => Condition::IsExactly(at, large),
            _ => Condition::Above(at, large),
        });
        let answer = prop::sample::select(vec![Action::Allow, Action::Fail(1), Action::Pretend, Action::Notify]);
        (0..24i64, prop::collection::vec(test, 0..3), answer).prop_map(|(call, tests, answer)| Rule {
            call,
            tests,
            answer,
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_filter_gives_the_answer_of_the_first_rule_that_matches(
            rules in prop::collection::vec(rule(), 0..16),
            arguments in prop::array::uniform6(argument()),
        ) {
            assert_compiles_faithfully(&Policy { rules, otherwise: Action::Fail(38) }, arguments);
        }
    }
}
