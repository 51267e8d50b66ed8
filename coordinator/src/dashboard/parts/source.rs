//! Source code on a page: with notes at its lines, or against an earlier text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};
use warpfleet_matrix::number::percent;

use super::words;
use crate::dashboard::kernel::Files;

/// A longer file is cut down to the surroundings of its notes.
const SHORT_FILE: usize = 120;
const AROUND: usize = 8;
const MOST_DIFFERING_LINES: usize = 400;
const LONGEST_LINE: usize = 400;
/// After this a difference is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Note {
    pub share_of_time: f64,
    pub remarks: Vec<String>,
}

fn code(line: &str) -> Markup {
    html! { code { (String::from_iter(line.trim_end().chars().take(LONGEST_LINE))) } }
}

/// `notes` go by line, counted from 1.
pub fn annotated(name: &str, text: &str, notes: &BTreeMap<usize, Note>) -> Markup {
    let is_short = text.lines().count() <= SHORT_FILE;
    let is_shown = |number: usize| match notes.is_empty() {
        true => number <= SHORT_FILE,
        false => {
            is_short
                || notes
                    .range(number.saturating_sub(AROUND)..=number + AROUND)
                    .next()
                    .is_some()
        }
    };
    html! { figure.source { figcaption { (name) } div.listing tabindex="0" role="region" aria-label=(name) {
        @for (number, line) in (1..).zip(text.lines()) {
            @let note = notes.get(&number);
            @if is_shown(number) {
                div.noted[note.is_some_and(|note| !note.remarks.is_empty())] {
                    span.share { @if let Some(note) = note.filter(|note| note.share_of_time >= 0.005) { (percent(note.share_of_time)) } }
                    span.number { (number) }
                    (code(line))
                }
                @for remark in note.into_iter().flat_map(|note| &note.remarks) { p.remark { (words::message(remark)) } }
            } @else if number > 1 && is_shown(number - 1) { div.gap { "⋯" } }
        }
    } } }
}

/// Nothing if the files are equal.
pub fn difference(before: &Files, after: &Files) -> Markup {
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()))
        .into_iter()
        .filter(|&name| before.get(name) != after.get(name));
    html! { @for name in names {
        @let [old, new] = [before, after].map(|files| files.get(name).map_or("", String::as_str));
        @let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        @let groups = diff.grouped_ops(3);
        @let lines = groups.iter().flat_map(|group| group.iter().flat_map(|step| diff.iter_changes(step)).map(Some).chain([None]));
        @let lines = Vec::from_iter(lines.take(MOST_DIFFERING_LINES + 1));
        figure.source { figcaption { (name) } div.listing tabindex="0" role="region" aria-label=(name) {
            @for line in &lines[..lines.len().saturating_sub(1)] {
                @if let Some(line) = line {
                    div.removed[line.tag() == ChangeTag::Delete].added[line.tag() == ChangeTag::Insert] {
                        span.number { (line.new_index().or(line.old_index()).unwrap_or(0) + 1) }
                        span.sign { (line.tag()) }
                        (code(line.value()))
                    }
                } @else { div.gap { "⋯" } }
            }
            @if lines.len() > MOST_DIFFERING_LINES { div.gap { "The rest is left out." } }
        } }
    } }
}
