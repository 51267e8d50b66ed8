//! Each fault is reported with its file, its line, its cause and the likely fix.

use crate::*;

#[track_caller]
fn assert_says(error: &str, start: &str, part: &str) {
    assert!(
        error.starts_with(start) && error.contains(part),
        "expected `{start}` and `{part}` in: {error}"
    );
}

#[test]
fn in_a_benchmark_file() {
    for (from, to, line, expected) in [
        (
            "kernel =",
            "kernal =",
            3,
            "unknown key `kernal`; did you mean `kernel`?",
        ),
        ("kernel = \"scale\"\n", "", 1, "the key `kernel` is missing"),
        (
            "kernel = \"scale\"",
            "kernel = \"scael\"",
            3,
            "unknown kernel `scael`; did you mean `scale`?",
        ),
        (
            "scale.ptx",
            "scale2.ptx",
            2,
            "there is no file scale2.ptx; did you mean `scale.ptx`?",
        ),
        (
            "scale.ptx",
            "scale.txt",
            2,
            "a source is a .cu, .ptx or .cubin file",
        ),
        ("block = [32]", "block = [32", 6, "not valid TOML"),
        ("block = [32]", "block = [1, 2, 3, 4]", 5, "one to three"),
        ("block = [32]", "block = [0]", 5, "must be from 1 to"),
        (
            "block = [32]",
            "block = [32]\ncluster = [3]",
            6,
            "1 blocks do not divide into clusters of 3",
        ),
        (
            "block = [32]",
            "block = [32]\ndefines = { A = 1 }",
            6,
            "no meaning without a .cu source",
        ),
        (
            "block = [32]",
            "block = [32]\nprecision = 0.5",
            6,
            "such as \"0.5%\"",
        ),
        (
            "block = [32]",
            "block = [32]\nshow = ['gbps']",
            6,
            "did you mean `gb_per_s`?",
        ),
        (
            "block = [32]",
            "block = [32]\nconstants = [{ name = 'weight', type = 'f32', value = 1 }]",
            6,
            "did you mean `weights`?",
        ),
        (
            "block = [32]",
            "block = [32]\nconstants = [{ name = 'weights', type = 'f64', value = [1, 2] }]",
            6,
            "holds 8 bytes, not 16",
        ),
        (
            "ceil_div(n, 32)",
            "64 / (n - 40) + 5",
            4,
            "division by zero in `64 / (n - 40) + 5`\n  in the cell scale n=40 on emulated:",
        ),
        ("ceil_div(n, 32)", "n << 62", 4, "overflow"),
        ("ceil_div(n, 32)", "n << 32", 4, "overflow: a grid's side"),
        (
            "ceil_div(n, 32)",
            "N",
            4,
            "unknown axis or name `N`; did you mean `n`?",
        ),
        ("\"index\"", "\"randon\"", 8, "did you mean `random`?"),
        (
            "\"index\"",
            "\"1 / (i - 1)\"",
            8,
            "division by zero in `1 / (i - 1)` at i = 1",
        ),
        ("\"index\"", "\"index\", min = 0", 8, "`min` has no meaning"),
        (
            "\"index\"",
            "\"random\", min = 2",
            8,
            "no value lies between",
        ),
        (
            "\"index\"",
            "\"three.npy\"",
            8,
            "holds 3 elements, but the buffer's length is 4",
        ),
        (
            "value = 2",
            "value = 2, length = 2",
            9,
            "a scalar has `value`, a buffer `length`",
        ),
        (
            "\"f32\", value = 2",
            "\"f31\", value = 2",
            9,
            "did you mean `f32`?",
        ),
        (
            "\"f32\", value = 2",
            "\"i32\", value = 2",
            9,
            "`factor` is i32, but parameter 3 of `scale` is f32",
        ),
        (
            "\"f32\", value = 2",
            "\"f32\", length = 2",
            9,
            "`factor` is a pointer of 8 bytes, but parameter 3",
        ),
        ("value = 2", "value = 1e39", 9, "does not fit in f32"),
        (
            "value = \"n\"",
            "value = \"n << 30\"",
            10,
            "overflow: 4294967296 does not fit in i32",
        ),
        (
            "value = \"n\"",
            "value = \"n / 8.0\"",
            10,
            "0.5 is not a whole number",
        ),
        (
            "  { name = \"factor\", type = \"f32\", value = 2 },\n",
            "",
            6,
            "has 4 parameters",
        ),
        (
            "name = \"in\"",
            "name = \"out\"",
            8,
            "`out` is described twice",
        ),
        ("[4, 40]", "[]", 14, "the axis `n` is empty"),
        (
            "[4, 40]",
            "{ from = 9, to = 1 }",
            14,
            "the axis `n` is empty",
        ),
        (
            "[4, 40]",
            "{ from = 1, to = 'sm_count' }",
            14,
            "cannot read the device",
        ),
        (
            "[4, 40]",
            "{ from = 1, to = 1e18 }",
            14,
            "1000000 cells at most",
        ),
        (
            "[4, 40]",
            "[4]\nsm_count = [1]",
            15,
            "already has a meaning",
        ),
        (
            "[4, 40]",
            "[4]\n'a,b' = [[1, 2], [3]]",
            15,
            "needs 2 values",
        ),
        (
            "[4, 40]",
            "[4]\n[check]\nrelative = 0.1",
            15,
            "needs a reference `kernel`",
        ),
        (
            "[4, 40]",
            "[4]\n[check]\nkernel = 'scale'\noutputs = ['output']",
            17,
            "did you mean `out`?",
        ),
    ] {
        assert!(SCALE.contains(from), "{from}");
        let folder = Folder::new()
            .with("b.toml", SCALE.replace(from, to))
            .with("three.npy", npy(&[0.0; 3]));
        assert_says(
            &folder.error("b.toml", ""),
            &format!("b.toml:{line}: "),
            expected,
        );
    }
}

