//! An expression for a benchmark file, with the axes that it uses and the guesses that it rests on.

use std::collections::BTreeMap;
use std::fmt;

use warpfleet_compiler::source::closing_bracket;

/// A benchmark file takes no longer expression than 500 characters.
const MAX_CHARS: usize = 400;
/// C's binary operators, from the loosest to the tightest.
const PRECEDENCES: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PRODUCT: usize = PRECEDENCES.len() - 1;
const ATOM: usize = PRECEDENCES.len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Real(f64),
    Truth(bool),
}

#[derive(Clone)]
pub struct Formula {
    text: String,
    precedence: usize,
    /// Its value if each axis has its first value.
    pub value: Number,
    pub is_constant: bool,
    /// The values of each axis. There is at least one.
    pub axes: BTreeMap<String, Vec<i64>>,
    /// What was guessed, and why.
    pub guesses: BTreeMap<String, String>,
}

impl Formula {
    pub fn constant(value: Number) -> Self {
        let text = match value {
            Number::Integer(integer) => integer.to_string(),
            Number::Real(real) => format!("{real:?}"),
            Number::Truth(truth) => truth.to_string(),
        };
        Self {
            text,
            precedence: ATOM,
            value,
            is_constant: true,
            axes: BTreeMap::new(),
            guesses: BTreeMap::new(),
        }
    }

    pub fn of(integer: impl Into<i64>) -> Self {
        Self::constant(Number::Integer(integer.into()))
    }

    /// A name that every benchmark file knows, such as `sm_count`.
    pub fn built_in(name: &str, typical_value: i64) -> Self {
        Self {
            text: name.into(),
            is_constant: false,
            ..Self::of(typical_value)
        }
    }

    pub fn axis(name: &str, first: i64, others: &[i64]) -> Self {
        let mut axis = Self::built_in(name, first);
        axis.axes.insert(name.into(), [&[first], others].concat());
        axis
    }

    pub fn guessed(mut self, subject: &str, reason: &str) -> Self {
        self.guesses.insert(subject.into(), reason.into());
        self
    }

    pub fn integer(&self) -> i64 {
        match self.value {
            Number::Integer(integer) => integer,
            Number::Real(real) => real as i64,
            Number::Truth(truth) => truth.into(),
        }
    }

    fn real(&self) -> f64 {
        match self.value {
            Number::Real(real) => real,
            _ => self.integer() as f64,
        }
    }

    fn is_real(&self) -> bool {
        matches!(self.value, Number::Real(_))
    }

    fn is(&self, integer: i64) -> bool {
        self.is_constant && self.value == Number::Integer(integer)
    }

    /// Makes a formula of `parts`. It is a plain number if they all are, or if it would be too long.
    fn combine(text: String, precedence: usize, value: Number, parts: &[&Self]) -> Self {
        let mut combined = Self::constant(value);
        let is_constant = parts.iter().all(|part| part.is_constant);
        let is_too_long = !is_constant && text.len() > MAX_CHARS;
        for part in parts {
            combined.guesses.extend(part.guesses.clone());
            combined.axes.extend(part.axes.clone());
        }
        if is_too_long {
            let reason = "a formula was too long, so its value does not follow the axes";
            return combined.guessed("formula", reason);
        }
        if !is_constant {
            combined.text = text;
            combined.precedence = precedence;
            combined.is_constant = false;
        }
        combined
    }

    fn text_at(&self, precedence: usize) -> String {
        match self.precedence < precedence {
            true => format!("({})", self.text),
            false => self.text.clone(),
        }
    }

    /// Converts as C does. A real that is cast is taken to be positive.
    pub fn to_integer(&self) -> Self {
        let value = Number::Integer(self.integer());
        match self.value {
            Number::Integer(_) => self.clone(),
            Number::Real(_) => Self::combine(format!("floor({self})"), ATOM, value, &[self]),
            Number::Truth(_) => Self::combine(format!("if({self}, 1, 0)"), ATOM, value, &[self]),
        }
    }

    pub fn to_real(&self) -> Self {
        if self.is_real() {
            return self.clone();
        }
        let text = format!("{} * 1.0", self.to_integer().text_at(PRODUCT));
        Self::combine(text, PRODUCT, Number::Real(self.real()), &[self])
    }

    pub fn to_truth(&self) -> Self {
        match self.value {
            Number::Truth(_) => self.clone(),
            _ => self
                .apply("!=", &Self::of(0))
                .unwrap_or_else(|| self.clone()),
        }
    }

    fn to_number(&self) -> Self {
        if self.is_real() {
            self.clone()
        } else {
            self.to_integer()
        }
    }

    /// Returns `None` for an unknown operator, an overflow or a division by zero.
    pub fn apply(&self, operator: &str, other: &Self) -> Option<Self> {
        let precedence = PRECEDENCES
            .iter()
            .position(|level| level.contains(&operator))?;
        let convert = match operator {
            "&&" | "||" => Self::to_truth,
            _ => Self::to_number,
        };
        let left = convert(self);
        let right = convert(other);
        let value = calculate(&left, operator, &right)?;

        let (text, precedence) = match operator {
            "*" | "/" if right.is(1) => (left.text.clone(), left.precedence),
            "+" | "-" if right.is(0) => (left.text.clone(), left.precedence),
            "*" if left.is(1) => (right.text.clone(), right.precedence),
            _ => {
                let right_text = right.text_at(precedence + 1);
                (
                    format!("{} {operator} {right_text}", left.text_at(precedence)),
                    precedence,
                )
            }
        };
        Some(Self::combine(text, precedence, value, &[&left, &right]))
    }

