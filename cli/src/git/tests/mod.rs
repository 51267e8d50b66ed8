//! Real repositories for the tests of a run's revision and lineage.

mod lineage;
mod uncommitted;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use warpfleet_model::{Checkout, Lineage, Submission};
use warpfleet_submitter::Inputs;

use super::ci::{CiBuild, Variables};
use super::lineage::add_lineage_in;
use super::output_of;
use super::revision::revision_in;
use super::uncommitted::first_uncommitted;

const SETTINGS: [&str; 3] = [
    "user.name=Test",
    "user.email=test@example.invalid",
    "protocol.file.allow=always",
];

/// A working tree with the benchmark file `a.toml`.
struct Tree {
    top: PathBuf,
    _folder: TempDir,
}

impl Tree {
    fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            top: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    fn without_commits() -> Self {
        let tree = Self::empty();
        tree.git("init --initial-branch main");
        tree.write("a.toml", "");
        tree
    }

    fn new() -> Self {
        let tree = Self::without_commits();
        tree.commit();
        tree
    }

    fn url(&self) -> String {
        format!("file://{}", self.top.display())
    }

    fn cloned(&self, options: &str) -> Self {
        let clone = Self::empty();
        clone.git(&format!("clone {options} {} .", self.url()));
        clone
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = warpfleet_git::command(&self.top);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command
            .args(arguments.split_whitespace())
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }

    #[track_caller]
    fn git(&self, arguments: &str) -> String {
        output_of(&mut self.command(arguments)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.top.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn commit(&self) -> String {
        self.git("add --all");
        // The message keeps apart two commits that have the same parent and are made in one second.
        self.git(&format!("commit --allow-empty -m {}", uuid::Uuid::new_v4()));
        self.git("rev-parse HEAD")
    }

    fn inputs(&self, files: &[&str]) -> Inputs {
        Inputs {
            files: files.iter().map(|name| self.top.join(name)).collect(),
            ..Inputs::default()
        }
    }

    fn uncommitted(&self, inputs: &Inputs) -> Option<String> {
        let path = first_uncommitted(&self.top, inputs).unwrap()?;
        Some(path.strip_prefix(&self.top).unwrap().display().to_string())
    }

    fn submission(&self, named_branch: Option<&str>, variables: &str) -> Submission {
        let ci = CiBuild::find(&Variables::parse(variables));
        let roots = vec![self.top.join("a.toml").display().to_string()];
        let mut submission = Submission {
            revision: revision_in(&roots, || self.inputs(&["a.toml"]), ci.as_ref()),
            roots,
            track: true,
            ..Submission::default()
        };
        add_lineage_in(&mut submission, named_branch, ci.as_ref());
        submission
    }

    fn lineage(&self) -> Lineage {
        self.submission(None, "").lineage
    }

    fn checkout(&self) -> Checkout {
        self.lineage().checkout.unwrap()
    }
}
