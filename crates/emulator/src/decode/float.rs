//! Decodes floating-point arithmetic.
//!
//! The approximate instructions give the correctly rounded value, and not the hardware's bits.

use std::num::FpCategory;

use warpfleet_ptx::{Instruction, Type};

use super::emit::Formula;
use super::modifiers::{has_any, has_only, types};
use crate::ir::Pipe::{Add, Bfloat, Double, Float, Half, Integer, Special};
use crate::ir::{Cost, FloatKind, OpClass};
use crate::lanes::{Lanewise, binary, cheap_binary, cheap_ternary, ternary, unary};
use crate::rounding::{Format, Real, Rounding, is_packed_pair};

const KNOWN_MODIFIERS: &[&str] = &[
    "rn", "rz", "rm", "rp", "ftz", "sat", "relu", "approx", "full", "NaN",
];

/// How an instruction reads its floating-point inputs and rounds its result.
#[derive(Clone, Copy)]
pub struct FloatMode {
    format: Format,
    pub rounding: Rounding,
    flushes_subnormals: bool,
    /// With `.sat` or `.relu`, the result is clamped between 0 and this value.
    ceiling: Option<f64>,
}

impl FloatMode {
    /// Returns `None` unless `element` is a floating-point type.
    pub fn of(instruction: &Instruction, element: Type) -> Option<Self> {
        let format = Format::of(element)?;
        let rounding = instruction.modifiers().find_map(|modifier| match modifier {
            "rz" | "rzi" => Some(Rounding::Zero),
            "rm" | "rmi" => Some(Rounding::Down),
            "rp" | "rpi" => Some(Rounding::Up),
            _ => None,
        });
        let ceiling = if instruction.has("sat") {
            Some(1.0)
        } else if instruction.has("relu") {
            Some(f64::INFINITY)
        } else {
            None
        };
        Some(Self {
            format,
            rounding: rounding.unwrap_or(Rounding::Nearest),
            flushes_subnormals: instruction.has("ftz"),
            ceiling,
        })
    }

    /// Whether this is IEEE 754's default mode, in which the host's own arithmetic works.
    pub fn is_default(self) -> bool {
        self.rounding == Rounding::Nearest && !self.flushes_subnormals && self.ceiling.is_none()
    }

    pub fn read(self, bits: u64) -> f64 {
        let value = self.format.widen(bits);
        if self.flushes_subnormals {
            self.format.flush_subnormal(value)
        } else {
            value
        }
    }

    pub fn write(self, real: Real) -> u64 {
        let bits = self.format.narrow(real, self.rounding);
        if !self.flushes_subnormals && self.ceiling.is_none() {
            return bits;
        }
        let value = self.clamp(self.read(bits));
        self.format.narrow(Real::exactly(value), self.rounding)
    }

    /// `.sat` turns NaN into 0, and `.relu` keeps it.
    fn clamp(self, value: f64) -> f64 {
        match self.ceiling {
            None => value,
            Some(ceiling) if value > 0.0 => value.min(ceiling),
            Some(ceiling) if value.is_nan() && ceiling.is_infinite() => value,
            Some(_) => 0.0,
        }
    }
}

pub fn formula(instruction: &Instruction, element: Type) -> Option<Formula> {
    let opcode = instruction.opcode();
    let mode = FloatMode::of(instruction, element)?;
    if opcode == "testp" {
        return category_test(instruction, mode.format);
    }

    let max_inputs = if matches!(opcode, "fma" | "mad") {
        3
    } else {
        2
    };
    let mixes_precisions = types(instruction).count() > 1;
    if !has_only(instruction, KNOWN_MODIFIERS)
        || instruction.operands.len() > 1 + max_inputs
        || mixes_precisions
    {
        return None;
    }

    let function = native_function(opcode, mode, element)
        .or_else(|| sign_bit_function(opcode, element))
        .or_else(|| software_function(instruction, mode, element))?;
    // The assembler must not fuse a multiply and an add that have an explicit rounding mode.
    let may_fuse = has_only(instruction, &["ftz"]);
    let kind = FloatKind {
        element,
        flushes_subnormals: mode.flushes_subnormals,
    };
    let class = match opcode {
        "mul" if may_fuse => OpClass::FloatMultiply(kind),
        "add" | "sub" if may_fuse => OpClass::FloatAdd {
            kind,
            subtracts: opcode == "sub",
        },
        "neg" => OpClass::FloatNegate,
        _ => OpClass::Other,
    };
    Some(Formula::new(function, cost(instruction, element)).with_class(class))
}

