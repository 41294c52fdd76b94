//! Judge0's routes that describe the service.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::{Extension, Json};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::languages::Judge0Language;
use super::limits::{Bounds, written};
use super::status::{DESCRIPTIONS, Judge0Status};
use super::{MAX_BATCH, VERSION, archive, callbacks};
use crate::api::Fault;
use crate::engine::host;
use crate::http::app::App;
use crate::model::Size;
use crate::service::Caller;
use crate::sys;

pub const NOT_JUDGE0: &str = concat!(
    "This is judged ",
    env!("CARGO_PKG_VERSION"),
    ", which speaks Judge0's protocol. It has no code of Judge0 or isolate.\n"
);
const DAYS: i64 = 30;

pub async fn statuses() -> Json<Vec<Value>> {
    Json((1..).zip(DESCRIPTIONS).map(|(id, description)| json!({"id": id, "description": description})).collect())
}

pub async fn about() -> Json<Value> {
    Json(
        json!({"version": VERSION, "homepage": "", "source_code": "", "maintainer": concat!("judged ", env!("CARGO_PKG_VERSION"))}),
    )
}

pub async fn authorize(Extension(caller): Extension<Caller>) -> Result<(), Fault> {
    Ok(caller.check_owns_tickets()?)
}

pub async fn config(Extension(caller): Extension<Caller>) -> Result<Json<Value>, Fault> {
    let (config, Bounds { defaults, maxima }) = (caller.config(), Bounds::of(&caller)?);
    let mut info = json!({
        "maintenance_mode": false, "use_docs_as_homepage": false, "submission_cache_duration": 0.0,
        "enable_wait_result": true, "enable_compiler_options": true, "allowed_languages_for_compile_options": [],
        "enable_command_line_arguments": true, "enable_additional_files": true, "max_extract_size": archive::MAX_EXTRACTED.0 >> 10,
        "enable_batched_submissions": true, "max_submission_batch_size": MAX_BATCH, "max_queue_size": config.queue_limit,
        "enable_submission_delete": caller.check_owns_tickets().is_ok(), "redirect_stderr_to_stdout": false,
        "enable_callbacks": !config.judge0.callback_hosts.is_empty(), "callbacks_max_tries": callbacks::MAX_TRIES,
        "callbacks_timeout": callbacks::TIMEOUT.as_secs_f64(),
    });
    for ((name, default), (_, most)) in defaults.by_name().into_iter().zip(maxima.by_name()) {
        (info[name], info[format!("max_{name}")]) = (written(name, default), written(name, most));
    }
    for (name, _) in super::request::REFUSED_FLAGS {
        (info[name], info[format!("allow_{name}")]) = (json!(false), json!(false));
    }
    Ok(Json(info))
}

pub async fn system(Extension(caller): Extension<Caller>) -> Json<Value> {
    let info = rustix::system::sysinfo();
    Json(json!({
        "Architecture": std::env::consts::ARCH, "CPU(s)": host::cpus(caller.config()).len().to_string(),
        "Mem": host::memory().to_string(), "Swap": Size(info.totalswap * u64::from(info.mem_unit)).to_string(),
    }))
}

/// A slot counts as a worker. No slot is ever paused, and a failure is a submission's status and not a worker's.
pub async fn workers(State(app): State<App>) -> Json<Value> {
    let activity = app.service.scheduler.activity();
    let working = activity.busy_slots.min(activity.slots);
    Json(json!([{
        "queue": VERSION, "size": activity.waiting, "available": activity.slots, "idle": activity.slots - working,
        "working": working, "paused": 0, "failed": 0,
    }]))
}

/// Counts only the caller's own submissions.
pub async fn statistics(Extension(caller): Extension<Caller>) -> Result<Json<Value>, Fault> {
    block_in_place(|| {
        let (mut days, mut languages, mut statuses) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for counted in caller.ticket_counts("language_id")? {
            *days.entry(counted.day).or_insert(0) += counted.count;
            *languages.entry(serde_json::from_value::<u32>(counted.detail).unwrap_or_default()).or_insert(0) +=
                counted.count;
            *statuses.entry(counted.ending.map_or(Judge0Status::InQueue, Judge0Status::of)).or_insert(0) +=
                counted.count;
        }
        let on_day = |ago: i64| {
            let day = format!("{:.10}", (Timestamp::now() - SignedDuration::from_hours(24 * ago)).to_string());
            (days.get(&day).copied().unwrap_or(0), day)
        };
        let last_days = BTreeMap::from_iter((1..=DAYS).map(on_day).map(|(count, day)| (day, count)));
        let language = |id| json!({"id": id, "name": Judge0Language::find(&caller, id).map(|it| it.name)});
        let status = |it: Judge0Status| json!({"id": it as u8, "name": it.description()});
        let (now, size) = (sys::timestamp(), caller.disk_usage()?);
        Ok(Json(json!({
            "created_at": now, "cached_until": now,
            "submissions": {"total": days.values().sum::<u64>(), "today": on_day(0).0, "last_30_days": last_days},
            "languages": ranked(languages, "language", language), "statuses": ranked(statuses, "status", status),
            "database": {"size_pretty": size.to_string(), "size_in_bytes": size},
        })))
    })
}

fn ranked<T>(counts: BTreeMap<T, u64>, key: &str, describe: impl Fn(T) -> Value) -> Vec<Value> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().map(|(it, count)| json!({key: describe(it), "count": count})).collect()
}
