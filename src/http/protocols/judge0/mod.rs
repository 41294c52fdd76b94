//! The protocol of Judge0 CE 1.13 (docs/guides/judge0.md). A submission is a stored snippet, and its token is a ticket.

mod archive;
mod callbacks;
mod fields;
mod info;
mod languages;
mod limits;
mod parameters;
mod request;
mod status;
mod submissions;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use serde_json::json;

pub use self::callbacks::deliver_callbacks;
use super::Routes;
use crate::api::{Code, Fault};
use crate::model::Right::{Enter, Run};

/// The official client knows its language ids only for certain versions.
const VERSION: &str = "1.13.1";
const MAX_BATCH: usize = 20;

pub fn routes() -> Routes {
    vec![
        ("/submissions", Run, post(submissions::create)),
        ("/submissions", Enter, get(submissions::list)),
        ("/submissions/batch", Run, post(submissions::create_batch)),
        ("/submissions/batch", Enter, get(submissions::show_batch)),
        ("/submissions/{token}", Enter, get(submissions::show)),
        ("/submissions/{token}", Run, delete(submissions::delete)),
        ("/languages", Enter, get(languages::list)),
        ("/languages/all", Enter, get(languages::list_all)),
        ("/languages/{id}", Enter, get(languages::show)),
        ("/statuses", Enter, get(info::statuses)),
        ("/about", Enter, get(info::about)),
        ("/version", Enter, get(async || VERSION)),
        ("/isolate", Enter, get(async || info::NOT_JUDGE0)),
        ("/license", Enter, get(async || info::NOT_JUDGE0)),
        ("/config_info", Enter, get(info::config)),
        ("/system_info", Enter, get(info::system)),
        ("/workers", Enter, get(info::workers)),
        ("/statistics", Enter, get(info::statistics)),
        ("/authenticate", Enter, post(async || ())),
        ("/authorize", Enter, post(info::authorize)),
    ]
}

pub fn write_fault(fault: Fault) -> Response {
    let status = StatusCode::from_u16(fault.status).unwrap_or_default();
    match fault.code {
        Code::Unauthorized | Code::Forbidden => status.into_response(),
        Code::QueueFull => (status, Json(json!({"error": "queue is full"}))).into_response(),
        _ => (status, Json(json!({"error": fault.to_string()}))).into_response(),
    }
}
