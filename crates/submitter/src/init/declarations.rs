//! Finds the kernels, types, variables and calls in the syntax tree of a preprocessed source.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::{Node, Tree};
use warpfleet_compiler::source::{Declarator, children, descendants, text_of};

use super::host_code::HostCode;
use super::kernel::{Declaration, Kernel};
use super::preprocess::{ANNOTATION_ARRAY, Preprocessed};

/// Aliases of aliases are followed no deeper than this.
const MAX_DEPTH: usize = 8;

/// Names are indexed without their scopes.
#[derive(Default)]
pub struct Source<'a> {
    pub text: &'a str,
    preprocessed: Option<&'a Preprocessed>,
    /// The definitions of the kernels. Those of the source itself come before those of its headers.
    pub kernels: Vec<Node<'a>>,
    pub functions: HashMap<&'a str, Node<'a>>,
    pub calls: HashMap<&'a str, Vec<Node<'a>>>,
    pub variables: HashMap<&'a str, Vec<Variable<'a>>>,
    pub writes: HashMap<&'a str, Vec<Write<'a>>>,
    struct_bodies: HashMap<&'a str, Node<'a>>,
    /// What each `typedef` and `using` stands for.
    aliases: HashMap<&'a str, Declaration>,
}

pub struct Variable<'a> {
    /// A declaration, a parameter or an enumerator.
    pub declaration: Node<'a>,
    pub declarator: Declarator<'a>,
    /// The block, the function or the template in which it is seen. A global variable has none.
    pub scope: Option<Node<'a>>,
}

/// An expression that changes a variable, or one field of it.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub at: Node<'a>,
    pub field: Option<&'a str>,
    pub change: Change<'a>,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Assigned(Node<'a>),
    /// `cudaMalloc` gives it so many bytes.
    Allocated(Node<'a>),
    Unknown,
}

impl<'a> Source<'a> {
    pub fn new(preprocessed: &'a Preprocessed, tree: &'a Tree) -> Self {
        let mut source = Self {
            text: &preprocessed.text,
            preprocessed: Some(preprocessed),
            ..Self::default()
        };
        for node in descendants(tree.root_node()) {
            source.index(node);
        }
        source.kernels.sort_by_key(|kernel| {
            let mut own_parts = preprocessed.own_parts.iter();
            !own_parts.any(|part| part.contains(&kernel.start_byte()))
        });
        source
    }

    pub fn text_of(&self, node: Node<'_>) -> &'a str {
        text_of(node, self.text)
    }

    /// The name of a function's definition, or of the function that a call names.
    pub fn name_of(&self, node: Node<'a>) -> &'a str {
        name_part(node).map_or("", |name| name.name_in(self.text))
    }

    fn index(&mut self, node: Node<'a>) -> Option<()> {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "function_definition" => {
                self.functions.entry(self.name_of(node)).or_insert(node);
                let is_kernel = self.annotation(self.head_of(node), "__global__").is_some();
                if is_kernel && name_part(node)?.template_arguments.is_none() {
                    self.kernels.push(node);
                }
                for parameter in parameter_nodes(node) {
                    self.add_variables(parameter, Some(node));
                }
            }
            "template_declaration" => {
                for parameter in children(field("parameters")?) {
                    self.add_variables(parameter, Some(node));
                }
            }
            "declaration" => {
                let is_local = |parent: &Node<'_>| parent.kind().ends_with("_statement");
                self.add_variables(node, node.parent().filter(is_local));
            }
            "enumerator" => {
                let declarator = Declarator {
                    name: field("name"),
                    value: field("value"),
                    ..Declarator::default()
                };
                self.add_variable(node, declarator, None);
            }
            "struct_specifier" | "class_specifier" => {
                self.struct_bodies
                    .insert(self.text_of(field("name")?), field("body")?);
            }
            "type_definition" | "alias_declaration" => self.add_aliases(node)?,
            "call_expression" => self.add_call(node)?,
            "assignment_expression" if self.text_of(field("operator")?) == "=" => {
                self.add_write(node, field("left")?, Change::Assigned(field("right")?))?;
            }
            "assignment_expression" => self.add_write(node, field("left")?, Change::Unknown)?,
            "update_expression" => self.add_write(node, field("argument")?, Change::Unknown)?,
            "pointer_expression" if self.text_of(field("operator")?) == "&" => {
                let change = self
                    .allocated_bytes(node)
                    .map_or(Change::Unknown, Change::Allocated);
                self.add_write(node, field("argument")?, change)?;
            }
            "binary_expression" if self.text_of(node).contains("cin") => {
                self.add_write(node, field("right")?, Change::Unknown)?;
            }
            _ => {}
        }
        Some(())
    }

