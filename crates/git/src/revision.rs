//! Resolves a branch or a tag of a remote repository to a commit.

use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;
use warpfleet_model::is_commit;

use crate::process::run;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// An annotated tag is an object of its own. Its name with this suffix stands for its commit.
const PEELED_SUFFIX: &str = "^{}";

/// The commit that a revision points to.
pub struct Tip {
    pub commit: String,
    /// The branch that the revision names or points to. It is empty for a tag or a hash.
    pub branch: String,
}

/// Resolves `revision`, which is `HEAD`, a branch, a tag or a whole hash.
pub async fn look_up(url: &str, revision: &str) -> Result<Tip, String> {
    if is_commit(revision) {
        let hash = revision.to_lowercase();
        // A hash needs no answer from the remote, which only the agents may be able to reach.
        let tags = list_refs(&["--tags", "--", url]).await.unwrap_or_default();
        return Ok(Tip {
            commit: peel(&tags, &hash).into(),
            branch: String::new(),
        });
    }

    ask_remote(url, revision)
        .await
        .map_err(|error| format!("cannot fetch {revision} from {url}: {error}"))
}

async fn ask_remote(url: &str, revision: &str) -> Result<Tip, String> {
    let peeled = format!("{revision}{PEELED_SUFFIX}");
    let listing = list_refs(&["--symref", "--", url, revision, &peeled]).await?;
    find_tip(&listing, revision)
        .ok_or_else(|| "it has no such branch or tag; a commit takes its whole hash".into())
}

async fn list_refs(arguments: &[&str]) -> Result<String, String> {
    let arguments = [&["ls-remote"], arguments].concat();
    match timeout(LOOKUP_TIMEOUT, run(Path::new("/"), &arguments)).await {
        Ok(result) => result,
        Err(_) => Err(format!("no answer came in {} s", LOOKUP_TIMEOUT.as_secs())),
    }
}

/// If the hash is that of an annotated tag, returns the tag's commit. Any other hash stays as it is.
fn peel<'a>(listing: &'a str, hash: &'a str) -> &'a str {
    let refs = parse_refs(listing);
    refs.iter()
        .find(|tag| tag.target == hash)
        .and_then(|tag| find_ref(&refs, tag.name))
        .map_or(hash, |peeled| peeled.target)
}

/// One line of the output of `git ls-remote --symref`.
#[derive(Clone, Copy)]
struct Ref<'a> {
    name: &'a str,
    /// A hash, or for a symbolic ref, `ref: ` and the name of another ref.
    target: &'a str,
}

fn parse_refs(listing: &str) -> Vec<Ref<'_>> {
    let mut refs = Vec::new();
    for line in listing.lines() {
        if let Some((target, name)) = line.split_once('\t') {
            refs.push(Ref { name, target });
        }
    }
    refs
}

fn find_tip(listing: &str, revision: &str) -> Option<Tip> {
    let refs = parse_refs(listing);
    let found = find_ref(&refs, revision)?;

    let full_name = follow_symbolic_ref(&refs, found.name);
    let branch = full_name.strip_prefix("refs/heads/").unwrap_or_default();
    Some(Tip {
        commit: found.target.into(),
        branch: branch.into(),
    })
}

/// Git lists every ref whose name ends in the revision, so whole names are compared here.
fn find_ref<'a>(refs: &[Ref<'a>], revision: &str) -> Option<Ref<'a>> {
    for prefix in ["", "refs/heads/", "refs/tags/"] {
        for suffix in [PEELED_SUFFIX, ""] {
            let wanted = format!("{prefix}{revision}{suffix}");
            for &candidate in refs {
                if candidate.name == wanted && is_commit(candidate.target) {
                    return Some(candidate);
                }
            }
        }
    }
    None
}

/// Returns the name that a symbolic ref such as `HEAD` points to. Any other name stays as it is.
fn follow_symbolic_ref<'a>(refs: &[Ref<'a>], name: &'a str) -> &'a str {
    refs.iter()
        .filter(|candidate| candidate.name == name)
        .find_map(|candidate| candidate.target.strip_prefix("ref: "))
        .unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_matched_by_its_whole_name() {
        let fork_commit = "a".repeat(40);
        let main_commit = "b".repeat(40);
        let tag_object = "c".repeat(40);
        let tagged_commit = "d".repeat(40);
        let listing = format!(
            "ref: refs/heads/main\tHEAD\n\
             {main_commit}\tHEAD\n\
             {fork_commit}\trefs/heads/fork/main\n\
             {main_commit}\trefs/heads/main\n\
             {tag_object}\trefs/tags/v1\n\
             {tagged_commit}\trefs/tags/v1^{{}}\n"
        );

        for revision in ["HEAD", "main", "refs/heads/main"] {
            let tip = find_tip(&listing, revision).unwrap();
            assert_eq!(tip.commit, main_commit, "{revision}");
            assert_eq!(tip.branch, "main", "{revision}");
        }

        let tag = find_tip(&listing, "v1").unwrap();
        assert_eq!(tag.commit, tagged_commit);
        assert_eq!(tag.branch, "");

        assert!(find_tip(&listing, "v2").is_none());

        assert_eq!(peel(&listing, &tag_object), tagged_commit);
        assert_eq!(peel(&listing, &tagged_commit), tagged_commit);
        assert_eq!(peel("", &main_commit), main_commit);
    }
}
