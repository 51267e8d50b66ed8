//! Rebuilds the experiments whose results others have published, which `measured/published.csv` lists.

use serde::Deserialize;
use warpfleet_emulator::Profile;

use crate::Result;
use crate::cells::{Cell, data_path, load_cells};

#[derive(Deserialize)]
pub struct Figure {
    pub profile: String,
    benchmark: String,
    axes: String,
    value: f64,
    unit: Unit,
    #[serde(rename = "use")]
    usage: Usage,
}

#[derive(Clone, Copy, Deserialize)]
enum Unit {
    /// The figure is the cycles that each of the cell's operations takes.
    #[serde(rename = "cycles")]
    Cycles,
    #[serde(rename = "GB/s")]
    Bandwidth,
    #[serde(rename = "ms")]
    Milliseconds,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Usage {
    /// A profile's constant was taken from the figure or fitted to it, so agreement proves nothing.
    Constant,
    #[serde(other)]
    Check,
}

pub fn figures() -> Result<Vec<Figure>> {
    let rows = csv::Reader::from_path(data_path("measured/published.csv"))?.into_deserialize();
    Ok(rows.collect::<csv::Result<_>>()?)
}

impl Figure {
    pub fn is_constant(&self) -> bool {
        self.usage == Usage::Constant
    }

    pub fn cell(&self, profile: &Profile) -> Result<Cell> {
        let file = data_path(&format!("kernels/published/{}.toml", self.benchmark));
        let mut cells = load_cells(&[file], &self.axes, profile)?;
        Ok(cells.pop().ok_or("there is no such cell")?)
    }

    /// Converts the figure to the time of its cell's launch.
    pub fn time_ns(&self, profile: &Profile, cell: &Cell) -> Result<f64> {
        match self.unit {
            Unit::Cycles => {
                let cycles = self.value * cell.operations.ok_or("it has no operations")?;
                Ok(cycles * 1e3 / f64::from(profile.device().clock_mhz))
            }
            Unit::Bandwidth => Ok(cell.bytes.ok_or("it has no bytes")? / self.value),
            Unit::Milliseconds => Ok(self.value * 1e6),
        }
    }
}
