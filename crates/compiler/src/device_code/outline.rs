//! Lists what the files declare, and whether each declaration is the host's or the device's.

use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::Node;

use super::pieces::{Pieces, Visibility};
use super::unit::{Include, Place, Target, Unit, words_of};
use crate::source::{Declarator, SourceFile, children, descendants, parse, text_of};

const DEVICE_MARKS: [&str; 5] = [
    "__global__",
    "__device__",
    "__constant__",
    "__shared__",
    "__managed__",
];
/// Classes within classes are read no deeper than this.
const MAX_NESTING: usize = 32;

#[derive(Default)]
pub struct Outline {
    /// They are in the order of each file, and a class comes before its members.
    pub items: Vec<Item>,
    pub namespaces: BTreeSet<String>,
    pub fragment_includes: Vec<FragmentInclude>,
}

/// An `#include` of a file that is a [`Kind::Fragment`].
pub struct FragmentInclude {
    pub place: Place,
    /// The number of the included file.
    pub fragment: usize,
    /// The position of the innermost item around the directive.
    pub enclosing_item: Option<usize>,
}

/// A declaration in a namespace, or the host's part of a class.
pub struct Item {
    pub file: usize,
    /// Its bytes in the file.
    pub range: Range<usize>,
    pub kind: Kind,
    /// The names that it declares, without their qualifiers.
    pub names: Vec<String>,
    /// Code may use it without naming it: it is an operator, a constructor, a virtual function or the like.
    pub is_implicit: bool,
    pub is_specialisation: bool,
    /// The classes and namespaces before its name.
    pub qualifiers: Vec<String>,
    /// Where its body starts, or else where it ends.
    pub head_end: usize,
    /// The `const` of a constant that could as well be `constexpr`.
    pub const_keyword: Option<Range<usize>>,
    /// The position of the item that it is a part of.
    pub parent: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Kernel,
    DeviceFunction,
    HostFunction(HostFunction),
    DeviceVariable,
    Constant,
    HostVariable,
    /// A class, an enum, or an alias of a type, a name or a namespace.
    Type,
    UsingNamespace,
    StaticAssertion,
    /// It instantiates a template explicitly.
    Instantiation {
        is_kernel: bool,
    },
    /// It does not parse, or a macro makes it. It is vital if it may hold an overload or a specialisation for
    /// the device, whose loss the compiler would not notice.
    Unclear {
        is_vital: bool,
    },
    /// It is unclear too, but it has a function's body, and nothing in it is for the device.
    UnclearHostFunction,
    /// It is a whole file that is included inside a declaration, and so holds statements, members or values.
    Fragment,
}

#[derive(Clone, Copy, PartialEq)]
pub struct HostFunction {
    /// `__device__` can be inserted here.
    pub specifiers_at: usize,
    pub is_constexpr: bool,
    pub is_virtual: bool,
    pub is_constructor: bool,
}

impl Outline {
    pub fn of(unit: &Unit) -> Self {
        let mut fragments = BTreeSet::new();
        // What a fragment includes is a fragment too, so each round may find more of them.
        loop {
            let mut outline = Self::with_fragments(unit, &fragments);
            let mut includes = Vec::new();
            for include in &unit.includes {
                if let Target::File(file) = include.target
                    && file != 0
                    && !unit.is_library(file)
                {
                    includes.push(FragmentInclude {
                        place: include.place,
                        fragment: file,
                        enclosing_item: outline.item_around(unit, include),
                    });
                }
            }

            let known = fragments.len();
            let enclosed = includes
                .iter()
                .filter(|include| include.enclosing_item.is_some());
            fragments.extend(enclosed.map(|include| include.fragment));
            if fragments.len() == known {
                includes.retain(|include| fragments.contains(&include.fragment));
                outline.fragment_includes = includes;
                return outline;
            }
        }
    }

