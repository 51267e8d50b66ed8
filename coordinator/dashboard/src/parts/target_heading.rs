//! The heading of a grid that has a column for each target.

use maud::{Markup, html};

use crate::html::values::{is_emulated, model_name};

/// The first row says which targets are emulated and which are measured, and the second names their
/// models.
///
/// `row_titles` are the titles of the columns that come before those of the targets.
pub fn target_heading(row_titles: &[&str], targets: &[&str]) -> Markup {
    let groups = targets.chunk_by(|left, right| is_emulated(left) == is_emulated(right));
    html! {
        thead {
            tr.kinds {
                @if !row_titles.is_empty() {
                    td colspan=(row_titles.len()) {}
                }
                @for group in groups {
                    @let is_emulated = is_emulated(group[0]);
                    th.emulated[is_emulated] colspan=(group.len()) scope="colgroup" {
                        span { (if is_emulated { "emulated" } else { "measured" }) }
                    }
                }
            }
            tr {
                @for title in row_titles {
                    th scope="col" { (title) }
                }
                @for target in targets {
                    th.model.emulated[is_emulated(target)] scope="col" title=(target) {
                        (model_name(target))
                    }
                }
            }
        }
    }
}
