//! `schedule`: matrices that run by the clock.

use warpfleet_coordinator::Calendar;
use warpfleet_proto::v1::schedules_client::SchedulesClient;
use warpfleet_proto::{required, v1};
use warpfleet_results::records::{adoption_command, schedule_record};
use warpfleet_submitter::Draft;

use super::site::{self, Site};
use super::{run, runs};
use crate::arguments::{Global, Matrix, ScheduleAction, ScheduleName, Tags, Timing};
use crate::failure::Failure;
use crate::output::Listing;
use crate::{connection, note};

const COLUMNS: &[&str] = &[
    "name",
    "state",
    "cron",
    "time_zone",
    "next_at",
    "commit",
    "age",
    "last_run",
    "last_state",
    "project",
    "author",
];

pub async fn schedule(global: &Global, action: Option<ScheduleAction>) -> Result<(), Failure> {
    let client = async || global.channel().await.map(SchedulesClient::new);
    let pause = async |ScheduleName { name, project }, paused| {
        let answer = client()
            .await?
            .pause_schedule(v1::PauseScheduleRequest {
                name,
                paused,
                project,
            })
            .await?;
        Ok::<_, Failure>(vec![required(answer.into_inner().schedule, "schedule")?])
    };
    let schedules = match action.unwrap_or(ScheduleAction::List) {
        ScheduleAction::Add {
            matrix,
            name,
            timing,
            labels,
            terms,
        } => {
            vec![
                add(
                    global,
                    &matrix,
                    name,
                    timing,
                    Tags {
                        labels,
                        track: true,
                        terms,
                    },
                )
                .await?,
            ]
        }
        ScheduleAction::List => {
            client()
                .await?
                .list_schedules(v1::ListSchedulesRequest {})
                .await?
                .into_inner()
                .schedules
        }
        ScheduleAction::Pause(schedule) => pause(schedule, true).await?,
        ScheduleAction::Resume(schedule) => pause(schedule, false).await?,
        ScheduleAction::Trigger { schedule, wait } => return trigger(global, schedule, wait).await,
        ScheduleAction::Adopt(ScheduleName { name, project }) => {
            let mut client = SchedulesClient::new(global.connect(&global.daemon_url()?).await?);
            let answer = client
                .adopt_schedule(v1::AdoptScheduleRequest { name, project })
                .await?;
            vec![required(answer.into_inner().schedule, "schedule")?]
        }
        ScheduleAction::Remove(ScheduleName { name, project }) => {
            let mut client = client().await?;
            client
                .remove_schedule(v1::RemoveScheduleRequest { name, project })
                .await?;
            client
                .list_schedules(v1::ListSchedulesRequest {})
                .await?
                .into_inner()
                .schedules
        }
    };
    if !schedules.is_empty() && global.fleet_url().is_none() {
        note("warning: no coordinator serves this database, so no schedule runs");
    }
    for schedule in &schedules {
        if let Some(why) = &schedule.stopped {
            note(format!(
                "The schedule {} has stopped: {why}. `{}` starts it again.",
                schedule.name,
                adoption_command(schedule)
            ));
        }
    }
    let if_empty = "No schedules. Try `warpfleet schedule add nightly.toml --cron '0 2 * * *'`.";
    Ok(Listing {
        name: "schedules",
        columns: COLUMNS,
        records: schedules.iter().map(schedule_record).collect(),
        if_empty,
    }
    .print(global.format)?)
}

async fn add(
    global: &Global,
    matrix: &Matrix,
    name: Option<String>,
    Timing {
        cron,
        time_zone,
        timeout,
    }: Timing,
    tags: Tags,
) -> Result<v1::Schedule, Failure> {
    // Before the compiler takes its time.
    Calendar::new(
        cron.as_deref().unwrap_or("@daily"),
        time_zone.as_deref().unwrap_or("UTC"),
    )
    .map_err(Failure::BadInput)?;
    let draft = Draft::load(matrix.request())?;
    let name = name.unwrap_or_else(|| draft.plan.name.clone());
    let (site, channel) = Site::fleet(global, &global.daemon_url()?, &matrix.profiles).await?;
    let submission = Some(
        site::upload(
            &mut connection::client(channel.clone()),
            site.prepare(draft)?,
            &tags,
        )
        .await?,
    );
    let timeout_s = timeout.map(|timeout| timeout.as_secs() as u32);
    let request = v1::PutScheduleRequest {
        name,
        cron,
        time_zone,
        timeout_s,
        submission,
    };
    let mut client = SchedulesClient::new(channel);
    let added = required(
        client.put_schedule(request).await?.into_inner().schedule,
        "schedule",
    )?;
    // Whoever has renamed a project would otherwise not see that the old schedule goes on.
    let all = client
        .list_schedules(v1::ListSchedulesRequest {})
        .await?
        .into_inner()
        .schedules;
    for other in all
        .iter()
        .filter(|other| other.name == added.name && other.project != added.project)
    {
        note(format!(
            "The project '{}' has a schedule {} too, which stays as it is.",
            other.project, other.name
        ));
    }
    Ok(added)
}

async fn trigger(
    global: &Global,
    ScheduleName { name, project }: ScheduleName,
    wait: bool,
) -> Result<(), Failure> {
    let channel = global.connect(&global.daemon_url()?).await?;
    let answer = SchedulesClient::new(channel.clone())
        .trigger_schedule(v1::TriggerScheduleRequest { name, project })
        .await?;
    let started = required(answer.into_inner().run, "run")?;
    if !wait {
        return runs::print_submitted(&started, global.format);
    }
    let ended = run::follow(&channel, started.id).await?;
    runs::print_submitted(&ended, global.format)?;
    run::judge(channel, ended).await
}
