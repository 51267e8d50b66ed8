//! A real coordinator process, and agents that speak its protocol but answer at once in place of a GPU.
#![allow(dead_code, reason = "each benchmark uses only a part")]

pub mod agent;
pub mod daemon;
pub mod times;
pub mod workspace;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the limit on open files, which is usually 1,024. Each agent has a connection of its own.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: maximum,
        maximum,
    };
    setrlimit(Resource::Nofile, limit).unwrap();
}
