//! What a tracked run reports of its branch and of the commits around it.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::Stdio;

use warpfleet_model::{Lineage, Repository, Submission};

use super::{Tree, add_lineage_in};

fn hashes(lineage: &Lineage) -> Vec<&str> {
    let commits = lineage.commits.iter();
    commits.map(|commit| commit.hash.as_str()).collect()
}

#[test]
fn an_old_commit_comes_with_the_way_to_the_default_branch_and_the_branches_that_contain_it() {
    let tree = Tree::new();
    let first = tree.git("rev-parse HEAD");
    tree.git("branch earlier");
    let old = tree.commit();
    let middle = tree.commit();
    let newest = tree.commit();
    tree.git(&format!("switch -c feature {old}"));
    tree.commit();
    tree.git("switch main");

    let clone = tree.cloned("");
    clone.git(&format!("update-ref refs/remotes/pull/1/merge {middle}"));
    clone.git(&format!("switch --detach {old}"));
    let lineage = clone.lineage();
    assert_eq!(hashes(&lineage), [&old, &first, &middle, &newest]);

    let checkout = lineage.checkout.unwrap();
    assert_eq!(checkout.branch, "");
    assert_eq!(
        checkout.containing_branches,
        ["main", "feature", "pull/1/merge"]
    );
    assert_eq!(checkout.default_branch, "main");
    assert_eq!(
        checkout.all_branches,
        ["earlier", "feature", "main", "pull/1/merge"]
    );
}

#[test]
fn a_shallow_clone_knows_its_true_parents_but_not_all_branches() {
    let tree = Tree::new();
    tree.git("switch -c feature");
    let feature = tree.commit();
    tree.git("switch main");
    let main = tree.commit();
    tree.git("merge --no-edit feature");

    let lineage = tree.cloned("--depth 1 --no-single-branch").lineage();
    assert_eq!(hashes(&lineage), [tree.git("rev-parse HEAD")]);
    assert_eq!(lineage.commits[0].parents, [main, feature]);
    assert!(lineage.checkout.unwrap().all_branches.is_empty());

    assert!(
        tree.cloned("--single-branch")
            .checkout()
            .all_branches
            .is_empty()
    );
    let in_ci = tree.submission(None, "CI=true").lineage.checkout.unwrap();
    assert!(in_ci.all_branches.is_empty());
    assert_eq!(tree.checkout().all_branches, ["feature", "main"]);
}

#[test]
fn a_commit_is_unpushed_until_a_branch_of_a_remote_contains_it() {
    let tree = Tree::new();
    assert!(!tree.checkout().is_unpushed);

    let clone = tree.cloned("");
    assert!(!clone.checkout().is_unpushed);
    let commit = clone.commit();
    assert!(clone.checkout().is_unpushed);

    let ci = format!("CIRCLECI=true CIRCLE_BRANCH=main CIRCLE_SHA1={commit}");
    assert!(
        !clone
            .submission(None, &ci)
            .lineage
            .checkout
            .unwrap()
            .is_unpushed
    );

    clone.git("push origin main:review");
    assert!(!clone.checkout().is_unpushed);
}

#[test]
fn a_branch_that_is_behind_comes_with_the_way_to_its_upstream() {
    let tree = Tree::new();
    tree.git("switch -c release");
    tree.git("switch main");
    let clone = tree.cloned("");
    clone.git("switch -c mine --track origin/release");
    tree.git("switch release");
    let newer = tree.commit();
    clone.git("fetch");

    assert_eq!(hashes(&clone.lineage())[1..], [newer]);
}

#[test]
fn the_main_branch_of_a_fork_is_not_main() {
    let tree = Tree::new();
    let fork = tree.cloned("");
    fork.commit();
    let clone = tree.cloned("");
    clone.git(&format!("remote add -f fork {}", fork.url()));
    clone.git("switch --detach fork/main");
    assert_eq!(clone.checkout().containing_branches, ["fork/main"]);

    let ci = "GITHUB_ACTIONS=true GITHUB_REF=refs/pull/7/merge GITHUB_SHA=0123456789";
    assert_eq!(fork.submission(None, ci).revision.unwrap().branch, "pull/7");
}

