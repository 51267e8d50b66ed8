//! The series that an alert is about, and its cells at any commit.

use warpfleet_launch::Target;
use warpfleet_matrix::number::short_commit;
use warpfleet_matrix::{Error, Narrowing, Request, axes_key, describe_cell};
use warpfleet_proto::{required, v1};
use warpfleet_results::{Cell, Results};
use warpfleet_submitter::{Draft, Prepared};

use crate::failure::Failure;
use crate::git::{self, Export, History};
use crate::note;

pub struct Subject {
    pub alert: v1::Alert,
    pub history: History,
    /// With the card that all commits are measured on.
    pub target: Target,
    /// The least change that matters.
    pub threshold: f64,
    stored: v1::Submission,
    only: Narrowing,
    /// That of the series, which for a program's row is not that of its file.
    benchmark: String,
    method: String,
}

impl Subject {
    pub async fn new(answer: v1::GetBisectionResponse) -> Result<Self, Failure> {
        let (alert, stored) = (required(answer.alert, "alert")?, required(answer.submission, "submission")?);
        let (cell, only) = (required(alert.cells.first(), "alert's cell")?, required(stored.only.clone(), "cell")?);
        let axes = required(serde_json::from_str(&only.axes_json).ok(), "cell's axes")?;
        let history = match stored.repositories.first() {
            Some(repository) => History::of_url(&repository.url).await?,
            None => History::here()?,
        };
        Ok(Self {
            history,
            target: Target { name: cell.target.clone(), device: Default::default(), uuid: only.uuid },
            threshold: answer.threshold,
            only: Narrowing { benchmark: only.benchmark, axes, uuid: None },
            benchmark: cell.benchmark.clone(),
            method: answer.method,
            stored,
            alert,
        })
    }

    pub fn describe(&self) -> String {
        format!("{} on {}", describe_cell(&self.benchmark, &self.only.axes), self.target.name)
    }

    /// The card that was hit, or else another of its model.
    pub fn choose_target(&mut self, mut known: Vec<Target>) -> Result<(), Failure> {
        known.retain(|target| target.name == self.target.name);
        let missing = || {
            Failure::BadInput(format!(
                "there is no {} here; name a --coordinator whose fleet has one",
                self.target.name
            ))
        };
        let chosen =
            known.iter().find(|target| target.uuid == self.target.uuid).or(known.first()).ok_or_else(missing)?;
        if let Some(uuid) = chosen.uuid.as_ref().filter(|_| chosen.uuid != self.target.uuid) {
            note(format!("The card that was hit is not here, so {uuid} stands in."));
        }
        (self.target, self.only.uuid) = (chosen.clone(), chosen.uuid.clone());
        Ok(())
    }

    fn request(&self, roots: Vec<String>) -> Request {
        Request { roots, targets: self.stored.targets.clone(), axes: self.stored.axes.clone() }
    }

    /// The files as the alert's run had them.
    pub fn stored_draft(&self) -> Result<Draft, Error> {
        let read =
            |path: &str| self.stored.documents.get(path).cloned().ok_or_else(|| format!("{path} was not stored"));
        Ok(Draft::load_with(self.request(self.stored.roots.clone()), read)?.narrowed(self.only.clone()))
    }

    /// The inner error is why this commit cannot be measured. Its files must last until it is uploaded. Blocks.
    pub fn prepare(&self, commit: &str) -> Result<Result<(Prepared, Option<Export>), String>, Failure> {
        let prepare = |mut draft: Draft| {
            git::look_up_sources(&mut draft)?;
            let mut prepared = draft.prepare(std::slice::from_ref(&self.target), &|_| {})?;
            prepared.submission.revision = Some(v1::Revision { commit: commit.into(), ..Default::default() });
            Ok::<_, Error>(prepared)
        };
        if let Some(repository) = self.stored.repositories.first() {
            let mut draft = self.stored_draft()?;
            draft.repositories().push(v1::Repository {
                commit: commit.into(),
                branch: String::new(),
                ..repository.clone()
            });
            return Ok(Ok((prepare(draft)?, None)));
        }
        if self.stored.checkout_roots.is_empty() {
            return Err(Failure::BadInput(format!(
                "the run of alert {} was not submitted from a git checkout",
                self.alert.id
            )));
        }
        let export = self.history.export(commit)?;
        let roots = Vec::from_iter(self.stored.checkout_roots.iter().filter_map(|path| export.locate(path)));
        if roots.is_empty() {
            return Ok(Err(format!("it has no {}", self.stored.checkout_roots.join(" or "))));
        }
        let prepared = Draft::load(self.request(roots)).and_then(|draft| prepare(draft.narrowed(self.only.clone())));
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Err(export.without_folder(&error.to_string()))),
        };
        export
            .require_own(&prepared.files())
            .map_err(|leak| Failure::BadInput(export.explain(&leak, short_commit(commit))))?;
        Ok(Ok((prepared, Some(export))))
    }

    /// Its fastest result among those of the cells that `is_wanted`.
    pub fn result_in<'a>(&self, results: &'a Results, is_wanted: impl Fn(u32) -> bool) -> Option<(&'a Cell, f64)> {
        let (lineage, key) = (results.lineages().remove(&self.benchmark)?, axes_key(&self.only.axes));
        let is_own = |cell: &&Cell| {
            let v1::CellResult { cell: number, benchmark, method, .. } = &cell.result;
            is_wanted(*number)
                && (benchmark, method) == (&self.benchmark, &self.method)
                && lineage.series_key(&cell.axes) == key
        };
        results
            .cells
            .iter()
            .filter(is_own)
            .filter_map(|cell| Some((cell, cell.time_ns()?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }
}
