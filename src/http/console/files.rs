//! One stored file, a part at a time.

use axum::http::header;
use axum::response::IntoResponse;
use maud::html;
use serde::Deserialize;
use tokio::task::block_in_place;

use super::page::Page;
use super::parts::Window;
use super::visitor::Visitor;
use super::{links, source};
use crate::api::Fault;
use crate::http::extract::{PathParameter, Query};
use crate::http::v1::reply_with_blob;
use crate::model::Digest;

const PART_SIZE: usize = 16 << 10;

#[derive(Deserialize)]
pub struct Part {
    page: Option<usize>,
}

pub async fn show(
    visitor: Visitor,
    PathParameter(digest): PathParameter<Digest>,
    Query(Part { page }): Query<Part>,
) -> Result<Page, Fault> {
    block_in_place(|| {
        let size = visitor.excerpt("", digest, 0, 0)?.size;
        let window = Window::new(size.0.try_into().unwrap_or(usize::MAX), PART_SIZE, page.unwrap_or(1));
        let part = visitor.excerpt("", digest, window.items.start as u64, PART_SIZE)?;
        let content = html! {
            h1 { "A file of " (size) }
            p { code { (digest) } " " a href={ (links::file(digest)) "/download" } { "Download" } }
            (window.links("Bytes", |page| links::with_query(&links::file(digest), [("page", page)])))
            div.whole { (source::text(&String::from_utf8_lossy(&part.bytes))) }
        };
        Ok(visitor.page(None, "File", content))
    })
}

pub async fn download(
    visitor: Visitor,
    PathParameter(digest): PathParameter<Digest>,
) -> Result<impl IntoResponse, Fault> {
    let disposition = format!("attachment; filename=\"{}\"", digest.hex());
    Ok(([(header::CONTENT_DISPOSITION, disposition)], reply_with_blob(|| visitor.download(digest))?))
}
