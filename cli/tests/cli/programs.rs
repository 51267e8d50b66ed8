//! Benchmarks that are programs: their rows, builds, failures and permissions.

use serde_json::json;
use tonic::Code;
use warpfleet_proto::v1;
use warpfleet_proto::v1::fleet_client::FleetClient;

use crate::dashboard::Site;
use crate::pretend_gpu::{PretendGpu, home_with_walk};
use crate::*;

pub const HERE: &str = "--allow-programs --offer-host box --target host:box";
pub const OFFER: &str = "--allow-programs --offer-host box";
const SCRIPT: &str = "name = 'p'\nsource = 'source'\ncommand = ['sh', 'run.sh']\n";

impl Home {
    /// `p.toml` runs this script, with the CSV's header printed for it. `rest` is more of that file.
    pub fn program(&self, script: &str, rest: &str) {
        self.write(
            "source/run.sh",
            &format!("echo benchmark,axis.size,time_ns,status\n{script}"),
        );
        self.write("p.toml", &format!("{SCRIPT}{rest}"));
    }

    /// The one result of a script that fails.
    #[track_caller]
    pub fn failure(&self, script: &str, rest: &str, options: &str) -> Value {
        self.program(script, rest);
        let run = self
            .run(&format!("run p.toml {HERE} {options} --format json"))
            .expect(1, "1 of 1 cells failed");
        run.json()["results"][0].take()
    }
}

#[test]
fn a_faulty_program_file_is_refused_with_its_cause() {
    let home = Home::new().with("file", "");
    for (text, cause) in [
        ("command = './bench --json'", "no shell splits it"),
        ("command = []", "a list of words"),
        ("build = ['make']", "`command` is missing"),
        (
            "command = ['sh', '-c', './bench {n}']\naxes = { n = [1] }",
            "a shell would run an axis's value as code",
        ),
        (
            "command = ['./bench', '--filter=a{2,3}']",
            "write {{ and }}",
        ),
        (
            "command = ['./bench']\ngrid = [1]",
            "`grid` has no meaning for a program",
        ),
        (
            "command = ['./bench']\noutput = '../out.json'",
            "in the program's working folder",
        ),
        (
            "command = ['./bench']\nenv = { CUDA_VISIBLE_DEVICES = 1 }",
            "the agent sets",
        ),
        (
            "command = ['./bench']\nrevision = 'main'",
            "without a `source`",
        ),
        ("command = ['./bench']\nsource = 'file'", "is a file"),
        (
            "command = ['./bench']\nsource = 'absent'",
            "cannot open the folder absent",
        ),
        (
            "command = ['./bench']\nsource = 'absent'\nrevision = 'main'",
            "cannot fetch main from absent",
        ),
        (
            "command = ['./bench']\nsource = 'ext::touch ran'",
            "cannot fetch HEAD",
        ),
        (
            "command = ['./bench']\nsource = 'https://me:secret@127.0.0.1/r.git'",
            "could read the password",
        ),
        (
            "source = 'k.ptx'\nkernel = 'k'\ngrid = 1\nblock = 1\noutput = 'o'",
            "without a `command`",
        ),
    ] {
        home.write("p.toml", &format!("name = 'p'\n{text}"));
        assert_says(home.run("check p.toml").expect(2, cause).stderr, "p.toml:");
    }
}

