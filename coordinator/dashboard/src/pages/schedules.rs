//! The list of schedules.

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::Schedule;
use warpfleet_results::records::ScheduleRecord;
use warpfleet_store::{Connection, schedules};

use crate::html::{frame, url, values};
use crate::problem::Problem;
use crate::view::{Column, Field, Page, View};

pub fn page(connection: &Connection, view: &View, is_served: bool) -> Result<Page, Problem> {
    let schedules = schedules::all(connection)?;
    let body = html! {
        h1 { "Schedules" }
        @if schedules.is_empty() {
            (frame::hint(
                "There are no schedules. With a coordinator running, this adds one:",
                "warpfleet schedule add nightly.toml --cron '0 2 * * *'",
            ))
        } @else if !is_served {
            p.notice { "No coordinator serves this database, so no schedule runs." }
        }
        @for schedule in &schedules {
            @if let Some(why) = &schedule.stopped {
                p.notice {
                    "The schedule " (schedule.name) " has stopped: " (why) ". "
                    code { (schedule.adoption_command()) } " starts it again."
                }
            }
            (values::notice(schedule.left_out_warning().as_deref()))
        }
        (table(view, &schedules)?)
        @if !schedules.is_empty() {
            p.muted {
                code { "warpfleet schedule" } " pauses, triggers, replaces and removes them."
            }
        }
    };
    Ok(Page::new("Schedules", body))
}

#[derive(Serialize)]
struct ListedSchedule<'a> {
    #[serde(flatten)]
    schedule: ScheduleRecord<'a>,
    /// The address of the schedule's last run.
    url: Option<String>,
}

fn table(view: &View, schedules: &[Schedule]) -> Result<Markup, Problem> {
    let now = warpfleet_store::now();
    let mut records = Vec::new();
    for schedule in schedules {
        let schedule = ScheduleRecord::new(schedule, now);
        let url = schedule.last_run.map(url::run);
        records.push(ListedSchedule { schedule, url });
    }

    let columns: &[Column<ListedSchedule<'_>>] = &[
        Column::new("Name", "name", |row| Field::text(row.schedule.name)),
        Column::new("Project", "project", |row| {
            Field::text(row.schedule.project)
        }),
        Column::new("State", "state", |row| Field::badge(row.schedule.state)),
        Column::new("By", "author", |row| {
            Field::optional_text(row.schedule.author)
        }),
        Column::new("Cron", "cron", |row| Field::text(row.schedule.cron)),
        Column::new("Time zone", "time_zone", |row| {
            Field::text(row.schedule.time_zone)
        }),
        Column::new("Next", "next_at", |row| {
            Field::time_of_day(row.schedule.next_at)
        }),
        Column::new("Commit", "commit", |row| {
            Field::revision(row.schedule.revision)
        }),
        Column::new("Age of its matrix", "age", |row| {
            Field::text(&row.schedule.age)
        }),
        Column::new("Last run", "last_run", |row| {
            Field::optional_integer(row.schedule.last_run).link(&row.url)
        }),
        Column::new("Which is", "last_state", |row| {
            Field::optional_text(row.schedule.last_state)
        }),
        Column::new("Because", "last_cancel_reason", |row| {
            Field::message(row.schedule.last_cancel_reason)
        }),
    ];
    view.table("schedules", columns, &records)
}
