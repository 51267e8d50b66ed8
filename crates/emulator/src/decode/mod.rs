//! Turns a kernel's PTX instructions into operations, with device functions inlined.

mod access;
mod bits;
mod collective;
mod compare;
mod control;
mod convert;
mod float;
mod generation;
mod integer;
mod operands;
mod packed;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use warpfleet_model::{Reason, ReasonCode};
use warpfleet_ptx::{Function, Instruction, Module, Symbol, Type};

pub use operands::parameter_offsets;

use crate::lanes::{Lanewise, unary};
use crate::program::{
    Algebra, Constant, Cost, Edge, Guard, Kind, Op, Origin, Pipe, SharedVariable, Slot, Value, ZERO,
};

/// After inlining.
const MAX_OPS: usize = 200_000;
const MAX_VALUES: usize = 1_000_000;

/// Operations in the order of the PTX, on virtual registers.
#[derive(Default)]
pub struct Draft {
    pub ops: Vec<Op>,
    pub values: Vec<Value>,
    pub shared_bytes: u64,
    /// In the order of their addresses.
    pub shared_variables: Vec<SharedVariable>,
    pub dynamic_shared_at: u64,
    pub frame_bytes: u64,
    pub local_bytes: u64,
}

/// The error completes "the emulator lacks".
type Decoded<T = ()> = Result<T, &'static str>;
const THIS_FORM: &str = "this form of the instruction";

struct Decoder<'m> {
    module: &'m Module,
    files: BTreeMap<u32, Arc<str>>,
    draft: Draft,
    interned: HashMap<Value, Slot>,
    /// By the variable's function, where it has one, and its symbol.
    shared_addresses: HashMap<(Option<&'m str>, Symbol), u64>,
    /// Until the end, a branch holds an index into these; each is an index into the operations.
    labels: Vec<usize>,
    frame: Frame<'m>,
    callers: Vec<Frame<'m>>,
    /// Of the instruction being decoded.
    origin: Arc<Origin>,
    guard: Option<Guard>,
    /// The current basic block has a `.pragma "nounroll"`.
    stays_rolled: bool,
    /// Registers and instructions seen, since inlining can multiply those that leave no operation.
    effort: usize,
}

/// One inlined copy of a function.
struct Frame<'m> {
    function: &'m Function,
    /// For each register, its first slot; a vector has several in a row.
    registers: Vec<Slot>,
    /// Addresses in the thread's frame.
    addresses: HashMap<Symbol, u64>,
    top: u64,
    first_label: usize,
    return_label: usize,
}

/// What is needed of an instruction that computes one value from its other operands.
struct Formula {
    function: Lanewise,
    cost: Cost,
    algebra: Algebra,
}

impl Formula {
    fn new(function: Lanewise, cost: Cost) -> Self {
        Self {
            function,
            cost,
            algebra: Algebra::Other,
        }
    }

    fn free(function: Lanewise) -> Self {
        Self::new(function, Cost::FREE)
    }

    fn copy() -> Self {
        Self::free(unary(|bits: u64| bits)).being(Algebra::Copy)
    }

    /// A copy of a parameter or of a launch's size.
    fn operand() -> Self {
        let mut formula = Self::copy();
        formula.cost.operand_loads = 1;
        formula
    }

    fn being(self, algebra: Algebra) -> Self {
        Self { algebra, ..self }
    }
}

const EXIT_LABEL: usize = 0;
/// The flag of `add.cc` and `addc`.
const CARRY: Slot = 1;

pub fn kernel(module: &Module, kernel: &Function) -> Result<Draft, Reason> {
    let unsupported = |text: String| Reason::new(ReasonCode::UnsupportedByEmulator, text);
    if module.address_bits != 64 {
        return Err(unsupported(
            "the emulator runs only PTX with `.address_size 64`".into(),
        ));
    }
    let zero = Value::Constant(Constant::Bits(0));
    let values = vec![zero, Value::Register { words: 0 }];
    let mut decoder = Decoder {
        module,
        files: module
            .files
            .iter()
            .map(|(&number, path)| (number, path.as_str().into()))
            .collect(),
        draft: Draft {
            values,
            ..Draft::default()
        },
        interned: HashMap::from([(zero, ZERO)]),
        shared_addresses: HashMap::new(),
        labels: vec![Edge::EXIT.pc],
        frame: Frame::new(kernel, 0, EXIT_LABEL),
        callers: Vec::new(),
        origin: Arc::default(),
        guard: None,
        stays_rolled: false,
        effort: 0,
    };
    decoder.declare();
    // Every kernel has to exit, and may load its stack pointer and a descriptor of memory.
    let mut overhead = Cost::of(Pipe::IssueOnly, 1);
    overhead.operand_loads = 2;
    decoder.emit(Kind::Nothing, &[], &[], overhead);
    decoder.body();
    if decoder.is_too_large() {
        return Err(unsupported(format!(
            "with its functions inlined, the kernel has over {MAX_OPS} instructions"
        )));
    }
    decoder.list_unnamed_shared_variables();
    let Decoder {
        mut draft, labels, ..
    } = decoder;
    for (pc, op) in draft.ops.iter_mut().enumerate() {
        if let Kind::Branch(branch) = &mut op.kind {
            branch.taken = Edge::to(labels[branch.taken.pc]);
            branch.otherwise = if op.guard.is_some() {
                Edge::to(pc + 1)
            } else {
                branch.taken
            };
        }
    }
    let alignment = module
        .variables
        .iter()
        .filter(|variable| variable.is_extern)
        .map(|variable| variable.alignment);
    draft.dynamic_shared_at = operands::align(draft.shared_bytes, alignment.fold(16, u32::max));
    Ok(draft)
}

