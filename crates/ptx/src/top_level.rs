//! Parses a module's header and its statements: variables, functions and other directives.

use crate::body::parse_body;
use crate::error::{ParseError, Result};
use crate::lexer::Token;
use crate::scope::ModuleNames;
use crate::signature::parse_signature;
use crate::tokens::Tokens;
use crate::{Function, MAX_INSTRUCTIONS, Module, Symbol, keywords};

/// PTX assumes this size where a module has no `.address_size`.
const DEFAULT_ADDRESS_BITS: u32 = 32;

struct ModuleParser<'a> {
    tokens: Tokens<'a>,
    module: Module,
    names: ModuleNames,
    instruction_count: usize,
}

pub(crate) fn parse_module(source: &str) -> Result<Module> {
    let mut parser = ModuleParser {
        tokens: Tokens::new(source)?,
        module: Module {
            address_bits: DEFAULT_ADDRESS_BITS,
            ..Module::default()
        },
        names: ModuleNames::new(),
        instruction_count: 0,
    };

    parser.header()?;
    while parser.tokens.next != Token::End {
        parser.statement()?;
    }
    Ok(parser.module)
}

impl ModuleParser<'_> {
    /// Parses `.version`, and checks that the first statement is `.target`.
    fn header(&mut self) -> Result<()> {
        let tokens = &mut self.tokens;
        if tokens.next != Token::Dotted(".version") {
            return Err(tokens.expected("`.version`, with which PTX starts"));
        }
        tokens.advance()?;

        if let Token::Number(text) = tokens.next
            && let Some((major, minor)) = text.split_once('.')
            && let Ok(major) = major.parse()
            && let Ok(minor) = minor.parse()
        {
            self.module.version = (major, minor);
            tokens.advance()?;
        } else {
            return Err(tokens.expected("a version such as 7.8"));
        }

        if tokens.next != Token::Dotted(".target") {
            return Err(tokens.expected("`.target`"));
        }
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        let is_extern = self.linkage()?;
        if self.tokens.at_declaration() {
            return self.variables(is_extern);
        }

        let line = self.tokens.line;
        let Token::Dotted(directive) = self.tokens.next else {
            return Err(self.tokens.expected("a directive such as `.entry`"));
        };
        self.tokens.advance()?;

        match directive {
            ".entry" | ".func" => {
                let is_kernel = directive == ".entry";
                let signature = parse_signature(&mut self.tokens, is_kernel, line)?;
                self.function(signature)
            }
            ".target" => self.target(),
            ".address_size" => {
                self.module.address_bits = self.tokens.u32_literal()?;
                Ok(())
            }
            ".file" => self.file(),
            ".alias" => self.alias(line),
            ".section" => self.tokens.skip_past("}"),
            ".pragma" => self.tokens.skip_past(";"),
            _ if keywords::is_directive(directive) => {
                let message = format!("`{directive}` is out of place here");
                Err(ParseError::new(line, message))
            }
            _ => Err(keywords::unknown_directive(line, directive)),
        }
    }

    /// Consumes any linkage directives, and tells whether `.extern` was among them.
    fn linkage(&mut self) -> Result<bool> {
        let mut is_extern = false;
        loop {
            match self.tokens.next {
                Token::Dotted(".extern") => is_extern = true,
                Token::Dotted(".visible" | ".weak" | ".common") => {}
                _ => return Ok(is_extern),
            }
            self.tokens.advance()?;
        }
    }

    /// Parses what follows `.target`. Options after the architecture, such as `debug`, are ignored.
    fn target(&mut self) -> Result<()> {
        self.module.target = self.tokens.name()?.to_owned();
        while self.tokens.eat(",")? {
            self.tokens.name()?;
        }
        Ok(())
    }

    /// Parses what follows `.file`.
    fn file(&mut self) -> Result<()> {
        let tokens = &mut self.tokens;
        let number = tokens.u32_literal()?;
        let Token::Quoted(path) = tokens.next else {
            return Err(tokens.expected("a file's name in quotes"));
        };
        self.module.files.insert(number, path.to_owned());
        tokens.advance()?;

        // A timestamp, a size or a further string may follow. None of them is needed.
        while tokens.eat(",")? || matches!(tokens.next, Token::Quoted(_)) {
            tokens.advance()?;
        }
        Ok(())
    }

    /// Parses what follows the `.alias` on `line`.
    fn alias(&mut self, line: usize) -> Result<()> {
        let alias = self.tokens.name()?;
        self.tokens.expect(",")?;
        let original = self.tokens.name()?;

        let Some(&symbol) = self.names.get(original) else {
            let known = self.names.keys().map(String::as_str);
            return Err(ParseError::unknown_name(
                line,
                "undeclared function",
                original,
                known,
            ));
        };
        self.names.insert(alias.to_owned(), symbol);
        self.tokens.expect(";")
    }

    fn variables(&mut self, is_extern: bool) -> Result<()> {
        for declared in self.tokens.declaration()? {
            let mut variable = declared.variable;
            variable.is_extern = is_extern;

            match self.names.get(&variable.name) {
                // A repeated `.extern` declaration adds nothing.
                Some(Symbol::ModuleVariable(_)) if is_extern => {}
                // Variables that point at each other are declared first and defined later.
                Some(&Symbol::ModuleVariable(index)) => self.module.variables[index] = variable,
                Some(_) => return Err(defined_twice(&variable.name, variable.line)),
                None => {
                    let symbol = Symbol::ModuleVariable(self.module.variables.len());
                    self.names.insert(variable.name.clone(), symbol);
                    self.module.variables.push(variable);
                }
            }
        }
        Ok(())
    }

    /// Declares the function, and parses its body if one follows the signature.
    fn function(&mut self, signature: Function) -> Result<()> {
        let index = self.declare_function(&signature)?;

        if self.tokens.eat(";")? {
            return Ok(());
        }
        // The declaration of a device function may end without a semicolon.
        if !signature.is_kernel && matches!(self.tokens.next, Token::Dotted(_)) {
            return Ok(());
        }

        if self.module.functions[index].is_defined {
            return Err(defined_twice(&signature.name, signature.line));
        }
        let max_instructions = MAX_INSTRUCTIONS - self.instruction_count;
        let function = parse_body(&mut self.tokens, signature, &self.names, max_instructions)?;
        self.instruction_count += function.instructions.len();
        self.module.functions[index] = function;
        Ok(())
    }

    /// Returns the function's index in the module, to which its first declaration adds it.
    fn declare_function(&mut self, signature: &Function) -> Result<usize> {
        match self.names.get(&signature.name) {
            Some(&Symbol::Function(index)) => Ok(index),
            Some(_) => Err(defined_twice(&signature.name, signature.line)),
            None => {
                let index = self.module.functions.len();
                self.names
                    .insert(signature.name.clone(), Symbol::Function(index));
                self.module.functions.push(signature.clone());
                Ok(index)
            }
        }
    }
}

fn defined_twice(name: &str, line: usize) -> ParseError {
    ParseError::about_name(line, "a second definition of", name)
}
