//! Parses declarations of variables, registers and parameters.

use crate::error::{ParseError, Result};
use crate::lexer::Token;
use crate::tokens::Tokens;
use crate::{MAX_PARAMETERS, Space, Type, Variable, keywords};

/// One of the names that a declaration introduces.
pub(crate) struct Declared {
    pub variable: Variable,
    /// The 9 in `%r<9>`, which declares the range of registers from `%r0` to `%r8`.
    pub range_length: Option<u32>,
}

/// The part of a declaration that precedes the names, such as `.shared .align 16 .b8`.
#[derive(Clone, Copy)]
struct Specifiers {
    space: Space,
    element: Type,
    width: u32,
    alignment: u32,
}

impl Tokens<'_> {
    /// Tells whether a state space, and so a declaration, comes next.
    pub fn at_declaration(&self) -> bool {
        match self.next {
            Token::Dotted(word) => word[1..].parse::<Space>().is_ok(),
            _ => false,
        }
    }

    /// Parses a whole statement, such as `.reg .b32 a, b;`.
    pub fn declaration(&mut self) -> Result<Vec<Declared>> {
        let specifiers = self.specifiers()?;

        let mut declared = vec![self.declarator(specifiers)?];
        while self.eat(",")? {
            declared.push(self.declarator(specifiers)?);
        }
        self.expect(";")?;
        Ok(declared)
    }

    /// Parses a list of parameters in parentheses. A missing list counts as an empty one.
    pub fn parameter_list(&mut self) -> Result<Vec<Variable>> {
        let mut parameters = Vec::new();
        if !self.eat("(")? {
            return Ok(parameters);
        }

        while !self.eat(")")? {
            if !parameters.is_empty() && !self.eat(",")? {
                return Err(self.expected("`,` or `)`"));
            }
            if parameters.len() == MAX_PARAMETERS {
                return Err(self.error(format!("more than {MAX_PARAMETERS} parameters")));
            }
            let specifiers = self.specifiers()?;
            parameters.push(self.declarator(specifiers)?.variable);
        }
        Ok(parameters)
    }

    /// Skips the parentheses after `.attribute`, and their contents.
    pub fn skip_attribute(&mut self) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")")? {
            match self.next {
                Token::Punctuation("(") => self.skip_past(")")?,
                Token::End => return Err(self.expected("`)`")),
                _ => self.advance()?,
            }
        }
        Ok(())
    }

    fn specifiers(&mut self) -> Result<Specifiers> {
        let mut space = None;
        let mut element = None;
        let mut alignment = None;
        let mut width = 1;
        // A space or an alignment after `.ptr` describes the memory pointed to, not the variable.
        let mut is_after_ptr = false;

        while let Token::Dotted(word) = self.next {
            let line = self.line;
            self.advance()?;
            match &word[1..] {
                "align" => {
                    let bytes = self.alignment(line)?;
                    if !is_after_ptr {
                        alignment = Some(bytes);
                    }
                }
                "ptr" => is_after_ptr = true,
                "v2" => width = 2,
                "v4" => width = 4,
                "v8" => width = 8,
                "attribute" => self.skip_attribute()?,
                other => {
                    if let Ok(named_space) = other.parse::<Space>() {
                        // The variable's own space comes first.
                        space = space.or(Some(named_space));
                    } else if let Ok(named_type) = other.parse::<Type>() {
                        element = Some(named_type);
                    } else {
                        let known = keywords::types().chain(keywords::directives());
                        return Err(ParseError::unknown_name(line, "unknown type", word, known));
                    }
                }
            }
        }

        let space = space.ok_or_else(|| self.expected("a state space such as `.param`"))?;
        let element = element.ok_or_else(|| self.expected("a type such as `.u32`"))?;
        Ok(Specifiers {
            space,
            element,
            width,
            alignment: alignment.unwrap_or(element.bytes() * width),
        })
    }

    /// Parses the number after the `.align` that stands on `line`.
    fn alignment(&mut self, line: usize) -> Result<u32> {
        let bytes = self.u32_literal()?;
        if !bytes.is_power_of_two() {
            let message = format!("an alignment of {bytes} is no power of two");
            return Err(ParseError::new(line, message));
        }
        Ok(bytes)
    }

    /// Parses one name and what belongs to it, such as `%r<9>` or `table[2] = {1, 2}`.
    fn declarator(&mut self, specifiers: Specifiers) -> Result<Declared> {
        let line = self.line;
        let mut variable = Variable {
            name: self.name()?.to_owned(),
            line,
            space: specifiers.space,
            element: specifiers.element,
            width: specifiers.width,
            length: None,
            alignment: specifiers.alignment,
            is_extern: false,
            initial_bytes: Vec::new(),
            relocations: Vec::new(),
        };

        let mut range_length = None;
        if self.eat("<")? {
            range_length = Some(self.u32_literal()?);
            self.expect(">")?;
        } else {
            let dimensions = self.array_dimensions()?;
            variable.length = dimensions.iter().copied().reduce(u64::saturating_mul);
            if self.eat("=")? {
                self.initializer(&mut variable, &dimensions)?;
            }
        }

        Ok(Declared {
            variable,
            range_length,
        })
    }

    /// Parses any number of sizes such as `[2][3]`. An empty `[]` gives 0.
    fn array_dimensions(&mut self) -> Result<Vec<u64>> {
        let mut dimensions = Vec::new();
        while self.eat("[")? {
            let size = if self.at("]") { 0 } else { self.integer()? };
            let Ok(size) = u64::try_from(size) else {
                return Err(self.error("an array's length cannot be negative"));
            };
            dimensions.push(size);
            self.expect("]")?;
        }
        Ok(dimensions)
    }
}
