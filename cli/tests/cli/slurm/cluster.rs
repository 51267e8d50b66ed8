//! A real Slurm of one node with two pretend GPUs. It has daemons of its own, whose files are in a home.

use std::fs::{File, read_to_string};
use std::net::{IpAddr, TcpListener, ToSocketAddrs};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, Instant};

use super::SHELL_CODE;
use crate::harness::*;

const SETTING_PREFIXES: [&str; 4] = ["SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"];
/// A live job passes through many other states, such as SIGNALING.
const FINAL_STATES: [&str; 6] = [
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
];

pub struct Cluster<'a> {
    home: &'a Home,
    daemons: Vec<Process>,
}

impl<'a> Cluster<'a> {
    pub fn start(home: &'a Home) -> Self {
        let folder = home.folder().display();
        home.write("slurm.conf", &slurm_conf(home));
        home.write("gres.conf", &format!("Name=gpu File={folder}/gpu[0-1]\n"));
        // Slurm takes any character device for a GPU.
        symlink("/dev/null", home.path("gpu0")).unwrap();
        symlink("/dev/zero", home.path("gpu1")).unwrap();

        let mut cluster = Self {
            home,
            daemons: Vec::new(),
        };
        cluster.start_munge();
        cluster.start_daemon("slurmctld", "-D");
        cluster.start_daemon("slurmd", "-D");
        wait_until(|| cluster.tool("sinfo --noheader --format=%T").stdout == "idle\n");
        cluster
    }

    /// Starts the service with which Slurm's daemons authenticate each other.
    fn start_munge(&mut self) {
        let munge = self.home.path("munge").display().to_string();
        self.tool(&format!("/usr/sbin/mungekey --keyfile={munge}.key"))
            .success();

        let options = format!(
            "-F -f --socket={munge}.socket --key-file={munge}.key \
             --pid-file={munge}.pid --seed-file={munge}.seed"
        );
        self.start_daemon("munged", &options);
        wait_until(|| self.home.path("munge.socket").exists());
    }

    fn start_daemon(&mut self, name: &str, options: &str) {
        let log = File::create(self.home.path(&format!("{name}.log"))).unwrap();
        let mut command = self.isolate(Command::new(format!("/usr/sbin/{name}")));
        command
            .args(options.split(' '))
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.daemons.push(Process::start_uncaptured(&mut command));
    }

    /// Points a command at this cluster, and away from any other Slurm that the machine belongs to.
    pub fn isolate(&self, mut command: Command) -> Command {
        for (name, _) in std::env::vars() {
            if SETTING_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .env("SLURM_CONF", self.home.path("slurm.conf"))
            .current_dir(self.home.folder());
        command
    }

    pub fn tool(&self, command_line: &str) -> Ended {
        let (program, arguments) = command_line.split_once(' ').unwrap();
        let mut command = self.isolate(Command::new(program));
        run_to_end(command.args(arguments.split(' ')))
    }

    /// Queues agents with `warpfleet slurm`, and returns the ids of their jobs.
    pub fn queue_agents(&self, options: &str) -> Vec<u64> {
        let arguments = format!("slurm --format json --emulate a100 {options}");
        let mut command = self.isolate(self.home.command(&arguments));
        command.env("WARPFLEET_CREDENTIALS", SHELL_CODE);
        // Slurm has not granted this GPU, so the variable must not reach the job.
        command.env("CUDA_VISIBLE_DEVICES", "7");

        let queued = run_to_end(&mut command).success().json();
        items(&queued["jobs"])
            .iter()
            .map(|job| job["job"].as_u64().unwrap())
            .collect()
    }

    /// The `CUDA_VISIBLE_DEVICES` of a job's agent.
    pub fn visible_gpus(&self, job: u64) -> String {
        let listing = self
            .tool(&format!("scontrol listpids {job}"))
            .success()
            .stdout;
        let mut pids = listing.lines().filter_map(|line| line.split(' ').next());
        let agent_pid = pids.find(|pid| is_agent(pid)).expect(&listing);

        let environment = read_to_string(format!("/proc/{agent_pid}/environ")).unwrap();
        environment
            .split('\0')
            .find_map(|variable| variable.strip_prefix("CUDA_VISIBLE_DEVICES="))
            .unwrap()
            .into()
    }

    /// Waits for a job's end, which must be its agent's own doing, and returns the job's log.
    pub fn wait_for_completion(&self, job: u64) -> String {
        wait_until(|| {
            // Each query is a process, and a tight loop of them would take the agent's core.
            std::thread::sleep(Duration::from_millis(100));
            FINAL_STATES.contains(&self.state_of(job).trim())
        });

        let log = self.home.read(&format!("slurm-{job}.out"));
        assert_eq!(self.state_of(job), "COMPLETED\n", "{log}");
        log
    }

    fn state_of(&self, job: u64) -> String {
        let query = format!("squeue --noheader --states=all --format=%T --jobs={job}");
        self.tool(&query).stdout
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        // The jobs are killed first, since they would outlive the daemons.
        self.tool("scancel --full --signal=KILL --name=warpfleet");
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(30) {
            if self.tool("squeue --noheader").stdout.is_empty() {
                break;
            }
        }

        while let Some(daemon) = self.daemons.pop() {
            daemon.terminate();
        }
    }
}

fn is_agent(pid: &str) -> bool {
    read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.contains("\0agent\0"))
}

/// Slurm can listen only on every address or on that of the host's name, so the latter must be a
/// loopback address.
fn loopback_address_of(host: &str) -> IpAddr {
    let addresses = (host, 0).to_socket_addrs().unwrap();
    let address = addresses
        .min_by_key(|address| address.is_ipv6())
        .unwrap()
        .ip();
    assert!(
        address.is_loopback(),
        "/etc/hosts must give {host} a loopback address"
    );
    address
}

fn slurm_conf(home: &Home) -> String {
    let host = warpfleet_agent::host_name();
    let node = host.split('.').next().unwrap();
    let address = loopback_address_of(&host);

    // Both listeners are open at once, so that their ports differ.
    let controller_listener = TcpListener::bind((address, 0)).unwrap();
    let node_listener = TcpListener::bind((address, 0)).unwrap();
    let controller_port = controller_listener.local_addr().unwrap().port();
    let node_port = node_listener.local_addr().unwrap().port();

    let folder = home.folder().display();
    let user_line = run_to_end(Command::new("id").arg("-un")).stdout;
    let user = user_line.trim();
    format!(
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
    )
}
