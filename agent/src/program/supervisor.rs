//! Runs one sandbox until it ends or passes a limit. None of its processes is left afterwards.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use command_fds::{CommandFdExt, FdMapping};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, pidfd_open, pidfd_send_signal, prlimit,
};
use serde::Deserialize;
use warpfleet_model::{Reason, ReasonCode};

use super::cache::Entry;
use super::limits::Limits;
use super::output::{self, MAX_OUTPUT_BYTES};
use super::trace::{self, Tracer};
use super::{ProgramError, usage};
use crate::link::Revocation;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Measuring a large scratch folder is slow, so the next check waits this many times as long as the last one took.
const DISK_CHECK_SPACING: u32 = 200;
const MAX_DISK_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// A sandbox's processes cannot be listed while it starts or ends. Failing to list them is an error only
/// after this long.
const MAX_TIME_UNLISTED: Duration = Duration::from_secs(60);
/// A driver can be slow to let go of a killed process.
const KILL_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_FREE_DESCRIPTOR: i32 = 3;

/// Where a sandbox's standard output goes.
#[derive(Clone, Copy)]
pub enum Stdout {
    Results,
    Log,
}

pub struct Supervisor<'a> {
    /// Names the command in reasons, such as "the program".
    pub name: &'a str,
    /// The code of the reason if the command itself ends badly.
    pub failure_code: ReasonCode,
    pub scratch: &'a Entry,
    pub stdout: Stdout,
    pub limits: &'a Limits,
    pub revocation: &'a Revocation,
    pub tracer: Option<&'a Tracer>,
}

impl Supervisor<'_> {
    /// Runs bubblewrap with these arguments, and blocks until the sandbox is gone.
    pub fn run(&self, arguments: Vec<OsString>) -> Result<(), ProgramError> {
        let streams = Streams::open(self.scratch, self.stdout)?;
        let mut sandbox = RunningSandbox::start(arguments, &streams, self.limits, self.tracer)?;
        let result = self.watch(&mut sandbox, &streams);
        // The log is read only once no process is left that could add to it.
        drop(sandbox);

        let log = output::end_of_log(self.scratch);
        let reason = match result {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => self.reason_for_exit(status, &log),
            Err(ProgramError::Failed(reason)) => reason,
            Err(ProgramError::Cancelled) => return Err(ProgramError::Cancelled),
        };
        Err(ProgramError::Failed(Reason { log, ..reason }))
    }

    fn watch(
        &self,
        sandbox: &mut RunningSandbox,
        streams: &Streams,
    ) -> Result<ExitStatus, ProgramError> {
        let mut last_listed_at = Instant::now();
        let mut next_disk_check = Instant::now();
        while let Some(init) = &sandbox.init
            && !init.ends_within(CHECK_INTERVAL)
        {
            if self.revocation.is_signalled() {
                return Err(ProgramError::Cancelled);
            }
            self.limits.check_time(self.name)?;
            streams.check_size(self.name)?;

            match usage::processes(init.pid) {
                Ok(processes) => {
                    self.limits.check_memory(self.name, &processes)?;
                    last_listed_at = Instant::now();
                }
                Err(error) if last_listed_at.elapsed() > MAX_TIME_UNLISTED => {
                    return Err(error.into());
                }
                Err(_) => {}
            }

            if next_disk_check <= Instant::now() {
                let began_at = Instant::now();
                self.limits.check_disk(self.name, self.scratch)?;
                let interval = began_at.elapsed() * DISK_CHECK_SPACING;
                next_disk_check = began_at + interval.min(MAX_DISK_CHECK_INTERVAL);
            }
        }

        streams.check_size(self.name)?;
        self.limits.check_disk(self.name, self.scratch)?;
        Ok(sandbox.bubblewrap.wait()?)
    }

    fn reason_for_exit(&self, status: ExitStatus, log: &str) -> Reason {
        let name = self.name;
        let last_line = log.lines().last().unwrap_or_default();
        let text = if last_line.starts_with("bwrap: execvp") {
            format!(
                "{name} cannot be started; it sees its `source`, /usr, /opt and the agent's --program-path, and no link that leads elsewhere"
            )
        } else {
            format!("{name} {}", describe_exit(status))
        };
        Reason::new(self.failure_code.clone(), text)
    }
}

/// Bubblewrap reports a signal as shells do, with a status of 128 plus the signal's number.
fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code @ 129..=159) => {
            // The standard library writes a signal as in `signal: 11 (SIGSEGV)`.
            let signal = ExitStatus::from_raw(code - 128).to_string();
            format!("was ended by {}", signal.replace("signal:", "signal"))
        }
        Some(code) => format!("ended with status {code}"),
        None => format!("was ended from outside ({status})"),
    }
}

/// The files that take what the sandbox prints.
struct Streams {
    stdout: File,
    stderr: File,
}

impl Streams {
    fn open(scratch: &Entry, stdout: Stdout) -> io::Result<Self> {
        let stdout_path = match stdout {
            Stdout::Results => scratch.results_file(),
            Stdout::Log => scratch.log_file(),
        };
        Ok(Self {
            stdout: open_for_appending(&stdout_path)?,
            stderr: open_for_appending(&scratch.log_file())?,
        })
    }

