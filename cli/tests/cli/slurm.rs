//! `slurm`, against a pretend sbatch and against a real Slurm of one node.

use std::fs::{File, read_to_string};
use std::net::{TcpListener, ToSocketAddrs};
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::fleet::assert_whole;
use crate::*;

const SLURM: &str = "slurm --coordinator https://127.0.0.1:1";
const SHELL_CODE: &str = "it's \"$(touch ran)\"; `touch ran`";

/// Keeps what it was given, queues three jobs and refuses the rest.
const SBATCH: &str = r#"#!/bin/sh
printf '%s\n' "$@" >arguments
env >environment
cat >script
echo >>jobs
[ "$(wc -l <jobs)" -le 3 ] || { echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }
echo "Welcome to the cluster"
echo "10$(wc -l <jobs);west"
"#;

fn home_with_sbatch(script: &str) -> Home {
    let home = Home::new().with("sbatch.sh", script);
    // A file that this process wrote could still be open in another test's child, and then cannot be run.
    let mut install = Command::new("install");
    Process::start(
        install
            .arg("-D")
            .args([home.path("sbatch.sh"), home.path("bin/sbatch")]),
    )
    .end()
    .expect(0, "");
    home
}

fn pretend(home: &Home, options: &str) -> Command {
    let mut command = home.command(&format!("{SLURM} {options}"));
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", home.path("bin").display()),
    );
    command
}

fn run(command: &mut Command) -> Ended {
    Process::start(command).end()
}

#[test]
fn a_job_gets_words_as_they_are_and_secrets_by_path() {
    let home = home_with_sbatch(SBATCH).with(SHELL_CODE, "first-secret");
    let mut command = pretend(
        &home,
        "--gpus 2 --time 90m10s --emulate tesla-* --threads 3 -- --comment",
    );
    command
        .arg(SHELL_CODE)
        .env("WARPFLEET_TOKEN_FILE", SHELL_CODE)
        .env("WARPFLEET_TOKEN", "second-secret");
    run(command
        .env("WARPFLEET_NAME", "taken")
        .env("WARPFLEET_LOG", "warn"))
    .expect(0, "is loopback");

    let [arguments, environment, script] =
        ["arguments", "environment", "script"].map(|name| read_to_string(home.path(name)).unwrap());
    let real = |path: PathBuf| path.canonicalize().unwrap().display().to_string();
    let (program, token) = (
        real(env!("CARGO_BIN_EXE_warpfleet").into()),
        real(home.path(SHELL_CODE)),
    );
    let expected = format!(
        "--job-name=warpfleet|--nodes=1|--time=91|--gres=gpu:2|--comment|{SHELL_CODE}|--ntasks=1|--signal=B:TERM@120|\
         --parsable|/dev/stdin|{program}|agent|--coordinator=https://127.0.0.1:1|--token-file={token}|\
         --leave-when-idle=300s|--threads=3|--emulate=tesla-*|"
    );
    assert_eq!(arguments.replace('\n', "|"), expected);
    let is_ours =
        |line: &&str| line.starts_with("CUDA_VISIBLE_DEVICES") || line.starts_with("WARPFLEET_");
    assert_eq!(
        Vec::from_iter(environment.lines().filter(is_ours)),
        ["WARPFLEET_LOG=warn"]
    );
    assert!(
        !script.contains("secret") && !script.contains("touch"),
        "{script}"
    );
}

#[test]
fn job_ids_are_printed_in_every_format_even_if_a_later_job_is_refused() {
    for (format, last_job) in [
        ("table", "103"),
        ("csv", "\n103,west"),
        ("markdown", "103 |"),
        ("json", "\"job\": 103"),
    ] {
        let home = home_with_sbatch(SBATCH);
        let ended = run(&mut pretend(
            &home,
            &format!("--agents 5 --format {format}"),
        ));
        assert_says(
            ended
                .expect(1, "UserLimit\nerror: sbatch refused a job")
                .stdout,
            last_job,
        );
        assert_eq!(read_to_string(home.path("jobs")).unwrap().len(), 4);
    }
}

#[test]
fn bad_input_queues_nothing() {
    let home = home_with_sbatch(SBATCH)
        .with("token", "two words")
        .with("sound", "word");
    for (options, said) in [
        ("--agents 0", "1..=1000"),
        ("--time 90", "with its unit"),
        ("--time 3m", "must exceed --drain-before"),
        ("--time 48h --drain-before 19h", "18h at most"),
        ("--drain-before 0s", "from 1s"),
        ("--gpus 0", "nothing to offer"),
        ("--emulate a1000", "a100"),
        ("--token-file token", "is not one word"),
        ("-- job.sh", "only options of sbatch"),
    ] {
        run(&mut pretend(&home, options)).expect(2, said);
    }
    let input = File::open(home.path("sound")).unwrap();
    run(pretend(&home, "--token-file /dev/stdin").stdin(input))
        .expect(2, "no file that a job could read later");
    run(pretend(&home, "").env("WARPFLEET_TOKEN", "secret"))
        .expect(2, "Slurm would store WARPFLEET_TOKEN");
    run(home.command("slurm").env("PATH", home.path("bin")))
        .expect(2, "name the agents' coordinator");
    assert!(!home.path("jobs").exists());
}

