//! `explain` in each format, on users' own files.

use crate::*;

/// Each lane stores to its own row of `tile`, and then reads the next warp's with no barrier between.
const PTX: &str = r#".version 7.0
.target sm_52
.address_size 64
.file 1 "k.cu"
.visible .entry k(.param .u32 n) {
  .reg .pred %p; .reg .b32 %r<5>;
  .shared .align 4 .b8 tile[8192];
  .shared .align 4 .b8 spare[64];
  ld.param.u32 %r0, [n]; mov.u32 %r1, %tid.x; mov.u32 %r2, tile; mad.lo.u32 %r3, %r1, 128, %r2;
  .loc 1 2 1
  again: st.volatile.shared.u32 [%r3], %r0; sub.u32 %r0, %r0, 1; setp.gt.s32 %p, %r0, 0; @%p bra again;
  .loc 1 3 1
  xor.b32 %r1, %r1, 32; mad.lo.u32 %r3, %r1, 128, %r2; ld.volatile.shared.u32 %r4, [%r3];
}"#;
const SOURCE: &str = "// k\n  tile[x][0] = n; // <b>\n  tile[x ^ 32][0];\n";
const BENCHMARK: &str = "name = 'k'\nsource = 'k.ptx'\nkernel = 'k'\ngrid = [1056]\nblock = ['threads']\n\
                         args = [{ name = 'n', type = 'i32', value = 500 }]\naxes = { threads = [64] }";

fn home() -> Home {
    Home::new()
        .with("k.ptx", PTX)
        .with("k.cu", SOURCE)
        .with("k.toml", BENCHMARK)
}

#[test]
fn json_has_the_time_of_a_run_and_the_faults_by_line() {
    let home = home();
    let explained = home.json("explain k.toml");
    let [cell] = &explained["explanations"].as_array().unwrap()[..] else {
        panic!("{explained}")
    };
    assert_eq!(
        (&cell["target"], &cell["measured_time_ns"]),
        (&"emulated:h100".into(), &Value::Null)
    );
    assert_eq!(
        cell["emulated_time_ns"],
        results(&home.json("run k.toml --target emulated:h100"))[0]["time_ns"]
    );
    let call = &cell["calls"][0];
    assert_eq!(
        (&call["findings"][0]["kind"], &call["findings"][0]["line"]),
        (&"bank_conflict".into(), &2.into())
    );
    assert_eq!(
        (
            &call["races"][0]["variable"],
            &call["unused_shared"][0]["variable"]
        ),
        (&"tile".into(), &"spare".into())
    );
}

#[test]
fn pages_quote_the_source_as_code_and_csv_has_a_row_for_each_finding() {
    let home = home();
    let printed = |format| {
        home.run(&format!("explain k.toml --format {format}"))
            .expect(0, "")
            .stdout
    };
    let table = printed("table");
    assert!(
        table.contains("k.cu:2 and k.cu:3: a race")
            && table.contains("\n      tile[x][0] = n; // <b>\n"),
        "{table}"
    );
    assert!(
        table.lines().all(|line| line.chars().count() <= 80),
        "{table}"
    );
    assert!(printed("markdown").contains("one word.\n\n      tile[x][0] = n; // <b>\n"));
    let csv = printed("csv");
    assert!(
        csv.lines().count() == 2 && csv.contains(",bank_conflict,k.cu,2,"),
        "{csv}"
    );
}

#[test]
fn only_source_files_are_quoted() {
    let home = home()
        .with("k.ptx", &PTX.replace("k.cu", "notes.txt"))
        .with("notes.txt", "private\nprivate\nprivate");
    let printed = home.run("explain k.toml").expect(0, "").stdout;
    assert!(
        printed.contains("notes.txt:2") && !printed.contains("private"),
        "{printed}"
    );
}

#[test]
fn cells_without_a_time_give_their_reason_and_the_exit_status() {
    let home = home();
    let failed = home
        .run("explain k.toml --axis threads=64,128 --format json")
        .expect(1, "1 of 2 cells failed")
        .json();
    assert_eq!(failed["explanations"][1]["reason_code"], "illegal_address");
    let skipped = home
        .run("explain k.toml --axis threads=1024 --target emulated:tesla-c1060")
        .expect(1, "every cell was skipped");
    assert!(skipped.stdout.contains("it is skipped: "), "{skipped:?}");
    let many = Vec::from_iter((1..=100).map(|threads| threads.to_string())).join(",");
    home.run(&format!(
        "explain k.toml --axis threads={many} --target emulated:*"
    ))
    .expect(2, "these are 1200 cells");
}

#[test]
fn a_profile_of_ones_own_is_the_default_target_and_says_that_it_is_unproven() {
    let home = home().with(
        "mine.toml",
        "name = 'mine'\nbased_on = 'a100'\n[device]\nsm_count = 54",
    );
    let cell = &home.json("explain k.toml --profile mine.toml")["explanations"][0];
    assert_eq!(cell["target"], "emulated:mine");
    assert!(
        cell["accuracy"]
            .as_str()
            .unwrap()
            .contains("never held against measurements")
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cu_file_needs_no_options_to_name_its_lines() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/transpose.toml");
    let explained = Home::new().json(&format!(
        "explain {example} --axis variant=tiled --target emulated:gtx-480"
    ));
    let finding = &explained["explanations"][0]["calls"][0]["findings"][0];
    assert_eq!(
        (&finding["line"], &finding["cure"]),
        (&23.into(), &"pad each row by one word".into())
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn shared_memory_that_the_compiler_drops_is_flagged_in_its_own_kernel() {
    let source = "__global__ void idle(int* out) {\n  __shared__ int spare[64]; int unread;\n  out[threadIdx.x] = 1;\n}\n\
                  __global__ void blind(int* out) { __shared__ int kept[32]; kept[threadIdx.x] = out[0] = 2; }\n\
                  __global__ void clean(int* out) { out[threadIdx.x] = 3; }";
    let benchmark = "name = 'k'\nsource = 'k.cu'\nkernel = '{k}'\ngrid = [1]\nblock = [32]\n\
                     args = [{ name = 'out', type = 'i32', length = 32 }]\naxes = { k = ['idle', 'blind', 'clean'] }";
    let home = Home::new().with("k.cu", source).with("k.toml", benchmark);
    // The second time, the module comes from the cache.
    for _ in 0..2 {
        let explained = home.json("explain k.toml");
        let unused = [0, 1, 2].map(|cell| {
            explained["explanations"][cell]["calls"][0]["unused_shared"]
                .as_array()
                .unwrap()
        });
        assert_eq!(unused.map(Vec::len), [1, 1, 0], "{explained}");
        assert_eq!(
            (&unused[0][0]["variable"], &unused[0][0]["cause"]),
            (
                &"spare".into(),
                &"declared but never used, at k.cu:2".into()
            )
        );
        assert_eq!(unused[1][0]["variable"], "kept");
    }
}
