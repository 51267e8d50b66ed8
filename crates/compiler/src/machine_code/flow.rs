//! Sorts the machine instructions that a warp normally executes into loops.

use std::collections::BTreeMap;

use super::instruction::{Flow, MachineInstruction};

const MAX_LOOPS: usize = 2000;
/// A call is made from a few instructions that a branch skips in all but rare cases.
const MAX_CALL_SETUP: usize = 8;

/// The lists hold indices of instructions, in ascending order.
pub struct Regions {
    pub straight: Vec<usize>,
    pub loops: Vec<Loop>,
}

pub struct Loop {
    /// The last instruction that branches back to the loop's start.
    pub branch: usize,
    /// The instructions that lie in this loop, but in none within it.
    pub body: Vec<usize>,
}

/// Returns `None` if the flow cannot be followed.
pub fn regions(instructions: &[MachineInstruction]) -> Option<Regions> {
    let graph = Graph::explore(instructions)?;
    if graph.branches_back.len() > MAX_LOOPS {
        return None;
    }
    let mut loops: Vec<Loop> = graph
        .branches_back
        .iter()
        .map(|(&start, branches)| graph.natural_loop(start, branches))
        .collect();

    // Each instruction goes to the smallest loop that holds it.
    let mut is_unplaced = graph.is_reached;
    leave_out_rare_calls(instructions, &mut is_unplaced);
    loops.sort_by_key(|found| found.body.len());
    for found in &mut loops {
        found
            .body
            .retain(|&index| std::mem::take(&mut is_unplaced[index]));
        found.body.sort_unstable();
    }
    let straight = (0..instructions.len()).filter(|&index| is_unplaced[index]);
    Some(Regions {
        straight: straight.collect(),
        loops,
    })
}

fn leave_out_rare_calls(instructions: &[MachineInstruction], is_counted: &mut [bool]) {
    for (index, instruction) in instructions.iter().enumerate() {
        if let Flow::JumpOrNext(target) = instruction.flow
            && let Some(skipped) = instructions.get(index + 1..target)
            && skipped.len() <= MAX_CALL_SETUP
            && skipped.iter().any(|skipped| skipped.flow == Flow::Call)
        {
            is_counted[index + 1..target].fill(false);
        }
    }
}

struct Graph {
    is_reached: Vec<bool>,
    predecessors: Vec<Vec<usize>>,
    /// For each loop's start, the instructions that lead back to it.
    branches_back: BTreeMap<usize, Vec<usize>>,
}

impl Graph {
    /// Searches depth first. An edge to an instruction on the stack closes a loop.
    fn explore(instructions: &[MachineInstruction]) -> Option<Self> {
        let count = instructions.len();
        let mut graph = Self {
            is_reached: vec![false; count],
            predecessors: vec![Vec::new(); count],
            branches_back: BTreeMap::new(),
        };
        let mut is_on_stack = vec![false; count];
        let mut stack = vec![(0, successors(instructions, 0)?)];
        while let Some((index, unvisited)) = stack.last_mut() {
            let index = *index;
            graph.is_reached[index] = true;
            let Some(successor) = unvisited.pop() else {
                is_on_stack[index] = false;
                stack.pop();
                continue;
            };
            is_on_stack[index] = true;
            graph.predecessors.get_mut(successor)?.push(index);
            if is_on_stack[successor] {
                graph
                    .branches_back
                    .entry(successor)
                    .or_default()
                    .push(index);
            } else if !graph.is_reached[successor] {
                stack.push((successor, successors(instructions, successor)?));
            }
        }
        Some(graph)
    }

    /// A loop is what can be reached backwards from its branches, up to its start.
    fn natural_loop(&self, start: usize, branches: &[usize]) -> Loop {
        let mut is_inside = vec![false; self.predecessors.len()];
        is_inside[start] = true;
        let mut body = vec![start];
        let mut pending = branches.to_vec();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_inside[index], true) {
                body.push(index);
                pending.extend(&self.predecessors[index]);
            }
        }
        Loop {
            branch: branches.iter().copied().max().unwrap_or(start),
            body,
        }
    }
}

fn successors(instructions: &[MachineInstruction], index: usize) -> Option<Vec<usize>> {
    Some(match instructions.get(index)?.flow {
        Flow::Next | Flow::Call => vec![index + 1],
        Flow::Jump(target) => vec![target],
        Flow::JumpOrNext(target) => vec![target, index + 1],
        Flow::End => Vec::new(),
        Flow::Unknown => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Flow::{Call, End, Jump, JumpOrNext, Next, Unknown};
    use super::*;

    fn regions_of(flows: &[Flow]) -> Option<Regions> {
        let plain = MachineInstruction::decode(0, 0, 90);
        regions(&Vec::from_iter(
            flows
                .iter()
                .map(|&flow| MachineInstruction { flow, ..plain }),
        ))
    }

    #[test]
    fn a_block_that_lies_after_the_end_belongs_to_the_loop_that_it_jumps_back_into() {
        let flows = [
            Next,
            Next,
            JumpOrNext(7),
            Next,
            JumpOrNext(3),
            JumpOrNext(1),
            End,
            Next,
            Jump(3),
            Next,
        ];
        let regions = regions_of(&flows).unwrap();
        assert_eq!(regions.straight, [0, 6]);
        let bodies: Vec<_> = regions
            .loops
            .iter()
            .map(|found| found.body.clone())
            .collect();
        assert_eq!(bodies, [vec![3, 4], vec![1, 2, 5, 7, 8]]);
    }

    #[test]
    fn a_rare_call_is_left_out() {
        assert_eq!(
            regions_of(&[JumpOrNext(3), Next, Call, End])
                .unwrap()
                .straight,
            [0, 3]
        );
    }

    #[test]
    fn code_that_cannot_be_followed_gives_nothing() {
        for flows in [&[][..], &[Next], &[Jump(9)], &[Unknown, End]] {
            assert!(regions_of(flows).is_none());
        }
    }
}