    fn add_call(&mut self, call: Node<'a>) -> Option<()> {
        let name = self.name_of(call);
        self.calls.entry(name).or_default().push(call);
        let parameters = parameter_nodes(*self.functions.get(name)?);
        for (parameter, argument) in parameters.into_iter().zip(argument_nodes(call)) {
            let text = self.text_of(parameter);
            if text.contains('&') && !text.contains("const") {
                self.add_write(argument, argument, Change::Unknown);
            }
        }
        Some(())
    }

    /// Lists the calls of a function, also through a pointer that is set to it.
    pub fn calls_of(&self, function: Node<'a>) -> Vec<Node<'a>> {
        let name = self.name_of(function);
        let is_function = |value| self.text_of(value).trim_start_matches('&') == name;
        let mut calls = Vec::new();
        for (&callee, own_calls) in &self.calls {
            let mut writes = self.writes.get(callee).into_iter().flatten();
            let mut variables = self.variables.get(callee).into_iter().flatten();
            if callee == name
                || writes.any(
                    |write| matches!(write.change, Change::Assigned(value) if is_function(value)),
                )
                || variables.any(|variable| variable.declarator.value.is_some_and(is_function))
            {
                calls.extend(own_calls);
            }
        }
        calls.sort_by_key(Node::start_byte);
        calls
    }

    fn add_variables(&mut self, declaration: Node<'a>, scope: Option<Node<'a>>) {
        for declarator in Declarator::all_of(declaration) {
            // `dim3 block(side, side);` parses as the declaration of a function.
            let value = declarator.value.or(declarator.parameters);
            self.add_variable(
                declaration,
                Declarator {
                    value,
                    ..declarator
                },
                scope,
            );
        }
    }

    fn add_variable(
        &mut self,
        declaration: Node<'a>,
        declarator: Declarator<'a>,
        scope: Option<Node<'a>>,
    ) {
        let variables = self
            .variables
            .entry(declarator.name_in(self.text))
            .or_default();
        variables.push(Variable {
            declaration,
            declarator,
            scope,
        });
    }

    fn add_aliases(&mut self, node: Node<'a>) -> Option<()> {
        let aliased = node.child_by_field_name("type")?;
        if let Some(name) = node.child_by_field_name("name") {
            let declarator = Declarator::all_of(aliased).pop().unwrap_or_default();
            self.aliases
                .insert(self.text_of(name), self.declaration(aliased, &declarator));
        }
        for declarator in Declarator::all_of(node) {
            let name = declarator.name_in(self.text);
            match aliased.child_by_field_name("body") {
                Some(body) if aliased.kind() != "enum_specifier" => {
                    _ = self.struct_bodies.insert(name, body)
                }
                _ => {
                    _ = self
                        .aliases
                        .insert(name, self.declaration(node, &declarator))
                }
            }
        }
        Some(())
    }

    fn add_write(&mut self, at: Node<'a>, target: Node<'a>, change: Change<'a>) -> Option<()> {
        let (variable, field) = match target.kind() {
            "field_expression" => {
                let field = self.text_of(target.child_by_field_name("field")?);
                (target.child_by_field_name("argument")?, Some(field))
            }
            _ => (target, None),
        };
        let writes = self.writes.entry(self.text_of(variable)).or_default();
        writes.push(Write { at, field, change });
        Some(())
    }

    /// Finds `bytes` in `cudaMalloc((void**)&pointer, bytes)`, from the `&pointer`.
    fn allocated_bytes(&self, address: Node<'a>) -> Option<Node<'a>> {
        let mut calls = ancestors(address)
            .take(6)
            .filter(|node| node.kind() == "call_expression");
        let allocation = calls.find(|&call| {
            matches!(
                self.name_of(call),
                "cudaMalloc" | "cudaMallocManaged" | "cudaMallocAsync"
            )
        })?;
        argument_nodes(allocation).get(1).copied()
    }

    fn head_of(&self, function: Node<'_>) -> Range<usize> {
        let body = function.child_by_field_name("body");
        function.start_byte()..body.map_or(function.end_byte(), |body| body.start_byte() + 1)
    }

    /// Gives the number of the first annotation of this name in these bytes.
    fn annotation(&self, bytes: Range<usize>, name: &str) -> Option<usize> {
        let annotations = &self.preprocessed?.annotations;
        let first = annotations.partition_point(|annotation| annotation.offset < bytes.start);
        (first..annotations.len())
            .take_while(|&number| annotations[number].offset < bytes.end)
            .find(|&number| annotations[number].name == name)
    }

    /// Gives the arguments of a kernel's `__launch_bounds__` or `__cluster_dims__`.
    pub fn annotation_arguments(&self, kernel: Node<'_>, name: &str) -> Option<Vec<Node<'a>>> {
        let number = self.annotation(self.head_of(kernel), name)?;
        let array = format!("{ANNOTATION_ARRAY}{number}");
        Some(children(
            self.variables
                .get(array.as_str())?
                .first()?
                .declarator
                .value?,
        ))
    }

    pub fn qualified_name(&self, kernel: Node<'a>) -> String {
        let namespaces = ancestors(kernel).filter(|node| node.kind() == "namespace_definition");
        let mut parts: Vec<_> = namespaces
            .filter_map(|node| node.child_by_field_name("name"))
            .collect();
        parts.reverse();
        if let Some(declarator) = name_part(kernel) {
            parts.extend(declarator.qualifiers.into_iter().chain(declarator.name));
        }
        let names: Vec<_> = parts.into_iter().map(|part| self.text_of(part)).collect();
        names.join("::")
    }

    pub fn kernel(&self, definition: Node<'a>) -> Kernel {
        let mut parameters = Vec::new();
        for node in parameter_nodes(definition) {
            let declarator = Declarator::all_of(node).pop().unwrap_or_default();
            let mut parameter = self.declaration(node, &declarator);
            // A parameter that is written as an array is a pointer.
            parameter.is_pointer |= parameter.array_length.take().is_some();
            if parameter.name.is_empty() {
                parameter.name = format!("argument_{}", parameters.len() + 1);
            }
            if parameter.is_pointer || parameter.type_name != "void" {
                parameters.push(parameter);
            }
        }

        let code = self.with_callees(definition);
        let mentions = |text: &str| {
            code.iter()
                .any(|&function| self.text_of(function).contains(text))
        };
        Kernel {
            name: self.qualified_name(definition),
            template_parameters: self.template_parameters(definition),
            parameters,
            has_guessed_types: false,
            has_two_dimensional_grid: mentions("blockIdx.y"),
            has_two_dimensional_blocks: mentions("threadIdx.y"),
            has_dynamic_shared: mentions("extern ") || self.uses_outer_dynamic_shared(&code),
            unset_constants: self.globals_in(&code, "__constant__"),
        }
    }

    fn with_callees(&self, kernel: Node<'a>) -> Vec<Node<'a>> {
        let mut functions = vec![kernel];
        let mut next = 0;
        while let Some(&function) = functions.get(next) {
            for node in descendants(function) {
                let callee = match node.kind() {
                    "call_expression" => self.functions.get(self.name_of(node)),
                    "type_identifier" => self.struct_bodies.get(self.text_of(node)),
                    _ => None,
                };
                functions.extend(callee.filter(|callee| !functions.contains(callee)));
            }
            next += 1;
        }
        functions
    }

    fn uses_outer_dynamic_shared(&self, code: &[Node<'a>]) -> bool {
        self.globals_in(code, "__shared__").iter().any(|name| {
            let mut variables = self.variables[name.as_str()].iter();
            variables.any(|variable| variable.declarator.lengths.contains(&None))
        })
    }

    /// Lists the global variables that the code mentions, that have this annotation, and that have no initial value.
    fn globals_in(&self, code: &[Node<'a>], annotation: &str) -> Vec<String> {
        let mut names = Vec::new();
        for node in code.iter().flat_map(|&function| descendants(function)) {
            if node.kind() == "identifier"
                && let Some(variable) = self.variable_at(node, self.text_of(node))
                && variable.scope.is_none()
                && variable.declarator.value.is_none()
                && self
                    .annotation(variable.declaration.byte_range(), annotation)
                    .is_some()
            {
                names.push(self.text_of(node).to_owned());
            }
        }
        names.sort();
        names.dedup();
        names
    }

    /// Finds the variable that a name means at this place.
    pub fn variable_at(&self, place: Node<'_>, name: &str) -> Option<&Variable<'a>> {
        let variables = self.variables.get(name)?;
        let local = variables.iter().rfind(|variable| {
            variable.declaration.start_byte() < place.start_byte()
                && variable.scope.is_some_and(|scope| contains(scope, place))
        });
        local.or_else(|| variables.iter().rfind(|variable| variable.scope.is_none()))
    }

    pub fn template_parameters(&self, function: Node<'a>) -> Vec<Declaration> {
        let mut parameters = Vec::new();
        for node in template_parameter_nodes(function) {
            let default = node.child_by_field_name("default_value");
            let default = default.or(node.child_by_field_name("default_type"));
            let mut parameter = match Declarator::all_of(node).pop() {
                Some(declarator) => self.declaration(node, &declarator),
                None => {
                    let name = children(node)
                        .into_iter()
                        .find(|&name| Some(name) != default);
                    Declaration::scalar(
                        name.map_or("", |name| self.text_of(name)).into(),
                        "typename",
                    )
                }
            };
            parameter.default = default.map(|default| self.text_of(default).into());
            parameters.push(parameter);
        }
        parameters
    }

    /// `node` has the type, and `declarator` is one of its declarators.
    pub fn declaration(&self, node: Node<'a>, declarator: &Declarator<'a>) -> Declaration {
        let type_node = node.child_by_field_name("type");
        let type_name = match type_node {
            Some(own) if own.kind() == "enum_specifier" => "int",
            Some(own) if own.kind() == "struct_specifier" => own
                .child_by_field_name("name")
                .map_or("", |name| self.text_of(name)),
            Some(own) => self.text_of(own),
            None => "int",
        };
        // An array's length is only asked for once all constants are known, which is why aliases have none.
        let has_length = node.kind() == "field_declaration";
        let lengths = declarator.lengths.iter().map(|&length| {
            let value = length
                .filter(|_| has_length)
                .and_then(|length| HostCode::new(self).number(length));
            value.map_or(1, |value| value.integer().max(1) as usize)
        });
        Declaration {
            name: declarator.name_in(self.text).into(),
            type_name: type_name.replace("std::", ""),
            is_pointer: declarator.indirections > 0,
            array_length: lengths.reduce(usize::saturating_mul),
            default: None,
        }
    }

    /// Replaces an alias by the type that it stands for.
    pub fn resolved(&self, declaration: &Declaration) -> Declaration {
        let mut resolved = declaration.clone();
        for _ in 0..MAX_DEPTH {
            let Some(alias) = self.aliases.get(resolved.type_name.as_str()) else {
                break;
            };
            resolved.type_name.clone_from(&alias.type_name);
            resolved.is_pointer |= alias.is_pointer;
        }
        resolved
    }

    pub fn resolved_name(&self, type_name: &str) -> String {
        self.resolved(&Declaration::scalar(String::new(), type_name))
            .type_name
    }

    /// Returns `None` unless a struct of this name is found, and has fields.
    pub fn fields_of(&self, name: &str) -> Option<Vec<Declaration>> {
        let mut fields = Vec::new();
        for member in children(*self.struct_bodies.get(name.rsplit("::").next()?)?) {
            if member.kind() == "field_declaration" && !self.text_of(member).contains("static ") {
                let declarators = Declarator::all_of(member);
                let variables = declarators
                    .iter()
                    .filter(|declarator| declarator.parameters.is_none());
                fields.extend(variables.map(|declarator| self.declaration(member, declarator)));
            }
        }
        (!fields.is_empty()).then_some(fields)
    }
}

/// Reads the name of a function's definition, or of the function that a call names.
pub fn name_part(node: Node<'_>) -> Option<Declarator<'_>> {
    let part = node.child_by_field_name("declarator");
    Some(Declarator::read(
        part.or(node.child_by_field_name("function"))?,
    ))
}

pub fn parameter_nodes(function: Node<'_>) -> Vec<Node<'_>> {
    let list = name_part(function).and_then(|declarator| declarator.parameters);
    list.map(children).unwrap_or_default()
}

pub fn template_parameter_nodes(function: Node<'_>) -> Vec<Node<'_>> {
    let template = function
        .parent()
        .filter(|parent| parent.kind() == "template_declaration");
    let list = template.and_then(|template| template.child_by_field_name("parameters"));
    list.map(children).unwrap_or_default()
}

pub fn argument_nodes(call: Node<'_>) -> Vec<Node<'_>> {
    call.child_by_field_name("arguments")
        .map(children)
        .unwrap_or_default()
}

pub fn template_argument_nodes(call: Node<'_>) -> Vec<Node<'_>> {
    let list = name_part(call).and_then(|declarator| declarator.template_arguments);
    list.map(children).unwrap_or_default()
}

pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

pub fn contains(outer: Node<'_>, inner: Node<'_>) -> bool {
    outer.start_byte() <= inner.start_byte() && inner.end_byte() <= outer.end_byte()
}
