//! The names by which a file may give an element type.

use strum::VariantArray;
use warpfleet_model::ElementType;
use warpfleet_wording::not_among;

const ALIASES: &[(&str, ElementType)] = &[
    ("char", ElementType::I8),
    ("signed char", ElementType::I8),
    ("int8_t", ElementType::I8),
    ("short", ElementType::I16),
    ("int16_t", ElementType::I16),
    ("int", ElementType::I32),
    ("int32_t", ElementType::I32),
    ("long long", ElementType::I64),
    ("int64_t", ElementType::I64),
    ("bool", ElementType::U8),
    ("unsigned char", ElementType::U8),
    ("uint8_t", ElementType::U8),
    ("unsigned short", ElementType::U16),
    ("uint16_t", ElementType::U16),
    ("unsigned", ElementType::U32),
    ("unsigned int", ElementType::U32),
    ("uint32_t", ElementType::U32),
    ("unsigned long long", ElementType::U64),
    ("uint64_t", ElementType::U64),
    ("size_t", ElementType::U64),
    ("__nv_fp8_e4m3", ElementType::E4m3),
    ("float8_e4m3fn", ElementType::E4m3),
    ("fp8_e4m3", ElementType::E4m3),
    ("fp8e4m3", ElementType::E4m3),
    ("fp8e4nv", ElementType::E4m3),
    ("__nv_fp8_e5m2", ElementType::E5m2),
    ("float8_e5m2", ElementType::E5m2),
    ("fp8_e5m2", ElementType::E5m2),
    ("fp8e5m2", ElementType::E5m2),
    ("fp8e5", ElementType::E5m2),
    ("half", ElementType::F16),
    ("__half", ElementType::F16),
    ("nv_bfloat16", ElementType::Bf16),
    ("__nv_bfloat16", ElementType::Bf16),
    ("float", ElementType::F32),
    ("double", ElementType::F64),
    ("int8", ElementType::I8),
    ("int16", ElementType::I16),
    ("int32", ElementType::I32),
    ("int64", ElementType::I64),
    ("uint8", ElementType::U8),
    ("uint16", ElementType::U16),
    ("uint32", ElementType::U32),
    ("uint64", ElementType::U64),
    ("float8e4nv", ElementType::E4m3),
    ("float8e5", ElementType::E5m2),
    ("float16", ElementType::F16),
    ("bfloat16", ElementType::Bf16),
    ("float32", ElementType::F32),
    ("float64", ElementType::F64),
];

/// What CUDA's vector types are called before their number of lanes.
const VECTOR_STEMS: &[(&str, ElementType)] = &[
    ("char", ElementType::I8),
    ("uchar", ElementType::U8),
    ("short", ElementType::I16),
    ("ushort", ElementType::U16),
    ("int", ElementType::I32),
    ("uint", ElementType::U32),
    ("long", ElementType::I64),
    ("ulong", ElementType::U64),
    ("longlong", ElementType::I64),
    ("ulonglong", ElementType::U64),
    ("half", ElementType::F16),
    ("__half", ElementType::F16),
    ("nv_bfloat16", ElementType::Bf16),
    ("__nv_bfloat16", ElementType::Bf16),
    ("float", ElementType::F32),
    ("double", ElementType::F64),
];
const MAX_VECTOR_ALIGNMENT: usize = 16;

/// The type of a value or of a buffer's items: a scalar, or a vector of one to four lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueType {
    pub element: ElementType,
    pub lanes: usize,
}

impl ValueType {
    /// Accepts the names of `element_type`, CUDA's vector types such as `float4`, and `f16x2` and the like.
    pub fn parse(name: &str) -> Result<Self, String> {
        match element_type(name) {
            Ok(element) => Ok(Self { element, lanes: 1 }),
            Err(message) => Self::parse_vector(&name.to_ascii_lowercase()).ok_or(message),
        }
    }

    fn parse_vector(name: &str) -> Option<Self> {
        if name == "dim3" {
            return Self::parse_vector("uint3");
        }
        let stem = name.strip_suffix(['1', '2', '3', '4'])?;
        let element = match VECTOR_STEMS.iter().find(|(known, _)| *known == stem) {
            Some(&(_, element)) => element,
            None => stem.strip_suffix('x')?.parse().ok()?,
        };
        let lanes = name[stem.len()..].parse().ok()?;
        Some(Self { element, lanes })
    }

    pub fn bytes(self) -> usize {
        self.element.bytes() * self.lanes
    }

    /// The rule is that of CUDA's `vector_types.h`.
    pub fn alignment(self) -> usize {
        match self.lanes {
            3 => self.element.bytes(),
            _ => self.bytes().min(MAX_VECTOR_ALIGNMENT),
        }
    }
}

/// Accepts C's names too, so that one axis can serve both as a template argument and as a buffer's type.
/// PyTorch's and Triton's names do the same for a constexpr.
pub fn element_type(name: &str) -> Result<ElementType, String> {
    if let Ok(element) = name.parse() {
        return Ok(element);
    }
    for &(alias, element) in ALIASES {
        if alias.eq_ignore_ascii_case(name) {
            return Ok(element);
        }
    }
    let known = ElementType::VARIANTS.iter().map(ElementType::to_string);
    Err(not_among("type", name, known))
}
