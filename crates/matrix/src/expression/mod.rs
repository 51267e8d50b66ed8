//! Expressions over a cell's axes and its device. docs/files.md has the grammar.

mod evaluate;
mod formula;
mod names;
mod parse;
mod scope;
mod template;
mod term;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use self::names::Slot;
pub use self::names::is_free_name;
pub(crate) use self::names::{Names, is_name_character};
pub(crate) use self::scope::Scope;
pub(crate) use self::template::{Template, for_each_placeholder};
use self::term::Term;
use crate::document::{Fields, Node};
use crate::error::{Error, Location, Result};
use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Expression {
    root: Arc<Term>,
    /// The expression as it was written, for messages.
    text: Arc<str>,
    pub at: Location,
}

impl Expression {
    /// Text is parsed, and a number or a boolean stands for itself.
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        if node.is_list() {
            return Err(node.must_be("a number or an expression"));
        }
        match node.value()? {
            Value::Text(text) => Self::parse(&text, node.at(), names),
            value => Ok(Self {
                text: value.to_string().into(),
                root: Arc::new(Term::Literal(value)),
                at: node.at(),
            }),
        }
    }

    /// Reads a value for a kernel, which unlike a size may be `inf`, `-inf` or `nan`.
    pub fn read_element(node: Node<'_>, names: &mut Names) -> Result<Self> {
        names.has_non_finite = true;
        let expression = match node.non_finite() {
            Some(spelling) => Self::parse(spelling, node.at(), names),
            None => Self::read(node, names),
        };
        names.has_non_finite = false;
        expression
    }

    pub fn read_optional(
        fields: &Fields<'_>,
        key: &str,
        names: &mut Names,
    ) -> Result<Option<Self>> {
        fields.optional(key, |node| Self::read(node, names))
    }

    fn parse(text: &str, at: Location, names: &mut Names) -> Result<Self> {
        let root = parse::parse(text, names).map_err(|message| at.error(message))?;
        Ok(Self {
            root: Arc::new(root),
            text: text.trim().into(),
            at,
        })
    }

    /// An error that quotes the expression after its cause, as in "overflow in `n << 62`".
    pub fn error(&self, cause: impl AsRef<str>) -> Error {
        self.at
            .error(format!("{} in `{}`", cause.as_ref(), self.text))
    }

    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value> {
        evaluate::evaluate(&self.root, scope).map_err(|fault| fault.into_error(self))
    }

    /// Evaluates a fill for one element, with the checks that the back ends cannot afford.
    pub fn evaluate_at_index(&self, scope: &Scope<'_>, index: u64) -> Result<Value> {
        self.evaluate(&scope.with_index(index))
            .map_err(|mut error| {
                error.message += &format!(" at i = {index}");
                error
            })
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

    /// `what` names the value in the message for a negative one.
    pub fn non_negative(&self, scope: &Scope<'_>, what: &str) -> Result<f64> {
        let value = self.real(scope)?;
        if value < 0.0 {
            return Err(self.error(format!("a negative {what}")));
        }
        Ok(value)
    }

    /// Evaluates to a whole number in `range`. `what` names the value in the message for any other.
    pub fn integer_in<T>(
        &self,
        scope: &Scope<'_>,
        what: &str,
        range: RangeInclusive<T>,
    ) -> Result<T>
    where
        T: Copy + Into<i128> + TryFrom<i128>,
    {
        let value = self
            .evaluate(scope)?
            .to_integer()
            .map_err(|cause| self.error(cause))?;
        let min: i128 = (*range.start()).into();
        let max: i128 = (*range.end()).into();
        if (min..=max).contains(&value)
            && let Ok(value) = T::try_from(value)
        {
            return Ok(value);
        }

        let prefix = if value > max { "overflow: " } else { "" };
        Err(self.at.error(format!(
            "{prefix}{what} must be from {min} to {max}, but `{}` is {value}",
            self.text
        )))
    }

    pub fn reads_index(&self) -> bool {
        self.root.reads_index()
    }

    pub fn reads_any_name(&self) -> bool {
        self.root.reads(|_| true)
    }

    pub fn reads_device(&self) -> bool {
        self.root.reads(|slot| matches!(slot, Slot::Device(_)))
    }
}
