//! Adds the user's own file and line to a fault that the emulator has reported by its PTX line.
//!
//! Timed modules name no source lines, so that a new comment does not change their hashes. Their listings
//! are the same instructions with those lines.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use warpfleet_model::{BlobId, Build, LeaseOutcome};
use warpfleet_ptx::{Instruction, MAX_SOURCE_BYTES, Module};
use warpfleet_store::leases::{self, Claim};
use warpfleet_store::{Connection, SqlResult, blobs};

use super::Fleet;
use super::leasing::ReportedOutcome;
use super::open_run::OpenRun;

/// The emulator writes this between an instruction's name and its line.
const AT_LINE: &str = "` at PTX line ";
const MAX_REMEMBERED_MODULES: usize = 8;

/// An instruction of a module.
#[derive(PartialEq, Eq, Hash)]
struct Site {
    instruction: String,
    ptx_line: usize,
}

/// For each instruction of a module, the words that follow its PTX line in a message.
type Places = HashMap<Site, String>;

/// A broken kernel usually faults in many cells, and its module is parsed only for the first.
#[derive(Default)]
pub struct PlacesByModule(Mutex<HashMap<ModuleFiles, Arc<Places>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct ModuleFiles {
    module: BlobId,
    listing: Option<BlobId>,
    source: String,
}

struct Fault {
    site: Site,
    /// The position in the message just after the line's number.
    end: usize,
}

impl Fault {
    /// Returns `None` if the message names no instruction, or has its source line already.
    fn in_message(text: &str) -> Option<Self> {
        let (before, after) = text.split_once(AT_LINE)?;
        let (_, instruction) = before.rsplit_once('`')?;
        let (number, _) = after.split_once(", thread ")?;
        Some(Self {
            site: Site {
                instruction: instruction.into(),
                ptx_line: number.parse().ok()?,
            },
            end: before.len() + AT_LINE.len() + number.len(),
        })
    }
}

impl Fleet {
    /// A message stays as it is if its place cannot be told for sure.
    pub(super) async fn add_fault_lines(&self, outcomes: &mut [ReportedOutcome]) {
        for ReportedOutcome { claim, outcome } in outcomes {
            if let LeaseOutcome::Single(Err(reason)) = outcome
                && let Some(fault) = Fault::in_message(&reason.text)
                && let Some(place) = self.place_of(claim.clone(), &fault.site).await
            {
                reason.text.insert_str(fault.end, &place);
            }
        }
    }

    async fn place_of(&self, claim: Claim, site: &Site) -> Option<String> {
        let lease = self
            .store
            .read(move |connection| leases::find(connection, &claim));
        let cell = lease.await.ok()??.cell;
        let run = self.state().open_runs.get(&cell.run)?.clone();

        // The message does not say which of a launch's modules has faulted.
        let mut candidates = BTreeSet::new();
        for files in modules_of_cell(&run, cell.number)? {
            candidates.extend(self.places_in(files).await?.get(site).cloned());
        }
        let place = candidates.pop_first()?;
        candidates.is_empty().then_some(place)
    }

    async fn places_in(&self, files: ModuleFiles) -> Option<Arc<Places>> {
        if let Some(places) = self.fault_places.get(&files) {
            return Some(places);
        }
        let wanted = files.clone();
        let places = self
            .store
            .read(move |connection| read_places(connection, &wanted));
        let places = Arc::new(places.await.ok()?);
        self.fault_places.insert(files, places.clone());
        Some(places)
    }
}

impl PlacesByModule {
    fn get(&self, files: &ModuleFiles) -> Option<Arc<Places>> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(files).cloned()
    }

    fn insert(&self, files: ModuleFiles, places: Arc<Places>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MAX_REMEMBERED_MODULES {
            known.clear();
        }
        known.insert(files, places);
    }
}