    fn with_fragments(unit: &Unit, fragments: &BTreeSet<usize>) -> Self {
        let mut outline = Self::default();
        for file in unit.own_files() {
            if fragments.contains(&file) {
                let range = 0..unit.files[file].text.len();
                outline.items.push(Item::new(file, range, Kind::Fragment));
                continue;
            }
            let pieces = Pieces::of(&unit.files[file], unit);
            let namespaces = unit.with_expansions(pieces.namespaces.iter().copied());
            outline
                .namespaces
                .extend(namespaces.into_iter().map(String::from));
            for range in &pieces.ranges {
                let mut reader = PieceReader::new(unit, file, &pieces, range, &mut outline.items);
                reader.read(range.clone());
                let namespaces = namespaces_of_macro(unit, file, range);
                outline
                    .namespaces
                    .extend(namespaces.into_iter().map(String::from));
            }
        }
        outline
    }

    /// Finds the innermost item that has the directive in its brackets, or as its value.
    fn item_around(&self, unit: &Unit, include: &Include) -> Option<usize> {
        let file = &unit.files[include.place.file];
        let offset = file.directives[include.place.directive].range.start;
        let token_at = |offset| file.tokens.partition_point(|token| token.start < offset);
        self.items.iter().rposition(|item| {
            if item.file != include.place.file || !item.range.contains(&offset) {
                return false;
            }
            let before = &file.tokens[token_at(item.range.start)..token_at(offset)];
            let texts = || before.iter().map(|token| token.text(&file.text));
            let opened = texts()
                .filter(|&text| matches!(text, "(" | "[" | "{"))
                .count();
            let closed = texts()
                .filter(|&text| matches!(text, ")" | "]" | "}"))
                .count();
            item.kind == Kind::Fragment || opened > closed || texts().next_back() == Some("=")
        })
    }

    pub fn declares(&self, name: &str) -> bool {
        self.items.iter().any(|item| item.declares(name))
    }
}

/// If these tokens start with a macro that opens a namespace, any word that they expand to may be its name.
fn namespaces_of_macro<'a>(
    unit: &'a Unit,
    file: usize,
    tokens: &Range<usize>,
) -> BTreeSet<&'a str> {
    let file = &unit.files[file];
    let words = || words_of(&file.tokens[tokens.clone()], &file.text);
    let first_macro = words().next().filter(|word| unit.is_macro(word));
    if unit.with_expansions(first_macro).contains("namespace") {
        unit.with_expansions(words())
    } else {
        BTreeSet::new()
    }
}

impl Item {
    fn new(file: usize, range: Range<usize>, kind: Kind) -> Self {
        Self {
            file,
            head_end: range.end,
            range,
            kind,
            names: Vec::new(),
            is_implicit: false,
            is_specialisation: false,
            qualifiers: Vec::new(),
            const_keyword: None,
            parent: None,
        }
    }

    pub fn declares(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }
}

struct PieceReader<'a> {
    unit: &'a Unit,
    file_number: usize,
    file: &'a SourceFile,
    pieces: &'a Pieces<'a>,
    /// What the parser sees of the piece, and where in the file that starts.
    text: &'a str,
    offset: usize,
    items: &'a mut Vec<Item>,
}

impl<'a> PieceReader<'a> {
    fn new(
        unit: &'a Unit,
        file_number: usize,
        pieces: &'a Pieces<'a>,
        tokens: &Range<usize>,
        items: &'a mut Vec<Item>,
    ) -> Self {
        let file = &unit.files[file_number];
        let offset = file.tokens[tokens.start].start;
        Self {
            unit,
            file_number,
            file,
            pieces,
            text: &pieces.skeleton[offset..file.tokens[tokens.end - 1].end],
            offset,
            items,
        }
    }

    fn read(&mut self, tokens: Range<usize>) {
        let tree = parse(self.text);
        let first_item = self.items.len();
        let has_alternative =
            self.pieces.visibility[tokens.clone()].contains(&Visibility::Alternative);
        let is_clear = !tree.root_node().has_error()
            && children(tree.root_node())
                .into_iter()
                .all(|node| self.add_declaration(node).is_some());
        // The other branch of an `#if` may declare anything. Inside one function's body, it does no harm.
        if !is_clear || (has_alternative && !self.is_alternative_in_body(first_item, &tokens)) {
            self.items.truncate(first_item);
            self.add_unclear(tokens);
        }
    }

