//! Decodes a call by inlining the function that it calls.

use warpfleet_ptx::{Function, Operand, Space, Symbol, Variable};

use super::emit::Formula;
use super::{Decoded, Decoder, Frame, UNSUPPORTED_FORM};
use crate::ir::{Cost, Kind, Slot};

const MAX_CALL_DEPTH: usize = 32;

/// A slot of the caller that is passed in one of the callee's registers.
#[derive(Clone, Copy)]
enum PassedRegister {
    Argument(Slot),
    Result(Slot),
}

impl<'m> Decoder<'m> {
    pub(super) fn decode_call(&mut self, operands: &[Operand]) -> Decoded {
        let mut results: &[Operand] = &[];
        let mut rest = operands;
        if let [Operand::List(listed), after_results @ ..] = operands {
            results = listed;
            rest = after_results;
        }
        let [Operand::Symbol(Symbol::Function(index), _), rest @ ..] = rest else {
            return Err("calls through pointers");
        };
        let arguments: &[Operand] = match rest {
            [] => &[],
            [Operand::List(arguments)] => arguments,
            _ => return Err("calls through pointers"),
        };

        let callee = &self.module.functions[*index];
        if self.is_being_inlined(callee) {
            return Err("recursion");
        }
        if self.callers.len() == MAX_CALL_DEPTH {
            return Err("calls nested this deep");
        }
        if results.len() != callee.results.len() || arguments.len() != callee.parameters.len() {
            return Err(UNSUPPORTED_FORM);
        }
        if callee.is_defined {
            return self.inline(callee, results, arguments);
        }

        let kind = match callee.name.as_str() {
            "vprintf" => Kind::Nop,
            "__assertfail" => Kind::Trap("an assertion failed"),
            _ => return Err("functions that the module does not define, such as `malloc`"),
        };
        self.emit_without_operands(kind, Cost::ISSUE);
        Ok(())
    }

    fn is_being_inlined(&self, function: &Function) -> bool {
        let mut frames = self.callers.iter().chain([&self.frame]);
        frames.any(|frame| std::ptr::eq(frame.function, function))
    }

    fn inline(
        &mut self,
        callee: &'m Function,
        results: &[Operand],
        arguments: &[Operand],
    ) -> Decoded {
        let after = self.new_label();
        self.branch_around(after);
        let return_label = self.new_label();
        let mut frame = Frame::new(callee, self.frame.stack_top, return_label);

        // A function's first registers are its results and then its parameters, in this order.
        let mut passed = Vec::new();
        for (index, (actual, formal)) in results.iter().zip(&callee.results).enumerate() {
            self.bind(
                actual,
                formal,
                Symbol::Result(index),
                &mut frame,
                &mut passed,
            )?;
        }
        for (index, (actual, formal)) in arguments.iter().zip(&callee.parameters).enumerate() {
            self.bind(
                actual,
                formal,
                Symbol::Parameter(index),
                &mut frame,
                &mut passed,
            )?;
        }

        self.emit_without_operands(Kind::Nop, Cost::ISSUE);
        let caller = std::mem::replace(&mut self.frame, frame);
        self.callers.push(caller);
        self.decode_callee(&passed);
        if let Some(caller) = self.callers.pop() {
            self.frame = caller;
        }
        self.place_label(after);
        Ok(())
    }

    /// Connects one of the callee's results or parameters with the caller's operand. A register is
    /// added to `passed`, and a `.param` variable takes the address of the caller's variable.
    fn bind(
        &mut self,
        actual: &Operand,
        formal: &Variable,
        symbol: Symbol,
        callee: &mut Frame,
        passed: &mut Vec<PassedRegister>,
    ) -> Decoded {
        if formal.space != Space::Reg {
            let Operand::Symbol(variable, 0) = actual else {
                return Err(UNSUPPORTED_FORM);
            };
            let address = self.frame.addresses.get(variable).ok_or(UNSUPPORTED_FORM)?;
            callee.addresses.insert(symbol, *address);
            return Ok(());
        }

        if formal.width > 1 {
            return Err(UNSUPPORTED_FORM);
        }
        passed.push(match symbol {
            Symbol::Result(_) => PassedRegister::Result(self.output(actual)?),
            _ => PassedRegister::Argument(self.input(actual, formal.element)?),
        });
        Ok(())
    }

    /// Decodes the current frame's function, between copies of its arguments and of its results.
    fn decode_callee(&mut self, passed: &[PassedRegister]) {
        self.declare_registers_and_variables();
        let registers = self.frame.registers.clone();
        for (&passed, &register) in passed.iter().zip(&registers) {
            if let PassedRegister::Argument(argument) = passed {
                self.compute(Formula::copy(), register, &[argument]);
            }
        }

        self.decode_body();

        self.place_label(self.frame.return_label);
        for (&passed, &register) in passed.iter().zip(&registers) {
            if let PassedRegister::Result(result) = passed {
                self.compute(Formula::copy(), result, &[register]);
            }
        }
    }
}
