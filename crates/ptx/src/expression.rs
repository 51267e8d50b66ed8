//! Parses and evaluates literals and constant expressions.

use crate::error::{Result, truncated};
use crate::lexer::Token;
use crate::tokens::Tokens;

/// This is PTX's only predefined constant. It looks like a name, but it is a value.
pub(crate) const WARP_SIZE_NAME: &str = "WARP_SZ";
const WARP_SIZE: i64 = 32;

const F32_SIGN_BIT: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) enum Constant {
    Integer(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    F64(f64),
}

/// The binary operators, from the lowest precedence to the highest, as in C.
const OPERATORS_BY_PRECEDENCE: [&[&str]; 6] = [
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl Tokens<'_> {
    /// Parses a constant expression of any type.
    pub fn constant(&mut self) -> Result<Constant> {
        self.binary_expression(0)
    }

    /// Parses a constant expression that must give an integer.
    pub fn integer(&mut self) -> Result<i64> {
        match self.constant()? {
            Constant::Integer(value) => Ok(value),
            _ => Err(self.error("expected a whole number")),
        }
    }

    /// Parses one literal, such as a count or a line number, where PTX allows no expression.
    pub fn u32_literal(&mut self) -> Result<u32> {
        let Token::Number(text) = self.next else {
            return Err(self.expected("a number"));
        };
        let Some(Constant::Integer(value @ 0..=0xffff_ffff)) = parse_literal(text) else {
            return Err(self.expected("a whole number below 2^32"));
        };
        self.advance()?;
        Ok(value as u32)
    }

    /// Parses the `+ 4` or `- 4` after a name. Returns 0 if there is none.
    pub fn optional_offset(&mut self) -> Result<i64> {
        if self.at("+") || self.at("-") {
            self.integer()
        } else {
            Ok(0)
        }
    }

    /// Parses an expression whose operators have at least the given precedence.
    fn binary_expression(&mut self, precedence: usize) -> Result<Constant> {
        let Some(operators) = OPERATORS_BY_PRECEDENCE.get(precedence) else {
            return self.unary_expression();
        };

        let mut left = self.binary_expression(precedence + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.at(operator)) {
            self.advance()?;
            let right = self.binary_expression(precedence + 1)?;
            let Some(result) = apply_binary(operator, left, right) else {
                let message = format!("`{operator}` cannot be applied to these constants");
                return Err(self.error(message));
            };
            left = result;
        }
        Ok(left)
    }

    fn unary_expression(&mut self) -> Result<Constant> {
        match self.next {
            Token::Number(text) => {
                let Some(value) = parse_literal(text) else {
                    return Err(self.error(format!("`{}` is not a number", truncated(text))));
                };
                self.advance()?;
                Ok(value)
            }
            Token::Name(WARP_SIZE_NAME) => {
                self.advance()?;
                Ok(Constant::Integer(WARP_SIZE))
            }
            Token::Punctuation("(") => {
                self.advance()?;
                let value = self.nested(Self::constant)?;
                self.expect(")")?;
                Ok(value)
            }
            Token::Punctuation(operator @ ("+" | "-" | "~" | "!")) => {
                self.advance()?;
                let operand = self.nested(Self::unary_expression)?;
                apply_unary(operator, operand)
                    .ok_or_else(|| self.error(format!("`{operator}` needs a whole number")))
            }
            _ => Err(self.expected("a value")),
        }
    }
}

fn apply_unary(operator: &str, operand: Constant) -> Option<Constant> {
    let result = match (operator, operand) {
        ("+", _) => operand,
        ("-", Constant::Integer(value)) => Constant::Integer(value.wrapping_neg()),
        ("-", Constant::F32(bits)) => Constant::F32(bits ^ F32_SIGN_BIT),
        ("-", Constant::F64(value)) => Constant::F64(-value),
        ("~", Constant::Integer(value)) => Constant::Integer(!value),
        ("!", Constant::Integer(0)) => Constant::Integer(1),
        ("!", Constant::Integer(_)) => Constant::Integer(0),
        _ => return None,
    };
    Some(result)
}

/// Returns `None` if the operator does not suit the types, or the result is undefined.
fn apply_binary(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    match (left, right) {
        (Constant::Integer(left), Constant::Integer(right)) => {
            apply_to_integers(operator, left, right).map(Constant::Integer)
        }
        (Constant::F64(left), Constant::F64(right)) => {
            apply_to_floats(operator, left, right).map(Constant::F64)
        }
        _ => None,
    }
}

fn apply_to_integers(operator: &str, left: i64, right: i64) -> Option<i64> {
    match operator {
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "&" => Some(left & right),
        "<<" => left.checked_shl(u32::try_from(right).ok()?),
        ">>" => left.checked_shr(u32::try_from(right).ok()?),
        "+" => Some(left.wrapping_add(right)),
        "-" => Some(left.wrapping_sub(right)),
        "*" => Some(left.wrapping_mul(right)),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        _ => None,
    }
}

fn apply_to_floats(operator: &str, left: f64, right: f64) -> Option<f64> {
    match operator {
        "+" => Some(left + right),
        "-" => Some(left - right),
        "*" => Some(left * right),
        "/" => Some(left / right),
        _ => None,
    }
}

fn parse_literal(text: &str) -> Option<Constant> {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => parse_integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => parse_integer(&text[2..], 2),
        // `0f` and `0d` are followed by the bits of a float in hexadecimal.
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            let bits = u32::from_str_radix(&text[2..], 16).ok()?;
            Some(Constant::F32(bits))
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            let bits = u64::from_str_radix(&text[2..], 16).ok()?;
            Some(Constant::F64(f64::from_bits(bits)))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Constant::F64),
        [b'0', ..] => parse_integer(text, 8),
        _ => parse_integer(text, 10),
    }
}

fn parse_integer(text: &str, radix: u32) -> Option<Constant> {
    let digits = text.strip_suffix('U').unwrap_or(text);
    let value = u64::from_str_radix(digits, radix).ok()?;
    Some(Constant::Integer(value as i64))
}
