//! Writes a first benchmark file for a kernel, guessing from its parameters' names and types.

mod declarations;

use std::fmt::Write;

use declarations::{Declared, Kernel, Source};
use warpfleet_matrix::{Build, Error, Location, element_type, not_among};
use warpfleet_model::{BlobId, ElementType, KernelSignature, ParameterKind};

use crate::{cubin, files, modules};

const SIZES: [&str; 9] = [
    "n", "size", "count", "len", "length", "num", "numel", "elements", "total",
];
const SIDES: [&str; 16] = [
    "m", "k", "w", "h", "nx", "ny", "rows", "cols", "columns", "width", "height", "pitch", "lda",
    "ldb", "ldc", "dim",
];
const MAX_NESTING: usize = 4;

pub struct Starter {
    pub text: String,
    pub kernel: String,
    pub other_kernels: Vec<String>,
}

/// `source_key` is the path as the new file should write it. Without `wanted`, the first kernel is taken.
pub fn starter(path: &str, source_key: &str, wanted: Option<&str>) -> Result<Starter, Error> {
    let at = Location::new(path, None);
    let bytes = files::read_bytes(path, warpfleet_ptx::MAX_SOURCE_BYTES).map_err(Error::new)?;
    let text = || encoding_rs::UTF_8.decode(&bytes).0;
    let (source, mut kernels) = if Build::is_compiled(path) {
        let source = Source::new(&text());
        let kernels = source.kernels();
        (source, kernels)
    } else {
        let interface = match Build::is_cubin(path) {
            true => {
                cubin::read(&bytes, BlobId::of(&[]))
                    .map_err(|cause| at.error(cause))?
                    .0
            }
            false => modules::interface(&modules::parse(path, &text())?, BlobId::of(&[])),
        };
        (
            Source::new(""),
            interface.kernels.iter().map(guessed_from_sizes).collect(),
        )
    };
    let is_wanted = |kernel: &Kernel| {
        wanted.is_none_or(|name| kernel.name == name || kernel.name.ends_with(&format!("::{name}")))
    };
    let index = kernels
        .iter()
        .position(is_wanted)
        .ok_or_else(|| match wanted {
            Some(name) => at.error(not_among(
                "kernel",
                name,
                kernels.iter().map(|kernel| &kernel.name),
            )),
            None => at.error("there is no `__global__` function with a body in it"),
        })?;
    let kernel = kernels.remove(index);
    let text = Draft::new(&kernel, &source).write(source_key);
    Ok(Starter {
        text,
        kernel: kernel.name,
        other_kernels: kernels.into_iter().map(|kernel| kernel.name).collect(),
    })
}

/// A module knows its parameters' sizes, but not their names.
fn guessed_from_sizes(signature: &KernelSignature) -> Kernel {
    let parameters = signature
        .parameters
        .iter()
        .enumerate()
        .map(|(index, parameter)| {
            let (name, base, count) = match (parameter.kind, parameter.bytes) {
                (ParameterKind::Float, 8) => ("value", "double", None),
                (ParameterKind::Float, 4) => ("value", "float", None),
                (_, 8) => ("buffer", "float", None),
                (_, 4) => ("n", "int", None),
                (_, bytes) => ("bytes", "unsigned char", Some(bytes as usize)),
            };
            Declared {
                name: format!("{name}_{}", index + 1),
                base: base.into(),
                is_pointer: name == "buffer",
                count,
            }
        });
    Kernel {
        name: signature.name.clone(),
        template: Vec::new(),
        parameters: parameters.collect(),
        body: String::new(),
    }
}

fn is_among(name: &str, words: &[&str]) -> bool {
    let lower = name.to_lowercase();
    lower.split('_').any(|word| words.contains(&word))
        || words
            .iter()
            .any(|word| word.len() > 2 && (lower.starts_with(word) || lower.ends_with(word)))
}

/// As a TOML string.
fn quoted(text: &str) -> String {
    format!("{text:?}")
}

struct Draft<'a> {
    kernel: &'a Kernel,
    source: &'a Source,
    has_two_thread_axes: bool,
    /// Then `n` is a matrix's side.
    is_square: bool,
}

impl<'a> Draft<'a> {
    fn new(kernel: &'a Kernel, source: &'a Source) -> Self {
        let has_two_thread_axes = kernel.body.contains("Idx.y");
        let has_sides = kernel
            .parameters
            .iter()
            .any(|parameter| !parameter.is_pointer && is_among(&parameter.name, &SIDES));
        Self {
            kernel,
            source,
            has_two_thread_axes,
            is_square: has_two_thread_axes || has_sides,
        }
    }

    /// The type as the file should write it, and how many of it make one value.
    fn element(&self, base: &str, depth: usize) -> Option<(String, Option<ElementType>, usize)> {
        if self
            .kernel
            .template
            .iter()
            .any(|parameter| parameter.name == base)
        {
            return Some((format!("{{{base}}}"), None, 1));
        }
        let plain = |name: &str| {
            let spelt_out = match name
                .strip_suffix(" int")
                .filter(|rest| *rest != "unsigned")
                .unwrap_or(name)
            {
                "long" | "longlong" | "ptrdiff_t" => "i64",
                "unsigned long" | "ulong" | "ulonglong" => "u64",
                "uint" => "u32",
                "ushort" => "u16",
                "uchar" => "u8",
                other => other,
            };
            element_type(spelt_out).ok()
        };
        let vector = || {
            base.strip_suffix(['2', '3', '4'])
                .and_then(|stem| Some((plain(stem)?, base[stem.len()..].parse().ok()?)))
        };
        let known = plain(base).map(|element| (element, 1)).or_else(vector);
        let aliased = || {
            self.element(
                self.source.alias_of(base).filter(|_| depth < MAX_NESTING)?,
                depth + 1,
            )
        };
        known
            .map(|(element, count)| (element.to_string(), Some(element), count))
            .or_else(aliased)
    }

