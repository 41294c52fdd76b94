//! Health and metrics. They name no run, and take no role.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::{Reply, Shared};
use crate::api::{Code, Health, Vitals};
use crate::model::Size;

/// With less than this free, the next few runs would fail.
const LEAST_FREE: Size = Size::mib(16);

/// Whether the daemon can take work.
#[utoipa::path(get, path = "/v1/health", responses((status = 200, description = "It can", body = Vitals)))]
pub async fn health(State(judge): Shared) -> Reply<Vitals> {
    if judge.stop.drain.is_cancelled() {
        return Err(judge.stop.fault());
    }
    let free = judge.store.blobs.free_space()?;
    if free < LEAST_FREE {
        return Err(Code::DiskFull.fault(format!("the daemon's disk has only {free} free")));
    }
    let (enforcement, isolation) = judge.modes();
    Ok(Json(Vitals { status: Health::Ok, enforcement, isolation, activity: judge.activity() }))
}

/// For Prometheus.
#[utoipa::path(get, path = "/v1/metrics", responses((status = 200, description = "The metrics", content_type = "application/openmetrics-text")))]
pub async fn metrics(State(judge): Shared) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], judge.metrics())
}
