//! The kernels and structs that a CUDA source declares, read without a compiler. Good enough for a first draft.

use regex::Regex;

#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub name: String,
    /// Without qualifiers and stars, such as `unsigned int`.
    pub base: String,
    pub is_pointer: bool,
    /// Of an array in a struct.
    pub count: Option<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Kernel {
    /// With its namespaces.
    pub name: String,
    /// A type parameter's base is `typename` or `class`.
    pub template: Vec<Declared>,
    pub parameters: Vec<Declared>,
    pub body: String,
}

/// A source without its comments, strings, attributes and preprocessor lines.
pub struct Source(String);

const QUALIFIERS: [&str; 8] = [
    "const",
    "volatile",
    "struct",
    "enum",
    "__restrict__",
    "__restrict",
    "restrict",
    "__grid_constant__",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns in this file are valid")
}

/// What lies between the bracket that `text` starts with and its partner, and what follows.
fn bracketed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let (inner, mut depth) = (text.trim_start().strip_prefix(open)?, 1);
    let end = inner.find(|character| {
        depth += i32::from(character == open) - i32::from(character == close);
        depth == 0
    })?;
    Some((&inner[..end], &inner[end + 1..]))
}

fn declarations(list: &str) -> Vec<Declared> {
    let mut depth = 0;
    let items = list.split(|character| {
        depth += i32::from("<([".contains(character)) - i32::from(">)]".contains(character));
        character == ',' && depth == 0
    });
    let declared = |(index, item): (usize, &str)| {
        let item = item.split('=').next()?;
        let (head, sides) = item
            .split_once('[')
            .map_or((item, None), |(head, sides)| (head, Some(sides)));
        let mut words: Vec<_> = head
            .split([' ', '*', '&'])
            .filter(|word| !word.is_empty() && !QUALIFIERS.contains(word))
            .collect();
        let name = if words.len() > 1 {
            words.pop()?.into()
        } else {
            format!("argument_{}", index + 1)
        };
        let count = sides.map(|sides| {
            sides
                .split(']')
                .next()
                .and_then(|side| side.trim().parse().ok())
                .unwrap_or(1)
        });
        let is_pointer = head.contains(['*', '&']);
        Some(Declared {
            name,
            base: words.join(" ").replace("std::", ""),
            is_pointer,
            count,
        })
        .filter(|_| is_pointer || !matches!(words[..], [] | ["void"]))
    };
    items.enumerate().filter_map(declared).collect()
}

impl Source {
    pub fn new(text: &str) -> Self {
        let noise = pattern(
            r#"(?m)//.*$|(?s:/\*.*?\*/)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:.*\\\r?\n)*.*$"#,
        );
        let attributes = pattern(
            r"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__|__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)",
        );
        Self(
            attributes
                .replace_all(&noise.replace_all(text, " "), " ")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    /// Those that have a body.
    pub fn kernels(&self) -> Vec<Kernel> {
        let (mut kernels, mut scopes, mut start) = (Vec::new(), Vec::new(), 0);
        for (at, delimiter) in self.0.match_indices(['{', '}', ';']) {
            let statement = &self.0[start..at];
            start = at + 1;
            match delimiter {
                "{" => {
                    let namespaces = scopes.iter().flatten().map(|name| format!("{name}::"));
                    kernels.extend(
                        statement
                            .contains("__global__")
                            .then(|| kernel(statement, &self.0[at..], namespaces.collect()))
                            .flatten(),
                    );
                    scopes.push(statement.trim().strip_prefix("namespace ").map(str::trim));
                }
                "}" => drop(scopes.pop()),
                _ => {}
            }
        }
        kernels
    }

    pub fn fields_of(&self, name: &str) -> Option<Vec<Declared>> {
        let named = self
            .0
            .split_once(&format!("struct {name} {{"))
            .or_else(|| self.0.split_once(&format!("struct {name}{{")));
        let by_typedef = || {
            Some(
                self.0
                    .split_once(&format!("}} {name};"))?
                    .0
                    .rsplit_once('{')?
                    .1,
            )
        };
        let body = named
            .and_then(|(_, rest)| rest.split('}').next())
            .or_else(by_typedef)?;
        let fields = body
            .split(';')
            .filter(|member| !member.contains('('))
            .flat_map(|member| {
                // In `int a, b` the later names share the first one's type.
                let first = declarations(member).into_iter().next();
                let later = member.split(',').skip(1).flat_map(|name| {
                    declarations(&format!(
                        "{} {name}",
                        first.as_ref().map_or("", |first| &first.base)
                    ))
                });
                first.clone().into_iter().chain(later).collect::<Vec<_>>()
            });
        Some(fields.collect::<Vec<_>>()).filter(|fields| !fields.is_empty())
    }

    /// What a `typedef` or a `using` calls `name`.
    pub fn alias_of(&self, name: &str) -> Option<&str> {
        self.0.split(';').map(str::trim).find_map(|statement| {
            let by_typedef = || {
                statement
                    .rsplit_once("typedef ")?
                    .1
                    .strip_suffix(name)?
                    .strip_suffix(' ')
            };
            by_typedef()
                .or_else(|| Some(statement.rsplit_once(&format!("using {name} ="))?.1.trim()))
        })
    }
}

fn kernel(head: &str, rest: &str, namespaces: String) -> Option<Kernel> {
    let (template, head) = head
        .split_once("template")
        .and_then(|(_, after)| bracketed(after, '<', '>'))
        .unwrap_or(("", head));
    let open = head.find('(')?;
    let parameters = declarations(bracketed(&head[open..], '(', ')')?.0).into_iter();
    Some(Kernel {
        name: namespaces + head[..open].split_whitespace().last()?,
        template: declarations(template),
        parameters: parameters
            .map(|one| Declared {
                is_pointer: one.is_pointer || one.count.is_some(),
                count: None,
                ..one
            })
            .collect(),
        body: bracketed(rest, '{', '}')
            .map_or(rest, |(body, _)| body)
            .chars()
            .take(100_000)
            .collect(),
    })
}
