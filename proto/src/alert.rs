//! What every reader of an alert is told in the same words.

use crate::v1;

impl v1::Alert {
    /// A sentence for the targets that were hit, and one for those that were not.
    pub fn reach(&self) -> impl Iterator<Item = String> {
        let lists = [
            ("Hit", &self.targets_hit),
            ("Not hit", &self.targets_spared),
        ]
        .into_iter();
        lists
            .filter(|(_, targets)| !targets.is_empty())
            .map(|(title, targets)| format!("{title}: {}.", targets.join(", ")))
    }
}
