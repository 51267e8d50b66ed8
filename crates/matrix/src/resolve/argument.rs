//! Encodes a call's arguments as bytes, and checks them against the kernel's parameters.

use std::collections::BTreeSet;

use warpfleet_model::{
    Argument, ElementType, KernelSignature, Parameter, ParameterKind, Pointer, TensorMap,
};
use warpfleet_wording::not_among;

use super::Resolver;
use super::fill::element_bits;
use crate::benchmark::{ArgumentKind, ArgumentSpec, CallSpec};
use crate::error::Result;
use crate::expression::{Expression, Template};

/// This is CUDA's limit for all of a kernel's parameters together.
const MAX_PARAMETER_BYTES: usize = 32_764;
const MAX_STRUCT_NESTING: usize = 8;
const MAX_ALIGNMENT: u16 = 256;
/// `CUtensorMap` is aligned to this many bytes since CUDA 13, and to `TensorMap::ALIGNMENT` before.
const NEWER_MAP_ALIGNMENT: usize = 128;

/// Where an argument stands.
#[derive(Clone, Copy)]
struct Placement {
    /// The number of structs around the argument. Its limit also stops a struct that names itself.
    depth: usize,
    /// The alignment of a tensor map that states none.
    map_alignment: usize,
}

struct Encoded {
    argument: Argument,
    alignment: usize,
    argument_type: ArgumentType,
}

#[derive(Clone, Copy)]
enum ArgumentType {
    Scalar(ElementType),
    Pointer,
    Array,
    Struct,
    TensorMap,
}

impl Encoded {
    fn pointer(argument: Argument) -> Self {
        Self {
            argument,
            alignment: Pointer::BYTES,
            argument_type: ArgumentType::Pointer,
        }
    }

    /// The sizes must be equal, and so must the kinds where both are known.
    fn fits(&self, parameter: &Parameter) -> bool {
        let kind = match self.argument_type {
            // PTX has no type for the floats of eight bits, so a kernel takes them as bytes.
            ArgumentType::Scalar(element) if element.float8().is_some() => ParameterKind::Untyped,
            ArgumentType::Scalar(element) if element.is_float() => ParameterKind::Float,
            ArgumentType::Scalar(_) | ArgumentType::Pointer => ParameterKind::Integer,
            ArgumentType::Array | ArgumentType::Struct | ArgumentType::TensorMap => {
                ParameterKind::Untyped
            }
        };
        let is_either_untyped =
            kind == ParameterKind::Untyped || parameter.kind == ParameterKind::Untyped;
        self.argument.bytes.len() as u64 == parameter.bytes
            && (kind == parameter.kind || is_either_untyped)
    }

    fn describe(&self) -> String {
        let bytes = self.argument.bytes.len();
        match self.argument_type {
            ArgumentType::Scalar(element) => element.to_string(),
            ArgumentType::Pointer => format!("a pointer of {bytes} bytes"),
            ArgumentType::Array => format!("an array of {bytes} bytes"),
            ArgumentType::Struct => format!("a struct of {bytes} bytes"),
            ArgumentType::TensorMap => format!("a tensor map of {bytes} bytes"),
        }
    }

