//! Decodes loads, stores, atomics and conversions between address spaces.

use warpfleet_ptx::{Instruction, Operand, Space, Symbol, Type};

use super::emit::Formula;
use super::modifiers::{first_lane_type, has_any, space};
use super::{Decoded, Decoder, UNSUPPORTED_FORM, parameter_offsets};
use crate::address_space::{LOCAL_WINDOW, SHARED_WINDOW, memory_at};
use crate::cluster::named_rank;
use crate::ir::{
    Access, Action, Atomic, Constant, Cost, Form, Kind, Memory, Pipe, Slot, Special,
    Synchronisation,
};
use crate::lanes::{binary, unary};

const MAX_BYTES_PER_LANE: u32 = 16;

/// The operands of an access by their roles, with vectors split into their elements.
struct AccessOperands<'i> {
    action: Action,
    address: &'i Operand,
    outputs: Vec<Operand>,
    values: Vec<Operand>,
}

impl AccessOperands<'_> {
    /// The elements in memory that each lane accesses.
    fn vector_length(&self) -> u32 {
        match self.action {
            Action::Atomic(Atomic::Cas) => 1,
            Action::Load => self.outputs.len() as u32,
            _ => self.values.len() as u32,
        }
    }
}

impl Decoder<'_> {
    pub(super) fn decode_access(&mut self, instruction: &Instruction) -> Decoded {
        let element = first_lane_type(instruction)?;
        if instruction.has("bulk") {
            return Err(UNSUPPORTED_FORM);
        }
        let operands = self.access_operands(instruction)?;
        let action = operands.action;
        let bytes = element.bytes() * operands.vector_length();
        if !matches!(operands.vector_length(), 1 | 2 | 4 | 8) || bytes > MAX_BYTES_PER_LANE {
            return Err(UNSUPPORTED_FORM);
        }
        let Operand::Address(base, offset) = operands.address else {
            return Err(UNSUPPORTED_FORM);
        };
        let outputs = self.outputs(&operands.outputs)?;

        // The parameter space holds both the kernel's parameters and the arguments of calls.
        let space = self.space_of(instruction, base)?;
        let is_parameter = space == Some(Space::Param);
        let names_own_variable = matches!(**base, Operand::Symbol(Symbol::FunctionVariable(_), _));
        let is_call_argument = is_parameter && (!self.callers.is_empty() || names_own_variable);
        if is_parameter
            && !is_call_argument
            && action == Action::Load
            && let Operand::Symbol(Symbol::Parameter(index), _) = **base
        {
            return self.load_kernel_parameter(index, *offset, element, &outputs);
        }

        let memory = if is_call_argument {
            Memory::Local
        } else {
            memory_of(space, action)?
        };
        let is_volatile = has_any(
            instruction,
            &["volatile", "relaxed", "acquire", "release", "cv"],
        );
        let mut access = Access {
            form: if instruction.has("async") {
                Form::Part
            } else {
                Form::Plain
            },
            has_shared_pointer: self.is_shared_pointer(base),
            is_volatile,
            is_read_only: instruction.has("nc") || memory == Memory::Constant,
            skips_l1: is_volatile
                || instruction.has("cg")
                || (action == Action::Store && instruction.has("cs")),
            ..Access::plain(action, memory, *offset, element, bytes)
        };
        let mut cost = Cost::ISSUE;
        if is_call_argument {
            // In machine code, the arguments of a call travel in registers.
            access.machine_bytes = 0;
            cost = Cost::FREE;
        }

        let mut inputs = vec![self.input(base, Type::U64)?];
        inputs.extend(self.inputs(&operands.values, element)?);
        self.emit(Kind::Access(access), &outputs, &inputs, cost);

        if instruction.has("async")
            && let [_, _, mbarrier] = &instruction.operands[..]
        {
            let bytes = self.literal(bytes.into());
            self.emit_on_mbarrier(Synchronisation::CompleteBytes, &[], mbarrier, &[bytes])?;
        }
        Ok(())
    }

    fn access_operands<'i>(&self, instruction: &'i Instruction) -> Decoded<AccessOperands<'i>> {
        match (instruction.opcode(), &instruction.operands[..]) {
            ("ld" | "ldu", [output, address, ..]) => Ok(AccessOperands {
                action: Action::Load,
                address,
                outputs: self.vector_elements(output),
                values: Vec::new(),
            }),
            ("st", [address, value, ..]) => Ok(AccessOperands {
                action: Action::Store,
                address,
                outputs: Vec::new(),
                values: self.vector_elements(value),
            }),
            ("red", [address, value, ..]) => Ok(AccessOperands {
                action: atomic_action(instruction)?,
                address,
                outputs: Vec::new(),
                values: self.vector_elements(value),
            }),
            ("atom", [output, address, rest @ ..]) => {
                let value_count = if instruction.has("cas") { 2 } else { 1 };
                let values = rest.get(..value_count).ok_or(UNSUPPORTED_FORM)?;
                Ok(AccessOperands {
                    action: atomic_action(instruction)?,
                    address,
                    outputs: self.vector_elements(output),
                    values: values
                        .iter()
                        .flat_map(|value| self.vector_elements(value))
                        .collect(),
                })
            }
            _ => Err(UNSUPPORTED_FORM),
        }
    }

    /// The instruction's state space, or else that of the variable that it names. `None` means that
    /// the address is generic.
    fn space_of(&self, instruction: &Instruction, base: &Operand) -> Decoded<Option<Space>> {
        match (space(instruction), base) {
            (None, &Operand::Symbol(symbol, _)) => Ok(Some(self.variable(symbol)?.space)),

            (space, _) => Ok(space),
        }
    }

    pub(super) fn is_shared_pointer(&self, base: &Operand) -> bool {
        matches!(base, &Operand::Register(register) if self.frame.is_shared_pointer[register])
    }

    /// A parameter is the same in every thread, so loading it becomes a copy of a constant.
    fn load_kernel_parameter(
        &mut self,
        index: usize,
        offset: i64,
        element: Type,
        outputs: &[Slot],
    ) -> Decoded {
        let start = parameter_offsets(self.frame.function)
            .nth(index)
            .ok_or(UNSUPPORTED_FORM)?;
        let mut at_byte = start.wrapping_add_signed(offset);
        for &output in outputs {
            let parameter = self.constant(Constant::Parameter { at_byte, element });
            self.compute(Formula::operand_load(), output, &[parameter]);
            at_byte = at_byte.wrapping_add(element.bytes().into());
        }
        Ok(())
    }

    /// The shared memory of another block of the cluster is not `.shared`.
    fn decode_own_shared_test(&mut self, instruction: &Instruction) -> Decoded {
        let [output, address] = &instruction.operands[..] else {
            return Err(UNSUPPORTED_FORM);
        };
        let is_own = binary(|address, own: u64| {
            memory_at(address) == Memory::Shared
                && named_rank(address).is_none_or(|rank| rank as u64 == own)
        });
        let inputs = [
            self.input(address, Type::U64)?,
            self.special(Special::RankInCluster),
        ];
        let output = self.output(output)?;
        self.compute(
            Formula::new(is_own, Cost::of(Pipe::Integer, 1)),
            output,
            &inputs,
        );
        Ok(())
    }

    /// An address among the parameters may have been kept in 32 bits, as those of a GPU fit in them.
    fn decode_generic_parameter_address(&mut self, instruction: &Instruction) -> Decoded {
        let [output, address] = &instruction.operands[..] else {
            return Err(UNSUPPORTED_FORM);
        };
        let inputs = [
            self.constant(Constant::ParametersAddress),
            self.input(address, Type::U64)?,
        ];
        let output = self.output(output)?;
        let generic = binary(|start: u64, offset: u32| start + u64::from(offset));
        self.compute(Formula::free(generic), output, &inputs);
        Ok(())
    }

    /// Decodes `cvta` and `isspacep`.
    pub(super) fn decode_address_conversion(&mut self, instruction: &Instruction) -> Decoded {
        if instruction.opcode() == "cvta"
            && space(instruction) == Some(Space::Param)
            && !instruction.has("to")
        {
            return self.decode_generic_parameter_address(instruction);
        }
        let memory = match space(instruction).ok_or(UNSUPPORTED_FORM)? {
            Space::Shared => Memory::Shared,
            Space::Local => Memory::Local,
            Space::Global => Memory::Global,
            _ if instruction.opcode() == "cvta" => Memory::Constant,
            _ => return Err(UNSUPPORTED_FORM),
        };

        let one_instruction = Cost::of(Pipe::Integer, 1);
        if instruction.opcode() == "isspacep"
            && memory == Memory::Shared
            && !instruction.has("shared::cluster")
        {
            return self.decode_own_shared_test(instruction);
        }
        let formula = if instruction.opcode() == "isspacep" {
            Formula::new(
                unary(move |address| memory_at(address) == memory),
                one_instruction,
            )
        } else {
            match window_of(memory) {
                None => Formula::copy(),
                Some(_) if instruction.has("to") => Formula::free(unary(|offset: u32| offset)),
                Some(window) => Formula::new(
                    unary(move |offset: u32| window + u64::from(offset)),
                    one_instruction,
                ),
            }
        };
        self.apply(formula, instruction, Type::U64)
    }
}

fn atomic_action(instruction: &Instruction) -> Decoded<Action> {
    let operation = instruction
        .modifiers()
        .find_map(|modifier| modifier.parse().ok());
    operation.map(Action::Atomic).ok_or(UNSUPPORTED_FORM)
}

fn memory_of(space: Option<Space>, action: Action) -> Decoded<Memory> {
    match space {
        Some(Space::Param | Space::Const) if action == Action::Load => Ok(Memory::Constant),
        Some(Space::Global) => Ok(Memory::Global),
        Some(Space::Shared) => Ok(Memory::Shared),
        Some(Space::Local) => Ok(Memory::Local),
        None => Ok(Memory::Generic),
        _ => Err(UNSUPPORTED_FORM),
    }
}

/// Global and constant memory have no window, because their addresses are generic already.
fn window_of(memory: Memory) -> Option<u64> {
    match memory {
        Memory::Shared => Some(SHARED_WINDOW),
        Memory::Local => Some(LOCAL_WINDOW),
        _ => None,
    }
}
