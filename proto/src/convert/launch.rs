//! Launches on the wire.

use warpfleet_model::{Cache, Check, Launch, Program, Timing};

use super::features::{features_of, validate_features};
use super::{Malformed, convert_all, duration, ensure};
use crate::v1;

impl From<&Launch> for v1::Launch {
    fn from(launch: &Launch) -> Self {
        Self {
            features: features_of(launch).map(Into::into).collect(),
            buffers: launch.buffers.iter().map(Into::into).collect(),
            variables: launch.variables.clone(),
            spilled_bytes: launch.spilled_bytes,
            setup: launch.setup.iter().map(Into::into).collect(),
            timed: launch.timed.iter().map(Into::into).collect(),
            check: launch.check.as_ref().map(Into::into),
            warm_cache: launch.cache == Cache::Warm,
            refilled: indices_to_wire(&launch.refilled),
            precision: launch.timing.precision,
            budget_s: launch.timing.budget.as_secs_f64(),
            time_limit_s: launch.timing.limit.as_secs_f64(),
            sustain_s: launch.timing.sustain.map(|time| time.as_secs_f64()),
            program: launch.program.as_deref().map(Into::into),
        }
    }
}

impl TryFrom<v1::Launch> for Launch {
    type Error = Malformed;

    fn try_from(wire: v1::Launch) -> Result<Self, Malformed> {
        validate_features(&wire.features)?;
        let launch = Self {
            buffers: convert_all(wire.buffers)?,
            variables: wire.variables,
            spilled_bytes: wire.spilled_bytes,
            setup: convert_all(wire.setup)?,
            refilled: indices_from_wire(&wire.refilled),
            timed: convert_all(wire.timed)?,
            check: wire.check.map(Check::try_from).transpose()?,
            cache: if wire.warm_cache {
                Cache::Warm
            } else {
                Cache::Cold
            },
            timing: Timing {
                precision: wire.precision,
                budget: duration(wire.budget_s)?,
                limit: duration(wire.time_limit_s)?,
                sustain: wire.sustain_s.map(duration).transpose()?,
            },
            program: match wire.program {
                Some(program) => Some(Box::new(Program::try_from(program)?)),
                None => None,
            },
        };
        ensure(
            launch.timed.is_empty() == launch.program.is_some(),
            "a launch has calls to time, or else a program",
        )?;
        validate_buffer_indices(&launch)?;
        validate_ranges(&launch)?;
        Ok(launch)
    }
}

/// Makes sure that tensors and checked parts lie inside their buffers, whose indices must be valid.
fn validate_ranges(launch: &Launch) -> Result<(), Malformed> {
    for map in launch.tensor_maps() {
        map.validate(&launch.buffers[map.buffer])
            .map_err(|cause| Malformed(format!("in a tensor map, {cause}")))?;
    }
    for expected in launch.check.iter().flat_map(|check| &check.expected) {
        let buffer = &launch.buffers[expected.buffer];
        ensure(
            expected.part.is_none_or(|part| part.fits_in(buffer)),
            "a checked part lies outside its buffer",
        )?;
    }
    Ok(())
}

fn validate_buffer_indices(launch: &Launch) -> Result<(), Malformed> {
    let mut indices = launch.refilled.clone();
    for relocations in launch.relocations() {
        indices.extend(relocations.buffers());
    }
    if let Some(check) = &launch.check {
        indices.extend(&check.outputs);
        indices.extend(check.expected.iter().map(|expected| expected.buffer));
    }
    ensure(
        indices.iter().all(|&index| index < launch.buffers.len()),
        "the launch names a buffer that it lacks",
    )
}

pub(super) fn indices_to_wire(indices: &[usize]) -> Vec<u32> {
    indices.iter().map(|&index| index as u32).collect()
}

pub(super) fn indices_from_wire(indices: &[u32]) -> Vec<usize> {
    indices.iter().map(|&index| index as usize).collect()
}

#[cfg(test)]
mod tests {
    use crate::built_in_features;
    use insta::assert_snapshot;
    use warpfleet_model::{
        Argument, BlobId, Buffer, Call, ElementType, Expected, Fill, Formula, Grouping, Part,
        TensorMap, Tolerance,
    };

    use super::*;

    fn buffer(fill: Fill) -> Buffer {
        Buffer {
            is_symbol: true,
            ..Buffer::new("b", ElementType::Bf16, 200, fill)
        }
    }

