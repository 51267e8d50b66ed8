//! Comparisons and selections.

use std::cmp::Ordering;

use warpfleet_ptx::{Instruction, Type};

use super::float::{Style, is_pair};
use super::integer::{for_integer, simple};
use super::{Decoded, Decoder, Formula, THIS_FORM, types};
use crate::lanes::{Lanewise, binary, ternary, unary};
use crate::program::{Algebra, Cost, Pipe, Slot};
use crate::rounding::{Format, Real, Rounding};

/// The test's answer for less, equal, greater and unordered operands.
fn answers(test: &str) -> Option<[bool; 4]> {
    let (ordered, unordered) = test
        .strip_suffix('u')
        .map_or((test, false), |ordered| (ordered, true));
    Some(match ordered {
        "eq" => [false, true, false, unordered],
        "ne" => [true, false, true, unordered],
        "lt" | "lo" => [true, false, false, unordered],
        "le" | "ls" => [true, true, false, unordered],
        "gt" | "hi" => [false, false, true, unordered],
        "ge" | "hs" => [false, true, true, unordered],
        "num" => [true, true, true, false],
        "nan" => [false, false, false, true],
        _ => return None,
    })
}

/// For a packed pair, `shift` picks the half.
fn test(instruction: &Instruction, element: Type, shift: u32) -> Option<Formula> {
    let [less, equal, greater, unordered] = instruction.modifiers().find_map(answers)?;
    let function: Lanewise = match Format::of(element).map(|format| Style::of(instruction, format))
    {
        Some(style) if element == Type::F32 && style.is_plain() => binary(move |a: f32, b: f32| {
            less & (a < b)
                | equal & (a == b)
                | greater & (a > b)
                | unordered & (a.is_nan() | b.is_nan())
        }),
        Some(style) => binary(move |a: u64, b: u64| {
            match style.read(a >> shift).partial_cmp(&style.read(b >> shift)) {
                Some(Ordering::Less) => less,
                Some(Ordering::Equal) => equal,
                Some(Ordering::Greater) => greater,
                None => unordered,
            }
        }),
        None => for_integer!(
            element,
            T,
            binary(move |a: T, b: T| less & (a < b) | equal & (a == b) | greater & (a > b))
        )?,
    };
    let cost = if element == Type::F64 {
        Cost::of(Pipe::Double, 1)
    } else {
        simple(element)
    };
    let algebra = Algebra::Compare {
        bits: 8 * element.bytes(),
        is_integer: !element.is_float(),
    };
    Some(Formula::new(function, cost).being(algebra))
}

impl Decoder<'_> {
    pub(super) fn comparison(&mut self, instruction: &Instruction) -> Decoded {
        let (first_type, last_type) = types(instruction)
            .next()
            .zip(types(instruction).last())
            .ok_or(THIS_FORM)?;
        match (instruction.opcode(), &instruction.operands[..]) {
            ("selp", [output, a, b, condition]) => {
                let inputs = [
                    self.input(a, first_type)?,
                    self.input(b, first_type)?,
                    self.input(condition, Type::Pred)?,
                ];
                let function =
                    ternary(|a: u64, b: u64, p: u64| b ^ (a ^ b) & (p & 1).wrapping_neg());
                let output = self.output(output)?;
                self.compute(Formula::new(function, simple(first_type)), output, &inputs);
            }
            ("slct", [output, a, b, c]) => {
                let inputs = [
                    self.input(a, first_type)?,
                    self.input(b, first_type)?,
                    self.input(c, last_type)?,
                ];
                let function = match last_type {
                    Type::F32 => ternary(|a: u64, b: u64, c: f32| if c >= 0.0 { a } else { b }),
                    _ => ternary(|a: u64, b: u64, c: i32| if c >= 0 { a } else { b }),
                };
                let output = self.output(output)?;
                self.compute(Formula::new(function, simple(first_type)), output, &inputs);
            }
            ("setp", [output, ..])
                if instruction.operands.len() == 3 && self.output(output).is_ok() =>
            {
                self.apply(
                    test(instruction, last_type, 0).ok_or(THIS_FORM)?,
                    instruction,
                    last_type,
                )?;
            }
            ("setp", [outputs, ..]) => {
                let results = self.both_results(instruction, last_type)?;
                for (output, result) in self.paired_outputs(outputs)?.into_iter().zip(results) {
                    self.compute(Formula::copy(), output, &[result]);
                }
            }
            ("set", [output, ..]) => {
                let one = |format: Format| format.narrow(Real::exactly(1.0), Rounding::Nearest);
                let truth = Format::of(first_type).map_or(u64::MAX, one);
                let function = match is_pair(last_type) {
                    true => binary(move |low: u64, high: u64| {
                        (truth & 0xffff) * (low & 1 | (high & 1) << 16)
                    }),
                    false => unary(move |p: bool| if p { truth } else { 0 }),
                };
                let (results, output) = (
                    self.both_results(instruction, last_type)?,
                    self.output(output)?,
                );
                self.compute(Formula::free(function), output, &results);
            }
            _ => return Err(THIS_FORM),
        }
        Ok(())
    }

    /// The test and its opposite, or for a packed pair the test of each half, each combined with the last operand.
    fn both_results(&mut self, instruction: &Instruction, element: Type) -> Decoded<[Slot; 2]> {
        let inputs = self.inputs(instruction.operands.get(1..3).ok_or(THIS_FORM)?, element)?;
        let first = self.temporary(test(instruction, element, 0).ok_or(THIS_FORM)?, &inputs);
        let second = match is_pair(element) {
            true => self.temporary(
                Formula::free(test(instruction, element, 16).ok_or(THIS_FORM)?.function),
                &inputs,
            ),
            false => self.temporary(Formula::free(unary(|p: bool| !p)), &[first]),
        };
        let Some(other) = instruction.operands.get(3) else {
            return Ok([first, second]);
        };
        let other = self.input(other, Type::Pred)?;
        let combine = || match () {
            () if instruction.has("and") => binary(|a: bool, b: bool| a & b),
            () if instruction.has("or") => binary(|a: bool, b: bool| a | b),
            () => binary(|a: bool, b: bool| a ^ b),
        };
        Ok(
            [first, second]
                .map(|result| self.temporary(Formula::free(combine()), &[result, other])),
        )
    }
}
