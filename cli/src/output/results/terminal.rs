//! Writes a benchmark's table for a terminal.
//!
//! If the targets do not fit side by side, they are split into bands, and the table is written once for each band.

use std::io::{self, Write};
use std::ops::Range;

use textwrap::core::display_width;

use super::{BenchmarkTable, TargetColumn};
use crate::console::printable;
use crate::output::terminal::{width, wrap};

/// Each column has this many spaces before it.
const GAP: usize = 2;
/// Two columns of this width have room for the word `measured` or `emulated` above them.
const LEAST_SHARED_WIDTH: usize = 3;
/// The word above a group of columns gets spaces around it if a dash fits on either side as well.
const ROOM_FOR_SPACES_AND_DASHES: usize = 4;

pub(super) fn write(out: &mut dyn Write, table: &BenchmarkTable) -> io::Result<()> {
    let mut title = table.name.clone();
    if !table.description.is_empty() {
        title += &format!(": {}", table.description);
    }
    writeln!(out, "{}", wrap(&title, "  "))?;
    if !table.fixed_axes.is_empty() {
        writeln!(out, "{}", wrap(&table.fixed_axes.join(" "), ""))?;
    }

    let axis_headings = axis_headings(table);
    for band in fewest_bands_that_fit(table, &axis_headings) {
        band.write(out)?;
    }

    writeln!(out)?;
    for note in &table.notes {
        writeln!(out, "{}", wrap(&note.text, "  "))?;
        for line in note.log.lines() {
            writeln!(out, "  | {}", printable(line))?;
        }
    }
    writeln!(out)
}

/// A column's width and its title. The title breaks after hyphens and underscores, so it seldom widens the column.
struct Heading {
    width: usize,
    lines: Vec<String>,
}

impl Heading {
    fn new<'a>(
        title: &'a str,
        texts: impl Iterator<Item = &'a String>,
        least_width: usize,
    ) -> Self {
        let pieces = title.split_inclusive(['-', '_']);
        let width = texts
            .map(String::as_str)
            .chain(pieces.clone())
            .map(display_width)
            .fold(least_width, usize::max);

        let mut lines: Vec<String> = Vec::new();
        for piece in pieces {
            match lines.last_mut() {
                Some(line) if display_width(line) + display_width(piece) <= width => *line += piece,
                _ => lines.push(piece.into()),
            }
        }
        Self { width, lines }
    }

    fn line_from_bottom(&self, index: usize) -> &str {
        self.lines
            .iter()
            .rev()
            .nth(index)
            .map_or("", String::as_str)
    }

    fn padding_for(&self, text: &str) -> String {
        " ".repeat(self.width.saturating_sub(display_width(text)))
    }
}

fn total_width(headings: &[Heading]) -> usize {
    headings.iter().map(|heading| heading.width + GAP).sum()
}

fn axis_headings(table: &BenchmarkTable) -> Vec<Heading> {
    let mut headings = Vec::new();
    for (index, axis) in table.varying_axes.iter().enumerate() {
        let keys = table
            .sections
            .iter()
            .flat_map(|section| section.rows.keys());
        headings.push(Heading::new(axis, keys.map(|key| &key[index]), 0));
    }
    headings
}

/// Splits the targets as evenly as possible. If nothing fits, each target gets a band of its own.
fn fewest_bands_that_fit<'a>(
    table: &'a BenchmarkTable,
    axis_headings: &'a [Heading],
) -> Vec<Band<'a>> {
    let targets = table.targets.len();
    let mut bands = Vec::new();
    for count in 1..=targets {
        bands.clear();
        for index in 0..count {
            let columns = index * targets / count..(index + 1) * targets / count;
            bands.push(Band::new(table, axis_headings, columns));
        }
        if bands.iter().all(|band| band.width() <= width()) {
            break;
        }
    }
    bands
}

/// A vertical slice of the table: the axes' columns, and the columns of some neighbouring targets.
struct Band<'a> {
    table: &'a BenchmarkTable,
    /// The band's targets, as indices into the table's.
    columns: Range<usize>,
    axis_headings: &'a [Heading],
    target_headings: Vec<Heading>,
}

impl<'a> Band<'a> {
    fn new(table: &'a BenchmarkTable, axis_headings: &'a [Heading], columns: Range<usize>) -> Self {
        let mut target_headings = Vec::new();
        for group in groups_by_timing(&table.targets[columns.clone()]) {
            for target in group {
                let least_width = if group.len() > 1 {
                    LEAST_SHARED_WIDTH
                } else {
                    target.timing.name().len()
                };
                let column = columns.start + target_headings.len();
                let rows = table
                    .sections
                    .iter()
                    .flat_map(|section| section.rows.values());
                let texts = rows.map(|texts| &texts[column]);
                target_headings.push(Heading::new(&target.model, texts, least_width));
            }
        }
        Self {
            table,
            columns,
            axis_headings,
            target_headings,
        }
    }

    fn width(&self) -> usize {
        total_width(self.axis_headings) + total_width(&self.target_headings)
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out)?;
        self.write_timings(out)?;
        self.write_headings(out)?;

        for section in &self.table.sections {
            let mut has_title = false;
            for (key, all_texts) in &section.rows {
                let texts = &all_texts[self.columns.clone()];
                if texts.iter().all(String::is_empty) {
                    continue;
                }
                if !has_title {
                    writeln!(out, "{}", section.title)?;
                    has_title = true;
                }
                self.write_line(out, key, texts)?;
            }
        }
        Ok(())
    }

    /// Writes a rule such as `── emulated ──` above each group of targets.
    fn write_timings(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{}", " ".repeat(total_width(self.axis_headings)))?;
        let mut start = 0;
        for group in groups_by_timing(&self.table.targets[self.columns.clone()]) {
            let room = total_width(&self.target_headings[start..start + group.len()]) - GAP;
            let word = group[0].timing.name();
            let label = if room >= word.len() + ROOM_FOR_SPACES_AND_DASHES {
                format!(" {word} ")
            } else {
                word.into()
            };
            write!(out, "  {label:─^room$}")?;
            start += group.len();
        }
        writeln!(out)
    }

    /// Titles of different heights line up at the bottom.
    fn write_headings(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings = self.axis_headings.iter().chain(&self.target_headings);
        let height = headings
            .map(|heading| heading.lines.len())
            .max()
            .unwrap_or(0);
        for index in (0..height).rev() {
            let axes = lines_from_bottom(self.axis_headings, index);
            let targets = lines_from_bottom(&self.target_headings, index);
            self.write_line(out, &axes, &targets)?;
        }
        Ok(())
    }

    /// The axes' values are aligned to the left, and the targets' texts to the right.
    fn write_line(&self, out: &mut dyn Write, key: &[String], texts: &[String]) -> io::Result<()> {
        let mut line = String::new();
        for (value, heading) in key.iter().zip(self.axis_headings) {
            line += &format!("  {value}{}", heading.padding_for(value));
        }
        for (text, heading) in texts.iter().zip(&self.target_headings) {
            line += &format!("  {}{text}", heading.padding_for(text));
        }
        writeln!(out, "{}", printable(line.trim_end()))
    }
}

fn groups_by_timing(targets: &[TargetColumn]) -> impl Iterator<Item = &[TargetColumn]> {
    targets.chunk_by(|left, right| left.timing == right.timing)
}

fn lines_from_bottom(headings: &[Heading], index: usize) -> Vec<String> {
    headings
        .iter()
        .map(|heading| heading.line_from_bottom(index).to_owned())
        .collect()
}
