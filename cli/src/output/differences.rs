//! What `compare` found, for people and for programs.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use strum::VariantArray;
use warpfleet_matrix::number::{counted, duration};
use warpfleet_results::csv;
use warpfleet_results::difference::wording::{
    Varying, change, label, record, remarks, summary, times_ns, varying, words,
};
use warpfleet_results::difference::{Difference, Differences, Verdict};
use warpfleet_results::stream::{JsonArray, Records};

use super::{Format, print, print_json, table};

/// GitHub refuses a comment of over 65,536 characters.
const MOST_ROWS: usize = 100;

#[derive(serde::Serialize)]
struct JsonReport<'a> {
    before: Value,
    after: Value,
    compared: usize,
    verdicts: Map<String, Value>,
    cells: JsonArray<'a>,
}

fn write_table(
    out: &mut dyn Write,
    format: Format,
    varying: &Varying<'_>,
    cells: &[&Difference<'_>],
) -> io::Result<()> {
    let rows = cells.iter().take(MOST_ROWS).map(|cell| {
        let [before, after] =
            times_ns(cell).map(|time_ns| time_ns.map(duration).unwrap_or_default());
        [
            words(cell.verdict),
            label(cell, varying),
            cell.pair.target.clone(),
            before,
            after,
            change(cell),
            remarks(cell, &cell.pair.moved()),
        ]
    });
    let (rows, titles) = (
        Vec::from_iter(rows),
        [
            "verdict", "cell", "target", "before", "after", "change", "remarks",
        ],
    );
    let used: Vec<_> = (0..titles.len())
        .filter(|&column| rows.iter().any(|row| !row[column].is_empty()))
        .collect();
    let headings: Vec<_> = used
        .iter()
        .map(|&column| (titles[column].to_owned(), (3..6).contains(&column)))
        .collect();
    table::write(
        out,
        format,
        &headings,
        rows.iter()
            .map(|row| used.iter().map(|&column| row[column].clone()).collect())
            .collect(),
    )?;
    if cells.len() > MOST_ROWS {
        writeln!(
            out,
            "\n{}",
            format.prose(&format!(
                "And {} more; `--format csv` lists all.",
                cells.len() - MOST_ROWS
            ))
        )?;
    }
    Ok(())
}

pub fn print_differences(differences: &Differences<'_>, format: Format) -> io::Result<()> {
    let records: Records<'_> = &|visit| {
        differences
            .cells
            .iter()
            .try_for_each(|cell| visit(&record(differences, cell, &cell.pair.moved())))
    };
    let (summary, all) = (
        format.prose(&summary(differences)),
        Vec::from_iter(&differences.cells),
    );
    let varying = varying(differences);
    match format {
        Format::Json => {
            let [before, after] = differences
                .sides
                .each_ref()
                .map(|side| json!({"name": side.name, "run": side.results.run.id}));
            let counts = Verdict::VARIANTS
                .iter()
                .map(|&verdict| (verdict.to_string(), differences.count(verdict).into()));
            let compared = differences.compared();
            print_json(&JsonReport {
                before,
                after,
                compared,
                verdicts: counts.collect(),
                cells: JsonArray(records),
            })
        }
        Format::Csv => {
            print(|out| csv::write_records(out, records, &["benchmark", "target", "verdict"]))
        }
        _ if all.is_empty() => print(|out| writeln!(out, "{summary}")),
        Format::Table => print(|out| {
            write_table(out, format, &varying, &all).and_then(|()| writeln!(out, "\n{summary}"))
        }),
        Format::Markdown => print(|out| {
            let (news, same) =
                all.split_at(all.partition_point(|cell| cell.verdict < Verdict::NoTime));
            writeln!(out, "**{summary}**\n")?;
            if !news.is_empty() {
                write_table(out, format, &varying, news)?;
            }
            if !same.is_empty() {
                writeln!(
                    out,
                    "\n<details><summary>{} as before</summary>\n",
                    counted(same.len(), "cell")
                )?;
                write_table(out, format, &varying, same)?;
                writeln!(out, "\n</details>")?;
            }
            Ok(())
        }),
    }
}
