//! One series over time, with the series of other targets laid over it.

mod chart;
mod options;
mod order;
mod tables;

use maud::{Markup, html};
use warpfleet_model::{Change, SeriesId, UtcTime, describe_cell};
use warpfleet_store::browse::series::{self, Entry};
use warpfleet_store::series::StoredSeries;
use warpfleet_store::{Connection, changes, points};

use self::options::Options;
use crate::html::{url, values};
use crate::problem::Problem;
use crate::view::{Page, View};

/// More points than this on one line would fall on the same pixels.
const MAX_POINTS: u32 = 1000;

/// A series, with what its page shows of it.
struct History {
    series: StoredSeries,
    /// The series of the same cell on other targets.
    other_targets: Vec<StoredSeries>,
    /// The oldest change comes first.
    changes: Vec<Change>,
    /// The start of the chosen range, which is `None` for the whole series.
    since: Option<UtcTime>,
    /// The last points in that range, in order of arrival.
    entries: Vec<Entry>,
    options: Options,
}

impl History {
    fn load(connection: &Connection, view: &View, id: SeriesId) -> Result<Self, Problem> {
        let Some(series) = series::find(connection, id)? else {
            return Err(Problem::not_found(format!(
                "There is no series {id}. “History” above lists them."
            )));
        };
        let other_targets = series::on_other_targets(connection, &series)?;
        let options = Options::read(view, &other_targets)?;

        let newest_point = points::latest(connection, id, 1)?.pop();
        // A point that is dated in the future must not push all others out of the range.
        let end = newest_point.map(|point| point.at.min(warpfleet_store::now()));
        let since = end.and_then(|end| options.range.start_before(end));
        Ok(Self {
            series,
            other_targets,
            changes: changes::of_series(connection, id)?,
            since,
            entries: series::entries(connection, id, since, MAX_POINTS)?,
            options,
        })
    }

    fn title(&self) -> String {
        let identity = &self.series.identity;
        describe_cell(&identity.benchmark, &identity.axes)
    }

    /// The series that the reader has chosen to lay over this one.
    fn overlays(&self) -> impl Iterator<Item = &StoredSeries> {
        let chosen = &self.options.overlaid_targets;
        self.other_targets
            .iter()
            .filter(|other| chosen.contains(&other.identity.target))
    }
}

pub fn page(connection: &Connection, view: &View, id: SeriesId) -> Result<Page, Problem> {
    let history = History::load(connection, view, id)?;
    let identity = &history.series.identity;
    // This table stands last, but is made first so that it is the one that is exported by default.
    let result_table = tables::results(connection, view, &history)?;

    let title = history.title();
    let body = html! {
        (breadcrumbs(&history))
        h1 { (title) }
        p.lead {
            (values::target(&identity.target))
            span.muted { " timed " (identity.method) }
        }
        @if history.entries.is_empty() {
            p { "This cell has never had a time." }
        } @else {
            (chart::chart(connection, &history)?.draw().unwrap_or_default())
            @if history.entries.len() == MAX_POINTS as usize {
                p.muted {
                    "These are the last " (MAX_POINTS) " results of the range; "
                    "CSV and JSON have all."
                }
            }
            (history.options.controls(view, &history.other_targets))
        }
        (tables::changes(view, &history.changes)?)
        (tables::alerts(connection, view, id)?)
        @if !history.entries.is_empty() {
            h2 { "Results" }
        }
        (result_table)
    };
    Ok(Page::new(title, body))
}

fn breadcrumbs(history: &History) -> Markup {
    let identity = &history.series.identity;
    let newest_result = history.entries.iter().rev().find_map(|entry| entry.result);
    html! {
        p.crumbs {
            a href=(url::series_of_benchmark(&identity.project, &identity.benchmark)) {
                "Series of " (identity.benchmark)
            }
            @if let Some(key) = newest_result {
                " · "
                a href=(url::architectures(&identity.benchmark, key.cell.run)) {
                    "Across architectures"
                }
            }
        }
    }
}
