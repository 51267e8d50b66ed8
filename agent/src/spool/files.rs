//! The spool's files. Each holds one `ReportRequest`, and is named by the checksum of its bytes.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use prost::Message;
use tempfile::NamedTempFile;
use warpfleet_model::BlobId;
use warpfleet_proto::v1;

const EXTENSION: &str = "results";
/// A file's name starts like this until the file is complete.
const UNFINISHED_PREFIX: &str = "unfinished-";
/// The folder beside the spool for files that cannot be delivered.
const DAMAGED_FOLDER: &str = "damaged";
/// After a failure to write, work starts again only once this much can be written.
const MIN_FREE_BYTES: usize = 1 << 20;

/// Outcomes that are delivered together.
pub struct Batch {
    pub outcomes: Vec<v1::LeaseOutcome>,
    /// It is `None` if the batch could not be written.
    pub file: Option<PathBuf>,
}

/// Reads what an earlier process did not deliver, and removes the files that it did not finish.
pub fn recover(folder: &Path) -> Vec<Batch> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    let mut finished_files = Vec::new();
    for entry in entries.flatten() {
        let path = entry.path();
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(UNFINISHED_PREFIX)
        {
            _ = fs::remove_file(path);
        } else if path
            .extension()
            .is_some_and(|extension| extension == EXTENSION)
        {
            finished_files.push(path);
        }
    }

    let mut batches = Vec::new();
    for file in finished_files {
        match read(&file) {
            Ok(report) => batches.push(Batch {
                outcomes: report.outcomes,
                file: Some(file),
            }),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                move_aside(&file, &error.to_string())
            }
            Err(error) => {
                tracing::error!(file = %file.display(), %error, "cannot read spooled results");
            }
        }
    }
    batches
}

fn read(file: &Path) -> io::Result<v1::ReportRequest> {
    let bytes = fs::read(file)?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    // A file that is named by a UUID comes from an older release, which wrote no checksum.
    let is_first_format = name.parse::<uuid::Uuid>().is_ok();
    if !is_first_format && name != BlobId::of(&bytes).to_string() {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            "its bytes do not match its checksum",
        ));
    }
    Ok(v1::ReportRequest::decode(bytes.as_slice())?)
}

/// Takes a file out of the spool. Its leases then run out, so the coordinator has its cells measured again.
pub fn move_aside(file: &Path, cause: &str) {
    let spool = file.with_file_name("");
    let folder = spool.with_file_name(DAMAGED_FOLDER);
    let destination = folder.join(file.file_name().unwrap_or_default());
    let moved = fs::create_dir_all(&folder).and_then(|()| fs::rename(file, &destination));
    match moved {
        Ok(()) => {
            tracing::error!(file = %destination.display(), cause, "moved damaged results aside; their cells run again");
        }
        Err(error) => {
            tracing::error!(file = %file.display(), cause, %error, "cannot move damaged results aside");
        }
    }
}

pub fn write(folder: &Path, report: &v1::ReportRequest) -> io::Result<PathBuf> {
    let bytes = report.encode_to_vec();
    let path = folder.join(format!("{}.{EXTENSION}", BlobId::of(&bytes)));
    write_unfinished(folder, &bytes)?.persist(&path)?;
    Ok(path)
}

pub fn has_room(folder: &Path) -> bool {
    write_unfinished(folder, &vec![1; MIN_FREE_BYTES]).is_ok()
}

fn write_unfinished(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix_in(UNFINISHED_PREFIX, folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use warpfleet_model::Measurement;

    use super::*;

    fn report() -> v1::ReportRequest {
        let measurement = Measurement {
            time_ns: 1234.5,
            ..Measurement::default()
        };
        let outcome = v1::LeaseOutcome {
            lease_id: vec![7; 16],
            launch_hash: Vec::new(),
            outcome: Some(Ok(measurement).into()),
        };
        v1::ReportRequest {
            agent_id: String::new(),
            outcomes: vec![outcome],
        }
    }

    fn damaged_copies(intact: &[u8]) -> Vec<Vec<u8>> {
        let mut copies = Vec::new();
        for bit in 0..intact.len() * 8 {
            let mut flipped = intact.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            copies.push(flipped);
        }
        for length in 0..intact.len() {
            copies.push(intact[..length].to_vec());
        }
        copies
    }

    #[test]
    fn a_file_with_any_bit_flipped_or_cut_short_is_moved_aside() {
        let state = tempfile::tempdir().unwrap();
        let spool = state.path().join("spool");
        fs::create_dir(&spool).unwrap();
        let file = write(&spool, &report()).unwrap();
        assert_eq!(recover(&spool)[0].outcomes, report().outcomes);

        let moved_file = state
            .path()
            .join(DAMAGED_FOLDER)
            .join(file.file_name().unwrap());
        for bytes in damaged_copies(&fs::read(&file).unwrap()) {
            fs::write(&file, &bytes).unwrap();
            assert!(recover(&spool).is_empty());
            assert!(!file.exists());
            assert_eq!(fs::read(&moved_file).unwrap(), bytes);
        }
    }
}
