//! Packs a program's source folder into a gzipped tar file.
//!
//! The archive keeps the order of the files' ages, which `make` goes by, but not their dates. So it has
//! the same bytes for as long as the files and that order stay the same.

mod checkout;
mod gzip;
mod selection;

use std::path::{Path, PathBuf};
use std::{fs, io};

use regex::bytes::Regex;
use warpfleet_model::TOKEN_PREFIX;

use self::selection::SourceFile;

/// The earliest mtime in an archive. Any date that zip files can hold would do.
const OLDEST_MTIME_S: u64 = 1_000_000_000;
/// A note names no more paths than this.
const MAX_NAMED_PATHS: usize = 3;

pub struct Archive {
    pub bytes: Vec<u8>,
    /// The files in the archive, each with the folder's canonical path before it.
    pub files: Vec<PathBuf>,
    /// Sentences on what was left out although the user may have meant to send it.
    pub notes: Vec<String>,
}

/// If `export_folder` is given, it holds one commit's files and no others, so git is not asked about it.
pub fn pack(path: &str, export_folder: Option<&Path>) -> Result<Archive, String> {
    let folder = Path::new(path)
        .canonicalize()
        .map_err(|error| format!("cannot open the folder {path}: {error}"))?;
    if !folder.is_dir() {
        return Err(format!(
            "a program's `source` is a folder or a git URL, and {path} is a file"
        ));
    }
    pack_folder(&folder, export_folder)
        .map_err(|error| format!("cannot send the folder {path}: {error}"))
}

fn pack_folder(folder: &Path, export_folder: Option<&Path>) -> io::Result<Archive> {
    let selection = selection::select(folder, export_folder)?;
    let mut packer = Packer::new(folder, selection.is_from_git)?;
    let groups_of_one_age = selection
        .files
        .chunk_by(|older, newer| older.written_at == newer.written_at);
    for (mtime_s, files) in (OLDEST_MTIME_S + 1..).zip(groups_of_one_age) {
        for file in files {
            packer.add(file, mtime_s)?;
        }
    }

    let notes = [
        describe_left_out(folder, &selection.untracked, "what git does not track"),
        describe_left_out(
            folder,
            &selection.missing_submodules,
            "submodules that are not checked out",
        ),
        describe_left_out(
            folder,
            &packer.files_with_secrets,
            "what holds a token or a private key",
        ),
    ];
    Ok(Archive {
        bytes: gzip::compress(&packer.tar.into_inner()?)?,
        files: packer.packed_files,
        notes: notes.into_iter().flatten().collect(),
    })
}

struct Packer<'a> {
    folder: &'a Path,
    is_from_git: bool,
    token_pattern: Regex,
    private_key_pattern: Regex,
    tar: tar::Builder<Vec<u8>>,
    packed_files: Vec<PathBuf>,
    files_with_secrets: Vec<PathBuf>,
}

impl<'a> Packer<'a> {
    fn new(folder: &'a Path, is_from_git: bool) -> io::Result<Self> {
        let token_pattern = Regex::new(&format!("{TOKEN_PREFIX}[0-9a-f]{{64}}"));
        let private_key_pattern = Regex::new("(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----");
        Ok(Self {
            folder,
            is_from_git,
            token_pattern: token_pattern.map_err(io::Error::other)?,
            private_key_pattern: private_key_pattern.map_err(io::Error::other)?,
            tar: tar::Builder::new(Vec::new()),
            packed_files: Vec::new(),
            files_with_secrets: Vec::new(),
        })
    }

    /// Adds the file unless it holds a secret.
    fn add(&mut self, file: &SourceFile, mtime_s: u64) -> io::Result<()> {
        let name = file
            .path
            .strip_prefix(self.folder)
            .map_err(io::Error::other)?;
        let mut header = tar::Header::new_gnu();
        header.set_metadata_in_mode(&file.metadata, tar::HeaderMode::Deterministic);

        if file.metadata.is_symlink() {
            let target = file
                .path
                .read_link()
                .map_err(|error| error_in(name, error))?;
            self.tar.append_link(&mut header, name, target)?;
        } else {
            let bytes = fs::read(&file.path).map_err(|error| error_in(name, error))?;
            if self.holds_secret(&bytes) {
                self.files_with_secrets.push(file.path.clone());
                return Ok(());
            }
            let is_tracked_binary = self.is_from_git && warpfleet_git::is_binary(&bytes);
            header.set_mtime(if is_tracked_binary {
                OLDEST_MTIME_S
            } else {
                mtime_s
            });
            header.set_size(bytes.len() as u64);
            self.tar.append_data(&mut header, name, bytes.as_slice())?;
        }
        self.packed_files.push(file.path.clone());
        Ok(())
    }

    fn holds_secret(&self, bytes: &[u8]) -> bool {
        // A private key that git tracks was put there on purpose, as for a test.
        self.token_pattern.is_match(bytes)
            || (!self.is_from_git && self.private_key_pattern.is_match(bytes))
    }
}

fn error_in(name: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", name.display()))
}

fn describe_left_out(folder: &Path, paths: &[PathBuf], what: &str) -> Option<String> {
    if paths.is_empty() {
        return None;
    }
    let names: Vec<_> = paths
        .iter()
        .take(MAX_NAMED_PATHS)
        .filter_map(|path| path.strip_prefix(folder).ok())
        .map(Path::to_string_lossy)
        .collect();
    let mut listed = names.join(", ");
    if paths.len() > MAX_NAMED_PATHS {
        listed += &format!(" and {} more", paths.len() - MAX_NAMED_PATHS);
    }
    Some(format!(
        "The source {} is sent without {what}: {listed}.",
        folder.display()
    ))
}
