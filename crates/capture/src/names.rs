//! Gives kernels short names, which serve as the names of files and of series.

use std::collections::HashMap;

use warpfleet_ptx::cpp_name;

const MAX_PART_BYTES: usize = 60;
/// These words in template arguments say little about what a kernel does.
const COMMON_WORDS: &[&str] = &[
    "anonymous",
    "namespace",
    "lambda",
    "operator",
    "const",
    "unsigned",
    "signed",
    "void",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "true",
    "false",
    "array",
    "tuple",
    "Half",
    "BFloat16",
    "__half",
    "__nv_bfloat16",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "TensorIteratorBase",
    "TensorIterator",
    "ReduceOp",
    "func_wrapper_t",
    "AUnaryFunctor",
    "BUnaryFunctor",
    "BinaryFunctor",
    "distribution_nullary_kernel",
];

/// Gives `reduce.MaxOps` for `at::native::reduce<512, at::native::MaxOps<float>>`.
///
/// Numbers among the template arguments are left out, so that a kernel's series survives a change of its tile size.
pub fn short_name(mangled: &str) -> String {
    let full = cpp_name(mangled);
    let (function, arguments) = full.split_once('<').unwrap_or((&full, ""));
    let function = unqualified_words(function).last().unwrap_or("kernel");
    let telling_argument = unqualified_words(arguments).find(|word| {
        !word.starts_with(|first: char| first.is_ascii_digit()) && !COMMON_WORDS.contains(word)
    });

    let parts = [function].into_iter().chain(telling_argument);
    Vec::from_iter(parts.map(shortened)).join(".")
}

fn shortened(word: &str) -> &str {
    match word.get(..MAX_PART_BYTES) {
        Some(start) => start
            .rsplit_once('_')
            .map_or(start, |(whole_words, _)| whole_words),
        None => word,
    }
}

/// The words that no `::` follows.
fn unqualified_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && !"_:".contains(character))
        .filter_map(|path| path.rsplit(':').next())
        .filter(|word| !word.is_empty())
}

/// Numbers the names that occur several times, as in `gemm-2of3`. If a revision adds a shape, the names of all
/// change, where plain numbers would hold one shape's time against another's.
pub fn numbered(names: Vec<String>) -> Vec<String> {
    let mut totals: HashMap<String, usize> = HashMap::new();
    for name in &names {
        *totals.entry(name.to_lowercase()).or_default() += 1;
    }
    let mut counts: HashMap<String, usize> = HashMap::new();
    let number = |name: String| {
        let total = totals[&name.to_lowercase()];
        let count = counts.entry(name.to_lowercase()).or_default();
        *count += 1;
        if total == 1 {
            name
        } else {
            format!("{name}-{count}of{total}")
        }
    };
    names.into_iter().map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_keeps_what_tells_kernels_apart() {
        assert_eq!(short_name("_Z5sgemmILi128ELi8EEvPKfPf"), "sgemm");
        assert_eq!(short_name("_ZN12_GLOBAL__N_14stepEPf"), "step");
        assert_eq!(
            short_name("_ZN2at6native6reduceILi512ENS0_6MaxOpsIfEEEEvT0_"),
            "reduce.MaxOps"
        );
        assert_eq!(short_name("../a b"), "b");
        assert_eq!(short_name("$"), "kernel");
    }

    #[test]
    fn only_repeated_names_are_numbered() {
        let names = ["gemm", "relu", "Gemm"].map(String::from).into();
        assert_eq!(numbered(names), ["gemm-1of2", "relu", "Gemm-2of2"]);
    }
}
