//! Turns a snapshot into a launch that has no check yet.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;
use warpfleet_compiler::kernel_signatures;
use warpfleet_model::{
    Argument, BlobId, Buffer, Call, ElementType, Fill, Grouping, Launch, POISON_BYTE, Pointer,
    TensorMap,
};

use super::addresses::{AddressSpace, clear_places, places_of};
use super::{Replay, ReplayedKernel};
use crate::code::{Declared, parameter_facts};
use crate::record::{RecordedCall, Region, Snapshot, Store, words_of};

/// One buffer's contents, from one region or from several that touch.
struct Memory {
    range: Range<u64>,
    variable: Option<String>,
    before: Vec<u8>,
    after: Vec<u8>,
}

pub fn has_neighbours(snapshot: &Snapshot) -> bool {
    let allocations = snapshot
        .regions
        .iter()
        .filter(|region| region.variable.is_none());
    let starts = BTreeSet::from_iter(allocations.clone().map(|region| region.range.start));
    allocations
        .into_iter()
        .any(|region| starts.contains(&region.range.end))
}

pub fn assemble(
    snapshot: &Snapshot,
    store: &Store,
    joins_neighbours: bool,
) -> Result<Replay, String> {
    let memories = load_memories(snapshot, store, joins_neighbours)?;
    let ranges = Vec::from_iter(memories.iter().map(|memory| memory.range.clone()));
    let first_call = snapshot.calls.first().ok_or("it has no launch")?;
    let mut replay = Replay {
        uuid: Uuid::from_slice(&first_call.call.device_uuid.0)
            .unwrap_or_default()
            .to_string(),
        launch: Launch::default(),
        kernels: Vec::new(),
        data: HashMap::new(),
        guessed: BTreeSet::new(),
        why_unchecked: None,
        after: Vec::new(),
        addresses: AddressSpace::new(&ranges, snapshot.tensor_maps.clone()),
    };

    for memory in memories {
        add_buffer(&mut replay, memory);
    }
    let pointer_count: usize = replay
        .launch
        .relocations()
        .map(|held| places_of(held).count())
        .sum();
    if pointer_count > Pointer::MAX_IN_BUFFERS {
        return Err(format!(
            "its data holds {pointer_count} pointers, and the limit is {}",
            Pointer::MAX_IN_BUFFERS
        ));
    }
    for recorded in &snapshot.calls {
        if recorded.call.device_uuid != first_call.call.device_uuid {
            return Err("the launches are on several GPUs".into());
        }
        add_call(&mut replay, recorded);
    }
    name_and_type_buffers(&mut replay);
    Ok(replay)
}

fn load_memories(
    snapshot: &Snapshot,
    store: &Store,
    joins_neighbours: bool,
) -> Result<Vec<Memory>, String> {
    let mut regions = Vec::from_iter(
        snapshot
            .regions
            .iter()
            .filter(|region| matters(region, snapshot)),
    );
    regions.sort_by_key(|region| region.range.start);

    let mut memories: Vec<Memory> = Vec::new();
    for region in regions {
        let memory = Memory {
            range: region.range.clone(),
            variable: region
                .variable
                .as_ref()
                .map(|variable| variable.name.clone()),
            before: store.get(region.before)?,
            after: store.get(region.after)?,
        };
        match memories.last_mut() {
            Some(last)
                if joins_neighbours
                    && last.range.end == memory.range.start
                    && last.variable.is_none()
                    && memory.variable.is_none() =>
            {
                last.range.end = memory.range.end;
                last.before.extend(memory.before);
                last.after.extend(memory.after);
            }
            _ => memories.push(memory),
        }
    }
    Ok(memories)
}

/// A variable that keeps the contents that its module gives it needs no buffer, unless an argument points to it.
fn matters(region: &Region, snapshot: &Snapshot) -> bool {
    let parameters = snapshot
        .calls
        .iter()
        .flat_map(|recorded| &recorded.call.parameters);
    let mut words = parameters.flat_map(|parameter| words_of(&parameter.0));
    !region
        .variable
        .as_ref()
        .is_some_and(|variable| variable.was_initial)
        || region.before != region.after
        || words.any(|word| region.range.contains(&word.value))
}

fn add_buffer(replay: &mut Replay, memory: Memory) {
    let Memory {
        variable,
        mut before,
        mut after,
        ..
    } = memory;
    let relocations = replay
        .addresses
        .relocations_in(&before, TensorMap::ALIGNMENT);
    for place in places_of(&relocations) {
        // A pointer that the launch has overwritten must not look like one that it has kept.
        let is_kept = before[place.clone()] == after[place.clone()];
        after[place].fill(if is_kept { 0 } else { POISON_BYTE });
    }
    clear_places(&mut before, &relocations);

    let length = before.len() as u64;
    let is_unchanged = before == after;
    let before: Arc<[u8]> = before.into();
    replay.after.push(if is_unchanged {
        before.clone()
    } else {
        after.into()
    });
    let fill = Fill::Data(replay.add_data(before));
    replay.launch.variables.extend(variable.clone());
    replay.launch.buffers.push(Buffer {
        is_symbol: variable.is_some(),
        relocations,
        ..Buffer::new(variable.unwrap_or_default(), ElementType::U8, length, fill)
    });
}

