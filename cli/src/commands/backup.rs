//! `backup` and `restore`.

use std::path::Path;

use crate::arguments::Global;
use crate::destination::require_outside_database;
use crate::failure::Failure;
use crate::note;

pub fn back_up(global: &Global, file: &Path) -> Result<(), Failure> {
    let database = global.own_database("backup")?;
    require_outside_database(global, file)?;
    warpfleet_coordinator::back_up(&database, file)?;
    note(format!("Copied {} to {}.", database.display(), file.display()));
    Ok(())
}

pub fn restore(global: &Global, file: &Path) -> Result<(), Failure> {
    let database = global.own_database("restore")?;
    let replaced = warpfleet_coordinator::restore(file, &database)?;
    let kept = replaced.map(|path| format!(" What was there is now {}.", path.display())).unwrap_or_default();
    note(format!("Restored {}.{kept} Tokens that were revoked since the backup are valid again.", database.display()));
    Ok(())
}