#[test]
fn programs_are_off_until_they_are_allowed_and_hold_up_no_kernel() {
    let home = home_with_walk().with(
        "both.toml",
        "[[benchmark]]\nuse = 'p.toml'\n[[benchmark]]\nuse = 'walk.toml'",
    );
    home.program("echo a,1,5", "");
    home.run("run p.toml").expect(2, "takes --allow-programs");
    home.run("agent --offer-host")
        .expect(2, "needs --allow-programs");
    home.run("explain p.toml").expect(2, "takes kernels");

    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agents = (
        PretendGpu::start(&url, "Real", 1),
        home.agent(&url, "profiles", "--emulate a100"),
    );
    home.run("submit both.toml").expect(
        0,
        "1 cell is waiting for gpu:real: its agents were started without --allow-programs",
    );
    home.until("status", |run| run["ok"] == 4 && run["skipped"] == 1);
    let skipped = &home.json("results")["results"][0];
    assert_eq!(
        pick(&json!([skipped]), &["target", "reason"]),
        json!([["emulated:a100", "a program needs a real GPU or a host"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_needs_its_own_permission_however_it_would_start_a_program() {
    let home = home_with_walk();
    home.program("", "");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "profiles", "--emulate a100");
    home.run("token create node --role agent --allow-programs")
        .expect(2, "for a token that submits");
    let admin = home.token("admin", "admin");
    home.token("trusted", "submitter --allow-programs");
    for command in [
        "submit p.toml",
        "schedule add p.toml --cron @daily",
        "schedule trigger p",
    ] {
        home.run(&format!("{command} --token-file admin"))
            .expect(1, "this token may not run programs");
        home.run(&format!("{command} --token-file trusted"))
            .expect(0, "");
    }
    let request = v1::RepeatRequest {
        name: "again".into(),
        cells: vec![v1::RepeatedCell {
            run: 1,
            ..Default::default()
        }],
    };
    let refusal = FleetClient::new(access::channel(&url, Some(&admin)))
        .repeat(request)
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    home.run("submit walk.toml --token-file admin")
        .expect(0, "");
    assert_eq!(
        pick(&home.json("token")["tokens"], &["name", "allow_programs"]),
        json!([["admin", false], ["trusted", true]])
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_row_is_a_result_and_axes_arrive_as_they_are() {
    let home = Home::new().with(
        "p.toml",
        r#"name = "p"
        command = ["sh", "-c", 'printf "benchmark,axis.got,time_ns\nword,%s,1\nvariable,%s,2\np,,3\np,,5\np,,9\n" "$1" "${{V}}"', "sh", "{x}"]
        env = { V = "<{x}>" }
        axes = { x = ["a b; $(exit 1)", 7] }"#,
    );
    let run = home.json(&format!("run p.toml {HERE},emulated:a100 --track"));
    let rows = |x: Value, wrapped: &str| {
        [
            json!(["p/word", {"x": x, "got": x}, 1.0, "program"]),
            json!(["p/variable", {"x": x, "got": wrapped}, 2.0, "program"]),
            json!(["p", {"x": x}, 5.0, "program"]),
            json!(["p", {"x": x}, null, "program"]),
        ]
    };
    let expected = [
        rows("a b; $(exit 1)".into(), "<a b; $(exit 1)>"),
        rows(7.into(), "<7>"),
    ]
    .concat();
    assert_eq!(
        pick(&run["results"], &["benchmark", "axes", "time_ns", "method"]),
        json!(expected)
    );
    assert_eq!([&run["cells"], &run["ok"], &run["skipped"]], [4, 2, 2]);
    assert_eq!(
        home.json("history p")["history"].as_array().unwrap().len(),
        6
    );
    let site = Site::of_file(&home, "");
    assert_eq!(
        site.table("/runs/1", "results")[1]["url"],
        "/runs/1/cells/0/1"
    );
    assert_says(site.page("/runs/1/cells/0/1"), "as its program timed it");
    assert_says(site.page("/architectures?benchmark=p/word"), "Figures");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_source_is_built_once_and_no_cell_can_change_the_build() {
    let home = Home::new()
        .with("source/.gitignore", "stale")
        .with("source/stale", "");
    let build = "build = [['test', '!', '-e', 'stale'], ['sh', '-c', 'mkdir out; date +%N%s > out/stamp']]\naxes = { n = [1, 2, 3] }";
    let stamps = |script: &str| {
        home.program(
            &format!("echo a,at$(cat out/stamp),5,; echo 0 > out/stamp; rm -r out; {script}"),
            build,
        );
        let mut stamps = Vec::from_iter(
            column(&home.json(&format!("run p.toml {HERE}")), "axes")
                .iter()
                .map(|axes| axes["size"].clone()),
        );
        stamps.dedup();
        stamps
    };
    let first = stamps("");
    assert_eq!((first.len(), &stamps("")), (1, &first));
    assert_ne!(stamps("true"), first);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_has_a_plain_folder_of_its_own_in_which_a_large_file_cannot_be_changed() {
    let home = Home::new()
        .with("source/data/small", "")
        .with("source/run.sh", "");
    let script = "echo 1 > large; echo more >> data/small; touch data/new
        (echo benchmark,axis.files,axis.lines,axis.large,time_ns
        echo a,$(find data large -type f | wc -l),$(wc -l < data/small),$(wc -c < large),1) > $(dirname $(realpath $0))/out/r.csv";
    home.program(
        script,
        "output = 'out/r.csv'\nbuild = ['truncate', '--size=9000000', 'large']\naxes = { n = [1, 2] }",
    );
    let expected = [1, 2].map(|n| json!({"n": n, "files": 3, "lines": 1, "large": 9_000_000}));
    assert_eq!(
        json!(column(&home.json(&format!("run p.toml {HERE}")), "axes")),
        json!(expected)
    );

    home.write("source/out/r.csv", "benchmark,time_ns\nold,1");
    assert_says(
        &home.failure("", "output = 'out/r.csv'", "")["reason"],
        "wrote no plain file",
    );
}

#[test]
#[ignore = "needs bubblewrap and make"]
fn make_does_not_take_an_old_product_for_a_new_one() {
    let home = Home::new().with("source/Makefile", "made: wanted\n\tcp wanted made");
    home.program("echo a,1,$(cat made),", "build = ['make']");
    let time = || home.json(&format!("run p.toml {HERE}"))["results"][0]["time_ns"].take();
    home.write("source/wanted", "2");
    home.commit();
    for old in ["1", "\x7fELF"] {
        home.write("source/made", old);
        assert_eq!(time(), 2.0);
    }
    home.commit();
    assert_eq!(time(), 2.0);

    home.write("source/made", "2");
    home.commit();
    home.write("source/wanted", "3");
    assert_eq!(time(), 3.0);
    home.write("source/wanted", "2");

    std::fs::remove_dir_all(home.path(".git")).unwrap();
    home.write("source/made", "1");
    assert_eq!(time(), 1.0);
    std::fs::File::open(home.path("source/made"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert_eq!(time(), 2.0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_source_is_what_git_tracks_and_never_a_token() {
    let home = Home::new()
        .with("source/.gitignore", "forced")
        .with("source/forced", "");
    home.write(
        "source/coordinator.key",
        &rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    home.write(
        "source/ci.toml",
        &format!("token = 'wft_{}'", "0".repeat(64)),
    );
    home.program("echo a,$(echo *),1,", "");
    let files = |said| {
        home.run(&format!("run p.toml {HERE} --format json"))
            .expect(0, said)
            .json()["results"][0]["axes"]
            .take()
    };
    assert_eq!(
        files("is sent without what holds a token or a private key: coordinator.key, ci.toml."),
        json!({"size": "run.sh"})
    );
    std::fs::remove_file(home.path("source/coordinator.key")).unwrap();
    home.commit();
    home.git("add --force source/forced");
    home.commit();
    home.write("source/new", "");
    assert_eq!(
        files("is sent without what git does not track: new."),
        json!({"size": "forced run.sh"})
    );
    assert_eq!(
        home.json(&format!("compare p.toml --against HEAD {HERE}"))["verdicts"]["same"],
        1
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_is_built_while_a_program_is_timed() {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agents = ["a", "b"]
        .map(|name| home.agent(&url, name, &format!("--allow-programs --offer-host {name}")));
    let span = "echo $(date +%s%N; sleep 0.2; date +%s%N) | tr \" \" -";
    home.program(
        &format!("echo build,$(cat span),1,; echo command,$({span}),1,"),
        &format!("build = ['sh', '-c', '{span} > span', '{{n}}']\naxes = {{ n = [1, 2] }}"),
    );
    let mut spans = Vec::from_iter(results(&home.json("submit p.toml --wait")).iter().map(
        |result| {
            let (start, end) = result["axes"]["size"]
                .as_str()
                .unwrap()
                .split_once('-')
                .unwrap();
            [start, end].map(|time| time.parse::<u64>().unwrap())
        },
    ));
    spans.sort();
    assert!(spans.len() == 8 && spans.concat().is_sorted(), "{spans:?}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_failure_shows_its_reason_and_the_end_of_its_log() {
    let home = Home::new();
    for (script, rest, code, reason, log) in [
        (
            "",
            r"build = ['sh', '-c', 'seq 100; echo \\033[31m\<b\> >&2; exit 2']",
            "build_failed",
            "`sh` ended with status 2",
            "100\n<b>",
        ),
        (
            "echo a,1,5; echo oops >&2; kill -SEGV $$",
            "",
            "program_failed",
            "signal 11 (SIGSEGV)",
            "a,1,5\noops",
        ),
        ("echo a,1,fast,", "", "bad_output", "line 2", "a,1,fast"),
        (
            "echo said",
            "output = 'out.json'",
            "bad_output",
            "wrote no plain file out.json",
            "said",
        ),
        (
            "echo a,2,5,",
            "axes = { size = [1] }",
            "bad_output",
            "another `size` than its cell",
            "",
        ),
        ("seq -f a,%g,5, 10001", "", "bad_output", "10000 rows", ""),
        (
            "",
            "build = ['no-such-tool']",
            "build_failed",
            "cannot be started",
            "no-such-tool",
        ),
    ] {
        let result = home.failure(script, rest, "");
        assert_eq!(result["reason_code"], code, "{result}");
        assert_says(&result["reason"], reason);
        assert_says(result["log"].as_str().unwrap_or_default(), log);
    }
    assert_says(home.run("results 1").stdout, "  | 100\n  | <b>\n");
    assert_says(
        Site::of_file(&home, "").page("/runs/1/cells/0"),
        "100\n&lt;b&gt;</pre>",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_or_a_row_that_newly_fails_alerts_until_it_is_mended() {
    let home = Home::new();
    let night = |script: &str, status, said: &str| {
        home.program(script, "");
        home.run(&format!("run p.toml {HERE} --track"))
            .expect(status, said);
    };
    night("echo a,1,5,; echo b,1,5,; echo c,1,,skipped", 0, "");
    night(
        "exit 1",
        1,
        "Alert 1 (open): p has no result on host:box. It newly fails: program failed.",
    );
    night(
        "echo a,1,5,; echo b,1,,failed",
        1,
        "Alert 2 (open): p/b size=1 has no result",
    );
    night("echo a,1,5,; echo b,1,5,", 0, "Alert 2 (recovered)");
    assert_eq!(
        pick(&home.json("alerts --all")["alerts"], &["state"]),
        json!([["recovered"], ["recovered"]])
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn slower_rows_are_confirmed_in_shared_runs_and_compared_like_any_cells() {
    let home = Home::new();
    let night = |time_ns: u32| {
        home.program(&format!("seq -f a,%g,{time_ns}, 5; echo b,1,40,"), "");
        home.commit();
        home.run(&format!("run p.toml {HERE} --track"))
            .expect(0, "")
    };
    night(20);
    assert_says(
        night(30).stderr,
        "p/a size=1 is 50% slower on host:box (one of 5 cells on 1 target). Cause: the code",
    );
    assert_says(
        &home.json("alerts show 1")["evidence"],
        "Beside the previous revision: 30.0 ns against 20.0 ns",
    );
    assert_eq!(home.json("status 3")["cells"], 6);
    for sides in ["1 2", &format!("p.toml --against HEAD~ {HERE}")] {
        let compared = home
            .run(&format!("compare {sides} --format json"))
            .expect(3, "5 of 6 cells got slower")
            .json();
        assert_eq!(
            compared["cells"][0]["rounds"],
            if sides == "1 2" { 0 } else { 10 }
        );
    }
    assert_eq!(home.json("runs")["runs"][0]["cells"], 20);
}

#[test]
#[ignore = "needs bubblewrap and Google Benchmark"]
fn the_example_continues_an_imported_history_if_it_has_no_prefix() {
    let home = Home::new().with(
        "old.csv",
        "time,benchmark,axis.n,target,method,time_ns\n2026-01-01,stable,16384,host:box,google-benchmark,1e9",
    );
    home.write(
        "sort/sort.cc",
        include_str!("../../../examples/programs/google-benchmark/sort.cc"),
    );
    home.write(
        "sort/sort.toml",
        &format!(
            "prefix = ''\n{}",
            include_str!("../../../examples/programs/google-benchmark/sort.toml")
        ),
    );
    home.json("import old.csv");
    assert_eq!(
        column(
            &home.json(&format!("run sort/sort.toml {HERE} --track")),
            "status"
        ),
        ["ok"; 4]
    );
    assert_eq!(
        pick(
            &home.json("history stable --axis n=16384")["history"],
            &["run"]
        ),
        json!([[null], [1]])
    );
}
