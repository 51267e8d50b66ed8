//! The syntax tree of an expression.

use std::ops::RangeInclusive;

use strum::{EnumString, VariantNames};

use super::names::Slot;
use crate::value::Value;

#[derive(Debug)]
pub(super) enum Term {
    Literal(Value),
    Name(Slot),
    Binary {
        operator: Operator,
        left: Box<Term>,
        right: Box<Term>,
    },
    /// The parser turns `&&`, `||` and `!` into conditionals too.
    Conditional {
        condition: Box<Term>,
        if_true: Box<Term>,
        if_false: Box<Term>,
    },
    Call {
        function: Function,
        arguments: Vec<Term>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A function's name in expressions is its variant's name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Function {
    Min,
    Max,
    CeilDiv,
    AlignUp,
    Abs,
    Floor,
    Ceil,
    Sqrt,
    #[strum(serialize = "log2")]
    Log2,
    Pow,
    SizeOf,
}

impl Term {
    pub fn boolean(flag: bool) -> Self {
        Self::Literal(Value::Bool(flag))
    }

    pub fn integer(integer: i128) -> Self {
        Self::Literal(Value::Integer(integer))
    }

    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        Self::Binary {
            operator,
            left: Box::new(left),
            right: Box::new(right),
        }
    }

    pub fn conditional(condition: Self, if_true: Self, if_false: Self) -> Self {
        Self::Conditional {
            condition: Box::new(condition),
            if_true: Box::new(if_true),
            if_false: Box::new(if_false),
        }
    }

    /// Gives a term that is true where this one is not zero.
    pub fn into_boolean(self) -> Self {
        Self::conditional(self, Self::boolean(true), Self::boolean(false))
    }

    pub fn reads_index(&self) -> bool {
        self.reads(|slot| slot == Slot::Index)
    }

    /// Whether the term holds a name that `is_wanted` accepts.
    pub fn reads(&self, is_wanted: fn(Slot) -> bool) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Name(slot) => is_wanted(*slot),
            Self::Binary { left, right, .. } => left.reads(is_wanted) || right.reads(is_wanted),
            Self::Conditional {
                condition,
                if_true,
                if_false,
            } => {
                condition.reads(is_wanted) || if_true.reads(is_wanted) || if_false.reads(is_wanted)
            }
            Self::Call { arguments, .. } => {
                arguments.iter().any(|argument| argument.reads(is_wanted))
            }
        }
    }
}

impl Operator {
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal
                | Self::NotEqual
                | Self::Less
                | Self::LessOrEqual
                | Self::Greater
                | Self::GreaterOrEqual
        )
    }
}

impl Function {
    pub fn argument_counts(self) -> RangeInclusive<usize> {
        match self {
            Self::Min | Self::Max => 2..=usize::MAX,
            Self::CeilDiv | Self::AlignUp | Self::Pow => 2..=2,
            Self::Abs | Self::Floor | Self::Ceil | Self::Sqrt | Self::Log2 | Self::SizeOf => 1..=1,
        }
    }
}
