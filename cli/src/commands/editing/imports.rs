//! `imports`: lists and undoes imports.

use warpfleet_model::{Edit, StoredImport};

use super::carry_out;
use crate::arguments::ImportAction;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Listing};

pub async fn imports(
    context: &Context,
    action: Option<ImportAction>,
    limit: usize,
) -> Result<(), Failure> {
    match action {
        None => list(context, limit).await,
        Some(ImportAction::Undo { import, trial }) => {
            carry_out(context, Edit::UndoImport(import), &trial).await
        }
    }
}

async fn list(context: &Context, limit: usize) -> Result<(), Failure> {
    let imports = context.client().await?.imports(limit).await?;
    let listing = Listing::<StoredImport> {
        name: "imports",
        columns: vec![
            Column::new("id", |import| Field::number(import.id)),
            Column::named("imported", "imported_at", |import| {
                Field::TimeOfDay(import.imported_at)
            }),
            Column::new("author", |import| {
                Field::optional(import.author.as_ref(), Field::text)
            }),
            Column::new("file", |import| {
                Field::optional(import.file.as_ref(), Field::text)
            }),
            Column::new("projects", |import| Field::list(&import.projects)),
            Column::new("points", |import| Field::number(import.points)),
            Column::new("series", |import| Field::number(import.series)),
            Column::named("undone", "undone_at", |import| {
                Field::optional(import.undone_at, Field::TimeOfDay)
            }),
            Column::named("undone by", "undone_by", |import| {
                Field::optional(import.undone_by.as_ref(), Field::text)
            }),
        ],
        if_empty: "No imports are on record. `warpfleet series delete --imported` takes out points that an earlier release imported.",
    };
    Ok(listing.print(&imports, context.format)?)
}
