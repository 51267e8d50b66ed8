//! What the keys of matrix and benchmark files do.

use warpfleet_model::{Cache, Fill, Pointer, ReasonCode};

use crate::*;

const H100: &str = "emulated:h100";

/// Each cell's axes, as `name=value` in JSON.
fn axes(prepared: &Prepared) -> Vec<String> {
    let spelt = |cell: &Resolved| {
        cell.axes
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    cells(prepared).iter().map(spelt).collect()
}

fn axes_of(table: &str, options: &str) -> Vec<String> {
    let text = SCALE.replace("n = [4, 40]", &format!("{table}\n[let]\nn = 4"));
    axes(
        &Folder::new()
            .with("b.toml", text)
            .prepare("b.toml", &format!("{H100} {options}")),
    )
}

fn changed(from: &str, to: &str) -> Folder {
    assert!(SCALE.contains(from));
    Folder::new().with("scale.toml", SCALE.replace(from, to))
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
    let factor = |own: &str, given: &str| {
        let folder = Folder::new().with(
            "scale.toml",
            SCALE.replace("value = 2", "value = 'a / 2'") + &format!("a = {own}"),
        );
        first_output(&folder.prepare("scale.toml", &format!("{H100} a={given}")))[1]
    };
    assert_eq!(
        [
            factor("[8]", "5"),
            factor("[8]", "5.0"),
            factor("[0.5]", "5"),
            factor("[1.0]", "5")
        ],
        [2.0, 2.0, 2.5, 2.5]
    );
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
    assert_eq!(
        prepared
            .list
            .iter()
            .map(|cell| (cell.number, cell.target))
            .collect::<Vec<_>>(),
        [(2, 0), (3, 1), (5, 1), (7, 1)]
    );
    assert_eq!(prepared.cells.plan.name, "m");
}

#[test]
fn targets_are_models_oldest_first_unless_each_device_is_asked_for() {
    let targets = |head: &str, options| {
        let prepared = Folder::new()
            .with(
                "m.toml",
                format!("{head}\n[[benchmark]]\nuse = 'scale.toml'"),
            )
            .prepare("m.toml", options);
        prepared
            .cells
            .targets
            .iter()
            .map(|target| format!("{}{}", target.name, target.uuid.as_deref().unwrap_or("")))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        targets("", "gpu:* EMULATED:GTX-* emulated:h100"),
        ["emulated:gtx-480", "emulated:gtx-980", "gpu:a100", H100]
    );
    assert_eq!(
        targets("each_device = true", "gpu:*"),
        ["gpu:a100one", "gpu:a100two"]
    );
    assert_eq!(targets("", "").len(), 13);
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let clean = first_launch(&Folder::new().prepare("scale.toml", H100));
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |text: &str| {
        windows(text)
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let shouted = SCALE
        .replace("kernel", "Kernel")
        .replace("f32", "F32")
        .replace("index", "INDEX")
        .replace("[32]", "32");
    for folder in [
        Folder::new()
            .with("scale.toml", windows(SCALE))
            .with("scale.ptx", windows(SCALE_PTX)),
        Folder::new()
            .with("scale.toml", wide(SCALE))
            .with("scale.ptx", wide(SCALE_PTX)),
        Folder::new().with("scale.toml", shouted),
    ] {
        assert_eq!(first_launch(&folder.prepare("scale.toml", H100)), clean);
    }
}

#[test]
fn fills_give_what_they_say() {
    let input = |fill: &str| {
        let folder = changed(r#""index""#, fill).with("data/in.npy", npy(&[4.0, 3.0, 2.0, 1.0]));
        first_output(&folder.prepare("scale.toml", &format!("{H100} n=4")))
            .iter()
            .map(|doubled| doubled / 2.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(input("'zero'"), [0.0; 4]);
    assert_eq!(input("'n * 0.5'"), [2.0; 4]);
    assert_eq!(input("[1, 'n', 3]"), [1.0, 4.0, 3.0, 1.0]);
    assert_eq!(input("'(n - i) % 3'"), [1.0, 0.0, 2.0, 1.0]);
    assert_eq!(input("'data/in.npy'"), [4.0, 3.0, 2.0, 1.0]);
    assert!(
        input("'random', min = -3, max = -2")
            .iter()
            .all(|value| (-3.0..-2.0).contains(value))
    );
    assert_ne!(input("'random', seed = 1"), input("'random', seed = 2"));
}

#[test]
fn calls_share_buffers_and_a_check_holds_them_against_one_call() {
    let checked = |factor: u32| {
        let text = SCALE.replace("[axes]", "cache = 'warm'\n[axes]")
            + &format!(
                r#"[variants.twice]
                setup = {{ args = [{{ name = "half", type = "f32", length = "n" }}, "in", "factor", "n"] }}
                calls = [{{ args = ["half", "half", "factor", "n"] }}, {{ args = ["out", "half", "factor", "n"] }}]
                [variants.once]
                args = ["out", "in", {{ name = "factor", type = "f32", value = 8 }}, "n"]
                [check]
                kernel = "scale"
                args = ["out", "in", {{ name = "factor", type = "f32", value = {factor} }}, "n"]"#
            );
        let prepared = Folder::new()
            .with("b.toml", text)
            .prepare("b.toml", &format!("{H100} n=4"));
        assert_eq!(
            axes(&prepared),
            [r#"n=4 variant="twice""#, r#"n=4 variant="once""#]
        );
        assert_eq!(
            (
                first_launch(&prepared).timed.len(),
                first_launch(&prepared).cache
            ),
            (2, Cache::Warm)
        );
        emulate(&prepared)
            .into_iter()
            .map(|outcome| outcome.map(|ok| ok.checked).map_err(|reason| reason.code))
            .collect::<Vec<_>>()
    };
    assert_eq!(checked(8), [Ok(true), Ok(true)]);
    assert_eq!(
        checked(7),
        [Err(ReasonCode::WrongOutput), Err(ReasonCode::WrongOutput)]
    );
}

#[test]
fn an_expected_file_is_held_to_its_tolerance() {
    let outcome = |tolerance: &str| {
        let folder = Folder::new().with(
            "scale.toml",
            format!("{SCALE}[check]\nexpected = {{ out = 'out.npy' }}\n{tolerance}"),
        );
        emulate(
            &folder
                .with("out.npy", npy(&[0.0, 2.0, 4.25, 6.0]))
                .prepare("scale.toml", &format!("{H100} n=4")),
        )
        .remove(0)
    };
    assert_eq!(
        outcome("").unwrap_err().text,
        "wrong output in 1 of 4 elements: out[2] is 4.0, expected 4.25"
    );
    assert!(
        outcome("absolute = 0.25").unwrap().checked && outcome("relative = 0.06").unwrap().checked
    );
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
    let [thing, nothing] = &launch.timed[0].arguments[..] else {
        panic!()
    };
    assert_eq!(
        thing.bytes,
        [
            &[255, 0, 0, 0, 0, 0, 0, 0][..],
            &[0; 8],
            &[1, 0, 2, 0, 3, 0, 0, 0],
            &[7, 0, 0, 0, 0, 0, 0, 0]
        ]
        .concat()
    );
    assert_eq!(
        (
            &thing.pointers[..],
            &nothing.pointers[..],
            &nothing.bytes[..]
        ),
        (
            &[Pointer {
                at_byte: 8,
                buffer: 0
            }][..],
            &[][..],
            &[0; 8][..]
        )
    );
    assert_eq!(
        (&launch.buffers[0].fill, &launch.refilled[..]),
        (&Fill::Constant(0x3c00), &[0][..])
    );
    assert_eq!(
        (launch.buffers[1].is_symbol, launch.buffers[1].length),
        (true, 2)
    );
    assert_eq!(
        (launch.timing.limit.as_secs(), launch.timing.precision),
        (90, 0.02)
    );
}

#[test]
fn ptx_for_a_newer_gpu_is_skipped_there_but_not_on_profiles() {
    let prepared = Folder::new()
        .with("scale.ptx", SCALE_PTX.replace("sm_52", "sm_90"))
        .prepare("scale.toml", "emulated:a100 gpu:a100 n=4");
    let reasons: Vec<_> = cells(&prepared)
        .into_iter()
        .map(|cell| cell.launch.err().map(|reason| reason.text))
        .collect();
    assert_eq!(
        reasons,
        [
            None,
            Some("the module is for sm_90, and this GPU is sm_80".into())
        ]
    );
}
