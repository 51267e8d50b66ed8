//! Replaces what differs between two runs of a test, or between two machines, by placeholders.

use std::path::Path;
use std::process::Command;

/// The tests' inputs are dated before 2026, so any later date comes from the clock.
const RECENT_DATE: &str = r"20(?:2[6-9]|[3-9]\d)-\d\d-\d\d";

/// Matches UUIDs of version 4, and so spares the fixed ids of the pretend agents.
const RANDOM_UUID: &str = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21}";

/// Gives insta's settings for a transcript that was made in the folder `home`.
pub fn settings(home: &Path) -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);

    settings.add_filter(&literal(home.to_str().unwrap()), "[HOME]");
    settings.add_filter(r"127\.0\.0\.1:\d{5}", "127.0.0.1:[PORT]");
    settings.add_filter(RANDOM_UUID, "[UUID]");
    settings.add_filter(r"user:[\w.-]+", "user:[USER]");
    settings.add_filter(&literal(env!("CARGO_PKG_VERSION")), "[VERSION]");

    // A host's name can be a common word, so it is replaced only where it fills a whole field
    // or names the agent of a cell.
    let host = literal(&host_name());
    settings.add_filter(&format!(r#"([",>]){host}([",<])"#), "$1[HOST]$2");
    settings.add_filter(&format!(", by {host} ·"), ", by [HOST] ·");

    let timestamp = format!(r"{RECENT_DATE}T\d\d:\d\d:\d\d\.\d{{3}}Z");
    settings.add_filter(&timestamp, "[TIMESTAMP]");
    // This placeholder is as wide as the text that it replaces, so that tables stay aligned.
    settings.add_filter(&format!(r"{RECENT_DATE} \d\d:\d\d"), "[DATE AND CLOCK]");
    settings.add_filter(r"\b\d+ minutes?\b", "N minutes");
    settings
}

fn host_name() -> String {
    let output = Command::new("uname").arg("-n").output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Gives a regular expression that matches exactly `text`.
fn literal(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        pattern += &format!(r"\x{{{:x}}}", u32::from(character));
    }
    pattern
}
