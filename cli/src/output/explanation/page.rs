//! Explanations for people, on a terminal or in Markdown.

use std::io::{self, Write};

use indexmap::IndexSet;
use warpfleet_emulator::{CallExplanation, Explanation, Place, UnusedShared};
use warpfleet_matrix::number::{count, duration, rounded};

use super::Explained;
use super::sources::{self, Sources};
use crate::output::{Format, markdown, printable, table, terminal};

const MOST_ACCESSES: usize = 6;

struct Page<'a> {
    out: &'a mut dyn Write,
    format: Format,
    sources: Sources,
}

pub fn write(out: &mut dyn Write, format: Format, cells: &[Explained]) -> io::Result<()> {
    let mut page = Page {
        out,
        format,
        sources: Sources::default(),
    };
    cells.iter().try_for_each(|cell| page.cell(cell))?;
    let explanations = cells
        .iter()
        .filter_map(|cell| cell.explanation.as_ref().ok());
    let accuracies: IndexSet<_> = explanations
        .map(|explanation| &explanation.accuracy)
        .collect();
    accuracies
        .iter()
        .try_for_each(|accuracy| writeln!(page.out, "{}", format.prose(accuracy)))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn times(cell: &Explained, explanation: &Explanation) -> String {
    let sampled = if explanation.extrapolated {
        ", from a sample of its work"
    } else {
        ""
    };
    let emulated = duration(explanation.time_ns);
    if cell.measured.is_none() {
        return format!("Emulated: {emulated}{sampled}.");
    }
    let profile = &cell.profile;
    let text = format!(
        "Emulated on the nearest profile, `{profile}`: {emulated}{sampled}. All below is of that profile."
    );
    match cell
        .measured
        .as_ref()
        .and_then(|outcome| outcome.measurement())
    {
        Some(measured) if !explanation.is_near(measured.time_ns) => {
            text + " The two times are far apart, so trust its counts and not its shares of the time."
        }
        _ => text,
    }
}

impl Page<'_> {
    fn paragraph(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{}\n", self.format.prose(text))
    }

    fn cell(&mut self, cell: &Explained) -> io::Result<()> {
        match self.format {
            Format::Markdown => writeln!(self.out, "### {}\n", markdown::escape(&cell.title()))?,
            _ => writeln!(
                self.out,
                "{}\n",
                terminal::wrap(&format!("━━ {}", cell.title()), "   ")
            )?,
        }
        let measured =
            cell.measured
                .as_ref()
                .map(|outcome| match (outcome.measurement(), outcome.reason()) {
                    (Some(measurement), _) => {
                        format!("Measured: {}. ", duration(measurement.time_ns))
                    }
                    (_, reason) => format!(
                        "Not measured: {}. ",
                        reason.map_or("", |reason| &reason.text)
                    ),
                });
        let measured = measured.unwrap_or_default();
        let explanation = match &cell.explanation {
            Ok(explanation) => explanation,
            Err(reason) => {
                return self.paragraph(&format!(
                    "{measured}On the `{}` profile it {}: {reason}.",
                    cell.profile,
                    if reason.code.is_skip() {
                        "is skipped"
                    } else {
                        "fails"
                    }
                ));
            }
        };
        self.paragraph(&(measured + &times(cell, explanation)))?;
        explanation
            .calls
            .iter()
            .try_for_each(|call| self.call(call))
    }

    fn call(&mut self, call: &CallExplanation) -> io::Result<()> {
        let shape = |sizes: [u32; 3]| {
            let used = sizes.iter().rposition(|&size| size > 1).unwrap_or(0);
            Vec::from_iter(sizes[..=used].iter().map(u32::to_string)).join("×")
        };
        let CallExplanation { kernel, limit, .. } = call;
        let (grid, block, time) = (shape(call.grid), shape(call.block), duration(call.time_ns));
        self.paragraph(&format!(
            "`{kernel}`, with a grid of {grid} and blocks of {block}, takes {time}. {limit}"
        ))?;
        self.findings(call)?;

        let resources = call.resources.iter().map(|used| {
            vec![
                used.resource.into(),
                duration(used.time_ns),
                percent(used.share),
            ]
        });
        self.table(
            1,
            &["resource", "busy for", "of the time"],
            resources.collect(),
        )?;
        let accesses = call.accesses.iter().take(MOST_ACCESSES).map(|access| {
            let figures = [
                count(access.requests as f64),
                rounded(access.cost_per_request),
                percent(access.share_of_time),
            ];
            [sources::name(&access.place), access.what.clone()]
                .into_iter()
                .chain(figures)
                .collect()
        });
        self.table(
            2,
            &["line", "access", "requests", "steps each", "of the time"],
            accesses.collect(),
        )?;
        [&call.occupancy.summary]
            .into_iter()
            .chain(&call.notes)
            .try_for_each(|text| self.paragraph(text))
    }

    fn findings(&mut self, call: &CallExplanation) -> io::Result<()> {
        for race in &call.races {
            let lines = Vec::from_iter(IndexSet::<_>::from_iter(
                race.places.iter().map(sources::name),
            ))
            .join(" and ");
            self.item(
                &format!(
                    "{lines}: a race in shared memory: {}; {}.",
                    race.cause, race.cure
                ),
                &race.places,
            )?;
        }
        for finding in &call.findings {
            let (line, share) = (
                sources::name(&finding.place),
                percent(finding.share_of_time),
            );
            let text = format!(
                "{line}, {} ({share} of the time): {}. Cure: {}.",
                finding.what, finding.cause, finding.cure
            );
            self.item(&text, std::slice::from_ref(&finding.place))?;
        }
        call.unused_shared.iter().try_for_each(
            |UnusedShared {
                 variable,
                 bytes,
                 cause,
                 cure,
             }| {
                let size = if *bytes > 0 {
                    format!(" ({bytes} bytes)")
                } else {
                    String::new()
                };
                self.item(
                    &format!("Shared memory `{variable}`{size} is {cause}; {cure}."),
                    &[],
                )
            },
        )
    }

    /// With the source of `places` below it, where that can be read.
    fn item(&mut self, text: &str, places: &[Place]) -> io::Result<()> {
        let lines: IndexSet<_> = places
            .iter()
            .filter_map(|place| self.sources.line(place).map(printable))
            .collect();
        match self.format {
            // A blank line and six spaces make a block of code within the item, whatever the code holds.
            Format::Markdown => writeln!(
                self.out,
                "- {}{}",
                markdown::prose(text),
                if lines.is_empty() { "" } else { "\n" }
            )?,
            _ => writeln!(self.out, "{}", terminal::wrap(&format!("* {text}"), "  "))?,
        }
        lines
            .iter()
            .try_for_each(|line| writeln!(self.out, "      {line}"))?;
        writeln!(self.out)
    }

    /// The first `texts` columns are of text, and the rest of numbers.
    fn table(&mut self, texts: usize, headings: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let headings: Vec<_> = headings
            .iter()
            .enumerate()
            .map(|(index, &heading)| (heading.into(), index >= texts))
            .collect();
        table::write(self.out, self.format, &headings, rows)?;
        writeln!(self.out)
    }
}