#[test]
fn a_missing_or_silent_sbatch_is_named() {
    let home = home_with_sbatch("#!/bin/sh\n");
    run(&mut pretend(&home, "")).expect(1, "sbatch printed no job id");
    run(pretend(&home, "").env("PATH", home.path("nowhere"))).expect(1, "there is no sbatch");
}

/// One node with two pretend GPUs, and daemons of its own, all of whose files are in a home.
struct Cluster<'a> {
    home: &'a Home,
    daemons: Vec<Process>,
}

impl<'a> Cluster<'a> {
    fn start(home: &'a Home) -> Self {
        // Slurm can listen on every address, or on that of the host's name.
        let host = warpfleet_agent::host_name();
        let address = (host.as_str(), 0)
            .to_socket_addrs()
            .unwrap()
            .min_by_key(|address| address.is_ipv6())
            .unwrap()
            .ip();
        assert!(
            address.is_loopback(),
            "/etc/hosts must give {host} a loopback address"
        );
        let ports = [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap());
        let [controller_port, node_port] = ports.map(|port| port.local_addr().unwrap().port());
        let (folder, user) = (
            home.0.path().display(),
            run(Command::new("id").arg("-un")).stdout.trim().to_owned(),
        );
        let node = host.split('.').next().unwrap();
        let settings = format!(
            "ClusterName=test
            SlurmctldHost=localhost({address})
            SlurmctldPort={controller_port}
            SlurmdPort={node_port}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            MailProg=/bin/true
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0
            SlurmdParameters=config_overrides
            GresTypes=gpu
            NodeName={node} NodeAddr={address} CPUs=4 Gres=gpu:2
            PartitionName=main Nodes=ALL Default=YES\n"
        );
        home.write("slurm.conf", &settings);
        home.write("gres.conf", &format!("Name=gpu File={folder}/gpu[0-1]\n"));
        // Slurm takes any character device for a GPU.
        symlink("/dev/null", home.path("gpu0")).unwrap();
        symlink("/dev/zero", home.path("gpu1")).unwrap();

        let mut cluster = Self {
            home,
            daemons: Vec::new(),
        };
        cluster
            .tool(&format!("/usr/sbin/mungekey --keyfile={folder}/munge.key"))
            .expect(0, "");
        let [socket, key, pid, seed] =
            ["socket", "key", "pid", "seed"].map(|kind| format!("{folder}/munge.{kind}"));
        cluster.daemon(
            "munged",
            &format!(
                "-F -f --socket={socket} --key-file={key} --pid-file={pid} --seed-file={seed}"
            ),
        );
        wait_until(|| home.path("munge.socket").exists());
        cluster.daemon("slurmctld", "-D");
        cluster.daemon("slurmd", "-D");
        wait_until(|| cluster.tool("sinfo --noheader --format=%T").stdout == "idle\n");
        cluster
    }