    pub fn choose(condition: &Self, if_true: &Self, if_false: &Self) -> Self {
        let condition = condition.to_truth();
        let chosen = if condition.integer() != 0 {
            if_true
        } else {
            if_false
        };
        let parts = [&condition, chosen, if_true, if_false];
        if condition.is_constant {
            return Self::combine(
                chosen.text.clone(),
                chosen.precedence,
                chosen.value,
                &parts[..2],
            );
        }
        Self::combine(
            format!("if({condition}, {if_true}, {if_false})"),
            ATOM,
            chosen.value,
            &parts,
        )
    }

    /// Applies a function that benchmark files have too.
    pub fn call(name: &str, arguments: &[Self]) -> Option<Self> {
        let value = match (name, arguments) {
            ("ceil", [x]) => Number::Integer(x.real().ceil() as i64),
            ("floor", [x]) => Number::Integer(x.real().floor() as i64),
            ("sqrt", [x]) if x.real() >= 0.0 => Number::Real(x.real().sqrt()),
            ("min", [a, b]) => {
                if a.real() <= b.real() {
                    a.value
                } else {
                    b.value
                }
            }
            ("max", [a, b]) => {
                if a.real() >= b.real() {
                    a.value
                } else {
                    b.value
                }
            }
            ("ceil_div", [a, b]) => {
                let rounded_up = a.integer().checked_add(b.integer().checked_sub(1)?)?;
                Number::Integer(rounded_up.checked_div(b.integer())?)
            }
            _ => return None,
        };
        let texts: Vec<_> = arguments
            .iter()
            .map(|argument| argument.to_number().text)
            .collect();
        let parts: Vec<_> = arguments.iter().collect();
        Some(Self::combine(
            format!("{name}({})", texts.join(", ")),
            ATOM,
            value,
            &parts,
        ))
    }

    /// Divides and rounds up. A factor that cancels is left out.
    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        if divisor.is(1) {
            return Some(self.clone());
        }
        let mut quotient = Self::call("ceil_div", &[self.clone(), divisor.clone()])?;
        if divisor.is_constant && self.precedence == PRODUCT && !quotient.is_constant {
            let after_factor = self.text.strip_prefix(&format!("{divisor} * "));
            let rest = self
                .text
                .strip_suffix(&format!(" * {divisor}"))
                .or(after_factor.filter(|rest| !rest.contains(['/', '%'])));
            if let Some(rest) = rest {
                quotient.text = rest.into();
                quotient.precedence = PRODUCT;
            }
        }
        Some(quotient)
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut factors = factors.into_iter();
        factors.try_fold(Self::of(1), |product, factor| product.apply("*", factor))
    }

    pub fn to_toml(&self) -> String {
        if self.is_constant {
            return self.text.clone();
        }
        let characters = self.text.split_inclusive(|_| true);
        match closing_bracket(characters) == Some(self.text.len() - 1) {
            true => format!("\"{}\"", &self.text[1..self.text.len() - 1]),
            false => format!("\"{self}\""),
        }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

fn calculate(left: &Formula, operator: &str, right: &Formula) -> Option<Number> {
    let order = left.real().partial_cmp(&right.real())?;
    let truth = match operator {
        "||" => left.integer() != 0 || right.integer() != 0,
        "&&" => left.integer() != 0 && right.integer() != 0,
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ if left.is_real() || right.is_real() => {
            return calculate_real(left.real(), operator, right.real()).map(Number::Real);
        }
        _ => {
            return calculate_integer(left.integer(), operator, right.integer())
                .map(Number::Integer);
        }
    };
    Some(Number::Truth(truth))
}

fn calculate_real(left: f64, operator: &str, right: f64) -> Option<f64> {
    let result = match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        _ => return None,
    };
    result.is_finite().then_some(result)
}

fn calculate_integer(left: i64, operator: &str, right: i64) -> Option<i64> {
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_mul(2i64.checked_pow(right.try_into().ok()?)?),
        ">>" => left.checked_shr(right.try_into().ok()?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        _ => None,
    }
}

/// Reads a C++ literal, such as `0x10u` or `1.5f`.
pub fn parse_number(literal: &str) -> Option<Number> {
    let literal = literal.to_lowercase().replace('\'', "");
    let digits = literal.trim_end_matches(['u', 'l']);
    let integer = match digits.as_bytes() {
        [b'0', b'x', ..] => i64::from_str_radix(&digits[2..], 16),
        [b'0', b'b', ..] => i64::from_str_radix(&digits[2..], 2),
        [b'0', ..] => i64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    let real = || {
        digits
            .trim_end_matches('f')
            .parse()
            .ok()
            .filter(|real: &f64| real.is_finite())
    };
    integer
        .ok()
        .map(Number::Integer)
        .or_else(|| real().map(Number::Real))
}
