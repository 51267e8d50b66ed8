//! Takes projects through sequences of runs from different checkouts.

use warpfleet_model::RunId;

use super::*;

/// A clean checkout of a repository whose default branch is main.
fn on(branch: &str) -> Checkout {
    Checkout {
        id: "ci".into(),
        branch: branch.into(),
        default_branch: "main".into(),
        ..Checkout::default()
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn detached(containing_branches: &[&str]) -> Checkout {
    Checkout {
        containing_branches: names(containing_branches),
        ..on("")
    }
}

fn dirty(branch: &str) -> Checkout {
    Checkout {
        is_dirty: true,
        ..on(branch)
    }
}

/// Gives each run's outcome, and the branch that is tracked in the end. Every commit follows on from the last.
fn outcomes_after(mut tracked: TrackedBranch, checkouts: &[Checkout]) -> String {
    let mut outcomes = Vec::new();
    for checkout in checkouts {
        let tracking = match admit("kernels", &tracked, checkout, true) {
            Ok(admission) => {
                tracked = admission.branch;
                tracked.newest_run = Some(RunId(1));
                admission.tracking
            }
            Err(refusal) => refusal.of_run(),
        };
        outcomes.push(tracking.outcome.to_string());
    }
    format!("{}; tracks {}", outcomes.join(" "), tracked.name)
}

fn outcomes(checkouts: &[Checkout]) -> String {
    outcomes_after(TrackedBranch::default(), checkouts)
}

#[test]
fn only_clean_runs_of_the_tracked_branch_count() {
    assert_eq!(
        outcomes(&[on("main"), on("feature"), dirty("main"), on("main")]),
        "counted other_branch dirty counted; tracks main"
    );
}

#[test]
fn a_first_run_from_a_feature_branch_or_a_dirty_tree_counts_until_a_better_one_comes() {
    assert_eq!(
        outcomes(&[on("setup"), on("other"), on("main"), on("setup")]),
        "provisional other_branch counted other_branch; tracks main"
    );
    assert_eq!(
        outcomes(&[dirty("main"), dirty("main"), on("main"), dirty("main")]),
        "provisional provisional counted dirty; tracks main"
    );
}

#[test]
fn a_detached_head_counts_unless_only_other_branches_contain_it() {
    let heads = [
        on("main"),
        detached(&[]),
        detached(&["feature", "main"]),
        detached(&["pull/7/merge"]),
    ];
    assert_eq!(
        outcomes(&heads),
        "counted counted counted other_branch; tracks main"
    );
}

#[test]
fn a_feature_branch_does_not_take_over_from_detached_heads() {
    assert_eq!(
        outcomes(&[detached(&[]), on("feature"), on("main")]),
        "counted other_branch counted; tracks main"
    );
}

#[test]
fn a_pull_request_never_becomes_the_tracked_branch() {
    let unknown_default = |checkout| Checkout {
        default_branch: String::new(),
        ..checkout
    };
    let runs = [
        on("pull/1"),
        detached(&[]),
        detached(&["pull/2/merge"]),
        on("feature"),
        on("main"),
    ];
    assert_eq!(
        outcomes(&runs.map(unknown_default)),
        "other_branch counted other_branch other_branch counted; tracks main"
    );
}

#[test]
fn a_full_clone_shows_that_a_detached_commit_is_not_on_the_branch() {
    let during_rebase = Checkout {
        all_branches: names(&["main"]),
        ..detached(&[])
    };
    assert_eq!(
        outcomes(&[on("main"), during_rebase]),
        "counted other_branch; tracks main"
    );
}

#[test]
fn a_clone_that_takes_a_feature_branch_for_the_default_does_not_take_over() {
    let clone_of_clone = Checkout {
        default_branch: "feature".into(),
        all_branches: names(&["feature", "main"]),
        ..on("feature")
    };
    assert_eq!(
        outcomes(&[on("main"), clone_of_clone]),
        "counted other_branch; tracks main"
    );
}

#[test]
fn a_chosen_branch_does_not_yield_to_the_default() {
    let chosen = TrackedBranch {
        name: "develop".into(),
        chosen_by: Choice::User,
        ..TrackedBranch::default()
    };
    assert_eq!(
        outcomes_after(chosen, &[on("main"), on("develop"), on("main")]),
        "other_branch counted other_branch; tracks develop"
    );
}

#[test]
fn a_renamed_branch_is_followed_but_a_clone_that_lacks_the_branch_proves_nothing() {
    let renamed = Checkout {
        default_branch: String::new(),
        all_branches: names(&["mainline"]),
        ..on("mainline")
    };
    let single_branch = Checkout {
        all_branches: Vec::new(),
        ..renamed.clone()
    };
    assert_eq!(
        outcomes(&[on("main"), single_branch, renamed]),
        "counted other_branch counted; tracks mainline"
    );

    let before = Checkout {
        default_branch: "master".into(),
        ..on("master")
    };
    let feature_after = Checkout {
        all_branches: names(&["feature", "main"]),
        ..on("feature")
    };
    assert_eq!(
        outcomes(&[before, feature_after, on("main")]),
        "counted other_branch counted; tracks main"
    );
}

#[test]
fn an_unpushed_commit_counts_only_for_someone_who_works_alone() {
    let pushed = Checkout {
        id: "laptop".into(),
        ..on("main")
    };
    let unpushed = Checkout {
        is_unpushed: true,
        ..pushed.clone()
    };
    assert_eq!(
        outcomes(&[
            pushed.clone(),
            unpushed.clone(),
            on("main"),
            pushed,
            unpushed
        ]),
        "counted counted counted counted unpushed; tracks main"
    );
}
