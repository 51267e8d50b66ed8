//! Receives blobs, so that one that is too large for the disk is refused and leaves room for everything else.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use tonic::{Status, Streaming};
use warpfleet_model::BlobId;
use warpfleet_proto::{CHUNK_BYTES, MAX_BLOB_BYTES, v1};

use crate::coordinator::{Core, compute};
use crate::store::blobs::{self, BlobRow, Chunk, Chunker, sweep};
use crate::store::{StoreError, room, time_text};

/// Kernels are smaller than this, and may use the room that is kept from larger uploads.
const SMALL_UPLOAD_BYTES: u64 = 1 << 20;
const RESERVE_BYTES: usize = 4 << 20;

fn no_room() -> Status {
    Status::failed_precondition(
        "the database's disk has too little room for this upload; free some, or send smaller data files or folders",
    )
}

/// A quota does not show in a disk's free room. If an upload meets one, this nameless file makes way for its deletion.
fn reserve_beside(database: &Path) -> Option<File> {
    let mut file = tempfile::tempfile_in(database.canonicalize().ok()?.parent()?).ok()?;
    let mut incompressible = vec![0; RESERVE_BYTES];
    fastrand::fill(&mut incompressible);
    file.write_all(&incompressible).ok().map(|()| file)
}

struct Upload {
    blob: BlobRow,
    hasher: blake3::Hasher,
    reserve: Option<File>,
    is_refused_for_room: bool,
}

impl Core {
    /// Those that are there will stay until a run or a schedule has had time to name them.
    pub async fn missing_blobs(&self, ids: Vec<BlobId>) -> Result<Vec<BlobId>, StoreError> {
        let lately = time_text(
            Timestamp::now()
                .checked_sub(sweep::UNUSED_FOR / 6)
                .unwrap_or_default(),
        );
        let wanted = ids.clone();
        let found = self.store.read(move |connection| {
            Ok((
                blobs::missing(connection, &wanted)?,
                blobs::any_unused_since(connection, &wanted, &lately)?,
            ))
        });
        let (missing, is_any_stale) = found.await?;
        if !is_any_stale {
            return Ok(missing);
        }
        self.store
            .write(move |connection| {
                blobs::touch(connection, &ids).and(blobs::missing(connection, &ids))
            })
            .await
    }

    pub async fn receive_blob(
        &self,
        pieces: Streaming<v1::PutBlobRequest>,
    ) -> Result<BlobId, Status> {
        let blob = self.store.write(blobs::begin).await?;
        let mut upload = Upload {
            blob,
            hasher: blake3::Hasher::new(),
            reserve: None,
            is_refused_for_room: false,
        };
        let received = self.receive(&mut upload, pieces).await;
        if received.is_err() {
            // What stays is swept away later.
            _ = self.discard(upload).await;
        }
        received
    }

    async fn receive(
        &self,
        upload: &mut Upload,
        mut pieces: Streaming<v1::PutBlobRequest>,
    ) -> Result<BlobId, Status> {
        let mut chunker = Chunker::default();
        while let Some(v1::PutBlobRequest { chunk: piece }) = pieces.message().await? {
            if piece.len() > CHUNK_BYTES || upload.hasher.update(&piece).count() > MAX_BLOB_BYTES {
                return Err(Status::invalid_argument(format!(
                    "a blob may have {} MiB, in chunks of {} MiB",
                    MAX_BLOB_BYTES >> 20,
                    CHUNK_BYTES >> 20
                )));
            }
            let chunks;
            (chunks, chunker) = compute(move || (chunker.push(&piece), chunker)).await?;
            self.store_chunks(upload, chunks.map_err(StoreError::from)?)
                .await?;
        }
        self.store_chunks(upload, chunker.finish().map_err(StoreError::from)?)
            .await?;
        let id = BlobId(upload.hasher.finalize().into());
        let blob = upload.blob;
        self.store
            .write(move |connection| blobs::finish(connection, blob, id))
            .await?;
        Ok(id)
    }

    async fn store_chunks(&self, upload: &mut Upload, chunks: Vec<Chunk>) -> Result<(), Status> {
        if chunks.is_empty() {
            return Ok(());
        }
        let is_large = upload.hasher.count() > SMALL_UPLOAD_BYTES;
        if is_large && upload.reserve.is_none() {
            let database = self.store.path().to_owned();
            upload.reserve = compute(move || reserve_beside(&database)).await?;
        }
        let database = self.store.path().to_owned();
        let blob = upload.blob;
        let stored = self.store.write(move |connection| {
            if !blobs::keep_alive(connection, blob)? {
                return Ok(Err(Status::unavailable(
                    "the upload stalled and was given up",
                )));
            }
            if is_large
                && blobs::new_bytes(connection, &chunks)?
                    > room::for_uploads(connection, &database)?
            {
                return Ok(Err(no_room()));
            }
            blobs::append(connection, blob, &chunks).map(Ok)
        });
        let stored = match stored.await {
            Err(StoreError::Unwritable(_)) if is_large => Err(no_room()),
            other => other?,
        };
        upload.is_refused_for_room = stored
            .as_ref()
            .is_err_and(|refusal| refusal.code() == no_room().code());
        stored
    }

    async fn discard(&self, upload: Upload) -> Result<(), StoreError> {
        let Upload {
            blob,
            reserve,
            is_refused_for_room,
            ..
        } = upload;
        if !is_refused_for_room {
            self.store
                .write(move |connection| sweep::drop_unfinished(connection, blob))
                .await?;
            return self.delete_dropped_blob(blob).await;
        }
        // In one commit, because a checkpoint between two would take the room that the reserve has left.
        let deleted = self.store.write(move |connection| {
            drop(reserve);
            sweep::drop_unfinished(connection, blob)?;
            while sweep::delete_piece(connection, blob)? {}
            room::give_back_logged_pages(connection)
        });
        deleted.await?;
        self.give_back_free_pages().await
    }
}
