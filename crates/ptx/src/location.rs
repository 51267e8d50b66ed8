//! Follows the `.loc` directives of a function, which say what source line each instruction is from.

use std::collections::HashMap;

use crate::SourceLine;
use crate::error::Result;
use crate::tokens::Tokens;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Position {
    line: SourceLine,
    column: u32,
}

#[derive(Default)]
pub(crate) struct LocationTracker {
    /// The value of `Instruction::source` for the instructions that follow.
    pub source: Option<SourceLine>,
    /// The value of `Instruction::inlined_at` for the instructions that follow.
    pub inlined_at: Option<SourceLine>,
    /// For each position whose latest `.loc` was inlined, the `inlined_at` that it got. A `.loc`
    /// names only its direct caller, so this map leads on to the file of the outermost call.
    inlined_positions: HashMap<Position, SourceLine>,
}

impl LocationTracker {
    /// Parses what follows `.loc`, such as `2 7 1, function_name $L__name, inlined_at 1 20 3`.
    pub fn parse_directive(&mut self, tokens: &mut Tokens) -> Result<()> {
        let position = parse_position(tokens)?;
        self.source = Some(position.line);
        self.inlined_at = None;

        while tokens.eat(",")? {
            if tokens.name()? == "inlined_at" {
                let call_site = parse_position(tokens)?;
                self.inlined_at = Some(self.line_in_outermost_file(position, call_site));
            } else {
                // The other attribute is `function_name`. Its value, a label, is not needed.
                tokens.advance()?;
                tokens.optional_offset()?;
            }
        }

        if let Some(line) = self.inlined_at {
            self.inlined_positions.insert(position, line);
        } else {
            self.inlined_positions.remove(&position);
        }
        Ok(())
    }

    fn line_in_outermost_file(&self, position: Position, call_site: Position) -> SourceLine {
        let caller = match self.inlined_positions.get(&call_site) {
            Some(&line) => line,
            None => call_site.line,
        };
        if position.line.file == caller.file {
            position.line
        } else {
            caller
        }
    }
}

fn parse_position(tokens: &mut Tokens) -> Result<Position> {
    let file = tokens.u32_literal()?;
    let line = tokens.u32_literal()?;
    let column = tokens.u32_literal()?;
    Ok(Position {
        line: SourceLine { file, line },
        column,
    })
}
