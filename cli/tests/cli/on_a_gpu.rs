//! What only a real GPU can show. The effects' sizes are those of an H100 or an H200.
//!
//! Run them one at a time: `cargo test -p warpfleet on_a_gpu -- --ignored --test-threads 1`

use warpfleet_matrix::Request;
use warpfleet_model::ElementType;
use warpfleet_submitter::Draft;

use crate::*;

/// Through a coordinator and an agent. Every cell must pass its check.
fn submit(arguments: &str) -> Value {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator("127.0.0.1:0", "");
    let _agent = home.agent(&url, "gpu", "");
    let run = home.json(&format!("submit --wait {arguments}"));
    assert!(
        results(&run)
            .iter()
            .all(|result| result["checked"] == true && result["emulated"] == false),
        "{run}"
    );
    run
}

#[test]
#[ignore = "needs a GPU"]
fn pitch_rows_are_slower_than_columns_and_slower_still_when_padded() {
    let run = submit("pitch --axis element_bytes=4,8,16,32");
    assert_ratio(
        &run,
        "element_bytes=32 blocks=8 pitch=unpadded",
        ["direction=rows", "direction=columns"],
        1.3..1.8,
    );
    assert_ratio(
        &run,
        "element_bytes=32 blocks=8 direction=rows",
        ["pitch=padded", "pitch=unpadded"],
        1.02..1.2,
    );
    assert_ratio(
        &run,
        "element_bytes=32 blocks=8 direction=columns",
        ["pitch=padded", "pitch=unpadded"],
        0.93..1.0,
    );
    assert_ratio(
        &run,
        "element_bytes=32 direction=rows pitch=padded",
        ["blocks=256", "blocks=8"],
        0.97..1.03,
    );
    let result = &results(&run)[0];
    assert!(
        result["samples_ns"].as_array().unwrap().len() >= 12 && result["stopped_by"] == "precision"
    );
    for fact in [
        "gpu",
        "uuid",
        "driver",
        "sm_clock_mhz",
        "memory_clock_mhz",
        "temperature_c",
        "power_w",
        "host",
    ] {
        assert!(
            result["environment"][fact]
                .as_str()
                .is_some_and(|text| !text.is_empty()),
            "{fact}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn bank_conflicts_hide_behind_arithmetic() {
    let run = submit(
        "bank-conflicts --axis fmas=0,30 --axis access=load,store --axis access_bytes=4,8,16",
    );
    assert_ratio(
        &run,
        "access=load access_bytes=4 fmas=0",
        ["degree=32", "degree=1"],
        28.0..32.0,
    );
    assert_ratio(
        &run,
        "access=load access_bytes=4 fmas=0",
        ["degree=3", "degree=broadcast"],
        0.98..1.02,
    );
    assert_ratio(
        &run,
        "access=load access_bytes=4 fmas=30",
        ["degree=32", "degree=1"],
        3.5..4.1,
    );
    assert_ratio(
        &run,
        "access=load access_bytes=4 fmas=30",
        ["degree=8", "degree=1"],
        0.98..1.05,
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_shuffle_with_both_operands_in_registers_runs_at_half_rate() {
    let run = submit(
        "shuffle --axis kind=index,xor,up,down --axis width=2,8,32 --axis streams=2,8 \
         --axis operands=constant,register-lane,register-width,registers",
    );
    for result in results(&run)
        .iter()
        .filter(|result| result["axes"]["via"] == "shuffle")
    {
        let halvings = i32::from(result["axes"]["operands"] == "registers")
            + i32::from(result["axes"]["value_bytes"] == 8);
        let rate = result["metrics"]["results_per_clock_and_sm"]
            .as_f64()
            .unwrap()
            * 2f64.powi(halvings);
        assert!((30.5..32.1).contains(&rate), "{rate} in {}", result["axes"]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn uniform_work_costs_by_the_warp() {
    let run = submit("uniform-work");
    assert_ratio(
        &run,
        "steps=1024 store=each-step",
        ["who=all", "who=thread"],
        5.5..8.0,
    );
    assert_ratio(
        &run,
        "steps=1024 store=each-step",
        ["who=warp", "who=thread"],
        0.97..1.03,
    );
    assert_ratio(
        &run,
        "steps=1024 who=all",
        ["store=each-step", "store=once"],
        1.3..3.0,
    );
    assert_ratio(
        &run,
        "steps=16 store=each-step",
        ["who=all", "who=thread"],
        0.97..1.2,
    );
}

#[test]
#[ignore = "needs a GPU"]
fn gather_gains_nothing_from_a_shared_table() {
    let run = submit("gather");
    assert_ratio(
        &run,
        "megabytes=700 blocks=256 in_flight=1",
        ["table=global", "table=shared"],
        0.98..1.02,
    );
    assert_ratio(
        &run,
        "megabytes=8 blocks=16 table=shared",
        ["in_flight=1", "in_flight=4"],
        1.2..1.6,
    );
    // This one depends on the card: 1.03 on one H100, and 1.16 on another.
    assert_ratio(
        &run,
        "megabytes=700 blocks=16 table=shared",
        ["in_flight=1", "in_flight=4"],
        0.97..1.2,
    );
    assert_ratio(
        &run,
        "megabytes=700 blocks=256 table=shared",
        ["in_flight=1", "in_flight=4"],
        0.98..1.02,
    );
}

#[test]
#[ignore = "needs a GPU"]
fn stream_nears_the_peak_and_latency_climbs_through_the_caches() {
    let run = submit("stream latency");
    let share =
        find(&run, "megabytes=256 stride=1 occupancy=100")["metrics"]["percent_of_peak_bandwidth"]
            .as_f64()
            .unwrap();
    assert!((75.0..100.0).contains(&share), "{share}");
    assert_ratio(
        &run,
        "steps=65536",
        ["kilobytes=1024", "kilobytes=16"],
        4.0..10.0,
    );
    assert_ratio(
        &run,
        "steps=65536",
        ["kilobytes=262144", "kilobytes=1024"],
        1.5..3.5,
    );
}

fn with_kernels() -> Home {
    Home::new()
        .with("gpu_kernels.cu", include_str!("gpu_kernels.cu"))
        .with("k.toml", include_str!("gpu_kernels.toml"))
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0, and NVRTC"]
fn a_fault_fails_its_own_cell_alone() {
    let run = with_kernels()
        .run("run k.toml --target gpu:* --format json")
        .expect(1, "7 of 17 cells failed")
        .json();
    for result in results(&run) {
        let (code, words) = match result["axes"]["variant"].as_str().unwrap() {
            "wrong" => ("wrong_output", "1 of 32 elements: out[7] is 8, expected 7"),
            "lazy" => ("wrong_output", "out[3] was not written"),
            "illegal" => ("illegal_address", "in the kernel: "),
            "asserting" => ("kernel_trap", "Assertion `threadIdx.x != 5` failed"),
            "slow" => ("time_limit", "500ms"),
            "greedy" => ("allocation_failed", "`out`"),
            "consuming_unrefilled" => ("kernel_trap", "in a repeated run: "),
            "too_much_shared" => ("too_much_shared_memory", ""),
            "too_large_a_grid" => ("grid_too_large", "cooperative"),
            _ => {
                assert!(
                    result["checked"] == true && result["resources"]["spilled_bytes"] == 0,
                    "{result}"
                );
                continue;
            }
        };
        assert!(
            result["reason_code"] == code
                && result["reason"].as_str().unwrap().contains(words)
                && result["time_ns"].is_null(),
            "{result}"
        );
    }
}

/// The host's version of each fill becomes the expected file of a kernel that does nothing.
#[test]
#[ignore = "needs a GPU and NVRTC"]
fn every_fill_is_the_same_as_on_the_host() {
    const LENGTH: usize = 5000;
    let fills = [
        "'index'",
        "'random'",
        "'random', min = 3, max = 100",
        "7",
        "[1, 2, 3]",
        "'i % 3 ? (i * 7 ^ 5) % 100 : floor(sqrt(i * 0.7))'",
    ];
    let mut home = with_kernels();
    let mut files = Vec::new();
    for name in [
        "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64",
    ] {
        for (index, fill) in fills.iter().enumerate() {
            let (id, element) = (
                format!("{name}-{index}"),
                name.parse::<ElementType>().unwrap(),
            );
            let text = format!(
                "name = '{id}'\nsource = 'gpu_kernels.cu'\nkernel = 'nothing'\ngrid = 1\nblock = 1\nbudget = '1ms'\n\
                 args = [{{ name = 'data', type = '{name}', length = {LENGTH}, fill = {fill} }}]\n"
            );
            home = home.with(&format!("{id}.toml"), &text);
            let request = Request {
                roots: vec![home.path(&format!("{id}.toml")).to_str().unwrap().into()],
                ..Request::default()
            };
            let profile = warpfleet_emulator::Profile::built_in().pop().unwrap();
            let target = profile.target();
            let prepared = Draft::load(request)
                .unwrap()
                .prepare(&[target], &|_| ())
                .unwrap();
            let mut data = vec![0; LENGTH * element.bytes()];
            prepared
                .resolve(prepared.list[0])
                .unwrap()
                .launch
                .unwrap()
                .buffers[0]
                .contents(&prepared.blobs)
                .unwrap()
                .read(0, &mut data);

            let letter = if name == "bf16" { "u" } else { &name[..1] };
            let header = format!(
                "{{'descr': '<{letter}{}', 'fortran_order': False, 'shape': ({LENGTH},), }}\n",
                element.bytes()
            );
            let npy = [
                b"\x93NUMPY\x01\x00",
                &(header.len() as u16).to_le_bytes()[..],
                header.as_bytes(),
                &data,
            ]
            .concat();
            std::fs::write(home.path(&format!("{id}.npy")), npy).unwrap();
            home = home.with(
                &format!("{id}.toml"),
                &format!("{text}check.expected.data = '{id}.npy'"),
            );
            files.push(format!("{id}.toml"));
        }
    }
    assert_eq!(
        column(
            &home.json(&format!("run {} --target gpu:*", files.join(" "))),
            "checked"
        ),
        [true; 72]
    );
}

const BUSY: &str = "[[benchmark]]\nuse = 'bank-conflicts'\naxes = { degree = [32], fmas = [0], blocks = { from = 1056, to = 1086 } }";

#[test]
#[ignore = "needs a GPU"]
fn two_agents_take_turns_on_one_gpu() {
    let home = Home::new().with("busy.toml", BUSY);
    let alone = home.json("run busy.toml --target gpu:*");
    for run in [0, 1].map(|_| home.start("run busy.toml --target gpu:* --format json")) {
        for (together, alone) in results(&run.end().expect(0, "").json())
            .iter()
            .zip(results(&alone))
        {
            let ratio = together["time_ns"].as_f64().unwrap() / alone["time_ns"].as_f64().unwrap();
            assert!(
                (0.99..1.01).contains(&ratio) && together["disturbance"].is_null(),
                "{together}"
            );
        }
    }
}

/// This process runs a long kernel itself, and so takes no turn, like any stranger.
#[test]
#[ignore = "needs a GPU and NVRTC"]
fn a_strangers_work_on_the_gpu_marks_the_result() {
    let home = with_kernels().with("busy.toml", BUSY);
    let gpu = warpfleet_cuda::discover().unwrap().remove(0);
    let request = Request {
        roots: vec![home.path("k.toml").to_str().unwrap().into()],
        axes: vec!["variant=slow".into()],
        targets: vec![],
    };
    let prepared = Draft::load(request)
        .unwrap()
        .prepare(std::slice::from_ref(&gpu.target), &|_| ())
        .unwrap();
    let mut launch = prepared.resolve(prepared.list[0]).unwrap().launch.unwrap();
    (launch.check, launch.timing) = (None, Default::default());
    let (blobs, (ready, is_ready)) = (prepared.blobs, std::sync::mpsc::channel());
    let stranger = std::thread::spawn(move || {
        let mut session = warpfleet_cuda::Session::open(gpu).unwrap();
        ready.send(()).unwrap();
        session.run(&launch, &blobs).map(drop)
    });
    is_ready.recv().unwrap();
    let run = home.json("run busy.toml --axis blocks=1056 --target gpu:*");
    stranger.join().unwrap().unwrap();
    let result = &results(&run)[0];
    assert!(
        result["disturbance"] == "another process was using the GPU"
            && result["environment"]["attempts"] == "3",
        "{result}"
    );
    assert!(home.run("results").stdout.contains("! disturbed"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_measured_cell_is_explained_on_the_nearest_profile_with_both_times() {
    let explained =
        Home::new().json("explain bank-conflicts --axis degree=32 --axis fmas=0 --target gpu:*");
    let cell = &explained["explanations"][0];
    let [emulated, measured] =
        ["emulated_time_ns", "measured_time_ns"].map(|field| cell[field].as_f64().unwrap());
    assert!((0.85..1.15).contains(&(emulated / measured)), "{cell}");
    assert!(cell["profile"] == "h100" || cell["profile"] == "h200");
    assert_eq!(cell["calls"][0]["findings"][0]["kind"], "bank_conflict");
}

#[test]
#[ignore = "needs a GPU and NVRTC"]
fn thirty_unchanged_runs_raise_nothing_and_three_percent_are_confirmed_at_once() {
    let source = include_str!("spin.cu");
    let entries = [
        "walk.toml",
        "transpose.toml",
        "bank-conflicts",
        "stream",
        "pitch",
    ]
    .map(|name| format!("[[benchmark]]\nuse = '{name}'\n"));
    let home = Home::new()
        .with("walk.cu", source)
        .with(
            "walk.toml",
            &pretend_gpu::WALK
                .replace(".ptx", ".cu")
                .replace("u32", "f32"),
        )
        .with(
            "transpose.cu",
            include_str!("../../../examples/transpose.cu"),
        )
        .with(
            "transpose.toml",
            include_str!("../../../examples/transpose.toml"),
        )
        .with(
            "nightly.toml",
            &format!("name = 'nightly'\n{}", entries.concat()),
        );
    let night = "run nightly.toml --track --target gpu:*";
    let cells = [(); 30].map(|()| home.json(night)["ok"].clone())[0].clone();
    assert_eq!(home.json("alerts --all")["alerts"], serde_json::json!([]));
    println!(
        "{cells} cells; {} runs with the confirmations",
        home.json("runs")["runs"][0]["run"]
    );

    home.write("walk.cu", &source.replace("20000", "20600"));
    home.json(night);
    let alerts = &home.json("alerts")["alerts"];
    assert_eq!(
        pick(alerts, &["cause", "confirmed", "cell_count"]),
        serde_json::json!([["code", true, 2]]),
        "{alerts}"
    );
    println!("{}", home.run("alerts show 1").stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn a_cell_whose_worker_is_killed_runs_again_once_the_gpu_has_passed_its_probe() {
    let home = Home::new();
    let (site, url) = crate::dashboard::Site::of_coordinator(&home);
    let agent = home.agent(&url, "gpu", "");
    let waiting = home.start("submit pitch bank-conflicts gather --wait --format json");
    let (tasks, mut ok) = (
        PathBuf::from(format!("/proc/{}/task", agent.0.as_ref().unwrap().id())),
        Some(0),
    );
    while site.page("/metrics").contains("warpfleet_retries_total 0") {
        ok = home.until("status", |status| status["ok"].as_u64() > ok)["ok"].as_u64();
        let children = tasks
            .read_dir()
            .unwrap()
            .flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("children")));
        for worker in String::from_iter(children).split_whitespace() {
            _ = kill_process(
                Pid::from_raw(worker.parse().unwrap()).unwrap(),
                Signal::KILL,
            );
        }
        ok = home.until("status", |status| {
            status["ok"].as_u64() > ok.map(|ok| ok + 8)
        })["ok"]
            .as_u64();
    }
    assert!(
        column(&waiting.end().expect(0, "").json(), "status")
            .iter()
            .all(|status| status == "ok")
    );
    assert_eq!(home.json("alerts --all")["alerts"], serde_json::json!([]));
}

#[test]
#[ignore = "needs a GPU and NVRTC"]
fn three_percent_are_bisected_among_sixteen_commits() {
    let home = Home::new().with(
        "walk.toml",
        &pretend_gpu::WALK
            .replace(".ptx", ".cu")
            .replace("u32", "f32"),
    );
    let commit = |number: u32| {
        let steps = 20000 + number + if number < 11 { 0 } else { 600 };
        home.write(
            "walk.cu",
            &include_str!("spin.cu").replace("20000", &steps.to_string()),
        );
        let commit = home.commit();
        number
            .is_multiple_of(15)
            .then(|| home.json("run walk.toml --track --target gpu:* --axis blocks=200"));
        commit
    };
    let commits = Vec::from_iter((0..16).map(commit));
    let mut bisect = home.command("bisect 1");
    let found = Process::start(bisect.env_remove("CUDA_VISIBLE_DEVICES"))
        .end()
        .expect(0, "")
        .stdout;
    println!("{found}");
    assert_eq!(home.json("alerts show 1")["bisected_commit"], commits[11]);
}

/// What is not under /usr or /opt needs WARPFLEET_PROGRAM_PATH.
#[test]
#[ignore = "needs a GPU, bubblewrap, nvcc, CMake, nvbench, PyTorch and Triton"]
fn an_nvbench_program_and_a_triton_script_go_through_an_agent_into_the_history() {
    let home = Home::new()
        .with(
            "nvbench/reduce.toml",
            include_str!("../../../examples/programs/nvbench/reduce.toml"),
        )
        .with(
            "nvbench/reduce.cu",
            include_str!("../../../examples/programs/nvbench/reduce.cu"),
        )
        .with(
            "nvbench/CMakeLists.txt",
            include_str!("../../../examples/programs/nvbench/CMakeLists.txt"),
        )
        .with(
            "triton/softmax.toml",
            include_str!("../../../examples/programs/triton/softmax.toml"),
        )
        .with(
            "triton/softmax.py",
            include_str!("../../../examples/programs/triton/softmax.py"),
        );
    home.program(
        "echo sees,$(nvidia-smi --list-gpus | wc -l) as $CUDA_VISIBLE_DEVICES,1,",
        "",
    );
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let paths = std::env::var("WARPFLEET_PROGRAM_PATH")
        .map(|paths| format!("--program-path {paths}"))
        .unwrap_or_default();
    let _agent = home.agent(&url, "gpu", &format!("--allow-programs {paths}"));
    let run =
        home.json("submit p.toml stream nvbench/reduce.toml triton/softmax.toml --track --wait");
    println!(
        "{}{}",
        home.run("results").stdout,
        home.run("history reduce softmax").stdout
    );
    let (seen, uuid) = (&results(&run)[0], &results(&run)[1]["environment"]["uuid"]);
    assert_eq!(
        (&seen["environment"]["uuid"], &seen["axes"]["size"]),
        (uuid, &format!("1 as GPU-{}", uuid.as_str().unwrap()).into())
    );
    let history = home.json("history reduce softmax")["history"].take();
    let series = |point: &Value| {
        format!(
            "{} {} {}",
            point["benchmark"],
            point["method"],
            point["best"]["warps"].is_number()
        )
    };
    let mut series = Vec::from_iter(history.as_array().unwrap().iter().map(series));
    series.sort();
    let expected = [
        (r#""reduce" "nvbench" false"#, 3),
        (r#""softmax/torch" "program" false"#, 2),
        (r#""softmax/triton" "program" true"#, 2),
    ];
    assert_eq!(
        series,
        expected.map(|(line, count)| vec![line; count]).concat()
    );
}
