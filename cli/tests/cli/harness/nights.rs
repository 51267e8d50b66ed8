//! Tracked runs on a fleet, which the tests call nights, and the alerts that they leave open.

use serde_json::Value;

use super::assertions::assert_says;
use super::benchmarks::home_with_walk;
use super::home::Home;
use super::json::items;
use super::pretend_gpu::PretendGpu;
use super::process::Process;
use super::site::Site;

/// Text that would change a page if it were not escaped.
pub const MARKUP: &str = "<b>\"&";

impl Home {
    /// Submits so many tracked runs, one after another, and returns the alerts that are then open.
    #[track_caller]
    pub fn alerts_after(&self, nights: usize, matrix: &str) -> Value {
        for _ in 0..nights {
            self.succeed(&format!("submit {matrix} --track --wait"));
        }
        self.json("alerts")["alerts"].take()
    }

    #[track_caller]
    pub fn assert_no_alert_after(&self, nights: usize, matrix: &str) {
        let alerts = self.alerts_after(nights, matrix);
        assert!(items(&alerts).is_empty(), "{alerts:#}");
    }

    /// Asserts that exactly one alert is open after these nights, and returns it.
    #[track_caller]
    pub fn only_alert_after(&self, nights: usize, matrix: &str) -> Value {
        let mut alerts = self.alerts_after(nights, matrix);
        assert_eq!(items(&alerts).len(), 1, "{alerts:#}");
        alerts[0].take()
    }
}

/// A card and two profiles that have had three good nights, and then one without the padding.
pub struct FleetWithAlert {
    pub site: Site,
    pub card: PretendGpu,
    _profiles: Process,
    pub home: Home,
}

impl FleetWithAlert {
    pub fn start() -> Self {
        Self::start_in(home_with_walk())
    }

    pub fn start_in(home: Home) -> Self {
        let site = Site::of_coordinator(&home);
        let url = home.coordinator_url();
        let profiles = home.agent(&url, "profiles", "--emulate gtx-480,a100");
        let card = PretendGpu::start(&url, "Real", 1);
        let night = format!("submit walk.toml --track --wait --label who={MARKUP}");

        home.commit();
        for _ in 0..3 {
            home.succeed(&night);
        }
        assert_says(site.page("/"), "<h1>Nothing got slower.</h1>");

        home.remove_padding();
        home.commit();
        home.succeed(&night);

        Self {
            site,
            card,
            _profiles: profiles,
            home,
        }
    }
}
