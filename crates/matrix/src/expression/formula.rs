//! Compiles an expression of the element's index into the postfix program that the back ends fill buffers with.

use warpfleet_model::{ElementType, Formula, Operation};

use super::evaluate::{Fault, evaluate};
use super::term::{Function, Operator, Term};
use super::{Expression, Scope};
use crate::error::Result;
use crate::value::Value;

impl Expression {
    pub fn to_formula(&self, scope: &Scope<'_>, element: ElementType) -> Result<Formula> {
        let code = compile(&self.root, scope).map_err(|fault| fault.into_error(self))?;
        let kind = if element.is_float() {
            Kind::Float
        } else {
            Kind::Integer
        };
        Formula::new(code.converted_to(kind).words)
            .ok_or_else(|| self.error("too many operations for a fill"))
    }
}

fn compile(term: &Term, scope: &Scope<'_>) -> Result<Code, Fault> {
    // What does not depend on the index is the same for every element, so it is folded into a constant.
    if !term.reads_index() {
        return Ok(match evaluate(term, scope)? {
            Value::Real(real) => Code::constant(real.to_bits(), Kind::Float),
            value => Code::constant(value.to_integer()? as u64, Kind::Integer),
        });
    }

    match term {
        // The only leaf that reads the index is `i` itself.
        Term::Literal(_) | Term::Name(_) => Ok(Code::apply(Operation::Index, &[], Kind::Integer)),
        Term::Binary {
            operator,
            left,
            right,
        } => {
            let left = compile(left, scope)?;
            let right = compile(right, scope)?;
            Ok(left.binary(*operator, &right))
        }
        Term::Conditional {
            condition,
            if_true,
            if_false,
        } => {
            if condition.reads_index() {
                let condition = compile(condition, scope)?;
                Ok(condition.select(&compile(if_true, scope)?, &compile(if_false, scope)?))
            } else if evaluate(condition, scope)?.is_true()? {
                compile(if_true, scope)
            } else {
                compile(if_false, scope)
            }
        }
        Term::Call {
            function,
            arguments,
        } => {
            let mut codes = Vec::new();
            for argument in arguments {
                codes.push(compile(argument, scope)?);
            }
            compile_call(*function, &codes)
        }
    }
}

/// The parser has checked that there are as many arguments as the function takes.
fn compile_call(function: Function, arguments: &[Code]) -> Result<Code, Fault> {
    let first = &arguments[0];
    match function {
        Function::Min => Ok(extreme(arguments, Operator::Less)),
        Function::Max => Ok(extreme(arguments, Operator::Greater)),
        Function::Abs => {
            let is_negative = first.binary(Operator::Less, &Code::zero());
            let negated = Code::zero().binary(Operator::Subtract, first);
            Ok(is_negative.select(&negated, first))
        }
        Function::Floor => Ok(first
            .float_function(Operation::FloatFloor)
            .converted_to(Kind::Integer)),
        Function::Sqrt => Ok(first.float_function(Operation::FloatSqrt)),
        _ => Err(Fault::InExpression(
            "a function of `i` other than min, max, abs, floor, sqrt and if".into(),
        )),
    }
}

/// Selects the argument that beats all others under `comparison`.
fn extreme(arguments: &[Code], comparison: Operator) -> Code {
    let mut best = arguments[0].clone();
    for argument in &arguments[1..] {
        best = argument.binary(comparison, &best).select(argument, &best);
    }
    best
}

/// The type of a value on the program's stack.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Float,
}

/// A piece of a program that leaves one value on the stack.
#[derive(Clone)]
struct Code {
    words: Vec<u64>,
    kind: Kind,
}

impl Code {
    fn constant(bits: u64, kind: Kind) -> Self {
        Self {
            words: vec![Operation::Constant as u64, bits],
            kind,
        }
    }

    fn zero() -> Self {
        Self::constant(0, Kind::Integer)
    }

    fn apply(operation: Operation, operands: &[&Self], result_kind: Kind) -> Self {
        let mut words = Vec::new();
        for operand in operands {
            words.extend(&operand.words);
        }
        words.push(operation as u64);

        // Nested calls can double the length at each level. A longer program is refused in the end anyway.
        words.truncate(Formula::MAX_WORDS + 1);
        Self {
            words,
            kind: result_kind,
        }
    }

    fn converted_to(&self, kind: Kind) -> Self {
        match (self.kind, kind) {
            (Kind::Integer, Kind::Float) => Self::apply(Operation::ToFloat, &[self], kind),
            (Kind::Float, Kind::Integer) => Self::apply(Operation::ToInteger, &[self], kind),
            _ => self.clone(),
        }
    }

    /// As in C, an integer becomes a float when it meets one.
    fn common_kind(&self, other: &Self) -> Kind {
        if self.kind == Kind::Float {
            Kind::Float
        } else {
            other.kind
        }
    }

    fn float_function(&self, operation: Operation) -> Self {
        Self::apply(operation, &[&self.converted_to(Kind::Float)], Kind::Float)
    }

    fn binary(&self, operator: Operator, right: &Self) -> Self {
        use Operator::*;

        let has_float = self.common_kind(right) == Kind::Float;
        let (operation, operand_kind) = match operator {
            // The programs have only `==` and `<`, so the other comparisons are made from those.
            NotEqual => return self.binary(Equal, right).logical_not(),
            Greater => return right.binary(Less, self),
            LessOrEqual => return right.binary(Less, self).logical_not(),
            GreaterOrEqual => return self.binary(Less, right).logical_not(),

            Add if has_float => (Operation::FloatAdd, Kind::Float),
            Subtract if has_float => (Operation::FloatSubtract, Kind::Float),
            Multiply if has_float => (Operation::FloatMultiply, Kind::Float),
            Divide if has_float => (Operation::FloatDivide, Kind::Float),
            Equal if has_float => (Operation::FloatEqual, Kind::Float),
            Less if has_float => (Operation::FloatLess, Kind::Float),

            Add => (Operation::Add, Kind::Integer),
            Subtract => (Operation::Subtract, Kind::Integer),
            Multiply => (Operation::Multiply, Kind::Integer),
            Divide => (Operation::Divide, Kind::Integer),
            Equal => (Operation::Equal, Kind::Integer),
            Less => (Operation::Less, Kind::Integer),
            Remainder => (Operation::Remainder, Kind::Integer),
            ShiftLeft => (Operation::ShiftLeft, Kind::Integer),
            ShiftRight => (Operation::ShiftRight, Kind::Integer),
            BitAnd => (Operation::And, Kind::Integer),
            BitOr => (Operation::Or, Kind::Integer),
            BitXor => (Operation::Xor, Kind::Integer),
        };

        let result_kind = if operator.is_comparison() {
            Kind::Integer
        } else {
            operand_kind
        };
        let left = self.converted_to(operand_kind);
        let right = right.converted_to(operand_kind);
        Self::apply(operation, &[&left, &right], result_kind)
    }

    fn logical_not(&self) -> Self {
        self.binary(Operator::Equal, &Self::zero())
    }

    /// Uses this code as a condition.
    fn select(&self, if_true: &Self, if_false: &Self) -> Self {
        let condition = match self.kind {
            Kind::Integer => self.clone(),
            Kind::Float => self.binary(Operator::NotEqual, &Self::zero()),
        };
        let kind = if_true.common_kind(if_false);
        let if_true = if_true.converted_to(kind);
        let if_false = if_false.converted_to(kind);
        Self::apply(Operation::Select, &[&condition, &if_true, &if_false], kind)
    }
}
