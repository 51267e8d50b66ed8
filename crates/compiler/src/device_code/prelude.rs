//! Writes what the compiled code needs of the C and C++ libraries, to be included before the source.

use std::collections::BTreeSet;

use super::libraries::matches;
use super::outline::Outline;
use super::unit::Unit;
use crate::nvrtc::NUMERIC_TYPES;

const C_LIBRARY: &str = include_str!("c_library.h");
/// NVRTC has no literal for these values, and only folds a division by zero in a constant expression.
const SPECIAL_FLOATS: &str = "struct WarpfleetFloats { \
    static constexpr float infinity = 1.0f / 0.0f, not_a_number = -(0.0f / 0.0f); };\n";
/// nvcc always has these from <limits.h>. Here they come with `NUMERIC_TYPES`.
const INT_LIMITS: &str = "CHAR_BIT INT_MAX INT_MIN UINT_MAX";
/// These are the same in `std` as outside it. `pow` is not, since `std::pow(float, int)` is a double.
const SAME_IN_STD: &str = "size_t ptrdiff_t abs fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin \
    acos atan sinh cosh tanh erf erfc floor ceil round trunc rint isnan isinf isfinite printf memcpy memset \
    fabsf sqrtf expf logf powf sinf cosf tanhf fmaxf fminf";
/// libcu++ has these, by the header that declares them.
const IN_LIBCUXX: [(&str, &str); 2] = [
    ("limits", "numeric_limits"),
    (
        "type_traits",
        "is_same is_same_v is_integral is_integral_v is_floating_point is_floating_point_v is_signed \
         is_signed_v is_unsigned is_unsigned_v is_pointer is_pointer_v enable_if enable_if_t conditional \
         conditional_t integral_constant bool_constant true_type false_type remove_cv remove_cv_t \
         remove_const remove_const_t remove_reference remove_reference_t decay decay_t make_unsigned \
         make_unsigned_t",
    ),
];

/// Whether nvcc has this macro whatever the source includes, and the prelude has it too.
pub fn always_defines(name: &str) -> bool {
    matches(INT_LIMITS, name) || macro_line(name).is_some()
}

/// The headers that define this macro themselves, among those that have a stand-in.
pub fn family_of(name: &str) -> &'static [&'static str] {
    if matches("FLT_* DBL_*", name) {
        &["float.h", "cfloat"]
    } else if name == "CUDA_VERSION" {
        &["cuda.h"]
    } else {
        &["stdint.h", "cstdint", "inttypes.h", "cuda.h"]
    }
}

/// `names` are the words of the compiled code and of its conditions.
pub fn write(names: &BTreeSet<&str>, unit: &Unit, outline: &Outline, given: &[&str]) -> String {
    let mut prelude = String::new();
    let wanted: Vec<_> = names
        .iter()
        .copied()
        .filter(|name| !given.contains(name))
        .collect();

    let is_numeric = |name: &&str| {
        let is_type = NUMERIC_TYPES.contains(&format!(" {name};")) && name.ends_with("_t");
        let is_limit = NUMERIC_TYPES.contains(&format!("#define {name} "));
        matches(INT_LIMITS, name)
            || ((is_type || is_limit) && !outline.declares(name) && !unit.is_macro(name))
    };
    if wanted.iter().any(is_numeric) {
        prelude += NUMERIC_TYPES;
    }
    for name in &wanted {
        let line = macro_line(name).or_else(|| type_line(name));
        if let Some(line) = line.filter(|_| !outline.declares(name)) {
            prelude += &format!("{line}\n");
        }
    }
    if prelude.contains("WarpfleetFloats") {
        prelude += SPECIAL_FLOATS;
    }
    prelude + &standard_namespace(unit, names)
}

fn macro_line(name: &str) -> Option<&'static str> {
    C_LIBRARY.lines().find(|line| {
        let rest = line
            .strip_prefix("#define ")
            .and_then(|rest| rest.strip_prefix(name));
        rest.is_some_and(|rest| rest.starts_with([' ', '(']))
    })
}

fn type_line(name: &str) -> Option<&'static str> {
    C_LIBRARY.lines().find(|line| {
        let rest = line
            .strip_suffix(';')
            .and_then(|rest| rest.strip_suffix(name));
        line.starts_with("typedef") && rest.is_some_and(|rest| rest.ends_with(' '))
    })
}

/// Fills `std` with the names that the code may look for there.
fn standard_namespace(unit: &Unit, names: &BTreeSet<&str>) -> String {
    let mut text = String::new();
    // A library for NVRTC may fill it too, and in another way.
    if !names.contains("std") || unit.has_libraries() {
        return text;
    }
    for name in names {
        let qualified = format!("std::{name}");
        if matches(SAME_IN_STD, name) {
            text += &format!("namespace std {{ using ::{name}; }}\n");
        } else if let Some((header, _)) = IN_LIBCUXX.iter().find(|(_, own)| matches(own, name))
            && unit.files.iter().any(|file| file.text.contains(&qualified))
        {
            text += &format!(
                "#include <cuda/std/{header}>\nnamespace std {{ using ::cuda::std::{name}; }}\n"
            );
        }
    }
    text
}
