//! Blobs and parcels on their way through the object store. Each is named by its digest, and verified on arrival.

use std::io::{self, Write};

use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::block_in_place;

use super::broker::{Broker, open_objects};
use super::wire::{self, Parcel};
use crate::messages;
use crate::model::{Digest, Hasher};
use crate::store::{Blobs, Hold};
use crate::sys::{Context, Error, Result};

impl Broker {
    /// The most that goes in a message, with room for what is around it.
    pub fn most_inline(&self) -> usize {
        self.client.max_payload().min(1 << 20) / 2
    }

    pub async fn pack(&self, value: &impl Serialize) -> Result<Parcel> {
        let json = serde_json::value::to_raw_value(value).step("encode a parcel")?;
        let bytes = json.get().as_bytes();
        if bytes.len() <= self.most_inline() {
            return Ok(Parcel::Inline(json));
        }
        let digest = Digest::of(bytes);
        self.put(digest, bytes).await.map(|()| Parcel::Stored(digest))
    }

    pub async fn unpack<T: DeserializeOwned>(&self, parcel: &Parcel) -> Result<T> {
        let mut stored = Vec::new();
        let json = match parcel {
            Parcel::Inline(json) => json.get().as_bytes(),
            Parcel::Stored(digest) if self.get(*digest, &mut stored).await? => &stored,
            Parcel::Stored(digest) => return Err(Error(format!("the parcel {digest} did not arrive whole"))),
        };
        serde_json::from_slice(json).step("decode a parcel")
    }

    pub async fn put_blob(&self, blobs: &Blobs, digest: Digest) -> Result<()> {
        let file = block_in_place(|| blobs.open_verified(digest)).step("send a blob")?;
        self.put(digest, tokio::fs::File::from_std(file)).await
    }

    /// Gives whether it came whole.
    pub async fn get_blob(&self, blobs: &Blobs, digest: Digest, hold: &Hold) -> Result<bool> {
        let mut blob = blobs.start().step("receive a blob")?;
        let is_whole = self.get(digest, &mut blob).await?;
        if is_whole {
            block_in_place(|| blob.keep(hold)).step("keep a blob")?;
        }
        Ok(is_whole)
    }

    /// One that is there stays, since a second would cut off those who are reading it.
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

    /// For a broker that is full, or whose files are damaged. All that it held is sent again when it is needed.
    pub async fn clear_objects(&self) {
        if self.jetstream.delete_object_store(wire::OBJECTS).await.is_ok() {
            tracing::warn!(
                message_id = messages::DAMAGED_BLOB,
                "emptied the broker's object store, which is full or damaged"
            );
        }
        open_objects(&self.jetstream).await.ok();
    }

    async fn has(&self, digest: Digest) -> Result<bool> {
        match self.objects.info(digest.hex()).await {
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(false),
            info => info.map(|info| !info.deleted).step("look in the object store"),
        }
    }

    /// Gives whether it came whole. A damaged one is removed, so that it will be put there again.
    async fn get(&self, digest: Digest, to: &mut impl Write) -> Result<bool> {
        let mut object = match self.objects.get(digest.hex()).await {
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(false),
            object => object.step("look in the object store")?,
        };
        let (mut hasher, mut piece) = (Hasher::default(), vec![0; object.info.size.clamp(1, 128 << 10)]);
        let fault = loop {
            // If its pieces have expired, none ever comes.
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
        // If another reader has had it replaced meanwhile, the new one is not at fault.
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
