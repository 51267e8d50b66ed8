//! Reads what was measured on a real GPU, from `measured/CARD/SET/`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::cells::{Set, cell_name, data_path};

/// The name of the measured card's folder, and of its profile.
pub const CARD: &str = "h100";

/// A cell's time and its counters, by name.
pub type Figures = BTreeMap<String, f64>;

/// The checksum of one buffer, after a small cell had run.
#[derive(Deserialize)]
pub struct Output {
    pub benchmark: String,
    pub axes: String,
    pub buffer: String,
    pub digest: f64,
}

pub fn outputs(set: Set) -> Result<Vec<Output>> {
    read_rows(set, "outputs")
}

pub fn figures_by_cell(set: Set) -> Result<BTreeMap<String, Figures>> {
    let mut cells = BTreeMap::<String, Figures>::new();
    for file in ["times", "counters"] {
        for row in read_rows::<BTreeMap<String, String>>(set, file)? {
            let name = cell_name(&row["benchmark"], &row["axes"]);
            let figures = cells.entry(name).or_default();
            for (column, text) in row {
                if let Ok(number) = text.parse() {
                    figures.insert(column, number);
                }
            }
        }
    }
    Ok(cells)
}

/// Returns no rows if the file is missing, because not everything is measured for every set.
fn read_rows<Row: DeserializeOwned>(set: Set, file: &str) -> Result<Vec<Row>> {
    let path = data_path(&format!("measured/{CARD}/{set}/{file}.csv"));
    if !path.exists() {
        return Ok(Vec::new());
    }

    let rows = csv::Reader::from_path(path)?.into_deserialize();
    Ok(rows.collect::<csv::Result<_>>()?)
}
