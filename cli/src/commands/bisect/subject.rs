//! The series that an alert is about, and its cells at any commit.

use std::collections::BTreeSet;

use warpfleet_matrix::number::short_commit;
use warpfleet_matrix::{Error, Lineage, Narrowing, Presentation, Request, axes_key, describe_cell};
use warpfleet_model::Target;
use warpfleet_proto::{required, v1};
use warpfleet_results::{Cell, Results};
use warpfleet_submitter::{Draft, Prepared};

use crate::failure::Failure;
use crate::git::{self, Export, History};
use crate::note;

pub struct Subject {
    pub alert: v1::Alert,
    /// The one of its cells that is followed.
    pub cell: v1::AlertCell,
    pub history: History,
    /// With the card that all commits are measured on.
    pub target: Target,
    /// The least change that matters.
    pub threshold: f64,
    stored: v1::Submission,
    only: Narrowing,
    /// As the alert's run had it.
    lineage: Lineage,
    method: String,
}

impl Subject {
    pub async fn new(answer: v1::GetBisectionResponse) -> Result<Self, Failure> {
        let (alert, stored) = (
            required(answer.alert, "alert")?,
            required(answer.submission, "submission")?,
        );
        let (cell, only) = (
            required(answer.cell, "alert's cell")?,
            required(stored.only.clone(), "cell")?,
        );
        let axes = required(serde_json::from_str(&only.axes_json).ok(), "cell's axes")?;
        let history = match stored.repositories.first() {
            Some(repository) => History::of_url(&repository.url).await?,
            None => History::here()?,
        };
        let mut subject = Self {
            history,
            target: Target {
                name: cell.target.clone(),
                device: Default::default(),
                uuid: only.uuid,
            },
            threshold: answer.threshold,
            only: Narrowing {
                benchmark: only.benchmark,
                axes,
                uuid: None,
            },
            lineage: Lineage::default(),
            method: answer.method,
            stored,
            alert,
            cell,
        };
        if let Some(Presentation {
            earlier_axes,
            tuning,
            ..
        }) = subject.stored_draft()?.plan.benchmarks().first()
        {
            subject.lineage = Lineage {
                earlier_axes: earlier_axes.clone(),
                tuning: tuning.clone(),
            };
        }
        Ok(subject)
    }

    pub fn describe(&self) -> String {
        format!(
            "{} on {}",
            describe_cell(&self.cell.benchmark, &self.only.axes),
            self.target.name
        )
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
        let chosen = known
            .iter()
            .find(|target| target.uuid == self.target.uuid)
            .or(known.first())
            .ok_or_else(missing)?;
        if let Some(uuid) = chosen
            .uuid
            .as_ref()
            .filter(|_| chosen.uuid != self.target.uuid)
        {
            note(format!(
                "The card that was hit is not here, so {uuid} stands in."
            ));
        }
        (self.target, self.only.uuid) = (chosen.clone(), chosen.uuid.clone());
        Ok(())
    }

    fn request(&self, roots: Vec<String>) -> Request {
        Request {
            roots,
            targets: self.stored.targets.clone(),
            axes: self.stored.axes.clone(),
        }
    }

    /// The files as the alert's run had them.
    pub fn stored_draft(&self) -> Result<Draft, Error> {
        let read = |path: &str| {
            self.stored
                .documents
                .get(path)
                .cloned()
                .ok_or_else(|| format!("{path} was not stored"))
        };
        Ok(
            Draft::load_with(self.request(self.stored.roots.clone()), read)?
                .narrowed(self.only.clone()),
        )
    }

    /// The inner error is why this commit cannot be measured. Its files must last until it is uploaded. Blocks.
    pub fn prepare(
        &self,
        commit: &str,
    ) -> Result<Result<(Prepared, Option<Export>), String>, Failure> {
        let prepare = |mut draft: Draft| {
            git::look_up_sources(&mut draft)?;
            let mut prepared = draft.prepare(std::slice::from_ref(&self.target), &|_| {})?;
            prepared.submission.revision = Some(v1::Revision {
                commit: commit.into(),
                ..Default::default()
            });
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
        let export = match self.history.export(commit) {
            Ok(export) => export,
            Err(why) => return Ok(Err(why.to_string())),
        };
        let renamed = |path| {
            self.history
                .other_name(path, self.alert.commit_after.as_ref()?, commit)
        };
        let roots = self.stored.checkout_roots.iter();
        let roots = Vec::from_iter(roots.filter_map(|path| {
            export
                .locate(path)
                .or_else(|| export.locate(&renamed(path)?))
        }));
        if roots.is_empty() {
            return Ok(Err(format!(
                "it has no {}",
                self.stored.checkout_roots.join(" or ")
            )));
        }
        let prepared = export
            .load(self.request(roots))
            .and_then(|draft| prepare(draft.narrowed(self.only.clone())));
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Err(export.without_folder(&error.to_string()))),
        };
        export
            .require_own(&prepared.files())
            .map_err(|leak| Failure::BadInput(export.explain(&leak, short_commit(commit))))?;
        Ok(Ok((prepared, Some(export))))
    }

    /// The results that feed its series, in the view of the alert's run or in that of their own.
    fn family_in<'a>(&self, results: &'a Results) -> impl Iterator<Item = &'a Cell> {
        let (own, key) = (
            results.lineages().remove(&self.cell.benchmark),
            axes_key(&self.only.axes),
        );
        results.cells.iter().filter(move |cell| {
            (&cell.result.benchmark, &cell.result.method) == (&self.cell.benchmark, &self.method)
                && own
                    .iter()
                    .chain([&self.lineage])
                    .any(|lineage| lineage.series_key(&cell.axes) == key)
        })
    }

    /// Its fastest result among those of the cells that `is_wanted`.
    pub fn result_in<'a>(
        &self,
        results: &'a Results,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Option<(&'a Cell, f64)> {
        let wanted = self
            .family_in(results)
            .filter(|cell| is_wanted(cell.result.cell));
        wanted
            .filter_map(|cell| Some((cell, cell.time_ns()?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The values of its tuning axes, such as `tile=16`. Empty if it has none.
    pub fn configuration(&self, cell: &Cell) -> String {
        describe_cell("", &self.lineage.split(&cell.axes)[1])
            .trim()
            .into()
    }

    /// The configurations that failed, as a row or as a whole program.
    pub fn failures_in(&self, results: &Results) -> BTreeSet<String> {
        let is_whole = |cell: &&Cell| {
            cell.result.benchmark == self.only.benchmark
                && self.only.benchmark != self.cell.benchmark
        };
        let all = self
            .family_in(results)
            .chain(results.cells.iter().filter(is_whole));
        all.filter(|cell| cell.outcome.status() == "failed")
            .map(|cell| self.configuration(cell))
            .collect()
    }
}
