//! Makes a complete and checked copy of a database that may be in use.

use std::path::Path;

use super::host::InUse;
use super::id_sequences;
use super::open::{connect, is_current};
use super::partial_copy::{PartialCopy, checkpoint_and_close};
use super::revocations::Revocations;
use crate::error::{cannot_open, cannot_write};
use crate::{Result, StoreError, blobs, migrations};

/// This never replaces a file, and it blocks.
pub fn back_up(database: &Path, destination: &Path) -> Result<()> {
    if destination.exists() {
        return Err(cannot_write(destination, "it exists already"));
    }
    database
        .metadata()
        .map_err(|error| cannot_open(database, error))?;
    let in_use = InUse::new(database)?;
    in_use.share()?;

    let copy = PartialCopy::of(database, destination)?;
    let connection = connect(&copy.path())?;
    Revocations::of(database).record(&connection)?;

    // The first release's uploads are not in chunks, and so cannot be checked.
    let has_chunks = is_current(&connection, destination, &migrations::steps())?;
    if has_chunks && !blobs::damaged_chunks(&connection)?.is_empty() {
        let damage = StoreError::from(blobs::changed_on_disk());
        return Err(cannot_write(destination, damage));
    }

    id_sequences::mark_as_backup(&connection)?;
    checkpoint_and_close(connection)?;
    copy.put_in_place()
}
