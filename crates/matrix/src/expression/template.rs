//! Text with expressions in braces, such as `scale_{variant}`.

use super::{Expression, Names, Scope};
use crate::document::Node;
use crate::error::{Location, Result};
use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Template {
    /// Each piece of text, and the expression after it.
    pieces: Vec<(String, Option<Expression>)>,
    pub at: Location,
}

const MAX_BYTES: usize = 2000;

impl Template {
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut rest = node.text()?.trim();
        if rest.len() > MAX_BYTES {
            return Err(node.must_be(&format!("{MAX_BYTES} characters long at most")));
        }
        let mut pieces = Vec::new();
        while let Some((text, after)) = rest.split_once('{') {
            let (expression, after) = after
                .split_once('}')
                .ok_or_else(|| node.error("a `{` has no `}`"))?;
            pieces.push((
                text.into(),
                Some(Expression::parse(expression, node.at(), names)?),
            ));
            rest = after;
        }
        pieces.push((rest.into(), None));
        Ok(Self {
            pieces,
            at: node.at(),
        })
    }

    /// A word for a program. It keeps its spaces, may be a number, and has `{{` and `}}` for braces of its own.
    pub fn read_word(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let word = node.value()?.to_string();
        if word.len() > MAX_BYTES {
            return Err(node.must_be(&format!("{MAX_BYTES} characters long at most")));
        }
        let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), word.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            text += &rest[..at];
            if brace == "}" || after.starts_with(brace) {
                text += brace;
                rest = after.strip_prefix(brace).unwrap_or(after);
                continue;
            }
            let hint = "write {{ and }} for braces that the program is to get";
            let (expression, after) = after
                .split_once('}')
                .ok_or_else(|| node.error(format!("a `{{` has no `}}`; {hint}")))?;
            let expression = Expression::parse(expression, node.at(), names);
            pieces.push((
                std::mem::take(&mut text),
                Some(
                    expression
                        .map_err(|error| node.error(format!("{}\n  {hint}", error.message)))?,
                ),
            ));
            rest = after;
        }
        pieces.push((text + rest, None));
        Ok(Self {
            pieces,
            at: node.at(),
        })
    }

    pub fn of_expression(expression: Expression) -> Self {
        Self {
            at: expression.at.clone(),
            pieces: vec![(String::new(), Some(expression))],
        }
    }

    /// The text, if it is the same for every cell.
    pub fn fixed(&self) -> Option<&str> {
        if let [(text, None)] = &self.pieces[..] {
            Some(text)
        } else {
            None
        }
    }

    pub fn render(&self, scope: &Scope<'_>) -> Result<String> {
        self.render_with(scope, Value::to_string)
    }

    /// A whole real keeps its point, lest the compiler divide it as an integer.
    pub fn render_as_code(&self, scope: &Scope<'_>) -> Result<String> {
        self.render_with(scope, |value| {
            if let Value::Real(real) = value {
                format!("{real:?}")
            } else {
                value.to_string()
            }
        })
    }

    fn render_with(&self, scope: &Scope<'_>, spell: fn(&Value) -> String) -> Result<String> {
        let mut rendered = String::new();
        for (text, expression) in &self.pieces {
            rendered += text;
            if let Some(expression) = expression {
                rendered += &spell(&expression.evaluate(scope)?);
            }
        }
        Ok(rendered)
    }
}
