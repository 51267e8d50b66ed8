//! Splits PTX into tokens, with one token of lookahead.

use crate::MAX_NESTING;
use crate::error::{ParseError, Result, shortened};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Name(&'a str),
    /// A directive or a modifier, with its dot.
    Dotted(&'a str),
    Number(&'a str),
    Text(&'a str),
    Mark(&'a str),
    End,
}

#[derive(Clone)]
pub(crate) struct Tokens<'a> {
    rest: &'a str,
    rest_line: usize,
    pub next: Token<'a>,
    /// The line of `next`; at the end, that of the last token.
    pub line: usize,
    depth: usize,
    /// The zeros that short rows of initial values have implied so far.
    pub padding_bytes: u64,
}

const TWO_CHARACTER_MARKS: [&str; 2] = ["<<", ">>"];

fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        let mut tokens = Self {
            rest: source,
            rest_line: 1,
            next: Token::End,
            line: 1,
            depth: 0,
            padding_bytes: 0,
        };
        tokens.advance()?;
        Ok(tokens)
    }

    /// Returns `next` and reads the token after it.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        self.skip_blanks()?;
        if !self.rest.is_empty() {
            self.line = self.rest_line;
        }
        let (token, length) = self.read()?;
        self.rest = &self.rest[length..];
        Ok(std::mem::replace(&mut self.next, token))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let length = match self.rest.as_bytes() {
                [blank, ..] if blank.is_ascii_whitespace() => 1,
                // `#` starts the line markers that a preprocessor leaves.
                [b'/', b'/', ..] | [b'#', ..] => self.rest.find('\n').unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => match self.rest[2..].find("*/") {
                    Some(end) => end + 4,
                    None => return Err(ParseError::new(self.rest_line, "this comment never ends")),
                },
                _ => return Ok(()),
            };
            self.rest_line += self
                .rest
                .bytes()
                .take(length)
                .filter(|&byte| byte == b'\n')
                .count();
            self.rest = &self.rest[length..];
        }
    }

    fn read(&self) -> Result<(Token<'a>, usize)> {
        let (rest, bytes) = (self.rest, self.rest.as_bytes());
        let name_end = |from: usize| {
            from + bytes[from..]
                .iter()
                .take_while(|&&byte| continues_name(byte))
                .count()
        };
        let Some(first) = rest.chars().next() else {
            return Ok((Token::End, 0));
        };
        let starts_name = bytes.get(1).is_some_and(|&byte| continues_name(byte));
        let (kind, end): (fn(&'a str) -> Token<'a>, usize) = match first {
            '0'..='9' => (Token::Number, number_end(bytes)),
            'a'..='z' | 'A'..='Z' | '_' | '$' => (Token::Name, name_end(1)),
            '%' if starts_name => (Token::Name, name_end(1)),
            '.' if starts_name => {
                let mut end = name_end(1);
                while bytes[end..].starts_with(b"::") {
                    end = name_end(end + 2);
                }
                (Token::Dotted, end)
            }
            '"' => {
                let length = rest[1..]
                    .find(['"', '\n'])
                    .filter(|&length| bytes[1 + length] == b'"');
                let length = length.ok_or_else(|| self.error("this string never ends"))?;
                return Ok((Token::Text(&rest[1..=length]), length + 2));
            }
            _ if TWO_CHARACTER_MARKS
                .iter()
                .any(|mark| rest.starts_with(mark)) =>
            {
                (Token::Mark, 2)
            }
            _ if first.is_ascii_punctuation() => (Token::Mark, 1),
            _ => {
                return Err(
                    self.error(format!("unexpected character {first:?}; PTX is ASCII text"))
                );
            }
        };
        Ok((kind(&rest[..end]), end))
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError::new(self.line, message)
    }

    pub fn expected(&self, wanted: &str) -> ParseError {
        self.error(match self.next {
            Token::End => format!("expected {wanted}, but the file ends; is it cut short?"),
            Token::Name(text)
            | Token::Dotted(text)
            | Token::Number(text)
            | Token::Text(text)
            | Token::Mark(text) => {
                format!("expected {wanted}, found `{}`", shortened(text))
            }
        })
    }

    pub fn at(&self, mark: &str) -> bool {
        self.next == Token::Mark(mark)
    }

    pub fn eat(&mut self, mark: &str) -> Result<bool> {
        let found = self.at(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark)? {
            Ok(())
        } else {
            Err(self.expected(&format!("`{mark}`")))
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.next else {
            return Err(self.expected("a name"));
        };
        self.advance()?;
        Ok(name)
    }

    /// Runs `parse` one level deeper, so that no input can overflow the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.error(format!("nested more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Skips up to the next `mark`, and the mark.
    pub fn skip_past(&mut self, mark: &str) -> Result<()> {
        while !self.at(mark) && self.next != Token::End {
            self.advance()?;
        }
        self.expect(mark)
    }
}

fn number_end(bytes: &[u8]) -> usize {
    let is_decimal = !bytes.get(1).is_some_and(|byte| b"xXfFdDbB".contains(byte));
    let continues = |at: usize| match bytes[at] {
        b'.' => is_decimal,
        b'+' | b'-' => is_decimal && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_alphanumeric(),
    };
    (1..bytes.len())
        .find(|&at| !continues(at))
        .unwrap_or(bytes.len())
}
