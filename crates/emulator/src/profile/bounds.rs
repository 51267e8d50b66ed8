//! Checks the range of every value in a profile, so that none can cause a division by zero or
//! exhaust memory.

use std::ops::RangeInclusive;

use toml::de::{DeTable, DeValue};

use super::{ProfileError, TensorInput};

const TERA: f64 = 1e12;

fn allowed_range(key: &str) -> RangeInclusive<f64> {
    match key {
        "major" => 1.0..=99.0,
        "minor" => 0.0..=9.0,
        "sm_count" | "sms_per_cluster" | "max_threads_per_block" | "entries" => 1.0..=1024.0,
        "max_blocks_per_sm" | "partitions" | "register_file_parts" => 1.0..=128.0,
        "max_threads_per_sm" => 32.0..=8192.0,
        "max_shared_bytes_per_block"
        | "shared_bytes_per_sm"
        | "bytes"
        | "reserved_shared_bytes" => 0.0..=16_777_216.0,
        "l2_bytes" | "near_bytes" => 0.0..=TERA,
        "memory_bytes" => 1.0..=TERA,
        "max_grid" => 1.0..=f64::from(i32::MAX),
        "fetch_bytes" => 32.0..=128.0,
        "page_bytes" | "partition_bytes" | "slice_bytes" => 128.0..=TERA,
        "clock_droop" => 0.0..=0.9,
        "efficiency" | "warp_share" | "clock_share" => 0.01..=1.0,
        _ if key.parse::<TensorInput>().is_ok() => 0.0..=1e6,
        "lockstep" | "open_page_cost" | "merged_share" => 0.0..=1.0,
        "miss_cycles" | "replay_cycles" | "idle_cycles" | "latency_spread"
        | "divergence_latency" | "split_store_bytes" | "carve_outs_kib" => 0.0..=1e6,
        "sm_overlap" | "memory_overlap" | "unit_overlap" => 1.0..=16.0,
        "gain_in_later_waves" => 0.0..=16.0,
        _ => 0.001..=1e6,
    }
}

fn must_be_power_of_two(key: &str) -> bool {
    matches!(
        key,
        "fetch_bytes" | "page_bytes" | "partition_bytes" | "slice_bytes"
    )
}

/// Checks `table` and the tables within it. `text` is the file that they were parsed from.
pub fn check(text: &str, table: &DeTable) -> Result<(), ProfileError> {
    // Only the top-level `name` has to be a slug. The `name` in `[device]` may be any text.
    let is_top_level = table.contains_key("device") || table.contains_key("based_on");

    for (key, value) in table {
        let key: &str = key.get_ref();
        let broken_rule = match value.get_ref() {
            DeValue::Table(inner) => {
                check(text, inner)?;
                continue;
            }
            DeValue::String(name) if is_top_level && key == "name" && !is_slug(name) => {
                Some("made of lower-case letters, digits and dashes".to_owned())
            }
            DeValue::Array(items) => items
                .iter()
                .find_map(|item| broken_number_rule(key, item.get_ref())),
            single => broken_number_rule(key, single),
        };
        if let Some(rule) = broken_rule {
            let message = format!("`{key}` must be {rule}");
            return Err(ProfileError::at(text, Some(value.span().start), message));
        }
    }
    Ok(())
}

/// If `value` is a number that `key` does not allow, completes the sentence "it must be ...".
fn broken_number_rule(key: &str, value: &DeValue) -> Option<String> {
    let number = as_number(value)?;
    let range = allowed_range(key);
    if !range.contains(&number) {
        return Some(format!("from {} to {}", range.start(), range.end()));
    }
    if must_be_power_of_two(key) && !(number as u64).is_power_of_two() {
        return Some("a power of two".to_owned());
    }
    None
}

fn is_slug(name: &str) -> bool {
    let has_only_allowed_bytes = name
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    (1..=64).contains(&name.len()) && has_only_allowed_bytes
}

/// A number that cannot be parsed becomes NaN, which lies in no range.
fn as_number(value: &DeValue) -> Option<f64> {
    match value {
        DeValue::Integer(integer) => {
            let parsed = i64::from_str_radix(integer.as_str(), integer.radix());
            Some(parsed.map_or(f64::NAN, |number| number as f64))
        }
        DeValue::Float(float) => Some(float.as_str().parse().unwrap_or(f64::NAN)),
        _ => None,
    }
}
