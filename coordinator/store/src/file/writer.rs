//! The thread that writes. Jobs that wait at the same time share one commit.

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::room::Room;
use crate::{Result, SqlResult, StoreError};

/// This bounds how long the first job of a commit waits for the others, and how long other
/// processes wait for the write lock.
const LONGEST_GROUP: Duration = Duration::from_millis(25);
/// These settings keep savepoints in memory, out of temporary files.
const SETTINGS: &str = "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000";

/// A job gets the shared transaction to work in, or the error that kept the transaction from
/// starting.
type Job = Box<dyn FnOnce(Result<&Connection>) -> Reply + Send>;
/// Tells whoever waits for a job how its commit went.
type Reply = Box<dyn FnOnce(Result<()>)>;

/// The fields are dropped in this order: closing the queue ends the thread, which is then joined.
pub struct Writer {
    jobs: mpsc::Sender<Job>,
    _thread: JoinOnDrop,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            _ = thread.join();
        }
    }
}

impl Writer {
    pub fn start(connection: Connection, room: Room) -> Result<Self> {
        connection.execute_batch(SETTINGS)?;
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || write_until_closed(connection, room, &queue))
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(Self {
            jobs,
            _thread: JoinOnDrop(Some(thread)),
        })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = transaction.and_then(|connection| in_savepoint(connection, work));
            reply_after_commit(result, sender)
        });

        // If the thread has died, the job is dropped and its answer never comes.
        _ = self.jobs.send(job);
        match answer.await {
            Ok(result) => result,
            Err(_) => Err(StoreError::Failed("the writer stopped".into())),
        }
    }
}

/// A job's own error is reported in preference to that of the commit.
fn reply_after_commit<T: 'static>(result: Result<T>, sender: oneshot::Sender<Result<T>>) -> Reply {
    Box::new(move |committed| {
        let answer = result.and_then(|value| committed.map(|()| value));
        // The caller may have stopped waiting.
        _ = sender.send(answer);
    })
}

/// Undoes the work if it fails, and leaves the transaction's other jobs as they are.
fn in_savepoint<T>(
    connection: &Connection,
    work: impl FnOnce(&Connection) -> SqlResult<T>,
) -> Result<T> {
    execute_cached(connection, "SAVEPOINT job")?;
    match work(connection) {
        Ok(value) => {
            execute_cached(connection, "RELEASE job")?;
            Ok(value)
        }
        Err(error) => {
            if roll_back_job(connection).is_err() {
                _ = execute_cached(connection, "ROLLBACK");
            }
            Err(error.into())
        }
    }
}

fn roll_back_job(connection: &Connection) -> SqlResult<()> {
    execute_cached(connection, "ROLLBACK TO job")?;
    execute_cached(connection, "RELEASE job")
}

/// rusqlite's own savepoints are not used, because their statements are parsed anew each time.
fn execute_cached(connection: &Connection, statement: &str) -> SqlResult<()> {
    connection.prepare_cached(statement)?.execute([])?;
    Ok(())
}

fn write_until_closed(mut connection: Connection, mut room: Room, queue: &mpsc::Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let transaction = begin(&mut connection, &mut room);
        let waiting_jobs = std::iter::once(first).chain(queue.try_iter());
        let replies = run_group(&transaction, waiting_jobs);

        let committed = transaction.and_then(commit);
        if committed.is_err() {
            room.note_failure();
        }
        for reply in replies {
            reply(committed.clone());
        }
    }
}

fn begin<'a>(connection: &'a mut Connection, room: &mut Room) -> Result<Transaction<'a>> {
    room.prepare_commit(connection)?;
    Ok(connection.transaction_with_behavior(TransactionBehavior::Immediate)?)
}

/// Runs jobs until none is waiting, the group has taken long enough, or its transaction is lost.
fn run_group(transaction: &Result<Transaction<'_>>, jobs: impl Iterator<Item = Job>) -> Vec<Reply> {
    let started = Instant::now();
    let mut replies = Vec::new();
    for job in jobs {
        replies.push(job(transaction.as_deref().map_err(StoreError::clone)));

        // After a rollback, a further job would run outside any transaction and be committed on its
        // own.
        let is_lost = transaction.as_ref().is_ok_and(was_rolled_back);
        if is_lost || started.elapsed() > LONGEST_GROUP {
            break;
        }
    }
    replies
}

/// Some errors, such as a full disk, make SQLite roll back the whole transaction.
fn was_rolled_back(transaction: &Transaction<'_>) -> bool {
    transaction.is_autocommit()
}

fn commit(transaction: Transaction<'_>) -> Result<()> {
    if was_rolled_back(&transaction) {
        let cause = "a write that shared the commit failed";
        return Err(StoreError::Unwritable(cause.into()));
    }
    Ok(transaction.commit()?)
}
