//! Follows the events of one process, and decides which of its launches get a snapshot.

use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::Shared;
use super::shapes::{Shape, Shapes};
use super::snapshot::{KnownMemory, Photographer, Snapshot};
use crate::code::Code;
use crate::wire::{Answer, Event, LaunchCall, Request, Wire};

/// The maps of so many tensors are remembered, and then all are forgotten.
const MAX_MAPPED_TENSORS: usize = 100_000;
/// A kernel whose grid shrinks with every launch would otherwise get thousands.
const MAX_SNAPSHOTS_OF_A_KERNEL: usize = 32;
/// These libraries' kernels wait for other GPUs, so waiting for such a kernel could deadlock the program.
const COMMUNICATION_LIBRARIES: [&str; 2] = ["nccl", "nvshmem"];

/// Reads a process's events until it has gone.
pub fn record_process(socket: &UnixStream, shared: &Shared) -> Vec<Shape> {
    let mut process = PausedProcess {
        socket: BufReader::new(socket),
    };
    let mut recorder = Recorder {
        shared,
        shapes: Shapes::default(),
        memory: KnownMemory::default(),
        cubins: Vec::new(),
        kernels: HashMap::new(),
        code: HashMap::new(),
        snapshot_counts: HashMap::new(),
        under_way: None,
        run_shapes: HashMap::new(),
        has_begun_run: false,
        has_textures: false,
        why_stuck: None,
    };
    while let Ok(event) = Event::read_from(&mut process.socket) {
        if recorder.handle(event, &mut process).is_err() {
            break;
        }
    }

    if let Some(under_way) = &recorder.under_way {
        let made = under_way.snapshot.calls.len();
        let why = match shared.selection.run_launches {
            Some(wanted) => format!("the program ended after {made} of the {wanted} launches"),
            None => "the program ended during the launch".into(),
        };
        recorder.end_snapshot(Err(why));
    }
    recorder.shapes.into_joined()
}

/// The requests that a process answers while it waits before or after a launch.
pub struct PausedProcess<'a> {
    socket: BufReader<&'a UnixStream>,
}

impl PausedProcess<'_> {
    fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut bytes = Vec::new();
        request.write_to(&mut bytes)?;
        self.socket.get_mut().write_all(&bytes)
    }

    fn ask(&mut self, request: &Request) -> Result<Answer, String> {
        match self
            .send(request)
            .and_then(|()| Answer::read_from(&mut self.socket))
        {
            Ok(Answer::Failed { text }) => Err(text),
            Ok(answer) => Ok(answer),
            Err(_) => Err("the program ended during the snapshot".into()),
        }
    }

    pub fn read_memory(&mut self, range: &Range<u64>) -> Result<Vec<u8>, String> {
        let bytes = range.end - range.start;
        match self.ask(&Request::ReadMemory {
            address: range.start,
            bytes,
        })? {
            Answer::Memory { contents } if contents.0.len() as u64 == bytes => Ok(contents.0),
            _ => Err("its memory cannot be read".into()),
        }
    }

    pub fn find_variable(&mut self, name: &str) -> Option<Range<u64>> {
        match self.ask(&Request::FindVariable { name: name.into() }) {
            Ok(Answer::Variable { address, bytes }) if bytes > 0 => {
                Some(address..address.checked_add(bytes)?)
            }
            _ => None,
        }
    }
}

struct Recorder<'a> {
    shared: &'a Shared,
    shapes: Shapes,
    memory: KnownMemory,
    /// Every cubin that the driver has loaded, in order.
    cubins: Vec<Arc<[u8]>>,
    /// By mangled name.
    kernels: HashMap<String, KernelState>,
    /// By module and mangled name.
    code: HashMap<(u64, String), Arc<Code>>,
    /// By module and mangled name.
    snapshot_counts: HashMap<(u64, String), usize>,
    under_way: Option<SnapshotUnderWay>,
    /// For each launch of a run, by its correlation, the shape that has the run's snapshot.
    run_shapes: HashMap<u32, usize>,
    has_begun_run: bool,
    has_textures: bool,
    /// Once the GPU has failed or has not become idle, it is not waited for again.
    why_stuck: Option<String>,
}

struct KernelState {
    is_wanted: bool,
    launches: u64,
}

struct SnapshotUnderWay {
    shape: usize,
    snapshot: Snapshot,
}

