//! The profiles that this machine emulates.

use warpfleet_emulator::Profile;
use warpfleet_matrix::{Location, MAX_DOCUMENT_BYTES, matches_target, not_among};
use warpfleet_model::EMULATED_PREFIX;

use crate::arguments::Profiles;
use crate::failure::Failure;

impl Profiles {
    /// Every built-in profile, and the user's own.
    pub fn all(&self) -> Result<Vec<Profile>, Failure> {
        self.with_built_ins(&["*".into()])
    }

    /// The built-in profiles that match, and the user's own.
    pub fn with_built_ins(&self, patterns: &[String]) -> Result<Vec<Profile>, Failure> {
        let mut profiles = Profile::built_in();
        let built_in = profiles.len();
        for path in &self.profile_files {
            let text = warpfleet_submitter::read_text(path, MAX_DOCUMENT_BYTES)
                .map_err(Failure::BadInput)?;
            let profile = Profile::from_toml(&text)
                .map_err(|error| Location::new(path, error.line).error(error.message))?;
            if profiles
                .iter()
                .any(|other| other.name().eq_ignore_ascii_case(profile.name()))
            {
                let message = format!(
                    "another profile is called `{}`, so their results would mix",
                    profile.name()
                );
                return Err(Location::new(path, None).error(message).into());
            }
            profiles.push(profile);
        }
        let matches = |pattern: &String, profile: &Profile| {
            matches_target(pattern, profile.name())
                || matches_target(pattern, &format!("{EMULATED_PREFIX}{}", profile.name()))
        };
        if let Some(unknown) = patterns
            .iter()
            .find(|pattern| !profiles.iter().any(|profile| matches(pattern, profile)))
        {
            return Err(Failure::BadInput(format!(
                "--emulate: {}",
                not_among("profile", unknown, profiles.iter().map(Profile::name))
            )));
        }
        let own = profiles.split_off(built_in);
        profiles.retain(|profile| patterns.iter().any(|pattern| matches(pattern, profile)));
        Ok(profiles.into_iter().chain(own).collect())
    }

    pub fn forbid_for_fleet(&self) -> Result<(), Failure> {
        match self.profile_files.is_empty() {
            true => Ok(()),
            false => Err(Failure::BadInput(
                "a fleet gets its profiles from its agents: give --profile to one of them".into(),
            )),
        }
    }
}
