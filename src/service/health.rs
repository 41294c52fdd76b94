//! Checks that the daemon's own files and processes are working.

use super::error::{Result, ServiceError};
use super::state::Service;
use crate::api::{Health, HealthReport};
use crate::error::Error;
use crate::fleet::Fleet;
use crate::model::Size;

/// With less free disk space than this, the next few runs would fail.
const MIN_FREE_SPACE: Size = Size::mib(16);

impl Service {
    /// Fails if whatever the daemon stores from now on would be lost.
    pub fn check_state(&self) -> Result<()> {
        if let Some(file) = self.state_files.iter().find(|file| file.is_lost()) {
            return Err(unhealthy(format!(
                "{} was removed or replaced while the daemon ran: restore it if need be, and restart the daemon",
                file.path.display()
            )));
        }
        let temporary = self.engine.temporary();
        temporary.restore();
        match temporary.path.is_dir() {
            true => Ok(()),
            false => Err(unhealthy(format!("the folder {} cannot be made", temporary.path.display()))),
        }
    }

    /// Checks the state, the launchers and the socket.
    pub fn check_health(&self) -> Result<()> {
        self.check_state()?;
        match (self.engine.stalled_launchers(), self.lost_socket.lock().clone()) {
            (0, None) => Ok(()),
            (0, Some(error)) => Err(ServiceError::Unhealthy(error)),
            (count, _) => {
                Err(unhealthy(format!("{count} of the daemon's launchers are stopped or overdue, and hold slots")))
            }
        }
    }

    /// Returns the health report, or fails if the daemon cannot take work.
    pub fn vitals(&self) -> Result<HealthReport> {
        self.shutdown().check()?;
        self.check_health()?;
        let broker = self.fleet.iter().try_for_each(Fleet::check_broker);
        // Strangers can read this, so it does not say where the broker is.
        broker.map_err(|_| unhealthy("the fleet's broker cannot be used: the doctor says why".to_owned()))?;
        let free = self.store.blobs.free_space()?;
        if free < MIN_FREE_SPACE {
            return Err(ServiceError::DiskAlmostFull(free));
        }
        let (host, activity) = (self.settings().host, self.scheduler.activity());
        Ok(HealthReport { status: Health::Ok, enforcement: host.enforcement, isolation: host.isolation, activity })
    }
}

fn unhealthy(message: String) -> ServiceError {
    ServiceError::Unhealthy(Error::new(message))
}
