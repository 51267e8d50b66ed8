//! Prints what an edit has done. A dry run prints the same.

use std::io;

use serde::Serialize;
use warpfleet_model::{
    AlertEventKind, Axes, Edit, EditReport, EditedAlert, EditedSeries, Method, SeriesId,
    SeriesIdentity, SeriesOutcome, describe_cell,
};
use warpfleet_wording::counted;

use crate::output::{self, Column, Field, Format, Listing};

#[derive(Serialize)]
pub struct SeriesName<'a> {
    id: SeriesId,
    project: &'a str,
    benchmark: &'a str,
    axes: &'a Axes,
    target: &'a str,
    method: &'a Method,
}

impl<'a> SeriesName<'a> {
    pub fn new(id: SeriesId, identity: &'a SeriesIdentity) -> Self {
        Self {
            id,
            project: &identity.project,
            benchmark: &identity.benchmark,
            axes: &identity.axes,
            target: &identity.target,
            method: &identity.method,
        }
    }

    pub fn columns<R: AsRef<Self>>() -> Vec<Column<R>> {
        vec![
            Column::new("id", |row| Field::number(row.as_ref().id)),
            Column::new("project", |row| Field::text(row.as_ref().project)),
            Column::new("benchmark", |row| Field::text(row.as_ref().benchmark)),
            Column::new("axes", |row| Field::text(row.as_ref().axes)),
            Column::new("target", |row| Field::text(row.as_ref().target)),
            Column::new("method", |row| Field::text(row.as_ref().method)),
        ]
    }
}

impl AsRef<Self> for SeriesName<'_> {
    fn as_ref(&self) -> &Self {
        self
    }
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    series: SeriesName<'a>,
    points: u64,
    outcome: SeriesOutcome,
    successor: Option<SeriesName<'a>>,
}

impl<'a> AsRef<SeriesName<'a>> for Row<'a> {
    fn as_ref(&self) -> &SeriesName<'a> {
        &self.series
    }
}

impl<'a> Row<'a> {
    fn new(edited: &'a EditedSeries) -> Self {
        let successor = edited.successor.as_ref();
        Self {
            series: SeriesName::new(edited.id, &edited.identity),
            points: edited.points,
            outcome: edited.outcome,
            successor: successor.map(|new| SeriesName::new(new.id, &new.identity)),
        }
    }

    /// Names only the parts of the identity that change.
    fn describe_outcome(&self) -> String {
        let old = &self.series;
        let Some(new) = &self.successor else {
            return self.outcome.to_string();
        };

        let mut parts = Vec::new();
        if new.project != old.project {
            parts.push(format!("project '{}'", new.project));
        }
        if new.benchmark != old.benchmark || new.axes != old.axes {
            parts.push(describe_cell(new.benchmark, new.axes));
        }
        if new.target != old.target {
            parts.push(new.target.into());
        }
        if new.method != old.method {
            parts.push(new.method.to_string());
        }
        match self.outcome {
            SeriesOutcome::Merged => format!("merged into {} ({})", new.id, parts.join(", ")),
            _ => format!("renamed to {}", parts.join(", ")),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    dry_run: bool,
    series_count: u64,
    points: u64,
    runs: u64,
    schedules: &'a [String],
    alerts: &'a [EditedAlert],
    series: &'a [Row<'a>],
}

pub fn print(edit: &Edit, report: &EditReport, is_dry_run: bool, format: Format) -> io::Result<()> {
    let rows: Vec<Row<'_>> = report.series.iter().map(Row::new).collect();
    if format == Format::Json {
        return output::print_json(&Document {
            dry_run: is_dry_run,
            series_count: report.series_count,
            points: report.points,
            runs: report.runs,
            schedules: &report.schedules,
            alerts: &report.alerts,
            series: &rows,
        });
    }

    let mut columns: Vec<Column<Row<'_>>> = SeriesName::columns();
    columns.push(Column::new("points", |row| Field::number(row.points)));
    columns.push(Column::new("outcome", |row| {
        Field::Text(row.describe_outcome())
    }));
    let listing = Listing {
        name: "series",
        columns,
        if_empty: "No series is affected.",
    };
    listing.print(&rows, format)?;

    if format.is_for_people() {
        output::print_footnote(&summary(edit, report), format)?;
        if !report.alerts.is_empty() {
            output::print_footnote(&describe_alerts(&report.alerts), format)?;
        }
        if let Some(advice) = advice(edit) {
            output::print_footnote(&advice, format)?;
        }
    }
    Ok(())
}

fn summary(edit: &Edit, report: &EditReport) -> String {
    let amount = format!(
        "{} of {} series",
        counted(report.points as usize, "point"),
        report.series_count
    );
    let is_move = matches!(edit, Edit::RenameSeries { .. } | Edit::RenameProject { .. });
    let verb = if is_move { "moves" } else { "takes out" };

    let runs = counted(report.runs as usize, "run");
    let mut sentences = vec![match report.runs {
        0 => format!("This {verb} {amount}."),
        _ if is_move => format!("This {verb} {amount}, and {runs}."),
        _ => format!("This {verb} {amount}, and {runs}, whose results stay."),
    }];
    if report.series_count > report.series.len() as u64 {
        let listed = report.series.len();
        sentences.push(format!("Only the first {listed} series are listed."));
    }

    let fate = if is_move { "moves too" } else { "is removed" };
    for schedule in &report.schedules {
        sentences.push(format!("The schedule {schedule} {fate}."));
    }
    sentences.join(" ")
}

fn describe_alerts(alerts: &[EditedAlert]) -> String {
    let mut sentences = Vec::new();
    for EditedAlert { alert, event } in alerts {
        sentences.push(match event {
            AlertEventKind::Recovered => format!("Alert {alert} closes as recovered."),
            _ => format!("Alert {alert} is {event}."),
        });
    }
    sentences.join(" ")
}

fn advice(edit: &Edit) -> Option<String> {
    match edit {
        Edit::RenameSeries { .. } => Some(
            "Benchmark files, schedules and imports that still use an old name will start that series anew. \
             Change the files, and upload their schedules again."
                .into(),
        ),
        Edit::RenameProject { from, to, .. } => {
            let change = match to.as_str() {
                "" => "Take `project` out of them".into(),
                name => format!("Set `project = {name:?}` in them"),
            };
            Some(format!(
                "Matrices and imports that still use the project '{from}' will start it anew. {change} before \
                 their next run or upload."
            ))
        }
        _ => None,
    }
}
