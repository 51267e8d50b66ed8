//! Reads a program's command or build step, and keeps the values of axes out of shell scripts.

use crate::document::Node;
use crate::error::Result;
use crate::expression::{Names, Scope, Template};

pub(super) const MAX_WORDS: usize = 256;
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "tcsh"];

/// A program and its arguments. There is at least one word.
#[derive(Debug)]
pub(super) struct CommandSpec {
    words: Vec<Template>,
}

impl CommandSpec {
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let items = node.items_up_to(MAX_WORDS)?;
        let texts: Vec<&str> = items
            .iter()
            .map(|item| item.as_text().unwrap_or_default())
            .collect();

        let program = texts.first().copied().unwrap_or_default();
        let is_unsplit_line = texts.len() == 1 && program.contains(' ');
        if program.trim().is_empty() || is_unsplit_line {
            return Err(
                node.must_be("a list of words, such as [\"make\", \"-j\"]; no shell splits it")
            );
        }

        let script_position = shell_script_position(&texts);
        let mut words = Vec::new();
        for (position, item) in items.into_iter().enumerate() {
            if script_position == Some(position) {
                words.push(read_shell_script(item, names)?);
            } else {
                words.push(Template::read_word(item, names)?);
            }
        }
        Ok(Self { words })
    }

    pub fn render(&self, scope: &Scope<'_>) -> Result<Vec<String>> {
        self.words
            .iter()
            .map(|word| render_word(word, scope))
            .collect()
    }
}

/// Renders text that is passed to a process, where a NUL would end it.
pub(super) fn render_word(word: &Template, scope: &Scope<'_>) -> Result<String> {
    let text = word.render(scope)?;
    if text.contains('\0') {
        return Err(word.at.error("no program can be given the character 0"));
    }
    Ok(text)
}

fn read_shell_script(node: Node<'_>, names: &mut Names) -> Result<Template> {
    match Template::read_word(node, names) {
        Ok(script) if script.fixed().is_some() => Ok(script),
        _ => Err(node.error(
            "a shell would run an axis's value as code: pass it in `env` or as a further word, \
             and write the script's own braces as {{ and }}",
        )),
    }
}

/// The position of the word that a shell's `-c` runs as a script.
fn shell_script_position(words: &[&str]) -> Option<usize> {
    let shell_position = words.iter().position(|word| is_shell(word))?;

    let mut has_script = false;
    let mut expects_option_value = false;
    for (position, word) in words.iter().enumerate().skip(shell_position + 1) {
        if word.starts_with(['-', '+']) {
            has_script |= !word.starts_with("--") && word.contains('c');
            // The option `o` takes the next word as its value, as in `-euo pipefail`.
            expects_option_value = word.ends_with(['o', 'O']);
        } else if expects_option_value {
            expects_option_value = false;
        } else {
            return has_script.then_some(position);
        }
    }
    None
}

fn is_shell(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    SHELLS.contains(&file_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script_position(line: &str) -> Option<usize> {
        let words: Vec<&str> = line.split(' ').collect();
        shell_script_position(&words)
    }

    #[test]
    fn a_shells_script_is_told_from_its_arguments() {
        assert_eq!(script_position("sh -c text sh x"), Some(2));
        assert_eq!(
            script_position("env A=1 /bin/bash -euo pipefail -c text"),
            Some(6)
        );
        assert_eq!(script_position("bash -lc text"), Some(2));
        assert_eq!(script_position("sh run.sh -c x"), None);
        assert_eq!(script_position("cc -c x"), None);
    }
}
