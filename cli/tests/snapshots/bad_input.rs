//! The messages for faulty files and options.

use crate::harness::session::Session;

/// The lines of a sound benchmark file.
const BENCHMARK: [&str; 7] = [
    "name = 'b'",
    "source = 'walk.ptx'",
    "kernel = 'walk'",
    "grid = ['n']",
    "block = [32]",
    "args = [{ name = 'out', type = 'u32', length = 1024 }]",
    "axes = { n = [1, 2] }",
];

/// Each of these replaces the benchmark's line with the same key, or else is added at its end.
const FAULTY_LINES: &[&str] = &[
    "name = 7",
    "name = ''",
    "name = 'unclosed",
    "gird = [1]",
    "source = 'wolk.ptx'",
    "source = 'walk.toml'",
    "source = '{m}.ptx'",
    "kernel = 'wolk'",
    "grid = []",
    "grid = [1, 2, 3, 4]",
    "grid = [0]",
    "grid = [1.5]",
    "grid = { x = 1 }",
    "grid = ['n +']",
    "grid = ['sm_cuont']",
    "grid = ['8 / (n - 1)']",
    "grid = ['2 ^ n']",
    "grid = ['ceil_div(n)']",
    "grid = ['1 << 70']",
    "args = []",
    "args = ['out']",
    "args = [{ name = 'out', type = 'u33', length = 1 }]",
    "args = [{ name = 'out', type = 'u32', lenght = 1 }]",
    "args = [{ name = 'out', type = 'u32' }]",
    "args = [{ name = 'out', type = 'f32', value = 1 }]",
    "args = [{ name = 'out', type = 'u8', length = 1, fill = 300 }]",
    "args = [{ name = 'out', type = 'u32', length = 1, fill = 'randon' }]",
    "args = [{ name = 'out', type = 'f32', length = 1, fill = 'random', min = 2, max = 1 }]",
    "args = [{ name = 'out', type = 'u32', fill = 'absent.npy' }]",
    "axes = { n = [] }",
    "axes = { n = ['text'] }",
    "axes = { n = [[1]] }",
    "axes = { n = { from = 1, to = 8, step = 0 } }",
    "axes = { n = { from = 1, too = 8 } }",
    "axes = { n = { from = 1, to = 2000000 } }",
    "axes = { 'n,m' = [[1, 2], [3]] }",
    "axes = { n = [1], sm_count = [1] }",
    "let = { a = 'b', b = 1 }",
    "where = 'n > 5'",
    "require = { 'n is even' = 'n % 2 == 0' }",
    "cache = 'hot'",
    "cooperative = 'yes'",
    "precision = 'fine'",
    "budget = '1 fortnight'",
    "threshold = '-1%'",
    "show = ['tyme']",
    "tuning = ['m']",
    "slowdown_across = ['m']",
    "earlier_axes = { m = 1 }",
    "check = { outputs = ['in'], kernel = 'walk' }",
    "variants = { a = { name = 'x' } }",
    "output = 'results.json'",
];

const FAULTY_FILES: &[&str] = &[
    "",
    "name = 'b'\nsource = 'walk.ptx'",
    "name = 'b'\nname = 'c'",
    "[[benchmark]]",
    "[[benchmark]]\nuse = 'pich'",
    "[[benchmark]]\nuse = 'bad.toml'",
    "[[benchmark]]\nuse = 'walk.toml'\naxes = { block = [1] }",
    "target = ['gpu:*']\n[[benchmark]]\nuse = 'walk.toml'",
    "each_device = 1\n[[benchmark]]\nuse = 'walk.toml'",
    "name = 'p'\ncommand = './bench --json'",
    "name = 'p'\nbuild = ['make']",
    "name = 'p'\ncommand = ['sh', '-c', './bench {n}']\naxes = { n = [1] }",
    "name = 'p'\ncommand = ['./bench']\ngrid = [1]",
    "name = 'p'\ncommand = ['./bench']\nenv = { CUDA_VISIBLE_DEVICES = 1 }",
    "name = 'p'\ncommand = ['./bench']\nrevision = 'main'",
];

/// None of these may need a coordinator, or it would call whatever listens at the default address.
const FAULTY_COMMANDS: &[&str] = &[
    "rnu",
    "run",
    "run wolk.toml",
    "run walk.toml --target emulated:a101",
    "run walk.toml --target emulated:a100 --axis blocks",
    "run walk.toml --target emulated:a100 --axis block=1",
    "run walk.toml --target emulated:a100 --axis blocks=many",
    "run walk.toml --target emulated:a100 --label who",
    "run walk.toml --target emulated:a100 --show tyme",
    "run walk.toml --priority urgent",
    "run walk.toml --deadline soon",
    "run walk.toml --profile walk.toml",
    "run suite.toml",
    "explain suite.toml",
    "results 9",
    "results one",
    "results 0",
    "results --format xml",
    "status 9",
    "cancel 9",
    "report 9",
    "report --output walk.toml",
    "compare 1",
    "compare 1 9",
    "compare 1 1 --threshold much",
    "compare 1 --between blocks=200",
    "compare 1 --between blocks=200,7",
    "compare 1 --between block=200,400",
    "compare walk.toml --against HEAD",
    "history --axis blocks",
    "alerts show 9",
    "alerts accept 9",
    "bisect 9",
    "schedule pause nightly",
    "token create ci --role boss",
    "token create ci --role agent --allow-programs",
    "token revoke nobody",
    "runs --db walk.toml",
    "restore walk.toml",
    "coordinator --listen nowhere",
    "init wolk.ptx",
];

#[test]
fn faulty_benchmark_files() {
    let session = Session::new();
    for faulty_line in FAULTY_LINES {
        session.write("bad.toml", &benchmark_with(faulty_line));
        session.record(&format!("# With {faulty_line}"), "");
        session.run("check bad.toml --target emulated:a100");
    }
    session.check("bad_benchmarks");
}

#[test]
fn faulty_matrices_programs_and_kernels() {
    let session = Session::new();
    for text in FAULTY_FILES {
        session.write("bad.toml", &format!("{text}\n"));
        session.show("bad.toml");
        session.run("check bad.toml --target emulated:a100");
    }

    let kernel = session.read("walk.ptx");
    for instruction in ["ret", "frobnicate.u32 %r1;", "mov.u32 %r99, 1;"] {
        session.write("walk.ptx", &kernel.replace("ret;", instruction));
        session.record(&format!("# With a kernel that ends in {instruction}"), "");
        session.run("run walk.toml --target emulated:a100");
    }
    session.check("bad_files");
}

#[test]
fn faulty_options() {
    let session = Session::new();
    session.prepare("run walk.toml --target emulated:a100");
    for command in FAULTY_COMMANDS {
        session.run(command);
    }
    session.check_with_filters("bad_options", &[("fatal: .*", "[MESSAGE OF GIT]")]);
}

fn benchmark_with(faulty_line: &str) -> String {
    let (key, _) = faulty_line.split_once('=').unwrap();
    let mut lines = BENCHMARK.to_vec();
    match lines.iter().position(|line| line.starts_with(key)) {
        Some(index) => lines[index] = faulty_line,
        None => lines.push(faulty_line),
    }
    lines.join("\n")
}
