//! The elements and the sizes of C++ types.

use warpfleet_matrix::ValueType;
use warpfleet_model::ElementType;

use super::declarations::Source;
use super::kernel::Declaration;

/// Structs within structs are followed no deeper than this.
pub const MAX_NESTING: usize = 4;
const POINTER_BYTES: usize = 8;

/// Reads a number's type, or one of CUDA's vector types.
pub fn value_type(type_name: &str) -> Option<ValueType> {
    let short_name = match type_name.strip_suffix(" int") {
        Some("unsigned") | None => type_name,
        Some(without_int) => without_int,
    };
    let element = match short_name {
        "long" | "ptrdiff_t" | "ssize_t" | "intptr_t" => ElementType::I64,
        "unsigned long" | "ulong" | "uintptr_t" => ElementType::U64,
        "cudaTextureObject_t" | "cudaSurfaceObject_t" => ElementType::U64,
        "uint" => ElementType::U32,
        "ushort" => ElementType::U16,
        "uchar" => ElementType::U8,
        "at::Half" | "c10::Half" => ElementType::F16,
        "at::BFloat16" | "c10::BFloat16" => ElementType::Bf16,
        other => return ValueType::parse(other).ok(),
    };
    Some(ValueType { element, lanes: 1 })
}

#[derive(Clone, Copy)]
struct Layout {
    bytes: usize,
    alignment: usize,
}

pub fn size_of(type_name: &str, source: &Source<'_>) -> Option<usize> {
    Some(layout(&Declaration::scalar(String::new(), type_name), source, 0)?.bytes)
}

fn layout(declaration: &Declaration, source: &Source<'_>, depth: usize) -> Option<Layout> {
    let declaration = source.resolved(declaration);
    let mut one = Layout {
        bytes: 0,
        alignment: 1,
    };
    if declaration.is_pointer {
        one.bytes = POINTER_BYTES;
        one.alignment = POINTER_BYTES;
    } else if let Some(known) = value_type(&declaration.type_name) {
        one.bytes = known.bytes();
        one.alignment = known.alignment();
    } else {
        for field in source
            .fields_of(&declaration.type_name)
            .filter(|_| depth < MAX_NESTING)?
        {
            let field = layout(&field, source, depth + 1)?;
            one.bytes = one
                .bytes
                .checked_next_multiple_of(field.alignment)?
                .checked_add(field.bytes)?;
            one.alignment = one.alignment.max(field.alignment);
        }
        one.bytes = one.bytes.checked_next_multiple_of(one.alignment)?;
    }
    one.bytes = one
        .bytes
        .checked_mul(declaration.array_length.unwrap_or(1))?;
    Some(one)
}
