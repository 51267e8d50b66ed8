//! The lines of a source that are meant for the preprocessor.

use std::fmt;
use std::ops::Range;

use super::tokens::Token;

pub struct Directive {
    pub kind: DirectiveKind,
    pub range: Range<usize>,
    /// The word after the `#`, such as `ifdef`.
    pub keyword: String,
    /// The tokens after the keyword.
    pub operands: Vec<Token>,
}

pub enum DirectiveKind {
    /// It has no name if a macro gives that.
    Include(Option<HeaderName>),
    Define(Macro),
    Undefine(String),
    /// `#if`, `#ifdef` or `#ifndef`.
    If,
    /// `#else`, `#elif`, `#elifdef` or `#elifndef`.
    Else,
    EndIf,
    Other,
}

#[derive(Clone)]
pub struct HeaderName {
    pub name: String,
    /// It is in quotes, and not in angle brackets.
    pub is_quoted: bool,
}

#[derive(Clone)]
pub struct Macro {
    pub name: String,
    /// It is `None` for a macro without parentheses. `...` is listed as `__VA_ARGS__`.
    pub parameters: Option<Vec<String>>,
    pub body: Vec<Token>,
}

impl Directive {
    /// `line` starts with the `#`.
    pub(super) fn parse(source: &str, line: &[Token]) -> Self {
        let range = line[0].start..line[line.len() - 1].end;
        let keyword = line.get(1).map_or("", |token| token.text(source));
        let operands = line.get(2..).unwrap_or_default();
        let kind = match (keyword, operands.first()) {
            ("include", Some(first)) => {
                DirectiveKind::Include(HeaderName::parse(&source[first.start..range.end]))
            }
            ("define", Some(name)) => {
                DirectiveKind::Define(Macro::parse(source, name, &operands[1..]))
            }
            ("undef", Some(name)) => DirectiveKind::Undefine(name.text(source).into()),
            ("if" | "ifdef" | "ifndef", _) => DirectiveKind::If,
            ("else" | "elif" | "elifdef" | "elifndef", _) => DirectiveKind::Else,
            ("endif", _) => DirectiveKind::EndIf,
            _ => DirectiveKind::Other,
        };
        Self {
            kind,
            range,
            keyword: keyword.into(),
            operands: operands.into(),
        }
    }

    pub fn first_operand<'a>(&self, source: &'a str) -> &'a str {
        self.operands.first().map_or("", |token| token.text(source))
    }
}

impl HeaderName {
    /// Reads `a.h` from a text that starts with `"a.h"` or `<a.h>`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, _) = text.strip_prefix(['"', '<'])?.split_once(['"', '>'])?;
        Some(Self {
            name: name.into(),
            is_quoted: text.starts_with('"'),
        })
    }
}

impl fmt::Display for HeaderName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_quoted {
            true => write!(formatter, "\"{}\"", self.name),
            false => write!(formatter, "<{}>", self.name),
        }
    }
}

impl Macro {
    fn parse(source: &str, name: &Token, rest: &[Token]) -> Self {
        let mut definition = Self {
            name: name.text(source).into(),
            parameters: None,
            body: rest.into(),
        };
        if source[name.end..].starts_with('(')
            && let Some(close) = rest.iter().position(|token| token.text(source) == ")")
        {
            let mut parameters = Vec::new();
            for parameter in rest[1..close].split(|token| token.text(source) == ",") {
                match parameter.first() {
                    Some(first) if first.is_word() => parameters.push(first.text(source).into()),
                    Some(_) => parameters.push("__VA_ARGS__".into()),
                    None => {}
                }
            }
            definition.parameters = Some(parameters);
            definition.body = rest[close + 1..].into();
        }
        definition
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().flatten().any(|own| own == name)
    }
}
