//! Reads the launch of a module that Triton has compiled, from the module and from the files beside it in Triton's cache.

use std::path::Path;

use regex::Regex;
use serde_json::Value;
use warpfleet_compiler::read_text;
use warpfleet_ptx::Function;

use super::formula::Formula;
use super::kernel::{Argument, Declaration, Kernel, Launch};

const MAX_FILE_BYTES: usize = 16 << 20;
const WARP_THREADS: i64 = 32;
/// Triton adds a parameter for each of these after the function's own, as far as its metadata has their sizes.
const SCRATCH_BUFFERS: [&str; 2] = ["global_scratch", "profile_scratch"];

/// The PTX alone shows which parameters are pointers, and which of the last ones are never read.
pub fn add_from_ptx(function: &Function, text: &str, kernel: &mut Kernel, launch: &mut Launch) {
    if function.required_block.is_none() || !text.contains(".ptr .global") {
        return;
    }
    let count = function.parameters.len();
    launch.arguments = vec![Argument::Unknown; count];
    for (position, (own, parameter)) in function
        .parameters
        .iter()
        .zip(&mut kernel.parameters)
        .enumerate()
    {
        let is_marked_pointer = text.contains(&format!(".ptr .global .align 1 {}", own.name));
        let is_read = text.contains(&format!("[{}]", own.name));
        if parameter.is_pointer && !is_marked_pointer {
            *parameter = Declaration::scalar(format!("n_{}", position + 1), "long");
        } else if parameter.is_pointer && !is_read && position + SCRATCH_BUFFERS.len() >= count {
            launch.arguments[position] = Argument::Null;
        }
    }
    if kernel.has_dynamic_shared {
        let reason = "it is `shared` in the .json file that lies beside the PTX in Triton's cache";
        let most = Formula::built_in("max_shared_bytes_per_block", 48 << 10);
        launch.shared_bytes = Some(most.guessed("shared_bytes", reason));
    }
}

/// A missing file, and a `.json` file that is not Triton's for this kernel, add nothing.
pub fn add_from_cache(path: &str, kernel: &mut Kernel, launch: &mut Launch) -> Result<(), String> {
    let read_beside = |extension: &str| {
        let path = Path::new(path).with_extension(extension);
        path.is_file()
            .then(|| read_text(&path.to_string_lossy(), MAX_FILE_BYTES))
            .transpose()
    };
    if let Some(text) = read_beside("json")?.filter(|text| text.contains("\"num_warps\"")) {
        let metadata: Value = serde_json::from_str(&text)
            .map_err(|error| format!("Triton's .json file beside it is damaged: {error}"))?;
        if metadata["name"] == kernel.name {
            add_metadata(&metadata, kernel, launch);
        }
    }
    if let Some(text) = read_beside("ttir")?
        && let Some((_, function)) = text.split_once(&format!("tt.func public @{}(", kernel.name))
    {
        add_parameters(function, kernel, launch);
        guess_grid(function, kernel, launch);
    }
    Ok(())
}

fn add_metadata(metadata: &Value, kernel: &mut Kernel, launch: &mut Launch) {
    let number = |key: &str| metadata[key].as_i64();
    // `.reqntid` also counts the warps that specialisation adds.
    if launch.block.is_none() {
        launch.block =
            number("num_warps").map(|warps| vec![Formula::of(warps.saturating_mul(WARP_THREADS))]);
    }
    launch.shared_bytes = number("shared")
        .map(Formula::of)
        .or(launch.shared_bytes.take());
    launch.is_cooperative = metadata["launch_cooperative_grid"] == true;
    if let Some(blocks) = number("num_ctas").filter(|&blocks| blocks > 1) {
        launch.cluster = Some(vec![Formula::of(blocks)]);
    }

    launch.arguments = vec![Argument::Unknown; kernel.parameters.len()];
    let buffers = SCRATCH_BUFFERS.iter().rev();
    let sizes =
        buffers.filter_map(|&name| Some((name, metadata[format!("{name}_size")].as_u64()?)));
    for (position, (name, bytes)) in (0..kernel.parameters.len()).rev().zip(sizes) {
        kernel.parameters[position].name = name.into();
        launch.arguments[position] = if bytes == 0 {
            Argument::Null
        } else {
            Argument::Scratch(bytes)
        };
    }
}

