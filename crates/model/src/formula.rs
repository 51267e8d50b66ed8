//! A fill that is an expression of the element's index, as a postfix program that a GPU can run too.

use strum::FromRepr;

/// Works on a stack of 64-bit words. Integers are signed and wrap, and dividing one by zero gives zero.
/// The numbers are on the wire and in the GPU's fill kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u64)]
pub enum Operation {
    Index = 0,
    /// Pushes the program's next word.
    Constant = 1,
    /// Pops the value for false, the value for true, and the condition.
    Select = 2,

    ToFloat = 10,
    ToInteger = 11,
    FloatSqrt = 12,
    FloatFloor = 13,

    Add = 20,
    Subtract = 21,
    Multiply = 22,
    Divide = 23,
    Remainder = 24,
    ShiftLeft = 25,
    ShiftRight = 26,
    And = 27,
    Or = 28,
    Xor = 29,
    Less = 30,
    Equal = 31,
    FloatAdd = 32,
    FloatSubtract = 33,
    FloatMultiply = 34,
    FloatDivide = 35,
    FloatLess = 36,
    FloatEqual = 37,
}

impl Operation {
    fn operands(self) -> usize {
        match self {
            Self::Index | Self::Constant => 0,
            Self::ToFloat | Self::ToInteger | Self::FloatSqrt | Self::FloatFloor => 1,
            Self::Select => 3,
            _ => 2,
        }
    }

    fn apply(self, a: u64, b: u64) -> u64 {
        let (i, j) = (a as i64, b as i64);
        let (x, y) = (f64::from_bits(a), f64::from_bits(b));
        match self {
            Self::Index | Self::Constant | Self::Select => a,
            Self::ToFloat => (i as f64).to_bits(),
            Self::ToInteger => x as i64 as u64,
            Self::FloatSqrt => x.sqrt().to_bits(),
            Self::FloatFloor => x.floor().to_bits(),
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide | Self::Remainder if j == 0 => 0,
            Self::Divide => i.wrapping_div(j) as u64,
            Self::Remainder => i.wrapping_rem(j) as u64,
            Self::ShiftLeft => a << (b & 63),
            Self::ShiftRight => (i >> (b & 63)) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Less => (i < j).into(),
            Self::Equal => (a == b).into(),
            Self::FloatAdd => (x + y).to_bits(),
            Self::FloatSubtract => (x - y).to_bits(),
            Self::FloatMultiply => (x * y).to_bits(),
            Self::FloatDivide => (x / y).to_bits(),
            Self::FloatLess => (x < y).into(),
            Self::FloatEqual => (x == y).into(),
        }
    }
}

/// It leaves an `f64` for a floating-point buffer and an integer for any other.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula(Vec<u64>);

impl Formula {
    /// The program travels to the GPU as a kernel parameter.
    pub const MAX_WORDS: usize = 256;
    pub const MAX_DEPTH: usize = 16;

    /// `None` unless the program keeps within the limits and leaves exactly one value.
    pub fn new(words: Vec<u64>) -> Option<Self> {
        let (mut rest, mut depth) = (words.iter(), 0usize);
        while let Some(&word) = rest.next() {
            let operation = Operation::from_repr(word)?;
            if operation == Operation::Constant {
                rest.next()?;
            }
            depth = Some(depth.checked_sub(operation.operands())? + 1)
                .filter(|&depth| depth <= Self::MAX_DEPTH)?;
        }
        (depth == 1 && words.len() <= Self::MAX_WORDS).then_some(Self(words))
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    pub fn evaluate(&self, index: u64) -> u64 {
        let (mut stack, mut depth) = ([0; Self::MAX_DEPTH + 1], 0);
        let mut words = self.0.iter().copied();
        while let Some(operation) = words.next().and_then(Operation::from_repr) {
            depth -= operation.operands();
            stack[depth] = match operation {
                Operation::Index => index,
                Operation::Constant => words.next().unwrap_or_default(),
                Operation::Select => stack[depth + if stack[depth] != 0 { 1 } else { 2 }],
                _ => operation.apply(stack[depth], stack[depth + 1]),
            };
            depth += 1;
        }
        stack[0]
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::*;

    #[test]
    fn only_balanced_programs_are_accepted() {
        assert_eq!(Formula::new(vec![]), None);
        assert_eq!(Formula::new(vec![Constant as u64]), None);
        assert_eq!(Formula::new(vec![Index as u64, Add as u64]), None);
        assert_eq!(Formula::new(vec![Index as u64, Index as u64]), None);
        assert_eq!(Formula::new(vec![Index as u64, 99]), None);
        assert_eq!(
            Formula::new([vec![Index as u64; 17], vec![Add as u64; 16]].concat()),
            None
        );
    }

    #[test]
    fn dividing_by_zero_gives_zero() {
        let formula = Formula::new(vec![Constant as u64, 12, Index as u64, Divide as u64]).unwrap();
        assert_eq!([0, 1, 5].map(|index| formula.evaluate(index)), [0, 12, 2]);
    }
}
