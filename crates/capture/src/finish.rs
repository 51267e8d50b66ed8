//! Chooses among a recording's kernels, and writes a benchmark file for each that passes its own check.

use std::cmp::Reverse;
use std::path::Path;

use warpfleet_matrix::Request;
use warpfleet_model::{Measurement, Target};
use warpfleet_ptx::cpp_name;
use warpfleet_submitter::Draft;
use warpfleet_wording::{duration, signed_percent};

use crate::files::{
    CallCode, Folder, Heading, MATRIX_FILE, SourceFiles, matrix_text, write_benchmark,
};
use crate::names::{numbered, short_name};
use crate::record::{Recording, Shape, Snapshot};
use crate::replay::{Gpu, Replay};

/// A kernel from its source may differ from the program's by this share of its time without a remark.
const MAX_SOURCE_DIFFERENCE: f64 = 0.1;
/// A shape gets a remark if its launches and its replay differ in time by more than this factor.
const MAX_SPREAD: u64 = 2;
/// Below this, a cold cache alone explains such a spread.
const MIN_SPREAD_NS: u64 = 20_000;

const MAX_BENCHMARKS: usize = 1000;

pub struct Finishing<'a> {
    pub folder: &'a Path,
    /// The program's name, without its arguments, which may hold secrets.
    pub program: &'a str,
    /// Unless kernels are chosen by name, the most costly ones are taken until they make up this share of the time.
    pub share: f64,
    pub sources: &'a SourceFiles,
    /// Without this, each benchmark's files are deleted once it has been timed.
    pub keeps_files: bool,
    /// Once this is true, no further benchmark is begun.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// One shape of one kernel, or a run of launches.
pub struct KernelReport {
    /// It is unique in the program, and is the name of the benchmark.
    pub name: String,
    /// The kernel's name in C++.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub launches: usize,
    /// Its share of the time of all the program's kernels.
    pub share: f64,
    /// The median time of its launches in the program, or the sum for a run.
    pub program_ns: Option<f64>,
    pub fate: Fate,
}

pub enum Fate {
    NotChosen,
    Failed(String),
    Written(Benchmark),
}

pub struct Benchmark {
    /// The time of the file, with a cold cache.
    pub time_ns: f64,
    pub is_checked: bool,
    /// The file has PTX or a source, so it runs on profiles too.
    pub runs_on_profiles: bool,
    pub follows_source: bool,
    pub remarks: Vec<String>,
}

/// Returns all kernels, the most costly first, and the size of the files.
pub fn finish(
    recording: &Recording,
    finishing: &Finishing<'_>,
    gpu: &mut dyn Gpu,
) -> Result<(Vec<KernelReport>, u64), String> {
    let selection = &recording.shared.selection;
    // Shapes are numbered by the size of their grid, so that a program that reorders its launches keeps their names.
    let mut in_order = Vec::from_iter(&recording.shapes);
    in_order.sort_by_key(|shape| shape.grid.map(u128::from).iter().product::<u128>());
    let names = numbered(
        in_order
            .iter()
            .map(|shape| short_name(&shape.kernel))
            .collect(),
    );
    let mut shapes = Vec::from_iter(in_order.into_iter().zip(names));
    shapes.sort_by_key(|(shape, _)| Reverse(shape.total_ns()));
    let total_ns = recording
        .shapes
        .iter()
        .map(Shape::total_ns)
        .sum::<u64>()
        .max(1) as f64;

    let mut writer = Writer {
        recording,
        finishing,
        gpu,
        folder: Folder::new(finishing.folder, recording.shared.store.max_file_bytes),
        written_count: 0,
    };
    let mut reports = Vec::new();
    let mut share_so_far = 0.0;
    for (shape, name) in shapes {
        let mut report = KernelReport {
            kernel: cpp_name(&shape.kernel),
            grid: shape.grid,
            block: shape.block,
            launches: shape.times_ns.len(),
            share: shape.total_ns() as f64 / total_ns,
            program_ns: shape.median_ns().map(|time| time as f64),
            fate: Fate::NotChosen,
            name,
        };
        let is_chosen = if selection.patterns.is_empty() {
            share_so_far < finishing.share || finishing.share >= 1.0
        } else {
            selection.wants_benchmark(&report.name, &shape.kernel)
        };
        share_so_far += report.share;

        if let Some(launches) = selection.run_launches
            && shape.snapshot.is_some()
        {
            let name = format!("{}-and-{}-more", report.name, launches - 1);
            reports.insert(
                0,
                KernelReport {
                    fate: writer.fate_of(shape, &name),
                    name,
                    kernel: report.kernel.clone(),
                    launches: launches as usize,
                    share: shape.run_time_ns as f64 / total_ns,
                    program_ns: Some(shape.run_time_ns as f64),
                    ..report
                },
            );
        } else if is_chosen {
            report.fate = writer.fate_of(shape, &report.name);
        }
        reports.push(report);
    }

    writer.add_matrix(&reports)?;
    Ok((reports, writer.folder.bytes()))
}

struct Writer<'a> {
    recording: &'a Recording,
    finishing: &'a Finishing<'a>,
    gpu: &'a mut dyn Gpu,
    folder: Folder,
    written_count: usize,
}

