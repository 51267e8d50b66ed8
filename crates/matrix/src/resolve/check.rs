//! A cell's check: which buffers are held against what.

use std::collections::BTreeSet;

use warpfleet_model::{Call, Check, Expected, Tolerance};

use super::Resolver;
use crate::benchmark::CheckSpec;
use crate::error::Result;
use crate::expression::Expression;

fn buffers_of(calls: &[Call]) -> BTreeSet<usize> {
    let arguments = calls.iter().flat_map(|call| &call.arguments);
    arguments
        .flat_map(|argument| &argument.pointers)
        .map(|pointer| pointer.buffer)
        .collect()
}

impl<'a> Resolver<'a> {
    pub(super) fn check(&mut self, spec: &'a CheckSpec) -> Result<Check> {
        let reference = self.calls(&spec.reference)?;
        let timed = buffers_of(&self.launch.timed);
        let output = |name: &str| match self.buffer_named(name)? {
            index if timed.contains(&index) => Ok(index),
            _ => Err(format!(
                "no timed call gets `{name}`, so checking it would verify nothing"
            )),
        };
        let mut expected = Vec::new();
        for (name, path) in &spec.expected {
            let index = output(name).map_err(|message| path.at.error(message))?;
            let buffer = &self.launch.buffers[index];
            expected.push(Expected {
                buffer: index,
                data: self
                    .data_file(path, buffer.element, Some(buffer.length))?
                    .blob,
            });
        }
        let named = spec
            .outputs
            .iter()
            .map(|(name, at)| output(name).map_err(|message| at.error(message)));
        let mut outputs = named.collect::<Result<Vec<_>>>()?;
        if outputs.is_empty() {
            outputs.extend(buffers_of(&reference).intersection(&timed));
        }
        if outputs.is_empty() && !reference.is_empty() {
            return Err(spec
                .at
                .error("the reference and the timed calls have no buffer in common"));
        }
        let tolerance = |tolerance: &Option<Expression>| match tolerance {
            Some(tolerance) if tolerance.real(self.scope)? < 0.0 => {
                Err(tolerance.error("a negative tolerance"))
            }
            Some(tolerance) => tolerance.real(self.scope),
            None => Ok(0.0),
        };
        let tolerance = Tolerance {
            absolute: tolerance(&spec.absolute)?,
            relative: tolerance(&spec.relative)?,
        };
        Ok(Check {
            reference,
            outputs,
            expected,
            tolerance,
        })
    }
}
