//! Floating-point formats and rounding modes in software, for what the host's own arithmetic does not offer.

use half::{bf16, f16};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, StatusAnd};
use warpfleet_ptx::Type;

use crate::lanes::{Lane, Lanewise, WARP_SIZE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// The basic operation `opcode` on doubles, unless this is the host's own mode. Rounding its result again in the same
    /// direction, to a narrower format, gives what rounding once would.
    pub fn directed(self, opcode: &str) -> Option<impl Fn(f64, f64, f64) -> f64 + use<>> {
        let round = match self {
            Self::Nearest => return None,
            Self::Zero => Round::TowardZero,
            Self::Down => Round::TowardNegative,
            Self::Up => Round::TowardPositive,
        };
        fn soft(value: f64) -> Double {
            Double::from_bits(value.to_bits().into())
        }
        let operation: fn([Double; 3], Round) -> StatusAnd<Double> = match opcode {
            "add" => |[a, b, _], round| a.add_r(b, round),
            "sub" => |[a, b, _], round| a.sub_r(b, round),
            "mul" => |[a, b, _], round| a.mul_r(b, round),
            "div" => |[a, b, _], round| a.div_r(b, round),
            "rcp" => |[a, _, _], round| soft(1.0).div_r(a, round),
            "fma" | "mad" => |[a, b, c], round| a.mul_add_r(b, c, round),
            _ => return None,
        };
        Some(move |a, b, c| {
            f64::from_bits(operation([a, b, c].map(soft), round).value.to_bits() as u64)
        })
    }

    fn shrinks(self, value: f64) -> bool {
        self == Self::Zero || self == if value > 0.0 { Self::Down } else { Self::Up }
    }
}

/// A real number, as the nearest `f64` and a remainder of which only the sign matters.
#[derive(Clone, Copy)]
pub struct Real {
    pub nearest: f64,
    pub remainder: f64,
}

impl Real {
    pub fn exactly(nearest: f64) -> Self {
        Self {
            nearest,
            remainder: 0.0,
        }
    }

    /// Knuth's two-sum.
    pub fn sum(a: f64, b: f64) -> Self {
        let nearest = a + b;
        let b_part = nearest - a;
        Self {
            nearest,
            remainder: (a - (nearest - b_part)) + (b - b_part),
        }
    }

    pub fn root(a: f64) -> Self {
        // Scaling by a power of four is exact, and keeps the remainder from underflowing.
        let scaled = if a < 1.0 {
            a * f64::from_bits((1023 + 600) << 52)
        } else {
            a
        };
        Self {
            nearest: a.sqrt(),
            remainder: scaled.sqrt().mul_add(-scaled.sqrt(), scaled),
        }
    }

