//! Rows of text under headings, for a terminal or in Markdown.
//!
//! A long table is laid out a batch of rows at a time. A column's width depends only on the lengths of the words in its
//! texts, so every batch is laid out together with an example of each such pattern, and all batches line up.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use indexmap::IndexSet;

use super::{Format, markdown, printable, terminal};

const LONGEST_NAME: usize = 30;
const BATCH_ROWS: usize = 2000;

pub struct Column {
    title: String,
    pub is_of_numbers: bool,
    /// Its texts, with `x` for each character of a word in plain ASCII.
    patterns: IndexSet<String>,
}

impl Column {
    pub fn new(title: String, is_of_numbers: bool) -> Self {
        Self {
            title,
            is_of_numbers,
            patterns: IndexSet::new(),
        }
    }

    /// Must be called with each of the column's texts before the table is started.
    pub fn make_room_for(&mut self, text: &str) {
        let mut pattern = String::with_capacity(text.len());
        for (index, word) in text.split(' ').enumerate() {
            if index > 0 {
                pattern.push(' ');
            }
            if word.bytes().all(|byte| byte.is_ascii_graphic()) {
                pattern.extend(std::iter::repeat_n('x', word.len()));
            } else {
                pattern.push_str(word);
            }
        }
        self.patterns.insert(pattern);
    }

    pub fn has_text(&self) -> bool {
        self.patterns.iter().any(|pattern| !pattern.is_empty())
    }
}

pub struct TableWriter<'a> {
    out: &'a mut dyn Write,
    format: Format,
    columns: &'a [Column],
    batch: Vec<Vec<String>>,
    /// How many rows it takes to show each column's patterns.
    example_rows: usize,
    has_heading: bool,
}

impl<'a> TableWriter<'a> {
    pub fn start(
        out: &'a mut dyn Write,
        format: Format,
        columns: &'a [Column],
    ) -> io::Result<Self> {
        let has_heading = format == Format::Markdown;
        if has_heading {
            let headings = Vec::from_iter(
                columns
                    .iter()
                    .map(|column| (column.title.clone(), column.is_of_numbers)),
            );
            markdown::write_table(out, &headings, std::iter::empty())?;
        }
        let example_rows = columns
            .iter()
            .map(|column| column.patterns.len())
            .max()
            .unwrap_or(0);
        Ok(Self {
            out,
            format,
            columns,
            batch: Vec::new(),
            example_rows,
            has_heading,
        })
    }

    pub fn push(&mut self, row: Vec<String>) -> io::Result<()> {
        if self.format == Format::Markdown {
            return markdown::write_row(self.out, &row);
        }
        self.batch.push(row);
        if self.batch.len() >= BATCH_ROWS.max(self.example_rows) {
            self.write_batch()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.has_heading && self.batch.is_empty() {
            Ok(())
        } else {
            self.write_batch()
        }
    }

    fn write_batch(&mut self) -> io::Result<()> {
        // The titles count towards the widths like any other text, so they are an example and a row.
        let titles = Vec::from_iter(self.columns.iter().map(|column| column.title.clone()));
        let mut table = self.table_of_examples(&titles);
        let example_lines = table.lines().count();
        if !self.has_heading {
            table.add_row(titles);
            self.has_heading = true;
        }
        table.add_rows(
            self.batch
                .drain(..)
                .map(|row| row.into_iter().map(|text| printable(&text))),
        );
        table
            .lines()
            .skip(example_lines)
            .try_for_each(|line| writeln!(self.out, "{}", line.trim_end()))
    }

    fn table_of_examples(&self, titles: &[String]) -> Table {
        let mut table = Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic);
        table.set_width(terminal::width() as u16).set_header(titles);
        for row in 0..self.example_rows {
            let patterns = self
                .columns
                .iter()
                .map(|column| column.patterns.get_index(row));
            table.add_row(patterns.map(|pattern| printable(pattern.map_or("", String::as_str))));
        }
        for (layout, column) in table.column_iter_mut().zip(self.columns) {
            // A name that is broken across lines cannot be copied, so only long texts wrap.
            if column
                .patterns
                .iter()
                .all(|pattern| pattern.len() <= LONGEST_NAME)
            {
                layout.set_constraint(ColumnConstraint::ContentWidth);
            }
            layout.set_padding((0, 2));
            layout.set_cell_alignment(if column.is_of_numbers {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
        }
        table
    }
}

/// Each heading says whether its column is of numbers.
pub fn write(
    out: &mut dyn Write,
    format: Format,
    headings: &[(String, bool)],
    rows: Vec<Vec<String>>,
) -> io::Result<()> {
    let mut columns = Vec::from_iter(
        headings
            .iter()
            .map(|(title, is_of_numbers)| Column::new(title.clone(), *is_of_numbers)),
    );
    for row in &rows {
        columns
            .iter_mut()
            .zip(row)
            .for_each(|(column, text)| column.make_room_for(text));
    }
    let mut table = TableWriter::start(out, format, &columns)?;
    rows.into_iter().try_for_each(|row| table.push(row))?;
    table.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_several_batches_looks_as_if_it_were_laid_out_at_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let words = [
            "a",
            "tile=128",
            "µs",
            "矩阵",
            "two\nlines",
            "a-name-that-is-rather-long",
            "",
        ];
        let mut rows = Vec::new();
        for number in 0..2 * BATCH_ROWS + 1 {
            // The texts grow, so the widest are in the last batches.
            let text =
                Vec::from_iter((0..=number / 700).map(|_| words[random.usize(..words.len())]))
                    .join(" ");
            rows.push(vec![
                text.clone(),
                number.pow(2).to_string(),
                text.repeat(2),
            ]);
        }
        let headings = [
            ("first".to_owned(), false),
            ("square".to_owned(), true),
            ("second text".to_owned(), false),
        ];

        let mut whole = Table::new();
        whole
            .load_preset(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic);
        whole
            .set_width(terminal::width() as u16)
            .set_header(headings.iter().map(|(title, _)| title));
        whole
            .add_rows(rows.clone())
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((0, 2)));
        let numbers = whole.column_mut(1).unwrap();
        numbers
            .set_constraint(ColumnConstraint::ContentWidth)
            .set_cell_alignment(CellAlignment::Right);

        let mut out = Vec::new();
        write(&mut out, Format::Table, &headings, rows).unwrap();
        assert!(String::from_utf8(out).unwrap() == whole.trim_fmt() + "\n");
    }
}
