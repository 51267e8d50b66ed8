//! Parses a function's body: its declarations, labels and instructions.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::error::{ParseError, Result, truncated};
use crate::lexer::Token;
use crate::location::LocationTracker;
use crate::scope::{ModuleNames, Scopes};
use crate::tokens::Tokens;
use crate::{Function, Guard, Instruction, MAX_INSTRUCTIONS, Operand, keywords};

struct BodyParser<'a> {
    scopes: Scopes<'a>,
    /// How many instructions this function may have before the module exceeds its limit.
    max_instructions: usize,
    location: LocationTracker,
    /// The labels of each `.branchtargets` directive, by the table's name.
    jump_tables: HashMap<String, Vec<Operand>>,
}

/// Parses the braces after a signature, and returns the complete function.
pub(crate) fn parse_body(
    tokens: &mut Tokens,
    signature: Function,
    module_names: &ModuleNames,
    max_instructions: usize,
) -> Result<Function> {
    let mut parser = BodyParser {
        scopes: Scopes::new(signature, module_names),
        max_instructions,
        location: LocationTracker::default(),
        jump_tables: HashMap::new(),
    };
    parser.block(tokens)?;

    let mut function = parser.scopes.function;
    function.is_defined = true;
    Ok(function)
}

impl BodyParser<'_> {
    /// Parses a pair of braces and the statements in it, which have a scope of their own.
    fn block(&mut self, tokens: &mut Tokens) -> Result<()> {
        tokens.expect("{")?;
        self.scopes.open();

        while !tokens.eat("}")? {
            match tokens.next {
                Token::Punctuation("{") => tokens.nested(|tokens| self.block(tokens))?,
                Token::Punctuation(";") => tokens.advance()?,
                Token::Dotted(directive) => self.directive(tokens, directive)?,
                Token::Name(_) | Token::Punctuation("@") => self.label_or_instruction(tokens)?,
                _ => return Err(tokens.expected("an instruction or `}`")),
            }
        }
        self.scopes.close()
    }

    fn directive(&mut self, tokens: &mut Tokens, directive: &str) -> Result<()> {
        match directive {
            ".loc" => {
                tokens.advance()?;
                self.location.parse_directive(tokens)
            }
            ".pragma" => {
                tokens.advance()?;
                self.pragma(tokens)
            }
            ".callprototype" | ".calltargets" => tokens.skip_past(";"),
            _ if tokens.at_declaration() => {
                for declared in tokens.declaration()? {
                    self.scopes.declare(declared);
                }
                Ok(())
            }
            _ if keywords::is_directive(directive) => Err(tokens.error(format!(
                "`{directive}` cannot stand inside a function; is a `}}` missing?"
            ))),
            _ => Err(keywords::unknown_directive(tokens.line, directive)),
        }
    }

    /// Records a `nounroll` pragma, and ignores all others.
    fn pragma(&mut self, tokens: &mut Tokens) -> Result<()> {
        if let Token::Quoted(text) = tokens.next
            && text.contains("nounroll")
        {
            let function = &mut self.scopes.function;
            function.stays_rolled.push(function.instructions.len());
        }
        tokens.skip_past(";")
    }

    fn label_or_instruction(&mut self, tokens: &mut Tokens) -> Result<()> {
        let guard = self.optional_guard(tokens)?;
        let line = tokens.line;
        let name = tokens.name()?;

        if guard.is_none() && tokens.eat(":")? {
            self.label(tokens, name, line)
        } else {
            self.instruction(tokens, guard, name, line)
        }
    }

    /// Parses the `@p` or `@!p` before an instruction.
    fn optional_guard(&mut self, tokens: &mut Tokens) -> Result<Option<Guard>> {
        if !tokens.eat("@")? {
            return Ok(None);
        }

        let is_negated = tokens.eat("!")?;
        let register = tokens.register(&mut self.scopes)?;
        Ok(Some(Guard {
            register,
            is_negated,
        }))
    }

    /// Defines a label whose colon has been consumed. The label may be the name of a jump table.
    fn label(&mut self, tokens: &mut Tokens, name: &str, line: usize) -> Result<()> {
        if tokens.next == Token::Dotted(".branchtargets") {
            tokens.advance()?;
            let targets = tokens.branch_targets(&mut self.scopes)?;
            self.jump_tables.insert(name.to_owned(), targets);
        }
        self.scopes.define_label(name, line)
    }

    /// Parses the rest of an instruction whose guard and opcode have been consumed.
    fn instruction(
        &mut self,
        tokens: &mut Tokens,
        guard: Option<Guard>,
        opcode: &str,
        line: usize,
    ) -> Result<()> {
        let Some(allowed_counts) = keywords::operand_counts(opcode) else {
            return Err(unknown_instruction(tokens, opcode, line));
        };

        let mut name = opcode.to_owned();
        while let Token::Dotted(modifier) = tokens.next {
            name += modifier;
            tokens.advance()?;
        }

        let operands = match opcode {
            "brx" => self.indexed_branch_operands(tokens)?,
            "call" => tokens.call_operands(&mut self.scopes)?,
            _ => tokens.operands_until(";", &mut self.scopes)?,
        };
        if !allowed_counts.contains(&operands.len()) {
            let wanted = describe_counts(&allowed_counts);
            let found = operands.len();
            let name = truncated(&name);
            let message = format!("`{name}` takes {wanted} operands, not {found}");
            return Err(ParseError::new(line, message));
        }

        let instructions = &mut self.scopes.function.instructions;
        if instructions.len() >= self.max_instructions {
            let message = format!("the module has more than {MAX_INSTRUCTIONS} instructions");
            return Err(ParseError::new(line, message));
        }
        instructions.push(Instruction {
            name,
            guard,
            operands,
            line,
            source: self.location.source,
            inlined_at: self.location.inlined_at,
        });
        Ok(())
    }

    /// Parses the operands of `brx`. Returns the index, and the labels of the table that it indexes.
    fn indexed_branch_operands(&mut self, tokens: &mut Tokens) -> Result<Vec<Operand>> {
        let index = tokens.operand(&mut self.scopes)?;
        tokens.expect(",")?;

        let line = tokens.line;
        let name = tokens.name()?;
        let Some(table) = self.jump_tables.get(name) else {
            let known = self.jump_tables.keys().map(String::as_str);
            return Err(ParseError::unknown_name(
                line,
                "undeclared table",
                name,
                known,
            ));
        };

        // Each use copies the table, so its entries count as instructions.
        if table.len() > self.max_instructions {
            return Err(tokens.error("the module's jump tables are too large"));
        }
        self.max_instructions -= table.len();

        tokens.expect(";")?;
        Ok(vec![index, Operand::List(table.clone())])
    }
}

fn unknown_instruction(tokens: &Tokens, opcode: &str, line: usize) -> ParseError {
    // At the end of the file, the opcode is more likely cut short than misspelt.
    if tokens.next == Token::End {
        return tokens.expected("the rest of an instruction");
    }
    ParseError::unknown_name(line, "unknown instruction", opcode, keywords::opcodes())
}

fn describe_counts(counts: &RangeInclusive<usize>) -> String {
    if counts.start() == counts.end() {
        counts.start().to_string()
    } else {
        format!("{} to {}", counts.start(), counts.end())
    }
}
