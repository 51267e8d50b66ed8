//! Reads what stands outside function bodies: the header, variables and signatures.

use crate::body::body;
use crate::error::{ParseError, Result};
use crate::scope::ModuleNames;
use crate::tokens::{Token, Tokens};
use crate::{Function, MAX_INSTRUCTIONS, Module, Symbol, vocabulary};

struct TopLevel<'a> {
    tokens: Tokens<'a>,
    module: Module,
    names: ModuleNames,
    instructions: usize,
}

pub(crate) fn module(source: &str) -> Result<Module> {
    let module = Module {
        address_bits: 32,
        ..Module::default()
    };
    let mut parser = TopLevel {
        tokens: Tokens::new(source)?,
        module,
        names: ModuleNames::new(),
        instructions: 0,
    };
    parser.header()?;
    while parser.tokens.next != Token::End {
        parser.statement()?;
    }
    Ok(parser.module)
}

impl TopLevel<'_> {
    fn header(&mut self) -> Result<()> {
        let tokens = &mut self.tokens;
        if tokens.next != Token::Dotted(".version") {
            return Err(tokens.expected("`.version`, with which PTX starts"));
        }
        tokens.advance()?;
        let version = match tokens.next {
            Token::Number(text) => text
                .split_once('.')
                .and_then(|(a, b)| a.parse().ok().zip(b.parse().ok())),
            _ => None,
        };
        self.module.version = version.ok_or_else(|| tokens.expected("a version such as 7.8"))?;
        tokens.advance()?;
        if tokens.next != Token::Dotted(".target") {
            return Err(tokens.expected("`.target`"));
        }
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        let tokens = &mut self.tokens;
        let mut is_extern = false;
        while let Token::Dotted(linkage @ (".visible" | ".extern" | ".weak" | ".common")) =
            tokens.next
        {
            is_extern |= linkage == ".extern";
            tokens.advance()?;
        }
        if tokens.at_declaration() {
            return self.variables(is_extern);
        }
        let (line, Token::Dotted(directive)) = (tokens.line, tokens.next) else {
            return Err(tokens.expected("a directive such as `.entry`"));
        };
        tokens.advance()?;
        match directive {
            ".entry" | ".func" => self.function(directive == ".entry", line)?,
            ".target" => {
                self.module.target = tokens.name()?.to_owned();
                while tokens.eat(",")? {
                    tokens.name()?;
                }
            }
            ".address_size" => self.module.address_bits = tokens.count()?,
            ".file" => {
                let number = tokens.count()?;
                let Token::Text(path) = tokens.next else {
                    return Err(tokens.expected("a file's name in quotes"));
                };
                self.module.files.insert(number, path.to_owned());
                tokens.advance()?;
                while tokens.eat(",")? || matches!(tokens.next, Token::Text(_)) {
                    tokens.advance()?;
                }
            }
            ".alias" => {
                let alias = tokens.name()?;
                tokens.expect(",")?;
                let original = tokens.name()?;
                let known = self.names.keys().map(String::as_str);
                let symbol = self.names.get(original).copied();
                let symbol = symbol.ok_or_else(|| {
                    ParseError::unknown(line, "undeclared function", original, known)
                })?;
                self.names.insert(alias.to_owned(), symbol);
                tokens.expect(";")?;
            }
            ".section" => tokens.skip_past("}")?,
            ".pragma" => tokens.skip_past(";")?,
            _ if vocabulary::directives().any(|known| known == directive) => {
                return Err(ParseError::new(
                    line,
                    format!("`{directive}` is out of place here"),
                ));
            }
            _ => {
                return Err(ParseError::unknown(
                    line,
                    "unknown directive",
                    directive,
                    vocabulary::directives(),
                ));
            }
        }
        Ok(())
    }

    fn variables(&mut self, is_extern: bool) -> Result<()> {
        for (variable, _) in self.tokens.declaration(is_extern)? {
            match self.names.get(&variable.name) {
                Some(Symbol::ModuleVariable(_)) if is_extern => {}
                // Variables that point at each other are declared first and defined later.
                Some(&Symbol::ModuleVariable(index)) => self.module.variables[index] = variable,
                Some(_) => return Err(defined_twice(&variable.name, variable.line)),
                None => {
                    self.names.insert(
                        variable.name.clone(),
                        Symbol::ModuleVariable(self.module.variables.len()),
                    );
                    self.module.variables.push(variable);
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool, line: usize) -> Result<()> {
        let signature = self.signature(is_kernel, line)?;
        let functions = &mut self.module.functions;
        let Symbol::Function(index) =
            *self.names.entry(signature.name.clone()).or_insert_with(|| {
                functions.push(signature.clone());
                Symbol::Function(functions.len() - 1)
            })
        else {
            return Err(defined_twice(&signature.name, line));
        };
        // A declaration may end without a semicolon.
        if self.tokens.eat(";")? || (!is_kernel && matches!(self.tokens.next, Token::Dotted(_))) {
            return Ok(());
        }
        if functions[index].is_defined {
            return Err(defined_twice(&signature.name, line));
        }
        functions[index] = body(
            &mut self.tokens,
            signature,
            &self.names,
            MAX_INSTRUCTIONS - self.instructions,
        )?;
        self.instructions += functions[index].instructions.len();
        Ok(())
    }

    fn signature(&mut self, is_kernel: bool, line: usize) -> Result<Function> {
        let tokens = &mut self.tokens;
        if tokens.next == Token::Dotted(".attribute") {
            tokens.advance()?;
            tokens.skip_attribute()?;
        }
        let (results, name, parameters) = (
            tokens.parameters()?,
            tokens.name()?.to_owned(),
            tokens.parameters()?,
        );
        let mut function = Function {
            name,
            line,
            is_kernel,
            parameters,
            results,
            ..Function::default()
        };
        while let Token::Dotted(directive) = tokens.next {
            let mut after = tokens.clone();
            after.advance()?;
            match directive {
                ".maxntid" => function.max_block = Some(sizes(&mut after)?),
                ".reqntid" => function.required_block = Some(sizes(&mut after)?),
                ".maxnreg" => function.max_registers = Some(after.count()?),
                ".minnctapersm" | ".maxnctapersm" => {
                    function.min_blocks_per_sm = Some(after.count()?)
                }
                ".reqnctapercluster"
                | ".maxclusterrank"
                | ".abi_preserve"
                | ".abi_preserve_control" => {
                    sizes(&mut after)?;
                }
                ".noreturn" | ".explicitcluster" | ".blocksareclusters" => {}
                ".pragma" => after.skip_past(";")?,
                _ if vocabulary::directives().any(|known| known == directive) => break,
                _ => {
                    return Err(ParseError::unknown(
                        tokens.line,
                        "unknown directive",
                        directive,
                        vocabulary::directives(),
                    ));
                }
            }
            *tokens = after;
        }
        Ok(function)
    }
}

fn sizes(tokens: &mut Tokens) -> Result<[u32; 3]> {
    let mut sizes = [tokens.count()?, 1, 1];
    for size in &mut sizes[1..] {
        if tokens.eat(",")? {
            *size = tokens.count()?;
        }
    }
    Ok(sizes)
}

fn defined_twice(name: &str, line: usize) -> ParseError {
    ParseError::unknown(line, "a second definition of", name, std::iter::empty())
}
