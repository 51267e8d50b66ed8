//! Gives operands their slots, and variables their addresses.

use warpfleet_ptx::{Function, Operand, Space, Symbol, Type, Variable};

use super::{Decoded, Decoder, Formula, THIS_FORM};
use crate::lanes::{Lane, binary, unary};
use crate::program::{Algebra, Constant, Cost, Kind, Pipe, SharedVariable, Slot, Special, Value};
use crate::rounding::{Format, Real, Rounding};

/// Saturates, so that an absurd size is simply too large.
pub fn align(bytes: u64, alignment: u32) -> u64 {
    bytes
        .checked_next_multiple_of(alignment.into())
        .unwrap_or(u64::MAX)
}

/// Where each of a kernel's parameters starts.
pub fn parameter_offsets(kernel: &Function) -> impl Iterator<Item = u64> {
    kernel
        .parameters
        .iter()
        .scan(0, |top, parameter| Some(reserve(top, parameter)))
}

fn reserve(top: &mut u64, variable: &Variable) -> u64 {
    let address = align(*top, variable.alignment);
    *top = address.saturating_add(variable.bytes());
    address
}

impl<'m> Decoder<'m> {
    /// Makes the current function's registers and local variables.
    pub(super) fn declare(&mut self) {
        let function = self.frame.function;
        self.effort +=
            function.registers.len() + function.variables.len() + function.labels.len() + 1;
        for register in &function.registers {
            self.frame.registers.push(self.draft.values.len() as Slot);
            let words = if register.element == Type::Pred {
                0
            } else {
                register.element.bytes().div_ceil(4)
            };
            self.draft
                .values
                .extend((0..register.width).map(|_| Value::Register { words }));
        }
        for (index, variable) in function.variables.iter().enumerate() {
            if matches!(variable.space, Space::Local | Space::Param) {
                self.frame.addresses.insert(
                    Symbol::FunctionVariable(index),
                    reserve(&mut self.frame.top, variable),
                );
            }
            if variable.space == Space::Local {
                self.draft.local_bytes = self.draft.local_bytes.max(self.frame.top);
            }
        }
        self.draft.frame_bytes = self.draft.frame_bytes.max(align(self.frame.top, 16));
    }

    /// Those of the kernel that no instruction names take no room, as the assembler drops them.
    pub(super) fn list_unnamed_shared_variables(&mut self) {
        let kernel = self.frame.function;
        for (index, variable) in kernel.variables.iter().enumerate() {
            let key = (Some(kernel.name.as_str()), Symbol::FunctionVariable(index));
            if variable.space == Space::Shared
                && variable.bytes() > 0
                && !self.shared_addresses.contains_key(&key)
            {
                self.draft
                    .shared_variables
                    .push(SharedVariable::at(None, variable));
            }
        }
    }

    pub(super) fn register(&mut self, words: u32) -> Slot {
        self.draft.values.push(Value::Register { words });
        self.draft.values.len() as Slot - 1
    }

    fn intern(&mut self, value: Value) -> Slot {
        *self.interned.entry(value).or_insert_with(|| {
            self.draft.values.push(value);
            self.draft.values.len() as Slot - 1
        })
    }

    pub(super) fn constant(&mut self, constant: Constant) -> Slot {
        self.intern(Value::Constant(constant))
    }

    pub(super) fn literal(&mut self, bits: u64) -> Slot {
        self.constant(Constant::Bits(bits))
    }

    pub(super) fn output(&mut self, operand: &Operand) -> Decoded<Slot> {
        match operand {
            Operand::Sink => Ok(self.register(0)),
            Operand::Register(_) | Operand::Selected(..) => self.input(operand, Type::B64),
            Operand::Vector(parts) if parts.len() == 1 => self.output(&parts[0]),
            _ => Err(THIS_FORM),
        }
    }

    /// The one or two outputs of `a` or `a|p`.
    pub(super) fn paired_outputs(&mut self, operand: &Operand) -> Decoded<Vec<Slot>> {
        match operand {
            Operand::Pair(pair) => pair.iter().map(|operand| self.output(operand)).collect(),
            single => Ok(vec![self.output(single)?]),
        }
    }

    pub(super) fn inputs(&mut self, operands: &[Operand], element: Type) -> Decoded<Vec<Slot>> {
        operands
            .iter()
            .map(|operand| self.input(operand, element))
            .collect()
    }

    /// The elements of `{a, b}` or of a vector register; any other operand alone.
    pub(super) fn parts(&self, operand: &Operand) -> Vec<Operand> {
        match *operand {
            Operand::Vector(ref parts) => parts.clone(),
            Operand::Register(index) if self.frame.function.registers[index].width > 1 => {
                let selectors = ["x", "y", "z", "w"]
                    .into_iter()
                    .take(self.frame.function.registers[index].width as usize);
                selectors
                    .map(|selector| Operand::Selected(index, selector.into()))
                    .collect()
            }
            _ => vec![operand.clone()],
        }
    }

