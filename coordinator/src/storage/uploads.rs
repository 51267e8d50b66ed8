//! Receives a blob. One that is too large for the disk is refused, and leaves room for everything else.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use warpfleet_model::BlobId;
use warpfleet_proto::{CHUNK_BYTES, MAX_BLOB_BYTES};
use warpfleet_store::blobs::{self, BlobRow, Chunk, Chunker, sweep};
use warpfleet_store::{Store, StoreError, room};

use super::blobs::{delete_dropped, shrink_file};
use crate::error::{Error, ErrorKind, Result};
use crate::tasks::run_blocking;

/// An upload up to this size, such as a kernel, may use the disk space that larger uploads must leave free.
const SMALL_UPLOAD_BYTES: u64 = 1 << 20;
const RESERVE_BYTES: usize = 4 << 20;

/// A blob that is being received. It must end with `finish` or, after any error, with `discard`.
pub struct Upload {
    store: Arc<Store>,
    blob: BlobRow,
    hasher: blake3::Hasher,
    chunker: Chunker,
    /// A nameless file that holds some room on the disk.
    ///
    /// A quota does not show in a disk's free room, so an upload can run into one. Deleting the upload
    /// then needs room for the database's log, and dropping this file makes that room.
    reserve: Option<File>,
    is_refused_for_room: bool,
}

enum Appended {
    Stored,
    /// The upload was silent for so long that it has been swept away.
    GivenUp,
    NoRoom,
}

fn reserve_beside(database: &Path) -> Option<File> {
    let database = database.canonicalize().ok()?;
    let mut file = tempfile::tempfile_in(database.parent()?).ok()?;
    // The bytes are random, since a file system may compress zeros away.
    let mut bytes = vec![0; RESERVE_BYTES];
    fastrand::fill(&mut bytes);
    file.write_all(&bytes).ok()?;
    Some(file)
}

impl Upload {
    pub async fn begin(store: Arc<Store>) -> Result<Self> {
        Ok(Self {
            blob: store.write(blobs::begin).await?,
            store,
            hasher: blake3::Hasher::new(),
            chunker: Chunker::default(),
            reserve: None,
            is_refused_for_room: false,
        })
    }

    pub async fn push(&mut self, piece: Vec<u8>) -> Result<()> {
        self.hasher.update(&piece);
        if piece.len() > CHUNK_BYTES || self.hasher.count() > MAX_BLOB_BYTES {
            return Err(Error::invalid(format!(
                "a blob may have {} MiB, in chunks of {} MiB",
                MAX_BLOB_BYTES >> 20,
                CHUNK_BYTES >> 20
            )));
        }

        // Cutting and compressing take a while, so the chunker is lent to a blocking task.
        let mut chunker = std::mem::take(&mut self.chunker);
        let (chunks, chunker) = run_blocking(move || (chunker.push(&piece), chunker)).await?;
        self.chunker = chunker;
        self.store_chunks(chunks.map_err(StoreError::from)?).await
    }

    pub async fn finish(&mut self) -> Result<BlobId> {
        let last_chunks = self.chunker.finish().map_err(StoreError::from)?;
        self.store_chunks(last_chunks).await?;

        let id = BlobId(self.hasher.finalize().into());
        let blob = self.blob;
        self.store
            .write(move |connection| blobs::finish(connection, blob, id))
            .await?;
        Ok(id)
    }

    async fn store_chunks(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        let is_large = self.hasher.count() > SMALL_UPLOAD_BYTES;
        if is_large && self.reserve.is_none() {
            let database = self.store.path().to_owned();
            self.reserve = run_blocking(move || reserve_beside(&database)).await?;
        }

        let database = self.store.path().to_owned();
        let blob = self.blob;
        let appended = self.store.write(move |connection| {
            if !blobs::keep_alive(connection, blob)? {
                return Ok(Appended::GivenUp);
            }
            if is_large
                && blobs::new_bytes(connection, &chunks)?
                    > room::for_uploads(connection, &database)?
            {
                return Ok(Appended::NoRoom);
            }
            blobs::append(connection, blob, &chunks)?;
            Ok(Appended::Stored)
        });
        match appended.await {
            Ok(Appended::Stored) => Ok(()),
            Ok(Appended::GivenUp) => Err(Error::new(
                ErrorKind::TryAgain,
                "the upload stalled and was given up",
            )),
            Ok(Appended::NoRoom) => Err(self.refuse_for_room()),
            Err(StoreError::Unwritable(_)) if is_large => Err(self.refuse_for_room()),
            Err(error) => Err(error.into()),
        }
    }

    fn refuse_for_room(&mut self) -> Error {
        self.is_refused_for_room = true;
        Error::not_possible_now(
            "the database's disk has too little room for this upload; free some, or send smaller data files or folders",
        )
    }

    /// Deletes what has been stored. If this fails, the rest is swept away later.
    pub async fn discard(self) -> Result<(), StoreError> {
        let Self {
            store,
            blob,
            reserve,
            is_refused_for_room,
            ..
        } = self;
        if !is_refused_for_room {
            store
                .write(move |connection| sweep::drop_unfinished(connection, blob))
                .await?;
            return delete_dropped(&store, blob).await;
        }

        // This is one commit, because a checkpoint between two would take the room that the reserve has left.
        let deleted = store.write(move |connection| {
            drop(reserve);
            sweep::drop_unfinished(connection, blob)?;
            while sweep::delete_piece(connection, blob)? {}
            room::give_back_logged_pages(connection)
        });
        deleted.await?;
        shrink_file(&store).await
    }
}
