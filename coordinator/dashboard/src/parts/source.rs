//! Source code on a page: with notes at its lines, or as a diff against an earlier text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use maud::{Markup, html};
use similar::{Change, ChangeTag, TextDiff};
use warpfleet_model::BeforeAfter;
use warpfleet_wording::percent;

use crate::html::values;
use crate::kernel::Files;

/// A longer file is cut down to the surroundings of its notes, or to its start if it has none.
const MAX_LINES_OF_WHOLE_FILE: usize = 120;
const LINES_AROUND_NOTE: usize = 8;
/// A smaller share of the time is not written beside its line.
const LEAST_SHOWN_SHARE: f64 = 0.005;
const MAX_LINE_CHARACTERS: usize = 400;
const LINES_AROUND_DIFFERENCE: usize = 3;
const MAX_DIFF_ROWS: usize = 400;
/// A diff that takes longer than this is approximated: it is still correct, but may not be the
/// shortest.
const DIFF_TIME_LIMIT: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Note {
    pub share_of_time: f64,
    pub remarks: Vec<String>,
}

/// Lines are counted from 1.
pub type NotesByLine = BTreeMap<usize, Note>;

pub fn annotated(name: &str, text: &str, notes: &NotesByLine) -> Markup {
    let line_count = text.lines().count();
    let rows = html! {
        @for (number, line) in (1..).zip(text.lines()) {
            @if is_shown(number, line_count, notes) {
                (annotated_line(number, line, notes.get(&number)))
            } @else if number > 1 && is_shown(number - 1, line_count, notes) {
                (gap())
            }
        }
    };
    listing(name, rows)
}

fn is_shown(number: usize, line_count: usize, notes: &NotesByLine) -> bool {
    if line_count <= MAX_LINES_OF_WHOLE_FILE {
        return true;
    }
    if notes.is_empty() {
        return number <= MAX_LINES_OF_WHOLE_FILE;
    }
    let surroundings = number.saturating_sub(LINES_AROUND_NOTE)..=number + LINES_AROUND_NOTE;
    notes.range(surroundings).next().is_some()
}

fn annotated_line(number: usize, line: &str, note: Option<&Note>) -> Markup {
    let no_note = Note::default();
    let note = note.unwrap_or(&no_note);
    html! {
        div.noted[!note.remarks.is_empty()] {
            span.share {
                @if note.share_of_time >= LEAST_SHOWN_SHARE { (percent(note.share_of_time)) }
            }
            span.number { (number) }
            (code(line))
        }
        @for remark in &note.remarks {
            p.remark { (values::message(remark)) }
        }
    }
}

/// A diff for each file that differs. A file that one side lacks counts as empty there.
pub fn diffs(files: &BeforeAfter<Files>) -> Markup {
    let names: BTreeSet<&String> = files.before.keys().chain(files.after.keys()).collect();
    html! {
        @for name in names {
            @let texts = files.as_ref().map(|files| files.get(name).map(String::as_str));
            @if texts.before != texts.after {
                (listing(name, diff_rows(texts.map(Option::unwrap_or_default))))
            }
        }
    }
}

fn diff_rows(texts: BeforeAfter<&str>) -> Markup {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME_LIMIT)
        .diff_lines(texts.before, texts.after);

    // A row is a line, or `None` for the gap after a hunk.
    let mut rows = Vec::new();
    for hunk in diff.grouped_ops(LINES_AROUND_DIFFERENCE) {
        let lines = hunk
            .iter()
            .flat_map(|operation| diff.iter_changes(operation));
        rows.extend(lines.take(MAX_DIFF_ROWS + 1).map(Some));
        rows.push(None);
        if rows.len() > MAX_DIFF_ROWS {
            break;
        }
    }

    let is_cut_short = rows.len() > MAX_DIFF_ROWS;
    // The last hunk needs no gap after it.
    rows.pop();
    rows.truncate(MAX_DIFF_ROWS);

    html! {
        @for row in &rows {
            @match row {
                Some(line) => (diff_line(line)),
                None => (gap()),
            }
        }
        @if is_cut_short {
            div.gap { "The rest is left out." }
        }
    }
}

fn diff_line(line: &Change<&str>) -> Markup {
    let index = line.new_index().or(line.old_index()).unwrap_or(0);
    html! {
        div.removed[line.tag() == ChangeTag::Delete].added[line.tag() == ChangeTag::Insert] {
            span.number { (index + 1) }
            span.sign { (line.tag()) }
            (code(line.value()))
        }
    }
}

fn listing(name: &str, rows: Markup) -> Markup {
    html! {
        figure.source {
            figcaption { (name) }
            div.listing tabindex="0" role="region" aria-label=(name) { (rows) }
        }
    }
}

fn code(line: &str) -> Markup {
    let shown: String = line.trim_end().chars().take(MAX_LINE_CHARACTERS).collect();
    html! {
        code { (shown) }
    }
}

/// Stands for lines that are left out.
fn gap() -> Markup {
    html! {
        div.gap { "⋯" }
    }
}
