//! Looks up the commits of programs whose source is a git repository.

use std::path::Path;

use tokio::runtime::Handle;
use warpfleet_matrix::{Error, ProgramOrigin};
use warpfleet_model::{Origin, Repository};
use warpfleet_submitter::Draft;

/// Adds each repository that the draft's programs name and that has no commit yet. This blocks the thread.
pub fn look_up_sources(draft: &mut Draft) -> Result<(), Error> {
    let origins: Vec<ProgramOrigin> = draft.plan.origins().flatten().cloned().collect();
    for ProgramOrigin { origin, at } in origins {
        if draft
            .repositories()
            .iter()
            .any(|known| known.origin() == origin)
        {
            continue;
        }
        let Origin::Repository { location, revision } = origin else {
            continue;
        };

        let url = match Path::new(&location).canonicalize() {
            Ok(path) => path.to_string_lossy().into(),
            Err(_) => location.clone(),
        };
        let tip = Handle::current()
            .block_on(warpfleet_git::look_up(&url, &revision))
            .map_err(|problem| at.error(problem))?;
        draft.repositories().push(Repository {
            location,
            revision,
            url,
            commit: tip.commit,
            branch: tip.branch,
            problem: None,
        });
    }
    Ok(())
}
