//! Layout for a terminal.

use std::io::{self, Write};
use std::ops::Range;

use textwrap::core::display_width;

use super::comparison::Comparison;

const GAP: usize = 2;

pub fn width() -> usize {
    let of_terminal =
        terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    of_terminal
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
        .unwrap_or(80)
        .clamp(20, 1000)
}

/// Without the characters that would steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

pub fn wrap(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(width())
        .subsequent_indent(indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(
        &printable(text),
        options.word_separator(textwrap::WordSeparator::AsciiSpace),
    )
}

/// A column's width and its heading, which breaks after hyphens and underscores so that it is seldom the wider.
struct Heading {
    width: usize,
    lines: Vec<String>,
}

impl Heading {
    fn new<'a>(name: &'a str, texts: impl Iterator<Item = &'a String>, least: usize) -> Self {
        let pieces = || name.split_inclusive(['-', '_']);
        let width = texts
            .map(String::as_str)
            .chain(pieces())
            .map(display_width)
            .fold(least, usize::max);
        let mut lines: Vec<String> = Vec::new();
        for piece in pieces() {
            match lines.last_mut() {
                Some(line) if display_width(line) + display_width(piece) <= width => *line += piece,
                _ => lines.push(piece.into()),
            }
        }
        Self { width, lines }
    }

    /// Counted from the bottom.
    fn line(&self, from_bottom: usize) -> &str {
        self.lines
            .iter()
            .rev()
            .nth(from_bottom)
            .map_or("", String::as_str)
    }
}

fn span(headings: &[Heading]) -> usize {
    headings.iter().map(|heading| heading.width + GAP).sum()
}

pub fn write_comparison(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let Comparison {
        name,
        description,
        fixed,
        axes,
        columns,
        sections,
        notes,
    } = comparison;
    writeln!(
        out,
        "{}",
        wrap(
            &if description.is_empty() {
                name.clone()
            } else {
                format!("{name}: {description}")
            },
            "  "
        )
    )?;
    if !fixed.is_empty() {
        writeln!(out, "{}", wrap(&fixed.join(" "), ""))?;
    }
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let left: Vec<_> = axes
        .iter()
        .enumerate()
        .map(|(index, axis)| Heading::new(axis, rows().map(|(key, _)| &key[index]), 0))
        .collect();

    // As few bands as fit, and then as even as they can be.
    let headings = |band: Range<usize>| -> Vec<_> {
        let is_alike = |index: usize, other: usize| {
            band.contains(&other) && columns[other].kind == columns[index].kind
        };
        let least = |index: usize| {
            if is_alike(index, index + 1) || is_alike(index, index.wrapping_sub(1)) {
                3
            } else {
                columns[index].kind.len()
            }
        };
        band.clone()
            .map(|index| {
                Heading::new(
                    &columns[index].model,
                    rows().map(|(_, texts)| &texts[index]),
                    least(index),
                )
            })
            .collect()
    };
    let split = |bands: usize| {
        (0..bands).map(move |band| band * columns.len() / bands..(band + 1) * columns.len() / bands)
    };
    let fits =
        |&bands: &usize| split(bands).all(|band| span(&left) + span(&headings(band)) <= width());
    for band in split((1..columns.len()).find(fits).unwrap_or(columns.len())) {
        write_band(out, comparison, &left, &headings(band.clone()), band)?;
    }
    writeln!(out)?;
    for note in notes {
        writeln!(out, "{}", wrap(&note.text, "  "))?;
        note.log
            .lines()
            .try_for_each(|line| writeln!(out, "  | {}", printable(line)))?;
    }
    writeln!(out)
}

fn write_band(
    out: &mut dyn Write,
    comparison: &Comparison,
    left: &[Heading],
    right: &[Heading],
    band: Range<usize>,
) -> io::Result<()> {
    let line = |keys: Vec<&str>, texts: Vec<&str>| {
        let padding = |text, heading: &Heading| " ".repeat(heading.width - display_width(text));
        let keys = keys
            .into_iter()
            .zip(left)
            .map(|(key, heading)| format!("  {key}{}", padding(key, heading)));
        let texts = texts
            .into_iter()
            .zip(right)
            .map(|(text, heading)| format!("  {}{text}", padding(text, heading)));
        printable(String::from_iter(keys.chain(texts)).trim_end())
    };
    write!(out, "\n{}", " ".repeat(span(left)))?;
    let mut rest = right;
    for alike in comparison.columns[band.clone()].chunk_by(|a, b| a.kind == b.kind) {
        let (own, after) = rest.split_at(alike.len());
        let (kind, room) = (alike[0].kind, span(own) - GAP);
        write!(
            out,
            "  {:─^room$}",
            if room >= kind.len() + 4 {
                format!(" {kind} ")
            } else {
                kind.into()
            }
        )?;
        rest = after;
    }
    writeln!(out)?;
    for from_bottom in (0..left
        .iter()
        .chain(right)
        .map(|heading| heading.lines.len())
        .max()
        .unwrap_or(0))
        .rev()
    {
        let [keys, texts] = [left, right].map(|headings| {
            headings
                .iter()
                .map(|heading| heading.line(from_bottom))
                .collect()
        });
        writeln!(out, "{}", line(keys, texts))?;
    }
    for section in &comparison.sections {
        let rows = section
            .rows
            .iter()
            .map(|(key, texts)| (key, &texts[band.clone()]));
        for (index, (key, texts)) in rows
            .filter(|(_, texts)| texts.iter().any(|text| !text.is_empty()))
            .enumerate()
        {
            if index == 0 {
                writeln!(out, "{}", section.title)?;
            }
            writeln!(
                out,
                "{}",
                line(
                    key.iter().map(String::as_str).collect(),
                    texts.iter().map(String::as_str).collect()
                )
            )?;
        }
    }
    Ok(())
}
