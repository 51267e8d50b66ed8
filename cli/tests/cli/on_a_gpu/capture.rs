//! Captures a program that nvcc has built, on the real driver.

use std::process::Command;

use crate::harness::*;

const BUILD: &str = "nvcc -arch=sm_90a captured.cu -o captured -lcuda";

fn home_with_source() -> Home {
    Home::new()
        .with("source/captured.cu", include_str!("../sources/captured.cu"))
        .with(
            "source/tensor_maps.cu",
            include_str!("../sources/tensor_maps.cu"),
        )
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0, nvcc and CUPTI"]
fn captured_launches_pass_their_checks_on_the_gpu_and_on_a_profile() {
    let home = home_with_source();
    let in_source = |line: &str| {
        run_to_end(
            Command::new("sh")
                .args(["-c", line])
                .current_dir(home.path("source")),
        )
    };
    in_source(BUILD).success();

    let captured = run_to_end(
        home.command("capture --share 100 -- source/captured")
            .env_remove("CUDA_VISIBLE_DEVICES"),
    )
    .expect_status(7);

    assert_eq!(captured.stdout, in_source("./captured").stdout);
    let summary = on_one_line(&captured.stderr);
    assert_says(
        &summary,
        "from_host was not captured: it is given the host's memory",
    );
    assert_says(
        &summary,
        "from_texture was not captured: the program uses textures",
    );
    assert_says(&summary, "in_graph was not captured: only a CUDA graph");
    assert_says(&summary, "in_any_order: not all that it writes is checked");
    assert_says(
        home.read("capture/in_one_allocation.toml"),
        "carve_out = 25",
    );
    assert_says(home.read("capture/together.toml"), "cooperative = true");
    assert_says(home.read("capture/map_by_pointer.toml"), "tensor_maps = [");

    for target in ["gpu:*", "emulated:h100"] {
        let run = home.json(&format!("run capture/all-kernels.toml --target {target}"));
        let unchecked = results(&run)
            .iter()
            .filter(|result| result["checked"] != true);
        assert_eq!(results(&run).len(), 12);
        // The emulator may skip a cooperative launch.
        assert!(
            unchecked
                .clone()
                .all(|result| result["benchmark"] == "together"),
            "{:?}",
            Vec::from_iter(unchecked)
        );
    }
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0, nvcc, CUPTI and bubblewrap"]
fn a_matrix_captures_its_command_and_has_a_row_for_each_kernel() {
    let benchmark = format!(
        "name = 'model'
        source = 'source'
        build = ['sh', '-c', '{BUILD}']
        command = ['sh', '-c', './captured; true']
        capture = ['in_place', 'from_host']"
    );
    let home = home_with_source().with("model.toml", &benchmark);

    let run = home.json("run model.toml --allow-programs --target gpu:*");

    let rows = results(&run).iter().map(|result| {
        format!(
            "{} {}",
            string(&result["benchmark"]),
            string(&result["status"])
        )
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    assert_eq!(rows, ["model/from_host skipped", "model/in_place ok"]);
}
