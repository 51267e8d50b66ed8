//! Whether the database is well: what has gone wrong is remembered, logged once, and shown by the health checks.

use std::sync::{Mutex, PoisonError};

use rusqlite::Connection;

use super::{Result, Store, StoreError, blobs, open};

/// A full disk counts as such until so much can be written.
const ROOM_BYTES: u32 = 1 << 20;

#[derive(Default)]
pub(super) struct Condition {
    unwritable: Mutex<Option<StoreError>>,
    /// Only a restore cures it, and that takes a restart.
    damaged: Mutex<Option<StoreError>>,
}

fn status(fault: &Mutex<Option<StoreError>>) -> Result<()> {
    fault
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone()
        .map_or(Ok(()), Err)
}

/// Reads the whole file.
pub(super) fn check(connection: &Connection) -> Result<()> {
    match connection
        .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?
        .as_str()
    {
        "ok" => Ok(()),
        finding => Err(StoreError::Damaged(
            finding.lines().last().unwrap_or_default().into(),
        )),
    }
}

impl Store {
    pub fn notice(&self, error: &StoreError) {
        let fault = match error {
            StoreError::Unwritable(_) => &self.condition.unwritable,
            StoreError::Damaged(_) => &self.condition.damaged,
            _ => return,
        };
        if fault
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .replace(error.clone())
            .is_none()
        {
            tracing::error!(database = %self.path.display(), "{error}");
        }
    }

    pub fn writable(&self) -> Result<()> {
        status(&self.condition.unwritable)
    }

    pub fn intact(&self) -> Result<()> {
        status(&self.condition.damaged)
    }

    pub fn health(&self) -> Result<()> {
        self.intact().and(self.writable())
    }

    /// Tries a full disk again, with a chunk that no blob has.
    pub async fn look_for_room(&self) -> Result<()> {
        if self.writable().is_err() {
            let fill =
                "INSERT OR REPLACE INTO chunks (hash, compressed) VALUES (x'', randomblob(?))";
            self.write(|connection| connection.execute(fill, [ROOM_BYTES]))
                .await?;
            self.write(|connection| connection.execute("DELETE FROM chunks WHERE hash = x''", []))
                .await?;
            *self
                .condition
                .unwritable
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = None;
            tracing::info!("the database can be written again; work goes on");
        }
        Ok(())
    }

    /// Finds damage that no query has met, while there are still backups from before it.
    pub async fn look_for_damage(&self) {
        let path = self.path.clone();
        let (reply, answer) = tokio::sync::oneshot::channel();
        // The process would wait at its end for one of the runtime's threads.
        _ = std::thread::Builder::new().spawn(move || {
            let connection = open::connect(&path);
            reply.send(
                connection
                    .and_then(|file| check(&file).and_then(|()| Ok(blobs::damaged_chunks(&file)?))),
            )
        });
        match answer.await {
            Ok(Ok(damaged_chunks)) => {
                for hash in damaged_chunks {
                    self.notice(&blobs::changed_on_disk().into());
                    // The next check tries again.
                    _ = self
                        .write(move |connection| blobs::delete_chunk(connection, &hash))
                        .await;
                }
            }
            Ok(Err(error)) => self.notice(&error),
            Err(_) => {}
        }
    }
}
