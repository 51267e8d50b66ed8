//! The card's state, read through NVML. Nothing here changes a setting.

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};

/// Those that slow a card down against its owner's wish.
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

/// Each field is `None` where NVML is missing or will not say.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub memory_clock_mhz: Option<u32>,
    pub temperature_c: Option<u32>,
    pub power_w: Option<u32>,
    pub throttle_reasons: Option<Vec<&'static str>>,
    pub other_processes: Option<usize>,
}

#[derive(Default)]
pub struct Monitor {
    card: Option<nvml_wrapper::Device<'static>>,
    pub driver_version: Option<String>,
}

impl Monitor {
    /// By UUID, because NVML numbers cards in another order than CUDA does.
    pub fn new(uuid: &str) -> Self {
        let Ok(nvml) = Nvml::builder()
            .lib_path("libnvidia-ml.so.1".as_ref())
            .init()
        else {
            return Self::default();
        };
        let nvml: &'static Nvml = Box::leak(Box::new(nvml));
        let card = ["GPU", "MIG"]
            .into_iter()
            .find_map(|kind| nvml.device_by_uuid(format!("{kind}-{uuid}")).ok());
        Self {
            card,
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
        let named = |active: ThrottleReasons| {
            THROTTLE_REASONS
                .iter()
                .filter(|(reason, _)| active.contains(*reason))
                .map(|&(_, name)| name)
                .collect()
        };
        Reading {
            memory_clock_mhz: card.clock_info(Clock::Memory).ok(),
            temperature_c: card.temperature(TemperatureSensor::Gpu).ok(),
            power_w: card.power_usage().ok().map(|milliwatts| milliwatts / 1000),
            throttle_reasons: card.current_throttle_reasons().ok().map(named),
            // Counted, not matched by id: in a container NVML gives the host's ids. None listed means that it hides them.
            other_processes: card
                .running_compute_processes()
                .ok()
                .and_then(|processes| processes.len().checked_sub(1)),
        }
    }
}
