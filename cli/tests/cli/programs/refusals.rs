//! Faulty program files, and the permissions that a program needs.

use serde_json::json;
use tonic::Code;

use crate::harness::*;

#[track_caller]
fn assert_refused(settings: &str, cause: &str) {
    let home = Home::new()
        .with("file", "")
        .with("p.toml", &format!("name = 'p'\n{settings}"));

    home.run("check p.toml")
        .expect(2, cause)
        .expect(2, "p.toml:");
}

#[test]
fn a_faulty_program_file_is_refused_with_its_cause() {
    assert_refused("command = './bench --json'", "no shell splits it");
    assert_refused("command = []", "a list of words");
    assert_refused("build = ['make']", "`command` is missing");
    assert_refused(
        "command = ['sh', '-c', './bench {n}']\naxes = { n = [1] }",
        "a shell would run an axis's value as code",
    );
    assert_refused(
        "command = ['./bench', '--filter=a{2,3}']",
        "write {{ and }}",
    );
    assert_refused(
        "command = ['./bench']\ngrid = [1]",
        "`grid` has no meaning for a program",
    );
    assert_refused(
        "command = ['./bench']\noutput = '../out.json'",
        "in the program's working folder",
    );
    assert_refused(
        "command = ['./bench']\nenv = { CUDA_VISIBLE_DEVICES = 1 }",
        "the agent sets",
    );
    assert_refused(
        "command = ['./bench']\nrevision = 'main'",
        "without a `source`",
    );
    assert_refused("command = ['./bench']\nsource = 'file'", "is a file");
    assert_refused(
        "command = ['./bench']\nsource = 'absent'",
        "cannot open the folder absent",
    );
    assert_refused(
        "command = ['./bench']\nsource = 'absent'\nrevision = 'main'",
        "cannot fetch main from absent",
    );
    assert_refused(
        "command = ['./bench']\nsource = 'ext::touch ran'",
        "cannot fetch HEAD",
    );
    assert_refused(
        "command = ['./bench']\nsource = 'https://me:secret@127.0.0.1/r.git'",
        "could read the password",
    );
    let token = "0123456789".repeat(4);
    assert_refused(
        &format!("command = ['./bench']\nsource = 'https://{token}@127.0.0.1/r.git'"),
        "could read the password",
    );
    assert_refused(
        "source = 'k.ptx'\nkernel = 'k'\ngrid = 1\nblock = 1\noutput = 'o'",
        "without a `command`",
    );
}

#[test]
fn programs_are_off_until_they_are_allowed_and_hold_up_no_kernel() {
    let matrix = "[[benchmark]]\nuse = 'p.toml'\n[[benchmark]]\nuse = 'walk.toml'";
    let home = home_with_walk().with("both.toml", matrix);
    home.write_program("echo a,1,5");
    home.run("run p.toml").expect(2, "takes --allow-programs");
    home.run("agent --offer-host")
        .expect(2, "needs --allow-programs");
    home.run("explain p.toml").expect(2, "takes kernels");

    let coordinator = home.coordinator();
    let _card = PretendGpu::start(&coordinator.url, "Real", 1);
    let _profiles = home.agent(&coordinator.url, "profiles", "--emulate a100");
    let waiting =
        "1 cell is waiting for gpu:real: its agents were started without --allow-programs";
    home.run("submit both.toml").expect(0, waiting);

    home.poll("status", |run| run["ok"] == 4 && run["skipped"] == 1);
    let skipped = &home.json("results")["results"][0];
    assert_eq!(skipped["target"], "emulated:a100");
    assert_eq!(skipped["reason"], "a program needs a real GPU or a host");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_needs_its_own_permission_however_it_would_start_a_program() {
    let home = home_with_walk();
    home.write_program("");
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "profiles", "--emulate a100");
    home.run("token create node --role agent --allow-programs")
        .expect(2, "for a token that submits");
    let admin_token = home.token("admin", "admin");
    home.token("trusted", "submitter --allow-programs");

    for command in [
        "submit p.toml",
        "schedule add p.toml --cron @daily",
        "schedule trigger p",
    ] {
        home.run(&format!("{command} --token-file admin"))
            .expect(1, "this token may not run programs");
        home.succeed(&format!("{command} --token-file trusted"));
    }
    let as_admin = channel(&coordinator.url, Some(&admin_token));
    let refused = repeat_first_cells(as_admin, &[1]).await;
    assert_eq!(refused.unwrap_err().code(), Code::PermissionDenied);

    home.succeed("submit walk.toml --token-file admin");
    assert_eq!(
        pick(&home.json("token")["tokens"], &["name", "allow_programs"]),
        json!([["admin", false], ["trusted", true]])
    );
}
