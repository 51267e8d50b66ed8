//! Makes JSON of a file with bare NaN and Infinity, which Google Benchmark writes.

use std::borrow::Cow;

use crate::Error;
use crate::limits::MAX_NESTING;

/// Old versions print them as the C library does.
const SPELLINGS: [&str; 4] = ["nan(ind)", "nan", "infinity", "inf"];

/// Keeps every line where it was. The same pass refuses deep nesting.
pub(super) fn replace_with_null(text: &str) -> Result<Cow<'_, str>, Error> {
    let bytes = text.as_bytes();
    let (mut replaced, mut copied) = (String::new(), 0);
    let (mut at, mut depth, mut in_string) = (0, 0usize, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            _ if in_string => (),
            b'[' | b'{' if depth == MAX_NESTING => {
                return Err(Error::at(
                    text,
                    at,
                    format!("the JSON is nested more than {MAX_NESTING} deep"),
                ));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'-' | b'n' | b'N' | b'i' | b'I' => {
                if let Some(length) = non_finite_length(&bytes[at..]) {
                    replaced.extend([&text[copied..at], "null"]);
                    copied = at + length;
                    at = copied - 1;
                }
            }
            _ => (),
        }
        at += 1;
    }
    Ok(if copied == 0 {
        text.into()
    } else {
        (replaced + &text[copied..]).into()
    })
}

fn non_finite_length(bytes: &[u8]) -> Option<usize> {
    let sign = usize::from(bytes.starts_with(b"-"));
    let is_next = |word: &&str| {
        bytes
            .get(sign..sign + word.len())
            .is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
    };
    SPELLINGS
        .into_iter()
        .find(is_next)
        .map(|word| sign + word.len())
}
