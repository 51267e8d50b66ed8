//! Launches that go wrong, fills, and a GPU that is shared with other processes.

use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use warpfleet_emulator::Profile;
use warpfleet_matrix::Request;
use warpfleet_model::{Blobs, ElementType, Launch, Target, Timing};
use warpfleet_submitter::Draft;

use crate::harness::*;

/// A matrix of 31 cells that each fill the GPU.
const BUSY: &str = "[[benchmark]]
use = 'bank-conflicts'
axes = { degree = [32], fmas = [0], blocks = { from = 1056, to = 1086 } }";

fn home_with_kernels() -> Home {
    Home::new()
        .with("gpu_kernels.cu", include_str!("../sources/gpu_kernels.cu"))
        .with("k.toml", include_str!("../sources/gpu_kernels.toml"))
}

/// The first cell of a benchmark, prepared in the test's own process.
struct FirstCell {
    launch: Launch,
    blobs: Blobs,
}

impl FirstCell {
    fn of(home: &Home, file: &str, axes: Vec<String>, target: Target) -> Self {
        let request = Request {
            roots: vec![home.path(file).display().to_string()],
            axes,
            targets: Vec::new(),
        };
        let draft = Draft::load(request).unwrap();
        let prepared = draft.prepare(&[target], &|_| ()).unwrap();
        let resolved = prepared.resolve(prepared.list[0]).unwrap();
        Self {
            launch: resolved.launch.unwrap(),
            blobs: prepared.blobs,
        }
    }
}

#[track_caller]
fn assert_has_no_time(result: &Value, code: &str, words: &str) {
    assert_eq!(result["reason_code"], code, "{result}");
    assert!(string(&result["reason"]).contains(words), "{result}");
    assert!(result["time_ns"].is_null(), "{result}");
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0, and NVRTC"]
fn a_fault_fails_its_own_cell_alone() {
    let run = home_with_kernels()
        .run_as_json("run k.toml --target gpu:*")
        .expect(1, "7 of 17 cells failed")
        .json();

    for result in results(&run) {
        let expect = |code, words| assert_has_no_time(result, code, words);
        match string(&result["axes"]["variant"]) {
            "wrong" => expect("wrong_output", "1 of 32 elements: out[7] is 8, expected 7"),
            "lazy" => expect("wrong_output", "out[3] was not written"),
            "illegal" => expect("illegal_address", "in the kernel: "),
            "asserting" => expect("kernel_trap", "Assertion `threadIdx.x != 5` failed"),
            "slow" => expect("time_limit", "500ms"),
            "greedy" => expect("allocation_failed", "`out`"),
            "consuming_unrefilled" => expect("kernel_trap", "in a repeated run: "),
            "too_much_shared" => expect("too_much_shared_memory", ""),
            "too_large_a_grid" => expect("grid_too_large", "cooperative"),
            _ => {
                assert_eq!(result["checked"], true, "{result}");
                assert_eq!(result["resources"]["spilled_bytes"], 0, "{result}");
            }
        }
    }
}

const FILL_LENGTH: usize = 5000;

/// Writes a benchmark whose kernel does nothing, and whose expected output is the host's version of
/// its buffer's fill. Returns the name of the benchmark's file.
fn write_fill_benchmark(home: &Home, name: &str, type_name: &str, fill: &str) -> String {
    let file = format!("{name}.toml");
    let benchmark = format!(
        "name = '{name}'
        source = 'gpu_kernels.cu'
        kernel = 'nothing'
        grid = 1
        block = 1
        budget = '1ms'
        args = [{{ name = 'data', type = '{type_name}', length = {FILL_LENGTH}, fill = {fill} }}]\n"
    );
    home.write(&file, &benchmark);

    let target = Profile::built_in().pop().unwrap().target();
    let cell = FirstCell::of(home, &file, Vec::new(), target);
    let element_bytes = type_name.parse::<ElementType>().unwrap().bytes();
    let mut data = vec![0; FILL_LENGTH * element_bytes];
    let contents = cell.launch.buffers[0].contents(&cell.blobs).unwrap();
    contents.read(0, &mut data);

    // NumPy has no bfloat16 and no floats of eight bits, so a file holds their bits as unsigned integers.
    let kind = if ["bf16", "e4m3", "e5m2"].contains(&type_name) {
        "u"
    } else {
        &type_name[..1]
    };
    let npy = npy_file(&format!("<{kind}{element_bytes}"), &data);
    std::fs::write(home.path(&format!("{name}.npy")), npy).unwrap();
    home.write(
        &file,
        &format!("{benchmark}check.expected.data = '{name}.npy'"),
    );
    file
}

fn npy_file(dtype: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({FILL_LENGTH},), }}\n");

    let mut file = b"\x93NUMPY\x01\x00".to_vec();
    file.extend((header.len() as u16).to_le_bytes());
    file.extend(header.as_bytes());
    file.extend(data);
    file
}

