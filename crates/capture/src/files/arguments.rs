//! Writes a call's arguments as TOML.

use warpfleet_model::{
    Argument, Buffer, ElementType, ParameterKind, Pointer, TensorMap, bits_from,
};

use super::{list, long_list, quoted};
use crate::code::{Declared, ParameterFacts};

/// A field lists no more values than this, which keeps a struct's lines short.
const VALUES_IN_A_FIELD: usize = 16;

pub fn argument_text(argument: &Argument, facts: &ParameterFacts, buffers: &[Buffer]) -> String {
    let name = quoted(&facts.name);
    let bytes = &argument.bytes;
    match (
        &argument.relocations.pointers[..],
        &argument.relocations.tensor_maps[..],
    ) {
        ([pointer], []) if bytes.len() == Pointer::BYTES => {
            if buffers[pointer.buffer].name == facts.name && pointer.offset_bytes == 0 {
                return name;
            }
            format!(
                "{{ name = {name}, {} }}",
                target_keys(&buffers[pointer.buffer], pointer.offset_bytes)
            )
        }
        ([], [map]) if bytes.len() == TensorMap::BYTES => format!(
            "{{ name = {name}, tensor_map = {{ {} }} }}",
            map_keys(map, buffers)
        ),
        ([], [])
            if matches!(facts.declared, Declared::Pointer { .. })
                && *bytes == [0; Pointer::BYTES] =>
        {
            format!("{{ name = {name}, value = \"null\" }}")
        }
        ([], []) if let Some(element) = scalar_type(bytes.len(), facts) => {
            values_text(&facts.name, bytes, element)
        }
        _ => format!(
            "{{ name = {name}, fields = {} }}",
            long_list(&field_texts(argument, buffers), "  ")
        ),
    }
}

/// The type of a scalar or of a vector's lanes. Without a declaration, it is the plainest that the PTX allows.
fn scalar_type(bytes: usize, facts: &ParameterFacts) -> Option<ElementType> {
    use ElementType::*;

    if let Declared::Value(declared) = facts.declared
        && declared.bytes() == bytes
        && (facts.kind != ParameterKind::Integer || !declared.element.is_float())
    {
        return Some(declared.element);
    }
    match (bytes, facts.kind) {
        (2, ParameterKind::Float) => Some(F16),
        (4, ParameterKind::Float) => Some(F32),
        (8, ParameterKind::Float) => Some(F64),
        (1, _) => Some(U8),
        (2, _) => Some(U16),
        (4, _) => Some(I32),
        (8, _) => Some(I64),
        _ => None,
    }
}

fn values_text(name: &str, bytes: &[u8], element: ElementType) -> String {
    let mut values = Vec::from_iter(
        bytes
            .chunks_exact(element.bytes())
            .map(|bits| number_text(bits_from(bits), element)),
    );
    let value = if values.len() == 1 {
        values.remove(0)
    } else {
        list(values)
    };
    format!(
        "{{ name = {}, type = \"{element}\", value = {value} }}",
        quoted(name)
    )
}

/// The shortest text that gives the same bits again.
pub fn number_text(bits: u64, element: ElementType) -> String {
    let shown = element.show(bits);
    if !element.is_float() {
        // TOML's own integers end at `i64::MAX`.
        return if shown.parse::<i64>().is_ok() {
            shown
        } else {
            quoted(&shown)
        };
    }
    let is_exact = shown
        .parse()
        .is_ok_and(|value| element.bits_of_float(value) == bits);
    let text = if is_exact {
        shown
    } else {
        format!("{:?}", element.to_float(bits))
    };
    text.to_lowercase()
}

/// A struct's layout is not known, so the bytes between its pointers and maps become fields of plain words. Each field
/// is named after its place.
fn field_texts(argument: &Argument, buffers: &[Buffer]) -> Vec<String> {
    let bytes = &argument.bytes;
    let word = if bytes.len().is_multiple_of(4) {
        ElementType::I32
    } else {
        ElementType::U8
    };
    let mut pointers = argument.relocations.pointers.iter().peekable();
    let mut maps = argument.relocations.tensor_maps.iter().peekable();

    let mut fields = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let name = format!("at{at}");
        if let Some(pointer) = pointers.next_if(|pointer| pointer.at_byte == at) {
            fields.push(format!(
                "{{ name = \"{name}\", {} }}",
                target_keys(&buffers[pointer.buffer], pointer.offset_bytes)
            ));
            at += Pointer::BYTES;
        } else if let Some(map) = maps.next_if(|map| map.at_byte == at) {
            fields.push(format!(
                "{{ name = \"{name}\", align = {}, tensor_map = {{ {} }} }}",
                TensorMap::ALIGNMENT,
                map_keys(map, buffers)
            ));
            at += TensorMap::BYTES;
        } else {
            let next_places = [
                pointers.peek().map(|pointer| pointer.at_byte),
                maps.peek().map(|map| map.at_byte),
                Some(at + VALUES_IN_A_FIELD * word.bytes()),
            ];
            let end = next_places
                .into_iter()
                .flatten()
                .fold(bytes.len(), usize::min);
            fields.push(values_text(&name, &bytes[at..end], word));
            at = end;
        }
    }
    fields
}

/// Only a buffer of bytes is pointed into anywhere but at its start, so an offset in bytes is one in elements too.
pub fn target_keys(buffer: &Buffer, offset_bytes: u64) -> String {
    match offset_bytes {
        0 => format!("buffer = {}", quoted(&buffer.name)),
        offset => format!("buffer = {}, offset = {offset}", quoted(&buffer.name)),
    }
}

pub fn map_keys(map: &TensorMap, buffers: &[Buffer]) -> String {
    let mut keys = format!(
        "{}, type = \"{}\", shape = {}, box = {}",
        target_keys(&buffers[map.buffer], map.offset_bytes),
        map.element,
        list(&map.shape),
        list(&map.box_shape)
    );
    if map.strides != TensorMap::dense_strides(map.element, &map.shape) {
        keys += &format!(", strides = {}", list(&map.strides));
    }
    if map.element_strides.iter().any(|&stride| stride != 1) {
        keys += &format!(", element_strides = {}", list(&map.element_strides));
    }
    for (key, bytes) in [
        ("swizzle", map.swizzle_bytes),
        ("l2_promotion", map.l2_promotion_bytes),
    ] {
        if bytes != 0 {
            keys += &format!(", {key} = {bytes}");
        }
    }
    if map.fills_with_nan {
        keys += ", out_of_bounds = \"nan\"";
    }
    keys
}
