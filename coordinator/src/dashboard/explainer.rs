//! Explains past cells on the emulator: one at a time, apart from the pages, and each only once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indexmap::IndexMap;
use rusqlite::Connection;
use tokio::sync::{Semaphore, watch};
use warpfleet_emulator::{Emulator, Explanation, Profile};
use warpfleet_model::{Blobs, Launch};
use warpfleet_proto::blob_id;

use super::kernel::{Files, Kernel};
use crate::coordinator::{Core, compute};
use crate::scheduler::CellId;
use crate::store::blobs;
use crate::store::results::ResultKey;

const KEPT: usize = 32;
/// A page waits so long, and then says that the explanation is on its way.
const PATIENCE: Duration = Duration::from_millis(100);
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BLOBS_BYTES: usize = 128 << 20;

pub struct Explained {
    pub profile: String,
    /// Or a lower-case phrase on why there is none.
    pub explanation: Result<Explanation, String>,
    pub sources: Files,
}

type Answer = Option<Arc<Explained>>;

pub struct Explainer {
    /// Oldest first.
    answers: Mutex<IndexMap<CellId, watch::Receiver<Answer>>>,
    turn: Arc<Semaphore>,
}

impl Default for Explainer {
    fn default() -> Self {
        Self {
            answers: Mutex::default(),
            turn: Semaphore::new(1).into(),
        }
    }
}

impl Explainer {
    /// `None` while it is on its way, or if the cell has no result.
    pub async fn explain(&self, core: &Arc<Core>, cell: CellId, must_wait: bool) -> Answer {
        let exists = core
            .store
            .read(move |connection| {
                crate::store::browse::result_of(connection, ResultKey { cell, row: 0 })
            })
            .await;
        exists.ok()??;
        let mut answer = {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            if answers.len() == KEPT && !answers.contains_key(&cell) {
                answers.shift_remove_index(0);
            }
            answers
                .entry(cell)
                .or_insert_with(|| self.start(core.clone(), cell))
                .clone()
        };
        _ = tokio::time::timeout(
            if must_wait { 2 * TIME_LIMIT } else { PATIENCE },
            answer.wait_for(Option::is_some),
        )
        .await;
        answer.borrow().clone()
    }

    fn start(&self, core: Arc<Core>, cell: CellId) -> watch::Receiver<Answer> {
        let ((sender, answer), turn) = (watch::channel(None), self.turn.clone());
        tokio::spawn(async move {
            let _turn = turn.acquire().await;
            if !sender.is_closed() {
                let failed = |why| Explained {
                    profile: String::new(),
                    explanation: Err(why),
                    sources: Files::new(),
                };
                sender.send_replace(Some(
                    emulate(&core, cell).await.unwrap_or_else(failed).into(),
                ));
            }
        });
        answer
    }
}

async fn emulate(core: &Core, cell: CellId) -> Result<Explained, String> {
    let loaded = core
        .store
        .read(move |connection| Ok(load(connection, cell).map_err(|error| error.to_string())))
        .await;
    let (profile, launch, blobs, sources) = loaded.map_err(|error| error.to_string())??;
    let stop = Arc::new(AtomicBool::new(false));
    let (name, told) = (profile.name().to_owned(), stop.clone());
    let mut work = std::pin::pin!(compute(
        move || Emulator::default().explain(&launch, &blobs, &profile, &told)
    ));
    let explanation = match tokio::time::timeout(TIME_LIMIT, &mut work).await {
        Ok(ended) => ended
            .map_err(|error| error.to_string())?
            .map_err(|reason| reason.text),
        Err(_) => {
            stop.store(true, Ordering::Relaxed);
            _ = work.await;
            Err(format!(
                "it takes the emulator over {} s; `warpfleet explain` has no such limit",
                TIME_LIMIT.as_secs()
            ))
        }
    };
    Ok(Explained {
        profile: name,
        explanation,
        sources,
    })
}

/// The launch, with each module replaced by its listing.
fn load(
    connection: &Connection,
    cell: CellId,
) -> Result<(Profile, Launch, Blobs, Files), Box<dyn std::error::Error>> {
    let kernel = Kernel::of(connection, cell)?;
    let mut launch = kernel.resolved.launch.clone()?;
    if launch.program.is_some() {
        return Err("a program does not run on the emulator".into());
    }
    for call in launch.setup.iter_mut().chain(&mut launch.timed).chain(
        launch
            .check
            .iter_mut()
            .flat_map(|check| &mut check.reference),
    ) {
        call.module = kernel
            .module(call.module)
            .and_then(|module| blob_id(&module.listing).ok())
            .unwrap_or(call.module);
    }
    let (mut all, mut room) = (Blobs::default(), MAX_BLOBS_BYTES);
    for id in launch.blobs() {
        blobs::find(connection, id)?
            .ok_or("its data files have expired; use `warpfleet explain` on your own copy")?;
        let bytes = blobs::read(connection, id, room)?
            .ok_or("its data is too large to explain here; use `warpfleet explain`")?;
        room -= bytes.len();
        all.insert(bytes);
    }
    let own = Profile::built_in()
        .into_iter()
        .find(|profile| profile.target().name == kernel.target.name);
    Ok((
        own.unwrap_or_else(|| Profile::nearest(&kernel.target.device)),
        launch,
        all,
        kernel.sources(connection)?,
    ))
}
