//! Loads, stores, atomics, asynchronous copies and conversions of addresses.

use warpfleet_ptx::{Instruction, Operand, Space, Symbol, Type};

use super::{Decoded, Decoder, Formula, THIS_FORM, parameter_offsets, types};
use crate::lanes::unary;
use crate::machine::{LOCAL_WINDOW, SHARED_WINDOW, memory_at};
use crate::program::{Access, Action, Constant, Cost, Kind, Memory, Pipe, Slot};

const ISSUE: Cost = Cost::of(Pipe::IssueOnly, 1);

fn space(instruction: &Instruction) -> Option<Space> {
    instruction
        .modifiers()
        .find_map(|modifier| modifier.split("::").next()?.parse().ok())
}

fn plain_access(action: Action, memory: Memory, offset: i64, element: Type, bytes: u32) -> Access {
    Access {
        action,
        memory,
        offset,
        element,
        bytes,
        machine_bytes: bytes,
        spans_iterations: false,
        is_volatile: false,
        is_read_only: false,
        skips_l1: false,
        has_uniform_address: false,
        is_increment: false,
        site: 0,
    }
}

impl Decoder<'_> {
    pub(super) fn access(&mut self, instruction: &Instruction) -> Decoded {
        let element = types(instruction)
            .next()
            .filter(|element| element.bytes() <= 8)
            .ok_or(THIS_FORM)?;
        if ["async", "shared::cluster", "v8"]
            .iter()
            .any(|modifier| instruction.has(modifier))
        {
            return Err(THIS_FORM);
        }
        let atomic = || {
            instruction
                .modifiers()
                .find_map(|modifier| modifier.parse().ok())
                .map(Action::Atomic)
        };
        let (action, address, outputs, values) =
            match (instruction.opcode(), &instruction.operands[..]) {
                ("ld" | "ldu", [to, address, ..]) => {
                    (Action::Load, address, self.parts(to), vec![])
                }
                ("st", [address, from, ..]) => (Action::Store, address, vec![], self.parts(from)),
                ("red", [address, value, ..]) => (
                    atomic().ok_or(THIS_FORM)?,
                    address,
                    vec![],
                    vec![value.clone()],
                ),
                ("atom", [to, address, values @ ..]) => {
                    let values = values
                        .get(..if instruction.has("cas") { 2 } else { 1 })
                        .ok_or(THIS_FORM)?;
                    (
                        atomic().ok_or(THIS_FORM)?,
                        address,
                        vec![to.clone()],
                        values.to_vec(),
                    )
                }
                _ => return Err(THIS_FORM),
            };
        let parts = if matches!(action, Action::Atomic(_)) {
            1
        } else {
            outputs.len() + values.len()
        };
        let bytes = element.bytes() * parts as u32;
        let (Operand::Address(base, offset), 1 | 2 | 4, ..=16) = (address, parts, bytes) else {
            return Err(THIS_FORM);
        };
        let outputs = outputs
            .iter()
            .map(|output| self.output(output))
            .collect::<Decoded<Vec<_>>>()?;
        let space = self.space_of(instruction, base)?;
        let in_frame = !self.callers.is_empty()
            || matches!(**base, Operand::Symbol(Symbol::FunctionVariable(_), _));
        let memory = match (space, &**base) {
            (Some(Space::Param), _) if in_frame => Memory::Local,
            (Some(Space::Param), &Operand::Symbol(Symbol::Parameter(index), _))
                if action == Action::Load =>
            {
                return self.kernel_parameter(index, *offset, element, &outputs);
            }
            (Some(Space::Param | Space::Const), _) if action == Action::Load => Memory::Constant,
            (Some(Space::Global), _) => Memory::Global,
            (Some(Space::Shared), _) => Memory::Shared,
            (Some(Space::Local), _) => Memory::Local,
            (None, _) => Memory::Generic,
            _ => return Err(THIS_FORM),
        };
        // The arguments of a call travel in registers.
        let is_free = space == Some(Space::Param) && in_frame;
        let is_volatile = ["volatile", "relaxed", "acquire", "release", "cv"]
            .iter()
            .any(|word| instruction.has(word));
        let access = Access {
            machine_bytes: if is_free { 0 } else { bytes },
            is_volatile,
            is_read_only: instruction.has("nc") || memory == Memory::Constant,
            skips_l1: is_volatile || instruction.has("cg"),
            ..plain_access(action, memory, *offset, element, bytes)
        };
        let inputs = [
            vec![self.input(base, Type::U64)?],
            self.inputs(&values, element)?,
        ]
        .concat();
        self.emit(
            Kind::Access(access),
            &outputs,
            &inputs,
            if is_free { Cost::FREE } else { ISSUE },
        );
        Ok(())
    }

    /// The instruction's space, or else that of the variable that it names.
    fn space_of(&self, instruction: &Instruction, base: &Operand) -> Decoded<Option<Space>> {
        match (space(instruction), base) {
            (None, &Operand::Symbol(symbol, _)) => Ok(Some(self.variable(symbol)?.space)),
            (space, _) => Ok(space),
        }
    }

    fn kernel_parameter(
        &mut self,
        index: usize,
        offset: i64,
        element: Type,
        outputs: &[Slot],
    ) -> Decoded {
        let start = parameter_offsets(self.frame.function)
            .nth(index)
            .ok_or(THIS_FORM)?
            .wrapping_add_signed(offset);
        for (&output, part) in outputs.iter().zip(0..) {
            let at_byte = start.wrapping_add(part * u64::from(element.bytes()));
            let parameter = self.constant(Constant::Parameter { at_byte, element });
            self.compute(Formula::operand(), output, &[parameter]);
        }
        Ok(())
    }

    pub(super) fn asynchronous_copy(&mut self, instruction: &Instruction) -> Decoded {
        match (instruction.modifiers().nth(1), &instruction.operands[..]) {
            (Some("commit_group"), []) => self.emit(Kind::CommitCopies, &[], &[], ISSUE),
            (Some("wait_group"), &[Operand::Integer(groups @ 0..)]) => {
                self.emit(Kind::AwaitCopies(groups as usize), &[], &[], ISSUE);
            }
            (Some("wait_all"), []) => {
                self.emit(Kind::CommitCopies, &[], &[], ISSUE);
                self.emit(Kind::AwaitCopies(0), &[], &[], ISSUE);
            }
            (
                Some(level @ ("ca" | "cg")),
                [
                    Operand::Address(to, shared_offset),
                    Operand::Address(from, offset),
                    Operand::Integer(bytes),
                    rest @ ..,
                ],
            ) if [4, 8, 16].contains(bytes) => {
                let bytes = *bytes as u64;
                let read_bytes = match rest.get(
                    ..rest
                        .len()
                        .saturating_sub(instruction.has("L2::cache_hint").into()),
                ) {
                    Some(&[Operand::Register(index)])
                        if self.frame.function.registers[index].element == Type::Pred =>
                    {
                        let unless_ignored =
                            unary(move |is_ignored: bool| if is_ignored { 0 } else { bytes });
                        self.temporary(
                            Formula::free(unless_ignored),
                            &[self.frame.registers[index]],
                        )
                    }
                    Some([size]) => self.input(size, Type::U32)?,
                    _ => self.literal(bytes),
                };
                let action = Action::CopyToShared {
                    shared_offset: *shared_offset,
                };
                let access = plain_access(action, Memory::Global, *offset, Type::B32, bytes as u32);
                let inputs = [
                    self.input(from, Type::U64)?,
                    self.input(to, Type::U64)?,
                    read_bytes,
                ];
                self.emit(
                    Kind::Access(Access {
                        skips_l1: level == "cg",
                        ..access
                    }),
                    &[],
                    &inputs,
                    ISSUE,
                );
            }
            _ => return Err("this instruction"),
        }
        Ok(())
    }

    pub(super) fn address_conversion(&mut self, instruction: &Instruction) -> Decoded {
        let (memory, window) = match space(instruction).ok_or(THIS_FORM)? {
            Space::Shared => (Memory::Shared, SHARED_WINDOW),
            Space::Local => (Memory::Local, LOCAL_WINDOW),
            Space::Global => (Memory::Global, 0),
            _ if instruction.opcode() == "cvta" => (Memory::Constant, 0),
            _ => return Err(THIS_FORM),
        };
        let formula = match instruction.opcode() {
            "isspacep" => Formula::new(
                unary(move |a| memory_at(a) == memory),
                Cost::of(Pipe::Integer, 1),
            ),
            _ if window == 0 => Formula::copy(),
            _ if instruction.has("to") => Formula::free(unary(|address: u32| address)),
            _ => Formula::new(
                unary(move |offset: u32| window + u64::from(offset)),
                Cost::of(Pipe::Integer, 1),
            ),
        };
        self.apply(formula, instruction, Type::U64)
    }
}
