//! Escapes text for Markdown, as in a comment on a pull request.

use std::io::{self, Write};

use crate::console::printable;

const SPECIAL_CHARACTERS: &str = "\\`*[]<>|~&$#@!";

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let mut previous = ' ';
    for character in printable(text).chars() {
        // An underscore inside a word starts no emphasis.
        let starts_emphasis = character == '_' && !previous.is_alphanumeric();
        if starts_emphasis || SPECIAL_CHARACTERS.contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { ' ' } else { character });
        previous = character;
    }
    escaped
}

/// Escapes text, but keeps what stands between backticks as code, in which no character is special.
pub fn prose(text: &str) -> String {
    let are_backticks_paired = text.matches('`').count().is_multiple_of(2);
    if !are_backticks_paired || text.contains("``") || text.contains('\n') {
        return escape(text);
    }

    let mut escaped = String::new();
    let mut is_code = false;
    for part in text.split('`') {
        if is_code {
            escaped += &format!("`{}`", printable(part));
        } else {
            escaped += &escape(part);
        }
        is_code = !is_code;
    }
    escaped
}

pub fn write_row(out: &mut dyn Write, cells: &[String]) -> io::Result<()> {
    let escaped: Vec<String> = cells.iter().map(|cell| escape(cell)).collect();
    writeln!(out, "| {} |", escaped.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_whole_code_spans_and_escapes_all_else() {
        assert_eq!(prose("<b> `__f<T>` *"), r"\<b\> `__f<T>` \*");
        assert_eq!(prose("a ` <b>"), r"a \` \<b\>");
        assert_eq!(prose("`` <b> `a`"), r"\`\` \<b\> \`a\`");
    }
}
