//! The folder that holds the harness of function tasks, with its bytecode for one toolchain.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;

use super::cache::{BuildFolder, SealedBuild};
use super::compile::{Builder, Compiled, JobRunner};
use super::executable::ProgramFolder;
use super::prepared::usable;
use super::recipe::BuildIdentity;
use crate::error::Result;
use crate::lock::Mutex;
use crate::model::{Digest, Encoding, HARNESS, harness_digest};
use crate::sandbox::{Command, Given};
use crate::toolchain::{CommandInput, Toolchain};

/// At its start, a run trusts a check of the folder that is at most this old. At its end, it always makes a new check.
const MAX_CHECK_AGE: Duration = Duration::from_millis(50);
/// After this long without a run, a folder is left to the build cache. Its toolchain may have been replaced.
const MAX_UNUSED: Duration = Duration::from_secs(60 * 60);
/// The bytecode is never compared with its source, because the folder is checked as a whole.
const PRECOMPILE: &str = "import py_compile as p, sys
for path in sys.argv[1:]:
    p.compile(path, doraise=True, invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)";

/// The folders that runs have used lately, by the digest of their toolchain.
#[derive(Default)]
pub struct HarnessFolders(Mutex<HashMap<Digest, Arc<SealedBuild>>>);

impl<R: JobRunner> Builder<'_, R> {
    /// Returns the harness's folder. Without its bytecode the harness works in the same way, but starts more slowly.
    pub async fn harness(&self, known: &HarnessFolders, toolchain: &Toolchain) -> Result<ProgramFolder> {
        let last = known.0.lock().get(&toolchain.identity.digest).cloned();
        let sealed = match last.filter(|it| it.was_intact_within(MAX_CHECK_AGE) || it.is_intact()) {
            Some(sealed) => sealed,
            None => {
                let precompiled = Box::pin(self.precompiled_harness(toolchain)).await;
                let will_try_again = precompiled.is_none() && self.may_prepare(&toolchain.has_no_bytecode);
                let sealed = block_in_place(|| SealedBuild::of(precompiled.map_or_else(|| self.plain_harness(), Ok)?))?;
                let mut known = known.0.lock();
                known.retain(|_, it| it.was_intact_within(MAX_UNUSED));
                known.extend((!will_try_again).then(|| (toolchain.identity.digest, sealed.clone())));
                sealed
            }
        };
        self.in_use.add_sealed(&sealed);
        Ok(ProgramFolder { build: sealed.build.clone(), isolation: self.host.isolation })
    }

    async fn precompiled_harness(&self, toolchain: &Toolchain) -> Option<Arc<BuildFolder>> {
        if !self.may_prepare(&toolchain.has_no_bytecode) {
            return None;
        }
        let mut digest = Encoding::new("judged.bytecode.1");
        digest.field("harness", harness_digest()).field("script", PRECOMPILE);
        let precompile = async {
            let folder = self.program_folder()?;
            let report = self.execute_compiler(self.precompile_command(toolchain)?, &folder).await;
            Ok(Compiled::new(report, folder))
        };
        let identity = BuildIdentity { digest: digest.finish(), origins: &[] };
        let compiled = self.cached_or(precompile, toolchain, identity).await.ok()?;
        let what = format!("the harness's bytecode for {}", toolchain.identity.version);
        usable(compiled, Some(HARNESS[0].0), &what, &toolchain.has_no_bytecode)
    }

    /// A zygote will load the bytecode with its privileges. So `-I` and `-S` keep every installed package out of this step.
    fn precompile_command(&self, toolchain: &Toolchain) -> Result<Command> {
        let (entry, limits) = (HARNESS[0].0, &self.host.compile_limits);
        let input = CommandInput { entry, sources: &[], defines: &[], program: Path::new("."), limits };
        let mut command = Command { fork: None, ..toolchain.harness_command(&input)? };
        let modules = HARNESS[1..].iter().map(|(name, _)| *name);
        command.arguments.truncate(1);
        command.arguments.extend(["-I", "-S", "-c", PRECOMPILE].into_iter().chain(modules).map(String::from));
        command.files.extend(HARNESS.iter().map(|&(name, text)| (name.to_owned(), Given::Text(text.to_owned()))));
        Ok(command)
    }

    fn plain_harness(&self) -> Result<Arc<BuildFolder>> {
        let folder = self.program_folder()?;
        folder.fill(HARNESS.iter().copied(), |text, target| fs::write(target, text)).map(|()| folder.build)
    }
}
