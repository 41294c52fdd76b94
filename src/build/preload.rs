//! Chooses what a Python program's zygote imports beforehand, from the program's source (docs/languages.md).

use crate::model::Size;
use crate::sandbox::{COMMON_MODULES, Command, Fork};

/// Under `watchdog`, the modules that a program does not need still count as a few MiB of its memory.
const MIN_MEMORY_FOR_MODULES: Size = Size::mib(64);

/// Only an import on a line that is not indented counts. A wrong guess costs only time.
pub fn choose_zygote(command: &mut Command, source: &[u8]) {
    let is_import = |line: &&[u8]| line.starts_with(b"import ") || line.starts_with(b"from ");
    let lines = source.split(|&byte| byte == b'\n').filter(is_import);
    let words: Vec<_> = lines.flat_map(|line| line.split(|byte| b" ,.;\r".contains(byte))).collect();
    let imports = |module: &str| words.contains(&module.as_bytes());
    // A zygote for numpy cannot start threads, because its children are in another pid namespace.
    let is_single = |name: &&str| command.env.get(*name).is_some_and(|threads| threads == "1");
    let needs_no_thread = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"].iter().all(is_single);
    let has_room = command.limits.memory >= MIN_MEMORY_FOR_MODULES;
    command.fork = command.fork.map(|plain| match () {
        () if imports("numpy") && needs_no_thread => Fork::ScriptWithNumpy,
        () if COMMON_MODULES.split(' ').any(imports) && has_room => Fork::ScriptWithCommonModules,
        () => plain,
    });
}
