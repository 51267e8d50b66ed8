//! The worker process itself.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use prost::Message;
use rustix::process::{Signal, getpid, kill_process};
use warpfleet_cuda::{Card, Gpu, Session};
use warpfleet_model::{Blobs, Launch, Outcome, Reason, ReasonCode};
use warpfleet_proto::{required, v1};

/// Serves the agent at the other end of standard input, until that ends this process.
pub fn serve_as_worker() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (gpus, problem) = match warpfleet_cuda::discover() {
        Ok(gpus) => (gpus, "the driver sees no GPU".into()),
        Err(problem) => (Vec::new(), problem),
    };
    send(
        &mut socket,
        &v1::WorkerGreeting {
            gpus: gpus.iter().map(|gpu| (&gpu.target).into()).collect(),
            problem,
        },
    )?;

    let ((sender, tasks), mut incoming) = (mpsc::channel(), socket.try_clone()?);
    std::thread::spawn(move || {
        while receive(&mut incoming).is_ok_and(|task| sender.send(task).is_ok()) {}
        // The agent has gone. A plain exit would wait for a running kernel.
        _ = kill_process(getpid(), Signal::KILL);
    });
    let mut server = Server {
        gpus,
        session: None,
        blobs: Blobs::default(),
    };
    for task in tasks {
        if task.launch.is_none() {
            send(
                &mut socket,
                &v1::WorkerAnswer {
                    card: server.report_on(&task.gpu_uuid),
                    ..Default::default()
                },
            )?;
            continue;
        }
        let outcome = server.run(task);
        let poisoned = outcome.is_err()
            && server
                .session
                .as_ref()
                .is_none_or(|session| !session.is_usable());
        send(
            &mut socket,
            &v1::WorkerAnswer {
                outcome: Some(outcome.into()),
                poisoned,
                card: None,
            },
        )?;
    }
    Ok(())
}

struct Server {
    gpus: Vec<Gpu>,
    session: Option<Session>,
    blobs: Blobs,
}

impl Server {
    fn report_on(&self, uuid: &str) -> Option<v1::CardReport> {
        let gpu = self
            .gpus
            .iter()
            .find(|gpu| gpu.target.uuid.as_deref() == Some(uuid))?;
        let Card {
            environment,
            visible_name,
            minor_number,
        } = Card::of(gpu);
        Some(v1::CardReport {
            environment,
            visible_name,
            minor_number,
        })
    }

    fn run(&mut self, task: v1::WorkerTask) -> Outcome {
        let launch = required(task.launch, "launch").and_then(Launch::try_from);
        let launch = launch
            .map_err(|malformed| Reason::new(ReasonCode::BadLaunch, malformed.to_string()))?;
        task.new_blobs
            .into_iter()
            .for_each(|bytes| _ = self.blobs.insert(bytes));
        self.blobs = launch
            .blobs()
            .into_iter()
            .filter_map(|id| Some((id, self.blobs.get(id).ok()?.clone())))
            .collect();
        let session = match &mut self.session {
            Some(session) => session,
            None => {
                let gpu = self
                    .gpus
                    .drain(..)
                    .find(|gpu| gpu.target.uuid.as_ref() == Some(&task.gpu_uuid));
                let gone = || {
                    Reason::new(
                        ReasonCode::DriverError,
                        format!("the driver no longer sees the GPU {}", task.gpu_uuid),
                    )
                };
                self.session.insert(Session::open(gpu.ok_or_else(gone)?)?)
            }
        };
        session.run(&launch, &self.blobs)
    }
}

fn send(socket: &mut UnixStream, message: &impl Message) -> io::Result<()> {
    socket.write_all(
        &[
            &(message.encoded_len() as u64).to_le_bytes(),
            &message.encode_to_vec()[..],
        ]
        .concat(),
    )
}

fn receive(socket: &mut UnixStream) -> io::Result<v1::WorkerTask> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    socket.read_exact(&mut length)?;
    socket
        .take(u64::from_le_bytes(length))
        .read_to_end(&mut bytes)?;
    Ok(v1::WorkerTask::decode(&bytes[..])?)
}
