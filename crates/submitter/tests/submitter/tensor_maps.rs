//! Tensor maps and floats of eight bits as arguments.

use insta::assert_snapshot;
use warpfleet_model::{ElementType, Fill, Launch, ReasonCode, TensorMap};
use warpfleet_submitter::starter;

use crate::fixtures::{Folder, H100, emulate, first_launch, npy, scale_with};

const PTX: &str = ".version 8.0
.target sm_90
.address_size 64
.visible .entry by_value(.param .align 64 .b8 map[128]) { ret; }
.visible .entry by_pointer(.param .u64 .ptr .global .align 1 pointer) { ret; }
.visible .entry struct_of_cuda_12(.param .align 64 .b8 arguments[192]) { ret; }
.visible .entry struct_of_cuda_13(.param .align 128 .b8 arguments[256]) { ret; }
";
const BUFFER: &str = "buffer = { name = 'a', type = 'f16', length = 'm * k', fill = 'random' }";
const TILES: &str = "shape = ['k', 'm'], box = [64, 8]";

fn benchmark(kernel: &str, argument: &str, more_keys: &str) -> Folder {
    let text = format!(
        "name = 'k'\nsource = 'k.ptx'\nkernel = '{kernel}'\ngrid = 1\nblock = 32\nargs = [{argument}]\n\
         axes = {{ m = [32], k = [256], span = ['64B'] }}\n{more_keys}"
    );
    Folder::new().with("k.toml", text).with("k.ptx", PTX)
}

fn map(keys: &str) -> String {
    format!("{{ name = 'map', tensor_map = {{ {BUFFER}, {keys} }} }}")
}

fn launch_of(folder: Folder) -> Launch {
    first_launch(&folder.prepare("k.toml", H100))
}

fn first_map(folder: Folder) -> TensorMap {
    launch_of(folder).timed[0].arguments[0]
        .relocations
        .tensor_maps[0]
        .clone()
}

fn cause_of(folder: Folder) -> String {
    let error = folder.error("k.toml", H100);
    error.lines().next().unwrap().to_owned()
}

#[test]
fn a_map_is_dense_and_has_the_type_of_its_buffer_unless_it_says_otherwise() {
    let plain = TensorMap {
        at_byte: 0,
        buffer: 0,
        offset_bytes: 0,
        element: ElementType::F16,
        shape: vec![256, 32],
        strides: vec![512],
        box_shape: vec![64, 8],
        element_strides: vec![1, 1],
        swizzle_bytes: 0,
        fills_with_nan: false,
        l2_promotion_bytes: 0,
    };
    assert_eq!(first_map(benchmark("by_value", &map(TILES), "")), plain);

    let keys = "type = 'float', shape = [100, 'm'], strides = 'k * 2', box = [16, 8], element_strides = [1, 2], \
                swizzle = 'span', out_of_bounds = 'NaN', L2_promotion = '256B'";
    let expected = TensorMap {
        element: ElementType::F32,
        shape: vec![100, 32],
        box_shape: vec![16, 8],
        element_strides: vec![1, 2],
        swizzle_bytes: 64,
        fills_with_nan: true,
        l2_promotion_bytes: 256,
        ..plain
    };
    assert_eq!(first_map(benchmark("by_value", &map(keys), "")), expected);
}

#[test]
fn the_setup_and_the_check_can_name_the_buffer_of_a_map() {
    let calls = "setup = [{ kernel = 'by_pointer', args = ['a'] }]\n\
                 check = { kernel = 'by_pointer', args = ['a'] }";
    let launch = launch_of(benchmark("by_value", &map(TILES), calls));
    assert_eq!(launch.buffers.len(), 1);
    assert_eq!(launch.check.unwrap().outputs, [0]);
}

