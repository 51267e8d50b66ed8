//! Resolves a call of a Triton kernel. Its arguments decide what is compiled, and the compiled kernel then says
//! how it is launched.

use warpfleet_model::{
    Argument, Buffer, Build, Call, ElementType, Fill, Grouping, KernelSignature, TensorMap,
    TritonParameter,
};

use super::Resolver;
use super::fill::element_bits;
use super::pointer::Address;
use crate::benchmark::{ArgumentKind, ArgumentSpec, CallSpec};
use crate::error::Result;
use crate::expression::{Expression, Template};
use crate::triton_call::{PythonTensor, PythonValue, TritonCall};

const MAX_TUPLE_NESTING: usize = 8;
/// This limit also stops tuples that name each other many times over.
const MAX_VALUES: usize = 4096;
/// Triton's launcher makes every tensor map with this.
const L2_PROMOTION_BYTES: u32 = 128;
/// For a kernel with more shared memory than this, Triton's launcher prefers shared memory to L1.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// The arguments of one call that stand for memory, in the order of their numbers.
#[derive(Default)]
struct Tensors<'a> {
    list: Vec<Tensor<'a>>,
    /// How many values of any kind the call has so far.
    value_count: usize,
}

struct Tensor<'a> {
    spec: &'a ArgumentSpec,
    buffer: usize,
    offset_bytes: u64,
    map: Option<TensorMap>,
}

impl<'a> Resolver<'a> {
    pub(super) fn triton_build(&mut self, spec: &'a CallSpec, source: String) -> Result<Build> {
        Ok(self.build_and_tensors(spec, source)?.0)
    }

    fn build_and_tensors(
        &mut self,
        spec: &'a CallSpec,
        source: String,
    ) -> Result<(Build, Tensors<'a>)> {
        spec.forbid_launch_shape()?;
        let mut tensors = Tensors::default();
        let mut arguments = Vec::new();
        for argument in &spec.arguments.specs {
            arguments.push(self.python_value(argument, &mut tensors, 0)?);
        }
        let device = self.scope.device();
        let call = TritonCall {
            kernel: spec.kernel.render(self.scope)?,
            arguments,
            sm_count: device.sm_count,
            max_shared_bytes: device.max_shared_bytes_per_block,
        };

        let mut options = spec.triton.keywords(&self.call_scope)?;
        let compile = &self.benchmark.compile;
        options.extend(compile.include_options(&self.benchmark.path, self.scope)?);
        let build = Build {
            source,
            options,
            instances: vec![call.to_instance()],
        };
        Ok((build, tensors))
    }

    pub(super) fn triton_call(&mut self, spec: &'a CallSpec, source: String) -> Result<Call> {
        let (build, tensors) = self.build_and_tensors(spec, source)?;
        let module = self.module_built_from(&build, spec)?;
        let mismatch = || {
            spec.kernel.at.error(format!(
                "the parameters that {} gives this kernel are not those that Warpfleet knows; it is tested with Triton 3.4 to 3.9",
                module.compiler
            ))
        };
        let kernel = module.kernels.first().ok_or_else(mismatch)?;
        let launch = kernel.triton.as_ref().ok_or_else(mismatch)?;

        let mut grid = self.shape(&spec.grid, "a grid's side")?;
        let cluster = launch.cluster.map(|blocks| blocks.max(1));
        for (side, blocks) in grid.iter_mut().zip(cluster) {
            *side = side.saturating_mul(blocks);
        }
        let prefers_shared = spec.carve_out.is_none() && launch.shared_bytes > DEFAULT_SHARED_BYTES;
        let mut call = Call {
            module: module.blob,
            kernel: kernel.entry.clone(),
            grid,
            block: [launch.threads.max(1), 1, 1],
            dynamic_shared_bytes: launch.shared_bytes,
            registers: self.registers(spec, kernel)?,
            grouping: Grouping {
                cooperative: spec.cooperative || launch.cooperative,
                cluster: (cluster != [1; 3]).then_some(cluster),
            },
            carve_out: self.carve_out(spec)?.or(prefers_shared.then_some(100)),
            arguments: Vec::new(),
        };

        let tensor = |number: u32| tensors.list.get(number as usize).ok_or_else(mismatch);
        for parameter in &launch.parameters {
            let argument = match parameter {
                TritonParameter::Bytes(bytes) => Argument::scalar(bytes.clone()),
                TritonParameter::Pointer { number } => {
                    let tensor = tensor(*number)?;
                    Argument::pointer(tensor.buffer, tensor.offset_bytes)
                }
                TritonParameter::TensorMap {
                    number,
                    box_shape,
                    swizzle_bytes,
                } => {
                    let tensor = tensor(*number)?;
                    let stated = tensor.map.as_ref().ok_or_else(mismatch)?;
                    let map = TensorMap {
                        box_shape: box_shape.clone(),
                        swizzle_bytes: *swizzle_bytes,
                        l2_promotion_bytes: L2_PROMOTION_BYTES,
                        ..stated.clone()
                    };
                    Argument::tensor_map(self.validated(tensor.spec, map)?)
                }
                TritonParameter::Scratch { bytes_per_block } => {
                    let bytes = call.blocks().saturating_mul((*bytes_per_block).into());
                    Argument::buffer(self.scratch_buffer(spec, bytes))
                }
            };
            call.arguments.push(argument);
        }
        if !fit(&call.arguments, kernel) {
            return Err(mismatch());
        }
        Ok(call)
    }

