//! Makes a launch of a snapshot, and finds out on a GPU how that launch is checked.

mod addresses;
mod assemble;
mod experiments;
mod number_type;
mod outputs;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use warpfleet_model::{BlobId, Blobs, Fill, Launch, Outcome, Reason, Target};

use self::addresses::AddressSpace;
use crate::code::{Code, ParameterFacts};
use crate::record::{Snapshot, Store};

/// The machine's GPUs, each known by its UUID. A kernel's fault must not end the caller's process.
pub trait Gpu {
    fn target(&self, uuid: &str) -> Option<Target>;

    /// Runs the timed calls once on fresh buffers, and gives what the `wanted` ones then hold.
    fn run_once(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        wanted: &[usize],
    ) -> Result<Vec<Vec<u8>>, Reason>;

    /// Checks and times the launch, as an agent does.
    fn time(&mut self, uuid: &str, launch: &Launch, blobs: &Blobs) -> Outcome;
}

/// A launch that repeats some of the program's.
pub struct Replay {
    pub uuid: String,
    /// Its buffers all have fills of `Fill::Data`.
    pub launch: Launch,
    /// One for each timed call.
    pub kernels: Vec<ReplayedKernel>,
    /// The modules, the buffers' contents and the expected outputs.
    pub data: HashMap<BlobId, Arc<[u8]>>,
    /// The buffers with an output whose type was guessed from its values.
    pub guessed: BTreeSet<usize>,
    /// Why some or all of what the launch wrote is not checked.
    pub why_unchecked: Option<&'static str>,
    /// What each buffer held after the program's launch.
    after: Vec<Arc<[u8]>>,
    addresses: AddressSpace,
}

#[derive(Clone)]
pub struct ReplayedKernel {
    pub code: Arc<Code>,
    pub parameters: Vec<ParameterFacts>,
    /// The PTX exists, and the emulator can make sense of the arguments.
    pub has_usable_ptx: bool,
}

impl Replay {
    /// Fails, with the likely cause, unless the replay writes what the program's launch wrote.
    pub fn of(snapshot: &Snapshot, store: &Store, gpu: &mut dyn Gpu) -> Result<Self, String> {
        let mut attempt = |joins_neighbours| {
            let mut replay = assemble::assemble(snapshot, store, joins_neighbours)?;
            experiments::add_check(&mut replay, gpu)?;
            match replay.why_unchecked {
                // Without a full check, nothing would show that the obstacle does no harm.
                Some(why) if !snapshot.obstacles.is_empty() => {
                    Err(format!("its replay cannot be verified, since {why}"))
                }
                _ => Ok(replay),
            }
        };
        let mut result = attempt(false);
        // A pointer to the start of one allocation may be meant as the end of the one before it.
        if result.is_err()
            && assemble::has_neighbours(snapshot)
            && let Ok(joined) = attempt(true)
        {
            result = Ok(joined);
        }
        result.map_err(|cause| match snapshot.obstacles.first() {
            Some(obstacle) => format!("{obstacle}, and {cause}"),
            None => cause,
        })
    }

    pub fn contents(&self, buffer: usize) -> &[u8] {
        match self.launch.buffers[buffer].fill {
            Fill::Data(id) => &self.data[&id],
            _ => &[],
        }
    }

    fn add_data(&mut self, bytes: impl Into<Arc<[u8]>>) -> BlobId {
        let bytes = bytes.into();
        let id = BlobId::of(&bytes);
        self.data.insert(id, bytes);
        id
    }

    fn set_contents(&mut self, buffer: usize, bytes: Vec<u8>) {
        self.launch.buffers[buffer].fill = Fill::Data(self.add_data(bytes));
    }

    fn drop_unused_data(&mut self) {
        let used = self.launch.blobs();
        self.data.retain(|id, _| used.contains(id));
    }

    fn blobs(&self) -> Blobs {
        self.data.clone().into_iter().collect()
    }
}
