//! What each name means inside a function's nested braces.

use std::collections::HashMap;

use crate::error::{ParseError, Result};
use crate::{Function, Operand, Register, Space, Symbol, Variable, vocabulary};

pub(crate) type ModuleNames = HashMap<String, Symbol>;

#[derive(Default)]
struct Scope {
    symbols: HashMap<String, Symbol>,
    /// `%r<9>` is held under `%r` with its count, since the count may be in the billions.
    declared_registers: HashMap<String, (Variable, Option<u32>)>,
    used_registers: HashMap<String, usize>,
    labels: HashMap<String, usize>,
    /// Names that can only be labels, which may be defined later: the name, its line and its index in `labels`.
    awaited_labels: Vec<(String, usize, usize)>,
}

pub(crate) struct Scopes<'a> {
    pub function: Function,
    module_names: &'a ModuleNames,
    innermost: Scope,
    outer: Vec<Scope>,
}

impl<'a> Scopes<'a> {
    /// Parameters and results in registers come first in the function's registers, results before parameters.
    pub fn new(function: Function, module_names: &'a ModuleNames) -> Self {
        let results = function
            .results
            .iter()
            .cloned()
            .zip((0..).map(Symbol::Result));
        let parameters = function
            .parameters
            .iter()
            .cloned()
            .zip((0..).map(Symbol::Parameter));
        let signature: Vec<_> = results.chain(parameters).collect();
        let mut scopes = Self {
            function,
            module_names,
            innermost: Scope::default(),
            outer: Vec::new(),
        };
        for (variable, symbol) in signature {
            let name = variable.name.clone();
            if variable.space == Space::Reg {
                scopes
                    .innermost
                    .declared_registers
                    .insert(name.clone(), (variable, None));
                scopes.register(&name);
            } else {
                scopes.innermost.symbols.insert(name, symbol);
            }
        }
        scopes
    }

    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.innermost));
    }

    pub fn close(&mut self) -> Result<()> {
        let closed = std::mem::replace(&mut self.innermost, self.outer.pop().unwrap_or_default());
        for (name, line, index) in &closed.awaited_labels {
            match closed.labels.get(name) {
                Some(&instruction) => self.function.labels[*index] = instruction,
                None if !self.outer.is_empty() => {
                    self.innermost
                        .awaited_labels
                        .push((name.clone(), *line, *index))
                }
                None => {
                    let symbols = closed.symbols.keys().chain(self.innermost.symbols.keys());
                    let known = closed
                        .labels
                        .keys()
                        .chain(symbols)
                        .chain(self.module_names.keys());
                    return Err(ParseError::unknown(
                        *line,
                        "undeclared label or name",
                        name,
                        known.map(String::as_str),
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn declare(&mut self, variable: Variable, count: Option<u32>) {
        if variable.space == Space::Reg {
            // The key of a family cannot be a name, so `%r` and `%r<9>` can both be declared.
            let key = if count.is_some() {
                format!("{}<", variable.name)
            } else {
                variable.name.clone()
            };
            self.innermost
                .declared_registers
                .insert(key, (variable, count));
        } else {
            let symbol = Symbol::FunctionVariable(self.function.variables.len());
            self.innermost.symbols.insert(variable.name.clone(), symbol);
            self.function.variables.push(variable);
        }
    }

    pub fn define_label(&mut self, name: &str, line: usize) -> Result<()> {
        match self
            .innermost
            .labels
            .insert(name.to_owned(), self.function.instructions.len())
        {
            Some(_) => Err(ParseError::unknown(
                line,
                "a second label called",
                name,
                std::iter::empty(),
            )),
            None => Ok(()),
        }
    }

    pub fn register(&mut self, name: &str) -> Option<usize> {
        for scope in std::iter::once(&mut self.innermost).chain(self.outer.iter_mut().rev()) {
            if let Some(&index) = scope.used_registers.get(name) {
                return Some(index);
            }
            if let Some(&Variable { element, width, .. }) = scope.declaration_of(name) {
                scope
                    .used_registers
                    .insert(name.to_owned(), self.function.registers.len());
                self.function.registers.push(Register {
                    name: name.to_owned(),
                    element,
                    width,
                });
                return Some(self.function.registers.len() - 1);
            }
        }
        None
    }

    /// What a name that is no register stands for.
    pub fn symbol_or_label(&mut self, name: &str, line: usize) -> Result<Operand> {
        let in_function = self.inside_out().find_map(|scope| scope.symbols.get(name));
        if let Some(&symbol) = in_function.or_else(|| self.module_names.get(name)) {
            return Ok(Operand::Symbol(symbol, 0));
        }
        if name.starts_with('%') {
            return Err(self.undeclared_register(name, line));
        }
        self.innermost
            .awaited_labels
            .push((name.to_owned(), line, self.function.labels.len()));
        self.function.labels.push(0);
        Ok(Operand::Label(self.function.labels.len() - 1))
    }

    pub fn undeclared_register(&self, name: &str, line: usize) -> ParseError {
        let family = format!("{}<", name.trim_end_matches(char::is_numeric));
        if let Some((_, Some(count))) = self
            .inside_out()
            .find_map(|scope| scope.declared_registers.get(&family))
        {
            let mut error =
                ParseError::unknown(line, "undeclared register", name, std::iter::empty());
            error.message +=
                &format!("; `{family}{count}>` declares only the numbers below {count}");
            return error;
        }
        let used = self
            .inside_out()
            .flat_map(|scope| scope.used_registers.keys())
            .map(String::as_str);
        ParseError::unknown(
            line,
            "undeclared register",
            name,
            used.chain(vocabulary::special_registers().map(|name| name as &str)),
        )
    }

    fn inside_out(&self) -> impl Iterator<Item = &Scope> {
        std::iter::once(&self.innermost).chain(self.outer.iter().rev())
    }
}

impl Scope {
    fn declaration_of(&self, name: &str) -> Option<&Variable> {
        let in_family = || {
            let prefix = name.trim_end_matches(char::is_numeric);
            let number: u32 = name[prefix.len()..].parse().ok()?;
            self.declared_registers
                .get(&format!("{prefix}<"))
                .filter(|(_, count)| Some(number) < *count)
        };
        self.declared_registers
            .get(name)
            .or_else(in_family)
            .map(|(variable, _)| variable)
    }
}
