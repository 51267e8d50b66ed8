//! A launch that is a program of the user's, which does its own timing.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::BlobId;

/// The most rows that one run of a program may put out.
pub const MAX_ROWS: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub source: Source,
    /// The build's commands. Each is a list of words that is not empty.
    pub build: Vec<Vec<String>>,
    pub build_limit: Duration,
    pub command: Vec<String>,
    /// The environment variables of the command. The build does not get them.
    pub variables: BTreeMap<String, String>,
    /// The path of the file with the results, from the working folder. Without one, the results are
    /// read from standard output.
    pub output: Option<String>,
    /// The command is captured, and its rows are the times of the kernels that match these patterns. If there
    /// are no patterns, all kernels match.
    pub captured_kernels: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Nothing,
    /// A folder as a gzipped tar file.
    Archive(BlobId),
    Git {
        url: String,
        commit: String,
    },
}

/// Whether the text is a whole commit hash, in SHA-1 or SHA-256.
pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
