//! Decides which GPUs can load a module.

use warpfleet_model::{Reason, ReasonCode, TargetClass};

/// A module's form, with the architecture that it was made for.
#[derive(Clone, Debug, PartialEq)]
pub enum ModuleFormat {
    /// The architecture is a name, such as `sm_90a`.
    Ptx(String),
    Cubin(u32),
}

/// Gives 90 for `sm_90a`, and 0 for a name that holds no number.
pub fn architecture_number(name: &str) -> u32 {
    let digits = name.trim_matches(|character: char| !character.is_ascii_digit());
    digits.parse().unwrap_or(0)
}

impl ModuleFormat {
    /// Refuses a class of targets that cannot load the module.
    pub fn admit(&self, class: TargetClass) -> Result<(), Reason> {
        if class.is_emulated {
            // The emulator goes by the instructions that a kernel uses, and not by the PTX's architecture.
            return match self {
                Self::Ptx(_) => Ok(()),
                Self::Cubin(_) => Err(Reason::new(
                    ReasonCode::UnsupportedByEmulator,
                    "a cubin runs on real GPUs only",
                )),
            };
        }
        if self.runs_on(class.architecture) {
            return Ok(());
        }
        let text = format!(
            "the module is for {}, and this GPU is sm_{}",
            self.architecture_name(),
            class.architecture
        );
        Err(Reason::new(ReasonCode::UnsupportedByDevice, text))
    }

    /// PTX runs on its own architecture and on later ones, unless its suffix ties it to that one
    /// architecture (`a`) or to its family (`f`). A cubin is always tied to its family.
    fn runs_on(&self, gpu: u32) -> bool {
        match self {
            Self::Cubin(needed) => is_in_family_from(gpu, *needed),
            Self::Ptx(name) if name.ends_with('a') => gpu == architecture_number(name),
            Self::Ptx(name) if name.ends_with('f') => {
                is_in_family_from(gpu, architecture_number(name))
            }
            Self::Ptx(name) => gpu >= architecture_number(name),
        }
    }

    fn architecture_name(&self) -> String {
        match self {
            Self::Ptx(name) => name.clone(),
            Self::Cubin(number) => format!("sm_{number}"),
        }
    }
}

/// Whether the GPU has the same major version as `oldest`, and is no older.
fn is_in_family_from(gpu: u32, oldest: u32) -> bool {
    gpu >= oldest && gpu / 10 == oldest / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted_gpus(format: ModuleFormat) -> Vec<u32> {
        let mut gpus = vec![75, 80, 86, 90, 100, 103];
        gpus.retain(|&architecture| {
            let class = TargetClass {
                architecture,
                is_emulated: false,
            };
            format.admit(class).is_ok()
        });
        gpus
    }

    #[test]
    fn a_module_fits_the_gpus_that_can_load_it() {
        assert_eq!(
            admitted_gpus(ModuleFormat::Ptx("sm_86".into())),
            [86, 90, 100, 103]
        );
        assert_eq!(admitted_gpus(ModuleFormat::Ptx("sm_90a".into())), [90]);
        assert_eq!(
            admitted_gpus(ModuleFormat::Ptx("sm_100f".into())),
            [100, 103]
        );
        assert_eq!(admitted_gpus(ModuleFormat::Cubin(80)), [80, 86]);
    }
}
