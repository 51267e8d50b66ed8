//! Google Benchmark's context, which holds what all results of a file share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use warpfleet_model::HOST_PREFIX;

use crate::record::program_among;
use crate::{Options, Record};

/// These are the keys under which people pass a commit to `--benchmark_context`.
const COMMIT_KEYS: [&str; 4] = ["commit", "git_commit", "git_sha", "git_hash"];

pub(crate) struct Context {
    pub time: Option<Timestamp>,
    /// Goes before each benchmark's name. It is empty in Google Benchmark's own files.
    pub prefix: String,
    entries: BTreeMap<String, String>,
}

impl Context {
    pub fn new(options: &Options) -> Self {
        Self {
            time: options.time,
            prefix: String::new(),
            entries: BTreeMap::new(),
        }
    }

    pub fn set(&mut self, key: &str, text: &str) {
        let name = match key {
            "host_name" => "host".into(),
            _ => key.to_lowercase(),
        };
        if !text.trim().is_empty() {
            self.entries.insert(name, text.trim().into());
        }
    }

    pub(super) fn fill_in(&self, record: &mut Record) {
        record.time = self.time;
        record.labels = self.entries.clone();
        record.program = program_among(&self.entries).map(String::from);
        if let Some(commit) = COMMIT_KEYS
            .iter()
            .find_map(|&key| record.labels.remove(key))
        {
            record.commit = Some(commit);
        }

        // The file cannot say which GPU did the work, so `--target` comes before the file's host.
        if record.target.is_empty()
            && let Some(host) = self.entries.get("host")
        {
            record.target = format!("{HOST_PREFIX}{host}");
        }
    }
}
