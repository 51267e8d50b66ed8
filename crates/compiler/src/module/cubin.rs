//! Reads the kernels and variables of a cubin.
//!
//! NVIDIA does not document the layout. The records' names are those that `cuobjdump --dump-elf` prints.

use std::collections::{BTreeMap, HashMap};

use object::elf::STT_FUNC;
use object::read::elf::{ElfFile64, ElfSymbol64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use warpfleet_model::{Arithmetic, KernelSignature, Parameter, ParameterKind, Symbol};
use warpfleet_ptx::cpp_name;

const EM_CUDA: u16 = 190;
/// From this version of the ELF ABI on, the architecture is in the second byte of the flags.
const SHIFTED_FLAGS_ABI: u8 = 8;
const STO_CUDA_ENTRY: u8 = 0x10;
/// A record in this format has a body, whose length its header gives.
const FORMAT_SIZED: u8 = 4;
const EIATTR_KPARAM_INFO: u8 = 0x17;
const EIATTR_KPARAM_INFO_V2: u8 = 0x45;
const PARAMETER_RECORD_BYTES: usize = 12;

type ElfFile<'a> = ElfFile64<'a, LittleEndian>;
type ElfSymbol<'a> = ElfSymbol64<'a, 'a, LittleEndian>;

pub struct Cubin {
    pub architecture: u32,
    pub kernels: Vec<KernelSignature>,
    pub symbols: Vec<Symbol>,
}

pub fn parse(bytes: &[u8]) -> Result<Cubin, String> {
    let file = ElfFile::parse(bytes).map_err(|error| format!("it is not a cubin ({error})"))?;
    if file.elf_header().e_machine(LittleEndian) != EM_CUDA {
        return Err(
            "it is not a cubin, but code for another processor; `nvcc --cubin` makes one".into(),
        );
    }

    let sections_by_name: HashMap<_, _> = file
        .sections()
        .filter_map(|section| Some((section.name().ok()?, section)))
        .collect();
    let mut kernels = Vec::new();
    let mut symbols = Vec::new();
    for symbol in file.symbols() {
        let name = symbol.name().map_err(|error| error.to_string())?;
        if is_kernel(&symbol) {
            let info_section = sections_by_name.get(format!(".nv.info.{name}").as_str());
            let parameters = info_section
                .and_then(|section| parameters(section.data().ok()?))
                .ok_or_else(|| format!("the parameters of `{name}` cannot be read"))?;
            kernels.push(KernelSignature {
                name: cpp_name(name),
                entry: name.into(),
                parameters,
                assembled: None,
                arithmetic: Some(Arithmetic::Unknown),
                triton: None,
            });
        } else if is_variable(&file, &symbol) {
            symbols.push(Symbol {
                name: name.into(),
                bytes: symbol.size(),
            });
        }
    }
    Ok(Cubin {
        architecture: architecture(&file),
        kernels,
        symbols,
    })
}

/// A `__constant__` or `__device__` variable as the cubin defines it.
pub struct CubinVariable<'a> {
    pub name: &'a str,
    /// It is empty if the variable starts as zeros.
    pub initial_bytes: &'a [u8],
    /// The driver writes an address into the variable when it loads the cubin.
    pub is_relocated: bool,
}

pub fn cubin_architecture(bytes: &[u8]) -> Option<u32> {
    Some(architecture(&ElfFile::parse(bytes).ok()?))
}

/// Gives none if the bytes are no cubin.
pub fn cubin_variables(bytes: &[u8]) -> Vec<CubinVariable<'_>> {
    let Ok(file) = ElfFile::parse(bytes) else {
        return Vec::new();
    };
    let symbols = file.symbols().filter(|symbol| is_variable(&file, symbol));
    let variables = symbols.filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let range = symbol.address()..symbol.address().saturating_add(symbol.size());
        let initial_bytes = section
            .data()
            .ok()?
            .get(range.start as usize..range.end as usize);
        Some(CubinVariable {
            name: symbol.name().ok()?,
            initial_bytes: initial_bytes.unwrap_or_default(),
            is_relocated: section.relocations().any(|(at, _)| range.contains(&at)),
        })
    });
    variables.collect()
}

fn architecture(file: &ElfFile<'_>) -> u32 {
    let header = file.elf_header();
    let flags = header.e_flags(LittleEndian);
    if header.e_ident().abi_version >= SHIFTED_FLAGS_ABI {
        (flags >> 8) & 0xff
    } else {
        flags & 0xff
    }
}

fn is_kernel(symbol: &ElfSymbol<'_>) -> bool {
    let raw = symbol.elf_symbol();
    raw.st_type() == STT_FUNC && raw.st_other & STO_CUDA_ENTRY != 0
}

/// Whether the symbol is a `__constant__` or `__device__` variable.
fn is_variable(file: &ElfFile<'_>, symbol: &ElfSymbol<'_>) -> bool {
    let section = symbol
        .section_index()
        .and_then(|index| file.section_by_index(index).ok()?.name().ok())
        .unwrap_or_default();
    symbol.size() > 0 && (section == ".nv.constant3" || section.starts_with(".nv.global"))
}

/// Reads a kernel's `.nv.info` section. Each record starts with a format, an attribute and two more bytes.
fn parameters(mut records: &[u8]) -> Option<Vec<Parameter>> {
    let mut bytes_by_ordinal = BTreeMap::new();
    while let Some((header, after_header)) = records.split_first_chunk() {
        let [format, attribute, length @ ..]: [u8; 4] = *header;
        let body_length = if format == FORMAT_SIZED {
            u16::from_le_bytes(length)
        } else {
            0
        };
        let (body, later_records) = after_header.split_at_checked(body_length.into())?;
        if let Some(record) = ParameterRecord::parse(attribute, body) {
            bytes_by_ordinal.insert(record.ordinal, record.bytes);
        }
        records = later_records;
    }

    let mut parameters = Vec::new();
    for (ordinal, bytes) in bytes_by_ordinal {
        let follows_a_gap = usize::from(ordinal) != parameters.len();
        if follows_a_gap {
            return None;
        }
        parameters.push(Parameter {
            bytes: bytes.into(),
            kind: ParameterKind::Untyped,
        });
    }
    Some(parameters)
}

struct ParameterRecord {
    ordinal: u16,
    bytes: u32,
}

impl ParameterRecord {
    /// Returns `None` for a record of another kind.
    fn parse(attribute: u8, body: &[u8]) -> Option<Self> {
        if body.len() != PARAMETER_RECORD_BYTES {
            return None;
        }
        let ordinal = u16::from_le_bytes(body[4..6].try_into().ok()?);
        let size_and_flags = u32::from_le_bytes(body[8..12].try_into().ok()?);
        let bytes = match attribute {
            EIATTR_KPARAM_INFO => size_and_flags >> 18,
            EIATTR_KPARAM_INFO_V2 => size_and_flags & 0xffff,
            _ => return None,
        };
        Some(Self { ordinal, bytes })
    }
}
