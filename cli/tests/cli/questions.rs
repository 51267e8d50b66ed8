//! The five questions on their posters' cards: the reported figures, and the answer in the explanation.

use crate::*;

/// The run, and all explanations as one line of text.
fn ask(benchmark: &str, profile: &str, axes: &str) -> (Value, String) {
    let axes = String::from_iter(axes.split(' ').map(|axis| format!(" --axis {axis}")));
    let (home, arguments) = (
        Home::new(),
        format!("{benchmark} --target emulated:{profile}{axes}"),
    );
    let explained = home
        .run(&format!("explain {arguments}"))
        .expect(0, "")
        .stdout;
    (
        home.json(&format!("run {arguments}")),
        Vec::from_iter(explained.split_whitespace()).join(" "),
    )
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases
        .iter()
        .for_each(|phrase| assert!(text.contains(phrase), "{phrase}\n{text}"));
}

#[test]
fn padded_rows_camp_on_the_partitions_of_an_8800_gtx() {
    let (run, text) = ask(
        "pitch",
        "geforce-8800-gtx",
        "pitch=unpadded,padded element_bytes=32 blocks=8,256",
    );
    assert_ratio(
        &run,
        "blocks=8 pitch=unpadded",
        ["direction=rows", "direction=columns"],
        1.5..3.0,
    );
    assert_ratio(
        &run,
        "blocks=8 direction=rows",
        ["pitch=padded", "pitch=unpadded"],
        1.3..2.0,
    );
    assert_ratio(
        &run,
        "blocks=8 direction=columns",
        ["pitch=padded", "pitch=unpadded"],
        0.99..1.01,
    );
    assert_ratio(
        &run,
        "direction=rows pitch=padded",
        ["blocks=256", "blocks=8"],
        0.99..1.01,
    );
    let pitch = format!("`cudaMallocPitch` would make that {}", 1614 * 32);
    assert_says(
        &text,
        &[
            "partition camping",
            "DRAM opens a page for every 32 bytes",
            "Only 7 of the 256 blocks have work",
            &pitch,
        ],
    );
}

#[test]
fn conflicts_on_a_gtx_480_cost_their_share_of_the_instructions() {
    let (run, text) = ask("bank-conflicts", "gtx-480", "degree=1,32 fmas=20");
    assert_ratio(&run, "fmas=20", ["degree=32", "degree=1"], 3.0..5.0);
    assert_says(
        &text,
        &[
            "bank-conflicts.cu:11",
            "32-way bank conflict",
            "ld.volatile.shared",
            "4.4% of the instructions",
        ],
    );
}

#[test]
fn an_rtx_3060_makes_16_shuffles_a_clock_at_the_posters_full_size() {
    let axes = "operands=register-lane width=32 value_bytes=4 streams=2 blocks=84 shuffles=8000000";
    let (run, text) = ask("shuffle", "rtx-3060", axes);
    let result = find(&run, "via=shuffle");
    assert_eq!(
        result["metrics"]["results_per_clock_and_sm"]
            .as_f64()
            .unwrap()
            .round(),
        16.0
    );
    assert_eq!(result["extrapolated"], true);
    assert_says(
        &text,
        &[
            "16 results per clock and SM, the most that this card gives",
            "more streams or unrolling cannot help",
        ],
    );
}

#[test]
fn every_warp_repeats_the_common_work() {
    let (run, text) = ask("uniform-work", "tesla-c1060", "steps=1024 store=each-step");
    assert_ratio(&run, "steps=1024", ["who=all", "who=thread"], 5.0..16.0);
    assert_ratio(&run, "steps=1024", ["who=warp", "who=thread"], 0.95..1.05);
    assert_says(
        &text,
        &[
            "each of a block's 16 warps computes the same value",
            "stores to one address are one store",
        ],
    );
}

#[test]
fn a_shared_table_gains_a_c1060_little() {
    let (run, text) = ask(
        "gather",
        "tesla-c1060",
        "megabytes=700 blocks=256 in_flight=1 table=global,shared",
    );
    assert_ratio(
        &run,
        "blocks=256",
        ["table=global", "table=shared"],
        1.0..1.1,
    );
    assert_eq!(find(&run, "table=global")["resources"]["occupancy"], 0.5);
    assert_says(
        &text,
        &[
            "runs 25 or 26 blocks",
            "`table` makes 50% of the global loads",
            "Local memory is not shared memory",
            "Latency is hidden already",
            "never held against measurements",
        ],
    );
}
