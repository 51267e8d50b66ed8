//! Unrolls lists of calls and loops into plain calls.

use std::collections::BTreeMap;

use warpfleet_model::Call;

use super::Resolver;
use super::pointer::Address;
use crate::benchmark::{CallSpec, LoopSpec, Step, calls_in};
use crate::error::{Error, Result};

/// A sample's calls are all queued before the first starts, and the driver's queue holds about a thousand.
const MAX_CALLS: usize = 512;

#[derive(Default)]
struct Unrolled {
    calls: Vec<Call>,
    /// For each buffer that a loop has swapped, the buffer that its name stands for by now.
    swapped: BTreeMap<usize, usize>,
}

impl Unrolled {
    fn current(&self, buffer: usize) -> usize {
        self.swapped.get(&buffer).copied().unwrap_or(buffer)
    }

    fn push(&mut self, mut call: Call) {
        for argument in &mut call.arguments {
            for pointer in &mut argument.relocations.pointers {
                pointer.buffer = self.current(pointer.buffer);
            }
            for map in &mut argument.relocations.tensor_maps {
                map.buffer = self.current(map.buffer);
            }
        }
        self.calls.push(call);
    }

    fn rotate(&mut self, buffers: &[usize]) {
        let next_ones = buffers.iter().cycle().skip(1).take(buffers.len());
        let next_ones = Vec::from_iter(next_ones.map(|&buffer| self.current(buffer)));
        self.swapped.extend(buffers.iter().copied().zip(next_ones));
    }
}

fn too_many_calls(last: &CallSpec) -> Error {
    last.kernel.at.error(format!(
        "with its loops unrolled, a list may have {MAX_CALLS} calls at most"
    ))
}

impl<'a> Resolver<'a> {
    pub(super) fn calls(&mut self, steps: &'a [Step]) -> Result<Vec<Call>> {
        let mut unrolled = Unrolled::default();
        self.unroll(steps, &mut unrolled)?;
        Ok(unrolled.calls)
    }

    fn unroll(&mut self, steps: &'a [Step], unrolled: &mut Unrolled) -> Result<()> {
        for step in steps {
            match step {
                Step::Call(spec) if unrolled.calls.len() == MAX_CALLS => {
                    return Err(too_many_calls(spec));
                }
                Step::Call(spec) => unrolled.push(self.call(spec)?),
                Step::Loop(spec) => self.unroll_loop(spec, unrolled)?,
            }
        }
        Ok(())
    }

    /// A loop has at least one round, so `MAX_CALLS` bounds the work for nested loops too.
    fn unroll_loop(&mut self, spec: &'a LoopSpec, unrolled: &mut Unrolled) -> Result<()> {
        let swapped_buffers = self.swapped_buffers(spec)?;
        self.for_each_round(spec, |resolver| {
            resolver.unroll(&spec.steps, unrolled)?;
            unrolled.rotate(&swapped_buffers);
            Ok(())
        })
    }

    fn for_each_round(
        &mut self,
        spec: &LoopSpec,
        mut run_round: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let rounds = spec
            .repeat
            .integer_in(&self.call_scope, "`repeat`", 1..=MAX_CALLS as u64)?;
        let outer_scope = self.call_scope.clone();
        for round in 0..rounds {
            if let Some(index) = spec.index {
                self.call_scope = outer_scope.with_loop_index(index, round);
            }
            run_round(self)?;
        }
        self.call_scope = outer_scope;
        Ok(())
    }

    /// Visits the calls in their order. A loop with a Triton kernel is visited once for each round, since each round's
    /// arguments may need other code. `count` is the number of calls that the list has had so far.
    pub(super) fn visit_calls(
        &mut self,
        steps: &'a [Step],
        count: &mut usize,
        visit: &mut impl FnMut(&mut Self, &'a CallSpec) -> Result<()>,
    ) -> Result<()> {
        for step in steps {
            match step {
                Step::Call(spec) if *count == MAX_CALLS => return Err(too_many_calls(spec)),
                Step::Call(spec) => {
                    *count += 1;
                    visit(self, spec)?;
                }
                Step::Loop(spec)
                    if calls_in(&spec.steps)
                        .into_iter()
                        .any(CallSpec::may_be_triton) =>
                {
                    self.for_each_round(spec, |resolver| {
                        resolver.visit_calls(&spec.steps, count, visit)
                    })?;
                }
                Step::Loop(spec) => self.visit_calls(&spec.steps, count, visit)?,
            }
        }
        Ok(())
    }

    /// A swap changes only the calls' arguments, so a kernel that follows a buffer's pointers would not see it.
    pub(super) fn forbid_swaps_behind_pointers(&self) -> Result<()> {
        for holder in &self.launch.buffers {
            if let Some(named) = holder
                .relocations
                .buffers()
                .find_map(|target| self.swapped.get(&target))
            {
                return Err(named.at.error(format!("`{}` cannot be swapped, since `{}` points to it; swap two such holders in its place", named.name, holder.name)));
            }
        }
        Ok(())
    }

    fn swapped_buffers(&mut self, spec: &'a LoopSpec) -> Result<Vec<usize>> {
        let mut addresses: Vec<Address> = Vec::new();
        for named in &spec.swap {
            let address = self.address_in_buffer(named, None)?;
            if addresses.iter().any(|other| other.buffer == address.buffer) {
                return Err(named.at.error(format!(
                    "`swap` needs separate buffers, and `{}` lies in an earlier one",
                    named.name
                )));
            }
            if let Some(first) = addresses.first() {
                let buffers = &self.launch.buffers;
                if buffers[first.buffer].bytes() != buffers[address.buffer].bytes()
                    || first.offset_bytes != address.offset_bytes
                {
                    return Err(named.at.error(format!(
                        "`{}` and `{}` differ in size or offset, so they cannot be swapped",
                        spec.swap[0].name, named.name
                    )));
                }
            }
            self.swapped.insert(address.buffer, named);
            addresses.push(address);
        }
        Ok(addresses.iter().map(|address| address.buffer).collect())
    }
}
