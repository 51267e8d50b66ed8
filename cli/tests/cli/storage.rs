//! What the database keeps and for how long, and what happens when its disk is small or its file is damaged.

use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;
use warpfleet_proto::v1;
use warpfleet_proto::v1::fleet_client::FleetClient;

use crate::dashboard::Site;
use crate::pretend_gpu::home_with_walk;
use crate::programs::OFFER;
use crate::*;

const LONG_AGO: &str = "'2020-01-01T00:00:00.000Z'";

impl Home {
    fn write_random(&self, name: &str, megabytes: usize) {
        let mut bytes = vec![0; megabytes << 20];
        fastrand::Rng::with_seed(megabytes as u64).fill(&mut bytes);
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn stored_megabytes(&self) -> f64 {
        self.query("SELECT total(length(compressed)) / 1048576 FROM chunks")
    }
}

#[test]
fn near_copies_are_stored_once_and_what_nothing_names_is_given_back() {
    let home = Home::new();
    home.program("echo a,1,5,ok", "");
    home.write_random("source/weights", 12);
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", OFFER);
    home.commit();
    for version in 0..5 {
        home.write("source/a-version", &"1".repeat(1 + 600 * version));
        home.commit();
        home.json("schedule add p.toml --cron @yearly");
    }
    assert!(
        (12.0..15.0).contains(&home.stored_megabytes()),
        "{}",
        home.stored_megabytes()
    );
    drop(coordinator);

    home.sql(&format!("UPDATE blobs SET used_at = {LONG_AGO}"));
    let (coordinator, _) = home.coordinator(ANY_PORT, "");
    wait_until(|| home.query::<u32>("SELECT count(*) FROM blobs") == 1);
    assert!(home.stored_megabytes() > 12.0);
    home.json("schedule remove p");
    drop(coordinator);
    let _coordinator = home.coordinator(ANY_PORT, "");
    wait_until(|| {
        home.query::<u32>("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            < 5 << 20
    });
    wait_until(|| home.stored_megabytes() == 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn old_data_expires_unless_a_confirmation_may_need_it() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator("127.0.0.77:0", "");
    let _agent = home.agent(&url, "only", OFFER);
    let submit = |script: &str, options: &str| {
        home.program(script, "");
        home.json(&format!("submit p.toml --wait {options}"));
    };
    submit("echo a,1,5,ok # untracked", "");
    home.program("echo a,1,5,ok # the newest of another series", "");
    home.write(
        "other.toml",
        "project = 'other'\n[[benchmark]]\nuse = 'p.toml'",
    );
    home.json("submit other.toml --wait --track");
    for night in 0..32 {
        submit(&format!("echo a,1,5,ok # night {night}"), "--track");
    }
    submit("echo a,1,5,ok # recent", "");
    drop(coordinator);
    home.sql(&format!(
        "UPDATE runs SET ended_at = {LONG_AGO} WHERE id < 35; UPDATE blobs SET used_at = {LONG_AGO}"
    ));

    let _coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "");
    wait_until(|| home.query::<u32>("SELECT count(*) FROM blobs") == 32);
    let expired: String =
        home.query("SELECT group_concat(id ORDER BY id) FROM runs WHERE id NOT IN (SELECT run_id FROM run_blobs)");
    assert_eq!(expired, "1,3,4");
    assert_eq!(column(&home.json("results 1"), "time_ns"), [5.0]);

    let cells = [3, 5]
        .map(|run| v1::RepeatedCell {
            run,
            ..Default::default()
        })
        .into();
    let mut client = FleetClient::new(crate::access::channel(&url, None));
    client
        .repeat(v1::RepeatRequest {
            name: "again".into(),
            cells,
        })
        .await
        .unwrap();
    home.until("status 36", |run| run["state"] == "done");
    assert_eq!(
        pick(
            &home.json("results 36")["results"],
            &["status", "reason_code"]
        ),
        json!([["skipped", "not_repeatable"], ["ok", null]])
    );
}

#[test]
fn an_upload_that_meets_a_quota_leaves_nothing_and_the_fleet_goes_on() {
    let home = home_with_walk();
    home.program("echo a,1,5,ok", "");
    home.write_random("source/weights", 60);
    let (site, url) = Site::of_coordinator(&home);
    let _agent = home.agent(&url, "only", &format!("--emulate a100 {OFFER}"));
    let limit = Rlimit {
        current: Some(20 << 20),
        maximum: None,
    };
    prlimit(
        Some(Pid::from_child(site.process.0.as_ref().unwrap())),
        Resource::Fsize,
        limit,
    )
    .unwrap();
    home.run("submit p.toml --target host:box")
        .expect(1, "too little room for this upload");
    wait_until(|| site.send("GET", "/health", &[], "").status() == 200);
    assert_eq!(
        column(
            &home.json("submit walk.toml --target emulated:a100 --wait"),
            "status"
        ),
        ["ok", "ok"]
    );
    assert!(home.stored_megabytes() < 1.0);
}

/// The coordinator's database is on a disk of its own. Also gives its URL, and that disk as this process sees it.
fn coordinator_on_small_disk(home: &Home, megabytes: u32) -> (Process, String, PathBuf) {
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size={megabytes}m small disk && exec \"$0\" coordinator --db disk/db --listen {ANY_PORT}"
    );
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        &script,
        env!("CARGO_BIN_EXE_warpfleet"),
    ]);
    let mut process = Process::start(command.current_dir(home.0.path()));
    let url = process
        .says("listening on ")
        .split(' ')
        .next()
        .unwrap()
        .to_owned();
    let disk = format!("/proc/{}/cwd/disk", process.0.as_ref().unwrap().id());
    (process, url, disk.into())
}

