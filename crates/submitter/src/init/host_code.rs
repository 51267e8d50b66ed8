//! Follows an expression of the host's back through variables and callers, and gives it as a formula.
//!
//! A variable that is set to a number becomes an axis. So does one whose value cannot be known, as a guess.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;
use warpfleet_compiler::source::{Declarator, children, descendants};
use warpfleet_matrix::is_free_name;

use super::declarations::{
    Change, Source, Variable, Write, ancestors, argument_nodes, contains, parameter_nodes,
    template_argument_nodes, template_parameter_nodes,
};
use super::formula::{Formula, Number, parse_number};
use super::kernel::is_named_like;
use super::order::{may_come_before, surely_comes_before};
use super::types::{size_of, value_type};

const MAX_DEPTH: usize = 100;
const MAX_STEPS: usize = 20_000;
const DIMENSIONS: [&str; 3] = ["x", "y", "z"];
const UNKNOWN_VALUE: &str = "the program sets it in a way that cannot be followed";
const CHANGED_VALUE: &str = "the program may change it before the launch";
const UNKNOWN_ELEMENT: &str = "it is not known which of its elements the program takes";
const SEVERAL_CALLERS: &str = "the callers give it different values, and this is the first";
const OVERLOADED: &str = "several functions have this name, and the program may call another";

/// What is asked of an expression.
#[derive(Clone, Copy, Default)]
pub struct Question<'q> {
    pub field: Option<&'q str>,
    /// The bytes that a pointer was allocated with, and not its value.
    pub is_for_bytes: bool,
}

pub struct HostCode<'s, 'a> {
    source: &'s Source<'a>,
    /// The values for unknown sizes, and for unknown numbers of threads.
    pub guessed_size: i64,
    pub guessed_threads: i64,
    /// The kernel's template arguments, for its annotations.
    pub bindings: HashMap<String, Formula>,
    /// The calls whose functions' bodies are being read.
    open_calls: Vec<Node<'a>>,
    axes: HashMap<String, i64>,
    /// The names that several functions with different bodies have. They are listed when first needed.
    overloaded_names: Option<HashSet<&'a str>>,
    depth: usize,
    steps: usize,
}

impl<'s, 'a> HostCode<'s, 'a> {
    pub fn new(source: &'s Source<'a>) -> Self {
        Self {
            source,
            guessed_size: 1,
            guessed_threads: 1,
            bindings: HashMap::new(),
            open_calls: Vec::new(),
            axes: HashMap::new(),
            overloaded_names: None,
            depth: 0,
            steps: 0,
        }
    }

    pub fn constant(&mut self, name: &str) -> Option<Formula> {
        self.number(self.source.variables.get(name)?.first()?.declarator.value?)
    }

    pub fn number(&mut self, node: Node<'a>) -> Option<Formula> {
        self.answer(node, Question::default())
    }

    /// Reads a `dim3` or a number, without the dimensions of 1 at its end.
    pub fn shape(&mut self, node: Node<'a>) -> Option<Vec<Formula>> {
        let mut shape = Vec::new();
        for dimension in DIMENSIONS {
            let question = Question {
                field: Some(dimension),
                is_for_bytes: false,
            };
            shape.push(self.answer(node, question)?.to_integer());
        }
        while shape.len() > 1
            && shape
                .last()
                .is_some_and(|last| last.is_constant && last.integer() == 1)
        {
            shape.pop();
        }
        Some(shape)
    }

    pub fn answer(&mut self, node: Node<'a>, question: Question<'_>) -> Option<Formula> {
        self.steps += 1;
        if self.depth >= MAX_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        self.depth += 1;
        let answer = self.answer_by_kind(node, question);
        self.depth -= 1;
        answer
    }

