//! The features that a launch needs of its agent. Protobuf drops the fields that a reader does not know, so an
//! older agent would otherwise run something else than was asked.

use warpfleet_model::{Fill, Launch};

use super::Malformed;

/// An agent names this feature only if it allows programs.
pub const PROGRAM_FEATURE: &str = "programs";
/// An agent with this feature reads hardware counters if its host allows. No launch needs it.
pub const COUNTING_FEATURE: &str = "counting";

struct Feature {
    name: &'static str,
    is_needed_by: fn(&Launch) -> bool,
}

/// What every agent of this release can do. A new field of `Launch` gets a feature here.
const BUILT_IN: &[Feature] = &[
    Feature {
        name: "kernel-calls",
        is_needed_by: |launch| launch.program.is_none(),
    },
    Feature {
        name: "check",
        is_needed_by: |launch| launch.check.is_some(),
    },
    Feature {
        name: "sustain",
        is_needed_by: |launch| launch.timing.sustain.is_some(),
    },
    Feature {
        name: "fp8",
        is_needed_by: |launch| {
            launch
                .buffers
                .iter()
                .any(|buffer| buffer.element.float8().is_some())
        },
    },
    Feature {
        name: "tensor-maps",
        is_needed_by: |launch| launch.tensor_maps().next().is_some(),
    },
    Feature {
        name: "offsets",
        is_needed_by: has_offsets,
    },
    Feature {
        name: "pointers-in-buffers",
        is_needed_by: |launch| {
            launch
                .buffers
                .iter()
                .any(|buffer| !buffer.relocations.is_empty())
        },
    },
    Feature {
        name: "partial-checks",
        is_needed_by: checks_a_part,
    },
    Feature {
        name: "normal-fill",
        is_needed_by: |launch| {
            launch
                .buffers
                .iter()
                .any(|buffer| matches!(buffer.fill, Fill::Normal { .. }))
        },
    },
    Feature {
        name: "carve-out",
        is_needed_by: |launch| launch.calls().any(|call| call.carve_out.is_some()),
    },
    Feature {
        name: "capture",
        is_needed_by: |launch| {
            launch
                .program
                .iter()
                .any(|program| program.captured_kernels.is_some())
        },
    },
];

fn has_offsets(launch: &Launch) -> bool {
    let mut pointers = launch
        .relocations()
        .flat_map(|relocations| &relocations.pointers);
    pointers.any(|pointer| pointer.offset_bytes > 0)
        || launch.tensor_maps().any(|map| map.offset_bytes > 0)
}

fn checks_a_part(launch: &Launch) -> bool {
    let mut expected = launch.check.iter().flat_map(|check| &check.expected);
    expected.any(|expected| expected.part.is_some())
}

/// The features that every agent of this release has.
pub fn built_in_features() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|feature| feature.name)
}

/// The features that an agent must have to run the launch.
pub fn features_of(launch: &Launch) -> impl Iterator<Item = &'static str> {
    let program = launch.program.as_ref().map(|_| PROGRAM_FEATURE);
    let needed = BUILT_IN
        .iter()
        .filter(|feature| (feature.is_needed_by)(launch));
    program
        .into_iter()
        .chain(needed.map(|feature| feature.name))
}

pub(super) fn validate_features(features: &[String]) -> Result<(), Malformed> {
    for feature in features {
        if !built_in_features().any(|own| own == feature) && feature != PROGRAM_FEATURE {
            return Err(Malformed(format!(
                "the launch needs `{feature}`, which this agent lacks: upgrade it"
            )));
        }
    }
    Ok(())
}
