//! The worker process, which loads the driver and runs the launches that its agent sends.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};

use prost::Message;
use rustix::process::{Signal, getpid, kill_process};
use warpfleet_cuda::{Card, ComputeMode, Gpu, Session};
use warpfleet_model::{Blobs, Launch, Measurement, Outcome, Reason, ReasonCode};
use warpfleet_proto::v1;

use super::direct::refuse_timing_under_tool;

/// Serves the agent at the other end of standard input, until the agent ends this process.
pub fn serve_as_worker() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    warpfleet_cuda::start_monitoring_early();
    let gpus = discover_and_greet(&mut socket)?;

    let (task_sender, tasks) = mpsc::channel();
    let incoming = socket.try_clone()?;
    std::thread::spawn(move || receive_all(incoming, &task_sender));

    let mut server = Server {
        gpus,
        session: None,
        blobs: Blobs::default(),
    };
    for task in tasks {
        send(&mut socket, &server.answer(task))?;
    }
    Ok(())
}

fn discover_and_greet(socket: &mut UnixStream) -> io::Result<Vec<Gpu>> {
    let discovered = warpfleet_cuda::discover();
    // The agent reads the problem only if the greeting lists no GPU.
    let problem = match &discovered {
        Ok(_) => "the driver sees no GPU".into(),
        Err(problem) => problem.clone(),
    };
    let gpus = discovered.unwrap_or_default();
    let greeting = v1::WorkerGreeting {
        gpus: gpus.iter().map(|gpu| (&gpu.target).into()).collect(),
        problem,
    };
    send(socket, &greeting)?;
    Ok(gpus)
}

/// Passes on tasks until the agent has gone, and then kills this process.
fn receive_all(mut socket: UnixStream, tasks: &Sender<v1::WorkerTask>) {
    while let Ok(task) = receive(&mut socket) {
        if tasks.send(task).is_err() {
            break;
        }
    }
    // A plain exit would wait for a running kernel.
    _ = kill_process(getpid(), Signal::KILL);
}

struct Server {
    gpus: Vec<Gpu>,
    /// A worker serves only the GPU of its first launch.
    session: Option<Session>,
    /// The blobs of the latest launch.
    blobs: Blobs,
}

impl Server {
    fn answer(&mut self, task: v1::WorkerTask) -> v1::WorkerAnswer {
        let uuid = &task.gpu_uuid;
        let Some(gpu) = self.gpus.iter().find(|gpu| has_uuid(gpu, uuid)).cloned() else {
            let text = format!("the driver no longer sees the GPU {uuid}");
            return refusal(Reason::new(ReasonCode::DriverError, text));
        };
        if task.launch.is_none() && !task.try_context {
            return inspect_card(&gpu);
        }
        if task.launch.is_some()
            && let Err(reason) = refuse_timing_under_tool()
        {
            return refusal(reason);
        }

        let is_exclusive = gpu.compute_mode == ComputeMode::ExclusiveProcess;
        let session = match &mut self.session {
            Some(session) => session,
            None => match Session::open(gpu) {
                Ok(session) => self.session.insert(session),
                Err(reason) => return failure_to_open(reason),
            },
        };
        let Some(launch) = task.launch else {
            return v1::WorkerAnswer::default();
        };

        let mut buffers = Vec::new();
        let outcome = match Launch::try_from(launch) {
            Ok(launch) => {
                replace_blobs(&mut self.blobs, &launch, task.new_blobs);
                match task.read_back {
                    None => session.run(&launch, &self.blobs),
                    Some(wanted) => {
                        let indices =
                            Vec::from_iter(wanted.buffers.iter().map(|&index| index as usize));
                        session
                            .run_once(&launch, &self.blobs, &indices)
                            .map(|contents| {
                                buffers = contents;
                                Measurement::default()
                            })
                    }
                }
            }
            Err(malformed) => Err(Reason::new(ReasonCode::BadLaunch, malformed.to_string())),
        };
        let poisoned = outcome.is_err() && !session.is_usable();
        v1::WorkerAnswer {
            outcome: Some(outcome.into()),
            poisoned,
            is_exclusive,
            buffers,
            ..v1::WorkerAnswer::default()
        }
    }
}

fn inspect_card(gpu: &Gpu) -> v1::WorkerAnswer {
    let card = Card::of(gpu);
    let report = v1::CardReport {
        environment: card.environment,
        visible_name: card.visible_name,
        minor_number: card.minor_number,
        compute_mode: card.compute_mode as u32,
        drives_display: card.drives_display,
    };
    v1::WorkerAnswer {
        card: Some(report),
        ..v1::WorkerAnswer::default()
    }
}

/// A session takes little of a GPU, so a lack of room is due to other processes. And it runs only our own
/// kernels, so any other failure is the host's, whatever the driver's code would mean for a user's kernel.
fn failure_to_open(reason: Reason) -> v1::WorkerAnswer {
    if reason.code == ReasonCode::AllocationFailed {
        return v1::WorkerAnswer {
            is_gpu_busy: true,
            ..refusal(reason)
        };
    }
    let text = format!("the GPU cannot be used: {reason}");
    refusal(Reason::new(ReasonCode::DriverError, text))
}

fn refusal(reason: Reason) -> v1::WorkerAnswer {
    v1::WorkerAnswer {
        outcome: Some(Outcome::Err(reason).into()),
        poisoned: true,
        ..v1::WorkerAnswer::default()
    }
}

/// Adds the new blobs, and drops those that this launch does not need.
fn replace_blobs(blobs: &mut Blobs, launch: &Launch, new_blobs: Vec<Vec<u8>>) {
    for bytes in new_blobs {
        blobs.insert(bytes);
    }
    let mut needed = Vec::new();
    for id in launch.blobs() {
        if let Ok(bytes) = blobs.get(id) {
            needed.push((id, bytes.clone()));
        }
    }
    *blobs = needed.into_iter().collect();
}

fn has_uuid(gpu: &Gpu, uuid: &str) -> bool {
    gpu.target.uuid.as_deref() == Some(uuid)
}

fn send(socket: &mut UnixStream, message: &impl Message) -> io::Result<()> {
    let length = message.encoded_len() as u64;
    socket.write_all(&length.to_le_bytes())?;
    socket.write_all(&message.encode_to_vec())
}

fn receive(socket: &mut UnixStream) -> io::Result<v1::WorkerTask> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    socket
        .take(u64::from_le_bytes(length))
        .read_to_end(&mut bytes)?;
    Ok(v1::WorkerTask::decode(bytes.as_slice())?)
}
