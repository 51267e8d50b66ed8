//! The worker process, which loads the driver and runs the launches that its agent sends.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};

use prost::Message;
use rustix::process::{Signal, getpid, kill_process};
use warpfleet_cuda::{Card, Gpu, Session};
use warpfleet_model::{Blobs, Launch, Outcome, Reason, ReasonCode};
use warpfleet_proto::v1;

/// Serves the agent at the other end of standard input, until the agent ends this process.
pub fn serve_as_worker() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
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
    /// The list is emptied when the session is opened, since a worker serves one GPU.
    gpus: Vec<Gpu>,
    session: Option<Session>,
    /// The blobs of the latest launch.
    blobs: Blobs,
}

impl Server {
    fn answer(&mut self, task: v1::WorkerTask) -> v1::WorkerAnswer {
        let Some(launch) = task.launch else {
            return v1::WorkerAnswer {
                card: self.inspect_card(&task.gpu_uuid),
                ..v1::WorkerAnswer::default()
            };
        };
        let outcome = match Launch::try_from(launch) {
            Ok(launch) => self.run(&task.gpu_uuid, &launch, task.new_blobs),
            Err(malformed) => Err(Reason::new(ReasonCode::BadLaunch, malformed.to_string())),
        };
        let poisoned = outcome.is_err() && !self.session.as_ref().is_some_and(Session::is_usable);
        v1::WorkerAnswer {
            outcome: Some(outcome.into()),
            poisoned,
            card: None,
        }
    }

    fn inspect_card(&self, uuid: &str) -> Option<v1::CardReport> {
        let gpu = self.gpus.iter().find(|gpu| has_uuid(gpu, uuid))?;
        let card = Card::of(gpu);
        Some(v1::CardReport {
            environment: card.environment,
            visible_name: card.visible_name,
            minor_number: card.minor_number,
        })
    }

    fn run(&mut self, uuid: &str, launch: &Launch, new_blobs: Vec<Vec<u8>>) -> Outcome {
        self.replace_blobs(launch, new_blobs);
        let session = match &mut self.session {
            Some(session) => session,
            None => {
                let Some(gpu) = self.gpus.drain(..).find(|gpu| has_uuid(gpu, uuid)) else {
                    let text = format!("the driver no longer sees the GPU {uuid}");
                    return Err(Reason::new(ReasonCode::DriverError, text));
                };
                self.session.insert(Session::open(gpu)?)
            }
        };
        session.run(launch, &self.blobs)
    }

    /// Adds the new blobs, and drops those that this launch does not need.
    fn replace_blobs(&mut self, launch: &Launch, new_blobs: Vec<Vec<u8>>) {
        for bytes in new_blobs {
            self.blobs.insert(bytes);
        }
        let mut needed = Vec::new();
        for id in launch.blobs() {
            if let Ok(bytes) = self.blobs.get(id) {
                needed.push((id, bytes.clone()));
            }
        }
        self.blobs = needed.into_iter().collect();
    }
}

fn has_uuid(gpu: &Gpu, uuid: &str) -> bool {
    gpu.target.uuid.as_deref() == Some(uuid)
}

fn send(socket: &mut UnixStream, message: &impl Message) -> io::Result<()> {
    let length = message.encoded_len() as u64;
    let mut frame = length.to_le_bytes().to_vec();
    frame.extend(message.encode_to_vec());
    socket.write_all(&frame)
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
