//! What a build has looked at outside its source, and whether all of that is still as it was.
//!
//! A path that led to nothing counts too, since a file that appears there may hide one that is later on a
//! search path.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpfleet_model::BlobId;

use super::shared_files::SharedFiles;

const MAX_INPUTS: usize = 200_000;
/// A larger file is known by its size and its mtime.
const MAX_HASHED_BYTES: u64 = 128 << 20;
const DIGEST_DIGITS: usize = 12;
/// Python writes compiled modules into folders of this name at any time. It looks at their sources too.
const PYTHON_CACHE: &str = "__pycache__";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// The build has opened the path, run it or asked about it.
    Lookup,
    /// The build has read the names in the folder.
    List,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Question {
    path: PathBuf,
    access: Access,
}

/// What the build found at a path.
#[derive(Serialize, Deserialize)]
struct Answer {
    /// While this is unchanged, `found` need not be read again.
    stamp: Option<Stamp>,
    found: Option<Found>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    bytes: u64,
    /// Installers set a file's mtime as they please, but not its ctime.
    ctime_ns: i128,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Found {
    real_path: PathBuf,
    mode: u32,
    /// It stands for a file's bytes or a listed folder's names. It is empty for anything else.
    contents: String,
}

/// Collects the inputs while a build runs.
#[derive(Default)]
pub struct InputLog {
    answers: BTreeMap<Question, Answer>,
}

/// The input cannot be kept, because there are too many or its path is not UTF-8.
pub struct NotRecorded;

#[derive(Default, Serialize, Deserialize)]
pub struct Inputs {
    answers: Vec<(Question, Answer)>,
}

impl InputLog {
    /// Call this before the build reads the path, so that no later change goes unnoticed.
    pub fn add(
        &mut self,
        path: PathBuf,
        access: Access,
        files: &SharedFiles,
    ) -> Result<(), NotRecorded> {
        let question = Question { path, access };
        if self.answers.contains_key(&question)
            || question.path.iter().any(|part| part == PYTHON_CACHE)
        {
            return Ok(());
        }
        if self.answers.len() >= MAX_INPUTS {
            return Err(NotRecorded);
        }

        let answer = Answer {
            stamp: question.stamp(),
            found: question.find(files),
        };
        question.path.to_str().ok_or(NotRecorded)?;
        if let Some(found) = &answer.found {
            found.real_path.to_str().ok_or(NotRecorded)?;
        }
        self.answers.insert(question, answer);
        Ok(())
    }

    pub fn finish(self) -> Inputs {
        Inputs {
            answers: self.answers.into_iter().collect(),
        }
    }
}

impl Inputs {
    pub fn first_changed(&self, files: &SharedFiles) -> Option<&Path> {
        for (question, answer) in &self.answers {
            if question.stamp() != answer.stamp && question.find(files) != answer.found {
                return Some(&question.path);
            }
        }
        None
    }

    /// A short hash of the files' contents, which is the same on machines with the same software.
    ///
    /// It leaves out /etc, where `ld.so.cache` changes with every library that is installed.
    pub fn digest(&self) -> String {
        let mut contents = BTreeSet::new();
        for (_, answer) in &self.answers {
            if let Some(found) = &answer.found
                && found.mode & libc::S_IFMT == libc::S_IFREG
                && !found.real_path.starts_with("/etc")
            {
                contents.insert(found.contents.as_str());
            }
        }
        let mut digest = BlobId::of(Vec::from_iter(contents).join("\n").as_bytes()).to_string();
        digest.truncate(DIGEST_DIGITS);
        digest
    }
}

impl Question {
    fn stamp(&self) -> Option<Stamp> {
        let metadata = self.path.metadata().ok()?;
        Some(Stamp {
            inode: metadata.ino(),
            bytes: metadata.len(),
            ctime_ns: i128::from(metadata.ctime()) * 1_000_000_000
                + i128::from(metadata.ctime_nsec()),
        })
    }

    fn find(&self, files: &SharedFiles) -> Option<Found> {
        let real_path = files.resolve(&self.path)?;
        let metadata = real_path.metadata().ok()?;
        let contents = match self.access {
            Access::List => hash_of_names(&real_path),
            Access::Lookup => contents_of(&real_path, &metadata),
        };
        Some(Found {
            real_path,
            mode: metadata.mode(),
            contents: contents.unwrap_or_default(),
        })
    }
}

fn contents_of(path: &Path, metadata: &Metadata) -> io::Result<String> {
    if !metadata.is_file() {
        return Ok(String::new());
    }
    if metadata.len() > MAX_HASHED_BYTES {
        return Ok(format!("{} {:?}", metadata.len(), metadata.modified()?));
    }
    Ok(BlobId::of(&fs::read(path)?).to_string())
}

fn hash_of_names(folder: &Path) -> io::Result<String> {
    let mut names = BTreeSet::<OsString>::new();
    for entry in folder.read_dir()? {
        names.insert(entry?.file_name());
    }
    names.retain(|name| name != PYTHON_CACHE);
    Ok(BlobId::of(format!("{names:?}").as_bytes()).to_string())
}
