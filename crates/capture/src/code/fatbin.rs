//! Unpacks the cubins and the PTX of a fatbin. NVIDIA does not document the format; a test holds this against nvcc's output.

use warpfleet_model::bits_from;

const MAGIC: u64 = 0xba55_ed50;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// No module may be larger.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    Ptx,
    Cubin,
    Other,
}

pub struct Entry<'a> {
    pub kind: EntryKind,
    /// As in `sm_86`.
    pub architecture: u32,
    header: &'a [u8],
    payload: &'a [u8],
}

/// Gives none if the bytes are no fatbin, and stops at an entry that is cut short.
pub fn entries(fatbin: &[u8]) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    if field(fatbin, 0, 4) != MAGIC {
        return entries;
    }
    let mut rest = fatbin
        .get(field(fatbin, 6, 2) as usize..)
        .unwrap_or_default();
    while let Some((header, behind_header)) = rest.split_at_checked(field(rest, 4, 4) as usize)
        && !header.is_empty()
        && let Some((payload, behind)) =
            behind_header.split_at_checked(field(header, 8, 8) as usize)
    {
        entries.push(Entry {
            kind: match field(header, 0, 2) {
                1 => EntryKind::Ptx,
                2 => EntryKind::Cubin,
                _ => EntryKind::Other,
            },
            architecture: field(header, 28, 4) as u32,
            header,
            payload,
        });
        rest = behind;
    }
    entries
}

impl Entry<'_> {
    pub fn contents(&self) -> Option<Vec<u8>> {
        let flags = field(self.header, 40, 8);
        if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Some(self.payload.into());
        }
        let packed = self.payload.get(..field(self.header, 16, 4) as usize)?;
        let unpacked_bytes = field(self.header, 56, 8).min(MAX_UNPACKED_BYTES) as usize;
        if flags & FLAG_LZ4 != 0 {
            lz4_flex::block::decompress(packed, unpacked_bytes).ok()
        } else {
            zstd::bulk::decompress(packed, unpacked_bytes).ok()
        }
    }
}

/// A field beyond the end is 0.
fn field(bytes: &[u8], at_byte: usize, length: usize) -> u64 {
    bytes.get(at_byte..at_byte + length).map_or(0, bits_from)
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::{env, fs};

    use super::*;
    use crate::code::ptx_in;

    #[test]
    #[ignore = "needs nvcc in WARPFLEET_TEST_NVCC"]
    fn the_ptx_of_a_fatbin_is_found_however_it_is_packed() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(
            folder.path().join("k.cu"),
            "__global__ void k(int* x) { *x = __CUDA_ARCH__; }",
        )
        .unwrap();
        for packing in ["none", "speed", "size"] {
            let status = Command::new(env::var_os("WARPFLEET_TEST_NVCC").unwrap())
                .args([
                    "--fatbin",
                    "k.cu",
                    "--compress-mode",
                    packing,
                    "-Xfatbin=-compress-all",
                ])
                .args([
                    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
                    "-gencode=arch=compute_100,code=compute_100",
                ])
                .current_dir(&folder)
                .status();
            assert!(status.unwrap().success());
            let fatbin = fs::read(folder.path().join("k.fatbin")).unwrap();

            assert!(
                ptx_in(&fatbin, "_Z1kPi", 90).unwrap().contains("sm_80"),
                "{packing}"
            );
            assert!(
                ptx_in(&fatbin, "_Z1kPi", 120).unwrap().contains("sm_100"),
                "{packing}"
            );
            assert_eq!(ptx_in(&fatbin, "_Z1kPi", 75), None);
            let all = entries(&fatbin);
            let cubin = all
                .iter()
                .find(|entry| entry.kind == EntryKind::Cubin)
                .unwrap();
            assert_eq!(
                warpfleet_compiler::cubin_architecture(&cubin.contents().unwrap()),
                Some(80)
            );

            let mut random = fastrand::Rng::with_seed(1);
            for _ in 0..300 {
                let mut damaged = fatbin[..random.usize(100..=fatbin.len())].to_vec();
                damaged[random.usize(..100)] = random.u8(..);
                assert!(ptx_in(&damaged, "absent", 90).is_none());
            }
        }
    }
}
