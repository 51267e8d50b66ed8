//! What a cubin offers its callers. NVIDIA does not document the layout; `cuobjdump --dump-elf` names these records.

use object::elf::{FileHeader64, STT_FUNC};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use warpfleet_model::{BlobId, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol};

use crate::modules::{Fit, cpp_name};

pub const MAX_BYTES: usize = 256 << 20;
const EM_CUDA: u16 = 190;
/// From this version of the ELF ABI on, the architecture is in the flags' second byte.
const SHIFTED_FLAGS_ABI: u8 = 8;
const STO_CUDA_ENTRY: u8 = 0x10;
const FORMAT_SIZED: u8 = 4;
const EIATTR_KPARAM_INFO: u8 = 0x17;
const EIATTR_KPARAM_INFO_V2: u8 = 0x45;

pub fn read(bytes: &[u8], blob: BlobId) -> Result<(ModuleInterface, Fit), String> {
    let file = ElfFile64::<LittleEndian>::parse(bytes)
        .map_err(|error| format!("it is not a cubin ({error})"))?;
    let header: &FileHeader64<_> = file.elf_header();
    if header.e_machine(LittleEndian) != EM_CUDA {
        return Err(
            "it is not a cubin, but code for another processor; `nvcc --cubin` makes one".into(),
        );
    }
    let flags = header.e_flags(LittleEndian).to_le_bytes();
    let architecture = flags[usize::from(header.e_ident().abi_version >= SHIFTED_FLAGS_ABI)].into();

    let sections: std::collections::HashMap<_, _> = file
        .sections()
        .filter_map(|section| Some((section.name().ok()?, section)))
        .collect();
    let (mut kernels, mut symbols) = (Vec::new(), Vec::new());
    for symbol in file.symbols() {
        let (name, raw) = (
            symbol.name().map_err(|error| error.to_string())?,
            symbol.elf_symbol(),
        );
        let home = symbol
            .section_index()
            .and_then(|index| file.section_by_index(index).ok()?.name().ok())
            .unwrap_or_default();
        if raw.st_type() == STT_FUNC && raw.st_other & STO_CUDA_ENTRY != 0 {
            let info = sections
                .get(format!(".nv.info.{name}").as_str())
                .and_then(|section| section.data().ok());
            let parameters = info
                .and_then(parameters)
                .ok_or_else(|| format!("the parameters of `{name}` cannot be read"))?;
            kernels.push(KernelSignature {
                name: cpp_name(name),
                entry: name.into(),
                parameters,
                assembled: None,
            });
        } else if symbol.size() > 0 && (home == ".nv.constant3" || home.starts_with(".nv.global")) {
            symbols.push(Symbol {
                name: name.into(),
                bytes: symbol.size(),
            });
        }
    }
    Ok((
        ModuleInterface {
            blob,
            compiler: String::new(),
            source_hash: String::new(),
            kernels,
            symbols,
        },
        Fit::Cubin(architecture),
    ))
}

/// Each record is a format, an attribute and two bytes, which for some formats give the length of what follows.
fn parameters(mut info: &[u8]) -> Option<Vec<Parameter>> {
    let mut sizes = std::collections::BTreeMap::new();
    while let Some((&[format, attribute, low, high], rest)) = info.split_first_chunk() {
        let length = if format == FORMAT_SIZED {
            u16::from_le_bytes([low, high]).into()
        } else {
            0
        };
        let (body, rest) = rest.split_at_checked(length)?;
        if let &[_, _, _, _, ordinal_low, ordinal_high, _, _, a, b, c, d] = body {
            let (ordinal, packed) = (
                u16::from_le_bytes([ordinal_low, ordinal_high]),
                u32::from_le_bytes([a, b, c, d]),
            );
            match attribute {
                EIATTR_KPARAM_INFO => sizes.insert(ordinal, packed >> 18),
                EIATTR_KPARAM_INFO_V2 => sizes.insert(ordinal, packed & 0xffff),
                _ => None,
            };
        }
        info = rest;
    }
    let is_whole = sizes
        .keys()
        .enumerate()
        .all(|(index, &ordinal)| index == usize::from(ordinal));
    is_whole.then(|| {
        sizes
            .into_values()
            .map(|bytes| Parameter {
                bytes: bytes.into(),
                kind: ParameterKind::Untyped,
            })
            .collect()
    })
}
