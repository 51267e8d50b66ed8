//! A kernel that newly fails is reported with the line at which it does.

use crate::harness::*;

#[test]
fn a_fault_in_a_ptx_file_names_the_file_and_the_line() {
    let home = home_with_walk();
    home.succeed(TRACK_WALK);
    home.write("walk.ptx", &PADDED.replace("%r1, 4;", "%r1, 400;"));
    home.run(TRACK_WALK).expect(1, "It newly fails");

    let place = "`st.global.u32` at PTX line 30 of walk.ptx, thread";
    assert_says(on_one_line(&home.succeed("alerts show 1").stdout), place);
    assert_says(&home.json("results")["results"][0]["reason"], place);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_fault_in_a_cuda_source_names_the_file_and_the_line() {
    let home = Home::new()
        .with("transpose.cu", TRANSPOSE_SOURCE)
        .with("transpose.toml", TRANSPOSE_BENCHMARK);
    let night = "run transpose.toml --track --axis n=64 --target emulated:a100";
    home.succeed(night);

    let broken = TRANSPOSE_SOURCE.replace("= tile[column][row]", "= tile[column + 64][row]");
    home.write("transpose.cu", &broken);
    home.run(night).expect(1, "It newly fails: illegal address");
    assert_says(
        &home.json("alerts show 1")["evidence"],
        " (transpose.cu:23), thread",
    );
}
