//! Finds where instructions wait for their operands.
//!
//! Even and odd registers lie in two banks, each of which gives one operand in a cycle.

use super::instruction::MachineInstruction;

/// An instruction has this many cycles to read its operands, so a bank may lag a little behind.
const READ_CYCLES: u32 = 3;

/// For each instruction, the cycles that it waits for a bank.
pub fn conflicts(instructions: &[MachineInstruction]) -> Vec<u8> {
    let mut unread_by_bank = [0u32; 2];
    let mut kept_by_place = [None; 3];
    let mut conflicts = Vec::new();
    for instruction in instructions {
        for (operand, kept) in instruction.operands.iter().zip(&mut kept_by_place) {
            let Some(operand) = operand else { continue };
            if *kept != Some(operand.register) {
                unread_by_bank[usize::from(operand.register % 2)] += 1;
            }
            *kept = operand.is_reused.then_some(operand.register);
        }

        let wait = unread_by_bank[0]
            .max(unread_by_bank[1])
            .saturating_sub(READ_CYCLES);
        let cycles = wait + instruction.control.stall_cycles().max(1);
        unread_by_bank = unread_by_bank.map(|unread| unread.saturating_sub(cycles));
        conflicts.push(wait as u8);
    }
    conflicts
}

#[cfg(test)]
mod tests {
    use super::super::instruction::Operand;
    use super::*;

    /// The cycles that a hundred such instructions wait, if each may follow the last at once.
    fn wait_of(registers: [u8; 3], is_first_reused: bool) -> u32 {
        let mut instruction = MachineInstruction::decode(0, 0, 90);
        instruction.operands = std::array::from_fn(|place| {
            Some(Operand {
                register: registers[place],
                is_reused: is_first_reused && place == 0,
            })
        });
        conflicts(&[instruction; 100])
            .into_iter()
            .map(u32::from)
            .sum()
    }

    #[test]
    fn a_bank_gives_one_operand_in_a_cycle() {
        assert_eq!(wait_of([0, 2, 4], false), 198);
        assert_eq!(wait_of([0, 2, 5], false), 98);
        assert_eq!(wait_of([0, 2, 5], true), 0);
    }
}