#[test]
fn a_map_in_a_struct_is_aligned_as_the_kernel_was_compiled() {
    let fields = format!(
        "fields = [{{ name = 'n', type = 'i32', value = 1 }}, {}]",
        map(TILES)
    );
    let plain = format!("{{ name = 's', {fields} }}");
    assert_eq!(
        first_map(benchmark("struct_of_cuda_12", &plain, "")).at_byte,
        64
    );
    assert_eq!(
        first_map(benchmark("struct_of_cuda_13", &plain, "")).at_byte,
        128
    );

    let aligned = format!("{{ name = 's', align = 128, {fields} }}");
    assert_snapshot!(cause_of(benchmark("struct_of_cuda_13", &aligned, "")), @"k.toml:6: the layout of `s` depends on the release of CUDA: give its tensor maps `align = 64` for CUDA 12, or `align = 128` for CUDA 13");
    let settled = aligned.replace("name = 'map',", "name = 'map', align = 64,");
    assert_eq!(
        first_map(benchmark("struct_of_cuda_13", &settled, "")).at_byte,
        64
    );
}

#[test]
fn a_gpu_before_hopper_skips_the_cell() {
    let prepared = benchmark("by_value", &map(TILES), "").prepare("k.toml", "emulated:a100");
    let reason = emulate(&prepared).remove(0).unwrap_err();
    assert_eq!(reason.code, ReasonCode::UnsupportedByDevice);
    assert_eq!(reason.text, "a tensor map needs compute capability 9.0");
}

