//! Splits PTX text into tokens, and skips whitespace and comments.

use crate::error::{ParseError, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Name(&'a str),
    /// A directive or a modifier, including its dot.
    Dotted(&'a str),
    Number(&'a str),
    /// A string literal, without its quotes.
    Quoted(&'a str),
    Punctuation(&'a str),
    End,
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
    /// The line on which `rest` starts.
    pub line: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self {
            rest: source,
            line: 1,
        }
    }

    /// Reads the next token. No token spans lines, so `line` is afterwards the token's line.
    pub fn next_token(&mut self) -> Result<Token<'a>> {
        self.skip_whitespace_and_comments()?;

        let bytes = self.rest.as_bytes();
        let Some(first) = self.rest.chars().next() else {
            return Ok(Token::End);
        };
        let name_follows = bytes.get(1).is_some_and(|&byte| is_name_byte(byte));

        let token = match first {
            '0'..='9' => Token::Number(self.take(end_of_number(bytes))),
            'a'..='z' | 'A'..='Z' | '_' | '$' => Token::Name(self.take(end_of_name(bytes, 1))),
            '%' if name_follows => Token::Name(self.take(end_of_name(bytes, 1))),
            '.' if name_follows => Token::Dotted(self.take(end_of_dotted_name(bytes))),
            '"' => Token::Quoted(self.string_literal()?),
            '<' if bytes.starts_with(b"<<") => Token::Punctuation(self.take(2)),
            '>' if bytes.starts_with(b">>") => Token::Punctuation(self.take(2)),
            _ if first.is_ascii_punctuation() => Token::Punctuation(self.take(1)),
            _ => {
                let message = format!("unexpected character {first:?}; PTX is ASCII text");
                return Err(ParseError::new(self.line, message));
            }
        };
        Ok(token)
    }

    /// Consumes and returns the next `length` bytes.
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn skip_whitespace_and_comments(&mut self) -> Result<()> {
        loop {
            let length = match self.rest.as_bytes() {
                [first, ..] if first.is_ascii_whitespace() => 1,
                // `#` starts the line markers that a preprocessor leaves.
                [b'/', b'/', ..] | [b'#', ..] => self.rest.find('\n').unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => self.block_comment_length()?,
                _ => return Ok(()),
            };

            let skipped = self.take(length);
            self.line += skipped.bytes().filter(|&byte| byte == b'\n').count();
        }
    }

    fn block_comment_length(&self) -> Result<usize> {
        let after_opening = &self.rest["/*".len()..];
        match after_opening.find("*/") {
            Some(text_length) => Ok("/*".len() + text_length + "*/".len()),
            None => Err(ParseError::new(self.line, "this comment never ends")),
        }
    }

    /// Consumes a string literal, which must end on its own line, and returns its contents.
    fn string_literal(&mut self) -> Result<&'a str> {
        let after_quote = &self.rest[1..];
        let length = after_quote.find(['"', '\n']).unwrap_or(after_quote.len());
        let (contents, after_contents) = after_quote.split_at(length);

        let Some(rest) = after_contents.strip_prefix('"') else {
            return Err(ParseError::new(self.line, "this string never ends"));
        };
        self.rest = rest;
        Ok(contents)
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn end_of_name(bytes: &[u8], start: usize) -> usize {
    let name = bytes[start..]
        .iter()
        .take_while(|&&byte| is_name_byte(byte));
    start + name.count()
}

/// A modifier can have several parts, as `.L2::128B` does.
fn end_of_dotted_name(bytes: &[u8]) -> usize {
    let mut end = end_of_name(bytes, 1);
    while bytes[end..].starts_with(b"::") {
        end = end_of_name(bytes, end + 2);
    }
    end
}

fn end_of_number(bytes: &[u8]) -> usize {
    // Only a number without a prefix such as `0x` can have a point or a signed exponent.
    let is_decimal = !bytes.get(1).is_some_and(|byte| b"xXfFdDbB".contains(byte));

    for index in 1..bytes.len() {
        let is_part_of_number = match bytes[index] {
            b'.' => is_decimal,
            b'+' | b'-' => is_decimal && bytes[index - 1].eq_ignore_ascii_case(&b'e'),
            byte => byte.is_ascii_alphanumeric(),
        };
        if !is_part_of_number {
            return index;
        }
    }
    bytes.len()
}
