//! The schedules.

use maud::html;
use rusqlite::Connection;
use warpfleet_results::records::{adoption_command, schedule_record};

use crate::dashboard::parts::frame;
use crate::dashboard::view::{Page, Problem, View};
use crate::store::schedules;

pub fn page(connection: &Connection, view: &View, is_served: bool) -> Result<Page, Problem> {
    let schedules = schedules::all(connection)?;
    let columns = [
        ("Name", "name", ""),
        ("Project", "project", ""),
        ("State", "state", ""),
        ("By", "author", ""),
        ("Cron", "cron", ""),
        ("Time zone", "time_zone", ""),
        ("Next", "next_at", ""),
        ("Commit", "commit", ""),
        ("Age of its matrix", "age", ""),
        ("Last run", "last_run", "url"),
        ("Which is", "last_state", ""),
    ];
    let table = view.table("schedules", &columns, &schedules, |schedule| {
        let mut record = schedule_record(schedule);
        record["url"] = schedule
            .last_run
            .as_ref()
            .map(|run| format!("/runs/{}", run.id))
            .into();
        record
    })?;
    let body = html! {
        h1 { "Schedules" }
        @if schedules.is_empty() {
            (frame::empty("There are no schedules. With a coordinator running, this adds one:", "warpfleet schedule add nightly.toml --cron '0 2 * * *'"))
        } @else if !is_served { p.notice { "No coordinator serves this database, so no schedule runs." } }
        @for schedule in &schedules {
            @if let Some(why) = &schedule.stopped {
                p.notice { "The schedule " (schedule.name) " has stopped: " (why) ". " code { (adoption_command(schedule)) } " starts it again." }
            }
        }
        (table)
        @if !schedules.is_empty() { p.muted { code { "warpfleet schedule" } " pauses, triggers, replaces and removes them." } }
    };
    Ok(Page::new("Schedules", body))
}