#[test]
fn each_broken_rule_is_named() {
    let broken = [
        "shape = [], box = []",
        "shape = [1, 1, 1, 1, 1, 1], box = 8",
        "shape = [256, 0], box = [64, 8]",
        "shape = [256, 33], box = [64, 8]",
        "shape = [100, 32], box = [64, 8]",
        "shape = [256, 32], strides = [2, 512], box = [64, 8]",
        "shape = [256, 1], strides = ['1 << 40'], box = [64, 8]",
        "shape = [256, 32], box = [64]",
        "shape = [256, 32], box = [64, 257]",
        "shape = [256, 32], box = [4, 8]",
        "shape = [64, 32], box = [256, 229], type = 'f32'",
        "shape = [256, 32], box = [128, 8], swizzle = '128B'",
        "shape = [256, 32], box = [8, 8], swizzle = 16",
        "shape = [256, 32], box = [8, 8], element_strides = [1, 9]",
        "shape = [256, 32], box = [8, 8], l2_promotion = 32",
        "shape = [256, 32], box = [16, 8], type = 'e4m3', out_of_bounds = 'nan'",
        "shape = [256, 32], box = [8, 8], out_of_bounds = 'clamp'",
    ];
    let causes = broken.map(|keys| cause_of(benchmark("by_value", &map(keys), "")));
    assert_snapshot!(causes.join("\n"), @r"
    k.toml:6: in the tensor map `map`, `shape` must have 1 to 5 sides, not 0
    k.toml:6: `shape` has 6 entries; the limit is 5
    k.toml:6: in the tensor map `map`, a side of `shape` must be from 1 to 2^32, not 0
    k.toml:6: in the tensor map `map`, the tensor spans 16896 bytes, but `a` has only 16384
    k.toml:6: in the tensor map `map`, a stride must be a multiple of 16 bytes, not 200; pad the rows, and give `strides` in bytes
    k.toml:6: in the tensor map `map`, `strides` leaves out the first dimension, so its length must be 1, not 2
    k.toml:6: in the tensor map `map`, a stride must be below 2^40 bytes, not 1099511627776
    k.toml:6: in the tensor map `map`, `box` must be as long as `shape`, which is 2, not 1
    k.toml:6: in the tensor map `map`, a side of `box` must be from 1 to 256, not 257
    k.toml:6: in the tensor map `map`, the first side of `box` is 8 bytes of f16, which is no multiple of 16
    k.toml:6: in the tensor map `map`, the box has 234496 bytes, and shared memory holds 233472 at most
    k.toml:6: in the tensor map `map`, the first side of `box` is 256 bytes of f16, which is more than the swizzle's 128; the innermost dimension comes first
    k.toml:6: in the tensor map `map`, `swizzle` must be 0, 32, 64 or 128, not 16
    k.toml:6: in the tensor map `map`, an element stride must be from 1 to 8, not 9
    k.toml:6: in the tensor map `map`, `l2_promotion` must be 0, 64, 128 or 256, not 32
    k.toml:6: in the tensor map `map`, only f16, bf16, f32 and f64 can be NaN out of bounds, not e4m3
    k.toml:6: unknown value out of bounds `clamp`
    ");
}

#[test]
fn a_map_that_does_not_suit_its_parameter_or_its_buffer_is_refused() {
    let of_itself = format!("{{ name = 'map', tensor_map = {{ buffer = 'map', {TILES} }} }}");
    let causes = [
        benchmark("by_pointer", &map(TILES), ""),
        benchmark("by_value", "{ name = 'a', type = 'f16', length = 8 }", ""),
        benchmark("by_value", &of_itself, ""),
    ];
    assert_snapshot!(causes.map(cause_of).join("\n"), @r#"
    k.toml:6: `map` is a tensor map of 128 bytes, but parameter 1 of `by_pointer` is a pointer or i64; for a pointer to a map, write `tensor_maps = [{ ... }]` in place of `tensor_map`
    k.toml:6: `a` is a pointer of 8 bytes, but parameter 1 of `by_value` is 128 bytes; a `CUtensorMap` needs `tensor_map = { buffer, shape, box }`
    k.toml:6: a buffer is needed here, and `map` is none
    "#);
}

#[test]
fn floats_of_eight_bits_take_numbers_in_their_range_and_files_of_their_bits() {
    let with_input = |keys: &str| {
        let text = scale_with(r#"type = "f32", length = "n", fill = "index""#, keys);
        let mut bytes = npy(&[1.0]);
        let at = bytes.windows(3).position(|text| text == b"<f4").unwrap();
        bytes[at..at + 3].copy_from_slice(b"|u1");
        let at = bytes.windows(3).position(|text| text == b"(1,").unwrap();
        bytes[at + 1] = b'4';
        Folder::new().with("k.toml", text).with("bits.npy", bytes)
    };

    let constant = launch_of(with_input(
        "type = '__nv_fp8_e4m3', length = 4, fill = -448",
    ));
    assert_eq!(constant.buffers[1].fill, Fill::Constant(0xfe));
    let from_file = launch_of(with_input("type = 'float8_e5m2', fill = 'bits.npy'"));
    assert_eq!(from_file.buffers[1].element, ElementType::E5m2);
    assert_eq!(from_file.buffers[1].length, 4);
    assert_snapshot!(cause_of(with_input("type = 'E4M3', length = 4, fill = 500")), @"k.toml:8: overflow: 500 does not fit in e4m3 in `500`");
}

#[test]
#[ignore = "needs NVRTC and CUDA's headers"]
fn a_source_with_the_usual_headers_compiles_and_init_drafts_its_maps() {
    let source = "
        #include <cuda.h>
        #include <cudaTypedefs.h>
        #include <cooperative_groups.h>
        #include <cuda/barrier>
        #include <cuda_fp8.h>
        #include <mma.h>
        struct Output { uint32_t rows; CUtensorMap map; };
        __global__ void __cluster_dims__(2) k(const __grid_constant__ CUtensorMap in,
                                              const __grid_constant__ Output out,
                                              __nv_fp8_e4m3* scales, __nv_fp8_e5m2 bias) {}";
    let folder = Folder::new().with("k.cu", source);
    let draft = starter(&folder.path("k.cu"), "k.cu", None).unwrap();

    let launch = launch_of(folder.with("k.toml", draft.text));
    assert_eq!(launch.tensor_maps().count(), 2);
    assert_eq!(launch.buffers[2].element, ElementType::E4m3);
    assert_eq!(launch.timed[0].arguments[3].bytes, [0x3c]);
}
