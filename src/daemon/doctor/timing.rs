//! Finds the host's settings that make a program's time vary from run to run.

use std::collections::BTreeSet;
use std::path::Path;

use crate::api::{Finding, Health};
use crate::sys::procfs;

/// `root` is the folder that holds `sys` and `proc`. `cpus` are the CPUs that programs may run on.
pub fn findings(root: &Path, cpus: &[usize]) -> [Finding; 3] {
    let read = |path: &str| procfs::read(root.join(path)).map(|text| text.trim().to_owned());
    let of_each = |file: &str| {
        cpus.iter().filter_map(|cpu| read(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"))).collect::<Vec<_>>()
    };
    let judge = |name, fault: Option<String>, well: &str, advice| match fault {
        Some(fault) => Finding::new(name, Health::Warning, fault, Some(advice)),
        None => Finding::new(name, Health::Ok, well, None),
    };

    let shared = of_each("topology/core_cpus_list").into_iter().find(|siblings| siblings.contains([',', '-']));
    let smt =
        shared.map(|siblings| format!("CPUs {siblings} share a core, so work on one slows a program on the other"));

    let governors: BTreeSet<_> =
        of_each("cpufreq/scaling_governor").into_iter().filter(|name| name != "performance").collect();
    let boost = read("sys/devices/system/cpu/cpufreq/boost").is_some_and(|on| on == "1")
        || read("sys/devices/system/cpu/intel_pstate/no_turbo").is_some_and(|off| off == "0");
    let scaling: Vec<_> = governors
        .iter()
        .map(|name| format!("the governor {name}"))
        .chain(boost.then(|| "turbo boost".to_owned()))
        .collect();
    let frequency = (!scaling.is_empty()).then(|| format!("the CPUs' speed varies, through {}", scaling.join(" and ")));

    let swaps = read("proc/swaps").and_then(|table| Some(table.lines().nth(1)?.split_whitespace().next()?.to_owned()));
    let swap = swaps.map(|first| {
        format!("{first} is on, so the judge and its toolchains can be paged out, and under watchdog programs too")
    });

    [
        judge(
            "smt",
            smt,
            "no CPU is seen to share a core",
            "write off to /sys/devices/system/cpu/smt/control, or boot with nosmt",
        ),
        judge(
            "frequency",
            frequency,
            "no scaling is seen; a virtual machine cannot see its host's",
            "choose the performance governor, and turn boost off",
        ),
        judge("swap", swap, "there is none", "swapoff -a"),
    ]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_source_of_unfair_timing_gets_its_own_warning() {
        let cpu = "sys/devices/system/cpu";
        let header = "Filename\tType\tSize\tUsed\tPriority\n";
        for (file, content, warned) in [
            (format!("{cpu}/cpu1/topology/core_cpus_list"), "1\n", &[][..]),
            (format!("{cpu}/cpu1/topology/core_cpus_list"), "1,5\n", &["smt"]),
            (format!("{cpu}/cpu2/topology/core_cpus_list"), "2-3\n", &[]),
            (format!("{cpu}/cpu0/cpufreq/scaling_governor"), "performance\n", &[]),
            (format!("{cpu}/cpu0/cpufreq/scaling_governor"), "schedutil\n", &["frequency"]),
            (format!("{cpu}/cpufreq/boost"), "1\n", &["frequency"]),
            (format!("{cpu}/intel_pstate/no_turbo"), "1\n", &[]),
            (format!("{cpu}/intel_pstate/no_turbo"), "0\n", &["frequency"]),
            ("proc/swaps".to_owned(), header, &[]),
            ("proc/swaps".to_owned(), &format!("{header}/swap file 1024 0 -2\n"), &["swap"]),
        ] {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir_all(root.path().join(&file).parent().unwrap()).unwrap();
            fs::write(root.path().join(&file), content).unwrap();
            let warnings =
                findings(root.path(), &[0, 1]).into_iter().filter(|finding| finding.status == Health::Warning);
            assert_eq!(warnings.map(|finding| finding.name).collect::<Vec<_>>(), warned, "{file}: {content}");
        }
    }
}
