//! Parses an expression's text into a term, by precedence climbing with C's precedences.

use strum::VariantNames;
use warpfleet_model::AxisValue;
use warpfleet_wording::not_among;

use super::names::{DeviceProperty, Names, Slot, is_name_character};
use super::term::{Function, Operator, Term};
use crate::value::Value;

const MAX_BYTES: usize = 500;
const MAX_NESTING: usize = 32;

#[derive(Clone, Copy)]
struct Infix {
    token: &'static str,
    /// A higher precedence binds more tightly.
    precedence: u8,
    kind: InfixKind,
}

#[derive(Clone, Copy)]
enum InfixKind {
    Or,
    And,
    /// An operator that always evaluates both of its operands.
    Eager(Operator),
}

const fn infix(token: &'static str, precedence: u8, kind: InfixKind) -> Infix {
    Infix {
        token,
        precedence,
        kind,
    }
}

/// A token must come before the tokens that are its prefixes.
const INFIXES: [Infix; 18] = [
    infix("||", 1, InfixKind::Or),
    infix("&&", 2, InfixKind::And),
    infix("|", 3, InfixKind::Eager(Operator::BitOr)),
    infix("^", 4, InfixKind::Eager(Operator::BitXor)),
    infix("&", 5, InfixKind::Eager(Operator::BitAnd)),
    infix("==", 6, InfixKind::Eager(Operator::Equal)),
    infix("!=", 6, InfixKind::Eager(Operator::NotEqual)),
    infix("<<", 8, InfixKind::Eager(Operator::ShiftLeft)),
    infix(">>", 8, InfixKind::Eager(Operator::ShiftRight)),
    infix("<=", 7, InfixKind::Eager(Operator::LessOrEqual)),
    infix(">=", 7, InfixKind::Eager(Operator::GreaterOrEqual)),
    infix("<", 7, InfixKind::Eager(Operator::Less)),
    infix(">", 7, InfixKind::Eager(Operator::Greater)),
    infix("+", 9, InfixKind::Eager(Operator::Add)),
    infix("-", 9, InfixKind::Eager(Operator::Subtract)),
    infix("*", 10, InfixKind::Eager(Operator::Multiply)),
    infix("/", 10, InfixKind::Eager(Operator::Divide)),
    infix("%", 10, InfixKind::Eager(Operator::Remainder)),
];

/// Records in `names` the texts that the expression compares axes with.
pub(super) fn parse(text: &str, names: &mut Names) -> Result<Term, String> {
    if text.len() > MAX_BYTES {
        return Err(format!(
            "an expression may have {MAX_BYTES} characters at most; name its parts under [let]"
        ));
    }

    let mut parser = Parser {
        text,
        rest: text.trim(),
        names,
        depth: 0,
    };
    let term = parser.conditional()?;
    if parser.rest.is_empty() {
        return Ok(term);
    }

    let mut message = parser.expected("an operator");
    if let Some(operator) = likely_operator(parser.rest) {
        message += &format!("; did you mean `{operator}`?");
    }
    Err(message)
}

