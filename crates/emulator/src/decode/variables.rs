//! Lays out parameters, local variables and shared variables, and finds a variable's address.

use warpfleet_ptx::{Function, Space, Symbol, Type, Variable};

use super::emit::Formula;
use super::{Decoded, Decoder, UNSUPPORTED_FORM};
use crate::ir::{Constant, SharedVariable, Slot, Value};
use crate::lanes::binary;

/// Stack frames and dynamic shared memory are aligned for the widest access.
const WIDEST_ALIGNMENT: u32 = 16;

/// Identifies a shared variable. All inlined copies of a function use the same one.
#[derive(PartialEq, Eq, Hash)]
pub struct SharedSymbol<'m> {
    /// The function that declares the variable, or `None` for a variable of the module.
    function: Option<&'m str>,
    symbol: Symbol,
}

impl<'m> SharedSymbol<'m> {
    fn new(function: &'m Function, symbol: Symbol) -> Self {
        let belongs_to_function = matches!(symbol, Symbol::FunctionVariable(_));
        Self {
            function: belongs_to_function.then_some(&function.name),
            symbol,
        }
    }
}

/// The byte at which each of a kernel's parameters starts.
pub fn parameter_offsets(kernel: &Function) -> impl Iterator<Item = u64> {
    let mut end = 0;
    kernel
        .parameters
        .iter()
        .map(move |parameter| allocate(&mut end, parameter))
}

/// Places `variable` at or after `end`, moves `end` past it, and returns its address.
fn allocate(end: &mut u64, variable: &Variable) -> u64 {
    let address = align(*end, variable.alignment);
    *end = address.saturating_add(variable.bytes());
    address
}

/// This saturates, so that an absurd size is later refused as too large.
fn align(bytes: u64, alignment: u32) -> u64 {
    bytes
        .checked_next_multiple_of(alignment.into())
        .unwrap_or(u64::MAX)
}

impl<'m> Decoder<'m> {
    /// Gives the current function's registers their slots, and its variables their stack addresses.
    pub(super) fn declare_registers_and_variables(&mut self) {
        let function = self.frame.function;
        self.declarations +=
            function.registers.len() + function.variables.len() + function.labels.len() + 1;

        for register in &function.registers {
            self.frame.registers.push(self.kernel.values.len() as Slot);
            let words = match register.element {
                Type::Pred => 0,
                element => element.bytes().div_ceil(4),
            };
            for _ in 0..register.width {
                self.kernel.values.push(Value::Register { words });
            }
        }

        for (index, variable) in function.variables.iter().enumerate() {
            if matches!(variable.space, Space::Local | Space::Param) {
                let address = allocate(&mut self.frame.stack_top, variable);
                self.frame
                    .addresses
                    .insert(Symbol::FunctionVariable(index), address);
            }
            if variable.space == Space::Local {
                self.kernel.local_bytes = self.kernel.local_bytes.max(self.frame.stack_top);
            }
        }
        let frame_bytes = align(self.frame.stack_top, WIDEST_ALIGNMENT);
        self.kernel.frame_bytes = self.kernel.frame_bytes.max(frame_bytes);
    }

    /// Lists the kernel's shared variables that no instruction refers to. They get no address,
    /// because the assembler drops them.
    pub(super) fn list_unreferenced_shared_variables(&mut self) {
        let function = self.frame.function;
        for (index, variable) in function.variables.iter().enumerate() {
            let key = SharedSymbol::new(function, Symbol::FunctionVariable(index));
            let is_static_shared = variable.space == Space::Shared && variable.bytes() > 0;
            if is_static_shared && !self.shared_addresses.contains_key(&key) {
                self.kernel
                    .shared_variables
                    .push(SharedVariable::new(variable, None));
            }
        }
    }

    /// Dynamic shared memory follows the static variables.
    pub(super) fn place_dynamic_shared_memory(&mut self) {
        let mut alignment = WIDEST_ALIGNMENT;
        for variable in &self.module.variables {
            if variable.is_extern {
                alignment = alignment.max(variable.alignment);
            }
        }
        self.kernel.dynamic_shared_address = align(self.kernel.static_shared_bytes, alignment);
    }

    pub(super) fn variable(&self, symbol: Symbol) -> Decoded<&'m Variable> {
        let function = self.frame.function;
        match symbol {
            Symbol::ModuleVariable(index) => Ok(&self.module.variables[index]),
            Symbol::Parameter(index) => Ok(&function.parameters[index]),
            Symbol::Result(index) => Ok(&function.results[index]),
            Symbol::FunctionVariable(index) => Ok(&function.variables[index]),
            Symbol::Function(_) => Err("pointers to functions"),
        }
    }

    /// The slot that holds a variable's address in the variable's own state space.
    pub(super) fn address_of(&mut self, symbol: Symbol) -> Decoded<Slot> {
        if let Some(&address) = self.frame.addresses.get(&symbol) {
            return Ok(self.literal(address));
        }
        let variable = self.variable(symbol)?;
        if variable.element == Type::Opaque {
            return Err("textures and surfaces");
        }

        match (symbol, variable.space) {
            (Symbol::Parameter(index), _) if self.callers.is_empty() => {
                self.kernel_parameter_address(index)
            }
            (_, Space::Shared) if variable.bytes() == 0 => {
                Ok(self.constant(Constant::DynamicSharedAddress))
            }
            (_, Space::Shared) => {
                let address = self.static_shared_address(symbol, variable);
                Ok(self.literal(address))
            }
            (Symbol::ModuleVariable(index), Space::Global | Space::Const) => {
                Ok(self.constant(Constant::VariableAddress(index)))
            }
            _ => Err("variables of this space in this place"),
        }
    }

    fn kernel_parameter_address(&mut self, index: usize) -> Decoded<Slot> {
        let offset = parameter_offsets(self.frame.function)
            .nth(index)
            .ok_or(UNSUPPORTED_FORM)?;
        let inputs = [
            self.constant(Constant::ParametersAddress),
            self.literal(offset),
        ];
        Ok(self.temporary(Formula::free(binary(u64::wrapping_add)), &inputs))
    }

    /// A shared variable gets its address when an instruction first refers to it.
    fn static_shared_address(&mut self, symbol: Symbol, variable: &Variable) -> u64 {
        let key = SharedSymbol::new(self.frame.function, symbol);
        if let Some(&address) = self.shared_addresses.get(&key) {
            return address;
        }
        let address = allocate(&mut self.kernel.static_shared_bytes, variable);
        self.shared_addresses.insert(key, address);
        self.kernel
            .shared_variables
            .push(SharedVariable::new(variable, Some(address)));
        address
    }
}
