//! Whose schedules, runs and fleets are whose, and what follows when a token ends.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::dashboard::Site;
use crate::faults::fill_disk;
use crate::pretend_gpu::home_with_walk;
use crate::programs::OFFER;
use crate::*;

const NOBODY: u32 = 65534;

fn matrix_of(project: &str) -> String {
    format!("project = '{project}'\n[[benchmark]]\nuse = '../walk.toml'")
}

#[test]
fn two_projects_each_keep_their_own_nightly() {
    let home = home_with_walk()
        .with("vision/nightly.toml", &matrix_of("vision"))
        .with("speech/nightly.toml", &matrix_of("speech"));
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    home.json("schedule add vision/nightly.toml --cron @yearly");
    home.run("schedule add speech/nightly.toml --cron @monthly")
        .expect(0, "'vision' has a schedule nightly too");
    home.run("schedule pause nightly")
        .expect(2, "choose one with --project: 'speech', 'vision'");
    home.json("schedule pause nightly --project speech");
    assert_eq!(
        pick(
            &home.json("schedule")["schedules"],
            &["project", "cron", "state"]
        ),
        json!([
            ["speech", "@monthly", "paused"],
            ["vision", "@yearly", "active"]
        ])
    );
    home.json("schedule remove nightly --project speech");
    assert_eq!(
        home.json("schedule trigger nightly --wait")["project"],
        "vision"
    );

    home.json("schedule add walk.toml --name unnamed --cron @yearly");
    home.run(&format!("schedule add {QUICK} --name unnamed"))
        .expect(2, "may be another team's");
}

#[test]
fn a_schedule_without_a_project_is_replaced_only_by_its_owner() {
    let home = home_with_walk();
    home.token("vision", "admin");
    home.token("speech", "submitter");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100 --token-file vision");
    home.json("schedule add walk.toml --cron @yearly --token-file vision");
    home.run("schedule add walk.toml --token-file speech")
        .expect(2, "a schedule walk of `vision`");
    home.json("schedule adopt walk --token-file speech");
    home.json("schedule add walk.toml --token-file speech");
}

#[test]
fn a_revoked_token_s_schedules_and_runs_stop_until_another_adopts_them() {
    let home = Home::new();
    home.program("echo a,1,5,ok", "");
    for (name, role) in [
        ("leaver", "submitter --allow-programs"),
        ("heir", "submitter --allow-programs"),
    ] {
        home.token(name, role);
    }
    for role in ["submitter", "agent", "admin"] {
        home.token(role, role);
    }
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "only", &format!("{OFFER} --token-file agent"));
    agent.signal(Signal::TERM);
    agent.end().expect(0, "");
    home.json("schedule add p.toml --cron @yearly --token-file leaver");
    assert_eq!(
        home.json("schedule trigger p --token-file leaver")["author"],
        "leaver"
    );

    assert_says(
        home.run("token revoke leaver")
            .expect(0, "Its schedule p has stopped")
            .stderr,
        "Its run 1 is cancelled",
    );
    home.until("status 1 --token-file heir", |run| {
        run["state"] == "cancelled"
    });
    let alerts = home.json("alerts --token-file heir");
    assert_says(
        &alerts,
        "The schedule p has stopped: its token `leaver` was revoked.",
    );
    home.run("schedule trigger p --token-file admin")
        .expect(1, "warpfleet schedule adopt p");
    home.run("schedule adopt p --token-file submitter")
        .expect(1, "may not run programs");
    let adopted = home.json("schedule adopt p --token-file heir");
    assert_eq!(
        pick(&adopted["schedules"], &["author", "state"]),
        json!([["heir", "active"]])
    );
    assert_eq!(
        home.json("schedule trigger p --token-file heir")["author"],
        "heir"
    );

    home.json("alerts dismiss 1 --token-file admin");
    let alert = home.json("alerts show 1 --token-file heir");
    assert_eq!(
        alert["events"].as_array().unwrap().last().unwrap()["author"],
        "admin"
    );
}

#[test]
fn a_token_expires_if_asked_and_gives_up_its_name() {
    let home = home_with_walk();
    home.token("admin", "admin");
    home.token("brief", "submitter --expires 90d");
    home.run("token create other --role viewer --expires 90")
        .expect(2, "90d");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100 --token-file admin");
    home.json("schedule add walk.toml --cron @yearly --token-file brief");
    home.json("drain only --token-file admin");
    home.json("schedule trigger walk --token-file brief");
    home.sql("UPDATE tokens SET expires_at = '2026-01-01T00:00:00.000Z' WHERE expires_at NOT NULL");
    home.run("runs --token-file brief").expect(1, "expired");
    home.until("alerts --token-file admin", |alerts| {
        alerts.to_string().contains("its token `brief` has expired")
    });

    // The run that was open ends well, but the schedule has still stopped.
    home.json("drain only --resume --token-file admin");
    wait_until(|| home.query("SELECT state = 'done' AND NOT awaits_review FROM runs WHERE id = 1"));
    assert_eq!(home.query::<String>("SELECT state FROM alerts"), "open");
    home.token("brief", "submitter");
    home.json("schedule adopt walk --token-file brief");
}