    fn is_alternative_in_body(&self, first_item: usize, tokens: &Range<usize>) -> bool {
        let mut alternatives = tokens
            .clone()
            .filter(|&index| self.pieces.visibility[index] == Visibility::Alternative);
        alternatives.all(|index| {
            let start = self.file.tokens[index].start;
            let mut items = self.items[first_item..].iter();
            items.any(|item| (item.head_end..item.range.end).contains(&start))
        })
    }

    fn add_unclear(&mut self, tokens: Range<usize>) {
        let range = self.offset..self.offset + self.text.len();
        let words = self.words_in(range.clone());
        let has_any = |wanted: &[&str]| wanted.iter().any(|word| words.contains(word));
        let may_declare_type = has_any(&["struct", "class", "union", "enum", "constexpr"]);
        let is_vital = has_any(&DEVICE_MARKS) || (may_declare_type && words.contains("template"));

        let shown = self.pieces.shown(tokens);
        let last_texts = shown.iter().rev().map(|&index| self.pieces.texts[index]);
        let has_body = last_texts.take(3).eq(["}", "{", ")"]);
        let kind = if has_body && !is_vital && !may_declare_type {
            Kind::UnclearHostFunction
        } else {
            Kind::Unclear { is_vital }
        };
        self.items.push(self.new_item(range, kind));
    }

    fn new_item(&self, range: Range<usize>, kind: Kind) -> Item {
        Item::new(self.file_number, range, kind)
    }

    /// The node's bytes in the file, with the annotations before it and the semicolon after it.
    fn range_of(&self, node: Node<'_>) -> Range<usize> {
        let tokens = &self.file.tokens;
        let mut first = self.token_at(self.offset + node.start_byte());
        while first > 0 && self.pieces.visibility[first - 1] == Visibility::Annotation {
            first -= 1;
        }
        let semicolon = node.next_sibling().filter(|next| next.kind() == ";");
        tokens[first].start..self.offset + semicolon.unwrap_or(node).end_byte()
    }

    fn token_at(&self, offset: usize) -> usize {
        self.file
            .tokens
            .partition_point(|token| token.start < offset)
    }

