//! Cuts a file into small pieces for the parser.
//!
//! The file is not preprocessed, so a macro can make any part of it a syntax error. The parser therefore sees
//! neither annotations nor the insides of functions, and an error cannot spread beyond its piece.

use std::ops::Range;

use super::unit::Unit;
use crate::source::{DirectiveKind, SourceFile, annotation_length, closing_bracket, is_annotation};

/// Macros within macros are followed no deeper than this.
const MAX_MACRO_DEPTH: usize = 8;

/// What the parser sees of a token.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Shown,
    Annotation,
    /// It is inside the braces of a function or of an initial value.
    InBody,
    /// It is after `#if 0`.
    Disabled,
    /// It is in a later branch of an `#if` whose first branch ends in the middle of a declaration.
    Alternative,
}

pub struct Pieces<'a> {
    /// The text of each of the file's tokens.
    pub texts: Vec<&'a str>,
    pub visibility: Vec<Visibility>,
    /// The file with spaces for all that is not shown.
    pub skeleton: String,
    /// Each holds the tokens of one or a few declarations. The braces of namespaces are in none.
    pub ranges: Vec<Range<usize>>,
    pub namespaces: Vec<&'a str>,
}

impl<'a> Pieces<'a> {
    pub fn of(file: &'a SourceFile, unit: &Unit) -> Self {
        let tokens = file.tokens.iter();
        let mut pieces = Self {
            texts: tokens.map(|token| token.text(&file.text)).collect(),
            visibility: vec![Visibility::Shown; file.tokens.len()],
            skeleton: String::with_capacity(file.text.len()),
            ranges: Vec::new(),
            namespaces: Vec::new(),
        };
        pieces.hide_branches(file);
        pieces.hide_annotations(unit);
        pieces.hide_bodies();
        pieces.cut(unit);

        for index in pieces.shown(0..file.tokens.len()) {
            let gap = file.tokens[index].start - pieces.skeleton.len();
            pieces.skeleton.extend(std::iter::repeat_n(' ', gap));
            pieces.skeleton += pieces.texts[index];
        }
        let gap = file.text.len() - pieces.skeleton.len();
        pieces.skeleton.extend(std::iter::repeat_n(' ', gap));
        pieces
    }

    pub fn shown(&self, range: Range<usize>) -> Vec<usize> {
        range
            .filter(|&index| self.visibility[index] == Visibility::Shown)
            .collect()
    }

    fn texts_at(&self, indices: &[usize]) -> Vec<&'a str> {
        indices.iter().map(|&index| self.texts[index]).collect()
    }

    fn hide(&mut self, indices: &[usize], reason: Visibility) {
        for &index in indices {
            self.visibility[index] = reason;
        }
    }

    /// The branches of an `#if` are shown one after another, as long as that leaves the syntax whole.
    fn hide_branches(&mut self, file: &SourceFile) {
        struct Branch {
            first_token: usize,
            visibility: Visibility,
        }
        let mut open_branches: Vec<Branch> = Vec::new();
        for directive in &file.directives {
            let next_token = file
                .tokens
                .partition_point(|token| token.start < directive.range.start);
            let mut visibility = Visibility::Shown;
            if matches!(directive.kind, DirectiveKind::Else | DirectiveKind::EndIf)
                && let Some(ended) = open_branches.pop()
            {
                let tokens = self.shown(ended.first_token..next_token);
                self.hide(&tokens, ended.visibility);
                if ended.visibility == Visibility::Alternative
                    || (ended.visibility == Visibility::Shown && !is_whole(&self.texts_at(&tokens)))
                {
                    visibility = Visibility::Alternative;
                }
            }
            if directive.operands.len() == 1 && directive.first_operand(&file.text) == "0" {
                visibility = Visibility::Disabled;
            }
            if matches!(directive.kind, DirectiveKind::If | DirectiveKind::Else) {
                open_branches.push(Branch {
                    first_token: next_token,
                    visibility,
                });
            }
        }
    }

    fn hide_annotations(&mut self, unit: &Unit) {
        let indices = self.shown(0..self.texts.len());
        let texts = self.texts_at(&indices);
        let mut position = 0;
        while position < texts.len() {
            let length = length_of_annotation_or_macro(&texts[position..], unit, 0);
            if let Some(length) = length {
                self.hide(&indices[position..][..length], Visibility::Annotation);
            }
            position += length.unwrap_or(1);
        }
    }

    fn hide_bodies(&mut self) {
        let indices = self.shown(0..self.texts.len());
        let texts = self.texts_at(&indices);
        let mut position = 1;
        while position < texts.len() {
            if texts[position] == "{"
                && (ends_head(texts[position - 1]) || texts[position - 1] == "=")
            {
                let Some(length) = closing_bracket(texts[position..].iter().copied()) else {
                    return;
                };
                self.hide(
                    &indices[position + 1..position + length],
                    Visibility::InBody,
                );
                position += length;
            }
            position += 1;
        }
    }

    fn cut(&mut self, unit: &Unit) {
        let indices = self.shown(0..self.texts.len());
        let texts = self.texts_at(&indices);
        let mut position = 0;
        let mut first_token = 0;
        while position < texts.len() {
            let rest = &texts[position..];
            let border = self.length_of_border(rest);
            position += border
                .or_else(|| length_of_declaring_macro(rest, unit))
                .unwrap_or_else(|| length_of_declaration(rest));

            let end = indices[position - 1] + 1;
            while self.visibility[first_token] == Visibility::Disabled {
                first_token += 1;
            }
            if border.is_none() {
                self.ranges.push(first_token..end);
            }
            first_token = end;
        }
    }

    /// Counts the tokens that open or close a namespace or an `extern "C"`, if `texts` start with such.
    fn length_of_border(&mut self, texts: &[&'a str]) -> Option<usize> {
        match texts {
            ["}" | ";", ..] => Some(1),
            ["extern", language, "{", ..] if language.starts_with('"') => Some(3),
            ["namespace", ..] | ["inline", "namespace", ..] => {
                let end = texts.iter().position(|&text| matches!(text, "{" | ";"))?;
                if texts[end] == ";" {
                    return None;
                }
                self.namespaces.extend(&texts[1..end]);
                Some(end + 1)
            }
            _ => None,
        }
    }
}

