//! Lays out rows of text under titles, for a terminal or in Markdown.
//!
//! A long table is laid out one batch of rows at a time. A column's width depends only on the lengths
//! of the words in its texts. So each batch is laid out together with an example of every pattern of
//! word lengths, and then all batches line up.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use indexmap::IndexSet;

use super::{Format, markdown, terminal};
use crate::console::printable;

/// A column whose texts have at most this many bytes never wraps, because a broken name cannot be copied.
const LONGEST_NAME: usize = 30;
const BATCH_ROWS: usize = 2000;

pub struct ColumnLayout {
    title: String,
    pub is_right_aligned: bool,
    /// The column's texts, with an `x` for each character of a word that is plain ASCII.
    patterns: IndexSet<String>,
}

impl ColumnLayout {
    pub fn for_text(title: &str) -> Self {
        Self {
            title: title.into(),
            is_right_aligned: false,
            patterns: IndexSet::new(),
        }
    }

    pub fn for_numbers(title: &str) -> Self {
        Self {
            is_right_aligned: true,
            ..Self::for_text(title)
        }
    }

    /// For a terminal, this must be called with each of the column's texts before the table is started.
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

    fn example(&self, row: usize) -> String {
        self.patterns
            .get_index(row)
            .map(|pattern| printable(pattern))
            .unwrap_or_default()
    }

    fn apply_to(&self, column: &mut comfy_table::Column) {
        if self
            .patterns
            .iter()
            .all(|pattern| pattern.len() <= LONGEST_NAME)
        {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
        column.set_padding((0, 2));
        column.set_cell_alignment(if self.is_right_aligned {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
}

pub struct TableWriter<'a> {
    out: &'a mut dyn Write,
    format: Format,
    columns: &'a [ColumnLayout],
    batch: Vec<Vec<String>>,
    /// How many rows it takes to show all patterns of each column.
    example_rows: usize,
    has_written_titles: bool,
}

impl<'a> TableWriter<'a> {
    pub fn start(
        out: &'a mut dyn Write,
        format: Format,
        columns: &'a [ColumnLayout],
    ) -> io::Result<Self> {
        let pattern_counts = columns.iter().map(|column| column.patterns.len());
        let mut writer = Self {
            out,
            format,
            columns,
            batch: Vec::new(),
            example_rows: pattern_counts.max().unwrap_or(0),
            has_written_titles: false,
        };
        if format == Format::Markdown {
            writer.write_markdown_header()?;
        }
        Ok(writer)
    }

    pub fn push(&mut self, row: Vec<String>) -> io::Result<()> {
        if self.format == Format::Markdown {
            return markdown::write_row(self.out, &row);
        }
        self.batch.push(row);
        if self.batch.len() >= BATCH_ROWS.max(self.example_rows) {
            self.write_batch()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.has_written_titles && self.batch.is_empty() {
            return Ok(());
        }
        self.write_batch()
    }

    fn titles(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|column| column.title.clone())
            .collect()
    }

    fn write_markdown_header(&mut self) -> io::Result<()> {
        let mut alignments = Vec::new();
        for column in self.columns {
            let alignment = if column.is_right_aligned {
                "--:"
            } else {
                "---"
            };
            alignments.push(alignment.to_owned());
        }
        let titles = self.titles();
        self.has_written_titles = true;
        markdown::write_row(self.out, &titles)?;
        markdown::write_row(self.out, &alignments)
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let mut table = self.table_of_examples();
        let example_lines = table.lines().count();

        // The header and the example rows only set the widths, and are not printed. So the first batch adds
        // the titles again, as an ordinary row.
        if !self.has_written_titles {
            table.add_row(self.titles());
            self.has_written_titles = true;
        }
        for row in self.batch.drain(..) {
            table.add_row(row.iter().map(|text| printable(text)));
        }

        for line in table.lines().skip(example_lines) {
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn table_of_examples(&self) -> Table {
        let mut table = Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(terminal::width() as u16)
            .set_header(self.titles());
        for row in 0..self.example_rows {
            table.add_row(self.columns.iter().map(|column| column.example(row)));
        }
        for (layout, column) in self.columns.iter().zip(table.column_iter_mut()) {
            layout.apply_to(column);
        }
        table
    }
}

/// Writes a table whose rows are all in memory.
pub fn write(
    out: &mut dyn Write,
    format: Format,
    mut columns: Vec<ColumnLayout>,
    rows: Vec<Vec<String>>,
) -> io::Result<()> {
    for row in &rows {
        for (column, text) in columns.iter_mut().zip(row) {
            column.make_room_for(text);
        }
    }

    let mut table = TableWriter::start(out, format, &columns)?;
    for row in rows {
        table.push(row)?;
    }
    table.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The texts grow from row to row, so the widest ones are in the last batches.
    fn rows_of_three_batches() -> Vec<Vec<String>> {
        let vocabulary = [
            "a",
            "tile=128",
            "µs",
            "矩阵",
            "two\nlines",
            "a-name-that-is-rather-long",
            "",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut rows = Vec::new();
        for number in 0..2 * BATCH_ROWS + 1 {
            let words: Vec<&str> = (0..=number / 700)
                .map(|_| vocabulary[random.usize(..vocabulary.len())])
                .collect();
            let text = words.join(" ");
            rows.push(vec![
                text.clone(),
                number.pow(2).to_string(),
                text.repeat(2),
            ]);
        }
        rows
    }

    #[test]
    fn a_table_of_several_batches_looks_as_if_it_were_laid_out_at_once() {
        let rows = rows_of_three_batches();

        let mut whole = Table::new();
        whole
            .load_preset(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(terminal::width() as u16)
            .set_header(["first", "square", "second text"])
            .add_rows(rows.clone());
        for column in whole.column_iter_mut() {
            column.set_padding((0, 2));
        }
        let numbers = whole.column_mut(1).unwrap();
        numbers
            .set_constraint(ColumnConstraint::ContentWidth)
            .set_cell_alignment(CellAlignment::Right);

        let columns = vec![
            ColumnLayout::for_text("first"),
            ColumnLayout::for_numbers("square"),
            ColumnLayout::for_text("second text"),
        ];
        let mut out = Vec::new();
        write(&mut out, Format::Table, columns, rows).unwrap();
        assert!(String::from_utf8(out).unwrap() == whole.trim_fmt() + "\n");
    }
}
