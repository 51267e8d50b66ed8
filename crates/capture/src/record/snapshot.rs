//! Copies all memory that a launch, or a run of launches, can reach: before it, and again after it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use bytesize::ByteSize;
use warpfleet_compiler::cubin_variables;
use warpfleet_model::{BlobId, MAX_BLOB_BYTES};

use super::allocations::{Allocations, words_of};
use super::process::PausedProcess;
use super::store::Store;
use crate::code::Code;
use crate::wire::{EncodedMap, LaunchCall, MemoryKind};

/// A `.npy` file must hold an allocation and a header.
const MAX_REGION_BYTES: u64 = MAX_BLOB_BYTES - 4096;
/// A benchmark file may describe as many buffers.
const MAX_REGIONS: usize = 4096;

#[derive(Default)]
pub struct Snapshot {
    pub calls: Vec<RecordedCall>,
    pub regions: Vec<Region>,
    /// The maps that the program has encoded for the tensors that the calls or the regions point to.
    pub tensor_maps: Vec<EncodedMap>,
    /// What may keep a replay from working, each as a clause about the launch.
    pub obstacles: BTreeSet<&'static str>,
}

pub struct RecordedCall {
    pub call: LaunchCall,
    pub code: Arc<Code>,
}

/// An allocation, or a variable of a module.
#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    pub variable: Option<Variable>,
    pub before: BlobId,
    pub after: BlobId,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// The variable still held what its module gives it.
    pub was_initial: bool,
}

/// What is known of a process's memory.
#[derive(Default)]
pub struct KnownMemory {
    pub allocations: Allocations,
    /// The encoded maps, by the address of their tensor.
    pub tensor_maps: HashMap<u64, Vec<EncodedMap>>,
}

/// Reads a paused process's memory into a snapshot.
pub struct Photographer<'a, 'p> {
    pub process: &'a mut PausedProcess<'p>,
    pub memory: &'a KnownMemory,
    pub store: &'a Store,
    pub snapshot: &'a mut Snapshot,
}

impl Photographer<'_, '_> {
    /// Adds a launch that is about to be made, with whatever it can reach that is not in the snapshot yet.
    pub fn add_call(&mut self, call: LaunchCall, code: Arc<Code>) -> Result<(), String> {
        let mut unread = Vec::new();
        for parameter in &call.parameters {
            unread.extend(self.ranges_reached_from(&parameter.0));
            let allocations = self.memory.allocations.pointed_to_by(&parameter.0);
            if allocations
                .iter()
                .any(|allocation| allocation.kind == MemoryKind::PinnedHost)
            {
                self.snapshot
                    .obstacles
                    .insert("it is given the host's memory");
            }
        }

        // The compiler's own strings never change, and a relocated variable gets its addresses from the driver.
        for variable in cubin_variables(&code.cubin) {
            if !variable.name.starts_with('$')
                && !variable.is_relocated
                && let Some(range) = self.process.find_variable(variable.name)
                && !self.has(&range)
            {
                let contents = self.read_new(&range)?;
                let was_initial = contents == variable.initial_bytes
                    || (variable.initial_bytes.is_empty()
                        && contents.iter().all(|&byte| byte == 0));
                let variable = Variable {
                    name: variable.name.into(),
                    was_initial,
                };
                unread.extend(self.add_region(range, Some(variable), &contents)?);
            }
        }

        while let Some(range) = unread.pop() {
            if !self.has(&range) {
                let contents = self.read_new(&range)?;
                unread.extend(self.add_region(range, None, &contents)?);
            }
        }
        self.snapshot.calls.push(RecordedCall { call, code });
        Ok(())
    }

    /// Reads every region again, once the last launch has ended.
    pub fn complete(&mut self) -> Result<(), String> {
        for region in &mut self.snapshot.regions {
            region.after = self.store.put(&self.process.read_memory(&region.range)?)?;
        }
        Ok(())
    }

    fn has(&self, range: &Range<u64>) -> bool {
        self.snapshot
            .regions
            .iter()
            .any(|region| region.range.contains(&range.start))
    }

    /// Refuses a range that would take the snapshot past a limit, before it is read.
    fn read_new(&mut self, range: &Range<u64>) -> Result<Vec<u8>, String> {
        let bytes = range.end - range.start;
        if bytes > MAX_REGION_BYTES {
            return Err(format!(
                "it points into an allocation of {}, and a buffer's data must be under {}",
                ByteSize(bytes),
                ByteSize(MAX_BLOB_BYTES)
            ));
        }
        let regions = &self.snapshot.regions;
        let earlier_bytes: u64 = regions
            .iter()
            .map(|region| region.range.end - region.range.start)
            .sum();
        if earlier_bytes + bytes > self.store.max_file_bytes {
            return Err(format!(
                "it reaches more memory than the limit of {}; raise --max-size",
                ByteSize(self.store.max_file_bytes)
            ));
        }
        if regions.len() == MAX_REGIONS {
            return Err(format!("it reaches more than {MAX_REGIONS} allocations"));
        }
        self.process.read_memory(range)
    }

    /// Returns the ranges that the new region points into.
    fn add_region(
        &mut self,
        range: Range<u64>,
        variable: Option<Variable>,
        contents: &[u8],
    ) -> Result<Vec<Range<u64>>, String> {
        let before = self.store.put(contents)?;
        self.snapshot.regions.push(Region {
            range,
            variable,
            before,
            after: before,
        });
        Ok(self.ranges_reached_from(contents))
    }

    /// The device's allocations that `bytes` point into. The tensor maps among the bytes join the snapshot.
    fn ranges_reached_from(&mut self, bytes: &[u8]) -> Vec<Range<u64>> {
        let mut allocations = self.memory.allocations.pointed_to_by(bytes);
        allocations.retain(|allocation| allocation.kind != MemoryKind::PinnedHost);

        if !allocations.is_empty() && !self.memory.tensor_maps.is_empty() {
            for word in words_of(bytes).step_by(8) {
                for map in self
                    .memory
                    .tensor_maps
                    .get(&word.value)
                    .into_iter()
                    .flatten()
                {
                    if !self.snapshot.tensor_maps.contains(map) {
                        self.snapshot.tensor_maps.push(map.clone());
                    }
                }
            }
        }
        allocations
            .into_iter()
            .map(|allocation| allocation.range)
            .collect()
    }
}
