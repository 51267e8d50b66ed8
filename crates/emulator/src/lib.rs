//! A GPU emulator: PTX in, counters and time out.
//!
//! `decode` and `program` prepare a kernel, `machine` executes its blocks, `meter` applies the `rules` of a `profile`
//! to their accesses, and `model` prices the counts. There is no I/O, and one input gives one number everywhere.

#![forbid(unsafe_code)]

mod decode;
mod execution;
mod explain;
mod lanes;
mod machine;
mod meter;
mod model;
mod modules;
mod plan;
mod profile;
mod program;
mod report;
mod rounding;
mod rules;
mod sampling;

use std::sync::atomic::AtomicBool;

use warpfleet_model::{Blobs, Launch, Measurement, Outcome, Reason, ReasonCode};

pub use explain::{
    AccessReport, CallExplanation, Explanation, Finding, FindingKind, OccupancyReport, Place,
    ResourceTime, SharedRace, UnusedShared,
};
pub use profile::{Profile, ProfileError};

use execution::{Execution, Options, execute};
use machine::Fidelity;
use meter::Event;
use plan::Plan;

/// Goes up whenever a change to the code, as against a profile, moves emulated results.
pub const MODEL_VERSION: u32 = 1;

/// The most work for a launch, in operations of one warp: some ten seconds.
const LAUNCH_WORK: u64 = 600_000_000;
/// The most that a launch, and then its reference, may cost for the check to be run.
const CHECK_WORK: u64 = 4_000_000;
const MAX_CHECKED_BYTES: u64 = 16 << 20;
const MAX_RETURNED_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Emulator {
    modules: modules::Modules,
}

impl Emulator {
    /// Predicts what CUDA events would measure. Setting `cancelled` ends the run within moments, with a reason.
    pub fn run(
        &self,
        launch: &Launch,
        blobs: &Blobs,
        profile: &Profile,
        cancelled: &AtomicBool,
    ) -> Outcome {
        let plan = Plan::new(
            launch,
            &launch.timed,
            blobs,
            &profile.hardware,
            &self.modules,
        )?;
        let execution = execute(
            &plan,
            Options::new(Fidelity::Pattern, LAUNCH_WORK, cancelled),
        )?;
        let checked = self.check(&plan, &execution, cancelled)?;
        Ok(Measurement {
            checked,
            ..report::measurement(&plan, &execution, profile)
        })
    }

    /// Says where the time that `run` predicts comes from. It does not run the launch's check.
    pub fn explain(
        &self,
        launch: &Launch,
        blobs: &Blobs,
        profile: &Profile,
        cancelled: &AtomicBool,
    ) -> Result<Explanation, Reason> {
        let options = Options::new(Fidelity::Pattern, LAUNCH_WORK, cancelled);
        let plan = Plan::new(
            launch,
            &launch.timed,
            blobs,
            &profile.hardware,
            &self.modules,
        )?;
        let execution = execute(
            &plan,
            Options {
                is_watched: true,
                ..options
            },
        )?;
        if execution
            .totals
            .iter()
            .all(|totals| totals.count(Event::SharedBankConflicts) == 0.0)
        {
            return Ok(explain::explanation(&plan, &execution, None, profile));
        }
        let mut ideal = profile.hardware.clone();
        ideal.shared.has_no_conflicts = true;
        let ideal = Plan::new(launch, &launch.timed, blobs, &ideal, &self.modules)?;
        let conflict_free = execute(&ideal, options).ok();
        Ok(explain::explanation(
            &plan,
            &execution,
            conflict_free.as_ref().map(|found| (&ideal, found)),
            profile,
        ))
    }

    /// How many machine instructions `run` really executes, once for each warp. It is for measuring the emulator.
    pub fn executed_instructions(
        &self,
        launch: &Launch,
        blobs: &Blobs,
        profile: &Profile,
    ) -> Result<f64, Reason> {
        let plan = Plan::new(
            launch,
            &launch.timed,
            blobs,
            &profile.hardware,
            &self.modules,
        )?;
        Ok(execute(
            &plan,
            Options::new(Fidelity::Pattern, LAUNCH_WORK, &AtomicBool::new(false)),
        )?
        .instructions)
    }

    /// Executes every block of the setup and timed calls, and returns the bytes of each of the launch's buffers.
    pub fn execute_in_full(
        &self,
        launch: &Launch,
        blobs: &Blobs,
        profile: &Profile,
    ) -> Result<Vec<Vec<u8>>, Reason> {
        let plan = Plan::new(
            launch,
            &launch.timed,
            blobs,
            &profile.hardware,
            &self.modules,
        )?;
        if launch
            .buffers
            .iter()
            .map(|buffer| buffer.bytes())
            .sum::<u64>()
            > MAX_RETURNED_BYTES
        {
            let text = format!(
                "the emulator returns no more than {} MiB of buffers",
                MAX_RETURNED_BYTES >> 20
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        let cancelled = &AtomicBool::new(false);
        let execution = execute(&plan, Options::new(Fidelity::Full, LAUNCH_WORK, cancelled))?;
        Ok(launch
            .buffers
            .iter()
            .zip(&plan.homes)
            .map(|(buffer, &home)| execution.memory.bytes(home, buffer.bytes()))
            .collect())
    }

    /// Returns whether the output was verified. A reference that is too costly or cannot run here leaves it unverified.
    fn check(
        &self,
        plan: &Plan,
        timed: &Execution,
        cancelled: &AtomicBool,
    ) -> Result<bool, Reason> {
        let (launch, Some(check)) = (plan.launch, &plan.launch.check) else {
            return Ok(false);
        };
        let outputs = check
            .outputs
            .iter()
            .copied()
            .chain(check.expected.iter().map(|expected| expected.buffer));
        let bytes: u64 = outputs.map(|output| launch.buffers[output].bytes()).sum();
        if timed.is_extrapolated
            || timed.work > CHECK_WORK
            || !(1..=MAX_CHECKED_BYTES).contains(&bytes)
        {
            return Ok(false);
        }
        // The timed run computed only what steers.
        let actual = &execute(plan, Options::new(Fidelity::Full, LAUNCH_WORK, cancelled))?;
        let contents = |execution: &Execution, output: usize| {
            execution
                .memory
                .bytes(plan.homes[output], launch.buffers[output].bytes())
        };
        for expected in &check.expected {
            let buffer = &launch.buffers[expected.buffer];
            check.compare(
                buffer,
                &contents(actual, expected.buffer),
                expected.bytes(buffer, plan.blobs)?,
            )?;
        }
        if check.outputs.is_empty() {
            return Ok(true);
        }
        let compared = Plan::new(
            launch,
            &check.reference,
            plan.blobs,
            plan.hardware,
            &self.modules,
        )
        .and_then(|reference| {
            let expected = execute(
                &reference,
                Options::new(Fidelity::Full, CHECK_WORK, cancelled),
            )?;
            let compare = |&output: &usize| {
                check.compare(
                    &launch.buffers[output],
                    &contents(actual, output),
                    &contents(&expected, output),
                )
            };
            check.outputs.iter().try_for_each(compare)
        });
        match compared {
            Err(reason) if reason.code.is_skip() || reason.code == ReasonCode::TimeLimit => {
                Ok(false)
            }
            compared => compared.map(|()| true),
        }
    }
}
