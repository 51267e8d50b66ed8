//! Encodes a call's arguments as bytes, and checks them against the kernel's parameters.

use std::collections::BTreeSet;

use warpfleet_model::{Argument, ElementType, KernelSignature, Parameter, ParameterKind, Pointer};
use warpfleet_wording::not_among;

use super::Resolver;
use crate::benchmark::{ArgumentKind, ArgumentSpec, CallSpec};
use crate::error::Result;
use crate::expression::{Expression, Template};

/// This is CUDA's limit for all of a kernel's parameters together.
const MAX_PARAMETER_BYTES: usize = 32_764;
const MAX_STRUCT_NESTING: usize = 8;
const MAX_ALIGNMENT: u16 = 256;
const POINTER_BYTES: usize = 8;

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
}

impl Encoded {
    fn pointer(argument: Argument) -> Self {
        Self {
            argument,
            alignment: POINTER_BYTES,
            argument_type: ArgumentType::Pointer,
        }
    }

    /// The sizes must be equal, and so must the kinds where both are known.
    fn fits(&self, parameter: &Parameter) -> bool {
        let kind = match self.argument_type {
            ArgumentType::Scalar(element) if element.is_float() => ParameterKind::Float,
            ArgumentType::Scalar(_) | ArgumentType::Pointer => ParameterKind::Integer,
            ArgumentType::Array | ArgumentType::Struct => ParameterKind::Untyped,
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
        }
    }

    /// Appends a field to this struct, at the offset that C would give it.
    fn push_field(&mut self, field: Encoded) {
        self.pad_to_multiple_of(field.alignment);
        let offset = self.argument.bytes.len();

        self.argument.bytes.extend(field.argument.bytes);
        for pointer in field.argument.pointers {
            self.argument.pointers.push(Pointer {
                at_byte: offset + pointer.at_byte,
                buffer: pointer.buffer,
            });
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
            let encoded = self.encode(spec, 0)?;
            if !encoded.fits(parameter) {
                return Err(spec.at.error(format!(
                    "`{}` is {}, but parameter {} of `{}` is {}",
                    spec.name,
                    encoded.describe(),
                    arguments.len() + 1,
                    kernel.name,
                    describe_parameter(parameter)
                )));
            }
            arguments.push(encoded.argument);
        }
        Ok(arguments)
    }

    /// `depth` counts the structs around the argument. Its limit also stops a struct that names itself.
    fn encode(&mut self, spec: &'a ArgumentSpec, depth: usize) -> Result<Encoded> {
        if depth > MAX_STRUCT_NESTING {
            return Err(spec.at.error(format!(
                "structs may be nested {MAX_STRUCT_NESTING} deep at most"
            )));
        }
        match &spec.kind {
            ArgumentKind::Reference => self.encode_reference(spec, depth),
            ArgumentKind::NullPointer => Ok(Encoded::pointer(Argument::scalar([0; POINTER_BYTES]))),
            ArgumentKind::Buffer(buffer) => {
                let index = self.add_buffer(spec, buffer)?;
                Ok(Encoded::pointer(Argument::buffer(index)))
            }
            ArgumentKind::Values { element, values } => self.encode_values(element, values),
            ArgumentKind::Struct { fields, align } => {
                self.encode_struct(spec, fields, align.as_ref(), depth)
            }
        }
    }

    /// A bare name stands for an argument of the variant or the file, or else for a buffer of an earlier call.
    fn encode_reference(&mut self, spec: &ArgumentSpec, depth: usize) -> Result<Encoded> {
        let described = &self.variant.described_arguments;
        if let Some(argument) = described
            .iter()
            .rfind(|argument| argument.name == spec.name)
        {
            return self.encode(argument, depth);
        }
        if let Some(index) = self.find_buffer(&spec.name) {
            return Ok(Encoded::pointer(Argument::buffer(index)));
        }

        let mut known: BTreeSet<&String> =
            described.iter().map(|argument| &argument.name).collect();
        known.extend(self.launch.buffers.iter().map(|buffer| &buffer.name));
        Err(spec.at.error(not_among("argument", &spec.name, known)))
    }

    fn encode_values(&self, element: &Template, values: &[Expression]) -> Result<Encoded> {
        let element = self.element_type(element)?;
        let mut bytes = Vec::new();
        for value in values {
            let bits = self.element_bits(value, element)?;
            bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
        }

        let argument_type = match values.len() {
            1 => ArgumentType::Scalar(element),
            _ => ArgumentType::Array,
        };
        Ok(Encoded {
            argument: Argument::scalar(bytes),
            alignment: element.bytes(),
            argument_type,
        })
    }

    fn encode_struct(
        &mut self,
        spec: &ArgumentSpec,
        fields: &'a [ArgumentSpec],
        align: Option<&Expression>,
        depth: usize,
    ) -> Result<Encoded> {
        let least_alignment = match align {
            Some(align) => align.integer_in(self.scope, "`align`", 1..=MAX_ALIGNMENT)?,
            None => 1,
        };
        let mut encoded = Encoded {
            argument: Argument::scalar([]),
            alignment: least_alignment.into(),
            argument_type: ArgumentType::Struct,
        };

        for field in fields {
            encoded.push_field(self.encode(field, depth + 1)?);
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
