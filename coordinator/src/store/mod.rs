//! The SQLite file: one writer thread with group commit, and a small pool of readers, none on the async runtime.

pub mod agents;
pub mod alert_reports;
pub mod alerts;
pub mod backup;
pub mod blobs;
pub mod browse;
pub mod browse_series;
pub mod cards;
mod companions;
mod host;
pub mod changes;
pub mod history_pages;
pub mod imports;
pub mod leases;
mod open;
pub mod outbox;
pub mod points;
pub mod provenance;
pub mod results;
pub mod revocations;
mod rows;
pub mod runs;
pub mod schedules;
pub mod series;
pub mod tokens;
pub mod tuning;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};

pub use companions::is_companion_of_database;
pub use open::{BUSY_INTERVAL, DaemonLock, daemon_address};

const READERS: usize = 4;
/// Bounds how long the first job of a commit waits for the others, and other processes for the write lock.
const LONGEST_GROUP: Duration = Duration::from_millis(25);
/// Savepoints stay out of temporary files, and the pages that every commit touches are folded into the file less often.
const WRITER_SETTINGS: &str =
    "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000;
                               PRAGMA journal_size_limit = 64000000";
/// A full disk counts as such until so much can be written.
const ROOM_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("the database's disk is full or failing, so work has stopped until it can be written ({0})")]
    Unwritable(String),
    #[error("cannot open {}: {cause}", path.display())]
    CannotOpen { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    CannotWrite { path: PathBuf, cause: String },
    #[error("{} is not a Warpfleet database", .0.display())]
    Foreign(PathBuf),
    #[error("{} was written by a newer Warpfleet: upgrade this one", .0.display())]
    Newer(PathBuf),
    #[error("{} needs an upgrade, but another Warpfleet is using it: stop that one first", .0.display())]
    InUse(PathBuf),
    #[error("another coordinator already serves {}", .0.display())]
    Served(PathBuf),
    #[error(
        "{} is in use on {host}, and two hosts that share a database would corrupt it. Send the work to one coordinator \
         with --coordinator, or name a database on a local disk with --db or WARPFLEET_DB. If no Warpfleet runs on \
         {host} any more, remove {}",
        path.display(),
        claim.display()
    )]
    OtherHost { path: PathBuf, host: String, claim: PathBuf },
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_FSYNC, SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};
        match error.sqlite_error().map(|error| error.extended_code) {
            // A quota shows as one of the last three.
            Some(SQLITE_FULL | SQLITE_IOERR_WRITE | SQLITE_IOERR_FSYNC | SQLITE_IOERR_SHMSIZE) => {
                Self::Unwritable(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for tonic::Status {
    fn from(error: StoreError) -> Self {
        Self::internal(error.to_string())
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Does its work, and gives what is to be told how the commit went.
type Job = Box<dyn FnOnce(Result<&mut rusqlite::Transaction<'_>>) -> Box<dyn FnOnce(Result<()>)> + Send>;

pub struct Store {
    path: PathBuf,
    pub revocations: revocations::Revocations,
    /// `None` only while dropping.
    writer: Option<(mpsc::Sender<Job>, std::thread::JoinHandle<()>)>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_permits: Semaphore,
    glancer: Mutex<Option<Connection>>,
    setback: Mutex<Option<StoreError>>,
    _in_use: host::InUse,
}

impl Store {
    /// Creates or upgrades the file if need be. Blocks.
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, in_use) = open::current(path)?;
        connection.execute_batch(WRITER_SETTINGS)?;
        let revocations = revocations::Revocations::of(path);
        if tokens::any(&connection).unwrap_or_default() {
            // A revocation tries again, and says if it cannot be recorded anywhere.
            _ = revocations.prepare();
        }
        let (sender, jobs) = mpsc::channel();
        let writer =
            std::thread::Builder::new().name("store-writer".into()).spawn(move || write_all(connection, &jobs));
        Ok(Self {
            path: path.into(),
            revocations,
            writer: Some((sender, writer.map_err(|error| StoreError::Failed(error.to_string()))?)),
            idle_readers: Arc::default(),
            reader_permits: Semaphore::new(READERS),
            glancer: Mutex::default(),
            setback: Mutex::default(),
            _in_use: in_use,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Ends once the work is on disk. If it fails, none of it is.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = transaction.and_then(|transaction| {
                // rusqlite's own savepoints are parsed anew each time.
                let run = |statement| transaction.prepare_cached(statement)?.execute([]);
                run("SAVEPOINT job")?;
                let value = work(transaction).inspect_err(|_| {
                    if run("ROLLBACK TO job").is_err() {
                        _ = run("ROLLBACK");
                    }
                })?;
                run("RELEASE job")?;
                Ok(value)
            });
            Box::new(move |committed| drop(reply.send(result.and_then(|value| committed.map(|()| value)))))
        });
        if let Some((sender, _)) = &self.writer {
            // A writer that has gone shows below, as a missing answer.
            drop(sender.send(job));
        }
        let answer = answer.await.map_err(|_| StoreError::Failed("the writer stopped".into()))?;
        if let Err(error @ StoreError::Unwritable(_)) = &answer {
            if self.writable().is_ok() {
                tracing::error!(database = %self.path.display(), "{error}");
            }
            *self.setback.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.clone());
        }
        answer
    }

    pub fn writable(&self) -> Result<()> {
        self.setback.lock().unwrap_or_else(PoisonError::into_inner).clone().map_or(Ok(()), Err)
    }

    /// Tries a full disk again, with a blob that is never finished.
    pub async fn look_for_room(&self) -> Result<()> {
        if self.writable().is_err() {
            let fill = |connection: &_| {
                blobs::begin(connection)
                    .and_then(|blob| blobs::append(connection, blob, 0, &vec![1; ROOM_BYTES]).map(|()| blob))
            };
            let blob = self.write(fill).await?;
            self.write(move |connection| blobs::finish(connection, blob, None)).await?;
            *self.setback.lock().unwrap_or_else(PoisonError::into_inner) = None;
            tracing::info!("the database can be written again; work goes on");
        }
        Ok(())
    }

    /// On the caller's thread, for a lookup of microseconds that must not queue behind long reads.
    pub fn glance<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut kept = self.glancer.lock().unwrap_or_else(PoisonError::into_inner);
        let connection = kept.take().map_or_else(|| open::connect(&self.path), Ok)?;
        Ok(work(kept.insert(connection))?)
    }

    /// The work sees one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.reader_permits.acquire().await;
        let (idle, path) = (self.idle_readers.clone(), self.path.clone());
        let task = tokio::task::spawn_blocking(move || {
            let pool = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let reused = pool().pop();
            let mut connection = reused.map_or_else(|| open::connect(&path), Ok)?;
            let value = work(&*connection.transaction()?);
            pool().push(connection);
            Ok(value?)
        });
        task.await.map_err(|error| StoreError::Failed(error.to_string()))?
    }
}

impl Drop for Store {
    /// Waits for the writer, whose closing folds the log into the file.
    fn drop(&mut self) {
        self.idle_readers.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.glancer = Mutex::default();
        if let Some((sender, writer)) = self.writer.take() {
            drop(sender);
            drop(writer.join());
        }
    }
}

fn write_all(mut connection: Connection, jobs: &mpsc::Receiver<Job>) {
    while let Ok(first) = jobs.recv() {
        let mut transaction =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(StoreError::from);
        let (mut replies, started) = (Vec::new(), Instant::now());
        for job in [first].into_iter().chain(jobs.try_iter()) {
            replies.push(job(transaction.as_mut().map_err(|error| error.clone())));
            // Some errors, such as a full disk, roll back the whole transaction. A further job would commit by itself.
            if transaction.as_ref().is_ok_and(|transaction| transaction.is_autocommit())
                || started.elapsed() > LONGEST_GROUP
            {
                break;
            }
        }
        let committed = transaction.and_then(|transaction| Ok(transaction.commit()?));
        replies.into_iter().for_each(|reply| reply(committed.clone()));
    }
}

#[cfg(test)]
pub fn in_memory() -> Connection {
    let connection = Connection::open_in_memory().unwrap();
    connection.set_prepared_statement_cache_capacity(64);
    open::MIGRATIONS.iter().for_each(|step| connection.execute_batch(step).unwrap());
    connection
}

/// Always as wide, so that such texts sort as their times do.
pub fn time_text(time: jiff::Timestamp) -> String {
    format!("{time:.3}")
}

pub fn now() -> String {
    time_text(jiff::Timestamp::now())
}

/// A value in a column of JSON text.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0)
            .map(Into::into)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

fn json<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: &str) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_failed_job_leaves_nothing_and_busy_readers_hold_up_no_write() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(&folder.path().join("results.db")).unwrap());
        let (began, gate) =
            (Arc::new(std::sync::Barrier::new(READERS + 1)), Arc::new(std::sync::Barrier::new(READERS + 1)));
        for _ in 0..READERS {
            let (store, began, gate) = (store.clone(), began.clone(), gate.clone());
            let work = move |connection: &_| tokens::any(connection).inspect(|_| _ = (began.wait(), gate.wait()));
            tokio::spawn(async move { store.read(work).await });
        }
        began.wait();
        let job = |name: &'static str, then: &'static str| {
            store.write(move |connection| {
                let new = warpfleet_proto::v1::Token { name: name.into(), ..Default::default() };
                tokens::insert(connection, &new, crate::access::hash(name))?;
                connection.execute_batch(then)
            })
        };
        let (first, second, third) = tokio::join!(job("a", ""), job("b", "nonsense"), job("c", ""));
        gate.wait();
        assert!(first.is_ok() && second.is_err() && third.is_ok());
        assert_eq!(
            Vec::from_iter(store.read(tokens::all).await.unwrap().into_iter().map(|stored| stored.token.name)),
            ["a", "c"]
        );
    }
}
