//! The agent's handle on a worker process.
//!
//! The two talk over a socket that is the worker's standard input, since kernels print to the other
//! two streams. Each message has its length before it, in eight little-endian bytes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use warpfleet_cuda::{Card, ComputeMode, STREAM_ROTATION};
use warpfleet_model::{BlobId, Blobs, Launch, Outcome, Reason, ReasonCode, Target};
use warpfleet_proto::{convert_all, v1};

/// The subcommand under which the program must call `serve_as_worker`.
pub const WORKER_COMMAND: &str = "gpu-worker";

/// This guards against a driver that hangs, or compiles for very long. The worker itself watches
/// the kernels' time limit.
const DRIVER_TIMEOUT: Duration = Duration::from_secs(300);
/// The most runs of its kernels that one cell can make if each lasts the whole time limit: the setup, the
/// reference, the first run, and three attempts at a few samples.
const MAX_LONG_RUNS: u32 = 20;
const MAX_QUOTED_LOG_BYTES: u64 = 1000;
const MAX_QUOTED_LOG_LINES: usize = 2;

pub struct Worker {
    child: Child,
    socket: UnixStream,
    /// The worker's standard error since its latest launch began.
    log: File,
    /// The blobs that the worker has from its latest launch.
    blobs: BTreeSet<BlobId>,
    is_exclusive: bool,
    /// The GPUs that the worker found when it started.
    pub gpus: Vec<Target>,
}

pub struct Answer {
    pub outcome: Outcome,
    /// The worker is fit for another launch.
    pub is_worker_usable: bool,
    /// Other processes kept the worker from the GPU, as the outcome says.
    pub is_gpu_busy: bool,
    /// The buffers that were to be read back.
    pub buffers: Vec<Vec<u8>>,
}

impl Answer {
    fn fatal(reason: Reason) -> Self {
        Self {
            outcome: Err(reason),
            is_worker_usable: false,
            is_gpu_busy: false,
            buffers: Vec::new(),
        }
    }
}

impl Worker {
    /// Fails with the reason if there is no GPU.
    pub async fn start() -> Result<Self, String> {
        let mut worker =
            Self::spawn().map_err(|error| format!("cannot start the GPU worker: {error}"))?;
        let greeting: v1::WorkerGreeting = match timeout(DRIVER_TIMEOUT, worker.receive()).await {
            Ok(Ok(greeting)) => greeting,
            Ok(Err(_)) => return Err(worker.reap_crashed().await.text),
            Err(_timed_out) => return Err("the driver hangs while it starts".into()),
        };
        worker.gpus = convert_all(greeting.gpus).map_err(|malformed| malformed.to_string())?;
        if worker.gpus.is_empty() {
            return Err(greeting.problem);
        }
        Ok(worker)
    }

    /// Reads the card's state in a worker of its own, which has gone by the time that this returns.
    pub async fn inspect_card(uuid: &str) -> Result<Card, Reason> {
        let mut worker = Self::start()
            .await
            .map_err(|problem| Reason::new(ReasonCode::DriverError, problem))?;
        let card = worker.describe_card(uuid).await;
        worker.end().await;

        let text = format!("the driver no longer sees the GPU {uuid}");
        card.ok_or(Reason::new(ReasonCode::DriverError, text))
    }

    pub async fn describe_card(&mut self, uuid: &str) -> Option<Card> {
        let task = v1::WorkerTask {
            gpu_uuid: uuid.into(),
            ..v1::WorkerTask::default()
        };
        let report = self.ask(task).await?.card?;
        Some(Card {
            environment: report.environment,
            visible_name: report.visible_name,
            minor_number: report.minor_number,
            compute_mode: ComputeMode::from_number(report.compute_mode),
            drives_display: report.drives_display,
        })
    }

    /// Says why other processes keep this one from making a context, if they do. Any other failure is left
    /// for a cell to report.
    pub async fn why_busy(uuid: &str) -> Option<String> {
        let busy = Self::try_context(uuid)
            .await
            .filter(|answer| answer.is_gpu_busy)?;
        Some(outcome_from(busy.outcome).err()?.text)
    }

    /// Says why the GPU refuses a context, if it does so for another reason than being busy.
    pub async fn why_unusable(uuid: &str) -> Option<String> {
        let refusal = Self::try_context(uuid)
            .await
            .filter(|answer| !answer.is_gpu_busy)?;
        Some(outcome_from(Some(refusal.outcome?)).err()?.text)
    }

    /// Uses a worker of its own, which has gone by the time that this returns.
    async fn try_context(uuid: &str) -> Option<v1::WorkerAnswer> {
        let mut worker = Self::start().await.ok()?;
        let task = v1::WorkerTask {
            gpu_uuid: uuid.into(),
            try_context: true,
            ..v1::WorkerTask::default()
        };
        let answer = worker.ask(task).await;
        worker.end().await;
        answer
    }

    /// Sends a task that runs no user's kernel. Returns `None` if the worker dies or hangs.
    async fn ask(&mut self, task: v1::WorkerTask) -> Option<v1::WorkerAnswer> {
        timeout(DRIVER_TIMEOUT, self.exchange(task))
            .await
            .ok()?
            .ok()
    }

    /// Whether the worker's context keeps all other processes from the GPU.
    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    /// Whether the worker has been sent a launch.
    pub fn is_used(&self) -> bool {
        !self.blobs.is_empty()
    }

