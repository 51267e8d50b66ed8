//! Arguments to bytes, held against the kernel's parameters.

use warpfleet_model::{Argument, ElementType, KernelSignature, Parameter, ParameterKind, Pointer};

use super::Resolver;
use super::fill::bits;
use crate::benchmark::{ArgumentKind, ArgumentSpec, BufferSpec, CallSpec, element_type};
use crate::error::{Result, not_among};
use crate::expression::Template;

/// CUDA's limit for all of a kernel's parameters together.
const MAX_PARAMETER_BYTES: usize = 32_764;
const MAX_STRUCT_NESTING: usize = 8;
const POINTER_BYTES: usize = 8;

struct Encoded {
    argument: Argument,
    alignment: usize,
    kind: ParameterKind,
    what: What,
}

enum What {
    Scalar(ElementType),
    Other(&'static str),
}

impl<'a> Resolver<'a> {
    pub(super) fn arguments(
        &mut self,
        call: &'a CallSpec,
        kernel: &KernelSignature,
    ) -> Result<Vec<Argument>> {
        if call.arguments.len() != kernel.parameters.len() {
            let parameters: Vec<_> = kernel.parameters.iter().map(describe).collect();
            return Err(call.arguments_at.error(format!(
                "the kernel `{}` has {} parameters ({}), but `args` gives {}",
                kernel.name,
                parameters.len(),
                parameters.join(", "),
                call.arguments.len()
            )));
        }
        let pairs = (1..).zip(call.arguments.iter().zip(&kernel.parameters));
        pairs
            .map(|(position, (spec, parameter))| {
                let Encoded {
                    argument,
                    kind,
                    what,
                    ..
                } = self.encode(spec, 0)?;
                let kinds = [kind, parameter.kind];
                if argument.bytes.len() as u64 == parameter.bytes
                    && (kind == parameter.kind || kinds.contains(&ParameterKind::Untyped))
                {
                    return Ok(argument);
                }
                let given = match what {
                    What::Scalar(element) => element.to_string(),
                    What::Other(what) => format!("{what} of {} bytes", argument.bytes.len()),
                };
                let (name, wanted) = (&spec.name, describe(parameter));
                Err(spec.at.error(format!(
                    "`{name}` is {given}, but parameter {position} of `{}` is {wanted}",
                    kernel.name
                )))
            })
            .collect()
    }

    pub(super) fn element(&self, template: &Template) -> Result<ElementType> {
        element_type(&template.render(self.scope)?).map_err(|message| template.at.error(message))
    }

    fn encode(&mut self, spec: &'a ArgumentSpec, depth: usize) -> Result<Encoded> {
        if depth > MAX_STRUCT_NESTING {
            return Err(spec.at.error(format!(
                "structs may be nested {MAX_STRUCT_NESTING} deep at most"
            )));
        }
        let pointer = |argument| Encoded {
            argument,
            alignment: POINTER_BYTES,
            kind: ParameterKind::Integer,
            what: What::Other("a pointer"),
        };
        match &spec.kind {
            ArgumentKind::Named => match self
                .variant
                .described
                .iter()
                .rfind(|described| described.name == spec.name)
            {
                Some(described) => self.encode(described, depth),
                None => self
                    .buffer_named(&spec.name)
                    .map(|index| pointer(Argument::buffer(index)))
                    .map_err(|_| {
                        let described = self
                            .variant
                            .described
                            .iter()
                            .map(|described| &described.name);
                        let known = std::collections::BTreeSet::from_iter(
                            described.chain(self.launch.buffers.iter().map(|buffer| &buffer.name)),
                        );
                        spec.at.error(not_among("argument", &spec.name, known))
                    }),
            },
            ArgumentKind::Null => Ok(pointer(Argument::scalar([0; POINTER_BYTES]))),
            ArgumentKind::Buffer(buffer) => {
                Ok(pointer(Argument::buffer(self.buffer(spec, buffer)?)))
            }
            ArgumentKind::Values { element, values } => {
                let element = self.element(element)?;
                let mut bytes = Vec::new();
                for value in values {
                    let bits = bits(&value.evaluate(self.scope)?, element)
                        .map_err(|cause| value.error(cause))?;
                    bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
                }
                let (kind, what) = match values.len() {
                    1 if element.is_float() => (ParameterKind::Float, What::Scalar(element)),
                    1 => (ParameterKind::Integer, What::Scalar(element)),
                    _ => (ParameterKind::Untyped, What::Other("an array")),
                };
                Ok(Encoded {
                    argument: Argument::scalar(bytes),
                    alignment: element.bytes(),
                    kind,
                    what,
                })
            }
            ArgumentKind::Struct { fields, align } => {
                let asked = align.as_ref().map_or(Ok(1), |align| {
                    align.whole(self.scope, "`align`", 1..=256u16)
                })?;
                let (mut whole, mut alignment) = (Argument::scalar([]), usize::from(asked));
                for field in fields {
                    let field = self.encode(field, depth + 1)?;
                    let offset = whole.bytes.len().next_multiple_of(field.alignment);
                    whole.bytes.resize(offset, 0);
                    whole.bytes.extend(field.argument.bytes);
                    let moved = |pointer: &Pointer| Pointer {
                        at_byte: pointer.at_byte + offset,
                        ..*pointer
                    };
                    whole
                        .pointers
                        .extend(field.argument.pointers.iter().map(moved));
                    alignment = alignment.max(field.alignment);
                    if whole.bytes.len() > MAX_PARAMETER_BYTES {
                        return Err(spec.at.error(format!(
                            "a struct may have {MAX_PARAMETER_BYTES} bytes at most"
                        )));
                    }
                }
                whole
                    .bytes
                    .resize(whole.bytes.len().next_multiple_of(alignment), 0);
                Ok(Encoded {
                    argument: whole,
                    alignment,
                    kind: ParameterKind::Untyped,
                    what: What::Other("a struct"),
                })
            }
        }
    }

    pub(super) fn buffer_named(&self, name: &str) -> Result<usize, String> {
        let names = || self.launch.buffers.iter().map(|buffer| &buffer.name);
        names()
            .position(|known| known == name)
            .ok_or_else(|| not_among("buffer", name, names()))
    }

    /// The index of the buffer, which is added to the launch the first time that it is named.
    pub(super) fn buffer(
        &mut self,
        argument: &ArgumentSpec,
        spec: &'a BufferSpec,
    ) -> Result<usize> {
        let known = self
            .launch
            .buffers
            .iter()
            .position(|buffer| buffer.name == argument.name);
        if let Some(index) = known.filter(|&index| std::ptr::eq(self.buffer_origins[index], spec)) {
            return Ok(index);
        }
        let buffer = self.describe_buffer(&argument.name, spec)?;
        match known {
            Some(index) if self.launch.buffers[index] == buffer => Ok(index),
            Some(_) => Err(argument.at.error(format!(
                "another buffer is called `{0}`; to pass that one, write \"{0}\"",
                argument.name
            ))),
            None => {
                let index = self.launch.buffers.len();
                self.launch.refilled.extend(spec.refill.then_some(index));
                self.launch.buffers.push(buffer);
                self.buffer_origins.push(spec);
                Ok(index)
            }
        }
    }
}

fn describe(parameter: &Parameter) -> String {
    let bits = parameter.bytes.saturating_mul(8);
    match parameter.kind {
        ParameterKind::Integer if parameter.bytes == 8 => "a pointer or i64".into(),
        ParameterKind::Integer => format!("i{bits} or u{bits}"),
        ParameterKind::Float => format!("f{bits}"),
        ParameterKind::Untyped => format!("{} bytes", parameter.bytes),
    }
}
