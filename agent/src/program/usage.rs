//! What a sandbox takes of the machine.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

/// An empty file takes an inode, which a disk can run out of too.
const LEAST_FILE_BYTES: u64 = 4096;

pub fn machine_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

/// Fails on a folder that cannot be read, since that could hide anything.
pub fn disk_bytes(folder: &Path) -> io::Result<u64> {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .try_fold(0, |sum, entry| {
            match entry.and_then(|entry| entry.metadata()) {
                Ok(metadata) => Ok(sum + (metadata.blocks() * 512).max(LEAST_FILE_BYTES)),
                Err(error)
                    if error.io_error().is_some_and(|error| {
                        matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                    }) =>
                {
                    Ok(sum)
                }
                Err(error) => Err(error.into()),
            }
        })
}

/// Their folders in the sandbox's own /proc, which lists no others.
pub fn processes(first: Pid) -> io::Result<Vec<PathBuf>> {
    let folder = PathBuf::from(format!("/proc/{first}/root/proc"));
    // Until the sandbox is set up, that is this machine's.
    if fs::metadata(&folder)?.dev() == fs::metadata("/proc")?.dev() {
        return Ok(Vec::new());
    }
    let is_process = |entry: &fs::DirEntry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .iter()
            .all(u8::is_ascii_digit)
    };
    Ok(folder
        .read_dir()?
        .flatten()
        .filter(is_process)
        .map(|entry| entry.path())
        .collect())
}

/// The sum of some of the file's `Name: 12 kB` lines.
fn bytes_in(file: PathBuf, names: [&str; 3]) -> Option<u64> {
    let text = String::from_utf8_lossy(&fs::read(file).ok()?).into_owned();
    let wanted = text
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(name, _)| names.contains(name));
    wanted
        .map(|(_, figure)| Some(figure.split_whitespace().next()?.parse::<u64>().ok()? << 10))
        .sum()
}

/// Of the memory that no file backs. CUDA reserves address space by the terabyte, so that is no measure.
pub fn exceeds_memory(processes: &[PathBuf], most_bytes: u64) -> bool {
    let quick = |process: &PathBuf| {
        bytes_in(process.join("status"), ["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0)
    };
    // This counts a page that processes share once, but it stalls them.
    let exact = |process: &PathBuf| {
        let shares = bytes_in(
            process.join("smaps_rollup"),
            ["Pss_Anon", "Pss_Shmem", "SwapPss"],
        );
        shares
            .filter(|&bytes| bytes > 0)
            .unwrap_or_else(|| quick(process))
    };
    processes.iter().map(quick).sum::<u64>() > most_bytes
        && processes.iter().map(exact).sum::<u64>() > most_bytes
}
