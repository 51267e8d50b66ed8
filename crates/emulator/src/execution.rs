//! Executes a plan's calls, each with no more effort than its counts and the later calls need.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;

use warpfleet_model::{Reason, ReasonCode};

use crate::listing::Listing;
use crate::machine::{Budget, Fidelity, GlobalMemory, Machine, Stop, Unobserved};
use crate::meter::{Meter, Trace, Tracer};
use crate::model::Totals;
use crate::placement::Placement;
use crate::plan::{Plan, PlannedCall};
use crate::races::{self, Races};
use crate::sampling::{self, Sample};

/// The most work that one launch may cost, counted in operations of one warp. That much work takes the host
/// about ten seconds.
const LAUNCH_WORK: u64 = 600_000_000;
/// A grid of no more blocks than this is not surveyed, since a sample would need them all.
const MAX_UNSURVEYED_BLOCKS: u64 = 4;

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
    /// The races in each timed call, likewise.
    pub races: Vec<Races>,
    pub is_extrapolated: bool,
    /// The machine instructions of the timed calls that were really executed: with the meter, and in surveys.
    pub metered_instructions: f64,
    pub surveyed_instructions: f64,
    work: u64,
    /// What `execute_again` would cost.
    pub work_to_repeat: u64,
    /// How each call was executed, with the setup calls.
    courses: Vec<Course>,
}

#[derive(Clone)]
struct Course {
    fidelity: Fidelity,
    /// The blocks that were metered, unless all or none were.
    sample: Option<Rc<Sample>>,
    /// For each site, the most atomics that the survey saw go to one word.
    atomics_at_one_word: BTreeMap<usize, u64>,
    /// For some regions, the share of a wave's reads that no other block of the wave makes.
    distinct_shares: BTreeMap<usize, f64>,
    placement: Placement,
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
            let is_setup = index < plan.launch.setup.len();
            let call = CallRun {
                plan,
                planned,
                listing: &planned.listing,
                earlier_course: None,
                goal: if is_setup { Goal::Outputs } else { goal },
                budget: Budget {
                    work: max_work.saturating_sub(wasted_work + execution.work),
                    fidelity,
                    cancelled,
                },
            };

            match call.run(&mut execution) {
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

/// Meters the same blocks as an earlier execution of the plan did, with another listing for one timed call.
pub fn execute_again<'p>(
    plan: &'p Plan,
    earlier: &Execution,
    timed_call: usize,
    listing: &'p Listing,
    cancelled: &AtomicBool,
) -> Result<Execution<'p>, Stop> {
    let setup_calls = plan.launch.setup.len();
    let mut execution = Execution::new(plan)?;
    for (index, (planned, course)) in plan.calls.iter().zip(&earlier.courses).enumerate() {
        let call = CallRun {
            plan,
            planned,
            listing: if index == setup_calls + timed_call {
                listing
            } else {
                &planned.listing
            },
            earlier_course: Some(course.clone()),
            goal: if index < setup_calls {
                Goal::Outputs
            } else {
                Goal::Counts
            },
            budget: Budget {
                work: LAUNCH_WORK,
                fidelity: course.fidelity,
                cancelled,
            },
        };
        call.run(&mut execution)?;
    }
    Ok(execution)
}

fn lowest_fidelity(planned: &PlannedCall, goal: Goal) -> Fidelity {
    if goal == Goal::Outputs || planned.program.blocks_interact {
        Fidelity::Full
    } else {
        Fidelity::SteeringValues
    }
}

fn out_of_work(planned: &PlannedCall, fidelity: Fidelity) -> Reason {
    let name = planned.kernel_name();
    if fidelity != Fidelity::Full || planned.placement.blocks() == 1 {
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
            races: Vec::new(),
            is_extrapolated: false,
            metered_instructions: 0.0,
            surveyed_instructions: 0.0,
            work: 0,
            work_to_repeat: 0,
            courses: Vec::new(),
        })
    }
}

/// One call. `goal` decides what is recorded for it, and `budget` how much of it is computed.
struct CallRun<'p, 'b> {
    plan: &'p Plan<'p>,
    planned: &'p PlannedCall<'p>,
    listing: &'p Listing,
    earlier_course: Option<Course>,
    goal: Goal,
    budget: Budget<'b>,
}

