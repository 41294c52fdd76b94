//! The routes under `/v1`, the right that each takes, and the OpenAPI document that is generated from them.

mod blobs;
mod budgets;
mod hosts;
mod monitoring;
mod problems;
mod results;
mod runs;
mod upkeep;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, Uri};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use tokio::task::block_in_place;
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi};

use super::access::guarded;
use crate::api::{Code, Fault};
use crate::config::FleetRole;
use crate::judge::Judge;
use crate::ledger::Ledger;
use crate::model::Right::{Accept, Administer, Audit, Author, Enter, Inspect, Review, Run};

type Shared = State<Arc<Judge>>;
type Caller = Extension<Ledger>;
type Reply<T> = Result<Json<T>, Fault>;

#[derive(OpenApi)]
#[openapi(
    info(title = "judged", description = "HTTP/1.1 on a Unix socket. A wrong answer is a 200, and so is a refused accept."),
    paths(
        runs::run, runs::exec, runs::binding, runs::show, runs::stdout, runs::source, runs::replay,
        runs::wait, runs::cancel, runs::recent, runs::queue, monitoring::health, monitoring::metrics,
        blobs::missing, blobs::put, blobs::get,
        problems::list, problems::add, problems::show, problems::diff,
        results::review, results::reviews, results::revoke, results::accept, results::status, results::rejudge,
        budgets::open, budgets::list, budgets::show, budgets::close,
        hosts::list, hosts::adopt,
        upkeep::whoami, upkeep::doctor, upkeep::history, upkeep::backup, upkeep::check, upkeep::collect,
    ),
    components(schemas(Fault)),
    modifiers(&AnyCanFail),
)]
struct Document;

struct AnyCanFail;

impl Modify for AnyCanFail {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let fault = Content::new(Some(Ref::from_schema_name("Fault")));
        let error = ResponseBuilder::new().description("An error").content("application/problem+json", fault).build();
        for (route, item) in &mut document.paths.paths {
            for (method, operation) in [("get", &mut item.get), ("post", &mut item.post), ("put", &mut item.put)] {
                if let Some(operation) = operation {
                    operation.responses.responses.insert("default".to_owned(), error.clone().into());
                    // Handlers in different modules share names, but ids must be unique.
                    let words = route.split(|c: char| !c.is_ascii_alphabetic()).skip(2).filter(|word| !word.is_empty());
                    operation.operation_id = Some(words.fold(method.to_owned(), |id, word| id + "_" + word));
                }
            }
        }
    }
}

pub fn router(judge: Arc<Judge>) -> Router {
    let routes = [
        ("/v1/runs", Run, post(runs::run)),
        ("/v1/runs", Enter, get(runs::recent)),
        ("/v1/queue", Enter, get(runs::queue)),
        ("/v1/runs/{run}/wait", Enter, get(runs::wait)),
        ("/v1/runs/{run}/cancel", Enter, post(runs::cancel)),
        ("/v1/executions", Run, post(runs::exec)),
        ("/v1/bindings", Run, post(runs::binding)),
        ("/v1/runs/{run}", Enter, get(runs::show)),
        ("/v1/runs/{run}/stdout", Enter, get(runs::stdout)),
        ("/v1/runs/{run}/source", Enter, get(runs::source)),
        ("/v1/runs/{run}/replay", Inspect, post(runs::replay)),
        ("/v1/missing-blobs", Run, post(blobs::missing)),
        ("/v1/blobs/{digest}", Run, put(blobs::put)),
        ("/v1/blobs/{digest}", Inspect, get(blobs::get)),
        ("/v1/problems", Enter, get(problems::list)),
        ("/v1/problems/{problem}", Author, put(problems::add)),
        ("/v1/problems/{problem}", Inspect, get(problems::show)),
        ("/v1/problems/{problem}/diff", Audit, get(problems::diff)),
        ("/v1/reviews", Review, post(results::review)),
        ("/v1/reviews", Audit, get(results::reviews)),
        ("/v1/reviews/{review}/revoke", Review, post(results::revoke)),
        ("/v1/accept", Accept, post(results::accept)),
        ("/v1/results", Audit, get(results::status)),
        ("/v1/rejudge", Inspect, post(results::rejudge)),
        ("/v1/budgets", Author, post(budgets::open)),
        ("/v1/budgets", Audit, get(budgets::list)),
        ("/v1/budgets/{budget}", Enter, get(budgets::show)),
        ("/v1/budgets/{budget}/close", Author, post(budgets::close)),
        ("/v1/hosts", Audit, get(hosts::list)),
        ("/v1/adopt", Administer, post(hosts::adopt)),
        ("/v1/whoami", Enter, get(upkeep::whoami)),
        ("/v1/doctor", Enter, post(upkeep::doctor)),
        ("/v1/history", Audit, get(upkeep::history)),
        ("/v1/backup", Administer, get(upkeep::backup)),
        ("/v1/check", Administer, post(upkeep::check)),
        ("/v1/gc", Administer, post(upkeep::collect)),
    ];
    let is_worker = judge.settings().config.fleet_role() == Some(FleetRole::Worker);
    let routes = routes.into_iter().filter(|(path, ..)| !is_worker || ["/v1/whoami", "/v1/doctor"].contains(path));
    let add = |router: Router<_>, (path, right, route)| router.route(path, guarded(&judge, right, route));
    let router = routes.fold(Router::new(), add).route("/v1/openapi.json", get(async || Json(Document::openapi())));
    with_monitoring(router, judge)
}

/// For callers by TCP, who have no roles.
pub fn open_router(judge: Arc<Judge>) -> Router {
    // Where Prometheus looks by default.
    with_monitoring(Router::new().route("/metrics", get(monitoring::metrics)), judge)
}

fn with_monitoring(router: Router<Arc<Judge>>, judge: Arc<Judge>) -> Router {
    router
        .route("/v1/health", get(monitoring::health))
        .route("/v1/metrics", get(monitoring::metrics))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Code::MethodNotAllowed.fault(format!("{uri} does not take {method}"))
        })
        .fallback(async |State(judge): Shared, uri: Uri| match judge.settings().config.fleet_role() {
            Some(FleetRole::Worker) => Code::NotFound.fault("this daemon is a worker: ask the coordinator"),
            _ => Code::NotFound.fault(format!("there is no route {uri}: see /v1/openapi.json")),
        })
        .with_state(judge)
}

/// Answers with what a call that blocks gives.
fn reply<T>(work: impl FnOnce() -> Result<T, Fault>) -> Reply<T> {
    block_in_place(work).map(Json)
}
