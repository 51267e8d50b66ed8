//! A card as the emulator knows it: a TOML file of limits, rules and rates.

mod bounds;
mod hardware;

use std::sync::LazyLock;

use warpfleet_model::{BlobId, Device, Target};

pub use hardware::*;

macro_rules! profile_files {
    ($($name:literal),*) => { [$(include_str!(concat!("../../profiles/", $name, ".toml"))),*] };
}

const BUILT_IN: [&str; 12] = profile_files![
    "geforce-8800-gtx",
    "tesla-c1060",
    "gtx-480",
    "tesla-k20",
    "gtx-980",
    "tesla-p100",
    "tesla-v100",
    "tesla-t4",
    "a100",
    "rtx-3060",
    "h100",
    "h200"
];

#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) hardware: Hardware,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map_or(String::new(), |line| format!("line {line}: ")))]
pub struct ProfileError {
    pub line: Option<usize>,
    pub message: String,
}

impl ProfileError {
    fn at(text: &str, byte: Option<usize>, message: impl Into<String>) -> Self {
        let line = byte.map(|byte| {
            1 + text
                .bytes()
                .take(byte)
                .filter(|&byte| byte == b'\n')
                .count()
        });
        Self {
            line,
            message: message.into(),
        }
    }
}

impl Profile {
    /// Oldest first.
    pub fn built_in() -> Vec<Self> {
        static PARSED: LazyLock<[Profile; 12]> = LazyLock::new(|| {
            BUILT_IN
                .map(|text| Profile::from_toml(text).expect("a test parses every built-in profile"))
        });
        PARSED.to_vec()
    }

    pub fn from_toml(text: &str) -> Result<Self, ProfileError> {
        let text = text.trim_start_matches('\u{feff}');
        let explain = |error: toml::de::Error| {
            ProfileError::at(text, error.span().map(|span| span.start), error.message())
        };
        let mut values = toml::from_str::<toml::Table>(text).map_err(explain)?;
        let hardware: Hardware = match values.get("based_on").cloned() {
            None => toml::from_str(text).map_err(explain)?,
            Some(name) => {
                let unknown = || {
                    ProfileError::at(
                        text,
                        text.find("based_on"),
                        format!("{name} is no built-in profile"),
                    )
                };
                let mut bases = BUILT_IN
                    .iter()
                    .filter_map(|text| toml::from_str::<toml::Table>(text).ok());
                let mut base = bases
                    .find(|base| base.get("name") == Some(&name))
                    .ok_or_else(unknown)?;
                base.retain(|key, _| key != "name" && key != "held_against");
                inherit(&mut values, base);
                values.clone().try_into().map_err(explain)?
            }
        };
        bounds::check(
            text,
            toml::de::DeTable::parse(text).map_err(explain)?.get_ref(),
        )?;
        // Of the values, so that comments and line endings do not count.
        values.retain(|key, _| key != "held_against");
        let values = values.to_string();
        Ok(Self {
            hardware,
            hash: BlobId::of(values.as_bytes())
                .to_string()
                .chars()
                .take(16)
                .collect(),
        })
    }

    /// The built-in profile that is most like `device`: by generation first, and then by bandwidth and size.
    pub fn nearest(device: &Device) -> Self {
        let distance = |profile: &Self| {
            let (own, ratio) = (profile.device(), |a: f64, b: f64| {
                libm::log(a.max(1.0) / b.max(1.0)).abs()
            });
            let [mine, theirs] = [own, device].map(|device| device.compute_capability);
            100.0 * f64::from(mine.major.abs_diff(theirs.major))
                + 10.0 * f64::from((mine.minor == 0) != (theirs.minor == 0))
                + ratio(own.peak_gb_per_s, device.peak_gb_per_s)
                + ratio(own.sm_count.into(), device.sm_count.into())
        };
        let nearest = Self::built_in()
            .into_iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.expect("there are built-in profiles")
    }

    /// A sentence on how far its times can be trusted.
    pub(crate) fn accuracy(&self) -> String {
        match &self.hardware.held_against {
            Some(evidence) => format!(
                "The times of the `{}` profile were held against {evidence}.",
                self.name()
            ),
            None => format!(
                "The times of the `{}` profile were never held against measurements; trust its counts and trends more.",
                self.name()
            ),
        }
    }

    pub fn name(&self) -> &str {
        &self.hardware.name
    }