/// Whether a function's body may follow this token.
fn ends_head(text: &str) -> bool {
    matches!(text, ")" | "const" | "noexcept" | "override")
}

fn is_whole(texts: &[&str]) -> bool {
    let count = |wanted: &[&str]| texts.iter().filter(|text| wanted.contains(text)).count();
    count(&["(", "[", "{"]) == count(&[")", "]", "}"])
        && texts.last().is_none_or(|&last| last == ";" || last == "}")
}

/// Counts the tokens of the use of a macro with which `texts` start, with its arguments.
fn length_of_macro(texts: &[&str], unit: &Unit) -> Option<usize> {
    let definition = unit.definitions_of(texts.first()?).next()?.definition;
    if definition.parameters.is_none() {
        return Some(1);
    }
    let arguments = texts[1..].iter().copied();
    (texts.get(1) == Some(&"(")).then(|| Some(closing_bracket(arguments)? + 2))?
}

/// A macro is an annotation if none of its definitions holds anything but annotations, `static` and `inline`.
fn length_of_annotation_or_macro(texts: &[&str], unit: &Unit, depth: usize) -> Option<usize> {
    let first = *texts.first()?;
    if is_annotation(first) {
        return annotation_length(texts);
    }
    if depth > 0 && matches!(first, "static" | "inline") {
        return Some(1);
    }
    let length = length_of_macro(texts, unit).filter(|_| depth < MAX_MACRO_DEPTH)?;
    for definition in unit.definitions_of(first) {
        let body = definition.texts();
        let mut position = 0;
        while position < body.len() {
            position += length_of_annotation_or_macro(&body[position..], unit, depth + 1)?;
        }
    }
    Some(length)
}

/// A macro that expands to whole declarations needs no semicolon after it.
fn length_of_declaring_macro(texts: &[&str], unit: &Unit) -> Option<usize> {
    let mut name = texts[0];
    for _ in 0..MAX_MACRO_DEPTH {
        let body = unit.definitions_of(name).next()?.texts();
        if matches!(*body.last()?, ";" | "}" | "{") {
            return length_of_macro(texts, unit);
        }
        name = body[0];
    }
    None
}

/// A declaration ends with a semicolon or with a function's body, or else before its namespace does.
fn length_of_declaration(texts: &[&str]) -> usize {
    let mut depth = 0usize;
    for (position, &text) in texts.iter().enumerate() {
        match text {
            ";" if depth == 0 => return position + 1,
            "}" if depth == 0 => return position,
            "namespace" if depth == 0 && position > 0 && texts[position - 1] != "using" => {
                return position;
            }
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0
            && let [.., before, "{", "}"] = &texts[..=position]
            && ends_head(before)
            && !matches!(texts.get(position + 1), Some(&(";" | "," | "(" | "{")))
        {
            return position + 1;
        }
    }
    texts.len()
}
