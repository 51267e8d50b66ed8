//! The modules and data of recent launches.

use std::sync::Arc;

use tonic::Status;
use warpfleet_model::{BlobId, Blobs, Launch};
use warpfleet_proto::{MAX_BLOB_BYTES, v1};

use crate::link::Link;

/// Beyond the blobs of the latest launch.
const KEPT_BYTES: usize = 64 << 20;

/// The most recently used come last.
#[derive(Default)]
pub struct BlobCache(Vec<(BlobId, Arc<[u8]>)>);

impl BlobCache {
    pub async fn for_launch(&mut self, launch: &Launch, link: &Link) -> Result<Blobs, Status> {
        let needed = launch.blobs();
        for &id in &needed {
            let entry = match self.0.iter().position(|(known, _)| *known == id) {
                Some(index) => self.0.remove(index),
                None => (id, download(id, link).await?),
            };
            self.0.push(entry);
        }
        let mut older_bytes: usize = self
            .0
            .iter()
            .rev()
            .skip(needed.len())
            .map(|(_, bytes)| bytes.len())
            .sum();
        while older_bytes > KEPT_BYTES {
            older_bytes -= self.0.remove(0).1.len();
        }
        Ok(self.0.iter().rev().take(needed.len()).cloned().collect())
    }
}

async fn download(id: BlobId, link: &Link) -> Result<Arc<[u8]>, Status> {
    let mut chunks = link
        .client()
        .get_blob(v1::GetBlobRequest { id: id.0.into() })
        .await?
        .into_inner();
    let mut bytes = Vec::new();
    while let Some(response) = chunks
        .message()
        .await?
        .filter(|_| bytes.len() as u64 <= MAX_BLOB_BYTES)
    {
        bytes.extend(response.chunk);
    }
    if BlobId::of(&bytes) == id {
        Ok(bytes.into())
    } else {
        Err(Status::data_loss(format!("the blob {id} arrived damaged")))
    }
}
