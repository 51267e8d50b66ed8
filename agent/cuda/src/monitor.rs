//! Reads a card's state through NVML. Nothing here changes a setting.

use std::path::Path;
use std::sync::LazyLock;
use std::thread;

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;

use crate::driver::library_candidates;

/// The throttle reasons that can disturb a measurement, with their names. Reasons such as idling or a clock
/// that the card's owner has set are left out.
const THROTTLE_REASONS: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "power cap"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "thermal slowdown"),
    (
        ThrottleReasons::HW_THERMAL_SLOWDOWN,
        "hardware thermal slowdown",
    ),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware slowdown"),
];

/// A card's handle borrows the library, so the library stays loaded until the process ends.
static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| {
    let candidates = library_candidates("libnvidia-ml.so.1");
    candidates.iter().find_map(|path| start_nvml(path))
});

/// Starts NVML in the background. It takes longer to start than the driver and a context do together.
pub fn start_monitoring_early() {
    thread::spawn(|| LazyLock::force(&NVML));
}

/// A card's state at one moment. A field is `None` if NVML is missing or does not report it.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub memory_clock_mhz: Option<u32>,
    pub temperature_c: Option<u32>,
    pub power_w: Option<u32>,
    pub throttle_reasons: Option<Vec<&'static str>>,
    /// How many processes have a compute or a graphics context on the card, less one for this process.
    pub other_processes: Option<usize>,
}

#[derive(Default)]
pub struct Monitor {
    /// This is `None` if NVML is missing or does not know the card.
    card: Option<nvml_wrapper::Device<'static>>,
    pub driver_version: Option<String>,
    pub drives_display: bool,
}

impl Monitor {
    /// Finds the card by its UUID, because NVML numbers cards in another order than CUDA does.
    pub fn new(uuid: &str) -> Self {
        let Some(nvml) = &*NVML else {
            return Self::default();
        };
        let card = ["GPU", "MIG"]
            .into_iter()
            .find_map(|prefix| nvml.device_by_uuid(format!("{prefix}-{uuid}")).ok());
        let is_display_active = card.as_ref().map(|card| card.is_display_active());
        Self {
            card,
            drives_display: matches!(is_display_active, Some(Ok(true))),
            driver_version: nvml.sys_driver_version().ok(),
        }
    }

    pub fn minor_number(&self) -> Option<u32> {
        self.card.as_ref()?.minor_number().ok()
    }

    pub fn read(&self) -> Reading {
        let Some(card) = &self.card else {
            return Reading::default();
        };

        Reading {
            memory_clock_mhz: card.clock_info(Clock::Memory).ok(),
            temperature_c: card.temperature(TemperatureSensor::Gpu).ok(),
            power_w: card.power_usage().ok().map(|milliwatts| milliwatts / 1000),
            throttle_reasons: card.current_throttle_reasons().ok().map(throttle_names),
            other_processes: self.count_other_processes(card),
        }
    }

    /// Counts the card's processes while this one has no context there.
    pub fn count_all_processes(&self) -> Option<usize> {
        let processes = Processes::on(self.card.as_ref()?)?;
        // Empty lists may also mean that NVML hides the processes.
        Some(processes.compute + processes.graphics_only).filter(|&count| count > 0)
    }

    /// This process cannot be found in the list by its id, because in a container NVML gives the host's
    /// ids. So one is subtracted for it. An empty list means that NVML hides the processes.
    fn count_other_processes(&self, card: &nvml_wrapper::Device<'_>) -> Option<usize> {
        let processes = Processes::on(card)?;
        let count = processes.compute.checked_sub(1)? + processes.graphics_only;
        // Some process draws on an active display, even if it is hidden from this container.
        let is_any_hidden = self.drives_display && count == 0;
        (!is_any_hidden).then_some(count)
    }
}

/// The toolkit's stub of NVML fails to start, like a library that is missing.
fn start_nvml(library: &Path) -> Option<Nvml> {
    Nvml::builder().lib_path(library.as_os_str()).init().ok()
}

fn throttle_names(active: ThrottleReasons) -> Vec<&'static str> {
    let mut names = Vec::new();
    for (reason, name) in THROTTLE_REASONS {
        if active.contains(reason) {
            names.push(name);
        }
    }
    names
}

/// The numbers of processes that have a context on a card.
struct Processes {
    compute: usize,
    /// These draw, as a compositor does, and have no compute context as well.
    graphics_only: usize,
}

impl Processes {
    fn on(card: &nvml_wrapper::Device<'_>) -> Option<Self> {
        let compute = card.running_compute_processes().ok()?;
        let mut graphics = match card.running_graphics_processes() {
            Ok(graphics) => graphics,
            Err(NvmlError::NotSupported) => Vec::new(),
            Err(_) => return None,
        };
        graphics.retain(|drawing| compute.iter().all(|other| other.pid != drawing.pid));

        Some(Self {
            compute: compute.len(),
            graphics_only: graphics.len(),
        })
    }
}
