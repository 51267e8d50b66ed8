//! The probe: a launch that every sound GPU and profile passes.
//!
//! It travels as any other lease does, so agents need not know about it.

use std::sync::LazyLock;
use std::time::Duration;

use warpfleet_model::{
    Argument, Blobs, Buffer, Call, Check, ElementType, Expected, Fill, Launch, LeaseOutcome,
    ReasonCode, Timing,
};

use super::registry::one_line;

const BLOCKS: u32 = 256;
const THREADS_PER_BLOCK: u32 = 128;
const THREADS: u32 = BLOCKS * THREADS_PER_BLOCK;

pub struct Probe {
    pub launch: Launch,
    /// The module and the expected output. They are not in the database.
    pub blobs: Blobs,
}

pub static PROBE: LazyLock<Probe> = LazyLock::new(Probe::new);

impl Probe {
    /// Each thread of the kernel writes its own index into the only buffer.
    fn new() -> Self {
        let mut blobs = Blobs::default();
        let module = blobs.insert(&include_bytes!("probe.ptx")[..]);
        let indices: Vec<u8> = (0..THREADS).flat_map(u32::to_le_bytes).collect();
        let expected = Expected {
            buffer: 0,
            data: blobs.insert(indices),
            part: None,
        };

        let launch = Launch {
            buffers: vec![Buffer::new(
                "out",
                ElementType::U32,
                THREADS.into(),
                Fill::Poison,
            )],
            timed: vec![Call {
                module,
                kernel: "probe".into(),
                grid: [BLOCKS, 1, 1],
                block: [THREADS_PER_BLOCK, 1, 1],
                dynamic_shared_bytes: 0,
                arguments: vec![Argument::buffer(0)],
                registers: None,
                grouping: Default::default(),
                carve_out: None,
            }],
            check: Some(Check {
                reference: Vec::new(),
                outputs: Vec::new(),
                expected: vec![expected],
                tolerance: Default::default(),
            }),
            timing: Timing {
                budget: Duration::from_millis(10),
                ..Timing::default()
            },
            ..Launch::default()
        };
        Self { launch, blobs }
    }
}

/// A target that skips the probe, such as a user's profile with tiny blocks, has not failed it. Nor has a
/// card whose memory other processes have filled.
pub fn verdict(outcome: &LeaseOutcome) -> Result<(), String> {
    match outcome.reason() {
        Some(reason) if reason.code == ReasonCode::AllocationFailed => Ok(()),
        Some(reason) if !reason.code.is_skip() => Err(one_line(&reason.text)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use warpfleet_emulator::{Emulator, Profile};
    use warpfleet_model::Reason;
    use warpfleet_proto::v1;

    use super::*;

    #[test]
    fn a_full_card_is_not_a_broken_one() {
        let full = Reason::new(ReasonCode::AllocationFailed, "out of memory");
        assert_eq!(verdict(&full.into()), Ok(()));

        let broken = Reason::new(ReasonCode::DriverError, "ECC error");
        assert_eq!(verdict(&broken.into()), Err("ECC error".into()));
    }

    #[test]
    fn every_profile_passes_the_probe_with_its_output_checked() {
        let launch = Launch::try_from(v1::Launch::from(&PROBE.launch)).unwrap();
        let stop = AtomicBool::new(false);
        for profile in Profile::built_in() {
            let measurement = Emulator::default()
                .run(&launch, &PROBE.blobs, &profile, &stop)
                .unwrap();
            assert!(measurement.checked);
        }
    }
}
