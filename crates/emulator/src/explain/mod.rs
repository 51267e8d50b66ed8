//! Says where a launch's time comes from, in the terms of its source.

mod accesses;
mod explanation;
mod instructions;
mod notes;
mod shared_memory;

pub use explanation::*;

use crate::execution::Execution;
use crate::machine::region_at;
use crate::meter::Sightings;
use crate::model::{Estimate, Resource, Shares, SmResource, Totals};
use crate::plan::{Plan, Step};
use crate::profile::Hardware;
use crate::program::{Memory, Op, Pipe};
use crate::{Profile, report};

/// Findings and resources below this share of the time are left out.
const LEAST_SHARE: f64 = 0.05;
const MOST_LISTED: usize = 12;

/// All that is known of one call.
struct Subject<'a> {
    plan: &'a Plan<'a>,
    hardware: &'a Hardware,
    step: &'a Step<'a>,
    totals: &'a Totals<'a>,
    seen: &'a Sightings,
    estimate: &'a Estimate,
    shares: Shares,
    time_ns: f64,
    /// The same without bank conflicts, if it has any.
    conflict_free_ns: Option<f64>,
}

pub fn explanation(
    plan: &Plan,
    execution: &Execution,
    conflict_free: Option<(&Plan, &Execution)>,
    profile: &Profile,
) -> Explanation {
    let estimates = report::estimates(plan, execution);
    let conflict_free = conflict_free.map(|(plan, execution)| report::estimates(plan, execution));
    let call = |(index, estimate): (usize, &Estimate)| {
        let totals = &execution.totals[index];
        let subject = Subject {
            plan,
            hardware: plan.hardware,
            step: &plan.timed_steps()[index],
            totals,
            seen: &execution.sightings[index],
            estimate,
            shares: Shares::of(totals, estimate, plan.hardware),
            time_ns: estimate.time_ns,
            conflict_free_ns: conflict_free
                .as_ref()
                .map(|estimates| estimates[index].time_ns),
        };
        subject.explanation()
    };
    Explanation {
        time_ns: estimates.iter().map(|estimate| estimate.time_ns).sum(),
        extrapolated: execution.is_extrapolated,
        accuracy: profile.accuracy(),
        calls: estimates.iter().enumerate().map(call).collect(),
    }
}

impl Subject<'_> {
    fn explanation(&self) -> CallExplanation {
        let groups = self.access_groups();
        let mut accesses: Vec<_> = groups.iter().map(|group| group.report()).collect();
        accesses.sort_by(|a, b| b.share_of_time.total_cmp(&a.share_of_time));
        accesses.truncate(MOST_LISTED);
        let mut findings: Vec<_> = groups.iter().flat_map(|group| group.findings()).collect();
        findings.extend(self.instruction_findings());
        findings.retain(|finding| finding.share_of_time >= LEAST_SHARE);
        findings.sort_by(|a, b| b.share_of_time.total_cmp(&a.share_of_time));
        findings.truncate(MOST_LISTED);
        let mut times = self.estimate.times_ns.clone();
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        let resources = times
            .iter()
            .enumerate()
            .filter(|&(rank, time)| rank < 3 || time.1 >= LEAST_SHARE * self.time_ns);
        let resource = |(_, &(resource, time_ns)): (usize, &(Resource, f64))| ResourceTime {
            resource: name(resource),
            time_ns,
            share: time_ns / self.time_ns,
        };
        CallExplanation {
            kernel: demangled(&self.step.call.kernel),
            grid: self.step.call.grid,
            block: self.step.call.block,
            time_ns: self.time_ns,
            limit: self.limit(&times),
            resources: resources.map(resource).collect(),
            occupancy: self.occupancy(),
            counters: report::counters(
                std::slice::from_ref(self.totals),
                std::slice::from_ref(self.estimate),
            ),
            accesses,
            findings,
            races: self.races(),
            unused_shared: self.unused_shared(),
            notes: self.notes(&groups),
        }
    }

    /// The share of the call's time for which the operations at `pcs` use `resource`.
    fn share_on(&self, resource: Resource, pcs: &[usize]) -> f64 {
        (pcs.iter()
            .map(|&pc| self.shares.time_ns(resource, pc))
            .sum::<f64>()
            / self.time_ns)
            .min(1.0)
    }

    /// The resource that they use longest, and that share.
    fn busiest(&self, pcs: &[usize]) -> (Resource, f64) {
        let shares = self
            .estimate
            .times_ns
            .iter()
            .map(|&(resource, _)| (resource, self.share_on(resource, pcs)));
        shares
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((Resource::Launch, 0.0))
    }

    fn name_at(&self, memory: Memory, address: u64) -> Option<String> {
        let program = self.totals.program;
        match memory {
            Memory::Shared => Some(
                match program
                    .shared_variables
                    .get(program.shared_variable_at(address))
                {
                    Some(variable) => format!("`{}`", demangled(&variable.name)),
                    None => "dynamic shared memory".into(),
                },
            ),
            Memory::Local => None,
            _ => self
                .plan
                .region_name(region_at(address))
                .map(|name| format!("`{}`", demangled(name))),
        }
    }
}

