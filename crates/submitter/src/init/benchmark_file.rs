//! The text of a first benchmark file, which lists at its top what it has guessed.

use warpfleet_matrix::MAX_GUESSES;

use super::arguments::{ArgumentWriter, has_tensor_map};
use super::declarations::Source;
use super::geometry::Geometry;
use super::kernel::{Kernel, Launch, TemplateArgument};
use super::ledger::Ledger;

/// The paths as the file should write them.
pub struct Paths<'a> {
    pub source: &'a str,
    pub include_folders: Vec<String>,
}

pub struct BenchmarkFile {
    pub text: String,
    pub guesses: Vec<String>,
}

/// Returns `None` if a size of the launch overflows.
pub fn write(
    kernel: &Kernel,
    launch: &Launch,
    source: &Source<'_>,
    paths: &Paths<'_>,
) -> Option<BenchmarkFile> {
    let mut ledger = Ledger::default();
    let geometry = Geometry::of(
        kernel,
        launch,
        has_tensor_map(&kernel.parameters, source, 0),
    )?;
    let instance = instance_name(kernel, launch, &mut ledger);
    let shape = shape_lines(&geometry, launch, &mut ledger);
    let mut writer = ArgumentWriter {
        kernel,
        launch,
        source,
        sizes: geometry.sizes,
        ledger: &mut ledger,
    };
    let arguments = writer.write_all();

    if let Some(doubt) = launch.doubt {
        ledger.guess("launch", doubt);
    }
    if kernel.has_guessed_types {
        ledger.guess(
            "types",
            "a compiled module gives only the sizes of its parameters",
        );
    }
    for name in &kernel.unset_constants {
        ledger.guess_about(
            name,
            "constants",
            "these are zero unless `constants` sets them",
        );
    }
    let guesses: Vec<_> = ledger.guesses().into_iter().take(MAX_GUESSES).collect();
    let guess_lines = guess_lines(&guesses);

    let Paths {
        source,
        include_folders,
    } = paths;
    let include = match include_folders.is_empty() {
        true => String::new(),
        false => format!("include = {include_folders:?}\n"),
    };
    let axes: String = ledger
        .axes
        .iter()
        .map(|(name, values)| format!("{name} = [{values}]\n"))
        .collect();
    let name = &kernel.name;
    let text = format!(
        r#"# `warpfleet check` validates this file, `warpfleet run` times it, and `warpfleet schema` is for your editor.
name = {name:?}
source = {source:?}
kernel = {instance:?}
{include}{guess_lines}
# Numbers, or expressions of the axes and of the device, such as "4 * sm_count".
{shape}
# One for each parameter: `length` makes a buffer, and `value` a scalar.
# A fill is "zero", "index", "random", "normal", a number, an expression of `i`, or a .npy file.
args = [
{arguments}]

# What one launch reads and writes, to get GB/s.
# bytes = "8 * n"

# For the compiler.
# options = ["--use_fast_math"]
# defines = {{ TILE = "threads" }}

# Each combination of these is timed on each target.
[axes]
{axes}
# Without a check, results are marked as unchecked. The reference gets the same grid and arguments unless told otherwise.
# [check]
# kernel = "reference"
# relative = 1e-5
"#
    );
    Some(BenchmarkFile {
        text,
        guesses: guesses.into_iter().map(|(subject, _)| subject).collect(),
    })
}

fn guess_lines(guesses: &[(String, String)]) -> String {
    let mut lines = String::new();
    if !guesses.is_empty() {
        lines += "\n# Check or correct each of these below, then delete its line. Until then, results are marked as guessed.\n";
    }
    for (subject, reason) in guesses {
        let is_bare = subject
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
        let key = if is_bare {
            subject.clone()
        } else {
            format!("{subject:?}")
        };
        lines += &format!("guessed.{key} = {reason:?}\n");
    }
    lines
}

fn shape_lines(geometry: &Geometry, launch: &Launch, ledger: &mut Ledger) -> String {
    let mut lines = format!("grid = {}\n", ledger.write_list(&geometry.grid));
    lines += &format!("block = {}\n", ledger.write_list(&geometry.block));
    if let Some(cluster) = &launch.cluster {
        lines += &format!("cluster = {}\n", ledger.write_list(cluster));
    }
    if let Some(bytes) = &geometry.shared_bytes {
        lines += &format!("shared_bytes = {}\n", ledger.write(bytes));
    }
    if launch.is_cooperative {
        lines += "cooperative = true\n";
    }
    lines
}

/// Names the kernel with its template's arguments, as in `blur<{T}, 16>`.
fn instance_name(kernel: &Kernel, launch: &Launch, ledger: &mut Ledger) -> String {
    let mut arguments = Vec::new();
    for (parameter, argument) in kernel
        .template_parameters
        .iter()
        .zip(&launch.template_arguments)
    {
        arguments.push(match argument {
            // The compiler fills in a parameter without a name, which is there to rule out overloads.
            _ if parameter.name.is_empty() && parameter.default.is_some() => break,
            TemplateArgument::Type {
                name,
                is_guessed: true,
            } if !parameter.name.is_empty() => {
                ledger
                    .axes
                    .insert(parameter.name.clone(), format!("{name:?}"));
                ledger.guess(&parameter.name, "no launch gives the template this type");
                format!("{{{}}}", parameter.name)
            }
            TemplateArgument::Type { name, .. } => name.clone(),
            TemplateArgument::Value(value) => {
                let text = ledger.write(value);
                if value.is_constant {
                    text
                } else {
                    format!("{{{value}}}")
                }
            }
        });
    }
    match arguments.is_empty() {
        true => kernel.name.clone(),
        false => format!("{}<{}>", kernel.name, arguments.join(", ")),
    }
}
