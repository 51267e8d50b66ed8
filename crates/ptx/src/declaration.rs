//! Declarations of variables, registers and parameters, with their initial values.

use crate::error::{ParseError, Result};
use crate::expression::Constant;
use crate::tokens::{Token, Tokens};
use crate::{MAX_PARAMETERS, MAX_SOURCE_BYTES, Relocation, Space, Type, Variable, vocabulary};

/// A declared name, and the count in `%r<count>` where there is one.
pub(crate) type Declared = (Variable, Option<u32>);

impl Tokens<'_> {
    pub fn at_declaration(&self) -> bool {
        matches!(self.next, Token::Dotted(word) if word[1..].parse::<Space>().is_ok())
    }

    /// A whole statement, such as `.reg .b32 a, b;`.
    pub fn declaration(&mut self, is_extern: bool) -> Result<Vec<Declared>> {
        let kind = Variable {
            is_extern,
            ..self.kind()?
        };
        let mut declared = vec![self.declarator(kind.clone())?];
        while self.eat(",")? {
            declared.push(self.declarator(kind.clone())?);
        }
        self.expect(";")?;
        Ok(declared)
    }

    /// A list in round brackets, or nothing.
    pub fn parameters(&mut self) -> Result<Vec<Variable>> {
        let mut parameters = Vec::new();
        if self.eat("(")? {
            while !self.eat(")")? {
                if !parameters.is_empty() && !self.eat(",")? {
                    return Err(self.expected("`,` or `)`"));
                }
                if parameters.len() == MAX_PARAMETERS {
                    return Err(self.error(format!("more than {MAX_PARAMETERS} parameters")));
                }
                let kind = self.kind()?;
                parameters.push(self.declarator(kind)?.0);
            }
        }
        Ok(parameters)
    }

    /// The space, alignment and type, as a variable without a name.
    fn kind(&mut self) -> Result<Variable> {
        let (mut space, mut element, mut alignment, mut width) = (None, None, None, 1);
        // What follows `.ptr` describes the memory pointed to, not the variable.
        let mut is_pointer = false;
        while let Token::Dotted(word) = self.next {
            let line = self.line;
            self.advance()?;
            match &word[1..] {
                "align" => {
                    let bytes = self.count()?;
                    if !bytes.is_power_of_two() {
                        return Err(ParseError::new(
                            line,
                            format!("an alignment of {bytes} is no power of two"),
                        ));
                    }
                    alignment = if is_pointer { alignment } else { Some(bytes) };
                }
                "ptr" => is_pointer = true,
                "v2" => width = 2,
                "v4" => width = 4,
                "v8" => width = 8,
                "attribute" => self.skip_attribute()?,
                other => match (other.parse::<Space>(), other.parse::<Type>()) {
                    (Ok(parsed), _) => space = space.or(Some(parsed)),
                    (_, Ok(parsed)) => element = Some(parsed),
                    _ => {
                        let known = vocabulary::types().chain(vocabulary::directives());
                        return Err(ParseError::unknown(line, "unknown type", word, known));
                    }
                },
            }
        }
        let space = space.ok_or_else(|| self.expected("a state space such as `.param`"))?;
        let element = element.ok_or_else(|| self.expected("a type such as `.u32`"))?;
        Ok(Variable {
            name: String::new(),
            line: self.line,
            space,
            element,
            width,
            length: None,
            alignment: alignment.unwrap_or(element.bytes() * width),
            is_extern: false,
            initial_bytes: Vec::new(),
            relocations: Vec::new(),
        })
    }

    /// Skips the brackets after `.attribute`.
    pub fn skip_attribute(&mut self) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")")? {
            match self.next {
                Token::Mark("(") => self.skip_past(")")?,
                Token::End => return Err(self.expected("`)`")),
                _ => drop(self.advance()?),
            }
        }
        Ok(())
    }

    fn declarator(&mut self, kind: Variable) -> Result<Declared> {
        let mut variable = Variable {
            line: self.line,
            name: self.name()?.to_owned(),
            ..kind
        };
        if self.eat("<")? {
            let count = self.count()?;
            self.expect(">")?;
            return Ok((variable, Some(count)));
        }
        let mut dimensions = Vec::new();
        while self.eat("[")? {
            let size = if self.at("]") { 0 } else { self.integer()? };
            dimensions.push(
                u64::try_from(size)
                    .map_err(|_| self.error("an array's length cannot be negative"))?,
            );
            self.expect("]")?;
        }
        variable.length = dimensions.iter().copied().reduce(u64::saturating_mul);
        if self.eat("=")? {
            self.initializer(&mut variable, &dimensions)?;
        }
        Ok((variable, None))
    }

    fn initializer(&mut self, variable: &mut Variable, dimensions: &[u64]) -> Result<()> {
        if variable.element == Type::Opaque {
            return self.skip_past("}");
        }
        self.initial_values(variable, dimensions)?;
        let given = variable.initial_bytes.len() as u64;
        if variable.length == Some(0) {
            variable.length =
                Some(given.div_ceil((variable.element.bytes() * variable.width).into()));
        }
        if given > variable.bytes() {
            return Err(self.error(format!(
                "`{}` has more initial values than elements",
                variable.name
            )));
        }
        Ok(())
    }

    fn initial_values(&mut self, variable: &mut Variable, dimensions: &[u64]) -> Result<()> {
        if !self.eat("{")? {
            return self.initial_value(variable);
        }
        let inner = dimensions.get(1..).unwrap_or_default();
        let element_bytes = u64::from(variable.element.bytes() * variable.width);
        let row_bytes = inner
            .iter()
            .fold(element_bytes, |bytes, &size| bytes.saturating_mul(size));
        while !self.eat("}")? {
            let row_end = (variable.initial_bytes.len() as u64).saturating_add(row_bytes);
            let is_row = self.at("{");
            self.nested(|tokens| tokens.initial_values(variable, inner))?;
            if is_row {
                let padding = row_end.saturating_sub(variable.initial_bytes.len() as u64);
                self.padding_bytes = self.padding_bytes.saturating_add(padding);
                if self.padding_bytes > MAX_SOURCE_BYTES as u64 {
                    return Err(self.error(format!(
                        "the initial values of `{}` are too large",
                        variable.name
                    )));
                }
                variable
                    .initial_bytes
                    .resize(variable.initial_bytes.len().max(row_end as usize), 0);
            }
            if !self.at("}") && !self.eat(",")? {
                return Err(self.expected("`,` or `}`"));
            }
        }
        Ok(())
    }

    fn initial_value(&mut self, variable: &mut Variable) -> Result<()> {
        let bits = match self.next {
            Token::Name(_) => self.initial_address(variable, u64::MAX)?,
            _ => match (self.constant()?, variable.element) {
                (Constant::Integer(mask), _) if self.eat("(")? => {
                    let mask = mask as u64;
                    let bits = match self.next {
                        Token::Name(_) => self.initial_address(variable, mask)?,
                        _ => (self.integer()? as u64 & mask).unbounded_shr(mask.trailing_zeros()),
                    };
                    self.expect(")")?;
                    bits
                }
                (Constant::Integer(value), Type::F32) => (value as f32).to_bits().into(),
                (Constant::Integer(value), Type::F64) => (value as f64).to_bits(),
                (Constant::Integer(value), _) => value as u64,
                (Constant::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
                (Constant::F32(bits), _) => bits.into(),
                (Constant::F64(value), Type::F32) => (value as f32).to_bits().into(),
                (Constant::F64(value), _) => value.to_bits(),
            },
        };
        variable
            .initial_bytes
            .extend(&u128::from(bits).to_le_bytes()[..variable.element.bytes() as usize]);
        Ok(())
    }

    /// Notes a relocation, and returns the bits that hold its place.
    fn initial_address(&mut self, variable: &mut Variable, mask: u64) -> Result<u64> {
        let mut symbol = self.name()?;
        let is_generic = symbol == "generic" && self.eat("(")?;
        if is_generic {
            symbol = self.name()?;
            self.expect(")")?;
        }
        let (at_byte, offset) = (variable.initial_bytes.len(), self.offset()?);
        variable.relocations.push(Relocation {
            at_byte,
            symbol: symbol.to_owned(),
            offset,
            is_generic,
            mask,
        });
        Ok(0)
    }
}
