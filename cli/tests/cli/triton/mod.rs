//! Triton kernels, from a Python file to a result. The ignored tests need a `python3` that has Triton and lacks PyTorch.

mod arguments;
mod decorators;
mod files;
mod mistakes;
mod revisions;

use serde_json::Value;

use crate::harness::*;

const RUN: &str = "run k.toml --target emulated:h100";
const IMPORTS: &str = "import triton\nimport triton.language as tl\n";
/// It writes the values of a tuple, which is how the tests state what they expect.
const REFERENCE: &str = "
@triton.jit
def reference(out, VALUES: tl.constexpr):
    for i in tl.static_range(len(VALUES)):
        tl.store(out + i, VALUES[i])
";

/// `k.py` has two lines of imports before `python`. `k.toml` launches one program of `k`, and then has `lines`.
fn home_with(python: &str, lines: &str) -> Home {
    let head = "name = 'k'\nsource = 'k.py'\nkernel = 'k'\ngrid = 1\n";
    Home::new()
        .with("k.py", &[IMPORTS, python].concat())
        .with("k.toml", &[head, lines].concat())
        .with("reference.py", &[IMPORTS, REFERENCE].concat())
}

/// The lines of a benchmark whose first argument, `out`, must end up holding `values`.
fn expecting(values: &[&str], other_arguments: &str, other_keys: &str) -> String {
    let length = values.len();
    let values = values.join(", ");
    format!(
        "args = [{{ name = 'out', type = 'f64', length = {length} }}, {other_arguments}]
         check = {{ source = 'reference.py', kernel = 'reference', args = ['out'], constexprs = {{ VALUES = [{values}] }} }}
         {other_keys}"
    )
}

#[track_caller]
fn assert_checked(run: &Value) {
    for result in results(run) {
        assert_eq!(result["status"], "ok", "{result}");
        assert_eq!(result["checked"], true, "{result}");
    }
}

fn kernel_hashes(run: &Value) -> Vec<String> {
    let hash = |result: &Value| string(&result["environment"]["kernel_hash"]).to_owned();
    results(run).iter().map(hash).collect()
}