    /// The words outside bodies, and all that the macros among them may expand to.
    fn words_in(&self, range: Range<usize>) -> BTreeSet<&'a str> {
        let tokens = (self.token_at(range.start)..self.token_at(range.end)).filter(|&index| {
            let visibility = self.pieces.visibility[index];
            !matches!(visibility, Visibility::InBody | Visibility::Disabled)
        });
        let pieces = self.pieces;
        self.unit
            .with_expansions(tokens.map(|index| pieces.texts[index]))
    }

    /// Returns `None` if the declaration is unclear.
    fn add_declaration(&mut self, outer: Node<'_>) -> Option<()> {
        let node = unwrap(outer);
        let mut item = self.new_item(self.range_of(outer), Kind::Type);
        match node.kind() {
            "static_assert_declaration" => item.kind = Kind::StaticAssertion,
            "template_instantiation" => {
                let is_kernel = self.words_in(item.range.clone()).contains("__global__");
                item.kind = Kind::Instantiation { is_kernel };
            }
            "using_declaration" => {
                let used = Declarator::read(*children(node).last()?);
                self.add_name(&mut item, &used);
                item.qualifiers.clear();
                if node.child(1)?.kind() == "namespace" {
                    let outermost = used.qualifiers.first().copied().or(used.name)?;
                    let outermost = text_of(outermost, self.text);
                    // NVRTC has `std`, but none of the namespaces in it.
                    let name = if outermost == "std" {
                        used.name_in(self.text)
                    } else {
                        outermost
                    };
                    item.names = vec![name.into()];
                    item.kind = Kind::UsingNamespace;
                }
            }
            "alias_declaration" | "namespace_alias_definition" | "concept_definition" => {
                self.add_name(
                    &mut item,
                    &Declarator::read(node.child_by_field_name("name")?),
                );
            }
            "function_definition" | "declaration" | "type_definition" => {
                return self.add_with_declarators(item, node);
            }
            _ if is_type_specifier(node) => return self.add_type(item, node, 0).map(drop),
            _ => return None,
        }
        self.items.push(item);
        Some(())
    }

    fn add_with_declarators(&mut self, mut item: Item, node: Node<'_>) -> Option<()> {
        let declarators = Declarator::all_of(node);
        let is_typedef = node.kind() == "type_definition";
        if !is_typedef && declarators.first()?.parameters.is_some() {
            let function = self.read_function(item, node, &declarators)?;
            self.items.push(function);
            return Some(());
        }
        if node.kind() == "function_definition" {
            return None;
        }

        for declarator in &declarators {
            self.add_name(&mut item, declarator);
        }
        if item.names.iter().any(|name| self.unit.is_macro(name)) {
            return None;
        }
        let defined_type = node
            .child_by_field_name("type")
            .filter(|own| is_type_specifier(*own) && own.child_by_field_name("body").is_some());
        if !is_typedef {
            let specifiers_end = match defined_type {
                Some(defined) => defined.start_byte(),
                None => declarators.first()?.name?.start_byte(),
            };
            item.kind = self.kind_of_variable(item.range.start..self.offset + specifiers_end);
        }
        if item.kind == Kind::Constant {
            item.const_keyword = self.const_of_float(node, &declarators);
        }
        let Some(defined_type) = defined_type else {
            self.items.push(item);
            return Some(());
        };

        // In `struct Point {...} origin;`, the type may be the device's although the variable is the host's.
        let mut variables = None;
        if item.kind == Kind::HostVariable {
            let range = self.offset + defined_type.end_byte()..item.range.end - 1;
            variables = Some(self.new_item(range, Kind::HostVariable));
            item.kind = Kind::Type;
        }
        let parent = Some(self.add_type(item, defined_type, 0)?);
        self.items.extend(variables.map(|variables| Item {
            parent,
            ..variables
        }));
        Some(())
    }

    /// nvcc folds `const float b = 1 / a` where `a` is such a constant too. NVRTC does so only for `constexpr`.
    fn const_of_float(
        &self,
        node: Node<'_>,
        declarators: &[Declarator<'_>],
    ) -> Option<Range<usize>> {
        let type_name = text_of(node.child_by_field_name("type")?, self.text);
        let is_plain = |declarator: &Declarator<'_>| {
            declarator.indirections == 0
                && declarator.lengths.is_empty()
                && declarator.value.is_some()
        };
        let parts = children(node);
        let keyword = |word| parts.iter().find(|&&part| text_of(part, self.text) == word);
        if type_name == "int" || keyword("constexpr").is_some() || !declarators.iter().all(is_plain)
        {
            return None;
        }
        let range = keyword("const")?.byte_range();
        Some(self.offset + range.start..self.offset + range.end)
    }

    fn kind_of_variable(&self, specifiers: Range<usize>) -> Kind {
        let words = self.words_in(specifiers);
        if DEVICE_MARKS.iter().any(|mark| words.contains(mark)) {
            Kind::DeviceVariable
        } else if words.contains("const") || words.contains("constexpr") {
            Kind::Constant
        } else {
            Kind::HostVariable
        }
    }

    fn add_name(&self, item: &mut Item, declarator: &Declarator<'_>) {
        item.names
            .extend(declarator.name.map(|name| text_of(name, self.text).into()));
        item.is_specialisation |= declarator.template_arguments.is_some();
        item.is_implicit |= declarator.name.is_some_and(|name| {
            matches!(
                name.kind(),
                "operator_name" | "operator_cast" | "destructor_name"
            )
        });
        for &qualifier in &declarator.qualifiers {
            let name = Declarator::read(qualifier).name_in(self.text);
            item.qualifiers.push(name.into());
        }
    }

    fn read_function(
        &self,
        mut item: Item,
        node: Node<'_>,
        declarators: &[Declarator<'_>],
    ) -> Option<Item> {
        for declarator in declarators {
            self.add_name(&mut item, declarator);
        }
        if item.names.iter().any(|name| self.unit.is_macro(name)) {
            return None;
        }
        let parts = children(node);
        let body = parts.iter().find(|part| {
            matches!(
                part.kind(),
                "field_initializer_list" | "compound_statement" | "try_statement"
            )
        });
        if let Some(body) = body {
            item.head_end = self.offset + body.start_byte();
        }

        let words = self.words_in(item.range.start..item.head_end);
        item.kind = if words.contains("__global__") {
            Kind::Kernel
        } else if DEVICE_MARKS.iter().any(|mark| words.contains(mark)) {
            Kind::DeviceFunction
        } else {
            let first_specifier = node
                .children(&mut node.walk())
                .find(|part| part.kind() != "attribute_declaration")?;
            let function = HostFunction {
                specifiers_at: self.offset + first_specifier.start_byte(),
                is_constexpr: words.contains("constexpr") || words.contains("consteval"),
                is_virtual: words.contains("virtual") || words.contains("override"),
                is_constructor: node.child_by_field_name("type").is_none() && !item.is_implicit,
            };
            item.is_implicit |= function.is_virtual || function.is_constructor;
            Kind::HostFunction(function)
        };
        Some(item)
    }

    /// Adds a class or an enum, and the host's functions in it. Returns the position of its item.
    fn add_type(&mut self, mut item: Item, specifier: Node<'_>, depth: usize) -> Option<usize> {
        if let Some(name) = specifier.child_by_field_name("name") {
            self.add_name(&mut item, &Declarator::read(name));
        }
        let body = specifier.child_by_field_name("body");
        if let Some(body) = body {
            item.head_end = self.offset + body.start_byte();
            for enumerator in children(body) {
                if enumerator.kind() == "enumerator" {
                    let name = enumerator.child_by_field_name("name")?;
                    item.names.push(text_of(name, self.text).into());
                }
            }
        }
        let position = self.items.len();
        self.items.push(item);
        if let Some(body) = body {
            self.add_host_members(body, position, depth);
        }
        Some(position)
    }

    fn add_host_members(&mut self, body: Node<'_>, parent: usize, depth: usize) {
        for outer in children(body) {
            let member = unwrap(outer);
            let inner_class = member.child_by_field_name("type").unwrap_or(member);
            if is_type_specifier(inner_class)
                && depth < MAX_NESTING
                && let Some(inner_body) = inner_class.child_by_field_name("body")
            {
                self.add_host_members(inner_body, parent, depth + 1);
                continue;
            }

            // The compiler decides for itself on which side a defaulted or deleted function is.
            let is_generated = descendants(member).iter().any(|part| {
                matches!(
                    part.kind(),
                    "default_method_clause" | "delete_method_clause"
                )
            });
            let declarators = Declarator::all_of(member);
            let is_function = member.kind() != "type_definition"
                && declarators
                    .first()
                    .is_some_and(|first| first.parameters.is_some());
            if is_function && !is_generated {
                let mut item = self.new_item(self.range_of(outer), Kind::Type);
                item.parent = Some(parent);
                let function = self.read_function(item, member, &declarators);
                self.items
                    .extend(function.filter(|item| matches!(item.kind, Kind::HostFunction(_))));
            }
        }
    }
}

/// Gives the declaration inside `template <...>`, `extern "C"` and `friend`.
fn unwrap(mut node: Node<'_>) -> Node<'_> {
    while matches!(
        node.kind(),
        "template_declaration" | "linkage_specification" | "friend_declaration"
    ) && let Some(&inner) = children(node).last()
    {
        node = inner;
    }
    node
}

fn is_type_specifier(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "struct_specifier" | "class_specifier" | "union_specifier" | "enum_specifier"
    )
}
