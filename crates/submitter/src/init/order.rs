//! Tells whether a write in the host's code may run, or surely runs, before another place.

use tree_sitter::Node;

use super::declarations::{ancestors, contains};

fn is_loop(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "for_statement" | "while_statement" | "do_statement" | "for_range_loop"
    )
}

pub fn may_come_before(write: Node<'_>, place: Node<'_>) -> bool {
    let function = ancestors(write).find(|node| node.kind() == "function_definition");
    write.end_byte() <= place.start_byte()
        || function.is_some_and(|function| !contains(function, place))
        || ancestors(write).any(|node| is_loop(node) && contains(node, place))
}

pub fn surely_comes_before(write: Node<'_>, place: Node<'_>) -> bool {
    let mut own_ancestors = ancestors(write).take_while(|&node| !contains(node, place));
    let is_branch = |node: Node<'_>| {
        let is_macro_wrapper = node.kind() == "do_statement";
        let is_optional = matches!(
            node.kind(),
            "if_statement" | "case_statement" | "function_definition"
        );
        is_optional || (is_loop(node) && !is_macro_wrapper)
    };
    let is_in_other_branch = ancestors(write)
        .find(|&node| contains(node, place))
        .is_some_and(|common| common.kind() == "if_statement");
    write.end_byte() <= place.start_byte() && !is_in_other_branch && !own_ancestors.any(is_branch)
}
