//! What the keys of matrix and benchmark files do.

use prost::Message;
use warpfleet_model::{Argument, Cache, Fill, Outcome, Pointer, ReasonCode, Relocations};
use warpfleet_proto::v1;
use warpfleet_submitter::Prepared;

use crate::fixtures::{
    Folder, H100, SCALE, SCALE_PTX, cells, emulate, first_launch, first_output, npy, scale_with,
};

/// Describes each cell by its axes, as `name=value` with the value in JSON.
fn axes(prepared: &Prepared) -> Vec<String> {
    let mut descriptions = Vec::new();
    for cell in cells(prepared) {
        let mut settings = Vec::new();
        for (name, value) in &cell.axes {
            settings.push(format!("{name}={}", serde_json::to_string(value).unwrap()));
        }
        descriptions.push(settings.join(" "));
    }
    descriptions
}

/// Describes the cells of a benchmark whose `[axes]` table has these keys.
fn axes_of(table: &str, options: &str) -> Vec<String> {
    let text = scale_with("n = [4, 40]", &format!("{table}\n[let]\nn = 4"));
    let folder = Folder::new().with("b.toml", text);
    axes(&folder.prepare("b.toml", &format!("{H100} {options}")))
}

#[test]
fn axes_are_lists_ranges_or_rows() {
    assert_eq!(
        axes_of("a = [1, 2]\nb = ['x', 'y']", ""),
        [
            r#"a=1 b="x""#,
            r#"a=1 b="y""#,
            r#"a=2 b="x""#,
            r#"a=2 b="y""#
        ]
    );
    assert_eq!(
        axes_of("a = { from = 1, to = 8, step = 3 }", ""),
        ["a=1", "a=4", "a=7"]
    );
    assert_eq!(
        axes_of("a = { from = 0.1, to = 0.3, step = 0.1 }", ""),
        ["a=0.1", "a=0.2", "a=0.3"]
    );
    assert_eq!(
        axes_of("a = { from = '1 << 8', to = 1024, times = 2 }", ""),
        ["a=256", "a=512", "a=1024"]
    );
    assert_eq!(
        axes_of("'a, b' = [[1, 2], [3, 4]]", ""),
        ["a=1 b=2", "a=3 b=4"]
    );
}

