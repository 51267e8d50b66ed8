//! What a PTX module offers its callers, and which GPUs can load it.

use cpp_demangle::{DemangleOptions, Symbol as Mangled};
use warpfleet_matrix::{Error, Location};
use warpfleet_model::{
    BlobId, KernelSignature, ModuleInterface, Parameter, ParameterKind, Reason, ReasonCode, Symbol,
    Target,
};
use warpfleet_ptx::{Module, Space, Variable};

pub fn parse(path: &str, text: &str) -> Result<Module, Error> {
    let module = warpfleet_ptx::parse(text)
        .map_err(|error| Location::new(path, Some(error.line)).error(error.message))?;
    match module.address_bits {
        64 => Ok(module),
        _ => Err(Location::new(path, None).error("the PTX must have `.address_size 64`")),
    }
}

pub fn interface(module: &Module, blob: BlobId) -> ModuleInterface {
    let kernels = module.kernels().map(|kernel| KernelSignature {
        name: cpp_name(&kernel.name),
        entry: kernel.name.clone(),
        parameters: kernel.parameters.iter().map(parameter).collect(),
        assembled: None,
    });
    let variables = module
        .variables
        .iter()
        .filter(|variable| matches!(variable.space, Space::Const | Space::Global));
    let symbols = variables.map(|variable| Symbol {
        name: variable.name.clone(),
        bytes: variable.bytes(),
    });
    ModuleInterface {
        blob,
        compiler: String::new(),
        source_hash: String::new(),
        kernels: kernels.collect(),
        symbols: symbols.collect(),
    }
}

fn parameter(variable: &Variable) -> Parameter {
    let kind = match variable {
        _ if variable.is_array() || variable.is_untyped() => ParameterKind::Untyped,
        _ if variable.is_float() => ParameterKind::Float,
        _ => ParameterKind::Integer,
    };
    Parameter {
        bytes: variable.bytes(),
        kind,
    }
}

/// `scale<float>` for `_Z5scaleIfEvPT_i`. Any other name stays as it is.
pub fn cpp_name(entry: &str) -> String {
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types();
    let mangled = Some(entry)
        .filter(|entry| entry.starts_with("_Z") && entry.len() < 2000)
        .and_then(|entry| Mangled::new(entry).ok());
    mangled
        .and_then(|mangled| mangled.demangle(&options).ok())
        .unwrap_or_else(|| entry.into())
}

/// The targets that can share a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Audience {
    /// As in `sm_86`.
    pub architecture: u32,
    pub is_emulated: bool,
}

impl Audience {
    pub fn of(target: &Target) -> Self {
        Self {
            architecture: target.device.compute_capability.number(),
            is_emulated: target.is_emulated(),
        }
    }
}

/// What a module was made for.
#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    /// Such as `sm_90a`.
    Ptx(String),
    Cubin(u32),
}

/// 90 for `sm_90a`.
pub fn architecture_number(name: &str) -> u32 {
    name.trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .unwrap_or(0)
}

impl Fit {
    /// PTX runs on its own architecture and later ones, unless a suffix ties it to one (`a`) or to its family (`f`), as
    /// a cubin is tied. The emulator goes by the instructions that a kernel uses.
    pub fn admit(
        &self,
        Audience {
            architecture: own,
            is_emulated,
        }: Audience,
    ) -> Result<(), Reason> {
        let is_of_family = |needed: u32| own >= needed && own / 10 == needed / 10;
        let (fits, made_for) = match self {
            Self::Ptx(_) if is_emulated => return Ok(()),
            Self::Cubin(_) if is_emulated => {
                return Err(Reason::new(
                    ReasonCode::UnsupportedByEmulator,
                    "a cubin runs on real GPUs only",
                ));
            }
            Self::Cubin(needed) => (is_of_family(*needed), format!("sm_{needed}")),
            Self::Ptx(name) if name.ends_with('a') => {
                (own == architecture_number(name), name.clone())
            }
            Self::Ptx(name) if name.ends_with('f') => {
                (is_of_family(architecture_number(name)), name.clone())
            }
            Self::Ptx(name) => (own >= architecture_number(name), name.clone()),
        };
        let text = format!("the module is for {made_for}, and this GPU is sm_{own}");
        if fits {
            Ok(())
        } else {
            Err(Reason::new(ReasonCode::UnsupportedByDevice, text))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_fits_the_gpus_that_can_load_it() {
        let fitting = |fit: Fit| -> Vec<_> {
            let fits = |&architecture: &u32| {
                fit.admit(Audience {
                    architecture,
                    is_emulated: false,
                })
                .is_ok()
            };
            [75, 80, 86, 90, 100, 103]
                .into_iter()
                .filter(fits)
                .collect()
        };
        assert_eq!(fitting(Fit::Ptx("sm_86".into())), [86, 90, 100, 103]);
        assert_eq!(fitting(Fit::Ptx("sm_90a".into())), [90]);
        assert_eq!(fitting(Fit::Ptx("sm_100f".into())), [100, 103]);
        assert_eq!(fitting(Fit::Cubin(80)), [80, 86]);
    }

    #[test]
    fn mangled_kernels_go_by_their_cpp_names() {
        let names = [
            "_Z5scaleIfLi4EEvPT_i",
            "_ZN2ns4copyEPf",
            "plain",
            "_Zbroken",
        ]
        .map(cpp_name);
        assert_eq!(names, ["scale<float, 4>", "ns::copy", "plain", "_Zbroken"]);
    }
}
