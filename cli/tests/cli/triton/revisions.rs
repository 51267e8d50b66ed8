//! Triton kernels across edits and commits.

use super::*;

const COPY: &str = "from library.strides import STRIDE

@triton.jit
def k(out, x):
    index = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + index, tl.load(x + index * STRIDE))
";
const BUFFERS: &str = "args = [
    { name = 'out', type = 'f32', length = '1 << 18' },
    { name = 'x', type = 'f32', length = '1 << 23', fill = 0 },
]";

fn write_stride(home: &Home, stride: u32) {
    home.write(
        "src/library/strides.py",
        &format!("{IMPORTS}STRIDE = tl.constexpr({stride})\n"),
    );
}

/// The kernel imports from a folder of the checkout that only `PYTHONPATH` names, as after `pip install -e`.
fn committed_home() -> Home {
    let home = home_with(COPY, BUFFERS);
    home.write(
        "k.toml",
        &home.read("k.toml").replace("grid = 1", "grid = 1024"),
    );
    write_stride(&home, 1);
    home.commit();
    home
}

fn run(home: &Home, arguments: &str) -> Ended {
    let inherited = std::env::var("PYTHONPATH").unwrap_or_default();
    let path = format!("{}:{inherited}", home.path("src").display());
    run_to_end(home.command(arguments).env("PYTHONPATH", path))
}

#[test]
#[ignore = "needs Triton"]
fn a_comment_changes_the_source_but_not_the_kernel() {
    let home = committed_home();
    let run_as_json = || run(&home, &format!("{RUN} --format json")).json();
    let before = run_as_json();

    home.write(
        "k.py",
        &format!("# A comment moves every line.\n{}", home.read("k.py")),
    );
    let after = run_as_json();

    assert_eq!(kernel_hashes(&before), kernel_hashes(&after));
    let source_hash = |run: &Value| results(run)[0]["environment"]["source_hash"].clone();
    assert_ne!(source_hash(&before), source_hash(&after));
}

#[test]
#[ignore = "needs Triton"]
fn a_change_in_an_imported_file_is_uncommitted_and_fails_the_gate() {
    let home = committed_home();
    let is_dirty = || run(&home, &format!("{RUN} --format json")).json()["dirty"].clone();
    let gate = "compare k.toml --against HEAD --target emulated:h100";
    assert_eq!(is_dirty(), false);
    run(&home, gate).success();

    write_stride(&home, 32);

    assert_eq!(is_dirty(), true);
    run(&home, gate).expect(3, "1 of 1 cell got slower");
}

#[test]
#[ignore = "needs Triton"]
fn the_dashboard_shows_the_python_files() {
    let home = committed_home();
    write_stride(&home, 32);
    run(&home, RUN).success();

    let page = Site::of_file(&home).page("/runs/1/cells/0");

    assert_says(&page, "k.py:8");
    assert_says(&page, "tl.load(x + index * STRIDE)");
}
