//! Gives a mangled kernel or variable the name that it has in C++.

use cpp_demangle::{DemangleOptions, Symbol};

const MAX_MANGLED_BYTES: usize = 2000;

/// Gives `scale<float>` for `_Z5scaleIfEvPT_i`. A name that cannot be demangled stays as it is.
pub fn cpp_name(entry: &str) -> String {
    demangle(entry).unwrap_or_else(|| entry.into())
}

fn demangle(entry: &str) -> Option<String> {
    if !entry.starts_with("_Z") || entry.len() >= MAX_MANGLED_BYTES {
        return None;
    }
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types();
    Symbol::new(entry).ok()?.demangle(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mangled_kernels_go_by_their_cpp_names() {
        assert_eq!(cpp_name("_Z5scaleIfLi4EEvPT_i"), "scale<float, 4>");
        assert_eq!(cpp_name("_ZN2ns4copyEPf"), "ns::copy");
        assert_eq!(cpp_name("plain"), "plain");
        assert_eq!(cpp_name("_Zbroken"), "_Zbroken");
    }
}
