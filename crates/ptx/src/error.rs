//! Defines the parser's error, and suggests corrections for misspelt names.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// Lines are counted from 1.
    pub line: usize,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, ParseError>;

/// A longer name is truncated in messages. It also gets no suggestion, because edit distance
/// takes quadratic time.
const MAX_NAME_BYTES: usize = 80;

impl ParseError {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }

    /// Makes an error whose message is `problem` followed by the quoted name.
    pub(crate) fn about_name(line: usize, problem: &str, name: &str) -> Self {
        Self::new(line, format!("{problem} `{}`", truncated(name)))
    }

    /// Makes the error of `about_name`, and suggests the closest of the `known` names.
    pub(crate) fn unknown_name<'a>(
        line: usize,
        problem: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut error = Self::about_name(line, problem, name);
        if let Some(suggestion) = closest_name(name, known) {
            error.message += &format!("; did you mean `{suggestion}`?");
        }
        error
    }
}

/// Finds the known name that `name` is most likely a misspelling of. A tie goes to the name that
/// sorts first, so the order of `known` does not matter.
fn closest_name<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }

    let (distance, closest) = known
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 2)
        .map(|candidate| (strsim::osa_distance(name, candidate), candidate))
        .min()?;
    let max_distance = 1 + name.len() / 6;
    (distance <= max_distance).then_some(closest)
}

/// Cuts `text` to a length that suits a message.
pub(crate) fn truncated(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}
