//! Results stay on disk until the coordinator has acknowledged them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tonic::Code;
use warpfleet_proto::{MAX_MESSAGE_BYTES, MAX_ROWS_BYTES, cause_of, v1};

use crate::backoff::Backoff;
use crate::link::Link;

const EXTENSION: &str = "results";
const MOST_PER_BATCH: usize = 64;
/// With the largest outcomes, this many still fit in one message.
const MOST_PER_LARGE_BATCH: usize = MAX_MESSAGE_BYTES / MAX_ROWS_BYTES - 1;
/// Work starts only while so much can be written.
const ROOM_BYTES: usize = 1 << 20;
const PAUSE_WITHOUT_ROOM: Duration = Duration::from_secs(1);
const UNFINISHED: &str = "unfinished-";

pub struct Batch {
    pub outcomes: Vec<v1::LeaseOutcome>,
    file: Option<PathBuf>,
}

/// What an earlier life of this agent did not deliver.
pub fn recover(folder: &Path) -> Vec<Batch> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let (unfinished, files): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.file_name().to_string_lossy().starts_with(UNFINISHED));
    unfinished.iter().for_each(|entry| _ = std::fs::remove_file(entry.path()));
    let files = files.iter().map(|entry| entry.path());
    let read = |file: PathBuf| {
        let report = std::fs::read(&file).and_then(|bytes| Ok(v1::ReportRequest::decode(&bytes[..])?));
        let report =
            report.inspect_err(|error| tracing::error!(file = %file.display(), %error, "cannot read spooled results"));
        Some(Batch { outcomes: report.ok()?.outcomes, file: Some(file) })
    };
    files.filter(|file| file.extension().is_some_and(|extension| extension == EXTENSION)).filter_map(read).collect()
}

/// Blocks until `outcomes` ends. What cannot be written is delivered from memory, and stops the agent until there is room.
pub fn keep_all(
    folder: &Path,
    link: &Link,
    mut outcomes: UnboundedReceiver<v1::LeaseOutcome>,
    batches: &UnboundedSender<Batch>,
) {
    let (mut report, runtime) = (v1::ReportRequest::default(), tokio::runtime::Handle::current());
    loop {
        let arrival = outcomes.recv_many(&mut report.outcomes, MOST_PER_BATCH);
        let pause = if link.has_trouble() { PAUSE_WITHOUT_ROOM } else { Duration::MAX };
        match runtime.block_on(tokio::time::timeout(pause, arrival)) {
            Ok(0) => return,
            Ok(_) => {
                let most = if report.encoded_len() < MAX_ROWS_BYTES { MOST_PER_BATCH } else { MOST_PER_LARGE_BATCH };
                while !report.outcomes.is_empty() {
                    let rest = report.outcomes.split_off(most.min(report.outcomes.len()));
                    let file = keep(folder, &report).inspect_err(|error| stop(folder, link, error)).ok();
                    _ = batches.send(Batch { outcomes: std::mem::replace(&mut report.outcomes, rest), file });
                }
            }
            Err(_) => {
                if write(folder, &vec![1; ROOM_BYTES]).is_ok() && link.set_trouble(None) {
                    tracing::info!("the spool can be written again; work goes on");
                }
            }
        }
    }
}

fn stop(folder: &Path, link: &Link, error: &io::Error) {
    let trouble = format!("it cannot write results to {}: {error}", folder.display());
    if link.set_trouble(Some(trouble.clone())) {
        tracing::error!("taking no work, because {trouble}");
    }
}

fn write(folder: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED, folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data().map(|()| file)
}

fn keep(folder: &Path, report: &v1::ReportRequest) -> io::Result<PathBuf> {
    let path = folder.join(format!("{}.{EXTENSION}", uuid::Uuid::new_v4()));
    write(folder, &report.encode_to_vec())?.persist(&path)?;
    Ok(path)
}

/// Ends once `batches` has, and all of them are delivered.
pub async fn deliver_all(link: &Link, mut batches: UnboundedReceiver<Batch>) {
    while let Some(Batch { outcomes, file }) = batches.recv().await {
        let (report, mut backoff) = (v1::ReportRequest { agent_id: link.agent_id(), outcomes }, Backoff::default());
        while let Err(failure) = link.client().report(report.clone()).await {
            if failure.code() == Code::InvalidArgument {
                tracing::error!(cause = failure.message(), "the coordinator will never take these results");
                break;
            }
            if backoff.is_fresh() {
                tracing::warn!(cause = cause_of(&failure), "cannot deliver results; keeping them");
            }
            backoff.pause().await;
        }
        report.outcomes.iter().for_each(|outcome| link.release(&outcome.lease_id));
        // A file that stays is delivered again, which does no harm.
        _ = file.map(std::fs::remove_file);
    }
}