#[test]
fn the_option_comes_before_the_ci_service_and_that_before_git() {
    let tree = Tree::new().cloned("");
    let head = tree.git("rev-parse HEAD");
    let ci = "GITLAB_CI=true CI_DEFAULT_BRANCH=develop CI_COMMIT_BRANCH=nightly CI_COMMIT_SHA=";

    for (named, commit, expected) in [
        (Some("origin/release"), head.as_str(), "release"),
        (Some("refs/heads/release"), &head, "release"),
        (None, &head, "nightly"),
        (None, "0123456789", "main"),
    ] {
        let submission = tree.submission(named, &format!("{ci}{commit}"));
        assert_eq!(submission.revision.unwrap().branch, expected);
        let checkout = submission.lineage.checkout.unwrap();
        assert_eq!(checkout.branch, expected);
        assert_eq!(checkout.default_branch, "develop");
    }
}

#[test]
fn the_head_has_no_branch_during_a_bisection() {
    let tree = Tree::new();
    let good = tree.commit();
    tree.commit();
    tree.commit();
    tree.git(&format!("bisect start HEAD {good}"));

    let checkout = tree.checkout();
    assert_eq!(checkout.branch, "");
    assert_eq!(checkout.containing_branches, ["main"]);
}

#[test]
fn worktrees_share_an_id_and_clones_do_not() {
    let tree = Tree::new();
    let worktree = Tree::empty();
    tree.git(&format!("worktree add -b side {}", worktree.top.display()));

    assert_eq!(worktree.checkout().branch, "side");
    assert_eq!(worktree.checkout().id, tree.checkout().id);
    assert_ne!(tree.cloned("").checkout().id, tree.checkout().id);
}

#[test]
fn without_a_commit_only_the_option_or_the_ci_service_gives_a_branch() {
    let outside_git = Tree::empty();
    outside_git.write("a.toml", "");
    for tree in [outside_git, Tree::without_commits()] {
        let submission = tree.submission(None, "");
        assert_eq!(submission.revision, None);
        assert_eq!(submission.lineage, Lineage::default());

        let named = tree.submission(Some("main"), "");
        assert_eq!(named.lineage.checkout.unwrap().branch, "main");
        let request = tree.submission(None, "GITLAB_CI=true CI_MERGE_REQUEST_IID=7");
        assert_eq!(request.lineage.checkout.unwrap().branch, "pull/7");
    }
}

#[test]
fn a_program_from_a_local_repository_brings_its_ancestors() {
    let program = Tree::new();
    let first = program.git("rev-parse HEAD");
    let second = program.commit();
    program.commit();
    let mut submission = Submission {
        track: true,
        repositories: vec![Repository {
            url: program.top.display().to_string(),
            commit: second.clone(),
            ..Repository::default()
        }],
        ..Submission::default()
    };

    add_lineage_in(&mut submission, None, None);
    assert_eq!(hashes(&submission.lineage), [second, first]);
}

#[test]
fn a_long_history_with_many_branches_stays_within_the_limits() {
    let mut stream = String::new();
    for number in 1..=8000 {
        let date = 1_600_000_000 + number;
        writeln!(
            stream,
            "commit refs/heads/main\nmark :{number}\n\
             committer Test <test@example.invalid> {date} +0000\ndata 0\n\
             M 100644 inline a.toml\ndata 0"
        )
        .unwrap();
    }
    for number in (3..=8000).step_by(3) {
        writeln!(stream, "reset refs/heads/b{number}\nfrom :{number}").unwrap();
    }
    let tree = Tree::without_commits();
    let mut import = tree.command("fast-import --quiet");
    let mut importer = import.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = importer.stdin.take().unwrap();
    input.write_all(stream.as_bytes()).unwrap();
    drop(input);
    assert!(importer.wait().unwrap().success());
    tree.git("checkout --force --detach b1500");

    let lineage = tree.lineage();
    assert_eq!(lineage.commits.len(), Lineage::MAX_COMMITS);
    for near in ["b501", "b1500", "b1503", "b4497"] {
        let hash = tree.git(&format!("rev-parse {near}"));
        assert!(hashes(&lineage).contains(&hash.as_str()), "{near}");
    }

    let checkout = lineage.checkout.unwrap();
    assert_eq!(checkout.containing_branches.len(), Lineage::MAX_BRANCHES);
    assert_eq!(checkout.containing_branches[0], "main");
    assert!(!checkout.containing_branches.contains(&"b1497".into()));
    assert!(checkout.all_branches.is_empty());
}
