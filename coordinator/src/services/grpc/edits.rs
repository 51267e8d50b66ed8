//! The service `Edits`, through which clients correct the history.

use tonic::{Request, Response};
use warpfleet_model::{Edit, ImportId, RunId};
use warpfleet_proto::v1;
use warpfleet_proto::v1::edits_server::Edits;
use warpfleet_store::edits::projects;
use warpfleet_store::imports;

use super::{Reply, caller_of, to_messages};
use crate::access::Caller;
use crate::coordinator::Coordinator;
use crate::error::{Error, ErrorKind};
use crate::tasks::run_to_completion;
use crate::tracking::Editor;

impl Coordinator {
    /// A client that hangs up while it waits for its turn has changed nothing.
    async fn edit(
        &self,
        caller: Caller,
        edit: Edit,
        is_dry_run: bool,
    ) -> Result<Option<v1::EditReport>, Error> {
        let turn = self.history.wait_for_turn_to_edit().await?;
        if !self.access.is_still_admitted(caller) {
            let message = "the token has ended while the edit waited for its turn";
            return Err(Error::new(ErrorKind::Unauthenticated, message));
        }
        let editor = Editor {
            author: self.access.author(caller)?,
            is_admin: self.access.is_admin(caller)?,
        };
        if is_dry_run {
            return Ok(Some(
                self.history.rehearse(&turn, edit, editor).await?.into(),
            ));
        }

        let history = self.history.clone();
        let schedules = self.schedules.clone();
        let report = run_to_completion(async move {
            let _schedules = match edit {
                Edit::RenameProject { .. } | Edit::DeleteProject(_) => Some(schedules.hold().await),
                _ => None,
            };
            history.edit(&turn, edit, editor).await
        });
        Ok(Some(report.await?.into()))
    }
}

#[tonic::async_trait]
impl Edits for Coordinator {
    async fn list_imports(
        &self,
        request: Request<v1::ListImportsRequest>,
    ) -> Reply<v1::ListImportsResponse> {
        let before = request.get_ref().before.map(ImportId);
        let page = self.query(move |connection| imports::page(connection, before));
        Ok(Response::new(v1::ListImportsResponse {
            imports: to_messages(page.await?),
        }))
    }

    async fn undo_import(
        &self,
        request: Request<v1::UndoImportRequest>,
    ) -> Reply<v1::UndoImportResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::UndoImport(ImportId(request.import_id));
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::UndoImportResponse { report }))
    }

    async fn forget_run(
        &self,
        request: Request<v1::ForgetRunRequest>,
    ) -> Reply<v1::ForgetRunResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::ForgetRun(RunId(request.run));
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::ForgetRunResponse { report }))
    }

    async fn rename_series(
        &self,
        request: Request<v1::RenameSeriesRequest>,
    ) -> Reply<v1::RenameSeriesResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::RenameSeries {
            selection: request.selection.unwrap_or_default().into(),
            renaming: request.renaming.unwrap_or_default().into(),
            may_merge: request.merge,
        };
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::RenameSeriesResponse { report }))
    }

    async fn delete_series(
        &self,
        request: Request<v1::DeleteSeriesRequest>,
    ) -> Reply<v1::DeleteSeriesResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::DeleteSeries {
            selection: request.selection.unwrap_or_default().into(),
            only_imported: request.only_imported.map(TryInto::try_into).transpose()?,
        };
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::DeleteSeriesResponse { report }))
    }

    async fn list_projects(
        &self,
        _: Request<v1::ListProjectsRequest>,
    ) -> Reply<v1::ListProjectsResponse> {
        Ok(Response::new(v1::ListProjectsResponse {
            projects: to_messages(self.query(projects::all).await?),
        }))
    }

    async fn rename_project(
        &self,
        request: Request<v1::RenameProjectRequest>,
    ) -> Reply<v1::RenameProjectResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::RenameProject {
            from: request.from,
            to: request.to,
            is_merge: request.merge,
        };
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::RenameProjectResponse { report }))
    }

    async fn delete_project(
        &self,
        request: Request<v1::DeleteProjectRequest>,
    ) -> Reply<v1::DeleteProjectResponse> {
        let caller = caller_of(&request);
        let request = request.into_inner();
        let edit = Edit::DeleteProject(request.project);
        let report = self.edit(caller, edit, request.dry_run).await?;
        Ok(Response::new(v1::DeleteProjectResponse { report }))
    }

    async fn set_branch(
        &self,
        request: Request<v1::SetBranchRequest>,
    ) -> Reply<v1::SetBranchResponse> {
        let author = self.access.author(caller_of(&request))?;
        let request = request.into_inner();
        let summary = self
            .history
            .set_branch(request.project, request.repository, &request.branch)
            .await?;
        tracing::info!(
            project = summary.project,
            branch = request.branch,
            by = author.name,
            "set the tracked branch"
        );
        Ok(Response::new(v1::SetBranchResponse {
            project: Some(summary.into()),
        }))
    }
}
