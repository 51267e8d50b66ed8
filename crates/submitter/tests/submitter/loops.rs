//! Loops of calls, with an index and swapped buffers.

use insta::assert_snapshot;

use crate::fixtures::{Folder, H100, emulate, npy, scale_of_four};

/// Each call computes `b = a * (step + 2)`.
fn steps(lines: &str) -> Folder {
    scale_of_four(&format!(
        "args = [
           {{ name = 'b', type = 'f32', length = 4 }},
           {{ name = 'a', type = 'f32', length = 4, fill = 'index', refill = true }},
           {{ name = 'factor', type = 'f32', value = 'step + 2' }},
           {{ name = 'n', type = 'i32', value = 4 }},
         ]\n{lines}"
    ))
}

#[test]
fn each_round_gets_its_index_and_the_other_buffer() {
    let folder = steps("repeat = 3\nindex = 'step'\nswap = ['a', 'b']");
    // The first buffer is `a`, which the second round has written.
    assert_eq!(folder.output(), [0.0, 6.0, 12.0, 18.0]);
}

#[test]
fn an_inner_loop_may_depend_on_the_outer_one() {
    let folder = steps(
        "calls = [{ repeat = 3, index = 'i', calls = [{ repeat = 'i + 1', index = 'step', grid = '10 * i + step + 1' }] }]",
    );
    let grids = Vec::from_iter(folder.launch().timed.iter().map(|call| call.grid[0]));
    assert_eq!(grids, [1, 11, 12, 21, 22, 23]);
}

#[test]
fn a_swap_lasts_beyond_its_loop_and_three_names_rotate() {
    let folder = steps(
        "buffers = [{ name = 'c', type = 'f32', length = 4 }]
         calls = [{ repeat = 2, index = 'step', swap = ['b', 'a', 'c'] }, { repeat = 1, index = 'step' }]",
    );
    let launch = folder.launch();
    let written = launch.timed.iter().map(|call| {
        let buffer = call.arguments[0].relocations.pointers[0].buffer;
        launch.buffers[buffer].name.as_str()
    });
    assert_eq!(Vec::from_iter(written), ["b", "a", "c"]);
}

#[test]
fn the_reference_inherits_the_loop() {
    let lines = "repeat = 3\nindex = 'step'\nswap = ['a', 'b']\n\
                 variants = { whole = {}, short = { repeat = 1 } }\n\
                 check = { kernel = 'scale', expected = { b = 'b.npy' } }";
    let folder = steps(lines).with("b.npy", npy(&[0.0, 24.0, 48.0, 72.0]));
    let outcomes = emulate(&folder.prepare("k.toml", H100));
    assert!(outcomes[0].as_ref().unwrap().checked);
    assert!(outcomes[1].is_err());
}

#[test]
fn a_loop_that_cannot_be_meant_is_refused() {
    let held = "repeat = 2\nindex = 'step'\nswap = ['a', 'b']\nconstants = { name = 'weights', pointers = 'a' }";
    assert_snapshot!(steps(held).cause(), @"k.toml:14: `a` cannot be swapped, since `weights` points to it; swap two such holders in its place");
    assert_snapshot!(steps("index = 'step'").cause(), @"k.toml:1: `index` and `swap` have no meaning without `repeat`");
    assert_snapshot!(steps("calls = [{ repeat = 2, index = 'step' }, {}]").cause(), @"k.toml:9: a loop's index has a value only in the shapes and arguments of that loop's calls, and not in `step + 2`");
    assert_snapshot!(steps("repeat = 2\nindex = 'step'\nswap = ['a', 'a']").cause(), @"k.toml:14: `swap` needs separate buffers, and `a` lies in an earlier one");
    assert_snapshot!(steps("repeat = 2\nindex = 'step'\nswap = ['a', 'c']\nbuffers = { name = 'c', type = 'f32', length = 5 }").cause(), @"k.toml:14: `a` and `c` differ in size or offset, so they cannot be swapped");
    assert_snapshot!(steps("repeat = 500\nindex = 'step'\ncalls = [{ repeat = 500 }]").cause(), @"k.toml:3: with its loops unrolled, a list may have 512 calls at most");
}
