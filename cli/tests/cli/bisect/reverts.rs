//! The commit that is blamed has a slowdown which lasts to the end of the range.

use serde_json::Value;

use crate::harness::*;

/// Makes a commit for each length of the loop, and tracks the first and the last.
fn commit_all(home: &Home, iterations: &[u32]) -> Vec<String> {
    let mut commits = vec![home.commit_iterations(iterations[0])];
    home.track_one_cell();
    for &count in &iterations[1..] {
        commits.push(home.commit_iterations(count));
    }
    home.track_regression();
    commits
}

#[track_caller]
fn assert_blames(iterations: &[u32], culprit_index: usize) -> Value {
    let home = home_with_walk();
    let commits = commit_all(&home, iterations);

    let bisection = home.json("bisect 1");
    assert_eq!(bisection["commit"], commits[culprit_index], "{bisection:#}");
    assert_eq!(bisection["unchecked"], 0);
    bisection
}

#[test]
fn a_slowdown_that_was_undone_is_not_blamed_whatever_its_size() {
    assert_blames(&[200, 600, 601, 602, 200, 300], 5);
    assert_blames(&[200, 380, 380, 380, 380, 200, 400, 400], 6);
    assert_blames(&[200, 400, 400, 400, 400, 200, 400, 200, 400], 8);
}

#[test]
fn a_slowdown_counts_as_undone_although_smaller_ones_have_added_up() {
    assert_blames(&[200, 270, 380, 380, 380, 300, 400], 6);
}

#[test]
fn a_slowdown_that_was_only_eased_is_blamed_and_that_is_said() {
    let bisection = assert_blames(&[200, 600, 601, 602, 299, 300], 1);

    assert_says(&bisection["summary"], "a part of the slowdown was undone");
}

/// Makes 45 commits that each change the launch. The slowdown comes with the first, and the one at `gap`
/// lacks it. `message` is that commit's message.
fn long_range(home: &Home, gap: usize, message: &str) -> Vec<String> {
    let mut commits = vec![home.commit_iterations(20)];
    home.track_one_cell();
    for number in 1..=45 {
        let kernel = with_iterations(PADDED, if number == gap { 20 } else { 40 });
        home.write("walk.ptx", &format!("{kernel}\n// {number}"));
        let own_message = if number == gap { message } else { "change" };
        home.git(&format!("commit --all --message {own_message}"));
        commits.push(home.git("rev-parse HEAD"));
    }
    home.track_regression();
    commits
}

#[test]
fn a_long_range_is_checked_in_part_and_the_answer_says_so() {
    let home = home_with_walk();
    let commits = long_range(&home, 33, "change");

    let bounded = home.json("bisect 1");
    assert_eq!(bounded["commit"], commits[1]);
    let caveat = format!(
        "was not checked at {} of the 44 later commits",
        bounded["unchecked"]
    );
    assert_says(&bounded["summary"], &caveat);

    let complete = home.json("bisect 1 --check-all");
    assert_eq!(complete["commit"], commits[34]);
    assert_eq!(complete["unchecked"], 0);
}

#[test]
fn in_a_long_range_a_revert_is_checked_first() {
    let home = home_with_walk();
    let commits = long_range(&home, 33, "Revert");

    assert_eq!(home.json("bisect 1")["commit"], commits[34]);
}

#[test]
fn annotated_tags_stand_for_their_commits() {
    let home = home_with_walk();
    let commits = commit_all(&home, &[200, 400]);
    home.git("tag --annotate --message release old HEAD~");
    home.git("tag --annotate --message release new");
    let tag_object = home.git("rev-parse new");

    let bisection = home.json(&format!("bisect 1 --good old --bad {tag_object}"));
    assert_eq!(bisection["commit"], commits[1]);

    let compare = format!("compare walk.toml --target emulated:a100 --against {tag_object}");
    let baseline = &home.json(&compare)["before"]["run"];
    assert_eq!(
        home.json(&format!("results {baseline}"))["commit"],
        commits[1]
    );
}
