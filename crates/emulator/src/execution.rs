//! Executes a plan's calls, each with no more effort than its counts and the later calls need.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use warpfleet_model::{Reason, ReasonCode};

use crate::machine::{Allowance, Fidelity, GlobalMemory, Machine, Stop, coordinates};
use crate::meter::{BlockRecord, Meter, Sightings, Tally, Watch};
use crate::model::Totals;
use crate::plan::{Plan, Step};
use crate::sampling::{Choice, Observation, Sampler};

const MOST_SAMPLES: usize = 2000;
/// For the records of a call's samples.
const RECORDS_BYTES: usize = 128 << 20;
/// A sample whose totals may be off by more than this share gives no result.
const MOST_DOUBT: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// With `Fidelity::Full` the aim is the output, and nothing is counted.
    pub fidelity: Fidelity,
    /// For all calls together.
    pub work: u64,
    pub cancelled: &'a AtomicBool,
    /// Also notes what only an explanation needs, which changes no count.
    pub is_watched: bool,
}

impl<'a> Options<'a> {
    pub fn new(fidelity: Fidelity, work: u64, cancelled: &'a AtomicBool) -> Self {
        Self {
            fidelity,
            work,
            cancelled,
            is_watched: false,
        }
    }
}

pub struct Execution<'p> {
    pub memory: GlobalMemory<'p>,
    /// For each timed call.
    pub totals: Vec<Totals<'p>>,
    /// The same, if they were watched.
    pub sightings: Vec<Sightings>,
    pub is_extrapolated: bool,
    /// Of the timed calls, and only those that were really executed.
    pub instructions: f64,
    pub work: u64,
}

/// Whenever a call turns out to steer by a value that was not computed, starts again and computes more.
pub fn execute<'p>(plan: &'p Plan, options: Options) -> Result<Execution<'p>, Reason> {
    let at_first = |step: &Step| {
        if step.program.blocks_interact {
            Fidelity::Full
        } else {
            options.fidelity
        }
    };
    let mut fidelities: Vec<_> = plan.steps.iter().map(at_first).collect();
    let mut wasted_work = 0;
    'attempt: loop {
        let mut execution = Execution {
            memory: plan.fresh_memory()?,
            totals: Vec::new(),
            sightings: Vec::new(),
            is_extrapolated: false,
            instructions: 0.0,
            work: 0,
        };
        for (index, step) in plan.steps.iter().enumerate() {
            let is_timed = options.fidelity != Fidelity::Full && index >= plan.launch.setup.len();
            let (work, fidelity) = (
                options.work.saturating_sub(wasted_work + execution.work),
                fidelities[index],
            );
            match execution.call(
                plan,
                step,
                Options {
                    work,
                    fidelity,
                    ..options
                },
                is_timed,
            ) {
                Ok(()) => continue,
                Err(Stop::Failed(reason)) => return Err(reason),
                Err(Stop::OutOfWork) => return Err(out_of_work(step, fidelity)),
                Err(Stop::NeedsValues {
                    from_this_call: true,
                }) if fidelity == Fidelity::Pattern => {
                    fidelities[index] = Fidelity::Values;
                }
                Err(Stop::NeedsValues { .. }) => fidelities[..index].fill(Fidelity::Full),
            }
            wasted_work += execution.work + 1;
            continue 'attempt;
        }
        return Ok(execution);
    }
}

fn out_of_work(step: &Step, fidelity: Fidelity) -> Reason {
    let name = &step.call.kernel;
    if fidelity != Fidelity::Full || step.call.blocks() == 1 {
        let text = format!(
            "`{name}` did not end within the emulator's limit of instructions; is a loop endless?"
        );
        return Reason::new(ReasonCode::TimeLimit, text);
    }
    let cause = if step.program.blocks_interact {
        "its blocks depend on each other"
    } else {
        "its output is needed"
    };
    let text = format!("`{name}` is too large to emulate in full, and {cause}; use a smaller size");
    Reason::new(ReasonCode::UnsupportedByEmulator, text)
}