    fn launch() -> Launch {
        let data = BlobId::of(b"data");
        let fills = [
            Fill::Poison,
            Fill::Constant(7),
            Fill::Cycle(vec![8, 9]),
            Fill::Index,
            Fill::RandomInteger {
                seed: 1,
                low: 2,
                span: 3,
            },
            Fill::RandomFloat {
                seed: 4,
                low: 5.0,
                high: 6.0,
            },
            Fill::Formula(Formula::new(vec![0]).unwrap()),
            Fill::Data(data),
        ];
        let map = TensorMap {
            at_byte: 0,
            buffer: 1,
            offset_bytes: 0,
            element: ElementType::F16,
            shape: vec![20, 3],
            strides: vec![48],
            box_shape: vec![16, 4],
            element_strides: vec![1, 2],
            swizzle_bytes: 32,
            fills_with_nan: true,
            l2_promotion_bytes: 64,
        };
        let call = Call {
            module: BlobId::of(b"module"),
            kernel: "kernel".into(),
            grid: [2, 4, 6],
            block: [4, 5, 6],
            dynamic_shared_bytes: 7,
            arguments: vec![
                Argument::buffer(6),
                Argument::scalar([1, 2]),
                Argument::tensor_map(map),
            ],
            registers: Some(29),
            grouping: Grouping {
                cooperative: true,
                cluster: Some([2, 1, 1]),
            },
            carve_out: None,
        };
        Launch {
            buffers: fills.map(buffer).into(),
            variables: vec!["counter".into()],
            spilled_bytes: Some(8),
            setup: vec![call.clone()],
            refilled: vec![3],
            timed: vec![call.clone(), call.clone()],
            check: Some(Check {
                reference: vec![call],
                outputs: vec![0],
                expected: vec![Expected {
                    buffer: 1,
                    data,
                    part: None,
                }],
                tolerance: Tolerance {
                    absolute: 0.5,
                    relative: 0.25,
                },
            }),
            cache: Cache::Warm,
            timing: Timing {
                sustain: Some(std::time::Duration::from_secs(3)),
                ..Timing::default()
            },
            program: None,
        }
    }

    fn launch_with_every_feature() -> Launch {
        let mut launch = launch();
        launch.buffers[0].element = ElementType::E5m2;
        launch.buffers[2].fill = Fill::Normal {
            seed: 1,
            mean: 2.0,
            deviation: 3.0,
        };
        launch.buffers[2].relocations = Argument::pointer(3, 6).relocations;
        launch.timed[0].carve_out = Some(25);
        launch.timed[0].arguments[2].relocations.tensor_maps[0].offset_bytes = 16;
        launch.check.as_mut().unwrap().expected[0].part = Some(Part {
            at_byte: 8,
            element: ElementType::F32,
            length: 98,
            tolerance: Tolerance {
                absolute: 1.0,
                relative: 2.0,
            },
        });
        launch
    }

    #[test]
    fn every_field_survives_the_wire() {
        for launch in [launch(), launch_with_every_feature()] {
            assert_eq!(Launch::try_from(v1::Launch::from(&launch)), Ok(launch));
        }
    }

    #[test]
    fn a_launch_needs_only_the_features_that_it_uses() {
        assert_eq!(
            Vec::from_iter(features_of(&launch_with_every_feature())),
            Vec::from_iter(built_in_features().filter(|&name| name != "capture"))
        );

        let mut launch = launch();
        launch.setup.clear();
        launch.check = None;
        for call in &mut launch.timed {
            call.arguments.pop();
        }
        assert_eq!(
            Vec::from_iter(features_of(&launch)),
            ["kernel-calls", "sustain"]
        );
    }

    fn refusal(damage: fn(&mut v1::Launch)) -> Malformed {
        let mut wire = v1::Launch::from(&launch_with_every_feature());
        damage(&mut wire);
        Launch::try_from(wire).unwrap_err()
    }

    #[test]
    fn a_launch_that_would_mislead_a_back_end_is_refused() {
        assert_snapshot!(
            refusal(|wire| wire.features.push("graphs".into())),
            @"the launch needs `graphs`, which this agent lacks: upgrade it"
        );
        assert_snapshot!(
            refusal(|wire| wire.buffers.truncate(6)),
            @"the launch names a buffer that it lacks"
        );
        assert_snapshot!(
            refusal(|wire| wire.refilled.push(8)),
            @"the launch names a buffer that it lacks"
        );
        assert_snapshot!(
            refusal(|wire| wire.timed[0].arguments[0].pointers[0].at_byte = 1),
            @"a pointer lies outside its argument"
        );
        assert_snapshot!(
            refusal(|wire| wire.timed[0].arguments[2].tensor_maps[0].at_byte = 64),
            @"a tensor map lies outside its argument"
        );
        assert_snapshot!(
            refusal(|wire| wire.timed[0].arguments[2].tensor_maps[0].buffer = 8),
            @"the launch names a buffer that it lacks"
        );
        assert_snapshot!(
            refusal(|wire| wire.timed[0].arguments[2].tensor_maps[0].shape.clear()),
            @"in a tensor map, `shape` must have 1 to 5 sides, not 0"
        );
        assert_snapshot!(
            refusal(|wire| wire.buffers[2].pointers[0].at_byte = 393),
            @"a pointer lies outside its buffer"
        );
        assert_snapshot!(
            refusal(|wire| wire.buffers[2].pointers[0].buffer = 8),
            @"the launch names a buffer that it lacks"
        );
        assert_snapshot!(
            refusal(|wire| wire.buffers[1].length = 199),
            @"a checked part lies outside its buffer"
        );
        assert_snapshot!(
            refusal(|wire| wire.timed[0].grid = Some([1, 0, 1].into())),
            @"a shape has a side of 0"
        );
        assert_snapshot!(
            refusal(|wire| wire.budget_s = f64::NAN),
            @"a budget or a time limit must be between 0 and a day"
        );
    }
}
