//! Kernels under `@triton.autotune` and `@triton.heuristics`.

use super::*;

const TUNED: &str = "
CONFIGS = [triton.Config({'BLOCK': 32}, num_warps=1), triton.Config({'BLOCK': 64}, num_warps=2)]
for config in CONFIGS:
    config.kwargs['EXTRA'] = config.num_warps * 100

@triton.autotune(CONFIGS, key=['n'])
@triton.heuristics({'EVEN': lambda args: args['n'] % args['BLOCK'] == 0})
@triton.jit
def k(out, n, BLOCK: tl.constexpr, EXTRA: tl.constexpr, EVEN: tl.constexpr):
    tl.store(out, tl.extra.cuda.num_warps())
    tl.store(out + 1, EXTRA + EVEN)
";
const N: &str = "{ name = 'n', type = 'i32', value = 96 }";

#[test]
#[ignore = "needs Triton"]
fn the_constexprs_pick_a_configuration_and_heuristics_are_evaluated() {
    let keys = "constexprs = { BLOCK = 'block' }\naxes = { block = [32, 64] }";
    let values = ["'block / 32'", "'block == 32 ? 101 : 200'"];

    assert_checked(&home_with(TUNED, &expecting(&values, N, keys)).json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn no_configuration_is_guessed() {
    let home = home_with(TUNED, &expecting(&["0"], N, ""));

    home.run(RUN).expect(
        2,
        "k.toml:3: @triton.autotune would choose BLOCK (32, 64); EXTRA (100, 200); num_warps (1, 2).",
    );
}

#[test]
#[ignore = "needs Triton"]
fn values_that_match_no_configuration_run_only_without_the_autotuner() {
    let keys = "constexprs = { BLOCK = 32, EXTRA = 100 }\nnum_warps = 8";
    let home = home_with(TUNED, &expecting(&["8", "101"], N, keys));

    home.run(RUN)
        .expect(2, "the nearest has num_warps = 1, not num_warps = 8")
        .expect(2, r#"write `kernel = "k.fn"`"#);

    let opted_out = home.read("k.toml").replace("l = 'k'", "l = 'k.fn'");
    home.write("k.toml", &opted_out);
    assert_checked(&home.json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn init_marks_the_defaults_that_a_launch_may_override() {
    let python = "
@triton.jit
def k(out, BLOCK: tl.constexpr = 128):
    tl.store(out, BLOCK)
def launch(out):
    k[(1,)](out, BLOCK=4096, num_stages=2)
";
    let home = home_with(python, "");
    home.remove("k.toml");

    home.run("init k.py").expect_status(0);

    let draft = home.read("k.toml");
    assert_says(&draft, r#""BLOCK" = "it is the default, 128,"#);
    assert_says(&draft, r#""num_warps" = "it is Triton's default"#);
    assert_says(&draft, r#""num_stages" = "it is Triton's default"#);
    home.run(RUN).expect(0, "rest on guesses");
}

#[test]
#[ignore = "needs Triton"]
fn init_makes_the_configurations_tuning_axes_and_marks_its_guesses() {
    let home = home_with(TUNED, "");
    home.remove("k.toml");

    home.run("init k.py").expect(0, "with guesses: sizes, grid");
    let ran = home.run_as_json(RUN).expect(0, "rest on guesses");

    assert_says(
        home.read("k.toml"),
        r#"tuning = ["BLOCK", "EXTRA", "num_warps"]"#,
    );
    let axes = Value::from(column(&ran.json(), "axes"));
    assert_eq!(
        pick(&axes, &["BLOCK", "num_warps"]),
        serde_json::json!([[32, 1], [64, 2]])
    );
}
