//! The text of a first benchmark file, with its guesses at the grid and the axes.

use super::arguments::ArgumentWriter;
use super::declarations::{Declaration, Kernel, Source};

/// The parts of the file that depend on how many dimensions the kernel's blocks have, as TOML.
struct Geometry {
    grid: &'static str,
    block: &'static str,
    /// The values of the axis `threads`.
    threads: &'static str,
    threads_in_block: &'static str,
}

const ONE_DIMENSION: Geometry = Geometry {
    grid: r#""ceil_div(n, threads)""#,
    block: r#""threads""#,
    threads: "128, 256",
    threads_in_block: "threads",
};
const TWO_DIMENSIONS: Geometry = Geometry {
    grid: r#""ceil_div(n, threads)", "ceil_div(n, threads)""#,
    block: r#""threads", "threads""#,
    threads: "16",
    threads_in_block: "threads * threads",
};

/// `source_key` is the source's path as the file should write it.
pub fn write(kernel: &Kernel, source: &Source, source_key: &str) -> String {
    let name = &kernel.name;
    let instance = instance_name(kernel);
    let Geometry {
        grid,
        block,
        threads,
        threads_in_block,
    } = if kernel.is_two_dimensional() {
        TWO_DIMENSIONS
    } else {
        ONE_DIMENSION
    };
    let has_dynamic_shared = kernel.body.contains("extern __shared__");
    let comment_out = if has_dynamic_shared { "" } else { "# " };

    let argument_writer = ArgumentWriter::new(kernel, source);
    let arguments = argument_writer.write_all();
    let sizes = if argument_writer.has_matrices {
        "512, 2048"
    } else {
        "1048576, 16777216"
    };
    let template_axes = template_axes(kernel);

    format!(
        r#"# A first guess from the kernel's parameters: check the sizes, and that the grid covers the work.
# `warpfleet check` validates this file, `warpfleet run` times it, and `warpfleet schema` is for your editor.
name = {name:?}
source = {source_key:?}
kernel = {instance:?}

# Numbers, or expressions of the axes and of the device, such as "4 * sm_count".
grid = [{grid}]
block = [{block}]
{comment_out}shared_bytes = "8 * {threads_in_block}"

# One for each parameter: `length` makes a buffer, and `value` a scalar.
# A fill is "zero", "index", "random", a number, an expression of `i`, or a .npy file.
args = [
{arguments}]

# What one launch reads and writes, to get GB/s.
# bytes = "8 * n"

# For the compiler.
# options = ["--use_fast_math"]
# defines = {{ TILE = "threads" }}

# Each combination of these is timed on each target.
[axes]
n = [{sizes}]
threads = [{threads}]
{template_axes}
# Without a check, results are marked as unchecked. The reference gets the same grid and arguments unless told otherwise.
# [check]
# kernel = "reference"
# relative = 1e-5
"#
    )
}

/// Names the kernel with an axis for each template parameter, as in `blur<{T}, {TILE}>`.
fn instance_name(kernel: &Kernel) -> String {
    if kernel.template_parameters.is_empty() {
        return kernel.name.clone();
    }
    let placeholders: Vec<_> = kernel
        .template_parameters
        .iter()
        .map(|parameter| format!("{{{}}}", parameter.name))
        .collect();
    format!("{}<{}>", kernel.name, placeholders.join(", "))
}

fn template_axes(kernel: &Kernel) -> String {
    let mut axes = String::new();
    for parameter in &kernel.template_parameters {
        let is_an_axis_already = matches!(parameter.name.as_str(), "n" | "threads");
        if !is_an_axis_already {
            axes += &format!(
                "{} = [{}]\n",
                parameter.name,
                template_argument(kernel, parameter)
            );
        }
    }
    axes
}

fn template_argument(kernel: &Kernel, parameter: &Declaration) -> &'static str {
    match parameter.type_name.as_str() {
        "typename" | "class" => "\"float\"",
        "bool" => "true",
        _ if kernel.is_two_dimensional() => "16",
        _ if parameter.is_named_like(&["block", "threads"]) => "256",
        _ => "4",
    }
}
