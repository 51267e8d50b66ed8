//! Results stay on disk until the coordinator has acknowledged them. A file's name is the checksum of its bytes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tonic::Code;
use warpfleet_model::BlobId;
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
/// The folder, beside the spool, for files that cannot be delivered.
const DAMAGED: &str = "damaged";

pub struct Batch {
    pub outcomes: Vec<v1::LeaseOutcome>,
    file: Option<PathBuf>,
}

/// What an earlier life of this agent did not deliver.
pub fn recover(folder: &Path) -> Vec<Batch> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let (unfinished, files): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.file_name().to_string_lossy().starts_with(UNFINISHED));
    unfinished
        .iter()
        .for_each(|entry| _ = std::fs::remove_file(entry.path()));
    let files = files.iter().map(|entry| entry.path());
    let mut batches = Vec::new();
    for file in files.filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == EXTENSION)
    }) {
        match read(&file) {
            Ok(report) => batches.push(Batch {
                outcomes: report.outcomes,
                file: Some(file),
            }),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                move_aside(&file, &error.to_string())
            }
            Err(error) => {
                tracing::error!(file = %file.display(), %error, "cannot read spooled results")
            }
        }
    }
    batches
}

fn read(file: &Path) -> io::Result<v1::ReportRequest> {
    let bytes = std::fs::read(file)?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    // The first format named its files by UUIDs, and has no checksum.
    if name != BlobId::of(&bytes).to_string() && name.parse::<uuid::Uuid>().is_err() {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "its bytes do not match its checksum",
        ));
    }
    Ok(v1::ReportRequest::decode(&bytes[..])?)
}

/// Its leases then run out, so the coordinator has its cells measured again.
fn move_aside(file: &Path, cause: &str) {
    let folder = file.with_file_name("").with_file_name(DAMAGED);
    let goal = folder.join(file.file_name().unwrap_or_default());
    match std::fs::create_dir_all(&folder).and_then(|()| std::fs::rename(file, &goal)) {
        Ok(()) => {
            tracing::error!(file = %goal.display(), cause, "moved damaged results aside; their cells run again")
        }
        Err(error) => {
            tracing::error!(file = %file.display(), cause, %error, "cannot move damaged results aside")
        }
    }
}

/// Blocks until `outcomes` ends. What cannot be written is delivered from memory, and stops the agent until there is room.
pub fn keep_all(
    folder: &Path,
    link: &Link,
    mut outcomes: UnboundedReceiver<v1::LeaseOutcome>,
    batches: &UnboundedSender<Batch>,
) {
    let (mut report, runtime) = (
        v1::ReportRequest::default(),
        tokio::runtime::Handle::current(),
    );
    loop {
        let arrival = outcomes.recv_many(&mut report.outcomes, MOST_PER_BATCH);
        let pause = if link.has_trouble() {
            PAUSE_WITHOUT_ROOM
        } else {
            Duration::MAX
        };
        match runtime.block_on(tokio::time::timeout(pause, arrival)) {
            Ok(0) => return,
            Ok(_) => {
                let most = if report.encoded_len() < MAX_ROWS_BYTES {
                    MOST_PER_BATCH
                } else {
                    MOST_PER_LARGE_BATCH
                };
                while !report.outcomes.is_empty() {
                    let rest = report.outcomes.split_off(most.min(report.outcomes.len()));
                    let file = keep(folder, &report)
                        .inspect_err(|error| stop(folder, link, error))
                        .ok();
                    _ = batches.send(Batch {
                        outcomes: std::mem::replace(&mut report.outcomes, rest),
                        file,
                    });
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
    let bytes = report.encode_to_vec();
    let path = folder.join(format!("{}.{EXTENSION}", BlobId::of(&bytes)));
    write(folder, &bytes)?.persist(&path)?;
    Ok(path)
}

/// Ends once `batches` has, and all of them are delivered.
pub async fn deliver_all(link: &Link, mut batches: UnboundedReceiver<Batch>) {
    while let Some(Batch { outcomes, mut file }) = batches.recv().await {
        let (report, mut backoff) = (
            v1::ReportRequest {
                agent_id: link.agent_id(),
                outcomes,
            },
            Backoff::default(),
        );
        while let Err(failure) = link.client().report(report.clone()).await {
            if failure.code() == Code::InvalidArgument {
                tracing::error!(
                    cause = failure.message(),
                    "the coordinator will never take these results"
                );
                if let Some(file) = file.take() {
                    move_aside(&file, failure.message());
                }
                break;
            }
            if backoff.is_fresh() {
                tracing::warn!(
                    cause = cause_of(&failure),
                    "cannot deliver results; keeping them"
                );
            }
            backoff.pause().await;
        }
        report
            .outcomes
            .iter()
            .for_each(|outcome| link.release(&outcome.lease_id));
        // A file that stays is delivered again, which does no harm.
        _ = file.map(std::fs::remove_file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_any_bit_flipped_or_cut_short_is_moved_aside() {
        let state = tempfile::tempdir().unwrap();
        let spool = state.path().join("spool");
        std::fs::create_dir(&spool).unwrap();
        let measurement = warpfleet_model::Measurement {
            time_ns: 1234.5,
            ..Default::default()
        };
        let outcome = v1::LeaseOutcome {
            lease_id: vec![7; 16],
            outcome: Some(Ok(measurement).into()),
            ..Default::default()
        };
        let report = v1::ReportRequest {
            outcomes: vec![outcome],
            ..Default::default()
        };
        let file = keep(&spool, &report).unwrap();
        assert_eq!(recover(&spool)[0].outcomes, report.outcomes);

        let whole = std::fs::read(&file).unwrap();
        let flipped = (0..whole.len() * 8).map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        for bytes in flipped.chain((0..whole.len()).map(|length| whole[..length].to_vec())) {
            std::fs::write(&file, &bytes).unwrap();
            assert!(recover(&spool).is_empty());
            assert!(!file.exists());
            assert_eq!(
                std::fs::read(state.path().join(DAMAGED).join(file.file_name().unwrap())).unwrap(),
                bytes
            );
        }
    }
}
