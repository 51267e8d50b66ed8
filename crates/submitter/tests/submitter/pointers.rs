//! Offsets into buffers, buffers that hold pointers, and checks of a part of a buffer.

use insta::assert_snapshot;
use warpfleet_model::ReasonCode;

use crate::fixtures::{
    Folder, H100, SCALE_PTX, emulate, first_launch, npy, scale_of_four, scale_with,
};

const SCALARS: &str =
    "{ name = 'factor', type = 'f32', value = 2 }, { name = 'n', type = 'i32', value = 2 }";
const DATA: &str = "name = 'data', type = 'f32', length = 6, fill = 'index'";

/// `gather` stores what each thread's pointer leads to, or -1 for a null pointer. `second_node` follows a list's first link.
const PTX: &str = ".version 7.0
.target sm_52
.address_size 64
.const .align 8 .u64 table;
.visible .entry gather(.param .u64 out, .param .u64 pointers) {
  .reg .pred %p; .reg .b32 %r; .reg .f32 %f; .reg .b64 %rd<3>;
  mov.u32 %r, %tid.x;
  ld.param.u64 %rd0, [out];
  ld.param.u64 %rd1, [pointers];
  mad.wide.u32 %rd0, %r, 4, %rd0;
  mad.wide.u32 %rd1, %r, 8, %rd1;
  ld.u64 %rd2, [%rd1];
  setp.ne.u64 %p, %rd2, 0;
  mov.f32 %f, -1.0;
  @%p ld.f32 %f, [%rd2];
  st.f32 [%rd0], %f;
  ret;
}
.visible .entry second_node(.param .u64 out) {
  .reg .f32 %f; .reg .b64 %rd<2>;
  ld.const.u64 %rd1, [table];
  ld.u64 %rd1, [%rd1 + 8];
  ld.f32 %f, [%rd1];
  ld.param.u64 %rd0, [out];
  st.f32 [%rd0], %f;
  ret;
}";

fn scale(out: &str, input: &str, more: &str) -> Folder {
    scale_of_four(&format!("args = [{out}, {input}, {SCALARS}]\n{more}"))
}

fn gather(pointers: &str) -> Folder {
    let text = format!(
        "name = 'k'\nsource = 'k.ptx'\nkernel = 'gather'\ngrid = 1\nblock = 3\nbuffers = [{{ {DATA} }}]\n\
         args = [{{ name = 'out', type = 'f32', length = 3 }}, {{ name = 'list', {pointers} }}]"
    );
    Folder::new().with("k.toml", text).with("k.ptx", PTX)
}

#[test]
fn offsets_count_elements_and_add_up() {
    let folder = scale(
        &format!("{{ {DATA}, offset = 1 }}"),
        "{ name = 'in', buffer = 'data', offset = 3 }",
        "",
    );
    assert_eq!(folder.output(), [0.0, 8.0, 10.0, 3.0, 4.0, 5.0]);
}

#[test]
fn an_offset_stays_inside_its_buffer() {
    let out = format!("{{ {DATA}, offset = 1 }}");
    assert_snapshot!(scale(&out, "{ name = 'in', buffer = 'data', offset = -2 }", "").cause(), @"k.toml:6: an offset into `data` must be from -1 to 5, but `-2` is -2");
    assert_snapshot!(scale(&out, "{ name = 'in', buffer = 'factor' }", "").cause(), @"k.toml:6: a buffer is needed here, and `factor` is none");
    assert_snapshot!(scale(&out, "{ name = 'in', buffer = 'in' }", "").cause(), @"k.toml:6: `in` leads through more than 8 pointers");
}

#[test]
fn an_array_of_pointers_is_listed_or_computed() {
    let listed = "pointers = [{ name = 'own', type = 'f32', fill = [7] }, 'NULL', { buffer = 'data', offset = 5 }]";
    assert_eq!(gather(listed).output(), [7.0, -1.0, 5.0]);

    let computed = "pointers = { buffer = 'data', count = 3, offset = '4 - 2 * i' }";
    assert_eq!(gather(computed).output(), [4.0, 2.0, 0.0]);
}

#[test]
fn a_constant_leads_to_a_list_that_points_into_itself() {
    let text = "name = 'k'\nsource = 'k.ptx'\nkernel = 'second_node'\ngrid = 1\nblock = 1
        args = [{ name = 'out', type = 'f32', length = 1 }]
        constants = [{ name = 'table', pointers = ['nodes'] }]
        buffers = [{ name = 'nodes', type = 'f32', length = 12, fill = 'index', pointers = { at = 8, buffer = 'nodes', offset = 8 } }]";
    assert_eq!(
        Folder::new()
            .with("k.toml", text)
            .with("k.ptx", PTX)
            .output(),
        [8.0]
    );
}

#[test]
fn a_pointer_must_fit_into_its_holder() {
    assert_snapshot!(gather("length = 2, pointers = { buffer = 'data', count = 3 }").cause(), @"k.toml:7: `list` has 16 bytes, which leaves no room for an entry at byte 16");
    assert_snapshot!(gather("pointers = { buffer = 'data', at = 4 }").cause(), @"k.toml:7: `at` must be a multiple of 8 bytes, not 4");
    assert_snapshot!(gather("pointers = [{ buffer = 'data', count = 100000 }, 'data']").cause(), @"k.toml:7: a launch's buffers may hold 100000 pointers at most");
    assert_snapshot!(gather("type = 'u64', fill = [1, 2], pointers = ['null']").cause(), @"k.toml:7: only a buffer without a fill can list a null pointer; put zeros into the fill");
}

#[test]
fn parts_of_a_shared_buffer_are_checked_each_with_its_own_type_and_tolerance() {
    let outcome = |part: &str| {
        let more = format!(
            "buffers = [{{ name = 'memory', type = 'u8', length = 32, fill = 'zero' }}]\n\
             check.expected.memory = [{{ file = 'near.npy', type = 'f32', {part} }}]"
        );
        let out = "{ name = 'out', buffer = 'memory', offset = 12 }";
        scale(out, &format!("{{ {DATA} }}"), &more).with("near.npy", npy(&[0.0, 2.1]))
    };
    let run = |part| emulate(&outcome(part).prepare("k.toml", H100)).remove(0);

    assert!(run("offset = 12, relative = 0.1").unwrap().checked);
    let wrong = run("offset = 12, relative = 0.01").unwrap_err();
    assert_eq!(wrong.code, ReasonCode::WrongOutput);
    assert_snapshot!(wrong.text, @"wrong output in 1 of 2 elements: (memory + 12 bytes)[1] is 2.0, expected 2.1");
    assert_snapshot!(outcome("offset = 28").cause(), @"k.toml:8: 2 elements of f32 from byte 28 on do not fit into `memory`, which has 32 bytes, or are misaligned");
}

#[test]
fn a_target_takes_the_first_source_that_it_can_load() {
    let hopper_only = SCALE_PTX.replace("sm_52", "sm_90");
    let text = scale_with("\"scale.ptx\"", "['hopper.ptx', 'scale.ptx']");
    let folder = Folder::new()
        .with("k.toml", text)
        .with("hopper.ptx", &hopper_only);
    for (target, source) in [(H100, hopper_only.as_str()), ("gpu:a100", SCALE_PTX)] {
        let prepared = folder.prepare("k.toml", target);
        let module = first_launch(&prepared).timed[0].module;
        assert!(
            prepared
                .blobs
                .get(module)
                .unwrap()
                .starts_with(source.as_bytes()),
            "{target}"
        );
    }
}
