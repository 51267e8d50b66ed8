//! Expressions over a cell's axes and its device. docs/files.md has the grammar.

mod evaluate;
mod formula;
mod names;
mod parse;
mod template;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) use names::{Names, Scope};
pub(crate) use template::Template;

use crate::document::Node;
use crate::error::{Error, Location, Result};
use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Expression {
    root: Arc<Term>,
    text: Arc<str>,
    pub at: Location,
}

#[derive(Debug)]
enum Term {
    Literal(Value),
    Name(names::Slot),
    Binary(Operator, Box<Term>, Box<Term>),
    /// Also `&&`, `||` and `!`, which are choices too.
    Choice(Box<[Term; 3]>),
    Call(Function, Vec<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Min,
    Max,
    CeilDiv,
    AlignUp,
    Abs,
    Floor,
    Ceil,
    Sqrt,
    Log2,
    Pow,
    SizeOf,
}

impl Expression {
    /// A number stands for itself.
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        match node.value().map_err(|error| {
            if node.is_list() {
                node.must_be("a number or an expression")
            } else {
                error
            }
        })? {
            Value::Text(text) => Self::parse(&text, node.at(), names),
            value => Ok(Self {
                text: value.to_string().into(),
                root: Term::Literal(value).into(),
                at: node.at(),
            }),
        }
    }

    pub fn parse(text: &str, at: Location, names: &mut Names) -> Result<Self> {
        let root = parse::term(text, names).map_err(|message| at.error(message))?;
        Ok(Self {
            root: root.into(),
            text: text.trim().into(),
            at,
        })
    }

    pub fn error(&self, cause: impl AsRef<str>) -> Error {
        self.at
            .error(format!("{} in `{}`", cause.as_ref(), self.text))
    }

    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value> {
        evaluate::value(&self.root, scope).map_err(|fault| fault.within(self))
    }

    pub fn is_true(&self, scope: &Scope<'_>) -> Result<bool> {
        self.evaluate(scope)?
            .is_true()
            .map_err(|cause| self.error(cause))
    }

    pub fn real(&self, scope: &Scope<'_>) -> Result<f64> {
        self.evaluate(scope)?
            .to_real()
            .map_err(|cause| self.error(cause))
    }

    pub fn whole<T: Copy + Into<i128> + TryFrom<i128>>(
        &self,
        scope: &Scope<'_>,
        what: &str,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let value = self
            .evaluate(scope)?
            .to_integer()
            .map_err(|cause| self.error(cause))?;
        let (least, most) = ((*range.start()).into(), (*range.end()).into());
        T::try_from(value)
            .ok()
            .filter(|_| (least..=most).contains(&value))
            .ok_or_else(|| {
                let overflow = if value > most { "overflow: " } else { "" };
                self.at.error(format!(
                    "{overflow}{what} must be from {least} to {most}, but `{}` is {value}",
                    self.text
                ))
            })
    }

    pub fn reads_index(&self) -> bool {
        self.root.reads_index()
    }

    pub fn reads_any_name(&self) -> bool {
        self.root.reads(|_| true)
    }

    pub fn reads_device(&self) -> bool {
        self.root
            .reads(|slot| matches!(slot, names::Slot::Device(_)))
    }
}

impl Term {
    fn reads_index(&self) -> bool {
        self.reads(|slot| slot == names::Slot::Index)
    }

    fn reads(&self, is_wanted: fn(names::Slot) -> bool) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Name(slot) => is_wanted(*slot),
            Self::Binary(_, left, right) => left.reads(is_wanted) || right.reads(is_wanted),
            Self::Choice(terms) => terms.iter().any(|term| term.reads(is_wanted)),
            Self::Call(_, terms) => terms.iter().any(|term| term.reads(is_wanted)),
        }
    }
}