impl<'m> Frame<'m> {
    fn new(function: &'m Function, top: u64, return_label: usize) -> Self {
        Self {
            function,
            registers: Vec::new(),
            addresses: HashMap::new(),
            top,
            first_label: 0,
            return_label,
        }
    }
}

impl Decoder<'_> {
    fn is_too_large(&self) -> bool {
        self.draft.ops.len() > MAX_OPS || self.effort > MAX_VALUES
    }

    fn body(&mut self) {
        let function = self.frame.function;
        self.frame.first_label = self.labels.len();
        self.labels
            .extend(function.labels.iter().map(|_| Edge::EXIT.pc));
        let mut labels: Vec<_> = function
            .labels
            .iter()
            .copied()
            .zip(self.frame.first_label..)
            .collect();
        labels.sort_unstable();
        let mut labels = labels.into_iter().peekable();
        for index in 0..=function.instructions.len() {
            while let Some((_, label)) = labels.next_if(|&(before, _)| before == index) {
                self.place(label);
            }
            self.stays_rolled |= function.stays_rolled.binary_search(&index).is_ok();
            match function.instructions.get(index) {
                _ if self.is_too_large() => return,
                Some(instruction) => self.instruction(instruction),
                None => self.free_jump(self.frame.return_label),
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let source = instruction.inlined_at.or(instruction.source);
        self.origin = Arc::new(Origin {
            instruction: instruction.name.chars().take(80).collect(),
            ptx_line: instruction.line,
            source: source
                .and_then(|source| Some((self.files.get(&source.file)?.clone(), source.line))),
            needs: generation::needed_for(instruction),
        });
        self.guard = (instruction.guard).map(|guard| Guard {
            slot: self.frame.registers[guard.register],
            is_negated: guard.is_negated,
        });
        if let Err(what) = self.dispatch(instruction) {
            self.emit(Kind::Unsupported(what), &[], &[], Cost::FREE);
        }
    }

    fn dispatch(&mut self, instruction: &Instruction) -> Decoded {
        let element = types(instruction).next();
        match instruction.opcode() {
            "ld" | "ldu" | "st" | "atom" | "red" => self.access(instruction),
            "cp" => self.asynchronous_copy(instruction),
            "cvta" | "isspacep" => self.address_conversion(instruction),
            "mov" => self.moved(instruction),
            "cvt" => self.conversion(instruction),
            "setp" | "set" | "selp" | "slct" => self.comparison(instruction),
            "shfl" | "vote" | "match" | "redux" | "activemask" | "bar" | "barrier" => {
                self.collective(instruction)
            }
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt" | "membar" | "fence"
            | "nanosleep" | "prefetch" | "prefetchu" | "pmevent" | "griddepcontrol" => {
                self.control(instruction)
            }
            "bfi" | "lop3" => self.four_inputs(instruction),
            "addc" | "subc" | "madc" => self.with_carry(instruction),
            _ if instruction.has("u16x2") || instruction.has("s16x2") => self.apply(
                packed::on_halves(instruction).ok_or(THIS_FORM)?,
                instruction,
                Type::B32,
            ),
            _ if instruction.has("cc") => self.with_carry(instruction),
            _ => {
                let element = element.ok_or("this instruction")?;
                let formula = match element.is_float() {
                    true => float::formula(instruction, element),
                    false => integer::formula(instruction, element)
                        .or_else(|| bits::formula(instruction, element))
                        .or_else(|| packed::formula(instruction)),
                };
                self.apply(formula.ok_or("this instruction")?, instruction, element)
            }
        }
    }

    /// Emits `formula` on the instruction's own operands, whose literals are of type `element`.
    fn apply(&mut self, formula: Formula, instruction: &Instruction, element: Type) -> Decoded {
        let (output, inputs) = instruction
            .operands
            .split_first()
            .filter(|(_, rest)| rest.len() <= 3)
            .ok_or(THIS_FORM)?;
        let (output, inputs) = (self.output(output)?, self.inputs(inputs, element)?);
        self.compute(formula, output, &inputs);
        Ok(())
    }

    fn compute(&mut self, formula: Formula, output: Slot, inputs: &[Slot]) {
        let inputs: [Slot; 3] =
            std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(ZERO));
        self.emit(
            Kind::Compute(formula.function),
            &[output],
            &inputs,
            formula.cost,
        );
        if let Some(op) = self.draft.ops.last_mut() {
            op.algebra = formula.algebra;
        }
    }

    /// Computes a value that only the current instruction uses.
    fn temporary(&mut self, formula: Formula, inputs: &[Slot]) -> Slot {
        let (output, guard) = (self.register(0), self.guard.take());
        self.compute(formula, output, inputs);
        self.guard = guard;
        output
    }

    fn emit(&mut self, kind: Kind, outputs: &[Slot], inputs: &[Slot], cost: Cost) {
        self.draft.ops.push(Op {
            kind,
            guard: self.guard,
            inputs: inputs.iter().copied().collect(),
            outputs: outputs.iter().copied().collect(),
            cost,
            algebra: Algebra::Other,
            steers: false,
            is_uniform: false,
            origin: self.origin.clone(),
        });
    }
}

/// The types among an instruction's modifiers.
fn types(instruction: &Instruction) -> impl Iterator<Item = Type> {
    instruction
        .modifiers()
        .filter_map(|modifier| modifier.parse().ok())
}

/// Whether every modifier is a type or one of `known`, so that none is silently ignored.
fn has_only(instruction: &Instruction, known: &str) -> bool {
    instruction
        .modifiers()
        .all(|modifier| modifier.parse::<Type>().is_ok() || known.split(' ').any(|k| k == modifier))
}
