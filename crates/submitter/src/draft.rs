//! The TOML files of a run, before they are placed on a fleet's targets.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc;

use warpfleet_compiler::{ExportedCheckout, Notify, ToolchainSearch, read_text};
use warpfleet_matrix::{Error, MAX_DOCUMENT_BYTES, Plan, Request};
use warpfleet_model::{Narrowing, Repository, Submission, Target};

use crate::artifacts::LocalArtifacts;
use crate::prepared::Prepared;

/// Nobody reads more explanations than this.
const MAX_EXPLAINED_CELLS: usize = 1000;

pub struct Draft {
    pub plan: Plan,
    /// So far it holds the request and the files' texts. `prepare` adds the modules and the data.
    submission: Submission,
    artifacts: LocalArtifacts,
}

impl Draft {
    pub fn load(request: Request) -> Result<Self, Error> {
        Self::load_with(request, |path| read_text(path, MAX_DOCUMENT_BYTES))
    }

    /// Loads the files through `read`, which gives the text at a path or says why it cannot.
    pub fn load_with(
        request: Request,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, Error> {
        let mut documents = BTreeMap::new();
        let plan = Plan::load(&request, &mut |path: &str| {
            let text = read(path)?;
            documents.insert(path.to_owned(), text.clone());
            Ok(text)
        })?;
        let submission = Submission {
            roots: request.roots,
            targets: request.targets,
            axes: request.axes,
            documents,
            ..Submission::default()
        };
        Ok(Self {
            plan,
            submission,
            artifacts: LocalArtifacts::default(),
        })
    }

    pub fn narrowed(mut self, only: Narrowing) -> Self {
        self.submission.only = Some(only.clone());
        self.plan = self.plan.narrowed(only);
        self
    }

    /// Declares that `folder` holds the files of one commit of `checkout` and no others. Git is then not asked
    /// about it, and Python imports from it in place of the checkout.
    pub fn exported_to(mut self, folder: &Path, checkout: &Path) -> Self {
        self.artifacts.export = folder.canonicalize().ok().map(|folder| ExportedCheckout {
            checkout: checkout.into(),
            folder,
        });
        self
    }

    /// The commits of programs' git sources. Finding them takes the network, so the caller adds them
    /// before `prepare`.
    pub fn repositories(&mut self) -> &mut Vec<Repository> {
        &mut self.artifacts.repositories
    }

    /// Keeps the cells, but gives every target a module for the emulator that names its source lines.
    pub fn for_explaining(mut self) -> Self {
        self.artifacts = LocalArtifacts::for_explaining();
        self
    }

    /// Compiles with source lines, for a profiler or a sanitizer to show.
    pub fn with_line_info(mut self) -> Self {
        self.artifacts.has_line_info = true;
        self
    }

    /// Starts to look for the compilers, so that `prepare` has less to wait for. The built-in benchmarks need none.
    pub fn with_early_toolchain_search(mut self) -> Self {
        if !self.submission.documents.is_empty() {
            self.artifacts.toolchain_search = ToolchainSearch::start();
        }
        self
    }

    /// Asks real GPUs for their hardware counters too.
    pub fn with_counters(mut self) -> Self {
        self.submission.with_counters = true;
        self
    }

    /// Makes every cell's launch, so that no fault in the files shows only after hours in a queue.
    ///
    /// `notify` gets the compiler's warnings, a notice that it is running, and a list of what was
    /// left out of a program's source.
    pub fn prepare(self, fleet: &[Target], notify: Notify<'_>) -> Result<Prepared, Error> {
        let Self {
            plan,
            mut submission,
            mut artifacts,
        } = self;
        let cells = plan.place(fleet)?;
        let list = cells.list()?;
        if artifacts.is_for_explaining && list.len() > MAX_EXPLAINED_CELLS {
            return Err(Error::new(format!(
                "these are {} cells, and `explain` takes {MAX_EXPLAINED_CELLS}: choose among them with --axis and --target",
                list.len()
            )));
        }

        let (message_sender, compiler_messages) = mpsc::channel();
        artifacts.compile(&cells, &list, &|message| {
            notify(message);
            _ = message_sender.send(message.to_owned());
        })?;
        for cell in &list {
            cells.resolve(cell.number, &artifacts)?;
        }
        for note in artifacts.take_notes() {
            notify(&note);
        }

        artifacts.add_to(&mut submission);
        Ok(Prepared {
            cells,
            list,
            submission,
            blobs: artifacts.blobs(),
            compiler_messages: compiler_messages.try_iter().collect(),
            artifacts,
        })
    }
}
