//! The kernels and matrices that many tests run.

use super::home::Home;

/// Arguments that give two quick cells for each target.
pub const QUICK: &str =
    "bank-conflicts --axis degree=1,32 --axis fmas=0 --axis blocks=2 --axis accesses=64";
/// Arguments that give 24 cells, which take long enough for something to happen in between.
pub const MEDIUM: &str = "pitch --axis rows=500,501 --target emulated:a100";
/// A matrix that keeps the emulator busy for minutes, so that a test can act in the middle of it.
pub const SLOW: &str = "[[benchmark]]\nuse = 'pitch'\naxes = { rows = { from = 600, to = 1600 } }";

/// A benchmark of two cells, whose kernel is `walk.ptx`.
pub const WALK: &str = include_str!("../sources/column_walk.toml");
/// A kernel that walks a column of a shared tile. The tile's padding avoids bank conflicts.
pub const PADDED: &str = include_str!("../sources/column_walk.ptx");
/// A tracked run of `walk.toml` that needs no coordinator.
pub const TRACK_WALK: &str = "run walk.toml --target emulated:a100 --track";

pub const TRANSPOSE_BENCHMARK: &str = include_str!("../../../../examples/transpose.toml");
pub const TRANSPOSE_SOURCE: &str = include_str!("../../../../examples/transpose.cu");

/// The kernel without its padding, which makes it slower.
pub fn unpadded() -> String {
    PADDED.replace("132", "128")
}

/// Changes the length of the kernel's loop, which is 64 iterations.
pub fn with_iterations(kernel: &str, iterations: u32) -> String {
    kernel.replace("%r4, 64", &format!("%r4, {iterations}"))
}

pub fn home_with_walk() -> Home {
    Home::new().with("walk.ptx", PADDED).with("walk.toml", WALK)
}

impl Home {
    /// Makes `walk.toml` slower, on profiles and on pretend GPUs alike.
    pub fn remove_padding(&self) {
        self.write("walk.ptx", &unpadded());
    }

    pub fn restore_padding(&self) {
        self.write("walk.ptx", PADDED);
    }
}