    fn argument(&self, declared: &Declared, depth: usize) -> String {
        let (name, indent) = (quoted(&declared.name), "  ".repeat(depth + 1));
        let known = self.element(&declared.base, 0);
        let fields = self
            .source
            .fields_of(&declared.base)
            .filter(|_| known.is_none() && depth < MAX_NESTING);
        if let (Some(fields), false) = (&fields, declared.is_pointer) {
            let fields: String = fields
                .iter()
                .map(|field| self.argument(field, depth + 1))
                .collect();
            return format!("{indent}{{ name = {name}, fields = [\n{fields}{indent}] }},\n");
        }
        let doubt = if known.is_none() {
            format!("  # {}: set the type and the size", declared.base)
        } else {
            String::new()
        };
        let (spelt, element, width) = known.unwrap_or_else(|| match declared.is_pointer {
            // Room for each field at its widest.
            true => (
                "f32".into(),
                Some(ElementType::F32),
                2 * fields.map_or(2, |fields| fields.len()),
            ),
            false => ("i32".into(), Some(ElementType::I32), 1),
        });
        let is_integer = element.is_some_and(|element| !element.is_float());
        let holds_an_index = is_integer && element.is_some_and(|element| element.bytes() >= 4);
        let contents = if declared.is_pointer {
            let values = if self.is_square { "n * n" } else { "n" };
            let length = if width > 1 {
                format!("{width} * {values}")
            } else {
                values.into()
            };
            // Integers are often indices, so they stay within the buffers.
            format!(
                "length = \"{length}\", fill = \"random\"{}",
                if holds_an_index {
                    ", min = 0, max = \"n - 1\""
                } else {
                    ""
                }
            )
        } else {
            let is_size = holds_an_index
                && (is_among(&declared.name, &SIZES) || is_among(&declared.name, &SIDES));
            match (
                width * declared.count.unwrap_or(1).min(4096),
                if is_size { "\"n\"" } else { "1" },
            ) {
                (1, value) => format!("value = {value}"),
                (count, value) => format!("value = [{}]", vec![value; count].join(", ")),
            }
        };
        format!("{indent}{{ name = {name}, type = \"{spelt}\", {contents} }},{doubt}\n")
    }

    fn write(&self, source_key: &str) -> String {
        let Kernel {
            name,
            template,
            parameters,
            body,
        } = self.kernel;
        let instance = match template
            .iter()
            .map(|parameter| format!("{{{}}}", parameter.name))
            .collect::<Vec<_>>()
        {
            arguments if arguments.is_empty() => name.clone(),
            arguments => format!("{name}<{}>", arguments.join(", ")),
        };
        let (grid, block, threads) = match self.has_two_thread_axes {
            true => (
                r#""ceil_div(n, threads)", "ceil_div(n, threads)""#,
                r#""threads", "threads""#,
                "16",
            ),
            false => (r#""ceil_div(n, threads)""#, r#""threads""#, "128, 256"),
        };
        let shared = if body.contains("extern __shared__") {
            ""
        } else {
            "# "
        };
        let threads_in_block = if self.has_two_thread_axes {
            "threads * threads"
        } else {
            "threads"
        };
        let arguments: String = parameters
            .iter()
            .map(|parameter| self.argument(parameter, 0))
            .collect();
        let mut axes = format!(
            "n = [{}]\nthreads = [{threads}]\n",
            if self.is_square {
                "512, 2048"
            } else {
                "1048576, 16777216"
            }
        );
        for parameter in template
            .iter()
            .filter(|parameter| !matches!(parameter.name.as_str(), "n" | "threads"))
        {
            let value = match parameter.base.as_str() {
                "typename" | "class" => "\"float\"",
                "bool" => "true",
                _ if self.has_two_thread_axes => "16",
                _ if is_among(&parameter.name, &["block", "threads"]) => "256",
                _ => "4",
            };
            _ = writeln!(axes, "{} = [{value}]", parameter.name);
        }
        format!(
            r#"# A first guess from the kernel's parameters: check the sizes, and that the grid covers the work.
# `warpfleet check` validates this file, `warpfleet run` times it, and `warpfleet schema` is for your editor.
name = {name}
source = {source}
kernel = {instance}

# Numbers, or expressions of the axes and of the device, such as "4 * sm_count".
grid = [{grid}]
block = [{block}]
{shared}shared_bytes = "8 * {threads_in_block}"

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
{axes}
# Without a check, results are marked as unchecked. The reference gets the same grid and arguments unless told otherwise.
# [check]
# kernel = "reference"
# relative = 1e-5
"#,
            name = quoted(name),
            source = quoted(source_key),
            instance = quoted(&instance),
        )
    }
}
