//! Last night: whether anything got slower, where and why.

use maud::html;
use rusqlite::Connection;
use warpfleet_matrix::describe_cell;
use warpfleet_matrix::number::signed_percent;
use warpfleet_matrix::number::{age, counted, percent};
use warpfleet_proto::v1;

use crate::dashboard::live::WaitingByRun;
use crate::dashboard::parts::heat_map::HeatMap;
use crate::dashboard::parts::{alert_card, frame, gaps, words};
use crate::dashboard::view::{Page, Problem, View};
use crate::store::browse;
use crate::store::{alert_reports, outbox, runs};

const MOST_CARDS: usize = 5;
/// A nightly that is older than this was not last night's.
const STALE_HOURS: i64 = 36;
/// An alert's figure no longer speaks for a cell that has moved by this share of it.
const OUTDATED: f64 = 0.25;

fn trouble(alert: &v1::Alert, map: &HeatMap) -> String {
    let Some(cell) = alert.cells.first() else {
        let how = match alert.kind.as_str() {
            "set_aside" => {
                return alert
                    .summary
                    .split(", because")
                    .next()
                    .unwrap_or_default()
                    .into();
            }
            "missing" => "did not run",
            _ => "did not finish",
        };
        return format!(
            "The schedule {} {how}",
            alert.schedule.as_deref().unwrap_or_default()
        );
    };
    let Some(growth) = alert_card::growth(alert) else {
        let cell_name = describe_cell(
            &cell.benchmark,
            &serde_json::from_str(&cell.axes_json).unwrap_or_default(),
        );
        return format!("{cell_name} no longer runs on {}", cell.target);
    };
    let why = match alert.cause.as_deref() {
        Some("code") => "because of the code",
        Some("environment") => "because of its environment",
        Some("gpu") => "because of one card",
        _ => "for no known reason",
    };
    if let Some(now) = map
        .newest_change(alert)
        .filter(|now| (now - growth).abs() > OUTDATED * growth)
    {
        return format!(
            "{} got {} slower on {} {why}, and now stands at {}",
            cell.benchmark,
            percent(growth),
            cell.target,
            signed_percent(now)
        );
    }
    let verb = if alert.confirmed { "is" } else { "seems" };
    format!(
        "{} {verb} {} slower on {} {why}",
        cell.benchmark,
        percent(growth),
        cell.target
    )
}

fn undelivered(webhook: &outbox::Backlog) -> String {
    let events = counted((webhook.waiting + webhook.refused) as usize, "event");
    let why = webhook.problem.as_deref().unwrap_or("it refuses them");
    format!(
        "The webhook at {} has not received {events}: {why}.",
        webhook.host
    )
}

/// A tone and one sentence.
fn verdict(
    night: &[v1::Run],
    open: &[v1::Alert],
    map: &HeatMap,
    had_alerts: bool,
) -> (&'static str, String) {
    let total = map.total();
    if let Some(worst) = open.first() {
        let more = match open.len() - 1 {
            0 => String::new(),
            1 => ", and another alert is open".into(),
            more => format!(", and {more} more alerts are open"),
        };
        return ("bad", format!("{}{more}.", trouble(worst, map)));
    }
    let Some(newest) = night.last() else {
        return ("plain", "Nothing has run yet.".into());
    };
    let hours = jiff::Timestamp::now()
        .duration_since(newest.submitted_at.parse().unwrap_or_default())
        .as_hours();
    match night
        .iter()
        .find(|run| run.state != "done" || run.awaits_review)
    {
        _ if !newest.tracked => (
            "plain",
            "No run is tracked yet, so there is nothing to hold this one against.".into(),
        ),
        Some(run) if run.state == "running" => (
            "busy",
            format!("It is too early to say: run {} is still running.", run.id),
        ),
        Some(run) if run.state == "done" => (
            "busy",
            format!("It is too early to say: run {} awaits its review.", run.id),
        ),
        Some(run) => (
            "wary",
            format!("No alert is open, but run {} was {}.", run.id, run.state),
        ),
        None if hours >= STALE_HOURS => (
            "wary",
            format!(
                "No alert is open, but nothing has been tracked for {}.",
                age(&newest.submitted_at)
            ),
        ),
        None if total.failed > 0 => (
            "wary",
            format!(
                "No alert is open, but {} failed.",
                counted(total.failed as usize, "cell")
            ),
        ),
        None if let Some(run) = night.iter().find(|run| run.ok == 0) => (
            "wary",
            format!(
                "No alert is open, but every cell of run {} was skipped.",
                run.id
            ),
        ),
        None if had_alerts => (
            "good",
            "Last night's alerts have been closed, and no other is open.".into(),
        ),
        None if total.compared == 0 => (
            "plain",
            "These are the first results of their series, so nothing has changed yet.".into(),
        ),
        None => ("good", "Nothing got slower.".into()),
    }
}

pub fn page(connection: &Connection, view: &View, waiting: &WaitingByRun) -> Result<Page, Problem> {
    let mut night = browse::last_night(connection)?;
    if night.is_empty() {
        night.extend(runs::get(connection, None)?);
    }
    let mut open = alert_reports::open(connection)?;
    alert_card::sort_worst_first(&mut open);
    let (map, gaps) = (
        HeatMap::of(connection, &night)?.with_alarms(connection)?,
        gaps::of(connection, &night, waiting)?,
    );
    let had_alerts = night.iter().try_fold(false, |had, run| {
        alert_reports::raised_by(connection, run.id).map(|raised| had || !raised.is_empty())
    })?;
    let (tone, verdict) = verdict(&night, &open, &map, had_alerts);
    let exports = view.offer("alerts", vec!["id", "summary"], || {
        Ok(open.iter().map(alert_card::record).collect())
    })?;
    let body = html! {
        section class={ "verdict " (tone) } {
            h1 { (verdict) }
            @for run in &night { p {
                a href={ "/runs/" (run.id) } { "Run " (run.id) ", " (run.name) } ": "
                (run.ok) " of " (counted(run.cells as usize, "cell")) " ok, " (words::time(&run.submitted_at))
                @if let Some(revision) = &run.revision { ", at " (words::commit(&revision.commit)) }
            } }
        }
        @for webhook in outbox::backlogs(connection)?.iter().filter(|webhook| webhook.is_in_trouble()) {
            p.notice { (undelivered(webhook)) }
        }
        @match night.last() {
            None => { (frame::empty("Any run fills this page. This one needs no GPU:", "warpfleet run bank-conflicts --track")) }
            Some(run) if !run.tracked => {
                (frame::empty("To be told what gets slower, track a run, or schedule it on a fleet:", "warpfleet run nightly.toml --track\nwarpfleet schedule add nightly.toml --cron '0 2 * * *'"))
            }
            Some(_) => {}
        }
        @if !open.is_empty() {
            h2 { "Open alerts" }
            @for alert in open.iter().take(MOST_CARDS) { (alert_card::card(view, alert)) }
            p.below { @if open.len() > MOST_CARDS { a href="/alerts" { "All " (open.len()) " open alerts" } } (exports) }
        }
        @if map.total().cells > 0 { h2 { "Benchmarks against architectures" } }
        (map.draw(view)?)
        @if !night.is_empty() { h2 { "What did not run" } @if gaps.is_empty() { p.muted { "Nothing failed, was skipped or waits." } } }
        (gaps::table(view, &gaps)?)
    };
    Ok(Page {
        is_live: tone == "busy",
        ..Page::new("Last night", body)
    })
}
