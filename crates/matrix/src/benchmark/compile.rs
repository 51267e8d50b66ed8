//! What a benchmark tells the compiler.

use crate::document::{Fields, Node, path_from};
use crate::error::Result;
use crate::expression::{Expression, Names, Scope, Template};
use crate::value::Value;

pub(super) const KEYS: &[&str] = &["options", "defines", "include"];
const MAX_ENTRIES: usize = 256;

#[derive(Debug)]
pub(crate) struct CompileSpec {
    options: Vec<Template>,
    defines: Vec<(String, Template)>,
    include: Vec<Template>,
}

impl CompileSpec {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        Ok(Self {
            options: fields.list("options", MAX_ENTRIES, |node| Template::read(node, names))?,
            defines: fields.table("defines", MAX_ENTRIES, |node| {
                Ok((node.key.into(), define(node, names)?))
            })?,
            include: fields.list("include", MAX_ENTRIES, |node| Template::read(node, names))?,
        })
    }

    /// Folders are relative to `file`.
    pub fn options(&self, file: &str, scope: &Scope<'_>) -> Result<Vec<String>> {
        let folder = |folder: &str| format!("-I{}", path_from(file, folder.trim()));
        let options = self.options.iter().map(|option| {
            option.render_as_code(scope).map(|option| {
                option
                    .strip_prefix("-I")
                    .map_or_else(|| option.clone(), folder)
            })
        });
        let defines = self.defines.iter().map(|(name, value)| {
            value
                .render_as_code(scope)
                .map(|value| format!("-D{name}={value}"))
        });
        let include = self
            .include
            .iter()
            .map(|path| path.render(scope).map(|path| folder(&path)));
        options.chain(defines).chain(include).collect()
    }
}

/// An expression if it reads an axis, like the other keys; else text for the compiler, such as `float` or `1.0`.
fn define(node: Node<'_>, names: &mut Names) -> Result<Template> {
    match node.value()? {
        Value::Text(_) => match Expression::read(node, names) {
            Ok(expression) if expression.reads_any_name() => {
                Ok(Template::of_expression(expression))
            }
            _ => Template::read(node, names),
        },
        _ => Expression::read(node, names).map(Template::of_expression),
    }
}
