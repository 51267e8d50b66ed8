//! Writes launches as plain files, which `measure.py` replays on a GPU for their counters and outputs.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use warpfleet_model::{BlobId, Blobs, Buffer, Call};

use crate::accuracy::CARD;
use crate::cells::{Cell, Set, profile};
use crate::{Result, in_parallel};

/// Makes `launches.json` in `folder`, and a file for each module and each distinct buffer.
pub fn export(set: Set, folder: &Path) -> Result<()> {
    let cells = set.cells(&profile(CARD)?)?;
    let (mut launches, mut buffers) = (Vec::new(), BTreeMap::new());
    for cell in &cells {
        for call in cell.launch.calls() {
            std::fs::write(
                folder.join(call.module.to_string()),
                cell.blobs.get(call.module)?,
            )?;
        }
        buffers.extend(
            cell.launch
                .buffers
                .iter()
                .map(|buffer| (file_name(buffer), (buffer, &*cell.blobs))),
        );
        launches.push(launch(cell));
    }
    let write = |(name, (buffer, blobs)): &(String, (&Buffer, &Blobs))| {
        let mut bytes = vec![0; buffer.bytes() as usize];
        buffer.contents(blobs)?.read(0, &mut bytes);
        Ok(std::fs::write(folder.join(name), bytes)?)
    };
    in_parallel(&Vec::from_iter(buffers), write)?;
    Ok(std::fs::write(
        folder.join("launches.json"),
        Value::from(launches).to_string(),
    )?)
}

fn file_name(buffer: &Buffer) -> String {
    BlobId::of(format!("{:?}", (buffer.element, buffer.length, &buffer.fill)).as_bytes())
        .to_string()
}

fn launch(cell: &Cell) -> Value {
    let buffer = |buffer: &Buffer| {
        let element = buffer.element.to_string();
        json!({"name": buffer.name, "type": element, "file": file_name(buffer), "is_symbol": buffer.is_symbol})
    };
    json!({
        "benchmark": cell.benchmark,
        "axes": cell.axes,
        "is_small": cell.is_small(),
        "buffers": Vec::from_iter(cell.launch.buffers.iter().map(buffer)),
        "setup": Vec::from_iter(cell.launch.setup.iter().map(call)),
        "timed": Vec::from_iter(cell.launch.timed.iter().map(call)),
    })
}

fn call(call: &Call) -> Value {
    let arguments = call.arguments.iter().map(|argument| {
        let pointers = Vec::from_iter(
            argument
                .pointers
                .iter()
                .map(|pointer| [pointer.at_byte, pointer.buffer]),
        );
        json!({"bytes": argument.bytes, "pointers": pointers})
    });
    json!({
        "module": call.module.to_string(),
        "kernel": call.kernel,
        "grid": call.grid,
        "block": call.block,
        "shared_bytes": call.dynamic_shared_bytes,
        "arguments": Vec::from_iter(arguments),
    })
}
