//! Decodes `mov`, which also packs a vector into one register and unpacks it again.

use warpfleet_ptx::{Instruction, Operand};

use super::emit::Formula;
use super::modifiers::first_lane_type;
use super::{Decoded, Decoder, UNSUPPORTED_FORM};
use crate::ir::{Constant, Cost, Slot, Value};
use crate::lanes::{binary, unary};

impl Decoder<'_> {
    pub(super) fn decode_move(&mut self, instruction: &Instruction) -> Decoded {
        let element = first_lane_type(instruction)?;
        let [target, source] = &instruction.operands[..] else {
            return Err(UNSUPPORTED_FORM);
        };
        let outputs = self.vector_elements(target);
        let inputs = self.inputs(&self.vector_elements(source), element)?;

        let part_count = outputs.len().max(inputs.len()).max(1);
        let part_bits = 8 * element.bytes() / part_count as u32;
        match (&outputs[..], &inputs[..]) {
            ([output], &[input]) => self.move_scalar(output, input),
            ([output], parts) if (2..=4).contains(&parts.len()) => {
                self.pack(output, parts, part_bits)
            }
            (parts, &[whole]) if parts.len() <= 4 => self.unpack(parts, whole, part_bits),
            _ if outputs.len() == inputs.len() => self.move_vector(&outputs, &inputs),
            _ => Err(UNSUPPORTED_FORM),
        }
    }

    fn move_scalar(&mut self, output: &Operand, input: Slot) -> Decoded {
        let formula = match self.kernel.values[input as usize] {
            Value::Special(_) => Formula {
                cost: Cost::ISSUE,
                ..Formula::copy()
            },
            Value::Constant(Constant::BlockSize { .. } | Constant::GridSize { .. }) => {
                Formula::operand_load()
            }
            _ => Formula::copy(),
        };
        self.compute_into(formula, output, input)
    }

    fn pack(&mut self, output: &Operand, parts: &[Slot], part_bits: u32) -> Decoded {
        let mut packed = parts[0];
        for (index, &part) in parts.iter().enumerate().skip(1) {
            let shift = index as u32 * part_bits;
            let low_mask = (1 << shift) - 1;
            let append = binary(move |low: u64, high: u64| (low & low_mask) | (high << shift));
            packed = self.temporary(Formula::free(append), &[packed, part]);
        }
        self.compute_into(Formula::copy(), output, packed)
    }

    fn unpack(&mut self, parts: &[Operand], whole: Slot, part_bits: u32) -> Decoded {
        for (index, part) in parts.iter().enumerate() {
            let shift = index as u32 * part_bits;
            let extract = unary(move |bits: u64| bits >> shift);
            self.compute_into(Formula::free(extract), part, whole)?;
        }
        Ok(())
    }

    /// All inputs are copied first, because an output may also be a later input.
    fn move_vector(&mut self, outputs: &[Operand], inputs: &[Slot]) -> Decoded {
        let mut copies = Vec::new();
        for &input in inputs {
            copies.push(self.temporary(Formula::copy(), &[input]));
        }
        for (output, copy) in outputs.iter().zip(copies) {
            self.compute_into(Formula::copy(), output, copy)?;
        }
        Ok(())
    }

    fn compute_into(&mut self, formula: Formula, output: &Operand, input: Slot) -> Decoded {
        let output = self.output(output)?;
        self.compute(formula, output, &[input]);
        Ok(())
    }
}