#[derive(Clone, Copy)]
pub struct Signs {
    pub negates_product: bool,
    pub negates_addend: bool,
}

/// Computes ±a × b ± c, and rounds once. Returns `None` unless `element` is a floating-point type.
pub fn fused_multiply_add(
    element: Type,
    flushes_subnormals: bool,
    signs: Signs,
) -> Option<Lanewise> {
    let [of_product, of_addend] = [signs.negates_product, signs.negates_addend]
        .map(|negates| if negates { -1.0 } else { 1.0 });
    let mode = FloatMode {
        format: Format::of(element)?,
        rounding: Rounding::Nearest,
        flushes_subnormals,
        ceiling: None,
    };
    Some(match element {
        Type::F32 if mode.is_default() => cheap_ternary(move |a: f32, b: f32, c: f32| {
            (of_product as f32 * a).mul_add(b, of_addend as f32 * c)
        }),
        Type::F64 => {
            ternary(move |a: f64, b: f64, c: f64| (of_product * a).mul_add(b, of_addend * c))
        }
        _ => in_mode(mode, element, move |a, b, c| {
            Real::sum(of_product * a * b, of_addend * c)
        }),
    })
}

/// The operations that the host's own arithmetic computes exactly as a GPU does.
fn native_function(opcode: &str, mode: FloatMode, element: Type) -> Option<Lanewise> {
    if !mode.is_default() {
        return None;
    }
    Some(match (opcode, element) {
        ("add", Type::F32) => cheap_binary(|a: f32, b: f32| a + b),
        ("sub", Type::F32) => cheap_binary(|a: f32, b: f32| a - b),
        ("mul", Type::F32) => cheap_binary(|a: f32, b: f32| a * b),
        ("div", Type::F32) => binary(|a: f32, b: f32| a / b),
        ("rcp", Type::F32) => unary(f32::recip),
        ("sqrt", Type::F32) => unary(f32::sqrt),
        ("fma" | "mad", Type::F32) => cheap_ternary(f32::mul_add),
        ("add", Type::F64) => binary(|a: f64, b: f64| a + b),
        ("sub", Type::F64) => binary(|a: f64, b: f64| a - b),
        ("mul", Type::F64) => binary(|a: f64, b: f64| a * b),
        ("div", Type::F64) => binary(|a: f64, b: f64| a / b),
        ("fma" | "mad", Type::F64) => ternary(f64::mul_add),
        _ => return None,
    })
}

fn sign_bit_function(opcode: &str, element: Type) -> Option<Lanewise> {
    let sign: u64 = if is_packed_pair(element) {
        0x8000_8000
    } else {
        1 << (8 * element.bytes() - 1)
    };
    match opcode {
        "neg" => Some(unary(move |a: u64| a ^ sign)),
        "abs" => Some(unary(move |a: u64| a & !sign)),
        "copysign" => Some(binary(move |a: u64, b: u64| (a & sign) | (b & !sign))),
        _ => None,
    }
}

/// Computes in `f64`, and rounds the result in software.
fn software_function(
    instruction: &Instruction,
    mode: FloatMode,
    element: Type,
) -> Option<Lanewise> {
    if let Some(directed) = mode.rounding.directed_operation(instruction.opcode()) {
        return Some(in_mode(mode, element, move |a, b, c| {
            Real::exactly(directed(a, b, c))
        }));
    }

    let keeps_nan = instruction.has("NaN");
    let operation: fn(f64, f64, f64) -> Real = match instruction.opcode() {
        "add" => |a, b, _| Real::sum(a, b),
        "sub" => |a, b, _| Real::sum(a, -b),
        "mul" => |a, b, _| Real::exactly(a * b),
        "fma" | "mad" if element == Type::F64 => |a, b, c| Real::exactly(a.mul_add(b, c)),
        "fma" | "mad" => |a, b, c| Real::sum(a * b, c),
        "div" => |a, b, _| Real::exactly(a / b),
        "rcp" => |a, _, _| Real::exactly(a.recip()),
        "sqrt" => |a, _, _| Real::square_root(a),
        "rsqrt" => |a, _, _| Real::exactly(a.sqrt().recip()),
        "sin" => |a, _, _| Real::exactly(libm::sin(a)),
        "cos" => |a, _, _| Real::exactly(libm::cos(a)),
        "tanh" => |a, _, _| Real::exactly(libm::tanh(a)),
        "lg2" => |a, _, _| Real::exactly(libm::log2(a)),
        "ex2" => |a, _, _| Real::exactly(libm::exp2(a)),
        "min" if keeps_nan => |a, b, _| Real::exactly(nan_or(minimum, a, b)),
        "max" if keeps_nan => |a, b, _| Real::exactly(nan_or(maximum, a, b)),
        "min" => |a, b, _| Real::exactly(minimum(a, b)),
        "max" => |a, b, _| Real::exactly(maximum(a, b)),
        _ => return None,
    };
    Some(in_mode(mode, element, operation))
}

