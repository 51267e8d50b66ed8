//! Writes a captured call of a Triton kernel in terms of its Python function.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use warpfleet_matrix::element_type;
use warpfleet_model::{Argument, Buffer, Call, TensorMap, bits_from};

use super::arguments::{map_keys, number_text, target_keys};
use super::benchmark::shape_text;
use super::{key_text, long_list, quoted};
use crate::code::Code;

/// What `sitecustomize.py` has noted of one compilation.
#[derive(Deserialize)]
pub struct Compilation {
    pub file: PathBuf,
    function: String,
    parameters: Vec<Parameter>,
    num_warps: u32,
    num_stages: u32,
    num_ctas: u32,
    maxnreg: Option<u32>,
    enable_fp_fusion: bool,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    #[serde(flatten)]
    kind: ParameterKind,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum ParameterKind {
    /// A `constexpr`, or a value that Triton has specialised the kernel for. The launch has no argument for it.
    Constant {
        python: String,
    },
    Pointer {
        r#type: String,
    },
    Scalar {
        r#type: String,
    },
    /// The launch has a tensor map for it, then its sides, and then its strides.
    Descriptor {
        r#type: String,
        block: Vec<u32>,
    },
    Other,
}

impl Compilation {
    pub fn of(code: &Code, notes: &Path) -> Option<Self> {
        let name = code.triton_folder.as_ref()?.file_name()?;
        let note = fs::read(notes.join(name).with_added_extension("json")).ok()?;
        serde_json::from_slice(&note).ok()
    }

    /// All keys of the call but `source`.
    pub fn call_text(&self, call: &Call, buffers: &[Buffer]) -> Result<String, String> {
        let mut grid = call.grid;
        grid[0] /= self.num_ctas.max(1);
        let mut text = format!(
            "kernel = {}\ngrid = {}\n",
            quoted(&self.function),
            shape_text(grid)
        );
        text += &format!(
            "num_warps = {}\nnum_stages = {}\n",
            self.num_warps, self.num_stages
        );
        if self.num_ctas > 1 {
            text += &format!("num_ctas = {}\n", self.num_ctas);
        }
        if let Some(registers) = self.maxnreg {
            text += &format!("maxnreg = {registers}\n");
        }
        if !self.enable_fp_fusion {
            text += "constexprs.enable_fp_fusion = false\n";
        }

        let mut launched = call.arguments.iter();
        let mut arguments = Vec::new();
        for parameter in &self.parameters {
            let name = &parameter.name;
            if let ParameterKind::Constant { python } = &parameter.kind {
                text += &format!(
                    "constexprs.{} = {}\n",
                    key_text(name),
                    constant_text(python)
                );
                continue;
            }
            let argument = parameter.argument_text(&mut launched, buffers);
            arguments.push(
                argument.ok_or_else(|| {
                    format!("its parameter `{name}` cannot be told from the launch")
                })?,
            );
        }
        Ok(text + &format!("args = {}\n", long_list(&arguments, "")))
    }
}

impl Parameter {
    /// Takes the parameter's arguments from those of the launch.
    fn argument_text<'a>(
        &self,
        launched: &mut impl Iterator<Item = &'a Argument>,
        buffers: &[Buffer],
    ) -> Option<String> {
        let argument = launched.next()?;
        let mut name = self.name.clone();
        let keys = match &self.kind {
            ParameterKind::Pointer { r#type } => {
                let pointer = argument.relocations.pointers.first()?;
                let buffer = &buffers[pointer.buffer];
                if buffer.name == name && buffer.element.to_string() == *r#type {
                    return Some(quoted(&name));
                }
                if buffer.name == name {
                    name += "_pointer";
                }
                format!(
                    "{}, type = {}",
                    target_keys(buffer, pointer.offset_bytes),
                    quoted(r#type)
                )
            }
            ParameterKind::Scalar { r#type } => {
                let element = element_type(r#type)
                    .ok()
                    .filter(|element| element.bytes() == argument.bytes.len())?;
                format!(
                    "type = {}, value = {}",
                    quoted(r#type),
                    number_text(bits_from(&argument.bytes), element)
                )
            }
            ParameterKind::Descriptor { r#type, block } => {
                let map = TensorMap {
                    element: element_type(r#type).ok()?,
                    box_shape: block.iter().rev().copied().collect(),
                    swizzle_bytes: 0,
                    l2_promotion_bytes: 0,
                    ..argument.relocations.tensor_maps.first()?.clone()
                };
                launched.take(2 * block.len()).for_each(drop);
                format!("tensor_map = {{ {} }}", map_keys(&map, buffers))
            }
            ParameterKind::Constant { .. } | ParameterKind::Other => return None,
        };
        Some(format!("{{ name = {}, {keys} }}", quoted(&name)))
    }
}

fn constant_text(python: &str) -> String {
    match python {
        "True" | "False" => python.to_lowercase(),
        _ if python.parse::<i64>().is_ok() => python.into(),
        _ => format!(
            "{{ python = {} }}",
            quoted(&python.replace('{', "{{").replace('}', "}}"))
        ),
    }
}
