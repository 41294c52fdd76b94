//! What the compiles and executions of one run have in common.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::host::Cgroups;
use super::pool::PoolMember;
use super::settings::Settings;
use super::slots::{SlotRunner, Slots};
use super::temporary::TemporaryFolder;
use crate::build::{BuildCache, Builder, BuildsInUse, HarnessSources};
use crate::store::Blobs;

/// What all the runs of one engine share.
pub(super) struct Resources {
    pub blobs: Arc<Blobs>,
    pub temporary: TemporaryFolder,
    pub builds: BuildCache,
    pub harness: HarnessSources,
    pub slots: Slots,
    /// This field is last, so that the cgroup tree is removed after everything that uses it.
    pub cgroups: Cgroups,
}

#[derive(Clone)]
pub struct RunContext {
    pub(super) resources: Arc<Resources>,
    /// A run keeps these settings even if the config is reloaded meanwhile.
    pub settings: Arc<Settings>,
    pub(super) member: Arc<PoolMember>,
    pub(super) cancel: CancellationToken,
    pub(super) builds: Arc<BuildsInUse>,
}

impl RunContext {
    pub fn runner(&self) -> SlotRunner<'_> {
        let (slots, retries) = (&self.resources.slots, self.settings.config.retries);
        SlotRunner { slots, member: &self.member, cancel: &self.cancel, retries }
    }

    pub fn builder(&self) -> Builder<'_, SlotRunner<'_>> {
        Builder {
            runner: self.runner(),
            cache: &self.resources.builds,
            in_use: &self.builds,
            blobs: &self.resources.blobs,
            temporary: &self.resources.temporary.path,
            config: &self.settings.config,
            host: &self.settings.host,
            owner: &self.member.tenant().owner,
            priority: self.member.tenant().priority,
            cancel: &self.cancel,
        }
    }
}
