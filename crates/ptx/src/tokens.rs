//! Gives the parser a stream of tokens with one token of lookahead.
//!
//! The rules of the grammar that need no other state are further methods of `Tokens`, in
//! `declaration`, `initializer`, `expression` and `operand`.

use crate::MAX_NESTING;
use crate::error::{ParseError, Result, truncated};
use crate::lexer::{Lexer, Token};

#[derive(Clone)]
pub(crate) struct Tokens<'a> {
    lexer: Lexer<'a>,
    /// The first token that has not been consumed.
    pub next: Token<'a>,
    /// The line of `next`. At the end of the file, it stays the line of the last token.
    pub line: usize,
    nesting_depth: usize,
    /// How many zero bytes have been added so far to complete short rows of initial values.
    pub padding_bytes: u64,
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        let mut tokens = Self {
            lexer: Lexer::new(source),
            next: Token::End,
            line: 1,
            nesting_depth: 0,
            padding_bytes: 0,
        };
        tokens.advance()?;
        Ok(tokens)
    }

    /// Consumes the next token, whatever it is.
    pub fn advance(&mut self) -> Result<()> {
        self.next = self.lexer.next_token()?;
        if self.next != Token::End {
            self.line = self.lexer.line;
        }
        Ok(())
    }

    /// Returns the token after `next`, and consumes nothing.
    pub fn peek_second(&self) -> Result<Token<'a>> {
        self.lexer.clone().next_token()
    }

    /// Tells whether `punctuation` comes next.
    pub fn at(&self, punctuation: &str) -> bool {
        self.next == Token::Punctuation(punctuation)
    }

    /// Consumes `punctuation` if it comes next, and tells whether it did.
    pub fn eat(&mut self, punctuation: &str) -> Result<bool> {
        let found = self.at(punctuation);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    /// Consumes `punctuation`, and fails if something else comes next.
    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation)? {
            Ok(())
        } else {
            Err(self.expected(&format!("`{punctuation}`")))
        }
    }

    /// Consumes everything up to and including the next `punctuation`.
    pub fn skip_past(&mut self, punctuation: &str) -> Result<()> {
        while !self.at(punctuation) && self.next != Token::End {
            self.advance()?;
        }
        self.expect(punctuation)
    }

    /// Consumes a name, and fails if something else comes next.
    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.next else {
            return Err(self.expected("a name"));
        };
        self.advance()?;
        Ok(name)
    }

    /// Runs `parse` one level deeper. Every recursive rule goes through here, so that no input can
    /// overflow the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting_depth == MAX_NESTING {
            return Err(self.error(format!("nested more than {MAX_NESTING} deep")));
        }

        self.nesting_depth += 1;
        let result = parse(self);
        self.nesting_depth -= 1;
        result
    }

    /// Makes an error at the line of the next token.
    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError::new(self.line, message)
    }

    /// Makes an error which says that the next token is not what the grammar wants.
    pub fn expected(&self, wanted: &str) -> ParseError {
        let message = match self.next {
            Token::End => format!("expected {wanted}, but the file ends; is it cut short?"),
            Token::Name(text)
            | Token::Dotted(text)
            | Token::Number(text)
            | Token::Quoted(text)
            | Token::Punctuation(text) => {
                format!("expected {wanted}, found `{}`", truncated(text))
            }
        };
        self.error(message)
    }
}
