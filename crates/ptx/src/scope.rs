//! Resolves the names of registers, symbols and labels in a function's nested scopes.

use std::collections::HashMap;
use std::iter::once;
use std::mem;

use crate::declaration::Declared;
use crate::error::{ParseError, Result};
use crate::{Function, Register, Space, Symbol, Type, Variable, keywords};

/// The module's variables and functions, by name.
pub(crate) type ModuleNames = HashMap<String, Symbol>;

#[derive(Clone, Copy)]
struct RegisterType {
    element: Type,
    width: u32,
}

/// The registers of a declaration such as `%r<9>`. They are not stored one by one, because there
/// may be billions.
struct RegisterRange {
    register_type: RegisterType,
    length: u32,
}

/// A use of a label. It is resolved when its scope closes, since the definition may come later.
struct LabelReference {
    name: String,
    line: usize,
    /// An index into the function's labels.
    index: usize,
}

/// The names that belong to one pair of braces, or to the signature.
#[derive(Default)]
struct Scope {
    symbols: HashMap<String, Symbol>,
    single_registers: HashMap<String, RegisterType>,
    /// The key is the registers' common prefix, such as `%r`.
    register_ranges: HashMap<String, RegisterRange>,
    /// For each register that has been used, its index in the function's registers.
    used_registers: HashMap<String, usize>,
    /// For each label that is defined here, the index of the instruction that follows it.
    labels: HashMap<String, usize>,
    unresolved_labels: Vec<LabelReference>,
}

pub(crate) struct Scopes<'a> {
    /// The function being parsed. It collects the registers, variables and labels of all scopes.
    pub function: Function,
    module_names: &'a ModuleNames,
    innermost: Scope,
    /// The enclosing scopes. The first of them holds the names of the signature.
    outer: Vec<Scope>,
}

impl<'a> Scopes<'a> {
    /// Starts with the scope of the signature. Results and parameters that are passed in registers
    /// become the function's first registers, with the results first.
    pub fn new(function: Function, module_names: &'a ModuleNames) -> Self {
        let results = function.results.clone();
        let parameters = function.parameters.clone();
        let mut scopes = Self {
            function,
            module_names,
            innermost: Scope::default(),
            outer: Vec::new(),
        };

        for (index, result) in results.into_iter().enumerate() {
            scopes.declare_in_signature(result, Symbol::Result(index));
        }
        for (index, parameter) in parameters.into_iter().enumerate() {
            scopes.declare_in_signature(parameter, Symbol::Parameter(index));
        }
        scopes
    }

    fn declare_in_signature(&mut self, variable: Variable, symbol: Symbol) {
        if variable.space != Space::Reg {
            self.innermost.symbols.insert(variable.name, symbol);
            return;
        }

        let name = variable.name.clone();
        self.innermost.declare_register(variable, None);
        // Resolving the register gives it its index now, even if the body never mentions it.
        self.resolve_register(&name);
    }

    pub fn open(&mut self) {
        self.outer.push(mem::take(&mut self.innermost));
    }

    /// Leaves the innermost scope and resolves its uses of labels. A label that the scope does not
    /// define is passed on to the enclosing scope.
    pub fn close(&mut self) -> Result<()> {
        let enclosing = self.outer.pop().unwrap_or_default();
        let mut closed = mem::replace(&mut self.innermost, enclosing);
        let is_end_of_function = self.outer.is_empty();

        for reference in mem::take(&mut closed.unresolved_labels) {
            if let Some(&instruction) = closed.labels.get(&reference.name) {
                self.function.labels[reference.index] = instruction;
            } else if is_end_of_function {
                return Err(self.undeclared_label(&reference, &closed));
            } else {
                self.innermost.unresolved_labels.push(reference);
            }
        }
        Ok(())
    }

    pub fn declare(&mut self, declared: Declared) {
        let variable = declared.variable;
        if variable.space == Space::Reg {
            self.innermost
                .declare_register(variable, declared.range_length);
            return;
        }

        let symbol = Symbol::FunctionVariable(self.function.variables.len());
        self.innermost.symbols.insert(variable.name.clone(), symbol);
        self.function.variables.push(variable);
    }

