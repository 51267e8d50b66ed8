//! The range of every value in a profile, so that none can divide by zero or exhaust memory.

use toml::de::{DeTable, DeValue};

use super::ProfileError;

const TERA: f64 = 1e12;

/// The least and the greatest value.
fn range(key: &str) -> (f64, f64) {
    match key {
        "major" => (1.0, 99.0),
        "minor" => (0.0, 9.0),
        "sm_count" | "sms_per_cluster" | "max_threads_per_block" | "entries" => (1.0, 1024.0),
        "max_blocks_per_sm" | "partitions" | "register_file_parts" => (1.0, 128.0),
        "max_threads_per_sm" => (32.0, 8192.0),
        "max_shared_bytes_per_block"
        | "shared_bytes_per_sm"
        | "bytes"
        | "reserved_shared_bytes" => (0.0, 16_777_216.0),
        "l2_bytes" | "near_bytes" => (0.0, TERA),
        "memory_bytes" => (1.0, TERA),
        "max_grid" => (1.0, i32::MAX.into()),
        "fetch_bytes" => (32.0, 128.0),
        "page_bytes" | "partition_bytes" | "slice_bytes" => (128.0, TERA),
        "efficiency" => (0.01, 1.0),
        "lockstep" | "open_page_cost" => (0.0, 1.0),
        "miss_cycles" | "replay_cycles" | "idle_cycles" | "latency_spread"
        | "divergence_latency" => (0.0, 1e6),
        "sm_overlap" | "memory_overlap" => (1.0, 16.0),
        _ => (0.001, 1e6),
    }
}

pub fn check(text: &str, table: &DeTable) -> Result<(), ProfileError> {
    for (key, value) in table {
        let (key, start) = (key.get_ref().as_ref(), value.span().start);
        let refuse = |rule: &str| {
            Err(ProfileError::at(
                text,
                Some(start),
                format!("`{key}` must be {rule}"),
            ))
        };
        let values = match value.get_ref() {
            DeValue::Table(inner) => {
                check(text, inner)?;
                continue;
            }
            DeValue::String(name)
                if key == "name"
                    && ["device", "based_on"]
                        .iter()
                        .any(|&key| table.contains_key(key))
                    && !is_slug(name) =>
            {
                return refuse("made of lower-case letters, digits and dashes");
            }
            DeValue::Array(values) => values.iter().collect(),
            _ => vec![value],
        };
        let (least, most) = range(key);
        for number in values
            .into_iter()
            .filter_map(|value| number(value.get_ref()))
        {
            if !(least..=most).contains(&number) {
                return refuse(&format!("from {least} to {most}"));
            }
            if matches!(
                key,
                "fetch_bytes" | "page_bytes" | "partition_bytes" | "slice_bytes"
            ) && !(number as u64).is_power_of_two()
            {
                return refuse("a power of two");
            }
        }
    }
    Ok(())
}

fn is_slug(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn number(value: &DeValue) -> Option<f64> {
    match value {
        DeValue::Integer(integer) => Some(
            i64::from_str_radix(integer.as_str(), integer.radix()).map_or(f64::NAN, |n| n as f64),
        ),
        DeValue::Float(float) => Some(float.as_str().parse().unwrap_or(f64::NAN)),
        _ => None,
    }
}
