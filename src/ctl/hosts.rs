//! `judgectl hosts`: a fleet's workers, and the environments that they must have.

use super::layout::{Cell, Table, line, list};
use super::session::Session;
use super::status::{CommandResult, Status};
use super::terminal::Stream;
use crate::api::{AdoptRequest, Adopted, Host, HostState, Hosts};
use crate::describe::count;

#[derive(clap::Subcommand)]
pub enum HostsCommand {
    /// Make a worker's environments the current ones. Results from other environments become stale
    Adopt {
        host: String,
        /// The languages to adopt [default: all that both the worker and the coordinator know]
        #[arg(value_name = "LANGUAGE")]
        languages: Vec<String>,
    },
}

pub async fn perform(session: &Session, command: Option<&HostsCommand>) -> CommandResult {
    if let Some(HostsCommand::Adopt { host, languages }) = command {
        let request = AdoptRequest { host: host.clone(), languages: languages.clone() };
        session.present(&session.client.post("/v1/adopt", &request).await?, |Adopted { changes }| {
            let changes: Vec<_> = changes.iter().map(by_language).collect();
            line(&format!("adopted {} from {host}", count(changes.len(), "new environment"))) + &list(&changes)
        });
        return Ok(Status::Passed);
    }
    let fleet: Hosts = session.client.get("/v1/hosts", &()).await?;
    session.present(&fleet, for_people);
    let is_healthy = |host: &Host| host.state == HostState::Ready && host.drift.is_empty() && !host.shared_name;
    Ok(match fleet.broker_error {
        Some(_) => Status::JudgeFailed,
        None => Status::passed_if(
            !fleet.environments.is_empty() && !fleet.hosts.is_empty() && fleet.hosts.iter().all(is_healthy),
        ),
    })
}

fn by_language((language, changes): (&String, &Vec<String>)) -> String {
    format!("{language}: {}", changes.join(", "))
}

fn for_people(fleet: &Hosts) -> String {
    let mut hosts = Table::new("HOST STATE SLOTS BUSY RUNS MEMORY TOOLCHAINS");
    for it in &fleet.hosts {
        let style =
            if it.state == HostState::Ready { Stream::Out.style().green() } else { Stream::Out.style().yellow() };
        let [slots, busy, runs] = [it.slots, it.busy_slots, it.running].map(|number| Cell::from(number.to_string()));
        let toolchains = it.toolchains.keys().map(String::as_str).collect::<Vec<_>>().join(" ");
        let shared = it.shared_name.then(|| "several workers have this name: give each its own `host`".to_owned());
        let drift = it.drift.iter().map(|drift| format!("drift in {}", by_language(drift)));
        let (state, memory) = (Cell::styled(style.apply_to(it.state)), it.memory_bytes.to_string());
        hosts.row(
            [(&it.host).into(), state, slots, busy, runs, memory.into(), toolchains.into()],
            &Vec::from_iter(drift.chain(shared)),
        );
    }
    let mut environments = Table::new("LANGUAGE HOSTS ENFORCEMENT ISOLATION FROM TOOLCHAIN");
    for it in &fleet.environments {
        let (ready, enforcement, isolation) =
            (it.ready_hosts.to_string(), it.enforcement.to_string(), it.isolation.to_string());
        environments.row(
            [&it.language, &ready, &enforcement, &isolation, &it.host, &it.toolchain.version].map(Into::into),
            &[],
        );
    }
    let broker = fleet.broker_error.as_ref().map(|error| line(&format!("cannot use the broker: {error}")) + "\n");
    broker.unwrap_or_default()
        + &hosts.or("there are no workers")
        + "\n"
        + &environments.or("no environment is current: an admin takes a worker's, with `judgectl hosts adopt HOST`")
}
