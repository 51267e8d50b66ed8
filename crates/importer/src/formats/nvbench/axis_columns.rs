//! Tells which columns of nvbench's CSV are axes.
//!
//! nvbench adds a column when a row first needs it, and a row has its axes before its summaries. The first
//! benchmark's axes thus stand before `Skipped`. Those of a later benchmark stand among the summaries, where
//! nothing in the header tells them from a summary that the user added, such as a count of elements.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use crate::collector::Collector;
use crate::error::quoted;
use crate::table::{Table, is_same_name, number};
use crate::{Error, Options, limits};

pub(super) const SKIPPED_COLUMN: &str = "Skipped";
const IDENTITY_COLUMNS: [&str; 3] = ["Benchmark", "Device", "Device Name"];
/// The column before a power-of-two axis has this ending, and repeats the axis as "2^20".
const EXPONENT_ENDING: &str = "(pow2)";
const SUMMARY_ENDINGS: [&str; 4] = ["(sec)", "(elem/sec)", "(bytes)", "(bytes/sec)"];
const SUMMARY_NAMES: [&str; 9] = [
    SKIPPED_COLUMN,
    "Samples",
    "Noise",
    "BWUtil",
    "HBWPeak",
    "LoadEff",
    "StoreEff",
    "L1HitRate",
    "L2HitRate",
];

/// What the rows show about one column.
#[derive(Clone, Default)]
struct Evidence {
    first_filled_row: Option<usize>,
    /// The benchmark of that row.
    first_benchmark: String,
    /// Only axes have a value in a skipped state, and nvbench's summaries are numbers.
    has_text_or_skipped_value: bool,
    /// An axis has a value in each skipped state of its benchmark.
    lacks_skipped_value: bool,
}

pub(super) fn is_skipped(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("yes")
}

pub(super) fn find(
    table: &Table,
    options: &Options,
    collector: &Collector,
) -> Result<Vec<usize>, Error> {
    let skipped_column = table.column(SKIPPED_COLUMN).unwrap_or_default();
    let mut axes: Vec<usize> = (0..skipped_column)
        .filter(|&column| may_be_axis(table.name(column)))
        .collect();

    let evidence = gather_evidence(table)?;
    let later_columns: Vec<usize> = (skipped_column + 1..table.width())
        .filter(|&column| evidence[column].first_filled_row.is_some_and(|row| row > 0))
        .collect();
    let groups = later_columns.chunk_by(|&left, &right| {
        evidence[left].first_filled_row == evidence[right].first_filled_row
    });

    let mut candidate_count = 0;
    for group in groups {
        let candidates: Vec<usize> = group
            .iter()
            .copied()
            .take_while(|&column| {
                !is_summary(table.name(column)) && !evidence[column].lacks_skipped_value
            })
            .filter(|&column| may_be_axis(table.name(column)))
            .collect();
        // This bounds the passes over the file, of which each group may take one.
        candidate_count += candidates.len();
        limits::check_count(
            "columns that may be axes",
            candidate_count,
            limits::MAX_AXES,
        )
        .map_err(|problem| table.error(problem))?;

        let certain = count_certain_axes(table, &candidates, &axes, &evidence)?;
        let (certain, doubtful) = candidates.split_at(certain);
        axes.extend(certain);
        for &column in doubtful {
            let name = table.name(column);
            if options.axes.is_empty() {
                return Err(table.error(doubt(name, collector)));
            }
            if options.axes.iter().any(|axis| axis == name) {
                axes.push(column);
            }
        }
    }
    add_displaced_axes(table, &mut axes, options, collector)?;
    Ok(axes)
}

/// Once a user has sorted or deleted rows, their order no longer shows which benchmark added a column.
/// A column that was taken for a summary must then not be all that tells two states apart.
fn add_displaced_axes(
    table: &Table,
    axes: &mut Vec<usize>,
    options: &Options,
    collector: &Collector,
) -> Result<(), Error> {
    let mut summaries = Vec::new();
    for column in 1..table.width() {
        let name = table.name(column);
        if axes.contains(&column) || !may_be_axis(name) || is_summary(name) {
            continue;
        }
        let is_named = options.axes.iter().any(|axis| axis == name)
            && !axes.iter().any(|&axis| table.name(axis) == name);
        if is_named || follows_its_exponent(table, column) {
            axes.push(column);
        } else {
            summaries.push(column);
        }
    }

    if options.axes.is_empty() && !summaries.is_empty() {
        limits::check_count(
            "columns that may be axes",
            summaries.len(),
            limits::MAX_AXES,
        )
        .map_err(|problem| table.error(problem))?;
        let needed = count_distinguishing(table, &summaries, axes, None)?;
        if let Some(&column) = summaries[..needed].last() {
            return Err(table.error(doubt(table.name(column), collector)));
        }
    }
    Ok(())
}

