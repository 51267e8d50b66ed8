//! Branches, calls, traps and fences.

use warpfleet_ptx::{Function, Instruction, Operand, Space, Symbol, Type};

use super::{Decoded, Decoder, EXIT_LABEL, Formula, Frame, THIS_FORM};
use crate::lanes::binary;
use crate::program::{Branch, Cost, Edge, Guard, Kind, Pipe};

const ISSUE: Cost = Cost::of(Pipe::IssueOnly, 1);
const MAX_CALL_DEPTH: usize = 32;

impl<'m> Decoder<'m> {
    pub(super) fn control(&mut self, instruction: &Instruction) -> Decoded {
        match (instruction.opcode(), &instruction.operands[..]) {
            ("bra", &[Operand::Label(label)]) => self.jump(self.frame.first_label + label, ISSUE),
            ("brx", [index, Operand::List(targets)]) => self.jump_table(index, targets)?,
            ("ret", _) => self.jump(self.frame.return_label, ISSUE),
            ("exit", _) => self.jump(EXIT_LABEL, ISSUE),
            ("call", operands) => self.call(operands)?,
            ("trap" | "brkpt", _) => self.emit(Kind::Trap("the kernel trapped"), &[], &[], ISSUE),
            ("membar" | "fence", _) if !instruction.has("cta") => {
                self.emit(Kind::Fence, &[], &[], ISSUE)
            }
            ("bra" | "brx", _) => return Err(THIS_FORM),
            _ => self.emit(Kind::Nothing, &[], &[], ISSUE),
        }
        Ok(())
    }

    fn jump(&mut self, label: usize, cost: Cost) {
        let branch = Branch {
            taken: Edge::to(label),
            otherwise: Edge::EXIT,
            counted_loop: None,
            unrolled: None,
            stays_rolled: std::mem::take(&mut self.stays_rolled),
        };
        self.emit(Kind::Branch(branch), &[], &[], cost);
    }

    /// Falling into the next basic block is an operation here, though no instruction on a GPU.
    pub(super) fn free_jump(&mut self, label: usize) {
        self.guard = None;
        self.jump(label, Cost::FREE);
    }

    pub(super) fn place(&mut self, label: usize) {
        if self
            .draft
            .ops
            .last()
            .is_some_and(|op| op.branch().is_none())
        {
            self.free_jump(label);
        }
        self.labels[label] = self.draft.ops.len();
    }

    fn new_label(&mut self) -> usize {
        self.labels.push(Edge::EXIT.pc);
        self.labels.len() - 1
    }

    /// Lets the lanes that the instruction's guard excludes jump to `label`.
    fn skip_unless_guarded(&mut self, label: usize) {
        if let Some(guard) = &mut self.guard {
            guard.is_negated = !guard.is_negated;
            self.jump(label, Cost::FREE);
            self.guard = None;
        }
    }

    fn jump_table(&mut self, index: &Operand, targets: &[Operand]) -> Decoded {
        let (index, after) = (self.input(index, Type::U32)?, self.new_label());
        self.skip_unless_guarded(after);
        self.emit(Kind::Nothing, &[], &[], ISSUE.and(Pipe::Integer, 2));
        for (target, number) in targets.iter().zip(0..) {
            let &Operand::Label(label) = target else {
                return Err(THIS_FORM);
            };
            let inputs = [index, self.literal(number)];
            let slot = self.temporary(Formula::free(binary(|a: u32, b: u32| a == b)), &inputs);
            self.guard = Some(Guard {
                slot,
                is_negated: false,
            });
            self.jump(self.frame.first_label + label, Cost::FREE);
        }
        self.guard = None;
        self.emit(
            Kind::Trap("the index lies outside the jump table"),
            &[],
            &[],
            Cost::FREE,
        );
        self.place(after);
        Ok(())
    }

    fn call(&mut self, operands: &[Operand]) -> Decoded {
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            rest => (&[][..], rest),
        };
        let (callee, arguments) = match rest {
            [Operand::Symbol(Symbol::Function(index), _)] => {
                (&self.module.functions[*index], &[][..])
            }
            [
                Operand::Symbol(Symbol::Function(index), _),
                Operand::List(arguments),
            ] => (&self.module.functions[*index], &arguments[..]),
            _ => return Err("calls through pointers"),
        };
        let is_running = |frame: &Frame| std::ptr::eq(frame.function, callee);
        match callee.name.as_str() {
            _ if is_running(&self.frame) || self.callers.iter().any(is_running) => {
                return Err("recursion");
            }
            _ if self.callers.len() == MAX_CALL_DEPTH => return Err("calls nested this deep"),
            _ if results.len() != callee.results.len()
                || arguments.len() != callee.parameters.len() =>
            {
                return Err(THIS_FORM);
            }
            _ if callee.is_defined => self.inline(callee, results, arguments)?,
            "vprintf" => self.emit(Kind::Nothing, &[], &[], ISSUE),
            "__assertfail" => self.emit(Kind::Trap("an assertion failed"), &[], &[], ISSUE),
            _ => return Err("functions that the module does not define, such as `malloc`"),
        }
        Ok(())
    }

    fn inline(
        &mut self,
        callee: &'m Function,
        results: &[Operand],
        arguments: &[Operand],
    ) -> Decoded {
        let after = self.new_label();
        self.skip_unless_guarded(after);
        let mut frame = Frame::new(callee, self.frame.top, self.new_label());
        // The caller's slot, and whether it is a result, in the order of the callee's first registers.
        let mut in_registers = Vec::new();
        let results = results
            .iter()
            .zip(&callee.results)
            .zip((0..).map(Symbol::Result));
        let arguments = arguments
            .iter()
            .zip(&callee.parameters)
            .zip((0..).map(Symbol::Parameter));
        for ((actual, formal), symbol) in results.chain(arguments) {
            match (actual, formal.space, symbol) {
                (_, Space::Reg, _) if formal.width > 1 => return Err(THIS_FORM),
                (_, Space::Reg, Symbol::Result(_)) => {
                    in_registers.push((self.output(actual)?, true))
                }
                (_, Space::Reg, _) => {
                    in_registers.push((self.input(actual, formal.element)?, false))
                }
                (Operand::Symbol(actual, 0), ..) => {
                    frame
                        .addresses
                        .insert(symbol, *self.frame.addresses.get(actual).ok_or(THIS_FORM)?);
                }
                _ => return Err(THIS_FORM),
            }
        }
        self.emit(Kind::Nothing, &[], &[], ISSUE);
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        self.declare();
        let pairs: Vec<_> = in_registers
            .into_iter()
            .zip(self.frame.registers.clone())
            .collect();
        for &((outer, _), inner) in pairs.iter().filter(|((_, is_result), _)| !is_result) {
            self.compute(Formula::copy(), inner, &[outer]);
        }
        self.body();
        self.place(self.frame.return_label);
        for &((outer, _), inner) in pairs.iter().filter(|((_, is_result), _)| *is_result) {
            self.compute(Formula::copy(), outer, &[inner]);
        }
        if let Some(caller) = self.callers.pop() {
            self.frame = caller;
        }
        self.place(after);
        Ok(())
    }
}
