//! `warpfleet run`, and the commands that read its database.

use serde_json::json;

use crate::*;

const TOUR: &str = include_str!("../../../examples/tour.toml");
const ONE_STORE: &str = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k(.param .u64 p) {\n\
                    .reg .b64 %a;\nld.param.u64 %a, [p];\nst.global.u32 [%a+4], 1;\nret;\n}";

fn one_store(name: &str, lengths: &str) -> Home {
    let text = format!(
        "name = {name:?}\nsource = 'k.ptx'\nkernel = 'k'\ngrid = 1\nblock = 'threads'\n\
         args = [{{ name = 'p', type = 'u32', length = 'n' }}]\n[axes]\nn = {lengths}\nthreads = [1]"
    );
    Home::new().with("k.ptx", ONE_STORE).with("k.toml", &text)
}

#[test]
fn json_has_the_documented_fields_and_results_gives_it_again() {
    let home = Home::new();
    let run = home.json(&format!(
        "run {QUICK} --target emulated:gtx-480 --label why=test"
    ));
    assert_eq!(
        (&run["run"], &run["state"], &run["labels"]),
        (&json!(1), &json!("done"), &json!({"why": "test"}))
    );
    let worst = &results(&run)[1];
    for (field, expected) in [
        ("benchmark", json!("bank-conflicts")),
        (
            "axes",
            json!({"fmas": 0, "degree": 32, "access": "load", "access_bytes": 4, "blocks": 2, "accesses": 64}),
        ),
        ("target", json!("emulated:gtx-480")),
        ("status", json!("ok")),
        ("reason", json!(null)),
        ("reason_code", json!(null)),
        ("method", json!("cold")),
        ("checked", json!(true)),
        ("extrapolated", json!(false)),
    ] {
        assert_eq!(worst.get(field), Some(&expected), "{field}");
    }
    // 2 blocks of 8 warps, 64 accesses each, 32 passes for each access.
    assert_eq!(
        (
            &worst["counters"]["shared_load_wavefronts"],
            &worst["counters"]["global_store_requests"]
        ),
        (&json!(32768), &json!(16))
    );
    let [best_ns, worst_ns] = [0, 1].map(|index| results(&run)[index]["time_ns"].as_f64().unwrap());
    assert_eq!(worst["metrics"]["slowdown"], worst_ns / best_ns);
    assert_eq!(
        worst["metrics"]["giga_operations_per_s"],
        32768.0 / worst_ns
    );
    assert_eq!(home.json("results 1"), run);
    assert_eq!(
        column(
            &home.json(&format!("run {QUICK} --target emulated:gtx-480")),
            "time_ns"
        ),
        column(&run, "time_ns")
    );
    assert_eq!(
        home.json("runs")["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| &run["run"])
            .collect::<Vec<_>>(),
        [2, 1]
    );

    let database = rusqlite::Connection::open(home.path("warpfleet/warpfleet.db")).unwrap();
    let query =
        "SELECT time_ns, emulated FROM all_results WHERE run = 1 AND axes ->> 'degree' = 32";
    assert_eq!(
        database.query_row(query, [], |row| row.try_into()),
        Ok((worst_ns, true))
    );
}

#[test]
fn the_tour_runs_every_built_in_on_every_profile_and_its_tables_fit() {
    let home = Home::new().with("tour.toml", TOUR);
    assert_eq!(home.json("check tour.toml")["cells"], 228);
    assert!(!home.path("warpfleet").exists());
    let tables = home
        .run("run tour.toml --axis rows=64 --axis columns=50 --axis accesses=64 --axis queries=4")
        .expect(0, "")
        .stdout;
    assert!(
        tables.ends_with("Run 1 (tour), done: 222 ok, 6 skipped and 0 failed of 228 cells.\n"),
        "{tables}"
    );
    for (width, bands) in [(80, 10), (140, 5)] {
        let tables = Process::start(home.command("results").env("COLUMNS", width.to_string()))
            .end()
            .stdout;
        assert!(
            tables.lines().all(|line| line.chars().count() <= width),
            "{tables}"
        );
        assert_eq!(tables.matches("─ emulated ─").count(), bands, "{tables}");
    }
    let skipped: Vec<_> = results(&home.json("results"))
        .iter()
        .filter(|result| result["status"] == "skipped")
        .cloned()
        .collect();
    assert!(
        skipped
            .iter()
            .all(|result| result["reason_code"] == "unsupported_by_device"
                && result["time_ns"].is_null())
    );
    assert!(skipped.iter().any(
        |result| result["target"] == "emulated:tesla-c1060" && result["benchmark"] == "shuffle"
    ));
}

#[test]
fn the_exit_status_tells_skipped_from_failed_from_bad_input() {
    let home = one_store("k", "[2]");
    let codes = |options: &str, status, said| {
        column(
            &home
                .run(&format!(
                    "run k.toml --target emulated:tesla-c1060 --format json {options}"
                ))
                .expect(status, said)
                .json(),
            "reason_code",
        )
    };
    assert_eq!(
        codes("--axis threads=1,1024", 0, ""),
        [json!(null), json!("block_too_large")]
    );
    assert_eq!(
        codes("--axis n=1e10", 1, "every cell was skipped"),
        ["buffers_too_large"]
    );
    assert_eq!(
        codes("--axis n=1,2", 1, "1 of 2 cells failed"),
        [json!("illegal_address"), json!(null)]
    );
    for (arguments, said) in [
        (
            "run k.toml --axis n=0",
            "error: k.toml:6: a buffer's length",
        ),
        (
            "run k.toml --target gpu:no-such-card",
            "known: emulated:geforce-8800-gtx",
        ),
        ("run k.toml --label nothing", "KEY=VALUE"),
        ("run k.toml --db k.toml", "not a Warpfleet database"),
        ("results 9", "there is no run 9"),
        ("results --db none.db", "there is no database"),
        ("agent --emulate gtx-48", "did you mean `gtx-480`?"),
        ("coordinator --listen 0.0.0.0:0", "takes TLS and tokens"),
    ] {
        assert_eq!(home.run(arguments).expect(2, said).stdout, "");
    }
    assert_eq!(home.json("status")["run"], 3);
}

#[test]
fn users_text_stays_text() {
    let home = one_store("=SUM(A1)|<b>", "[2]");
    home.run("run k.toml --target emulated:a100 --label note=@x\u{1b}[2J")
        .expect(0, "");
    let csv = home.run("results --format csv").stdout;
    assert!(
        csv.starts_with("run,time,benchmark,axis.n,axis.threads,target,emulated,status,time_ns,"),
        "{csv}"
    );
    assert!(
        csv.contains(",'=SUM(A1)|<b>,2,1,emulated:a100,true,ok,"),
        "{csv}"
    );
    let markdown = home.run("results --format markdown").stdout;
    assert!(
        markdown.starts_with("### =SUM(A1)\\|\\<b\\>\n")
            && markdown.contains("| a100 (emulated) |\n| --: |"),
        "{markdown}"
    );
    assert!(!home.run("runs").stdout.contains('\u{1b}'));
}

#[test]
fn every_listing_has_every_format() {
    let home = Home::new();
    home.run(&format!("run {QUICK} --target emulated:a100"))
        .expect(0, "");
    for (command, word) in [
        ("runs", "done"),
        ("status", "done"),
        ("targets", "emulated:h200"),
        ("benchmarks", "uniform-work"),
        ("check pitch", "144"),
        ("doctor", "emulator"),
    ] {
        for format in ["table", "json", "csv", "markdown"] {
            let listing = home
                .run(&format!("{command} --format {format}"))
                .expect(0, "")
                .stdout;
            assert!(listing.contains(word), "{listing}");
            assert!(
                format != "table" || listing.lines().all(|line| line.chars().count() <= 80),
                "{listing}"
            );
        }
    }
    assert_eq!(home.json("agents"), json!({"agents": []}));
    assert!(
        home.run("benchmarks Pitch")
            .stdout
            .starts_with("name = \"pitch\"")
    );
    assert!(home.json("schema")["definitions"]["benchmark"]["properties"]["grid"].is_object());
}

#[test]
fn a_profile_of_ones_own_is_a_target() {
    let stock = include_str!("../../../crates/emulator/profiles/gtx-480.toml");
    let home = Home::new()
        .with("same.toml", stock)
        .with("mine.toml", &stock.replacen("\"gtx-480\"", "\"mine\"", 1));
    let times = column(
        &home.json(&format!(
            "run {QUICK} --profile mine.toml --target emulated:mine,emulated:gtx-480"
        )),
        "time_ns",
    );
    assert!(times.len() == 4 && times[0] == times[1]);
    home.run("targets --profile same.toml")
        .expect(2, "same.toml: another profile is called `gtx-480`");
}

#[test]
fn eight_runs_at_once_share_a_new_database() {
    let home = Home::new();
    let runs: Vec<_> = (0..8)
        .map(|_| home.start(&format!("run {QUICK} --db new/shared.db --format json")))
        .collect();
    let runs: Vec<_> = runs
        .into_iter()
        .map(|run| run.end().expect(0, "").json())
        .collect();
    assert!(runs.iter().all(|run| column(run, "status") == ["ok"; 24]));
    let mut ids: Vec<_> = runs
        .iter()
        .map(|run| run["run"].as_u64().unwrap())
        .collect();
    ids.sort();
    assert_eq!(ids, [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn ctrl_c_and_cancel_keep_the_finished_cells() {
    let home = Home::new().with("slow.toml", SLOW);
    for (id, by_signal) in [(1, true), (2, false)] {
        let run = home.start("run slow.toml --target emulated:a100 --format json");
        let seen = home.until(&format!("status {id}"), |status| {
            status["ok"].as_u64() > Some(1)
        })["ok"]
            .as_u64()
            .unwrap();
        if by_signal {
            run.signal(Signal::INT)
        } else {
            drop(home.json(&format!("cancel {id}")))
        }
        let printed = run.end().expect(1, "was cancelled").json();
        assert!(
            results(&printed).len() as u64 >= seen
                && column(&printed, "status")
                    .iter()
                    .all(|status| status == "ok")
        );
        assert_eq!(home.json(&format!("results {id}")), printed);
    }
}

#[test]
fn a_run_whose_process_was_killed_shows_as_interrupted() {
    let home = Home::new().with("slow.toml", SLOW);
    let run = home.start("run slow.toml --target emulated:a100");
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    drop(run);
    home.until("status", |status| status["state"] == "interrupted");
}