    pub(super) fn input(&mut self, operand: &Operand, element: Type) -> Decoded<Slot> {
        let registers = &self.frame.function.registers;
        let float = |value: f64| {
            Format::of(element).map(|format| format.narrow(Real::exactly(value), Rounding::Nearest))
        };
        Ok(match *operand {
            Operand::Register(index) if registers[index].element == Type::B128 => {
                return Err("128-bit registers");
            }
            Operand::Register(index) if registers[index].width == 1 => self.frame.registers[index],
            Operand::Selected(index, ref selector) => {
                let part = ["x", "y", "z", "w", "r", "g", "b", "a"]
                    .iter()
                    .position(|name| *name == &**selector);
                let part = part
                    .map(|part| part as u32 % 4)
                    .filter(|&part| part < registers[index].width);
                self.frame.registers[index] + part.ok_or(THIS_FORM)?
            }
            Operand::Negated(index) => self.temporary(
                Formula::free(unary(|p: bool| !p)),
                &[self.frame.registers[index]],
            ),
            Operand::Integer(value) if element == Type::Pred => self.literal((value != 0).into()),
            Operand::Integer(value) => self.literal(float(value as f64).unwrap_or(value as u64)),
            Operand::F32(bits) if element == Type::F64 => {
                self.literal(f64::from(f32::from_bits(bits)).into_lane())
            }
            Operand::F32(bits) => self.literal(bits.into()),
            Operand::F64(bits) if element.bytes() == 8 => self.literal(bits),
            Operand::F64(bits) => self.literal(float(f64::from_bits(bits)).ok_or(THIS_FORM)?),
            Operand::Special(ref name) => self.special(name)?,
            Operand::Symbol(symbol, 0) => self.address_of(symbol)?,
            Operand::Symbol(symbol, offset) => {
                let inputs = [self.address_of(symbol)?, self.literal(offset as u64)];
                self.temporary(
                    Formula::free(binary(u64::wrapping_add)).being(Algebra::Add { bits: 64 }),
                    &inputs,
                )
            }
            Operand::Vector(ref parts) if parts.len() == 1 => self.input(&parts[0], element)?,
            _ => return Err(THIS_FORM),
        })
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

    /// The address in the variable's own space.
    fn address_of(&mut self, symbol: Symbol) -> Decoded<Slot> {
        if let Some(&address) = self.frame.addresses.get(&symbol) {
            return Ok(self.literal(address));
        }
        let (variable, function) = (self.variable(symbol)?, self.frame.function);
        Ok(match (symbol, variable.space) {
            _ if variable.element == Type::Opaque => return Err("textures and surfaces"),
            (Symbol::Parameter(index), _) if self.callers.is_empty() => {
                let offset = parameter_offsets(function).nth(index).ok_or(THIS_FORM)?;
                let inputs = [
                    self.constant(Constant::ParametersAddress),
                    self.literal(offset),
                ];
                self.temporary(Formula::free(binary(u64::wrapping_add)), &inputs)
            }
            (_, Space::Shared) if variable.bytes() == 0 => {
                self.constant(Constant::DynamicSharedAddress)
            }
            (_, Space::Shared) => {
                let owner =
                    matches!(symbol, Symbol::FunctionVariable(_)).then_some(function.name.as_str());
                let entry = self.shared_addresses.entry((owner, symbol));
                let address = *entry.or_insert_with(|| {
                    let address = reserve(&mut self.draft.shared_bytes, variable);
                    self.draft
                        .shared_variables
                        .push(SharedVariable::at(Some(address), variable));
                    address
                });
                self.literal(address)
            }
            (Symbol::ModuleVariable(index), Space::Global | Space::Const) => {
                self.constant(Constant::VariableAddress(index))
            }
            _ => return Err("variables of this space in this place"),
        })
    }

    fn special(&mut self, name: &str) -> Decoded<Slot> {
        let (name, component) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"]
            .iter()
            .position(|axis| *axis == component)
            .ok_or(THIS_FORM);
        let special = Value::Special;
        Ok(self.intern(match name {
            "%tid" => special(Special::Thread(axis?)),
            "%ctaid" => special(Special::Block(axis?)),
            "%ntid" => Value::Constant(Constant::BlockSize(axis?)),
            "%nctaid" => Value::Constant(Constant::GridSize(axis?)),
            "%nsmid" => Value::Constant(Constant::SmCount),
            "%dynamic_smem_size" => Value::Constant(Constant::DynamicSharedBytes),
            "%laneid" => special(Special::Lane),
            "%warpid" => special(Special::Warp),
            "%smid" => special(Special::Sm),
            "%lanemask_lt" => special(Special::LaneMask([true, false, false])),
            "%lanemask_le" => special(Special::LaneMask([true, true, false])),
            "%lanemask_eq" => special(Special::LaneMask([false, true, false])),
            "%lanemask_ge" => special(Special::LaneMask([false, true, true])),
            "%lanemask_gt" => special(Special::LaneMask([false, false, true])),
            "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => {
                let (time, in_nanoseconds) = (self.register(0), name.starts_with("%globaltimer"));
                self.emit(
                    Kind::ReadClock { in_nanoseconds },
                    &[time],
                    &[],
                    Cost::of(Pipe::IssueOnly, 1),
                );
                return Ok(time);
            }
            _ => return Err("this special register"),
        }))
    }
}
