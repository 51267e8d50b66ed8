//! Reads a profile: a TOML file with one card's limits, rules and rates.

mod bounds;
mod generations;
mod hardware;
mod tensor;

use std::sync::{Arc, LazyLock};

use toml::de::DeTable;
use toml::{Table, Value};
use warpfleet_model::{BlobId, Device, Target};

pub use generations::lacks_older_instruction;
pub use hardware::{Hardware, Holds, Instructions, L2};
pub use tensor::TensorInput;

macro_rules! profile_files {
    ($($name:literal),*) => { &[$(include_str!(concat!("../../profiles/", $name, ".toml"))),*] };
}

/// These are in order of compute capability.
const BUILT_IN: &[&str] = profile_files![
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
    "l4",
    "l40s",
    "rtx-4090",
    "h100",
    "h200",
    "b200",
    "rtx-5090"
];

const HASH_DIGITS: usize = 16;

#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) hardware: Hardware,
    /// Identifies the profile's values. Comments and line endings do not change it.
    pub hash: String,
    values: Arc<Table>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map_or(String::new(), |line| format!("line {line}: ")))]
pub struct ProfileError {
    pub line: Option<usize>,
    pub message: String,
}

impl ProfileError {
    /// An error on the line of `text` that holds the byte at `offset`.
    fn at(text: &str, offset: Option<usize>, message: impl Into<String>) -> Self {
        Self {
            line: offset.map(|offset| line_number(text, offset)),
            message: message.into(),
        }
    }

    fn from_toml(text: &str, error: &toml::de::Error) -> Self {
        Self::at(text, error.span().map(|span| span.start), error.message())
    }
}

fn line_number(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    1 + before.filter(|&byte| byte == b'\n').count()
}

