//! Dates a commit's files by its history.
//!
//! Git stores no mtimes, but `make` needs them to see that a committed product is older than its input.
//! A file is as old as the last commit that changed it, which is the order that someone has who pulled
//! each commit.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Object files, programs and static libraries start with one of these.
const BINARY_MAGIC_NUMBERS: [&[u8]; 2] = [b"\x7fELF", b"!<arch>\n"];
const MAX_MAGIC_BYTES: u64 = 8;
/// A larger file is part of no program's folder.
const MAX_COMPARED_BYTES: u64 = 256 << 20;
/// The date of a file whose history is unknown. Any early date that zip files can hold would do.
const UNKNOWN_DATE: Duration = Duration::from_secs(500_000_000);
const DATE_OF_BINARIES: Duration = Duration::from_secs(400_000_000);
/// A commit counts as at least this much older than the next, whatever its date says.
const LEAST_GAP: Duration = Duration::from_micros(1);
/// An entry of `git ls-tree` for a plain file starts with this.
const PLAIN_FILE_MODE: &[u8] = b"100";

/// Whether a file that starts with these bytes is compiled code. Such a file counts as older than any
/// other, because it was built on another machine.
pub fn is_binary(start: &[u8]) -> bool {
    BINARY_MAGIC_NUMBERS
        .iter()
        .any(|magic| start.starts_with(magic))
}

/// When each file below git's folder was last changed, up to `commit`. The paths start at that folder.
///
/// `git` makes a git command for the repository. A file is left out if its history is not at hand.
pub fn last_changes(
    git: impl Fn() -> Command,
    commit: &str,
) -> io::Result<HashMap<PathBuf, SystemTime>> {
    let prefix = git().args(["rev-parse", "--show-prefix"]).output()?.stdout;
    let prefix = prefix.strip_suffix(b"\n").unwrap_or_default();

    // Each commit is printed as `/SECONDS`, which no path can look like, and is followed by its paths.
    let log = git()
        .args([
            "-c",
            "diff.relative=false",
            "log",
            "--topo-order",
            "--format=/%ct",
            "--name-only",
            "-z",
        ])
        .args(["-c", "--root", "--no-renames", "--no-show-signature"])
        .args(["--no-follow", commit, "--", "."])
        .env("GIT_NO_LAZY_FETCH", "1")
        .output()?
        .stdout;

    let mut changes = HashMap::new();
    let mut changed_at = SystemTime::now();
    for field in log.split(|&byte| byte == 0) {
        let field = field.strip_prefix(b"\n").unwrap_or(field);
        if let Some(seconds) = field.strip_prefix(b"/") {
            let latest = changed_at - LEAST_GAP;
            changed_at = end_of_second(seconds).map_or(latest, |date| date.min(latest));
        } else if let Some(path) = field.strip_prefix(prefix) {
            changes.entry(path_of(path).into()).or_insert(changed_at);
        }
    }
    Ok(changes)
}

/// Git rounds a commit's date down, and a file may have been saved earlier in the same second. Returns
/// `None` for a date that cannot be true.
fn end_of_second(digits: &[u8]) -> Option<SystemTime> {
    let seconds: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let end = Duration::from_secs(u64::from(seconds) + 1);
    (end > UNKNOWN_DATE + Duration::from_hours(1)).then_some(UNIX_EPOCH + end)
}

/// Sets the mtimes of a commit's files, which git has just written into `folder`. Submodules are left alone.
///
/// `git` makes a git command for the top of the repository. If `working_tree` has had the same file since
/// before the commit, its mtime is taken, because that also orders the files of one commit.
pub fn set_mtimes(
    git: impl Fn() -> Command,
    commit: &str,
    folder: &Path,
    working_tree: Option<&Path>,
) -> io::Result<()> {
    let folder = folder.canonicalize()?;
    let changes = last_changes(&git, commit)?;
    let listing = git().args(["ls-tree", "-r", "-z", commit]).output()?.stdout;

    for name in listing.split(|&byte| byte == 0).filter_map(plain_file_name) {
        let path = folder.join(name);
        // A commit can hold a link and a folder of one name, so a listed path may lead anywhere.
        if !path.canonicalize().is_ok_and(|real| real == path) {
            continue;
        }

        let mut date = changes
            .get(name)
            .copied()
            .unwrap_or(UNIX_EPOCH + UNKNOWN_DATE);
        if let Some(working_tree) = working_tree {
            date = earlier_mtime_of_copy(&path, &working_tree.join(name), date).unwrap_or(date);
        }
        set_mtime(&path, date)?;
    }
    Ok(())
}

fn plain_file_name(tree_entry: &[u8]) -> Option<&Path> {
    let after_mode = tree_entry.strip_prefix(PLAIN_FILE_MODE)?;
    let tab = after_mode.iter().position(|&byte| byte == b'\t')?;
    Some(path_of(&after_mode[tab + 1..]))
}

fn earlier_mtime_of_copy(file: &Path, copy: &Path, date: SystemTime) -> Option<SystemTime> {
    let metadata = copy.metadata().ok()?;
    let mtime = metadata.modified().ok()?;
    if mtime >= date || !metadata.is_file() || metadata.len() > MAX_COMPARED_BYTES {
        return None;
    }
    (fs::read(file).ok()? == fs::read(copy).ok()?).then_some(mtime)
}

fn set_mtime(path: &Path, date: SystemTime) -> io::Result<()> {
    let file = File::open(path)?;
    let mut start = Vec::new();
    (&file).take(MAX_MAGIC_BYTES).read_to_end(&mut start)?;

    if is_binary(&start) {
        return file.set_modified(UNIX_EPOCH + DATE_OF_BINARIES);
    }
    file.set_modified(date)
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
