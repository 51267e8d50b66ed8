//! Runs a program with the injected library, and records each of its processes.

mod allocations;
mod process;
mod selection;
mod shapes;
mod snapshot;
mod store;

use std::ffi::OsString;
use std::fs::Permissions;
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::{env, fs, io};

use tempfile::TempDir;

pub(crate) use self::allocations::words_of;
use self::process::record_process;
pub use self::selection::{MAX_RUN_LAUNCHES, Selection};
pub(crate) use self::shapes::Shape;
pub(crate) use self::snapshot::{RecordedCall, Region, Snapshot};
pub(crate) use self::store::Store;
use crate::Notify;
use crate::wire::{CUPTI_VARIABLE, SOCKET_VARIABLE};

const INJECTION: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/injection.so"));
const TRITON_HOOK: &str = include_str!("sitecustomize.py");
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const SOCKET_FILE: &str = "socket";

pub struct RecordingSettings {
    pub selection: Selection,
    /// Snapshots wait in a hidden folder inside this one.
    pub folder: PathBuf,
    /// The most that the benchmark files may take. It also limits the snapshots.
    pub max_bytes: u64,
    /// The CUPTI libraries to try, unless the program has loaded its own.
    pub cupti_paths: Vec<PathBuf>,
    /// The program's Python notes how it compiles Triton kernels, so that their benchmarks can follow their source.
    pub watches_triton: bool,
    pub notify: Notify,
}

/// What the recorders of all processes share.
pub(crate) struct Shared {
    pub selection: Selection,
    pub store: Store,
    pub notify: Notify,
}

/// A program that is being recorded.
pub struct Program {
    child: Child,
    shared: Arc<Shared>,
    /// It holds the socket and the library.
    meeting_place: TempDir,
    has_ended: Arc<AtomicBool>,
    acceptor: JoinHandle<Vec<ProcessRecorder>>,
}

struct ProcessRecorder {
    socket: Arc<UnixStream>,
    thread: JoinHandle<Vec<Shape>>,
}

pub struct Recording {
    pub status: ExitStatus,
    /// How many of the program's processes have used CUDA.
    pub processes: usize,
    /// They are in the order of their first launches.
    pub(crate) shapes: Vec<Shape>,
    pub(crate) shared: Arc<Shared>,
}

impl Recording {
    /// How many launches are missing from the shares.
    pub fn untimed_launches(&self) -> usize {
        self.shapes.iter().map(|shape| shape.untimed_launches).sum()
    }
}

impl Program {
    /// The program shares this process's terminal, so its input and output are its own.
    pub fn start(
        program: &OsString,
        arguments: &[OsString],
        settings: RecordingSettings,
    ) -> Result<Self, String> {
        settings.selection.validate()?;
        if env::var_os(INJECTION_VARIABLE).is_some_and(|value| !value.is_empty()) {
            return Err(format!(
                "{INJECTION_VARIABLE} is set, so another tool is watching, and CUDA allows only one"
            ));
        }
        let cannot_prepare = |error| format!("cannot prepare the capture: {error}");
        let meeting_place =
            private_folder("warpfleet-", &env::temp_dir()).map_err(cannot_prepare)?;
        let library = meeting_place.path().join("libwarpfleet-capture.so");
        let socket = meeting_place.path().join(SOCKET_FILE);
        fs::write(&library, INJECTION).map_err(cannot_prepare)?;
        let listener = UnixListener::bind(&socket).map_err(cannot_prepare)?;
        let shared = Arc::new(Shared {
            store: Store::new(&settings.folder, settings.max_bytes).map_err(cannot_prepare)?,
            selection: settings.selection,
            notify: settings.notify,
        });

        let mut command = Command::new(program);
        if settings.watches_triton {
            command.env(
                "PYTHONPATH",
                python_path_with_hook(&shared.store.triton_notes()).map_err(cannot_prepare)?,
            );
        }
        let child = command
            .args(arguments)
            .env(INJECTION_VARIABLE, library)
            .env(SOCKET_VARIABLE, socket)
            .env(
                CUPTI_VARIABLE,
                env::join_paths(settings.cupti_paths).unwrap_or_default(),
            )
            .spawn()
            .map_err(|error| format!("cannot start {}: {error}", program.display()))?;

        let has_ended = Arc::new(AtomicBool::new(false));
        let acceptor = thread::spawn({
            let shared = shared.clone();
            let has_ended = has_ended.clone();
            move || accept_all(&listener, &shared, &has_ended)
        });
        Ok(Self {
            child,
            shared,
            meeting_place,
            has_ended,
            acceptor,
        })
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the program's end. A process that it has left behind runs on unwatched.
    pub fn wait(mut self) -> io::Result<Recording> {
        let status = self.child.wait()?;
        self.has_ended.store(true, Ordering::SeqCst);
        // This connection wakes the acceptor.
        UnixStream::connect(self.meeting_place.path().join(SOCKET_FILE))?;
        let recorders = self.acceptor.join().unwrap_or_default();

        let processes = recorders.len();
        let mut shapes = Vec::new();
        for recorder in recorders {
            // What the process has sent so far can still be read.
            _ = recorder.socket.shutdown(Shutdown::Read);
            shapes.extend(recorder.thread.join().unwrap_or_default());
        }
        Ok(Recording {
            status,
            processes,
            shapes,
            shared: self.shared,
        })
    }
}

/// Nobody else may read the program's data, or replace the library that the program loads.
fn private_folder(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

fn python_path_with_hook(folder: &Path) -> io::Result<OsString> {
    fs::create_dir(folder)?;
    fs::write(folder.join("sitecustomize.py"), TRITON_HOOK)?;
    let own_path = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let folders = [folder.canonicalize()?]
        .into_iter()
        .chain(own_path.iter().flat_map(env::split_paths));
    env::join_paths(folders).map_err(io::Error::other)
}

fn accept_all(
    listener: &UnixListener,
    shared: &Arc<Shared>,
    has_ended: &AtomicBool,
) -> Vec<ProcessRecorder> {
    let mut recorders = Vec::new();
    while let Ok((socket, _)) = listener.accept() {
        if has_ended.load(Ordering::SeqCst) {
            break;
        }
        let socket = Arc::new(socket);
        let thread = thread::spawn({
            let socket = socket.clone();
            let shared = shared.clone();
            move || {
                let shapes = record_process(&socket, &shared);
                // Otherwise a process whose recorder has failed would wait for an answer for ever.
                _ = socket.shutdown(Shutdown::Both);
                shapes
            }
        });
        recorders.push(ProcessRecorder { socket, thread });
    }
    recorders
}
