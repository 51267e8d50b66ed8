//! Finds the series that a user has selected for an edit.

use std::collections::BTreeSet;

use warpfleet_model::{SeriesId, SeriesSelection};
use warpfleet_store::{Connection, edits};

use crate::error::{Error, Result};
use crate::tracking::history::filter::SeriesFilter;

pub fn no_such_series(id: SeriesId) -> Error {
    Error::not_found(format!(
        "there is no series {id}; `warpfleet series` lists them"
    ))
}

/// Fails unless at least one series is selected.
pub fn select(connection: &Connection, selection: &SeriesSelection) -> Result<Vec<SeriesId>> {
    if *selection == SeriesSelection::default() {
        return Err(Error::invalid(
            "select the series by benchmark, --id, --target, --axis, --method or --project; '*' selects all",
        ));
    }
    let filter = SeriesFilter::new(&selection.benchmarks, &selection.targets, &selection.axes)?;
    let ids: BTreeSet<SeriesId> = selection.ids.iter().copied().collect();
    if !ids.is_empty() {
        let known = edits::series::ids(connection)?;
        if let Some(&unknown) = ids.iter().find(|id| known.binary_search(id).is_err()) {
            return Err(no_such_series(unknown));
        }
    }

    let selected = edits::series::select(connection, |series| {
        let identity = &series.identity;
        let project = selection.project.as_ref();
        let method = selection.method.as_deref();
        (ids.is_empty() || ids.contains(&series.id))
            && project.is_none_or(|project| *project == identity.project)
            && method.is_none_or(|method| method.eq_ignore_ascii_case(identity.method.name()))
            && filter.matches(identity)
    })?;
    if selected.is_empty() {
        return Err(Error::not_found(
            "no series match; `warpfleet series` lists them",
        ));
    }

    // Two teams may use one name, and a pattern must not hit the other team's series unnoticed.
    let projects: BTreeSet<String> = selected
        .iter()
        .map(|series| format!("'{}'", series.identity.project))
        .collect();
    if ids.is_empty() && projects.len() > 1 {
        let some: Vec<String> = projects.into_iter().take(10).collect();
        return Err(Error::invalid(format!(
            "series of several projects match; choose one with --project: {}",
            some.join(", ")
        )));
    }
    Ok(selected.iter().map(|series| series.id).collect())
}

pub fn of_project(connection: &Connection, project: &str) -> Result<Vec<SeriesId>> {
    let selected = edits::series::select(connection, |series| series.identity.project == project)?;
    Ok(selected.iter().map(|series| series.id).collect())
}
