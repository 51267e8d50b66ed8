//! Finds the cubin that a launch ran, and the PTX that it was made from.

mod fatbin;
mod parameters;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;
use warpfleet_compiler::cubin_architecture;

use self::fatbin::EntryKind;
pub use self::parameters::{Declared, ParameterFacts, parameter_facts};

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// Triton names its files by so many characters of the kernel's name. `torch.compile` makes longer names.
const TRITON_FILE_STEM_LENGTH: usize = 150;

pub struct Code {
    pub cubin: Arc<[u8]>,
    pub ptx: Option<String>,
    /// The folder in which Triton has kept the steps of the kernel's compilation.
    pub triton_folder: Option<PathBuf>,
    /// Triton's first form of the kernel, which names its parameters.
    pub triton_ir: Option<String>,
}

impl Code {
    /// `image` is what the program loaded the kernel's module from, and `loaded_cubins` those that the driver may have made of it.
    pub fn find(
        kernel: &str,
        image: &[u8],
        loaded_cubins: &[Arc<[u8]>],
        triton_cache: &Path,
    ) -> Result<Self, String> {
        if !image.starts_with(ELF_MAGIC) {
            let cubin = loaded_cubin(kernel, image, loaded_cubins)?;
            return Ok(Self {
                ptx: cubin_architecture(&cubin)
                    .and_then(|architecture| ptx_in(image, kernel, architecture)),
                cubin,
                triton_folder: None,
                triton_ir: None,
            });
        }

        let triton_folder = triton_folder(triton_cache, kernel, image);
        let read = |extension| {
            fs::read_to_string(triton_file(triton_folder.as_ref()?, kernel, extension)).ok()
        };
        Ok(Self {
            cubin: image.into(),
            ptx: read("ptx"),
            triton_ir: read("ttir"),
            triton_folder,
        })
    }
}

/// Several cubins may have a kernel of one name. Then the right one is known only if it is in the image.
fn loaded_cubin(
    kernel: &str,
    image: &[u8],
    loaded_cubins: &[Arc<[u8]>],
) -> Result<Arc<[u8]>, &'static str> {
    let section = format!(".text.{kernel}\0");
    let candidates = Vec::from_iter(
        loaded_cubins
            .iter()
            .filter(|cubin| memmem::find(cubin, section.as_bytes()).is_some()),
    );
    let &newest = candidates
        .last()
        .ok_or("the driver did not show its code")?;
    if candidates.iter().all(|&cubin| cubin == newest) {
        return Ok(newest.clone());
    }

    for entry in fatbin::entries(image)
        .iter()
        .filter(|entry| entry.kind == EntryKind::Cubin)
    {
        if let Some(contents) = entry.contents()
            && let Some(&cubin) = candidates.iter().find(|cubin| contents.starts_with(cubin))
        {
            return Ok(cubin.clone());
        }
    }
    Err("the driver has compiled several kernels of this name, and does not show which is which")
}

/// The newest PTX that is not for a later architecture, whose kernel might expect other arguments.
fn ptx_in(image: &[u8], kernel: &str, architecture: u32) -> Option<String> {
    let mut entries = fatbin::entries(image);
    if entries.is_empty() {
        return ptx_with_kernel(image, kernel);
    }
    entries.retain(|entry| entry.kind == EntryKind::Ptx && entry.architecture <= architecture);
    entries.sort_by_key(|entry| entry.architecture);
    entries
        .iter()
        .rev()
        .find_map(|entry| ptx_with_kernel(&entry.contents()?, kernel))
}

fn ptx_with_kernel(bytes: &[u8], kernel: &str) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?.trim_end_matches('\0');
    text.contains(&format!(".entry {kernel}"))
        .then(|| text.into())
}

/// Triton loads only the cubin. Its cache has a folder for each compilation.
fn triton_folder(cache: &Path, kernel: &str, cubin: &[u8]) -> Option<PathBuf> {
    let mut folders = cache.read_dir().ok()?.flatten().map(|entry| entry.path());
    folders.find(|folder| {
        fs::read(triton_file(folder, kernel, "cubin")).is_ok_and(|cached| cached.starts_with(cubin))
    })
}

fn triton_file(folder: &Path, kernel: &str, extension: &str) -> PathBuf {
    folder.join(format!("{kernel:.TRITON_FILE_STEM_LENGTH$}.{extension}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ptx_of_a_triton_kernel_with_a_long_name_is_found() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("compilation");
        let stem = "k".repeat(150);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(format!("{stem}.cubin")), ELF_MAGIC).unwrap();
        fs::write(folder.join(format!("{stem}.ptx")), "the PTX").unwrap();

        let code = Code::find(&"k".repeat(159), ELF_MAGIC, &[], cache.path()).unwrap();

        assert_eq!(code.ptx.as_deref(), Some("the PTX"));
    }
}
