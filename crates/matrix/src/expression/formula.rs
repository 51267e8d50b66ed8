//! An expression of the element's index, translated for the back ends' fill programs.

use warpfleet_model::{ElementType, Formula, Operation as Op};

use super::evaluate::{self, Fault};
use super::{Expression, Function, Operator, Scope, Term};
use crate::error::Result;
use crate::value::Value;

impl Expression {
    /// The expression's value for one element, under the strict rules that the back ends cannot afford.
    pub fn at_index(&self, scope: &Scope<'_>, index: u64) -> Result<Value> {
        let mut scope = scope.clone();
        scope.index = index;
        self.evaluate(&scope).map_err(|mut error| {
            error.message += &format!(" at i = {index}");
            error
        })
    }

    pub fn to_formula(&self, scope: &Scope<'_>, element: ElementType) -> Result<Formula> {
        let code = translate(&self.root, scope).map_err(|fault| fault.within(self))?;
        Formula::new(code.as_kind(element.is_float()).words).ok_or_else(|| self.error(TOO_LONG))
    }
}

const TOO_LONG: &str = "too many operations for a fill";

#[derive(Clone)]
struct Code {
    words: Vec<u64>,
    is_float: bool,
}

impl Code {
    fn integer(value: i128) -> Self {
        Self {
            words: vec![Op::Constant as u64, value as u64],
            is_float: false,
        }
    }

    fn apply(operation: Op, operands: &[&Self], is_float: bool) -> Self {
        let words = operands
            .iter()
            .flat_map(|operand| &operand.words)
            .copied()
            .chain([operation as u64]);
        // Anything longer is refused in the end, so there is no need to let it grow.
        Self {
            words: words.take(Formula::MAX_WORDS + 1).collect(),
            is_float,
        }
    }

    fn as_kind(&self, is_float: bool) -> Self {
        match (self.is_float, is_float) {
            (false, true) => Self::apply(Op::ToFloat, &[self], true),
            (true, false) => Self::apply(Op::ToInteger, &[self], false),
            _ => self.clone(),
        }
    }

    fn binary(&self, operator: Operator, other: &Self) -> Self {
        use Operator::*;
        let (on_integers, on_floats) = match operator {
            NotEqual => return self.binary(Equal, other).negated(),
            Greater => return other.binary(Less, self),
            LessOrEqual => return other.binary(Less, self).negated(),
            GreaterOrEqual => return self.binary(Less, other).negated(),
            Add => (Op::Add, Some(Op::FloatAdd)),
            Subtract => (Op::Subtract, Some(Op::FloatSubtract)),
            Multiply => (Op::Multiply, Some(Op::FloatMultiply)),
            Divide => (Op::Divide, Some(Op::FloatDivide)),
            Equal => (Op::Equal, Some(Op::FloatEqual)),
            Less => (Op::Less, Some(Op::FloatLess)),
            Remainder => (Op::Remainder, None),
            ShiftLeft => (Op::ShiftLeft, None),
            ShiftRight => (Op::ShiftRight, None),
            BitAnd => (Op::And, None),
            BitOr => (Op::Or, None),
            BitXor => (Op::Xor, None),
        };
        let on_floats = on_floats.filter(|_| self.is_float || other.is_float);
        let is_float = on_floats.is_some();
        let operands = [&self.as_kind(is_float), &other.as_kind(is_float)];
        Self::apply(
            on_floats.unwrap_or(on_integers),
            &operands,
            is_float && !matches!(operator, Equal | Less),
        )
    }

    fn negated(&self) -> Self {
        self.binary(Operator::Equal, &Self::integer(0))
    }

    fn select(&self, yes: &Self, no: &Self) -> Self {
        let is_float = yes.is_float || no.is_float;
        let condition = if self.is_float {
            self.negated().negated()
        } else {
            self.clone()
        };
        Self::apply(
            Op::Select,
            &[&condition, &yes.as_kind(is_float), &no.as_kind(is_float)],
            is_float,
        )
    }
}

fn translate(term: &Term, scope: &Scope<'_>) -> Result<Code, Fault> {
    match term {
        _ if !term.reads_index() => Ok(match evaluate::value(term, scope)? {
            Value::Real(value) => Code {
                words: vec![Op::Constant as u64, value.to_bits()],
                is_float: true,
            },
            value => Code::integer(value.to_integer()?),
        }),
        Term::Literal(_) | Term::Name(_) => Ok(Code::apply(Op::Index, &[], false)),
        Term::Binary(operator, left, right) => {
            Ok(translate(left, scope)?.binary(*operator, &translate(right, scope)?))
        }
        Term::Choice(terms) if !terms[0].reads_index() => translate(
            &terms[if evaluate::value(&terms[0], scope)?.is_true()? {
                1
            } else {
                2
            }],
            scope,
        ),
        Term::Choice(terms) => Ok(translate(&terms[0], scope)?
            .select(&translate(&terms[1], scope)?, &translate(&terms[2], scope)?)),
        Term::Call(function, terms) => {
            let arguments = terms
                .iter()
                .map(|term| translate(term, scope))
                .collect::<Result<Vec<_>, _>>()?;
            let (first, zero) = (&arguments[0], Code::integer(0));
            let extreme = |wins| {
                arguments[1..].iter().fold(first.clone(), |best, next| {
                    next.binary(wins, &best).select(next, &best)
                })
            };
            match function {
                Function::Min => Ok(extreme(Operator::Less)),
                Function::Max => Ok(extreme(Operator::Greater)),
                Function::Abs => Ok(first
                    .binary(Operator::Less, &zero)
                    .select(&zero.binary(Operator::Subtract, first), first)),
                Function::Floor => {
                    Ok(Code::apply(Op::FloatFloor, &[&first.as_kind(true)], true).as_kind(false))
                }
                Function::Sqrt => Ok(Code::apply(Op::FloatSqrt, &[&first.as_kind(true)], true)),
                _ => Err(Fault::Here(
                    "a function of `i` other than min, max, abs, floor, sqrt and if".into(),
                )),
            }
        }
    }
}
