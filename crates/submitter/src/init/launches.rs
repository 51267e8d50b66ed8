//! Reads how a source launches its kernel: the `<<<...>>>`, the arguments and the kernel's own annotations.

use tree_sitter::Node;
use warpfleet_compiler::source::children;

use super::declarations::{
    Source, ancestors, argument_nodes, contains, template_argument_nodes, template_parameter_nodes,
};
use super::formula::{Formula, Number};
use super::host_code::{HostCode, Question};
use super::kernel::{Argument, Declaration, Kernel, Launch, TemplateArgument, is_named_like};
use super::types::value_type;

/// Unknown sizes get the first of these that keeps the launch within `MAX_ELEMENTS`.
const GUESSED_SIZES: [i64; 6] = [1 << 20, 1024, 256, 64, 32, 8];
pub const MAX_ELEMENTS: i64 = 1 << 25;
const MAX_EXAMINED_LAUNCHES: usize = 64;

pub fn read<'a>(source: &Source<'a>, definition: Node<'a>, kernel: &Kernel) -> Launch {
    let mut launch = Launch::default();
    let is_matrix = kernel.is_two_dimensional()
        || kernel
            .parameters
            .iter()
            .any(Declaration::is_named_like_a_side);
    for size in GUESSED_SIZES.into_iter().skip(usize::from(is_matrix)) {
        let mut reader = LaunchReader {
            source,
            definition,
            kernel,
            host: HostCode::new(source),
        };
        reader.host.guessed_size = size;
        launch = reader.read();
        if is_modest(&launch) {
            break;
        }
    }
    launch
}

/// Whether the guessed sizes, multiplied, leave the work small enough. Sizes that the program sets do not count.
fn is_modest(launch: &Launch) -> bool {
    let mut amounts = vec![Formula::product(&launch.guessed_sizes())];
    for argument in &launch.arguments {
        if let Argument::Allocation(bytes) = argument {
            amounts.push(bytes.divided_by(&Formula::of(4)));
        }
    }
    amounts.push(Formula::product(
        launch.grid.iter().chain(&launch.block).flatten(),
    ));
    let fits =
        |amount: &Formula, limit: i64| amount.guesses.is_empty() || amount.integer() <= limit;

    let threads = Formula::product(launch.block.iter().flatten());
    amounts.iter().all(|amount| {
        amount
            .as_ref()
            .is_some_and(|amount| fits(amount, MAX_ELEMENTS))
    }) && threads.is_some_and(|threads| fits(&threads, launch.max_threads.unwrap_or(1024)))
        && launch
            .shared_bytes
            .as_ref()
            .is_none_or(|bytes| fits(bytes, 48 << 10))
}

struct LaunchReader<'s, 'a> {
    source: &'s Source<'a>,
    definition: Node<'a>,
    kernel: &'s Kernel,
    host: HostCode<'s, 'a>,
}

/// Whether the program gets to a launch, by the conditions around it. The better cases come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reached {
    Surely,
    Perhaps,
    NotWithTheseValues,
}

