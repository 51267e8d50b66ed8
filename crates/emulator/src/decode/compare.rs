//! Decodes comparisons and selections.

use warpfleet_ptx::{Instruction, Type};

use super::emit::Formula;
use super::float::FloatMode;
use super::integer::{for_integer, on_integer_pipe};
use super::modifiers::{first_type, types};
use super::{Decoded, Decoder, UNSUPPORTED_FORM};
use crate::ir::{Cost, OpClass, Pipe, Slot};
use crate::lanes::{Lane, Lanewise, binary, cheap_binary, ternary, unary};
use crate::rounding::{Format, is_packed_pair};

/// A comparison operator, as its result for each way in which two operands can be ordered.
#[derive(Clone, Copy)]
struct Operator {
    if_less: bool,
    if_equal: bool,
    if_greater: bool,
    /// Operands are unordered if one of them is NaN.
    if_unordered: bool,
}

impl Operator {
    fn parse(modifier: &str) -> Option<Self> {
        let name = modifier.strip_suffix('u').unwrap_or(modifier);
        let if_unordered = match name {
            "eq" | "ne" | "lt" | "lo" | "le" | "ls" | "gt" | "hi" | "ge" | "hs" => {
                modifier.ends_with('u')
            }
            "num" => false,
            "nan" => true,
            _ => return None,
        };
        Some(Self {
            if_less: matches!(name, "ne" | "lt" | "lo" | "le" | "ls" | "num"),
            if_equal: matches!(name, "eq" | "le" | "ls" | "ge" | "hs" | "num"),
            if_greater: matches!(name, "ne" | "gt" | "hi" | "ge" | "hs" | "num"),
            if_unordered,
        })
    }

    /// Integer comparisons are frequent, so each takes a single test.
    fn on_integers<T: Lane + PartialOrd>(self) -> Lanewise {
        let if_equal = self.if_equal;
        if self.if_less == self.if_greater {
            let if_unequal = self.if_less;
            cheap_binary(move |a: T, b: T| if a == b { if_equal } else { if_unequal })
        } else if self.if_less != if_equal {
            cheap_binary(move |a: T, b: T| (a < b) != if_equal)
        } else {
            cheap_binary(move |a: T, b: T| (a > b) != if_equal)
        }
    }

    /// This uses `&` and `|`, which do not branch, so that the loop over the lanes vectorises.
    #[inline]
    fn test_ordered<T: PartialOrd>(self, a: T, b: T) -> bool {
        (self.if_less & (a < b)) | (self.if_equal & (a == b)) | (self.if_greater & (a > b))
    }

    #[inline]
    fn test_f32(self, a: f32, b: f32) -> bool {
        self.test_ordered(a, b) | (self.if_unordered & (a.is_nan() | b.is_nan()))
    }

    #[inline]
    fn test_f64(self, a: f64, b: f64) -> bool {
        self.test_ordered(a, b) | (self.if_unordered & (a.is_nan() | b.is_nan()))
    }
}

/// A comparison's result if its first operand is less than, equal to and greater than its second.
pub fn results_by_order(instruction: &Instruction) -> Option<[bool; 3]> {
    let operator = instruction.modifiers().find_map(Operator::parse)?;
    Some([operator.if_less, operator.if_equal, operator.if_greater])
}

/// Compares the values that start at bit `shift`, which is 16 for the high half of a packed pair.
fn comparison(instruction: &Instruction, element: Type, shift: u32) -> Decoded<Formula> {
    let operator = instruction
        .modifiers()
        .find_map(Operator::parse)
        .ok_or(UNSUPPORTED_FORM)?;
    let function = match FloatMode::of(instruction, element) {
        Some(mode) if element == Type::F32 && mode.is_default() => {
            cheap_binary(move |a, b| operator.test_f32(a, b))
        }
        Some(mode) => binary(move |a: u64, b: u64| {
            operator.test_f64(mode.read(a >> shift), mode.read(b >> shift))
        }),
        None => for_integer!(element, T, operator.on_integers::<T>()).ok_or(UNSUPPORTED_FORM)?,
    };
    let cost = match element {
        Type::F64 => Cost::of(Pipe::Double, 1),
        _ => on_integer_pipe(element),
    };
    let class = OpClass::Compare {
        bits: 8 * element.bytes(),
        is_integer: !element.is_float(),
    };
    Ok(Formula::new(function, cost).with_class(class))
}

/// Returns `a` if the predicate is true and otherwise `b`, without a branch.
fn select(a: u64, b: u64, predicate: u64) -> u64 {
    let all_ones_if_true = (predicate & 1).wrapping_neg();
    b ^ ((a ^ b) & all_ones_if_true)
}

