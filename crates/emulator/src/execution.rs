//! Executes a plan's calls, each with no more effort than its counts and the later calls need.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use warpfleet_model::{Reason, ReasonCode};

use crate::machine::{Budget, Fidelity, GlobalMemory, Machine, Stop};
use crate::meter::{BlockRecord, EventCounts, Meter, Trace, Tracer};
use crate::model::Totals;
use crate::placement::coordinates;
use crate::plan::{Plan, PlannedCall};
use crate::program::Program;
use crate::sampling::{Choice, Observation, Sampler, Signature};

/// The most work that one launch may cost, counted in operations of one warp. That much work takes the host
/// about ten seconds.
const LAUNCH_WORK: u64 = 600_000_000;
/// The records of a call's sampled blocks may take this much memory. The resulting limit on the number of
/// samples is clamped between the two constants below.
const MAX_RECORDS_BYTES: usize = 128 << 20;
const MIN_SAMPLE_LIMIT: usize = 32;
const MAX_SAMPLE_LIMIT: usize = 2000;
/// A sample whose totals may be off by more than this share gives no result.
const MAX_UNCERTAINTY: f64 = 0.1;

/// What an execution is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Counts the events of the timed calls.
    Counts,
    /// Also records what only an explanation needs, which changes no count.
    CountsAndTraces,
    /// Computes every value of every block, and counts nothing.
    Outputs,
}

pub struct Execution<'p> {
    pub memory: GlobalMemory<'p>,
    /// The counts of each timed call.
    pub totals: Vec<Totals<'p>>,
    /// The trace of each timed call, if the goal asks for traces.
    pub traces: Vec<Trace>,
    pub is_extrapolated: bool,
    /// The machine instructions of the timed calls that were really executed.
    pub executed_instructions: f64,
    pub work: u64,
}

pub fn execute<'p>(
    plan: &'p Plan,
    goal: Goal,
    cancelled: &AtomicBool,
) -> Result<Execution<'p>, Reason> {
    execute_within(LAUNCH_WORK, plan, goal, cancelled)
}

/// Executes the plan with at most `max_work` for all its calls together.
///
/// Each call starts at the lowest fidelity that could be enough. Whenever a branch or an address turns out to
/// depend on a value that was not computed, the whole plan starts again at a higher fidelity.
pub fn execute_within<'p>(
    max_work: u64,
    plan: &'p Plan,
    goal: Goal,
    cancelled: &AtomicBool,
) -> Result<Execution<'p>, Reason> {
    let mut fidelities: Vec<Fidelity> = plan
        .calls
        .iter()
        .map(|planned| lowest_fidelity(planned, goal))
        .collect();
    let mut wasted_work = 0;

    'attempt: loop {
        let mut execution = Execution::new(plan)?;
        for (index, planned) in plan.calls.iter().enumerate() {
            let fidelity = fidelities[index];
            let budget = Budget {
                work: max_work.saturating_sub(wasted_work + execution.work),
                fidelity,
                cancelled,
            };
            let is_setup = index < plan.launch.setup.len();
            let call_goal = if is_setup { Goal::Outputs } else { goal };

            match execution.run_call(plan, planned, call_goal, budget) {
                Ok(()) => continue,
                Err(Stop::Failed(reason)) => return Err(reason),
                Err(Stop::OutOfWork) => return Err(out_of_work(planned, fidelity)),
                Err(Stop::NeedsValues { from_this_call }) => {
                    if from_this_call && fidelity == Fidelity::SteeringValues {
                        fidelities[index] = Fidelity::AllValues;
                    } else {
                        fidelities[..index].fill(Fidelity::Full);
                    }
                }
            }
            // The 1 makes every attempt use up some of the budget, so that the retries must end.
            wasted_work += execution.work + 1;
            continue 'attempt;
        }
        return Ok(execution);
    }
}

fn lowest_fidelity(planned: &PlannedCall, goal: Goal) -> Fidelity {
    if goal == Goal::Outputs || planned.program.blocks_interact {
        Fidelity::Full
    } else {
        Fidelity::SteeringValues
    }
}

fn out_of_work(planned: &PlannedCall, fidelity: Fidelity) -> Reason {
    let name = &planned.call.kernel;
    if fidelity != Fidelity::Full || planned.call.blocks() == 1 {
        let text = format!(
            "`{name}` did not end within the emulator's limit of instructions; is a loop endless?"
        );
        return Reason::new(ReasonCode::TimeLimit, text);
    }
    let cause = if planned.program.blocks_interact {
        "its blocks depend on each other"
    } else {
        "its output is needed"
    };
    let text = format!("`{name}` is too large to emulate in full, and {cause}; use a smaller size");
    Reason::new(ReasonCode::UnsupportedByEmulator, text)
}

impl<'p> Execution<'p> {
    fn new(plan: &'p Plan) -> Result<Self, Reason> {
        Ok(Self {
            memory: plan.initial_memory()?,
            totals: Vec::new(),
            traces: Vec::new(),
            is_extrapolated: false,
            executed_instructions: 0.0,
            work: 0,
        })
    }

