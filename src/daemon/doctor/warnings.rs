//! The ways in which a daemon can be weaker than its user may think, and what to do about them.

use crate::engine::{Engine, host};
use crate::model::Isolation;
use crate::sandbox;

pub const HOW_TO_DELEGATE: &str = "on a host with cgroup v2 alone, run judged as a systemd service with Delegate=yes, \
    or through `systemd-run --scope -p Delegate=yes` (with --user if you are not root); \
    a hybrid host must first boot with systemd.unified_cgroup_hierarchy=1; \
    a container needs --cgroupns private and --security-opt writable-cgroups=true \
    (with Podman, --security-opt unmask=ALL), and must not have --init";

pub const HOW_TO_ISOLATE: &str = "Isolation needs Linux 5.14 or later, and either root with CAP_SYS_ADMIN or user namespaces, \
    which containers and Ubuntu's AppArmor policy often forbid. For trusted code only, `isolation = \"none\"` needs neither";

/// Returns the warnings that every daemon shows as it starts, one line for each.
pub fn at_start(engine: &Engine) -> Vec<String> {
    let fallback = engine.cgroups().fallback.iter().map(|why| format!("enforcement is watchdog, not cgroup: {why}"));
    fallback.chain(no_intercepts(engine)).chain(overbooking(engine)).collect()
}

/// Warns if programs are isolated, and yet run under the daemon's own uid.
pub fn shared_uid(engine: &Engine) -> Option<String> {
    let config = &engine.settings().config;
    let why = sandbox::why_uids_are_shared(config.uids).filter(|_| config.isolation == Isolation::Namespaces)?;
    Some(format!("programs share the daemon's uid on the host, since {why}"))
}

pub fn no_intercepts(engine: &Engine) -> Option<String> {
    let detail = "this container's runtime intercepts system calls, so the judge cannot: it sees less of what a program allocates";
    (!engine.can_intercept()).then(|| detail.to_owned())
}

pub fn overbooking(engine: &Engine) -> Option<String> {
    let (slots, cores) = (engine.slots(), host::cores(&host::cpus(&engine.settings().config)));
    if slots > cores {
        return Some(format!("{slots} slots share {cores} cores, so programs will wait for each other"));
    }
    let (budget, usable) = (engine.load().budget, host::usable_memory());
    (budget > usable)
        .then(|| format!("the memory budget of {budget} is more than the host's {usable}, so it can run out"))
}
