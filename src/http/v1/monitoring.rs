//! Health and metrics. These routes name no run, and need no role.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::reply::Reply;
use crate::api::HealthReport;
use crate::http::app::App;

/// Says whether the daemon can take work.
#[utoipa::path(get, path = "/v1/health", responses((status = 200, description = "The daemon can take work", body = HealthReport)))]
pub async fn health(State(app): State<App>) -> Reply<HealthReport> {
    Ok(Json(app.service.vitals()?))
}

/// Returns the metrics for Prometheus.
#[utoipa::path(get, path = "/v1/metrics", responses((status = 200, description = "The metrics", content_type = "application/openmetrics-text")))]
pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.service.metrics())
}
