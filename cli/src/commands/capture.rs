//! `capture`: runs a program, and writes its launches as benchmark files.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use warpfleet_agent::{Replayer, find_cupti};
use warpfleet_capture::{
    Finishing, Gpu, Program, Recording, RecordingSettings, Selection, SourceFiles, finish,
};
use warpfleet_model::{Blobs, Launch, Outcome, Reason, Target};

use crate::arguments::Capture;
use crate::console::note;
use crate::failure::Failure;
use crate::output::{CaptureSummary, write_kernel_list, write_kernel_rows};
use crate::system::signals::Interrupts;

const KERNEL_LIST: &str = "kernels.csv";

pub async fn capture(options: Capture) -> Result<(), Failure> {
    for path in options.sources.iter().chain(&options.include_folders) {
        fs::metadata(path).map_err(|error| {
            Failure::BadInput(format!("cannot read {}: {error}", path.display()))
        })?;
    }
    let replayer = Replayer::discover()
        .await
        .map_err(|problem| Failure::Failed(format!("`capture` needs a GPU: {problem}")))?;
    let cupti_paths = find_cupti().map_err(Failure::BadInput)?;
    let is_folder_new = prepare_folder(&options.output)?;

    let folder = options.output.clone();
    let result = record_and_finish(options, cupti_paths, replayer).await;
    if is_folder_new {
        // This fails unless nothing was written.
        _ = fs::remove_dir(folder);
    }
    match shell_status(result?) {
        0 => Ok(()),
        status => Err(Failure::ProgramStatus(status)),
    }
}

/// Returns whether the folder had to be made. One with files is refused, since people edit captured files.
fn prepare_folder(folder: &Path) -> Result<bool, Failure> {
    match folder.read_dir().map(|mut entries| entries.next()) {
        Ok(None) => Ok(false),
        Ok(Some(entry)) => Err(Failure::BadInput(format!(
            "{} already holds {}; delete the folder, or name another with --output",
            folder.display(),
            entry?.file_name().display()
        ))),
        Err(_) => fs::create_dir_all(folder)
            .map(|()| true)
            .map_err(|error| Failure::cannot_write(folder, &error)),
    }
}

async fn record_and_finish(
    options: Capture,
    cupti_paths: Vec<PathBuf>,
    replayer: Replayer,
) -> Result<ExitStatus, Failure> {
    let settings = RecordingSettings {
        selection: Selection {
            patterns: options.kernels.clone(),
            occurrence: options.occurrence,
            run_launches: options.launches,
        },
        folder: options.output.clone(),
        max_bytes: options.max_size,
        cupti_paths,
        watches_triton: source_files(&options).has_python(),
        notify: |text| note(format!("warpfleet: {text}")),
    };
    let recording = record(&options.command, settings).await?;
    let status = recording.status;

    if recording.processes > 0 {
        note("warpfleet: replaying the launches, to check and time them.");
    }

    let is_cancelled = Arc::new(AtomicBool::new(false));
    let mut interrupts = Interrupts::catch()?;
    let mut gpu = LocalGpu {
        replayer,
        runtime: Handle::current(),
    };
    let mut finishing = spawn_blocking({
        let is_cancelled = is_cancelled.clone();
        move || write_files(&options, &recording, &mut gpu, &is_cancelled)
    });
    let written = loop {
        tokio::select! {
            written = &mut finishing => break written?,
            () = interrupts.next() => is_cancelled.store(true, Ordering::Relaxed),
        }
    };
    match written {
        Err(failure) if !status.success() => note(format!("error: {failure}")),
        other => other?,
    }
    Ok(status)
}

/// Ctrl-C reaches the program from the terminal, and SIGTERM and SIGHUP are passed on. In each case, what was recorded is kept.
async fn record(command: &[OsString], settings: RecordingSettings) -> Result<Recording, Failure> {
    let _interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let program =
        Program::start(&command[0], &command[1..], settings).map_err(Failure::BadInput)?;

    let process = Pid::from_raw(program.process_id() as i32);
    let mut waiting = spawn_blocking(|| program.wait());
    loop {
        tokio::select! {
            recording = &mut waiting => return Ok(recording??),
            _ = terminate.recv() => {
                _ = process.map(|process| kill_process(process, Signal::TERM));
            }
            _ = hang_up.recv() => {
                _ = process.map(|process| kill_process(process, Signal::HUP));
            }
        }
    }
}

fn write_files(
    options: &Capture,
    recording: &Recording,
    gpu: &mut LocalGpu,
    is_cancelled: &AtomicBool,
) -> Result<(), Failure> {
    let program = Path::new(&options.command[0])
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();

    let finishing = Finishing {
        folder: &options.output,
        program: &program,
        // A tracked kernel must not come and go with its share.
        share: if options.rows.is_some() {
            1.0
        } else {
            options.share
        },
        sources: &source_files(options),
        keeps_files: options.rows.is_none(),
        is_cancelled: &|| is_cancelled.load(Ordering::Relaxed),
    };
    let (kernels, bytes) = finish(recording, &finishing, gpu).map_err(Failure::Failed)?;
    note(
        CaptureSummary {
            options,
            processes: recording.processes,
            untimed_launches: recording.untimed_launches(),
            kernels: &kernels,
            bytes,
        }
        .to_text()?,
    );

    let (path, written) = match &options.rows {
        Some(path) => (path.clone(), write_kernel_rows(path, &kernels)),
        None if kernels.is_empty() => return Ok(()),
        None => (
            options.output.join(KERNEL_LIST),
            write_kernel_list(&options.output.join(KERNEL_LIST), &kernels),
        ),
    };
    written.map_err(|error| Failure::cannot_write(&path, &error))
}

fn source_files(options: &Capture) -> SourceFiles {
    SourceFiles {
        files: options.sources.clone(),
        include_folders: options.include_folders.clone(),
        options: options.options.clone(),
    }
}

/// The status that a shell would report.
fn shell_status(status: ExitStatus) -> u8 {
    status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .unwrap_or(1) as u8
}

struct LocalGpu {
    replayer: Replayer,
    runtime: Handle,
}

impl Gpu for LocalGpu {
    fn target(&self, uuid: &str) -> Option<Target> {
        self.replayer
            .gpus
            .iter()
            .find(|gpu| gpu.uuid.as_deref() == Some(uuid))
            .cloned()
    }

    fn run_once(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        wanted: &[usize],
    ) -> Result<Vec<Vec<u8>>, Reason> {
        self.runtime
            .block_on(self.replayer.run_once(uuid, launch, blobs, wanted))
    }

    fn time(&mut self, uuid: &str, launch: &Launch, blobs: &Blobs) -> Outcome {
        self.runtime
            .block_on(self.replayer.time(uuid, launch, blobs))
    }
}