    fn answer_by_kind(&mut self, node: Node<'a>, question: Question<'_>) -> Option<Formula> {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            // The parser cannot tell a name of a value from one of a type.
            "parenthesized_expression"
            | "condition_clause"
            | "type_descriptor"
            | "parameter_declaration" => self.answer(*children(node).last()?, question),
            "identifier" | "type_identifier" | "qualified_identifier" => {
                self.variable(node, question)
            }
            "argument_list" | "initializer_list" | "parameter_list" => {
                self.constructed(&children(node), question)
            }
            "field_expression" if question.field.is_none() => self.field(node, question),
            "call_expression" => self.call(node, question),
            "compound_literal_expression" => self.answer(field("value")?, question),
            "cast_expression" => {
                let value = self.answer(field("value")?, question)?;
                Some(self.converted(value, self.source.text_of(field("type")?), question))
            }
            _ if question.is_for_bytes => None,
            _ if question.field.is_some() => self.constructed(&[node], question),
            _ => self.arithmetic(node),
        }
    }

    fn arithmetic(&mut self, node: Node<'a>) -> Option<Formula> {
        let field = |name| node.child_by_field_name(name);
        let text = self.source.text_of(node);
        match node.kind() {
            "number_literal" => parse_number(text).map(Formula::constant),
            "true" | "false" => Some(Formula::constant(Number::Truth(text == "true"))),
            "binary_expression" => {
                let left = self.number(field("left")?)?;
                left.apply(
                    self.source.text_of(field("operator")?),
                    &self.number(field("right")?)?,
                )
            }
            "unary_expression" => {
                let operand = self.number(field("argument")?)?;
                match self.source.text_of(field("operator")?) {
                    "!" => operand.apply("==", &Formula::of(0)),
                    "~" => Formula::of(-1).apply("-", &operand),
                    sign => Formula::of(0).apply(sign, &operand),
                }
            }
            "conditional_expression" => {
                let condition = self.number(field("condition")?)?;
                let if_true = self.number(field("consequence")?)?;
                Some(Formula::choose(
                    &condition,
                    &if_true,
                    &self.number(field("alternative")?)?,
                ))
            }
            "sizeof_expression" => {
                let operand = text
                    .trim_start_matches("sizeof")
                    .trim_matches([' ', '(', ')']);
                match self.type_at(node, operand) {
                    Some(name) => Some(Formula::of(
                        i64::try_from(size_of(&name, self.source)?).ok()?,
                    )),
                    None => Some(Formula::of(4).guessed(operand, "it is taken for `float`")),
                }
            }
            "subscript_expression" => self.element(field("argument")?, field("indices")?),
            _ => None,
        }
    }

    /// Resolves a type's name. Returns `None` for a template's parameter that no caller sets, and for an unknown name.
    pub fn type_at(&self, place: Node<'a>, name: &str) -> Option<String> {
        let mut place = place;
        let mut name = name
            .trim_start_matches("struct ")
            .trim_start_matches("const ");
        for _ in 0..MAX_DEPTH {
            let function = ancestors(place).find(|node| node.kind() == "function_definition");
            let parameters = function.map(|function| self.source.template_parameters(function));
            let Some(position) = parameters
                .iter()
                .flatten()
                .position(|parameter| parameter.name == name)
            else {
                let name = self.source.resolved_name(name);
                return size_of(&name, self.source).map(|_| name);
            };
            let call = *self.callers_of(function?).first()?;
            place = *template_argument_nodes(call).get(position)?;
            name = self.source.text_of(place);
        }
        None
    }

    /// Of a list that a loop goes through, it takes the middle value.
    fn element(&mut self, array: Node<'a>, indices: Node<'a>) -> Option<Formula> {
        let name = self.source.text_of(array);
        let variable = self.source.variable_at(array, name)?;
        let list = variable
            .declarator
            .value
            .filter(|value| value.kind() == "initializer_list")?;
        let elements = children(list);
        let index = *children(indices).first()?;
        let middle = elements.len() / 2;

        let mut value = match self.number(index).filter(|index| index.guesses.is_empty()) {
            Some(index) => self.number(*elements.get(usize::try_from(index.integer()).ok()?)?)?,
            None if self.counts_through(index, middle) => self.number(*elements.get(middle)?)?,
            None => self
                .number(*elements.get(middle)?)?
                .guessed(name, UNKNOWN_ELEMENT),
        };
        if self.may_change_elements(array, variable) {
            value = value.guessed(name, CHANGED_VALUE);
        }
        Some(value)
    }

    /// Whether the index is the counter of a loop that neither starts after this position nor ends before it.
    fn counts_through(&mut self, index: Node<'a>, position: usize) -> bool {
        let Some(counter) = self.source.variable_at(index, self.source.text_of(index)) else {
            return false;
        };
        let Some(own_loop) = counter
            .scope
            .filter(|scope| scope.kind() == "for_statement")
        else {
            return false;
        };
        let condition = own_loop.child_by_field_name("condition");
        let end = condition.and_then(|condition| condition.child_by_field_name("right"));
        let [start, end] = [counter.declarator.value, end].map(|bound| {
            let bound = self
                .number(bound?)
                .filter(|bound| bound.guesses.is_empty())?;
            usize::try_from(bound.integer()).ok()
        });
        start.is_some_and(|start| start <= position) && end.is_none_or(|end| position < end)
    }

    /// The program may write to an element, swap it, or give the whole array to a function.
    fn may_change_elements(&self, array: Node<'a>, variable: &Variable<'a>) -> bool {
        let source = self.source;
        let specifiers = children(variable.declaration);
        if specifiers
            .iter()
            .any(|&part| matches!(source.text_of(part), "const" | "constexpr"))
        {
            return false;
        }
        let name = source.text_of(array);
        let is_in_array = |target: &str| target.split('[').next().map(str::trim) == Some(name);

        let mut places = Vec::new();
        for (target, writes) in &source.writes {
            if is_in_array(target) {
                places.extend(writes.iter().map(|write| write.at));
            }
        }
        for (&callee, calls) in &source.calls {
            let arguments = calls.iter().flat_map(|&call| argument_nodes(call));
            places.extend(arguments.filter(|&argument| {
                let text = source.text_of(argument);
                text == name || (callee == "swap" && is_in_array(text))
            }));
        }
        places.into_iter().any(|place| {
            let meant = source.variable_at(place, name);
            meant.is_some_and(|meant| std::ptr::eq(meant, variable))
                && may_come_before(place, array)
        })
    }

    fn constructed(&mut self, arguments: &[Node<'a>], question: Question<'_>) -> Option<Formula> {
        let Some(field) = question.field else {
            return self.answer(*arguments.first()?, question);
        };
        let dimension = DIMENSIONS.iter().position(|&name| name == field)?;
        arguments
            .get(dimension)
            .map_or(Some(Formula::of(1)), |&argument| self.number(argument))
    }

    fn field(&mut self, node: Node<'a>, question: Question<'_>) -> Option<Formula> {
        let field = self.source.text_of(node.child_by_field_name("field")?);
        if field == "multiProcessorCount" {
            return Some(Formula::built_in("sm_count", 108));
        }
        let question = Question {
            field: Some(field),
            ..question
        };
        let known = self.answer(node.child_by_field_name("argument")?, question);
        if known.is_some() || question.is_for_bytes {
            return known;
        }
        Some(if DIMENSIONS.contains(&field) {
            self.guess_for(node)
        } else {
            self.guess(field, "int")
        })
    }

    fn call(&mut self, call: Node<'a>, question: Question<'_>) -> Option<Formula> {
        let source = self.source;
        let name = source.name_of(call);
        let arguments = argument_nodes(call);
        if name == "dim3" || name == "make_uint3" {
            return self.constructed(&arguments, question);
        }
        let cast_type = match template_argument_nodes(call).first() {
            Some(&target) if name.ends_with("_cast") => Some(source.text_of(target)),
            _ => value_type(name).map(|_| name),
        };
        if let Some(type_name) = cast_type {
            let value = self.answer(*arguments.first()?, question)?;
            return Some(self.converted(value, type_name, question));
        }
        if question.is_for_bytes {
            return None;
        }

        let callee = source.functions.get(name).copied();
        let returns_shape = callee
            .and_then(|callee| callee.child_by_field_name("type"))
            .is_some_and(|own| source.text_of(own) == "dim3");
        if question.field.is_some() && !returns_shape {
            return self.constructed(&[call], question);
        }
        if let Some(result) = callee.and_then(only_result) {
            self.open_calls.push(call);
            let value = self.answer(result, question);
            self.open_calls.pop();
            let type_name = source.text_of(callee?.child_by_field_name("type")?);
            let value = self.converted(value?, type_name, question);
            return Some(self.guessed_if_overloaded(value, callee?));
        }
        if is_method_call(call) {
            return Some(self.guess_for(call));
        }

        let values: Option<Vec<_>> = arguments
            .into_iter()
            .map(|argument| self.number(argument))
            .collect();
        let name = match name.to_lowercase().as_str() {
            "ceil" | "ceilf" => "ceil",
            "floor" | "floorf" => "floor",
            "sqrt" | "sqrtf" => "sqrt",
            "min" => "min",
            "max" => "max",
            "ceil_div" | "ceildiv" => "ceil_div",
            _ => return None,
        };
        Formula::call(name, &values?)
    }

    fn guessed_if_overloaded(&mut self, value: Formula, function: Node<'a>) -> Formula {
        let source = self.source;
        let name = source.name_of(function);
        let names = self.overloaded_names.get_or_insert_with(|| {
            overloaded_names(source, ancestors(function).last().unwrap_or(function))
        });
        if names.contains(name) {
            value.guessed(name, OVERLOADED)
        } else {
            value
        }
    }

    /// Whether one of the others is written differently, or the last of them has another value by then.
    pub fn differs_from_any(
        &mut self,
        expression: Node<'a>,
        others: &[Node<'a>],
        question: Question<'_>,
    ) -> bool {
        let source = self.source;
        let spelling = |node| source.text_of(node).split_whitespace().collect::<String>();
        if others
            .iter()
            .any(|&other| spelling(other) != spelling(expression))
        {
            return true;
        }
        let Some(&last) = others.last() else {
            return false;
        };
        // A value that is only compared must not take the name of an axis.
        let axes = self.axes.clone();
        let [own, other] =
            [expression, last].map(|node| self.answer(node, question).map(|answer| answer.value));
        self.axes = axes;
        own != other
    }

    pub fn converted(&self, value: Formula, type_name: &str, question: Question<'_>) -> Formula {
        let known = value_type(&self.source.resolved_name(type_name));
        match known.filter(|_| !question.is_for_bytes) {
            Some(known) if known.element.is_float() => value.to_real(),
            Some(_) if type_name == "bool" => value.to_truth(),
            Some(_) => value.to_integer(),
            None => value,
        }
    }

    fn variable(&mut self, node: Node<'a>, question: Question<'_>) -> Option<Formula> {
        let source = self.source;
        let name = Declarator::read(node).name_in(source.text);
        if let Some(bound) = self.bindings.get(name) {
            return Some(bound.clone());
        }
        let Some(variable) = source.variable_at(node, name) else {
            let is_plain = question.field.is_none() && !question.is_for_bytes;
            return is_plain.then(|| self.guess(name, "int"));
        };
        let type_name = source
            .declaration(variable.declaration, &variable.declarator)
            .type_name;
        if question.field.is_some() && self.is_one_number(variable, &type_name) {
            return self.constructed(&[node], question);
        }

        let value = self.value_before(node, variable, question);
        if question.is_for_bytes || question.field.is_some() {
            return value;
        }
        let Some(value) = value else {
            return Some(self.guess(name, &type_name));
        };
        let value = self.converted(value, &type_name, question);
        // The kernel may be built on a global constant, so that must not become an axis.
        let is_fixed = variable.scope.is_none() && !source.writes.contains_key(name);
        let is_an_axis = value.is_constant && !is_fixed && self.open_calls.is_empty();
        match value.value {
            Number::Integer(integer) if is_an_axis => {
                let mut axis = self.axis(name, integer);
                axis.guesses = value.guesses;
                Some(axis)
            }
            _ => Some(value),
        }
    }

    fn is_one_number(&self, variable: &Variable<'a>, type_name: &str) -> bool {
        let is_shape = variable
            .declarator
            .value
            .is_some_and(|value| self.source.text_of(value).contains("dim3"));
        let known = value_type(&self.source.resolved_name(type_name));
        known.is_some_and(|known| known.lanes == 1) || (type_name == "auto" && !is_shape)
    }

    /// Takes the last write that is sure to happen before `place`. Any other write makes the value a guess.
    fn value_before(
        &mut self,
        place: Node<'a>,
        variable: &Variable<'a>,
        question: Question<'_>,
    ) -> Option<Formula> {
        let source = self.source;
        let name = variable.declarator.name_in(source.text);
        let mut writes = source.writes.get(name).cloned().unwrap_or_default();
        writes.extend(self.swaps_of(name));
        writes.sort_by_key(|write| write.at.start_byte());
        writes.retain(|write| {
            let is_same_variable = source
                .variable_at(write.at, name)
                .is_some_and(|own| std::ptr::eq(own, variable));
            let is_same_part = write.field.is_none() || write.field == question.field;
            let is_relevant = !question.is_for_bytes || !matches!(write.change, Change::Unknown);
            is_same_variable && is_same_part && is_relevant && may_come_before(write.at, place)
        });
        let last_sure = writes
            .iter()
            .rposition(|write| surely_comes_before(write.at, place));
        let mut is_doubtful = last_sure.map_or(0, |position| position + 1) < writes.len();

        let mut value = last_sure.and_then(|position| self.written(writes[position], question));
        if value.is_none() {
            is_doubtful |= last_sure.is_some();
            value = self.initial_value(variable, question);
        }
        // A global pointer is often allocated in a function of its own.
        if let [only] = writes[..]
            && matches!(only.change, Change::Allocated(_))
        {
            return self.written(only, question);
        }
        // A variable that starts at 0 or 1 gets its real value later, unless it counts the rounds of a loop.
        if is_doubtful
            && value
                .as_ref()
                .is_none_or(|value| matches!(value.integer(), 0 | 1))
        {
            let mut others = writes.iter().filter(|write| !contains(write.at, place));
            let later = others.find_map(|&write| {
                self.written(write, question)
                    .filter(|later| later.integer() > 1)
            });
            let is_counter = variable
                .scope
                .is_some_and(|scope| scope.kind() == "for_statement");
            value = later.or(value.filter(|value| is_counter || value.integer() == 1));
        }
        value.map(|value| {
            if is_doubtful {
                value.guessed(name, CHANGED_VALUE)
            } else {
                value
            }
        })
    }

    /// Lists each `std::swap` of a variable, or of one of its fields.
    fn swaps_of(&self, name: &str) -> Vec<Write<'a>> {
        let calls = self.source.calls.get("swap").into_iter().flatten();
        let mut swaps = Vec::new();
        for argument in calls.flat_map(|&call| argument_nodes(call)) {
            let mut parts = self.source.text_of(argument).split('.').map(str::trim);
            if parts.next() == Some(name) {
                swaps.push(Write {
                    at: argument,
                    field: parts.next(),
                    change: Change::Unknown,
                });
            }
        }
        swaps
    }

    fn written(&mut self, write: Write<'a>, question: Question<'_>) -> Option<Formula> {
        let question = Question {
            field: question.field.filter(|_| write.field.is_none()),
            ..question
        };
        match write.change {
            Change::Assigned(value) if !is_method_call(value) => self.answer(value, question),
            Change::Allocated(bytes) if question.is_for_bytes && question.field.is_none() => {
                self.number(bytes)
            }
            _ => None,
        }
    }

    fn initial_value(
        &mut self,
        variable: &Variable<'a>,
        question: Question<'_>,
    ) -> Option<Formula> {
        if let Some(value) = variable.declarator.value {
            // In `int rows = x.size(0)`, the variable's name is the better one for the guess.
            return self
                .answer(value, question)
                .filter(|_| !is_method_call(value));
        }
        let scope = variable.scope?;
        let function = match scope.kind() {
            "function_definition" => scope,
            "template_declaration" => *children(scope).last()?,
            _ => {
                let is_shape = self
                    .source
                    .text_of(variable.declaration)
                    .starts_with("dim3 ");
                return is_shape.then(|| Formula::of(1));
            }
        };
        let is_parameter = function == scope;
        let parameters = match is_parameter {
            true => parameter_nodes(function),
            false => template_parameter_nodes(function),
        };
        let position = parameters
            .iter()
            .position(|&own| own == variable.declaration)?;
        let default = variable.declaration.child_by_field_name("default_value");
        let argument_of = |&call: &Node<'a>| {
            let arguments = match is_parameter {
                true => argument_nodes(call),
                false => template_argument_nodes(call),
            };
            arguments.get(position).copied().or(default)
        };
        let callers = self.callers_of(function);
        let (call, other_calls) = callers.split_first()?;
        let argument = argument_of(call)?;

        let open_call = self.open_calls.pop_if(|open| open == call);
        let value = self.answer(argument, question);
        self.open_calls.extend(open_call);

        let value = self.guessed_if_overloaded(value?, function);
        let others: Vec<_> = other_calls.iter().filter_map(argument_of).collect();
        if self.differs_from_any(argument, &others, question) {
            let name = variable.declarator.name_in(self.source.text);
            return Some(value.guessed(name, SEVERAL_CALLERS));
        }
        Some(value)
    }

    /// Gives the call that is being read, or else the function's calls from outside itself.
    fn callers_of(&self, function: Node<'a>) -> Vec<Node<'a>> {
        let name = self.source.name_of(function);
        let parameters = parameter_nodes(function);
        let required = parameters
            .iter()
            .filter(|own| own.kind() == "parameter_declaration")
            .count();
        let fits = |&call: &Node<'a>| {
            self.source.name_of(call) == name
                && !contains(function, call)
                && (required..=parameters.len()).contains(&argument_nodes(call).len())
        };
        if let Some(open_call) = self.open_calls.last().copied().filter(fits) {
            return vec![open_call];
        }
        let calls = self.source.calls.get(name).into_iter().flatten();
        calls.copied().filter(fits).collect()
    }

    /// Names the guess after the expression, as in `x_size_0`, so that each use of it gets the same value.
    fn guess_for(&mut self, expression: Node<'a>) -> Formula {
        let words = self
            .source
            .text_of(expression)
            .split(|character: char| !character.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(4).collect();
        self.guess(&words.join("_"), "int")
    }

    pub fn guess(&mut self, name: &str, type_name: &str) -> Formula {
        let known = value_type(&self.source.resolved_name(type_name));
        if type_name == "bool" || known.is_some_and(|known| known.element.is_float()) {
            return self
                .converted(Formula::of(1), type_name, Question::default())
                .guessed(name, UNKNOWN_VALUE);
        }
        let is_grid = is_named_like(name, &["blocks", "grid"]);
        let value = if !is_grid && is_named_like(name, &["threads", "block"]) {
            self.guessed_threads
        } else if is_grid {
            self.guessed_size.min(1024)
        } else {
            self.guessed_size
        };
        let axis = self.axis(name, value);
        let subject = axis.to_string();
        axis.guessed(&subject, UNKNOWN_VALUE)
    }

    /// Variables of one name share an axis only if they have the same value.
    pub fn axis(&mut self, name: &str, value: i64) -> Formula {
        let mut name = match is_free_name(name) {
            true => name.to_owned(),
            false => format!(
                "host_{}",
                name.replace(|character: char| !character.is_ascii_alphanumeric(), "")
            ),
        };
        while *self.axes.entry(name.clone()).or_insert(value) != value {
            name.push('_');
        }
        Formula::axis(&name, value, &[])
    }
}

fn overloaded_names<'a>(source: &Source<'a>, root: Node<'a>) -> HashSet<&'a str> {
    let body = |function: Node<'a>| {
        function
            .child_by_field_name("body")
            .map(|body| source.text_of(body))
    };
    let mut names = HashSet::new();
    for node in descendants(root) {
        if node.kind() == "function_definition"
            && let Some((&name, &first)) = source.functions.get_key_value(source.name_of(node))
            && body(first) != body(node)
        {
            names.insert(name);
        }
    }
    names
}

fn is_method_call(node: Node<'_>) -> bool {
    let function = node.child_by_field_name("function");
    function.is_some_and(|function| function.kind() == "field_expression")
}

/// Finds the value of a function that returns only at its end.
fn only_result(function: Node<'_>) -> Option<Node<'_>> {
    let statements = children(function.child_by_field_name("body")?);
    let (last, earlier) = statements.split_last()?;
    let is_straight =
        |statement: &Node<'_>| matches!(statement.kind(), "declaration" | "expression_statement");
    if last.kind() != "return_statement" || !earlier.iter().all(is_straight) {
        return None;
    }
    last.named_child(0)
}
