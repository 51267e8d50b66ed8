//! An open database: one writer thread with group commit, and a small pool of readers. Neither of
//! them blocks the async runtime.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

use super::condition::{self, Condition};
use super::daemon_lock::DaemonLock;
use super::host::InUse;
use super::revocations::Revocations;
use super::room::Room;
use super::writer::Writer;
use super::{id_sequences, open};
use crate::{Result, SqlResult, StoreError, blobs, tokens};

const READERS: usize = 4;

/// The fields are dropped in this order. The writer's connection must be the last to close, since
/// that folds the write-ahead log into the file, and the file's locks must outlast it.
pub struct Store {
    path: PathBuf,
    pub revocations: Revocations,
    condition: Condition,
    reader_permits: Semaphore,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    quick_reader: Mutex<Option<Connection>>,
    writer: Writer,
    _in_use: InUse,
    _daemon_lock: Option<DaemonLock>,
}

impl Store {
    /// Creates or upgrades the file if need be. This blocks.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = open::at_current_schema(path)?;

        let revocations = Revocations::of(path);
        if tokens::any(&opened.connection).unwrap_or_default() {
            // A failure is not fatal: each revocation tries again, and reports its own failure.
            _ = revocations.add_those_of(&opened.connection);
        }

        let room = Room::new(&opened.connection, path)?;
        Ok(Self {
            path: path.into(),
            revocations,
            condition: Condition::default(),
            reader_permits: Semaphore::new(READERS),
            idle_readers: Arc::default(),
            quick_reader: Mutex::default(),
            writer: Writer::start(opened.connection, room)?,
            _in_use: opened.in_use,
            _daemon_lock: None,
        })
    }

    /// Opens the file as its only daemon, which clients reach at `address`. No other daemon can
    /// start until this store's last write has been committed. This blocks.
    pub fn open_as_daemon(path: &Path, address: &str) -> Result<Self> {
        let lock = DaemonLock::take(path, address)?;
        let mut store = Self::open(path)?;
        store._daemon_lock = Some(lock);
        Ok(store)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns once the work is on disk. If it fails, none of it is.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let result = self.writer.write(work).await;
        result.inspect_err(|error| self.notice(error))
    }

    /// The work sees one snapshot of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.reader_permits.acquire().await;
        let pool = self.idle_readers.clone();
        let path = self.path.clone();
        let task = tokio::task::spawn_blocking(move || read_with_pool(&pool, &path, work));

        let result = task
            .await
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        result.inspect_err(|error| self.notice(error))
    }

    /// Reads on the caller's thread. This is for a lookup of microseconds that must not queue
    /// behind long reads.
    pub fn read_quickly<T>(&self, work: impl FnOnce(&Connection) -> SqlResult<T>) -> Result<T> {
        let mut reader = lock(&self.quick_reader);
        let connection = match &*reader {
            Some(connection) => connection,
            None => reader.insert(open::connect(&self.path)?),
        };
        let result = work(connection).map_err(StoreError::from);
        result.inspect_err(|error| self.notice(error))
    }

    /// Remembers an error that shows a full disk or damage, and logs the first of each kind.
    pub fn notice(&self, error: &StoreError) {
        if self.condition.record(error) {
            tracing::error!(database = %self.path.display(), "{error}");
        }
    }

    pub fn writable(&self) -> Result<()> {
        self.condition.writable()
    }

    pub fn intact(&self) -> Result<()> {
        self.condition.intact()
    }

    pub fn health(&self) -> Result<()> {
        self.intact()?;
        self.writable()
    }

    /// If the disk was full, tests whether it can be written again.
    pub async fn look_for_room(&self) -> Result<()> {
        if self.writable().is_ok() {
            return Ok(());
        }
        self.write(condition::insert_filler).await?;
        self.write(condition::delete_filler).await?;

        self.condition.mark_writable();
        tracing::info!("the database can be written again; work goes on");
        Ok(())
    }

    /// Checks the whole file, so that damage is found while there are still backups from before it.
    pub async fn look_for_damage(&self) {
        let path = self.path.clone();
        let (reply, answer) = oneshot::channel();
        // The check is slow, so it gets a thread of its own. On one of tokio's blocking threads, it
        // would delay the process's exit.
        _ = std::thread::Builder::new().spawn(move || reply.send(check_whole_file(&path)));

        match answer.await {
            Ok(Ok(damaged_chunks)) => self.delete_damaged_chunks(damaged_chunks).await,
            Ok(Err(error)) => self.notice(&error),
            // The thread could not start, so nothing is known.
            Err(_) => {}
        }
    }

    async fn delete_damaged_chunks(&self, hashes: Vec<Vec<u8>>) {
        for hash in hashes {
            self.notice(&blobs::changed_on_disk().into());
            // If this fails, the next check tries again.
            _ = self
                .write(move |connection| blobs::delete_chunk(connection, &hash))
                .await;
        }
    }

    /// If the file is a backup that was copied into place by hand, skips the ids that the original
    /// database may have given out since, as a restore would have done.
    pub async fn take_over_from_backup(&self) -> Result<()> {
        if !self.read(id_sequences::is_backup).await? {
            return Ok(());
        }
        self.write(|connection| {
            id_sequences::skip_all_possible(connection)?;
            id_sequences::remove_backup_mark(connection)
        })
        .await?;
        tracing::info!(
            "this file is a backup, so its numbers skip all that its database may have given out"
        );
        Ok(())
    }
}

