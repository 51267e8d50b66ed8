//! Makes results of a program's rows: each row's name and axes are joined to those of its cell.

use std::collections::{BTreeSet, HashMap, HashSet};

use warpfleet_model::{Axes, AxesKey, Presentation, ProgramRow, describe_cell};
use warpfleet_wording::closest;

/// Each name becomes a benchmark, and gets a table of its own.
const MAX_NAMES: usize = 1000;
const MAX_NAME_BYTES: usize = 1024;

/// What distinguishes a row from the other rows of its cell in a table.
#[derive(PartialEq, Eq, Hash)]
struct RowIdentity {
    name: String,
    axes: AxesKey,
}

impl RowIdentity {
    fn of(row: &ProgramRow) -> Self {
        Self {
            name: row.name.clone(),
            axes: row.axes.key(),
        }
    }
}

/// The error says what is wrong with the program's output, as a lower-case phrase.
pub fn join_to_cell(rows: &mut [ProgramRow], prefix: &str, cell_axes: &Axes) -> Result<(), String> {
    for row in rows.iter_mut() {
        join_one(row, prefix, cell_axes)?;
    }
    check_rows_differ(rows)?;

    let names: HashSet<_> = rows.iter().map(|row| &row.name).collect();
    if names.len() > MAX_NAMES {
        return Err(format!(
            "its rows have over {MAX_NAMES} names; put what varies into axes"
        ));
    }
    Ok(())
}

/// Fails if the program's file names an axis that none of the joined rows has.
pub fn check_axis_names(rows: &[ProgramRow], program: &Presentation) -> Result<(), String> {
    // A program that could time nothing may have stopped before it knew its axes.
    if rows.iter().all(|row| row.outcome.is_err()) {
        return Ok(());
    }
    let known: BTreeSet<&String> = rows.iter().flat_map(|row| row.axes.keys()).collect();
    require_known("tuning", &program.tuning, &known)?;
    require_known("earlier_axes", program.earlier_axes.keys(), &known)?;
    require_known("slowdown_across", &program.slowdown_across, &known)
}

fn require_known<'a>(
    key: &str,
    names: impl IntoIterator<Item = &'a String>,
    known: &BTreeSet<&String>,
) -> Result<(), String> {
    let Some(unknown) = names.into_iter().find(|name| !known.contains(name)) else {
        return Ok(());
    };
    let fault = format!("`{key}` names `{unknown}`, which is no axis of the cell or of its rows");
    match closest(unknown, &Vec::from_iter(known)) {
        Some(axis) => Err(format!("{fault}; did you mean `{axis}`?")),
        None => Err(fault),
    }
}

fn is_proper_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

fn join_one(row: &mut ProgramRow, prefix: &str, cell_axes: &Axes) -> Result<(), String> {
    if !is_proper_name(&row.name) || !is_proper_name(row.method.name()) {
        return Err("a row has no proper name, axes or method".into());
    }
    if let Some(axis) = row.axes.first_conflict(cell_axes) {
        let row = describe_cell(&row.name, &row.axes);
        return Err(format!(
            "the row {row} has another `{axis}` than its cell; give the file's axis another name"
        ));
    }

    // CUB calls every one of its benchmarks `base`, so a row's name alone would mix them.
    if !prefix.is_empty() && prefix != row.name {
        row.name = format!("{prefix}/{}", row.name);
    }
    let own_axes = std::mem::replace(&mut row.axes, cell_axes.clone());
    row.axes.extend(own_axes);
    Ok(())
}

/// Tables tell results apart by their axes alone. Adding an axis only to the rows that need one would make
/// a row's series depend on the other rows.
fn check_rows_differ(rows: &[ProgramRow]) -> Result<(), String> {
    let mut methods = HashMap::new();
    for row in rows {
        let Some(earlier) = methods.insert(RowIdentity::of(row), &row.method) else {
            continue;
        };
        let mut fault = format!("two rows come to {}", describe_cell(&row.name, &row.axes));
        if *earlier != row.method {
            fault += "; to tell their methods apart, add a column axis.method";
        }
        return Err(fault);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use warpfleet_model::Measurement;

    use super::*;

    fn row(name: &str, axes: &str, method: &str) -> ProgramRow {
        ProgramRow {
            name: name.into(),
            axes: Axes::from_json(axes).unwrap(),
            method: method.into(),
            outcome: Ok(Measurement::default()),
        }
    }

    /// Joins the rows to a cell of the program `sort` with the axis `T=float`.
    fn join(mut rows: Vec<ProgramRow>) -> String {
        let cell_axes = Axes::from_json(r#"{"T": "float"}"#).unwrap();
        if let Err(fault) = join_to_cell(&mut rows, "sort", &cell_axes) {
            return fault;
        }
        let lines: Vec<_> = rows
            .iter()
            .map(|row| describe_cell(&row.name, &row.axes))
            .collect();
        lines.join("\n")
    }

    #[test]
    fn rows_get_their_cells_name_and_axes() {
        let rows = vec![
            row("sort", r#"{"n": 1}"#, "program"),
            row("keys", r#"{"n": 1}"#, "cold"),
        ];
        insta::assert_snapshot!(join(rows), @r"
        sort T=float n=1
        sort/keys T=float n=1
        ");
    }

    #[test]
    fn rows_that_contradict_their_cell_or_each_other_are_refused() {
        let other_type = vec![row("keys", r#"{"T": "int"}"#, "cold")];
        insta::assert_snapshot!(join(other_type), @"the row keys T=int has another `T` than its cell; give the file's axis another name");

        let twice = vec![row("keys", "{}", "cold"), row("keys", "{}", "cold")];
        insta::assert_snapshot!(join(twice), @"two rows come to sort/keys T=float");

        let two_methods = vec![row("keys", "{}", "cold"), row("keys", "{}", "warm")];
        insta::assert_snapshot!(join(two_methods), @"two rows come to sort/keys T=float; to tell their methods apart, add a column axis.method");
    }
}
