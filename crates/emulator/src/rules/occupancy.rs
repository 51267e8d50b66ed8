//! How many blocks an SM holds at once, as NVIDIA's occupancy calculator has it.

use strum::{IntoStaticStr, VariantArray};
use warpfleet_model::{Reason, ReasonCode};

use crate::profile::Hardware;

/// What one block takes.
#[derive(Clone, Copy)]
pub struct Usage {
    pub warps: u32,
    pub registers: u32,
    /// The registers are only a guess, which must not keep a kernel from running.
    pub is_estimate: bool,
    pub shared_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    pub blocks_per_sm: u32,
    /// Resident warps as a share of the most that an SM can hold.
    pub fraction: f64,
    pub registers: u32,
    /// The most with which registers would allow one block more.
    pub registers_for_another_block: Option<u32>,
    /// The blocks that each `Cap` allows.
    allowed: [u32; 4],
}

#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Cap {
    Threads,
    Blocks,
    Registers,
    #[strum(serialize = "shared memory")]
    SharedMemory,
}

impl Occupancy {
    /// Each limit that allows no further block.
    pub fn caps(&self) -> impl Iterator<Item = Cap> {
        let caps = Cap::VARIANTS.iter().zip(self.allowed);
        caps.filter(|&(_, allowed)| allowed == self.blocks_per_sm)
            .map(|(&cap, _)| cap)
    }

    pub fn of(usage: Usage, hardware: &Hardware) -> Result<Self, Reason> {
        let Usage {
            warps,
            mut registers,
            is_estimate,
            shared_bytes,
        } = usage;
        let (limits, device) = (&hardware.limits, &hardware.device);
        let by_shared = match shared_bytes.saturating_add(limits.reserved_shared_bytes.into()) {
            _ if shared_bytes > device.max_shared_bytes_per_block.into() => 0,
            0 => u32::MAX,
            bytes => {
                limits.shared_bytes_per_sm
                    / (bytes as u32).next_multiple_of(limits.shared_unit_bytes)
            }
        };
        if by_shared == 0 {
            let limit = device.max_shared_bytes_per_block;
            let text = format!(
                "{shared_bytes} bytes of shared memory are more than this device's limit of {limit}"
            );
            return Err(Reason::new(ReasonCode::TooMuchSharedMemory, text));
        }
        let fits = |&registers: &u32| by_registers(warps, registers, hardware) > 0;
        if is_estimate {
            registers = (1..=registers.min(limits.max_registers_per_thread))
                .rev()
                .find(fits)
                .unwrap_or(1);
        }
        if !fits(&registers) {
            let text = format!(
                "{registers} registers for each of {} threads are too many: a thread can have {} and an SM {}",
                warps * 32,
                limits.max_registers_per_thread,
                limits.registers_per_sm
            );
            return Err(Reason::new(ReasonCode::TooManyRegisters, text));
        }
        let most_warps = (device.max_threads_per_sm / 32).max(warps);
        let allowed = [
            most_warps / warps,
            limits.max_blocks_per_sm,
            by_registers(warps, registers, hardware),
            by_shared,
        ];
        let blocks_per_sm = allowed.into_iter().fold(u32::MAX, u32::min);
        Ok(Self {
            blocks_per_sm,
            fraction: f64::from(blocks_per_sm * warps) / f64::from(most_warps),
            registers,
            registers_for_another_block: (1..registers)
                .rfind(|&fewer| by_registers(warps, fewer, hardware) > blocks_per_sm),
            allowed,
        })
    }
}

fn by_registers(warps: u32, registers: u32, hardware: &Hardware) -> u32 {
    let limits = &hardware.limits;
    if registers > limits.max_registers_per_thread {
        return 0;
    }
    let unit = limits.register_unit << u32::from(limits.double_unit_at.contains(&registers));
    let per_warp = 32 * registers.max(1);
    match limits.register_file_parts {
        Some(parts) => {
            parts * (limits.registers_per_sm / parts / per_warp.next_multiple_of(unit)) / warps
        }
        None => {
            limits.registers_per_sm / (per_warp * warps.next_multiple_of(2)).next_multiple_of(unit)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Profile;

    fn of(name: &str, usage: Usage) -> Result<(u32, f64), ReasonCode> {
        let profile = Profile::built_in()
            .into_iter()
            .find(|profile| profile.name() == name)
            .unwrap();
        Occupancy::of(usage, &profile.hardware)
            .map(|o| (o.blocks_per_sm, o.fraction))
            .map_err(|reason| reason.code)
    }

    fn usage(threads: u32, registers: u32, shared_bytes: u64) -> Usage {
        Usage {
            warps: threads / 32,
            registers,
            is_estimate: false,
            shared_bytes,
        }
    }

    #[test]
    fn each_resource_can_be_the_limit() {
        assert_eq!(of("tesla-c1060", usage(512, 29, 0)), Ok((1, 0.5)));
        assert_eq!(of("geforce-8800-gtx", usage(256, 10, 0)), Ok((3, 1.0)));
        assert_eq!(
            of("geforce-8800-gtx", usage(256, 11, 0)),
            Ok((2, 2.0 / 3.0))
        );
        assert_eq!(of("gtx-480", usage(192, 20, 0)), Ok((8, 1.0)));
        assert_eq!(of("gtx-480", usage(192, 21, 0)), Ok((7, 0.875)));
        assert_eq!(of("h100", usage(32, 16, 0)), Ok((32, 0.5)));
        assert_eq!(of("h100", usage(256, 33, 0)), Ok((6, 0.75)));
        assert_eq!(of("a100", usage(256, 32, 41 * 1024)), Ok((3, 0.375)));
    }

    #[test]
    fn only_a_true_count_of_registers_refuses_a_kernel() {
        assert_eq!(
            of("geforce-8800-gtx", usage(512, 29, 0)),
            Err(ReasonCode::TooManyRegisters)
        );
        assert_eq!(
            of(
                "geforce-8800-gtx",
                Usage {
                    is_estimate: true,
                    ..usage(512, 29, 0)
                }
            ),
            Ok((1, 2.0 / 3.0))
        );
        assert_eq!(
            of("tesla-c1060", usage(32, 8, 16_385)),
            Err(ReasonCode::TooMuchSharedMemory)
        );
    }
}
