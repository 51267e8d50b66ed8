//! `series`: lists, renames, merges and deletes series.

use warpfleet_importer::Options;
use warpfleet_model::{DateRange, Edit, Renaming, SeriesSelection, UtcTime};

use super::report::SeriesName;
use super::{carry_out, carry_out_with_consent};
use crate::arguments::{NewNames, Selection, SeriesAction, SeriesFilter};
use crate::commands::history::NO_SERIES;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::Listing;

pub async fn series(context: &Context, action: Option<SeriesAction>) -> Result<(), Failure> {
    match action.unwrap_or(SeriesAction::List(SeriesFilter::default())) {
        SeriesAction::List(filter) => list(context, &filter).await,
        SeriesAction::Rename {
            selection,
            trial,
            names,
        } => {
            let edit = Edit::RenameSeries {
                selection: selection.into(),
                renaming: names.into(),
                may_merge: false,
            };
            carry_out(context, edit, &trial).await
        }
        SeriesAction::Merge {
            selection,
            consent,
            into,
            names,
        } => {
            let edit = Edit::RenameSeries {
                selection: selection.into(),
                renaming: Renaming {
                    into,
                    ..names.into()
                },
                may_merge: true,
            };
            carry_out_with_consent(context, edit, &consent).await
        }
        SeriesAction::Delete {
            selection,
            imported,
            since,
            before,
            consent,
        } => {
            let dates = DateRange {
                since: parse_date("--since", since.as_deref())?,
                before: parse_date("--before", before.as_deref())?,
            };
            let edit = Edit::DeleteSeries {
                selection: selection.into(),
                only_imported: imported.then_some(dates),
            };
            carry_out_with_consent(context, edit, &consent).await
        }
    }
}

/// Reads a date as `import` does, so that it means the same moment as in the imported file.
fn parse_date(option: &str, text: Option<&str>) -> Result<Option<UtcTime>, Failure> {
    let Some(text) = text else {
        return Ok(None);
    };
    match warpfleet_importer::parse_time(text, &Options::default()) {
        Ok(time) => Ok(Some(time.into())),
        Err(problem) => Err(Failure::BadInput(format!("{option}: {problem}"))),
    }
}

impl From<Selection> for SeriesSelection {
    fn from(selection: Selection) -> Self {
        Self {
            ids: selection.ids,
            project: selection.filter.project,
            benchmarks: selection.filter.benchmarks,
            targets: selection.filter.targets,
            axes: selection.filter.axes,
            method: selection.method,
        }
    }
}

impl From<NewNames> for Renaming {
    fn from(names: NewNames) -> Self {
        Self {
            into: None,
            benchmark: names.to,
            target: names.to_target,
            method: names.to_method,
            renamed_axes: names.rename_axis,
            set_axes: names.set_axis,
            dropped_axes: names.drop_axis,
        }
    }
}

async fn list(context: &Context, filter: &SeriesFilter) -> Result<(), Failure> {
    let all = context.client().await?.series(filter).await?;
    let rows: Vec<SeriesName<'_>> = all
        .iter()
        .map(|series| SeriesName::new(series.id, &series.identity))
        .collect();
    let listing = Listing {
        name: "series",
        columns: SeriesName::columns(),
        if_empty: NO_SERIES,
    };
    Ok(listing.print(&rows, context.format)?)
}
