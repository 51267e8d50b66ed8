//! One run as a single HTML file that needs nothing else.

use maud::{Markup, html};
use warpfleet_model::{Alert, Metric, Presentation};
use warpfleet_results::Results;

use crate::html::{frame, values};
use crate::parts::alert_card;
use crate::parts::sweep::Sweep;
use crate::view::View;

/// This keeps the report small enough to send by mail.
const MAX_ROWS_PER_BENCHMARK: usize = 500;

/// `alerts` are those that the run raised, extended or closed.
pub fn report(results: &Results, alerts: &[Alert]) -> String {
    let view = View::for_report();
    let run = &results.run;
    let title = format!("Run {}: {}", run.id, run.name);

    let body = html! {
        h1 { (title) }
        p.lead { (results.summary()) }
        (values::run_facts(run))
        @if !alerts.is_empty() {
            h2 { "Alerts" }
            @for alert in alerts {
                (alert_card::card(&view, alert))
            }
        }
        @for benchmark in &results.benchmarks {
            (benchmark_section(&view, results, benchmark))
        }
    };
    frame::standalone(&title, body).into_string()
}

fn benchmark_section(view: &View, results: &Results, benchmark: &Presentation) -> Markup {
    let sweep = Sweep::new(results, &benchmark.name);
    if sweep.is_empty() {
        return html! {};
    }

    let grid_settings = sweep.settings_along(sweep.longest_axis(), Metric::TIME);
    let mut chart_settings = grid_settings.clone();
    sweep.narrow_to_fit(&mut chart_settings, |_| true);

    html! {
        h2 { (benchmark.name) }
        p.muted { (benchmark.description) }
        (sweep.chart(view, &chart_settings).unwrap_or_default())
        (sweep.constant_axes(&chart_settings))
        (sweep.grid(view, &grid_settings, MAX_ROWS_PER_BENCHMARK))
        (sweep.winners(view))
        (sweep.reasons())
    }
}
