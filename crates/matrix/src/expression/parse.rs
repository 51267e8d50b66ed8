//! Text to terms, by precedence climbing with C's precedences.

use std::ops::RangeInclusive;

use super::names::{COMPUTE_CAPABILITY, Slot};
use super::{Function, Names, Operator, Term};
use crate::error::not_among;
use crate::value::Value;

const MAX_CHARS: usize = 500;
const MAX_NESTING: usize = 32;

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Plain(Operator),
}

/// Longer spellings come before their prefixes.
const INFIXES: [(&str, u8, Infix); 18] = [
    ("||", 1, Infix::Or),
    ("&&", 2, Infix::And),
    ("|", 3, Infix::Plain(Operator::BitOr)),
    ("^", 4, Infix::Plain(Operator::BitXor)),
    ("&", 5, Infix::Plain(Operator::BitAnd)),
    ("==", 6, Infix::Plain(Operator::Equal)),
    ("!=", 6, Infix::Plain(Operator::NotEqual)),
    ("<<", 8, Infix::Plain(Operator::ShiftLeft)),
    (">>", 8, Infix::Plain(Operator::ShiftRight)),
    ("<=", 7, Infix::Plain(Operator::LessOrEqual)),
    (">=", 7, Infix::Plain(Operator::GreaterOrEqual)),
    ("<", 7, Infix::Plain(Operator::Less)),
    (">", 7, Infix::Plain(Operator::Greater)),
    ("+", 9, Infix::Plain(Operator::Add)),
    ("-", 9, Infix::Plain(Operator::Subtract)),
    ("*", 10, Infix::Plain(Operator::Multiply)),
    ("/", 10, Infix::Plain(Operator::Divide)),
    ("%", 10, Infix::Plain(Operator::Remainder)),
];

const FUNCTIONS: [(&str, Function, RangeInclusive<usize>); 11] = [
    ("min", Function::Min, 2..=MAX_CHARS),
    ("max", Function::Max, 2..=MAX_CHARS),
    ("ceil_div", Function::CeilDiv, 2..=2),
    ("align_up", Function::AlignUp, 2..=2),
    ("abs", Function::Abs, 1..=1),
    ("floor", Function::Floor, 1..=1),
    ("ceil", Function::Ceil, 1..=1),
    ("sqrt", Function::Sqrt, 1..=1),
    ("log2", Function::Log2, 1..=1),
    ("pow", Function::Pow, 2..=2),
    ("size_of", Function::SizeOf, 1..=1),
];