/// Returns `None` for a cell that is measured again, whose faults raise no alert.
fn modules_of_cell(run: &OpenRun, number: u32) -> Option<Vec<ModuleFiles>> {
    let OpenRun::Matrix { matrix, .. } = run else {
        return None;
    };
    let launch = matrix.resolve(number).ok()?.launch.ok()?;
    let ids: BTreeSet<BlobId> = launch.calls().map(|call| call.module).collect();

    let mut modules = Vec::new();
    for id in ids {
        for submitted in matrix.modules_with_blob(id) {
            modules.push(ModuleFiles {
                module: id,
                listing: submitted.listing,
                source: submitted.build.source.clone(),
            });
        }
    }
    Some(modules)
}

fn read_places(connection: &Connection, files: &ModuleFiles) -> SqlResult<Places> {
    let Some(module) = read_module(connection, files.module)? else {
        return Ok(Places::new());
    };
    if !Build::is_compiled(&files.source) {
        return Ok(places_in_ptx_file(&module, &files.source));
    }
    let listing = match files.listing {
        Some(id) => read_module(connection, id)?,
        None => None,
    };
    Ok(places_in_listing(&module, &listing.unwrap_or_default()))
}

fn read_module(connection: &Connection, id: BlobId) -> SqlResult<Option<Module>> {
    let bytes = blobs::read(connection, id, MAX_SOURCE_BYTES)?.unwrap_or_default();
    Ok(warpfleet_ptx::parse(&String::from_utf8_lossy(&bytes)).ok())
}

fn places_in_ptx_file(module: &Module, path: &str) -> Places {
    let mut places = Places::new();
    for function in &module.functions {
        for instruction in &function.instructions {
            places.insert(site_of(instruction), format!(" of {}", file_name(path)));
        }
    }
    places
}

/// A function is left out if asking for line numbers has made the compiler give it other instructions.
fn places_in_listing(module: &Module, listing: &Module) -> Places {
    let mut places = Places::new();
    for (timed, listed) in module.functions.iter().zip(&listing.functions) {
        let timed_names = timed.instructions.iter().map(|own| &own.name);
        let listed_names = listed.instructions.iter().map(|own| &own.name);
        if timed.name != listed.name || !timed_names.eq(listed_names) {
            continue;
        }

        for (instruction, twin) in timed.instructions.iter().zip(&listed.instructions) {
            // The compiler gives the line 0 to what belongs to no one line.
            if let Some(source) = twin.inlined_at.or(twin.source)
                && source.line > 0
                && let Some(path) = listing.files.get(&source.file)
            {
                let place = format!(" ({}:{})", file_name(path), source.line);
                places.insert(site_of(instruction), place);
            }
        }
    }
    places
}

fn site_of(instruction: &Instruction) -> Site {
    Site {
        instruction: instruction.name.clone(),
        ptx_line: instruction.line,
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGE: &str =
        "the kernel trapped: `trap` at PTX line 6, thread [0, 0, 0] of block [0, 0, 0]";

    fn module(body: &str) -> Module {
        let header = ".version 7.0\n.target sm_52\n.address_size 64\n.entry k() {";
        let text = format!("{header}\n{body}\n}}\n.file 1 \"/home/k.cu\"");
        warpfleet_ptx::parse(&text).unwrap()
    }

    #[test]
    fn a_fault_gets_the_line_of_its_twin_unless_the_listing_has_other_instructions() {
        let site = Fault::in_message(MESSAGE).unwrap().site;
        let timed = module("trap;\ntrap;");

        let listing = module(".loc 1 20 3\ntrap;\n.loc 1 31 3\ntrap;");
        assert_eq!(places_in_listing(&timed, &listing)[&site], " (k.cu:31)");

        let different = module(".loc 1 20 3\nret;\n.loc 1 31 3\ntrap;");
        assert!(places_in_listing(&timed, &different).is_empty());
    }

    #[test]
    fn a_message_that_has_its_source_line_gets_no_other() {
        let with_line = MESSAGE.replace("line 6", "line 6 (k.cu:31)");
        assert!(Fault::in_message(&with_line).is_none());
    }
}
