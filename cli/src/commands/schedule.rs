//! `schedule`: manages the matrices that run by the clock.

use jiff::Timestamp;
use warpfleet_coordinator::Calendar;
use warpfleet_model::Schedule;
use warpfleet_results::records::ScheduleRecord;
use warpfleet_submitter::Draft;

use super::{run, runs};
use crate::arguments::{Matrix, ScheduleAction, ScheduleName, Tags, Timing};
use crate::console::note;
use crate::context::Context;
use crate::execution::Site;
use crate::execution::submit::upload;
use crate::failure::Failure;
use crate::output::{Column, Field, Listing};

pub async fn schedule(context: &Context, action: Option<ScheduleAction>) -> Result<(), Failure> {
    let schedules = match action.unwrap_or(ScheduleAction::List) {
        ScheduleAction::Add {
            matrix,
            name,
            timing,
            labels,
            branch,
            terms,
        } => {
            let tags = Tags {
                labels,
                track: true,
                branch,
                terms,
            };
            vec![add(context, &matrix, name, timing, &tags).await?]
        }
        ScheduleAction::List => context.client().await?.schedules().await?,
        ScheduleAction::Pause(name) => vec![context.client().await?.set_paused(name, true).await?],
        ScheduleAction::Resume(name) => {
            vec![context.client().await?.set_paused(name, false).await?]
        }
        ScheduleAction::Trigger { schedule, wait } => {
            return trigger(context, schedule, wait).await;
        }
        ScheduleAction::Adopt(name) => {
            let client = context.connect_to_daemon().await?;
            vec![client.adopt_schedule(name).await?]
        }
        ScheduleAction::Remove(name) => {
            let client = context.client().await?;
            client.remove_schedule(name).await?;
            client.schedules().await?
        }
    };
    print_warnings(context, &schedules);

    let now = Timestamp::now().into();
    let records: Vec<ScheduleRecord<'_>> = schedules
        .iter()
        .map(|schedule| ScheduleRecord::new(schedule, now))
        .collect();
    Ok(listing().print(&records, context.format)?)
}

async fn add(
    context: &Context,
    matrix: &Matrix,
    name: Option<String>,
    timing: Timing,
    tags: &Tags,
) -> Result<Schedule, Failure> {
    // The coordinator validates the timing too, but this check spares the user the wait for the compiler.
    let cron = timing.cron.as_deref().unwrap_or("@daily");
    let time_zone = timing.time_zone.as_deref().unwrap_or("UTC");
    Calendar::new(cron, time_zone).map_err(Failure::BadInput)?;

    let draft = Draft::load(matrix.request())?;
    let name = name.unwrap_or_else(|| draft.plan.name.clone());
    let (prepared, client) = Site::prepare_for_daemon(context, draft, &matrix.profiles).await?;
    let submission = upload(&client, prepared, tags).await?;
    let added = client.put_schedule(name, timing, submission).await?;

    // Someone who has renamed a project would otherwise not see that the old schedule goes on.
    for other in client.schedules().await? {
        if other.name == added.name && other.project != added.project {
            note(format!(
                "The project '{}' has a schedule {} too, which stays as it is.",
                other.project, other.name
            ));
        }
    }
    Ok(added)
}

async fn trigger(context: &Context, schedule: ScheduleName, wait: bool) -> Result<(), Failure> {
    let client = context.connect_to_daemon().await?;
    let started = client.trigger_schedule(schedule).await?;
    if !wait {
        return Ok(runs::print_submitted(&started, context.format)?);
    }
    let ended = run::follow(&client, started.id).await?;
    runs::print_submitted(&ended, context.format)?;
    run::judge(&client, &ended).await
}

fn print_warnings(context: &Context, schedules: &[Schedule]) {
    if !schedules.is_empty() && context.fleet_url().is_none() {
        note("warning: no coordinator serves this database, so no schedule runs");
    }
    for schedule in schedules {
        if let Some(reason) = &schedule.stopped {
            note(format!(
                "The schedule {} has stopped: {reason}. `{}` starts it again.",
                schedule.name,
                schedule.adoption_command()
            ));
        }
        if let Some(warning) = schedule.left_out_warning() {
            note(warning);
        }
    }
}

fn listing<'a>() -> Listing<'static, ScheduleRecord<'a>> {
    Listing {
        name: "schedules",
        columns: vec![
            Column::new("name", |row| Field::text(row.name)),
            Column::new("state", |row| Field::text(row.state)),
            Column::new("cron", |row| Field::text(row.cron)),
            Column::named("time zone", "time_zone", |row| Field::text(row.time_zone)),
            Column::named("next", "next_at", |row| {
                Field::optional(row.next_at, Field::TimeOfDay)
            }),
            Column::new("commit", |row| Field::revision(row.revision)),
            Column::new("age", |row| Field::text(&row.age)),
            Column::named("last run", "last_run", |row| {
                Field::optional(row.last_run, Field::number)
            }),
            Column::named("last state", "last_state", |row| {
                Field::optional(row.last_state, Field::text)
            }),
            Column::new("project", |row| Field::text(row.project)),
            Column::new("author", |row| Field::optional(row.author, Field::text)),
            Column::named("cancelled because", "last_cancel_reason", |row| {
                Field::optional(row.last_cancel_reason, Field::text)
            }),
            Column::named("left out", "left_out", |row| {
                Field::optional(row.left_out, Field::text)
            }),
        ],
        if_empty: "No schedules. Try `warpfleet schedule add nightly.toml --cron '0 2 * * *'`.",
    }
}