#[test]
#[ignore = "needs a GPU and NVRTC"]
fn every_fill_is_the_same_as_on_the_host() {
    let type_names = [
        "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "e4m3", "e5m2", "f16", "bf16", "f32",
        "f64",
    ];
    let fills = [
        "'index'",
        "'random'",
        "'random', min = 3, max = 100",
        "7",
        "[1, 2, 3]",
        "'i % 3 ? (i * 7 ^ 5) % 100 : floor(sqrt(i * 0.7))'",
    ];
    let home = home_with_kernels();
    let mut files = Vec::new();
    for type_name in type_names {
        for (index, fill) in fills.iter().enumerate() {
            let name = format!("{type_name}-{index}");
            files.push(write_fill_benchmark(&home, &name, type_name, fill));
        }
    }
    for type_name in ["e5m2", "f16", "bf16", "f32", "f64"] {
        for (index, fill) in [
            "'normal', mean = 1, deviation = 3",
            "[1, inf]",
            "'i % 2 ? -inf : i % 5'",
        ]
        .iter()
        .enumerate()
        {
            if type_name != "e5m2" || index == 0 {
                files.push(write_fill_benchmark(
                    &home,
                    &format!("{type_name}-float-{index}"),
                    type_name,
                    fill,
                ));
            }
        }
    }

    let run = home.json(&format!("run {} --target gpu:*", files.join(" ")));

    assert_eq!(column(&run, "checked"), [true; 97]);
}

#[test]
#[ignore = "needs a GPU"]
fn two_agents_take_turns_on_one_gpu() {
    let home = Home::new().with("busy.toml", BUSY);
    let run_alone = home.json("run busy.toml --target gpu:*");

    let first = home.start("run busy.toml --target gpu:* --format json");
    let second = home.start("run busy.toml --target gpu:* --format json");

    for process in [first, second] {
        let run_together = process.end().success().json();
        for (together, alone) in results(&run_together).iter().zip(results(&run_alone)) {
            let ratio = number(&together["time_ns"]) / number(&alone["time_ns"]);
            assert!((0.99..1.01).contains(&ratio), "{together}");
            assert!(together["disturbance"].is_null(), "{together}");
        }
    }
}

#[test]
#[ignore = "needs a GPU and NVRTC"]
fn a_strangers_work_on_the_gpu_marks_the_result() {
    let home = home_with_kernels().with("busy.toml", BUSY);
    let gpu = warpfleet_cuda::discover().unwrap().remove(0);
    let slow_variant = vec!["variant=slow".into()];
    let mut cell = FirstCell::of(&home, "k.toml", slow_variant, gpu.target.clone());
    cell.launch.check = None;
    cell.launch.timing = Timing::default();

    // This process runs the long kernel itself, so that it takes no turn, like any stranger.
    let (ready_sender, ready) = mpsc::channel();
    let stranger = std::thread::spawn(move || {
        let mut session = warpfleet_cuda::Session::open(gpu).unwrap();
        ready_sender.send(()).unwrap();
        session.run(&cell.launch, &cell.blobs).unwrap();
    });
    ready.recv().unwrap();
    let run = home.json("run busy.toml --axis blocks=1056 --target gpu:*");
    stranger.join().unwrap();

    let result = &results(&run)[0];
    assert_eq!(
        result["disturbance"], "another process was using the GPU",
        "{result}"
    );
    assert_eq!(result["environment"]["attempts"], "3", "{result}");
    assert_says(home.run("results").stdout, "! disturbed");
}

fn kill_children(parent: &Process) {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", parent.id())).unwrap();
    for task in tasks {
        // A thread may have ended since it was listed.
        let children = std::fs::read_to_string(task.unwrap().path().join("children"));
        for child in children.unwrap_or_default().split_whitespace() {
            let pid = Pid::from_raw(child.parse().unwrap()).unwrap();
            _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// Waits until more than so many cells of the newest run are ok, and returns how many are.
fn wait_for_more_than(home: &Home, cells: u64) -> u64 {
    let status = home.poll("status", |status| status["ok"].as_u64() > Some(cells));
    status["ok"].as_u64().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn a_cell_whose_worker_is_killed_runs_again_once_the_gpu_has_passed_its_probe() {
    let home = Home::new();
    let site = Site::of_coordinator(&home);
    let agent = home.agent(&home.coordinator_url(), "gpu", "");
    let submit = home.start("submit pitch bank-conflicts gather --wait --format json");

    // A kill may fall between two cells, so it is repeated until one has caused a retry.
    let mut ok_cells = 0;
    while site.metrics().contains("warpfleet_retries_total 0") {
        ok_cells = wait_for_more_than(&home, ok_cells);
        kill_children(&agent);
        ok_cells = wait_for_more_than(&home, ok_cells + 8);
    }

    for result in results(&submit.end().success().json()) {
        assert_eq!(result["status"], "ok");
    }
    assert_eq!(home.json("alerts --all")["alerts"], json!([]));
}
