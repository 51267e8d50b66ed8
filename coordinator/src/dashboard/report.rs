//! One run as a single HTML file that needs nothing else.

use maud::html;
use warpfleet_matrix::Metric;
use warpfleet_proto::v1;
use warpfleet_results::Results;

use super::parts::sweep::{Settings, Sweep};
use super::parts::{alert_card, frame, words};
use super::view::View;

/// Of each benchmark. Mail servers refuse large files.
const MOST_ROWS: usize = 500;

/// `alerts` are those that the run raised, extended or closed.
pub fn report(results: &Results, alerts: &[v1::Alert]) -> String {
    let (view, run) = (View::for_file(), &results.run);
    let title = format!("Run {}: {}", run.id, run.name);
    let body = html! {
        h1 { (title) }
        p.lead { (results.summary()) }
        (words::run_facts(run))
        @if !alerts.is_empty() {
            h2 { "Alerts" }
            @for alert in alerts { (alert_card::card(&view, alert)) }
        }
        @for benchmark in &results.benchmarks {
            @let sweep = Sweep::new(results, &benchmark.name);
            @if !sweep.cells.is_empty() {
                h2 { (benchmark.name) }
                p.muted { (benchmark.description) }
                @let metric = Metric::TIME;
                @let drawn = Settings { metric, is_log: true, ..sweep.as_much_as_fits() };
                (sweep.chart(&view, &drawn))
                (sweep.grid(&view, &sweep.everything(metric), MOST_ROWS))
                (sweep.winners(&view))
                (sweep.reasons())
            }
        }
    };
    frame::file(&title, body).0
}
