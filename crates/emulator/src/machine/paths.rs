//! The groups into which a warp's lanes have diverged.

use crate::lanes::Mask;
use crate::program::Edge;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ready,
    /// At a collective operation whose mask names lanes that are elsewhere.
    AwaitsLanes,
    /// Those lanes cannot come, so the operation goes ahead without them.
    Released,
    /// The path's position is after the barrier with this number.
    AtBarrier(usize),
}

#[derive(Clone, Copy)]
pub struct Path {
    pub at: Edge,
    pub mask: Mask,
    pub state: State,
}

#[derive(Default)]
pub struct Paths {
    /// Without the one that is running.
    pub waiting: Vec<Path>,
    /// The lanes that have not exited.
    pub live: Mask,
}

impl Paths {
    pub fn start(&mut self, live: Mask) {
        self.live = live;
        self.waiting.clear();
        self.add(Edge::to(0), live, State::Ready);
    }

    /// Lanes that come to the same place in the same state reconverge.
    pub fn add(&mut self, at: Edge, mask: Mask, state: State) {
        if mask == 0 || at.pc == Edge::EXIT.pc {
            self.live &= !mask;
        } else if let Some(index) = self
            .waiting
            .iter()
            .position(|path| path.at == at && path.state == state)
        {
            self.waiting[index].mask |= mask;
        } else {
            self.waiting.push(Path { at, mask, state });
        }
    }

    /// Removes the runnable path with the lowest rank.
    pub fn take_next(&mut self) -> Option<Path> {
        let runnable = self
            .waiting
            .iter()
            .enumerate()
            .filter(|(_, path)| matches!(path.state, State::Ready | State::Released));
        let (index, _) = runnable.min_by_key(|(_, path)| path.at.rank)?;
        Some(self.waiting.remove(index))
    }

    /// Removes the lanes that wait for others at `pc`.
    pub fn take_awaiting(&mut self, pc: usize) -> Mask {
        let index = self
            .waiting
            .iter()
            .position(|path| path.at.pc == pc && path.state == State::AwaitsLanes);
        index.map_or(0, |index| self.waiting.remove(index).mask)
    }

    pub fn has_several_ready(&self) -> bool {
        self.waiting
            .iter()
            .filter(|path| path.state == State::Ready)
            .count()
            > 1
    }

    /// The barrier at which every live lane waits, if there is one.
    pub fn barrier(&self) -> Option<usize> {
        let state = self.waiting.first()?.state;
        match state {
            State::AtBarrier(number) if self.waiting.iter().all(|path| path.state == state) => {
                Some(number)
            }
            _ => None,
        }
    }
}

impl Path {
    pub fn is_at_barrier(&self) -> bool {
        matches!(self.state, State::AtBarrier(_))
    }
}
