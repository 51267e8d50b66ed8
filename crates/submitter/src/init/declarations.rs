//! Reads the kernels and structs of a CUDA source without a compiler, well enough for a first guess.

use regex::Regex;

/// A kernel's body is searched for hints, but no further than this.
const MAX_BODY_CHARS: usize = 100_000;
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
/// Matches comments, string and character literals, and preprocessor lines.
const NOT_CODE_PATTERN: &str =
    r#"(?m)//.*$|(?s:/\*.*?\*/)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:.*\\\r?\n)*.*$"#;
/// Matches the attributes whose parentheses could be taken for a parameter list.
const ATTRIBUTE_PATTERN: &str = r"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__|__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)";

/// A parameter of a kernel or of a template, or a field of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: String,
    /// The type without qualifiers and stars, such as `unsigned int`.
    pub type_name: String,
    pub is_pointer: bool,
    pub array_length: Option<usize>,
}

impl Declaration {
    pub fn scalar(name: String, type_name: &str) -> Self {
        Self {
            name,
            type_name: type_name.into(),
            is_pointer: false,
            array_length: None,
        }
    }

    /// Whether one of `words` is a part of the name between underscores. A word of three letters or
    /// more may also start or end the name.
    pub fn is_named_like(&self, words: &[&str]) -> bool {
        let name = self.name.to_lowercase();
        if name.split('_').any(|part| words.contains(&part)) {
            return true;
        }
        let mut long_words = words.iter().filter(|word| word.len() > 2);
        long_words.any(|word| name.starts_with(word) || name.ends_with(word))
    }
}

#[derive(Debug, PartialEq)]
pub struct Kernel {
    /// The name with its namespaces.
    pub name: String,
    /// The `type_name` of a type parameter is `typename` or `class`.
    pub template_parameters: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
    pub body: String,
}

impl Kernel {
    pub fn is_two_dimensional(&self) -> bool {
        self.body.contains("Idx.y")
    }
}

#[derive(Default)]
pub struct Source {
    /// The source on one line, without its comments, literals, attributes and preprocessor lines.
    code: String,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let code = blank_out(text, NOT_CODE_PATTERN);
        let code = blank_out(&code, ATTRIBUTE_PATTERN);
        let words: Vec<_> = code.split_whitespace().collect();
        Self {
            code: words.join(" "),
        }
    }

    /// Lists the kernels that have a body.
    pub fn kernels(&self) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        // Each open brace has an entry here, which is a name if the brace opens a namespace.
        let mut scopes: Vec<Option<&str>> = Vec::new();
        let mut statement_start = 0;
        for (position, delimiter) in self.code.match_indices(['{', '}', ';']) {
            let statement = &self.code[statement_start..position];
            statement_start = position + 1;

            if delimiter == "{" {
                if statement.contains("__global__") {
                    let prefix: String = scopes
                        .iter()
                        .flatten()
                        .map(|name| format!("{name}::"))
                        .collect();
                    kernels.extend(parse_kernel(statement, &self.code[position..], &prefix));
                }
                scopes.push(statement.trim().strip_prefix("namespace ").map(str::trim));
            } else if delimiter == "}" {
                scopes.pop();
            }
        }
        kernels
    }

    /// Returns `None` unless a struct of this name is found, and has fields.
    pub fn fields_of(&self, name: &str) -> Option<Vec<Declaration>> {
        let body = self
            .struct_body(name)
            .or_else(|| self.typedef_struct_body(name))?;
        let mut fields = Vec::new();
        for member in body.split(';') {
            let is_function = member.contains('(');
            if !is_function {
                fields.extend(parse_fields(member));
            }
        }
        if fields.is_empty() {
            None
        } else {
            Some(fields)
        }
    }

    /// Finds the body in `struct Name { body }`.
    fn struct_body(&self, name: &str) -> Option<&str> {
        let (_, after_brace) = self
            .code
            .split_once(&format!("struct {name} {{"))
            .or_else(|| self.code.split_once(&format!("struct {name}{{")))?;
        after_brace.split('}').next()
    }

    /// Finds the body in `typedef struct { body } Name;`.
    fn typedef_struct_body(&self, name: &str) -> Option<&str> {
        let (before_brace, _) = self.code.split_once(&format!("}} {name};"))?;
        let (_, body) = before_brace.rsplit_once('{')?;
        Some(body)
    }

    /// Finds the type that a `typedef` or a `using` gives the name `alias`.
    pub fn alias_of(&self, alias: &str) -> Option<&str> {
        let mut statements = self.code.split(';').map(str::trim);
        statements.find_map(|statement| {
            type_in_typedef(statement, alias).or_else(|| type_in_using(statement, alias))
        })
    }
}

