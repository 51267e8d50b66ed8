//! Takes apart a Google Benchmark name, such as `Fixture/copy<float>/8/size:16/manual_time/threads:2`.

use serde_json::{Map, Value};

use crate::error::quoted;
use crate::{axis, limits};

const TIMERS: [&str; 3] = ["manual_time", "real_time", "process_time"];
/// How long to measure. `iterations` is not among them, since users name arguments that too.
const SETTINGS: [&str; 3] = ["min_time", "min_warmup_time", "repeats"];

pub(super) struct Name {
    pub benchmark: String,
    pub axes: Map<String, Value>,
    /// The timer and the settings, as written.
    pub settings: String,
}

pub(super) fn parse(name: &str) -> Result<Name, String> {
    limits::check_name("the name", name)?;
    let mut parts = parts(name.trim());
    let mut benchmark = parts.next().unwrap_or_default().to_owned();
    let (mut axes, mut settings) = (Map::new(), Vec::new());
    for part in parts {
        let (key, value) = match key_and_value(part) {
            Some((key, _)) if SETTINGS.contains(&key) => {
                settings.push(part);
                continue;
            }
            None if TIMERS.contains(&part) => {
                settings.push(part);
                continue;
            }
            // A fixture's method, or the case of BENCHMARK_CAPTURE.
            None if axes.is_empty() && !axis::value(part).is_number() => {
                benchmark.extend(["/", part]);
                continue;
            }
            Some((key, value)) if !axes.contains_key(key) => (key.to_owned(), value),
            Some((_, value)) => (format!("arg{}", axes.len()), value),
            None => (format!("arg{}", axes.len()), part),
        };
        if axes.insert(key.clone(), axis::value(value)).is_some() {
            return Err(format!("the axis {} is there twice", quoted(&key)));
        }
    }
    Ok(Name {
        benchmark,
        axes,
        settings: settings.join("/"),
    })
}

/// Whether the name ends as only a run's can, so that whatever follows it is an aggregate's suffix.
pub(super) fn is_complete(name: &str) -> bool {
    name.rsplit_once('/').is_some_and(|(_, last)| {
        let value = key_and_value(last).map_or(last, |(_, value)| value);
        TIMERS.contains(&last) || value.parse::<f64>().is_ok()
    })
}

/// A slash between a template's brackets divides nothing.
fn parts(name: &str) -> impl Iterator<Item = &str> {
    let is_balanced = name.matches(['<', '(']).count() == name.matches(['>', ')']).count();
    let mut depth = 0usize;
    name.split(move |character| {
        match character {
            '<' | '(' if is_balanced => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => (),
        }
        character == '/' && depth == 0
    })
}

/// `std::vector` is no key and value.
fn key_and_value(part: &str) -> Option<(&str, &str)> {
    let (key, value) = part.split_once(':')?;
    (!key.trim().is_empty() && !value.starts_with(':')).then_some((key.trim(), value))
}
