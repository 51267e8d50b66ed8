//! Reads lists of calls, and the loops around them.

use super::argument::ArgumentSpec;
use super::call::{CALL_KEYS, CallSpec, PartialCall};
use crate::document::{Fields, Node, is_same_key};
use crate::error::Result;
use crate::expression::{Expression, Names};

/// A table that describes calls has these keys besides those of one call.
pub(crate) const STEP_KEYS: &[&str] = &["calls", "repeat", "index", "swap"];
const MAX_STEPS: usize = 512;
const MAX_SWAPPED: usize = 8;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Call(Box<CallSpec>),
    Loop(LoopSpec),
}

#[derive(Clone, Debug)]
pub(crate) struct LoopSpec {
    pub repeat: Expression,
    /// The index's number in `Names::loop_indices`.
    pub index: Option<usize>,
    /// After each round, each of these names stands for the buffer that the next one stood for.
    pub swap: Vec<ArgumentSpec>,
    pub steps: Vec<Step>,
}

/// The keys of a loop that one table gives, or that it has once it has inherited from others.
#[derive(Clone, Default)]
pub(super) struct PartialLoop {
    repeat: Option<Expression>,
    index: Option<usize>,
    swap: Option<Vec<ArgumentSpec>>,
}

/// Every call among the steps, once each.
pub(crate) fn calls_in(steps: &[Step]) -> Vec<&CallSpec> {
    let mut calls = Vec::new();
    for step in steps {
        match step {
            Step::Call(call) => calls.push(&**call),
            Step::Loop(spec) => calls.extend(calls_in(&spec.steps)),
        }
    }
    calls
}

/// Declares the indices of the loops in `table` and below it. That comes first, since the arguments at the top of
/// a file may use the index of a loop further down.
pub(super) fn declare_loop_indices(table: Node<'_>, names: &mut Names) -> Result<()> {
    for entry in table.entries_up_to(usize::MAX).unwrap_or_default() {
        let mut below = Vec::new();
        if is_same_key(entry.key, "index") {
            let name = entry.name()?;
            if !names.loop_indices.contains(&name) {
                names
                    .check_new_name(&name)
                    .map_err(|message| entry.error(message))?;
                names.loop_indices.push(name);
            }
        } else if is_same_key(entry.key, "variants") {
            below = entry.entries_up_to(usize::MAX)?;
        } else if ["calls", "setup", "check"]
            .iter()
            .any(|key| is_same_key(entry.key, key))
        {
            below = entry.items();
        }
        for child in below {
            declare_loop_indices(child, names)?;
        }
    }
    Ok(())
}

/// Gives the steps in the list `calls` if there is one, and otherwise the one call that `table` describes.
pub(super) fn read_body(
    call: PartialCall,
    table: Node<'_>,
    calls: Option<Node<'_>>,
    names: &mut Names,
) -> Result<Vec<Step>> {
    match calls {
        Some(list) if list.items().is_empty() => Err(list.error("`calls` is empty")),
        Some(list) => read_steps(&call, list, names),
        None => Ok(vec![Step::Call(Box::new(call.complete(table)?))]),
    }
}

/// Reads a list of calls and loops, each of which inherits from `parent`.
pub(super) fn read_steps(
    parent: &PartialCall,
    list: Node<'_>,
    names: &mut Names,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for table in list.items_up_to(MAX_STEPS)? {
        let fields = table.fields(&[CALL_KEYS, STEP_KEYS])?;
        let call = PartialCall::read(&fields, names)?.inheriting_from(parent);
        let body = read_body(call, table, fields.get("calls"), names)?;
        steps.extend(PartialLoop::read(&fields, names)?.around(body, table)?);
    }
    Ok(steps)
}

impl PartialLoop {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let index_name = fields.optional("index", Node::name)?;
        Ok(Self {
            repeat: Expression::read_optional(fields, "repeat", names)?,
            index: index_name
                .and_then(|name| names.loop_indices.iter().position(|known| *known == name)),
            swap: fields.optional("swap", |list| read_swap(list, names))?,
        })
    }

    pub fn inheriting_from(self, parent: &Self) -> Self {
        let parent = parent.clone();
        Self {
            repeat: self.repeat.or(parent.repeat),
            index: self.index.or(parent.index),
            swap: self.swap.or(parent.swap),
        }
    }

    /// Puts the loop, if there is one, around `steps`. An error is reported at `table`.
    pub fn around(self, steps: Vec<Step>, table: Node<'_>) -> Result<Vec<Step>> {
        match self.repeat {
            Some(repeat) => Ok(vec![Step::Loop(LoopSpec {
                repeat,
                index: self.index,
                swap: self.swap.unwrap_or_default(),
                steps,
            })]),
            None if self.index.is_some() || self.swap.is_some() => {
                Err(table.error("`index` and `swap` have no meaning without `repeat`"))
            }
            None => Ok(steps),
        }
    }
}

/// An empty list takes back an inherited one.
fn read_swap(list: Node<'_>, names: &mut Names) -> Result<Vec<ArgumentSpec>> {
    let mut swapped = Vec::new();
    for item in list.items_up_to(MAX_SWAPPED)? {
        item.text()?;
        swapped.push(ArgumentSpec::read(item, names)?);
    }
    if swapped.len() == 1 {
        return Err(list.must_be("two or more names of buffers"));
    }
    Ok(swapped)
}
