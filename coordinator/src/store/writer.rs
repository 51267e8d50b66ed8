//! The thread that writes. Jobs that wait at the same time share one commit.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::room::Room;
use super::{Result, StoreError};

/// Bounds how long the first job of a commit waits for the others, and other processes for the write lock.
const LONGEST_GROUP: Duration = Duration::from_millis(25);
/// Savepoints stay out of temporary files.
const SETTINGS: &str = "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000";

/// Tells whoever waits for a job how its commit went.
type Reply = Box<dyn FnOnce(Result<()>)>;
type Job = Box<dyn FnOnce(Result<&mut Transaction<'_>>) -> Reply + Send>;

pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: std::thread::JoinHandle<()>,
}

impl Writer {
    pub fn start(connection: Connection, room: Room) -> Result<Self> {
        connection.execute_batch(SETTINGS)?;
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store-writer".into());
        let thread = thread.spawn(move || write_all(connection, room, &queue));
        Ok(Self {
            jobs,
            thread: thread.map_err(|error| StoreError::Failed(error.to_string()))?,
        })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = transaction.and_then(|transaction| Ok(all_or_nothing(transaction, work)?));
            Box::new(move |committed| {
                drop(reply.send(result.and_then(|value| committed.map(|()| value))))
            })
        });
        // A writer that has gone shows below, as a missing answer.
        drop(self.jobs.send(job));
        answer
            .await
            .map_err(|_| StoreError::Failed("the writer stopped".into()))?
    }

    /// Waits for the connection to close, which folds the log into the file.
    pub fn stop(self) {
        drop(self.jobs);
        drop(self.thread.join());
    }
}

fn all_or_nothing<T>(
    connection: &Connection,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    // rusqlite's own savepoints are parsed anew each time.
    let run = |statement| connection.prepare_cached(statement)?.execute([]);
    run("SAVEPOINT job")?;
    let value = work(connection).inspect_err(|_| {
        if run("ROLLBACK TO job")
            .and_then(|_| run("RELEASE job"))
            .is_err()
        {
            _ = run("ROLLBACK");
        }
    })?;
    run("RELEASE job")?;
    Ok(value)
}

fn write_all(mut connection: Connection, mut room: Room, jobs: &mpsc::Receiver<Job>) {
    while let Ok(first) = jobs.recv() {
        let mut transaction = room.prepare_commit(&mut connection).and_then(|()| {
            Ok(connection.transaction_with_behavior(TransactionBehavior::Immediate)?)
        });
        let mut replies = Vec::new();
        let started = Instant::now();
        for job in [first].into_iter().chain(jobs.try_iter()) {
            replies.push(job(transaction.as_mut().map_err(|error| error.clone())));
            // Some errors, such as a full disk, roll back the whole transaction. A further job would commit by itself.
            if transaction
                .as_ref()
                .is_ok_and(|transaction| transaction.is_autocommit())
                || started.elapsed() > LONGEST_GROUP
            {
                break;
            }
        }
        let committed = transaction.and_then(|transaction| match transaction.is_autocommit() {
            true => Err(StoreError::Unwritable(
                "a write that shared the commit failed".into(),
            )),
            false => Ok(transaction.commit()?),
        });
        if committed.is_err() {
            room.note_failure();
        }
        replies
            .into_iter()
            .for_each(|reply| reply(committed.clone()));
    }
}
