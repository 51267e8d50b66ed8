//! One alert: its cause and evidence, what differs, how to reproduce it, and its triage.

use std::collections::BTreeSet;

use maud::{Markup, html};
use rusqlite::Connection;
use serde_json::{Map, json};
use warpfleet_emulator::Profile;
use warpfleet_matrix::number::short_commit;
use warpfleet_model::PROGRAM_METHOD;
use warpfleet_proto::v1;
use warpfleet_results::plain;

use super::cell_address;
use crate::dashboard::kernel::Kernel;
use crate::dashboard::parts::{alert_card, source, words};
use crate::dashboard::view::{Page, Problem, View};
use crate::store::alert_reports::{self, FEW_CELLS};
use crate::store::provenance::{self, Provenance};

/// They differ from one result to the next, or say no more than the files do.
const UNTELLING: [&str; 5] = [
    "temperature_c",
    "power_w",
    "attempts",
    "kernel_hash",
    "source_hash",
];

pub fn page(connection: &Connection, view: &View, id: i64) -> Result<Page, Problem> {
    let missing = || {
        Problem::missing(format!(
            "There is no alert {id}. “Alerts” above lists them."
        ))
    };
    let alert = alert_reports::get(connection, id, FEW_CELLS)?.ok_or_else(missing)?;
    let columns = [
        ("Benchmark", "benchmark", "history_url"),
        ("Axes", "axes", "history_url"),
        ("Target", "target", ""),
        ("Before", "before_ns", ""),
        ("After", "after_ns", "url"),
        ("Change", "change", ""),
        ("Best before", "best_before", ""),
        ("Best after", "best_after", ""),
        ("Confirmed", "confirmed", ""),
        ("Recovered", "recovered", ""),
        ("Why", "reason", "url"),
    ];
    let cells = view.long_table("cells", &columns, alert.cell_count as usize, |rows| {
        let record = |(cell, witness): (v1::AlertCell, alert_reports::Witness)| {
            let mut record = json!(cell);
            record["change"] = json!(
                cell.before_ns
                    .zip(cell.after_ns)
                    .map(|(before_ns, after_ns)| after_ns / before_ns - 1.0)
            );
            record["reason"] = json!(cell.evidence.first().filter(|_| cell.after_ns.is_none()));
            (record["history_url"], record["url"]) = (
                format!("/series/{}", cell.series).into(),
                cell_address(witness.key).into(),
            );
            record
        };
        Ok(alert_reports::cells(connection, id, rows)?
            .into_iter()
            .map(record)
            .collect())
    })?;
    let first = alert_reports::cells(connection, id, 0..1)?.pop();
    let title = format!("Alert {id}");
    let body = html! {
        p.crumbs { (title) " " (words::badge(&alert.state)) " raised " (words::time(&alert.raised_at))
            @if let Some(run) = alert.run { " by " a href={ "/runs/" (run) } { "run " (run) } }
        }
        h1.sentence { (alert.summary) }
        div.columns {
            section {
                @if !alert.evidence.is_empty() { h2 { "Evidence" } ul { @for line in &alert.evidence { li { (line) } } } }
                (alert_card::targets(&alert))
                @if let Some((cell, _)) = &first { p { a href={ "/series/" (cell.series) } { "History of this cell" } } }
                @if alert.schedule.is_some() && first.is_none() { p { a href="/schedules" { "Schedules" } " · " a href="/fleet" { "Fleet" } } }
            }
            section { h2 { "Triage" } (triage(&alert)) }
        }
        @if alert.cell_count > 0 { h2 { "Cells" } }
        (cells)
        @if let Some((_, witness)) = first {
            @let now = provenance::of_result(connection, witness.result)?;
            @let earlier = witness.earlier_result.map(|result| provenance::of_result(connection, result)).transpose()?;
            @if let Some(reason) = now.outcome.reason().filter(|reason| !reason.log.is_empty()) { h2 { "The end of the first cell's log" } (words::log(reason)) }
            (differences(connection, view, &alert, earlier.as_ref(), &now)?)
        }
        h2 { "Events" }
        (view.table("events", &[("When", "at", ""), ("Event", "event", ""), ("By", "author", ""), ("Note", "note", "")], &alert.events, |event| json!(event))?)
    };
    Ok(Page::new(title, body))
}

fn triage(alert: &v1::Alert) -> Markup {
    let actions: &[_] = match alert.state.as_str() {
        "open" => &[
            ("acknowledged", "Acknowledge"),
            ("accepted", "Accept as the new level"),
            ("dismissed", "Dismiss"),
        ],
        "acknowledged" => &[
            ("acknowledged", "Add the note"),
            ("accepted", "Accept as the new level"),
            ("dismissed", "Dismiss"),
        ],
        "recovered" => return html! { p.muted { "It has recovered, and closed itself." } },
        _ => &[("open", "Reopen")],
    };
    html! {
        form method="post" action={ "/alerts/" (alert.id) } {
            @if let Some(last) = alert.events.iter().rfind(|event| !event.note.is_empty()) { blockquote { (last.note) } }
            label for="note" { "Note" }
            textarea #note name="note" rows="2" maxlength="1000" {}
            div.buttons { @for (state, label) in actions { button name="state" value=(state) { (label) } } }
        }
    }
}

