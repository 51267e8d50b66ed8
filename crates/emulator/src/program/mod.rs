//! A kernel made ready to execute: calls inlined, blocks ordered, registers allocated, machine costs attached.
//!
//! A program depends on neither the launch nor the profile, so it is built once for each kernel.

mod alignment;
mod allocation;
mod assembler;
mod branches;
mod cost;
mod counted_loops;
mod flow;
mod forwarding;
mod influence;
mod op;
mod uniformity;
mod unrolling;

use warpfleet_model::{ComputeCapability, Reason, ReasonCode};
use warpfleet_ptx::{Function, Module, Variable};

pub use cost::{Cost, Pipe, Saving};
pub use counted_loops::CountedLoop;
pub use op::*;
pub use unrolling::UNROLLED;

use crate::decode::{self, Draft};

pub struct Program {
    pub ops: Vec<Op>,
    /// For each operation that starts an unrolled loop, the edge back to it and how the loop counts.
    pub unrolled_at: Vec<Option<(Edge, CountedLoop)>>,
    /// The first slots, which all warps share.
    pub constants: Vec<Constant>,
    /// The slots after the constants, set when a warp starts.
    pub specials: Vec<Special>,
    /// Slots that each warp has for itself, specials included.
    pub warp_slots: usize,
    /// The operations that access memory.
    pub sites: Vec<usize>,
    pub estimated_registers: u32,
    shared_bytes: u64,
    pub shared_variables: Vec<SharedVariable>,
    /// Where dynamic shared memory starts.
    pub dynamic_shared_at: u64,
    /// For each thread: local memory, and the arguments of calls.
    pub frame_bytes: u64,
    pub local_bytes: u64,
    /// Some branch depends on an atomic or a volatile load, so a thread may be waiting for another.
    pub polls: bool,
    /// And that through global memory, so blocks may depend on each other.
    pub blocks_interact: bool,
}

pub struct SharedVariable {
    /// As in the PTX.
    pub name: String,
    /// Absent if no instruction names it.
    pub address: Option<u64>,
    pub bytes: u64,
}

impl SharedVariable {
    pub fn at(address: Option<u64>, variable: &Variable) -> Self {
        Self {
            name: variable.name.clone(),
            address,
            bytes: variable.bytes(),
        }
    }
}

impl Program {
    pub fn build(module: &Module, kernel: &Function) -> Result<Self, Reason> {
        let Draft {
            ops,
            values,
            shared_bytes,
            shared_variables,
            dynamic_shared_at,
            frame_bytes,
            local_bytes,
        } = decode::kernel(module, kernel)?;
        let mut ops = flow::order(ops)?;
        let known = assembler::fold(&mut ops, &values);
        branches::predicate(&mut ops);
        uniformity::mark(&mut ops, &values);
        branches::bracket(&mut ops);
        unrolling::find(&mut ops, &values, &known);
        let influence = influence::trace(&mut ops, values.len());
        counted_loops::find(&mut ops, values.len());
        let mut sites = Vec::new();
        for (pc, access) in ops
            .iter_mut()
            .enumerate()
            .filter_map(|(pc, op)| Some((pc, op.access_mut()?)))
        {
            access.site = sites.len();
            sites.push(pc);
        }
        let allocation::Allocation {
            constants,
            specials,
            warp_slots,
            estimated_registers,
        } = allocation::allocate(&mut ops, &values);
        let mut unrolled_at = vec![None; ops.len()];
        for (pc, branch) in ops
            .iter()
            .enumerate()
            .filter_map(|(pc, op)| Some((pc, op.branch()?)))
        {
            let again = [branch.taken, branch.otherwise]
                .into_iter()
                .filter(|edge| edge.pc <= pc)
                .max_by_key(|edge| edge.pc);
            if let Some((again, counted)) = again.zip(branch.unrolled) {
                unrolled_at[again.pc] = Some((again, counted));
            }
        }
        Ok(Self {
            unrolled_at,
            ops,
            constants,
            specials,
            warp_slots,
            sites,
            estimated_registers,
            shared_bytes,
            shared_variables,
            dynamic_shared_at,
            frame_bytes,
            local_bytes,
            polls: influence.polls,
            blocks_interact: influence.blocks_interact,
        })
    }

    /// For a kernel that may have only so many registers. The assembler can reorder, or compute again, some values.
    pub fn estimated_spilled_bytes(&self, registers: u32) -> u32 {
        8 * self
            .estimated_registers
            .saturating_sub(registers + registers / 2)
    }

    pub fn site(&self, site: usize) -> (&Op, &Access) {
        let op = &self.ops[self.sites[site]];
        (op, op.access().expect("only accesses are listed as sites"))
    }

    /// An index into `shared_variables`, or their number for dynamic shared memory.
    pub fn shared_variable_at(&self, address: u64) -> usize {
        if address >= self.shared_bytes {
            return self.shared_variables.len();
        }
        let starts_by_then =
            |variable: &SharedVariable| variable.address.is_some_and(|start| start <= address);
        self.shared_variables
            .partition_point(starts_by_then)
            .saturating_sub(1)
    }

    /// A block's static and dynamic shared memory together.
    pub fn shared_bytes_with(&self, dynamic_bytes: u32) -> u64 {
        if dynamic_bytes == 0 {
            self.shared_bytes
        } else {
            self.dynamic_shared_at.saturating_add(dynamic_bytes.into())
        }
    }

    /// Refuses a kernel with a reachable instruction that the card, or else the emulator, lacks.
    pub fn admit(&self, capability: ComputeCapability) -> Result<(), Reason> {
        if let Some(Op { origin, .. }) = self.ops.iter().find(|op| op.origin.needs > capability) {
            let text = format!(
                "{origin} needs compute capability {}, and this device has {capability}",
                origin.needs
            );
            return Err(Reason::new(ReasonCode::UnsupportedByDevice, text));
        }
        self.ops.iter().try_for_each(|op| match &op.kind {
            Kind::Unsupported(what) => Err(Reason::new(
                ReasonCode::UnsupportedByEmulator,
                format!("{}: the emulator lacks {what}", op.origin),
            )),
            _ => Ok(()),
        })
    }
}
