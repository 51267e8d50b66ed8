//! The limits on what a build or a program may take. In each check, `name` says what is checked, for the reason's text.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use warpfleet_model::{Reason, ReasonCode};

use super::cache::Entry;
use super::usage;

const MAX_PROCESSES: usize = 2048;

pub struct Limits {
    started_at: Instant,
    time: Duration,
    memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Limits {
    pub fn from_now(time: Duration, memory_bytes: u64, disk_bytes: u64) -> Self {
        Self {
            started_at: Instant::now(),
            time,
            memory_bytes,
            disk_bytes,
        }
    }

    pub fn check_time(&self, name: &str) -> Result<(), Reason> {
        if self.started_at.elapsed() <= self.time {
            return Ok(());
        }
        let text = format!("{name} ran past the time limit of {:?}", self.time);
        Err(Reason::new(ReasonCode::TimeLimit, text))
    }

    pub fn check_disk(&self, name: &str, scratch: &Entry) -> Result<(), Reason> {
        let text = match usage::disk_bytes(&scratch.folder) {
            Ok(bytes) if bytes < self.disk_bytes => return Ok(()),
            Ok(_) => format!(
                "{name} wrote more than the agent's --program-disk of {}",
                ByteSize(self.disk_bytes)
            ),
            Err(error) => format!(
                "{name} made a folder whose size cannot be told: {}",
                error.kind()
            ),
        };
        Err(Reason::new(ReasonCode::OutputLimit, text))
    }

    /// `processes` are the folders of the sandbox's processes in its /proc.
    pub fn check_memory(&self, name: &str, processes: &[PathBuf]) -> Result<(), Reason> {
        if processes.len() > MAX_PROCESSES {
            let text = format!("{name} had over {MAX_PROCESSES} processes");
            return Err(Reason::new(ReasonCode::MemoryLimit, text));
        }
        if usage::exceeds_memory(processes, self.memory_bytes) {
            let text = format!(
                "{name} took more than the agent's --program-memory of {}",
                ByteSize(self.memory_bytes)
            );
            return Err(Reason::new(ReasonCode::MemoryLimit, text));
        }
        Ok(())
    }
}
