//! The five questions on their posters' cards: the reported figures, and the answer in the explanation.

use serde_json::Value;

use crate::harness::*;

struct Answer {
    run: Value,
    /// The explanations of all cells, on one line.
    explanation: String,
}

fn ask(benchmark: &str, profile: &str, axes: &str) -> Answer {
    let mut arguments = format!("{benchmark} --target emulated:{profile}");
    for axis in axes.split(' ') {
        arguments += &format!(" --axis {axis}");
    }

    let home = Home::new();
    let explanation = home.succeed(&format!("explain {arguments}")).stdout;
    Answer {
        run: home.json(&format!("run {arguments}")),
        explanation: on_one_line(&explanation),
    }
}

#[test]
fn padded_rows_camp_on_the_partitions_of_an_8800_gtx() {
    let axes = "pitch=unpadded,padded element_bytes=32 blocks=8,256";
    let Answer { run, explanation } = &ask("pitch", "geforce-8800-gtx", axes);

    let unpadded = among(run, "blocks=8 pitch=unpadded");
    unpadded.assert_ratio("direction=rows", "direction=columns", 1.5..3.0);
    let rows = among(run, "blocks=8 direction=rows");
    rows.assert_ratio("pitch=padded", "pitch=unpadded", 1.3..2.0);
    let columns = among(run, "blocks=8 direction=columns");
    columns.assert_ratio("pitch=padded", "pitch=unpadded", 0.99..1.01);
    let padded_rows = among(run, "direction=rows pitch=padded");
    padded_rows.assert_ratio("blocks=256", "blocks=8", 0.99..1.01);

    assert_says(explanation, "partition camping");
    assert_says(explanation, "DRAM opens a page for every 32 bytes");
    assert_says(explanation, "Only 7 of the 256 blocks have work");
    let pitch = format!("`cudaMallocPitch` would make that {}", 1614 * 32);
    assert_says(explanation, &pitch);
}

/// An H100 takes 13% longer, because the lanes of a load then meet in the banks of L1.
#[test]
fn padded_rows_are_slower_on_an_h100_too() {
    let axes = "direction=rows pitch=unpadded,padded element_bytes=32 blocks=8";
    let Answer { run, .. } = &ask("pitch", "h100", axes);

    among(run, "direction=rows").assert_ratio("pitch=padded", "pitch=unpadded", 1.08..1.18);
}

#[test]
fn conflicts_on_a_gtx_480_cost_their_share_of_the_instructions() {
    let Answer { run, explanation } = &ask("bank-conflicts", "gtx-480", "degree=1,32 fmas=20");

    among(run, "fmas=20").assert_ratio("degree=32", "degree=1", 3.0..5.0);

    assert_says(explanation, "bank-conflicts.cu:11");
    assert_says(explanation, "32-way bank conflict");
    assert_says(explanation, "ld.volatile.shared");
    assert_says(explanation, "4.4% of the instructions");
}

#[test]
fn an_rtx_3060_makes_16_shuffles_a_clock_at_the_posters_full_size() {
    let axes = "operands=register-lane width=32 value_bytes=4 streams=2 blocks=84 shuffles=8000000";
    let Answer { run, explanation } = &ask("shuffle", "rtx-3060", axes);

    let result = find_result(run, "via=shuffle");
    let rate = number(&result["metrics"]["results_per_clock_and_sm"]);
    assert_eq!(rate.round(), 16.0);
    assert_eq!(result["extrapolated"], true);

    assert_says(
        explanation,
        "16 results per clock and SM, the most that this card gives",
    );
    assert_says(explanation, "more streams or unrolling cannot help");
}

#[test]
fn every_warp_repeats_the_common_work() {
    let axes = "steps=1024 store=each-step";
    let Answer { run, explanation } = &ask("uniform-work", "tesla-c1060", axes);

    among(run, "steps=1024").assert_ratio("who=all", "who=thread", 5.0..16.0);
    among(run, "steps=1024").assert_ratio("who=warp", "who=thread", 0.95..1.05);

    assert_says(
        explanation,
        "each of a block's 16 warps computes the same value",
    );
    assert_says(explanation, "stores to one address are one store");
}

#[test]
fn a_shared_table_gains_a_c1060_little() {
    let axes = "megabytes=700 blocks=256 in_flight=1 table=global,shared";
    let Answer { run, explanation } = &ask("gather", "tesla-c1060", axes);

    among(run, "blocks=256").assert_ratio("table=global", "table=shared", 1.0..1.1);
    let global = find_result(run, "table=global");
    assert_eq!(global["resources"]["occupancy"], 0.5);

    assert_says(explanation, "runs 25 or 26 blocks");
    assert_says(explanation, "`table` makes 50% of the global loads");
    assert_says(explanation, "Local memory is not shared memory");
    assert_says(explanation, "Latency is hidden already");
    assert_says(explanation, "never held against measurements");
}
