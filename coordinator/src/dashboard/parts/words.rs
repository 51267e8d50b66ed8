//! Small values as people read them.

use maud::{Markup, html};
use warpfleet_matrix::number::{short_commit, signed_percent};
use warpfleet_model::{EMULATED_PREFIX, GPU_PREFIX};
use warpfleet_proto::v1;

/// Under this a change is set in the colour of plain text.
const NOTABLE: f64 = 0.01;

pub fn is_emulated(target: &str) -> bool {
    target.starts_with(EMULATED_PREFIX)
}

/// Without its kind, for places that say the kind apart.
pub fn model(target: &str) -> &str {
    target
        .strip_prefix(EMULATED_PREFIX)
        .or(target.strip_prefix(GPU_PREFIX))
        .unwrap_or(target)
}

pub fn target(name: &str) -> Markup {
    html! { span.target.emulated[is_emulated(name)] { (name) } }
}

pub fn local(time: jiff::Timestamp) -> jiff::ZonedDateTime {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
}

pub fn time_text(text: &str) -> String {
    text.parse().map_or_else(
        |_| text.into(),
        |time| local(time).strftime("%F %R %Z").to_string(),
    )
}

pub fn time(text: &str) -> Markup {
    html! { time datetime=(text) { (time_text(text)) } }
}

/// Messages put code between backticks.
pub fn message(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn log(reason: &v1::Reason) -> Markup {
    html! { @if !reason.log.is_empty() { pre.log { (reason.log) } } }
}

pub fn change(share: f64) -> Markup {
    html! { span.slower[share >= NOTABLE].faster[share <= -NOTABLE] { (signed_percent(share)) } }
}

pub fn commit(commit: &str) -> Markup {
    html! { code title=(commit) { (short_commit(commit)) } }
}

/// A state, a status or a verdict.
pub fn badge(word: &str) -> Markup {
    let tone = match word {
        "open" | "failed" | "slower" | "newly_fails" | "newly_skipped" | "away" | "stopped"
        | "set_aside" | "lagging" => "bad",
        "acknowledged" | "cancelled" | "interrupted" | "paused" | "draining" | "drained"
        | "unclear" | "disturbed" => "wary",
        "recovered" | "faster" | "online" | "newly_runs" => "good",
        "running" => "busy",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (word.replace('_', " ")) } }
}

pub fn run_facts(run: &v1::Run) -> Markup {
    html! {
        dl.facts {
            div { dt { "Submitted" } dd { (time(&run.submitted_at)) } }
            @if let Some(ended_at) = &run.ended_at { div { dt { "Ended" } dd { (time(ended_at)) } } }
            @if let Some(revision) = &run.revision {
                div { dt { "Commit" } dd { (commit(&revision.commit)) " " (revision.branch) @if revision.dirty { " with uncommitted changes" } } }
            }
            @if !run.project.is_empty() { div { dt { "Project" } dd { (run.project) } } }
            @if let Some(schedule) = &run.schedule { div { dt { "Schedule" } dd { (schedule) } } }
            @if let Some(author) = &run.author { div { dt { "By" } dd { (author) } } }
            div { dt { "Tracked" } dd { @if run.tracked { "yes" } @else { "no" } } }
            @for (name, value) in &run.labels { div { dt { (name) } dd { (value) } } }
        }
    }
}
