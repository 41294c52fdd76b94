//! The stored blobs that requests have named since unused blobs were last collected.

use std::collections::{HashMap, HashSet};

use crate::model::{Digest, Principal};

#[derive(Default)]
pub struct NamedBlobs {
    /// The first 8 bytes of each digest, to save memory. If two digests start alike, an unused blob is only kept for longer.
    prefixes: HashSet<u64>,
    /// The blobs that a principal may name only because it has uploaded them. Those uploads have to be renewed.
    pub uploads: HashMap<Principal, HashSet<Digest>>,
}

impl NamedBlobs {
    pub fn add(&mut self, digest: Digest, uploader: Option<&Principal>) {
        self.prefixes.insert(prefix(digest));
        if let Some(uploader) = uploader {
            self.uploads.entry(uploader.clone()).or_default().insert(digest);
        }
    }

    pub fn may_contain(&self, digest: Digest) -> bool {
        self.prefixes.contains(&prefix(digest))
    }
}

fn prefix(digest: Digest) -> u64 {
    u64::from_ne_bytes(digest.bytes().as_chunks().0[0])
}
