//! Reads the keys that only a call of a Triton kernel has, and turns them into Python's keyword arguments.

use super::argument::{ArgumentKind, ArgumentSpec};
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Scope, Template, is_name_character};
use crate::value::Value;

const MAX_CONSTEXPRS: usize = 256;
const MAX_TUPLE_ITEMS: usize = 256;
/// The keys that are options of Triton's compiler, with the most that each can be.
const OPTIONS: [(&str, u32); 4] = [
    ("num_warps", 32),
    ("num_stages", 64),
    ("num_ctas", 16),
    ("maxnreg", 255),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct TritonSpec {
    constexprs: Option<Constexprs>,
    options: Vec<CompilerOption>,
}

#[derive(Clone, Debug)]
struct Constexprs {
    at: Location,
    values: Vec<(String, Constexpr)>,
}

#[derive(Clone, Debug)]
struct CompilerOption {
    key: &'static str,
    max: u32,
    value: Expression,
}

#[derive(Clone, Debug)]
enum Constexpr {
    Expression(Expression),
    /// It is evaluated among the names of the kernel's file.
    Python(Template),
    Tuple(Vec<Constexpr>),
}

impl TritonSpec {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let mut options = Vec::new();
        for (key, max) in OPTIONS {
            if let Some(value) = Expression::read_optional(fields, key, names)? {
                options.push(CompilerOption { key, max, value });
            }
        }
        Ok(Self {
            constexprs: fields.optional("constexprs", |node| Constexprs::read(node, names))?,
            options,
        })
    }

    pub fn inheriting_from(mut self, parent: Self) -> Self {
        self.constexprs = self.constexprs.or(parent.constexprs);
        for option in parent.options {
            if !self.options.iter().any(|own| own.key == option.key) {
                self.options.push(option);
            }
        }
        self
    }

    /// Refuses the keys for a call that is not Triton's.
    pub fn forbid(&self) -> Result<()> {
        let constexprs = self.constexprs.iter().map(|all| ("constexprs", &all.at));
        let options = self.options.iter().map(|one| (one.key, &one.value.at));
        match constexprs.chain(options).next() {
            Some((key, at)) => {
                Err(at.error(format!("`{key}` has no meaning without a .py source")))
            }
            None => Ok(()),
        }
    }

    /// Gives each keyword argument as `NAME=PYTHON`, sorted by name.
    pub fn keywords(&self, scope: &Scope<'_>) -> Result<Vec<String>> {
        let constexprs = self.constexprs.as_ref().map_or(&[][..], |all| &all.values);
        let mut keywords = Vec::new();
        for (name, value) in constexprs {
            keywords.push(format!("{name}={}", value.to_python(scope)?));
        }
        for CompilerOption { key, max, value } in &self.options {
            if constexprs.iter().any(|(name, _)| name == key) {
                return Err(value.at.error(format!(
                    "`{key}` is in `constexprs` too; give it once, and both the compiler and the kernel get it"
                )));
            }
            let number = value.integer_in(scope, &format!("`{key}`"), 0..=*max)?;
            keywords.push(match (*key, number) {
                ("maxnreg", 0) => format!("{key}=None"),
                ("num_warps" | "num_ctas", _) if !number.is_power_of_two() => {
                    return Err(value.error(format!("`{key}` must be a power of 2, not {number},")));
                }
                _ => format!("{key}={number}"),
            });
        }
        keywords.sort();
        Ok(keywords)
    }
}

/// Stands for the description of the scratch memory that Triton may ask for, which no file describes.
pub(super) fn scratch_argument(at: Location) -> ArgumentSpec {
    ArgumentSpec {
        name: "Triton's scratch memory".into(),
        at,
        kind: ArgumentKind::NullPointer,
    }
}

impl Constexprs {
    fn read(table: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut values = Vec::new();
        for node in table.entries_up_to(MAX_CONSTEXPRS)? {
            let is_name =
                |character: char| is_name_character(character) || character.is_alphabetic();
            if node.key.is_empty() || !node.key.chars().all(is_name) {
                return Err(node.error(format!("`{}` cannot be a parameter's name", node.key)));
            }
            values.push((node.key.into(), Constexpr::read(node, names)?));
        }
        Ok(Self {
            at: table.at(),
            values,
        })
    }
}

impl Constexpr {
    fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        if node.is_list() {
            let items = node.items_up_to(MAX_TUPLE_ITEMS)?.into_iter();
            let items = items.map(|item| Self::read(item, names));
            return items.collect::<Result<_>>().map(Self::Tuple);
        }
        if node.is_table() {
            let code = node.fields(&[&["python"]])?.require("python")?;
            return Template::read_word(code, names).map(Self::Python);
        }

        let text = node.as_text().unwrap_or_default().trim();
        if is_python(text) && !names.is_defined(text) {
            return Template::read(node, names).map(Self::Python);
        }
        let expression = Expression::read_element(node, names).map_err(|mut error| {
            if node.as_text().is_some() && !text.contains(['\'', '(', ' ']) {
                error.message += &format!(
                    "\n  for a string write \"'{text}'\", and for a name in the Python file {{ python = \"{text}\" }}"
                );
            }
            error
        });
        expression.map(Self::Expression)
    }

    fn to_python(&self, scope: &Scope<'_>) -> Result<String> {
        match self {
            Self::Expression(expression) => Ok(python_literal(&expression.evaluate(scope)?)),
            Self::Python(template) => template.render_as_code(scope),
            Self::Tuple(items) => {
                let mut text = String::new();
                for item in items {
                    text += &item.to_python(scope)?;
                    text += ",";
                }
                Ok(format!("({text})"))
            }
        }
    }
}

/// These texts stand for Python's values, in `constexprs` and as the values of axes.
fn is_python(text: &str) -> bool {
    matches!(text, "None" | "True" | "False") || text.starts_with("tl.")
}

fn python_literal(value: &Value) -> String {
    match value {
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) if real.is_finite() => format!("{real:?}"),
        Value::Real(real) => format!("float('{real}')"),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Text(text) if is_python(text) => text.to_string(),
        // A string in JSON is one in Python too.
        Value::Text(text) => serde_json::Value::from(&**text).to_string(),
    }
}
