//! Builds global memory as it is before a plan's first call.

use std::collections::HashMap;

use warpfleet_model::Reason;

use super::{PlacedModule, Plan};
use crate::address_space::address_of_region;
use crate::machine::GlobalMemory;

impl Plan<'_> {
    pub fn initial_memory(&self) -> Result<GlobalMemory<'_>, Reason> {
        let mut memory = GlobalMemory::new(&self.regions, self.blobs)?;
        for module in &self.modules {
            module.initialise_variables(&mut memory);
            memory.check_size()?;
        }

        for (index, buffer) in self.launch.buffers.iter().enumerate() {
            if buffer.is_symbol {
                let bytes = memory.read_bytes(index, buffer.bytes());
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
        memory.read_bytes(
            self.buffer_regions[index],
            self.launch.buffers[index].bytes(),
        )
    }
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
