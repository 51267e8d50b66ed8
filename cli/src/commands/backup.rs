//! `backup` and `restore`.

use std::path::Path;

use warpfleet_coordinator::Restored;

use crate::arguments::Global;
use crate::destination::require_outside_database;
use crate::failure::Failure;
use crate::note;

pub fn back_up(global: &Global, file: &Path) -> Result<(), Failure> {
    let database = global.own_database("backup")?;
    require_outside_database(global, file)?;
    warpfleet_coordinator::back_up(&database, file)?;
    note(format!(
        "Copied {} to {}.",
        database.display(),
        file.display()
    ));
    Ok(())
}

pub fn restore(global: &Global, file: &Path) -> Result<(), Failure> {
    let database = global.own_database("restore")?;
    let Restored {
        replaced,
        is_continued,
        valid_tokens,
    } = warpfleet_coordinator::restore(file, &database)?;
    let kept = replaced
        .map(|path| format!(" What was there is now {}.", path.display()))
        .unwrap_or_default();
    note(format!("Restored {}.{kept}", database.display()));
    if !is_continued {
        note(
            "What happened after the backup is unknown, so new runs, alerts and series get much higher numbers.",
        );
    }
    if !valid_tokens.is_empty() {
        let doubt = if is_continued {
            ""
        } else {
            " Revoke any that should not be."
        };
        note(format!(
            "These tokens are valid: {}.{doubt}",
            valid_tokens.join(", ")
        ));
    }
    Ok(())
}
