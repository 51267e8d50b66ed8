//! Runs git with a predictable environment, and ends its processes when the caller gives up.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

const MAX_MESSAGE_CHARS: usize = 600;

/// Only these protocols are allowed, because others can start programs. The policy `user` admits a
/// local path that we name, but not one that a submodule names.
const PROTOCOL_SETTINGS: [&str; 6] = [
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.http.allow=always",
    "protocol.ssh.allow=always",
    "protocol.git.allow=always",
    "protocol.file.allow=user",
];

/// Makes a git command that works in `folder`, writes English and takes no optional locks.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .args(["--no-optional-locks", "--literal-pathspecs", "-C"])
        .arg(folder)
        .env("LC_ALL", "C")
        .stdin(Stdio::null());

    // Git sets these variables for its hooks, and they would override the folder.
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    command
}

/// Runs a git command that may contact a remote. Returns its output, or else its error message.
pub(crate) async fn run(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut git = tokio::process::Command::from(command(folder));
    for setting in PROTOCOL_SETTINGS {
        git.args(["-c", setting]);
    }
    git.args(arguments).env_remove("WARPFLEET_TOKEN");

    // Nobody is there to answer a prompt for a password, so a prompt must fail at once.
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force");

    let child = git
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(cannot_run)?;
    let mut guard = ProcessGroupGuard {
        leader: child.id().and_then(|id| Pid::from_raw(id as i32)),
    };
    let output = child.wait_with_output().await.map_err(cannot_run)?;
    guard.disarm();

    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into())
    } else {
        Err(error_message(&String::from_utf8_lossy(&output.stderr)))
    }
}

fn cannot_run(error: io::Error) -> String {
    format!("cannot run git: {error}")
}

/// Puts the first paragraph of git's errors on one line. Later paragraphs are only advice.
fn error_message(stderr: &str) -> String {
    let first_paragraph = stderr.split("\n\n").next().unwrap_or_default();
    let words: Vec<&str> = first_paragraph
        .split_whitespace()
        .filter(|&word| word != "fatal:")
        .collect();
    words.join(" ").chars().take(MAX_MESSAGE_CHARS).collect()
}

/// Kills a process group when dropped. Killing git alone is not enough: helper processes such as
/// ssh talk to the remote, and they would outlive it.
struct ProcessGroupGuard {
    leader: Option<Pid>,
}

impl ProcessGroupGuard {
    fn disarm(&mut self) {
        self.leader = None;
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            // The group may have ended already, so a failure is ignored.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
