//! Launches on the wire.

use warpfleet_model::{
    Argument, Buffer, Cache, Call, Check, Expected, Fill, Formula, Grouping, Launch, Pointer,
    Program, Timing, Tolerance,
};

use crate::v1::buffer::Fill as WireFill;
use crate::{Malformed, blob_id, convert_all, duration, ensure, required, v1};

/// What this release's agents can do. A field added to `Launch` gets a name here, and a line in `features_of`.
pub const FEATURES: &[&str] = &["kernel-calls", "check"];
/// An agent names this too only if it allows programs.
pub const PROGRAM_FEATURE: &str = "programs";

/// What the launch asks of an agent.
pub fn features_of(launch: &Launch) -> impl Iterator<Item = &'static str> {
    let kind = if launch.program.is_some() {
        PROGRAM_FEATURE
    } else {
        "kernel-calls"
    };
    [Some(kind), launch.check.as_ref().map(|_| "check")]
        .into_iter()
        .flatten()
}

impl From<&Launch> for v1::Launch {
    fn from(launch: &Launch) -> Self {
        let calls = |calls: &[Call]| calls.iter().map(Into::into).collect();
        let indices = |indices: &[usize]| indices.iter().map(|&index| index as u32).collect();
        let expected = |&Expected { buffer, data }| v1::check::Expected {
            buffer: buffer as u32,
            data_blob: data.0.into(),
        };
        Self {
            features: features_of(launch).map(Into::into).collect(),
            buffers: launch.buffers.iter().map(Into::into).collect(),
            variables: launch.variables.clone(),
            spilled_bytes: launch.spilled_bytes,
            setup: calls(&launch.setup),
            timed: calls(&launch.timed),
            check: launch.check.as_ref().map(|check| v1::Check {
                reference: calls(&check.reference),
                outputs: indices(&check.outputs),
                expected: check.expected.iter().map(expected).collect(),
                absolute_tolerance: check.tolerance.absolute,
                relative_tolerance: check.tolerance.relative,
            }),
            warm_cache: launch.cache == Cache::Warm,
            refilled: indices(&launch.refilled),
            precision: launch.timing.precision,
            budget_s: launch.timing.budget.as_secs_f64(),
            time_limit_s: launch.timing.limit.as_secs_f64(),
            program: launch.program.as_deref().map(Into::into),
        }
    }
}

impl TryFrom<v1::Launch> for Launch {
    type Error = Malformed;

    fn try_from(wire: v1::Launch) -> Result<Self, Malformed> {
        let is_unknown = |feature: &&String| {
            !FEATURES.contains(&feature.as_str()) && *feature != PROGRAM_FEATURE
        };
        if let Some(feature) = wire.features.iter().find(is_unknown) {
            return Err(Malformed(format!(
                "the launch needs `{feature}`, which this agent lacks: upgrade it"
            )));
        }
        let launch = Self {
            buffers: convert_all(wire.buffers)?,
            variables: wire.variables,
            spilled_bytes: wire.spilled_bytes,
            setup: convert_all(wire.setup)?,
            refilled: wire
                .refilled
                .into_iter()
                .map(|index| index as usize)
                .collect(),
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
            },
            program: wire
                .program
                .map(Program::try_from)
                .transpose()?
                .map(Box::new),
        };
        ensure(
            launch.timed.is_empty() == launch.program.is_some(),
            "a launch has calls to time, or else a program",
        )?;
        let pointers = launch
            .calls()
            .flat_map(|call| &call.arguments)
            .flat_map(|argument| &argument.pointers);
        let checked = launch.check.iter().flat_map(|check| {
            check
                .outputs
                .iter()
                .copied()
                .chain(check.expected.iter().map(|expected| expected.buffer))
        });
        let last = pointers
            .map(|pointer| pointer.buffer)
            .chain(checked)
            .chain(launch.refilled.iter().copied())
            .max();
        ensure(
            last.is_none_or(|index| index < launch.buffers.len()),
            "the launch names a buffer that it lacks",
        )?;
        Ok(launch)
    }
}

