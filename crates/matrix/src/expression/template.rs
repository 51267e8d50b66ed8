//! Text with expressions in braces, such as `scale_{variant}`.

use super::{Expression, Names, Scope};
use crate::document::Node;
use crate::error::{Location, Result};
use crate::value::Value;

/// The mangled names of some libraries' kernels have thousands of characters.
const MAX_BYTES: usize = 16_000;
const BRACES_HINT: &str = "write {{ and }} for braces that the program is to get";

#[derive(Clone, Debug)]
pub(crate) struct Template {
    placeholders: Vec<Placeholder>,
    /// The text after the last placeholder, or all of the text if there is none.
    tail: String,
    pub at: Location,
}

#[derive(Clone, Debug)]
struct Placeholder {
    text_before: String,
    expression: Expression,
}

impl Template {
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let text = node.text()?.trim();
        check_length(text, node)?;

        let mut placeholders = Vec::new();
        let tail = for_each_placeholder(text, node, |text_before, inside| {
            placeholders.push(Placeholder {
                text_before: text_before.into(),
                expression: Expression::parse(inside, node.at(), names)?,
            });
            Ok(())
        })?;
        Ok(Self {
            placeholders,
            tail: tail.into(),
            at: node.at(),
        })
    }

    /// Reads a word for a program. It keeps its spaces, may be a number, and has `{{` and `}}` for braces of its own.
    pub fn read_word(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let word = node.value()?.to_string();
        check_length(&word, node)?;

        let mut placeholders = Vec::new();
        let mut text = String::new();
        let mut rest = word.as_str();
        while let Some(offset) = rest.find(['{', '}']) {
            text += &rest[..offset];
            let (brace, after_brace) = rest[offset..].split_at(1);

            // A doubled brace stands for itself, and so does a `}` that closes nothing.
            if brace == "}" || after_brace.starts_with(brace) {
                text += brace;
                rest = after_brace.strip_prefix(brace).unwrap_or(after_brace);
                continue;
            }

            let Some((inside, after)) = after_brace.split_once('}') else {
                return Err(node.error(format!("a `{{` has no `}}`; {BRACES_HINT}")));
            };
            let expression = Expression::parse(inside, node.at(), names)
                .map_err(|error| node.error(format!("{}\n  {BRACES_HINT}", error.message)))?;
            placeholders.push(Placeholder {
                text_before: std::mem::take(&mut text),
                expression,
            });
            rest = after;
        }
        Ok(Self {
            placeholders,
            tail: text + rest,
            at: node.at(),
        })
    }

    pub fn of_expression(expression: Expression) -> Self {
        Self {
            at: expression.at.clone(),
            placeholders: vec![Placeholder {
                text_before: String::new(),
                expression,
            }],
            tail: String::new(),
        }
    }

    /// The text, if it is the same for every cell.
    pub fn fixed(&self) -> Option<&str> {
        self.placeholders.is_empty().then_some(&self.tail)
    }

    /// The text that every cell's ends with.
    pub fn ending(&self) -> &str {
        &self.tail
    }

    pub fn render(&self, scope: &Scope<'_>) -> Result<String> {
        self.render_with(scope, Value::to_string)
    }

    /// Renders text for the compiler. A whole real keeps its point, or the compiler would divide it as an integer.
    pub fn render_as_code(&self, scope: &Scope<'_>) -> Result<String> {
        self.render_with(scope, |value| match value {
            Value::Real(real) => format!("{real:?}"),
            _ => value.to_string(),
        })
    }

    fn render_with(&self, scope: &Scope<'_>, spell: fn(&Value) -> String) -> Result<String> {
        let mut rendered = String::new();
        for placeholder in &self.placeholders {
            rendered += &placeholder.text_before;
            rendered += &spell(&placeholder.expression.evaluate(scope)?);
        }
        Ok(rendered + &self.tail)
    }
}

/// Calls `visit` with the text before each pair of braces and with the text inside it. Returns the text after
/// the last pair. `node` is the value that holds `text`, and gives an error its line.
pub(crate) fn for_each_placeholder<'a>(
    text: &'a str,
    node: Node<'_>,
    mut visit: impl FnMut(&str, &str) -> Result<()>,
) -> Result<&'a str> {
    let mut rest = text;
    while let Some((text_before, opened)) = rest.split_once('{') {
        let Some((inside, after)) = opened.split_once('}') else {
            return Err(node.error("a `{` has no `}`"));
        };
        visit(text_before, inside)?;
        rest = after;
    }
    Ok(rest)
}

fn check_length(text: &str, node: Node<'_>) -> Result<()> {
    if text.len() > MAX_BYTES {
        return Err(node.must_be(&format!("{MAX_BYTES} characters long at most")));
    }
    Ok(())
}
