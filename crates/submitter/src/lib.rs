//! Files on disk to a submission in which every cell has been checked.

mod checkout;
mod compile;
mod cubin;
mod files;
mod folder;
mod gzip;
mod init;
mod modules;
mod npy;
mod reading;
mod workshop;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

pub use compile::{DroppedShared, HEADER_SETS, INSTALL_ADVICE, Toolchain};
pub use files::{read_bytes, read_text};
pub use init::{Starter, starter};
use warpfleet_matrix::{
    Cell, Cells, Error, MAX_DOCUMENT_BYTES, Narrowing, Plan, Request, Resolved,
};
use warpfleet_model::{Blobs, Target};
use warpfleet_proto::v1;
use workshop::Workshop;

/// Nobody reads more.
const MOST_EXPLAINED: usize = 1000;
/// Each takes a reading of its source.
const MOST_WARNINGS: usize = 1000;

/// The TOML files, read but not yet held against a fleet.
pub struct Draft {
    pub plan: Plan,
    request: Request,
    documents: BTreeMap<String, String>,
    only: Option<v1::Narrowing>,
    workshop: Workshop,
}

pub struct Prepared {
    pub cells: Cells,
    pub list: Vec<Cell>,
    pub submission: v1::Submission,
    /// The modules and the data that the submission names.
    pub blobs: Blobs,
    /// What the compiler said.
    told: Vec<String>,
    workshop: Workshop,
}

impl Draft {
    pub fn load(request: Request) -> Result<Self, Error> {
        Self::load_with(request, |path| read_text(path, MAX_DOCUMENT_BYTES))
    }

    pub fn load_with(
        request: Request,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, Error> {
        let mut documents = BTreeMap::new();
        let mut read = |path: &str| {
            read(path).inspect(|text| drop(documents.insert(path.to_owned(), text.clone())))
        };
        Ok(Self {
            plan: Plan::load(&request, &mut read)?,
            request,
            documents,
            only: None,
            workshop: Workshop::default(),
        })
    }

    pub fn narrowed(self, only: Narrowing) -> Self {
        let axes_json = serde_json::Value::from(only.axes.clone()).to_string();
        let wire = v1::Narrowing {
            benchmark: only.benchmark.clone(),
            axes_json,
            uuid: only.uuid.clone(),
        };
        Self {
            plan: self.plan.narrowed(only),
            only: Some(wire),
            ..self
        }
    }

    /// For files that lie in `folder`, which holds those of a commit and no others.
    pub fn exported_to(mut self, folder: &Path) -> Self {
        self.workshop.export = folder.canonicalize().ok();
        self
    }

    /// The commits of programs' git sources. Whoever has the network adds them before `prepare`.
    pub fn repositories(&mut self) -> &mut Vec<v1::Repository> {
        &mut self.workshop.repositories
    }

    /// The same cells, but all for the emulator, and with modules that name their source lines.
    pub fn for_explaining(self) -> Self {
        Self {
            workshop: Workshop::for_explaining(),
            ..self
        }
    }

    /// Makes every cell's launch, so that no fault in the files shows only after hours in a queue.
    /// `tell` gets the compiler's warnings, word of a wait for it, and what was left out of a program's source.
    pub fn prepare(
        self,
        fleet: &[Target],
        tell: &(dyn Fn(&str) + Sync),
    ) -> Result<Prepared, Error> {
        let mut workshop = self.workshop;
        let cells = self.plan.place(fleet)?;
        let list = cells.list()?;
        if workshop.is_for_explaining && list.len() > MOST_EXPLAINED {
            return Err(Error::new(format!(
                "these are {} cells, and `explain` takes {MOST_EXPLAINED}: choose among them with --axis and --target",
                list.len()
            )));
        }
        let (keep, told) = mpsc::channel();
        workshop.compile(&cells, &list, &|text| {
            tell(text);
            _ = keep.send(text.to_owned());
        })?;
        list.iter()
            .try_for_each(|cell| cells.resolve(cell.number, &workshop).map(drop))?;
        workshop.notes.take().iter().for_each(|note| tell(note));
        let Request {
            roots,
            targets,
            axes,
        } = self.request;
        let mut submission = v1::Submission {
            roots,
            targets,
            axes,
            documents: self.documents,
            only: self.only,
            ..v1::Submission::default()
        };
        let blobs = workshop.pack(&mut submission);
        Ok(Prepared {
            cells,
            list,
            submission,
            blobs,
            told: told.try_iter().collect(),
            workshop,
        })
    }
}

impl Prepared {
    pub fn dropped_shared(&self) -> Vec<DroppedShared> {
        self.told
            .iter()
            .take(MOST_WARNINGS)
            .filter_map(|warning| DroppedShared::from_warning(warning))
            .collect()
    }

    /// The real paths of all that was read, as far as that can be known.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let v1::Submission {
            documents,
            modules,
            data_files,
            ..
        } = &self.submission;
        let named = documents
            .keys()
            .chain(data_files.keys())
            .chain(modules.iter().map(|module| &module.source));
        let headers = self
            .workshop
            .builds()
            .into_iter()
            .filter_map(|build| compile::sources(&build));
        named
            .filter_map(|path| Path::new(path).canonicalize().ok())
            .chain(headers.flat_map(BTreeMap::into_keys))
            .chain(
                self.workshop
                    .folders
                    .borrow()
                    .values()
                    .flat_map(|(_, files)| files.clone()),
            )
            .collect()
    }

    pub fn resolve(&self, cell: Cell) -> Result<Resolved, Error> {
        self.cells.resolve(cell.number, &self.workshop)
    }
}