impl TryFrom<v1::Check> for Check {
    type Error = Malformed;

    fn try_from(wire: v1::Check) -> Result<Self, Malformed> {
        ensure(
            !wire.outputs.is_empty() || !wire.expected.is_empty(),
            "the check has no output",
        )?;
        let expected = wire.expected.iter().map(|expected| {
            blob_id(&expected.data_blob).map(|data| Expected {
                buffer: expected.buffer as usize,
                data,
            })
        });
        Ok(Self {
            expected: expected.collect::<Result<_, _>>()?,
            reference: convert_all(wire.reference)?,
            outputs: wire
                .outputs
                .into_iter()
                .map(|index| index as usize)
                .collect(),
            tolerance: Tolerance {
                absolute: wire.absolute_tolerance,
                relative: wire.relative_tolerance,
            },
        })
    }
}

impl From<&Buffer> for v1::Buffer {
    fn from(buffer: &Buffer) -> Self {
        let fill = match buffer.fill {
            Fill::Poison => WireFill::Poison(true),
            Fill::Constant(bits) => WireFill::ConstantBits(bits),
            Fill::Index => WireFill::Index(true),
            Fill::RandomInteger { seed, low, span } => {
                WireFill::RandomInteger(v1::buffer::RandomInteger { seed, low, span })
            }
            Fill::RandomFloat { seed, low, high } => {
                WireFill::RandomFloat(v1::buffer::RandomFloat { seed, low, high })
            }
            Fill::Cycle(ref bits) => WireFill::Cycle(v1::buffer::Words {
                words: bits.clone(),
            }),
            Fill::Formula(ref formula) => WireFill::Formula(v1::buffer::Words {
                words: formula.words().into(),
            }),
            Fill::Data(id) => WireFill::DataBlob(id.0.into()),
        };
        Self {
            name: buffer.name.clone(),
            element: buffer.element.to_string(),
            length: buffer.length,
            is_symbol: buffer.is_symbol,
            fill: Some(fill),
        }
    }
}

impl TryFrom<v1::Buffer> for Buffer {
    type Error = Malformed;

    fn try_from(wire: v1::Buffer) -> Result<Self, Malformed> {
        let fill = match required(wire.fill, "buffer's fill")? {
            WireFill::Poison(_) => Fill::Poison,
            WireFill::ConstantBits(bits) => Fill::Constant(bits),
            WireFill::Index(_) => Fill::Index,
            WireFill::RandomInteger(v1::buffer::RandomInteger { seed, low, span }) => {
                Fill::RandomInteger { seed, low, span }
            }
            WireFill::RandomFloat(v1::buffer::RandomFloat { seed, low, high }) => {
                Fill::RandomFloat { seed, low, high }
            }
            WireFill::Cycle(cycle) => Fill::Cycle(cycle.words),
            WireFill::Formula(formula) => Fill::Formula(
                Formula::new(formula.words).ok_or(Malformed::new("a fill's formula is broken"))?,
            ),
            WireFill::DataBlob(id) => Fill::Data(blob_id(&id)?),
        };
        let element = wire
            .element
            .parse()
            .map_err(|_| Malformed(format!("`{}` is no type", wire.element)))?;
        Ok(Self {
            name: wire.name,
            element,
            length: wire.length,
            fill,
            is_symbol: wire.is_symbol,
        })
    }
}

impl From<&Call> for v1::Call {
    fn from(call: &Call) -> Self {
        let pointer = |pointer: &Pointer| v1::argument::Pointer {
            at_byte: pointer.at_byte as u32,
            buffer: pointer.buffer as u32,
        };
        let argument = |argument: &Argument| v1::Argument {
            value: argument.bytes.clone(),
            pointers: argument.pointers.iter().map(pointer).collect(),
        };
        Self {
            module_blob: call.module.0.into(),
            kernel: call.kernel.clone(),
            grid: Some(call.grid.into()),
            block: Some(call.block.into()),
            dynamic_shared_bytes: call.dynamic_shared_bytes,
            arguments: call.arguments.iter().map(argument).collect(),
            registers: call.registers,
            cooperative: call.grouping.cooperative,
            cluster: call.grouping.cluster.map(Into::into),
        }
    }
}

