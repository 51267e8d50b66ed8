//! What the command needs of the operating system: variables, folders, signals and the service manager.

pub mod folders;
pub mod signals;
pub mod systemd;

use std::ffi::OsString;

/// Reads an environment variable. One that is empty counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