    /// The neighbour of `nearest` on the side where the number lies.
    fn other_neighbour(self) -> Option<f64> {
        let is_inexact = self.nearest.is_finite() && self.remainder.abs() > 0.0;
        is_inexact.then(|| {
            if self.remainder > 0.0 {
                self.nearest.next_up()
            } else {
                self.nearest.next_down()
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    /// For a packed pair, the format of each half.
    pub fn of(element: Type) -> Option<Self> {
        match element {
            Type::F16 | Type::F16x2 => Some(Self::F16),
            Type::Bf16 | Type::Bf16x2 => Some(Self::Bf16),
            Type::F32 => Some(Self::F32),
            Type::F64 => Some(Self::F64),
            _ => None,
        }
    }

    pub fn widen(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_lane(bits).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    pub fn smallest_normal(self) -> f64 {
        match self {
            Self::F16 => f16::MIN_POSITIVE.into(),
            Self::Bf16 | Self::F32 => f32::MIN_POSITIVE.into(),
            Self::F64 => f64::MIN_POSITIVE,
        }
    }

    /// Subnormal numbers become zero.
    pub fn flush(self, value: f64) -> f64 {
        if value.abs() < self.smallest_normal() {
            0f64.copysign(value)
        } else {
            value
        }
    }

    pub fn narrow(self, real: Real, rounding: Rounding) -> u64 {
        let (epsilon, largest): (f64, f64) = match self {
            Self::F16 => (f16::EPSILON.into(), f16::MAX.into()),
            Self::Bf16 => (bf16::EPSILON.into(), bf16::MAX.into()),
            Self::F32 => (f32::EPSILON.into(), f32::MAX.into()),
            Self::F64 => {
                let is_wanted = |other: &f64| {
                    rounding != Rounding::Nearest
                        && rounding.shrinks(real.nearest) == (other.abs() < real.nearest.abs())
                };
                return real
                    .other_neighbour()
                    .filter(is_wanted)
                    .unwrap_or(real.nearest)
                    .into_lane();
            }
        };
        // Rounding to odd first keeps the second rounding from going wrong.
        let mut value = real
            .other_neighbour()
            .filter(|other| other.to_bits() & 1 == 1)
            .unwrap_or(real.nearest);
        if value.is_finite() && (self, rounding) != (Self::F32, Rounding::Nearest) {
            let power_of_two = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
            let step = power_of_two.max(self.smallest_normal()) * epsilon;
            value = rounding.to_integer(value / step) * step;
            if rounding.shrinks(value) {
                value = value.clamp(-largest, largest);
            }
        }
        match self {
            Self::F16 | Self::Bf16 if value.is_nan() => 0x7fff,
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            _ => (value as f32).into_lane(),
        }
    }
}

/// `fma.rn.f32` without the host's FMA, which a portable build reaches only through a call for each lane.
///
/// In `f64` the product is exact and the sum is rounded once. Rounding again is wrong only where the sum lies halfway
/// between two `f32`s, so only those rows, and those with subnormal results, take the slow way.
pub fn fused_f32() -> Lanewise {
    Box::new(|a, b, c, out| {
        let operands = |lane: usize| [a[lane], b[lane], c[lane]].map(f32::from_lane);
        let mut is_doubtful = false;
        for (lane, out) in out.iter_mut().enumerate() {
            let [a, b, c] = operands(lane).map(f64::from);
            let sum = a * b + c;
            let is_halfway = (sum.to_bits() as u32) << 3 == 1 << 31;
            is_doubtful |= is_halfway | (((sum as f32).to_bits() << 1).wrapping_sub(1) <= 1 << 24);
            *out = (sum as f32).into_lane();
        }
        if is_doubtful {
            *out = std::array::from_fn::<_, WARP_SIZE, _>(operands)
                .map(|[a, b, c]| a.mul_add(b, c).into_lane());
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directed_rounding_sees_what_f64_loses() {
        let just_above_one = Real::sum(1.0, 1e-30);
        assert_eq!(
            Format::F32.narrow(just_above_one, Rounding::Up),
            1f32.next_up().into_lane()
        );
        assert_eq!(
            Format::F32.narrow(just_above_one, Rounding::Zero),
            1f32.into_lane()
        );
        assert_eq!(
            Format::F64.narrow(just_above_one, Rounding::Up),
            1f64.next_up().into_lane()
        );
        assert_eq!(
            Format::F64.narrow(Real::sum(-1.0, 1e-30), Rounding::Zero),
            (-1f64).next_up().into_lane()
        );
        assert_eq!(
            Format::F64.narrow(Real::sum(-1.0, 1e-30), Rounding::Down),
            (-1f64).into_lane()
        );
    }

    #[test]
    fn halves_overflow_and_underflow_by_mode() {
        let narrow = |value, rounding| Format::F16.narrow(Real::exactly(value), rounding);
        assert_eq!(
            [narrow(1e6, Rounding::Nearest), narrow(1e6, Rounding::Zero)],
            [0x7c00, 0x7bff]
        );
        assert_eq!(
            [
                narrow(1e-12, Rounding::Nearest),
                narrow(1e-12, Rounding::Up)
            ],
            [0, 1]
        );
    }

    #[test]
    fn the_fused_multiply_add_rounds_once() {
        // The product lies halfway between two floats, and the addend is too small for an f64 to keep.
        let (a, c) = (1.0 + 1.0 / 4096f32, 1e-30f32);
        let mut out = [0; WARP_SIZE];
        fused_f32()(
            &[a.into_lane(); WARP_SIZE],
            &[a.into_lane(); WARP_SIZE],
            &[c.into_lane(); WARP_SIZE],
            &mut out,
        );
        assert_eq!(out[0], (a * a).next_up().into_lane());
    }
}
