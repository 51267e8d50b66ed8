//! Reads a stopped process's memory and folders through /proc. Paths are as its sandbox sees them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use crate::program::shared_files::SharedFiles;

/// Linux follows no more links than this in one path.
const MAX_LINKS: usize = 40;
/// The links in these folders mean something else to the agent than to the process.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/dev", "/sys"];

#[derive(Clone, Copy)]
pub struct Process(pub Pid);

impl Process {
    pub fn executable(self) -> io::Result<PathBuf> {
        self.entry("exe").read_link()
    }

    /// The folder that a descriptor stands for. `AT_FDCWD` stands for the working folder.
    pub fn folder(self, descriptor: i32) -> io::Result<PathBuf> {
        if descriptor == libc::AT_FDCWD {
            return self.entry("cwd").read_link();
        }
        self.entry(&format!("fd/{descriptor}")).read_link()
    }

    pub fn read_path(self, address: u64) -> io::Result<PathBuf> {
        // The read is cut short where the process's memory ends.
        let mut bytes = [0; libc::PATH_MAX as usize];
        File::open(self.entry("mem"))?.read_at(&mut bytes, address)?;
        let path = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(OsStr::from_bytes(path).into())
    }

    /// Whether the `sockaddr` at this address is one of IPv4 or IPv6.
    pub fn is_internet_address(self, address: u64) -> io::Result<bool> {
        let mut family = [0; 2];
        File::open(self.entry("mem"))?.read_exact_at(&mut family, address)?;
        let family = i32::from(u16::from_ne_bytes(family));
        Ok(family == libc::AF_INET || family == libc::AF_INET6)
    }

    /// Follows an absolute path through the sandbox's own folders and their links, such as the `python` of
    /// a virtual environment. Returns where it enters the shared files, with the rest of the path as it is.
    pub fn follow_to_shared(self, path: &Path, files: &SharedFiles) -> Option<PathBuf> {
        let root = self.entry("root");
        let mut reached = PathBuf::new();
        let mut parts_left = reversed_parts(path);
        let mut links = 0;
        while let Some(part) = parts_left.pop() {
            if part == ".." {
                reached.pop();
                continue;
            }
            reached.push(part);
            if KERNEL_FOLDERS.map(Path::new).contains(&reached.as_path()) {
                return None;
            }
            if files.has_root(&reached) {
                reached.extend(parts_left.iter().rev());
                return Some(reached);
            }

            match root.join(reached.strip_prefix("/").ok()?).read_link() {
                Ok(target) if links < MAX_LINKS => {
                    links += 1;
                    reached.pop();
                    parts_left.extend(reversed_parts(&target));
                }
                // The part is no link.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                _ => return None,
            }
        }
        None
    }

    fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }
}

fn reversed_parts(path: &Path) -> Vec<OsString> {
    let parts = path.iter().rev().filter(|&part| part != ".");
    parts.map(OsString::from).collect()
}
