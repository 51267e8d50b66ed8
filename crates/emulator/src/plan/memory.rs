//! Builds global memory as it is before a plan's first call.

use std::collections::HashMap;
use std::convert::Infallible;

use warpfleet_model::{Part, Patch, Reason, TensorMap};

use super::{PlacedModule, Plan};
use crate::address_space::address_of_region;
use crate::machine::GlobalMemory;
use crate::tensor_map;

impl Plan<'_> {
    pub fn initial_memory(&self) -> Result<GlobalMemory<'_>, Reason> {
        let mut memory = GlobalMemory::new(&self.regions, self.blobs)?;
        for module in &self.modules {
            module.initialise_variables(&mut memory);
            memory.check_size()?;
        }

        for (index, buffer) in self.launch.buffers.iter().enumerate() {
            let start = address_of_region(index);
            for patch in self.patches(index) {
                memory.write_bytes(start + patch.at_byte as u64, &patch.bytes);
            }
            if buffer.is_symbol {
                let bytes = memory.read_bytes(start, buffer.bytes());
                for region in self.variable_regions(&buffer.name) {
                    memory.write_bytes(address_of_region(region), &bytes);
                }
                memory.check_size()?;
            }
        }

        for planned in &self.calls {
            let address = address_of_region(planned.regions.parameters);
            memory.write_bytes(address, &planned.parameter_bytes);
        }
        Ok(memory)
    }

    /// The bytes that the launch's buffer with this index holds in `memory`.
    pub fn read_buffer(&self, memory: &GlobalMemory, index: usize) -> Vec<u8> {
        let start = address_of_region(self.buffer_regions[index]);
        memory.read_bytes(start, self.launch.buffers[index].bytes())
    }

    pub fn read_part(&self, memory: &GlobalMemory, index: usize, part: Part) -> Vec<u8> {
        let start = address_of_region(self.buffer_regions[index]);
        memory.read_bytes(start + part.at_byte, part.bytes())
    }

    /// The pointers and tensor maps that the launch's buffer with this index holds.
    pub fn patches(&self, index: usize) -> Vec<Patch> {
        let relocations = &self.launch.buffers[index].relocations;
        let Ok(patches) = relocations.patches(&self.buffer_addresses(), encode_tensor_map);
        patches
    }

    pub(super) fn buffer_addresses(&self) -> Vec<u64> {
        self.buffer_regions
            .iter()
            .copied()
            .map(address_of_region)
            .collect()
    }
}

/// Unlike the driver's, the emulator's encoding cannot fail.
pub(super) fn encode_tensor_map(
    map: &TensorMap,
    address: u64,
) -> Result<[u8; TensorMap::BYTES], Infallible> {
    Ok(tensor_map::encode(map, address))
}

impl PlacedModule {
    fn variable_address(&self, index: usize) -> u64 {
        address_of_region(self.first_region + index)
    }

    /// Writes the variables' initialisers, which may hold the addresses of other variables.
    fn initialise_variables(&self, memory: &mut GlobalMemory) {
        let variables = &self.loaded.ptx.variables;
        let mut address_by_name = HashMap::new();
        for (index, variable) in variables.iter().enumerate() {
            address_by_name.insert(&variable.name, self.variable_address(index));
        }

        for (index, variable) in variables.iter().enumerate() {
            let start = self.variable_address(index);
            let element_bytes = variable.element.bytes().min(8) as usize;
            memory.write_bytes(start, &variable.initial_bytes);
            for relocation in &variable.relocations {
                // The address of a function stays 0, because calls through pointers are refused.
                let Some(target) = address_by_name.get(&relocation.symbol) else {
                    continue;
                };
                let selected = target.wrapping_add_signed(relocation.offset) & relocation.mask;
                let bits = selected.unbounded_shr(relocation.mask.trailing_zeros());
                let address = start + relocation.at_byte as u64;
                memory.write_bytes(address, &bits.to_le_bytes()[..element_bytes]);
            }
        }
    }
}