impl Writer<'_> {
    fn fate_of(&mut self, shape: &Shape, name: &str) -> Fate {
        let written = match &shape.snapshot {
            None if shape.is_unseen => {
                Err("only a CUDA graph or another kernel launches it".into())
            }
            None => return Fate::NotChosen,
            Some(Err(why)) => Err(why.clone()),
            Some(Ok(_)) if (self.finishing.is_cancelled)() => {
                Err("the capture was interrupted".into())
            }
            Some(Ok(_)) if self.written_count == MAX_BENCHMARKS => {
                Err(format!("a matrix may have {MAX_BENCHMARKS} benchmarks"))
            }
            Some(Ok(snapshot)) => self.write(snapshot, name),
        };
        if written.is_ok() && self.finishing.keeps_files {
            self.folder.keep();
        }
        self.folder.discard();

        match written {
            Ok(mut benchmark) => {
                self.written_count += 1;
                let selection = &self.recording.shared.selection;
                if selection.occurrence.is_none() && selection.run_launches.is_none() {
                    benchmark
                        .remarks
                        .extend(remark_on_spread(shape, benchmark.time_ns as u64));
                }
                Fate::Written(benchmark)
            }
            Err(why) => Fate::Failed(why),
        }
    }

    fn write(&mut self, snapshot: &Snapshot, name: &str) -> Result<Benchmark, String> {
        let replay = Replay::of(snapshot, &self.recording.shared.store, self.gpu)?;
        let target = self
            .gpu
            .target(&replay.uuid)
            .ok_or("its GPU is not visible here")?;
        let mut remarks = Vec::from_iter(
            replay
                .why_unchecked
                .map(|why| format!("not all that it writes is checked, since {why}")),
        );

        let captured = Vec::from_iter(replay.kernels.iter().map(|_| CallCode::Captured));
        let mut measurement = self.write_and_time(&replay, &captured, name, &target)?;
        let mut follows_source = false;
        match self.point_at_source(&replay, name, &target) {
            Ok(None) => {}
            Ok(Some(of_source)) => {
                let difference = of_source.time_ns / measurement.time_ns - 1.0;
                if difference.abs() > MAX_SOURCE_DIFFERENCE {
                    remarks.push(format!("its source's time differs from the program's code by {}; give the program's compiler options with --option", signed_percent(difference)));
                }
                measurement = of_source;
                follows_source = true;
            }
            Err(why) => {
                remarks.push(format!(
                    "it keeps the program's code, and does not follow its source: {why}"
                ));
                self.folder.discard();
                self.write_file(&replay, &captured, name, &target)?;
            }
        }

        Ok(Benchmark {
            time_ns: measurement.time_ns,
            is_checked: measurement.checked,
            runs_on_profiles: follows_source
                || replay.kernels.iter().all(|kernel| kernel.has_usable_ptx),
            follows_source,
            remarks,
        })
    }

    /// Replaces the file by one that names the user's sources, if any of them has one of the kernels.
    fn point_at_source(
        &mut self,
        replay: &Replay,
        name: &str,
        target: &Target,
    ) -> Result<Option<Measurement>, String> {
        let triton_notes = self.recording.shared.store.triton_notes();
        let code =
            self.finishing
                .sources
                .code_of(replay, target, self.folder.path(), &triton_notes)?;
        if code.iter().all(|code| matches!(code, CallCode::Captured)) {
            return Ok(None);
        }
        self.folder.discard();
        self.write_and_time(replay, &code, name, target).map(Some)
    }

    fn write_file(
        &mut self,
        replay: &Replay,
        code: &[CallCode],
        name: &str,
        target: &Target,
    ) -> Result<String, String> {
        let heading = Heading {
            name,
            program: self.finishing.program,
            gpu: &target.name,
        };
        let options = self.finishing.sources.options_in(self.folder.path());
        let path = write_benchmark(&heading, replay, code, &options, &mut self.folder)?;
        Ok(path.to_string_lossy().into())
    }

    /// The file is read back as `run` would read it, so what is reported is true of the file.
    fn write_and_time(
        &mut self,
        replay: &Replay,
        code: &[CallCode],
        name: &str,
        target: &Target,
    ) -> Result<Measurement, String> {
        let request = Request {
            roots: vec![self.write_file(replay, code, name, target)?],
            targets: Vec::new(),
            axes: Vec::new(),
        };
        let invalid = |error| format!("a benchmark file cannot describe it: {error}");
        let prepared = Draft::load(request)
            .and_then(|draft| draft.prepare(std::slice::from_ref(target), &|_| {}))
            .map_err(invalid)?;
        let cell = prepared.list.first().ok_or("its file has no cell")?;
        let launch = prepared.resolve(*cell).map_err(invalid)?.launch;
        launch
            .and_then(|launch| self.gpu.time(&replay.uuid, &launch, &prepared.blobs))
            .map_err(|reason| format!("its benchmark fails: {reason}"))
    }

    fn add_matrix(&mut self, reports: &[KernelReport]) -> Result<(), String> {
        let written = reports
            .iter()
            .filter(|report| matches!(report.fate, Fate::Written(_)));
        let names = Vec::from_iter(written.map(|report| report.name.as_str()));
        if names.is_empty() || !self.finishing.keeps_files {
            return Ok(());
        }
        let path = self.folder.path().join(MATRIX_FILE);
        std::fs::write(&path, matrix_text(&names))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    }
}

/// A counter among the arguments, or the data, may change how much work a launch does.
fn remark_on_spread(shape: &Shape, replayed_ns: u64) -> Option<String> {
    let mut times = shape.times_ns.clone();
    times.sort_unstable();
    let tenth = times.len() / 10;
    let fast = *times.get(tenth)?;
    let slow = times[times.len() - 1 - tenth];
    (slow.max(replayed_ns) > MAX_SPREAD * fast.min(replayed_ns) + MIN_SPREAD_NS).then(|| {
        format!(
            "its replay takes {}, and most of its launches in the program from {} to {}; the file has the first, and --occurrence chooses another",
duration(replayed_ns as f64),
            duration(fast as f64), duration(slow as f64)
        )
    })
}
