//! Writes the `args` of a benchmark file, from the launch as far as that is known, and else by guessing.

use warpfleet_matrix::ValueType;
use warpfleet_model::ElementType;

use super::declarations::Source;
use super::formula::{Formula, Number};
use super::kernel::{Argument, Declaration, Kernel, Launch, TENSOR_MAP_TYPE, TemplateArgument};
use super::ledger::Ledger;
use super::types::{MAX_NESTING, size_of, value_type};

const MAX_ARRAY_LENGTH: usize = 4096;

/// What stands in for the sizes that are not known.
pub struct Sizes {
    /// For a parameter that is named like a size.
    pub size: Formula,
    /// For the length of a buffer.
    pub length: Formula,
    /// Integers are often indices, so those in a buffer stay below this.
    pub index_limit: Formula,
    pub blocks: Formula,
}

pub struct ArgumentWriter<'s, 'a> {
    pub kernel: &'s Kernel,
    pub launch: &'s Launch,
    pub source: &'s Source<'a>,
    pub sizes: Sizes,
    pub ledger: &'s mut Ledger,
}

/// A C++ type as a benchmark file describes it.
struct ArgumentType {
    /// The value of the key `type`.
    name: String,
    value_type: ValueType,
}

impl ArgumentType {
    fn new(value_type: ValueType) -> Self {
        let name = match value_type.lanes {
            1 => value_type.element.to_string(),
            lanes => format!("{}x{lanes}", value_type.element),
        };
        Self { name, value_type }
    }

    fn of(element: ElementType) -> Self {
        Self::new(ValueType { element, lanes: 1 })
    }

    fn can_hold_an_index(&self) -> bool {
        let element = self.value_type.element;
        !element.is_float() && element.bytes() >= 4
    }
}

pub fn has_tensor_map(declarations: &[Declaration], source: &Source<'_>, depth: usize) -> bool {
    declarations.iter().any(|declaration| {
        let type_name = source.resolved(declaration).type_name;
        let fields = source.fields_of(&type_name).unwrap_or_default();
        type_name == TENSOR_MAP_TYPE
            || (depth < MAX_NESTING && has_tensor_map(&fields, source, depth + 1))
    })
}

impl ArgumentWriter<'_, '_> {
    /// Writes the items of the list `args`, each on its own lines.
    pub fn write_all(&mut self) -> String {
        self.write_list(&self.kernel.parameters, &self.launch.arguments, 0)
    }

    fn write_list(
        &mut self,
        declarations: &[Declaration],
        arguments: &[Argument],
        depth: usize,
    ) -> String {
        let mut lines = String::new();
        for (position, declaration) in declarations.iter().enumerate() {
            let argument = arguments.get(position).unwrap_or(&Argument::Unknown);
            let keys = self.keys(declaration, argument, depth);
            let indent = "  ".repeat(depth + 1);
            lines += &format!("{indent}{{ name = {:?}, {keys} }},\n", declaration.name);
        }
        lines
    }

    fn keys(&mut self, declaration: &Declaration, argument: &Argument, depth: usize) -> String {
        let (declaration, known_type) = self.resolve(declaration);
        if let Argument::Null = argument {
            return "value = \"null\"".into();
        }
        if let &Argument::Scratch(bytes) = argument {
            let length = self
                .sizes
                .blocks
                .apply("*", &Formula::of(bytes.min(i64::MAX as u64) as i64));
            let length = self.ledger.write(&length.unwrap_or(Formula::of(0)));
            return format!("type = \"u8\", length = {length}, fill = \"zero\"");
        }
        if declaration.type_name == TENSOR_MAP_TYPE {
            return self.tensor_map_keys(&declaration);
        }

        let fields = self.source.fields_of(&declaration.type_name);
        if let Some(fields) = fields.filter(|_| known_type.is_none() && depth < MAX_NESTING)
            && !declaration.is_pointer
        {
            let arguments = match argument {
                Argument::Fields(arguments) => arguments.as_slice(),
                _ => &[],
            };
            let fields = self.write_list(&fields, arguments, depth + 1);
            return format!("fields = [\n{fields}{}]", "  ".repeat(depth + 1));
        }
        match (declaration.is_pointer, known_type) {
            (true, Some(known)) => self.buffer_keys(&declaration, &known, argument),
            (true, None) => self.opaque_buffer_keys(&declaration, argument),
            (false, Some(known)) => self.scalar_keys(&declaration, &known, argument),
            (false, None) => {
                self.guess_type(&declaration);
                self.scalar_keys(&declaration, &ArgumentType::of(ElementType::I32), argument)
            }
        }
    }

    /// Replaces aliases and the template's parameters. The type is known if it is a number or a vector.
    fn resolve(&self, declaration: &Declaration) -> (Declaration, Option<ArgumentType>) {
        let mut template = self
            .kernel
            .template_parameters
            .iter()
            .zip(&self.launch.template_arguments);
        let bound = template.find(|(parameter, _)| parameter.name == declaration.type_name);
        let mut resolved = declaration.clone();
        let mut placeholder = None;
        if let Some((parameter, TemplateArgument::Type { name, is_guessed })) = bound {
            resolved.type_name.clone_from(name);
            placeholder = is_guessed.then(|| format!("{{{}}}", parameter.name));
        }
        let resolved = self.source.resolved(&resolved);
        let known = value_type(&resolved.type_name)
            .map(ArgumentType::new)
            .map(|known| ArgumentType {
                name: placeholder.unwrap_or(known.name),
                ..known
            });
        (resolved, known)
    }

