//! Writes a version of a stored problem as a problem folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::session::Session;
use super::terminal::notice;
use crate::api::{Code, Fault};
use crate::import;
use crate::model::{Digest, Problem};

/// Exports a problem. The folder appears either complete or not at all. It contains hidden cases, so only its owner can
/// enter it.
pub async fn export(session: &Session, problem: &Problem, folder: &Path) -> Result<(), Fault> {
    let unwritable = |error: io::Error| Code::BadInput.fault(format!("cannot export to {}: {error}", folder.display()));
    if fs::read_dir(folder).map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        return Err(unwritable(io::Error::other("it exists, and is not an empty folder")));
    }
    let layout = import::layout(problem).map_err(|error| Code::InvalidProblem.fault(error))?;
    if layout.numbered {
        notice("the cases are numbered, since files could not keep both their names and their order");
    }
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).map_err(unwritable)?;
    let parent = folder.parent().unwrap_or(&folder);
    let unfinished = fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent))
        .map_err(unwritable)?;
    fs::write(unfinished.path().join(layout.settings.0), layout.settings.1).map_err(unwritable)?;
    for (path, digest) in layout.blobs {
        let path = unfinished.path().join(path);
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&path));
        session.client.download(&format!("/v1/blobs/{digest}"), &file.map_err(unwritable)?, unwritable).await?;
        if File::open(&path).and_then(Digest::of_reader).map_err(unwritable)? != digest {
            return Err(Code::Internal.fault(format!("the blob {digest} arrived damaged: run `judgectl check`")));
        }
    }
    fs::rename(unfinished.path(), &folder).map_err(unwritable)
}