impl Profile {
    /// The built-in profiles, from the oldest card to the newest.
    pub fn built_in() -> Vec<Self> {
        static PARSED: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            BUILT_IN
                .iter()
                .map(|text| Profile::from_toml(text).expect("a test parses every built-in profile"))
                .collect()
        });
        PARSED.to_vec()
    }

    pub fn from_toml(text: &str) -> Result<Self, ProfileError> {
        let text = text.trim_start_matches('\u{feff}');
        let locate = |error| ProfileError::from_toml(text, &error);

        let mut values: Table = toml::from_str(text).map_err(locate)?;
        let own: Hardware = match values.get("based_on") {
            // Reading the text again, instead of the table, keeps line numbers in the errors.
            None => toml::from_str(text).map_err(locate)?,
            Some(name) => {
                let Some(base) = inheritable_values(name) else {
                    let message = format!("{name} is no built-in profile");
                    return Err(ProfileError::at(text, text.find("based_on"), message));
                };
                inherit(&mut values, base);
                values.clone().try_into().map_err(locate)?
            }
        };

        let values_with_spans = DeTable::parse(text).map_err(locate)?;
        bounds::check(text, values_with_spans.get_ref())?;

        let mut hashed = values.clone();
        for of_generation in generations::values_up_to(own.device.compute_capability) {
            inherit(&mut hashed, without_carve_outs(of_generation.clone()));
            inherit(&mut values, of_generation);
        }
        Ok(Self {
            hardware: values.clone().try_into().map_err(locate)?,
            hash: hash(hashed),
            values: Arc::new(values),
        })
    }

    /// The built-in profile that is most like `device`: by compute capability first, and then by
    /// product line, bandwidth and size.
    pub fn nearest(device: &Device) -> Self {
        Self::built_in()
            .into_iter()
            .min_by(|a, b| distance(a.device(), device).total_cmp(&distance(b.device(), device)))
            .expect("there are built-in profiles")
    }

    /// A sentence that says how far the profile's times can be trusted.
    pub(crate) fn accuracy(&self) -> String {
        let name = self.name();
        match &self.hardware.held_against {
            Some(evidence) => {
                format!("The times of the `{name}` profile were held against {evidence}.")
            }
            None => format!(
                "The times of the `{name}` profile were never held against measurements; \
                 trust its counts and trends more."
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

    /// The values of the profile's file, with those of its base and of its generation.
    pub fn values(&self) -> &Table {
        &self.values
    }

    /// The dense multiply-adds that one SM's tensor cores do in a cycle. This is 0 if they lack the type.
    pub fn tensor_rate(&self, input: TensorInput) -> f64 {
        self.hardware.tensor.multiply_adds_per_clock.of(input)
    }
}

/// The values of the built-in profile called `name`, without its name and its validation record.
fn inheritable_values(name: &Value) -> Option<Table> {
    let mut base = BUILT_IN
        .iter()
        .filter_map(|text| toml::from_str::<Table>(text).ok())
        .find(|base| base.get("name") == Some(name))?;
    base.retain(|key, _| key != "name" && key != "held_against");
    if let Some(name_of_its_base) = base.remove("based_on") {
        inherit(&mut base, inheritable_values(&name_of_its_base)?);
    }
    Some(base)
}

/// Adds to `own` each value of `base` that it lacks, at any depth.
fn inherit(own: &mut Table, base: Table) {
    for (key, value) in base {
        match (own.get_mut(&key), value) {
            (Some(Value::Table(own)), Value::Table(base)) => inherit(own, base),
            (Some(_), _) => {}
            (None, value) => {
                own.insert(key, value);
            }
        }
    }
}

/// A generation's carve-outs follow from the compute capability, which the hash already covers.
fn without_carve_outs(mut values: Table) -> Table {
    if let Some(Value::Table(l1)) = values.get_mut("l1") {
        l1.remove("carve_outs_kib");
    }
    values
}

fn hash(mut values: Table) -> String {
    values.retain(|key, _| key != "held_against");
    let digest = BlobId::of(values.to_string().as_bytes()).to_string();
    digest.chars().take(HASH_DIGITS).collect()
}

fn distance(a: &Device, b: &Device) -> f64 {
    let (of_a, of_b) = (a.compute_capability, b.compute_capability);
    let mut distance = 100.0 * f64::from(of_a.major.abs_diff(of_b.major))
        + 5.0 * f64::from(of_a.minor.abs_diff(of_b.minor));
    // GeForce cards have lower tensor rates than other cards with the same chip.
    if a.name.contains("GeForce") != b.name.contains("GeForce") {
        distance += 0.5;
    }
    distance += log_ratio(a.peak_gb_per_s, b.peak_gb_per_s);
    distance + log_ratio(a.sm_count.into(), b.sm_count.into())
}

fn log_ratio(a: f64, b: f64) -> f64 {
    libm::log(a.max(1.0) / b.max(1.0)).abs()
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use warpfleet_model::ComputeCapability;

    use super::*;
    use crate::ir::Pipe;

    const H100: &str = include_str!("../../profiles/h100.toml");

    /// The number of the first line of the H100's profile that sets `key`.
    fn line_of(key: &str) -> usize {
        1 + H100.lines().position(|line| line.starts_with(key)).unwrap()
    }

    /// Parses the H100's profile with `replacement` in place of the line that sets `key`.
    fn h100_with(key: &str, replacement: &str) -> Result<Profile, ProfileError> {
        let mut lines: Vec<_> = H100.lines().collect();
        lines[line_of(key) - 1] = replacement;
        Profile::from_toml(&lines.join("\n"))
    }

    /// Checks that the replaced line is refused, and returns the message.
    #[track_caller]
    fn refusal(key: &str, replacement: &str) -> String {
        let error = h100_with(key, replacement).unwrap_err();
        assert_eq!(error.line, Some(line_of(key)), "{error}");
        error.message
    }

    fn based_on_h100(rest: &str) -> Result<Profile, ProfileError> {
        Profile::from_toml(&format!("based_on = 'h100'\n{rest}"))
    }

    fn built_in(name: &str) -> Profile {
        let mut profiles = Profile::built_in().into_iter();
        profiles.find(|profile| profile.name() == name).unwrap()
    }

    fn nearest(name: &str, major: u32, minor: u32, sm_count: u32, peak_gb_per_s: f64) -> String {
        let device = Device {
            name: name.into(),
            compute_capability: ComputeCapability::new(major, minor),
            sm_count,
            peak_gb_per_s,
            ..Device::default()
        };
        Profile::nearest(&device).name().to_owned()
    }

    #[test]
    fn the_built_in_profiles_go_from_old_to_new() {
        let profiles = Profile::built_in();
        assert!(profiles.is_sorted_by_key(|profile| profile.device().compute_capability));
        assert_eq!(profiles[0].name(), "geforce-8800-gtx");
    }

    #[test]
    fn the_nearest_profile_is_of_the_same_generation() {
        assert_eq!(nearest("H100 PCIe", 9, 0, 114, 2039.0), "h100");
        assert_eq!(nearest("H200", 9, 0, 132, 4814.0), "h200");
        assert_eq!(nearest("A100 MIG 1g.5gb", 8, 0, 14, 194.0), "a100");
        assert_eq!(nearest("GeForce RTX 2080 Ti", 7, 5, 68, 616.0), "tesla-t4");
        assert_eq!(nearest("A40", 8, 6, 84, 696.0), "rtx-3060");
        assert_eq!(nearest("Orin", 8, 7, 16, 0.0), "rtx-3060");
        assert_eq!(nearest("GeForce RTX 4080", 8, 9, 76, 717.0), "rtx-4090");
        assert_eq!(nearest("RTX 6000 Ada", 8, 9, 142, 960.0), "l40s");
        assert_eq!(nearest("RTX 4000 Ada", 8, 9, 48, 360.0), "l4");
        assert_eq!(nearest("B300", 10, 3, 148, 7672.0), "b200");
        assert_eq!(nearest("RTX PRO 6000", 12, 0, 188, 1792.0), "rtx-5090");

        for profile in Profile::built_in() {
            assert_eq!(Profile::nearest(profile.device()).name(), profile.name());
        }
    }

    #[test]
    fn tensor_rates_give_the_peaks_of_the_datasheets() {
        use TensorInput::*;
        // The peaks of the H100 and the B200 are given at less than the highest clock.
        let datasheets = [
            ("tesla-v100", F16IntoF32, 1380.0, 112.0),
            ("tesla-t4", Int8, 1590.0, 130.0),
            ("a100", Bf16, 1410.0, 312.0),
            ("a100", F64, 1410.0, 19.5),
            ("l4", Fp8IntoF32, 2040.0, 242.5),
            ("l40s", Tf32, 2520.0, 183.0),
            ("rtx-4090", F16, 2520.0, 330.3),
            ("rtx-4090", F16IntoF32, 2520.0, 165.2),
            ("rtx-4090", Fp8IntoF32, 2520.0, 330.3),
            ("h100", Bf16, 1830.0, 989.5),
            ("h100", Fp8, 1830.0, 1979.0),
            ("h100", F64, 1980.0, 67.0),
            ("b200", Bf16, 1860.0, 2250.0),
            ("rtx-5090", Int8, 2407.0, 838.0),
        ];
        for (name, input, clock_mhz, tera_operations) in datasheets {
            let profile = built_in(name);
            let sms = f64::from(profile.device().sm_count);
            let peak = 2.0 * profile.tensor_rate(input) * sms * clock_mhz / 1e6;
            assert!(
                (peak / tera_operations - 1.0).abs() < 0.01,
                "{name} has {peak} for {input}"
            );
        }

        assert_eq!(built_in("tesla-p100").tensor_rate(F16), 0.0);
        assert_eq!(built_in("a100").tensor_rate(Fp8), 0.0);
        assert_eq!(built_in("h100").tensor_rate(Int4), 0.0);
    }

    #[test]
    fn a_tensor_rate_may_be_zero_but_its_share_may_not() {
        let lacking = based_on_h100("name = 'x'\ntensor.multiply_adds_per_clock.fp8 = 0").unwrap();
        assert_eq!(lacking.tensor_rate(TensorInput::Fp8), 0.0);
        assert_snapshot!(
            based_on_h100("name = 'x'\ntensor.warp_share = 0").unwrap_err(),
            @"line 3: `warp_share` must be from 0.01 to 1"
        );
    }

    #[test]
    fn a_base_may_have_a_base_of_its_own() {
        let profile = Profile::from_toml("name = 'x'\nbased_on = 'rtx-4090'").unwrap();
        assert_eq!(profile.device().sm_count, 128);
        assert_eq!(profile.hardware.limits.max_blocks_per_sm, 24);
    }

    #[test]
    fn a_bad_value_is_refused_with_its_line() {
        assert_snapshot!(refusal("sm_count", "sm_count = 0"), @"`sm_count` must be from 1 to 1024");
        assert_snapshot!(
            refusal("sm_count", "sm_count = 4000000000"),
            @"`sm_count` must be from 1 to 1024"
        );
        assert_snapshot!(
            refusal("efficiency", "efficiency = nan"),
            @"`efficiency` must be from 0.01 to 1"
        );
        assert_snapshot!(
            refusal("fetch_bytes", "fetch_bytes = 48"),
            @"`fetch_bytes` must be a power of two"
        );
        assert_snapshot!(
            refusal("name", "name = \"My card\""),
            @"`name` must be made of lower-case letters, digits and dashes"
        );
        assert!(refusal("efficiency", "eficiency = 0.9").contains("unknown field `eficiency`"));
    }

    #[test]
    fn a_profile_inherits_values_but_not_the_validation_record() {
        let profile = based_on_h100("name = 'h100-pcie'\n[device]\nsm_count = 114").unwrap();
        assert_eq!(profile.device().sm_count, 114);
        assert_eq!(profile.device().clock_mhz, 1980);
        assert!(profile.accuracy().contains("never"));
    }

    #[test]
    fn a_profile_that_inherits_is_checked_like_any_other() {
        assert_snapshot!(based_on_h100("").unwrap_err(), @"missing field `name`");
        assert_snapshot!(
            based_on_h100("name = 'x'\n[device]\nsm_count = 0").unwrap_err(),
            @"line 4: `sm_count` must be from 1 to 1024"
        );
        assert_snapshot!(
            based_on_h100("name = 'My card'").unwrap_err(),
            @"line 2: `name` must be made of lower-case letters, digits and dashes"
        );
        assert_snapshot!(
            Profile::from_toml("based_on = 'h1'").unwrap_err(),
            @r#"line 1: "h1" is no built-in profile"#
        );

        let misspelt = based_on_h100("name = 'x'\n[l2]\nlatenzy = 1").unwrap_err();
        assert!(misspelt.message.contains("unknown field `latenzy`"));
    }

    #[test]
    fn rates_come_from_the_generation_unless_the_profile_has_its_own() {
        let cycles = |rest: &str, pipe| {
            let profile = based_on_h100(&format!("name = 'x'\n{rest}")).unwrap();
            profile
                .hardware
                .sm
                .results_per_clock
                .cycles_per_instruction(pipe)
        };
        let ada = "device.compute_capability = { major = 8, minor = 9 }";
        assert_eq!(cycles("", Pipe::Double), 0.5);
        assert_eq!(cycles(ada, Pipe::Double), 16.0);
        assert_eq!(cycles(ada, Pipe::Float), 0.25);
        assert_eq!(cycles("sm.results_per_clock.double = 8", Pipe::Double), 4.0);
    }

    #[test]
    fn the_hash_follows_values_and_not_comments() {
        let hash = |line| h100_with("sm_count", line).unwrap().hash;
        assert_eq!(
            hash("sm_count = 132"),
            hash("sm_count = 132 # as on the box")
        );
        assert_ne!(hash("sm_count = 132"), hash("sm_count = 114"));
    }
}
