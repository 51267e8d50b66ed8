//! Makes what Triton has compiled into the module that each class of targets gets.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use object::{Object, ObjectSection};
use warpfleet_matrix::Error;
use warpfleet_model::{Blobs, Build, ModuleInterface, Reason, TargetClass};

use super::python::Compiled;
use crate::compilation::Compilation;
use crate::module::CompiledModule;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub class: TargetClass,
    pub has_line_info: bool,
}

/// Many calls compile to the same code, which is parsed only once for each form.
#[derive(Default)]
pub struct Modules {
    interfaces: HashMap<(String, Form), Result<ModuleInterface, Reason>>,
    /// Listings are uploaded only on request, so they stay out of the submission's blobs.
    listings: Blobs,
}

impl Modules {
    /// Adds the module's bytes to `blobs`. The interface still lacks what is particular to the call.
    pub fn get(
        &mut self,
        build: &Build,
        compiled: &Compiled,
        form: Form,
        blobs: &mut Blobs,
    ) -> Result<Result<ModuleInterface, Reason>, Error> {
        let key = (compiled.stem.clone(), form);
        if !self.interfaces.contains_key(&key) {
            let listing = read(compiled, "listing", true)?;
            let mut own = listing.clone();
            if !form.has_line_info {
                own = read(compiled, "timed", !form.class.is_emulated)?;
                // The time must be that of the JIT's own code, even if a comment then changes the hash.
                if machine_code(&own.cubin) != machine_code(&listing.cubin) {
                    own.cubin.clone_from(&listing.cubin);
                }
            }
            let module =
                CompiledModule::new(build, &own, form.class.is_emulated.then_some(&listing))?;
            self.interfaces
                .insert(key.clone(), module.interface_for(form.class, blobs));
        }
        Ok(self.interfaces[&key].clone())
    }

    pub fn listing(
        &mut self,
        build: &Build,
        compiled: &Compiled,
        architecture: u32,
    ) -> Result<Option<Arc<[u8]>>, Error> {
        let form = Form {
            class: TargetClass {
                architecture,
                is_emulated: true,
            },
            has_line_info: true,
        };
        let mut listings = std::mem::take(&mut self.listings);
        let interface = self.get(build, compiled, form, &mut listings);
        self.listings = listings;
        let blob = interface?.and_then(|interface| self.listings.get(interface.blob).cloned());
        Ok(blob.ok())
    }
}

fn read(compiled: &Compiled, kind: &str, with_cubin: bool) -> Result<Compilation, Error> {
    let stem = &compiled.stem;
    let read = |extension: &str| {
        let path = format!("{stem}.{kind}.{extension}");
        fs::read(&path).map_err(|error| Error::new(format!("cannot read {path}: {error}")))
    };
    Ok(Compilation {
        compiler: compiled.compiler.clone(),
        ptx: String::from_utf8_lossy(&read("ptx")?).into_owned(),
        cubin: if with_cubin {
            read("cubin")?
        } else {
            Vec::new()
        },
        log: fs::read_to_string(format!("{stem}.log")).unwrap_or_default(),
        ..Compilation::default()
    })
}

/// The instructions of each of a cubin's functions.
fn machine_code(cubin: &[u8]) -> Option<Vec<&[u8]>> {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(cubin).ok()?;
    file.sections()
        .filter(|section| section.name().is_ok_and(|name| name.starts_with(".text.")))
        .map(|section| section.data().ok())
        .collect()
}
