//! Python files as people keep them: with benchmarks at the top level, with PyTorch, and with imports.

use super::*;

const STORE_VALUE: &str = "
@triton.jit
def k(out):
    tl.store(out, VALUE)
";

#[test]
#[ignore = "needs Triton"]
fn only_what_the_kernel_needs_is_run() {
    let python = format!(
        "import torch, matplotlib.pyplot as plt
DEVICE = triton.runtime.driver.active.get_active_torch_device()
VALUE = tl.constexpr(1)
def set_up(device: torch.device):
    global VALUE
    VALUE = tl.constexpr(torch.cuda.get_device_capability(device)[0] + VALUE.value)
set_up(DEVICE)
{STORE_VALUE}
def benchmark():
    open('ran', 'w')
out = torch.empty(1, device=DEVICE)
k[(1,)](out)
times = benchmark()
for size in [1, 2]:
    benchmark()
plt.plot(times)
if __name__ == '__main__':
    VALUE = tl.constexpr(-1)
"
    );
    let home = home_with(&python, &expecting(&["'1 + sm_version / 10'"], "", ""));

    assert_checked(&home.json(&format!("{RUN} --target emulated:a100")));
    assert!(!home.path("ran").exists());
}

const SETTINGS: &str = "import triton.language as tl
VALUE = tl.constexpr(1)
RESULTS = []
class Box:
    value = 1
    def put(self, value):
        self.value = value
box = Box()
def put(value):
    global VALUE
    VALUE = tl.constexpr(value)
def benchmark():
    RESULTS.append(open('ran', 'w'))
";

fn home_with_settings(statements: &str, stored: &str) -> Home {
    let kernel = STORE_VALUE.replace("VALUE", stored);
    let python = format!("import cfg, torch\n{statements}\n{kernel}");
    home_with(&python, &expecting(&["7"], "", "")).with("cfg.py", SETTINGS)
}

#[test]
#[ignore = "needs Triton"]
fn a_call_that_changes_what_the_kernel_reads_is_run() {
    for (statements, stored) in [
        ("cfg.put(3)\ncfg.put(7)", "cfg.VALUE"),
        ("from cfg import put\nput(7)", "cfg.VALUE"),
        ("from cfg import *\nput(7)", "cfg.VALUE"),
        ("def set_up():\n    cfg.put(7)\nset_up()", "cfg.VALUE"),
        ("cfg.put(7)\nfrom cfg import VALUE\ncfg.put(3)", "VALUE"),
        ("cfg.box.put(7)\nV = tl.constexpr(cfg.box.value)", "V"),
        (
            "b = cfg.Box()\ndef adjust(it):\n    it.value = 7\nadjust(b)\nV = tl.constexpr(b.value)",
            "V",
        ),
        ("b = cfg.Box()\nb.put(7)\nV = tl.constexpr(b.value)", "V"),
    ] {
        assert_checked(&home_with_settings(statements, stored).json(RUN));
    }
}

#[test]
#[ignore = "needs Triton"]
fn a_call_that_changes_nothing_that_the_kernel_reads_is_left_out() {
    let statements = "
@triton.testing.perf_report([])
def benchmark():
    open('ran', 'w')
if torch.cuda.is_available():
    torch.manual_seed(0)
    cfg.put(7)
    benchmark.run()
cfg.benchmark()
triton.testing.do_bench(cfg.benchmark)";
    let home = home_with_settings(statements, "cfg.VALUE");
    let launches = "k[(1,)](torch.empty(1))\nk.warmup(torch.empty(1), grid=(1,))\n";
    home.write("k.py", &(home.read("k.py") + launches));

    assert_checked(&home.json(RUN));
    assert!(!home.path("ran").exists());
}

#[test]
#[ignore = "needs Triton"]
fn a_needed_call_that_fails_is_an_error() {
    home_with_settings("cfg.put(torch.finfo(torch.half).bits)", "cfg.VALUE")
        .run(RUN)
        .expect(
            2,
            "k.py:4: the kernel's definition depends on `torch.finfo`",
        );
}

#[test]
#[ignore = "needs Triton"]
fn a_value_that_cannot_be_known_is_not_guessed() {
    let python = format!(
        "import torch
VALUE = tl.constexpr(1)
try:
    VALUE = tl.constexpr(torch.finfo(torch.float16).max)
except Exception:
    pass
{STORE_VALUE}"
    );

    home_with(&python, &expecting(&["1"], "", ""))
        .run(RUN)
        .expect(
            2,
            "k.py:6: the kernel's definition depends on `torch.finfo`",
        );
}

#[test]
#[ignore = "needs Triton"]
fn a_kernel_in_a_package_imports_as_python_would() {
    let kernel = "from __future__ import annotations
import os, sys
sys.path.insert(0, os.path.join(os.path.dirname(__file__), '../../vendor'))
from ..shared import *
from project.ops import sizes
from vendored import THIRD

@triton.jit
def k(out):
    tl.store(out, add(sizes.SECOND, THIRD))
";
    let shared = format!(
        "{IMPORTS}import missing_package
FIRST = tl.constexpr(100)
@triton.jit
def add(a, b):
    return FIRST + a + b
"
    );
    let home = home_with("", &expecting(&["123"], "", ""))
        .with("project/__init__.py", "import compiled_extension")
        .with("project/shared.py", &shared)
        .with("project/ops/__init__.py", "")
        .with(
            "project/ops/sizes.py",
            &format!("{IMPORTS}SECOND = tl.constexpr(20)"),
        )
        .with("project/ops/k.py", &kernel.replace('\n', "\r\n"))
        .with(
            "vendor/vendored.py",
            &format!("{IMPORTS}THIRD = tl.constexpr(3)"),
        );
    home.write(
        "k.toml",
        &home.read("k.toml").replace("'k.py'", "'project/ops/k.py'"),
    );

    assert_checked(&home.json(RUN));
}

#[test]
#[ignore = "needs Triton"]
fn the_cache_sees_a_constant_that_tritons_own_key_misses() {
    let python = format!(
        "import sizes\n{}",
        STORE_VALUE.replace("VALUE", "sizes.VALUE")
    );
    let sizes = |value: &str| format!("{IMPORTS}import os\nVALUE = tl.constexpr({value})");
    let home = home_with(&python, &expecting(&["1"], "", "")).with("sizes.py", &sizes("2"));
    home.run(RUN).expect_status(1);

    home.write("sizes.py", &sizes("int(os.environ['VALUE'])"));

    run_to_end(home.command(RUN).env("VALUE", "1")).success();
    run_to_end(home.command(RUN).env("VALUE", "2")).expect_status(1);
}

#[test]
#[ignore = "needs Triton"]
fn the_example_is_explained_at_its_own_lines() {
    let home = Home::new()
        .with(
            "layer_norm.py",
            include_str!("../../../../examples/layer_norm.py"),
        )
        .with(
            "k.toml",
            include_str!("../../../../examples/layer_norm.toml"),
        );

    let explained =
        home.succeed("explain k.toml --axis rows=512 --axis columns=4095 --axis warps=4");

    assert_says(
        &explained.stdout,
        "layer_norm.py:20, global load of `weight`",
    );
    assert_says(&explained.stdout, "scale = tl.load(weight + column");
    assert_says(
        on_one_line(&explained.stdout),
        "priced from its machine code",
    );
    // The shared memory of `tl.sum` counts at the line that calls it.
    let as_json = home.json("explain k.toml --axis rows=512 --axis columns=4096 --axis warps=4");
    assert_says(&as_json, "\"line\":16");
    assert_lacks(&as_json, "standard.py");
}
