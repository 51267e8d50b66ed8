//! Works out all that an edit must do, or why it is refused. Nothing is written here.

use warpfleet_model::{Edit, ImportId, Run, RunId, RunState, SeriesId, Successor};
use warpfleet_store::edits::{self, Copies, Extent, PointChoice};
use warpfleet_store::series::{self, StoredSeries};
use warpfleet_store::tokens::Author;
use warpfleet_store::{Connection, expected, imports, runs};

use super::{Editor, projects, renaming, selection};
use crate::error::{Error, ErrorKind, Result};

/// What an edit is about.
pub enum Subject {
    Import(ImportId),
    Run { run: Box<Run>, matrix: String },
    RenamedSeries,
    DeletedSeries,
    ImportedPoints,
    RenamedProject { from: String, to: String },
    DeletedProject(String),
}

/// What happens to one series.
pub struct SeriesEdit {
    pub series: StoredSeries,
    /// The points that are taken out, or that go to the successor.
    pub extent: Extent,
    /// A renamed series is its own successor.
    pub successor: Option<Successor>,
}

impl SeriesEdit {
    pub fn merged_into(&self) -> Option<SeriesId> {
        let successor = self.successor.as_ref()?;
        (successor.id != self.series.id).then_some(successor.id)
    }
}

pub struct Plan {
    pub subject: Subject,
    pub choice: PointChoice,
    /// In the order of the series' ids.
    pub series: Vec<SeriesEdit>,
    pub author: Author,
}

impl Plan {
    pub fn new(connection: &Connection, edit: &Edit, editor: Editor) -> Result<Self> {
        let mut plan = Self {
            subject: Subject::DeletedSeries,
            choice: PointChoice::default(),
            series: Vec::new(),
            author: editor.author.clone(),
        };
        match edit {
            Edit::UndoImport(import) => {
                require_undoable(connection, *import, &editor)?;
                plan.subject = Subject::Import(*import);
                plan.choice.import = Some(*import);
                plan.add_those_with_points(connection, &edits::series::ids(connection)?)?;
            }
            Edit::ForgetRun(id) => {
                let run = forgettable_run(connection, *id, &editor)?;
                let submission = runs::submission(connection, *id).ok().flatten();
                plan.subject = Subject::Run {
                    matrix: expected::matrix_of_run(&run, &submission.unwrap_or_default()),
                    run: run.into(),
                };
                plan.choice.run = Some(*id);
                plan.add(connection, &edits::runs::series_of(connection, *id)?)?;
            }
            Edit::DeleteSeries {
                selection,
                only_imported,
            } => {
                let selected = selection::select(connection, selection)?;
                if only_imported.is_none() {
                    plan.add(connection, &selected)?;
                    return Ok(plan);
                }
                plan.subject = Subject::ImportedPoints;
                plan.choice.imported = *only_imported;
                plan.add_those_with_points(connection, &selected)?;
                if plan.series.is_empty() {
                    let message = "these series have no such imported points";
                    return Err(Error::not_found(message));
                }
            }
            Edit::RenameSeries {
                selection,
                renaming,
                may_merge,
            } => {
                plan.subject = Subject::RenamedSeries;
                plan.add(connection, &selection::select(connection, selection)?)?;
                renaming::rename(connection, &mut plan.series, selection, renaming)?;
                if !may_merge {
                    renaming::forbid_merges(&plan.series)?;
                }
            }
            Edit::RenameProject { from, to, is_merge } => {
                if *is_merge {
                    projects::require_mergeable(connection, from, to)?;
                } else {
                    projects::require_renamable(connection, from, to)?;
                }
                plan.subject = Subject::RenamedProject {
                    from: from.clone(),
                    to: to.clone(),
                };
                plan.add(connection, &selection::of_project(connection, from)?)?;
                renaming::move_to_project(connection, &mut plan.series, to)?;
            }
            Edit::DeleteProject(project) => {
                projects::require_deletable(connection, project)?;
                plan.subject = Subject::DeletedProject(project.clone());
                plan.add(connection, &selection::of_project(connection, project)?)?;
            }
        }
        Ok(plan)
    }

    fn add(&mut self, connection: &Connection, ids: &[SeriesId]) -> Result<()> {
        let extents = edits::extents(connection, ids, self.choice)?;
        self.add_extents(connection, extents)
    }

    fn add_those_with_points(&mut self, connection: &Connection, ids: &[SeriesId]) -> Result<()> {
        let mut extents = edits::extents(connection, ids, self.choice)?;
        extents.retain(|extent| extent.points > 0);
        self.add_extents(connection, extents)
    }

    fn add_extents(&mut self, connection: &Connection, extents: Vec<Extent>) -> Result<()> {
        for extent in extents {
            self.series.push(SeriesEdit {
                series: series::get(connection, extent.series)?,
                extent,
                successor: None,
            });
        }
        Ok(())
    }

    /// What must be written before the edit can be committed.
    pub fn copies(&self) -> Copies {
        let mut copies = Copies::default();
        for edit in &self.series {
            if let Some(into) = edit.merged_into() {
                copies.add(&edit.extent, into);
            }
        }
        copies
    }
}

/// The name decides, so that a token which replaces an expired one keeps what that one has made.
fn require_owner(what: &str, owner: Option<&str>, editor: &Editor) -> Result<()> {
    let is_own = owner.is_some() && owner == editor.author.name.as_deref();
    if editor.is_admin || is_own {
        return Ok(());
    }
    let message = match owner {
        Some(owner) => {
            format!("{what} is from `{owner}`; only that token or an admin may take it out")
        }
        None => format!("the author of {what} is unknown, so only an admin may take it out"),
    };
    Err(Error::new(ErrorKind::Forbidden, message))
}

fn require_undoable(connection: &Connection, id: ImportId, editor: &Editor) -> Result<()> {
    let Some(import) = imports::get(connection, id)? else {
        return Err(Error::not_found(format!(
            "there is no import {id}; `warpfleet imports` lists them"
        )));
    };
    require_owner(&format!("import {id}"), import.author.as_deref(), editor)?;
    if import.undone_at.is_some() {
        return Err(Error::not_possible_now(format!(
            "import {id} has already been undone"
        )));
    }
    Ok(())
}

fn forgettable_run(connection: &Connection, id: RunId, editor: &Editor) -> Result<Run> {
    let Some(run) = runs::get(connection, id)? else {
        return Err(Error::not_found(format!(
            "there is no run {id}; `warpfleet runs` lists them"
        )));
    };
    require_owner(&format!("run {id}"), run.author.as_deref(), editor)?;
    if !run.tracked {
        return Err(Error::not_possible_now(format!(
            "run {id} is not tracked, so it is in no history"
        )));
    }
    if matches!(run.state, RunState::Running | RunState::Interrupted) {
        return Err(Error::not_possible_now(format!(
            "run {id} has not ended; `warpfleet cancel {id}` ends it"
        )));
    }
    match &run.tracking {
        Some(tracking) if !tracking.outcome.is_in_history() => Err(Error::not_possible_now(
            format!("run {id} is not in the history. {}", tracking.note),
        )),
        _ => Ok(run),
    }
}
