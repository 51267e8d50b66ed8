//! Parses CUDA with tree-sitter, and reads the parts of its trees that both of their users need.

use tree_sitter::{Node, Parser, Tree};

use super::tokens::closing_bracket;

/// These words may stand almost anywhere in a declaration, and the grammar knows only their usual places.
const ANNOTATIONS: [&str; 16] = [
    "__global__",
    "__device__",
    "__host__",
    "__constant__",
    "__shared__",
    "__managed__",
    "__forceinline__",
    "__noinline__",
    "__inline__",
    "__inline",
    "__inline_hint__",
    "__grid_constant__",
    "__restrict__",
    "__restrict",
    "__extension__",
    "__stdcall",
];
const ANNOTATIONS_WITH_ARGUMENTS: [&str; 9] = [
    "__launch_bounds__",
    "__cluster_dims__",
    "__block_size__",
    "__maxnreg__",
    "__align__",
    "__builtin_align__",
    "alignas",
    "__attribute__",
    "__declspec",
];

pub fn is_annotation(word: &str) -> bool {
    ANNOTATIONS.contains(&word) || ANNOTATIONS_WITH_ARGUMENTS.contains(&word)
}

/// Counts the tokens of the annotation with which `texts` start, such as `__launch_bounds__(256)`.
pub fn annotation_length(texts: &[&str]) -> Option<usize> {
    let (first, rest) = texts.split_first()?;
    if ANNOTATIONS_WITH_ARGUMENTS.contains(first) {
        return Some(closing_bracket(rest.iter().copied())? + 2);
    }
    ANNOTATIONS.contains(first).then_some(1)
}

/// What does not parse becomes an error node in the tree.
pub fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_cuda::LANGUAGE.into())
        .expect("the grammar is one for this version of tree-sitter");
    parser
        .parse(text, None)
        .expect("the parser has a language, and is never cancelled")
}

pub fn text_of<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

/// Leaves out keywords and punctuation.
pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Lists the node and all below it, in the order of the text.
pub fn descendants(node: Node<'_>) -> Vec<Node<'_>> {
    let mut found = Vec::new();
    let mut unvisited = vec![node];
    while let Some(next) = unvisited.pop() {
        found.push(next);
        unvisited.extend(children(next).into_iter().rev());
    }
    found
}

/// The part of a declaration that names one thing, such as `*rows[4] = {}`.
#[derive(Default)]
pub struct Declarator<'tree> {
    /// The name without its qualifiers and template arguments. A parameter may have none.
    pub name: Option<Node<'tree>>,
    /// The classes and namespaces before the name.
    pub qualifiers: Vec<Node<'tree>>,
    pub template_arguments: Option<Node<'tree>>,
    /// The list of parameters, if a function is declared.
    pub parameters: Option<Node<'tree>>,
    /// The number of stars and ampersands.
    pub indirections: usize,
    /// The length of each dimension of an array, if it is given.
    pub lengths: Vec<Option<Node<'tree>>>,
    /// The initial value, or the arguments of a constructor.
    pub value: Option<Node<'tree>>,
}

impl<'tree> Declarator<'tree> {
    /// Reads each declarator of a declaration, a definition or a `typedef`.
    pub fn all_of(declaration: Node<'tree>) -> Vec<Self> {
        declaration
            .children_by_field_name("declarator", &mut declaration.walk())
            .map(Self::read)
            .collect()
    }

    /// It also reads the name of a type or of a called function.
    pub fn read(outermost: Node<'tree>) -> Self {
        let mut declarator = Self::default();
        let mut next = Some(outermost);
        while let Some(node) = next {
            next = node.child_by_field_name("declarator");
            match node.kind().trim_start_matches("abstract_") {
                "init_declarator" => declarator.value = node.child_by_field_name("value"),
                "function_declarator" => {
                    declarator.parameters = node.child_by_field_name("parameters");
                }
                "array_declarator" => declarator.lengths.push(node.child_by_field_name("size")),
                "pointer_declarator" | "reference_declarator" => {
                    // In `void (*f)(int)`, the parameters are not those of a function `f`.
                    declarator.parameters = None;
                    declarator.indirections += 1;
                    if node.kind() == "reference_declarator" {
                        next = node.named_child(0);
                    }
                }
                "parenthesized_declarator" | "attributed_declarator" | "variadic_declarator" => {
                    next = node.named_child(0);
                }
                "qualified_identifier" => {
                    declarator
                        .qualifiers
                        .extend(node.child_by_field_name("scope"));
                    next = node.child_by_field_name("name");
                }
                "template_function" | "template_type" | "template_method" => {
                    declarator.template_arguments = node.child_by_field_name("arguments");
                    next = node.child_by_field_name("name");
                }
                "operator_cast" => {
                    declarator.name = Some(node);
                    declarator.parameters = next.take();
                }
                _ => {
                    declarator.name = Some(node);
                    next = None;
                }
            }
        }
        declarator
    }

    /// It is empty if there is no name.
    pub fn name_in<'a>(&self, text: &'a str) -> &'a str {
        self.name.map_or("", |name| text_of(name, text))
    }
}
