//! Gathers each launch from Nsight Compute's pages.
//!
//! The raw page has a row of units and then a row for each launch. The details page has a row for each metric
//! of each launch, with its own unit. A summary is like the details page, with a kernel's launches as one.

use indexmap::IndexMap;

use crate::table::{CsvRow, Table};
use crate::{Error, limits};

const DURATION_METRIC: &str = "gpu__time_duration.sum";
const DEVICE_NAME_METRIC: &str = "device__attribute_display_name";
const GRID_METRIC: &str = "launch__grid_size";
const BLOCK_METRIC: &str = "launch__block_size";

/// A text is empty where the file does not have it.
pub(super) struct Launch {
    /// The byte of the file at which the row with the duration starts, or else the launch's first row.
    pub offset: usize,
    pub kernel: String,
    pub process_name: String,
    pub date: String,
    pub grid: String,
    pub block: String,
    pub device: String,
    pub device_name: String,
    pub compute_capability: String,
    pub duration: Option<Duration>,
}

pub(super) struct Duration {
    pub value: String,
    pub unit: String,
}

struct Columns {
    /// The cells in these columns tell one launch from the others.
    identity: Vec<usize>,
    kernel: Option<usize>,
    process_name: Option<usize>,
    date: Option<usize>,
    grid: Option<usize>,
    block: Option<usize>,
    device: Option<usize>,
    device_name: Option<usize>,
    compute_capability: Option<usize>,
    /// The raw page has neither of these two.
    metric_name: Option<usize>,
    metric_unit: Option<usize>,
    value: Option<usize>,
}

pub(super) fn is_summary(table: &Table) -> bool {
    table.has_columns(&["Invocations", "Average"])
}

/// The column that holds the durations, on the details page among other values.
pub(super) fn value_column(table: &Table) -> Option<usize> {
    ["Metric Value", "Average", DURATION_METRIC]
        .into_iter()
        .find_map(|name| table.column(name))
}

pub(super) fn read(table: &Table) -> Result<Vec<Launch>, Error> {
    let identity = [
        "ID",
        "Process ID",
        "Kernel Name",
        "Grid Size",
        "Block Size",
        "Device",
    ];
    let columns = Columns {
        identity: identity
            .iter()
            .filter_map(|name| table.column(name))
            .collect(),
        kernel: table.column("Kernel Name"),
        process_name: table.column("Process Name"),
        date: table.column("Kernel Time"),
        grid: table.column("Grid Size").or(table.column(GRID_METRIC)),
        block: table.column("Block Size").or(table.column(BLOCK_METRIC)),
        device: table.column("Device"),
        device_name: table.column(DEVICE_NAME_METRIC),
        compute_capability: table.column("CC"),
        metric_name: table.column("Metric Name"),
        metric_unit: table.column("Metric Unit"),
        value: value_column(table),
    };

    let mut launches = IndexMap::new();
    let mut raw_page_unit = String::new();
    table.for_each_row(|row| {
        columns.check_is_whole(row)?;
        if row.cell(columns.kernel).is_empty() {
            raw_page_unit = row.cell(columns.value).into();
            return Ok(());
        }

        let identity: Vec<&str> = columns
            .identity
            .iter()
            .map(|&column| row.cell(Some(column)))
            .collect();
        let launch = launches
            .entry(identity.join("\n"))
            .or_insert_with(|| columns.new_launch(row));
        let value = row.cell(columns.value);
        if columns.metric_name.is_some() {
            launch.add_metric(
                row.cell(columns.metric_name),
                value,
                row.cell(columns.metric_unit),
                row.offset,
            );
        } else if columns.value.is_some() {
            launch.add_metric(DURATION_METRIC, value, &raw_page_unit, row.offset);
        }
        limits::check_count("launches", launches.len(), limits::MAX_RECORDS)
    })?;
    Ok(launches.into_values().collect())
}

impl Columns {
    /// Rows of the details page may end after the value, so the header's width cannot serve.
    fn check_is_whole(&self, row: &CsvRow) -> Result<(), String> {
        let last_needed = self.value.or(self.kernel).unwrap_or_default();
        if row.width() <= last_needed || row.has_unpaired_quote() {
            return Err("this row is cut short, or is not Nsight Compute's; \
                        its --log-file keeps the program's output apart"
                .into());
        }
        Ok(())
    }

    fn new_launch(&self, row: &CsvRow) -> Launch {
        Launch {
            offset: row.offset,
            kernel: row.cell(self.kernel).into(),
            process_name: row.cell(self.process_name).into(),
            date: row.cell(self.date).into(),
            grid: row.cell(self.grid).into(),
            block: row.cell(self.block).into(),
            device: row.cell(self.device).into(),
            device_name: row.cell(self.device_name).into(),
            compute_capability: row.cell(self.compute_capability).into(),
            duration: None,
        }
    }
}

impl Launch {
    /// `--print-metric-name` chooses between a metric's label, its name, and "label (name)".
    fn add_metric(&mut self, metric: &str, value: &str, unit: &str, offset: usize) {
        let label_or_name = metric.split(" (").next().unwrap_or_default();
        match label_or_name {
            "Duration" | DURATION_METRIC if self.duration.is_none() => {
                self.offset = offset;
                self.duration = Some(Duration {
                    value: value.into(),
                    unit: unit.into(),
                });
            }
            "Grid Size" | GRID_METRIC if self.grid.is_empty() => self.grid = value.into(),
            "Block Size" | BLOCK_METRIC if self.block.is_empty() => self.block = value.into(),
            DEVICE_NAME_METRIC => self.device_name = value.into(),
            _ => {}
        }
    }
}
