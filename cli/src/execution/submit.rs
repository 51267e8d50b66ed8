//! Hands a prepared matrix to a coordinator.

use uuid::Uuid;
use warpfleet_model::{Run, Submission};
use warpfleet_submitter::Prepared;

use crate::arguments::Tags;
use crate::client::Client;
use crate::console::note;
use crate::failure::Failure;
use crate::git;

/// Starts a run, unless `key` is that of an earlier submission, whose run is then returned.
pub async fn start_run(
    client: &Client,
    prepared: Prepared,
    tags: &Tags,
    key: Option<String>,
) -> Result<Run, Failure> {
    let submission = upload(client, prepared, tags).await?;

    let is_users_key = key.is_some();
    let key = key.unwrap_or_else(|| Uuid::new_v4().to_string());
    let submitted = client.submit(submission, key).await?;
    if submitted.is_repeated && is_users_key {
        note(format!(
            "Run {} has this key already, so no other was started.",
            submitted.run.id
        ));
    }
    Ok(submitted.run)
}

/// Sends the matrix's blobs, and returns the submission that refers to them.
pub async fn upload(
    client: &Client,
    mut prepared: Prepared,
    tags: &Tags,
) -> Result<Submission, Failure> {
    tokio::task::block_in_place(|| prepared.add_sources_and_listings());
    client.upload(&prepared.blobs).await?;
    if tags.track {
        name_uncommitted_input(&prepared);
    }

    let mut submission = Submission {
        labels: tags.labels.iter().cloned().collect(),
        track: tags.track,
        priority: tags.terms.priority.map(Into::into),
        deadline: tags.terms.deadline,
        ..prepared.submission
    };
    git::add_lineage(&mut submission, tags.branch.name.as_deref());
    Ok(submission)
}

/// The coordinator can say that a run is dirty, but only this machine knows why.
fn name_uncommitted_input(prepared: &Prepared) {
    let Submission {
        revision, roots, ..
    } = &prepared.submission;
    if revision.as_ref().is_some_and(|revision| revision.dirty)
        && let Some(path) = git::uncommitted_input(roots, &prepared.inputs())
    {
        note(format!("{} has uncommitted changes.", path.display()));
    }
}