    /// Keeps a command from any other Slurm that this machine belongs to.
    fn aim(&self, mut command: Command) -> Command {
        let is_setting = |name: &str| {
            ["SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        std::env::vars()
            .filter(|(name, _)| is_setting(name))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command
            .env("SLURM_CONF", self.home.path("slurm.conf"))
            .current_dir(self.home.0.path());
        command
    }

    fn daemon(&mut self, name: &str, options: &str) {
        let log = File::create(self.home.path(&format!("{name}.log"))).unwrap();
        let mut command = self.aim(Command::new(format!("/usr/sbin/{name}")));
        command
            .args(options.split(' '))
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.daemons.push(Process(Some(command.spawn().unwrap())));
    }

    fn tool(&self, line: &str) -> Ended {
        let (program, arguments) = line.split_once(' ').unwrap();
        run(self.aim(Command::new(program)).args(arguments.split(' ')))
    }

    fn jobs(&self, options: &str) -> Vec<Value> {
        let mut command = self.aim(
            self.home
                .command(&format!("slurm --format json --emulate a100 {options}")),
        );
        // This is no grant, and must not reach the job.
        command
            .env("CUDA_VISIBLE_DEVICES", "7")
            .env("WARPFLEET_CREDENTIALS", SHELL_CODE);
        let jobs = run(&mut command).expect(0, "").json();
        jobs["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["job"].clone())
            .collect()
    }

    /// The `CUDA_VISIBLE_DEVICES` of a job's agent.
    fn visible_gpus(&self, job: &Value) -> String {
        let processes = self
            .tool(&format!("scontrol listpids {job}"))
            .expect(0, "")
            .stdout;
        let read = |line: &str, name| {
            read_to_string(format!("/proc/{}/{name}", line.split(' ').next()?)).ok()
        };
        let is_agent =
            |line: &&str| read(line, "cmdline").is_some_and(|words| words.contains("\0agent\0"));
        let environment = read(
            processes.lines().find(is_agent).expect(&processes),
            "environ",
        )
        .unwrap();
        environment
            .split('\0')
            .find_map(|pair| pair.strip_prefix("CUDA_VISIBLE_DEVICES="))
            .unwrap()
            .into()
    }

    /// Waits for the job's end, which must be its agent's own doing, and gives its log.
    fn completed(&self, job: &Value) -> String {
        let state = || {
            self.tool(&format!(
                "squeue --noheader --states=all --format=%T --jobs={job}"
            ))
            .stdout
        };
        wait_until(|| {
            // Each question is a process, which would take the agent's core.
            std::thread::sleep(Duration::from_millis(100));
            // A live job also passes through other states, such as SIGNALING.
            [
                "COMPLETED",
                "FAILED",
                "CANCELLED",
                "TIMEOUT",
                "NODE_FAIL",
                "OUT_OF_MEMORY",
            ]
            .contains(&state().trim())
        });
        let log = read_to_string(self.home.path(&format!("slurm-{job}.out"))).unwrap();
        assert_eq!(state(), "COMPLETED\n", "{log}");
        log
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        // A job would outlive the daemons.
        self.tool("scancel --full --signal=KILL --name=warpfleet");
        let started = Instant::now();
        while !self.tool("squeue --noheader").stdout.is_empty()
            && started.elapsed() < Duration::from_secs(30)
        {}
        while let Some(daemon) = self.daemons.pop() {
            daemon.signal(Signal::TERM);
            daemon.end();
        }
    }
}

#[test]
#[ignore = "needs Slurm"]
fn jobs_use_their_own_gpus_drain_before_their_limit_and_leave_when_idle() {
    let home = Home::new().with("slow.toml", SLOW);
    home.run("setup --host localhost --dir keys").expect(0, "");
    std::fs::rename(home.path("keys/agent.toml"), home.path(SHELL_CODE)).unwrap();
    let (_coordinator, url) = home.coordinator(
        ANY_PORT,
        "--tls-cert keys/coordinator.crt --tls-key keys/coordinator.key",
    );
    let admin = format!("--coordinator {url} --credentials keys/admin.toml");
    let states = |agents: &Value| pick(&agents["agents"], &["state"]);
    let cluster = Cluster::start(&home);

    let options = format!("--coordinator {url} --threads 1");
    let refused = home.command(&format!("slurm {options} -- --partition=none"));
    run(&mut cluster.aim(refused)).expect(1, "Invalid partition");
    let jobs = [
        cluster.jobs(&format!("{options} --agents 2")),
        cluster.jobs(&format!("{options} --gpus 0")),
    ]
    .concat();
    home.until(&format!("agents {admin}"), |agents| {
        states(agents) == json!(vec![["online"]; 3])
    });
    let visible = Vec::from_iter(jobs.iter().map(|job| cluster.visible_gpus(job)));
    assert_eq!(visible, ["0", "1", ""]);
    assert_whole(
        &home.json(&format!(
            "submit {QUICK} --target emulated:a100 --wait {admin}"
        )),
        2,
    );

    for job in &jobs[1..] {
        cluster
            .tool(&format!("scancel --batch --signal=TERM {job}"))
            .expect(0, "");
        cluster.completed(job);
    }
    home.json(&format!("submit slow.toml --target emulated:a100 {admin}"));
    home.until(&format!("status {admin}"), |status| {
        status["ok"].as_u64() > Some(0)
    });
    // The limit is now nearer than --drain-before, which Slurm notices within 30 s.
    cluster
        .tool(&format!("scontrol update JobId={} TimeLimit=2", jobs[0]))
        .expect(0, "");
    assert_says(
        cluster.completed(&jobs[0]),
        "finishing the cells that have started",
    );
    let status = home.json(&format!("status {admin}"));
    assert_eq!(
        pick(&json!([status]), &["state", "leased", "failed"]),
        json!([["running", 0, 0]])
    );
    home.json(&format!("cancel 2 {admin}"));

    let idle = cluster.jobs(&format!("{options} --leave-when-idle 5s"));
    let log = cluster.completed(&idle[0]);
    assert_says(&log, "registered");
    assert_says(&log, "leaving, because there has been no work");
    // The fourth job took over an identity.
    assert_eq!(
        states(&home.json(&format!("agents {admin}"))),
        json!(vec![["away"]; 3])
    );

    let credentials: toml::Table = read_to_string(home.path(SHELL_CODE))
        .unwrap()
        .parse()
        .unwrap();
    home.write("token", credentials["token"].as_str().unwrap());
    let holders = cluster
        .tool("grep --recursive --files-with-matches --fixed-strings --file=token --exclude=token");
    assert_eq!(holders.stdout.trim(), SHELL_CODE);
    assert!(!home.path("ran").exists());
}
