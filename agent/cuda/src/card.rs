//! How a card stands before a program gets it. This makes no context, so it leaves the card free.

use std::collections::BTreeMap;

use crate::Gpu;
use crate::monitor::Monitor;

pub struct Card {
    pub environment: BTreeMap<String, String>,
    /// As CUDA_VISIBLE_DEVICES takes it.
    pub visible_name: String,
    /// The N of /dev/nvidiaN, where the driver says.
    pub minor_number: Option<u32>,
}

impl Card {
    pub fn of(gpu: &Gpu) -> Self {
        let uuid = gpu.target.uuid.clone().unwrap_or_default();
        let monitor = Monitor::new(&uuid);
        let (reading, kind) = (
            monitor.read(),
            if gpu.target.device.name.contains(" MIG ") {
                "MIG"
            } else {
                "GPU"
            },
        );
        // An idle card's clocks say nothing of those that the program will get.
        let facts = [
            ("gpu", Some(gpu.target.device.name.clone())),
            ("uuid", Some(uuid.clone())),
            ("driver", monitor.driver_version.clone()),
            ("cuda", Some(gpu.cuda_version.clone())),
            (
                "temperature_c",
                reading
                    .temperature_c
                    .map(|temperature| temperature.to_string()),
            ),
            // The reading takes one of them for this process.
            (
                "other_processes",
                reading.other_processes.map(|count| (count + 1).to_string()),
            ),
        ];
        Self {
            environment: facts
                .into_iter()
                .filter_map(|(name, fact)| Some((name.into(), fact?)))
                .collect(),
            visible_name: format!("{kind}-{uuid}"),
            minor_number: monitor.minor_number(),
        }
    }
}
