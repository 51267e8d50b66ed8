//! Bad input: where it is, what is wrong and the likely fix.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// A path, or an option such as `--axis`.
    pub file: Arc<str>,
    pub line: Option<usize>,
}

impl Location {
    pub fn new(file: &str, line: Option<usize>) -> Self {
        Self {
            file: file.into(),
            line,
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error {
            at: Some(self.clone()),
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error {
    pub at: Option<Location>,
    pub message: String,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            at: None,
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.at {
            Some(Location {
                file,
                line: Some(line),
            }) => write!(f, "{file}:{line}: {}", self.message),
            Some(Location { file, line: None }) => write!(f, "{file}: {}", self.message),
            None => self.message.fmt(f),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const MAX_LISTED: usize = 40;
const MAX_QUOTED_CHARS: usize = 200;

/// "unknown `what` `name`", with the closest of the known names and a list of them.
pub fn not_among<S: AsRef<str>>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let name: String = name.chars().take(MAX_QUOTED_CHARS).collect();
    let mut text = format!("unknown {what} `{name}`");
    if let Some(closest) = closest(&name, &known) {
        text += &format!("; did you mean `{closest}`?");
    }
    let listed: Vec<_> = known.iter().take(MAX_LISTED).map(AsRef::as_ref).collect();
    match known.len() {
        0 => text + " (there are none)",
        1..=MAX_LISTED => format!("{text}\n  known: {}", listed.join(", ")),
        all => format!(
            "{text}\n  known: {} and {} more",
            listed.join(", "),
            all - MAX_LISTED
        ),
    }
}

pub fn closest<'a, S: AsRef<str>>(name: &str, known: &'a [S]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate: String = candidate
            .to_lowercase()
            .chars()
            .take(MAX_QUOTED_CHARS)
            .collect();
        let is_part = name.len() >= 3
            && candidate.len() >= 3
            && (candidate.contains(&name) || name.contains(&candidate));
        let similarity = strsim::normalized_damerau_levenshtein(&name, &candidate);
        // As in `emulated:v100`, which is nearer to `emulated:a100` than to `emulated:tesla-v100` by its letters.
        let has_all_words = words(&name).nth(1).is_some()
            && words(&name).all(|word| words(&candidate).any(|own| own == word));
        f64::from(has_all_words)
            + if is_part {
                0.5 + similarity / 2.0
            } else {
                similarity
            }
    };
    let scored = known
        .iter()
        .map(|candidate| (likeness(candidate.as_ref()), candidate.as_ref()));
    scored
        .rev()
        .filter(|&(score, _)| score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric())
}