/// Applies `operation` to every lane, and to both halves of a packed pair.
fn in_mode(
    mode: FloatMode,
    element: Type,
    operation: impl Fn(f64, f64, f64) -> Real + Send + Sync + 'static,
) -> Lanewise {
    let scalar = move |a, b, c| mode.write(operation(mode.read(a), mode.read(b), mode.read(c)));
    if !is_packed_pair(element) {
        return ternary(scalar);
    }
    ternary(move |a: u64, b: u64, c: u64| {
        let low = scalar(a, b, c);
        let high = scalar(a >> 16, b >> 16, c >> 16);
        (high << 16) | low
    })
}

/// Unlike `f64::min`, this takes -0 to be less than +0.
fn minimum(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || (a == b && a.is_sign_negative()) {
        a
    } else {
        b
    }
}

fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

fn nan_or(operation: impl Fn(f64, f64) -> f64, a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        f64::NAN
    } else {
        operation(a, b)
    }
}

/// Decodes `testp`.
fn category_test(instruction: &Instruction, format: Format) -> Option<Formula> {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let accepted: &[FpCategory] = match instruction.modifiers().next()? {
        "finite" => &[Zero, Subnormal, Normal],
        "infinite" => &[Infinite],
        "number" => &[Zero, Subnormal, Normal, Infinite],
        "notanumber" => &[Nan],
        "normal" => &[Zero, Normal],
        "subnormal" => &[Subnormal],
        _ => return None,
    };
    let function = unary(move |bits| accepted.contains(&category(bits, format)));
    Some(Formula::new(function, Cost::of(Integer, 1)))
}

fn category(bits: u64, format: Format) -> FpCategory {
    let value = format.widen(bits);
    // A number that is subnormal in a narrow format is normal as an `f64`.
    if value != 0.0 && format.flush_subnormal(value) == 0.0 {
        FpCategory::Subnormal
    } else {
        value.classify()
    }
}

/// A division or a root starts with an estimate from the special function unit. Multiply-adds then
/// refine the estimate, and a branch handles the rare cases.
fn cost(instruction: &Instruction, element: Type) -> Cost {
    let estimate = Cost::of(Special, 1);
    let is_approximate = has_any(instruction, &["approx", "full"]);
    let flushes = instruction.has("ftz");
    match (instruction.opcode(), element) {
        // `neg` and `abs` become operand modifiers in the instruction that uses their result.
        ("neg" | "abs", _) => Cost::FREE,
        ("copysign", _) => Cost::of(Integer, 1),
        ("rcp" | "rsqrt", Type::F64) if is_approximate && flushes => estimate,
        ("rcp" | "rsqrt", Type::F64) => estimate
            .plus(Double, 5)
            .plus(Integer, 1)
            .plus(Add, 1)
            .with_branch(),
        ("div" | "sqrt", Type::F64) => estimate
            .plus(Double, 8)
            .plus(Integer, 2)
            .plus(Add, 3)
            .with_branch(),
        (_, Type::F64) => Cost::of(Double, 1),
        ("div", _) if !is_approximate => estimate.plus(Special, 1).plus(Float, 5).with_branch(),
        ("rcp" | "sqrt", _) if !is_approximate => estimate
            .plus(Float, 4)
            .plus(Integer, 1)
            .plus(Add, 1)
            .with_branch(),
        ("div" | "sin" | "cos", _) => estimate.plus(Float, 1),
        ("rcp" | "sqrt" | "rsqrt" | "lg2" | "ex2", Type::F32) if !flushes => {
            estimate.plus(Float, 2).plus(Integer, 1)
        }
        ("rcp" | "sqrt" | "rsqrt" | "lg2" | "ex2" | "tanh", _) => estimate,
        ("min" | "max", _) => Cost::of(Integer, 1),
        (_, Type::F16 | Type::F16x2) => Cost::of(Half, 1),
        (_, Type::Bf16 | Type::Bf16x2) => Cost::of(Bfloat, 1),
        _ => Cost::of(Float, 1),
    }
}
