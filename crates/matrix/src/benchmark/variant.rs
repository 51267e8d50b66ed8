//! Reads a benchmark's variants. Each is one way to do the benchmark's work, with all of the calls that it takes.

use super::argument::ArgumentSpec;
use super::call::{CALL_KEYS, CallSpec, PartialCall};
use super::check::CheckSpec;
use super::steps::{PartialLoop, STEP_KEYS, Step, calls_in, read_body, read_steps};
use crate::document::{Fields, Node};
use crate::error::Result;
use crate::expression::{Expression, Names};
use crate::value::Value;

/// A variant has these keys besides those of a call and of a loop.
pub(crate) const VARIANT_KEYS: &[&str] = &["setup", "bytes", "operations"];

#[derive(Debug)]
pub(crate) struct Variant {
    /// The name is normalized like an axis value, so that it can be compared with the value of the axis
    /// `variant`.
    pub name: String,
    /// The arguments that a bare name can stand for. A later one hides an earlier one of the same name.
    pub described_arguments: Vec<ArgumentSpec>,
    pub setup: Vec<Step>,
    pub timed: Vec<Step>,
    pub check: Option<CheckSpec>,
    pub bytes: Option<Expression>,
    pub operations: Option<Expression>,
}

impl Variant {
    /// The timed, setup and reference calls.
    pub fn calls(&self) -> impl Iterator<Item = &CallSpec> {
        let reference = self
            .check
            .iter()
            .flat_map(|check| calls_in(&check.reference));
        calls_in(&self.timed)
            .into_iter()
            .chain(calls_in(&self.setup))
            .chain(reference)
    }

    /// Without any `tables` under `[variants]`, the file itself is the only variant.
    pub fn read_all(
        file: &Fields<'_>,
        tables: &[Node<'_>],
        names: &mut Names,
    ) -> Result<Vec<Self>> {
        let file_call = PartialCall::read(file, names)?;
        if tables.is_empty() {
            return Ok(vec![Self::read(file, file, &file_call, names)?]);
        }

        let mut variants = Vec::new();
        for table in tables {
            let own = table.fields(&[CALL_KEYS, STEP_KEYS, VARIANT_KEYS])?;
            variants.push(Self::read(&own, file, &file_call, names)?);
        }
        Ok(variants)
    }

    fn read<'a>(
        own: &Fields<'a>,
        file: &Fields<'a>,
        file_call: &PartialCall,
        names: &mut Names,
    ) -> Result<Self> {
        let own_call = PartialCall::read(own, names)?;
        let described_arguments = file_call
            .described_arguments()
            .chain(own_call.described_arguments())
            .cloned()
            .collect();
        let call = own_call.inheriting_from(file_call);
        let file_loop = PartialLoop::read(file, names)?;
        let own_loop = PartialLoop::read(own, names)?.inheriting_from(&file_loop);

        let setup = match own.get("setup").or(file.get("setup")) {
            Some(list) => read_steps(&call, list, names)?,
            None => Vec::new(),
        };

        let mut check = None;
        if let Some(table) = file.get("check") {
            // The reference prefers the file's keys to the variant's, so that all variants are checked
            // against the same call.
            let defaults = PartialCall::default()
                .inheriting_from(file_call)
                .inheriting_from(&call);
            let default_loop = file_loop.inheriting_from(&own_loop);
            check = Some(CheckSpec::read(table, &defaults, &default_loop, names)?);
        }

        // A variant that names a kernel of its own calls that kernel in place of the file's `calls`.
        let mut timed_list = own.get("calls");
        if timed_list.is_none() && !own.has("kernel") {
            timed_list = file.get("calls");
        }
        let timed = own_loop.around(read_body(call, own.table, timed_list, names)?, own.table)?;

        Ok(Self {
            name: Value::parse(own.table.key).to_string(),
            described_arguments,
            setup,
            timed,
            check,
            bytes: read_inherited("bytes", own, file, names)?,
            operations: read_inherited("operations", own, file, names)?,
        })
    }
}

fn read_inherited(
    key: &str,
    own: &Fields<'_>,
    file: &Fields<'_>,
    names: &mut Names,
) -> Result<Option<Expression>> {
    if own.has(key) {
        Expression::read_optional(own, key, names)
    } else {
        Expression::read_optional(file, key, names)
    }
}
