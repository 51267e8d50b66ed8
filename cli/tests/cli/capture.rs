//! `capture` around its program. The capture crate's own tests cover what becomes of launches.

use rustix::process::Signal;

use crate::harness::*;

fn home_with_card() -> Home {
    Home::new().with_cards(&[Card::new("NVIDIA H100")])
}

#[test]
fn the_program_keeps_its_arguments_its_output_and_its_status() {
    let home = home_with_card().with("p.sh", "echo \"$@\"; echo complaint >&2; exit 9");

    let ended = run_to_end(&mut home.stub_command("capture -- sh p.sh --format json --help"));

    assert_eq!(ended.stdout, "--format json --help\n");
    ended.expect(9, "complaint\nwarpfleet: the program did not use CUDA");
    assert!(!home.path("capture").exists());
}

#[test]
fn a_request_to_stop_is_passed_on_to_the_program() {
    let home = home_with_card().with("p.sh", "echo started >&2; exec sleep 60");
    let mut capture = Process::start(&mut home.stub_command("capture -- sh p.sh"));
    capture.wait_for_log("started");

    capture.signal(Signal::TERM);

    capture.end().expect_status(128 + 15);
}

#[test]
fn the_program_is_not_started_if_its_capture_cannot_work() {
    let home = home_with_card().with("used/k.toml", "edited by hand");
    let refuse = |options: &str, status, words| {
        run_to_end(&mut home.stub_command(&format!("capture {options} -- touch started")))
            .expect(status, words);
    };

    refuse("--output used", 2, "used already holds k.toml");
    refuse(
        "--kernel gemm-2of3 --launches 5",
        2,
        "write `gemm` in place of `gemm-2of3`",
    );
    refuse("--source absent.cu", 2, "cannot read absent.cu");
    refuse("--launches 3", 2, "--kernel");
    refuse("--share 0.9", 2, "a percentage from 1 to 100");
    run_to_end(
        home.stub_command("capture -- touch started")
            .env("CUDA_VISIBLE_DEVICES", ""),
    )
    .expect(1, "`capture` needs a GPU");
    run_to_end(
        home.stub_command("capture -- touch started")
            .env("CUDA_INJECTION64_PATH", "other.so"),
    )
    .expect(2, "another tool is watching");
    run_to_end(&mut home.stub_command("capture -- ./absent")).expect(2, "cannot start ./absent");

    assert!(!home.path("started").exists());
    assert_eq!(home.read("used/k.toml"), "edited by hand");
}

#[test]
fn a_matrix_captures_only_where_programs_are_allowed() {
    let home = home_with_card().with(
        "m.toml",
        "name = 'm'\ncommand = ['true']\ncapture = ['gemm*']",
    );
    run_to_end(&mut home.stub_command("run m.toml --target gpu:*")).expect(2, "--allow-programs");

    home.write(
        "m.toml",
        "name = 'm'\ncommand = ['true']\ncapture = true\noutput = 'rows.csv'",
    );
    run_to_end(&mut home.stub_command("check m.toml"))
        .expect(2, "`output` has no meaning beside `capture`");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_matrix_runs_the_capture_inside_the_sandbox() {
    let home = home_with_card().with(
        "m.toml",
        "name = 'm'\ncommand = ['sh', '-c', 'echo $CUDA_INJECTION64_PATH; exit 3']\ncapture = true",
    );
    let driver = home.path("driver").display().to_string();
    home.write(
        "m.toml",
        &format!(
            "{}\nenv = {{ {} = '{driver}/host.json' }}",
            home.read("m.toml"),
            warpfleet_stub_driver::HOST_VARIABLE
        ),
    );
    home.remove("driver/libcuda.so.1");
    std::fs::copy(stub_library(), home.path("driver/libcuda.so.1")).unwrap();

    let run = home
        .run_on_stub(&format!(
            "run m.toml --allow-programs --program-path {driver} --target gpu:*"
        ))
        .json();

    assert_eq!(results(&run)[0]["reason_code"], "program_failed");
    assert_says(string(&results(&run)[0]["log"]), "libwarpfleet-capture.so");
}
