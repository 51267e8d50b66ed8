//! Reads nvbench's CSV, in which each row is a state. It has the mean of each time, and no median.

use warpfleet_model::Axes;

use super::axis_columns::{self, SKIPPED_COLUMN, is_skipped};
use super::timing::{BATCH_MEAN, COLD_MEAN, CPU_MEAN, Timing};
use super::{Device, Outcome, State, add_state};
use crate::collector::Collector;
use crate::error::quoted;
use crate::limits::{self, MAX_COLUMNS};
use crate::record::skip_reason;
use crate::table::{CsvRow, NumberStyle, Table};
use crate::{Error, Options};

struct Columns {
    benchmark: Option<usize>,
    device: Option<usize>,
    device_name: Option<usize>,
    skipped: Option<usize>,
    axes: Vec<usize>,
    // Each kind of measurement adds its own columns, so these names can come several times.
    samples: Vec<usize>,
    gpu_time: Vec<usize>,
    batch_time: Vec<usize>,
    cpu_time: Vec<usize>,
}

pub(crate) fn is_header(table: &Table) -> bool {
    table.has_columns(&["Benchmark", "Device Name", SKIPPED_COLUMN])
}

pub(crate) fn read(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    limits::check_count("columns", table.width(), MAX_COLUMNS)
        .map_err(|problem| table.error(problem))?;
    let skipped = table.column(SKIPPED_COLUMN);
    table.for_each_row(|row| {
        check_row(row, skipped).map_err(|problem| {
            format!("{problem}; nvbench does not quote a name or a value with a comma, so use its --json")
        })
    })?;

    let columns = Columns {
        benchmark: table.column("Benchmark"),
        device: table.column("Device"),
        device_name: table.column("Device Name"),
        skipped,
        axes: axis_columns::find(table, options, collector)?,
        samples: table
            .columns("Samples")
            .filter(|&column| Some(column) > skipped)
            .collect(),
        gpu_time: table.columns("GPU Time (sec)").collect(),
        batch_time: table.columns("Batch GPU (sec)").collect(),
        cpu_time: table.columns("CPU Time (sec)").collect(),
    };
    let mut time_columns = [
        &columns.cpu_time[..],
        &columns.gpu_time,
        &columns.batch_time,
    ]
    .concat();
    time_columns.sort_unstable();
    if time_columns
        .first()
        .is_some_and(|&column| Some(column) < skipped)
    {
        return Err(table.error(
            "the columns were reordered, and only nvbench's own order shows which are axes",
        ));
    }
    let style = table.number_style(&time_columns, options)?;

    table.for_each_row(|row| {
        let outcome = columns.outcome(row, &style)?;
        let state = State {
            benchmark: row.cell(columns.benchmark),
            axes: columns.axis_values(row, table, &style)?,
            device: columns.device(row, &outcome),
            outcome,
        };
        add_state(state, None, options, collector)
    })
}

fn check_row(row: &CsvRow, skipped_column: Option<usize>) -> Result<(), String> {
    row.check_width()?;
    let skipped = row.cell(skipped_column);
    if !is_skipped(skipped) && !skipped.eq_ignore_ascii_case("no") {
        return Err(format!(
            "{SKIPPED_COLUMN} is {}, not Yes or No",
            quoted(skipped)
        ));
    }
    Ok(())
}

impl Columns {
    fn outcome(&self, row: &CsvRow, style: &NumberStyle) -> Result<Outcome, String> {
        if is_skipped(row.cell(self.skipped)) {
            return Ok(Outcome::Skipped(skip_reason(None)));
        }

        // A state that has cold samples and no cold time was throttled throughout, so its batch time is
        // not trusted either.
        let is_measured_one_way = filled_cells(row, &self.samples).count() <= 1;
        let candidates = [
            (COLD_MEAN, &self.gpu_time),
            (BATCH_MEAN, &self.batch_time),
            (CPU_MEAN, &self.cpu_time),
        ];
        for (kind, columns) in candidates {
            if let Some(cell) = filled_cells(row, columns).next() {
                let timing = Timing::new(kind, style.time(cell)?);
                return Ok(timing.map_or(Outcome::Untimed, Outcome::Timed));
            }
            if !is_measured_one_way {
                break;
            }
        }
        Ok(Outcome::Untimed)
    }

    fn device<'a>(&self, row: &'a CsvRow, outcome: &Outcome) -> Option<Device<'a>> {
        let name = row.cell(self.device_name);
        let is_cpu_only = match outcome {
            Outcome::Timed(timing) => timing.is_cpu_only(),
            Outcome::Skipped(_) | Outcome::Untimed => name.is_empty(),
        };
        (!is_cpu_only).then(|| Device {
            id: row.cell(self.device).into(),
            name: Some(name).filter(|name| !name.is_empty()),
        })
    }

    fn axis_values(
        &self,
        row: &CsvRow,
        table: &Table,
        style: &NumberStyle,
    ) -> Result<Axes, String> {
        let mut axes = Axes::default();
        for &column in &self.axes {
            let name = table.name(column);
            let cell = row.cell(Some(column));
            if !cell.is_empty()
                && axes
                    .insert(name.into(), style.axis_value(name, cell)?)
                    .is_some()
            {
                return Err(format!("the axis {} is there twice", quoted(name)));
            }
        }
        Ok(axes)
    }
}

fn filled_cells<'a>(row: &'a CsvRow, columns: &[usize]) -> impl Iterator<Item = &'a str> {
    columns
        .iter()
        .map(|&column| row.cell(Some(column)))
        .filter(|cell| !cell.is_empty())
}
