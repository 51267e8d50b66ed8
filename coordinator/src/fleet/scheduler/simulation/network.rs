//! The messages between the agents and the coordinator, and what the network does to them.

use warpfleet_model::{LeaseId, Outcome};

use super::World;
use crate::fleet::scheduler::{Grant, Heartbeat};

/// Names the agent process that sent a request, and that is owed the answer.
#[derive(Clone, Copy)]
pub struct Address {
    pub host: usize,
    /// How often the host's agent had restarted by then.
    pub restarts: u32,
}

#[derive(Clone)]
pub enum Request {
    Register { held: Vec<LeaseId> },
    Heartbeat(Heartbeat),
    Take,
    Report { lease: LeaseId, outcome: Outcome },
    Leave,
}

#[derive(Clone)]
pub enum Answer {
    Registered,
    /// The coordinator is down, or does not know the agent.
    MustRegister,
    Revoked(Vec<LeaseId>),
    Granted(Vec<Grant>),
    Acknowledged(LeaseId),
}

#[derive(Clone)]
pub enum Packet {
    Request(Address, Request),
    Answer(Address, Answer),
}

impl World<'_> {
    pub fn drop_packet(&mut self, index: usize) {
        self.network.swap_remove(index);
    }

    pub fn duplicate_packet(&mut self, index: usize) {
        self.network.push(self.network[index].clone());
    }

    pub fn deliver_packet(&mut self, index: usize) {
        let packet = self.network.swap_remove(index);
        self.deliver(packet);
    }

    /// A packet from or to a host that is cut off is lost.
    pub fn deliver(&mut self, packet: Packet) {
        let (Packet::Request(address, _) | Packet::Answer(address, _)) = packet;
        if self.hosts[address.host].is_cut_off {
            return;
        }
        match packet {
            Packet::Request(_, request) => self.serve(address, request),
            Packet::Answer(_, answer) => self.receive(address, answer),
        }
    }
}