impl<'p> Execution<'p> {
    fn call(
        &mut self,
        plan: &'p Plan,
        step: &'p Step,
        options: Options,
        is_timed: bool,
    ) -> Result<(), Stop> {
        let Options {
            fidelity,
            work,
            cancelled,
            is_watched,
        } = options;
        let allowance = Allowance {
            work,
            fidelity,
            cancelled,
        };
        self.memory.has_read_stale = false;
        self.memory
            .regions
            .iter_mut()
            .for_each(|region| (region.was_read, region.was_written) = (false, false));
        let (program, blocks) = (&*step.program, step.call.blocks());
        let region_bytes = Vec::from_iter(self.memory.regions.iter().map(|region| region.bytes));
        let mut meter = Meter::new(
            program,
            plan.hardware,
            step.placement,
            &region_bytes,
            is_timed,
        );
        let lanes_drift = plan.hardware.device.compute_capability.major >= 7;
        meter.watch = (is_watched && is_timed)
            .then(|| Watch::new(program, step.placement.shared_bytes, lanes_drift).into());
        let mut machine = Machine::new(
            (program, step.call),
            step.addresses,
            &mut self.memory,
            meter,
            allowance,
        )?;
        let mut totals = Totals::new(program, plan.hardware, step.placement);

        let is_full = allowance.fidelity == Fidelity::Full;
        let mut records = BTreeMap::new();
        let weights = if is_full {
            None
        } else {
            sample(&mut machine, step, &mut records)?
        };
        if let Some(weights) = &weights {
            records
                .into_iter()
                .zip(weights.values())
                .for_each(|((index, record), &weight)| totals.add(index, record, weight));
        } else {
            for index in 0..blocks {
                let record = records
                    .remove(&index)
                    .map_or_else(|| machine.run_block(index), Ok)?;
                if is_timed {
                    totals.add(index, record, 1.0);
                }
                // Giving up early spares the time that reaching the limit would take.
                let expected = machine.work as f64 / (index + 1) as f64 * blocks as f64;
                if is_full
                    && index >= 16
                    && machine.work > allowance.work / 50
                    && expected > 2.0 * allowance.work as f64
                {
                    return Err(Stop::OutOfWork);
                }
            }
        }
        self.work += machine.work;
        self.sightings
            .extend(machine.meter.watch.take().map(|watch| watch.finish()));
        self.is_extrapolated |= weights.is_some() || machine.skipped_instructions > 0.0;
        self.instructions += (totals.recorded_instructions - machine.skipped_instructions).max(0.0);
        if weights.is_some() {
            self.mark_unfinished(plan, step);
        }
        self.totals.extend(is_timed.then_some(totals));
        Ok(())
    }

    /// The blocks that did not run would have written what the others wrote, and perhaps arguments that none touched.
    fn mark_unfinished(&mut self, plan: &Plan, step: &Step) {
        let regions = &mut self.memory.regions;
        regions
            .iter_mut()
            .for_each(|region| region.is_stale |= region.was_written);
        for pointer in step
            .call
            .arguments
            .iter()
            .flat_map(|argument| &argument.pointers)
        {
            let region = &mut regions[plan.homes[pointer.buffer]];
            region.is_stale |= !region.was_read;
        }
    }
}

/// Executes some blocks into `records`. Returns their weights, unless the other blocks are to be executed too.
fn sample(
    machine: &mut Machine,
    step: &Step,
    records: &mut BTreeMap<u64, BlockRecord>,
) -> Result<Option<BTreeMap<u64, f64>>, Stop> {
    let probed = step.placement.probed_blocks().into_iter().flatten();
    let probed = probed.map(|index| coordinates(index, step.call.grid).map(u64::from));
    let sampler = Sampler::start(step.call.grid, probed, |index| {
        let record = machine.run_block(index)?;
        let observation = Observation {
            signature: record.signature(),
            work: record.work,
        };
        records.insert(index, record);
        Ok::<_, Stop>(observation)
    })?;
    let record_bytes = 8 * step.program.ops.len() + size_of::<Tally>() * step.program.sites.len();
    match sampler.choose((RECORDS_BYTES / record_bytes.max(1)).clamp(32, MOST_SAMPLES))? {
        Choice::EveryBlock => Ok(None),
        Choice::Sample { weights, doubt } if doubt <= MOST_DOUBT => Ok(Some(weights)),
        Choice::Sample { .. } => {
            let text = format!(
                "the blocks of `{}` differ too much for a sample; use a smaller size",
                step.call.kernel
            );
            Err(Reason::new(ReasonCode::UnsupportedByEmulator, text).into())
        }
    }
}