    /// The rounds of a loop share one buffer. Other calls have their own, so a check never compares it.
    fn scratch_buffer(&mut self, spec: &'a CallSpec, bytes: u64) -> usize {
        let length = bytes.clamp(1, super::buffer::MAX_LENGTH);
        let mut specs = self.buffer_specs.iter();
        if let Some(index) = specs.position(|&known| std::ptr::eq(known, &spec.scratch)) {
            let buffer = &mut self.launch.buffers[index];
            buffer.length = buffer.length.max(length);
            return index;
        }
        let buffer = Buffer::new(
            &spec.scratch.name,
            ElementType::U8,
            length,
            Fill::Constant(0),
        );
        self.launch.buffers.push(buffer);
        self.buffer_specs.push(&spec.scratch);
        self.launch.buffers.len() - 1
    }

    /// `depth` is the number of tuples around the argument.
    fn python_value(
        &mut self,
        named: &'a ArgumentSpec,
        tensors: &mut Tensors<'a>,
        depth: usize,
    ) -> Result<PythonValue> {
        tensors.value_count += 1;
        if depth > MAX_TUPLE_NESTING || tensors.value_count > MAX_VALUES {
            return Err(named.at.error(format!(
                "a call's tuples may be nested {MAX_TUPLE_NESTING} deep, and hold {MAX_VALUES} values, at most"
            )));
        }

        let spec = self.description_of(named)?;
        match &spec.kind {
            ArgumentKind::Values { element, values } => self.python_scalars(element, values),
            ArgumentKind::Struct { fields, .. } => {
                let mut items = Vec::new();
                for field in fields {
                    items.push(self.python_value(field, tensors, depth + 1)?);
                }
                Ok(PythonValue::Tuple(items))
            }
            ArgumentKind::TensorMap { map, .. } => {
                let map = self.unvalidated_tensor_map(map)?;
                descriptor(spec, map, tensors)
            }
            _ => {
                let scope = self.call_scope.clone();
                match self.address(spec, None, &scope)? {
                    Some(address) => self.python_tensor(spec, address, tensors),
                    None => Ok(PythonValue::None(())),
                }
            }
        }
    }

    /// Python's numbers have no width, so the type tells only their kind and their range.
    fn python_scalars(&self, element: &Template, values: &[Expression]) -> Result<PythonValue> {
        let value_type = self.value_type(element)?;
        let is_bool = self.is_bool(element)?;
        let mut items = Vec::new();
        for value in values
            .iter()
            .cycle()
            .take(values.len().max(value_type.lanes))
        {
            element_bits(value, value_type.element, &self.call_scope)?;
            items.push(if is_bool {
                PythonValue::Bool(value.is_true(&self.call_scope)?)
            } else if value_type.element.is_float() {
                PythonValue::Float(format!("{:?}", value.real(&self.call_scope)?))
            } else {
                let range = i128::MIN..=i128::MAX;
                PythonValue::Integer(value.integer_in(&self.call_scope, "a value", range)?)
            });
        }
        Ok(match items.len() {
            1 => items.remove(0),
            _ => PythonValue::Tuple(items),
        })
    }

