//! An agent with one card, as far as the coordinator can tell.

use std::collections::BTreeMap;

use warpfleet_model::{Measurement, Outcome, Reason, ReasonCode};

use super::{Address, Message, World};
use crate::scheduler::{Activity, CellId, LeaseId};

#[derive(Default)]
pub struct Host {
    pub life: u32,
    pub is_cut_off: bool,
    /// Its driver fails everything.
    pub is_broken: bool,
    is_registered: bool,
    waiting: Vec<LeaseId>,
    running: Option<LeaseId>,
    /// This alone outlives a crash.
    spool: BTreeMap<LeaseId, Outcome>,
}

impl Host {
    fn held(&self) -> Vec<LeaseId> {
        self.waiting
            .iter()
            .chain(&self.running)
            .chain(self.spool.keys())
            .copied()
            .collect()
    }
}

#[derive(PartialEq)]
pub enum Kernel {
    Takes(f64),
    Traps,
    KillsItsHost,
}

pub fn kernel_of(cell: CellId) -> Kernel {
    match (cell.run, cell.number) {
        (_, 2) => Kernel::Traps,
        (2, 5) => Kernel::KillsItsHost,
        (run, number) => Kernel::Takes(1000.0 * run as f64 + f64::from(number)),
    }
}

impl World<'_> {
    fn send(&mut self, host: usize, message: Message) {
        self.network.push(((host, self.hosts[host].life), message));
    }

    pub fn crash_agent(&mut self, host: usize) {
        let own = &mut self.hosts[host];
        (own.life, own.is_registered, own.waiting, own.running) =
            (own.life + 1, false, Vec::new(), None);
        self.count("agent crash");
    }

    pub fn leave(&mut self, host: usize) {
        self.send(host, Message::Leave);
        self.crash_agent(host);
    }

    fn heartbeat(&self, host: usize) -> Message {
        let own = &self.hosts[host];
        let (running, waiting) = (
            own.running.into_iter().collect(),
            own.waiting.iter().copied().collect(),
        );
        Message::Heartbeat(Activity {
            held: own.held(),
            running,
            waiting,
            trouble: None,
        })
    }

    pub fn act(&mut self, host: usize) {
        let own = &self.hosts[host];
        let message = match self.random.u8(..6) {
            0 | 1 => return self.work(host),
            2 if !own.spool.is_empty() => {
                let (&lease, outcome) = self.random.choice(&own.spool).unwrap();
                Message::Report(lease, outcome.clone())
            }
            _ if !own.is_registered => Message::Register(own.held()),
            2 | 3 if own.waiting.len() < 2 => Message::Take,
            _ => self.heartbeat(host),
        };
        self.send(host, message);
    }

    fn work(&mut self, host: usize) {
        let own = &mut self.hosts[host];
        let Some(lease) = own.running.take() else {
            own.running = (!own.waiting.is_empty()).then(|| own.waiting.remove(0));
            self.started.extend(own.running);
            // It waits for the answer before it starts.
            return self.deliver(((host, self.hosts[host].life), self.heartbeat(host)));
        };
        let outcome = match self.cell_of[&lease].map_or(Kernel::Takes(1.0), kernel_of) {
            _ if own.is_broken => Err(Reason::new(ReasonCode::DriverError, "broken")),
            Kernel::Takes(time_ns) => Ok(Measurement {
                time_ns,
                ..Default::default()
            }),
            Kernel::Traps => Err(Reason::new(ReasonCode::KernelTrap, "trap")),
            Kernel::KillsItsHost => return self.crash_agent(host),
        };
        own.spool.insert(lease, outcome);
    }

    pub fn hear(&mut self, (host, life): Address, answer: Message) {
        let own = &mut self.hosts[host];
        match answer {
            _ if life != own.life => {}
            Message::Registered(is_registered) => own.is_registered = is_registered,
            Message::Revoked(leases) => {
                own.waiting.retain(|lease| !leases.contains(lease));
                own.running.take_if(|lease| leases.contains(lease));
            }
            Message::Granted(grants) => {
                let held = own.held();
                own.waiting.extend(
                    grants
                        .iter()
                        .map(|grant| grant.lease)
                        .filter(|lease| !held.contains(lease)),
                );
            }
            Message::Acknowledged(lease) => {
                if let Some((outcome, cell)) = own.spool.remove(&lease).zip(self.cell_of[&lease]) {
                    self.check_acknowledged(cell, &outcome);
                }
            }
            _ => unreachable!(),
        }
    }
}