fn name(resource: Resource) -> &'static str {
    match resource {
        Resource::Sm(SmResource::Issue) => "instruction issue",
        Resource::Sm(SmResource::LoadStore) => "load/store unit",
        Resource::Sm(SmResource::ConstantCache) => "constant cache",
        Resource::Sm(SmResource::LinkOut) => "link from the SMs",
        Resource::Sm(SmResource::LinkIn) => "link to the SMs",
        Resource::Sm(SmResource::Translation) => "address translation",
        Resource::Pipe(Pipe::Float) => "float pipe",
        Resource::Pipe(Pipe::Double) => "double pipe",
        Resource::Pipe(Pipe::Integer | Pipe::Add) => "integer pipe",
        Resource::Pipe(Pipe::Multiply) => "integer multiplier",
        Resource::Pipe(Pipe::Special) => "special function unit",
        Resource::Pipe(Pipe::Convert) => "conversion pipe",
        Resource::Pipe(Pipe::IssueOnly) => "branch unit",
        Resource::L2 => "L2 bandwidth",
        Resource::DramBus => "DRAM bandwidth",
        Resource::DramPages => "DRAM page openings",
        Resource::AtomicsOnOneLine => "atomics on one line",
        Resource::BlockDispatch => "block dispatch",
        Resource::Latency => "latency",
        Resource::Launch => "launch",
    }
}

/// Its name within a sentence.
fn phrase(resource: Resource) -> String {
    match resource {
        Resource::Launch => "the cost of the launch".into(),
        Resource::DramPages | Resource::AtomicsOnOneLine => {
            format!("the rate of {}", name(resource))
        }
        Resource::Sm(SmResource::Issue | SmResource::Translation) => name(resource).into(),
        Resource::Sm(_) | Resource::Pipe(_) => format!("the {}", name(resource)),
        _ => name(resource).into(),
    }
}

impl Place {
    fn of(op: &Op) -> Self {
        let (file, line) = op
            .origin
            .source
            .as_ref()
            .map(|(file, line)| (file.to_string(), *line))
            .unzip();
        Self {
            file,
            line,
            ptx_line: op.origin.ptx_line,
        }
    }
}

/// A kernel's or a variable's name as in the source, without the function around a variable.
fn demangled(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types();
    let symbol = Some(name)
        .filter(|name| name.starts_with("_Z") && name.len() < 2000)
        .map(cpp_demangle::Symbol::new);
    match symbol.and_then(|symbol| symbol.ok()?.demangle(&options).ok()) {
        Some(local) if name.starts_with("_ZZ") => local.rsplit("::").next().unwrap_or(name).into(),
        other => other.unwrap_or_else(|| name.into()),
    }
}

fn percent(share: f64) -> String {
    if share < 0.0995 {
        format!("{:.1}%", 100.0 * share)
    } else {
        format!("{:.0}%", 100.0 * share)
    }
}

/// With a decimal only where it matters.
fn rounded(number: f64) -> String {
    let is_whole = number >= 10.0 || (number - number.round()).abs() < 0.05;
    if is_whole {
        format!("{number:.0}")
    } else {
        format!("{number:.1}")
    }
}
