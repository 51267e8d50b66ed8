//! Writes a replay's buffers and its check as TOML, and their contents as files.

use warpfleet_model::{Buffer, Fill, POISON_BYTE, Pointer};

use super::arguments::{map_keys, target_keys};
use super::{Folder, key_text, long_list, quoted};
use crate::replay::Replay;

/// The keys `buffers` and `constants`.
pub fn buffers_text(replay: &Replay, folder: &mut Folder) -> Result<String, String> {
    let mut text = String::new();
    for (key, is_symbol) in [("buffers", false), ("constants", true)] {
        let mut entries = Vec::new();
        for (index, buffer) in replay.launch.buffers.iter().enumerate() {
            if buffer.is_symbol == is_symbol {
                entries.push(buffer_text(index, replay, folder)?);
            }
        }
        if !entries.is_empty() {
            text += &format!("{key} = {}\n", long_list(&entries, ""));
        }
    }
    Ok(text)
}

fn buffer_text(index: usize, replay: &Replay, folder: &mut Folder) -> Result<String, String> {
    let buffers = &replay.launch.buffers;
    let buffer = &buffers[index];
    let mut keys = format!(
        "name = {}, type = \"{}\", length = {}",
        quoted(&buffer.name),
        buffer.element,
        buffer.length
    );

    let contents = replay.contents(index);
    if contents.iter().all(|&byte| byte == 0) {
        keys += ", fill = \"zero\"";
    } else if let Fill::Data(id) = buffer.fill
        && contents.iter().any(|&byte| byte != POISON_BYTE)
    {
        keys += &format!(
            ", fill = {}",
            quoted(&folder.add_data(id, contents, buffer.element)?)
        );
    }
    if replay.launch.refilled.contains(&index) {
        keys += ", refill = true";
    }

    let held = &buffer.relocations;
    if !held.pointers.is_empty() {
        keys += &format!(
            ", pointers = {}",
            long_list(&pointer_texts(&held.pointers, buffers), "  ")
        );
    }
    if !held.tensor_maps.is_empty() {
        let maps = held
            .tensor_maps
            .iter()
            .map(|map| format!("{{ at = {}, {} }}", map.at_byte, map_keys(map, buffers)));
        keys += &format!(", tensor_maps = {}", long_list(&Vec::from_iter(maps), "  "));
    }
    Ok(format!("{{ {keys} }}"))
}

/// Pointers at even steps, as to the rows of a matrix, share one entry.
fn pointer_texts(mut pointers: &[Pointer], buffers: &[Buffer]) -> Vec<String> {
    let mut texts = Vec::new();
    while let [first, ..] = pointers {
        let first_step = pointers
            .get(1)
            .and_then(|second| Step::between(first, second));
        let is_even = |pair: &&[Pointer]| {
            first_step.is_some() && Step::between(&pair[0], &pair[1]) == first_step
        };
        let count = 1 + pointers.windows(2).take_while(is_even).count();

        let buffer = &buffers[first.buffer];
        match first_step.filter(|_| count > 2) {
            Some(step) => {
                let sign = if step.offset < 0 { '-' } else { '+' };
                texts.push(format!(
                    "{{ count = {count}, at = \"{} + {} * i\", buffer = {}, offset = \"{} {sign} {} * i\" }}",
                    first.at_byte, step.place, quoted(&buffer.name), first.offset_bytes, step.offset.abs()
                ));
                pointers = &pointers[count..];
            }
            None => {
                texts.push(format!(
                    "{{ at = {}, {} }}",
                    first.at_byte,
                    target_keys(buffer, first.offset_bytes)
                ));
                pointers = &pointers[1..];
            }
        }
    }
    texts
}

/// How one pointer differs from the one before it, in bytes.
#[derive(Clone, Copy, PartialEq)]
struct Step {
    place: usize,
    offset: i64,
}

impl Step {
    fn between(first: &Pointer, second: &Pointer) -> Option<Self> {
        (first.buffer == second.buffer).then_some(Self {
            place: second.at_byte - first.at_byte,
            offset: second.offset_bytes as i64 - first.offset_bytes as i64,
        })
    }
}

/// The tables under `check.expected`.
pub fn check_text(replay: &Replay, folder: &mut Folder) -> Result<String, String> {
    let mut text = String::new();
    if let Some(why) = replay.why_unchecked {
        text += &format!("\n# Not all that the kernel writes is checked: {why}.\n");
    }
    for expected in replay.launch.check.iter().flat_map(|check| &check.expected) {
        let buffer = &replay.launch.buffers[expected.buffer];
        let Some(part) = expected.part else {
            continue;
        };
        let file = folder.add_data(expected.data, &replay.data[&expected.data], part.element)?;
        text += &format!(
            "\n[[check.expected.{}]]\nfile = {}\n",
            key_text(&buffer.name),
            quoted(&file)
        );
        if part.at_byte > 0 {
            text += &format!(
                "offset = {}\n",
                part.at_byte / buffer.element.bytes() as u64
            );
        }
        let is_guess = part.element.is_float() && replay.guessed.contains(&expected.buffer);
        text += &format!(
            "type = \"{}\"{}\n",
            part.element,
            if is_guess {
                " # guessed from the values"
            } else {
                ""
            }
        );
        if part.tolerance.relative > 0.0 {
            text += &format!(
                "absolute = {:e}\nrelative = {:e}\n",
                part.tolerance.absolute, part.tolerance.relative
            );
        }
    }
    Ok(text)
}
