//! Rebuilds the experiments whose results others have published, which `measured/published.csv` lists.

use serde::Deserialize;
use warpfleet_emulator::Profile;

use crate::Result;
use crate::cells::{Cell, cells, path, profile};

#[derive(Deserialize)]
pub struct Figure {
    pub profile: String,
    benchmark: String,
    axes: String,
    pub value: f64,
    unit: Unit,
    /// `constant` if a profile's constant was taken from it or fitted to it, so that it proves nothing.
    r#use: String,
}

#[derive(Clone, Copy, Deserialize)]
enum Unit {
    /// For each of the cell's operations.
    #[serde(rename = "cycles")]
    Cycles,
    #[serde(rename = "GB/s")]
    Bandwidth,
    #[serde(rename = "ms")]
    Milliseconds,
}

pub fn figures() -> Result<Vec<Figure>> {
    Ok(csv::Reader::from_path(path("measured/published.csv"))?
        .into_deserialize()
        .collect::<csv::Result<_>>()?)
}

impl Figure {
    pub fn is_constant(&self) -> bool {
        self.r#use == "constant"
    }

    pub fn cell(&self) -> Result<(Profile, Cell)> {
        let (profile, file) = (
            profile(&self.profile)?,
            path(&format!("kernels/published/{}.toml", self.benchmark)),
        );
        let cell = cells(vec![file.display().to_string()], &self.axes, &profile)?
            .pop()
            .ok_or("there is no such cell")?;
        Ok((profile, cell))
    }

    /// The time of the cell's launch that the figure stands for.
    pub fn time_ns(&self, profile: &Profile, cell: &Cell) -> Result<f64> {
        Ok(match self.unit {
            Unit::Cycles => {
                self.value * cell.operations.ok_or("it has no operations")? * 1e3
                    / f64::from(profile.device().clock_mhz)
            }
            Unit::Bandwidth => cell.bytes.ok_or("it has no bytes")? / self.value,
            Unit::Milliseconds => self.value * 1e6,
        })
    }
}
