//! The routes that create, show, list and delete submissions.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::MAX_BATCH;
use super::fields::{View, WriteError, status_of};
use super::limits::Bounds;
use super::parameters::{Errors, Parameters};
use super::request::translate;
use crate::api::{Code, Fault, MAX_PAGE, MAX_REQUEST};
use crate::http::extract::{PathParameter, Query, parse_json, read_body};
use crate::model::{Ticket, json_length};
use crate::service::{Caller, TicketState, final_report};

const DEFAULT_PAGE: u32 = 20;
const NOT_TEXT: &str = "cannot be converted to UTF-8, use base64_encoded=true query parameter";

type Pairs = Vec<(String, String)>;

pub async fn create(
    Extension(caller): Extension<Caller>,
    Query(query): Query<Pairs>,
    request: Request,
) -> Result<Response, Fault> {
    let parameters = with_body(query, request).await?;
    let (view, waits) = (view(&parameters)?, is_set(&parameters, "wait"));
    let ticket = match block_in_place(|| submit(&caller, &Bounds::of(&caller)?, &parameters, view.is_base64))? {
        Ok(ticket) if waits => ticket,
        Ok(ticket) => return Ok((StatusCode::CREATED, Json(json!({"token": ticket.id}))).into_response()),
        Err(errors) => return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(errors)).into_response()),
    };
    drop(parameters);
    final_report(block_in_place(|| caller.follow(&ticket.run, false))?).await?;
    let reply = block_in_place(|| match view.write(&caller, &find(&caller, &ticket.id)?) {
        Ok(submission) => Ok(submission),
        Err(WriteError::NotText) => {
            Ok(json!({"error": format!("some attributes for this submission {NOT_TEXT}"), "token": ticket.id}))
        }
        Err(WriteError::Other(fault)) => Err(fault),
    });
    Ok((StatusCode::CREATED, Json(reply?)).into_response())
}

pub async fn create_batch(
    Extension(caller): Extension<Caller>,
    Query(query): Query<Pairs>,
    request: Request,
) -> Result<Response, Fault> {
    let mut parameters = with_body(query, request).await?;
    let items = match parameters.0.remove("submissions") {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    };
    check_batch(items.len())?;
    let (bounds, is_base64) = (Bounds::of(&caller)?, is_set(&parameters, "base64_encoded"));
    let (mut replies, mut status) = (Vec::new(), StatusCode::UNPROCESSABLE_ENTITY);
    for item in items {
        let item = serde_json::from_value(item).unwrap_or_default();
        replies.push(match block_in_place(|| submit(&caller, &bounds, &item, is_base64)) {
            Ok(Ok(ticket)) => {
                status = StatusCode::CREATED;
                json!({"token": ticket.id})
            }
            Ok(Err(errors)) => json!(errors),
            // The client must still learn the tokens of the submissions that have been stored.
            Err(fault) if status == StatusCode::CREATED => json!(Errors::of("error", fault)),
            Err(fault) => return Err(fault),
        });
    }
    Ok((status, Json(replies)).into_response())
}

pub async fn show(
    Extension(caller): Extension<Caller>,
    PathParameter(token): PathParameter,
    Query(query): Query<Pairs>,
) -> Result<Json<Value>, Fault> {
    let view = view(&parameters(query))?;
    block_in_place(|| write(&caller, &view, &find(&caller, &token)?, "this submission")).map(Json)
}

pub async fn show_batch(
    Extension(caller): Extension<Caller>,
    Query(query): Query<Pairs>,
) -> Result<Json<Value>, Fault> {
    let parameters = parameters(query);
    let (view, tokens) = (view(&parameters)?, text(&parameters, "tokens"));
    let tokens: Vec<_> = tokens.trim().split_terminator(',').map(str::trim).collect();
    check_batch(tokens.len())?;
    Ok(Json(json!({"submissions": block_in_place(|| write_each(&caller, &view, tokens))?})))
}

pub async fn list(Extension(caller): Extension<Caller>, Query(query): Query<Pairs>) -> Result<Json<Value>, Fault> {
    let parameters = parameters(query);
    let number = |name: &str, default: u32, most: u32| match text(&parameters, name) {
        text if text.is_empty() => Ok(default),
        text => (text.parse().ok().filter(|it| (1..=most).contains(it)))
            .ok_or(Code::MalformedRequest.fault(format!("invalid {name}: {text}"))),
    };
    let (view, page, size) =
        (view(&parameters)?, number("page", 1, u32::MAX)?, number("per_page", DEFAULT_PAGE, MAX_PAGE)?);
    block_in_place(|| {
        let (tickets, total) = caller.tickets(i64::from(page - 1) * i64::from(size), size)?;
        let mut submissions = write_each(&caller, &view, tickets.iter().map(|it| it.id.as_str()))?;
        submissions.retain(|it| !it.is_null());
        let pages = total.div_ceil(size).max(1);
        let meta = json!({
            "current_page": page, "next_page": (page < pages).then(|| page + 1), "prev_page": (page > 1).then(|| page - 1),
            "total_pages": pages, "total_count": total,
        });
        Ok(Json(json!({"submissions": submissions, "meta": meta})))
    })
}

