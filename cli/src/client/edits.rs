//! The calls that correct the history, and that list imports and projects.

use warpfleet_model::{Edit, EditReport, ProjectSummary, StoredImport};
use warpfleet_proto::v1::edits_client::EditsClient;
use warpfleet_proto::{Channel, MAX_MESSAGE_BYTES, convert_all, required, v1};

use super::{Client, convert_field, with_retries};
use crate::failure::Failure;

impl Client {
    fn edits_service(&self) -> EditsClient<Channel> {
        EditsClient::new(self.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// The newest import comes first.
    pub async fn imports(&self, limit: usize) -> Result<Vec<StoredImport>, Failure> {
        let mut imports: Vec<StoredImport> = Vec::new();
        while imports.len() < limit {
            let request = v1::ListImportsRequest {
                before: imports.last().map(|import| import.id.0),
            };
            let page = with_retries(async || self.edits_service().list_imports(request).await);
            let page = page.await?.imports;
            if page.is_empty() {
                break;
            }
            imports.extend(convert_all::<_, StoredImport>(page)?);
        }
        imports.truncate(limit);
        Ok(imports)
    }

    pub async fn projects(&self) -> Result<Vec<ProjectSummary>, Failure> {
        let request = v1::ListProjectsRequest {};
        let response = self.edits_service().list_projects(request).await?;
        let projects = response.into_inner().projects;
        Ok(projects.into_iter().map(Into::into).collect())
    }

    pub async fn set_branch(
        &self,
        project: Option<String>,
        repository: Option<String>,
        branch: String,
    ) -> Result<ProjectSummary, Failure> {
        let request = v1::SetBranchRequest {
            project,
            repository,
            branch,
        };
        let response = self.edits_service().set_branch(request).await?;
        Ok(required(response.into_inner().project, "project")?.into())
    }

    pub async fn edit(&self, edit: Edit, dry_run: bool) -> Result<EditReport, Failure> {
        let mut service = self.edits_service();
        let report = match edit {
            Edit::UndoImport(import) => {
                let request = v1::UndoImportRequest {
                    import_id: import.0,
                    dry_run,
                };
                service.undo_import(request).await?.into_inner().report
            }
            Edit::ForgetRun(run) => {
                let request = v1::ForgetRunRequest {
                    run: run.0,
                    dry_run,
                };
                service.forget_run(request).await?.into_inner().report
            }
            Edit::RenameSeries {
                selection,
                renaming,
                may_merge,
            } => {
                let request = v1::RenameSeriesRequest {
                    selection: Some(selection.into()),
                    renaming: Some(renaming.into()),
                    merge: may_merge,
                    dry_run,
                };
                service.rename_series(request).await?.into_inner().report
            }
            Edit::DeleteSeries {
                selection,
                only_imported,
            } => {
                let request = v1::DeleteSeriesRequest {
                    selection: Some(selection.into()),
                    only_imported: only_imported.map(Into::into),
                    dry_run,
                };
                service.delete_series(request).await?.into_inner().report
            }
            Edit::RenameProject { from, to, is_merge } => {
                let request = v1::RenameProjectRequest {
                    from,
                    to,
                    merge: is_merge,
                    dry_run,
                };
                service.rename_project(request).await?.into_inner().report
            }
            Edit::DeleteProject(project) => {
                let request = v1::DeleteProjectRequest { project, dry_run };
                service.delete_project(request).await?.into_inner().report
            }
        };
        convert_field(report, "report")
    }
}
