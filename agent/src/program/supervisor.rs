//! Runs one sandbox to its end, or to a limit. Nothing of it is left afterwards.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use command_fds::{CommandFdExt, FdMapping};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, pidfd_open, pidfd_send_signal, prlimit,
};
use warpfleet_model::{Reason, ReasonCode};

use super::cache::Entry;
use super::output::{self, MAX_OUTPUT_BYTES, STREAMS};
use super::{Stopped, usage};

const TICK: Duration = Duration::from_millis(100);
/// Measuring the scratch folder takes no more than one part in so many of the time.
const DISK_CHECK_SHARE: u32 = 200;
const MAX_PROCESSES: usize = 2048;
/// So long a sandbox may be starting or ending, and its processes out of sight.
const MOST_BLIND: Duration = Duration::from_secs(60);
/// For a driver that is slow to let go of a killed process.
const END_PATIENCE: Duration = Duration::from_secs(300);

pub struct Limits {
    started: Instant,
    time: Duration,
    memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Limits {
    pub fn from_now(time: Duration, memory_bytes: u64, disk_bytes: u64) -> Self {
        Self {
            started: Instant::now(),
            time,
            memory_bytes,
            disk_bytes,
        }
    }

    pub fn check_time(&self, what: &str) -> Result<(), Reason> {
        match self.started.elapsed() > self.time {
            true => Err(Reason::new(
                ReasonCode::TimeLimit,
                format!("{what} ran past the time limit of {:?}", self.time),
            )),
            false => Ok(()),
        }
    }

    pub fn check_disk(&self, what: &str, scratch: &Entry) -> Result<(), Reason> {
        let text = match usage::disk_bytes(&scratch.folder) {
            Ok(bytes) if bytes < self.disk_bytes => return Ok(()),
            Ok(_) => format!(
                "{what} wrote more than the agent's --program-disk of {}",
                ByteSize(self.disk_bytes)
            ),
            Err(error) => format!(
                "{what} made a folder whose size cannot be told: {}",
                error.kind()
            ),
        };
        Err(Reason::new(ReasonCode::OutputLimit, text))
    }

    fn check_memory(&self, what: &str, processes: &[std::path::PathBuf]) -> Result<(), Reason> {
        let text = if processes.len() > MAX_PROCESSES {
            format!("{what} had over {MAX_PROCESSES} processes")
        } else if usage::exceeds_memory(processes, self.memory_bytes) {
            format!(
                "{what} took more than the agent's --program-memory of {}",
                ByteSize(self.memory_bytes)
            )
        } else {
            return Ok(());
        };
        Err(Reason::new(ReasonCode::MemoryLimit, text))
    }
}

fn check_streams(what: &str, streams: &[File; 2]) -> Result<(), Reason> {
    match streams
        .iter()
        .flat_map(File::metadata)
        .any(|metadata| metadata.len() > MAX_OUTPUT_BYTES)
    {
        true => Err(Reason::new(
            ReasonCode::OutputLimit,
            format!("{what} printed over {}", ByteSize(MAX_OUTPUT_BYTES)),
        )),
        false => Ok(()),
    }
}

/// Whether the process ended within that time.
fn has_ended(process: &OwnedFd, time: Duration) -> bool {
    let time = time.try_into().ok();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(process, PollFlags::IN)], time.as_ref()))
        .is_ok_and(|ready| ready > 0)
}

struct Running {
    bubblewrap: Child,
    /// The first process inside. The kernel ends all the others before it counts as ended.
    first: Option<(Pid, OwnedFd)>,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((_, first)) = &self.first {
            _ = pidfd_send_signal(first, Signal::KILL);
            has_ended(first, END_PATIENCE);
        }
        _ = self.bubblewrap.kill();
        _ = self.bubblewrap.wait();
    }
}

