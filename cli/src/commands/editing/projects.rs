//! `projects`: lists, renames, merges and deletes projects, and sets their branches.

use warpfleet_model::{Edit, ProjectSummary};

use super::{carry_out, carry_out_with_consent, explain_if_slow};
use crate::arguments::ProjectAction;
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Format, Listing};

pub async fn projects(context: &Context, action: Option<ProjectAction>) -> Result<(), Failure> {
    match action.unwrap_or(ProjectAction::List) {
        ProjectAction::List => print(&context.client().await?.projects().await?, context.format),
        ProjectAction::Rename {
            project,
            new_name,
            trial,
        } => {
            let edit = Edit::RenameProject {
                from: project,
                to: new_name,
                is_merge: false,
            };
            carry_out(context, edit, &trial).await
        }
        ProjectAction::Merge {
            project,
            into,
            consent,
        } => {
            let edit = Edit::RenameProject {
                from: project,
                to: into,
                is_merge: true,
            };
            carry_out_with_consent(context, edit, &consent).await
        }
        ProjectAction::Delete { project, consent } => {
            carry_out_with_consent(context, Edit::DeleteProject(project), &consent).await
        }
        ProjectAction::SetBranch {
            branch,
            project,
            repository,
        } => {
            let client = context.client().await?;
            let summary = explain_if_slow(client.set_branch(project, repository, branch)).await?;
            if summary.series == 0 && summary.schedules == 0 {
                note(format!(
                    "The project '{}' has no series or schedules yet.",
                    summary.project
                ));
            }
            print(&[summary], context.format)
        }
    }
}

fn branches(summary: &ProjectSummary) -> Field {
    let mut texts = Vec::new();
    for followed in &summary.branches {
        match (followed.branch.as_str(), followed.repository.as_str()) {
            ("", _) => {}
            (branch, "") => texts.push(branch.to_owned()),
            (branch, repository) => texts.push(format!("{branch} of {repository}")),
        }
    }
    Field::list(&texts)
}

fn print(projects: &[ProjectSummary], format: Format) -> Result<(), Failure> {
    let listing = Listing::<ProjectSummary> {
        name: "projects",
        columns: vec![
            Column::new("project", |summary| match summary.project.as_str() {
                "" => Field::text("''"),
                name => Field::text(name),
            }),
            Column::named("tracked branch", "branches", branches),
            Column::new("series", |summary| Field::number(summary.series)),
            Column::new("schedules", |summary| Field::number(summary.schedules)),
            Column::named("open alerts", "open_alerts", |summary| {
                Field::number(summary.open_alerts)
            }),
        ],
        if_empty: "No projects yet. A tracked run, a schedule or an import starts one.",
    };
    Ok(listing.print(projects, format)?)
}
