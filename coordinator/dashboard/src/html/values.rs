//! Targets, times, changes and other small values, as people read them.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use maud::{Markup, Render, html};
use warpfleet_model::{
    EMULATED_PREFIX, GPU_PREFIX, Reason, Run, TargetKind, TrackingOutcome, UtcTime,
};
use warpfleet_wording::{short_commit, signed_percent};

/// A change smaller than this is shown in the colour of plain text.
const LEAST_COLOURED_CHANGE: f64 = 0.01;

pub fn is_emulated(target: &str) -> bool {
    TargetKind::of(target) == TargetKind::Emulated
}

/// A target's name without `emulated:` or `gpu:`, for places that show its kind in another way.
pub fn model_name(target: &str) -> &str {
    target
        .strip_prefix(EMULATED_PREFIX)
        .or(target.strip_prefix(GPU_PREFIX))
        .unwrap_or(target)
}

pub fn target(name: &str) -> Markup {
    html! {
        span.target.emulated[is_emulated(name)] { (name) }
    }
}

/// Pages have no script, so they show times in the server's time zone.
pub fn local_time(time: Timestamp) -> ZonedDateTime {
    time.to_zoned_datetime(TimeZone::system())
}

pub fn time_text(time: UtcTime) -> String {
    local_time(time.timestamp())
        .strftime("%F %R %Z")
        .to_string()
}

pub fn time(time: UtcTime) -> Markup {
    html! {
        time datetime=(time) { (time_text(time)) }
    }
}

/// Formats the parts of a message that stand between backticks as code.
pub fn message(text: &str) -> Markup {
    let has_unpaired_backtick = text.matches('`').count() % 2 == 1;
    if has_unpaired_backtick {
        return text.render();
    }
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 {
                code { (part) }
            } @else {
                (part)
            }
        }
    }
}

pub fn notice(text: Option<&str>) -> Markup {
    html! {
        @if let Some(text) = text {
            p.notice { (message(text)) }
        }
    }
}

pub fn log(reason: &Reason) -> Markup {
    html! {
        @if !reason.log.is_empty() {
            pre.log { (reason.log) }
        }
    }
}

pub fn change(share: f64) -> Markup {
    let is_slower = share >= LEAST_COLOURED_CHANGE;
    let is_faster = share <= -LEAST_COLOURED_CHANGE;
    html! {
        span.slower[is_slower].faster[is_faster] { (signed_percent(share)) }
    }
}

pub fn commit(commit: &str) -> Markup {
    html! {
        code title=(commit) { (short_commit(commit)) }
    }
}

/// The content is a link only if there is an address.
pub fn optional_link(url: Option<&str>, content: impl Render) -> Markup {
    html! {
        @if let Some(url) = url {
            a href=(url) { (content) }
        } @else {
            (content)
        }
    }
}

/// Whether the run is tracked and, unless it simply counts in the history, what became of it.
pub fn tracking(run: &Run) -> String {
    match &run.tracking {
        Some(tracking) if tracking.outcome != TrackingOutcome::Counted => {
            let outcome = tracking.outcome.to_string().replace('_', " ");
            if tracking.outcome.is_in_history() {
                outcome
            } else {
                format!("left out: {outcome}")
            }
        }
        _ if run.tracked => "yes".into(),
        _ => "no".into(),
    }
}

pub fn run_facts(run: &Run) -> Markup {
    html! {
        dl.facts {
            (fact("Submitted", time(run.submitted_at)))
            @if let Some(ended_at) = run.ended_at {
                (fact("Ended", time(ended_at)))
            }
            @if let Some(revision) = &run.revision {
                (fact("Commit", html! {
                    (commit(&revision.commit)) " " (revision.branch)
                    @if revision.dirty { " with uncommitted changes" }
                }))
            }
            @if !run.project.is_empty() {
                (fact("Project", &run.project))
            }
            @if let Some(schedule) = &run.schedule {
                (fact("Schedule", schedule))
            }
            @if let Some(author) = &run.author {
                (fact("By", author))
            }
            @if let Some(reason) = &run.cancel_reason {
                (fact("Cancelled because", message(reason)))
            }
            (fact("Tracked", tracking(run)))
            @for (name, value) in &run.labels {
                (fact(name, value))
            }
        }
    }
}

fn fact(name: &str, value: impl Render) -> Markup {
    html! {
        div {
            dt { (name) }
            dd { (value) }
        }
    }
}