    fn guess_type(&mut self, declaration: &Declaration) {
        let subject = format!("{} ({})", declaration.name, declaration.type_name);
        self.ledger
            .guess_about(&subject, "types", "these types are not known");
    }

    /// `element_bytes` is the size of one element in the file, and `type_bytes` that of one in C++.
    fn length(
        &mut self,
        declaration: &Declaration,
        argument: &Argument,
        element_bytes: usize,
        type_bytes: usize,
    ) -> String {
        let known = match argument {
            Argument::Allocation(bytes) => bytes
                .to_integer()
                .divided_by(&Formula::of(element_bytes as i64)),
            _ => None,
        };
        let length = known
            .filter(|length| length.integer() > 0)
            .unwrap_or_else(|| {
                let reason = "nothing tells the lengths of these buffers";
                self.ledger
                    .guess_about(&declaration.name, "lengths", reason);
                let factor =
                    Formula::of((type_bytes / element_bytes).min(u32::MAX as usize) as i64);
                factor.apply("*", &self.sizes.length).unwrap_or(factor)
            });
        self.ledger.write(&length)
    }

    fn buffer_keys(
        &mut self,
        declaration: &Declaration,
        known: &ArgumentType,
        argument: &Argument,
    ) -> String {
        let bytes = known.value_type.bytes();
        let length = self.length(declaration, argument, bytes, bytes);
        let mut keys = format!(
            "type = \"{}\", length = {length}, fill = \"random\"",
            known.name
        );
        if !known.value_type.element.is_float() {
            self.guess_contents(declaration);
        }
        if declaration.type_name == "bool" {
            keys += ", min = 0, max = 1";
        } else if known.can_hold_an_index() {
            let largest = self
                .sizes
                .index_limit
                .apply("-", &Formula::of(1))
                .unwrap_or(Formula::of(0));
            keys += &format!(", min = 0, max = {}", self.ledger.write(&largest));
        }
        keys
    }

    /// A buffer of structs, or of an unknown type, is filled with zeros, which are valid in any field.
    fn opaque_buffer_keys(&mut self, declaration: &Declaration, argument: &Argument) -> String {
        let type_bytes = size_of(&declaration.type_name, self.source).unwrap_or_else(|| {
            self.guess_type(declaration);
            16
        });
        self.guess_contents(declaration);
        let length = self.length(declaration, argument, 1, type_bytes);
        format!("type = \"u8\", length = {length}, fill = \"zero\"")
    }

    fn guess_contents(&mut self, declaration: &Declaration) {
        let reason = "what these buffers hold may steer the kernel";
        self.ledger
            .guess_about(&declaration.name, "contents", reason);
    }

    fn scalar_keys(
        &mut self,
        declaration: &Declaration,
        known: &ArgumentType,
        argument: &Argument,
    ) -> String {
        let value = match argument {
            Argument::Value(value) if matches!(value.value, Number::Truth(_)) => value.to_integer(),
            Argument::Value(value) => value.clone(),
            _ if declaration.is_named_like_a_size() && known.can_hold_an_index() => {
                self.ledger
                    .guess_about(&declaration.name, "sizes", "these are taken for sizes");
                self.sizes.size.clone()
            }
            _ => Formula::of(1).guessed(
                &declaration.name,
                "no launch gives this argument, so it is 1",
            ),
        };
        let value = match declaration.array_length {
            Some(length) => {
                let count = length
                    .saturating_mul(known.value_type.lanes)
                    .min(MAX_ARRAY_LENGTH);
                let values = self.ledger.write_list(&vec![value; count]);
                return format!("type = \"{}\", value = {values}", known.value_type.element);
            }
            None => self.ledger.write(&value),
        };
        format!("type = \"{}\", value = {value}", known.name)
    }

    fn tensor_map_keys(&mut self, declaration: &Declaration) -> String {
        let name = &declaration.name;
        let reason =
            "the type, the shape, the box and the swizzle must be those that the kernel expects";
        self.ledger.guess_about(name, "tensor_maps", reason);
        let side = self.ledger.write(&self.sizes.size);
        let area = Formula::product([&self.sizes.size; 2]).unwrap_or(Formula::of(0));
        let buffer = format!(
            r#"{{ name = "{name}_data", type = "f16", length = {}, fill = "random" }}"#,
            area.to_toml()
        );
        let map = format!(
            "{{ buffer = {buffer}, shape = [{side}, {side}], box = [64, 64], swizzle = 128 }}"
        );
        match declaration.is_pointer {
            true => format!("tensor_maps = [{map}]"),
            false => format!("tensor_map = {map}"),
        }
    }
}
