//! Instructions in which threads meet: shuffles, votes, reductions and barriers.

use warpfleet_ptx::{Instruction, Type};

use super::{Decoded, Decoder, THIS_FORM, types};
use crate::program::{Barrier, Collective, Cost, Kind, Pipe, ShuffleMode, ZERO};

const ISSUE: Cost = Cost::of(Pipe::IssueOnly, 1);

impl Decoder<'_> {
    pub(super) fn collective(&mut self, instruction: &Instruction) -> Decoded {
        let opcode = instruction.opcode();
        if matches!(opcode, "bar" | "barrier") {
            return self.barrier(instruction);
        }
        let element = types(instruction).next().ok_or(THIS_FORM)?;
        let (outputs, mut operands) = instruction.operands.split_first().ok_or(THIS_FORM)?;
        let outputs = self.paired_outputs(outputs)?;
        if opcode == "activemask" {
            self.emit(Kind::ActiveMask, &outputs, &[], ISSUE);
            return Ok(());
        }
        // An empty mask stands for the lanes that happen to be active, as before Volta.
        let mut members = ZERO;
        if let Some((mask, rest)) = operands.split_last().filter(|_| instruction.has("sync")) {
            (members, operands) = (self.input(mask, Type::B32)?, rest);
        }
        let shuffle = |mode| Collective::Shuffle {
            mode,
            has_two_register_operands: false,
        };
        let mode = instruction
            .modifiers()
            .find(|&modifier| modifier != "sync")
            .ok_or(THIS_FORM)?;
        let collective = match (opcode, mode, operands.len()) {
            ("shfl", "up", 3) => shuffle(ShuffleMode::Up),
            ("shfl", "down", 3) => shuffle(ShuffleMode::Down),
            ("shfl", "bfly", 3) => shuffle(ShuffleMode::Butterfly),
            ("shfl", "idx", 3) => shuffle(ShuffleMode::Index),
            ("vote", "all", 1) => Collective::All,
            ("vote", "any", 1) => Collective::Any,
            ("vote", "uni", 1) => Collective::Uniform,
            ("vote", "ballot", 1) => Collective::Ballot,
            ("match", "any", 1) => Collective::MatchAny(element),
            ("match", "all", 1) => Collective::MatchAll(element),
            ("redux", _, 1) if !element.is_float() => {
                Collective::Reduce(mode.parse().or(Err(THIS_FORM))?, element)
            }
            _ => return Err(THIS_FORM),
        };
        let inputs = [
            vec![members],
            self.inputs(
                operands,
                if opcode == "vote" {
                    Type::Pred
                } else {
                    element
                },
            )?,
        ]
        .concat();
        let cost = if matches!(opcode, "redux" | "match") {
            Cost::of(Pipe::Convert, 1)
        } else {
            ISSUE
        };
        self.emit(Kind::Collective(collective), &outputs, &inputs, cost);
        Ok(())
    }

    fn barrier(&mut self, instruction: &Instruction) -> Decoded {
        let (barrier, output, numbers, predicate) = match &instruction.operands[..] {
            _ if instruction.has("cluster") => return Err("clusters of blocks"),
            [mask] if instruction.has("warp") => {
                let mask = self.input(mask, Type::B32)?;
                self.emit(
                    Kind::Collective(Collective::Converge),
                    &[],
                    &[mask, ZERO],
                    ISSUE,
                );
                return Ok(());
            }
            [output, numbers @ .., predicate] if instruction.has("red") => {
                let barrier = [
                    ("popc", Barrier::Count),
                    ("and", Barrier::All),
                    ("or", Barrier::Any),
                ];
                let (_, barrier) = barrier
                    .into_iter()
                    .find(|(name, _)| instruction.has(name))
                    .ok_or(THIS_FORM)?;
                (
                    barrier,
                    Some(self.output(output)?),
                    numbers,
                    self.input(predicate, Type::Pred)?,
                )
            }
            numbers if instruction.has("arrive") => (Barrier::Arrive, None, numbers, ZERO),
            numbers => (Barrier::Wait, None, numbers, ZERO),
        };
        let inputs = match self.inputs(numbers, Type::U32)?[..] {
            [number] => [number, ZERO, predicate],
            [number, threads] => [number, threads, predicate],
            _ => return Err(THIS_FORM),
        };
        self.emit(Kind::Barrier(barrier), output.as_slice(), &inputs, ISSUE);
        Ok(())
    }
}
