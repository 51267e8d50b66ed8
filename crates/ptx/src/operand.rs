//! Reads an instruction's operands.

use crate::error::Result;
use crate::expression::Constant;
use crate::scope::Scopes;
use crate::tokens::{Token, Tokens};
use crate::{MAX_OPERANDS, Operand, vocabulary};

impl Tokens<'_> {
    /// Operands between commas, up to and including `close`. Only in a call do round brackets hold a list.
    pub fn operands(
        &mut self,
        scopes: &mut Scopes,
        close: &str,
        is_call: bool,
    ) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        while !self.eat(close)? {
            if !operands.is_empty() && !self.eat(",")? {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            if operands.len() == MAX_OPERANDS {
                return Err(self.error(format!("more than {MAX_OPERANDS} operands")));
            }
            let first = match is_call && self.eat("(")? {
                true => Operand::List(self.operands(scopes, ")", false)?),
                false => self.operand(scopes)?,
            };
            operands.push(match self.eat("|")? {
                true => Operand::Pair(Box::new([first, self.operand(scopes)?])),
                false => first,
            });
        }
        Ok(operands)
    }

    pub fn register(&mut self, scopes: &mut Scopes) -> Result<usize> {
        let (line, name) = (self.line, self.name()?);
        scopes
            .register(name)
            .ok_or_else(|| scopes.undeclared_register(name, line))
    }

    /// The rest of a `.branchtargets` statement.
    pub fn jump_targets(&mut self, scopes: &mut Scopes) -> Result<Vec<Operand>> {
        let mut targets = vec![self.named(scopes)?];
        while self.eat(",")? {
            targets.push(self.named(scopes)?);
        }
        self.expect(";").map(|()| targets)
    }

    pub fn operand(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        if self.eat("{")? {
            return self
                .nested(|tokens| tokens.operands(scopes, "}", false))
                .map(Operand::Vector);
        }
        if self.eat("[")? {
            return self.nested(|tokens| tokens.address(scopes));
        }
        match self.next {
            Token::Mark("!") if self.second_is_name()? => {
                self.advance()?;
                self.register(scopes).map(Operand::Negated)
            }
            // Only `vmad` negates a register.
            Token::Mark("-") if self.second_is_name()? => {
                self.advance()?;
                let register = self.register(scopes)?;
                Ok(Operand::Selected(
                    register,
                    format!("-{}", self.selector()?).into(),
                ))
            }
            Token::Name(name) if name != "WARP_SZ" => self.named(scopes),
            _ => Ok(match self.constant()? {
                Constant::Integer(value) => Operand::Integer(value),
                Constant::F32(bits) => Operand::F32(bits),
                Constant::F64(value) => Operand::F64(value.to_bits()),
            }),
        }
    }

    fn second_is_name(&self) -> Result<bool> {
        let mut ahead = self.clone();
        ahead.advance()?;
        Ok(matches!(ahead.next, Token::Name(name) if name != "WARP_SZ"))
    }

    fn selector(&mut self) -> Result<&str> {
        let Token::Dotted(selector) = self.next else {
            return Ok("");
        };
        self.advance()?;
        Ok(selector)
    }

    fn named(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        let (line, name) = (self.line, self.name()?);
        if name == "_" {
            return Ok(Operand::Sink);
        }
        if let Some(register) = scopes.register(name) {
            return Ok(match self.selector()? {
                "" => Operand::Register(register),
                selector => Operand::Selected(register, selector[1..].into()),
            });
        }
        if vocabulary::is_special_register(name) {
            return Ok(Operand::Special(
                format!("{name}{}", self.selector()?).into(),
            ));
        }
        match scopes.symbol_or_label(name, line)? {
            Operand::Symbol(symbol, _) => Ok(Operand::Symbol(symbol, self.offset()?)),
            label => self.offset().map(|_| label),
        }
    }

    fn address(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        let (base, offset) = (self.operand(scopes)?, self.offset()?);
        if self.eat(",")? {
            let rest = self.operands(scopes, "]", false)?;
            return Ok(Operand::Coordinates(
                std::iter::once(base).chain(rest).collect(),
            ));
        }
        self.expect("]")?;
        Ok(match base {
            Operand::Symbol(symbol, offset) => {
                Operand::Address(Box::new(Operand::Symbol(symbol, 0)), offset)
            }
            _ => Operand::Address(Box::new(base), offset),
        })
    }
}
