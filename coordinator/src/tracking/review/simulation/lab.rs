//! The team's GPUs and emulator: the times that they give, their noise, and their upgrades.

use std::f64::consts::TAU;

use fastrand::Rng;
use warpfleet_model::Environment;

use super::code::{Benchmark, EMULATED_TARGET, Factors, NO_EFFECT, SERIES, TARGETS};

const BASE_NS: f64 = 1e6;
/// A night's conditions last through its confirmation. Together with each measurement's own noise, they make 1%.
const NOISE_OF_NIGHT: f64 = 0.005;
const NOISE_OF_MEASUREMENT: f64 = 0.00866;
/// This share of all measurements is 3% to 30% too slow.
const OUTLIER_SHARE: f64 = 0.005;
const LARGEST_CARD_OFFSET: f64 = 0.015;

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}

pub fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * random.f64()
}

fn factors(random: &mut Rng, low: f64, high: f64) -> Factors {
    NO_EFFECT.map(|_| between(random, low, high))
}

pub struct Card {
    pub uuid: String,
    offsets: Factors,
    tonight: Factors,
}

impl Card {
    fn new(random: &mut Rng) -> Self {
        Self {
            uuid: format!("GPU-{:08x}", random.u32(..)),
            offsets: factors(random, 1.0 - LARGEST_CARD_OFFSET, 1.0 + LARGEST_CARD_OFFSET),
            tonight: NO_EFFECT,
        }
    }
}

/// The numbered version of a driver, a compiler, a timer or the emulator, and what it does to times.
#[derive(Clone, Copy)]
pub struct Release {
    pub number: u32,
    pub factors: Factors,
}

impl Release {
    const FIRST: Self = Self {
        number: 1,
        factors: NO_EFFECT,
    };

    fn upgrade(&mut self, change: Factors) {
        self.number += 1;
        for (factor, change) in self.factors.iter_mut().zip(change) {
            *factor *= change;
        }
    }
}

pub struct Host {
    /// The emulator has none.
    pub cards: Vec<Card>,
    driver: Release,
    /// This is the timer or the emulator.
    instrument: Release,
    pub nights_away: u32,
    lucky_nights: u32,
}

pub struct Lab {
    /// There is one for each of `TARGETS`.
    pub hosts: Vec<Host>,
    pub compiler: Release,
}

impl Lab {
    pub fn new(random: &mut Rng) -> Self {
        let hosts = [2, 1, 0].map(|card_count| Host {
            cards: (0..card_count).map(|_| Card::new(random)).collect(),
            driver: Release::FIRST,
            instrument: Release::FIRST,
            nights_away: 0,
            lucky_nights: u32::from(random.f64() < 0.1),
        });
        Self {
            hosts: hosts.into(),
            compiler: Release::FIRST,
        }
    }

    /// Upgrades something now and then, and says whether it has.
    pub fn upgrade(&mut self, random: &mut Rng) -> bool {
        let effect = match random.u32(..4) {
            0 => factors(random, 1.03, 1.12),
            1 => factors(random, 0.9, 0.98),
            _ => NO_EFFECT,
        };
        let gpu = &mut self.hosts[random.usize(..EMULATED_TARGET)];
        match random.u32(..365) {
            0..3 => gpu.driver.upgrade(effect),
            3 => gpu.instrument.upgrade(factors(random, 0.7, 1.1)),
            4..6 => {
                let replaced = random.usize(..gpu.cards.len());
                gpu.cards[replaced] = Card::new(random);
            }
            6..8 => self.hosts[EMULATED_TARGET]
                .instrument
                .upgrade(factors(random, 0.7, 1.4)),
            8 => self.compiler.upgrade(effect),
            _ => return false,
        }
        true
    }

    /// Draws the conditions of the next run: who is away, and how each card is doing.
    pub fn begin_run(&mut self, random: &mut Rng) {
        for host in &mut self.hosts {
            let luck = if host.lucky_nights > 0 { 0.8 } else { 1.0 };
            for card in &mut host.cards {
                card.tonight = NO_EFFECT.map(|_| luck * (NOISE_OF_NIGHT * normal(random)).exp());
            }
        }
    }

    pub fn end_night(&mut self, random: &mut Rng) {
        for host in &mut self.hosts {
            host.nights_away = host.nights_away.saturating_sub(1);
            host.lucky_nights = host.lucky_nights.saturating_sub(1);
            match random.u32(..365) {
                0..3 => host.nights_away = random.u32(1..=5),
                3 => host.lucky_nights = 2,
                _ => {}
            }
        }
    }

    /// What the submitter's compiler does to a series. The program is not compiled by the submitter.
    pub fn compiler_factor(&self, series: usize) -> f64 {
        match SERIES[series].benchmark {
            Benchmark::Suite => 1.0,
            _ => self.compiler.factors[series],
        }
    }

    pub fn driver_factor(&self, series: usize) -> f64 {
        self.hosts[SERIES[series].target].driver.factors[series]
    }

    /// Measures a launch that takes `launch_factor` times the base time, on the card with this index.
    pub fn measure(&self, series: usize, card: usize, launch_factor: f64, random: &mut Rng) -> f64 {
        let host = &self.hosts[SERIES[series].target];
        let time_ns =
            BASE_NS * launch_factor * host.driver.factors[series] * host.instrument.factors[series];
        let Some(card) = host.cards.get(card) else {
            return time_ns;
        };
        let mut noise = (NOISE_OF_MEASUREMENT * normal(random)).exp();
        if random.f64() < OUTLIER_SHARE {
            noise *= 1.0 + between(random, 0.03_f64.ln(), 0.3_f64.ln()).exp();
        }
        time_ns * card.offsets[series] * card.tonight[series] * noise
    }

    pub fn environment(&self, target: usize, card: usize) -> Environment {
        let host = &self.hosts[target];
        let instrument = host.instrument.number.to_string();
        let facts = match host.cards.get(card) {
            Some(card) => vec![
                ("uuid", card.uuid.clone()),
                ("driver", host.driver.number.to_string()),
                ("timer", instrument),
            ],
            None => vec![
                ("model_version", instrument),
                ("profile_hash", TARGETS[target].into()),
            ],
        };
        facts
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}