fn select_by_sign(condition_type: Type) -> Lanewise {
    match condition_type {
        Type::F32 => ternary(|a: u64, b: u64, c: f32| if c >= 0.0 { a } else { b }),
        _ => ternary(|a: u64, b: u64, c: i32| if c >= 0 { a } else { b }),
    }
}

/// Turns predicates into what `set` writes for true: 1.0 in a float, and all ones in an integer.
fn set_result(result_type: Type, compared_type: Type) -> Lanewise {
    let truth = Format::of(result_type).map_or(u64::MAX, |format| format.nearest_bits(1.0));
    if is_packed_pair(compared_type) {
        let half_truth = truth & 0xffff;
        binary(move |low: bool, high: bool| {
            let low = if low { half_truth } else { 0 };
            let high = if high { half_truth } else { 0 };
            (high << 16) | low
        })
    } else {
        unary(move |is_true: bool| if is_true { truth } else { 0 })
    }
}

fn boolean_operation(instruction: &Instruction) -> Formula {
    Formula::free(if instruction.has("and") {
        binary(|a: bool, b: bool| a & b)
    } else if instruction.has("or") {
        binary(|a: bool, b: bool| a | b)
    } else {
        binary(|a: bool, b: bool| a ^ b)
    })
}

impl Decoder<'_> {
    pub(super) fn decode_comparison(&mut self, instruction: &Instruction) -> Decoded {
        let result_type = first_type(instruction)?;
        let compared_type = types(instruction).last().ok_or(UNSUPPORTED_FORM)?;
        match (instruction.opcode(), &instruction.operands[..]) {
            ("selp", _) => self.decode_selection(instruction, ternary(select), Type::Pred)?,
            ("slct", _) => {
                self.decode_selection(instruction, select_by_sign(compared_type), compared_type)?
            }
            // The usual form has one output and no predicate to combine with.
            ("setp", [output, _, _]) if self.output(output).is_ok() => {
                let formula = comparison(instruction, compared_type, 0)?;
                self.apply(formula, instruction, compared_type)?;
            }
            ("setp", [outputs, ..]) => {
                let results = self.both_results(instruction, compared_type)?;
                for (output, result) in self.paired_outputs(outputs)?.into_iter().zip(results) {
                    self.compute(Formula::copy(), output, &[result]);
                }
            }
            ("set", [output, ..]) => {
                let results = self.both_results(instruction, compared_type)?;
                let output = self.output(output)?;
                let formula = Formula::free(set_result(result_type, compared_type));
                self.compute(formula, output, &results);
            }
            _ => return Err(UNSUPPORTED_FORM),
        }
        Ok(())
    }

    fn decode_selection(
        &mut self,
        instruction: &Instruction,
        function: Lanewise,
        condition_type: Type,
    ) -> Decoded {
        let element = first_type(instruction)?;
        let [output, a, b, condition] = &instruction.operands[..] else {
            return Err(UNSUPPORTED_FORM);
        };
        let inputs = [
            self.input(a, element)?,
            self.input(b, element)?,
            self.input(condition, condition_type)?,
        ];
        let output = self.output(output)?;
        self.compute(
            Formula::new(function, on_integer_pipe(element)).meaning(instruction, element),
            output,
            &inputs,
        );
        Ok(())
    }

    /// Computes the two results of `setp p|q`: the comparison and its negation or, for a packed
    /// pair, the comparison of each half. Both are combined with the optional last operand.
    fn both_results(&mut self, instruction: &Instruction, element: Type) -> Decoded<[Slot; 2]> {
        let compared = instruction.operands.get(1..3).ok_or(UNSUPPORTED_FORM)?;
        let inputs = self.inputs(compared, element)?;
        let formula = comparison(instruction, element, 0)?.meaning(instruction, element);
        let first = self.temporary(formula, &inputs);
        let second = if is_packed_pair(element) {
            let high_halves = comparison(instruction, element, 16)?;
            self.temporary(Formula::free(high_halves.function), &inputs)
        } else {
            self.temporary(Formula::negated_predicate(), &[first])
        };

        let Some(predicate) = instruction.operands.get(3) else {
            return Ok([first, second]);
        };
        let predicate = self.input(predicate, Type::Pred)?;
        let first = self.temporary(boolean_operation(instruction), &[first, predicate]);
        let second = self.temporary(boolean_operation(instruction), &[second, predicate]);
        Ok([first, second])
    }
}