impl TryFrom<v1::Call> for Call {
    type Error = Malformed;

    fn try_from(wire: v1::Call) -> Result<Self, Malformed> {
        Ok(Self {
            module: blob_id(&wire.module_blob)?,
            kernel: wire.kernel,
            grid: required(wire.grid, "grid")?.try_into()?,
            block: required(wire.block, "block")?.try_into()?,
            dynamic_shared_bytes: wire.dynamic_shared_bytes,
            arguments: convert_all(wire.arguments)?,
            registers: wire.registers,
            grouping: Grouping {
                cooperative: wire.cooperative,
                cluster: wire.cluster.map(TryInto::try_into).transpose()?,
            },
        })
    }
}

impl TryFrom<v1::Argument> for Argument {
    type Error = Malformed;

    fn try_from(wire: v1::Argument) -> Result<Self, Malformed> {
        let pointer = |wire: &v1::argument::Pointer| Pointer {
            at_byte: wire.at_byte as usize,
            buffer: wire.buffer as usize,
        };
        let pointers: Vec<_> = wire.pointers.iter().map(pointer).collect();
        let fits = |pointer: &Pointer| pointer.at_byte + 8 <= wire.value.len();
        ensure(
            pointers.iter().all(fits),
            "a pointer lies outside its argument",
        )?;
        Ok(Self {
            bytes: wire.value,
            pointers,
        })
    }
}

#[cfg(test)]
mod tests {
    use warpfleet_model::{BlobId, ElementType};

    use super::*;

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
        let buffer = |fill| Buffer {
            name: "b".into(),
            element: ElementType::Bf16,
            length: 2,
            fill,
            is_symbol: true,
        };
        let call = Call {
            module: BlobId::of(b"module"),
            kernel: "kernel".into(),
            grid: [2, 4, 6],
            block: [4, 5, 6],
            dynamic_shared_bytes: 7,
            arguments: vec![Argument::buffer(6), Argument::scalar([1, 2])],
            registers: Some(29),
            grouping: Grouping {
                cooperative: true,
                cluster: Some([2, 1, 1]),
            },
        };
        let (expected, tolerance) = (
            vec![Expected { buffer: 1, data }],
            Tolerance {
                absolute: 0.5,
                relative: 0.25,
            },
        );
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
                expected,
                tolerance,
            }),
            cache: Cache::Warm,
            timing: Timing::default(),
            program: None,
        }
    }

    #[test]
    fn every_field_survives_the_wire() {
        assert_eq!(Launch::try_from(v1::Launch::from(&launch())), Ok(launch()));
    }

    #[test]
    fn a_launch_that_would_mislead_a_back_end_is_refused() {
        let refusal = |damage: fn(&mut v1::Launch)| {
            let mut wire = v1::Launch::from(&launch());
            damage(&mut wire);
            Launch::try_from(wire).unwrap_err().to_string()
        };
        assert!(refusal(|wire| wire.features.push("graphs".into())).contains("`graphs`"));
        assert!(refusal(|wire| wire.buffers.truncate(6)).contains("names a buffer"));
        assert!(refusal(|wire| wire.refilled.push(8)).contains("names a buffer"));
        assert!(
            refusal(|wire| wire.timed[0].arguments[0].pointers[0].at_byte = 1).contains("outside")
        );
        assert!(refusal(|wire| wire.timed[0].grid = Some([1, 0, 1].into())).contains("side of 0"));
        assert!(refusal(|wire| wire.budget_s = f64::NAN).contains("a day"));
    }
}
