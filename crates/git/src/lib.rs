//! The repositories that programs come from, through the `git` command and so with this user's credentials.
//!
//! An error is what git said. Dropping a future ends the processes that it started.

#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use warpfleet_model::is_commit;

const LOOKUP_LIMIT: Duration = Duration::from_secs(30);
const MOST_MESSAGE_CHARS: usize = 600;
/// Others can start programs. `user` admits a path that we name, but none that a submodule does.
const PROTOCOLS: [&str; 6] = [
    "protocol.allow=never",
    "protocol.https.allow=always",
    "protocol.http.allow=always",
    "protocol.ssh.allow=always",
    "protocol.git.allow=always",
    "protocol.file.allow=user",
];

/// It speaks English, and takes no lock that it can do without.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .args(["--no-optional-locks", "--literal-pathspecs", "-C"])
        .arg(folder)
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
    // In a hook these would override the folder.
    command
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    command
}

/// Git leaves the talking to helpers, which outlive it.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        _ = self
            .0
            .map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

async fn run(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String, String> {
    let mut git = tokio::process::Command::from(command(folder));
    git.args(PROTOCOLS.into_iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .env_remove("WARPFLEET_TOKEN");
    // Nobody is there to answer a question.
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force");
    let cannot_run = |error| format!("cannot run git: {error}");
    let child = git
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(cannot_run)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let output = child.wait_with_output().await.map_err(cannot_run)?;
    group.0 = None;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    // What follows an empty line is advice.
    let said = String::from_utf8_lossy(&output.stderr);
    let words = said
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .filter(|&word| word != "fatal:");
    Err(Vec::from_iter(words)
        .join(" ")
        .chars()
        .take(MOST_MESSAGE_CHARS)
        .collect())
}

pub struct Tip {
    pub commit: String,
    /// Empty unless the revision is one.
    pub branch: String,
}

/// `revision` is `HEAD`, a branch, a tag or a whole hash.
pub async fn look_up(url: &str, revision: &str) -> Result<Tip, String> {
    if is_commit(revision) {
        return Ok(Tip {
            commit: revision.to_lowercase(),
            branch: String::new(),
        });
    }
    let arguments = [
        "ls-remote",
        "--symref",
        "--",
        url,
        revision,
        &format!("{revision}^{{}}"),
    ];
    let listed = tokio::time::timeout(LOOKUP_LIMIT, run(Path::new("/"), &arguments)).await;
    let listed =
        listed.unwrap_or_else(|_| Err(format!("no answer came in {} s", LOOKUP_LIMIT.as_secs())));
    let tip = listed.and_then(|listed| {
        let missing = || "it has no such branch or tag; a commit takes its whole hash".into();
        choose(&listed, revision).ok_or_else(missing)
    });
    tip.map_err(|why| format!("cannot fetch {revision} from {url}: {why}"))
}

/// Git lists every name that ends in the pattern. A line with ^{} has the commit of an annotated tag.
fn choose(listed: &str, revision: &str) -> Option<Tip> {
    let lines = || listed.lines().filter_map(|line| line.split_once('\t'));
    let names = ["", "refs/heads/", "refs/tags/"]
        .into_iter()
        .flat_map(|kind| ["^{}", ""].map(|peel| format!("{kind}{revision}{peel}")));
    let (commit, name) = names
        .into_iter()
        .find_map(|wanted| lines().find(|&(commit, name)| name == wanted && is_commit(commit)))?;
    let pointed_at =
        lines().find_map(|(target, own)| target.strip_prefix("ref: ").filter(|_| own == name));
    let branch = pointed_at
        .unwrap_or(name)
        .strip_prefix("refs/heads/")
        .unwrap_or_default();
    Some(Tip {
        commit: commit.into(),
        branch: branch.into(),
    })
}

/// Fills an empty folder with the commit and its submodules, without their history.
pub async fn check_out(url: &str, commit: &str, folder: &Path) -> Result<(), String> {
    let steps: [&[&str]; 5] = [
        &[
            "init",
            "--quiet",
            if commit.len() == 64 {
                "--object-format=sha256"
            } else {
                "--object-format=sha1"
            },
        ],
        &["remote", "add", "--", "origin", url],
        &[
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-auto-gc",
            "--",
            "origin",
            commit,
        ],
        &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
        &[
            "submodule",
            "--quiet",
            "update",
            "--init",
            "--recursive",
            "--depth=1",
        ],
    ];
    for step in steps {
        run(folder, step)
            .await
            .map_err(|why| format!("cannot fetch {commit} from {url}: {why}"))?;
    }
    Ok(())
}

/// Fills an empty folder with the commits of every branch and, if the server can leave them out, none of their files.
pub async fn clone_history(url: &str, folder: &Path) -> Result<(), String> {
    let cloned = run(
        folder,
        &[
            "clone",
            "--quiet",
            "--bare",
            "--filter=tree:0",
            "--",
            url,
            ".",
        ],
    )
    .await;
    cloned
        .map(drop)
        .map_err(|why| format!("cannot fetch {url}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_matched_by_its_whole_name() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|digit| digit.repeat(40));
        let listed = format!(
            "ref: refs/heads/main\tHEAD\n{b}\tHEAD\n{a}\trefs/heads/fork/main\n{b}\trefs/heads/main\n{c}\trefs/tags/v1\n{d}\trefs/tags/v1^{{}}\n"
        );
        let chosen = |revision| {
            choose(&listed, revision).map(|tip| format!("{} {}", &tip.commit[..1], tip.branch))
        };
        let all =
            ["HEAD", "main", "refs/heads/main", "v1"].map(|revision| chosen(revision).unwrap());
        assert_eq!(
            (all, chosen("v2")),
            (["b main", "b main", "b main", "d "].map(String::from), None)
        );
    }
}
