//! Takes apart a Google Benchmark name, such as `Fixture/copy<float>/8/size:16/manual_time/threads:2`.

use warpfleet_model::{Axes, AxisValue};

use crate::error::quoted;
use crate::limits;

const TIMERS: [&str; 3] = ["manual_time", "real_time", "process_time"];
/// These say how long to measure. `iterations` is not among them, since users also call arguments
/// `iterations`.
const SETTINGS: [&str; 3] = ["min_time", "min_warmup_time", "repeats"];

pub(super) struct Name {
    pub benchmark: String,
    pub axes: Axes,
    /// The timer and the settings, as they are written.
    pub settings: String,
}

/// A piece of a name between two slashes, such as `8` or `size:16`.
struct Part<'a> {
    key: Option<&'a str>,
    value: &'a str,
}

impl Name {
    pub fn parse(name: &str) -> Result<Self, String> {
        limits::check_name("the name", name)?;

        let mut pieces = split_at_slashes(name.trim());
        let mut benchmark = pieces.next().unwrap_or_default().to_owned();
        let mut axes = Axes::default();
        let mut settings = Vec::new();
        for piece in pieces {
            let part = Part::parse(piece);
            if part.is_timer() || part.key.is_some_and(|key| SETTINGS.contains(&key)) {
                settings.push(piece);
                continue;
            }

            // A word before the first argument is a fixture's method, or the case of BENCHMARK_CAPTURE.
            let value = AxisValue::parse(part.value);
            if part.key.is_none() && axes.is_empty() && value.as_f64().is_none() {
                benchmark.push('/');
                benchmark.push_str(piece);
                continue;
            }

            let axis = match part.key {
                Some(key) if !axes.contains_key(key) => key.to_owned(),
                _ => format!("arg{}", axes.len()),
            };
            if axes.contains_key(&axis) {
                return Err(format!("the axis {} is there twice", quoted(&axis)));
            }
            axes.insert(axis, value);
        }
        Ok(Self {
            benchmark,
            axes,
            settings: settings.join("/"),
        })
    }
}

impl<'a> Part<'a> {
    fn parse(text: &'a str) -> Self {
        // The colons in `std::vector` do not separate a key from a value.
        if let Some((key, value)) = text.split_once(':')
            && !key.trim().is_empty()
            && !value.starts_with(':')
        {
            return Self {
                key: Some(key.trim()),
                value,
            };
        }
        Self {
            key: None,
            value: text,
        }
    }

    fn is_timer(&self) -> bool {
        self.key.is_none() && TIMERS.contains(&self.value)
    }
}

/// Whether the name ends in a timer or a number. Whatever follows such a name is an aggregate's suffix.
pub(super) fn is_complete(name: &str) -> bool {
    let Some((_, last)) = name.rsplit_once('/') else {
        return false;
    };
    let last = Part::parse(last);
    last.is_timer() || last.value.parse::<f64>().is_ok()
}

/// Does not split at a slash between a template's brackets.
fn split_at_slashes(name: &str) -> impl Iterator<Item = &str> {
    let is_balanced = name.matches(['<', '(']).count() == name.matches(['>', ')']).count();
    let mut depth = 0usize;
    name.split(move |character| {
        match character {
            '<' | '(' if is_balanced => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == '/' && depth == 0
    })
}
