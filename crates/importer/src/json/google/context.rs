//! Reads Google Benchmark's `context`, which holds what all results of the file share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::value::RawValue;
use warpfleet_model::HOST_PREFIX;

use crate::collector::Collector;
use crate::json::source::{Source, parse_part};
use crate::{Error, Options, limits, time};

/// These are the keys under which people pass a commit to `--benchmark_context`.
const COMMIT_KEYS: [&str; 4] = ["commit", "git_commit", "git_sha", "git_hash"];

pub(super) struct Context {
    pub time: Option<Timestamp>,
    pub target: Option<String>,
    pub commit: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Context {
    pub fn read<'a>(
        source: Source<'a>,
        raw: Option<&'a RawValue>,
        options: &Options,
        collector: &mut Collector,
    ) -> Result<Self, Error> {
        let mut time = options.time;
        let mut labels = BTreeMap::new();
        for (key, value) in read_entries(source, raw)? {
            let text: Option<String> = parse_part(value).ok();

            let is_empty = matches!(value.get(), "null" | "\"\"");
            if key == "date" && !is_empty && !collector.is_for_program() {
                // A date that is no string may be a Unix time.
                let date = text.as_deref().unwrap_or(value.get());
                let parsed = time::read(date, options.date_order, options, &mut collector.notes);
                time = Some(parsed.map_err(|problem| source.error(value, problem))?);
            } else if let Some(text) = text
                && !text.trim().is_empty()
            {
                labels.insert(label_name(&key), text.trim().to_owned());
            }
        }

        // The file cannot say which GPU did the work, so `--target` comes before the file's host.
        let host = labels
            .get("host")
            .map(|host| format!("{HOST_PREFIX}{host}"));
        let own_commit = COMMIT_KEYS.iter().find_map(|&key| labels.remove(key));
        Ok(Self {
            time,
            target: options.target.clone().or(host),
            commit: own_commit.or(options.commit.clone()),
            labels,
        })
    }
}

fn read_entries<'a>(
    source: Source<'a>,
    raw: Option<&'a RawValue>,
) -> Result<BTreeMap<String, &'a RawValue>, Error> {
    let Some(raw) = raw else {
        return Ok(BTreeMap::new());
    };
    limits::check_count(
        "bytes in the context",
        raw.get().len(),
        limits::MAX_ROW_BYTES,
    )
    .map_err(|problem| source.error(raw, problem))?;
    source.parse(raw, || "context".into())
}

fn label_name(key: &str) -> String {
    match key {
        "host_name" => "host".into(),
        _ => key.to_lowercase(),
    }
}
