//! Lets the dashboard explain past cells, on the emulator and its built-in profiles.

use std::sync::atomic::AtomicBool;

use warpfleet_dashboard::Explainer;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_model::explanation::Explanation;
use warpfleet_model::{Blobs, Launch, Reason, Target};

use super::profiles::own_or_nearest;

pub struct EmulatorExplainer;

impl Explainer for EmulatorExplainer {
    fn profile_for(&self, target: &Target) -> String {
        own_or_nearest(&Profile::built_in(), target).name().into()
    }

    fn explain(
        &self,
        launch: &Launch,
        blobs: &Blobs,
        target: &Target,
        stop: &AtomicBool,
    ) -> Result<Explanation, Reason> {
        let profile = own_or_nearest(&Profile::built_in(), target);
        Emulator::default().explain(launch, blobs, &profile, stop)
    }
}
