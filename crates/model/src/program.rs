//! A launch that is a program of the user's, which does its own timing.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::BlobId;

/// The method of a program's cell as a whole, and of rows that name none.
pub const PROGRAM_METHOD: &str = "program";
pub const MAX_ROWS: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub source: Source,
    /// Commands, each a list of words. No list is empty.
    pub build: Vec<Vec<String>>,
    pub build_limit: Duration,
    pub command: Vec<String>,
    /// For the command alone.
    pub variables: BTreeMap<String, String>,
    /// The file with its results, from its working folder. Standard output if there is none.
    pub output: Option<String>,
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

/// In full, as SHA-1 or SHA-256.
pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