impl<'a> LaunchReader<'_, 'a> {
    fn read(&mut self) -> Launch {
        self.host.guessed_threads = if self.kernel.has_two_dimensional_blocks {
            16
        } else {
            256
        };
        let calls = self.source.calls_of(self.definition).into_iter();
        let launches = calls
            .filter(|&call| configuration(call).is_some())
            .take(MAX_EXAMINED_LAUNCHES);
        let launches: Vec<_> = launches.map(|call| (self.reached(call), call)).collect();
        let chosen = launches.iter().copied().min_by_key(|&(reached, _)| reached);

        let mut launch = Launch {
            template_arguments: self.template_arguments(chosen.map(|(_, call)| call)),
            ..Launch::default()
        };
        self.read_annotations(&mut launch);
        let Some((reached, call)) = chosen else {
            return launch;
        };
        if let Some(limit) = launch.max_threads {
            self.host.guessed_threads = self.host.guessed_threads.min(limit);
        }

        let configuration = configuration(call).unwrap_or_default();
        launch.is_found = true;
        launch.grid = configuration
            .first()
            .and_then(|&grid| self.host.shape(grid));
        launch.block = configuration
            .get(1)
            .and_then(|&block| self.host.shape(block));
        launch.shared_bytes = match configuration.get(2) {
            Some(&bytes) => self.host.number(bytes).map(|bytes| bytes.to_integer()),
            None => Some(Formula::of(0)),
        };
        for (parameter, node) in self.kernel.parameters.iter().zip(argument_nodes(call)) {
            launch.arguments.push(self.argument(parameter, node));
        }
        launch.doubt = match reached {
            Reached::Surely => self.has_different_launch(call, &launches).then_some(
                "the program launches the kernel in several ways, and this is only one of them",
            ),
            Reached::Perhaps => Some("the program makes it only under a condition"),
            Reached::NotWithTheseValues => Some("the program does not make it with these values"),
        };
        launch
    }

    /// The chosen launch may be one that only warms the GPU up.
    fn has_different_launch(&mut self, chosen: Node<'a>, launches: &[(Reached, Node<'a>)]) -> bool {
        let others: Vec<_> = launches
            .iter()
            .filter(|&&(reached, call)| reached != Reached::NotWithTheseValues && call != chosen)
            .map(|&(_, call)| launch_expressions(call))
            .collect();
        let expressions = launch_expressions(chosen);
        if others.iter().any(|other| other.len() != expressions.len()) {
            return true;
        }
        expressions
            .iter()
            .enumerate()
            .any(|(position, &expression)| {
                let rivals: Vec<_> = others.iter().map(|other| other[position]).collect();
                self.host
                    .differs_from_any(expression, &rivals, Question::default())
            })
    }

    fn reached(&mut self, call: Node<'a>) -> Reached {
        let mut reached = Reached::Surely;
        for node in ancestors(call) {
            let holds = match node.kind() {
                "if_statement" => self.branch_condition(node, call),
                "case_statement" => self.case_condition(node),
                _ => continue,
            };
            reached = reached.max(match holds {
                Some(holds) if holds.integer() == 0 => Reached::NotWithTheseValues,
                Some(holds) if holds.guesses.is_empty() => Reached::Surely,
                _ => Reached::Perhaps,
            });
        }
        reached
    }

    fn branch_condition(&mut self, statement: Node<'a>, call: Node<'a>) -> Option<Formula> {
        let condition = self
            .host
            .number(statement.child_by_field_name("condition")?)?;
        let is_in_else = !contains(statement.child_by_field_name("consequence")?, call);
        condition.apply(if is_in_else { "==" } else { "!=" }, &Formula::of(0))
    }

    fn case_condition(&mut self, case: Node<'a>) -> Option<Formula> {
        let switch = ancestors(case).find(|node| node.kind() == "switch_statement")?;
        let chosen = self.host.number(switch.child_by_field_name("condition")?)?;
        chosen.apply("==", &self.host.number(case.child_by_field_name("value")?)?)
    }

    fn template_arguments(&mut self, call: Option<Node<'a>>) -> Vec<TemplateArgument> {
        let given = call.map(template_argument_nodes).unwrap_or_default();
        let nodes = template_parameter_nodes(self.definition);
        let mut arguments = Vec::new();
        for (position, parameter) in self.kernel.template_parameters.iter().enumerate() {
            let given = given.get(position).copied();
            if parameter.type_name == "typename" {
                let name = match given {
                    Some(given) => self.host.type_at(given, self.source.text_of(given)),
                    None => call
                        .and_then(|call| self.deduced_type(parameter, call))
                        .or(parameter.default.clone()),
                };
                arguments.push(TemplateArgument::Type {
                    is_guessed: name.is_none(),
                    name: name.unwrap_or_else(|| "float".into()),
                });
                continue;
            }
            let node = given.or(nodes[position].child_by_field_name("default_value"));
            let value = node.and_then(|node| self.host.number(node));
            let value = value.filter(|value| value.guesses.is_empty() || value.integer() <= 1024);
            let value = value.unwrap_or_else(|| self.guess_template_value(parameter));
            let value = self
                .host
                .converted(value, &parameter.type_name, Question::default());
            arguments.push(TemplateArgument::Value(value));
        }
        arguments
    }

    fn deduced_type(&self, type_parameter: &Declaration, call: Node<'a>) -> Option<String> {
        let parameters = &self.kernel.parameters;
        let position = parameters
            .iter()
            .position(|parameter| parameter.type_name == type_parameter.name)?;
        let argument = *argument_nodes(call).get(position)?;
        let variable = self
            .source
            .variable_at(argument, self.source.text_of(argument))?;
        let declaration = self
            .source
            .declaration(variable.declaration, &variable.declarator);
        self.host.type_at(argument, &declaration.type_name)
    }

    fn guess_template_value(&mut self, parameter: &Declaration) -> Formula {
        let name = &parameter.name;
        let value = if parameter.type_name == "bool" {
            Formula::constant(Number::Truth(true))
        } else if is_named_like(name, &["block", "threads"]) {
            self.host.axis(name, self.host.guessed_threads)
        } else {
            self.host.axis(
                name,
                if self.kernel.is_two_dimensional() {
                    16
                } else {
                    4
                },
            )
        };
        value.guessed(name, "no launch gives the template this argument")
    }

    fn read_annotations(&mut self, launch: &mut Launch) {
        for (parameter, argument) in self
            .kernel
            .template_parameters
            .iter()
            .zip(&launch.template_arguments)
        {
            if let TemplateArgument::Value(value) = argument {
                self.host
                    .bindings
                    .insert(parameter.name.clone(), value.clone());
            }
        }
        let bounds = self.annotation("__launch_bounds__");
        launch.max_threads = bounds
            .and_then(|bounds| Some(bounds.first()?.integer()))
            .filter(|&limit| limit > 0);
        launch.cluster = self
            .annotation("__cluster_dims__")
            .filter(|shape| !shape.is_empty());
        self.host.bindings.clear();
    }

    fn annotation(&mut self, name: &str) -> Option<Vec<Formula>> {
        let arguments = self.source.annotation_arguments(self.definition, name)?;
        arguments
            .into_iter()
            .map(|argument| self.host.number(argument))
            .collect()
    }

    fn argument(&mut self, parameter: &Declaration, node: Node<'a>) -> Argument {
        let parameter = self.source.resolved(parameter);
        if parameter.is_pointer && matches!(self.source.text_of(node), "NULL" | "nullptr" | "0") {
            return Argument::Null;
        }
        if !parameter.is_pointer
            && let Some(fields) = self.source.fields_of(&parameter.type_name)
        {
            let fields = fields
                .iter()
                .map(|field| self.part(&self.source.resolved(field), node, Some(&field.name)));
            return Argument::Fields(fields.collect());
        }
        self.part(&parameter, node, None)
    }

    fn part(&mut self, declaration: &Declaration, node: Node<'a>, field: Option<&str>) -> Argument {
        let question = Question {
            field,
            is_for_bytes: declaration.is_pointer,
        };
        if declaration.is_pointer {
            return self
                .host
                .answer(node, question)
                .map_or(Argument::Unknown, Argument::Allocation);
        }
        let is_number = value_type(&declaration.type_name).is_some_and(|known| known.lanes == 1);
        if !is_number || declaration.array_length.is_some() {
            return Argument::Unknown;
        }
        let value = self.host.answer(node, question);
        let value =
            value.unwrap_or_else(|| self.host.guess(&declaration.name, &declaration.type_name));
        Argument::Value(self.host.converted(value, &declaration.type_name, question))
    }
}

fn launch_expressions(call: Node<'_>) -> Vec<Node<'_>> {
    let configuration = configuration(call).unwrap_or_default();
    [
        template_argument_nodes(call),
        configuration,
        argument_nodes(call),
    ]
    .concat()
}

/// Gives the expressions between `<<<` and `>>>`, if the call has those.
fn configuration(call: Node<'_>) -> Option<Vec<Node<'_>>> {
    let mut parts = children(call).into_iter();
    parts
        .find(|part| part.kind() == "kernel_call_syntax")
        .map(children)
}
