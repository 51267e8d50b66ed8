//! The types of buffer elements and scalars, and their bit patterns.

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::Float8;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Display,
    EnumString,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum ElementType {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

impl ElementType {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::E4m3 | Self::E5m2 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The number of significant bits of a floating-point type. An integer type has none.
    pub fn precision(self) -> Option<u32> {
        match self {
            Self::E4m3 => Some(4),
            Self::E5m2 => Some(3),
            Self::F16 => Some(11),
            Self::Bf16 => Some(8),
            Self::F32 => Some(24),
            Self::F64 => Some(53),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.precision().is_some()
    }

    pub fn float8(self) -> Option<Float8> {
        match self {
            Self::E4m3 => Some(Float8::E4m3),
            Self::E5m2 => Some(Float8::E5m2),
            _ => None,
        }
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and the greatest value of an integer type. A floating-point type has none.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        if self.is_float() {
            return None;
        }
        let value_count = 1i128 << (8 * self.bytes());
        if self.is_signed_integer() {
            Some((-value_count / 2, value_count / 2 - 1))
        } else {
            Some((0, value_count - 1))
        }
    }

    /// The bits of an integer in this type. Integer types wrap, and floating-point types round to nearest.
    pub fn bits_of_integer(self, value: i128) -> u64 {
        if self.is_float() {
            self.bits_of_float(value as f64)
        } else {
            self.truncate(value as u64)
        }
    }

    /// The bits of a real number in this type. The narrow floats round through `f32`, as the GPU's fill does,
    /// and those of eight bits saturate.
    pub fn bits_of_float(self, value: f64) -> u64 {
        match self {
            Self::E4m3 => Float8::E4m3.from_f32_saturating(value as f32).into(),
            Self::E5m2 => Float8::E5m2.from_f32_saturating(value as f32).into(),
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            _ => self.truncate(value as i64 as u64),
        }
    }

    pub fn to_float(self, bits: u64) -> f64 {
        match self {
            Self::E4m3 => Float8::E4m3.to_f32(bits as u8).into(),
            Self::E5m2 => Float8::E5m2.to_f32(bits as u8).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.to_integer(bits) as f64,
        }
    }

    /// Reads `bits` as an integer of this type's size and sign.
    pub fn to_integer(self, bits: u64) -> i128 {
        if self.is_signed_integer() {
            let unused_bits = 64 - 8 * self.bytes();
            let sign_extended = (bits << unused_bits) as i64 >> unused_bits;
            sign_extended.into()
        } else {
            self.truncate(bits).into()
        }
    }

    /// The value that `bits` stand for, as text for a message.
    pub fn show(self, bits: u64) -> String {
        match self {
            Self::F64 => format!("{:?}", self.to_float(bits)),
            _ if self.is_float() => format!("{:?}", self.to_float(bits) as f32),
            _ => self.to_integer(bits).to_string(),
        }
    }

    /// Keeps only the low bits that this type has.
    pub(crate) fn truncate(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - 8 * self.bytes()))
    }
}

/// Reads up to eight little-endian bytes.
#[inline]
pub fn bits_from(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
