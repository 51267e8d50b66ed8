//! Reads the kernels and variables of a PTX module.

use warpfleet_matrix::{Error, Location};
use warpfleet_model::{BlobId, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol};
use warpfleet_ptx::{Function, Module, Space, Variable, cpp_name};

use super::arithmetic;

/// `path` names the text in an error.
pub fn parse(path: &str, text: &str) -> Result<Module, Error> {
    let module = warpfleet_ptx::parse(text)
        .map_err(|error| Location::new(path, Some(error.line)).error(error.message))?;
    if module.address_bits != 64 {
        return Err(Location::new(path, None).error("the PTX must have `.address_size 64`"));
    }
    Ok(module)
}

pub fn interface(module: &Module, blob: BlobId) -> ModuleInterface {
    let mut symbols = Vec::new();
    for variable in &module.variables {
        if matches!(variable.space, Space::Const | Space::Global) {
            symbols.push(Symbol {
                name: variable.name.clone(),
                bytes: variable.bytes(),
            });
        }
    }
    ModuleInterface {
        blob,
        compiler: String::new(),
        source_hash: String::new(),
        kernels: kernel_signatures(module),
        symbols,
    }
}

pub fn kernel_signatures(module: &Module) -> Vec<KernelSignature> {
    module
        .kernels()
        .map(|kernel| signature(module, kernel))
        .collect()
}

fn signature(module: &Module, kernel: &Function) -> KernelSignature {
    KernelSignature {
        name: cpp_name(&kernel.name),
        entry: kernel.name.clone(),
        parameters: kernel.parameters.iter().map(parameter).collect(),
        assembled: None,
        arithmetic: arithmetic::of_kernel(module, kernel),
        triton: None,
    }
}

fn parameter(variable: &Variable) -> Parameter {
    let kind = if variable.is_array() || variable.is_untyped() {
        ParameterKind::Untyped
    } else if variable.is_float() {
        ParameterKind::Float
    } else {
        ParameterKind::Integer
    };
    Parameter {
        bytes: variable.bytes(),
        kind,
    }
}