fn blank_out(text: &str, pattern: &str) -> String {
    let regex = Regex::new(pattern).expect("the patterns in this file are valid");
    regex.replace_all(text, " ").into_owned()
}

fn type_in_typedef<'a>(statement: &'a str, alias: &str) -> Option<&'a str> {
    let (_, definition) = statement.rsplit_once("typedef ")?;
    definition.strip_suffix(alias)?.strip_suffix(' ')
}

fn type_in_using<'a>(statement: &'a str, alias: &str) -> Option<&'a str> {
    let (_, type_name) = statement.rsplit_once(&format!("using {alias} ="))?;
    Some(type_name.trim())
}

/// `head` is the kernel's text before its opening brace, and `from_brace` is the source from that brace on.
fn parse_kernel(head: &str, from_brace: &str, namespace_prefix: &str) -> Option<Kernel> {
    let mut template_parameters = Vec::new();
    let mut signature = head;
    if let Some((_, after_keyword)) = head.split_once("template")
        && let Some(template) = Bracketed::parse(after_keyword, '<', '>')
    {
        template_parameters = parse_list(template.inside);
        signature = template.after;
    }

    let (before_parameters, from_parameters) = signature.split_at(signature.find('(')?);
    let name = before_parameters.split_whitespace().last()?;
    let mut parameters = parse_list(Bracketed::parse(from_parameters, '(', ')')?.inside);
    // A parameter that is written as an array is a pointer.
    for parameter in &mut parameters {
        if parameter.array_length.is_some() {
            parameter.array_length = None;
            parameter.is_pointer = true;
        }
    }

    let body = Bracketed::parse(from_brace, '{', '}').map_or(from_brace, |body| body.inside);
    Some(Kernel {
        name: format!("{namespace_prefix}{name}"),
        template_parameters,
        parameters,
        body: body.chars().take(MAX_BODY_CHARS).collect(),
    })
}

/// Reads one statement of a struct. In `int a, b`, the later names share the first one's type.
fn parse_fields(member: &str) -> Vec<Declaration> {
    let mut fields = parse_list(member);
    fields.truncate(1);
    let type_name = fields
        .first()
        .map(|first| first.type_name.clone())
        .unwrap_or_default();
    for name in member.split(',').skip(1) {
        fields.extend(parse_list(&format!("{type_name} {name}")));
    }
    fields
}

/// Reads declarations that are separated by commas.
fn parse_list(list: &str) -> Vec<Declaration> {
    let mut depth = 0;
    let items = list.split(|character| {
        match character {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    });
    items
        .enumerate()
        .filter_map(|(index, item)| parse_declaration(item, index + 1))
        .collect()
}

/// A declaration without a name is named after its `number`. An empty one and a lone `void` give `None`.
fn parse_declaration(item: &str, number: usize) -> Option<Declaration> {
    let without_default = item.split('=').next()?;
    let (head, array_length) = match without_default.split_once('[') {
        Some((head, after_bracket)) => (head, Some(parse_array_length(after_bracket))),
        None => (without_default, None),
    };
    let is_pointer = head.contains(['*', '&']);

    let mut words: Vec<_> = head
        .split([' ', '*', '&'])
        .filter(|word| !word.is_empty() && !QUALIFIERS.contains(word))
        .collect();
    let name = if words.len() > 1 {
        words.pop()?.into()
    } else {
        format!("argument_{number}")
    };
    if !is_pointer && matches!(words[..], [] | ["void"]) {
        return None;
    }
    Some(Declaration {
        name,
        type_name: words.join(" ").replace("std::", ""),
        is_pointer,
        array_length,
    })
}

/// A length that is no plain number is taken for 1.
fn parse_array_length(after_bracket: &str) -> usize {
    let length = after_bracket.split(']').next().unwrap_or_default();
    length.trim().parse().unwrap_or(1)
}

/// A text that starts with a bracket, split at the matching bracket.
struct Bracketed<'a> {
    inside: &'a str,
    after: &'a str,
}

impl<'a> Bracketed<'a> {
    fn parse(text: &'a str, open: char, close: char) -> Option<Self> {
        let after_open = text.trim_start().strip_prefix(open)?;
        let mut depth = 1;
        for (position, character) in after_open.char_indices() {
            if character == open {
                depth += 1;
            } else if character == close {
                depth -= 1;
            }
            if depth == 0 {
                return Some(Self {
                    inside: &after_open[..position],
                    after: &after_open[position + 1..],
                });
            }
        }
        None
    }
}