    pub fn define_label(&mut self, name: &str, line: usize) -> Result<()> {
        let next_instruction = self.function.instructions.len();
        let previous = self
            .innermost
            .labels
            .insert(name.to_owned(), next_instruction);
        if previous.is_some() {
            return Err(ParseError::about_name(line, "a second label called", name));
        }
        Ok(())
    }

    /// Reserves an entry in the function's labels and returns its index. `close` fills it in.
    pub fn refer_to_label(&mut self, name: &str, line: usize) -> usize {
        let index = self.function.labels.len();
        self.function.labels.push(0);
        self.innermost.unresolved_labels.push(LabelReference {
            name: name.to_owned(),
            line,
            index,
        });
        index
    }

    /// Returns the register's index in the function's registers, to which its first use adds it.
    pub fn resolve_register(&mut self, name: &str) -> Option<usize> {
        for scope in once(&mut self.innermost).chain(self.outer.iter_mut().rev()) {
            if let Some(&index) = scope.used_registers.get(name) {
                return Some(index);
            }

            if let Some(register_type) = scope.type_of_register(name) {
                let index = self.function.registers.len();
                scope.used_registers.insert(name.to_owned(), index);
                self.function.registers.push(Register {
                    name: name.to_owned(),
                    element: register_type.element,
                    width: register_type.width,
                });
                return Some(index);
            }
        }
        None
    }

    pub fn resolve_symbol(&self, name: &str) -> Option<Symbol> {
        for scope in self.innermost_first() {
            if let Some(&symbol) = scope.symbols.get(name) {
                return Some(symbol);
            }
        }
        self.module_names.get(name).copied()
    }

    pub fn undeclared_register(&self, name: &str, line: usize) -> ParseError {
        const PROBLEM: &str = "undeclared register";

        let prefix = without_number(name);
        for scope in self.innermost_first() {
            if let Some(RegisterRange { length, .. }) = scope.register_ranges.get(prefix) {
                let mut error = ParseError::about_name(line, PROBLEM, name);
                error.message +=
                    &format!("; `{prefix}<{length}>` declares only the numbers below {length}");
                return error;
            }
        }

        let known = self
            .innermost_first()
            .flat_map(|scope| scope.used_registers.keys())
            .map(String::as_str)
            .chain(keywords::special_registers());
        ParseError::unknown_name(line, PROBLEM, name, known)
    }

    /// The name may be a misspelt symbol too, since every unknown name is taken for a label.
    fn undeclared_label(&self, reference: &LabelReference, body: &Scope) -> ParseError {
        let signature = &self.innermost;
        let known = body
            .labels
            .keys()
            .chain(body.symbols.keys())
            .chain(signature.symbols.keys())
            .chain(self.module_names.keys())
            .map(String::as_str);
        ParseError::unknown_name(
            reference.line,
            "undeclared label or name",
            &reference.name,
            known,
        )
    }

    fn innermost_first(&self) -> impl Iterator<Item = &Scope> {
        once(&self.innermost).chain(self.outer.iter().rev())
    }
}

impl Scope {
    fn declare_register(&mut self, variable: Variable, range_length: Option<u32>) {
        let register_type = RegisterType {
            element: variable.element,
            width: variable.width,
        };

        if let Some(length) = range_length {
            let range = RegisterRange {
                register_type,
                length,
            };
            self.register_ranges.insert(variable.name, range);
        } else {
            self.single_registers.insert(variable.name, register_type);
        }
    }

    /// Returns `None` if this scope does not declare the register.
    fn type_of_register(&self, name: &str) -> Option<RegisterType> {
        if let Some(&register_type) = self.single_registers.get(name) {
            return Some(register_type);
        }

        let prefix = without_number(name);
        let number: u32 = name[prefix.len()..].parse().ok()?;
        let range = self.register_ranges.get(prefix)?;
        (number < range.length).then_some(range.register_type)
    }
}

/// Turns `%r12` into `%r`.
fn without_number(name: &str) -> &str {
    name.trim_end_matches(char::is_numeric)
}
