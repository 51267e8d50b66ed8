//! `backup` and `restore`, which copy the database file.

use std::path::Path;

use super::destination::require_outside_database;
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;

pub fn back_up(context: &Context, file: &Path) -> Result<(), Failure> {
    let database = context.local_database("backup")?;
    require_outside_database(context, file)?;
    warpfleet_store::backup::back_up(&database, file)?;
    note(format!(
        "Copied {} to {}.",
        database.display(),
        file.display()
    ));
    Ok(())
}

pub fn restore(context: &Context, file: &Path) -> Result<(), Failure> {
    let database = context.local_database("restore")?;
    let restored = warpfleet_store::restore::restore(file, &database)?;

    let mut summary = format!("Restored {}.", database.display());
    if let Some(path) = &restored.replaced {
        summary += &format!(" What was there is now {}.", path.display());
    }
    note(summary);

    if !restored.is_continued {
        note(
            "What happened after the backup is unknown, so new runs, alerts and series get much higher numbers.",
        );
    }
    if !restored.valid_tokens.is_empty() {
        let mut tokens = format!(
            "These tokens are valid: {}.",
            restored.valid_tokens.join(", ")
        );
        if !restored.is_continued {
            tokens += " Revoke any that should not be.";
        }
        note(tokens);
    }
    Ok(())
}
