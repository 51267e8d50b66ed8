//! Parses an instruction's operands.

use crate::error::Result;
use crate::expression::{Constant, WARP_SIZE_NAME};
use crate::lexer::Token;
use crate::scope::Scopes;
use crate::tokens::Tokens;
use crate::{MAX_OPERANDS, Operand, keywords};

impl<'a> Tokens<'a> {
    /// Parses operands between commas, and consumes the `closing` punctuation after them.
    pub fn operands_until(&mut self, closing: &str, scopes: &mut Scopes) -> Result<Vec<Operand>> {
        self.operand_list(closing, scopes, Self::operand)
    }

    /// Parses the operands of `call` and the semicolon after them.
    pub fn call_operands(&mut self, scopes: &mut Scopes) -> Result<Vec<Operand>> {
        self.operand_list(";", scopes, Self::call_operand)
    }

    /// Parses the labels after `.branchtargets` and the semicolon after them.
    pub fn branch_targets(&mut self, scopes: &mut Scopes) -> Result<Vec<Operand>> {
        let mut targets = vec![self.named_operand(scopes)?];
        while self.eat(",")? {
            targets.push(self.named_operand(scopes)?);
        }
        self.expect(";")?;
        Ok(targets)
    }

    /// Parses a register's name, and returns its index in the function's registers.
    pub fn register(&mut self, scopes: &mut Scopes) -> Result<usize> {
        let line = self.line;
        let name = self.name()?;
        scopes
            .resolve_register(name)
            .ok_or_else(|| scopes.undeclared_register(name, line))
    }

    pub fn operand(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        if self.eat("{")? {
            let elements = self.nested(|tokens| tokens.operands_until("}", scopes))?;
            return Ok(Operand::Vector(elements));
        }
        if self.eat("[")? {
            return self.nested(|tokens| tokens.address(scopes));
        }

        if self.at("!") && is_identifier(self.peek_second()?) {
            self.advance()?;
            return Ok(Operand::Negated(self.register(scopes)?));
        }
        // Only `vmad` negates a register with a minus sign. The sign becomes part of the selector.
        if self.at("-") && is_identifier(self.peek_second()?) {
            self.advance()?;
            let register = self.register(scopes)?;
            let selector = self.optional_selector()?.unwrap_or_default();
            return Ok(Operand::Selected(register, format!("-{selector}").into()));
        }

        if is_identifier(self.next) {
            return self.named_operand(scopes);
        }
        match self.constant()? {
            Constant::Integer(value) => Ok(Operand::Integer(value)),
            Constant::F32(bits) => Ok(Operand::F32(bits)),
            Constant::F64(value) => Ok(Operand::F64(value.to_bits())),
        }
    }

    fn operand_list(
        &mut self,
        closing: &str,
        scopes: &mut Scopes,
        parse_operand: fn(&mut Self, &mut Scopes) -> Result<Operand>,
    ) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        while !self.eat(closing)? {
            if !operands.is_empty() && !self.eat(",")? {
                return Err(self.expected(&format!("`,` or `{closing}`")));
            }
            if operands.len() == MAX_OPERANDS {
                return Err(self.error(format!("more than {MAX_OPERANDS} operands")));
            }

            let mut operand = parse_operand(self, scopes)?;
            if self.eat("|")? {
                let second = self.operand(scopes)?;
                operand = Operand::Pair(Box::new([operand, second]));
            }
            operands.push(operand);
        }
        Ok(operands)
    }

    /// In a call, parentheses hold a list of operands. Anywhere else they hold an expression.
    fn call_operand(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        if self.eat("(")? {
            Ok(Operand::List(self.operands_until(")", scopes)?))
        } else {
            self.operand(scopes)
        }
    }

    /// Parses an operand that starts with a name: a register, a symbol, a label or `_`.
    fn named_operand(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        let line = self.line;
        let name = self.name()?;
        if name == "_" {
            return Ok(Operand::Sink);
        }

        if let Some(register) = scopes.resolve_register(name) {
            return match self.optional_selector()? {
                Some(selector) => Ok(Operand::Selected(register, selector[1..].into())),
                None => Ok(Operand::Register(register)),
            };
        }
        if keywords::is_special_register(name) {
            let selector = self.optional_selector()?.unwrap_or_default();
            return Ok(Operand::Special(format!("{name}{selector}").into()));
        }

        if let Some(symbol) = scopes.resolve_symbol(name) {
            return Ok(Operand::Symbol(symbol, self.optional_offset()?));
        }
        if name.starts_with('%') {
            return Err(scopes.undeclared_register(name, line));
        }

        // Any other name must be a label, which may be defined later. Its offset is ignored.
        let label = scopes.refer_to_label(name, line);
        self.optional_offset()?;
        Ok(Operand::Label(label))
    }

    /// Parses the `.x` or `.b0` after a register, and returns it with its dot.
    fn optional_selector(&mut self) -> Result<Option<&'a str>> {
        let Token::Dotted(selector) = self.next else {
            return Ok(None);
        };
        self.advance()?;
        Ok(Some(selector))
    }

    /// Parses the rest of `[base + offset]` or `[texture, coordinates]` after the opening bracket.
    fn address(&mut self, scopes: &mut Scopes) -> Result<Operand> {
        let base = self.operand(scopes)?;
        let offset = self.optional_offset()?;

        if self.eat(",")? {
            let mut parts = vec![base];
            parts.extend(self.operands_until("]", scopes)?);
            return Ok(Operand::Coordinates(parts));
        }
        self.expect("]")?;

        // A symbol has consumed the offset already, but the offset belongs to the address.
        if let Operand::Symbol(symbol, symbol_offset) = base {
            let bare_symbol = Operand::Symbol(symbol, 0);
            return Ok(Operand::Address(Box::new(bare_symbol), symbol_offset));
        }
        Ok(Operand::Address(Box::new(base), offset))
    }
}

/// Tells whether the token is a name other than the predefined constant.
fn is_identifier(token: Token) -> bool {
    matches!(token, Token::Name(name) if name != WARP_SIZE_NAME)
}
