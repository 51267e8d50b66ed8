//! A benchmark that is a program: where it comes from, how it is built, and how it is run.

use std::time::Duration;

use warpfleet_model::{Program, Source};

use super::duration;
use crate::artifacts::Origin;
use crate::document::{Fields, Node, path_from};
use crate::error::{Location, Result};
use crate::expression::{Names, Scope, Template};

/// Besides `source` and `time_limit`, which kernels have too.
pub(super) const KEYS: &[&str] = &[
    "command",
    "build",
    "revision",
    "env",
    "output",
    "prefix",
    "build_time_limit",
];
pub(super) const DEFAULT_LIMIT: Duration = Duration::from_mins(10);
pub(super) const LONGEST_LIMIT: Duration = Duration::from_hours(24);
const DEFAULT_BUILD_LIMIT: Duration = Duration::from_hours(1);
const MAX_WORDS: usize = 256;
const MAX_STEPS: usize = 32;
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "tcsh"];

#[derive(Debug)]
pub(crate) struct ProgramSpec {
    pub origin: Option<(Origin, Location)>,
    /// What the names of its rows start with, if not with the benchmark's.
    pub prefix: Option<String>,
    build: Vec<Vec<Template>>,
    build_limit: Duration,
    command: Vec<Template>,
    variables: Vec<(String, Template)>,
    output: Option<Template>,
}

impl ProgramSpec {
    pub fn read(path: &str, fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let steps = match fields.get("build") {
            Some(node) if node.items().iter().all(|item| item.is_list()) => {
                node.items_up_to(MAX_STEPS)?
            }
            one => Vec::from_iter(one),
        };
        let prefix = |node: Node<'_>| {
            if node.text()?.is_empty() {
                Ok(String::new())
            } else {
                node.name()
            }
        };
        Ok(Self {
            origin: origin(path, fields)?,
            prefix: fields.optional("prefix", prefix)?,
            build: steps
                .into_iter()
                .map(|step| command(step, names))
                .collect::<Result<_>>()?,
            build_limit: fields
                .optional("build_time_limit", |node| duration(node, LONGEST_LIMIT))?
                .unwrap_or(DEFAULT_BUILD_LIMIT),
            command: command(fields.require("command")?, names)?,
            variables: fields.table("env", MAX_WORDS, |node| {
                Ok((variable_name(node)?, Template::read_word(node, names)?))
            })?,
            output: fields.optional("output", |node| Template::read_word(node, names))?,
        })
    }

    pub fn resolve(&self, source: Source, scope: &Scope<'_>) -> Result<Program> {
        let word = |word: &Template| match word.render(scope)? {
            text if text.contains('\0') => {
                Err(word.at.error("no program can be given the character 0"))
            }
            text => Ok(text),
        };
        let words = |words: &Vec<Template>| words.iter().map(word).collect::<Result<Vec<_>>>();
        let output = |output: &Template| {
            match word(output)? {
            path if path.starts_with('/') || path.is_empty() || path.split('/').any(|part| part == "..") => Err(output
                .at
                .error("`output` must be a file in the program's working folder; leave it out for standard output")),
            path => Ok(path.trim_start_matches("./").into()),
        }
        };
        Ok(Program {
            source,
            build: self.build.iter().map(words).collect::<Result<_>>()?,
            build_limit: self.build_limit,
            command: words(&self.command)?,
            variables: self
                .variables
                .iter()
                .map(|(name, value)| Ok((name.clone(), word(value)?)))
                .collect::<Result<_>>()?,
            output: self.output.as_ref().map(output).transpose()?,
        })
    }
}

fn origin(path: &str, fields: &Fields<'_>) -> Result<Option<(Origin, Location)>> {
    let Some(node) = fields.get("source") else {
        return fields
            .forbid(&["revision"], "without a `source`")
            .map(|()| None);
    };
    let (source, revision) = (
        node.text()?.trim(),
        fields.optional("revision", Node::name)?,
    );
    // As git has it: a colon before any slash makes a URL.
    let is_url = source
        .split('/')
        .next()
        .is_some_and(|first| first.contains(':'));
    let authority = source
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    if authority.is_some_and(|(user, _)| user.contains(':')) {
        return Err(
            node.error("every viewer could read the password in this URL; give git a credential helper or a key")
        );
    }
    if source.is_empty() || source.contains(char::is_control) {
        return Err(node.must_be("a folder or a git URL"));
    }
    let location = if is_url {
        source.into()
    } else {
        path_from(path, source)
    };
    let origin = match revision.or(is_url.then(|| "HEAD".into())) {
        Some(revision) => Origin::Repository { location, revision },
        None => Origin::Folder(if location.is_empty() {
            ".".into()
        } else {
            location
        }),
    };
    Ok(Some((origin, node.at())))
}

fn command(node: Node<'_>, names: &mut Names) -> Result<Vec<Template>> {
    let words = node.items_up_to(MAX_WORDS)?;
    let is_sentence =
        |text: &str| text.trim().is_empty() || (words.len() == 1 && text.contains(' '));
    if words
        .first()
        .and_then(|first| first.as_text())
        .is_none_or(is_sentence)
    {
        return Err(node.must_be("a list of words, such as [\"make\", \"-j\"]; no shell splits it"));
    }
    let script = shell_script(&Vec::from_iter(
        words.iter().map(|word| word.as_text().unwrap_or_default()),
    ));
    let word = |(index, word): (usize, &Node<'_>)| {
        match Template::read_word(*word, names) {
        read if script != Some(index) || read.as_ref().is_ok_and(|template| template.fixed().is_some()) => read,
        _ => Err(word.error(
            "a shell would run an axis's value as code: pass it in `env` or as a further word, and write the script's own braces as {{ and }}",
        )),
    }
    };
    words.iter().enumerate().map(word).collect()
}

/// The position of the text that follows a shell's `-c`.
fn shell_script(words: &[&str]) -> Option<usize> {
    let shell = words
        .iter()
        .position(|word| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word)))?;
    let (mut has_script, mut is_setting) = (false, false);
    for (index, word) in words.iter().enumerate().skip(shell + 1) {
        if word.starts_with(['-', '+']) {
            has_script |= !word.starts_with("--") && word.contains('c');
            // As in `-euo pipefail`.
            is_setting = word.ends_with(['o', 'O']);
        } else if !std::mem::take(&mut is_setting) {
            return has_script.then_some(index);
        }
    }
    None
}

fn variable_name(node: Node<'_>) -> Result<String> {
    match node.key {
        "CUDA_VISIBLE_DEVICES" => {
            Err(node.error("the agent sets CUDA_VISIBLE_DEVICES to the GPU that it has leased"))
        }
        name if name.is_empty()
            || !name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_') =>
        {
            Err(node.error(format!(
                "`{name}` cannot be a variable: use letters, digits and `_`"
            )))
        }
        name => Ok(name.into()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shells_text_is_told_from_its_arguments() {
        let script = |line: &str| super::shell_script(&Vec::from_iter(line.split(' ')));
        let lines = [
            "sh -c text sh x",
            "env A=1 /bin/bash -euo pipefail -c text",
            "bash -lc text",
            "sh run.sh -c x",
            "cc -c x",
        ];
        assert_eq!(lines.map(script), [Some(2), Some(6), Some(2), None, None]);
    }
}
