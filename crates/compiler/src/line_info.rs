//! Takes the source lines out of PTX, so that one compilation gives both a listing and the module that is timed.

/// The result stays the same when a comment moves the source's lines, and so does its hash.
pub(crate) fn without_line_info(listing: &str) -> String {
    let mut ptx = String::with_capacity(listing.len());
    let mut is_in_section = false;
    for line in listing.split_inclusive('\n') {
        let mut words = line.split_whitespace();
        let first = words.next().unwrap_or_default();
        is_in_section |= first == ".section" && words.next().is_some_and(is_debug_section);
        let is_label = first.ends_with(':') && is_debug_label(first);
        if !is_in_section && !is_label && !matches!(first, ".loc" | ".file") {
            ptx += line;
        }
        is_in_section &= !line.contains('}');
    }
    ptx
}

fn is_debug_section(name: &str) -> bool {
    name.starts_with(".debug_")
}

fn is_debug_label(label: &str) -> bool {
    ["$L__tmp", "$L__func_begin", "$L__func_end"]
        .iter()
        .any(|prefix| label.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_is_left() {
        let listing = "{\n\t.local .b8 depot[8];\n\t.loc\t1 4 0\n$L__func_begin0:\n$L__BB0_1:\n\tret;\n}\n\
                       \t.file\t1 \"k.cu\"\n\t.section\t.debug_str\n\t{\n$L__info_string0:\n.b8 95,0\n\t}\n\
                       \t.section\t.debug_macinfo\t{\t}\n.global .b8 after;\n";
        assert_eq!(
            without_line_info(listing),
            "{\n\t.local .b8 depot[8];\n$L__BB0_1:\n\tret;\n}\n.global .b8 after;\n"
        );
    }
}
