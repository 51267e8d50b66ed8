//! Literals and constant expressions.

use crate::error::{Result, shortened};
use crate::tokens::{Token, Tokens};

const WARP_SIZE: i64 = 32;

#[derive(Clone, Copy)]
pub(crate) enum Constant {
    Integer(i64),
    F32(u32),
    F64(f64),
}

/// C's binary operators, loosest first.
const PRECEDENCE: [&[&str]; 6] = [
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl Tokens<'_> {
    pub fn constant(&mut self) -> Result<Constant> {
        self.binary(0)
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.constant()? {
            Constant::Integer(value) => Ok(value),
            _ => Err(self.error("expected a whole number")),
        }
    }

    /// A plain literal that counts or numbers something.
    pub fn count(&mut self) -> Result<u32> {
        let Token::Number(text) = self.next else {
            return Err(self.expected("a number"));
        };
        let Some(Constant::Integer(value @ 0..=0xffff_ffff)) = literal(text) else {
            return Err(self.expected("a whole number below 2^32"));
        };
        self.advance()?;
        Ok(value as u32)
    }

    /// The `+ 4` or `- 4` after a name, or 0.
    pub fn offset(&mut self) -> Result<i64> {
        if self.at("+") || self.at("-") {
            self.integer()
        } else {
            Ok(0)
        }
    }

    fn binary(&mut self, level: usize) -> Result<Constant> {
        let Some(operators) = PRECEDENCE.get(level) else {
            return self.unary();
        };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.at(operator)) {
            self.advance()?;
            let right = self.binary(level + 1)?;
            left = apply(operator, left, right).ok_or_else(|| {
                self.error(format!("`{operator}` cannot be applied to these constants"))
            })?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Constant> {
        let value = match self.next {
            Token::Number(text) => literal(text)
                .ok_or_else(|| self.error(format!("`{}` is not a number", shortened(text))))?,
            Token::Name("WARP_SZ") => Constant::Integer(WARP_SIZE),
            Token::Mark("(") => {
                self.advance()?;
                let value = self.nested(Self::constant)?;
                return self.expect(")").map(|()| value);
            }
            Token::Mark(operator @ ("+" | "-" | "~" | "!")) => {
                self.advance()?;
                return match (operator, self.nested(Self::unary)?) {
                    ("+", value) => Ok(value),
                    ("-", Constant::Integer(value)) => Ok(Constant::Integer(value.wrapping_neg())),
                    ("-", Constant::F32(bits)) => Ok(Constant::F32(bits ^ (1 << 31))),
                    ("-", Constant::F64(value)) => Ok(Constant::F64(-value)),
                    ("~", Constant::Integer(value)) => Ok(Constant::Integer(!value)),
                    (_, Constant::Integer(value)) => Ok(Constant::Integer((value == 0).into())),
                    _ => Err(self.error(format!("`{operator}` needs a whole number"))),
                };
            }
            _ => return Err(self.expected("a value")),
        };
        self.advance()?;
        Ok(value)
    }
}

fn apply(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    match (left, right) {
        (Constant::Integer(a), Constant::Integer(b)) => Some(Constant::Integer(match operator {
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "<<" => a.checked_shl(b.try_into().ok()?)?,
            ">>" => a.checked_shr(b.try_into().ok()?)?,
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            _ => a.checked_rem(b)?,
        })),
        (Constant::F64(a), Constant::F64(b)) => Some(Constant::F64(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return None,
        })),
        _ => None,
    }
}

fn literal(text: &str) -> Option<Constant> {
    let integer = |digits: &str, radix| {
        let value = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok()?;
        Some(Constant::Integer(value as i64))
    };
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        [b'0', b'f' | b'F', ..] if text.len() == 10 => {
            u32::from_str_radix(&text[2..], 16).ok().map(Constant::F32)
        }
        [b'0', b'd' | b'D', ..] if text.len() == 18 => u64::from_str_radix(&text[2..], 16)
            .ok()
            .map(|bits| Constant::F64(f64::from_bits(bits))),
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Constant::F64),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}
