//! Measures the disk space, the processes and the memory that a sandbox takes.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

/// Every file counts as this large at least, since it takes an inode, which a disk can run out of too.
const MIN_FILE_BYTES: u64 = 4096;
/// The unit in which `stat` counts a file's blocks.
const BLOCK_BYTES: u64 = 512;

pub fn machine_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

/// Fails on a folder that cannot be read, since that could hide anything.
pub fn disk_bytes(folder: &Path) -> io::Result<u64> {
    let mut total = 0;
    for entry in walkdir::WalkDir::new(folder) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) => total += (metadata.blocks() * BLOCK_BYTES).max(MIN_FILE_BYTES),
            Err(error) if was_removed_meanwhile(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(total)
}

fn was_removed_meanwhile(error: &walkdir::Error) -> bool {
    let kind = error.io_error().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// Lists the folders of the sandbox's processes in its own /proc, which shows no other processes.
pub fn processes(init: Pid) -> io::Result<Vec<PathBuf>> {
    let sandbox_proc = PathBuf::from(format!("/proc/{init}/root/proc"));
    // Until the sandbox is set up, that path leads to this machine's /proc.
    if fs::metadata(&sandbox_proc)?.dev() == fs::metadata("/proc")?.dev() {
        return Ok(Vec::new());
    }

    let mut processes = Vec::new();
    for entry in sandbox_proc.read_dir()?.flatten() {
        let name = entry.file_name();
        if name.as_encoded_bytes().iter().all(u8::is_ascii_digit) {
            processes.push(entry.path());
        }
    }
    Ok(processes)
}

/// Counts the memory that no file backs. Address space is no measure, since CUDA reserves it by the terabyte.
pub fn exceeds_memory(processes: &[PathBuf], max_bytes: u64) -> bool {
    let resident_total: u64 = processes
        .iter()
        .map(|process| resident_bytes(process))
        .sum();
    if resident_total <= max_bytes {
        return false;
    }
    let proportional_total: u64 = processes
        .iter()
        .map(|process| proportional_bytes(process))
        .sum();
    proportional_total > max_bytes
}

/// This is quick to read, but counts a shared page once for each process that has it.
fn resident_bytes(process: &Path) -> u64 {
    sum_of_fields(&process.join("status"), &["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0)
}

/// This divides a shared page among its processes, but reading it stalls them.
fn proportional_bytes(process: &Path) -> u64 {
    let file = process.join("smaps_rollup");
    match sum_of_fields(&file, &["Pss_Anon", "Pss_Shmem", "SwapPss"]) {
        Some(0) | None => resident_bytes(process),
        Some(bytes) => bytes,
    }
}

/// Adds up the named lines of a file in /proc, each of the form `Name: 12 kB`, in bytes.
fn sum_of_fields(file: &Path, names: &[&str]) -> Option<u64> {
    let contents = fs::read(file).ok()?;
    let mut total = 0;
    for line in String::from_utf8_lossy(&contents).lines() {
        if let Some((name, value)) = line.split_once(':')
            && names.contains(&name)
        {
            let kibibytes: u64 = value.split_whitespace().next()?.parse().ok()?;
            total += kibibytes << 10;
        }
    }
    Some(total)
}
