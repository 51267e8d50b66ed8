//! What limits a cell, beside the source lines that are to blame.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::json;
use warpfleet_emulator::{CallExplanation, Explanation, Place};
use warpfleet_matrix::number::{duration, percent};
use warpfleet_matrix::{METRICS, MetricSource};

use crate::dashboard::explainer::Explained;
use crate::dashboard::kernel::{Files, file_name};
use crate::dashboard::parts::source::{self, Note};
use crate::dashboard::parts::words;
use crate::dashboard::view::{Problem, View};

/// The stored file and the line that a place is in.
fn locate<'a>(place: &Place, files: &'a Files) -> Option<(&'a str, usize)> {
    let by_source = place
        .file
        .as_deref()
        .zip(place.line)
        .and_then(|(path, line)| {
            let alike = files
                .keys()
                .filter(|name| file_name(name) == file_name(path));
            let shared = |name: &&String| {
                name.rsplit('/')
                    .zip(path.rsplit('/'))
                    .take_while(|(a, b)| a == b)
                    .count()
            };
            Some((alike.max_by_key(shared)?.as_str(), line as usize))
        });
    by_source.or_else(|| {
        Some((
            files
                .keys()
                .find(|name| name.ends_with(".ptx"))
                .filter(|_| files.len() == 1)?
                .as_str(),
            place.ptx_line,
        ))
    })
}

fn name(place: &Place, files: &Files) -> String {
    let located = locate(place, files).or(place
        .file
        .as_deref()
        .zip(place.line.map(|line| line as usize)));
    located.map_or_else(
        || format!("PTX line {}", place.ptx_line),
        |(file, line)| format!("{}:{line}", file_name(file)),
    )
}

fn annotated(explanation: &Explanation, files: &Files) -> Markup {
    let mut notes = BTreeMap::<_, BTreeMap<_, Note>>::new();
    let mut note = |place: &Place, change: &dyn Fn(&mut Note)| {
        if let Some((file, line)) = locate(place, files) {
            change(notes.entry(file).or_default().entry(line).or_default());
        }
    };
    let total_ns: f64 = explanation.calls.iter().map(|call| call.time_ns).sum();
    for call in &explanation.calls {
        // Units work side by side, so shares do not add up, and a line gets its largest.
        let weigh = |note: &mut Note, share: f64| {
            note.share_of_time = note.share_of_time.max(share * call.time_ns / total_ns)
        };
        call.accesses
            .iter()
            .for_each(|access| note(&access.place, &|note| weigh(note, access.share_of_time)));
        for finding in &call.findings {
            note(&finding.place, &|note| {
                weigh(note, finding.share_of_time);
                note.remarks
                    .push(format!("{}: {}", finding.what, finding.cause));
            });
        }
        for (race, place) in call
            .races
            .iter()
            .flat_map(|race| race.places.iter().map(move |place| (race, place)))
        {
            note(place, &|note| {
                note.remarks.push(format!("a race on {}", race.variable))
            });
        }
    }
    if notes.is_empty() {
        notes.extend(
            files
                .keys()
                .next()
                .map(|first| (first.as_str(), BTreeMap::new())),
        );
    }
    html! { @for (file, notes) in &notes { (source::annotated(file, &files[*file], notes)) } }
}

fn call(
    view: &View,
    number: usize,
    call: &CallExplanation,
    files: &Files,
    is_twin: bool,
) -> Result<Markup, Problem> {
    let table_name = |name: &str| {
        if number == 0 {
            name.into()
        } else {
            format!("{name}-{}", number + 1)
        }
    };
    let columns = [
        ("Unit", "resource", ""),
        ("Busy for", "time_ns", ""),
        ("Of the time", "share", ""),
    ];
    let resources = view.table(&table_name("units"), &columns, &call.resources, |used| {
        json!(used)
    })?;
    let columns = [
        ("Line", "line", ""),
        ("Access", "access", ""),
        ("Requests", "requests", ""),
        ("Steps each", "steps", ""),
        ("Of the time", "share", ""),
    ];
    let accesses = view.table(&table_name("accesses"), &columns, &call.accesses, |access| {
        json!({"line": name(&access.place, files), "access": access.what, "requests": access.requests, "steps": access.cost_per_request, "share": access.share_of_time})
    })?;
    let say = words::message;
    Ok(html! {
        p { code { (call.kernel) } " takes " (duration(call.time_ns)) ". " (say(&call.limit)) }
        ul.findings {
            @for race in &call.races { li { strong { (name(&race.places[0], files)) } " a race in shared memory: " (say(&race.cause)) "; " (say(&race.cure)) "." } }
            @for finding in &call.findings { li {
                strong { (name(&finding.place, files)) } ", " (say(&finding.what)) " (" (percent(finding.share_of_time)) " of the time): " (say(&finding.cause)) ". "
                em { "Cure: " } (say(&finding.cure)) "."
            } }
            @for unused in &call.unused_shared { li { "Shared memory " code { (unused.variable) } " is " (say(&unused.cause)) "; " (say(&unused.cure)) "." } }
        }
        (resources)
        (accesses)
        @for text in [&call.occupancy.summary].into_iter().chain(&call.notes) { p { (say(text)) } }
        @if is_twin { details { summary { "Emulated counters" } (view.pairs(&table_name("emulated-counters"), &counters(call))?) } }
    })
}

fn counters(call: &CallExplanation) -> Vec<(&'static str, u64)> {
    let metrics = METRICS
        .iter()
        .filter(|metric| metric.source == MetricSource::Counter);
    metrics
        .filter_map(|metric| Some((metric.title, *call.counters.get(metric.name)?)))
        .filter(|&(_, count)| count > 0)
        .collect()
}

/// `time_ns` is the result's own.
pub fn section(
    view: &View,
    target: &str,
    time_ns: Option<f64>,
    explained: Option<&Explained>,
) -> Result<Markup, Problem> {
    Ok(html! {
        h2 { "What limits it" }
        @match explained {
            None => { p.muted { "The emulator is working on it." } }
            Some(Explained { explanation: Err(why), .. }) => { p.muted { "There is no explanation: " (words::message(why)) "." } }
            Some(Explained { profile, explanation: Ok(explanation), sources }) => {
                @let own = format!("{}{profile}", warpfleet_model::EMULATED_PREFIX);
                @if own != target {
                    p { "All of this section is from the nearest profile, " (words::target(&own)) ", where it takes " (duration(explanation.time_ns)) "."
                        @if time_ns.is_some_and(|time_ns| !explanation.is_near(time_ns)) { " The two times are far apart, so trust its counts and not its shares of the time." }
                    }
                }
                div.columns {
                    section {
                        @for (number, own_call) in explanation.calls.iter().enumerate() { (call(view, number, own_call, sources, own != target)?) }
                        p.muted { (explanation.accuracy) }
                    }
                    section { (annotated(explanation, sources)) }
                }
            }
        }
    })
}