impl Drop for Store {
    /// Closes the idle readers before the writer closes. Dropping the field would not close them
    /// while a running read still shares the pool.
    fn drop(&mut self) {
        lock(&self.idle_readers).clear();
    }
}

/// A panic during a read leaves the connections fit for use.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_with_pool<T>(
    pool: &Mutex<Vec<Connection>>,
    path: &Path,
    work: impl FnOnce(&Connection) -> SqlResult<T>,
) -> Result<T> {
    let idle = lock(pool).pop();
    let mut connection = match idle {
        Some(connection) => connection,
        None => open::connect(path)?,
    };

    let snapshot = connection.transaction()?;
    let result = work(&snapshot);
    drop(snapshot);

    lock(pool).push(connection);
    Ok(result?)
}

/// Returns the hashes of the damaged chunks, or fails if SQLite's own structures are damaged.
fn check_whole_file(path: &Path) -> Result<Vec<Vec<u8>>> {
    let connection = open::connect(path)?;
    condition::check_integrity(&connection)?;
    Ok(blobs::damaged_chunks(&connection)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use warpfleet_model::BlobId;

    use super::*;

    /// Adds a token and then executes `sql`, all in one job.
    async fn add_token_then(store: &Store, name: &str, sql: &'static str) -> Result<()> {
        let hash = BlobId::of(name.as_bytes()).0;
        let token = crate::fixtures::token(name);
        let job = store.write(move |connection| {
            tokens::insert(connection, &token, hash)?;
            connection.execute_batch(sql)
        });
        job.await
    }

    /// Opens a snapshot, and holds it from one meeting at the barrier to the next.
    async fn hold_reader(store: Arc<Store>, barrier: Arc<Barrier>) -> Result<()> {
        let read = store.read(move |connection| {
            tokens::any(connection)?;
            barrier.wait();
            barrier.wait();
            Ok(())
        });
        read.await
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_failed_job_leaves_nothing_and_busy_readers_hold_up_no_write() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(&folder.path().join("results.db")).unwrap());
        let barrier = Arc::new(Barrier::new(READERS + 1));
        for _ in 0..READERS {
            tokio::spawn(hold_reader(store.clone(), barrier.clone()));
        }

        barrier.wait();
        let (first, second, third) = tokio::join!(
            add_token_then(&store, "a", ""),
            add_token_then(&store, "b", "nonsense"),
            add_token_then(&store, "c", ""),
        );
        barrier.wait();

        assert!(first.is_ok());
        assert!(second.is_err());
        assert!(third.is_ok());
        let stored = store.read(tokens::all).await.unwrap();
        let names: Vec<String> = stored.into_iter().map(|stored| stored.token.name).collect();
        assert_eq!(names, ["a", "c"]);
    }
}
