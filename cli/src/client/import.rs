//! Sends imported records. They wait in memory or in a temporary file until every file has been read.

use std::io;

use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use warpfleet_importer::Record;
use warpfleet_model::{BlobId, ImportId};
use warpfleet_proto::{MAX_IMPORT_BYTES, v1};

use super::Client;
use super::spool::{Spool, SpoolEntry};
use crate::failure::Failure;

const RECORDS_PER_BATCH: usize = 1000;

/// A record of a file, with what the command has worked out about it.
pub struct ImportedRecord {
    pub record: Record,
    pub project: String,
    /// It tells the cards of one model apart, and is empty if the card is unknown.
    pub source: String,
    pub is_disturbed: bool,
    /// A record without a time is dated to when a file with this hash was first imported.
    pub file_hash: BlobId,
}

impl From<ImportedRecord> for v1::ImportedRecord {
    fn from(imported: ImportedRecord) -> Self {
        let record = imported.record;
        Self {
            project: imported.project,
            benchmark: record.benchmark,
            axes_json: record.axes.to_json(),
            target: record.target,
            method: record.method.to_string(),
            at: record.time.map(|time| time.to_string()),
            time_ns: record.time_ns,
            commit: record.commit,
            source: imported.source,
            disturbed: imported.is_disturbed,
            labels: record.labels,
            file_hash: match record.time {
                Some(_) => Vec::new(),
                None => imported.file_hash.0.into(),
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowOrder {
    OldestFirst,
    NewestFirst,
}

/// Holds the records of all files of one command.
pub struct ImportSpool {
    batches: Spool<v1::ImportRequest>,
}

impl ImportSpool {
    pub fn new() -> Self {
        Self {
            batches: Spool::new(),
        }
    }

    pub fn start_file(&mut self) -> FileWriter<'_> {
        FileWriter {
            spool: &mut self.batches,
            batch: v1::ImportRequest::default(),
            spooled_batches: Vec::new(),
            bytes: 0,
        }
    }
}

/// Adds one file's records to an `ImportSpool`.
pub struct FileWriter<'a> {
    spool: &'a mut Spool<v1::ImportRequest>,
    batch: v1::ImportRequest,
    /// An I/O error of the spool is kept here until `finish`, because an error from `push` would be
    /// reported as a fault of the imported file.
    spooled_batches: Vec<io::Result<SpoolEntry>>,
    bytes: usize,
}

impl FileWriter<'_> {
    /// Fails if the file has more records than one import can take.
    pub fn push(&mut self, record: ImportedRecord) -> Result<(), String> {
        if self.batch.records.len() == RECORDS_PER_BATCH {
            self.spool_batch();
        }

        let message = v1::ImportedRecord::from(record);
        self.bytes += message.encoded_len();
        if self.bytes > MAX_IMPORT_BYTES {
            return Err(format!(
                "one file may have {} MiB of records; split it",
                MAX_IMPORT_BYTES >> 20
            ));
        }
        self.batch.records.push(message);
        Ok(())
    }

    pub fn finish(mut self, order: RowOrder) -> io::Result<SpooledFile> {
        self.spool_batch();
        let batches = self
            .spooled_batches
            .into_iter()
            .collect::<io::Result<_>>()?;
        Ok(SpooledFile { batches, order })
    }

    fn spool_batch(&mut self) {
        self.spooled_batches.push(self.spool.push(&self.batch));
        self.batch.records.clear();
    }
}

/// A file whose records have been validated and wait in an `ImportSpool`.
pub struct SpooledFile {
    batches: Vec<SpoolEntry>,
    order: RowOrder,
}

#[derive(serde::Serialize)]
pub struct ImportCounts {
    pub added: u64,
    pub already_known: u64,
    /// How many series got new points.
    pub series: u64,
    /// What `imports undo` takes. It is `None` if nothing was added.
    pub import: Option<ImportId>,
}

impl Client {
    /// Stores all of the file's records, or none.
    pub async fn import(
        &self,
        spool: &ImportSpool,
        file: SpooledFile,
        path: &str,
    ) -> Result<ImportCounts, Failure> {
        let (sender, receiver) = mpsc::channel(1);
        let call = async {
            let batches = ReceiverStream::new(receiver);
            Ok(self.history_service().import(batches).await?.into_inner())
        };
        let ((), response) = tokio::try_join!(send_batches(spool, file, path, sender), call)?;
        Ok(ImportCounts {
            added: response.added,
            already_known: response.already_known,
            series: response.series,
            import: response.import_id.map(ImportId),
        })
    }
}

/// Sends the oldest record first, because the coordinator keeps records with equal dates in the order of arrival.
async fn send_batches(
    spool: &ImportSpool,
    mut file: SpooledFile,
    path: &str,
    sender: mpsc::Sender<v1::ImportRequest>,
) -> Result<(), Failure> {
    let is_reversed = file.order == RowOrder::NewestFirst;
    if is_reversed {
        file.batches.reverse();
    }
    for (index, &entry) in file.batches.iter().enumerate() {
        let mut batch = spool.batches.get(entry)?;
        if is_reversed {
            batch.records.reverse();
        }
        batch.is_last = index + 1 == file.batches.len();
        batch.file = batch.is_last.then(|| path.into());
        if sender.send(batch).await.is_err() {
            // The call has ended, and its answer says why.
            break;
        }
    }
    Ok(())
}
