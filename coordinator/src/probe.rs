//! A launch that every sound GPU and profile passes. It travels as any lease does, so agents need not know of it.

use std::sync::LazyLock;
use std::time::Duration;

use warpfleet_model::{
    Argument, BlobId, Blobs, Buffer, Call, Check, ElementType, Expected, Fill, Launch, Pointer,
    Timing,
};
use warpfleet_proto::v1;

const BLOCKS: u32 = 256;
const THREADS: u32 = 128;

pub static PROBE: LazyLock<(Launch, Blobs)> = LazyLock::new(|| {
    let mut blobs = Blobs::default();
    let module: BlobId = blobs.insert(&include_bytes!("probe.ptx")[..]);
    let data = blobs.insert(Vec::from_iter(
        (0..BLOCKS * THREADS).flat_map(u32::to_le_bytes),
    ));
    let out = Buffer {
        name: "out".into(),
        element: ElementType::U32,
        length: (BLOCKS * THREADS).into(),
        fill: Fill::Poison,
        is_symbol: false,
    };
    let call = Call {
        module,
        kernel: "probe".into(),
        grid: [BLOCKS, 1, 1],
        block: [THREADS, 1, 1],
        dynamic_shared_bytes: 0,
        arguments: vec![Argument {
            bytes: vec![0; 8],
            pointers: vec![Pointer {
                at_byte: 0,
                buffer: 0,
            }],
        }],
        registers: None,
        grouping: Default::default(),
    };
    let check = Check {
        reference: Vec::new(),
        outputs: Vec::new(),
        expected: vec![Expected { buffer: 0, data }],
        tolerance: Default::default(),
    };
    let timing = Timing {
        budget: Duration::from_millis(10),
        ..Timing::default()
    };
    (
        Launch {
            buffers: vec![out],
            timed: vec![call],
            check: Some(check),
            timing,
            ..Launch::default()
        },
        blobs,
    )
});

/// A profile that skips it, such as a user's with tiny blocks, has not failed.
pub fn verdict(outcome: &v1::Outcome) -> Result<(), String> {
    let failure = outcome.reason().filter(|_| outcome.status() == "failed");
    failure.map_or(Ok(()), |reason| {
        Err(crate::registry::one_line(&reason.text))
    })
}

#[cfg(test)]
mod tests {
    use warpfleet_emulator::{Emulator, Profile};

    use super::*;

    #[test]
    fn every_profile_passes_it_with_its_output_checked() {
        let launch = Launch::try_from(v1::Launch::from(&PROBE.0)).unwrap();
        for profile in Profile::built_in() {
            assert!(
                Emulator::default()
                    .run(&launch, &PROBE.1, &profile, &false.into())
                    .unwrap()
                    .checked
            );
        }
    }
}
