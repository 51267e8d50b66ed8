//! Reads CUDA sources without a compiler: their tokens, their directives, and their syntax through tree-sitter.

mod directives;
mod syntax;
mod tokens;

use std::path::{Path, PathBuf};

pub use self::directives::{Directive, DirectiveKind, HeaderName, Macro};
pub use self::syntax::{
    Declarator, annotation_length, children, descendants, is_annotation, parse, text_of,
};
pub use self::tokens::{Token, TokenKind, closing_bracket, tokenize};
use crate::files::read_source;

/// A source or a header as the preprocessor first sees it.
pub struct SourceFile {
    pub path: String,
    pub text: String,
    /// The tokens outside directives.
    pub tokens: Vec<Token>,
    pub directives: Vec<Directive>,
}

impl SourceFile {
    pub fn read(path: &str) -> Result<Self, String> {
        let file = Self::new(path, read_source(path)?);
        match file.word_with_no_break_space() {
            Some(word) => Err(format!(
                "{path}:{}: this line has a no-break space (U+00A0); replace it with a plain space",
                file.line_of(word.start)
            )),
            None => Ok(file),
        }
    }

    /// Code that is copied from a web page often has these. They look like spaces, but join the words around them.
    fn word_with_no_break_space(&self) -> Option<&Token> {
        let directives = self.directives.iter();
        let operands = directives
            .filter(|directive| !matches!(directive.kind, DirectiveKind::Other))
            .flat_map(|directive| &directive.operands);
        let mut tokens = self.tokens.iter().chain(operands);
        tokens.find(|token| token.is_word() && token.text(&self.text).contains('\u{a0}'))
    }

    pub fn new(path: &str, text: String) -> Self {
        let mut tokens = Vec::new();
        let mut directives = Vec::new();
        let all_tokens = tokenize(&text);
        for line in all_tokens.chunk_by(|_, next| !next.starts_line) {
            if line[0].text(&text) == "#" {
                directives.push(Directive::parse(&text, line));
            } else {
                tokens.extend_from_slice(line);
            }
        }
        Self {
            path: path.into(),
            text,
            tokens,
            directives,
        }
    }

    /// The number of the line that holds this byte, from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.text[..offset].matches('\n').count() + 1
    }

    /// Finds a header that this file names in quotes, and that lies beside it.
    pub fn header_beside(&self, header: &HeaderName) -> Option<PathBuf> {
        let path = Path::new(&self.path).with_file_name("").join(&header.name);
        (header.is_quoted && path.is_file()).then_some(path)
    }
}