    fn python_tensor(
        &self,
        spec: &'a ArgumentSpec,
        address: Address,
        tensors: &mut Tensors<'a>,
    ) -> Result<PythonValue> {
        let stated = match (&spec.kind, &self.buffer_specs[address.buffer].kind) {
            (
                ArgumentKind::Pointer {
                    element: Some(element),
                    ..
                },
                _,
            ) => Some(element),
            (_, ArgumentKind::Buffer(buffer)) => buffer.element.as_ref(),
            _ => None,
        };
        let dtype = match stated {
            Some(element) if self.is_bool(element)? => "bool",
            Some(element) => torch_name(self.value_type(element)?.element),
            None => torch_name(self.launch.buffers[address.buffer].element),
        };
        let tensor = Tensor {
            spec,
            buffer: address.buffer,
            offset_bytes: address.offset_bytes,
            map: None,
        };
        Ok(PythonValue::Tensor(tensors.add(tensor, dtype)))
    }

    fn is_bool(&self, element: &Template) -> Result<bool> {
        Ok(element.render(self.scope)?.eq_ignore_ascii_case("bool"))
    }
}

impl<'a> Tensors<'a> {
    fn add(&mut self, tensor: Tensor<'a>, dtype: &str) -> PythonTensor {
        let described = PythonTensor {
            number: self.list.len(),
            dtype: dtype.into(),
            misalignment: tensor.offset_bytes as u8,
        };
        self.list.push(tensor);
        described
    }
}

/// The map's box is the descriptor's block, which Triton may copy in several smaller boxes.
fn descriptor<'a>(
    spec: &'a ArgumentSpec,
    map: TensorMap,
    tensors: &mut Tensors<'a>,
) -> Result<PythonValue> {
    let error = |cause: &str| {
        spec.at
            .error(format!("in the tensor map `{}`, {cause}", spec.name))
    };
    let has_element_strides = map.element_strides.iter().any(|&stride| stride != 1);
    if map.swizzle_bytes != 0 || map.l2_promotion_bytes != 0 || has_element_strides {
        return Err(error(
            "Triton chooses `swizzle`, `l2_promotion` and `element_strides`, so leave them out",
        ));
    }
    let element_bytes = map.element.bytes() as u64;
    if map.strides.iter().any(|stride| stride % element_bytes != 0) {
        return Err(error("`strides` must be multiples of 16 bytes"));
    }

    let outer_strides = map.strides.iter().rev().map(|bytes| bytes / element_bytes);
    let dtype = torch_name(map.element);
    Ok(PythonValue::Descriptor {
        shape: map.shape.iter().rev().copied().collect(),
        strides: outer_strides.chain([1]).collect(),
        block_shape: map.box_shape.iter().rev().copied().collect(),
        pads_with_nan: map.fills_with_nan,
        base: tensors.add(
            Tensor {
                spec,
                buffer: map.buffer,
                offset_bytes: map.offset_bytes,
                map: Some(map),
            },
            dtype,
        ),
    })
}

/// The launcher's rules are restated here, so a release of Triton that has others must not go unnoticed.
fn fit(arguments: &[Argument], kernel: &KernelSignature) -> bool {
    let sizes = arguments.iter().map(|argument| argument.bytes.len() as u64);
    sizes.eq(kernel.parameters.iter().map(|parameter| parameter.bytes))
}

fn torch_name(element: ElementType) -> &'static str {
    match element {
        ElementType::I8 => "int8",
        ElementType::I16 => "int16",
        ElementType::I32 => "int32",
        ElementType::I64 => "int64",
        ElementType::U8 => "uint8",
        ElementType::U16 => "uint16",
        ElementType::U32 => "uint32",
        ElementType::U64 => "uint64",
        ElementType::E4m3 => "float8_e4m3fn",
        ElementType::E5m2 => "float8_e5m2",
        ElementType::F16 => "float16",
        ElementType::Bf16 => "bfloat16",
        ElementType::F32 => "float32",
        ElementType::F64 => "float64",
    }
}
