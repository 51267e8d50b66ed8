//! Reads Nsight Compute's CSV, in which the launches of one kernel with one grid and block give one record.

mod launches;

use jiff::Timestamp;
use warpfleet_model::{Axes, AxisValue, BlobId, GPU_PREFIX};

use self::launches::Launch;
use crate::collector::Collector;
use crate::error::quoted;
use crate::note::Note;
use crate::record::{Statistic, failure_reason};
use crate::table::number::{self, Number};
use crate::table::{NumberStyle, Table};
use crate::{Error, Options, Row, TimeUnit, time};

const NO_TIME: Note = Note {
    noun: "kernel call",
    remark: "left out: without a duration",
};
const REPEATED: Note = Note {
    noun: "kernel call",
    remark: "had the kernel, grid and block of an earlier one; their median is kept",
};
const FEW_DIGITS: Note = Note {
    noun: "duration",
    remark: "had three digits or fewer; ncu's --print-units base gives all",
};
const NO_GRID: Note = Note {
    noun: "kernel call",
    remark: "had no grid size, so all sizes of a kernel share a series",
};

/// Its durations are longer than other timers', since it flushes the caches and by default lowers the clock.
const METHOD: &str = "nsight-compute";
/// The names of template instances can be longer than a benchmark's name may be. This leaves room for a prefix.
const MAX_KERNEL_NAME_BYTES: usize = 700;

pub(super) fn is_header(table: &Table) -> bool {
    table.has_columns(&["Kernel Name", "Process ID"])
}

pub(super) fn read(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let launches = launches::read(table)?;
    if !launches.is_empty() && launches.iter().all(|launch| launch.duration.is_none()) {
        return Err(table.error(
            "Nsight Compute did not collect the kernels' durations; run it with --metrics gpu__time_duration.sum",
        ));
    }
    check_one_unnamed_model(&launches).map_err(Error::in_file)?;

    let style = table.number_style(launches::value_column(table).as_slice(), options)?;
    let date = match launches.first() {
        Some(first) => read_date(first, options, collector)
            .map_err(|problem| Error::at(table.text, first.offset, problem))?,
        None => None,
    };
    let statistic = if launches::is_summary(table) {
        Statistic::Mean
    } else {
        Statistic::Median
    };

    for launch in &launches {
        add_launch(launch, date, statistic, &style, collector)
            .map_err(|problem| Error::at(table.text, launch.offset, problem))?;
    }
    Ok(())
}

/// `--target` can stand for one model only, and the details page gives no more than a compute capability.
fn check_one_unnamed_model(launches: &[Launch]) -> Result<(), String> {
    let mut unnamed = launches
        .iter()
        .filter(|launch| launch.device_name.is_empty());
    if let Some(first) = unnamed.next()
        && unnamed.any(|other| other.compute_capability != first.compute_capability)
    {
        return Err(
            "the kernels ran on GPUs of several models; ncu's --page raw names each".into(),
        );
    }
    Ok(())
}

/// Only old versions write when a kernel ran. The first launch dates the whole file.
fn read_date(
    first: &Launch,
    options: &Options,
    collector: &mut Collector,
) -> Result<Option<Timestamp>, String> {
    if first.date.is_empty() || collector.is_for_program() {
        return Ok(options.time);
    }
    time::read(
        &first.date,
        options.date_order,
        options,
        &mut collector.notes,
    )
    .map(Some)
}

fn add_launch(
    launch: &Launch,
    date: Option<Timestamp>,
    statistic: Statistic,
    style: &NumberStyle,
    collector: &mut Collector,
) -> Result<(), String> {
    let benchmark = benchmark_name(&launch.kernel);
    let mut axes = Axes::default();
    for (name, size) in [("grid", &launch.grid), ("block", &launch.block)] {
        if !size.is_empty() {
            axes.insert(name.into(), dimensions(size));
        }
    }

    let Some(time_ns) = duration_ns(launch, style, collector)? else {
        return collector.leave_out(NO_TIME, || {
            Ok(Row {
                name: benchmark,
                axes,
                method: METHOD.into(),
                time_ns: Err(failure_reason(None)),
            })
        });
    };
    if launch.grid.is_empty() {
        collector.notes.add(NO_GRID);
    }

    let mut record = collector.new_record(benchmark, METHOD.into(), time_ns);
    record.axes = axes;
    record.time = date;
    if !launch.device_name.is_empty() {
        record.target = format!("{GPU_PREFIX}{}", launch.device_name);
    }
    record.set_statistic(statistic);
    record.set_label("device", &launch.device);
    record.set_executable(&launch.process_name);
    collector.push_repeat(record, REPEATED)
}

fn duration_ns(
    launch: &Launch,
    style: &NumberStyle,
    collector: &mut Collector,
) -> Result<Option<f64>, String> {
    let Some(duration) = &launch.duration else {
        return Ok(None);
    };
    // A metric that could not be collected has no unit either.
    if style.time(&duration.value).is_ok_and(f64::is_nan) {
        return Ok(None);
    }
    let unit: TimeUnit = duration
        .unit
        .parse()
        .map_err(|problem| format!("the unit of {}: {problem}", quoted(&duration.value)))?;

    let time = match whole_number(&duration.value) {
        // A duration is a whole number of nanoseconds, so "4,768" and "4.768" both have a thousands separator.
        Some(nanoseconds) if unit == TimeUnit::Nanoseconds => nanoseconds as f64,
        _ => style.time(&duration.value)?,
    };
    if unit != TimeUnit::Nanoseconds && number::significant_digits(&duration.value) <= 3 {
        collector.notes.add(FEW_DIGITS);
    }
    Ok(unit.to_nanoseconds(time))
}

/// Reads a whole number with any thousands separator.
fn whole_number(text: &str) -> Option<u64> {
    ['.', ',']
        .into_iter()
        .find_map(|mark| Number::parse(text, mark)?.plain.parse().ok())
}

/// Turns "(1024, 1, 1)" into 1024 and "(32, 8, 1)" into `32x8`. Old versions give only the product.
fn dimensions(size: &str) -> AxisValue {
    let Some(list) = size
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
    else {
        return match whole_number(size) {
            Some(count) => AxisValue::Integer(count.into()),
            None => AxisValue::parse(size),
        };
    };
    let mut extents: Vec<&str> = list.split(',').map(str::trim).collect();
    while extents.len() > 1 && extents.last() == Some(&"1") {
        extents.pop();
    }
    AxisValue::parse(&extents.join("x"))
}

/// The parameters stay in the name, since overloads differ in nothing else.
fn benchmark_name(kernel: &str) -> String {
    let name = kernel.strip_prefix("void ").unwrap_or(kernel);
    if name.len() <= MAX_KERNEL_NAME_BYTES {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_KERNEL_NAME_BYTES)];
    let hash = BlobId::of(name.as_bytes()).to_string();
    format!("{start}...{hash:.16}")
}
