//! The sentences about a call as a whole: its limit, its occupancy, and what is easily misread.

use super::accesses::Group;
use super::{LEAST_SHARE, OccupancyReport, Subject, percent, phrase, rounded};
use crate::meter::Event;
use crate::model::{Resource, SmResource};
use crate::program::Memory;
use crate::rules::Cap;

impl Subject<'_> {
    /// `times` are sorted, longest first.
    pub(super) fn limit(&self, times: &[(Resource, f64)]) -> String {
        let [(first, first_ns), (second, second_ns), ..] = *times else {
            return String::new();
        };
        let share = percent(first_ns / self.time_ns);
        let mut text = match first {
            Resource::Latency => {
                format!(
                    "Its limit is latency: its warps wait for their own results for {share} of the time."
                )
            }
            Resource::Sm(SmResource::LoadStore) => {
                format!(
                    "Its limit is the load/store unit (shared memory, L1 and shuffles), at {share} of the time."
                )
            }
            _ => format!("Its limit is {}, at {share} of the time.", phrase(first)),
        };
        if second_ns > 0.7 * first_ns {
            text += &format!(
                " Close behind is {}, at {}.",
                phrase(second),
                percent(second_ns / self.time_ns)
            );
        }
        text
    }

    pub(super) fn occupancy(&self) -> OccupancyReport {
        let (occupancy, call, hardware) = (&self.step.occupancy, self.step.call, self.hardware);
        let (sms, cluster) = (
            u64::from(hardware.device.sm_count),
            u64::from(hardware.limits.sms_per_cluster),
        );
        let (blocks, clusters, with_work) = (
            call.blocks(),
            sms.div_ceil(cluster),
            self.totals.blocks_with_work(),
        );
        let blocks_per_cluster = [blocks / clusters, blocks.div_ceil(clusters)];
        let capped_by: Vec<_> = occupancy.caps().map(<&str>::from).collect();

        let mut summary = format!(
            "Occupancy is {}, capped by {}: an SM holds {} of {} threads.",
            percent(occupancy.fraction),
            capped_by.join(" and "),
            count(occupancy.blocks_per_sm.into(), "block"),
            call.threads_per_block()
        );
        match occupancy.caps().next().filter(|_| occupancy.fraction < 1.0) {
            Some(Cap::Registers) if let Some(fewer) = occupancy.registers_for_another_block => {
                summary += &format!(
                    " With {fewer} registers in place of {}, it would hold more.",
                    occupancy.registers
                );
            }
            Some(Cap::SharedMemory) => {
                summary += " With less shared memory for each, it would hold more."
            }
            Some(Cap::Blocks) => summary += " Larger blocks would raise it.",
            _ => {}
        }
        if with_work < blocks {
            summary += &format!(
                " Only {with_work} of the {blocks} blocks have work, so more blocks change nothing."
            );
        }
        if with_work < sms {
            summary += &format!(" {} of the {sms} SMs stay idle.", sms - with_work);
        } else if cluster > 1 {
            let [least, most] = blocks_per_cluster;
            let each = if least == most {
                count(most, "block")
            } else {
                format!("{least} or {most} blocks")
            };
            summary +=
                &format!(" Each of the {clusters} clusters of {cluster} SMs runs {each} in all");
            let counts_one = hardware.device.compute_capability.major == 1;
            summary += if counts_one {
                ", which is what the profiler's `cta_launched` counts."
            } else {
                "."
            };
        }
        OccupancyReport {
            fraction: occupancy.fraction,
            blocks_per_sm: occupancy.blocks_per_sm,
            capped_by,
            registers: occupancy.registers,
            registers_are_estimated: call.registers.is_none(),
            shared_bytes: self.step.placement.shared_bytes,
            local_bytes: self.step.program.local_bytes,
            sms_per_cluster: hardware.limits.sms_per_cluster,
            blocks_per_cluster,
            blocks_with_work: with_work,
            summary,
        }
    }

    pub(super) fn notes(&self, groups: &[Group]) -> Vec<String> {
        let notes = [
            self.conflicts(),
            self.cheap_loads(groups),
            self.hidden_latency(),
            self.shared_and_local(),
            self.pitch(groups),
        ];
        notes.into_iter().flatten().collect()
    }

    fn shared_requests(&self) -> f64 {
        self.totals.count(Event::SharedLoadRequests) + self.totals.count(Event::SharedStoreRequests)
    }

    fn conflicts(&self) -> Option<String> {
        let slowdown = self.time_ns / self.conflict_free_ns?;
        let conflicts = self.totals.count(Event::SharedBankConflicts);
        if conflicts < LEAST_SHARE * self.shared_requests().max(1.0) {
            return None;
        }
        let effect = match slowdown {
            ..1.05 => "Bank conflicts cost it next to nothing".into(),
            _ => {
                format!("Bank conflicts make it {slowdown:.1} times as slow as it would be without")
            }
        };
        Some(format!(
            "{effect}. They add {} passes to each shared access, and those are {} of the instructions.",
            rounded(conflicts / self.shared_requests()),
            percent(self.shared_requests() / self.totals.instructions())
        ))
    }

    fn cheap_loads(&self, groups: &[Group]) -> Option<String> {
        self.estimate.limit().is_beyond_the_sm().then_some(())?;
        groups.iter().find_map(|group| {
            let [requests, traffic] = [Event::GlobalLoadRequests, Event::SectorsIn]
                .map(|event| group.events[event] / self.totals.count(event).max(1.0));
            (requests > 0.25 && traffic < requests / 3.0).then(|| {
                format!(
                    "The {} makes {} of the global loads but {} of their traffic, so shared memory would gain it little.",
                    group.what,
                    percent(requests),
                    percent(traffic)
                )
            })
        })
    }

    fn hidden_latency(&self) -> Option<String> {
        let (_, latency_ns) = self
            .estimate
            .times_ns
            .iter()
            .find(|(resource, _)| *resource == Resource::Latency)?;
        let share = latency_ns / self.time_ns;
        (self.estimate.limit().is_beyond_the_sm() && share < 0.4).then(|| {
            format!(
                "Latency is hidden already. Alone it would take {} of the time, so more warps or more loads in flight \
                 gain little.",
                percent(share)
            )
        })
    }

    fn shared_and_local(&self) -> Option<String> {
        let [shared, local] = [Event::SharedLoadRequests, Event::LocalLoadRequests]
            .map(|event| self.totals.count(event));
        (shared > 0.0).then(|| {
            format!(
                "It makes {shared:.0} shared loads and {local:.0} local loads. Local memory is not shared memory: \
                 it holds a thread's own arrays and spilled registers."
            )
        })
    }

    /// For threads that each walk a row.
    fn pitch(&self, groups: &[Group]) -> Option<String> {
        let strides = groups
            .iter()
            .filter(|group| group.example.memory == Memory::Global);
        let stride = strides
            .filter_map(|group| Some(group.example.stride?.unsigned_abs()))
            .max()?;
        let alignment = u64::from(self.hardware.device.pitch_alignment);
        (stride > 512 && !stride.is_multiple_of(alignment)).then(|| {
            format!(
                "Rows are {stride} bytes apart. `cudaMallocPitch` would make that {}: it rounds up to {alignment} bytes \
                 on this card, and not to a number of elements.",
                stride.next_multiple_of(alignment)
            )
        })
    }
}

fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