#[test]
fn in_a_matrix() {
    for (head, entry, line, expected) in [
        (
            "target = ['gpu:*']",
            "use = 'pitch'",
            1,
            "did you mean `targets`?",
        ),
        (
            "targets = ['emulated:a1000']",
            "use = 'pitch'",
            1,
            "did you mean `emulated:a100`?\n  known: emulated:geforce-8800-gtx, ",
        ),
        (
            "targets = ['h100']",
            "use = 'pitch'",
            1,
            "did you mean `emulated:h100`?",
        ),
        (
            "targets = ['gpu:a100', 'gpu:b*']",
            "use = 'pitch'",
            1,
            "unknown target `gpu:b*`",
        ),
        ("targets = []", "use = 'pitch'", 1, "`targets` is empty"),
        (
            "",
            "use = 'bank-conflict'",
            3,
            "did you mean `bank-conflicts`?",
        ),
        (
            "",
            "use = 'pitch'\naxes = { block = [1] }",
            4,
            "unknown axis `block`; did you mean `blocks`?",
        ),
        (
            "",
            "use = 'pitch'\naxes = { blocks = [] }",
            4,
            "the axis `blocks` is empty",
        ),
        (
            "",
            "use = 'pitch'\naxes = { direction = ['colums'] }",
            4,
            "unknown direction `colums`; did you mean `columns`?",
        ),
        (
            "",
            "use = 'pitch'\naxes = { pitch = [1000] }",
            3,
            "requires that the pitch is at least the number of columns",
        ),
        (
            "",
            "use = 'pitch'\nwhere = 'blocks > 1000'",
            4,
            "leaves no cell",
        ),
        (
            "",
            "use = 'pitch'\nwhere = 'direction'",
            4,
            "'rows' is text, not a number",
        ),
        ("", "use = 'm.toml'", 1, "this is a matrix"),
        (
            "",
            "use = 'scale.toml'\n[[benchmark]]\nuse = 'twin.toml'",
            5,
            "are both called `scale`",
        ),
        (
            "",
            "use = 'pitch'\naxes = { rows = { from = 1, to = 999999 }, columns = { from = 1, to = 999999 } }",
            3,
            "the limit is 1000000",
        ),
    ] {
        let folder = Folder::new()
            .with("m.toml", format!("{head}\n[[benchmark]]\n{entry}"))
            .with("twin.toml", SCALE);
        assert_says(
            &folder.error("m.toml", ""),
            &format!("m.toml:{line}: "),
            expected,
        );
    }
}

#[test]
fn on_the_command_line() {
    let folder = Folder::new();
    assert_says(
        &folder.error("pich", ""),
        "unknown benchmark `pich`",
        "did you mean `pitch`?",
    );
    assert_says(
        &folder.error("pitch", "row=1"),
        "--axis: ",
        "did you mean `rows`?",
    );
    assert_says(&folder.error("pitch", "rows="), "--axis: ", "is empty");
    assert_says(
        &folder.error("pitch", "rows=1 rows=2"),
        "--axis: ",
        "given twice",
    );
    assert_says(
        &folder.error("pitch", "emulated:v100"),
        "--target: ",
        "did you mean `emulated:tesla-v100`?",
    );
    assert_says(
        &folder.error("scale.ptx", ""),
        "scale.ptx: ",
        "`warpfleet init`",
    );
}

#[test]
fn in_other_files() {
    let error =
        |name: &str, contents: &[u8]| Folder::new().with(name, contents).error("scale.toml", "");
    assert_says(
        &error(
            "scale.ptx",
            SCALE_PTX.replace("mul.f32", "mull.f32").as_bytes(),
        ),
        "scale.ptx:27: ",
        "`mul`",
    );
    assert_says(
        &error("scale.ptx", &SCALE_PTX.as_bytes()[..400]),
        "scale.ptx:",
        "",
    );
    assert_says(
        &error("scale.toml", b"name = 'a'\n# caf\xe9\n"),
        "scale.toml:2: ",
        "save the file as UTF-8",
    );
    assert_says(
        &error("scale.toml", &vec![b'#'; 2 << 20]),
        "scale.toml is larger",
        "1 MiB",
    );
    assert_says(
        &error(
            "scale.toml",
            format!("name = {}", "[".repeat(100_000)).as_bytes(),
        ),
        "scale.toml:1: ",
        "not valid TOML",
    );
    assert_says(
        &error("scale.toml", b""),
        "scale.toml:1: ",
        "the file is empty",
    );
    let folder = Folder::new()
        .with("b.toml", SCALE.replace("scale.ptx", "k.cubin"))
        .with("k.cubin", SCALE_PTX);
    assert_says(
        &folder.error("b.toml", ""),
        "b.toml:2: ",
        "it is not a cubin",
    );
}
