//! Finds, reads and deletes stored blobs.

use std::sync::Arc;

use jiff::Timestamp;
use warpfleet_model::BlobId;
use warpfleet_store::blobs::{self, BlobRow, sweep};
use warpfleet_store::{Store, StoreError, room};

use crate::error::{Error, ErrorKind, Result};

/// Returns the blobs that must be uploaded. The others are marked as used, so that they are not deleted
/// before a run or a schedule refers to them.
pub async fn missing_blobs(store: &Store, ids: Vec<BlobId>) -> Result<Vec<BlobId>, StoreError> {
    // A blob that was used this recently is far from being deleted, so it need not be marked again.
    let recently = Timestamp::now()
        .checked_sub(sweep::UNUSED_FOR / 6)
        .unwrap_or_default();
    let wanted = ids.clone();
    let missing_if_none_is_stale = store.read(move |connection| {
        if blobs::any_unused_since(connection, &wanted, recently.into())? {
            return Ok(None);
        }
        blobs::missing(connection, &wanted).map(Some)
    });
    if let Some(missing) = missing_if_none_is_stale.await? {
        return Ok(missing);
    }

    let missing = store.write(move |connection| {
        blobs::touch(connection, &ids)?;
        blobs::missing(connection, &ids)
    });
    missing.await
}

/// Reads a blob one chunk at a time.
pub struct Download {
    store: Arc<Store>,
    blob: BlobRow,
    position: u32,
}

impl Download {
    pub async fn start(store: Arc<Store>, id: BlobId) -> Result<Self> {
        let blob = store
            .read(move |connection| blobs::find(connection, id))
            .await?;
        let blob = blob.ok_or_else(|| Error::not_found(format!("there is no blob {id}")))?;
        Ok(Self {
            store,
            blob,
            position: 0,
        })
    }

    /// Returns `None` after the last chunk.
    pub async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let Self { blob, position, .. } = *self;
        self.position += 1;
        let chunk = self
            .store
            .read(move |connection| blobs::chunk(connection, blob, position))
            .await;
        let Err(StoreError::Damaged(cause)) = chunk else {
            return Ok(chunk?);
        };

        // Without the damaged chunk the blob counts as missing, so the next submission uploads it again.
        _ = self
            .store
            .write(move |connection| blobs::delete_chunk_if_damaged(connection, blob, position))
            .await;
        // With any other kind of error, the agent would ask again for ever.
        let message = format!("the coordinator's database is damaged ({cause}); submit again");
        Err(Error::new(ErrorKind::DataLoss, message))
    }
}

/// Deletes the chunks of a blob that has been dropped, in small commits so that results never wait long.
pub(super) async fn delete_dropped(store: &Store, blob: BlobRow) -> Result<(), StoreError> {
    while store
        .write(move |connection| sweep::delete_piece(connection, blob))
        .await?
    {}
    Ok(())
}

/// Returns the database's free pages to the disk, in small commits.
pub(super) async fn shrink_file(store: &Store) -> Result<(), StoreError> {
    let mut has_more = store.read(room::can_give_back).await?;
    while has_more {
        has_more = store.write(room::give_back_pages).await?;
    }
    Ok(())
}
