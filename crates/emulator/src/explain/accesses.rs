//! Groups memory instructions by line and buffer, and finds what is wrong with each group.

use std::collections::BTreeMap;

use super::{AccessReport, Finding, FindingKind, Place, Subject, percent, rounded};
use crate::meter::{Event, Example, Tally};
use crate::model::{Resource, SmResource};
use crate::program::{Access, Action, Memory};
use crate::rules::{Coalescing, SECTOR_BYTES};

/// A cost below this multiple of the least possible is no finding.
const WASTEFUL: f64 = 1.5;

pub struct Group<'a> {
    subject: &'a Subject<'a>,
    pub what: String,
    /// Of its first instruction.
    access: &'a Access,
    pub example: Example,
    pub pcs: Vec<usize>,
    pub events: Tally<f64>,
}

impl Subject<'_> {
    pub(super) fn access_groups(&self) -> Vec<Group<'_>> {
        let (program, mut groups) = (self.totals.program, BTreeMap::new());
        for (site, example) in self.seen.examples.iter().enumerate() {
            let ((op, access), &Some(example)) = (program.site(site), example) else {
                continue;
            };
            let (action, preposition) = match access.action {
                Action::Load => ("load", "of"),
                Action::Store => ("store", "to"),
                Action::Atomic(_) => ("atomic", "on"),
                Action::CopyToShared { .. } => ("asynchronous copy", "of"),
            };
            let what = match self.name_at(example.memory, example.address) {
                Some(name) => format!("{} {action} {preposition} {name}", example.memory),
                None => format!("{} {action}", example.memory),
            };
            let (pcs, events) = Default::default();
            let key = (op.origin.source.clone(), what.clone());
            let group = groups.entry(key).or_insert(Group {
                subject: self,
                what,
                access,
                example,
                pcs,
                events,
            });
            group.pcs.push(program.sites[site]);
            group
                .events
                .0
                .iter_mut()
                .zip(self.totals.sites[site].0)
                .for_each(|(sum, count)| *sum += count);
        }
        groups
            .into_values()
            .filter(|group| group.requests() > 0.0)
            .collect()
    }
}

