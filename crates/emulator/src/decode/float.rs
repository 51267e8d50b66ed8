//! Floating-point arithmetic. The approximate instructions give the correctly rounded value, not the hardware's bits.

use std::num::FpCategory;

use warpfleet_ptx::{Instruction, Type};

use super::{Formula, has_only, types};
use crate::lanes::{Lanewise, binary, ternary, unary};
use crate::program::Pipe::{Add, Double, Float, Integer, Special};
use crate::program::{Algebra, Cost};
use crate::rounding::{Format, Real, Rounding, fused_f32};

/// How an instruction reads its inputs and rounds its result.
#[derive(Clone, Copy)]
pub struct Style {
    pub format: Format,
    pub rounding: Rounding,
    flushes: bool,
    /// `.sat` or `.relu`: the result is clamped between 0 and this.
    ceiling: Option<f64>,
}

impl Style {
    pub fn of(instruction: &Instruction, format: Format) -> Self {
        let rounding = instruction.modifiers().find_map(|modifier| match modifier {
            "rz" | "rzi" => Some(Rounding::Zero),
            "rm" | "rmi" => Some(Rounding::Down),
            "rp" | "rpi" => Some(Rounding::Up),
            _ => None,
        });
        let ceiling = instruction
            .has("sat")
            .then_some(1.0)
            .or(instruction.has("relu").then_some(f64::INFINITY));
        Self {
            format,
            rounding: rounding.unwrap_or(Rounding::Nearest),
            flushes: instruction.has("ftz"),
            ceiling,
        }
    }

    pub fn is_plain(self) -> bool {
        self.rounding == Rounding::Nearest && !self.flushes && self.ceiling.is_none()
    }

    pub fn read(self, bits: u64) -> f64 {
        if self.flushes {
            self.format.flush(self.format.widen(bits))
        } else {
            self.format.widen(bits)
        }
    }

    pub fn write(self, real: Real) -> u64 {
        let bits = self.format.narrow(real, self.rounding);
        if !self.flushes && self.ceiling.is_none() {
            return bits;
        }
        let value = match (self.read(bits), self.ceiling) {
            (value, Some(ceiling)) if value > 0.0 => value.min(ceiling),
            (value, Some(ceiling)) if !value.is_nan() || ceiling.is_finite() => 0.0,
            (value, _) => value,
        };
        self.format.narrow(Real::exactly(value), self.rounding)
    }
}

pub fn is_pair(element: Type) -> bool {
    matches!(element, Type::F16x2 | Type::Bf16x2)
}

pub fn formula(instruction: &Instruction, element: Type) -> Option<Formula> {
    let (opcode, style) = (
        instruction.opcode(),
        Style::of(instruction, Format::of(element)?),
    );
    if opcode == "testp" {
        return classify(instruction, style.format);
    }
    if !has_only(instruction, "rn rz rm rp ftz sat relu approx full NaN")
        || instruction.operands.len() > arity(opcode) + 1
    {
        return None;
    }
    // An instruction with two types mixes precisions.
    if types(instruction).count() > 1 {
        return None;
    }
    let native = if style.is_plain() {
        native(opcode, element)
    } else {
        None
    };
    let function = native
        .or_else(|| sign_bit(opcode, element))
        .or_else(|| in_software(instruction, style, element))?;
    // With an explicit rounding mode, a multiply and an add must stay apart.
    let algebra = match opcode {
        _ if !has_only(instruction, "ftz") => Algebra::Other,
        "mul" => Algebra::FloatMultiply,
        "add" | "sub" => Algebra::FloatAdd,
        _ => Algebra::Other,
    };
    Some(Formula::new(function, cost(instruction, element)).being(algebra))
}

fn arity(opcode: &str) -> usize {
    if matches!(opcode, "fma" | "mad") {
        3
    } else {
        2
    }
}

fn native(opcode: &str, element: Type) -> Option<Lanewise> {
    Some(match (opcode, element) {
        ("add", Type::F32) => binary(|a: f32, b: f32| a + b),
        ("sub", Type::F32) => binary(|a: f32, b: f32| a - b),
        ("mul", Type::F32) => binary(|a: f32, b: f32| a * b),
        ("div", Type::F32) => binary(|a: f32, b: f32| a / b),
        ("rcp", Type::F32) => unary(f32::recip),
        ("sqrt", Type::F32) => unary(f32::sqrt),
        ("fma" | "mad", Type::F32) => fused_f32(),
        ("add", Type::F64) => binary(|a: f64, b: f64| a + b),
        ("sub", Type::F64) => binary(|a: f64, b: f64| a - b),
        ("mul", Type::F64) => binary(|a: f64, b: f64| a * b),
        ("div", Type::F64) => binary(|a: f64, b: f64| a / b),
        ("fma" | "mad", Type::F64) => ternary(f64::mul_add),
        _ => return None,
    })
}

fn sign_bit(opcode: &str, element: Type) -> Option<Lanewise> {
    let sign: u64 = if is_pair(element) {
        0x8000_8000
    } else {
        1 << (8 * element.bytes() - 1)
    };
    match opcode {
        "neg" => Some(unary(move |a: u64| a ^ sign)),
        "abs" => Some(unary(move |a: u64| a & !sign)),
        "copysign" => Some(binary(move |a: u64, b: u64| a & sign | b & !sign)),
        _ => None,
    }
}

