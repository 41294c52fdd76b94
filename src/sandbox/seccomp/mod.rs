//! System call filters: the policy, its digest, and its installation in a launcher.

mod bpf;
mod calls;
mod policy;

use self::bpf::Policy;
pub use self::policy::Intercepted;
use crate::error::{Context, Result};
use crate::model::{Digest, Encoding, Enforcement, Isolation, Size};
use crate::sys::launch::KeyedFilter;
use crate::sys::seccomp::{self, Filter, Listener};

/// Returns the filter for an init and the programs that it starts, with a new key.
pub fn for_init() -> Result<KeyedFilter> {
    let key = getrandom::u64().step("choose a key for the seccomp filter")?;
    Ok(KeyedFilter { filter: compile(&policy::for_program(Some(key)))?, key: key.try_into().step("keep the key")? })
}

pub fn for_forks() -> Result<Filter> {
    compile(&policy::for_program(None))
}

/// Puts this process and all that it starts under the launcher's filter.
///
/// Returns `None` if a container's runtime already holds the only listener. No call is intercepted in that case.
pub fn install(enforcement: Enforcement, isolation: Isolation, max_allocation: Size) -> Result<Option<Listener>> {
    let filter = |intercepts| compile(&policy::for_launcher(enforcement, isolation, intercepts));
    let intercepting = filter(policy::intercepts(enforcement, isolation, max_allocation))?;
    let listener = seccomp::install_with_listener(&intercepting).step("install a seccomp filter")?;
    if listener.is_none() {
        seccomp::install(&filter(Vec::new())?).step("install a seccomp filter")?;
    }
    Ok(listener)
}

/// The digest changes if any system call gets another answer under these settings. It does not depend on the host's
/// memory.
pub fn policy_digest(enforcement: Enforcement, isolation: Isolation, can_intercept: bool) -> Digest {
    let intercepts = if can_intercept { policy::intercepts(enforcement, isolation, Size(0)) } else { Vec::new() };
    let launcher = policy::for_launcher(enforcement, isolation, intercepts);
    let programs = [Some(0), None].into_iter().filter(|_| isolation == Isolation::Namespaces).map(policy::for_program);
    let mut encoding = Encoding::new("judged.system_calls.1");
    encoding.field("launcher", launcher).each("program", programs);
    encoding.finish()
}

fn compile(policy: &Policy) -> Result<Filter> {
    policy.compile().step("compile a seccomp filter")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const MODES: [(Enforcement, Isolation); 4] = [
        (Enforcement::Cgroup, Isolation::Namespaces),
        (Enforcement::Cgroup, Isolation::None),
        (Enforcement::Watchdog, Isolation::Namespaces),
        (Enforcement::Watchdog, Isolation::None),
    ];

    #[test]
    fn every_policy_compiles_to_its_own_answers() {
        let for_launcher = |(enforcement, isolation)| {
            policy::for_launcher(enforcement, isolation, policy::intercepts(enforcement, isolation, Size::mib(8192)))
        };
        for policy in MODES.map(for_launcher).into_iter().chain([Some(1), None].map(policy::for_program)) {
            for arguments in [[0; 6], [1; 6], [1, 4, 7, 0, 0, 0], [17, 1 << 34, 3, 0x22, 0, 0], [u64::MAX; 6]] {
                bpf::tests::assert_compiles_faithfully(&policy, arguments);
            }
        }
    }

    #[test]
    fn no_call_is_in_two_groups() {
        use calls::*;
        let all = [ALLOWED, ALLOWED_HERE, PRETENDED, UNSUPPORTED, PRIVILEGED, FOR_LAUNCHING].concat();
        assert_eq!(BTreeSet::from_iter(&all).len(), all.len());
    }

    #[test]
    fn policies_that_differ_have_different_digests() {
        let digests =
            MODES.map(|(enforcement, isolation)| [false, true].map(|it| policy_digest(enforcement, isolation, it)));
        // With no isolation, the two kinds of enforcement have the same policy.
        assert_eq!(BTreeSet::from_iter(digests.concat()).len(), 2 * (MODES.len() - 1));
    }
}
