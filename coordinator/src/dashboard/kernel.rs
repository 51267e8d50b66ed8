//! A past cell's launch and files, made again from what its run stored.

use std::collections::BTreeMap;

use prost::Message;
use rusqlite::Connection;
use warpfleet_matrix::{Resolved, built_in};
use warpfleet_model::{BlobId, Target};
use warpfleet_proto::{blob_id, v1};

use crate::scheduler::CellId;
use crate::store::{blobs, runs};
use crate::submission::Submitted;

/// Texts by file name.
pub type Files = BTreeMap<String, String>;

const MAX_TEXT_BYTES: usize = 4 << 20;

pub struct Kernel {
    pub resolved: Resolved,
    pub target: Target,
    /// The path of its benchmark file, as the submitter wrote it.
    file: String,
    submission: v1::Submission,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Kernel {
    /// The error is a lower-case phrase.
    pub fn of(connection: &Connection, cell: CellId) -> Result<Self, Box<dyn std::error::Error>> {
        let stored = runs::submission(connection, cell.run)?
            .ok_or("its run only repeats the cells of others")?;
        let submission = v1::Submission::decode(&stored[..])?;
        let targets: Vec<_> = runs::targets(connection, cell.run)?
            .into_iter()
            .map(|(target, _)| target)
            .collect();
        let submitted = Submitted::new(&submission, &targets)?;
        let (resolved, file) = (
            submitted.resolve(cell.number)?,
            submitted.cells.file_of(cell.number)?,
        );
        Ok(Self {
            target: submitted.cells.targets[resolved.target].clone(),
            resolved,
            file,
            submission,
        })
    }

    /// What `warpfleet run` takes for its benchmark.
    pub fn operand(&self) -> &str {
        if built_in::file(&self.file).is_some() {
            &self.resolved.benchmark
        } else {
            &self.file
        }
    }

    pub fn module(&self, blob: BlobId) -> Option<&v1::Module> {
        self.submission
            .modules
            .iter()
            .find(|module| module.blob == blob.0)
    }

    /// Those of its timed kernels. Where a module has none, its PTX stands in.
    pub fn sources(&self, connection: &Connection) -> rusqlite::Result<Files> {
        let (mut files, calls) = (
            Files::new(),
            self.resolved.launch.iter().flat_map(|launch| &launch.timed),
        );
        let read = |id: &[u8]| {
            blob_id(id).map_or(Ok(None), |id| blobs::read(connection, id, MAX_TEXT_BYTES))
        };
        for module in calls.filter_map(|call| self.module(call.module)) {
            match read(&module.sources)?.and_then(|bytes| v1::Sources::decode(&bytes[..]).ok()) {
                Some(sources) => files.extend(sources.texts),
                None => {
                    let text = read(&module.blob)?.and_then(|bytes| String::from_utf8(bytes).ok());
                    files.extend(text.map(|text| (file_name(&module.source).into(), text)));
                }
            }
        }
        Ok(files)
    }

    /// The sources and the benchmark file.
    pub fn files(&self, connection: &Connection) -> rusqlite::Result<Files> {
        let mut files = self.sources(connection)?;
        files.extend(
            self.submission
                .documents
                .get(&self.file)
                .map(|text| (file_name(&self.file).into(), text.clone())),
        );
        Ok(files)
    }
}