    fn check_size(&self, name: &str) -> Result<(), Reason> {
        for stream in [&self.stdout, &self.stderr] {
            if stream
                .metadata()
                .is_ok_and(|metadata| metadata.len() > MAX_OUTPUT_BYTES)
            {
                let text = format!("{name} printed over {}", ByteSize(MAX_OUTPUT_BYTES));
                return Err(Reason::new(ReasonCode::OutputLimit, text));
            }
        }
        Ok(())
    }
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// Dropping this kills the sandbox, and waits until it has gone.
struct RunningSandbox {
    bubblewrap: Child,
    /// It is `None` if bubblewrap failed before it made the sandbox. Its status and its log then say why.
    init: Option<InitProcess>,
}

impl RunningSandbox {
    /// Bubblewrap names the sandbox's first process on one pipe. It then waits for a byte on
    /// another, which is sent once that process has its limits and its tracer.
    fn start(
        arguments: Vec<OsString>,
        streams: &Streams,
        limits: &Limits,
        tracer: Option<&Tracer>,
    ) -> io::Result<Self> {
        let (info_reader, info_writer) = io::pipe()?;
        // Closing this writer would also start the command. It is declared before `sandbox`, so that
        // after an error the sandbox is killed first.
        let (start_reader, mut start_writer) = io::pipe()?;
        let mut pipes = vec![
            Pipe {
                option: "--info-fd",
                end: info_writer.into(),
            },
            Pipe {
                option: "--block-fd",
                end: start_reader.into(),
            },
        ];
        if tracer.is_some() {
            pipes.push(Pipe::with_seccomp_program()?);
        }
        let mut sandbox = Self {
            bubblewrap: spawn_bubblewrap(arguments, streams, pipes)?,
            init: None,
        };

        let Some(pid) = read_init_pid(info_reader) else {
            return Ok(sandbox);
        };
        let init = sandbox.init.insert(InitProcess {
            pid,
            pidfd: pidfd_open(pid, PidfdFlags::empty())?,
        });
        init.restrict(limits);
        if let Some(tracer) = tracer {
            tracer.follow(pid)?;
        }
        _ = start_writer.write_all(&[1]);
        Ok(sandbox)
    }
}

impl Drop for RunningSandbox {
    fn drop(&mut self) {
        if let Some(init) = &self.init {
            _ = pidfd_send_signal(&init.pidfd, Signal::KILL);
            init.ends_within(KILL_TIMEOUT);
        }
        _ = self.bubblewrap.kill();
        _ = self.bubblewrap.wait();
    }
}

/// One end of a pipe that bubblewrap inherits, and the option that tells it the descriptor's number.
struct Pipe {
    option: &'static str,
    end: OwnedFd,
}

impl Pipe {
    fn with_seccomp_program() -> io::Result<Self> {
        let program = trace::seccomp_program().ok_or(ErrorKind::Unsupported)?;
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(&program)?;
        Ok(Self {
            option: "--seccomp",
            end: reader.into(),
        })
    }
}

/// Closes this process's copies of `pipes` before it returns. A read from the info pipe therefore ends if
/// bubblewrap dies, instead of blocking for ever.
fn spawn_bubblewrap(
    arguments: Vec<OsString>,
    streams: &Streams,
    pipes: Vec<Pipe>,
) -> io::Result<Child> {
    let mut command = Command::new("bwrap");
    let mut pipe_ends = Vec::new();
    for (child_fd, pipe) in (FIRST_FREE_DESCRIPTOR..).zip(pipes) {
        command.arg(pipe.option).arg(child_fd.to_string());
        pipe_ends.push(FdMapping {
            parent_fd: pipe.end,
            child_fd,
        });
    }
    command.args(arguments);
    command.env_clear();
    if let Some(path) = std::env::var_os("PATH") {
        command.env("PATH", path);
    }
    command
        .stdin(Stdio::null())
        .stdout(streams.stdout.try_clone()?)
        .stderr(streams.stderr.try_clone()?);
    // With the sandbox in a group of its own, Ctrl-C reaches only the agent, which decides what becomes of the cell.
    command.process_group(0);

    command.fd_mappings(pipe_ends).map_err(io::Error::other)?;
    command
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot start bwrap: {error}")))
}

/// The JSON object that bubblewrap writes to its `--info-fd`.
#[derive(Deserialize)]
struct SandboxInfo {
    #[serde(rename = "child-pid")]
    child_pid: i32,
}

/// Reads one JSON value, without waiting for the pipe to be closed.
fn read_init_pid(info_reader: PipeReader) -> Option<Pid> {
    let mut deserializer = serde_json::Deserializer::from_reader(info_reader);
    let info = SandboxInfo::deserialize(&mut deserializer).ok()?;
    Pid::from_raw(info.child_pid)
}

/// The first process inside the sandbox. The kernel ends all the others before this one counts as ended.
struct InitProcess {
    pid: Pid,
    pidfd: OwnedFd,
}

impl InitProcess {
    /// Sets the limits that the kernel enforces. The sandbox's other processes inherit them.
    fn restrict(&self, limits: &Limits) {
        self.lower_limit(Resource::Core, 0);
        self.lower_limit(Resource::Fsize, limits.disk_bytes);
        // If memory runs out between two checks, the kernel should kill the program and not the agent.
        _ = fs::write(format!("/proc/{}/oom_score_adj", self.pid), "1000");
    }

    fn lower_limit(&self, resource: Resource, limit: u64) {
        let limit = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        // This fails if the process has a lower limit already, which then stays.
        _ = prlimit(Some(self.pid), resource, limit);
    }

    /// Waits for the process to end, but no longer than `time`, and returns whether it has ended.
    fn ends_within(&self, time: Duration) -> bool {
        let timeout = time.try_into().ok();
        let ready_count = rustix::io::retry_on_intr(|| {
            let mut watched = [PollFd::new(&self.pidfd, PollFlags::IN)];
            poll(&mut watched, timeout.as_ref())
        });
        ready_count.is_ok_and(|count| count > 0)
    }
}
