//! Finds what is wrong with a group of accesses, and suggests the usual cure.

use super::accesses::AccessGroup;
use super::wording::{percent, rounded};
use super::{Finding, FindingKind};
use crate::ir::Memory;
use crate::meter::Event;
use crate::model::{AccessPattern, Resource, SmResource};
use crate::rules::{Coalescing, SECTOR_BYTES};

/// A cost below this multiple of the least possible cost is no finding.
const WASTEFUL: f64 = 1.5;
/// Translation misses and contended atomics are findings only above this share of the time.
const SIGNIFICANT_SHARE: f64 = 0.25;
const MIN_LATENCY_SHARE: f64 = 0.2;

impl AccessGroup<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let findings = match self.example.memory {
            Memory::Shared => vec![self.bank_conflict(), self.shared_atomic_contention()],
            Memory::Constant => vec![self.divergent_constant()],
            Memory::Local => vec![Some(self.local_memory())],
            Memory::Global | Memory::Generic => self.global_findings(),
        };
        findings.into_iter().flatten().collect()
    }

    fn global_findings(&self) -> Vec<Option<Finding>> {
        let mut findings = vec![
            self.partition_camping(),
            self.uncoalesced().or_else(|| self.dram_pages()),
            self.translation_misses(),
            self.global_atomic_contention(),
        ];
        // Bandwidth is reported as the cause only if none of the findings above shows that it is wasted.
        let is_efficient = findings.iter().all(Option::is_none);
        findings.push(self.latency());
        if is_efficient {
            findings.push(self.bandwidth());
        }
        findings
    }

    fn finding(&self, kind: FindingKind, share_of_time: f64, cause: &str, cure: &str) -> Finding {
        Finding {
            kind,
            place: self.place(),
            what: self.what.clone(),
            cause: cause.into(),
            share_of_time,
            cure: cure.into(),
        }
    }

    fn pattern(&self) -> &AccessPattern {
        &self.call.estimate.patterns[self.access.site]
    }

    /// The distance between the addresses of neighbouring lanes, if it is constant.
    fn stride_bytes(&self) -> Option<u64> {
        self.example.stride.map(i64::unsigned_abs)
    }

    fn describe_stride(&self) -> String {
        match self.stride_bytes() {
            Some(0) => "all lanes use one address".into(),
            Some(stride) => format!("lanes are {stride} bytes apart"),
            None => "the lanes' addresses are scattered".into(),
        }
    }

    fn bank_conflict(&self) -> Option<Finding> {
        let passes =
            self.events[Event::SharedLoadWavefronts] + self.events[Event::SharedStoreWavefronts];
        let conflict_free_passes = passes - self.events[Event::SharedBankConflicts];
        let ways = passes / conflict_free_passes.max(1.0);
        if ways < WASTEFUL {
            return None;
        }

        let cause = format!(
            "{}-way bank conflict: {}",
            rounded(ways),
            self.describe_stride()
        );
        let cure = match self.stride_bytes() {
            Some(64..) if self.access.machine_bytes <= 4 => "pad each row by one word",
            Some(64..) => "pad each row by one element",
            _ => {
                "let neighbouring lanes use neighbouring words, \
                 or pad so that their distance is an odd number of words"
            }
        };
        Some(self.finding(
            FindingKind::BankConflict,
            self.share_of_time(),
            &cause,
            cure,
        ))
    }

    fn uncoalesced(&self) -> Option<Finding> {
        let used_bytes = self.events[Event::LaneBytes];
        let moved_bytes = self.events[Event::Sectors] * SECTOR_BYTES as f64;
        let needed_bytes = used_bytes.max(self.requests() * SECTOR_BYTES as f64);
        if moved_bytes < WASTEFUL * needed_bytes {
            return None;
        }

        let mut cause = format!(
            "uncoalesced: {}, so a request takes {} transactions and uses {} of their bytes",
            self.describe_stride(),
            rounded(self.steps_per_request()),
            percent(used_bytes / moved_bytes)
        );
        if let Some(openings) = self.describe_page_openings() {
            cause += &format!(", and {openings}");
        }
        if self.call.hardware.l1.coalescing == Coalescing::InOrder {
            cause += "; this card merges only aligned runs of 4, 8 or 16-byte words, \
                      taken in the order of the lanes";
        }
        let cure = self.coalescing_cure();
        Some(self.finding(FindingKind::Uncoalesced, self.share_of_time(), &cause, cure))
    }

    fn coalescing_cure(&self) -> &'static str {
        match self.stride_bytes() {
            None => "sort or group the indices, or use more of what lies next to each address",
            Some(0) => "read the value once into shared memory, or keep it in constant memory",
            Some(stride) if stride == u64::from(self.access.bytes) => {
                "use words of 4 bytes or more, in aligned runs"
            }
            Some(..=128) => {
                "split the structs into an array for each field; padding the rows cannot help"
            }
            Some(_) => {
                "let neighbouring lanes take neighbouring elements, \
                 or pass a tile through shared memory"
            }
        }
    }

    fn partition_camping(&self) -> Option<Finding> {
        let camping = self.call.hardware.dram.camping.as_ref()?;
        let imbalance = self.pattern().byte_imbalance;
        let is_imbalanced = imbalance >= WASTEFUL;
        // Scattered accesses with little traffic are taken for lookups in a small table. Such a table lies on
        // few partitions whatever its pitch, so it is no finding.
        let has_little_traffic =
            self.events[Event::Sectors] < 0.25 * self.call.totals.count(Event::Sectors);
        let is_small_table = has_little_traffic && self.example.stride.is_none();
        if !is_imbalanced || is_small_table {
            return None;
        }

        let partitions = camping.partitions;
        let cause = format!(
            "partition camping: {}, which reaches only {} of the {partitions} memory partitions \
             at a time",
            self.describe_stride(),
            rounded(partitions as f64 / imbalance)
        );
        let cure = format!(
            "use a pitch that is no multiple of {} bytes, \
             or one with no factor in common with {partitions} partitions",
            camping.partition_bytes
        );
        let share = self
            .share_on(Resource::DramBus)
            .max(self.share_on(Resource::DramPages));
        Some(self.finding(FindingKind::PartitionCamping, share, &cause, &cure))
    }

    /// Returns a phrase only if opening the pages takes longer than moving the bytes.
    fn describe_page_openings(&self) -> Option<String> {
        if self.share_on(Resource::DramPages) <= self.share_on(Resource::DramBus) {
            return None;
        }
        let bytes = rounded(self.pattern().pages_per_byte.recip());
        Some(format!("DRAM opens a page for every {bytes} bytes"))
    }

    fn dram_pages(&self) -> Option<Finding> {
        let openings = self.describe_page_openings()?;
        let cause = format!("{openings}, since {}", self.describe_stride());
        let cure = "let the threads that run together touch neighbouring addresses";
        let share = self.share_on(Resource::DramPages);
        Some(self.finding(FindingKind::DramPages, share, &cause, cure))
    }

    fn translation_misses(&self) -> Option<Finding> {
        let translation = self.call.hardware.translation.as_ref()?;
        let share = self.share_on(Resource::Sm(SmResource::Translation));
        if share <= SIGNIFICANT_SHARE {
            return None;
        }

        let reach_mib = (translation.page_bytes * u64::from(translation.entries)) >> 20;
        let cause = format!(
            "the addresses spread over more than the {reach_mib} MiB \
             that an SM has translations for"
        );
        let cure = "sort the indices, or take the data in smaller parts";
        Some(self.finding(FindingKind::Translation, share, &cause, cure))
    }

    fn latency(&self) -> Option<Finding> {
        let estimate = self.call.estimate;
        let share = self.share_on(Resource::Latency);
        if estimate.limit() != Resource::Latency || share < MIN_LATENCY_SHARE {
            return None;
        }

        let cycles = estimate.wait_cycles(&self.events) / self.requests();
        let in_flight = rounded(self.call.attribution.loads_in_flight.max(1.0));
        let cause = format!(
            "latency: a request takes {cycles:.0} clocks, \
             and a warp has about {in_flight} in flight"
        );
        let cure = "start several independent loads before using the first, or run more warps";
        Some(self.finding(FindingKind::Latency, share, &cause, cure))
    }

    fn bandwidth(&self) -> Option<Finding> {
        let limit = self.call.estimate.limit();
        let level;
        let cure;
        match limit {
            Resource::DramBus => {
                level = "DRAM";
                cure = "move fewer bytes: use narrower types, or fuse kernels";
            }
            Resource::L2 | Resource::Sm(SmResource::LinkIn | SmResource::LinkOut) => {
                level = "L2";
                cure = "keep what is used again in shared memory or registers";
            }
            Resource::Sm(SmResource::LoadStore) => {
                level = "L1";
                cure = "use wider accesses, and keep what is used again in registers";
            }
            _ => return None,
        }
        let cause = format!("the bandwidth of {level}");
        Some(self.finding(FindingKind::Bandwidth, self.share_on(limit), &cause, cure))
    }

    fn shared_atomic_contention(&self) -> Option<Finding> {
        if !self.access.action.is_atomic() {
            return None;
        }
        let passes = rounded(self.steps_per_request());
        let cause = format!("atomics take {passes} passes for each request");
        let cure = "add within the warp first, or give each warp its own copy";
        let share = self.share_of_time();
        Some(self.finding(FindingKind::AtomicContention, share, &cause, cure))
    }

    fn global_atomic_contention(&self) -> Option<Finding> {
        let share = self.share_on(Resource::AtomicsOnOneLine);
        if !self.access.action.is_atomic() || share <= SIGNIFICANT_SHARE {
            return None;
        }
        let cause = "atomics on the same few lines go one after another";
        let cure = "add within the block first, in shared memory or with shuffles";
        Some(self.finding(FindingKind::AtomicContention, share, cause, cure))
    }

    fn divergent_constant(&self) -> Option<Finding> {
        let addresses = self.steps_per_request();
        if addresses < WASTEFUL {
            return None;
        }
        let cause = format!(
            "constant memory serves one address at a time, and a request has {}",
            rounded(addresses)
        );
        let cure = "move the table to shared or global memory";
        let share = self.share_of_time();
        Some(self.finding(FindingKind::DivergentConstant, share, &cause, cure))
    }

    fn local_memory(&self) -> Finding {
        let cause = "an array that is indexed by a variable lives in local memory, \
                     which is as far away as global memory";
        let cure = "index it by constants, as in an unrolled loop, or move it to shared memory";
        self.finding(FindingKind::LocalMemory, self.share_of_time(), cause, cure)
    }
}
