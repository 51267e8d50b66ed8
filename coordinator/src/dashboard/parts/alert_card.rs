//! An alert at a glance.

use maud::{Markup, html};
use serde_json::{Value, json};
use warpfleet_proto::v1;

use super::words;
use crate::dashboard::view::{Medium, View};

/// That of its first cell, which its summary is about.
pub fn growth(alert: &v1::Alert) -> Option<f64> {
    alert
        .cells
        .first()
        .and_then(|cell| Some(cell.after_ns? / cell.before_ns? - 1.0))
}

/// Those that nobody has seen to go first. A missing result ranks as a time that doubled.
pub fn sort_worst_first(alerts: &mut [v1::Alert]) {
    alerts.sort_by(|a, b| {
        (a.state != "open").cmp(&(b.state != "open")).then_with(|| {
            growth(b)
                .unwrap_or(1.0)
                .total_cmp(&growth(a).unwrap_or(1.0))
        })
    });
}

pub fn record(alert: &v1::Alert) -> Value {
    let mut record = json!(alert);
    (record["change"], record["url"]) =
        (growth(alert).into(), format!("/alerts/{}", alert.id).into());
    record
}

pub fn targets(alert: &v1::Alert) -> Markup {
    html! {
        @for (title, targets) in [("Hit", &alert.targets_hit), ("Not hit", &alert.targets_spared)] {
            @if !targets.is_empty() { p.reach { span.muted { (title) } @for target in targets { " " (words::target(target)) } } }
        }
    }
}

pub fn card(view: &View, alert: &v1::Alert) -> Markup {
    html! {
        article.card.calm[alert.state != "open"] {
            div.size { @if let Some(growth) = growth(alert) { (words::change(growth)) } @else { span.slower.kind { (alert.kind.replace('_', " ")) } } }
            div {
                p { @if view.medium == Medium::File { (alert.summary) } @else { a href={ "/alerts/" (alert.id) } { (alert.summary) } } }
                @if view.medium == Medium::File { ul { @for line in &alert.evidence { li { (line) } } } }
                (targets(alert))
                p.muted { (words::badge(&alert.state)) " Alert " (alert.id) ", raised " (words::time(&alert.raised_at)) }
            }
        }
    }
}