#[test]
fn axis_values_compare_by_value() {
    assert_eq!(axes_of("a = [4, 4.0, '4', '04']", ""), ["a=4", r#"a="04""#]);
}

/// Evaluates `a / 2`, where the file lists some values for `a` and the command line replaces them.
fn half_of_a(in_file: &str, on_command_line: &str) -> f32 {
    let text = scale_with("value = 2", "value = 'a / 2'") + &format!("a = {in_file}");
    let folder = Folder::new().with("scale.toml", text);
    let prepared = folder.prepare("scale.toml", &format!("{H100} a={on_command_line}"));
    first_output(&prepared)[1]
}

#[test]
fn the_file_decides_whether_an_axis_divides_as_an_integer() {
    assert_eq!(half_of_a("[8]", "5"), 2.0);
    assert_eq!(half_of_a("[8]", "5.0"), 2.0);
    assert_eq!(half_of_a("[0.5]", "5"), 2.5);
    assert_eq!(half_of_a("[1.0]", "5"), 2.5);
}

#[test]
fn axes_that_move_together_still_do_when_overridden() {
    let rows = "'a,b' = [[1, 2], [3, 4]]";
    assert_eq!(axes_of(rows, "a=3"), ["a=3 b=4"]);
    assert_eq!(axes_of(rows, "a=5,6 b=7,8"), ["a=5 b=7", "a=6 b=8"]);
    assert_eq!(
        axes_of("a = [1]\nb = [2]", "a,b=5:7,6:8"),
        ["a=5 b=7", "a=6 b=8"]
    );
}

#[test]
fn a_matrix_filters_overrides_and_repeats_no_cell() {
    let matrix = r#"targets = ["emulated:tesla-c1060", "emulated:a100"]
        [[benchmark]]
        use = "../scale.toml"
        axes = { n = [0, 1, 2] }
        where = "n > 0 && sm_count / n > 20"
        [[benchmark]]
        use = "../scale.toml"
        axes = { n = [2, 3] }
        targets = "emulated:a100""#;
    let prepared = Folder::new()
        .with("sub/m.toml", matrix)
        .prepare("sub/m.toml", "");
    assert_eq!(axes(&prepared), ["n=1", "n=1", "n=2", "n=3"]);
    assert_eq!(prepared.cells.plan.name, "m");

    let numbers: Vec<_> = prepared.list.iter().map(|cell| cell.number).collect();
    let targets: Vec<_> = prepared.list.iter().map(|cell| cell.target).collect();
    assert_eq!(numbers, [2, 3, 5, 7]);
    assert_eq!(targets, [0, 1, 1, 1]);
}

/// Lists the targets of a matrix with these keys at its top. A card's UUID follows its model's name.
fn targets_of(top: &str, options: &str) -> Vec<String> {
    let matrix = format!("{top}\n[[benchmark]]\nuse = 'scale.toml'");
    let prepared = Folder::new()
        .with("m.toml", matrix)
        .prepare("m.toml", options);
    let targets = prepared.cells.targets.into_iter();
    targets
        .map(|target| target.name + &target.uuid.unwrap_or_default())
        .collect()
}

#[test]
fn targets_are_models_oldest_first_unless_each_device_is_asked_for() {
    assert_eq!(
        targets_of("", "gpu:* EMULATED:GTX-* emulated:h100"),
        ["emulated:gtx-480", "emulated:gtx-980", "gpu:a100", H100]
    );
    assert_eq!(
        targets_of("each_device = true", "gpu:*"),
        ["gpu:a100one", "gpu:a100two"]
    );
    assert_eq!(targets_of("", "").len(), 18);
}

/// Adds a byte-order mark and carriage returns.
fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

fn as_utf16(text: &str) -> Vec<u8> {
    as_on_windows(text)
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let expected = first_launch(&Folder::new().prepare("scale.toml", H100));
    let respelt = SCALE
        .replace("kernel", "Kernel")
        .replace("f32", "F32")
        .replace("index", "INDEX")
        .replace("[32]", "32");
    let folders = [
        Folder::new()
            .with("scale.toml", as_on_windows(SCALE))
            .with("scale.ptx", as_on_windows(SCALE_PTX)),
        Folder::new()
            .with("scale.toml", as_utf16(SCALE))
            .with("scale.ptx", as_utf16(SCALE_PTX)),
        Folder::new().with("scale.toml", respelt),
    ];
    for folder in folders {
        assert_eq!(first_launch(&folder.prepare("scale.toml", H100)), expected);
    }
}

/// Gives the four elements that the kernel reads from a buffer with this fill.
fn filled_with(fill: &str) -> Vec<f32> {
    let folder = Folder::new()
        .with("scale.toml", scale_with(r#""index""#, fill))
        .with("data/in.npy", npy(&[4.0, 3.0, 2.0, 1.0]));
    let output = first_output(&folder.prepare("scale.toml", &format!("{H100} n=4")));
    output.iter().map(|doubled| doubled / 2.0).collect()
}

#[test]
fn fills_give_what_they_say() {
    assert_eq!(filled_with("'zero'"), [0.0; 4]);
    assert_eq!(filled_with("'n * 0.5'"), [2.0; 4]);
    assert_eq!(filled_with("[1, 'n', 3]"), [1.0, 4.0, 3.0, 1.0]);
    assert_eq!(filled_with("'(n - i) % 3'"), [1.0, 0.0, 2.0, 1.0]);
    assert_eq!(filled_with("'data/in.npy'"), [4.0, 3.0, 2.0, 1.0]);

    let bounded = filled_with("'random', min = -3, max = -2");
    assert!(bounded.iter().all(|value| (-3.0..-2.0).contains(value)));
    assert_ne!(
        filled_with("'random', seed = 1"),
        filled_with("'random', seed = 2")
    );
}

/// Both variants multiply by 8: one in a setup call and two timed calls, and the other at once.
fn variants_with_reference(factor: u32) -> Prepared {
    let variants = format!(
        r#"[variants.twice]
        setup = {{ args = [{{ name = "half", type = "f32", length = "n" }}, "in", "factor", "n"] }}
        calls = [{{ args = ["half", "half", "factor", "n"] }}, {{ args = ["out", "half", "factor", "n"] }}]
        [variants.once]
        args = ["out", "in", {{ name = "factor", type = "f32", value = 8 }}, "n"]
        [check]
        kernel = "scale"
        args = ["out", "in", {{ name = "factor", type = "f32", value = {factor} }}, "n"]"#
    );
    let text = scale_with("[axes]", "cache = 'warm'\n[axes]") + &variants;
    Folder::new()
        .with("b.toml", text)
        .prepare("b.toml", &format!("{H100} n=4"))
}

#[test]
fn calls_share_buffers_and_a_check_holds_them_against_one_call() {
    let right = variants_with_reference(8);
    let wrong = variants_with_reference(7);
    for prepared in [&right, &wrong] {
        assert_eq!(
            axes(prepared),
            [r#"n=4 variant="twice""#, r#"n=4 variant="once""#]
        );
        assert_eq!(first_launch(prepared).timed.len(), 2);
        assert_eq!(first_launch(prepared).cache, Cache::Warm);
    }

    for outcome in emulate(&right) {
        assert!(outcome.unwrap().checked);
    }
    for outcome in emulate(&wrong) {
        assert_eq!(outcome.unwrap_err().code, ReasonCode::WrongOutput);
    }
}

/// Checks the output against a file in which one element is too large by 0.25.
fn outcome_with_tolerance(tolerance: &str) -> Outcome {
    let text = format!("{SCALE}[check]\nexpected = {{ out = 'out.npy' }}\n{tolerance}");
    let folder = Folder::new()
        .with("scale.toml", text)
        .with("out.npy", npy(&[0.0, 2.0, 4.25, 6.0]));
    emulate(&folder.prepare("scale.toml", &format!("{H100} n=4"))).remove(0)
}

#[test]
fn an_expected_file_is_held_to_its_tolerance() {
    assert_eq!(
        outcome_with_tolerance("").unwrap_err().text,
        "wrong output in 1 of 4 elements: out[2] is 4.0, expected 4.25"
    );
    assert!(outcome_with_tolerance("absolute = 0.25").unwrap().checked);
    assert!(outcome_with_tolerance("relative = 0.06").unwrap().checked);
}

#[test]
fn structs_are_laid_out_as_in_c() {
    let text = r#"name = "s"
        source = "scale.ptx"
        kernel = "takes_struct"
        grid = 1
        block = 1
        time_limit = "90s"
        precision = "2%"
        constants = [{ name = "weights", type = "f32", value = [1, 2] }]
        args = [
          { name = "thing", fields = [
            { name = "tag", type = "char", value = -1 },
            { name = "data", type = "f16", length = 3, fill = 1, refill = true },
            { name = "sides", type = "u16", value = [1, 2, 3] },
            { name = "inner", fields = [{ name = "x", type = "int", value = 7 }] },
          ] },
          { name = "nothing", value = "null" },
        ]"#;
    let launch = first_launch(&Folder::new().with("s.toml", text).prepare("s.toml", H100));

    let tag = [255, 0, 0, 0, 0, 0, 0, 0];
    let data = [0; 8];
    let sides = [1, 0, 2, 0, 3, 0, 0, 0];
    let inner = [7, 0, 0, 0, 0, 0, 0, 0];
    let thing = Argument {
        bytes: [tag, data, sides, inner].concat(),
        relocations: Relocations {
            pointers: vec![Pointer {
                at_byte: 8,
                buffer: 0,
                offset_bytes: 0,
            }],
            tensor_maps: Vec::new(),
        },
    };
    let nothing = Argument::scalar([0; 8]);
    assert_eq!(launch.timed[0].arguments, [thing, nothing]);

    assert_eq!(launch.buffers[0].fill, Fill::Constant(0x3c00));
    assert_eq!(launch.refilled, [0]);
    assert!(launch.buffers[1].is_symbol);
    assert_eq!(launch.buffers[1].length, 2);
    assert_eq!(launch.timing.limit.as_secs(), 90);
    assert_eq!(launch.timing.precision, 0.02);
}

#[test]
fn ptx_for_a_newer_gpu_is_skipped_there_but_not_on_profiles() {
    let folder = Folder::new().with("scale.ptx", SCALE_PTX.replace("sm_52", "sm_90"));
    let prepared = folder.prepare("scale.toml", "emulated:a100 gpu:a100 n=4");
    let [on_profile, on_gpu] = cells(&prepared).try_into().unwrap();
    assert!(on_profile.launch.is_ok());
    assert_eq!(
        on_gpu.launch.unwrap_err().text,
        "the module is for sm_90, and this GPU is sm_80"
    );
}

#[test]
fn the_sources_of_a_built_in_are_bundled_as_the_protocol_says() {
    let mut prepared = Folder::new().prepare("latency", H100);
    prepared.add_sources_and_listings();

    let blob = prepared.submission.modules[0].sources.unwrap();
    let bytes: &[u8] = prepared.blobs.get(blob).unwrap();
    let sources = v1::Sources::decode(bytes).unwrap();
    assert_eq!(Vec::from_iter(sources.texts.keys()), ["latency.cu"]);
    assert!(sources.texts["latency.cu"].contains("__global__"));
}
