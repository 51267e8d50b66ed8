//! `make` remakes a committed product that is older than its input, wherever the source comes from.

use std::process::Command;

use serde_json::Value;

use crate::harness::*;

/// Git writes `product` after `input`, so the mtimes of a checkout hide that the product is stale.
fn home_with_product() -> Home {
    let home = Home::new()
        .with("source/Makefile", "product: input\n\tcp input product")
        .with("source/input", "1")
        .with("source/product", "1");
    home.write_program_with("echo a,1,$(cat product),", "build = ['make']");
    home
}

/// Commits with a date that is long past, as the commits of a clone have.
fn commit_long_ago(home: &Home) {
    home.commit();
    let mut amend = Command::new("git");
    amend
        .args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.invalid",
        ])
        .args(["commit", "--amend", "--no-edit"])
        .current_dir(home.folder())
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    run_to_end(&mut amend).success();
}

fn product(home: &Home) -> Value {
    home.run_program()["results"][0]["time_ns"].take()
}

#[track_caller]
fn assert_same_as_head(home: &Home) {
    let compared = home.json(&format!("compare p.toml --against HEAD {ON_THIS_HOST}"));
    assert_eq!(compared["verdicts"]["same"], 1, "{compared:#}");
}

#[test]
#[ignore = "needs bubblewrap and make"]
fn a_product_is_remade_in_a_checkout_a_clone_an_export_and_a_fetch() {
    let home = home_with_product();
    commit_long_ago(&home);
    home.write("source/input", "5");
    commit_long_ago(&home);
    assert_eq!(product(&home), 5.0);

    let clone = Home::new();
    clone.git(&format!("clone {} .", home.folder().display()));
    assert_eq!(product(&clone), 5.0);

    assert_same_as_head(&clone);

    let benchmark = format!(
        "name = 'p'
        source = 'file://{}'
        build = ['make', '-C', 'source']
        command = ['sh', '-c', 'cd source; sh run.sh']",
        home.folder().display()
    );
    assert_eq!(product(&Home::new().with("p.toml", &benchmark)), 5.0);
}

#[test]
#[ignore = "needs bubblewrap and make"]
fn committing_changes_nothing() {
    let home = home_with_product();
    home.commit();

    // The input is edited once more after `make`, and both files go into one commit.
    home.write("source/product", "2");
    assert_eq!(product(&home), 2.0);
    home.write("source/input", "3");
    assert_eq!(product(&home), 3.0);
    home.commit();
    assert_eq!(product(&home), 3.0);
    assert_same_as_head(&home);

    // `make` leaves a product alone that was edited later than its input.
    home.write("source/product", "4");
    assert_eq!(product(&home), 4.0);
    home.commit();
    assert_eq!(product(&home), 4.0);
}

#[test]
#[ignore = "needs bubblewrap and make"]
fn a_merge_counts_as_newer_than_the_product_that_it_finds() {
    let home = home_with_product();
    commit_long_ago(&home);
    home.git("switch --create side");
    home.write("source/input", "5");
    commit_long_ago(&home);
    home.git("switch main");
    home.write("source/product", "2");
    commit_long_ago(&home);
    home.git("merge --no-edit side");

    let clone = Home::new();
    clone.git(&format!("clone {} .", home.folder().display()));
    assert_eq!(product(&clone), 5.0);
}
