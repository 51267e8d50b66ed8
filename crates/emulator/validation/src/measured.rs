//! Reads what was measured on a real GPU, from `measured/CARD/SET/`.

use std::collections::BTreeMap;

use crate::Result;
use crate::cells::{Set, path};

/// One row of a file, by column.
pub type Row = BTreeMap<String, String>;

/// The rows of `file`, each under its cell's name. A file that was not measured has none.
pub fn rows(card: &str, set: Set, file: &str) -> Result<Vec<(String, Row)>> {
    let file = path(&format!("measured/{card}/{set}/{file}.csv"));
    if !file.exists() {
        return Ok(Vec::new());
    }
    let named = |row: csv::Result<Row>| {
        Ok(row.map(|row| (format!("{} {}", row["benchmark"], row["axes"]), row))?)
    };
    csv::Reader::from_path(file)?
        .into_deserialize()
        .map(named)
        .collect()
}

/// For each cell, its time and its counters.
pub fn figures(card: &str, set: Set) -> Result<BTreeMap<String, BTreeMap<String, f64>>> {
    let mut cells = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, row) in [rows(card, set, "times")?, rows(card, set, "counters")?].concat() {
        let numbers = row
            .into_iter()
            .filter_map(|(column, text)| Some((column, text.parse().ok()?)));
        cells.entry(name).or_default().extend(numbers);
    }
    Ok(cells)
}
