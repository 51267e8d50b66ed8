//! Computes how many blocks an SM holds at once, by the rules of NVIDIA's occupancy calculator.

use strum::{IntoStaticStr, VariantArray};
use warpfleet_model::{Reason, ReasonCode};

use crate::lanes::WARP_SIZE;
use crate::profile::Hardware;

const THREADS_PER_WARP: u32 = WARP_SIZE as u32;

/// The resources that one block takes.
#[derive(Clone, Copy)]
pub struct BlockUsage {
    pub warps: u32,
    pub registers_per_thread: u32,
    /// An estimate is lowered until the block fits, because a guess must not refuse a kernel.
    pub registers_are_estimated: bool,
    pub shared_bytes: u64,
    pub carve_out_percent: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    pub blocks_per_sm: u32,
    /// The resident warps as a share of the most that an SM can hold.
    pub fraction: f64,
    /// The registers of each thread.
    pub registers: u32,
    /// The most registers per thread with which the register file would hold one block more.
    pub registers_for_another_block: Option<u32>,
    /// The shared memory that each SM sets aside, if the call chooses that and the device lets it.
    pub carve_out_bytes: Option<u32>,
    allowed_blocks: AllowedBlocks,
}

/// A resource that can limit occupancy.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Limiter {
    Threads,
    Blocks,
    Registers,
    #[strum(serialize = "shared memory")]
    SharedMemory,
}

/// How many blocks each resource of an SM would allow on its own.
#[derive(Clone, Copy, Debug, PartialEq)]
struct AllowedBlocks {
    threads: u32,
    blocks: u32,
    registers: u32,
    shared_memory: u32,
}

impl AllowedBlocks {
    fn by(self, limiter: Limiter) -> u32 {
        match limiter {
            Limiter::Threads => self.threads,
            Limiter::Blocks => self.blocks,
            Limiter::Registers => self.registers,
            Limiter::SharedMemory => self.shared_memory,
        }
    }

    fn fewest(self) -> u32 {
        self.threads
            .min(self.blocks)
            .min(self.registers)
            .min(self.shared_memory)
    }
}

impl Occupancy {
    /// Fails if not even one block fits on an SM.
    pub fn of(usage: BlockUsage, hardware: &Hardware) -> Result<Self, Reason> {
        let carve_out_bytes = carve_out_bytes(usage, hardware);
        let shared_bytes_per_sm = carve_out_bytes.unwrap_or(hardware.limits.shared_bytes_per_sm);
        let by_shared_memory =
            blocks_by_shared_memory(usage.shared_bytes, shared_bytes_per_sm, hardware);
        if by_shared_memory == 0 {
            let text = format!(
                "{} bytes of shared memory are more than this device's limit of {}",
                usage.shared_bytes, hardware.device.max_shared_bytes_per_block
            );
            return Err(Reason::new(ReasonCode::TooMuchSharedMemory, text));
        }

        let warps = usage.warps;
        let registers = registers_that_fit(usage, hardware)?;
        let max_warps = (hardware.device.max_threads_per_sm / THREADS_PER_WARP).max(warps);
        let allowed_blocks = AllowedBlocks {
            threads: max_warps / warps,
            blocks: hardware.limits.max_blocks_per_sm,
            registers: blocks_by_registers(warps, registers, hardware),
            shared_memory: by_shared_memory,
        };

        let blocks_per_sm = allowed_blocks.fewest();
        let registers_for_another_block = (1..registers)
            .rfind(|&fewer| blocks_by_registers(warps, fewer, hardware) > blocks_per_sm);
        Ok(Self {
            blocks_per_sm,
            fraction: f64::from(blocks_per_sm * warps) / f64::from(max_warps),
            registers,
            registers_for_another_block,
            carve_out_bytes,
            allowed_blocks,
        })
    }

    /// The resources that allow no further block.
    pub fn limiters(&self) -> impl Iterator<Item = Limiter> {
        let all = Limiter::VARIANTS.iter().copied();
        all.filter(|&limiter| self.allowed_blocks.by(limiter) == self.blocks_per_sm)
    }
}

/// The smallest capacity that the device offers which holds both the preferred share and one block.
fn carve_out_bytes(usage: BlockUsage, hardware: &Hardware) -> Option<u32> {
    let percent = usage.carve_out_percent.filter(|_| hardware.l1.is_unified)?;
    let most = hardware.limits.shared_bytes_per_sm;
    let preferred = u64::from(most) * u64::from(percent) / 100;
    let needed = preferred.max(allocated_shared_bytes(usage.shared_bytes, hardware));

    let capacities = hardware
        .l1
        .carve_outs_kib
        .iter()
        .map(|kib| kib.saturating_mul(1024));
    let sufficient = capacities.filter(|&bytes| u64::from(bytes) >= needed);
    Some(sufficient.fold(most, u32::min))
}

fn allocated_shared_bytes(shared_bytes: u64, hardware: &Hardware) -> u64 {
    let limits = &hardware.limits;
    let bytes = shared_bytes.min(u32::MAX.into()) + u64::from(limits.reserved_shared_bytes);
    bytes.next_multiple_of(limits.shared_unit_bytes.into())
}

