//! Vector types, normal and infinite fills, and the carve-out.

use insta::assert_snapshot;
use warpfleet_model::{Blobs, ElementType, Fill};

use crate::fixtures::{Folder, H100, emulate, scale_of_four};

fn with_input(keys: &str, more: &str) -> Folder {
    scale_of_four(&format!(
        "args = [{{ name = 'out', type = 'f32', length = 4 }}, {{ name = 'in', {keys} }}, \
         {{ name = 'factor', type = 'f32', value = 1 }}, {{ name = 'n', type = 'i32', value = 4 }}]\n{more}"
    ))
}

#[test]
fn a_buffer_of_vectors_is_measured_in_vectors_and_filled_by_lanes() {
    for name in ["float4", "Float4", "f32x4"] {
        let folder = with_input(
            &format!("type = '{name}', length = 2, offset = 1, fill = 'index'"),
            "",
        );
        assert_eq!(folder.output(), [4.0, 5.0, 6.0, 7.0]);
    }
    let pairs = with_input(
        "type = '__nv_bfloat162', length = \"size_of('float3')\"",
        "",
    )
    .launch();
    assert_eq!(
        (pairs.buffers[1].element, pairs.buffers[1].length),
        (ElementType::Bf16, 24)
    );
}

#[test]
fn a_vector_in_a_struct_has_its_own_alignment() {
    let text = "name = 'k'\nsource = 'scale.ptx'\nkernel = 'takes_struct'\ngrid = 1\nblock = 1
        args = [{ name = 'thing', fields = [
          { name = 'colour', type = 'uchar3', value = [1, 2, 3] },
          { name = 'side', type = 'short2', value = 9 },
          { name = 'place', type = 'int4', value = [4, 5, 6, 7] },
        ] }, { name = 'nothing', value = 'null' }]";
    let launch = Folder::new().with("k.toml", text).launch();
    let expected = [
        [1, 2, 3, 0],
        [9, 0, 9, 0],
        [0; 4],
        [0; 4],
        [4, 0, 0, 0],
        [5, 0, 0, 0],
        [6, 0, 0, 0],
        [7, 0, 0, 0],
    ];
    assert_eq!(launch.timed[0].arguments[0].bytes, expected.concat());
}

#[test]
fn infinities_may_be_spelt_in_toml_in_text_and_in_expressions() {
    let output =
        |fill: &str| with_input(&format!("type = 'f32', length = 4, fill = {fill}"), "").output();
    assert_eq!(output("-inf"), [f32::NEG_INFINITY; 4]);
    assert_eq!(output("'Infinity'"), [f32::INFINITY; 4]);
    assert_eq!(output("[inf, 1]"), [f32::INFINITY, 1.0, f32::INFINITY, 1.0]);
    assert_eq!(
        output("'i > 2 ? -inf : 0'"),
        [0.0, 0.0, 0.0, f32::NEG_INFINITY]
    );
    assert!(output("nan")[0].is_nan());
    let unwritten = with_input("type = 'f32', length = 4, fill = nan", "").launch();
    assert_eq!(unwritten.buffers[1].fill, Fill::Poison);
}

#[test]
fn an_axis_keeps_a_name_that_is_also_a_fill() {
    for name in ["inf", "normal"] {
        let folder = with_input(
            &format!("type = 'f32', length = 4, fill = '{name}'"),
            &format!("axes.{name} = [3]"),
        );
        assert_eq!(folder.output(), [3.0; 4]);
    }
}

#[test]
fn a_normal_fill_has_its_mean_and_deviation() {
    let launch = with_input(
        "type = 'f16', length = 40000, fill = 'normal', mean = 5, deviation = 0.5",
        "",
    )
    .launch();
    let blobs = Blobs::default();
    let contents = launch.buffers[1].contents(&blobs).unwrap();
    let values =
        Vec::from_iter((0..40_000).map(|index| ElementType::F16.to_float(contents.element(index))));

    let mean = values.iter().sum::<f64>() / 4e4;
    let variance = values
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / 4e4;
    assert!((mean - 5.0).abs() < 0.01, "{mean}");
    assert!((variance.sqrt() - 0.5).abs() < 0.01, "{variance}");
}

#[test]
fn a_value_that_its_type_lacks_is_refused() {
    assert_snapshot!(with_input("type = 'i32', length = 4, fill = 'inf'", "").cause(), @"k.toml:6: inf is not a whole number in `inf`");
    assert_snapshot!(with_input("type = 'e4m3', length = 4, fill = -inf", "").cause(), @"k.toml:6: overflow: -inf does not fit in e4m3 in `-inf`");
    assert_snapshot!(with_input("type = 'f32', length = 'inf'", "").cause().split(';').next().unwrap(), @"k.toml:6: unknown axis or name `inf`");
    assert_snapshot!(with_input("type = 'i32', length = 4, fill = 'normal'", "").cause(), @"k.toml:6: a normal fill needs a floating-point type, not i32");
    assert_snapshot!(with_input("type = 'f16', length = 4, fill = 'normal', deviation = 2e4", "").cause(), @"k.toml:6: overflow: 120000 does not fit in f16, and a normal fill reaches that far");
    assert_snapshot!(with_input("type = 'f32', length = 4", "carve_out = 101").cause(), @"k.toml:7: overflow: `carve_out`, a percentage, must be from -1 to 100, but `101` is 101");
}

#[test]
fn a_small_carve_out_leaves_room_for_fewer_blocks() {
    let more = "shared_bytes = 15360\ncarve_out = 'share'\naxes.share = [-1, 0, 50]";
    let prepared = with_input("type = 'f32', length = 4, fill = 1", more).prepare("k.toml", H100);
    let blocks = emulate(&prepared)
        .into_iter()
        .map(|outcome| outcome.unwrap().resources.get("blocks_per_sm").copied());
    assert_eq!(Vec::from_iter(blocks), [Some(14.0), Some(1.0), Some(8.0)]);
}
