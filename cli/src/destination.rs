//! Files that an option names for output. None may take the place of a database, of credentials or of an input.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::arguments::Global;
use crate::failure::Failure;

/// An earlier output shows its kind within so many bytes.
const OPENING_BYTES: u64 = 256;

/// A kind of output that replaces its own kind, and nothing else.
#[derive(Clone, Copy)]
pub struct Markup {
    name: &'static str,
    /// In lower case.
    opening_tag: &'static str,
}

pub const HTML: Markup = Markup {
    name: "an HTML page",
    opening_tag: "<!doctype html",
};
pub const JUNIT: Markup = Markup {
    name: "a JUnit file",
    opening_tag: "<testsuite",
};

impl Markup {
    /// For a command to call before its work, so that a refusal wastes none.
    pub fn require_replaceable(self, global: &Global, path: &Path) -> Result<(), Failure> {
        require_outside_database(global, path)?;
        if !path
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() > 0)
        {
            return Ok(());
        }
        let mut opening = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(OPENING_BYTES).read_to_end(&mut opening));
        read.map_err(|error| cannot_write(path, &error))?;
        let opening = String::from_utf8_lossy(&opening).to_lowercase();
        if opening.trim_start().starts_with('<') && opening.contains(self.opening_tag) {
            return Ok(());
        }
        Err(Failure::BadInput(format!(
            "{} exists and is not {}, so it stays as it is; name another file, or remove this one",
            path.display(),
            self.name
        )))
    }

    pub fn write(
        self,
        global: &Global,
        path: &Path,
        content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), Failure> {
        self.require_replaceable(global, path)?;
        let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
            content(&mut file)?;
            file.flush()
        });
        written.map_err(|error| cannot_write(path, &error))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::Failed(format!("cannot write {}: {error}", path.display()))
}

/// Refuses the command's database, and the files that any database keeps beside it, whether they exist yet or not.
///
/// It opens none of them: closing a file would release the locks that SQLite holds on it in this process.
pub fn require_outside_database(global: &Global, path: &Path) -> Result<(), Failure> {
    let is_database = global
        .database()
        .is_ok_and(|database| is_same_file(&database, path));
    if is_database || warpfleet_coordinator::is_companion_of_database(path) {
        return Err(Failure::BadInput(format!(
            "{} is a database or belongs to one; name another file",
            path.display()
        )));
    }
    Ok(())
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.metadata(), second.metadata()) {
        (Ok(first), Ok(second)) => first.dev() == second.dev() && first.ino() == second.ino(),
        _ => std::path::absolute(first).ok() == std::path::absolute(second).ok(),
    }
}
