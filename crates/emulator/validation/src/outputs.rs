//! Holds what small launches compute against what they computed on a GPU.

use warpfleet_emulator::Emulator;
use warpfleet_model::{ElementType, bits_from};

use crate::accuracy::CARD;
use crate::cells::{Cell, Set, profile};
use crate::{Result, in_parallel, measured};

/// A sum that depends on each element's place, and the same of the magnitudes. `replay.py` has the twin of the first.
fn digest(bytes: &[u8], element: ElementType) -> [f64; 2] {
    let values = bytes
        .chunks(element.bytes())
        .map(|bytes| element.to_float(bits_from(bytes)));
    let terms = values.enumerate().map(|(index, value)| {
        (1 + index % 251) as f64 * if value.is_finite() { value } else { -1.0 }
    });
    terms.fold([0.0; 2], |[sum, magnitude], term| {
        [sum + term, magnitude + term.abs()]
    })
}

/// Integers must agree exactly. Floats differ in their last bits, since the assembler fuses and approximates.
fn tolerance(element: ElementType) -> f64 {
    match element {
        ElementType::F16 | ElementType::Bf16 => 1e-4,
        ElementType::F32 | ElementType::F64 => 1e-6,
        _ => 0.0,
    }
}

/// Returns how many buffers were compared, and a line for each that differs.
pub fn compare() -> Result<(usize, Vec<String>)> {
    let (profile, emulator) = (profile(CARD)?, Emulator::default());
    let (mut compared, mut differences) = (0, Vec::new());
    for set in [Set::HeldOut, Set::Tuned, Set::Instructions] {
        let (cells, rows) = (set.cells(&profile)?, measured::rows(CARD, set, "outputs")?);
        let found = in_parallel(&rows, |(name, row)| {
            let Cell { launch, blobs, .. } = cells
                .iter()
                .find(|cell| cell.name() == *name)
                .ok_or_else(|| format!("there is no cell {name}"))?;
            let buffers = match emulator.execute_in_full(launch, blobs, &profile) {
                Ok(buffers) => buffers,
                Err(reason) => return Ok(Some(format!("{name}: {reason}"))),
            };
            let mut buffers = launch.buffers.iter().zip(buffers);
            let (buffer, bytes) = buffers
                .find(|(buffer, _)| buffer.name == row["buffer"])
                .ok_or("there is no such buffer")?;
            let ([emulated, magnitude], real) = (
                digest(&bytes, buffer.element),
                row["digest"].parse::<f64>()?,
            );
            let differs = (emulated - real).abs() > tolerance(buffer.element) * magnitude;
            Ok(differs.then(|| {
                format!(
                    "{name}: `{}` sums to {emulated}, and on the GPU to {real}",
                    buffer.name
                )
            }))
        })?;
        compared += rows.len();
        differences.extend(found.into_iter().flatten());
    }
    Ok((compared, differences))
}
