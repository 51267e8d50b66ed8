//! Writes a benchmark's table in Markdown.

use std::io::{self, Write};

use super::{BenchmarkTable, Note};
use crate::console::printable;
use crate::output::Format;
use crate::output::markdown::escape;
use crate::output::table::{ColumnLayout, TableWriter};

pub(super) fn write(out: &mut dyn Write, table: &BenchmarkTable) -> io::Result<()> {
    writeln!(out, "### {}\n", escape(&table.name))?;
    for paragraph in [&table.description, &table.fixed_axes.join(", ")] {
        if !paragraph.is_empty() {
            writeln!(out, "{}\n", escape(paragraph))?;
        }
    }

    let columns = columns_of(table);
    for section in &table.sections {
        writeln!(out, "**{}**\n", escape(&section.title))?;
        let mut writer = TableWriter::start(out, Format::Markdown, &columns)?;
        for (key, texts) in &section.rows {
            writer.push(key.iter().chain(texts).cloned().collect())?;
        }
        writer.finish()?;
        writeln!(out)?;
    }

    for note in &table.notes {
        write_note(out, note)?;
    }
    writeln!(out)
}

fn columns_of(table: &BenchmarkTable) -> Vec<ColumnLayout> {
    let mut columns = Vec::new();
    for axis in &table.varying_axes {
        columns.push(ColumnLayout::for_text(axis));
    }
    for target in &table.targets {
        let title = format!("{} ({})", target.model, target.timing.name());
        columns.push(ColumnLayout::for_numbers(&title));
    }
    columns
}

fn write_note(out: &mut dyn Write, note: &Note) -> io::Result<()> {
    writeln!(out, "- {}", escape(&note.text))?;
    if !note.log.is_empty() {
        writeln!(out)?;
    }
    // The log is indented and not fenced, because one of its own lines could close a fence.
    for line in note.log.lines() {
        writeln!(out, "      {}", printable(line))?;
    }
    Ok(())
}
