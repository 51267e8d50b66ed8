//! Orders basic blocks so that a diverged warp reconverges by always running its earliest path.
//!
//! Every block comes after those that lead to it, and each loop is contiguous. This is the scheme of thread frontiers
//! (Diamos et al., 2011); unlike a stack of post-dominators, it is not misled by threads that return early.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use warpfleet_model::{Reason, ReasonCode};

use super::{Edge, Kind, Op, UNROLLED};

const MAX_LOOPS: usize = 2000;

/// The ranges of operations that end in a branch.
pub fn basic_blocks(ops: &[Op]) -> Vec<Range<usize>> {
    let ends = ops
        .iter()
        .enumerate()
        .filter(|(_, op)| op.branch().is_some())
        .map(|(pc, _)| pc + 1);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
        .collect()
}

/// For each loop's first operation, its last. Only after `order`.
pub fn loops(ops: &[Op]) -> BTreeMap<usize, usize> {
    let branches = ops
        .iter()
        .enumerate()
        .filter_map(|(pc, op)| Some((pc, op.branch()?)));
    let edges =
        branches.flat_map(|(pc, branch)| [(branch.taken.pc, pc), (branch.otherwise.pc, pc)]);
    edges.filter(|(target, pc)| target <= pc).collect()
}

/// Also drops what cannot be reached.
pub fn order(ops: Vec<Op>) -> Result<Vec<Op>, Reason> {
    let blocks = basic_blocks(&ops);
    let block_at = |edge: Edge| {
        blocks
            .binary_search_by_key(&edge.pc, |block| block.start)
            .ok()
    };
    let edges = |block: &Range<usize>| {
        ops[block.end - 1]
            .branch()
            .map(|branch| [branch.taken, branch.otherwise])
    };
    let successors: Vec<Vec<usize>> = blocks
        .iter()
        .map(|block| {
            edges(block)
                .into_iter()
                .flatten()
                .filter_map(block_at)
                .collect()
        })
        .collect();
    let sequence = Graph::explore(&successors).sequence()?;

    let mut starts = vec![Edge::EXIT.pc; blocks.len()];
    let mut length = 0;
    for &block in &sequence {
        starts[block] = length;
        length += blocks[block].len();
    }
    // Lanes that only have `ret` left end at once, so that the others need not wait for them.
    let only_exits = |block: usize| blocks[block].len() == 1 && successors[block].is_empty();
    let targets: Vec<_> = (0..blocks.len())
        .map(|block| {
            if only_exits(block) {
                Edge::EXIT.pc
            } else {
                starts[block]
            }
        })
        .collect();
    let moved = |edge| block_at(edge).map_or(Edge::EXIT, |block| Edge::to(targets[block]));
    let mut unordered: Vec<_> = ops.into_iter().map(Some).collect();
    let mut ops: Vec<Op> = sequence
        .iter()
        .flat_map(|&block| blocks[block].clone())
        .filter_map(|pc| unordered[pc].take())
        .collect();
    for op in &mut ops {
        if let Kind::Branch(branch) = &mut op.kind {
            (branch.taken, branch.otherwise) = (moved(branch.taken), moved(branch.otherwise));
        }
    }
    rank_back_edges(&mut ops);
    Ok(ops)
}

/// Edges to an operation that is removed lead to the next that is not.
pub fn remove(ops: &mut Vec<Op>, is_removed: &[bool]) {
    let kept_before = is_removed.iter().scan(0, |kept, &is_removed| {
        Some(std::mem::replace(kept, *kept + usize::from(!is_removed)))
    });
    let (moved, mut is_removed) = (Vec::from_iter(kept_before), is_removed.iter());
    ops.retain(|_| is_removed.next() == Some(&false));
    for op in ops.iter_mut() {
        if let Kind::Branch(branch) = &mut op.kind {
            for edge in [&mut branch.taken, &mut branch.otherwise] {
                *edge = moved.get(edge.pc).map_or(Edge::EXIT, |&pc| Edge::to(pc));
            }
        }
    }
    rank_back_edges(ops);
}

/// Lanes that go round a loop again wait at its end for the rest of the iteration, inner loops first.
fn rank_back_edges(ops: &mut [Op]) {
    let loops = loops(ops);
    for (pc, op) in ops.iter_mut().enumerate() {
        let Kind::Branch(branch) = &mut op.kind else {
            continue;
        };
        for edge in [&mut branch.taken, &mut branch.otherwise] {
            if let Some(&end) = loops.get(&edge.pc).filter(|_| edge.pc <= pc) {
                // An unrolled loop has a rank for each of its stages.
                edge.rank = Edge::to(end + 1).rank - UNROLLED.len() as u64 * (1 + edge.pc as u64);
            }
        }
    }
}

/// The reachable blocks, with the edges that close a loop kept apart.
struct Graph {
    forward: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    /// For each loop's header, the blocks that branch back to it.
    latches: BTreeMap<usize, Vec<usize>>,
}

impl Graph {
    fn explore(successors: &[Vec<usize>]) -> Self {
        let empty = vec![Vec::new(); successors.len()];
        let mut graph = Self {
            forward: empty.clone(),
            predecessors: empty,
            latches: BTreeMap::new(),
        };
        let (mut is_seen, mut is_open) =
            (vec![false; successors.len()], vec![false; successors.len()]);
        let mut stack = vec![(0, 0)];
        while let Some((block, next)) = stack.pop() {
            (is_seen[block], is_open[block]) = (true, next < successors[block].len());
            let Some(&successor) = successors[block].get(next) else {
                continue;
            };
            stack.push((block, next + 1));
            graph.predecessors[successor].push(block);
            if is_open[successor] {
                graph.latches.entry(successor).or_default().push(block);
                continue;
            }
            graph.forward[block].push(successor);
            if !is_seen[successor] {
                stack.push((successor, 0));
            }
        }
        graph
    }

    /// How many loops enclose each block. A header counts as outside its own loop.
    fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.forward.len()];
        let mut last_header = vec![usize::MAX; self.forward.len()];
        for (&header, latches) in &self.latches {
            last_header[header] = header;
            let mut pending = latches.clone();
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut last_header[block], header) != header {
                    depths[block] += 1;
                    pending.extend(&self.predecessors[block]);
                }
            }
        }
        depths
    }

    /// A topological order that finishes a loop before it leaves it.
    fn sequence(&self) -> Result<Vec<usize>, Reason> {
        if self.latches.len() > MAX_LOOPS {
            return Err(Reason::new(
                ReasonCode::UnsupportedByEmulator,
                format!("the kernel has over {MAX_LOOPS} loops"),
            ));
        }
        let depths = self.depths();
        let mut awaited = vec![0; self.forward.len()];
        self.forward
            .iter()
            .flatten()
            .for_each(|&block| awaited[block] += 1);
        let (mut ready, mut sequence) = (BinaryHeap::from([(0, Reverse(0))]), Vec::new());
        while let Some((_, Reverse(block))) = ready.pop() {
            sequence.push(block);
            for &successor in &self.forward[block] {
                awaited[successor] -= 1;
                if awaited[successor] == 0 {
                    ready.push((depths[successor], Reverse(successor)));
                }
            }
        }
        Ok(sequence)
    }
}