/// Recognizes the operators of other languages.
fn likely_operator(rest: &str) -> Option<&'static str> {
    if rest.starts_with('=') {
        Some("==")
    } else if rest.starts_with("and ") {
        Some("&&")
    } else if rest.starts_with("or ") {
        Some("||")
    } else {
        None
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The text that is still to be parsed. It never starts with white space.
    rest: &'a str,
    names: &'a mut Names,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at the end of `{}`", self.text),
            rest => format!("expected {what} before `{rest}` in `{}`", self.text),
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    /// Takes the token if it comes next.
    fn accept(&mut self, token: &str) -> bool {
        let is_next = self.rest.starts_with(token);
        if is_next {
            self.take(token.len());
        }
        is_next
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if !self.accept(token) {
            return Err(self.expected(&format!("`{token}`")));
        }
        Ok(())
    }

    /// Parses one level deeper. The limit keeps any text from overflowing the stack.
    fn nested(&mut self, parse: fn(&mut Self) -> Result<Term, String>) -> Result<Term, String> {
        if self.depth == MAX_NESTING {
            return Err(format!(
                "an expression may be nested {MAX_NESTING} deep at most"
            ));
        }
        self.depth += 1;
        let term = parse(self);
        self.depth -= 1;
        term
    }

    /// Parses a whole expression, whose loosest form is `condition ? a : b`.
    fn conditional(&mut self) -> Result<Term, String> {
        let condition = self.binary(0)?;
        if !self.accept("?") {
            return Ok(condition);
        }
        let if_true = self.nested(Self::conditional)?;
        self.expect(":")?;
        let if_false = self.nested(Self::conditional)?;
        Ok(Term::conditional(condition, if_true, if_false))
    }

    /// Parses operands that are joined by operators of a higher precedence than `outer_precedence`.
    fn binary(&mut self, outer_precedence: u8) -> Result<Term, String> {
        let mut left = self.unary()?;
        while let Some(infix) = INFIXES
            .iter()
            .find(|infix| self.rest.starts_with(infix.token))
            && infix.precedence > outer_precedence
        {
            self.take(infix.token.len());
            if infix.token == "*" && self.rest.starts_with('*') {
                return Err(format!(
                    "there is no `**` (in `{}`); did you mean `pow(a, b)` or `1 << b`?",
                    self.text
                ));
            }

            let right = self.binary(infix.precedence)?;
            left = match infix.kind {
                InfixKind::Or => Term::conditional(left, Term::boolean(true), right.into_boolean()),
                InfixKind::And => {
                    Term::conditional(left, right.into_boolean(), Term::boolean(false))
                }
                InfixKind::Eager(operator) => {
                    self.refuse_caret_as_power(operator, &left, &right)?;
                    self.inspect_name_with_literal(operator, &left, &right)?;
                    Term::binary(operator, left, right)
                }
            };
        }
        Ok(left)
    }

    /// `2^20` is well formed, but would quietly be 22.
    fn refuse_caret_as_power(
        &self,
        operator: Operator,
        left: &Term,
        right: &Term,
    ) -> Result<(), String> {
        if operator == Operator::BitXor
            && let Term::Literal(Value::Integer(base @ (2 | 10))) = left
            && matches!(right, Term::Literal(_) | Term::Name(_))
        {
            return Err(format!(
                "`^` is exclusive or (in `{}`); did you mean `pow({base}, …)`?",
                self.text
            ));
        }
        Ok(())
    }

    /// Records the texts that an axis is compared with, and refuses `compute_capability >= 80`, which is never true.
    fn inspect_name_with_literal(
        &mut self,
        operator: Operator,
        left: &Term,
        right: &Term,
    ) -> Result<(), String> {
        let (slot, literal) = match (left, right) {
            (Term::Name(slot), Term::Literal(literal)) => (*slot, literal),
            (Term::Literal(literal), Term::Name(slot)) => (*slot, literal),
            _ => return Ok(()),
        };

        if let Slot::Axis(axis) = slot
            && let Value::Text(text) = literal
        {
            self.names
                .compared_texts
                .entry(axis)
                .or_default()
                .insert(text.clone());
        }
        if slot == Slot::Device(DeviceProperty::ComputeCapability)
            && operator.is_comparison()
            && let Value::Integer(number @ 20..) = *literal
        {
            let dotted = number as f64 / 10.0;
            return Err(format!(
                "`compute_capability` is written {dotted:.1}, not {number}; did you mean `sm_version`?"
            ));
        }
        Ok(())
    }

    /// There is no unary term: `-x` becomes `0 - x`, `~x` becomes `x ^ -1`, and `!x` becomes a
    /// conditional.
    fn unary(&mut self) -> Result<Term, String> {
        if self.accept("-") {
            let operand = self.nested(Self::unary)?;
            if let Term::Literal(Value::Real(real)) = operand
                && !real.is_finite()
            {
                // Arithmetic would take this result for an overflow.
                return Ok(Term::Literal(Value::Real(-real)));
            }
            Ok(Term::binary(Operator::Subtract, Term::integer(0), operand))
        } else if self.accept("+") {
            self.nested(Self::unary)
        } else if self.accept("~") {
            let operand = self.nested(Self::unary)?;
            Ok(Term::binary(Operator::BitXor, operand, Term::integer(-1)))
        } else if self.accept("!") {
            let operand = self.nested(Self::unary)?;
            Ok(Term::conditional(
                operand,
                Term::boolean(false),
                Term::boolean(true),
            ))
        } else {
            self.primary()
        }
    }

    fn primary(&mut self) -> Result<Term, String> {
        if self.accept("(") {
            let term = self.nested(Self::conditional)?;
            self.expect(")")?;
            return Ok(term);
        }
        match self.rest.chars().next() {
            Some(quote @ ('\'' | '"')) => self.quoted_text(quote),
            Some('0'..='9' | '.') => self.number(),
            Some('a'..='z' | 'A'..='Z' | '_') => self.word(),
            _ => Err(self.expected("a number or a name")),
        }
    }

    /// The text is read as an axis value is, so `n == '4'` holds where `n` is 4.
    fn quoted_text(&mut self, quote: char) -> Result<Term, String> {
        let Some((text, rest)) = self.rest[1..].split_once(quote) else {
            return Err(format!("a quote is not closed in `{}`", self.text));
        };
        self.rest = rest.trim_start();
        Ok(Term::Literal(Value::parse(text)))
    }

    fn word(&mut self) -> Result<Term, String> {
        let end = self.rest.find(|character| !is_name_character(character));
        match self.take(end.unwrap_or(self.rest.len())) {
            "true" => Ok(Term::boolean(true)),
            "false" => Ok(Term::boolean(false)),
            name if self.accept("(") => self.call(name),
            "if" => Err(format!(
                "write `if(condition, a, b)` or `condition ? a : b`, not `{}`",
                self.text
            )),
            name => match self.names.non_finite(name) {
                Some(real) => Ok(Term::Literal(Value::Real(real))),
                None => self.names.resolve(name).map(Term::Name),
            },
        }
    }

    fn number(&mut self) -> Result<Term, String> {
        let digits = self.take(number_length(self.rest));
        let is_integer = digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_');
        match AxisValue::parse_number(digits) {
            Some(AxisValue::Real(_)) | None if is_integer => {
                Err(format!("overflow: {digits} does not fit in 64 bits"))
            }
            Some(value) => Ok(Term::Literal(value.into())),
            None => Err(format!(
                "`{digits}` is not a number that fits in 64 bits (in `{}`)",
                self.text
            )),
        }
    }

    /// Parses what follows the opening parenthesis of a call.
    fn call(&mut self, name: &str) -> Result<Term, String> {
        let mut arguments = vec![self.nested(Self::conditional)?];
        while self.accept(",") {
            arguments.push(self.nested(Self::conditional)?);
        }
        self.expect(")")?;

        let given = arguments.len();
        if name == "if" {
            let Ok([condition, if_true, if_false]) = <[Term; 3]>::try_from(arguments) else {
                return Err(self.wrong_argument_count(name, 3, given));
            };
            return Ok(Term::conditional(condition, if_true, if_false));
        }

        let Ok(function) = name.parse::<Function>() else {
            let known = Function::VARIANTS.iter().chain(&["if"]);
            return Err(not_among("function", name, known));
        };
        let counts = function.argument_counts();
        if !counts.contains(&given) {
            return Err(self.wrong_argument_count(name, *counts.start(), given));
        }
        Ok(Term::Call {
            function,
            arguments,
        })
    }

    fn wrong_argument_count(&self, function: &str, wanted: usize, given: usize) -> String {
        format!(
            "`{function}` takes {wanted} arguments, not {given} (in `{}`)",
            self.text
        )
    }
}

/// The length of the number that `text` starts with. Letters count as part of it, so that `4k` is one bad number.
fn number_length(text: &str) -> usize {
    let is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    for (offset, character) in text.char_indices() {
        let is_exponent_sign = matches!(character, '+' | '-')
            && !is_hexadecimal
            && text[..offset].ends_with(['e', 'E']);
        if !is_name_character(character) && character != '.' && !is_exponent_sign {
            return offset;
        }
    }
    text.len()
}
