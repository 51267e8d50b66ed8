//! An alert at a glance.

use maud::{Markup, html};
use warpfleet_model::{Alert, AlertState};

use crate::html::{Badge, url, values};
use crate::view::View;

/// The relative change in time of the alert's first cell, which is the cell that its summary is
/// about. After a partial fix, this is what is left.
pub fn slowdown(alert: &Alert) -> Option<f64> {
    let cell = alert.cells.first()?;
    let mut times_ns = cell.times_ns()?;
    times_ns.after = cell.now_ns.unwrap_or(times_ns.after);
    Some(times_ns.relative_change())
}

/// Alerts that nobody has acknowledged come first, and then larger slowdowns before smaller ones.
/// An alert without times, such as one for a failing cell, ranks as a slowdown of 100%.
pub fn sort_worst_first(alerts: &mut [Alert]) {
    alerts.sort_by(|first, second| {
        let open_first = is_open(second).cmp(&is_open(first));
        let first_slowdown = slowdown(first).unwrap_or(1.0);
        let second_slowdown = slowdown(second).unwrap_or(1.0);
        open_first.then(second_slowdown.total_cmp(&first_slowdown))
    });
}

fn is_open(alert: &Alert) -> bool {
    alert.state == AlertState::Open
}

pub fn card(view: &View, alert: &Alert) -> Markup {
    html! {
        article.card.calm[!is_open(alert)] {
            div.size {
                @if let Some(slowdown) = slowdown(alert) {
                    (values::change(slowdown))
                } @else {
                    span.slower.kind { (alert.kind.to_string().replace('_', " ")) }
                }
            }
            div {
                // A report cannot link to the alert's page, so it has the evidence itself.
                @if view.is_report {
                    p { (alert.summary) }
                    (evidence(alert))
                } @else {
                    p { a href=(url::alert(alert.id)) { (alert.summary) } }
                }
                (targets(alert))
                p.muted {
                    (Badge::from(alert.state))
                    " Alert " (alert.id) ", raised " (values::time(alert.raised_at))
                }
            }
        }
    }
}

pub fn evidence(alert: &Alert) -> Markup {
    html! {
        ul {
            @for line in &alert.evidence {
                li { (values::message(line)) }
            }
        }
    }
}

/// The targets that are hit, those that have recovered, and those that were never hit.
pub fn targets(alert: &Alert) -> Markup {
    html! {
        (target_list("Hit", &alert.targets_hit))
        (target_list("Recovered", &alert.targets_recovered))
        (target_list("Not hit", &alert.targets_spared))
    }
}

fn target_list(title: &str, targets: &[String]) -> Markup {
    html! {
        @if !targets.is_empty() {
            p.reach {
                span.muted { (title) }
                @for target in targets {
                    " " (values::target(target))
                }
            }
        }
    }
}