fn blocks_by_shared_memory(
    shared_bytes: u64,
    shared_bytes_per_sm: u32,
    hardware: &Hardware,
) -> u32 {
    if shared_bytes > hardware.device.max_shared_bytes_per_block.into() {
        return 0;
    }
    u64::from(shared_bytes_per_sm)
        .checked_div(allocated_shared_bytes(shared_bytes, hardware))
        .map_or(u32::MAX, |blocks| blocks as u32)
}

/// The registers per thread that the kernel runs with.
fn registers_that_fit(usage: BlockUsage, hardware: &Hardware) -> Result<u32, Reason> {
    let limits = &hardware.limits;
    let mut registers = usage.registers_per_thread;
    if usage.registers_are_estimated {
        registers = (1..=registers.min(limits.max_registers_per_thread))
            .rfind(|&candidate| blocks_by_registers(usage.warps, candidate, hardware) > 0)
            .unwrap_or(1);
    }

    if blocks_by_registers(usage.warps, registers, hardware) == 0 {
        let text = format!(
            "{registers} registers for each of {} threads are too many: \
             a thread can have {} and an SM {}",
            usage.warps * THREADS_PER_WARP,
            limits.max_registers_per_thread,
            limits.registers_per_sm
        );
        return Err(Reason::new(ReasonCode::TooManyRegisters, text));
    }
    Ok(registers)
}

fn blocks_by_registers(warps: u32, registers: u32, hardware: &Hardware) -> u32 {
    let limits = &hardware.limits;
    if registers > limits.max_registers_per_thread {
        return 0;
    }

    let unit = if limits.double_unit_at.contains(&registers) {
        2 * limits.register_unit
    } else {
        limits.register_unit
    };
    let per_warp = THREADS_PER_WARP * registers.max(1);
    match limits.register_file_parts {
        Some(parts) => {
            let warps_per_part = limits.registers_per_sm / parts / per_warp.next_multiple_of(unit);
            parts * warps_per_part / warps
        }
        None => {
            let per_block = (per_warp * warps.next_multiple_of(2)).next_multiple_of(unit);
            limits.registers_per_sm / per_block
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;

    fn occupancy(profile_name: &str, usage: BlockUsage) -> Result<Occupancy, ReasonCode> {
        let profile = Profile::built_in()
            .into_iter()
            .find(|profile| profile.name() == profile_name)
            .unwrap();
        Occupancy::of(usage, &profile.hardware).map_err(|reason| reason.code)
    }

    fn usage(threads: u32, registers_per_thread: u32, shared_bytes: u64) -> BlockUsage {
        BlockUsage {
            warps: threads / 32,
            registers_per_thread,
            registers_are_estimated: false,
            shared_bytes,
            carve_out_percent: None,
        }
    }

    #[track_caller]
    fn check(profile_name: &str, usage: BlockUsage, blocks_per_sm: u32, fraction: f64) {
        let occupancy = occupancy(profile_name, usage).unwrap();
        assert_eq!(occupancy.blocks_per_sm, blocks_per_sm);
        assert_eq!(occupancy.fraction, fraction);
    }

    #[test]
    fn each_resource_can_be_the_limit() {
        check("tesla-c1060", usage(512, 29, 0), 1, 0.5);
        check("geforce-8800-gtx", usage(256, 10, 0), 3, 1.0);
        check("geforce-8800-gtx", usage(256, 11, 0), 2, 2.0 / 3.0);
        check("gtx-480", usage(192, 20, 0), 8, 1.0);
        check("gtx-480", usage(192, 21, 0), 7, 0.875);
        check("h100", usage(32, 16, 0), 32, 0.5);
        check("h100", usage(256, 33, 0), 6, 0.75);
        check("a100", usage(256, 32, 41 * 1024), 3, 0.375);
    }

    #[test]
    fn a_carve_out_is_rounded_up_to_a_capacity_that_holds_a_block() {
        let with_carve_out = |percent| BlockUsage {
            carve_out_percent: Some(percent),
            ..usage(256, 32, 15 * 1024)
        };
        check("h100", with_carve_out(0), 1, 0.125);
        check("h100", with_carve_out(25), 4, 0.5);
        check("h100", with_carve_out(100), 8, 1.0);
        check("tesla-t4", with_carve_out(0), 2, 0.5);
        check("gtx-980", with_carve_out(0), 6, 0.75);
    }

    #[test]
    fn only_a_true_count_of_registers_refuses_a_kernel() {
        let counted = usage(512, 29, 0);
        assert_eq!(
            occupancy("geforce-8800-gtx", counted),
            Err(ReasonCode::TooManyRegisters)
        );

        let estimated = BlockUsage {
            registers_are_estimated: true,
            ..counted
        };
        check("geforce-8800-gtx", estimated, 1, 2.0 / 3.0);
    }

    #[test]
    fn too_much_shared_memory_refuses_a_kernel() {
        assert_eq!(
            occupancy("tesla-c1060", usage(32, 8, 16_385)),
            Err(ReasonCode::TooMuchSharedMemory)
        );
    }
}
