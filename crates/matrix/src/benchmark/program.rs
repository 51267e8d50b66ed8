//! Reads a benchmark that is a program: where it comes from, how it is built, and how it is run.

use std::collections::BTreeMap;
use std::time::Duration;

use warpfleet_model::{Origin, Program, Source};

use super::command::{CommandSpec, MAX_WORDS, render_word};
use super::quantities::read_duration;
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::expression::{Names, Scope, Template, is_name_character};
use crate::paths::resolve_path;
use crate::value::Value;

/// GitHub and Azure DevOps take an access token in place of the user's name. Their tokens are at least this
/// long, and GitHub's user names are shorter.
const MIN_TOKEN_BYTES: usize = 40;
/// A program also has `source` and `time_limit`, which it shares with kernels.
pub(super) const PROGRAM_KEYS: &[&str] = &[
    "command",
    "build",
    "revision",
    "env",
    "output",
    "prefix",
    "build_time_limit",
    "capture",
];
pub(super) const DEFAULT_TIME_LIMIT: Duration = Duration::from_mins(10);
pub(super) const MAX_TIME_LIMIT: Duration = Duration::from_hours(24);
const DEFAULT_BUILD_TIME_LIMIT: Duration = Duration::from_hours(1);
const MAX_BUILD_STEPS: usize = 32;

/// Where a program's source is, and where its benchmark file says so.
#[derive(Clone, Debug)]
pub struct ProgramOrigin {
    pub origin: Origin,
    pub at: Location,
}

#[derive(Debug)]
pub(crate) struct ProgramSpec {
    pub origin: Option<ProgramOrigin>,
    /// What the names of the program's rows start with, if that is not the benchmark's name.
    pub prefix: Option<String>,
    build: Vec<CommandSpec>,
    build_limit: Duration,
    command: CommandSpec,
    variables: Vec<Variable>,
    output: Option<Template>,
    captured_kernels: Option<Vec<String>>,
}

/// An environment variable of the command.
#[derive(Debug)]
struct Variable {
    name: String,
    value: Template,
}

impl ProgramSpec {
    pub fn read(path: &str, fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let build_steps = build_steps(fields)?;
        let origin = read_origin(path, fields)?;
        let prefix = fields.optional("prefix", read_prefix)?;

        let mut build = Vec::new();
        for step in build_steps {
            build.push(CommandSpec::read(step, names)?);
        }
        let build_limit = fields.optional("build_time_limit", |node| {
            read_duration(node, MAX_TIME_LIMIT)
        })?;

        let command = CommandSpec::read(fields.require("command")?, names)?;
        let mut variables = Vec::new();
        for node in fields.entries_of("env", MAX_WORDS)? {
            variables.push(Variable::read(node, names)?);
        }

        Ok(Self {
            origin,
            prefix,
            build,
            build_limit: build_limit.unwrap_or(DEFAULT_BUILD_TIME_LIMIT),
            command,
            variables,
            output: fields.optional("output", |node| Template::read_word(node, names))?,
            captured_kernels: read_capture(fields)?,
        })
    }

    pub fn resolve(&self, source: Source, scope: &Scope<'_>) -> Result<Program> {
        let build = self
            .build
            .iter()
            .map(|step| step.render(scope))
            .collect::<Result<_>>()?;
        let command = self.command.render(scope)?;

        let mut variables = BTreeMap::new();
        for variable in &self.variables {
            variables.insert(variable.name.clone(), render_word(&variable.value, scope)?);
        }
        let output = match &self.output {
            Some(template) => Some(render_output_path(template, scope)?),
            None => None,
        };
        Ok(Program {
            source,
            build,
            build_limit: self.build_limit,
            command,
            variables,
            output,
            captured_kernels: self.captured_kernels.clone(),
        })
    }
}

/// `capture` is true or false, or else names the kernels to capture.
fn read_capture(fields: &Fields<'_>) -> Result<Option<Vec<String>>> {
    let Some(node) = fields.get("capture") else {
        return Ok(None);
    };
    let patterns = match node.unquoted_value() {
        Ok(Value::Bool(false)) => return Ok(None),
        Ok(Value::Bool(true)) => Vec::new(),
        _ if node.items().is_empty() => return Err(node.must_be("true, or the names of kernels")),
        _ => fields.list("capture", MAX_WORDS, Node::name)?,
    };
    fields.forbid(
        &["output"],
        "beside `capture`, whose results are the kernels' times",
    )?;
    Ok(Some(patterns))
}

/// `build` is either one command or a list of commands.
fn build_steps<'a>(fields: &Fields<'a>) -> Result<Vec<Node<'a>>> {
    let Some(node) = fields.get("build") else {
        return Ok(Vec::new());
    };
    if node.items().into_iter().all(Node::is_list) {
        return node.items_up_to(MAX_BUILD_STEPS);
    }
    Ok(vec![node])
}

/// Unlike other names, a prefix may be empty.
fn read_prefix(node: Node<'_>) -> Result<String> {
    if node.text()?.is_empty() {
        return Ok(String::new());
    }
    node.name()
}

fn render_output_path(template: &Template, scope: &Scope<'_>) -> Result<String> {
    let path = render_word(template, scope)?;
    let leaves_folder = path.starts_with('/') || path.split('/').any(|part| part == "..");
    if path.is_empty() || leaves_folder {
        return Err(template.at.error(
            "`output` must be a file in the program's working folder; leave it out for standard output",
        ));
    }
    Ok(path.trim_start_matches("./").into())
}

fn read_origin(path: &str, fields: &Fields<'_>) -> Result<Option<ProgramOrigin>> {
    let Some(node) = fields.get("source") else {
        fields.forbid(&["revision"], "without a `source`")?;
        return Ok(None);
    };
    let source = node.text()?.trim();
    let revision = fields.optional("revision", Node::name)?;

    if has_password(source) {
        return Err(node.error(
            "every viewer could read the password in this URL; give git a credential helper or a key",
        ));
    }
    if source.is_empty() || source.contains(char::is_control) {
        return Err(node.must_be("a folder or a git URL"));
    }

    let origin = if is_git_url(source) {
        Origin::Repository {
            location: source.into(),
            revision: revision.unwrap_or_else(|| "HEAD".into()),
        }
    } else {
        let location = resolve_path(path, source);
        match revision {
            Some(revision) => Origin::Repository { location, revision },
            None if location.is_empty() => Origin::Folder(".".into()),
            None => Origin::Folder(location),
        }
    };
    Ok(Some(ProgramOrigin {
        origin,
        at: node.at(),
    }))
}

/// This is git's own rule: a colon before any slash makes a URL.
fn is_git_url(source: &str) -> bool {
    before_first_slash(source).contains(':')
}

fn has_password(url: &str) -> bool {
    let Some((_scheme, rest)) = url.split_once("://") else {
        return false;
    };
    let Some((user_info, _host)) = before_first_slash(rest).rsplit_once('@') else {
        return false;
    };
    user_info.contains(':') || user_info.len() >= MIN_TOKEN_BYTES
}

fn before_first_slash(text: &str) -> &str {
    text.split('/').next().unwrap_or(text)
}

impl Variable {
    fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let name = node.key;
        if name == "CUDA_VISIBLE_DEVICES" {
            return Err(
                node.error("the agent sets CUDA_VISIBLE_DEVICES to the GPU that it has leased")
            );
        }
        if name.is_empty() || !name.chars().all(is_name_character) {
            return Err(node.error(format!(
                "`{name}` cannot be a variable: use letters, digits and `_`"
            )));
        }
        Ok(Self {
            name: name.into(),
            value: Template::read_word(node, names)?,
        })
    }
}
