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

#[test]
fn a_fault_on_a_real_gpu_comes_with_its_commits_their_difference_and_the_line_of_its_twin() {
    let home = home_with_walk();
    let receiver = WebhookReceiver::answering(200);
    let site = Site::of_coordinator_with(&home, &format!("--slack-webhook {}", receiver.url));
    let _profile = home.agent(&home.coordinator_url(), "profile", "--emulate a100");
    let card = PretendGpu::start(&home.coordinator_url(), "Real", 1);
    let night = "submit walk.toml --axis blocks=200 --track --wait";
    let good = home.commit();
    home.succeed(night);

    home.write("walk.ptx", &PADDED.replace("%r1, 4;", "%r1, 400;"));
    card.state().has_fault = true;
    let bad = home.commit();
    let range = format!("{}..{}", &good[..10], &bad[..10]);
    home.run(night)
        .expect(1, "has no result on gpu:real")
        .expect(1, &range);

    let place = "at PTX line 30 of walk.ptx";
    let shown = on_one_line(&home.succeed("alerts show 1").stdout);
    assert_says(&shown, "Its twin on emulated:a100 fails too");
    assert_says(&shown, place);
    assert_says(&receiver.next_answered(200)["text"], place);

    let page = site.page("/alerts/1");
    assert_says(&page, place);
    assert_says(&page, "-</span><code>    mul.wide.u32 %rd2, %r1, 4;");
    assert_says(&page, "+</span><code>    mul.wide.u32 %rd2, %r1, 400;");
}