fn add_call(replay: &mut Replay, recorded: &RecordedCall) {
    let RecordedCall { call, code } = recorded;
    let mut arguments = Vec::new();
    for parameter in &call.parameters {
        let mut bytes = parameter.0.clone();
        // A struct's size is a multiple of its alignment.
        let alignment = 1 << bytes.len().max(1).trailing_zeros();
        let relocations = replay.addresses.relocations_in(&bytes, alignment);
        clear_places(&mut bytes, &relocations);
        arguments.push(Argument { bytes, relocations });
    }

    let is_same_kernel = |(_, other): &(usize, &Call)| other.kernel == call.kernel;
    let earlier = replay
        .launch
        .timed
        .iter()
        .enumerate()
        .filter(is_same_kernel)
        .find(|(index, _)| Arc::ptr_eq(&replay.kernels[*index].code, code));
    let (module, kernel) = match earlier {
        Some((index, other)) => (other.module, replay.kernels[index].clone()),
        None => (
            BlobId::of(&code.cubin),
            describe_kernel(replay, recorded, &arguments),
        ),
    };
    replay.data.insert(module, code.cubin.clone());
    replay.kernels.push(kernel);
    replay.launch.timed.push(Call {
        module,
        kernel: call.kernel.clone(),
        grid: call.grid,
        block: call.block,
        dynamic_shared_bytes: call.shared_bytes,
        arguments,
        registers: None,
        grouping: Grouping {
            cooperative: call.is_cooperative,
            cluster: call.cluster,
        },
        carve_out: call.carve_out,
    });
}

fn describe_kernel(
    replay: &Replay,
    recorded: &RecordedCall,
    arguments: &[Argument],
) -> ReplayedKernel {
    let RecordedCall { call, code } = recorded;
    let mut parameters = parameter_facts(&call.kernel, code.triton_ir.as_deref(), arguments.len());

    let ptx = code.ptx.as_deref().unwrap_or_default();
    let signatures = kernel_signatures("captured.ptx", ptx.as_bytes()).unwrap_or_default();
    let signature = signatures.iter().find(|signature| {
        let sizes = signature.parameters.iter().map(|parameter| parameter.bytes);
        signature.entry == call.kernel
            && sizes.eq(arguments.iter().map(|argument| argument.bytes.len() as u64))
    });
    for (facts, parameter) in parameters
        .iter_mut()
        .zip(signature.iter().flat_map(|signature| &signature.parameters))
    {
        facts.kind = parameter.kind;
    }

    let from_kernel = ptx
        .split_once(&format!(".entry {}(", call.kernel))
        .unwrap_or_default()
        .1;
    let body = from_kernel.split(".entry ").next().unwrap_or_default();

    // The emulator cannot read a tensor map in the driver's own format.
    let holders = arguments
        .iter()
        .map(|argument| &argument.relocations)
        .chain(
            replay
                .launch
                .buffers
                .iter()
                .map(|buffer| &buffer.relocations),
        );
    let has_known_maps = holders.into_iter().any(|held| !held.tensor_maps.is_empty())
        || body.contains("tensormap.replace");
    ReplayedKernel {
        code: code.clone(),
        parameters,
        has_usable_ptx: signature.is_some() && (has_known_maps || !body.contains("bulk.tensor")),
    }
}

/// A buffer that is one argument's own gets that argument's name and type. One that several tensors share is plain bytes.
fn name_and_type_buffers(replay: &mut Replay) {
    let launch = &replay.launch;
    let mut offsets = vec![BTreeSet::new(); launch.buffers.len()];
    for held in launch.relocations() {
        for pointer in &held.pointers {
            offsets[pointer.buffer].insert(pointer.offset_bytes);
        }
        for map in &held.tensor_maps {
            offsets[map.buffer].insert(map.offset_bytes);
        }
    }

    let is_single_call = launch.timed.len() == 1;
    for (call, kernel) in replay.launch.timed.iter().zip(&replay.kernels) {
        for (argument, facts) in call.arguments.iter().zip(&kernel.parameters) {
            let [pointer] = argument.relocations.pointers[..] else {
                continue;
            };
            if argument.bytes.len() != Pointer::BYTES
                || offsets[pointer.buffer] != BTreeSet::from([0])
            {
                continue;
            }
            let buffer = &mut replay.launch.buffers[pointer.buffer];
            if buffer.name.is_empty() && is_single_call {
                buffer.name.clone_from(&facts.name);
            }
            if let Declared::Pointer {
                element: Some(element),
                ..
            } = facts.declared
                && buffer.bytes().is_multiple_of(element.bytes() as u64)
            {
                buffer.length = buffer.bytes() / element.bytes() as u64;
                buffer.element = element;
            }
        }
    }

    let unnamed = replay
        .launch
        .buffers
        .iter_mut()
        .filter(|buffer| buffer.name.is_empty());
    for (number, buffer) in (1..).zip(unnamed) {
        buffer.name = format!("memory{number}");
    }
}