    pub fn target(&self) -> Target {
        Target::emulated(self.name(), self.device().clone())
    }

    pub fn device(&self) -> &Device {
        &self.hardware.device
    }
}

fn inherit(own: &mut toml::Table, base: toml::Table) {
    for (key, value) in base {
        match (own.get_mut(&key), value) {
            (Some(toml::Value::Table(own)), toml::Value::Table(base)) => inherit(own, base),
            (Some(_), _) => {}
            (None, value) => drop(own.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(key: &str, line: &str) -> (usize, Result<Profile, ProfileError>) {
        let mut lines: Vec<_> = BUILT_IN[10].lines().collect();
        let index = lines.iter().position(|line| line.starts_with(key)).unwrap();
        lines[index] = line;
        (index + 1, Profile::from_toml(&lines.join("\n")))
    }

    #[test]
    fn the_built_in_profiles_go_from_old_to_new() {
        let profiles = Profile::built_in();
        assert!(profiles.is_sorted_by_key(|profile| profile.device().compute_capability));
        assert_eq!(
            [profiles[0].name(), profiles[11].name()],
            ["geforce-8800-gtx", "h200"]
        );
    }

    #[test]
    fn the_nearest_profile_is_of_the_same_generation() {
        let nearest = |major, minor, sm_count, peak_gb_per_s| {
            let compute_capability = warpfleet_model::ComputeCapability::new(major, minor);
            Profile::nearest(&Device {
                compute_capability,
                sm_count,
                peak_gb_per_s,
                ..Device::default()
            })
            .hardware
            .name
        };
        assert_eq!(
            [nearest(9, 0, 114, 2039.0), nearest(9, 0, 132, 4814.0)],
            ["h100", "h200"]
        );
        assert_eq!(
            [nearest(8, 9, 128, 1008.0), nearest(8, 0, 14, 194.0)],
            ["rtx-3060", "a100"]
        );
        assert_eq!(
            [nearest(7, 5, 68, 616.0), nearest(10, 0, 148, 8000.0)],
            ["tesla-t4", "h200"]
        );
    }

    #[test]
    fn a_bad_value_is_refused_with_its_line() {
        for (key, line, cause) in [
            ("sm_count", "sm_count = 0", "`sm_count` must be from"),
            (
                "sm_count",
                "sm_count = 4000000000",
                "`sm_count` must be from",
            ),
            (
                "efficiency",
                "efficiency = nan",
                "`efficiency` must be from",
            ),
            ("efficiency", "eficiency = 0.9", "unknown field `eficiency`"),
            ("fetch_bytes", "fetch_bytes = 48", "power of two"),
            ("name", "name = \"My card\"", "lower-case"),
        ] {
            let (number, result) = with(key, line);
            let error = result.unwrap_err();
            assert!(
                error.line == Some(number) && error.message.contains(cause),
                "{line}: {error}"
            );
        }
    }

    #[test]
    fn a_profile_can_leave_values_to_a_built_in_one_but_not_its_name_or_its_record() {
        let based = |rest: &str| Profile::from_toml(&format!("based_on = 'h100'\n{rest}"));
        let profile = based("name = 'h100-pcie'\n[device]\nsm_count = 114").unwrap();
        assert_eq!(
            (profile.device().sm_count, profile.device().clock_mhz),
            (114, 1980)
        );
        assert!(profile.accuracy().contains("never"));
        assert!(
            based("")
                .unwrap_err()
                .message
                .contains("missing field `name`")
        );
        assert!(
            based("name = 'x'\n[l2]\nlatenzy = 1")
                .unwrap_err()
                .message
                .contains("unknown field `latenzy`")
        );
        assert_eq!(
            based("name = 'x'\n[device]\nsm_count = 0")
                .unwrap_err()
                .line,
            Some(4)
        );
        assert_eq!(based("name = 'My card'").unwrap_err().line, Some(2));
        assert_eq!(
            Profile::from_toml("based_on = 'h1'").unwrap_err().message,
            "\"h1\" is no built-in profile"
        );
    }

    #[test]
    fn the_hash_follows_values_and_not_comments() {
        let hash = |line| with("sm_count", line).1.unwrap().hash;
        assert_eq!(
            hash("sm_count = 132"),
            hash("sm_count = 132 # as on the box")
        );
        assert_ne!(hash("sm_count = 132"), hash("sm_count = 114"));
    }
}