    /// `goal` decides what is recorded for the call, and `budget` how much of it is computed.
    fn run_call(
        &mut self,
        plan: &'p Plan,
        planned: &'p PlannedCall,
        goal: Goal,
        budget: Budget,
    ) -> Result<(), Stop> {
        let program = &*planned.program;
        let placement = planned.placement;
        let is_timed = goal != Goal::Outputs;
        self.memory.start_call();

        let region_sizes = self.memory.region_sizes();
        let mut meter = Meter::new(program, plan.hardware, placement, &region_sizes, is_timed);
        if goal == Goal::CountsAndTraces {
            let tracer = Tracer::new(program, placement.shared_bytes_per_block, plan.hardware);
            meter.tracer = Some(Box::new(tracer));
        }
        let mut run = CallRun {
            machine: Machine::new(
                program,
                planned.call,
                planned.regions,
                &mut self.memory,
                meter,
                budget,
            )?,
            planned,
            budget,
            is_timed,
            sampled_records: BTreeMap::new(),
            totals: Totals::new(program, plan.hardware, placement),
        };
        let is_sample = run.execute_blocks()?;

        let CallRun {
            machine, totals, ..
        } = run;
        self.work += machine.work;
        self.is_extrapolated |= is_sample || machine.skipped_instructions > 0.0;
        self.executed_instructions +=
            (totals.recorded_instructions - machine.skipped_instructions).max(0.0);
        if let Some(tracer) = machine.meter.tracer {
            self.traces.push(tracer.finish());
        }
        if is_timed {
            self.totals.push(totals);
        }
        if is_sample {
            self.mark_stale_after_sample(plan, planned);
        }
        Ok(())
    }

    /// Marks as stale the regions that the skipped blocks may have written: those that the sampled blocks
    /// wrote, and the call's buffer arguments that no sampled block read.
    fn mark_stale_after_sample(&mut self, plan: &Plan, planned: &PlannedCall) {
        for region in &mut self.memory.regions {
            region.is_stale |= region.was_written;
        }
        for argument in &planned.call.arguments {
            for pointer in &argument.pointers {
                let region = &mut self.memory.regions[plan.buffer_regions[pointer.buffer]];
                region.is_stale |= !region.was_read;
            }
        }
    }
}

/// One call while its blocks are being executed.
struct CallRun<'m, 'p> {
    machine: Machine<'m, 'p>,
    planned: &'p PlannedCall<'p>,
    budget: Budget<'m>,
    is_timed: bool,
    /// The records of the blocks that the sampler has executed, by the blocks' indices.
    sampled_records: BTreeMap<u64, BlockRecord>,
    totals: Totals<'p>,
}

impl CallRun<'_, '_> {
    /// Returns whether only a sample of the blocks was executed.
    fn execute_blocks(&mut self) -> Result<bool, Stop> {
        let choice = match self.budget.fidelity {
            Fidelity::Full => Choice::EveryBlock,
            _ => self.execute_sample()?,
        };
        let Choice::Sample {
            weights,
            uncertainty,
        } = choice
        else {
            self.execute_every_block()?;
            return Ok(false);
        };

        let is_reliable = uncertainty <= MAX_UNCERTAINTY;
        if !is_reliable {
            let text = format!(
                "the blocks of `{}` differ too much for a sample; use a smaller size",
                self.planned.call.kernel
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text).into());
        }
        // `records` and `weights` have the same block indices as keys, so their entries pair up.
        let records = std::mem::take(&mut self.sampled_records);
        for ((index, record), weight) in records.into_iter().zip(weights.into_values()) {
            self.totals.add_block(index, record, weight);
        }
        Ok(true)
    }

    fn execute_sample(&mut self) -> Result<Choice, Stop> {
        let grid = self.planned.call.grid;
        let probed_blocks = self.planned.placement.probed_blocks().indices();
        let required = probed_blocks.map(|index| coordinates(index, grid).map(u64::from));
        let max_samples = max_samples(&self.planned.program);
        Sampler::start(grid, required, |index| self.observe(index))?.choose(max_samples)
    }

    fn observe(&mut self, index: u64) -> Result<Observation, Stop> {
        let record = self.machine.run_block(index)?;
        let observation = Observation {
            signature: Signature::of(&record),
            work: record.work,
        };
        self.sampled_records.insert(index, record);
        Ok(observation)
    }

    /// Executes the blocks that the sampler has not executed already.
    fn execute_every_block(&mut self) -> Result<(), Stop> {
        for index in 0..self.planned.call.blocks() {
            let record = match self.sampled_records.remove(&index) {
                Some(record) => record,
                None => self.machine.run_block(index)?,
            };
            if self.is_timed {
                self.totals.add_block(index, record, 1.0);
            }
            if self.budget.fidelity == Fidelity::Full && self.is_bound_to_run_out(index + 1) {
                return Err(Stop::OutOfWork);
            }
        }
        Ok(())
    }

    /// Whether the blocks so far show that the call will far exceed its budget of work. Giving up then is
    /// quicker than running until the budget is spent.
    fn is_bound_to_run_out(&self, finished_blocks: u64) -> bool {
        let spent = self.machine.work;
        let has_seen_enough = finished_blocks > 16 && spent > self.budget.work / 50;
        let expected = spent as f64 / finished_blocks as f64 * self.planned.call.blocks() as f64;
        has_seen_enough && expected > 2.0 * self.budget.work as f64
    }
}

fn max_samples(program: &Program) -> usize {
    let record_bytes =
        size_of::<u64>() * program.ops.len() + size_of::<EventCounts>() * program.site_count();
    (MAX_RECORDS_BYTES / record_bytes.max(1)).clamp(MIN_SAMPLE_LIMIT, MAX_SAMPLE_LIMIT)
}
