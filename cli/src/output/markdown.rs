//! Markdown, as for a pull request's comment.

use std::io::{self, Write};

use super::comparison::Comparison;
use super::printable;

pub fn escape(text: &str) -> String {
    let (mut escaped, mut before) = (String::new(), ' ');
    for character in printable(text).chars() {
        // An underscore inside a word starts no emphasis.
        if "\\`*[]<>|~&$#@!".contains(character) || (character == '_' && !before.is_alphanumeric())
        {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { ' ' } else { character });
        before = character;
    }
    escaped
}

/// The same, but what stands between backticks stays code, in which nothing has a meaning.
pub fn prose(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    if parts.len().is_multiple_of(2) || text.contains("``") || text.contains('\n') {
        return escape(text);
    }
    let part = |(index, part): (usize, &&str)| {
        if index % 2 == 0 {
            escape(part)
        } else {
            format!("`{}`", printable(part))
        }
    };
    parts.iter().enumerate().map(part).collect()
}

/// Each heading says whether its column is of numbers.
pub fn write_table(
    out: &mut dyn Write,
    headings: &[(String, bool)],
    rows: impl Iterator<Item = Vec<String>>,
) -> io::Result<()> {
    write_row(
        out,
        &Vec::from_iter(headings.iter().map(|(heading, _)| heading.clone())),
    )?;
    let alignments = headings
        .iter()
        .map(|&(_, is_number)| if is_number { "--:" } else { "---" }.into());
    write_row(out, &Vec::from_iter(alignments))?;
    rows.into_iter().try_for_each(|row| write_row(out, &row))
}

pub fn write_row(out: &mut dyn Write, cells: &[String]) -> io::Result<()> {
    writeln!(
        out,
        "| {} |",
        Vec::from_iter(cells.iter().map(|cell| escape(cell))).join(" | ")
    )
}

pub fn write_comparison(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    writeln!(out, "### {}\n", escape(&comparison.name))?;
    for paragraph in [&comparison.description, &comparison.fixed.join(", ")]
        .into_iter()
        .filter(|text| !text.is_empty())
    {
        writeln!(out, "{}\n", escape(paragraph))?;
    }
    let columns = comparison
        .columns
        .iter()
        .map(|column| (format!("{} ({})", column.model, column.kind), true));
    let headings: Vec<_> = comparison
        .axes
        .iter()
        .map(|axis| (axis.clone(), false))
        .chain(columns)
        .collect();
    for section in &comparison.sections {
        writeln!(out, "**{}**\n", escape(&section.title))?;
        write_table(
            out,
            &headings,
            section
                .rows
                .iter()
                .map(|(key, texts)| [&key[..], texts].concat()),
        )?;
        writeln!(out)?;
    }
    for note in &comparison.notes {
        writeln!(
            out,
            "- {}{}",
            escape(&note.text),
            if note.log.is_empty() { "" } else { "\n" }
        )?;
        // Indented code, which no line of its own can close.
        note.log
            .lines()
            .try_for_each(|line| writeln!(out, "      {}", printable(line)))?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_whole_code_spans_and_escapes_all_else() {
        assert_eq!(prose("<b> `__f<T>` *"), r"\<b\> `__f<T>` \*");
        assert_eq!(prose("a ` <b>"), r"a \` \<b\>");
        assert_eq!(prose("`` <b> `a`"), r"\`\` \<b\> \`a\`");
    }
}
