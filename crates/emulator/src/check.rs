//! Verifies a launch's outputs against its expected values and its reference kernel, where
//! executing everything is cheap enough.

use std::sync::atomic::AtomicBool;

use warpfleet_model::{Check, Reason, ReasonCode};

use crate::execution::{Execution, Goal, execute_within};
use crate::lanes::WARP_SIZE;
use crate::modules::ModuleCache;
use crate::plan::Plan;

/// A check runs only if the timed calls execute no more operations than this, counted once for each warp.
/// A tensor instruction counts as the multiply-adds that it replaces.
const MAX_CHECKED_OPERATIONS: f64 = 4_000_000.0;
/// The launch with its setup, and then the reference, may each cost this much work.
const MAX_CHECK_WORK: u64 = 100_000_000;
const MAX_CHECKED_BYTES: u64 = 16 << 20;

/// Fails if an output is wrong, and otherwise returns whether the outputs were verified. They stay
/// unverified if the launch or its reference is too costly, or if the reference cannot run here.
pub fn verify_outputs(
    plan: &Plan,
    timed: &Execution,
    modules: &ModuleCache,
    cancelled: &AtomicBool,
) -> Result<bool, Reason> {
    let Some(check) = &plan.launch.check else {
        return Ok(false);
    };
    if !is_affordable(check, plan, timed) {
        return Ok(false);
    }

    // The timed execution may have computed only the values that decide a branch or an address, so the launch
    // has to run again for its outputs.
    let actual = match execute_within(MAX_CHECK_WORK, plan, Goal::Outputs, cancelled) {
        Err(reason) if is_too_costly_or_unsupported(&reason) => return Ok(false),
        result => result?,
    };
    for expected in &check.expected {
        let buffer = &plan.launch.buffers[expected.buffer];
        let part = expected.part.unwrap_or(check.whole(buffer));
        let output = part.as_buffer(buffer);
        let actual_bytes = plan.read_part(&actual.memory, expected.buffer, part);
        let mut expected_bytes = output.data(expected.data, plan.blobs)?.to_vec();
        for patch in plan
            .patches(expected.buffer)
            .iter()
            .filter_map(|patch| patch.within(part))
        {
            patch.apply_to(&mut expected_bytes);
        }
        Check::compare(&output, part.tolerance, &actual_bytes, &expected_bytes)?;
    }
    if check.outputs.is_empty() {
        return Ok(true);
    }

    match compare_with_reference(check, plan, &actual, modules, cancelled) {
        Ok(()) => Ok(true),
        Err(reason) if is_too_costly_or_unsupported(&reason) => Ok(false),
        Err(reason) => Err(reason),
    }
}

fn is_too_costly_or_unsupported(reason: &Reason) -> bool {
    reason.code.is_skip() || reason.code == ReasonCode::TimeLimit
}

fn is_affordable(check: &Check, plan: &Plan, timed: &Execution) -> bool {
    let buffers = &plan.launch.buffers;
    let mut checked_bytes: u64 = check
        .outputs
        .iter()
        .map(|&index| buffers[index].bytes())
        .sum();
    for expected in &check.expected {
        checked_bytes += expected
            .part
            .unwrap_or(check.whole(&buffers[expected.buffer]))
            .bytes();
    }
    let operations: f64 = timed
        .totals
        .iter()
        .map(|totals| totals.operations() + totals.multiply_adds() / WARP_SIZE as f64)
        .sum();
    operations <= MAX_CHECKED_OPERATIONS && (1..=MAX_CHECKED_BYTES).contains(&checked_bytes)
}

fn compare_with_reference(
    check: &Check,
    plan: &Plan,
    actual: &Execution,
    modules: &ModuleCache,
    cancelled: &AtomicBool,
) -> Result<(), Reason> {
    let reference = Plan::new(
        plan.launch,
        &check.reference,
        plan.blobs,
        plan.hardware,
        modules,
    )?;
    let expected = execute_within(MAX_CHECK_WORK, &reference, Goal::Outputs, cancelled)?;
    for &index in &check.outputs {
        let actual_bytes = plan.read_buffer(&actual.memory, index);
        let expected_bytes = reference.read_buffer(&expected.memory, index);
        Check::compare(
            &plan.launch.buffers[index],
            check.tolerance,
            &actual_bytes,
            &expected_bytes,
        )?;
    }
    Ok(())
}
