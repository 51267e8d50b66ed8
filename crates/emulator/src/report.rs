//! Prices an execution and reports it as a measurement.

use std::collections::BTreeMap;

use strum::VariantArray;
use warpfleet_model::{Cache, Measurement};

use crate::execution::Execution;
use crate::meter::Event;
use crate::model::{Estimate, Residency, Totals};
use crate::plan::{Plan, Step};
use crate::{MODEL_VERSION, Profile};

pub fn measurement(plan: &Plan, execution: &Execution, profile: &Profile) -> Measurement {
    let estimates = estimates(plan, execution);
    let longest = plan
        .timed_steps()
        .iter()
        .zip(&estimates)
        .max_by(|a, b| a.1.time_ns.total_cmp(&b.1.time_ns));
    Measurement {
        time_ns: estimates.iter().map(|estimate| estimate.time_ns).sum(),
        extrapolated: execution.is_extrapolated,
        counters: counters(&execution.totals, &estimates),
        resources: longest
            .map(|(step, _)| resources(plan, step))
            .unwrap_or_default(),
        environment: named([
            ("model_version", MODEL_VERSION.to_string()),
            ("profile_hash", profile.hash.clone()),
        ]),
        ..Measurement::default()
    }
}

/// One for each timed call.
pub fn estimates(plan: &Plan, execution: &Execution) -> Vec<Estimate> {
    let (mut residency, costs) = (
        Residency::new(plan.launch.cache, plan.hardware),
        &plan.hardware.launch,
    );
    let mut estimate = |(index, (step, totals)): (usize, (&Step, &Totals))| {
        let local_bytes =
            step.program.frame_bytes * step.call.threads_per_block() * step.placement.wave;
        let region_bytes: Vec<_> = execution
            .memory
            .regions
            .iter()
            .map(|region| region.bytes)
            .chain([local_bytes])
            .collect();
        let launch_ns = if index == 0 {
            costs.first_call_ns
        } else {
            costs.next_call_ns
        };
        Estimate::of(
            totals,
            &region_bytes,
            &mut residency,
            launch_ns,
            plan.hardware,
        )
    };
    let mut run = || {
        plan.timed_steps()
            .iter()
            .zip(&execution.totals)
            .enumerate()
            .map(&mut estimate)
            .collect()
    };
    let first = run();
    if plan.launch.cache == Cache::Warm {
        run()
    } else {
        first
    }
}

pub fn counters(totals: &[Totals], estimates: &[Estimate]) -> BTreeMap<String, u64> {
    let events = Event::VARIANTS.iter().filter(|event| event.is_public());
    let events = events.map(|&event| {
        (
            event.into(),
            totals.iter().map(|totals| totals.count(event)).sum::<f64>(),
        )
    });
    let others = [
        (
            "instructions",
            totals.iter().map(Totals::instructions).sum(),
        ),
        (
            "shuffle_requests",
            totals.iter().map(Totals::shuffles).sum(),
        ),
        (
            "dram_read_bytes",
            estimates
                .iter()
                .map(|estimate| estimate.dram.read_bytes)
                .sum(),
        ),
        (
            "dram_write_bytes",
            estimates
                .iter()
                .map(|estimate| estimate.dram.written_bytes)
                .sum(),
        ),
    ];
    named(
        events
            .chain(others)
            .map(|(name, count)| (name, count.round() as u64)),
    )
}

fn resources(plan: &Plan, step: &Step) -> BTreeMap<String, f64> {
    let clusters = plan
        .hardware
        .device
        .sm_count
        .div_ceil(plan.hardware.limits.sms_per_cluster);
    named([
        ("registers", step.occupancy.registers.into()),
        ("shared_bytes", step.placement.shared_bytes as f64),
        ("local_bytes", step.program.local_bytes as f64),
        ("spilled_bytes", step.placement.spilled_bytes.into()),
        ("blocks_per_sm", step.occupancy.blocks_per_sm.into()),
        ("occupancy", step.occupancy.fraction),
        (
            "blocks_per_cluster",
            step.call.blocks() as f64 / f64::from(clusters),
        ),
    ])
}

fn named<T>(values: impl IntoIterator<Item = (&'static str, T)>) -> BTreeMap<String, T> {
    values
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}
