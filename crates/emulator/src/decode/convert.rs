//! Moves, packing, and conversions between types.

use warpfleet_model::ComputeCapability;
use warpfleet_ptx::{Instruction, Operand, Type};

use super::float::{Style, is_pair};
use super::{Decoded, Decoder, Formula, THIS_FORM, has_only, types};
use crate::lanes::{binary, extend, unary};
use crate::program::{Algebra, Constant, Cost, Pipe, Saving, Value};
use crate::rounding::{Format, Real};

impl Decoder<'_> {
    pub(super) fn moved(&mut self, instruction: &Instruction) -> Decoded {
        let element = types(instruction)
            .next()
            .filter(|element| element.bytes() <= 8)
            .ok_or(THIS_FORM)?;
        let [to, from] = &instruction.operands[..] else {
            return Err(THIS_FORM);
        };
        let (outputs, inputs) = (self.parts(to), self.inputs(&self.parts(from), element)?);
        let part_bits = 8 * element.bytes() / outputs.len().max(inputs.len()).max(1) as u32;
        match (&outputs[..], &inputs[..]) {
            ([output], &[input]) => {
                let formula = match self.draft.values[input as usize] {
                    Value::Special(_) => Formula {
                        cost: Cost::of(Pipe::IssueOnly, 1),
                        ..Formula::copy()
                    },
                    Value::Constant(Constant::BlockSize(_) | Constant::GridSize(_)) => {
                        Formula::operand()
                    }
                    _ => Formula::copy(),
                };
                let output = self.output(output)?;
                self.compute(formula, output, &[input]);
            }
            ([output], &[first, ref rest @ ..]) if rest.len() < 4 => {
                let mut packed = first;
                for (&part, at) in rest.iter().zip((1..).map(|index| index * part_bits)) {
                    let append =
                        binary(move |low: u64, high: u64| low & ((1 << at) - 1) | high << at);
                    packed = self.temporary(Formula::free(append), &[packed, part]);
                }
                let output = self.output(output)?;
                self.compute(Formula::copy(), output, &[packed]);
            }
            (_, &[whole]) if outputs.len() <= 4 => {
                for (output, at) in outputs.iter().zip((0..).map(|index| index * part_bits)) {
                    let output = self.output(output)?;
                    self.compute(
                        Formula::free(unary(move |bits: u64| bits >> at)),
                        output,
                        &[whole],
                    );
                }
            }
            _ if outputs.len() == inputs.len() => {
                let copies: Vec<_> = inputs
                    .iter()
                    .map(|&input| self.temporary(Formula::copy(), &[input]))
                    .collect();
                for (output, copy) in outputs.iter().zip(copies) {
                    let output = self.output(output)?;
                    self.compute(Formula::copy(), output, &[copy]);
                }
            }
            _ => return Err(THIS_FORM),
        }
        Ok(())
    }

    pub(super) fn conversion(&mut self, instruction: &Instruction) -> Decoded {
        let (to, from) = types(instruction)
            .next()
            .zip(types(instruction).nth(1))
            .ok_or(THIS_FORM)?;
        let is_known =
            has_only(instruction, "rn rz rm rp rni rzi rmi rpi ftz sat relu") && !is_pair(from);
        let inputs = if is_pair(to) { 2 } else { 1 };
        if !is_known
            || instruction.operands.len() != 1 + inputs
            || matches!(instruction.operands[0], Operand::Pair(_))
        {
            return Err(THIS_FORM);
        }
        self.apply(conversion(instruction, to, from), instruction, from)
    }
}

fn conversion(instruction: &Instruction, to: Type, from: Type) -> Formula {
    let style = |element| Format::of(element).map(|format| Style::of(instruction, format));
    let integer = move |bits| match from.is_signed() {
        true => i128::from(extend(bits, from) as i64),
        false => i128::from(extend(bits, from)),
    };
    let values = 1i128 << (8 * to.bytes().min(8));
    let (least, most) = if to.is_signed() {
        (-values / 2, values / 2 - 1)
    } else {
        (0, values - 1)
    };
    let function = match (style(to), style(from)) {
        (None, None) if instruction.has("sat") => {
            return Formula::new(
                unary(move |a| integer(a).clamp(least, most) as u64),
                Cost::of(Pipe::Integer, 1),
            );
        }
        (None, None) => {
            let is_free = to.bytes() <= from.bytes() || (from.bytes() >= 4 && !from.is_signed());
            let function = match (to.bytes(), from) {
                (8, Type::S32) => unary(|a: i32| i64::from(a)),
                (8, Type::U32) | (4, Type::U64 | Type::S64) if to != Type::S32 => unary(|a: u32| a),
                _ => unary(move |a| extend(extend(a, from), to)),
            };
            return Formula::new(function, Cost::of(Pipe::Integer, (!is_free).into()))
                .being(Algebra::Extend);
        }
        (Some(style), None) if style.is_plain() && (to, from) == (Type::F32, Type::S32) => {
            unary(|a: i32| a as f32)
        }
        (Some(style), None) if style.is_plain() && (to, from) == (Type::F32, Type::U32) => {
            unary(|a: u32| a as f32)
        }
        (Some(style), None) => unary(move |a| {
            let nearest = integer(a) as f64;
            style.write(Real {
                nearest,
                remainder: (integer(a) - nearest as i128) as f64,
            })
        }),
        (None, Some(style)) => unary(move |a| match style.read(a) {
            // The hardware gives the lowest bit pattern with the sign set wherever 64 bits are involved.
            value if value.is_nan() && (to.bytes() == 8 || from == Type::F64) => {
                (values / 2) as u64
            }
            value => (style.rounding.to_integer(value) as i128).clamp(least, most) as u64,
        }),
        (Some(writer), Some(reader)) if is_pair(to) => {
            let one = move |a| writer.write(Real::exactly(reader.read(a)));
            binary(move |high, low| one(high) << 16 | one(low))
        }
        (Some(writer), Some(reader))
            if instruction
                .modifiers()
                .any(|modifier| modifier.ends_with('i')) =>
        {
            unary(move |a| writer.write(Real::exactly(reader.rounding.to_integer(reader.read(a)))))
        }
        (Some(writer), Some(reader)) => {
            let function = unary(move |a| writer.write(Real::exactly(reader.read(a))));
            if to.bytes() >= from.bytes() && to != Type::F64 {
                return Formula::new(function, Cost::of(Pipe::Float, 1));
            }
            function
        }
    };
    let mut cost = Cost::of(Pipe::Convert, 1);
    cost.saving = match (to, from) {
        (Type::F32, _) if from.bytes() <= 4 && !from.is_float() => {
            Saving::QuickConversion(ComputeCapability::new(8, 6))
        }
        (_, Type::F32) if to.is_float() && to != Type::F32 && to != Type::F64 => {
            Saving::QuickConversion(ComputeCapability::new(8, 0))
        }
        _ => Saving::None,
    };
    Formula::new(function, cost)
}
