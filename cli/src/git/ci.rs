//! Reads what a CI service says about the build that this process is part of.
//!
//! The variables' names and meanings are those in each service's list of predefined variables.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

/// An abbreviated hash has at least this many digits.
const SHORTEST_HASH: usize = 7;

/// The environment variables that have a value.
#[derive(Default)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        let mut variables = HashMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                variables.insert(name, value);
            }
        }
        Self(variables)
    }

    #[cfg(test)]
    pub fn parse(assignments: &str) -> Self {
        let pairs = assignments
            .split_whitespace()
            .filter_map(|assignment| assignment.split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    /// Some services write `false` or nothing where a variable does not apply.
    fn get(&self, name: &str) -> Option<String> {
        let value = self.0.get(name)?;
        (!value.is_empty() && value != "false").then(|| value.clone())
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

#[derive(Default)]
pub struct CiBuild {
    /// The commit that the service has checked out. The job may have checked out another since.
    commit: Option<String>,
    subject: Option<Subject>,
    /// The number of the pull request or merge request that started the build.
    pull_request: Option<String>,
    pub default_branch: Option<String>,
}

/// What the build's commit stands for.
enum Subject {
    Branch(String),
    Tag,
}

impl CiBuild {
    /// Returns `None` outside CI. Of a service that is not known here, it knows only that this is CI.
    pub fn find(variables: &Variables) -> Option<Self> {
        if variables.has("GITHUB_ACTIONS") {
            Some(github(variables))
        } else if variables.has("GITLAB_CI") {
            Some(gitlab(variables))
        } else if variables.has("BUILDKITE") {
            Some(buildkite(variables))
        } else if variables.has("CIRCLECI") {
            Some(circle(variables))
        } else if variables.has("TF_BUILD") {
            Some(azure(variables))
        } else if variables.has("BITBUCKET_BUILD_NUMBER") {
            Some(bitbucket(variables))
        } else if variables.has("JENKINS_URL") || variables.has("JENKINS_HOME") {
            Some(jenkins(variables))
        } else {
            variables.has("CI").then(Self::default)
        }
    }

    pub fn is_of_commit(&self, head: &str) -> bool {
        // Buildkite has `HEAD` for a build of whatever its branch's tip is.
        self.commit.as_ref().is_some_and(|commit| {
            commit == "HEAD"
                || (commit.len() >= SHORTEST_HASH && head.starts_with(&commit.to_lowercase()))
        })
    }

    /// The branch of a checkout at `head`, if the service knows it. It is empty for a tag.
    pub fn branch_at(&self, head: &str) -> Option<String> {
        if self.is_of_commit(head) {
            self.branch()
        } else {
            // Such jobs often merge the request into its target, or check out a fork's branch by its name.
            self.pull_request_name()
        }
    }

    /// The branch of the commit that the service has checked out.
    pub fn branch(&self) -> Option<String> {
        match &self.subject {
            Some(Subject::Branch(name)) => Some(name.clone()),
            Some(Subject::Tag) => Some(String::new()),
            None => self.pull_request_name(),
        }
    }

    fn pull_request_name(&self) -> Option<String> {
        let number = self.pull_request.as_ref()?;
        Some(format!("pull/{number}"))
    }

    /// Drops the branch of a pull request's build. It may be a fork's branch, or the request's target.
    fn without_branch_of_request(mut self) -> Self {
        if self.pull_request.is_some() {
            self.subject = None;
        }
        self
    }
}

fn subject_of_ref(name: &str) -> Option<Subject> {
    if name.starts_with("refs/tags/") {
        return Some(Subject::Tag);
    }
    let branch = name.strip_prefix("refs/heads/")?;
    Some(Subject::Branch(branch.into()))
}

/// Reads `12` from `refs/pull/12/merge`.
fn pull_request_of_ref(name: &str) -> Option<String> {
    let number = name.strip_prefix("refs/pull/")?.split('/').next()?;
    Some(number.into())
}

/// The tag comes first, since some services give a tag's name as the branch too.
fn tag_or_branch(variables: &Variables, tag: &str, branch: &str) -> Option<Subject> {
    if variables.has(tag) {
        return Some(Subject::Tag);
    }
    variables.get(branch).map(Subject::Branch)
}

/// `GITHUB_SHA` is always a commit of `GITHUB_REF`, so a branch there holds even if a pull request
/// started the build. A merge queue has branches of its own, under `gh-readonly-queue/`.
fn github(variables: &Variables) -> CiBuild {
    let event = github_event(variables).unwrap_or_default();
    let full_name = variables.get("GITHUB_REF").unwrap_or_default();
    CiBuild {
        commit: variables.get("GITHUB_SHA"),
        subject: subject_of_ref(&full_name),
        pull_request: pull_request_of_ref(&full_name).or_else(|| pull_request_of_event(&event)),
        default_branch: event["repository"]["default_branch"]
            .as_str()
            .map(Into::into),
    }
}

fn github_event(variables: &Variables) -> Option<Value> {
    let bytes = fs::read(variables.get("GITHUB_EVENT_PATH")?).ok()?;
    serde_json::from_slice(&bytes).ok()
}

/// Finds the pull request behind `pull_request_target`, a comment, or a workflow that follows another.
fn pull_request_of_event(event: &Value) -> Option<String> {
    let earlier_workflow = &event["workflow_run"];
    let number = if event["pull_request"].is_object() {
        &event["pull_request"]["number"]
    } else if event["issue"]["pull_request"].is_object() {
        &event["issue"]["number"]
    } else if earlier_workflow["event"] == "pull_request" {
        // This list is empty if the request comes from a fork.
        &earlier_workflow["pull_requests"][0]["number"]
    } else {
        return None;
    };
    Some(
        number
            .as_u64()
            .map_or("unknown".into(), |number| number.to_string()),
    )
}

fn gitlab(variables: &Variables) -> CiBuild {
    CiBuild {
        commit: variables.get("CI_COMMIT_SHA"),
        subject: tag_or_branch(variables, "CI_COMMIT_TAG", "CI_COMMIT_BRANCH"),
        pull_request: variables
            .get("CI_MERGE_REQUEST_IID")
            .or(variables.get("CI_EXTERNAL_PULL_REQUEST_IID")),
        default_branch: variables.get("CI_DEFAULT_BRANCH"),
    }
    .without_branch_of_request()
}

fn buildkite(variables: &Variables) -> CiBuild {
    CiBuild {
        commit: variables.get("BUILDKITE_COMMIT"),
        subject: tag_or_branch(variables, "BUILDKITE_TAG", "BUILDKITE_BRANCH"),
        pull_request: variables.get("BUILDKITE_PULL_REQUEST"),
        default_branch: variables.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
    }
    .without_branch_of_request()
}

/// Only a request from a fork has `CIRCLE_PR_NUMBER`. Any other is built as the branch that it is.
fn circle(variables: &Variables) -> CiBuild {
    CiBuild {
        commit: variables.get("CIRCLE_SHA1"),
        subject: tag_or_branch(variables, "CIRCLE_TAG", "CIRCLE_BRANCH"),
        pull_request: variables.get("CIRCLE_PR_NUMBER"),
        default_branch: None,
    }
    .without_branch_of_request()
}

fn azure(variables: &Variables) -> CiBuild {
    let full_name = variables.get("BUILD_SOURCEBRANCH").unwrap_or_default();
    CiBuild {
        commit: variables.get("BUILD_SOURCEVERSION"),
        subject: subject_of_ref(&full_name),
        pull_request: pull_request_of_ref(&full_name)
            .or(variables.get("SYSTEM_PULLREQUEST_PULLREQUESTID")),
        default_branch: None,
    }
    .without_branch_of_request()
}

fn bitbucket(variables: &Variables) -> CiBuild {
    CiBuild {
        commit: variables.get("BITBUCKET_COMMIT"),
        subject: tag_or_branch(variables, "BITBUCKET_TAG", "BITBUCKET_BRANCH"),
        pull_request: variables.get("BITBUCKET_PR_ID"),
        default_branch: None,
    }
    .without_branch_of_request()
}

/// A multibranch project has `BRANCH_NAME`. Other jobs have only the git plugin's `GIT_BRANCH`.
fn jenkins(variables: &Variables) -> CiBuild {
    let subject = tag_or_branch(variables, "TAG_NAME", "BRANCH_NAME")
        .or_else(|| subject_of_git_plugin(&variables.get("GIT_BRANCH")?));
    CiBuild {
        commit: variables.get("GIT_COMMIT"),
        subject,
        pull_request: variables.get("CHANGE_ID"),
        default_branch: variables
            .get("BRANCH_NAME")
            .filter(|_| variables.has("BRANCH_IS_PRIMARY")),
    }
    .without_branch_of_request()
}

/// The name starts with the remote's, as in `origin/main`. Any other form is left to git to resolve.
fn subject_of_git_plugin(name: &str) -> Option<Subject> {
    let short_name = name.strip_prefix("refs/remotes/").unwrap_or(name);
    match short_name.strip_prefix("origin/") {
        Some(tag) if tag.starts_with("tags/") => Some(Subject::Tag),
        Some("HEAD") => None,
        Some(branch) => Some(Subject::Branch(branch.into())),
        None => subject_of_ref(name),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HEAD: &str = "abcdef0123456789abcdef0123456789abcdef01";
    const OTHER: &str = "1111111111111111111111111111111111111111";

    fn build(assignments: &str) -> CiBuild {
        CiBuild::find(&Variables::parse(&assignments.replace('@', HEAD))).unwrap()
    }

    #[test]
    fn each_service_names_its_branch_but_never_that_of_a_pull_request_or_a_tag() {
        let github = "GITHUB_ACTIONS=true GITHUB_SHA=@";
        let gitlab = "GITLAB_CI=true CI_COMMIT_SHA=@";
        let buildkite = "BUILDKITE=true BUILDKITE_COMMIT=@ BUILDKITE_BRANCH=main";
        let circle = "CIRCLECI=true CIRCLE_SHA1=@";
        let azure = "TF_BUILD=True BUILD_SOURCEVERSION=@";
        let bitbucket = "BITBUCKET_BUILD_NUMBER=3 BITBUCKET_COMMIT=abcdef012345";
        let jenkins = "JENKINS_URL=http://ci.invalid GIT_COMMIT=@";
        let queue = "gh-readonly-queue/main/pr-7-abc";

        for (service, more, expected) in [
            (github, "GITHUB_REF=refs/heads/release/2", "release/2"),
            (github, "GITHUB_REF=refs/pull/7/merge", "pull/7"),
            (github, &format!("GITHUB_REF=refs/heads/{queue}"), queue),
            (github, "GITHUB_REF=refs/tags/v1", ""),
            (gitlab, "CI_COMMIT_BRANCH=main", "main"),
            (gitlab, "CI_MERGE_REQUEST_IID=7", "pull/7"),
            (
                gitlab,
                "CI_COMMIT_BRANCH=main CI_EXTERNAL_PULL_REQUEST_IID=7",
                "pull/7",
            ),
            (gitlab, "CI_COMMIT_TAG=v1", ""),
            (
                buildkite,
                "BUILDKITE_PULL_REQUEST=false BUILDKITE_TAG=",
                "main",
            ),
            (buildkite, "BUILDKITE_PULL_REQUEST=7", "pull/7"),
            (buildkite, "BUILDKITE_TAG=v1", ""),
            (circle, "CIRCLE_BRANCH=main", "main"),
            (circle, "CIRCLE_BRANCH=main CIRCLE_PR_NUMBER=7", "pull/7"),
            (circle, "CIRCLE_TAG=v1", ""),
            (azure, "BUILD_SOURCEBRANCH=refs/heads/main", "main"),
            (azure, "BUILD_SOURCEBRANCH=refs/pull/7/merge", "pull/7"),
            (azure, "BUILD_SOURCEBRANCH=refs/tags/v1", ""),
            (bitbucket, "BITBUCKET_BRANCH=main", "main"),
            (
                bitbucket,
                "BITBUCKET_BRANCH=main BITBUCKET_PR_ID=7",
                "pull/7",
            ),
            (bitbucket, "BITBUCKET_TAG=v1", ""),
            (jenkins, "BRANCH_NAME=main GIT_BRANCH=main", "main"),
            (jenkins, "BRANCH_NAME=PR-7 CHANGE_ID=7", "pull/7"),
            (jenkins, "BRANCH_NAME=v1 TAG_NAME=v1", ""),
            (jenkins, "GIT_BRANCH=origin/release/2", "release/2"),
            (jenkins, "GIT_BRANCH=refs/remotes/origin/main", "main"),
            (jenkins, "GIT_BRANCH=origin/tags/v1", ""),
        ] {
            let build = build(&format!("{service} {more}"));
            assert_eq!(build.branch_at(HEAD).as_deref(), Some(expected), "{more}");

            let elsewhere = Some(expected).filter(|name| name.starts_with("pull/"));
            assert_eq!(build.branch_at(OTHER).as_deref(), elsewhere, "{more}");
        }
    }

    #[test]
    fn a_job_of_main_that_checks_out_a_pull_request_is_not_main() {
        for (mut event, expected) in [
            (json!({ "pull_request": { "number": 7 } }), Some("pull/7")),
            (
                json!({ "issue": { "number": 7, "pull_request": {} } }),
                Some("pull/7"),
            ),
            (
                json!({ "workflow_run": { "event": "pull_request" } }),
                Some("pull/unknown"),
            ),
            (json!({ "issue": { "number": 7 } }), None),
        ] {
            event["repository"] = json!({ "default_branch": "develop" });
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, event.to_string()).unwrap();
            let build = build(&format!(
                "GITHUB_ACTIONS=true GITHUB_SHA=@ GITHUB_REF=refs/heads/main GITHUB_EVENT_PATH={}",
                file.path().display()
            ));

            assert_eq!(build.branch_at(HEAD).as_deref(), Some("main"));
            assert_eq!(build.branch_at(OTHER).as_deref(), expected, "{event}");
            assert_eq!(build.default_branch.as_deref(), Some("develop"));
        }
    }
}
