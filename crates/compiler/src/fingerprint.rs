//! Tells one state of installed files from another by their metadata, which costs less than reading them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;
use warpfleet_model::BlobId;

/// Hashes the name, size and ctime of each file at or below the paths, down to `max_depth` folders.
///
/// Installers set a file's mtime as they please, but not its ctime.
pub(crate) fn fingerprint(paths: &[impl AsRef<Path>], max_depth: usize) -> BlobId {
    let mut listing = String::new();
    for path in paths {
        let entries = WalkDir::new(path)
            .follow_links(true)
            .max_depth(max_depth)
            .sort_by_file_name();
        for entry in entries.into_iter().flatten() {
            if let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                let ctime = [metadata.ctime(), metadata.ctime_nsec()];
                listing += &format!("{:?} {} {ctime:?}\n", entry.path(), metadata.len());
            }
        }
    }
    BlobId::of(listing.as_bytes())
}
