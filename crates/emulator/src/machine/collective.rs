//! Operations in which the lanes of a warp exchange values.

use warpfleet_model::ReasonCode;

use super::paths::State;
use super::{Lanes, Machine, Stop, atomic};
use crate::lanes::{Mask, Row, WARP_SIZE, extend, lanes_of, true_lanes};
use crate::meter::Time;
use crate::program::{Collective, Edge, Kind, Op, ShuffleMode};

impl Machine<'_, '_> {
    /// The lanes that the masks of `lanes` name.
    fn members(&self, op: &Op, lanes: Lanes) -> Mask {
        let masks = self.read(lanes.warp, op.inputs[0]);
        lanes_of(self.guarded(op, lanes).mask)
            .fold(0, |members, lane| members | masks[lane] as Mask)
    }

    /// Adds the lanes that already wait at `pc`. Returns false, and parks them all, if more are to come.
    #[inline]
    pub(super) fn gather_lanes(&mut self, pc: usize, lanes: &mut Lanes, is_released: bool) -> bool {
        self.meter
            .race_detector()
            .into_iter()
            .for_each(|detector| detector.converge(lanes.warp));
        if self.warps[lanes.warp].paths.waiting.is_empty() {
            return true;
        }
        lanes.mask |= self.warps[lanes.warp].paths.take_awaiting(pc);
        let members = self.members(&self.program.ops[pc], *lanes);
        let paths = &mut self.warps[lanes.warp].paths;
        let is_complete = is_released || members & paths.live & !lanes.mask == 0;
        if !is_complete {
            paths.add(Edge::to(pc), lanes.mask, State::AwaitsLanes);
        }
        is_complete
    }

    /// For a warp with nothing else to run. Returns whether any lanes were waiting for others.
    pub(super) fn release_awaiting_lanes(&mut self, warp: usize) -> Result<bool, Stop> {
        let ops = &self.program.ops;
        let only_converges =
            |pc: usize| matches!(ops[pc].kind, Kind::Collective(Collective::Converge));
        let awaiting = || {
            self.warps[warp]
                .paths
                .waiting
                .iter()
                .filter(|path| path.state == State::AwaitsLanes)
        };
        let Some(&first) =
            awaiting().min_by_key(|path| (!only_converges(path.at.pc), path.at.rank))
        else {
            return Ok(false);
        };
        let (op, lanes) = (
            &ops[first.at.pc],
            Lanes {
                warp,
                mask: first.mask,
            },
        );
        let members = self.members(op, lanes);
        if !only_converges(first.at.pc)
            && awaiting().any(|other| other.at != first.at && other.mask & members != 0)
        {
            let what = "the emulator cannot exchange values between lanes in different branches";
            return Err(self.fault(ReasonCode::UnsupportedByEmulator, op, lanes, what));
        }
        for path in self.warps[warp]
            .paths
            .waiting
            .iter_mut()
            .filter(|path| path.state == State::AwaitsLanes)
        {
            if path.at == first.at || only_converges(path.at.pc) {
                path.state = State::Released;
            }
        }
        Ok(true)
    }

    pub(super) fn collective(&mut self, op: &Op, collective: Collective, lanes: Lanes, done: Time) {
        let input = |index: usize| self.read(lanes.warp, op.inputs[index]);
        let (masks, values) = (input(0), input(1));
        let peers = |lane: usize| {
            if masks[lane] as Mask == 0 {
                lanes.mask
            } else {
                masks[lane] as Mask & lanes.mask
            }
        };
        let matching = |lane: usize, element| {
            let is_equal =
                |&other: &usize| extend(values[other], element) == extend(values[lane], element);
            lanes_of(peers(lane))
                .filter(is_equal)
                .fold(0, |mask, other| mask | 1 << other)
        };
        let vote = |verdict: fn(Mask, Mask) -> u64| {
            let truth = true_lanes(values);
            (
                std::array::from_fn(|lane| verdict(truth & peers(lane), peers(lane))),
                [0; _],
            )
        };
        let (first, second): (Row, Row) = match collective {
            Collective::Converge => return,
            Collective::Shuffle { mode, .. } => shuffle(mode, values, input(2), input(3)),
            Collective::All => vote(|truth, peers| (truth == peers).into()),
            Collective::Any => vote(|truth, _| (truth != 0).into()),
            Collective::Uniform => vote(|truth, peers| (truth == 0 || truth == peers).into()),
            Collective::Ballot => vote(|truth, _| truth.into()),
            Collective::MatchAny(element) => (
                std::array::from_fn(|lane| matching(lane, element).into()),
                [0; _],
            ),
            Collective::MatchAll(element) => {
                let all_match: Row =
                    std::array::from_fn(|lane| (matching(lane, element) == peers(lane)).into());
                (
                    std::array::from_fn(|lane| all_match[lane] * u64::from(peers(lane))),
                    all_match,
                )
            }
            Collective::Reduce(operation, element) => {
                let combine = |a, b| atomic::apply(operation, element, a, b, 0);
                let reduce = |lane| {
                    lanes_of(peers(lane))
                        .map(|other| values[other])
                        .reduce(combine)
                        .unwrap_or(0)
                };
                let whole = (peers(0), reduce(0));
                (
                    std::array::from_fn(|lane| {
                        if peers(lane) == whole.0 {
                            whole.1
                        } else {
                            reduce(lane)
                        }
                    }),
                    [0; _],
                )
            }
        };
        for (&slot, values) in op.outputs.iter().zip([&first, &second]) {
            self.write(lanes, slot, values, done);
        }
    }
}

/// Returns the values, and whether each came from a lane in range.
fn shuffle(mode: ShuffleMode, values: &Row, operands: &Row, limits: &Row) -> (Row, Row) {
    let (mut sources, mut in_range) = ([0u8; WARP_SIZE], [0; WARP_SIZE]);
    let mut find_sources = |source: fn(i8, i8, i8) -> i8| {
        for lane in 0..WARP_SIZE {
            let (operand, clamp, segment) = (
                operands[lane] as i8 & 31,
                limits[lane] as i8 & 31,
                (limits[lane] >> 8) as i8 & 31,
            );
            let (own, last) = (lane as i8, lane as i8 & segment | clamp & !segment);
            let source = source(own, operand, segment);
            let is_in_range = if mode == ShuffleMode::Up {
                source >= last
            } else {
                source <= last
            };
            (sources[lane], in_range[lane]) = (
                if is_in_range { source } else { own } as u8,
                is_in_range.into(),
            );
        }
    };
    match mode {
        ShuffleMode::Up => find_sources(|own, by, _| own - by),
        ShuffleMode::Down => find_sources(|own, by, _| own + by),
        ShuffleMode::Butterfly => find_sources(|own, by, _| own ^ by),
        ShuffleMode::Index => find_sources(|own, index, segment| own & segment | index & !segment),
    }
    (
        std::array::from_fn(|lane| values[usize::from(sources[lane]) % WARP_SIZE]),
        in_range,
    )
}
