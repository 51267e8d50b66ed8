//! The front page, which says whether anything got slower last night, where and why.

mod verdict;

use maud::{Markup, html};
use warpfleet_model::{Alert, Run};
use warpfleet_store::outbox::{self, Backlog};
use warpfleet_store::{Connection, SqlResult, alert_reports, browse, runs, schedules};
use warpfleet_wording::counted;

use self::verdict::Night;
use crate::backend::WaitingByRun;
use crate::html::{Tone, frame, url, values};
use crate::parts::heat_map::HeatMap;
use crate::parts::{alert_card, alert_table, gaps};
use crate::problem::Problem;
use crate::view::{Page, View};

const MAX_ALERT_CARDS: usize = 5;

pub fn page(connection: &Connection, view: &View, waiting: &WaitingByRun) -> Result<Page, Problem> {
    let night = load(connection)?;
    let verdict = night.verdict(warpfleet_store::now());
    let gaps = gaps::of_runs(connection, &night.runs, waiting)?;

    let body = html! {
        section class={ "verdict " (verdict.tone) } {
            h1 { (verdict.sentence) }
            @for run in &night.runs {
                (run_summary(run))
            }
        }
        @for backlog in outbox::backlogs(connection)? {
            @if backlog.is_in_trouble() {
                (webhook_notice(&backlog))
            }
        }
        @for schedule in schedules::all(connection)? {
            (values::notice(schedule.left_out_warning().as_deref()))
        }
        (getting_started(night.runs.last()))
        (alert_section(view, &night.active_alerts)?)
        (night.heat_map.section(view)?)
        @if !night.runs.is_empty() {
            h2 { "What did not run" }
            @if gaps.is_empty() {
                p.muted { "Nothing failed, was skipped or waits." }
            }
        }
        (gaps::table(view, &gaps)?)
    };
    Ok(Page::new("Last night", body).live_if(verdict.tone == Tone::Busy))
}

/// If no run counts in the history, the newest run stands for the night.
fn load(connection: &Connection) -> SqlResult<Night> {
    let mut runs = browse::last_night(connection)?;
    if runs.is_empty() {
        runs.extend(runs::newest(connection)?);
    }

    let mut active_alerts = alert_reports::active(connection)?;
    alert_card::sort_worst_first(&mut active_alerts);

    let mut heat_map = HeatMap::of_runs(connection, &runs)?;
    heat_map.mark_alerts(connection)?;

    let mut raised_alerts = false;
    for run in &runs {
        raised_alerts |= !alert_reports::raised_by(connection, run.id)?.is_empty();
    }
    Ok(Night {
        runs,
        active_alerts,
        heat_map,
        raised_alerts,
    })
}

fn run_summary(run: &Run) -> Markup {
    html! {
        p {
            a href=(url::run(run.id)) { "Run " (run.id) ", " (run.name) }
            ": " (run.ok) " of " (counted(run.cells as usize, "cell")) " ok, "
            (values::time(run.submitted_at))
            @if let Some(revision) = &run.revision {
                ", at " (values::commit(&revision.commit))
            }
        }
    }
}

fn webhook_notice(backlog: &Backlog) -> Markup {
    let events = counted((backlog.waiting + backlog.refused) as usize, "event");
    let why = backlog.problem.as_deref().unwrap_or("it refuses them");
    html! {
        p.notice { "The webhook at " (backlog.host) " has not received " (events) ": " (why) "." }
    }
}

/// The next step for someone who has no tracked run yet.
fn getting_started(newest_run: Option<&Run>) -> Markup {
    match newest_run {
        None => frame::hint(
            "Any run fills this page. This one needs no GPU:",
            "warpfleet run bank-conflicts --track",
        ),
        Some(run) if !run.tracked => frame::hint(
            "To be told what gets slower, track a run, or schedule it on a fleet:",
            "warpfleet run nightly.toml --track\n\
             warpfleet schedule add nightly.toml --cron '0 2 * * *'",
        ),
        Some(_) => html! {},
    }
}

fn alert_section(view: &View, alerts: &[Alert]) -> Result<Markup, Problem> {
    let export_links = view.offer("alerts", &["id", "summary"], || {
        alert_table::records(alerts.to_vec())
    })?;
    Ok(html! {
        @if !alerts.is_empty() {
            h2 { "Open alerts" }
            @for alert in alerts.iter().take(MAX_ALERT_CARDS) {
                (alert_card::card(view, alert))
            }
            p.below {
                @if alerts.len() > MAX_ALERT_CARDS {
                    a href="/alerts" { "All " (alerts.len()) " open alerts" }
                }
                (export_links)
            }
        }
    })
}