#[test]
#[ignore = "needs user namespaces, to mount a small disk"]
fn a_refused_upload_that_is_larger_than_the_page_cache_leaves_its_room_to_the_next() {
    let home = home_with_walk();
    home.program("echo a,1,5,ok", "");
    let (_coordinator, url, _disk) = coordinator_on_small_disk(&home, 120);
    let _agent = home.agent(&url, "only", OFFER);
    home.write_random("source/weights", 130);
    home.run(&format!(
        "submit p.toml --target host:box --coordinator {url}"
    ))
    .expect(1, "too little room");
    // The file shrinks at the next checkpoint, so the room shows in what can be stored.
    home.write_random("source/weights", 80);
    let run = home.json(&format!(
        "submit p.toml --target host:box --wait --coordinator {url}"
    ));
    assert_eq!(column(&run, "status"), ["ok"]);
}

#[test]
#[ignore = "needs user namespaces, to mount a small disk"]
fn on_a_small_disk_a_large_upload_is_refused_and_the_log_stays_small() {
    let home = home_with_walk();
    home.program("echo a,1,5,ok", "");
    let (_coordinator, url, disk) = coordinator_on_small_disk(&home, 24);
    let _agent = home.agent(&url, "only", &format!("--emulate a100 {OFFER}"));
    home.write_random("source/weights", 30);
    home.run(&format!(
        "submit p.toml --target host:box --coordinator {url}"
    ))
    .expect(1, "too little room");
    home.write_random("source/weights", 10);
    home.json(&format!(
        "submit p.toml --target host:box --wait --coordinator {url}"
    ));

    // The commits of these cells write several times as much as the disk holds.
    home.write(
        "many.toml",
        "[[benchmark]]\nuse = 'walk.toml'\naxes = { blocks = { from = 1, to = 40 } }",
    );
    for _ in 0..20 {
        home.json(&format!(
            "submit many.toml --target emulated:a100 --wait --coordinator {url}"
        ));
        assert!(disk.join("db-wal").metadata().unwrap().len() < 6 << 20);
    }
}

