//! Loads the profiles that this machine emulates.

use warpfleet_emulator::Profile;
use warpfleet_matrix::{Location, MAX_DOCUMENT_BYTES, matches_target};
use warpfleet_model::{EMULATED_PREFIX, Target};
use warpfleet_wording::not_among;

use crate::arguments::Profiles;
use crate::failure::Failure;

/// Returns every built-in profile, and the user's own.
pub fn all(options: &Profiles) -> Result<Vec<Profile>, Failure> {
    matching(options, &["*".into()])
}

/// Returns the built-in profiles that match one of the patterns, and all of the user's own.
pub fn matching(options: &Profiles, patterns: &[String]) -> Result<Vec<Profile>, Failure> {
    let mut profiles = Profile::built_in();
    let built_in_count = profiles.len();
    for path in &options.profile_files {
        let profile = load(path, &profiles)?;
        profiles.push(profile);
    }

    for pattern in patterns {
        if !profiles.iter().any(|profile| matches(pattern, profile)) {
            let unknown = not_among("profile", pattern, profiles.iter().map(Profile::name));
            return Err(Failure::BadInput(format!("--emulate: {unknown}")));
        }
    }

    let users_own = profiles.split_off(built_in_count);
    profiles.retain(|profile| patterns.iter().any(|pattern| matches(pattern, profile)));
    profiles.extend(users_own);
    Ok(profiles)
}

/// Returns the profile that `target` stands for, or else the built-in profile that is nearest to its device.
pub fn own_or_nearest(profiles: &[Profile], target: &Target) -> Profile {
    let own = profiles
        .iter()
        .find(|profile| profile.target().name == target.name);
    own.cloned()
        .unwrap_or_else(|| Profile::nearest(&target.device))
}

pub fn forbid_for_fleet(options: &Profiles) -> Result<(), Failure> {
    if options.profile_files.is_empty() {
        return Ok(());
    }
    Err(Failure::BadInput(
        "a fleet gets its profiles from its agents: give --profile to one of them".into(),
    ))
}

fn load(path: &str, known: &[Profile]) -> Result<Profile, Failure> {
    let text =
        warpfleet_submitter::read_text(path, MAX_DOCUMENT_BYTES).map_err(Failure::BadInput)?;
    let profile = Profile::from_toml(&text)
        .map_err(|error| Location::new(path, error.line).error(error.message))?;

    let name = profile.name();
    if known
        .iter()
        .any(|other| other.name().eq_ignore_ascii_case(name))
    {
        let message = format!("another profile is called `{name}`, so their results would mix");
        return Err(Location::new(path, None).error(message).into());
    }
    Ok(profile)
}

/// A pattern may be written with or without the `emulated:` prefix.
fn matches(pattern: &str, profile: &Profile) -> bool {
    matches_target(pattern, profile.name())
        || matches_target(pattern, &format!("{EMULATED_PREFIX}{}", profile.name()))
}
