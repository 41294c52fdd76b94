//! The folder that holds the harness of function tasks, with its bytecode for one toolchain.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tokio::task::block_in_place;

use super::cache::{BuildFolder, SealedBuild};
use super::compile::{Builder, Compiled, JobRunner};
use super::executable::ProgramFolder;
use super::prepared::usable;
use super::recipe::BuildIdentity;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::model::{Encoding, HARNESS, harness_digest};
use crate::sandbox::{Command, Given};
use crate::toolchain::{CommandInput, Toolchain};

/// The bytecode is not compared with its source when it is loaded, because the cache checks the folder as a whole. Each file
/// is read back here, because Python does not notice if the output limit cuts one short.
const PRECOMPILE: &str = "import marshal, py_compile as p, sys
for path in sys.argv[1:]:
    with open(p.compile(path, doraise=True, invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH), 'rb') as file:
        marshal.loads(file.read()[16:])";

/// The harness without bytecode. It is written when it is first needed.
#[derive(Default)]
pub struct HarnessSources(Mutex<Option<Arc<SealedBuild>>>);

impl<R: JobRunner> Builder<'_, R> {
    /// Returns the harness's folder. Without its bytecode the harness works in the same way, but starts more slowly.
    pub async fn harness(&self, sources: &HarnessSources, toolchain: &Toolchain) -> Result<ProgramFolder> {
        let sealed = match Box::pin(self.precompiled_harness(toolchain)).await {
            Some(build) => {
                build.watch_for_changes();
                SealedBuild::of(build)?
            }
            None => block_in_place(|| self.harness_sources(sources))?,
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
            if !self.may_prepare(&toolchain.has_no_bytecode) {
                return Err(Error::new("it has failed while this run waited for its turn"));
            }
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

    fn harness_sources(&self, HarnessSources(known): &HarnessSources) -> Result<Arc<SealedBuild>> {
        let mut known = known.lock();
        if let Some(sealed) = known.as_ref().filter(|sealed| sealed.is_intact()) {
            return Ok(sealed.clone());
        }
        let folder = self.program_folder()?;
        folder.fill(HARNESS.iter().copied(), |text, target| fs::write(target, text))?;
        SealedBuild::of(folder.build).map(|sealed| known.insert(sealed).clone())
    }
}
