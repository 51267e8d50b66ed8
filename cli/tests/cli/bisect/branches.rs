//! Bisecting through merges and submodules.

use crate::harness::*;

#[test]
fn the_search_goes_into_a_merged_branch() {
    let home = home_with_walk();
    home.commit();
    home.succeed(TRACK_WALK);

    home.git("switch --create side");
    home.commit();
    home.remove_padding();
    let culprit = home.commit();
    home.commit();

    home.git("switch main");
    home.write("walk.toml", &format!("description = 'meanwhile'\n{WALK}"));
    home.commit();
    home.git("merge --no-edit side");
    home.run(TRACK_WALK).expect(0, "Alert 1 (open)");

    assert_eq!(home.json("bisect 1")["commit"], culprit);
}

#[test]
fn a_branch_that_lacks_an_earlier_speed_up_is_not_blamed_for_that() {
    let home = home_with_walk();
    home.commit_iterations(400);
    home.git("switch --create side");
    for _ in 0..6 {
        home.commit();
    }

    home.git("switch main");
    home.commit_iterations(200);
    home.track_one_cell();
    home.git("merge --no-edit side");
    let culprit = home.commit_iterations(300);
    home.track_regression();

    assert_eq!(home.json("bisect 1")["commit"], culprit);
}

/// Tracks a slow merge whose two parents are both broken. Returns the first commit of the merged
/// branch, whose loop has the given length.
fn merge_between_broken_commits(home: &Home, iterations_on_branch: u32) -> String {
    home.commit_iterations(200);
    home.track_one_cell();

    home.git("switch --create side");
    let first_on_branch = home.commit_iterations(iterations_on_branch);
    for branch in ["side", "main"] {
        home.git(&format!("switch {branch}"));
        home.write("walk.ptx", branch);
        home.commit();
    }

    home.git("merge --no-commit --strategy ours side");
    home.commit_iterations(400);
    home.track_regression();
    first_on_branch
}

#[test]
fn a_branch_is_searched_past_broken_commits_around_its_merge() {
    let home = home_with_walk();
    let culprit = merge_between_broken_commits(&home, 400);

    assert_eq!(home.json("bisect 1")["commit"], culprit);
}

#[test]
fn a_merge_between_broken_commits_is_said_to_stand_for_its_branch() {
    let home = home_with_walk();
    merge_between_broken_commits(&home, 200);

    let bisection = home.run_as_json("bisect 1").expect_status(1).json();

    assert_says(&bisection["summary"], "A merge stands for its branch too");
}

#[test]
fn a_submodule_that_has_moved_is_in_the_commits_before() {
    let library = Home::new();
    library.commit_iterations(200);
    let home = Home::new().with("walk.toml", &WALK.replace("walk.ptx", "old/walk.ptx"));
    home.commit();
    let library_path = library.folder().display();
    home.git(&format!(
        "-c protocol.file.allow=always submodule add {library_path} old"
    ));
    home.commit();
    home.track_one_cell();

    // One commit points the submodule at a commit that does not exist.
    let unknown_commit = "1".repeat(40);
    home.git(&format!(
        "update-index --cacheinfo 160000,{unknown_commit},old"
    ));
    home.git("commit --message unknown");
    home.commit();

    library.commit_iterations(400);
    home.git("-C old pull");
    let culprit = home.commit();

    home.git("mv old new");
    home.write("walk.toml", &WALK.replace("walk.ptx", "new/walk.ptx"));
    home.commit();
    home.track_regression();

    assert_eq!(home.json("bisect 1")["commit"], culprit);
    home.run("bisect 1 --good HEAD~3")
        .expect(1, "its submodule old:");
}
