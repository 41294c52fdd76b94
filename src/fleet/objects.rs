//! Sends blobs and large payloads through the object store. Each object is named by its digest, and verified on
//! arrival.

use std::io::{self, Write};

use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::block_in_place;

use super::broker::Broker;
use super::streams;
use super::wire::Payload;
use crate::error::{Context, Error, Result};
use crate::messages;
use crate::model::{Digest, Hasher};
use crate::store::{BlobHold, Blobs};

impl Broker {
    /// Returns the largest payload that is sent inside a message. This leaves room for the rest of the message.
    pub fn max_inline(&self) -> usize {
        self.client.max_payload().min(1 << 20) / 2
    }

    pub async fn pack(&self, value: &impl Serialize) -> Result<Payload> {
        let json = serde_json::value::to_raw_value(value).step("encode a payload")?;
        let bytes = json.get().as_bytes();
        if bytes.len() <= self.max_inline() {
            return Ok(Payload::Inline(json));
        }
        let digest = Digest::of(bytes);
        self.put(digest, bytes).await.map(|()| Payload::Stored(digest))
    }

    pub async fn unpack<T: DeserializeOwned>(&self, payload: &Payload) -> Result<T> {
        let mut stored = Vec::new();
        let json = match payload {
            Payload::Inline(json) => json.get().as_bytes(),
            Payload::Stored(digest) if self.get(*digest, &mut stored).await? => &stored,
            Payload::Stored(digest) => return Err(Error::new(format!("the payload {digest} did not arrive whole"))),
        };
        serde_json::from_slice(json).step("decode a payload")
    }

    pub async fn put_blob(&self, blobs: &Blobs, digest: Digest) -> Result<()> {
        let file = block_in_place(|| blobs.open_verified(digest)).step("send a blob")?;
        self.put(digest, tokio::fs::File::from_std(file)).await
    }

    /// Downloads a blob and stores it. Returns whether it arrived intact.
    pub async fn get_blob(&self, blobs: &Blobs, digest: Digest, hold: &BlobHold) -> Result<bool> {
        let mut blob = blobs.start().step("receive a blob")?;
        let is_whole = self.get(digest, &mut blob).await?;
        if is_whole {
            block_in_place(|| blob.keep(hold)).step("keep a blob")?;
        }
        Ok(is_whole)
    }

    /// Uploads an object. An existing object is kept, because replacing it would interrupt those who are reading it.
    async fn put(&self, digest: Digest, mut content: impl AsyncRead + Unpin) -> Result<()> {
        if self.has(digest).await? {
            return Ok(());
        }
        let put = match self.objects.put(digest.hex().as_str(), &mut content).await {
            Ok(_) if self.has(digest).await? => return Ok(()),
            Ok(_) => Err("it does not keep what it is given".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        self.clear_objects().await;
        put.step("add to the broker's object store")
    }

    /// Empties the object store of a broker that is full or has damaged files. Each object is sent again when it is
    /// needed.
    pub async fn clear_objects(&self) {
        if streams::clear_objects(&self.jetstream, self.replicas).await {
            tracing::warn!(
                message_id = messages::DAMAGED_BLOB,
                "emptied the broker's object store, which is full or damaged"
            );
        }
    }

    async fn has(&self, digest: Digest) -> Result<bool> {
        match self.objects.info(digest.hex()).await {
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(false),
            info => info.map(|info| !info.deleted).step("look in the object store"),
        }
    }

    /// Downloads an object, and returns whether it arrived intact. A damaged object is removed, so that it is sent
    /// again.
    pub async fn get(&self, digest: Digest, to: &mut impl Write) -> Result<bool> {
        let mut object = match self.objects.get(digest.hex()).await {
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(false),
            object => object.step("look in the object store")?,
        };
        let (mut hasher, mut piece) = (Hasher::default(), vec![0; object.info.size.clamp(1, 128 << 10)]);
        let fault = loop {
            // If the object's chunks have expired, the read would wait forever.
            let read = tokio::time::timeout(self.config.deadline(), object.read(&mut piece)).await;
            match read.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
                Ok(0) if hasher.clone().finish() == digest => return Ok(true),
                Ok(0) => break "it has another digest".to_owned(),
                Ok(count) => {
                    to.write_all(&piece[..count]).map(|()| hasher.update(&piece[..count])).step("write a blob")?
                }
                Err(error) => break error.to_string(),
            }
        };
        // If another reader has caused the object to be replaced meanwhile, the new object must not be removed.
        if self.objects.info(digest.hex()).await.is_ok_and(|now| !now.deleted && now.nuid == object.info.nuid) {
            tracing::warn!(
                message_id = messages::DAMAGED_BLOB,
                "the broker's copy of {digest} is damaged, and will be sent again: {fault}"
            );
            self.objects.delete(digest.hex()).await.step("remove a damaged blob")?;
        }
        Ok(false)
    }
}