impl<'p> CallRun<'p, '_> {
    fn run(&self, execution: &mut Execution<'p>) -> Result<(), Stop> {
        execution.memory.start_call();
        let may_skip_blocks = self.budget.fidelity != Fidelity::Full
            && self.planned.placement.blocks() > MAX_UNSURVEYED_BLOCKS;
        if self.goal == Goal::CountsAndTraces {
            let races = races::find(self.plan, self.planned, &mut execution.memory, self.budget)?;
            execution.races.push(races);
        }

        let mut course = self.earlier_course.clone().unwrap_or(Course {
            fidelity: self.budget.fidelity,
            sample: None,
            atomics_at_one_word: BTreeMap::new(),
            distinct_shares: BTreeMap::new(),
            placement: self.planned.placement,
        });
        let has_skipped_blocks = if self.goal == Goal::Outputs {
            self.execute_unmetered(may_skip_blocks, execution)?
        } else {
            let mut surveyed_operations = 0;
            if may_skip_blocks && self.earlier_course.is_none() {
                let survey = execution.memory.on_trial(|memory| self.survey(memory))?;
                execution.work += survey.work;
                surveyed_operations = survey.executed_operations;
                course.atomics_at_one_word = survey.collisions.most_by_site();
                course.placement.probed_block =
                    sampling::block_to_probe(&survey, &course.placement);
                course.sample = sampling::choose(&survey, &course.placement).map(Rc::new);
            }
            if self.planned.program.has_timeline && self.earlier_course.is_none() {
                course.distinct_shares = execution.memory.on_trial(|memory| {
                    let mut machine = self.planned.machine(self.plan, memory, self.budget)?;
                    Ok::<_, Reason>(sampling::distinct_shares(&mut machine, &course.placement))
                })?;
            }
            self.meter(&course, surveyed_operations, execution)?;
            course.sample.is_some()
        };
        execution.courses.push(course);
        if has_skipped_blocks {
            self.mark_stale_after_sample(&mut execution.memory);
        }
        Ok(())
    }

    /// Returns whether any blocks were skipped.
    fn execute_unmetered(
        &self,
        may_skip_blocks: bool,
        execution: &mut Execution,
    ) -> Result<bool, Stop> {
        let blocks = self.planned.placement.blocks();
        let (executed_blocks, work) = if may_skip_blocks {
            let survey = self.survey(&mut execution.memory)?;
            (survey.executed_blocks, survey.work)
        } else {
            let mut machine =
                self.planned
                    .machine(self.plan, &mut execution.memory, self.budget)?;
            self.each_block(&mut machine, |machine, index| {
                machine.run_block(index, &mut Unobserved)
            })?;
            (blocks, machine.work)
        };
        execution.work += work;
        execution.work_to_repeat += work;
        Ok(executed_blocks < blocks)
    }

    fn survey(&self, memory: &mut GlobalMemory) -> Result<sampling::Survey, Stop> {
        let mut machine = self.planned.machine(self.plan, memory, self.budget)?;
        sampling::survey(
            &mut machine,
            self.planned,
            self.budget.work,
            self.plan.calls.len(),
        )
    }

    /// Meters the sample, or else every block.
    fn meter(
        &self,
        course: &Course,
        surveyed_operations: u64,
        execution: &mut Execution<'p>,
    ) -> Result<(), Stop> {
        let program = &self.planned.program;
        let Course {
            sample, placement, ..
        } = course;
        let listing = self.listing;
        let hardware = self.plan.hardware;
        let mut meter = Meter::new(
            program,
            listing,
            hardware,
            *placement,
            &execution.memory.region_sizes(),
        );
        meter.record_timelines(
            sample
                .as_ref()
                .map_or(placement.blocks(), |sample| sample.weights.len() as u64),
        );
        if self.goal == Goal::CountsAndTraces {
            meter.tracer = Some(Box::new(Tracer::new(program, placement.cluster)));
        }
        let mut totals = Totals::new(program, listing, hardware, *placement);
        totals.atomics_at_one_word = course.atomics_at_one_word.clone();
        totals.distinct_shares = course.distinct_shares.clone();
        let mut machine = self
            .planned
            .machine(self.plan, &mut execution.memory, self.budget)?;

        if let Some(sample) = sample {
            let mut times = BTreeMap::new();
            for (&index, &weight) in &sample.weights {
                let running_blocks = sample
                    .running_blocks
                    .get(&index)
                    .unwrap_or(&placement.blocks_per_wave);
                let record = meter.measure_block(&mut machine, index, *running_blocks)?;
                times.insert(index, totals.add_block(index, record, weight));
            }
            for run in &sample.runs {
                totals.dispatch(times[&run.metered_block], run.blocks);
            }
            totals.is_sample = true;
        } else {
            self.each_block(&mut machine, |machine, index| {
                let record = meter.measure_block(machine, index, placement.blocks_per_wave)?;
                let times = totals.add_block(index, record, 1.0);
                totals.dispatch(times, 1.0);
                Ok(())
            })?;
        }

        execution.work += machine.work;
        execution.work_to_repeat += machine.work;
        execution.is_extrapolated |= sample.is_some() || machine.has_extrapolated;
        execution.metered_instructions +=
            (totals.recorded_instructions - meter.skipped_instructions).max(0.0);
        execution.surveyed_instructions +=
            surveyed_operations as f64 * totals.instructions() / totals.operations();
        execution
            .traces
            .extend(meter.tracer.map(|tracer| tracer.trace));
        execution.totals.push(totals);
        Ok(())
    }

    fn each_block(
        &self,
        machine: &mut Machine,
        mut run_block: impl FnMut(&mut Machine, u64) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let blocks = self.planned.placement.blocks();
        for index in 0..blocks {
            run_block(machine, index)?;

            // Giving up early is quicker than running until the budget is spent.
            let has_seen_enough = index >= 16 && machine.work > self.budget.work / 50;
            let expected_work = machine.work as f64 / (index + 1) as f64 * blocks as f64;
            if has_seen_enough && expected_work > 2.0 * self.budget.work as f64 {
                return Err(Stop::OutOfWork);
            }
        }
        Ok(())
    }

    /// Marks as stale the regions that the skipped blocks may have written: those that the executed blocks
    /// wrote, and the call's buffers that none of them read.
    fn mark_stale_after_sample(&self, memory: &mut GlobalMemory) {
        for region in &mut memory.regions {
            region.is_stale |= region.was_written;
        }
        let launch = self.plan.launch;
        for buffer in launch.buffers_reached_by(std::slice::from_ref(self.planned.call)) {
            if !launch.buffers[buffer].is_symbol {
                let region = &mut memory.regions[self.plan.buffer_regions[buffer]];
                region.is_stale |= !region.was_read;
            }
        }
    }
}