impl Group<'_> {
    pub fn requests(&self) -> f64 {
        self.events[Event::Requests]
    }

    fn cost_per_request(&self) -> f64 {
        (self.events[Event::Steps] / self.requests()).max(1.0)
    }

    fn place(&self) -> Place {
        Place::of(&self.subject.totals.program.ops[self.pcs[0]])
    }

    pub fn report(&self) -> AccessReport {
        let traffic = self.subject.totals.count(Event::L2Sectors).max(1.0);
        AccessReport {
            place: self.place(),
            what: self.what.clone(),
            requests: self.requests().round() as u64,
            cost_per_request: self.cost_per_request(),
            share_of_traffic: self.events[Event::L2Sectors] / traffic,
            share_of_time: self.subject.busiest(&self.pcs).1,
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let findings = match self.example.memory {
            Memory::Shared => vec![self.bank_conflict(), self.contention()],
            Memory::Constant => vec![self.divergent_constant()],
            Memory::Local => vec![self.local_memory()],
            Memory::Global | Memory::Generic => {
                let scattered = self.uncoalesced().or_else(|| self.pages());
                let faults = [
                    self.camping(),
                    scattered,
                    self.translation(),
                    self.contention(),
                ];
                let bandwidth = self
                    .bandwidth()
                    .filter(|_| faults.iter().all(Option::is_none));
                faults
                    .into_iter()
                    .chain([self.latency(), bandwidth])
                    .collect()
            }
        };
        findings.into_iter().flatten().collect()
    }

    fn share_on(&self, resources: &[Resource]) -> f64 {
        resources
            .iter()
            .map(|&resource| self.subject.share_on(resource, &self.pcs))
            .fold(0.0, f64::max)
    }

    fn share(&self) -> f64 {
        self.subject.busiest(&self.pcs).1
    }

    fn finding(
        &self,
        kind: FindingKind,
        share_of_time: f64,
        cause: String,
        cure: impl Into<String>,
    ) -> Option<Finding> {
        Some(Finding {
            kind,
            place: self.place(),
            what: self.what.clone(),
            cause,
            share_of_time,
            cure: cure.into(),
        })
    }

    fn spacing(&self) -> String {
        match self.example.stride {
            Some(0) => "all lanes use one address".into(),
            Some(stride) => format!("lanes are {} bytes apart", stride.unsigned_abs()),
            None => "the lanes' addresses are scattered".into(),
        }
    }

    fn bank_conflict(&self) -> Option<Finding> {
        let passes =
            self.events[Event::SharedLoadWavefronts] + self.events[Event::SharedStoreWavefronts];
        let ways = Some(passes / (passes - self.events[Event::SharedBankConflicts]).max(1.0));
        let ways = ways.filter(|&ways| ways >= WASTEFUL)?;
        let cure = match self.example.stride {
            Some(stride) if stride.unsigned_abs() >= 64 && self.access.machine_bytes <= 4 => {
                "pad each row by one word"
            }
            Some(stride) if stride.unsigned_abs() >= 64 => "pad each row by one element",
            _ => {
                "let neighbouring lanes use neighbouring words, or pad so that their distance is an odd number of words"
            }
        };
        let cause = format!("{}-way bank conflict: {}", rounded(ways), self.spacing());
        self.finding(FindingKind::BankConflict, self.share(), cause, cure)
    }

    fn uncoalesced(&self) -> Option<Finding> {
        let moved = self.events[Event::Sectors] * SECTOR_BYTES as f64;
        let needed = self.events[Event::LaneBytes].max(self.requests() * SECTOR_BYTES as f64);
        if moved < WASTEFUL * needed {
            return None;
        }
        let (transactions, used) = (
            rounded(self.cost_per_request()),
            percent(self.events[Event::LaneBytes] / moved),
        );
        let mut cause = format!(
            "uncoalesced: {}, so a request takes {transactions} transactions",
            self.spacing()
        );
        cause += &format!(" and uses {used} of their bytes");
        if let Some(openings) = self.page_openings() {
            cause += &format!(", and {openings}");
        }
        let is_in_order = self.subject.hardware.l1.coalescing == Coalescing::InOrder;
        if is_in_order {
            cause += "; this card merges only aligned runs of 4, 8 or 16-byte words, taken in the order of the lanes";
        }
        let cure = match self.example.stride.map(i64::unsigned_abs) {
            None => "sort or group the indices, or use more of what lies next to each address",
            Some(0) => "read the value once into shared memory, or keep it in constant memory",
            Some(stride) if stride == self.access.bytes.into() => {
                "use words of 4 bytes or more, in aligned runs"
            }
            Some(..=128) => {
                "split the structs into an array for each field; padding the rows cannot help"
            }
            Some(_) => {
                "let neighbouring lanes take neighbouring elements, or pass a tile through shared memory"
            }
        };
        self.finding(FindingKind::Uncoalesced, self.share(), cause, cure)
    }

    fn camping(&self) -> Option<Finding> {
        let camping = self.subject.hardware.dram.camping.as_ref()?;
        let load = Some(self.subject.estimate.sites[self.access.site].bus_load)
            .filter(|&load| load >= WASTEFUL)?;
        let (all, bytes) = (camping.partitions, camping.partition_bytes);
        // A small table lies on few partitions whatever its pitch.
        if self.events[Event::Sectors] < 0.25 * self.subject.totals.count(Event::Sectors)
            && self.example.stride.is_none()
        {
            return None;
        }
        let cause = format!(
            "partition camping: {}, which reaches only {} of the {all} memory partitions at a time",
            self.spacing(),
            rounded(all as f64 / load)
        );
        let cure = format!(
            "use a pitch that is no multiple of {bytes} bytes, or one with no factor in common with {all} partitions"
        );
        self.finding(
            FindingKind::PartitionCamping,
            self.share_on(&[Resource::DramBus, Resource::DramPages]),
            cause,
            cure,
        )
    }

    /// A phrase, if they take longer than moving the bytes.
    fn page_openings(&self) -> Option<String> {
        let bytes = rounded(
            self.subject.estimate.sites[self.access.site]
                .pages_per_byte
                .recip(),
        );
        (self.share_on(&[Resource::DramPages]) > self.share_on(&[Resource::DramBus]))
            .then(|| format!("DRAM opens a page for every {bytes} bytes"))
    }

    fn pages(&self) -> Option<Finding> {
        let cause = format!("{}, since {}", self.page_openings()?, self.spacing());
        let cure = "let the threads that run together touch neighbouring addresses";
        self.finding(
            FindingKind::DramPages,
            self.share_on(&[Resource::DramPages]),
            cause,
            cure,
        )
    }

    fn translation(&self) -> Option<Finding> {
        let translation = self.subject.hardware.translation.as_ref()?;
        let share = Some(self.share_on(&[Resource::Sm(SmResource::Translation)]))
            .filter(|&share| share > 0.25)?;
        let reach = (translation.page_bytes * u64::from(translation.entries)) >> 20;
        let cause = format!(
            "the addresses spread over more than the {reach} MiB that an SM has translations for"
        );
        self.finding(
            FindingKind::Translation,
            share,
            cause,
            "sort the indices, or take the data in smaller parts",
        )
    }

    fn latency(&self) -> Option<Finding> {
        let subject = self.subject;
        let share = self.share_on(&[Resource::Latency]);
        if subject.estimate.limit() != Resource::Latency || share < 0.2 {
            return None;
        }
        let cycles = subject.shares.wait_cycles(&self.events) / self.requests();
        let cause = format!(
            "latency: a request takes {cycles:.0} clocks, and a warp has about {} in flight",
            rounded(subject.shares.loads_in_flight.max(1.0))
        );
        let cure = "start several independent loads before using the first, or run more warps";
        self.finding(FindingKind::Latency, share, cause, cure)
    }

    fn bandwidth(&self) -> Option<Finding> {
        let limit = self.subject.estimate.limit();
        let (what, cure) = match limit {
            Resource::DramBus => (
                "DRAM",
                "move fewer bytes: use narrower types, or fuse kernels",
            ),
            Resource::L2 | Resource::Sm(SmResource::LinkIn | SmResource::LinkOut) => (
                "L2",
                "keep what is used again in shared memory or registers",
            ),
            Resource::Sm(SmResource::LoadStore) => (
                "L1",
                "use wider accesses, and keep what is used again in registers",
            ),
            _ => return None,
        };
        self.finding(
            FindingKind::Bandwidth,
            self.share_on(&[limit]),
            format!("the bandwidth of {what}"),
            cure,
        )
    }

    fn contention(&self) -> Option<Finding> {
        let Action::Atomic(_) = self.access.action else {
            return None;
        };
        let (share, cause, cure) = match self.example.memory {
            Memory::Shared => (
                self.share(),
                format!(
                    "atomics take {} passes for each request",
                    rounded(self.cost_per_request())
                ),
                "add within the warp first, or give each warp its own copy",
            ),
            _ => (
                Some(self.share_on(&[Resource::AtomicsOnOneLine])).filter(|&share| share > 0.25)?,
                "atomics on the same few lines go one after another".into(),
                "add within the block first, in shared memory or with shuffles",
            ),
        };
        self.finding(FindingKind::AtomicContention, share, cause, cure)
    }

    fn divergent_constant(&self) -> Option<Finding> {
        let addresses = Some(self.cost_per_request()).filter(|&addresses| addresses >= WASTEFUL)?;
        let cause = format!(
            "constant memory serves one address at a time, and a request has {}",
            rounded(addresses)
        );
        self.finding(
            FindingKind::DivergentConstant,
            self.share(),
            cause,
            "move the table to shared or global memory",
        )
    }

    fn local_memory(&self) -> Option<Finding> {
        let cause = "an array that is indexed by a variable lives in local memory, which is as far away as global memory";
        let cure = "index it by constants, as in an unrolled loop, or move it to shared memory";
        self.finding(FindingKind::LocalMemory, self.share(), cause.into(), cure)
    }
}
