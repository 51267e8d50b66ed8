//! Reads what a benchmark tells the compiler, and turns it into the compiler's options.

use warpfleet_wording::not_among;

use crate::document::{Fields, Node};
use crate::error::Result;
use crate::expression::{Expression, Names, Scope, Template};
use crate::paths::resolve_path;
use crate::value::Value;

pub(super) const COMPILE_KEYS: &[&str] = &["options", "defines", "include", "compiler"];
/// This stands among a build's options if the benchmark asks for nvcc. No compiler gets to see it.
pub const NVCC_OPTION: &str = "--compiler=nvcc";
const MAX_ENTRIES: usize = 256;

#[derive(Debug)]
pub(crate) struct CompileSpec {
    options: Vec<Template>,
    defines: Vec<Define>,
    include_folders: Vec<Template>,
    wants_nvcc: bool,
}

#[derive(Debug)]
struct Define {
    name: String,
    value: Template,
}

impl CompileSpec {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let options = fields.list("options", MAX_ENTRIES, |node| Template::read(node, names))?;
        let mut defines = Vec::new();
        for node in fields.entries_of("defines", MAX_ENTRIES)? {
            defines.push(Define {
                name: node.key.into(),
                value: read_define_value(node, names)?,
            });
        }
        let include_folders =
            fields.list("include", MAX_ENTRIES, |node| Template::read(node, names))?;
        Ok(Self {
            options,
            defines,
            include_folders,
            wants_nvcc: fields.optional("compiler", names_nvcc)?.unwrap_or(false),
        })
    }

    /// The options for one cell. Include folders are relative to the benchmark's `file`.
    pub fn options(&self, file: &str, scope: &Scope<'_>) -> Result<Vec<String>> {
        let mut options = Vec::new();
        for template in &self.options {
            let option = template.render_as_code(scope)?;
            match option.strip_prefix("-I") {
                Some(folder) => options.push(include_option(file, folder)),
                None => options.push(option),
            }
        }
        for define in &self.defines {
            options.push(format!(
                "-D{}={}",
                define.name,
                define.value.render_as_code(scope)?
            ));
        }
        options.extend(self.include_options(file, scope)?);
        Ok(options)
    }

    /// Only these options apply to Python, which imports from the folders.
    pub fn include_options(&self, file: &str, scope: &Scope<'_>) -> Result<Vec<String>> {
        let mut options = Vec::new();
        for folder in &self.include_folders {
            options.push(include_option(file, &folder.render(scope)?));
        }
        if self.wants_nvcc {
            options.push(NVCC_OPTION.into());
        }
        Ok(options)
    }
}

fn names_nvcc(node: Node<'_>) -> Result<bool> {
    match node.text()?.to_lowercase().as_str() {
        "nvcc" => Ok(true),
        "auto" => Ok(false),
        other => Err(node.error(not_among("compiler", other, ["auto", "nvcc"]))),
    }
}

fn include_option(file: &str, folder: &str) -> String {
    format!("-I{}", resolve_path(file, folder.trim()))
}

/// Text that reads an axis or another name is an expression, as it is under other keys. Any other text,
/// such as `float` or `1.0`, is meant for the compiler.
fn read_define_value(node: Node<'_>, names: &mut Names) -> Result<Template> {
    let is_text = matches!(node.value()?, Value::Text(_));
    let expression = Expression::read(node, names);
    if is_text && !expression.as_ref().is_ok_and(Expression::reads_any_name) {
        return Template::read(node, names);
    }
    expression.map(Template::of_expression)
}