#[test]
fn damage_shows_in_the_health_check_the_metrics_and_the_log_and_a_restore_cures_it() {
    let home = Home::new();
    let rows = (0..900).map(|day| {
        format!(
            "{},fill,gpu:a100,{}\n",
            1_600_000_000 + day * 86_400,
            1000 + day % 7
        )
    });
    home.write(
        "history.csv",
        &format!("time,benchmark,target,time_ns\n{}", String::from_iter(rows)),
    );
    home.json("import history.csv");
    home.run("backup copy.db").expect(0, "");
    let whole = home.json("history");
    let page: u32 =
        home.query("SELECT max(pageno) FROM dbstat WHERE name = 'points' AND pagetype = 'leaf'");
    let file = std::fs::File::options()
        .write(true)
        .open(home.path(DATABASE))
        .unwrap();
    file.write_all_at(&[0; 4096], u64::from(page - 1) * 4096)
        .unwrap();

    home.run("history").expect(1, "warpfleet restore");
    home.run("backup worse.db").expect(1, "malformed");
    home.start(&format!("coordinator --listen {ANY_PORT}"))
        .says("warpfleet restore");
    let (site, _) = Site::of_coordinator(&home);
    wait_until(|| site.send("GET", "/health", &[], "").status() == 503);
    assert_says(
        site.send("GET", "/health", &[], "").body(),
        "warpfleet restore",
    );
    assert_says(site.page("/metrics"), "warpfleet_database_intact 0");
    drop(site);
    home.run("restore copy.db").expect(0, "");
    assert_eq!(home.json("history"), whole);
}

#[test]
fn a_damaged_upload_fails_its_cells_is_kept_out_of_backups_and_is_mended_by_the_next_submission() {
    let home = home_with_walk();
    let submit = "submit walk.toml --target emulated:a100 --wait --format json";
    let damage = "UPDATE chunks SET compressed = x'00'";
    home.json("run walk.toml --target emulated:a100");
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "only", "--emulate a100");
    home.sql(damage);
    assert_says(home.run(submit).stdout, "database is damaged");
    assert_eq!(column(&home.run(submit).json(), "status"), ["ok", "ok"]);
    drop((agent, coordinator));

    home.sql(damage);
    home.run("backup copy.db")
        .expect(1, "an uploaded file has changed on disk");
    let _coordinator = home.coordinator(ANY_PORT, "");
    wait_until(|| home.stored_megabytes() == 0.0);
    home.run("backup copy.db").expect(0, "");
}

#[test]
fn a_start_without_keep_data_goes_by_the_last_one_with_it() {
    let home = Home::new();
    home.json("runs");
    for options in ["--keep-data forever", ""] {
        home.sql(&format!("UPDATE upkeep SET trusted_time = {LONG_AGO}"));
        let _coordinator = home.coordinator(ANY_PORT, options);
        wait_until(|| home.query(&format!("SELECT trusted_time != {LONG_AGO} FROM upkeep")));
        assert!(home.query::<bool>("SELECT keep_data_s IS NULL FROM upkeep"));
    }
}

#[test]
fn an_import_that_is_killed_shows_nothing_and_can_be_made_again() {
    let row = |number: u32| {
        format!(
            "{},fill,gpu:a100,1000,{}\n",
            1_600_000_000 + number / 50 * 86_400,
            number % 50
        )
    };
    let file = |rows: std::ops::Range<u32>| {
        format!(
            "time,benchmark,target,time_ns,axis.n\n{}",
            String::from_iter(rows.map(row))
        )
    };
    let home = Home::new()
        .with("few.csv", &file(0..10))
        .with("many.csv", &file(0..60_000));
    home.json("import few.csv");
    let before = home.json("history");
    let import = home.start("import many.csv");
    wait_until(|| home.query::<u32>("SELECT count(*) FROM points") > 10);
    drop(import);
    assert_eq!(home.query::<u32>("SELECT count(*) FROM all_points"), 10);
    assert_eq!(home.json("history"), before);
    home.json("import many.csv");
    assert_eq!(home.query::<u32>("SELECT count(*) FROM all_points"), 60_000);
}
