//! What a search through commits ends with.

use warpfleet_model::BeforeAfter;
use warpfleet_results::difference::Estimate;

use super::steps::Steps;

pub struct Finding {
    pub suspects: Suspects,
    /// Whether one of the suspects is a merge whose branch could not be shown to have the slowdown.
    pub has_merge: bool,
    /// The change over the whole range that the user asked about.
    pub total_slowdown: Estimate,
    pub steps: Steps,
    pub later_commits: LaterCommits,
}

/// The commits after the suspects, up to the range's end. Any of them could have undone the slowdown.
#[derive(Default)]
pub struct LaterCommits {
    pub count: usize,
    /// These were left out to save time.
    pub unchecked: usize,
    pub unmeasurable: usize,
    pub relief: Option<Relief>,
}

/// A fall in the time by half of the suspects' slowdown or more, after which the benchmark was still slow.
pub struct Relief {
    /// The first commit that was seen to be faster.
    pub commit: String,
    pub times_ns: BeforeAfter<f64>,
}

/// The commits of which one is to blame.
pub struct Suspects {
    /// The last commit that is fast.
    pub parent: String,
    /// The first of these is slow. Any others lie between it and `parent`, newest first, and cannot be measured.
    pub commits: Vec<String>,
    /// The change from `parent` to the first of `commits`.
    pub slowdown: Estimate,
}

impl Suspects {
    pub fn sole_commit(&self) -> Option<&str> {
        match &self.commits[..] {
            [commit] => Some(commit),
            _ => None,
        }
    }
}
