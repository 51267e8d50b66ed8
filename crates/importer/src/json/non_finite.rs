//! Turns a file with bare NaN and Infinity, which Google Benchmark and Python write, into valid JSON.

use std::borrow::Cow;

use crate::Error;
use crate::limits::MAX_NESTING;

/// Old versions print these values as the C library does. A spelling must come before its prefixes.
const SPELLINGS: [&str; 4] = ["nan(ind)", "nan", "infinity", "inf"];

/// Keeps every line where it was. The same pass refuses deep nesting.
pub(crate) fn replace_with_null(text: &str) -> Result<Cow<'_, str>, Error> {
    let bytes = text.as_bytes();
    let mut replaced = String::new();
    let mut copied_up_to = 0;
    let mut depth = 0usize;
    let mut is_in_string = false;

    let mut offset = 0;
    while let Some(&byte) = bytes.get(offset) {
        let mut step = 1;
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => step = 2,
            _ if is_in_string => {}
            b'[' | b'{' if depth == MAX_NESTING => {
                let problem = format!("the JSON is nested more than {MAX_NESTING} deep");
                return Err(Error::at(text, offset, problem));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'-' | b'n' | b'N' | b'i' | b'I' => {
                if let Some(length) = non_finite_length(&bytes[offset..]) {
                    replaced += &text[copied_up_to..offset];
                    replaced += "null";
                    copied_up_to = offset + length;
                    step = length;
                }
            }
            _ => {}
        }
        offset += step;
    }

    if replaced.is_empty() {
        return Ok(Cow::Borrowed(text));
    }
    Ok(Cow::Owned(replaced + &text[copied_up_to..]))
}

/// The length of the NaN or infinity that `bytes` start with, including its sign.
fn non_finite_length(bytes: &[u8]) -> Option<usize> {
    let sign_length = if bytes.starts_with(b"-") { 1 } else { 0 };
    for spelling in SPELLINGS {
        let length = sign_length + spelling.len();
        if let Some(word) = bytes.get(sign_length..length)
            && word.eq_ignore_ascii_case(spelling.as_bytes())
        {
            return Some(length);
        }
    }
    None
}
