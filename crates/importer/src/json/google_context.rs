//! Reads Google Benchmark's `context`: what all results of the file share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::value::RawValue;
use warpfleet_model::HOST_PREFIX;

use super::Source;
use crate::collector::Collector;
use crate::{Error, Options, limits, time};

/// The keys that people give to `--benchmark_context`.
const COMMIT_KEYS: [&str; 4] = ["commit", "git_commit", "git_sha", "git_hash"];

pub(super) struct Context {
    pub time: Option<Timestamp>,
    pub target: Option<String>,
    pub commit: Option<String>,
    pub labels: BTreeMap<String, String>,
}

pub(super) fn read<'a>(
    source: Source<'a>,
    raw: Option<&'a RawValue>,
    options: &Options,
    collector: &mut Collector,
) -> Result<Context, Error> {
    let (mut labels, mut own_time) = (BTreeMap::new(), None);
    if let Some(raw) = raw {
        limits::check_count(
            "bytes in the context",
            raw.get().len(),
            limits::MAX_ROW_BYTES,
        )
        .map_err(|problem| source.error(raw, problem))?;
        for (key, value) in source.parse::<BTreeMap<String, &RawValue>>(raw, || "context".into())? {
            let text = serde_json::from_str::<String>(value.get()).ok();
            if key == "date"
                && !collector.is_for_program()
                && value.get() != "null"
                && text.as_deref() != Some("")
            {
                let text = text.as_deref().unwrap_or(value.get());
                let time = time::read(text, options.date_order, options, &mut |note| {
                    collector.note(note)
                });
                own_time = Some(time.map_err(|problem| source.error(value, problem))?);
            } else if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
                labels.insert(
                    if key == "host_name" {
                        "host".into()
                    } else {
                        key.to_lowercase()
                    },
                    text.trim().into(),
                );
            }
        }
    }
    Ok(Context {
        time: own_time.or(options.time),
        // The file cannot say which GPU did the work, so the flag comes before the host.
        target: options.target.clone().or_else(|| {
            labels
                .get("host")
                .map(|host| format!("{HOST_PREFIX}{host}"))
        }),
        commit: COMMIT_KEYS
            .iter()
            .find_map(|&key| labels.remove(key))
            .or(options.commit.clone()),
        labels,
    })
}