fn in_software(instruction: &Instruction, style: Style, element: Type) -> Option<Lanewise> {
    if let Some(directed) = style.rounding.directed(instruction.opcode()) {
        return Some(in_style(
            move |a, b, c| Real::exactly(directed(a, b, c)),
            style,
            element,
        ));
    }
    let keeps_nan = instruction.has("NaN");
    let exact: fn(f64, f64, f64) -> Real = match instruction.opcode() {
        "add" => |a, b, _| Real::sum(a, b),
        "sub" => |a, b, _| Real::sum(a, -b),
        "mul" => |a, b, _| Real::exactly(a * b),
        "fma" | "mad" if element == Type::F64 => |a, b, c| Real::exactly(a.mul_add(b, c)),
        "fma" | "mad" => |a, b, c| Real::sum(a * b, c),
        "div" => |a, b, _| Real::exactly(a / b),
        "rcp" => |a, _, _| Real::exactly(a.recip()),
        "sqrt" => |a, _, _| Real::root(a),
        "rsqrt" => |a, _, _| Real::exactly(a.sqrt().recip()),
        "sin" => |a, _, _| Real::exactly(libm::sin(a)),
        "cos" => |a, _, _| Real::exactly(libm::cos(a)),
        "tanh" => |a, _, _| Real::exactly(libm::tanh(a)),
        "lg2" => |a, _, _| Real::exactly(libm::log2(a)),
        "ex2" => |a, _, _| Real::exactly(libm::exp2(a)),
        "min" if keeps_nan => |a, b, _| {
            Real::exactly(if a.is_nan() || b.is_nan() {
                f64::NAN
            } else {
                least(a, b)
            })
        },
        "max" if keeps_nan => |a, b, _| {
            Real::exactly(if a.is_nan() || b.is_nan() {
                f64::NAN
            } else {
                -least(-a, -b)
            })
        },
        "min" => |a, b, _| Real::exactly(least(a, b)),
        "max" => |a, b, _| Real::exactly(-least(-a, -b)),
        _ => return None,
    };
    Some(in_style(exact, style, element))
}

fn in_style(
    exact: impl Fn(f64, f64, f64) -> Real + Send + Sync + 'static,
    style: Style,
    element: Type,
) -> Lanewise {
    let one = move |a: u64, b: u64, c: u64| {
        style.write(exact(style.read(a), style.read(b), style.read(c)))
    };
    match is_pair(element) {
        true => ternary(move |a: u64, b: u64, c: u64| {
            one(a, b, c) | one(a >> 16, b >> 16, c >> 16) << 16
        }),
        false => ternary(one),
    }
}

/// Unlike `f64::min`, this orders the two zeros.
fn least(a: f64, b: f64) -> f64 {
    if b.is_nan() || a < b || (a == b && a.is_sign_negative()) {
        a
    } else {
        b
    }
}

fn classify(instruction: &Instruction, format: Format) -> Option<Formula> {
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
    let category = move |value: f64| {
        if value != 0.0 && format.flush(value) == 0.0 {
            Subnormal
        } else {
            value.classify()
        }
    };
    Some(Formula::new(
        unary(move |a: u64| accepted.contains(&category(format.widen(a)))),
        Cost::of(Integer, 1),
    ))
}

/// Division and roots are an estimate by the special unit, refined by multiply-adds, and a branch for rare cases.
fn cost(instruction: &Instruction, element: Type) -> Cost {
    let (estimate, is_approximate) = (
        Cost::of(Special, 1),
        instruction.has("approx") || instruction.has("full"),
    );
    match (instruction.opcode(), element) {
        // These become modifiers of their consumer's operand.
        ("neg" | "abs", _) => Cost::FREE,
        ("copysign", _) => Cost::of(Integer, 1),
        ("rcp" | "rsqrt", Type::F64) if is_approximate && instruction.has("ftz") => estimate,
        ("rcp" | "rsqrt", Type::F64) => estimate
            .and(Double, 5)
            .and(Integer, 1)
            .and(Add, 1)
            .with_branch(),
        ("div" | "sqrt", Type::F64) => estimate
            .and(Double, 8)
            .and(Integer, 2)
            .and(Add, 3)
            .with_branch(),
        (_, Type::F64) => Cost::of(Double, 1),
        ("div", _) if !is_approximate => estimate.and(Special, 1).and(Float, 5).with_branch(),
        ("rcp" | "sqrt", _) if !is_approximate => estimate
            .and(Float, 4)
            .and(Integer, 1)
            .and(Add, 1)
            .with_branch(),
        ("div" | "sin" | "cos", _) => estimate.and(Float, 1),
        ("rcp" | "sqrt" | "rsqrt" | "lg2" | "ex2", Type::F32) if !instruction.has("ftz") => {
            estimate.and(Float, 2).and(Integer, 1)
        }
        ("rcp" | "sqrt" | "rsqrt" | "lg2" | "ex2" | "tanh", _) => estimate,
        ("min" | "max", _) => Cost::of(Integer, 1),
        _ => Cost::of(Float, 1),
    }
}
