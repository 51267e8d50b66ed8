//! Rebuilds a past cell's launch and files from the submission that its run stored.

use std::collections::BTreeMap;
use std::error::Error;

use warpfleet_matrix::{Resolved, SubmittedMatrix, built_in};
use warpfleet_model::{BlobId, CellId, RunId, Submission, SubmittedModule, Target};
use warpfleet_store::{Connection, SqlResult, StoreError, blobs, runs};

/// The text of each file, by the file's name.
pub type Files = BTreeMap<String, String>;

const MAX_TEXT_BYTES: usize = 4 << 20;

pub struct StoredKernel {
    pub resolved: Resolved,
    pub target: Target,
    /// The path of the cell's benchmark file, as the submitter wrote it.
    benchmark_file: String,
    submission: Submission,
}

impl StoredKernel {
    /// The error's text is a lower-case phrase.
    pub fn load(connection: &Connection, cell: CellId) -> Result<Self, Box<dyn Error>> {
        let submission = runs::submission(connection, cell.run).map_err(StoreError::from)?;
        let submission = submission.ok_or("its run only repeats the cells of others")?;

        let matrix = SubmittedMatrix::new(&submission, &targets_of_run(connection, cell.run)?)?;
        let resolved = matrix.resolve(cell.number)?;
        Ok(Self {
            target: matrix.cells.targets[resolved.target].clone(),
            benchmark_file: matrix.cells.file_of(cell.number)?,
            resolved,
            submission,
        })
    }

    /// The argument by which `warpfleet run` finds the cell's benchmark.
    pub fn benchmark_argument(&self) -> &str {
        if built_in::file(&self.benchmark_file).is_some() {
            &self.resolved.benchmark
        } else {
            &self.benchmark_file
        }
    }

    pub fn module(&self, blob: BlobId) -> Option<&SubmittedModule> {
        self.submission
            .modules
            .iter()
            .find(|module| matches!(&module.interface, Ok(interface) if interface.blob == blob))
    }

    /// The sources of the timed kernels. If a module's sources were not stored, its PTX stands in.
    pub fn sources(&self, connection: &Connection) -> SqlResult<Files> {
        let mut files = Files::new();
        let Ok(launch) = &self.resolved.launch else {
            return Ok(files);
        };

        for call in &launch.timed {
            let Some(module) = self.module(call.module) else {
                continue;
            };
            if let Some(id) = module.sources
                && let Some(texts) = blobs::sources(connection, id, MAX_TEXT_BYTES)?
            {
                files.extend(texts);
            } else if let Some(bytes) = blobs::read(connection, call.module, MAX_TEXT_BYTES)?
                && let Ok(ptx) = String::from_utf8(bytes)
            {
                files.insert(file_name(&module.build.source).into(), ptx);
            }
        }
        Ok(files)
    }

    pub fn sources_and_benchmark_file(&self, connection: &Connection) -> SqlResult<Files> {
        let mut files = self.sources(connection)?;
        if let Some(text) = self.submission.documents.get(&self.benchmark_file) {
            files.insert(file_name(&self.benchmark_file).into(), text.clone());
        }
        Ok(files)
    }
}

pub fn targets_of_run(connection: &Connection, run: RunId) -> SqlResult<Vec<Target>> {
    let stored = runs::targets(connection, run)?;
    Ok(stored.into_iter().map(|stored| stored.target).collect())
}

/// The last component of a path, which may come from Unix or from Windows.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
