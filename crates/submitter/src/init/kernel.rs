//! What is known of a kernel and of its launch, whether from a source, from PTX or from a cubin.

use std::collections::BTreeMap;

use super::formula::Formula;
use super::types::value_type;

/// A parameter with one of these words in its name is taken for a number of elements.
const SIZE_WORDS: [&str; 9] = [
    "n", "size", "count", "len", "length", "num", "numel", "elements", "total",
];
/// A parameter with one of these words in its name is taken for a side of a matrix.
const SIDE_WORDS: [&str; 24] = [
    "m", "k", "w", "h", "b", "c", "d", "t", "v", "oc", "nx", "ny", "rows", "cols", "columns",
    "width", "height", "pitch", "stride", "lda", "ldb", "ldc", "dim", "channels",
];
pub const TENSOR_MAP_TYPE: &str = "CUtensorMap";

/// A parameter of a kernel or of a template, or a field of a struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    pub name: String,
    /// The type without qualifiers and stars, such as `unsigned int`. It is `typename` for a template's type.
    pub type_name: String,
    pub is_pointer: bool,
    pub array_length: Option<usize>,
    pub default: Option<String>,
}

impl Declaration {
    pub fn scalar(name: String, type_name: &str) -> Self {
        Self {
            name,
            type_name: type_name.into(),
            ..Self::default()
        }
    }

    pub fn is_named_like_a_side(&self) -> bool {
        let is_real = value_type(&self.type_name).is_some_and(|known| known.element.is_float());
        !self.is_pointer && !is_real && is_named_like(&self.name, &SIDE_WORDS)
    }

    pub fn is_named_like_a_size(&self) -> bool {
        is_named_like(&self.name, &SIZE_WORDS) || self.is_named_like_a_side()
    }
}

/// Whether one of `words` is a part of the name between underscores. A word of three letters or more may also start
/// or end the name.
pub fn is_named_like(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    if name.split('_').any(|part| words.contains(&part)) {
        return true;
    }
    let mut long_words = words.iter().filter(|word| word.len() > 2);
    long_words.any(|word| name.starts_with(word) || name.ends_with(word))
}

#[derive(Default)]
pub struct Kernel {
    /// The name with its namespaces.
    pub name: String,
    pub template_parameters: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
    /// The parameters' names and types are made up, since the module gives only their sizes.
    pub has_guessed_types: bool,
    pub has_two_dimensional_grid: bool,
    pub has_two_dimensional_blocks: bool,
    pub has_dynamic_shared: bool,
    /// The `__constant__` variables that it reads, and that only the host gives a value.
    pub unset_constants: Vec<String>,
}

impl Kernel {
    pub fn is_two_dimensional(&self) -> bool {
        self.has_two_dimensional_grid || self.has_two_dimensional_blocks
    }
}

/// Whatever is missing here has to be guessed.
#[derive(Default)]
pub struct Launch {
    /// The host's code launches the kernel.
    pub is_found: bool,
    pub grid: Option<Vec<Formula>>,
    pub block: Option<Vec<Formula>>,
    /// The limit from `__launch_bounds__` or `.maxntid`.
    pub max_threads: Option<i64>,
    pub cluster: Option<Vec<Formula>>,
    pub shared_bytes: Option<Formula>,
    pub is_cooperative: bool,
    /// There is one for each of the template's parameters.
    pub template_arguments: Vec<TemplateArgument>,
    pub arguments: Vec<Argument>,
    /// The size that stands in for unknown sizes, if the usual one does not suit the kernel.
    pub size: Option<Formula>,
    /// Why the program may not make this launch with these values.
    pub doubt: Option<&'static str>,
}

impl Launch {
    /// The axes in the grid and in the arguments whose values are made up, without those of the block.
    pub fn guessed_sizes(&self) -> Vec<Formula> {
        let mut formulas: Vec<_> = self.grid.iter().flatten().collect();
        let mut arguments: Vec<_> = self.arguments.iter().collect();
        while let Some(argument) = arguments.pop() {
            match argument {
                Argument::Value(value) => formulas.push(value),
                Argument::Fields(fields) => arguments.extend(fields),
                _ => {}
            }
        }

        let mut sizes = BTreeMap::new();
        for formula in formulas {
            for (name, values) in &formula.axes {
                let is_in_block = self
                    .block
                    .iter()
                    .flatten()
                    .any(|side| side.axes.contains_key(name));
                if let Some(reason) = formula
                    .guesses
                    .get(name)
                    .filter(|_| values[0] > 1 && !is_in_block)
                {
                    sizes.insert(
                        name,
                        Formula::axis(name, values[0], &[]).guessed(name, reason),
                    );
                }
            }
        }
        sizes.into_values().collect()
    }
}

#[derive(Clone)]
pub enum TemplateArgument {
    Type { name: String, is_guessed: bool },
    Value(Formula),
}

#[derive(Clone, Default)]
pub enum Argument {
    #[default]
    Unknown,
    Null,
    Value(Formula),
    /// A buffer of so many bytes.
    Allocation(Formula),
    /// Memory that the kernel needs for itself, of so many bytes for each block.
    Scratch(u64),
    Fields(Vec<Argument>),
}
