//! Takes apart a Google Benchmark name, such as `Fixture/copy<float>/8/size:16/manual_time/threads:2`.

use warpfleet_model::{Axes, AxisValue};

use crate::error::quoted;
use crate::limits;

const TIMERS: [&str; 3] = ["manual_time", "real_time", "process_time"];
/// These say how long to measure.
const SETTINGS: [&str; 3] = ["min_time", "min_warmup_time", "repeats"];

/// What `iterations:N` means in the place where `->Iterations(N)` puts it. A last argument of that name
/// looks the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Iterations {
    Setting,
    Argument,
}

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
    pub fn parse(name: &str, iterations: Iterations) -> Result<Self, String> {
        limits::check_name("the name", name)?;
        let fixed_count = FixedCount::of(name).filter(|_| iterations == Iterations::Setting);

        let mut pieces = split_at_slashes(name.trim());
        let mut benchmark = pieces.next().unwrap_or_default().to_owned();
        let mut axes = Axes::default();
        let mut settings = Vec::new();
        for (index, piece) in pieces.enumerate() {
            let part = Part::parse(piece);
            let is_fixed_count = fixed_count
                .as_ref()
                .is_some_and(|count| count.index == index);
            if is_fixed_count
                || part.is_timer()
                || part.key.is_some_and(|key| SETTINGS.contains(&key))
            {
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

/// An `iterations:N` that `->Iterations(N)` may have written.
pub(super) struct FixedCount {
    /// Its place among the pieces after the function's name.
    index: usize,
    pub iterations: u64,
    threads: u64,
}

impl FixedCount {
    /// Google Benchmark follows the count only with the repetitions, the timers and the threads.
    pub fn of(name: &str) -> Option<Self> {
        if !name.contains("/iterations:") {
            return None;
        }
        let pieces: Vec<&str> = split_at_slashes(name.trim()).skip(1).collect();
        let mut threads = 1;
        for (index, piece) in pieces.iter().enumerate().rev() {
            let part = Part::parse(piece);
            match part.key {
                Some("iterations") => {
                    return Some(Self {
                        index,
                        iterations: part.value.parse().ok()?,
                        threads,
                    });
                }
                Some("threads") => threads = part.value.parse().ok()?,
                Some("repeats") => {}
                _ if part.is_timer() => {}
                _ => return None,
            }
        }
        None
    }

    /// A row reports the iterations of all its threads together.
    pub fn agrees_with(&self, reported: u64) -> bool {
        reported == self.iterations || Some(reported) == self.iterations.checked_mul(self.threads)
    }
}

/// The name up to its first slash.
pub(super) fn function(name: &str) -> &str {
    split_at_slashes(name.trim()).next().unwrap_or_default()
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
