//! Writes launches as plain files, which `measure.py` replays on a GPU for their counters and outputs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use warpfleet_model::{Argument, BlobId, Blobs, Buffer, Call, Launch, TensorMap};

use crate::cells::{Cell, Set, load_profile};
use crate::measured::CARD;
use crate::{Result, map_in_parallel};

/// Writes `launches.json` into a folder, and a file for each module and each distinct buffer.
pub fn export(set: Set, folder: &Path) -> Result<()> {
    let cells = set.cells(&load_profile(CARD)?)?;

    if let Some(cell) = cells.iter().find(|cell| !is_replayable(&cell.launch)) {
        let name = &cell.benchmark;
        return Err(format!(
            "`measure.py` replays no offsets, pointers in buffers or carve-outs, and {name} has one"
        )
        .into());
    }

    write_modules(&cells, folder)?;
    write_buffers(&cells, folder)?;

    let launches: Vec<_> = cells.iter().map(LaunchJson::new).collect();
    let json = serde_json::to_string(&launches)?;
    Ok(std::fs::write(folder.join("launches.json"), json)?)
}

fn is_replayable(launch: &Launch) -> bool {
    let mut pointers = launch
        .relocations()
        .flat_map(|relocations| &relocations.pointers);
    pointers.all(|pointer| pointer.offset_bytes == 0)
        && launch.tensor_maps().all(|map| map.offset_bytes == 0)
        && launch
            .buffers
            .iter()
            .all(|buffer| buffer.relocations.is_empty())
        && launch.calls().all(|call| call.carve_out.is_none())
}

fn write_modules(cells: &[Cell], folder: &Path) -> Result<()> {
    for cell in cells {
        for call in cell.launch.calls() {
            let module = cell.blobs.get(call.module)?;
            std::fs::write(folder.join(call.module.to_string()), module)?;
        }
    }
    Ok(())
}

struct BufferSource<'a> {
    buffer: &'a Buffer,
    blobs: &'a Blobs,
}

fn write_buffers(cells: &[Cell], folder: &Path) -> Result<()> {
    let mut by_file = BTreeMap::new();
    for cell in cells {
        for buffer in &cell.launch.buffers {
            let blobs = &cell.blobs;
            by_file.insert(file_name(buffer), BufferSource { buffer, blobs });
        }
    }

    map_in_parallel(&Vec::from_iter(by_file), |(file, source)| {
        let mut bytes = vec![0; source.buffer.bytes() as usize];
        source.buffer.contents(source.blobs)?.read(0, &mut bytes);
        Ok(std::fs::write(folder.join(file), bytes)?)
    })?;
    Ok(())
}

/// Buffers with the same contents get the same name, and so share a file.
fn file_name(buffer: &Buffer) -> String {
    let description = format!("{:?}", (buffer.element, buffer.length, &buffer.fill));
    BlobId::of(description.as_bytes()).to_string()
}

#[derive(Serialize)]
struct LaunchJson<'a> {
    benchmark: &'a str,
    axes: &'a str,
    is_small: bool,
    buffers: Vec<BufferJson<'a>>,
    setup: Vec<CallJson<'a>>,
    timed: Vec<CallJson<'a>>,
}

impl<'a> LaunchJson<'a> {
    fn new(cell: &'a Cell) -> Self {
        Self {
            benchmark: &cell.benchmark,
            axes: &cell.axes,
            is_small: cell.is_small(),
            buffers: cell.launch.buffers.iter().map(BufferJson::new).collect(),
            setup: cell.launch.setup.iter().map(CallJson::new).collect(),
            timed: cell.launch.timed.iter().map(CallJson::new).collect(),
        }
    }
}

#[derive(Serialize)]
struct BufferJson<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    element: String,
    file: String,
    is_symbol: bool,
}

impl<'a> BufferJson<'a> {
    fn new(buffer: &'a Buffer) -> Self {
        Self {
            name: &buffer.name,
            element: buffer.element.to_string(),
            file: file_name(buffer),
            is_symbol: buffer.is_symbol,
        }
    }
}

#[derive(Serialize)]
struct CallJson<'a> {
    module: String,
    kernel: &'a str,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    is_cooperative: bool,
    arguments: Vec<ArgumentJson<'a>>,
}

impl<'a> CallJson<'a> {
    fn new(call: &'a Call) -> Self {
        Self {
            module: call.module.to_string(),
            kernel: &call.kernel,
            grid: call.grid,
            block: call.block,
            shared_bytes: call.dynamic_shared_bytes,
            cluster: call.grouping.cluster,
            is_cooperative: call.grouping.cooperative,
            arguments: call.arguments.iter().map(ArgumentJson::new).collect(),
        }
    }
}

#[derive(Serialize)]
struct ArgumentJson<'a> {
    bytes: &'a [u8],
    /// The script reads each pointer as a pair of its offset in `bytes` and its buffer's index.
    pointers: Vec<[usize; 2]>,
    tensor_maps: Vec<TensorMapJson<'a>>,
}

impl<'a> ArgumentJson<'a> {
    fn new(argument: &'a Argument) -> Self {
        Self {
            bytes: &argument.bytes,
            pointers: argument
                .relocations
                .pointers
                .iter()
                .map(|pointer| [pointer.at_byte, pointer.buffer])
                .collect(),
            tensor_maps: argument
                .relocations
                .tensor_maps
                .iter()
                .map(TensorMapJson::new)
                .collect(),
        }
    }
}

#[derive(Serialize)]
struct TensorMapJson<'a> {
    at_byte: usize,
    buffer: usize,
    #[serde(rename = "type")]
    element: String,
    shape: &'a [u64],
    strides: &'a [u64],
    #[serde(rename = "box")]
    box_shape: &'a [u32],
    element_strides: &'a [u32],
    swizzle_bytes: u32,
    fills_with_nan: bool,
    l2_promotion_bytes: u32,
}

impl<'a> TensorMapJson<'a> {
    fn new(map: &'a TensorMap) -> Self {
        Self {
            at_byte: map.at_byte,
            buffer: map.buffer,
            element: map.element.to_string(),
            shape: &map.shape,
            strides: &map.strides,
            box_shape: &map.box_shape,
            element_strides: &map.element_strides,
            swizzle_bytes: map.swizzle_bytes,
            fills_with_nan: map.fills_with_nan,
            l2_promotion_bytes: map.l2_promotion_bytes,
        }
    }
}