    /// An idle worker sends nothing, so a socket that can be read has been closed.
    pub fn is_alive(&self) -> bool {
        self.socket
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub async fn run(&mut self, uuid: &str, launch: &Launch, blobs: &Blobs) -> Answer {
        self.run_with(uuid, launch, blobs, None).await
    }

    /// With `read_back`, the launch runs only once, and the answer has those buffers in place of a time.
    pub async fn run_with(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        read_back: Option<&[usize]>,
    ) -> Answer {
        let longest_run = launch.timing.limit + launch.timing.budget;
        let sustain = launch.timing.sustain.unwrap_or_default();
        let time_allowed = DRIVER_TIMEOUT + (longest_run + sustain) * MAX_LONG_RUNS;
        let request = self.request_launch(uuid, launch, blobs, read_back);
        let answer = match timeout(time_allowed, request).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => return Answer::fatal(self.reap_crashed().await),
            Err(_timed_out) => {
                let text = format!("the driver hung for {time_allowed:?}");
                return Answer::fatal(Reason::new(ReasonCode::TimeLimit, text));
            }
        };

        let outcome = match outcome_from(answer.outcome) {
            // The driver prints a failed assertion's message to the worker's standard error.
            Err(reason) if reason.code == ReasonCode::KernelTrap => Err(self.quote_log_in(reason)),
            outcome => outcome,
        };
        self.is_exclusive = answer.is_exclusive;
        Answer {
            outcome,
            is_worker_usable: !answer.poisoned,
            is_gpu_busy: answer.is_gpu_busy,
            buffers: answer.buffers,
        }
    }

    /// Kills the process, and waits until it has gone.
    pub async fn end(mut self) {
        _ = timeout(DRIVER_TIMEOUT, self.child.kill()).await;
    }

    fn spawn() -> io::Result<Self> {
        let (agent_end, worker_end) = std::os::unix::net::UnixStream::pair()?;
        agent_end.set_nonblocking(true)?;
        let log = tempfile::tempfile()?;
        // The link in /proc leads to this very binary, even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };

        let child = Command::new(program)
            .arg0("warpfleet")
            .arg(WORKER_COMMAND)
            .env_remove("WARPFLEET_TOKEN")
            // The driver would make eight channels for streams, each of which takes 20 ms to open and to close.
            .env("CUDA_DEVICE_MAX_CONNECTIONS", STREAM_ROTATION.to_string())
            .stdin(OwnedFd::from(worker_end))
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            // With the worker in a group of its own, Ctrl-C reaches only the agent, which decides what becomes of the cell.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            child,
            socket: UnixStream::from_std(agent_end)?,
            log,
            blobs: BTreeSet::new(),
            is_exclusive: false,
            gpus: Vec::new(),
        })
    }

    async fn request_launch(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        read_back: Option<&[usize]>,
    ) -> io::Result<v1::WorkerAnswer> {
        self.log.set_len(0)?;
        self.log.rewind()?;

        let needed = launch.blobs();
        let mut new_blobs = Vec::new();
        for &id in needed.difference(&self.blobs) {
            if let Ok(bytes) = blobs.get(id) {
                new_blobs.push(bytes.to_vec());
            }
        }
        self.blobs = needed;
        let task = v1::WorkerTask {
            gpu_uuid: uuid.into(),
            launch: Some(launch.into()),
            new_blobs,
            read_back: read_back.map(|indices| v1::worker_task::ReadBack {
                buffers: indices.iter().map(|&index| index as u32).collect(),
            }),
            ..v1::WorkerTask::default()
        };
        self.exchange(task).await
    }

    async fn exchange(&mut self, task: v1::WorkerTask) -> io::Result<v1::WorkerAnswer> {
        let bytes = task.encode_to_vec();
        self.socket.write_u64_le(bytes.len() as u64).await?;
        self.socket.write_all(&bytes).await?;
        self.receive().await
    }

    async fn receive<M: Message + Default>(&mut self) -> io::Result<M> {
        let length = self.socket.read_u64_le().await?;
        let mut bytes = Vec::new();
        let mut message_reader = (&mut self.socket).take(length);
        message_reader.read_to_end(&mut bytes).await?;
        if bytes.len() as u64 != length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(M::decode(bytes.as_slice())?)
    }

    /// Makes sure that a worker whose socket has failed is dead, and says how it died.
    async fn reap_crashed(&mut self) -> Reason {
        _ = self.child.start_kill();
        let status = match self.child.wait().await {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        let text = format!("the GPU worker died ({status})");
        self.quote_log_in(Reason::new(ReasonCode::WorkerCrashed, text))
    }

    /// Appends the first lines of the worker's standard error to the reason's text.
    fn quote_log_in(&mut self, mut reason: Reason) -> Reason {
        let mut bytes = Vec::new();
        if self.log.rewind().is_ok() {
            _ = (&self.log)
                .take(MAX_QUOTED_LOG_BYTES)
                .read_to_end(&mut bytes);
        }
        let log = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = log
            .lines()
            .filter(|line| !line.trim().is_empty())
            .take(MAX_QUOTED_LOG_LINES)
            .collect();
        if !lines.is_empty() {
            reason.text += &format!(": {}", lines.join(" "));
        }
        reason
    }
}

fn outcome_from(message: Option<v1::Outcome>) -> Outcome {
    match Outcome::try_from(message.unwrap_or_default()) {
        Ok(outcome) => outcome,
        Err(malformed) => Err(Reason::new(
            ReasonCode::BadResult,
            format!("the GPU worker's answer is malformed: {malformed}"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_without_an_outcome_is_a_bad_result() {
        assert_eq!(outcome_from(None).unwrap_err().code, ReasonCode::BadResult);
    }
}