#[test]
fn a_token_is_revoked_on_a_full_disk_and_stays_so() {
    let home = Home::new();
    home.token("admin", "admin");
    home.token("leaked", "admin");
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    fill_disk(&coordinator, true);
    home.json(&format!(
        "token revoke leaked --coordinator {url} --token-file admin"
    ));
    home.run("runs --token-file leaked").expect(1, "token");
    drop(coordinator);
    let _coordinator = home.coordinator(ANY_PORT, "");
    home.run("runs --token-file leaked").expect(1, "token");
    assert_eq!(
        home.query::<String>("SELECT name FROM tokens WHERE revoked_at NOT NULL"),
        "leaked"
    );
}

#[test]
fn a_git_server_that_hangs_holds_up_its_own_schedule_alone() {
    let home = home_with_walk();
    home.commit();
    home.git("update-server-info");
    let (is_hanging, hung_requests) = (
        tokio::sync::watch::Sender::new(false),
        tokio::sync::watch::Sender::new(0),
    );
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(ANY_PORT))
        .unwrap();
    let address = listener.local_addr().unwrap();
    let serve = {
        let (folder, is_hanging, hung_requests) =
            (home.path(""), is_hanging.clone(), hung_requests.clone());
        async move |uri: axum::http::Uri| {
            if *is_hanging.borrow() {
                hung_requests.send_modify(|count| *count += 1);
                std::future::pending::<()>().await;
            }
            std::fs::read(folder.join(&uri.path()[1..]))
                .map_err(|_| axum::http::StatusCode::NOT_FOUND)
        }
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    home.write(
        "p.toml",
        &format!(
            "name = 'p'\nsource = 'http://{address}/.git'\nrevision = 'main'\ncommand = ['true']"
        ),
    );

    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", &format!("--emulate a100 {OFFER}"));
    home.json("schedule add p.toml --target host:box --cron @yearly");
    home.json("schedule add walk.toml --target emulated:a100 --cron @yearly");
    is_hanging.send_replace(true);
    home.sql("UPDATE schedules SET due_at = strftime('%Y-%m-%dT%H:%M:%fZ') WHERE name = 'p'");
    wait_until(|| *hung_requests.borrow() > 0);
    home.sql("UPDATE schedules SET due_at = strftime('%Y-%m-%dT%H:%M:%fZ') WHERE name = 'walk'");
    home.until("status", |run| run["state"] == "done");
    home.json("schedule pause p");
    // Had git been waited out, `p` would have a run that failed.
    assert_eq!(
        pick(&home.json("runs")["runs"], &["schedule"]),
        json!([["walk"]])
    );
}

#[test]
fn a_schedule_that_a_wrong_clock_has_put_off_is_due_again() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    let due = home.json("schedule add walk.toml --cron @yearly")["schedules"][0]["next_at"].take();
    home.sql("UPDATE schedules SET due_at = '2999-01-01T00:00:00.000Z'");
    home.until("schedule", |all| all["schedules"][0]["next_at"] == due);
}

#[test]
#[ignore = "needs root, to call as another user"]
fn as_root_a_fleet_without_tokens_refuses_other_users_on_both_ports() {
    let home = Home::new();
    let (site, url) = Site::of_coordinator(&home);
    // The other user may be unable to reach the binary by its path.
    let call = |token: &str| {
        let mut command = Command::new("/proc/self/fd/0");
        command.stdin(std::fs::File::open(env!("CARGO_BIN_EXE_warpfleet")).unwrap());
        command
            .args(["runs", "--coordinator", &url])
            .env_clear()
            .uid(NOBODY)
            .current_dir("/");
        command.envs((!token.is_empty()).then_some(("WARPFLEET_TOKEN", token)));
        Process::start(&mut command).end()
    };
    let fetch = |path: &str| {
        let mut command = Command::new("curl");
        command.args([
            "--silent",
            "--write-out",
            " %{http_code}",
            &format!("{}{path}", site.url),
        ]);
        Process::start(command.env_clear().uid(NOBODY).current_dir("/"))
            .end()
            .stdout
    };
    call("").expect(
        1,
        "admits only its own user and root, and the caller has the uid 65534",
    );
    assert!(
        fetch("").ends_with(" 403")
            && fetch("metrics").ends_with(" 403")
            && fetch("health").ends_with(" 200")
    );
    home.json("runs");
    site.page("/");
    call(&home.token("guest", "viewer")).expect(0, "");
}