impl Running {
    fn start(
        arguments: Vec<OsString>,
        [out, errors]: &[File; 2],
        limits: &Limits,
    ) -> io::Result<Self> {
        let ((info, info_end), (gate_end, mut gate)) = (io::pipe()?, io::pipe()?);
        let mut command = Command::new("bwrap");
        command
            .args(["--info-fd", "3", "--block-fd", "4"])
            .args(arguments)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // In a group of its own, Ctrl-C reaches the agent alone, which decides what becomes of the cell.
        command
            .stdin(Stdio::null())
            .stdout(out.try_clone()?)
            .stderr(errors.try_clone()?)
            .process_group(0);
        let ends =
            [(info_end.into(), 3), (gate_end.into(), 4)].map(|(parent_fd, child_fd)| FdMapping {
                parent_fd,
                child_fd,
            });
        let bubblewrap = command
            .fd_mappings(ends.into())
            .map_err(io::Error::other)?
            .spawn();
        let bubblewrap =
            bubblewrap.map_err(|error| io::Error::other(format!("cannot start bwrap: {error}")))?;
        drop(command);
        let mut running = Self {
            bubblewrap,
            first: None,
        };
        let info = serde_json::Deserializer::from_reader(info)
            .into_iter::<serde_json::Value>()
            .next();
        // Without this it has failed, and its status and its log say so.
        let Some(first) =
            info.and_then(|info| Pid::from_raw(info.ok()?["child-pid"].as_i64()? as i32))
        else {
            return Ok(running);
        };
        running.first = Some((first, pidfd_open(first, PidfdFlags::empty())?));
        for (resource, most) in [(Resource::Core, 0), (Resource::Fsize, limits.disk_bytes)] {
            // A lower limit that this process has already stays.
            _ = prlimit(
                Some(first),
                resource,
                Rlimit {
                    current: Some(most),
                    maximum: Some(most),
                },
            );
        }
        // If memory runs out between two looks, the kernel is to take the program and not the agent.
        _ = std::fs::write(format!("/proc/{first}/oom_score_adj"), "1000");
        _ = gate.write_all(&[1]);
        Ok(running)
    }

    fn watch(
        &mut self,
        what: &str,
        scratch: &Entry,
        streams: &[File; 2],
        limits: &Limits,
        is_revoked: &AtomicBool,
    ) -> Result<ExitStatus, Stopped> {
        let (mut seen_at, mut disk_due) = (Instant::now(), Instant::now());
        while let Some((first, handle)) = &self.first
            && !has_ended(handle, TICK)
        {
            if is_revoked.load(Ordering::Relaxed) {
                return Err(Stopped::Unwanted);
            }
            limits
                .check_time(what)
                .and_then(|()| check_streams(what, streams))?;
            match usage::processes(*first) {
                Ok(processes) => {
                    seen_at = limits
                        .check_memory(what, &processes)
                        .map(|()| Instant::now())?
                }
                Err(error) if seen_at.elapsed() > MOST_BLIND => return Err(error.into()),
                Err(_) => {}
            }
            if disk_due <= Instant::now() {
                let began = Instant::now();
                limits.check_disk(what, scratch)?;
                disk_due = began + (began.elapsed() * DISK_CHECK_SHARE).min(MOST_BLIND);
            }
        }
        check_streams(what, streams).and_then(|()| limits.check_disk(what, scratch))?;
        Ok(self.bubblewrap.wait()?)
    }
}

/// Bubblewrap passes a signal on as shells do.
fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(signal @ 129..=159) => format!(
            "was ended by {}",
            <ExitStatus as std::os::unix::process::ExitStatusExt>::from_raw(signal - 128)
        )
        .replace("signal:", "signal"),
        Some(code) => format!("ended with status {code}"),
        None => format!("was ended from outside ({status})"),
    }
}

/// Fails with `code` if it ends badly. `what` names it in reasons.
pub fn run(
    arguments: Vec<OsString>,
    what: &str,
    code: ReasonCode,
    scratch: &Entry,
    prints_results: bool,
    limits: &Limits,
    is_revoked: &AtomicBool,
) -> Result<(), Stopped> {
    let open = |name: &str| {
        File::options()
            .create(true)
            .append(true)
            .open(scratch.folder.join(name))
    };
    let streams = [
        open(STREAMS[usize::from(!prints_results)])?,
        open(STREAMS[1])?,
    ];
    let ended = Running::start(arguments, &streams, limits)?
        .watch(what, scratch, &streams, limits, is_revoked);
    let log = output::end_of_log(scratch);
    let reason = match ended {
        Ok(status) if status.success() => return Ok(()),
        Ok(_)
            if log
                .lines()
                .last()
                .is_some_and(|line| line.starts_with("bwrap: execvp")) =>
        {
            Reason::new(
                code,
                format!(
                    "{what} cannot be started; it sees its `source`, /usr, /opt and the agent's --program-path, and no link that leads elsewhere"
                ),
            )
        }
        Ok(status) => Reason::new(code, format!("{what} {}", describe(status))),
        Err(Stopped::Failed(reason, _)) => reason,
        Err(unwanted) => return Err(unwanted),
    };
    Err(Stopped::Failed(reason, log))
}