impl Recorder<'_> {
    fn handle(&mut self, event: Event, process: &mut PausedProcess<'_>) -> io::Result<()> {
        match event {
            Event::Problem { text } => (self.shared.notify)(&text),
            Event::Allocated {
                address,
                bytes,
                kind,
            } => self.memory.allocations.add(address, bytes, kind),
            Event::Freed { address, bytes } => self.free(address, bytes),
            Event::CubinLoaded { cubin } => self.cubins.push(cubin.0.into()),
            Event::TensorMapEncoded { map } => {
                if self.memory.tensor_maps.len() == MAX_MAPPED_TENSORS {
                    self.memory.tensor_maps.clear();
                }
                let maps = self.memory.tensor_maps.entry(map.address).or_default();
                if !maps.contains(&map) {
                    maps.push(map);
                }
            }
            Event::TextureCreated => self.has_textures = true,
            Event::Copied => {
                if let Some(under_way) = &mut self.under_way {
                    under_way
                        .snapshot
                        .obstacles
                        .insert("the program copies or sets memory between the launches");
                }
            }
            Event::Timed { time } => {
                if let Some(shape) = self.run_shapes.remove(&time.correlation) {
                    self.shapes.all[shape].run_time_ns += time.duration_ns;
                }
                self.shapes.add_time(&time);
            }
            Event::Launch { call } => {
                let request = self.before_launch(call, process);
                return process.send(&request);
            }
            Event::Launched { has_succeeded } => {
                self.after_launch(has_succeeded, process);
                return process.send(&Request::Proceed);
            }
        }
        Ok(())
    }

    fn free(&mut self, address: u64, bytes: u64) {
        self.memory.allocations.remove(address, bytes);
        let mut regions = self
            .under_way
            .iter()
            .flat_map(|under_way| &under_way.snapshot.regions);
        if regions.any(|region| region.range.contains(&address)) {
            self.end_snapshot(Err(
                "the program frees their memory between the launches".into()
            ));
        }
    }

    fn before_launch(&mut self, call: LaunchCall, process: &mut PausedProcess<'_>) -> Request {
        let shape = self.shapes.add_launch(&call);
        tracing::debug!(shape, ?call);
        if self.is_wanted(&call, shape) && self.under_way.is_none() {
            self.has_begun_run = self.shared.selection.run_launches.is_some();
            self.under_way = Some(SnapshotUnderWay {
                shape,
                snapshot: Snapshot::default(),
            });
        }
        let Some(under_way) = &self.under_way else {
            return Request::Proceed;
        };
        if self.has_begun_run {
            self.run_shapes.insert(call.correlation, under_way.shape);
        }

        match self.add_to_snapshot(call, process) {
            Ok(()) => Request::ProceedAndReport,
            Err(why) => {
                self.end_snapshot(Err(why));
                Request::Proceed
            }
        }
    }

    /// Counts the launch, and tells whether a snapshot should begin with it.
    fn is_wanted(&mut self, call: &LaunchCall, shape: usize) -> bool {
        let selection = &self.shared.selection;
        let kernel = self
            .kernels
            .entry(call.kernel.clone())
            .or_insert_with(|| KernelState {
                is_wanted: selection.wants_kernel(&call.kernel),
                launches: 0,
            });
        kernel.launches += 1;

        let is_due = selection
            .occurrence
            .is_none_or(|wanted| wanted == kernel.launches);
        kernel.is_wanted
            && is_due
            && !self.has_begun_run
            && self.shapes.all[shape].snapshot.is_none()
    }

    fn add_to_snapshot(
        &mut self,
        call: LaunchCall,
        process: &mut PausedProcess<'_>,
    ) -> Result<(), String> {
        if COMMUNICATION_LIBRARIES
            .iter()
            .any(|library| call.kernel.contains(library))
        {
            return Err("it communicates with other GPUs".into());
        }
        let count = self
            .snapshot_counts
            .entry((call.module, call.kernel.clone()))
            .or_default();
        *count += usize::from(!self.has_begun_run);
        if *count > MAX_SNAPSHOTS_OF_A_KERNEL {
            return Err(format!(
                "only the first {MAX_SNAPSHOTS_OF_A_KERNEL} shapes of a kernel get a snapshot; choose a later one with --occurrence"
            ));
        }
        let code = self.code_of(&call, process)?;
        self.synchronise(process)?;
        self.with_photographer(process, |photographer| photographer.add_call(call, code))
    }

    fn after_launch(&mut self, has_succeeded: bool, process: &mut PausedProcess<'_>) {
        let wanted = self.shared.selection.run_launches.unwrap_or(1) as usize;
        if !has_succeeded {
            self.end_snapshot(Err("the driver refused the program's launch".into()));
        } else if self
            .under_way
            .as_ref()
            .is_some_and(|under_way| under_way.snapshot.calls.len() >= wanted)
        {
            let result = self.synchronise(process).and_then(|()| {
                self.with_photographer(process, |photographer| photographer.complete())
            });
            self.end_snapshot(result);
        }
    }

    fn with_photographer(
        &mut self,
        process: &mut PausedProcess<'_>,
        work: impl FnOnce(&mut Photographer<'_, '_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some(under_way) = &mut self.under_way else {
            return Ok(());
        };
        work(&mut Photographer {
            process,
            memory: &self.memory,
            store: &self.shared.store,
            snapshot: &mut under_way.snapshot,
        })
    }

    fn end_snapshot(&mut self, result: Result<(), String>) {
        if let Some(SnapshotUnderWay {
            shape,
            mut snapshot,
        }) = self.under_way.take()
        {
            if self.has_textures {
                snapshot
                    .obstacles
                    .insert("the program uses textures or surfaces");
            }
            self.shapes.all[shape].snapshot = Some(result.map(|()| snapshot));
        }
    }

    fn synchronise(&mut self, process: &mut PausedProcess<'_>) -> Result<(), String> {
        if self.why_stuck.is_none() {
            self.why_stuck = process.ask(&Request::Synchronise).err();
        }
        self.why_stuck.clone().map_or(Ok(()), Err)
    }

    fn code_of(
        &mut self,
        call: &LaunchCall,
        process: &mut PausedProcess<'_>,
    ) -> Result<Arc<Code>, String> {
        let key = (call.module, call.kernel.clone());
        if let Some(code) = self.code.get(&key) {
            return Ok(code.clone());
        }
        let Answer::Image {
            image,
            triton_cache,
        } = process.ask(&Request::ReadImage)?
        else {
            return Err("its module cannot be read".into());
        };
        let namesakes = self
            .code
            .iter()
            .filter(|((_, kernel), _)| *kernel == call.kernel);
        let taken = Vec::from_iter(namesakes.map(|(_, code)| &code.cubin));
        let mut cubins = self.cubins.clone();
        cubins.retain(|cubin| !taken.iter().any(|other| Arc::ptr_eq(other, cubin)));
        let code = Arc::new(Code::find(
            &call.kernel,
            &image.0,
            &cubins,
            triton_cache.as_ref(),
        )?);
        self.code.insert(key, code.clone());
        Ok(code)
    }
}
