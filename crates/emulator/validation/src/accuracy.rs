//! The accuracy table: emulated times and counters against measured and published ones.

use std::collections::BTreeMap;
use std::fmt::Write;

use warpfleet_emulator::Emulator;

use crate::cells::{Cell, Set, profile};
use crate::{Result, in_parallel, measured, published};

/// The card in `measured/`, and its profile.
pub const CARD: &str = "h100";
pub const REQUESTS: [&str; 2] = ["global_load_requests", "global_store_requests"];
pub const TRANSACTIONS: [&str; 2] = ["global_load_transactions", "global_store_transactions"];
pub const WAVEFRONTS: [&str; 2] = ["shared_load_wavefronts", "shared_store_wavefronts"];

/// One cell's figures by name, each as it really was and as emulated.
pub struct Pair {
    pub cell: String,
    pub figures: BTreeMap<String, [f64; 2]>,
}

/// Errors as shares of the real figure.
#[derive(Clone, Copy)]
pub struct Errors {
    pub count: usize,
    pub mean: f64,
    pub worst: f64,
}

impl Errors {
    /// Of the sum of the figures called `names`. A cell in which that is zero on both sides does not count.
    pub fn of(pairs: &[Pair], names: &[&str]) -> Self {
        let error = |pair: &Pair| {
            let sum = |side: usize| {
                names
                    .iter()
                    .filter_map(|&name| Some(pair.figures.get(name)?[side]))
                    .sum::<f64>()
            };
            let (real, emulated) = (sum(0), sum(1));
            (real + emulated > 0.0)
                .then(|| (emulated - real).abs() / if real > 0.0 { real } else { emulated })
        };
        let errors: Vec<_> = pairs.iter().filter_map(error).collect();
        let mean = errors.iter().sum::<f64>() / errors.len().max(1) as f64;
        Self {
            count: errors.len(),
            mean,
            worst: errors.into_iter().fold(0.0, f64::max),
        }
    }

    fn shown(self) -> String {
        match self.count {
            0 => "none".into(),
            _ => format!("{:.1}% ({:.0}%)", 100.0 * self.mean, 100.0 * self.worst),
        }
    }
}

/// Each cell of `set` against its time and its counters on the card.
pub fn against_measured(set: Set) -> Result<Vec<Pair>> {
    let (profile, emulator, real) = (
        profile(CARD)?,
        Emulator::default(),
        measured::figures(CARD, set)?,
    );
    in_parallel(&set.cells(&profile)?, |cell: &Cell| {
        let real = real
            .get(&cell.name())
            .ok_or_else(|| format!("{} was not measured", cell.name()))?;
        let measurement = cell.emulate(&emulator, &profile)?;
        let counters = measurement
            .counters
            .into_iter()
            .map(|(name, count)| (name, count as f64));
        let emulated = counters.chain([("time_ns".into(), measurement.time_ns)]);
        let figures = emulated
            .filter_map(|(name, emulated)| Some((name.clone(), [*real.get(&name)?, emulated])));
        Ok(Pair {
            cell: cell.name(),
            figures: figures.collect(),
        })
    })
}

/// One card's published figures, apart from those that became constants.
pub struct Card {
    pub profile: String,
    pub pairs: Vec<Pair>,
    pub constants: usize,
}

pub fn against_published() -> Result<Vec<Card>> {
    let (figures, emulator) = (published::figures()?, Emulator::default());
    let card = |figures: &[published::Figure]| {
        let (constants, others): (Vec<_>, Vec<_>) =
            figures.iter().partition(|figure| figure.is_constant());
        let pairs = in_parallel(&others, |figure| {
            let (profile, cell) = figure.cell()?;
            let times = [
                figure.time_ns(&profile, &cell)?,
                cell.emulate(&emulator, &profile)?.time_ns,
            ];
            Ok(Pair {
                cell: cell.name(),
                figures: [("time_ns".into(), times)].into(),
            })
        })?;
        Ok(Card {
            profile: figures[0].profile.clone(),
            pairs,
            constants: constants.len(),
        })
    };
    figures
        .chunk_by(|a, b| a.profile == b.profile)
        .map(card)
        .collect()
}

pub struct Accuracy {
    pub sets: Vec<(Set, Vec<Pair>)>,
    pub cards: Vec<Card>,
}

impl Accuracy {
    pub fn find() -> Result<Self> {
        let sets = Set::TIMED
            .into_iter()
            .map(|set| Ok((set, against_measured(set)?)))
            .collect::<Result<_>>()?;
        Ok(Self {
            sets,
            cards: against_published()?,
        })
    }

    /// Two tables in Markdown, as docs/emulator.md has them.
    pub fn tables(&self) -> Result<[String; 2]> {
        let mut measured =
            "| Kernels | Cells | Time | Global requests | Global transactions | Shared wavefronts | Instructions |\n\
                            |---|--:|--:|--:|--:|--:|--:|\n"
                .to_owned();
        for (set, pairs) in &self.sets {
            let columns: [&[&str]; 5] = [
                &["time_ns"],
                &REQUESTS,
                &TRANSACTIONS,
                &WAVEFRONTS,
                &["instructions"],
            ];
            let errors = columns.map(|names| Errors::of(pairs, names).shown());
            writeln!(
                measured,
                "| `{set}` | {} | {} |",
                pairs.len(),
                errors.join(" | ")
            )?;
        }
        let mut published =
            "| Profile | Experiments | Rows | Time | Rows that became constants |\n|---|---|--:|--:|--:|\n".to_owned();
        for Card {
            profile,
            pairs,
            constants,
        } in self.cards.iter().filter(|card| !card.pairs.is_empty())
        {
            let mut experiments: Vec<_> = pairs
                .iter()
                .filter_map(|pair| pair.cell.split(' ').next())
                .collect();
            experiments.dedup();
            let (experiments, errors) = (experiments.join(", "), Errors::of(pairs, &["time_ns"]));
            writeln!(
                published,
                "| `{profile}` | {experiments} | {} | {} | {constants} |",
                errors.count,
                errors.shown()
            )?;
        }
        Ok([measured, published])
    }
}
