//! Reads Google Benchmark's JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Context, RunRow, add_rows};
use crate::collector::Collector;
use crate::error::quoted;
use crate::json::{Entries, Source, parse_part};
use crate::{Error, Options, limits, time};

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    context: Option<&'a RawValue>,
    #[serde(borrow)]
    benchmarks: Entries<'a>,
}

/// Other tools have a list `benchmarks` too, so a file without a `context` must show one of a row's own keys.
pub(crate) fn is_document(document: &Entries) -> bool {
    let Some(benchmarks) = document.get("benchmarks") else {
        return false;
    };
    let first_row = Entries::sample(benchmarks).of_first();
    let row_keys = ["real_time", "time_unit", "run_type", "error_occurred"];
    document.has("context") || row_keys.iter().any(|key| first_row.has(key))
}

pub(crate) fn read<'a>(
    source: Source<'a>,
    root: &'a RawValue,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let document: Document = source.parse(root, || "bad JSON".into())?;
    let mut context = Context::new(options);
    if let Some(raw) = document.context {
        read_context(source, raw, &mut context, options, collector)?;
    }

    let mut rows = Vec::new();
    for (index, entry) in document.benchmarks.iter().enumerate() {
        rows.push(source.parse(entry.value, || describe(index, entry.value))?);
    }
    add_rows(&rows, &context, options, collector).map_err(|fault| {
        let raw = document.benchmarks[fault.row].value;
        source.error(
            raw,
            format!("{}: {}", describe(fault.row, raw), fault.problem),
        )
    })
}

fn read_context<'a>(
    source: Source<'a>,
    raw: &'a RawValue,
    context: &mut Context,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    limits::check_count(
        "bytes in the context",
        raw.get().len(),
        limits::MAX_ROW_BYTES,
    )
    .map_err(|problem| source.error(raw, problem))?;
    let entries: BTreeMap<String, &RawValue> = source.parse(raw, || "context".into())?;

    for (key, value) in entries {
        let text: Option<String> = parse_part(value).ok();
        let is_empty = matches!(value.get(), "null" | "\"\"");
        if key == "date" && !is_empty && !collector.is_for_program() {
            // A date that is no string may be a Unix time.
            let date = text.as_deref().unwrap_or(value.get());
            let parsed = time::read(date, options.date_order, options, &mut collector.notes);
            context.time = Some(parsed.map_err(|problem| source.error(value, problem))?);
        } else if let Some(text) = text {
            context.set(&key, &text);
        }
    }
    Ok(())
}

/// A user's counters stand among a row's own fields and may have the same names, so a key can come twice.
/// A derived reader would refuse such a row.
impl<'de> Deserialize<'de> for RunRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = RunRow;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a benchmark")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RunRow, A::Error> {
        let mut row = RunRow::default();
        let mut name = None;
        // Counters follow all of the row's own numbers, so the first number under a key is the row's.
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" if name.is_none() => name = Some(map.next_value()?),
                "family_index" if row.family_index.is_none() => {
                    row.family_index = map.next_value::<Value>()?.as_u64();
                }
                "iterations" if row.iterations.is_none() => {
                    row.iterations = map.next_value::<Value>()?.as_u64();
                }
                "real_time" if row.real_time.is_none() => {
                    // NaN and Infinity have been replaced by null, which is not a missing field.
                    let time: Option<f64> = map.next_value()?;
                    row.real_time = Some(time.unwrap_or(f64::NAN));
                }
                "label" => read_unless_counter(&mut map, &mut row.label)?,
                "run_name" => read_unless_counter(&mut map, &mut row.run_name)?,
                "run_type" => read_unless_counter(&mut map, &mut row.run_type)?,
                "aggregate_name" => read_unless_counter(&mut map, &mut row.aggregate_name)?,
                "time_unit" => read_unless_counter(&mut map, &mut row.time_unit)?,
                "error_occurred" => read_unless_counter(&mut map, &mut row.error_occurred)?,
                "error_message" => read_unless_counter(&mut map, &mut row.error_message)?,
                "skipped" => read_unless_counter(&mut map, &mut row.skipped)?,
                "skip_message" => read_unless_counter(&mut map, &mut row.skip_message)?,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        row.name = name.ok_or_else(|| A::Error::missing_field("name"))?;
        Ok(row)
    }
}

/// Reads a field that is text or a flag. A number under its key is a counter, and so is null, which was NaN.
fn read_unless_counter<'de, A: MapAccess<'de>, T: DeserializeOwned>(
    map: &mut A,
    field: &mut Option<T>,
) -> Result<(), A::Error> {
    let value: Value = map.next_value()?;
    if !value.is_number() && !value.is_null() {
        *field = Some(T::deserialize(value).map_err(A::Error::custom)?);
    }
    Ok(())
}

/// Names a row in a message, even if the rest of the row cannot be parsed.
fn describe(index: usize, raw: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let number = index + 1;
    match serde_json::from_str(raw.get()) {
        Ok(Named { name }) => format!("benchmark {number} {}", quoted(&name)),
        Err(_) => format!("benchmark {number}"),
    }
}
