//! Loops of calls, and the carve-out.

use crate::harness::*;

const SOURCE: &str = "__global__ void step(int* next, const int* now, int by) { next[threadIdx.x] = now[threadIdx.x] + by; }
__global__ void in_one_go(int* out, const int* in, int rounds) { out[threadIdx.x] = threadIdx.x + rounds * (rounds - 1) / 2; }";

const BENCHMARK: &str = "name = 'loop'
source = 'k.cu'
kernel = 'step'
grid = 1
block = 32
shared_bytes = 15360
carve_out = 'share'
repeat = 'rounds'
index = 'round'
swap = ['a', 'b']
budget = '50ms'
args = [
  { name = 'b', type = 'i32', length = 32 },
  { name = 'a', type = 'i32', length = 32, fill = 'index', refill = true },
  { name = 'by', type = 'i32', value = 'round' },
]
axes = { 'rounds,share' = [[256, 0], [256, 50], [512, -1]] }
check = { kernel = 'in_one_go', repeat = 1, outputs = ['a'], args = ['a', 'b', { name = 'rounds', type = 'i32', value = 'rounds' }] }";

#[test]
#[ignore = "needs a GPU of compute capability 9.0, and NVRTC"]
fn the_longest_loop_is_queued_whole_and_each_cell_has_its_own_carve_out() {
    let home = Home::new().with("k.cu", SOURCE).with("k.toml", BENCHMARK);

    let run = home.json("run k.toml --target gpu:*");

    assert_eq!(column(&run, "checked"), [true; 3]);
    let blocks = results(&run)
        .iter()
        .map(|result| number(&result["resources"]["blocks_per_sm"]));
    assert_eq!(Vec::from_iter(blocks), [1.0, 8.0, 14.0]);
    assert!(
        results(&run)
            .iter()
            .all(|result| result["disturbance"].is_null()),
        "{run}"
    );
}