pub async fn delete(
    Extension(caller): Extension<Caller>,
    PathParameter(token): PathParameter,
    Query(query): Query<Pairs>,
) -> Result<Json<Value>, Fault> {
    // The reply is always in base64, so that it cannot fail after the submission is gone.
    let view = View::new(&text(&parameters(query), "fields"), true)?;
    block_in_place(|| {
        caller.check_owns_tickets()?;
        let state = find(&caller, &token)?;
        if state.report.is_none() {
            let (id, description) = (status_of(&state) as u8, status_of(&state).description());
            return Err(Code::MalformedRequest
                .fault(format!("submission cannot be deleted because its status is {id} ({description})")));
        }
        let submission = write(&caller, &view, &state, "this submission")?;
        caller.delete_ticket(&state)?;
        Ok(Json(submission))
    })
}

/// The inner error is the submission's own.
fn submit(
    caller: &Caller,
    bounds: &Bounds,
    parameters: &Parameters,
    is_base64: bool,
) -> Result<Result<Ticket, Errors>, Fault> {
    let (snippet, details) = match translate(caller, bounds, parameters, is_base64) {
        Ok(translated) => translated,
        Err(errors) => return Ok(Err(errors)),
    };
    let awaits_callback = !details.fields["callback_url"].is_null();
    caller.submit_snippet(snippet, "judge0", json!(details), awaits_callback).map(Ok).map_err(Fault::from).or_else(
        |fault| {
            let field = match fault.code {
                Code::UnknownLanguage | Code::ToolchainMissing => "language_id",
                Code::InvalidLimit => "memory_limit",
                Code::InvalidSource => "source_code",
                Code::InvalidRequest | Code::TooLarge => "additional_files",
                _ => return Err(fault),
            };
            Ok(Err(Errors::of(field, fault)))
        },
    )
}

fn find(caller: &Caller, token: &str) -> Result<TicketState, Fault> {
    caller.ticket(token)?.ok_or_else(|| Code::NotFound.fault("Not Found"))
}

fn write(caller: &Caller, view: &View, state: &TicketState, which: &str) -> Result<Value, Fault> {
    view.write(caller, state).map_err(|error| match error {
        WriteError::NotText => Code::MalformedRequest.fault(format!("some attributes for {which} {NOT_TEXT}")),
        WriteError::Other(fault) => fault,
    })
}

/// Writes null for a token that the caller does not have.
fn write_each<'a>(
    caller: &Caller,
    view: &View,
    tokens: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Value>, Fault> {
    let (mut submissions, mut length, most) = (Vec::new(), 0, 2 * MAX_REQUEST.0);
    for token in tokens {
        let submission =
            caller.ticket(token)?.map(|state| write(caller, view, &state, "one or more submissions")).transpose()?;
        length += json_length(&submission);
        if length > most && !submissions.is_empty() {
            return Err(Code::MalformedRequest.fault(format!(
                "the reply would be larger than {} MiB: ask for fewer submissions or fields",
                most >> 20
            )));
        }
        submissions.push(submission.unwrap_or_default());
    }
    Ok(submissions)
}

fn check_batch(count: usize) -> Result<(), Fault> {
    Err(Code::MalformedRequest.fault(match count {
        0 => "there should be at least one submission in a batch".to_owned(),
        1..=MAX_BATCH => return Ok(()),
        _ => format!("number of submissions in a batch should be less than or equal to {MAX_BATCH}"),
    }))
}

fn parameters(pairs: Pairs) -> Parameters {
    Parameters(pairs.into_iter().map(|(name, value)| (name, value.into())).collect())
}

/// Returns the fields of the body together with those of the query. The body is JSON or a form.
async fn with_body(query: Pairs, request: Request) -> Result<Parameters, Fault> {
    let kind = request.headers().get(header::CONTENT_TYPE);
    let says_form = kind.is_some_and(|it| it.as_bytes().starts_with(b"application/x-www-form-urlencoded"));
    let mut all = read_body(request, |body| match body.trim_ascii_start().first() {
        None => Ok(Parameters::default()),
        // curl calls every body a form unless it is told otherwise.
        Some(first)
            if says_form && *first != b'{' && memchr::memchr_iter(b'&', &body).nth(MAX_PAGE as usize).is_none() =>
        {
            serde_html_form::from_bytes(&body).map(parameters).map_err(|error| Code::MalformedRequest.fault(error))
        }
        Some(_) => parse_json(&body),
    })
    .await?;
    all.0.extend(parameters(query).0);
    Ok(all)
}

fn text(parameters: &Parameters, name: &str) -> String {
    parameters.text(name).ok().flatten().unwrap_or_default()
}

fn is_set(parameters: &Parameters, name: &str) -> bool {
    parameters.flag(name) == Ok(true)
}

fn view(parameters: &Parameters) -> Result<View, Fault> {
    View::new(&text(parameters, "fields"), is_set(parameters, "base64_encoded"))
}