/// Reads names and types from a signature such as `%x_ptr: !tt.ptr<f16> {...}, %n: i32`.
fn add_parameters(function: &str, kernel: &mut Kernel, launch: &Launch) {
    let signature = function.lines().next().unwrap_or_default();
    let mut parameters = Vec::new();
    for found in pattern(r"%([\w.$]+): (!tt\.ptr<)?(\w+|!)").captures_iter(signature) {
        let type_name = match &found[3] {
            "i1" => "bool",
            "f8E4M3FN" => "e4m3",
            "f8E5M2" => "e5m2",
            // A tensor descriptor becomes several parameters.
            "!" => return,
            other => other,
        };
        parameters.push(Declaration {
            is_pointer: found.get(2).is_some(),
            ..Declaration::scalar(found[1].replace(['.', '$'], "_"), type_name)
        });
    }
    let hidden = launch.arguments.get(parameters.len()..);
    if hidden.is_some_and(|hidden| {
        hidden
            .iter()
            .all(|own| matches!(own, Argument::Null | Argument::Scratch(_)))
    }) {
        kernel.parameters.splice(..parameters.len(), parameters);
        kernel.has_guessed_types = false;
    }
}

/// The grid is in the Python code that launches the kernel. The factor of each program's id suggests its tile.
fn guess_grid(function: &str, kernel: &mut Kernel, launch: &mut Launch) {
    let first_number = |regex: &str, group: usize| {
        pattern(regex).captures(function)?[group]
            .parse::<i64>()
            .ok()
    };
    let mut tiles = Vec::new();
    for dimension in ["x", "y", "z"] {
        let Some(id) =
            pattern(&format!(r"(%\w+) = tt\.get_program_id {dimension}")).captures(function)
        else {
            break;
        };
        tiles.push(first_number(
            &format!(r"arith\.muli {}, %c(\d+)_i32", &id[1]),
            1,
        ));
    }

    let product = r"tt\.dot .*-> tensor<(\d+)x(\d+)x";
    let product_tile: Option<Vec<_>> = [1, 2]
        .into_iter()
        .map(|group| first_number(product, group))
        .collect();
    let is_folded = tiles == [None] && product_tile.is_some();
    let is_flat = matches!(tiles[..], [Some(_)])
        && !kernel
            .parameters
            .iter()
            .any(Declaration::is_named_like_a_side);
    let size = match tiles[..] {
        _ if is_flat => Formula::axis("n", 1 << 20, &[1 << 24]),
        // A program takes one row, which must fit its range.
        [None] if !is_folded => Formula::axis(
            "n",
            first_number(r"make_range \{end = (\d+)", 1).unwrap_or(1024),
            &[],
        ),
        _ => Formula::axis("n", 512, &[2048]),
    };
    kernel.has_two_dimensional_grid = !is_flat;

    let blocks = |tile: i64| size.divided_by(&Formula::of(tile));
    let grid: Option<Vec<_>> = match product_tile.filter(|_| is_folded) {
        Some(sides) => {
            let counts: Option<Vec<_>> = sides.into_iter().map(blocks).collect();
            counts.and_then(|counts| Some(vec![Formula::product(&counts)?]))
        }
        None if tiles.is_empty() => Some(vec![Formula::of(1)]),
        None => tiles
            .iter()
            .map(|tile| {
                tile.map_or(
                    Some(if tiles.len() == 1 {
                        size.clone()
                    } else {
                        Formula::of(1)
                    }),
                    blocks,
                )
            })
            .collect(),
    };
    let blocks_per_program = Formula::product(launch.cluster.iter().flatten());
    launch.grid = grid.and_then(|mut grid| {
        let reason = "Triton's cache does not hold it, so it follows from the kernel's tiles";
        grid[0] = grid[0]
            .apply("*", &blocks_per_program?)?
            .guessed("grid", reason);
        Some(grid)
    });
    launch.size = Some(size);
}

fn pattern(regex: &str) -> Regex {
    Regex::new(regex)
        .expect("the patterns in this file are valid, and only words are put into them")
}
