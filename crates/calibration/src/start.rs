//! The profile that a calibration starts from: a known one, with what the driver reports of the card.

use toml::{Table, Value};
use warpfleet_emulator::Profile;
use warpfleet_model::{ComputeCapability, Device, GPU_PREFIX, Target};

use crate::Error;
use crate::sheet::{Sheet, number_at};

/// The microbenchmarks' PTX needs this.
const OLDEST_CARD: ComputeCapability = ComputeCapability::new(5, 2);
/// From here on, shared memory is carved out of L1, and a block may have all of it that the system leaves.
const FIRST_WITH_UNIFIED_L1: ComputeCapability = ComputeCapability::new(7, 0);
/// From here on, the system reserves some shared memory for each block.
const FIRST_WITH_RESERVED_SHARED: ComputeCapability = ComputeCapability::new(8, 0);
const RESERVED_SHARED_BYTES: f64 = 1024.0;

/// These follow from the card's own compute capability, so the start's are dropped.
const GENERATIONS_TABLES: [&str; 3] = ["instructions", "tensor", "bulk"];
/// This belongs to a card and not to its generation, but only a long load would show it.
const UNMEASURED_TENSOR_KEY: &str = "tensor.clock_droop";
const REPORTED: &str = "from the driver";
const DERIVED: &str = "from the driver's limit for a block";

pub struct Start {
    pub(crate) sheet: Sheet,
    /// Sentences on what is unusual about the card.
    pub(crate) notes: Vec<String>,
}

/// The name of the device's target, without `gpu:`.
pub fn model_name(device: &Device) -> String {
    Target::gpu(device.clone(), String::new())
        .name
        .replacen(GPU_PREFIX, "", 1)
}

impl Start {
    /// This needs no measurement, so a caller can learn early that `known` or `name` will not do.
    pub fn new(known: &Profile, device: &Device, name: &str) -> Result<Self, Error> {
        require_alike(known, device)?;
        if Profile::built_in().iter().any(|other| other.name() == name) {
            return Err(Error(format!("a built-in profile is called `{name}`")));
        }

        let mut sheet = Sheet::new(values_to_keep(known), known.name());
        sheet.set("name", name, "");
        if let Some(droop) = number_at(known, UNMEASURED_TENSOR_KEY) {
            sheet.set_number(UNMEASURED_TENSOR_KEY, droop, "");
        }
        set_device(&mut sheet, device)?;
        if device.compute_capability >= FIRST_WITH_UNIFIED_L1 {
            set_shared_memory(&mut sheet, known, device);
        }

        let mut notes = Vec::new();
        if device.peak_gb_per_s == 0.0 {
            sheet.set("device.peak_gb_per_s", known.device().peak_gb_per_s, "");
            notes.push("The driver reports no peak bandwidth, so the profile's is fitted.".into());
        }
        if device.name.contains(" MIG ") {
            notes.push(
                "This is a MIG slice. The profile describes a slice of this size, and not the whole card. \
                 Work on other slices can move the clock, and is not otherwise noticed."
                    .into(),
            );
        }

        sheet.profile()?;
        Ok(Self { sheet, notes })
    }

    /// The profile as it is before any measurement.
    pub fn profile(&self) -> Result<Profile, Error> {
        self.sheet.profile()
    }
}

/// The rules for caches, banks and coalescing are not measured, so the start must have the card's.
fn require_alike(known: &Profile, device: &Device) -> Result<(), Error> {
    let of_card = device.compute_capability;
    let of_start = known.device().compute_capability;
    if of_card < OLDEST_CARD {
        return Err(Error(format!(
            "the microbenchmarks need compute capability {OLDEST_CARD}, and this GPU has {of_card}"
        )));
    }
    if of_start.major == of_card.major || of_start.min(of_card) >= FIRST_WITH_UNIFIED_L1 {
        return Ok(());
    }
    Err(Error(format!(
        "`{}` is of compute capability {of_start}, whose caches work otherwise than those of {of_card}; start from `{}`",
        known.name(),
        Profile::nearest(device).name()
    )))
}

fn values_to_keep(known: &Profile) -> Table {
    let mut values = known.values().clone();
    values.retain(|key, _| {
        key != "based_on" && key != "held_against" && !GENERATIONS_TABLES.contains(&key)
    });
    if let Some(Value::Table(sm)) = values.get_mut("sm") {
        sm.retain(|key, _| key != "results_per_clock");
    }
    if let Some(Value::Table(l1)) = values.get_mut("l1") {
        l1.remove("carve_outs_kib");
    }
    values
}

fn set_device(sheet: &mut Sheet, device: &Device) -> Result<(), Error> {
    let reported = Table::try_from(device)
        .map_err(|error| Error(format!("the driver's figures are unusable: {error}")))?;
    for (name, value) in reported {
        sheet.set(&format!("device.{name}"), value, REPORTED);
    }
    Ok(())
}

fn set_shared_memory(sheet: &mut Sheet, known: &Profile, device: &Device) {
    let reserved_bytes = if device.compute_capability >= FIRST_WITH_RESERVED_SHARED {
        RESERVED_SHARED_BYTES
    } else {
        0.0
    };
    let shared_bytes = f64::from(device.max_shared_bytes_per_block) + reserved_bytes;
    sheet.set_number(
        "limits.reserved_shared_bytes",
        reserved_bytes,
        "from the compute capability",
    );
    sheet.set_number("limits.shared_bytes_per_sm", shared_bytes, DERIVED);

    // On every such card, about 30 KB of the array always stay a cache.
    let of_start = |key| number_at(known, key).unwrap_or_default();
    let cache_only_bytes = (of_start("l1.bytes") - of_start("limits.shared_bytes_per_sm")).max(0.0);
    sheet.set_number("l1.bytes", shared_bytes + cache_only_bytes, DERIVED);
}
