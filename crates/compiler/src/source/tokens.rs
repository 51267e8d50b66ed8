//! Splits a source into the preprocessor's tokens. tree-sitter cannot, since it leaves macros' bodies unread.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A name or a keyword.
    Word,
    /// A number, a string or a character.
    Literal,
    /// One character of an operator, or a bracket.
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub start: usize,
    pub end: usize,
    /// No other token comes before it in its line. A backslash or a comment can join lines.
    pub starts_line: bool,
}

impl Token {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn text<'a>(&self, source: &'a str) -> &'a str {
        &source[self.range()]
    }

    pub fn is_word(&self) -> bool {
        self.kind == TokenKind::Word
    }
}

/// Leaves out comments. Any text is accepted, as it is between `#if 0` and `#endif`.
pub fn tokenize(source: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut start = 0;
    let mut starts_line = true;
    while start < source.len() {
        let rest = &source[start..];
        if let Some(length) = gap_length(rest) {
            starts_line |= rest.starts_with('\n');
            start += length;
            continue;
        }
        let (kind, length) = first_token(rest);
        tokens.push(Token {
            kind,
            start,
            end: start + length,
            starts_line,
        });
        start += length;
        starts_line = false;
    }
    tokens
}

/// Finds the bracket that closes the one at the start of `texts`.
pub fn closing_bracket<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<usize> {
    let mut depth = 0usize;
    for (index, text) in texts.into_iter().enumerate() {
        match text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.checked_sub(1)?,
            _ => {}
        }
        if depth == 0 {
            return (index > 0).then_some(index);
        }
    }
    None
}

/// The length of the white space, the comment or the joint of two lines with which the text starts.
fn gap_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b' ' | b'\t' | b'\r' | b'\n' | 0x0b | 0x0c, ..] => Some(1),
        [b'/', b'*', ..] => Some(text[2..].find("*/").map_or(text.len(), |end| end + 4)),
        [b'/', b'/', ..] => {
            let mut line_ends = text.match_indices('\n').map(|(position, _)| position);
            let end = line_ends.find(|&end| !text[..end].trim_end_matches('\r').ends_with('\\'));
            Some(end.unwrap_or(text.len()))
        }
        [b'\\', ..] => {
            let after_spaces = text[1..].trim_start_matches([' ', '\t', '\r']);
            let next_line = after_spaces.strip_prefix('\n')?;
            Some(text.len() - next_line.len())
        }
        _ => None,
    }
}

fn first_token(text: &str) -> (TokenKind, usize) {
    match text.as_bytes() {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (TokenKind::Literal, number_length(text)),
        [b'"' | b'\'', ..] => match quoted_length(text) {
            Some(length) => (TokenKind::Literal, length),
            None => (TokenKind::Punctuation, 1),
        },
        [first, ..] if !is_in_word(*first) => (TokenKind::Punctuation, 1),
        bytes => {
            let length = bytes.iter().take_while(|&&byte| is_in_word(byte)).count();
            let is_raw_prefix = matches!(&text[..length], "R" | "LR" | "uR" | "UR" | "u8R");
            if is_raw_prefix && let Some(string_length) = raw_string_length(&text[length..]) {
                (TokenKind::Literal, length + string_length)
            } else {
                (TokenKind::Word, length)
            }
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |index: usize| match bytes[index] {
        b'+' | b'-' => b"eEpP".contains(&bytes[index - 1]),
        b'\'' => bytes.get(index + 1).is_some_and(u8::is_ascii_hexdigit),
        byte => byte == b'.' || is_in_word(byte),
    };
    (1..bytes.len())
        .find(|&index| !continues(index))
        .unwrap_or(bytes.len())
}

/// Returns `None` if the line ends before the closing quote.
fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut index = 1;
    loop {
        match *bytes.get(index)? {
            b'\\' if bytes.get(index + 1) == Some(&b'\r') => index += 3,
            b'\\' => index += 2,
            b'\n' => return None,
            byte if byte == bytes[0] => return Some(index + 1),
            _ => index += 1,
        }
    }
}

fn raw_string_length(text: &str) -> Option<usize> {
    let (delimiter, _) = text.strip_prefix('"')?.split_once('(')?;
    let closing = format!("){delimiter}\"");
    Some(text.find(&closing)? + closing.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_literals_hide_their_brackets() {
        let source =
            "a /* { */ \"}\\\"\" // { \\\r\n }\n'{' R\"x()\")x\" 1'000 1e-3f é \\ \n don't";
        let tokens = tokenize(source);
        let texts: Vec<_> = tokens.iter().map(|token| token.text(source)).collect();
        assert_eq!(
            texts.join(" "),
            "a \"}\\\"\" '{' R\"x()\")x\" 1'000 1e-3f é don ' t"
        );
        assert_eq!(tokens.iter().filter(|token| token.starts_line).count(), 2);
    }
}
