//! Watches a build's system calls, to learn which paths it looks at outside its own folders.
//!
//! A seccomp filter stops a process at each call that takes a path, and a thread of the agent reads the
//! path through ptrace. Neither needs a privilege, since the processes are the agent's descendants.

mod filter;
mod process;
#[allow(unsafe_code)]
mod ptrace;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use rustix::process::Pid;

use self::filter::Call;
pub use self::filter::seccomp_program;
use self::process::Process;
use self::ptrace::Stop;
use super::inputs::{Access, InputLog};
use super::shared_files::SharedFiles;

/// What the steps of one build have done so far.
#[derive(Default)]
pub struct Trace {
    pub inputs: InputLog,
    /// The build may have read something that is not among `inputs`.
    pub has_gaps: bool,
    pub has_connected: bool,
    /// The build has tried to trace a process, which fails for one that is traced already.
    pub has_used_ptrace: bool,
}

#[derive(Clone)]
pub struct Tracer {
    files: Arc<SharedFiles>,
    trace: Arc<Mutex<Trace>>,
}

impl Tracer {
    pub fn new(files: SharedFiles) -> Self {
        Self {
            files: files.into(),
            trace: Arc::default(),
        }
    }

    /// Follows the process and all that it starts, on a thread that ends with the last of them.
    pub fn follow(&self, first: Pid) -> io::Result<()> {
        let (sender, attached) = mpsc::channel();
        let tracer = self.clone();
        thread::Builder::new()
            .name("tracer".into())
            .spawn(move || {
                _ = sender.send(ptrace::attach(first));
                tracer.handle_stops();
            })?;
        attached.recv().map_err(io::Error::other)?
    }

    /// A call is recorded before it is carried out, so the trace is complete once the sandbox has ended.
    pub fn finish(self) -> Trace {
        std::mem::take(&mut self.trace())
    }

    fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn handle_stops(&self) {
        while let Some(stopped) = ptrace::next_stop() {
            let process = Process(stopped.pid);
            let recorded = match stopped.cause {
                Stop::SystemCall => self.record_call(process),
                // The kernel itself opens a script's interpreter, so no call names it.
                Stop::NewProgram => process
                    .executable()
                    .map(|path| self.record(process, path, Access::Lookup)),
                _ => Ok(()),
            };
            // Other errors mean that the process has been killed, or that its call is about to fail.
            if recorded.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
                self.trace().has_gaps = true;
            }
            stopped.resume();
        }
    }

    fn record_call(&self, process: Process) -> io::Result<()> {
        let info = ptrace::system_call(process.0)?;
        let [first, second, ..] = info.arguments;
        match filter::identify(info.architecture, info.number) {
            Call::Path => self.record_lookup(process, libc::AT_FDCWD, first)?,
            Call::PathInFolder => self.record_lookup(process, first as i32, second)?,
            Call::ListFolder => self.record(process, process.folder(first as i32)?, Access::List),
            Call::Connect => self.trace().has_connected |= process.is_internet_address(second)?,
            Call::Ptrace => self.trace().has_used_ptrace = true,
            Call::Opaque => self.trace().has_gaps = true,
        }
        Ok(())
    }

    fn record_lookup(&self, process: Process, folder: i32, address: u64) -> io::Result<()> {
        let mut path = process.read_path(address)?;
        // An empty path stands for a file that is open, and so has been recorded.
        if path.as_os_str().is_empty() {
            return Ok(());
        }
        if path.is_relative() {
            path = process.folder(folder)?.join(path);
        }
        self.record(process, path, Access::Lookup);
        Ok(())
    }

    fn record(&self, process: Process, path: PathBuf, access: Access) {
        if let Some(shared) = process.follow_to_shared(&path, &self.files) {
            let trace = &mut *self.trace();
            trace.has_gaps |= trace.inputs.add(shared, access, &self.files).is_err();
        }
    }
}
