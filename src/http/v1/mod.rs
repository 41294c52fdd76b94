//! The routes under `/v1`, the right that each one needs, and the OpenAPI document that is generated from them.

mod blobs;
mod budgets;
mod events;
mod feed;
mod hosts;
mod jobs;
mod languages;
mod monitoring;
mod problems;
mod reply;
mod results;
mod runs;
mod scores;
mod tokens;
mod upkeep;

use std::sync::LazyLock;

use axum::Router;
use axum::extract::State;
use axum::http::{Method, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi};

pub(super) use self::reply::reply_with_blob;
use super::app::App;
use super::auth::{authenticate, guarded};
use crate::api::{Code, Fault};
use crate::config::FleetRole;
use crate::model::Right::{Accept, Administer, Audit, Author, Enter, Inspect, Review, Run};

#[derive(OpenApi)]
#[openapi(
    info(title = "judged", description = "HTTP/1.1 on a Unix socket, or on TCP with a token. A wrong answer is a 200, and so is a refused accept."),
    paths(
        runs::run, runs::exec, runs::binding, runs::show, runs::stdout, runs::source, runs::replay,
        runs::wait, runs::cancel, runs::cancel_all, runs::list, runs::queue, monitoring::health, monitoring::metrics,
        scores::score, blobs::missing, blobs::put, blobs::get,
        problems::list, problems::add, problems::show, problems::diff, problems::starter,
        problems::publish, problems::discard, problems::retire, problems::inbox,
        jobs::start, jobs::list, jobs::show, jobs::runs, jobs::cancel, feed::events,
        results::review, results::reviews, results::revoke, results::accept, results::status, results::rejudge,
        budgets::open, budgets::list, budgets::show, budgets::close,
        hosts::list, hosts::adopt, languages::list,
        tokens::add, tokens::list, tokens::revoke,
        upkeep::whoami, upkeep::doctor, upkeep::history, upkeep::backup, upkeep::check, upkeep::collect, upkeep::erase,
    ),
    components(schemas(Fault)),
    modifiers(&AnyCanFail, &TakesTokens),
    // On the Unix socket a caller needs no token, which the empty requirement says.
    security(("bearer" = []), ("basic" = []), ()),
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

struct TakesTokens;

impl Modify for TakesTokens {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let schemes = [("bearer", HttpAuthScheme::Bearer), ("basic", HttpAuthScheme::Basic)];
        let schemes = schemes.map(|(name, scheme)| (name, SecurityScheme::Http(Http::new(scheme))));
        document.components.get_or_insert_default().add_security_schemes_from_iter(schemes);
    }
}

pub fn router(app: App) -> Router {
    let routes = [
        ("/v1/runs", Run, post(runs::run)),
        ("/v1/runs", Enter, get(runs::list)),
        ("/v1/queue", Enter, get(runs::queue)),
        ("/v1/queue/cancel", Administer, post(runs::cancel_all)),
        ("/v1/runs/{run}/wait", Enter, get(runs::wait)),
        ("/v1/runs/{run}/cancel", Enter, post(runs::cancel)),
        ("/v1/executions", Run, post(runs::exec)),
        ("/v1/scores", Run, post(scores::score)),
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
        ("/v1/problems/{problem}/starter", Enter, get(problems::starter)),
        ("/v1/problems/{problem}/publish", Author, post(problems::publish)),
        ("/v1/problems/{problem}/discard", Author, post(problems::discard)),
        ("/v1/problems/{problem}/retire", Author, post(problems::retire)),
        ("/v1/inbox", Audit, get(problems::inbox)),
        ("/v1/events", Enter, get(feed::events)),
        ("/v1/jobs", Inspect, post(jobs::start)),
        ("/v1/jobs", Inspect, get(jobs::list)),
        ("/v1/jobs/{job}", Inspect, get(jobs::show)),
        ("/v1/jobs/{job}/runs", Inspect, get(jobs::runs)),
        ("/v1/jobs/{job}/cancel", Inspect, post(jobs::cancel)),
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
        ("/v1/tokens", Administer, post(tokens::add)),
        ("/v1/tokens", Administer, get(tokens::list)),
        ("/v1/tokens/{name}/revoke", Administer, post(tokens::revoke)),
        ("/v1/languages", Enter, get(languages::list)),
        ("/v1/whoami", Enter, get(upkeep::whoami)),
        ("/v1/doctor", Enter, post(upkeep::doctor)),
        ("/v1/history", Audit, get(upkeep::history)),
        ("/v1/backup", Administer, get(upkeep::backup)),
        ("/v1/check", Administer, post(upkeep::check)),
        ("/v1/gc", Administer, post(upkeep::collect)),
        ("/v1/erase", Administer, post(upkeep::erase)),
    ];
    let is_worker = app.service.settings().config.fleet_role() == Some(FleetRole::Worker);
    let routes = routes
        .into_iter()
        .filter(|(path, ..)| !is_worker || ["/v1/whoami", "/v1/doctor", "/v1/languages"].contains(path));
    let add = |router: Router<_>, (path, right, route)| router.route(path, guarded(&app, right, route));
    let router = routes.fold(Router::new(), add).route("/v1/openapi.json", get(document));
    with_monitoring(router, app.clone()).layer(from_fn_with_state(app.service, authenticate))
}

/// The document is made only once, because strangers may ask for it as often as they like.
async fn document() -> impl IntoResponse {
    static JSON: LazyLock<String> = LazyLock::new(|| Document::openapi().to_json().expect("it has only string keys"));
    ([(header::CONTENT_TYPE, "application/json")], JSON.as_str())
}

/// Returns the routes of the metrics listener, which need no token.
pub fn monitoring_router(app: App) -> Router {
    // Prometheus uses this path by default.
    with_monitoring(Router::new().route("/metrics", get(monitoring::metrics)), app)
}

fn with_monitoring(router: Router<App>, app: App) -> Router {
    router
        .route("/v1/health", get(monitoring::health))
        .route("/v1/metrics", get(monitoring::metrics))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Code::MethodNotAllowed.fault(format!("{uri} does not take {method}"))
        })
        .fallback(async |State(app): State<App>, uri: Uri| match app.service.settings().config.fleet_role() {
            Some(FleetRole::Worker) => Code::NotFound.fault("this daemon is a worker: ask the coordinator"),
            _ => Code::NotFound.fault(format!("there is no route {uri}: see /v1/openapi.json")),
        })
        .with_state(app)
}
