//! Why a text is not PTX.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, ParseError>;

/// Longer names are cut in messages and get no suggestion, whose cost is quadratic.
const LONGEST_NAME: usize = 80;

impl ParseError {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }

    /// Says "`problem` `name`", and suggests the nearest of `known`.
    pub(crate) fn unknown<'a>(
        line: usize,
        problem: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let comparable = known
            .filter(|other| name.len() <= LONGEST_NAME && other.len().abs_diff(name.len()) <= 2);
        let nearest = comparable
            .map(|other| (strsim::osa_distance(name, other), other))
            .min();
        let hint = match nearest {
            Some((distance, other)) if distance <= 1 + name.len() / 6 => {
                format!("; did you mean `{other}`?")
            }
            _ => String::new(),
        };
        Self::new(line, format!("{problem} `{}`{hint}", shortened(name)))
    }
}

pub(crate) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_NAME)]
}
