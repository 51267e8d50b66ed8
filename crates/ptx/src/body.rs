//! Reads a function's body: declarations, labels and instructions.

use std::collections::HashMap;

use crate::error::{ParseError, Result, shortened};
use crate::scope::{ModuleNames, Scopes};
use crate::tokens::{Token, Tokens};
use crate::{Function, Guard, Instruction, MAX_INSTRUCTIONS, Operand, SourceLine, vocabulary};

/// A source line and a column in it.
type Position = (SourceLine, u32);

struct Body<'a> {
    scopes: Scopes<'a>,
    allowed_instructions: usize,
    source: Option<SourceLine>,
    inlined_at: Option<SourceLine>,
    /// For each position that was last seen inlined, its line in the file of the outermost call.
    own_lines: HashMap<Position, SourceLine>,
    jump_tables: HashMap<String, Vec<Operand>>,
}

pub(crate) fn body(
    tokens: &mut Tokens,
    signature: Function,
    module_names: &ModuleNames,
    allowed_instructions: usize,
) -> Result<Function> {
    let scopes = Scopes::new(signature, module_names);
    let mut body = Body {
        scopes,
        allowed_instructions,
        source: None,
        inlined_at: None,
        own_lines: HashMap::new(),
        jump_tables: HashMap::new(),
    };
    body.braces(tokens)?;
    Ok(Function {
        is_defined: true,
        ..body.scopes.function
    })
}

impl Body<'_> {
    fn braces(&mut self, tokens: &mut Tokens) -> Result<()> {
        tokens.expect("{")?;
        self.scopes.open();
        while !tokens.eat("}")? {
            match tokens.next {
                Token::Mark("{") => tokens.nested(|tokens| self.braces(tokens))?,
                Token::Mark(";") => tokens.expect(";")?,
                Token::Dotted(directive) => self.directive(tokens, directive)?,
                Token::Name(_) | Token::Mark("@") => self.label_or_instruction(tokens)?,
                _ => return Err(tokens.expected("an instruction or `}`")),
            }
        }
        self.scopes.close()
    }

    fn directive(&mut self, tokens: &mut Tokens, directive: &str) -> Result<()> {
        match directive {
            ".loc" => self.location(tokens),
            ".pragma" => {
                tokens.advance()?;
                if matches!(tokens.next, Token::Text(text) if text.contains("nounroll")) {
                    let function = &mut self.scopes.function;
                    function.stays_rolled.push(function.instructions.len());
                }
                tokens.skip_past(";")
            }
            ".callprototype" | ".calltargets" => tokens.skip_past(";"),
            _ if tokens.at_declaration() => {
                for (variable, count) in tokens.declaration(false)? {
                    self.scopes.declare(variable, count);
                }
                Ok(())
            }
            _ if vocabulary::directives().any(|known| known == directive) => Err(tokens.error(
                format!("`{directive}` cannot stand inside a function; is a `}}` missing?"),
            )),
            _ => Err(ParseError::unknown(
                tokens.line,
                "unknown directive",
                directive,
                vocabulary::directives(),
            )),
        }
    }

    fn location(&mut self, tokens: &mut Tokens) -> Result<()> {
        tokens.advance()?;
        let here = position(tokens)?;
        (self.source, self.inlined_at) = (Some(here.0), None);
        while tokens.eat(",")? {
            if tokens.name()? == "inlined_at" {
                let call = position(tokens)?;
                let call = self.own_lines.get(&call).copied().unwrap_or(call.0);
                self.inlined_at = Some(if here.0.file == call.file {
                    here.0
                } else {
                    call
                });
            } else {
                tokens.advance()?;
                tokens.offset()?;
            }
        }
        match self.inlined_at {
            Some(call) => self.own_lines.insert(here, call),
            None => self.own_lines.remove(&here),
        };
        Ok(())
    }

    /// The index, and the labels of the table that it picks from.
    fn indexed_branch(&mut self, tokens: &mut Tokens) -> Result<Vec<Operand>> {
        let index = tokens.operand(&mut self.scopes)?;
        tokens.expect(",")?;
        let (line, name) = (tokens.line, tokens.name()?);
        let known = self.jump_tables.keys().map(String::as_str);
        let table = self
            .jump_tables
            .get(name)
            .ok_or_else(|| ParseError::unknown(line, "undeclared table", name, known))?;
        // Each use copies the table, so its entries count as instructions.
        let left = self.allowed_instructions.checked_sub(table.len());
        self.allowed_instructions =
            left.ok_or_else(|| tokens.error("the module's jump tables are too large"))?;
        tokens.expect(";")?;
        Ok(vec![index, Operand::List(table.clone())])
    }

    fn label_or_instruction(&mut self, tokens: &mut Tokens) -> Result<()> {
        let guard = match tokens.eat("@")? {
            true => Some(Guard {
                is_negated: tokens.eat("!")?,
                register: tokens.register(&mut self.scopes)?,
            }),
            false => None,
        };
        let (line, opcode) = (tokens.line, tokens.name()?);
        if guard.is_none() && tokens.eat(":")? {
            if tokens.next == Token::Dotted(".branchtargets") {
                tokens.advance()?;
                self.jump_tables
                    .insert(opcode.to_owned(), tokens.jump_targets(&mut self.scopes)?);
            }
            return self.scopes.define_label(opcode, line);
        }
        let Some(counts) = vocabulary::operand_counts(opcode) else {
            return Err(match tokens.next {
                Token::End => tokens.expected("the rest of an instruction"),
                _ => {
                    ParseError::unknown(line, "unknown instruction", opcode, vocabulary::opcodes())
                }
            });
        };
        let mut name = opcode.to_owned();
        while let Token::Dotted(modifier) = tokens.next {
            name += modifier;
            tokens.advance()?;
        }
        let operands = match opcode {
            "brx" => self.indexed_branch(tokens)?,
            _ => tokens.operands(&mut self.scopes, ";", opcode == "call")?,
        };
        if !counts.contains(&operands.len()) {
            let (fewest, most) = counts.into_inner();
            let wanted = if fewest == most {
                fewest.to_string()
            } else {
                format!("{fewest} to {most}")
            };
            let message = format!(
                "`{}` takes {wanted} operands, not {}",
                shortened(&name),
                operands.len()
            );
            return Err(ParseError::new(line, message));
        }
        let instructions = &mut self.scopes.function.instructions;
        if instructions.len() >= self.allowed_instructions {
            return Err(ParseError::new(
                line,
                format!("the module has more than {MAX_INSTRUCTIONS} instructions"),
            ));
        }
        instructions.push(Instruction {
            name,
            guard,
            operands,
            line,
            source: self.source,
            inlined_at: self.inlined_at,
        });
        Ok(())
    }
}

fn position(tokens: &mut Tokens) -> Result<Position> {
    Ok((
        SourceLine {
            file: tokens.count()?,
            line: tokens.count()?,
        },
        tokens.count()?,
    ))
}