pub(super) fn term(text: &str, names: &mut Names) -> Result<Term, String> {
    if text.len() > MAX_CHARS {
        return Err(format!(
            "an expression may have {MAX_CHARS} characters at most; name its parts under [let]"
        ));
    }
    let mut parser = Parser {
        text,
        rest: text.trim(),
        names,
        depth: 0,
    };
    let term = parser.choice()?;
    match parser.rest {
        "" => Ok(term),
        rest if rest.starts_with('=') => {
            Err(parser.expected("an operator") + "; did you mean `==`?")
        }
        rest if rest.starts_with("and ") => {
            Err(parser.expected("an operator") + "; did you mean `&&`?")
        }
        rest if rest.starts_with("or ") => {
            Err(parser.expected("an operator") + "; did you mean `||`?")
        }
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    names: &'a mut Names,
    depth: usize,
}

fn choice(condition: Term, yes: Term, no: Term) -> Term {
    Term::Choice(Box::new([condition, yes, no]))
}

fn boolean(flag: bool) -> Term {
    Term::Literal(Value::Bool(flag))
}

fn truth(term: Term) -> Term {
    choice(term, boolean(true), boolean(false))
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

    fn accept(&mut self, token: &str) -> bool {
        let is_next = self.rest.starts_with(token);
        if is_next {
            self.take(token.len());
        }
        is_next
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.accept(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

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

    fn choice(&mut self) -> Result<Term, String> {
        let condition = self.binary(0)?;
        if !self.accept("?") {
            return Ok(condition);
        }
        let yes = self.nested(Self::choice)?;
        self.expect(":")?;
        Ok(choice(condition, yes, self.nested(Self::choice)?))
    }

    fn binary(&mut self, above: u8) -> Result<Term, String> {
        let mut left = self.unary()?;
        while let Some(&(token, precedence, infix)) = INFIXES
            .iter()
            .find(|(token, ..)| self.rest.starts_with(token))
            && precedence > above
        {
            self.take(token.len());
            if token == "*" && self.rest.starts_with('*') {
                return Err(format!(
                    "there is no `**` (in `{}`); did you mean `pow(a, b)` or `1 << b`?",
                    self.text
                ));
            }
            let right = self.binary(precedence)?;
            left = match infix {
                Infix::Or => choice(left, boolean(true), truth(right)),
                Infix::And => choice(left, truth(right), boolean(false)),
                Infix::Plain(operator) => {
                    self.inspect(operator, &left, &right)?;
                    Term::Binary(operator, left.into(), right.into())
                }
            };
        }
        Ok(left)
    }

    /// Catches operations that are well formed but would quietly mean something else than was meant.
    fn inspect(&mut self, operator: Operator, left: &Term, right: &Term) -> Result<(), String> {
        use Operator::*;
        if let (
            BitXor,
            Term::Literal(base @ Value::Integer(2 | 10)),
            Term::Literal(_) | Term::Name(_),
        ) = (operator, left, right)
        {
            return Err(format!(
                "`^` is exclusive or (in `{}`); did you mean `pow({base}, …)`?",
                self.text
            ));
        }
        let ((Term::Name(slot), Term::Literal(value)) | (Term::Literal(value), Term::Name(slot))) =
            (left, right)
        else {
            return Ok(());
        };
        let compares = matches!(
            operator,
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual
        );
        match (*slot, value) {
            (Slot::Axis(axis), Value::Text(text)) => {
                self.names.compared_texts.insert((axis, text.clone()));
            }
            (COMPUTE_CAPABILITY, &Value::Integer(number @ 20..)) if compares => {
                let dotted = number as f64 / 10.0;
                return Err(format!(
                    "`compute_capability` is written {dotted:.1}, not {number}; did you mean `sm_version`?"
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn unary(&mut self) -> Result<Term, String> {
        let from = |number, term: Term| {
            Term::Binary(
                Operator::Subtract,
                Term::Literal(Value::Integer(number)).into(),
                term.into(),
            )
        };
        if self.accept("-") {
            Ok(from(0, self.nested(Self::unary)?))
        } else if self.accept("+") {
            self.nested(Self::unary)
        } else if self.accept("~") {
            Ok(Term::Binary(
                Operator::BitXor,
                self.nested(Self::unary)?.into(),
                Term::Literal(Value::Integer(-1)).into(),
            ))
        } else if self.accept("!") {
            Ok(choice(
                self.nested(Self::unary)?,
                boolean(false),
                boolean(true),
            ))
        } else if self.accept("(") {
            let term = self.nested(Self::choice)?;
            self.expect(")").map(|()| term)
        } else {
            self.primary()
        }
    }

    fn primary(&mut self) -> Result<Term, String> {
        match self.rest.chars().next() {
            Some(quote @ ('\'' | '"')) => {
                let length = self.rest[1..]
                    .find(quote)
                    .ok_or_else(|| format!("a quote is not closed in `{}`", self.text))?;
                Ok(Term::Literal(
                    Value::Text(self.take(length + 2)[1..=length].into()).into_axis_value(),
                ))
            }
            Some('0'..='9' | '.') => self.number(),
            Some('a'..='z' | 'A'..='Z' | '_') => {
                let length = self
                    .rest
                    .find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                match self.take(length.unwrap_or(self.rest.len())) {
                    "true" => Ok(boolean(true)),
                    "false" => Ok(boolean(false)),
                    name if self.accept("(") => self.call(name),
                    "if" => Err(format!(
                        "write `if(condition, a, b)` or `condition ? a : b`, not `{}`",
                        self.text
                    )),
                    name => self.names.slot(name).map(Term::Name),
                }
            }
            _ => Err(self.expected("a number or a name")),
        }
    }

    fn number(&mut self) -> Result<Term, String> {
        let bytes = self.rest.as_bytes();
        let is_hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]);
        let belongs = |at: usize| match bytes[at] {
            b'+' | b'-' => !is_hexadecimal && matches!(bytes[at - 1], b'e' | b'E'),
            byte => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'),
        };
        let digits = self.take(
            (1..bytes.len())
                .find(|&at| !belongs(at))
                .unwrap_or(bytes.len()),
        );
        let is_integer = digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_');
        match Value::parse_number(digits) {
            Some(Value::Real(_)) | None if is_integer => {
                Err(format!("overflow: {digits} does not fit in 64 bits"))
            }
            Some(value) => Ok(Term::Literal(value)),
            None => Err(format!(
                "`{digits}` is not a number that fits in 64 bits (in `{}`)",
                self.text
            )),
        }
    }

    fn call(&mut self, name: &str) -> Result<Term, String> {
        let mut arguments = vec![self.nested(Self::choice)?];
        while self.accept(",") {
            arguments.push(self.nested(Self::choice)?);
        }
        self.expect(")")?;
        let given = arguments.len();
        let miscounted = |wanted: usize| {
            format!(
                "`{name}` takes {wanted} arguments, not {given} (in `{}`)",
                self.text
            )
        };
        match FUNCTIONS.into_iter().find(|(known, ..)| *known == name) {
            Some((_, function, count)) if count.contains(&given) => {
                Ok(Term::Call(function, arguments))
            }
            Some((.., count)) => Err(miscounted(*count.start())),
            None if name == "if" => arguments
                .try_into()
                .map(Term::Choice)
                .map_err(|_| miscounted(3)),
            None => Err(not_among(
                "function",
                name,
                FUNCTIONS.map(|(known, ..)| known).into_iter().chain(["if"]),
            )),
        }
    }
}
