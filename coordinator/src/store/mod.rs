//! The SQLite file: one writer thread with group commit, and a small pool of readers, none on the async runtime.

pub mod agents;
pub mod alert_reports;
pub mod alerts;
pub mod backup;
pub mod blobs;
pub mod browse;
pub mod browse_series;
pub mod cards;
pub mod changes;
mod companions;
mod condition;
mod error;
pub mod history_pages;
mod host;
pub mod imports;
pub mod leases;
mod migrations;
mod numbers;
mod open;
pub mod outbox;
pub mod points;
pub mod provenance;
pub mod restore;
pub mod results;
pub mod retention;
pub mod revocations;
pub mod room;
mod rows;
pub mod runs;
pub mod schedules;
pub mod series;
pub mod tokens;
pub mod tuning;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use companions::is_companion_of_database;
pub use error::StoreError;
pub use open::{BUSY_INTERVAL, DaemonLock, daemon_address};

const READERS: usize = 4;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    path: PathBuf,
    pub revocations: revocations::Revocations,
    /// `None` only while dropping.
    writer: Option<writer::Writer>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_permits: Semaphore,
    quick_reader: Mutex<Option<Connection>>,
    condition: condition::Condition,
    _in_use: host::InUse,
}

impl Store {
    /// Creates or upgrades the file if need be. Blocks.
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, in_use) = open::current(path)?;
        let revocations = revocations::Revocations::of(path);
        if tokens::any(&connection).unwrap_or_default() {
            // A revocation tries again, and says if it cannot be recorded anywhere.
            _ = revocations.add_those_of(&connection);
        }
        let room = room::Room::new(&connection, path)?;
        Ok(Self {
            path: path.into(),
            revocations,
            writer: Some(writer::Writer::start(connection, room)?),
            idle_readers: Arc::default(),
            reader_permits: Semaphore::new(READERS),
            quick_reader: Mutex::default(),
            condition: Default::default(),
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
        let writer = self
            .writer
            .as_ref()
            .ok_or_else(|| StoreError::Failed("the writer stopped".into()))?;
        writer
            .write(work)
            .await
            .inspect_err(|error| self.notice(error))
    }

    /// On the caller's thread, for a lookup of microseconds that must not queue behind long reads.
    pub fn read_quickly<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut kept = self
            .quick_reader
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let connection = kept.take().map_or_else(|| open::connect(&self.path), Ok)?;
        work(kept.insert(connection))
            .map_err(StoreError::from)
            .inspect_err(|error| self.notice(error))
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
        task.await
            .map_err(|error| StoreError::Failed(error.to_string()))?
            .inspect_err(|error| self.notice(error))
    }
}

impl Drop for Store {
    /// Waits for the writer, whose closing folds the log into the file.
    fn drop(&mut self) {
        self.idle_readers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
        self.quick_reader = Mutex::default();
        if let Some(writer) = self.writer.take() {
            writer.stop();
        }
    }
}

#[cfg(test)]
pub fn in_memory() -> Connection {
    let mut connection = Connection::open_in_memory().unwrap();
    connection.set_prepared_statement_cache_capacity(64);
    open::upgrade(&mut connection, Path::new(""), &migrations::steps()).unwrap();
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
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(|error| FromSqlError::Other(error.into()))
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
        let (began, gate) = (
            Arc::new(std::sync::Barrier::new(READERS + 1)),
            Arc::new(std::sync::Barrier::new(READERS + 1)),
        );
        for _ in 0..READERS {
            let (store, began, gate) = (store.clone(), began.clone(), gate.clone());
            let work = move |connection: &_| {
                tokens::any(connection).inspect(|_| _ = (began.wait(), gate.wait()))
            };
            tokio::spawn(async move { store.read(work).await });
        }
        began.wait();
        let job = |name: &'static str, then: &'static str| {
            store.write(move |connection| {
                let new = warpfleet_proto::v1::Token {
                    name: name.into(),
                    ..Default::default()
                };
                tokens::insert(connection, &new, crate::access::hash(name))?;
                connection.execute_batch(then)
            })
        };
        let (first, second, third) = tokio::join!(job("a", ""), job("b", "nonsense"), job("c", ""));
        gate.wait();
        assert!(first.is_ok() && second.is_err() && third.is_ok());
        assert_eq!(
            Vec::from_iter(
                store
                    .read(tokens::all)
                    .await
                    .unwrap()
                    .into_iter()
                    .map(|stored| stored.token.name)
            ),
            ["a", "c"]
        );
    }
}