fn follows_its_exponent(table: &Table, column: usize) -> bool {
    has_ending(table.name(column - 1), EXPONENT_ENDING)
}

fn may_be_axis(name: &str) -> bool {
    !name.is_empty()
        && !has_ending(name, EXPONENT_ENDING)
        && !IDENTITY_COLUMNS
            .iter()
            .any(|column| is_same_name(name, column))
}

fn is_summary(name: &str) -> bool {
    SUMMARY_NAMES
        .iter()
        .any(|summary| is_same_name(name, summary))
        || SUMMARY_ENDINGS
            .iter()
            .any(|ending| has_ending(name, ending))
}

fn has_ending(name: &str, ending: &str) -> bool {
    name.to_lowercase().ends_with(ending)
}

fn doubt(name: &str, collector: &Collector) -> String {
    let remedy = if collector.is_for_program() {
        "have nvbench write --json"
    } else {
        "name the file's axes with --axes, or use nvbench's --json"
    };
    format!(
        "the column {} may be an axis or a summary; {remedy}",
        quoted(name)
    )
}

fn gather_evidence(table: &Table) -> Result<Vec<Evidence>, Error> {
    let benchmark_column = table.column("Benchmark");
    let skipped_column = table.column(SKIPPED_COLUMN);
    let mut evidence = vec![Evidence::default(); table.width()];
    // For each benchmark, this says which columns its skipped states leave empty.
    let mut gaps: HashMap<String, Vec<bool>> = HashMap::new();

    let mut row_index = 0;
    table.for_each_row(|row| {
        let benchmark = row.cell(benchmark_column);
        let is_skipped = is_skipped(row.cell(skipped_column));
        if is_skipped {
            let gaps = gaps
                .entry(benchmark.into())
                .or_insert(vec![false; evidence.len()]);
            for (is_gap, cell) in gaps.iter_mut().zip(row.cells()) {
                *is_gap |= cell.is_empty();
            }
        }

        for (column, cell) in evidence.iter_mut().zip(row.cells()) {
            if cell.is_empty() {
                continue;
            }
            if column.first_filled_row.is_none() {
                column.first_filled_row = Some(row_index);
                column.first_benchmark = benchmark.into();
            }
            let is_text = cell.parse::<f64>().is_err() && !number::is_number(cell);
            column.has_text_or_skipped_value |= is_skipped || is_text;
        }
        row_index += 1;
        Ok(())
    })?;

    for (index, column) in evidence.iter_mut().enumerate() {
        column.lacks_skipped_value = gaps
            .get(&column.first_benchmark)
            .is_some_and(|gaps| gaps[index]);
    }
    Ok(evidence)
}

/// The axes among `candidates` come first, so one that is surely an axis makes all before it axes too.
fn count_certain_axes(
    table: &Table,
    candidates: &[usize],
    known_axes: &[usize],
    evidence: &[Evidence],
) -> Result<usize, Error> {
    let last_shown = candidates.iter().rposition(|&column| {
        evidence[column].has_text_or_skipped_value || follows_its_exponent(table, column)
    });
    let shown = last_shown.map_or(0, |index| index + 1);
    if shown == candidates.len() {
        return Ok(shown);
    }
    // Only the benchmark that added these columns has no further axes that are yet to be found.
    let benchmark = &evidence[candidates[0]].first_benchmark;
    Ok(shown.max(count_distinguishing(
        table,
        candidates,
        known_axes,
        Some(benchmark),
    )?))
}

/// How many of the first candidates it takes to tell the states apart. A summary follows from the axes,
/// so it tells none apart.
fn count_distinguishing(
    table: &Table,
    candidates: &[usize],
    known_axes: &[usize],
    only_benchmark: Option<&str>,
) -> Result<usize, Error> {
    let benchmark_column = table.column("Benchmark");
    let mut known_columns: Vec<usize> = IDENTITY_COLUMNS
        .iter()
        .filter_map(|name| table.column(name))
        .collect();
    known_columns.extend(known_axes);

    // The set at index N has a hash of each state by its known columns and the first N candidates.
    let hashing = RandomState::new();
    let mut states = vec![HashSet::new(); candidates.len() + 1];
    table.for_each_row(|row| {
        if only_benchmark.is_some_and(|name| name != row.cell(benchmark_column)) {
            return Ok(());
        }
        let known_cells: Vec<&str> = known_columns
            .iter()
            .map(|&column| row.cell(Some(column)))
            .collect();
        let mut hash = hashing.hash_one(known_cells);
        states[0].insert(hash);
        for (index, &column) in candidates.iter().enumerate() {
            hash = hashing.hash_one((hash, row.cell(Some(column))));
            states[index + 1].insert(hash);
        }
        Ok(())
    })?;

    let all_states = states[candidates.len()].len();
    Ok(states.partition_point(|states| states.len() < all_states))
}
