//! Reads what a PTX file or a cubin tells of a kernel. That is its parameters' sizes, but not their names or types.

use warpfleet_model::{KernelSignature, Parameter, ParameterKind, TensorMap};

use super::formula::Formula;
use super::kernel::{Declaration, Kernel, Launch, TENSOR_MAP_TYPE};
use super::triton;

/// `text` is empty for a cubin.
pub fn read(
    path: &str,
    text: &str,
    signature: &KernelSignature,
) -> Result<(Kernel, Launch), String> {
    let mut kernel = Kernel {
        name: signature.name.clone(),
        has_guessed_types: !signature.parameters.is_empty(),
        has_dynamic_shared: text.contains(".extern .shared"),
        ..Kernel::default()
    };
    let copies_tensors = text.contains("async.bulk.tensor");
    for (number, parameter) in (1..).zip(&signature.parameters) {
        kernel.parameters.push(
            if copies_tensors && parameter.bytes == TensorMap::BYTES as u64 {
                Declaration::scalar(format!("map_{number}"), TENSOR_MAP_TYPE)
            } else {
                guess_parameter(parameter, number)
            },
        );
    }

    let mut launch = Launch::default();
    let module = warpfleet_ptx::parse(text).unwrap_or_default();
    if let Some(function) = module.kernel(&signature.entry) {
        let lines = text
            .lines()
            .skip(function.line)
            .take_while(|&line| line != "}");
        let body: String = lines.collect();
        kernel.has_two_dimensional_grid = body.contains("%ctaid.y");
        kernel.has_two_dimensional_blocks = body.contains("%tid.y");
        launch.block = function.required_block.map(shape);
        launch.cluster = function
            .required_cluster
            .filter(|&cluster| cluster != [1; 3])
            .map(shape);
        launch.max_threads = function.max_block.map(|block| {
            block
                .into_iter()
                .map(i64::from)
                .fold(1, i64::saturating_mul)
        });
        triton::add_from_ptx(function, text, &mut kernel, &mut launch);
    }
    triton::add_from_cache(path, &mut kernel, &mut launch)?;
    Ok((kernel, launch))
}

fn shape(dimensions: [u32; 3]) -> Vec<Formula> {
    let count = dimensions
        .iter()
        .rposition(|&length| length != 1)
        .unwrap_or(0)
        + 1;
    dimensions
        .into_iter()
        .take(count)
        .map(Formula::of)
        .collect()
}

fn guess_parameter(parameter: &Parameter, number: usize) -> Declaration {
    match (parameter.kind, parameter.bytes) {
        (ParameterKind::Float, 8) => Declaration::scalar(format!("value_{number}"), "double"),
        (ParameterKind::Float, 4) => Declaration::scalar(format!("value_{number}"), "float"),
        (_, 8) => Declaration {
            is_pointer: true,
            ..Declaration::scalar(format!("buffer_{number}"), "float")
        },
        (_, 4) => Declaration::scalar(format!("n_{number}"), "int"),
        (_, bytes) => Declaration {
            array_length: Some(bytes as usize),
            ..Declaration::scalar(format!("bytes_{number}"), "unsigned char")
        },
    }
}
