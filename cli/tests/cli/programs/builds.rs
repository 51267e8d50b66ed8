//! A program's source, its build and its working folder.

use std::fs::File;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::harness::*;

/// Runs three cells that each report the time stamp of their build and then try to destroy it.
/// Returns the distinct stamps. A different `script_end` makes a different source.
fn build_stamps(home: &Home, script_end: &str) -> Vec<Value> {
    let script =
        format!("echo a,at$(cat out/stamp),5,; echo 0 > out/stamp; rm -r out; {script_end}");
    let settings = "build = [['test', '!', '-e', 'stale'], \
                             ['sh', '-c', 'mkdir out; date +%N%s > out/stamp']]
                    axes = { n = [1, 2, 3] }";
    home.write_program_with(&script, settings);

    let mut stamps = Vec::new();
    for result in results(&home.run_program()) {
        stamps.push(result["axes"]["size"].clone());
    }
    stamps.dedup();
    stamps
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_source_is_built_once_and_no_cell_can_change_the_build() {
    let home = Home::new()
        .with("source/.gitignore", "stale")
        .with("source/stale", "");

    let first_stamps = build_stamps(&home, "");

    assert_eq!(first_stamps.len(), 1);
    assert_eq!(build_stamps(&home, ""), first_stamps);
    assert_ne!(build_stamps(&home, "true"), first_stamps);
}

/// Writes to three files, and then reports what it finds in its folder.
const CHANGE_AND_COUNT_FILES: &str = "echo 1 > large; echo more >> data/small; touch data/new
(
  echo benchmark,axis.files,axis.lines,axis.large,time_ns
  echo a,$(find data large -type f | wc -l),$(wc -l < data/small),$(wc -c < large),1
) > $(dirname $(realpath $0))/out/r.csv";

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_has_a_plain_folder_of_its_own_in_which_a_large_file_cannot_be_changed() {
    let home = Home::new().with("source/data/small", "");
    let settings = "output = 'out/r.csv'
                    build = ['truncate', '--size=9000000', 'large']
                    axes = { n = [1, 2] }";
    home.write_program_with(CHANGE_AND_COUNT_FILES, settings);

    assert_eq!(
        column(&home.run_program(), "axes"),
        [
            json!({"n": 1, "files": 3, "lines": 1, "large": 9_000_000}),
            json!({"n": 2, "files": 3, "lines": 1, "large": 9_000_000}),
        ]
    );

    // An output file that came with the source does not count as the program's.
    home.write("source/out/r.csv", "benchmark,time_ns\nold,1");
    home.write_program_with("", "output = 'out/r.csv'");
    let result = home.run_failing_program("");
    assert_says(&result["reason"], "wrote no plain file");
}

/// What the file `made` holds after the build. The program reports that as its time.
fn built_product(home: &Home) -> Value {
    home.run_program()["results"][0]["time_ns"].take()
}

#[test]
#[ignore = "needs bubblewrap and make"]
fn make_does_not_take_an_old_product_for_a_new_one() {
    let home = Home::new().with("source/Makefile", "made: wanted\n\tcp wanted made");
    home.write_program_with("echo a,1,$(cat made),", "build = ['make']");
    home.write("source/wanted", "2");
    home.commit();

    // An old product is made again, both before and after it is committed.
    for old_product in ["1", "\x7fELF"] {
        home.write("source/made", old_product);
        assert_eq!(built_product(&home), 2.0);
    }
    home.commit();
    assert_eq!(built_product(&home), 2.0);

    // An input that has changed since the commit counts as newer than the committed product.
    home.write("source/made", "2");
    home.commit();
    home.write("source/wanted", "3");
    assert_eq!(built_product(&home), 3.0);
    home.write("source/wanted", "2");

    // Without git, the files' mtimes decide.
    std::fs::remove_dir_all(home.path(".git")).unwrap();
    home.write("source/made", "1");
    assert_eq!(built_product(&home), 1.0);
    let product = File::open(home.path("source/made")).unwrap();
    product.set_modified(UNIX_EPOCH).unwrap();
    assert_eq!(built_product(&home), 2.0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_source_is_what_git_tracks_and_never_a_token() {
    let private_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let credentials = format!("token = 'wft_{}'", "0".repeat(64));
    let home = Home::new()
        .with("source/.gitignore", "forced")
        .with("source/forced", "")
        .with("source/coordinator.key", &private_key)
        .with("source/ci.toml", &credentials);
    home.write_program("echo a,$(echo *),1,");
    let list_files = format!("run p.toml {ON_THIS_HOST}");

    let warning = "is sent without what holds a token or a private key: coordinator.key, ci.toml.";
    let run = home.run_as_json(&list_files).expect(0, warning).json();
    assert_eq!(results(&run)[0]["axes"], json!({"size": "run.sh"}));

    home.remove("source/coordinator.key");
    home.commit();
    home.git("add --force source/forced");
    home.commit();
    home.write("source/new", "");
    let warning = "is sent without what git does not track: new.";
    let run = home.run_as_json(&list_files).expect(0, warning).json();
    assert_eq!(results(&run)[0]["axes"], json!({"size": "forced run.sh"}));

    let compared = home.json(&format!("compare p.toml --against HEAD {ON_THIS_HOST}"));
    assert_eq!(compared["verdicts"]["same"], 1);
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    start_ns: u64,
    end_ns: u64,
}

impl Span {
    /// A shell command that takes a while, and prints its span as `START-END`.
    const COMMAND: &str = "echo $(date +%s%N; sleep 0.2; date +%s%N) | tr \" \" -";

    fn of(result: &Value) -> Self {
        let (start, end) = string(&result["axes"]["size"]).split_once('-').unwrap();
        Self {
            start_ns: start.parse().unwrap(),
            end_ns: end.parse().unwrap(),
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_is_built_while_a_program_is_timed() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let _first = home.agent(&coordinator.url, "a", "--allow-programs --offer-host a");
    let _second = home.agent(&coordinator.url, "b", "--allow-programs --offer-host b");
    let print_span = Span::COMMAND;
    home.write_program_with(
        &format!("echo build,$(cat span),1,; echo command,$({print_span}),1,"),
        &format!("build = ['sh', '-c', '{print_span} > span', '{{n}}']\naxes = {{ n = [1, 2] }}"),
    );

    let run = home.json("submit p.toml --wait");

    let mut spans: Vec<_> = results(&run).iter().map(Span::of).collect();
    spans.sort();
    assert_eq!(spans.len(), 8, "{spans:?}");
    let boundaries = spans.iter().flat_map(|span| [span.start_ns, span.end_ns]);
    assert!(boundaries.is_sorted(), "the spans overlap: {spans:?}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_annotated_tag_stands_for_its_commit_by_name_and_by_hash() {
    let home = Home::new().with("times.csv", "benchmark,time_ns\na,1");
    let commit = home.commit();
    home.git("tag --annotate --message release v1");

    for revision in ["v1", "refs/tags/v1", &home.git("rev-parse v1")] {
        let benchmark = format!(
            "name = 'p'\nsource = '.'\nrevision = '{revision}'\ncommand = ['cat', 'times.csv']"
        );
        home.write("p.toml", &benchmark);
        let run = home.run_program();
        assert_eq!(run["commit"], commit, "{revision}");
        assert_eq!(results(&run)[0]["environment"]["commit"], commit);
    }
}
