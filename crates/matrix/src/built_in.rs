//! The built-in benchmarks: ordinary benchmark files, their sources and their PTX, carried in the binary.

use crate::document::is_same_key;

/// No real path starts like this.
const FOLDER: &str = "<built-in>/";

macro_rules! built_ins {
    ($($name:literal),* $(,)?) => {
        pub const NAMES: &[&str] = &[$($name),*];

        const FILES: &[(&str, &str)] = &[$(
            (concat!($name, ".toml"), include_str!(concat!("../benchmarks/", $name, ".toml"))),
            (concat!($name, ".cu"), include_str!(concat!("../benchmarks/", $name, ".cu"))),
            (concat!($name, ".ptx"), include_str!(concat!("../benchmarks/", $name, ".ptx"))),
        )*];
    };
}

built_ins![
    "pitch",
    "bank-conflicts",
    "shuffle",
    "uniform-work",
    "gather",
    "stream",
    "latency"
];

/// The path of the benchmark file of the built-in `name`.
pub fn path(name: &str) -> Option<String> {
    NAMES
        .iter()
        .find(|known| is_same_key(known, name.trim()))
        .map(|name| format!("{FOLDER}{name}.toml"))
}

/// The text of the built-in file at `path`.
pub fn file(path: &str) -> Option<&'static str> {
    let name = path.strip_prefix(FOLDER)?;
    FILES
        .iter()
        .find(|(known, _)| *known == name)
        .map(|&(_, text)| text)
}
