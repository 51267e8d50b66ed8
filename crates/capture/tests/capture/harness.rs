//! Builds the pretend program, captures it, and replays its launches in the emulator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::{env, fs};

use tempfile::TempDir;
use warpfleet_capture::{
    Fate, Finishing, Gpu, KernelReport, Program, RecordingSettings, Selection, SourceFiles, finish,
};
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_matrix::Request;
use warpfleet_model::{Blobs, Launch, Outcome, Reason, Target};
use warpfleet_submitter::Draft;

pub const KERNELS: &str = include_str!("kernels.cu");

/// The folder with the program, its driver and its modules.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pretend-driver");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("kernels.cu"), KERNELS).unwrap();
    fs::write(folder.join("driver.cc"), include_str!("pretend_driver.cc")).unwrap();

    let script = r#"
        for form in fatbin cubin ptx; do "$1" -arch=sm_80 --$form kernels.cu; done
        c++ -std=c++17 -w -shared -fPIC -I"$(dirname "$1")/../include" driver.cc -o libcuda.so.1 -Wl,-soname,libcuda.so.1
        c++ libcuda.so.1 -Wl,-rpath,"$PWD" -o program"#;
    let nvcc = env::var_os("WARPFLEET_TEST_NVCC").unwrap();
    let status = Command::new("sh")
        .args(["-ec", script, "sh"])
        .arg(nvcc)
        .current_dir(&folder)
        .status();
    assert!(status.unwrap().success());
    folder
});

/// A test double for a GPU. It executes the kernels' PTX in place of their cubin.
struct EmulatedGpu {
    profile: Profile,
}

impl EmulatedGpu {
    fn new() -> Self {
        let mut profiles = Profile::built_in().into_iter();
        Self {
            profile: profiles.find(|profile| profile.name() == "a100").unwrap(),
        }
    }
}

impl Gpu for EmulatedGpu {
    fn target(&self, _: &str) -> Option<Target> {
        Some(self.profile.target())
    }

    fn run_once(
        &mut self,
        _: &str,
        launch: &Launch,
        blobs: &Blobs,
        wanted: &[usize],
    ) -> Result<Vec<Vec<u8>>, Reason> {
        let mut blobs = blobs.clone();
        let ptx = blobs.insert(fs::read(BUILT.join("kernels.ptx")).unwrap());
        let mut launch = launch.clone();
        for call in &mut launch.timed {
            call.module = ptx;
        }
        let buffers = Emulator::default().execute_in_full(&launch, &blobs, &self.profile)?;
        Ok(wanted.iter().map(|&index| buffers[index].clone()).collect())
    }

    fn time(&mut self, _: &str, launch: &Launch, blobs: &Blobs) -> Outcome {
        Emulator::default().run(launch, blobs, &self.profile, &AtomicBool::new(false))
    }
}

pub struct Options {
    pub selection: Selection,
    pub share: f64,
    pub max_bytes: u64,
    /// The text of a source file to follow.
    pub source: Option<String>,
}

impl Options {
    pub fn all() -> Self {
        Self {
            selection: Selection::default(),
            share: 1.0,
            max_bytes: 1 << 20,
            source: None,
        }
    }

    pub fn kernel(pattern: &str) -> Self {
        let mut options = Self::all();
        options.selection.patterns.push(pattern.into());
        options
    }
}

pub struct Capture {
    /// It holds `kernels.cu`, and the benchmark files in `capture`.
    pub home: TempDir,
    pub status: Option<i32>,
    pub kernels: Vec<KernelReport>,
}

impl Capture {
    pub fn of(options: Options) -> Self {
        let home = TempDir::new().unwrap();
        let folder = home.path().join("capture");
        fs::create_dir(&folder).unwrap();
        let mut sources = SourceFiles::default();
        if let Some(text) = options.source {
            sources.files.push(home.path().join("kernels.cu"));
            fs::write(&sources.files[0], text).unwrap();
        }

        let settings = RecordingSettings {
            selection: options.selection,
            folder: folder.clone(),
            max_bytes: options.max_bytes,
            cupti_paths: vec![BUILT.join("libcuda.so.1")],
            watches_triton: false,
            notify: |text| panic!("{text}"),
        };
        let program = Program::start(
            &BUILT.join("program").into(),
            &[BUILT.clone().into()],
            settings,
        );
        let recording = program.unwrap().wait().unwrap();
        let finishing = Finishing {
            folder: &folder,
            program: "program",
            share: options.share,
            sources: &sources,
            keeps_files: true,
            is_cancelled: &|| false,
        };
        let (kernels, _) = finish(&recording, &finishing, &mut EmulatedGpu::new()).unwrap();
        Self {
            home,
            status: recording.status.code(),
            kernels,
        }
    }

    /// A line for each chosen kernel.
    pub fn summary(&self) -> String {
        let mut lines = String::new();
        for kernel in &self.kernels {
            let fate = match &kernel.fate {
                Fate::NotChosen => continue,
                // What follows a colon may hold an address.
                Fate::Failed(why) => why.split(':').next().unwrap().into(),
                Fate::Written(benchmark)
                    if benchmark.remarks.is_empty() && benchmark.is_checked =>
                {
                    "checked".into()
                }
                Fate::Written(benchmark) => benchmark.remarks.join("; "),
            };
            lines += &format!(
                "{} {:.0}% x{}: {fate}\n",
                kernel.name,
                100.0 * kernel.share,
                kernel.launches
            );
        }
        lines
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home
            .path()
            .join("capture")
            .join(format!("{name}.toml"))
    }

    /// A benchmark file, without the hashes in its paths.
    pub fn file(&self, name: &str) -> String {
        let hash = regex::Regex::new("/[0-9a-f]{16}").unwrap();
        hash.replace_all(&fs::read_to_string(self.path(name)).unwrap(), "/HASH")
            .into()
    }

    pub fn run(&self, name: &str) -> Outcome {
        let mut gpu = EmulatedGpu::new();
        let request = Request {
            roots: vec![self.path(name).display().to_string()],
            targets: Vec::new(),
            axes: Vec::new(),
        };
        let prepared = Draft::load(request)
            .unwrap()
            .prepare(&[gpu.profile.target()], &|_| ())
            .unwrap();
        let launch = prepared.resolve(prepared.list[0]).unwrap().launch.unwrap();
        gpu.time("", &launch, &prepared.blobs)
    }
}
