//! A program's source folder as one archive. That of a commit is the same whenever and wherever it is made.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use warpfleet_proto::TOKEN_PREFIX;

use crate::checkout::Checkout;
use crate::gzip;

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;
/// Object files, programs and static libraries.
const COMPILED: [&[u8]; 2] = [b"\x7fELF", b"!<arch>\n"];
/// Any date that zip files can hold would do.
const FIRST_DATE_S: u64 = 1_000_000_000;
const MOST_NAMED: usize = 3;

pub struct Packed {
    pub archive: Vec<u8>,
    /// With the folder's real path before them.
    pub files: Vec<PathBuf>,
    /// What was left out that its user may have meant to send.
    pub notes: Vec<String>,
}

/// `export` is a folder that holds a commit's files and no others.
pub fn pack(path: &str, export: Option<&Path>) -> Result<Packed, String> {
    let folder = Path::new(path)
        .canonicalize()
        .map_err(|error| format!("cannot open the folder {path}: {error}"))?;
    if !folder.is_dir() {
        return Err(format!(
            "a program's `source` is a folder or a git URL, and {path} is a file"
        ));
    }
    pack_folder(&folder, export).map_err(|error| format!("cannot send the folder {path}: {error}"))
}

fn pack_folder(folder: &Path, export: Option<&Path>) -> io::Result<Packed> {
    let is_exported = export.is_some_and(|export| folder.starts_with(export));
    let mut checkout = Checkout::default();
    if !is_exported && is_in_checkout(folder) {
        checkout.add(folder)?;
    }
    let is_from_git = is_exported || !checkout.tracked.is_empty();
    let mut files = match checkout.tracked.is_empty() {
        true => within_limits(walk(folder, !is_exported))?,
        false => within_limits(checkout.tracked.into_iter().map(Ok))?,
    };
    // Make goes by dates, and must not take an old product for a new one. What is committed has none to go by.
    let is_committed = |path: &PathBuf| is_from_git && !checkout.changed.contains(path);
    files.sort_by_cached_key(|(path, metadata)| {
        (
            metadata.modified().ok().filter(|_| !is_committed(path)),
            path.clone(),
        )
    });

    let token = regex::bytes::Regex::new(&format!("{TOKEN_PREFIX}[0-9a-f]{{64}}"))
        .map_err(io::Error::other)?;
    let private_key = regex::bytes::Regex::new("(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----")
        .map_err(io::Error::other)?;
    let mut archive = tar::Builder::new(Vec::new());
    let (mut sent, mut secrets) = (Vec::new(), Vec::new());
    for (rank, (path, metadata)) in (0..).zip(files) {
        let (name, mut header) = (
            path.strip_prefix(folder).map_err(io::Error::other)?,
            tar::Header::new_gnu(),
        );
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", name.display()));
        header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
        if metadata.is_symlink() {
            archive.append_link(&mut header, name, path.read_link().map_err(named)?)?;
        } else {
            let bytes = std::fs::read(&path).map_err(named)?;
            // A key that git tracks was put there on purpose, as for a test.
            if token.is_match(&bytes) || (!is_from_git && private_key.is_match(&bytes)) {
                secrets.push(path);
                continue;
            }
            let may_be_stale = is_from_git && COMPILED.iter().any(|magic| bytes.starts_with(magic));
            let place = if is_committed(&path) { 1 } else { 2 + rank };
            header.set_mtime(FIRST_DATE_S + if may_be_stale { 0 } else { place });
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, name, &bytes[..])?;
        }
        sent.push(path);
    }
    let notes = [
        (checkout.untracked, "what git does not track"),
        (checkout.absent, "submodules that are not checked out"),
        (secrets, "what holds a token or a private key"),
    ];
    let notes = notes
        .iter()
        .filter_map(|(paths, what)| left_out(folder, paths, what))
        .collect();
    Ok(Packed {
        archive: gzip::compress(&archive.into_inner()?)?,
        files: sent,
        notes,
    })
}

fn is_in_checkout(folder: &Path) -> bool {
    folder
        .ancestors()
        .any(|folder| folder.join(".git").exists())
}

fn walk(folder: &Path, heeds_gitignore: bool) -> impl Iterator<Item = io::Result<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    // In a checkout, those above its top do not count.
    walk.standard_filters(false)
        .git_ignore(heeds_gitignore)
        .parents(heeds_gitignore)
        .require_git(is_in_checkout(folder));
    let entries = walk
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    entries.map(|entry| {
        entry
            .map(ignore::DirEntry::into_path)
            .map_err(io::Error::other)
    })
}

/// The files and links among them.
fn within_limits(
    paths: impl Iterator<Item = io::Result<PathBuf>>,
) -> io::Result<Vec<(PathBuf, std::fs::Metadata)>> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    for path in paths {
        let path = path?;
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_file() || metadata.is_symlink() => {
                bytes += metadata.len();
                files.push((path, metadata));
            }
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(error);
            }
            _ => {}
        }
        if bytes > MAX_BYTES || files.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "it has over {} MiB or {MAX_FILES} files; name what is not source in a .gitignore, or give a git URL",
                MAX_BYTES >> 20
            )));
        }
    }
    Ok(files)
}

fn left_out(folder: &Path, paths: &[PathBuf], what: &str) -> Option<String> {
    let names = paths
        .iter()
        .take(MOST_NAMED)
        .flat_map(|path| path.strip_prefix(folder));
    let names = Vec::from_iter(names.map(|name| name.to_string_lossy())).join(", ");
    let more = if paths.len() > MOST_NAMED {
        format!(" and {} more", paths.len() - MOST_NAMED)
    } else {
        String::new()
    };
    (!paths.is_empty()).then(|| {
        format!(
            "The source {} is sent without {what}: {names}{more}.",
            folder.display()
        )
    })
}
