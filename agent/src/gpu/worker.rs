//! The agent's handle on a worker process. They talk over a socket in place of its standard input, since kernels print
//! to the other two streams. Each message has its length before it, in eight bytes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use warpfleet_model::{BlobId, Blobs, Launch, Outcome, Reason, ReasonCode, Target};
use warpfleet_proto::{MAX_MESSAGE_BYTES, v1};

use super::WORKER_COMMAND;

/// For a driver that hangs, or compiles for very long. The worker watches the kernels' time limit itself.
const DRIVER_PATIENCE: Duration = Duration::from_secs(300);
/// A cell's setup, reference, first run and three attempts at a few samples.
const MOST_LONG_RUNS: u32 = 20;
const SHOWN_LOG_BYTES: u64 = 1000;

pub struct Worker {
    child: Child,
    socket: UnixStream,
    log: File,
    /// Those of the last task.
    blobs: BTreeSet<BlobId>,
}

impl Worker {
    pub fn is_used(&self) -> bool {
        !self.blobs.is_empty()
    }

    /// Fails with the reason if there is no GPU.
    pub async fn start() -> Result<(Self, Vec<Target>), String> {
        let mut worker =
            Self::spawn().map_err(|error| format!("cannot start the GPU worker: {error}"))?;
        let greeting: v1::WorkerGreeting =
            match tokio::time::timeout(DRIVER_PATIENCE, worker.receive()).await {
                Ok(Ok(greeting)) => greeting,
                Ok(Err(_)) => return Err(worker.crash().await.text),
                Err(_) => return Err("the driver hangs while it starts".into()),
            };
        let gpus: Result<Vec<_>, _> = greeting.gpus.into_iter().map(Target::try_from).collect();
        match gpus.map_err(|malformed| malformed.to_string())? {
            gpus if gpus.is_empty() => Err(greeting.problem),
            gpus => Ok((worker, gpus)),
        }
    }

    /// From a process of its own, which has gone by the time that this returns.
    pub async fn report_on(uuid: &str) -> Result<v1::CardReport, Reason> {
        let failed = |text: String| Reason::new(ReasonCode::DriverError, text);
        let (mut worker, _) = Self::start().await.map_err(failed)?;
        let task = v1::WorkerTask {
            gpu_uuid: uuid.into(),
            ..Default::default()
        };
        let answer = tokio::time::timeout(DRIVER_PATIENCE, worker.exchange(task)).await;
        worker.end().await;
        answer
            .ok()
            .and_then(|answer| answer.ok()?.card)
            .ok_or_else(|| failed(format!("the driver no longer sees the GPU {uuid}")))
    }

    fn spawn() -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let log = tempfile::tempfile()?;
        // The link in /proc leads to this very binary even after an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        command
            .arg0("warpfleet")
            .arg(WORKER_COMMAND)
            .env_remove("WARPFLEET_TOKEN")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(log.try_clone()?);
        // In a group of its own, Ctrl-C reaches the agent alone, which decides what becomes of the cell.
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        Ok(Self {
            child,
            socket: UnixStream::from_std(ours)?,
            log,
            blobs: BTreeSet::new(),
        })
    }

    /// An idle worker says nothing, so anything to read is its end.
    pub fn is_alive(&self) -> bool {
        self.socket
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    async fn receive<M: Message + Default>(&mut self) -> io::Result<M> {
        let (length, mut bytes) = (self.socket.read_u64_le().await?, Vec::new());
        (&mut self.socket)
            .take(length.min(MAX_MESSAGE_BYTES as u64))
            .read_to_end(&mut bytes)
            .await?;
        if bytes.len() as u64 == length {
            Ok(M::decode(&bytes[..])?)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// Also gives whether the worker is fit for another launch.
    pub async fn run(&mut self, uuid: &str, launch: &Launch, blobs: &Blobs) -> (Outcome, bool) {
        let patience =
            DRIVER_PATIENCE + (launch.timing.limit + launch.timing.budget) * MOST_LONG_RUNS;
        let answer = match tokio::time::timeout(patience, self.ask(uuid, launch, blobs)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => return (Err(self.crash().await), false),
            Err(_) => {
                return (
                    Err(Reason::new(
                        ReasonCode::TimeLimit,
                        format!("the driver hung for {patience:?}"),
                    )),
                    false,
                );
            }
        };
        let outcome = Outcome::from(answer.outcome.unwrap_or_default());
        // A failed assertion's own words are on the worker's standard error.
        (
            outcome.map_err(|reason| {
                if reason.code == ReasonCode::KernelTrap {
                    self.with_log(reason)
                } else {
                    reason
                }
            }),
            !answer.poisoned,
        )
    }

    async fn ask(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
    ) -> io::Result<v1::WorkerAnswer> {
        self.log.set_len(0)?;
        self.log.rewind()?;
        let needed = launch.blobs();
        let new_blobs = needed
            .difference(&self.blobs)
            .filter_map(|&id| blobs.get(id).ok())
            .map(|bytes| bytes.to_vec())
            .collect();
        let task = v1::WorkerTask {
            gpu_uuid: uuid.into(),
            launch: Some(launch.into()),
            new_blobs,
        };
        self.blobs = needed;
        self.exchange(task).await
    }

    async fn exchange(&mut self, task: v1::WorkerTask) -> io::Result<v1::WorkerAnswer> {
        let task = task.encode_to_vec();
        self.socket.write_u64_le(task.len() as u64).await?;
        self.socket.write_all(&task).await?;
        self.receive().await
    }

    async fn crash(&mut self) -> Reason {
        _ = self.child.start_kill();
        let status = self
            .child
            .wait()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        self.with_log(Reason::new(
            ReasonCode::WorkerCrashed,
            format!("the GPU worker died ({status})"),
        ))
    }

    fn with_log(&mut self, reason: Reason) -> Reason {
        let mut bytes = Vec::new();
        _ = self
            .log
            .rewind()
            .and_then(|()| (&self.log).take(SHOWN_LOG_BYTES).read_to_end(&mut bytes));
        match String::from_utf8_lossy(&bytes)
            .lines()
            .filter(|line| !line.trim().is_empty())
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
        {
            log if log.is_empty() => reason,
            log => Reason::new(reason.code, format!("{reason}: {log}")),
        }
    }

    pub async fn end(mut self) {
        _ = tokio::time::timeout(DRIVER_PATIENCE, self.child.kill()).await;
    }
}