fn differences(
    connection: &Connection,
    view: &View,
    alert: &v1::Alert,
    earlier: Option<&Provenance>,
    now: &Provenance,
) -> Result<Markup, Problem> {
    let kernel = Kernel::of(connection, now.cell).ok();
    let files = |kernel: Option<&Kernel>| kernel.map(|kernel| kernel.files(connection)).transpose();
    let earlier_files = files(
        earlier
            .and_then(|earlier| Kernel::of(connection, earlier.cell).ok())
            .as_ref(),
    )?;
    let diff = earlier_files
        .zip(files(kernel.as_ref())?)
        .map(|(before, after)| source::difference(&before, &after));
    let names = BTreeSet::from_iter(
        earlier
            .into_iter()
            .flat_map(|earlier| earlier.environment.keys().chain(now.environment.keys())),
    );
    let facts = names
        .into_iter()
        .filter(|name| !UNTELLING.contains(&name.as_str()))
        .map(|name| (name, earlier.and_then(|it| it.fact(name)), now.fact(name)));
    let facts: Vec<_> = facts.filter(|(_, before, after)| before != after).collect();
    let columns = [
        ("Fact", "fact", ""),
        ("Before", "before", ""),
        ("After", "after", ""),
    ];
    let environment = view.table(
        "environment",
        &columns,
        &facts,
        |(fact, before, after)| json!({"fact": fact, "before": before, "after": after}),
    )?;
    Ok(html! {
        @if let Some(earlier) = earlier {
            h2 { "What differs" }
            p.muted { "Between the " a href=(cell_address(earlier.key())) { "last good result" } " of the first cell and the " a href=(cell_address(now.key())) { "slow one" } "." }
            h3 { @if now.is_of_program { "In the program" } @else { "In the kernel" } }
            @match diff {
                Some(diff) if !diff.0.is_empty() => { (diff) }
                _ if earlier.launch_hash == now.launch_hash => { p { "Nothing: the launch is the same, bit for bit." } }
                _ if now.is_of_program => { p { "Its source differs. Its benchmark file is the same." } }
                _ => { p { "The launch differs, but none of the files that were stored with it does." } }
            }
            h3 { "In the environment" }
            @if facts.is_empty() { p { "Nothing that is recorded." } }
            (environment)
        }
        @if let Some(kernel) = &kernel { h2 { "Reproduce it" } (reproduction(alert, kernel, now)) }
    })
}

fn reproduction(alert: &v1::Alert, kernel: &Kernel, now: &Provenance) -> Markup {
    let earlier = alert
        .commit_before
        .as_deref()
        .filter(|_| alert.cause.as_deref() == Some("code"));
    // The commits of a program's own repository are not those of its benchmark file.
    let is_fetched = now.fact("commit").is_some();
    let against = earlier.filter(|_| !is_fetched).map(short_commit);
    let is_program = kernel.resolved.method == PROGRAM_METHOD;
    let allowance = if is_program { " --allow-programs" } else { "" };
    let mut words = vec![
        if against.is_some() { "compare" } else { "run" }.to_owned(),
        kernel.operand().into(),
    ];
    words.extend(
        against
            .into_iter()
            .flat_map(|commit| ["--against".into(), commit.into()]),
    );
    words.extend(["--target".into(), kernel.target.name.clone()]);
    // The winner may have changed, so a tuning axis keeps all of its values.
    let tuned = alert
        .cells
        .first()
        .and_then(|cell| serde_json::from_str::<Map<_, _>>(&cell.best_after_json).ok());
    let tuned = tuned.unwrap_or_default();
    // `--axis` would split a value at its commas, so such an axis keeps the file's values.
    let values = kernel
        .resolved
        .axes
        .iter()
        .filter(|(axis, _)| !tuned.contains_key(*axis))
        .map(|(axis, value)| format!("{axis}={}", plain(value)));
    words.extend(
        values
            .filter(|pair| !pair.contains(','))
            .flat_map(|pair| ["--axis".into(), pair]),
    );
    let is_users_profile = kernel.target.is_emulated()
        && Profile::built_in()
            .iter()
            .all(|profile| profile.target().name != kernel.target.name);
    let is_bare = |word: &str| {
        word.chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_=:./".contains(it))
    };
    let quoted = words.iter().map(|word| {
        if is_bare(word) {
            word.into()
        } else {
            shlex::try_quote(word).unwrap_or_default()
        }
    });
    html! {
        p.muted {
            "In the folder that the run was submitted from"
            @if let Some(revision) = now.revision.as_ref().filter(|_| !is_fetched) { ", at " (words::commit(&revision.commit)) @if revision.dirty { " with its uncommitted changes" } }
            @if let Some(host) = now.fact("host").filter(|_| !kernel.target.is_emulated()) { ", on " (host) " or with " code { "--coordinator" } }
            @if is_users_profile { ", with " code { "--profile" } " and the file of this profile" }
            ":"
        }
        pre #reproduce { code { "warpfleet " (Vec::from_iter(quoted).join(" ")) (allowance) } }
        @if earlier.is_some() && alert.commit_before != alert.commit_after && alert.bisected_commit.is_none() {
            p.muted { "To find the one commit:" }
            pre { code { "warpfleet bisect " (alert.id) (allowance) } }
        }
    }
}
