//! Mistakes in a Triton kernel or in its benchmark file, each of which is named at its line.

use super::*;

const CHECK: &str = "check k.toml --target emulated:h100";
const OUT: &str = "args = [{ name = 'out', type = 'f32', length = 64 }]\n";
const FILL: &str = "@triton.jit
def k(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0)
";

#[track_caller]
fn assert_refused(python: &str, lines: &str, words: &str) {
    home_with(python, &[OUT, lines].concat())
        .run(CHECK)
        .expect(2, words);
}

#[test]
fn keys_that_do_not_apply_are_refused_without_python() {
    let cases = [
        (
            "block = 128",
            "k.toml:6: `block` has no meaning for a Triton kernel; `num_warps` gives",
        ),
        (
            "shared_bytes = 4",
            "`shared_bytes` has no meaning for a Triton kernel",
        ),
        (
            "defines = { A = 1 }",
            "`defines` has no meaning for a Triton kernel",
        ),
        ("num_warps = 3", "`num_warps` must be a power of 2, not 3"),
        (
            "num_stages = 2\nconstexprs = { num_stages = 3 }",
            "`num_stages` is in `constexprs` too",
        ),
        (
            "constexprs = { MODE = 'relu' }",
            "for a string write \"'relu'\"",
        ),
    ];
    for (lines, words) in cases {
        assert_refused(FILL, lines, words);
    }
}

#[test]
fn a_missing_python_comes_with_advice() {
    let home = home_with(FILL, OUT);
    let without_python = |arguments| {
        run_to_end(
            home.command(arguments)
                .env("WARPFLEET_PYTHON", "/no/python"),
        )
    };

    without_python(CHECK).expect(2, "cannot start /no/python");
    assert_says(
        without_python("doctor --format json").stdout,
        "`pip install triton` needs no GPU",
    );
}

#[test]
#[ignore = "needs Triton"]
fn a_call_that_does_not_fit_its_kernel_is_refused() {
    assert_refused(
        FILL,
        "",
        "k.toml:3: `constexprs` lacks BLOCK, which `k` needs",
    );
    assert_refused(
        FILL,
        "constexprs = { block = 64 }",
        "`k` has no constexpr `block`; did you mean `BLOCK`?",
    );
    assert_refused(
        &FILL.replace("out, ", "out, n, "),
        "constexprs = { BLOCK = 64 }",
        "`k` has 2 parameters (out, n), but `args` gives 1",
    );
    assert_refused(
        &FILL.replace("def k", "def fill"),
        "",
        "k.py has no kernel `k`; there are: fill",
    );
}

#[test]
#[ignore = "needs Triton"]
fn an_error_in_python_names_its_line() {
    let lines = "constexprs = { BLOCK = 'block' }\naxes = { block = [32, 48] }";
    assert_refused(
        FILL,
        lines,
        "k.py:5: arange's range must be a power of 2\n  in the cell k block=48",
    );
    assert_refused(&FILL.replace("0)\n", "0\n"), lines, "k.py:5: SyntaxError");

    let calls_missing = format!(
        "from missing import zero\n{}",
        FILL.replace("0)\n", "zero())\n")
    );
    assert_refused(
        &calls_missing,
        lines,
        "k.py:3: ModuleNotFoundError: No module named 'missing'",
    );

    let helper =
        format!("{IMPORTS}\n@triton.jit\ndef zero():\n    return tl.zeroes([1], tl.int32)\n");
    home_with(&calls_missing, &[OUT, lines].concat())
        .with("missing.py", &helper)
        .run(CHECK)
        .expect(2, "missing.py:6: ");
}