    /// Says what to do about an argument that does not fit, where that is not plain.
    fn advice(&self, parameter: &Parameter) -> &'static str {
        match self.argument_type {
            ArgumentType::TensorMap if parameter.bytes == Pointer::BYTES as u64 => {
                "; for a pointer to a map, write `tensor_maps = [{ ... }]` in place of `tensor_map`"
            }
            ArgumentType::Pointer if parameter.bytes == TensorMap::BYTES as u64 => {
                "; a `CUtensorMap` needs `tensor_map = { buffer, shape, box }`"
            }
            _ => "",
        }
    }

    /// Appends a field to this struct, at the offset that C would give it.
    fn push_field(&mut self, field: Encoded) {
        self.pad_to_multiple_of(field.alignment);
        let offset = self.argument.bytes.len();

        self.argument.bytes.extend(field.argument.bytes);
        for pointer in field.argument.relocations.pointers {
            self.argument.relocations.pointers.push(Pointer {
                at_byte: offset + pointer.at_byte,
                ..pointer
            });
        }
        for mut map in field.argument.relocations.tensor_maps {
            map.at_byte += offset;
            self.argument.relocations.tensor_maps.push(map);
        }
        self.alignment = self.alignment.max(field.alignment);
    }

    fn pad_to_multiple_of(&mut self, alignment: usize) {
        let bytes = &mut self.argument.bytes;
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn arguments(
        &mut self,
        call: &'a CallSpec,
        kernel: &KernelSignature,
    ) -> Result<Vec<Argument>> {
        let specs = &call.arguments.specs;
        if specs.len() != kernel.parameters.len() {
            let parameters: Vec<String> =
                kernel.parameters.iter().map(describe_parameter).collect();
            return Err(call.arguments.at.error(format!(
                "the kernel `{}` has {} parameters ({}), but `args` gives {}",
                kernel.name,
                parameters.len(),
                parameters.join(", "),
                specs.len()
            )));
        }

        let mut arguments = Vec::new();
        for (spec, parameter) in specs.iter().zip(&kernel.parameters) {
            let encoded = self.encode_for(spec, parameter)?;
            if !encoded.fits(parameter) {
                return Err(spec.at.error(format!(
                    "`{}` is {}, but parameter {} of `{}` is {}{}",
                    spec.name,
                    encoded.describe(),
                    arguments.len() + 1,
                    kernel.name,
                    describe_parameter(parameter),
                    encoded.advice(parameter)
                )));
            }
            arguments.push(encoded.argument);
        }
        Ok(arguments)
    }

    /// The parameter's size tells which of the two alignments of `CUtensorMap` a struct was compiled with.
    fn encode_for(&mut self, spec: &'a ArgumentSpec, parameter: &Parameter) -> Result<Encoded> {
        let mut placement = Placement {
            depth: 0,
            map_alignment: TensorMap::ALIGNMENT,
        };
        let older = self.encode(spec, placement)?;
        if older.argument.relocations.tensor_maps.is_empty() {
            return Ok(older);
        }
        placement.map_alignment = NEWER_MAP_ALIGNMENT;
        let newer = self.encode(spec, placement)?;

        if !newer.fits(parameter) {
            return Ok(older);
        }
        if older.fits(parameter) && older.argument != newer.argument {
            return Err(spec.at.error(format!(
                "the layout of `{}` depends on the release of CUDA: give its tensor maps `align = 64` \
                 for CUDA 12, or `align = 128` for CUDA 13",
                spec.name
            )));
        }
        Ok(newer)
    }

    fn encode(&mut self, spec: &'a ArgumentSpec, placement: Placement) -> Result<Encoded> {
        if placement.depth > MAX_STRUCT_NESTING {
            return Err(spec.at.error(format!(
                "structs may be nested {MAX_STRUCT_NESTING} deep at most"
            )));
        }
        match &spec.kind {
            ArgumentKind::Reference => self.encode(self.description_of(spec)?, placement),
            ArgumentKind::NullPointer | ArgumentKind::Buffer(_) | ArgumentKind::Pointer { .. } => {
                let scope = self.call_scope.clone();
                Ok(Encoded::pointer(
                    match self.address(spec, None, &scope)? {
                        Some(address) => Argument::pointer(address.buffer, address.offset_bytes),
                        None => Argument::scalar([0; Pointer::BYTES]),
                    },
                ))
            }
            ArgumentKind::Values { element, values } => self.encode_values(element, values),
            ArgumentKind::Struct { fields, align } => {
                self.encode_struct(spec, fields, align.as_ref(), placement)
            }
            ArgumentKind::TensorMap { map, align } => Ok(Encoded {
                argument: Argument::tensor_map(self.tensor_map(spec, map)?),
                alignment: self
                    .alignment(align.as_ref(), placement.map_alignment)?
                    .next_multiple_of(TensorMap::ALIGNMENT),
                argument_type: ArgumentType::TensorMap,
            }),
        }
    }

    /// A bare name stands for an argument of the variant or the file, or else for a buffer of an earlier call,
    /// or else for a buffer that is described in a struct, a tensor map or a later call.
    pub(super) fn description_of(&self, spec: &'a ArgumentSpec) -> Result<&'a ArgumentSpec> {
        if !spec.is_reference() {
            return Ok(spec);
        }
        let described = &self.variant.described_arguments;
        let of_file = self
            .benchmark
            .constants
            .iter()
            .chain(&self.benchmark.buffers);
        if let Some(argument) = of_file
            .clone()
            .chain(described)
            .rfind(|argument| argument.name == spec.name)
        {
            return Ok(argument);
        }
        if let Some(index) = self.find_buffer(&spec.name) {
            return Ok(self.buffer_specs[index]);
        }
        let in_calls = self.variant.calls().flat_map(|call| &call.arguments.specs);
        let mut everywhere = described
            .iter()
            .rev()
            .chain(in_calls)
            .chain(of_file.clone());
        if let Some(buffer) = everywhere.find_map(|argument| argument.find_buffer(&spec.name)) {
            return Ok(buffer);
        }

        let mut known: BTreeSet<&String> = of_file
            .chain(described)
            .map(|argument| &argument.name)
            .collect();
        known.extend(self.launch.buffers.iter().map(|buffer| &buffer.name));
        Err(spec.at.error(not_among("argument", &spec.name, known)))
    }

    fn alignment(&self, align: Option<&Expression>, default: usize) -> Result<usize> {
        match align {
            Some(align) => Ok(align
                .integer_in(self.scope, "`align`", 1..=MAX_ALIGNMENT)?
                .into()),
            None => Ok(default),
        }
    }

    fn encode_values(&self, element: &Template, values: &[Expression]) -> Result<Encoded> {
        let value_type = self.value_type(element)?;
        if values.len() > 1 && !values.len().is_multiple_of(value_type.lanes) {
            return Err(element.at.error(format!(
                "{} values do not divide into vectors of {}",
                values.len(),
                value_type.lanes
            )));
        }

        // One value stands for every lane of a vector.
        let count = values.len().max(value_type.lanes);
        let element = value_type.element;
        let mut bytes = Vec::new();
        for value in values.iter().cycle().take(count) {
            let bits = element_bits(value, element, &self.call_scope)?;
            bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
        }

        let argument_type = match count {
            1 => ArgumentType::Scalar(element),
            _ => ArgumentType::Array,
        };
        Ok(Encoded {
            argument: Argument::scalar(bytes),
            alignment: value_type.alignment(),
            argument_type,
        })
    }

    fn encode_struct(
        &mut self,
        spec: &ArgumentSpec,
        fields: &'a [ArgumentSpec],
        align: Option<&Expression>,
        placement: Placement,
    ) -> Result<Encoded> {
        let inside = Placement {
            depth: placement.depth + 1,
            ..placement
        };
        let mut encoded = Encoded {
            argument: Argument::scalar([]),
            alignment: self.alignment(align, 1)?,
            argument_type: ArgumentType::Struct,
        };

        for field in fields {
            encoded.push_field(self.encode(field, inside)?);
            if encoded.argument.bytes.len() > MAX_PARAMETER_BYTES {
                return Err(spec.at.error(format!(
                    "a struct may have {MAX_PARAMETER_BYTES} bytes at most"
                )));
            }
        }
        encoded.pad_to_multiple_of(encoded.alignment);
        Ok(encoded)
    }
}

fn describe_parameter(parameter: &Parameter) -> String {
    let bits = parameter.bytes.saturating_mul(8);
    match parameter.kind {
        ParameterKind::Integer if parameter.bytes == 8 => "a pointer or i64".into(),
        ParameterKind::Integer => format!("i{bits} or u{bits}"),
        ParameterKind::Float => format!("f{bits}"),
        ParameterKind::Untyped => format!("{} bytes", parameter.bytes),
    }
}
