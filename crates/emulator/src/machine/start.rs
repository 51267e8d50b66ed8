//! Sets up a call, and each of its blocks.

use warpfleet_model::{Call, Reason, ReasonCode};

use super::{
    Allowance, Barriers, GlobalMemory, Machine, Paths, Stop, Straight, Warp, Words,
    address_of_region,
};
use crate::lanes::{Mask, WARP_SIZE, extend};
use crate::meter::{BlockRecord, Clock, Meter, Time};
use crate::program::{Constant, Program, Special};

/// For one block's registers, and for its frames.
const MAX_STATE_BYTES: u64 = 128 << 20;

/// The regions that a call's constants refer to.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub parameters: usize,
    /// The module's variables follow each other from here.
    pub first_variable: usize,
}

/// x runs fastest.
pub fn coordinates(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

impl<'a, 'g> Machine<'a, 'g> {
    /// The device must have admitted the call, which bounds its threads and its shared memory.
    pub fn new(
        (program, call): (&'a Program, &'a Call),
        addresses: Addresses,
        global: &'a mut GlobalMemory<'g>,
        meter: Meter<'a>,
        allowance: Allowance<'a>,
    ) -> Result<Self, Reason> {
        let warps = (call.threads_per_block() as usize).div_ceil(WARP_SIZE);
        let row_count = program.constants.len() + warps * program.warp_slots;
        let frame_bytes = program.frame_bytes.saturating_mul(call.threads_per_block());
        if frame_bytes.max((row_count * WARP_SIZE * 8) as u64) > MAX_STATE_BYTES {
            let text = format!(
                "a block's registers or local memory take more than {} MiB",
                MAX_STATE_BYTES >> 20
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        let mut rows = vec![[0; WARP_SIZE]; row_count];
        for (row, &constant) in rows.iter_mut().zip(&program.constants) {
            row.fill(match constant {
                Constant::Bits(bits) => bits,
                Constant::Parameter { at_byte, element } => {
                    let (address, bytes) =
                        (address_of_region(addresses.parameters) + at_byte.min(1 << 32), element.bytes());
                    if !global.holds(address, bytes) || at_byte % u64::from(bytes) != 0 {
                        let text =
                            format!("the kernel reads its parameters out of bounds or misaligned, at byte {at_byte}");
                        return Err(Reason::new(ReasonCode::IllegalAddress, text));
                    }
                    extend(global.read(address, bytes), element)
                }
                Constant::ParametersAddress => address_of_region(addresses.parameters),
                Constant::VariableAddress(index) => address_of_region(addresses.first_variable + index),
                Constant::DynamicSharedAddress => program.dynamic_shared_at,
                Constant::DynamicSharedBytes => call.dynamic_shared_bytes.into(),
                Constant::BlockSize(axis) => call.block[axis].into(),
                Constant::GridSize(axis) => call.grid[axis].into(),
                Constant::SmCount => meter.hardware.device.sm_count.into(),
            });
        }
        let mut machine = Self {
            program,
            straight: Straight::table(program, &meter, allowance.fidelity),
            call,
            allowance,
            global,
            meter,
            rows,
            ready: vec![Time::ZERO; row_count],
            warps: (0..warps)
                .map(|_| Warp {
                    paths: Paths::default(),
                    clock: Clock::default(),
                    polls: 0,
                })
                .collect(),
            shared: Words::new(program.shared_bytes_with(call.dynamic_shared_bytes)),
            frames: Words::new(frame_bytes),
            barriers: Barriers::default(),
            block: [0; 3],
            work: 0,
            skipped_instructions: 0.0,
        };
        machine.set_specials(None);
        Ok(machine)
    }

    pub fn run_block(&mut self, index: u64) -> Result<BlockRecord, Stop> {
        self.block = coordinates(index, self.call.grid);
        self.set_specials(Some(index));
        let threads = self.call.threads_per_block() as usize;
        for (warp, first_thread) in self.warps.iter_mut().zip((0..).step_by(WARP_SIZE)) {
            warp.paths
                .start(Mask::MAX >> (first_thread + WARP_SIZE).saturating_sub(threads));
            warp.clock = Clock::default();
        }
        self.ready.fill(Time::ZERO);
        self.shared.clear();
        self.frames.clear();
        self.barriers = Barriers::default();
        self.meter.start_block(index);

        let work_before = self.work;
        // Setting up costs the host time too, and the record costs memory.
        let program = self.program;
        let state = self.ready.len() as u64 / 16 + (self.shared.bytes + self.frames.bytes) / 512;
        self.work += state
            + (program.ops.len() + 12 * program.sites.len() + 4 * self.global.regions.len()) as u64
                / 2;
        self.run_warps()?;
        let end = self
            .warps
            .iter()
            .fold(Time::ZERO, |end, warp| end.max(warp.clock.now()));
        let end = self.meter.last_arrival(end, self.barriers.opened_at);
        Ok(self.meter.finish_block(end, self.work - work_before))
    }

    /// Sets those that follow the block's index, or without one those that are the same in every block.
    fn set_specials(&mut self, block: Option<u64>) {
        let (program, sm_count) = (self.program, self.meter.hardware.device.sm_count);
        for (special, slot) in program.specials.iter().zip(program.constants.len()..) {
            for warp in 0..self.warps.len() {
                let thread =
                    |lane: usize| coordinates((warp * WARP_SIZE + lane) as u64, self.call.block);
                self.rows[slot + warp * program.warp_slots] = match (*special, block) {
                    (Special::Block(axis), Some(_)) => [self.block[axis].into(); _],
                    (Special::Sm, Some(index)) => [index % u64::from(sm_count); _],
                    (Special::Thread(axis), None) => {
                        std::array::from_fn(|lane| thread(lane)[axis].into())
                    }
                    (Special::Lane, None) => std::array::from_fn(|lane| lane as u64),
                    (Special::Warp, None) => [warp as u64; _],
                    (Special::LaneMask(wanted), None) => std::array::from_fn(|lane| {
                        let masks: [Mask; 3] = [(1 << lane) - 1, 1 << lane, !1 << lane];
                        masks
                            .into_iter()
                            .zip(wanted)
                            .filter(|&(_, is_wanted)| is_wanted)
                            .map(|(mask, _)| u64::from(mask))
                            .sum()
                    }),
                    _ => continue,
                };
            }
        }
    }
}
