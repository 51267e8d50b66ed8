//! Each built-in, executed in full at a small size, against a plain Rust version of what it should compute.

use warpfleet_model::bits_from;

use crate::*;

/// One cell, with its buffers before and after.
struct Executed {
    cell: Resolved,
    launch: Launch,
    before: Vec<Vec<u64>>,
    after: Vec<Vec<u64>>,
}

impl Executed {
    fn number(&self, axis: &str) -> usize {
        self.cell.axes[axis].as_u64().unwrap() as usize
    }

    fn is(&self, axis: &str, value: &str) -> bool {
        self.cell.axes[axis] == value
    }

    fn input(&self, name: &str) -> &[u64] {
        &self.before[self
            .launch
            .buffers
            .iter()
            .position(|buffer| buffer.name == name)
            .unwrap()]
    }
}

/// `expected` gives the elements of the buffer `output`. The reference kernel, which checks real GPUs, must agree too.
fn check(
    name: &str,
    axes: &str,
    cell_count: usize,
    output: &str,
    expected: impl Fn(&Executed) -> Vec<u64>,
) {
    let (prepared, emulator) = (
        Folder::new().prepare(name, &format!("emulated:h100 {axes}")),
        Emulator::default(),
    );
    assert_eq!(prepared.list.len(), cell_count);
    for cell in cells(&prepared) {
        let launch = cell.launch.clone().unwrap();
        let execute = |launch: &Launch| -> Vec<Vec<u64>> {
            let buffers = emulator
                .execute_in_full(launch, &prepared.blobs, &profile("h100"))
                .unwrap();
            let sizes = launch.buffers.iter().map(|buffer| buffer.element.bytes());
            buffers
                .iter()
                .zip(sizes)
                .map(|(bytes, size)| bytes.chunks(size).map(bits_from).collect())
                .collect()
        };
        let initial = |buffer: &warpfleet_model::Buffer| {
            let contents = buffer.contents(&prepared.blobs).unwrap();
            (0..buffer.length)
                .map(|index| contents.element(index))
                .collect()
        };
        let by_reference = execute(&Launch {
            timed: launch.check.clone().unwrap().reference,
            ..launch.clone()
        });
        let executed = Executed {
            before: launch.buffers.iter().map(initial).collect(),
            after: execute(&launch),
            cell,
            launch,
        };
        let (index, expected) = (
            executed
                .launch
                .buffers
                .iter()
                .position(|buffer| buffer.name == output)
                .unwrap(),
            expected(&executed),
        );
        assert!(
            executed.after[index] == expected,
            "the kernel is wrong in {:?}",
            executed.cell.axes
        );
        assert!(
            by_reference[index] == expected,
            "the reference is wrong in {:?}",
            executed.cell.axes
        );
    }
}

fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn bits(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn pitch() {
    let axes =
        "rows=260 columns=5 element_bytes=4,8,16,32 pitch=unpadded,padded,driver,7 blocks=1,3";
    check("pitch", axes, 64, "matrix", |cell| {
        let bytes = cell.number("element_bytes");
        let pitch = match cell.cell.axes["pitch"].as_str() {
            Some("unpadded") => 5,
            Some("padded") => 16,
            Some(_) => 512 / bytes,
            None => 7,
        };
        assert_eq!(cell.input("matrix").len(), 260 * pitch * bytes / 4);
        let changed = |(word, &value): (usize, &u64)| {
            if word / (bytes / 4) % pitch < 5 {
                bits(float(value).mul_add(0.5, 1.0))
            } else {
                value
            }
        };
        cell.input("matrix")
            .iter()
            .enumerate()
            .map(changed)
            .collect()
    });
}

#[test]
fn bank_conflicts() {
    let axes = "degree=broadcast,1,3,32 fmas=0,5,10,20,30,60 access=load,store access_bytes=4,8,16 blocks=2 accesses=8";
    check("bank-conflicts", axes, 144, "out", |cell| {
        let (stride, words) = (
            cell.cell.axes["degree"].as_u64().unwrap_or(0) as usize,
            cell.number("access_bytes") / 4,
        );
        let chain = |added: f32| {
            (0..8).fold(0.0f32, |x, _| {
                (0..cell.number("fmas")).fold(x + added, |x, _| x.mul_add(0.999, 0.5))
            })
        };
        let mut tile: Vec<_> = (0..32 * stride.max(1) * words)
            .map(|word| word as f32)
            .collect();
        if cell.is("access", "load") {
            return (0..512)
                .map(|id| bits(chain(tile[id % 32 * stride * words + words - 1])))
                .collect();
        }
        (0..32).for_each(|lane| tile[lane * stride * words..][..words].fill(chain(1.0)));
        (0..512)
            .map(|id| bits(tile[id % 256 % tile.len()]))
            .collect()
    });
}

#[test]
fn shuffle() {
    let axes = "kind=index,xor,up,down operands=constant,register-lane,register-width,registers width=2,4,8,16,32 \
                streams=1,2,4,8 value_bytes=4,8 blocks=1 shuffles=16";
    check("shuffle", axes, 1280, "out", |cell| {
        let (width, streams, table) = (
            cell.number("width"),
            cell.number("streams"),
            cell.input("table"),
        );
        let source = |lane: usize| match cell.cell.axes["kind"].as_str().unwrap() {
            "index" if cell.is("operands", "constant") || cell.is("operands", "register-width") => {
                lane / width * width + 1
            }
            "index" => lane / width * width + (lane + 1) % width,
            "xor" => lane ^ 1,
            "up" if !lane.is_multiple_of(width) => lane - 1,
            "down" if !(lane + 1).is_multiple_of(width) => lane + 1,
            _ => lane,
        };
        let mut sums = [0u64; 32];
        for stream in 0..streams as u64 {
            let mut values: [u64; 32] = std::array::from_fn(|lane| {
                if cell.is("via", "shared") {
                    0
                } else {
                    table[lane].wrapping_add(stream)
                }
            });
            for _ in 0..16 / streams {
                values = std::array::from_fn(|lane| match cell.is("via", "shared") {
                    true => values[lane].wrapping_add(table[source(lane)]),
                    false => values[source(lane)].wrapping_add(lane as u64),
                });
            }
            sums = std::array::from_fn(|lane| sums[lane].wrapping_add(values[lane]));
        }
        (0..512)
            .map(|id| sums[id % 32] & (u64::MAX >> (64 - 8 * cell.number("value_bytes"))))
            .collect()
    });
}

#[test]
fn uniform_work() {
    check(
        "uniform-work",
        "steps=1,37 threads=20,96 blocks=3",
        24,
        "out",
        |cell| {
            let common = |block: usize| {
                (0..cell.number("steps")).fold(block as f32, |x, _| x.mul_add(0.999, 0.5))
            };
            cell.input("in")
                .iter()
                .enumerate()
                .map(|(id, &value)| bits(float(value) * common(id / cell.number("threads"))))
                .collect()
        },
    );
}

#[test]
fn gather() {
    check(
        "gather",
        "megabytes=0.01 blocks=2 threads=40 queries=16 in_flight=1,2,4,8",
        12,
        "out",
        |cell| {
            let chains = cell.number("in_flight") as u32;
            let pick = |words: &[u64], random: u32| {
                let word = words[(random as usize * words.len()) >> 32];
                (word as u32).wrapping_add((word >> 32) as u32)
            };
            let query = |state: u32, _| {
                let x = (state ^ state >> 16).wrapping_mul(0x9e37_79b1);
                let x = (x ^ x >> 15).wrapping_mul(0x2545_f491);
                let found = pick(cell.input("words"), x ^ x >> 16);
                (x ^ x >> 16)
                    .wrapping_add(found)
                    .wrapping_add(pick(cell.input("table"), found))
            };
            (0..80)
                .map(|id| {
                    (0..chains)
                        .map(|chain| (0..16 / chains).fold(id * chains + chain, query))
                        .fold(0, u32::wrapping_add)
                        .into()
                })
                .collect()
        },
    );
}

#[test]
fn stream() {
    check(
        "stream",
        "megabytes=0.3 stride=1,3 occupancy=1,100 element_bytes=4,8,16",
        12,
        "out",
        |cell| {
            let (words, stride, input) = (
                cell.number("element_bytes") / 4,
                cell.number("stride"),
                cell.input("in"),
            );
            let is_copied = |element: usize| {
                element.is_multiple_of(stride) && element / stride < input.len() / words / stride
            };
            (0..input.len())
                .map(|word| {
                    if is_copied(word / words) {
                        input[word]
                    } else {
                        u32::MAX.into()
                    }
                })
                .collect()
        },
    );
}

#[test]
fn latency() {
    check(
        "latency",
        "kilobytes=3,16 steps=1,1001",
        4,
        "last",
        |cell| {
            let visited = |steps| {
                std::iter::successors(Some(0), |&index| Some(cell.input("chain")[index as usize]))
                    .take(steps)
            };
            let lines = 8 * cell.number("kilobytes");
            assert_eq!(
                visited(lines)
                    .collect::<std::collections::HashSet<_>>()
                    .len(),
                lines
            );
            visited(cell.number("steps") + 1)
                .last()
                .into_iter()
                .collect()
        },
    );
}
