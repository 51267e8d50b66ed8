//! Finds the page for each address, and gathers what that page needs from outside the database.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::rejection::FormRejection;
use axum::extract::{Form, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;
use tokio::sync::Semaphore;
use warpfleet_model::{CellId, ResultKey};
use warpfleet_store::{Connection, Store};

use crate::backend::Backend;
use crate::explainer::{Explainer, ExplanationCache, Wait};
use crate::html::{frame, url};
use crate::pages;
use crate::problem::Problem;
use crate::view::{Page, View};

/// This is fewer than the store has readers, so that agents always find a reader for their blobs.
const MAX_CONCURRENT_PAGES: usize = 2;

struct Dashboard<B> {
    store: Arc<Store>,
    backend: B,
    explainer: Arc<dyn Explainer>,
    explanations: ExplanationCache,
    page_permits: Semaphore,
}

/// Serves the pages, their style sheet and icon, and the form that triages an alert.
///
/// The router checks no access. A layer around it must do that, and must add a `B::Caller` to each
/// request.
pub fn router<B: Backend>(store: Arc<Store>, backend: B, explainer: Arc<dyn Explainer>) -> Router {
    let dashboard = Dashboard {
        explanations: ExplanationCache::new(store.clone(), explainer.clone()),
        store,
        backend,
        explainer,
        page_permits: Semaphore::new(MAX_CONCURRENT_PAGES),
    };
    let style = (
        [(header::CONTENT_TYPE, "text/css; charset=utf-8")],
        frame::STYLE,
    );
    let icon = ([(header::CONTENT_TYPE, "image/svg+xml")], frame::ICON);

    Router::new()
        .route("/style.css", get(style))
        .route("/icon.svg", get(icon))
        .route("/alerts/{id}", get(show::<B>).post(triage::<B>))
        .fallback(show::<B>)
        .with_state(Arc::new(dashboard))
}

async fn show<B: Backend>(
    State(dashboard): State<Arc<Dashboard<B>>>,
    method: Method,
    uri: Uri,
) -> Result<Response, Problem> {
    if method != Method::GET && method != Method::HEAD {
        let text = "This address can only be read.";
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, text));
    }
    let view = View::new(&uri)?;
    dashboard.route(view).await
}

impl<B: Backend> Dashboard<B> {
    async fn route(&self, view: View) -> Result<Response, Problem> {
        let path = view.path.clone();
        let segments: Vec<&str> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();

        match segments[..] {
            [] => {
                let waiting = self.backend.waiting_cells().await?;
                self.render(view, move |connection, view| {
                    pages::night::page(connection, view, &waiting)
                })
                .await
            }
            ["alerts"] => self.render(view, pages::alerts::page).await,
            ["alerts", id] => {
                let id = parse_id(id, "An alert")?;
                let explainer = self.explainer.clone();
                self.render(view, move |connection, view| {
                    pages::alert::page(connection, view, id, &*explainer)
                })
                .await
            }
            ["series"] => self.render(view, pages::series::page).await,
            ["series", id] => {
                let id = parse_id(id, "A series")?;
                self.render(view, move |connection, view| {
                    pages::history::page(connection, view, id)
                })
                .await
            }
            ["architectures"] => self.render(view, pages::architectures::page).await,
            ["runs"] => {
                let waiting = self.backend.waiting_cells().await?;
                self.render(view, move |connection, view| {
                    pages::runs::page(connection, view, &waiting)
                })
                .await
            }
            ["runs", id] => {
                let id = parse_id(id, "A run")?;
                let waiting = self.backend.waiting_cells().await?;
                self.render(view, move |connection, view| {
                    pages::run::page(connection, view, id, &waiting)
                })
                .await
            }
            ["runs", run, "cells", cell] => {
                self.cell_page(view, parse_result_key(run, cell, "0")?)
                    .await
            }
            ["runs", run, "cells", cell, row] => {
                self.cell_page(view, parse_result_key(run, cell, row)?)
                    .await
            }
            ["compare"] => self.render(view, pages::compare::page).await,
            ["fleet"] => {
                let fleet = self.backend.fleet().await?;
                let is_served = self.backend.is_served();
                self.render(view, move |connection, view| {
                    pages::fleet::page(connection, view, &fleet, is_served)
                })
                .await
            }
            ["schedules"] => {
                let is_served = self.backend.is_served();
                self.render(view, move |connection, view| {
                    pages::schedules::page(connection, view, is_served)
                })
                .await
            }
            _ => Err(Problem::not_found(format!(
                "There is no page at {path}. The links above lead to all that there are."
            ))),
        }
    }

    async fn cell_page(&self, view: View, key: ResultKey) -> Result<Response, Problem> {
        // A page reloads itself until the explanation is there, but an export cannot.
        let wait = if view.is_export() {
            Wait::UntilDone
        } else {
            Wait::Briefly
        };
        let explained = self.explanations.get(key.cell, wait).await;
        self.render(view, move |connection, view| {
            pages::cell::page(connection, view, key, explained.as_deref())
        })
        .await
    }

    /// Makes the page inside one read transaction.
    async fn render(
        &self,
        view: View,
        make_page: impl FnOnce(&Connection, &View) -> Result<Page, Problem> + Send + 'static,
    ) -> Result<Response, Problem> {
        let _permit = self.page_permits.acquire().await;
        let reading = self.store.read(move |connection| {
            let page = make_page(connection, &view);
            Ok(page.and_then(|page| page.respond(&view)))
        });
        let response = reading.await?;

        if let Err(problem) = &response
            && let Some(error) = &problem.store_error
        {
            self.store.notice(error);
        }
        response
    }
}

/// `subject`, such as "A run", starts the error message for a bad id.
fn parse_id<T: FromStr>(text: &str, subject: &str) -> Result<T, Problem> {
    text.parse().map_err(|_| {
        Problem::bad_request(format!(
            "{subject} goes by its number, and “{text}” is none."
        ))
    })
}

fn parse_result_key(run: &str, cell: &str, row: &str) -> Result<ResultKey, Problem> {
    Ok(ResultKey {
        cell: CellId {
            run: parse_id(run, "A run")?,
            number: parse_id(cell, "A cell")?,
        },
        row: parse_id(row, "A row")?,
    })
}

#[derive(Deserialize)]
struct TriageForm {
    state: String,
    #[serde(default)]
    note: String,
}

async fn triage<B: Backend>(
    State(dashboard): State<Arc<Dashboard<B>>>,
    Extension(caller): Extension<B::Caller>,
    uri: Uri,
    form: Result<Form<TriageForm>, FormRejection>,
) -> Result<Redirect, Problem> {
    let last_segment = uri.path().rsplit('/').next().unwrap_or_default();
    let alert = parse_id(last_segment, "An alert")?;
    let Form(form) = form.map_err(|rejection| Problem::bad_request(rejection.body_text()))?;

    // Browsers send each line break of a text area as CR LF.
    let note = form.note.replace("\r\n", "\n");
    dashboard
        .backend
        .triage(caller, alert, form.state, note)
        .await?;
    Ok(Redirect::to(&url::alert(alert)))
}
