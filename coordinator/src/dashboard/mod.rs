//! The dashboard: pages made on the server from one snapshot of the database, with no script.

mod explainer;
mod export;
mod guard;
mod kernel;
mod live;
mod pages;
mod parts;
mod report;
mod view;

use std::sync::Arc;

use axum::extract::{Form, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router, middleware};
use explainer::Explainer;
pub use report::report;
use rusqlite::Connection;
use tokio::sync::Semaphore;
use view::{Page, Problem, View};
use warpfleet_proto::v1::history_server::History;
use warpfleet_proto::{Credentials, v1};

use crate::store::results::ResultKey;
use crate::{Coordinator, Tls, access, metrics};

/// Fewer than the store has readers, so that agents always find one for their blobs.
const PAGES_AT_ONCE: usize = 2;
const STYLE: &str = include_str!("style.css");
const ICON: &str = include_str!("icon.svg");

struct Dashboard {
    coordinator: Coordinator,
    credentials: Credentials,
    turns: Semaphore,
    explainer: Explainer,
}

impl Coordinator {
    pub(crate) fn dashboard(
        &self,
        hosts: Vec<String>,
        tls: Option<Tls>,
        credentials: Credentials,
    ) -> Router {
        let dashboard = Dashboard {
            coordinator: self.clone(),
            credentials,
            turns: Semaphore::new(PAGES_AT_ONCE),
            explainer: Explainer::default(),
        };
        Router::new()
            .route(
                "/style.css",
                get(([(header::CONTENT_TYPE, "text/css; charset=utf-8")], STYLE)),
            )
            .route(
                "/icon.svg",
                get(([(header::CONTENT_TYPE, "image/svg+xml")], ICON)),
            )
            .route("/alerts/{id}", get(show).post(triage))
            .fallback(show)
            .with_state(Arc::new(dashboard))
            .route("/metrics", get(metrics::scrape))
            .layer(middleware::from_fn_with_state(
                self.0.clone(),
                access::guard_pages,
            ))
            .layer(middleware::from_fn_with_state(
                Arc::new(guard::Names { hosts, tls }),
                guard::guard,
            ))
            .route("/health", get(metrics::health))
            .with_state(self.0.clone())
    }
}

async fn show(State(dashboard): State<Arc<Dashboard>>, method: Method, uri: Uri) -> Response {
    if ![Method::GET, Method::HEAD].contains(&method) {
        return Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "This address can only be read.",
        )
        .into_response();
    }
    async { dashboard.route(View::new(&uri)?).await }
        .await
        .into_response()
}

fn number<T: std::str::FromStr>(text: &str, what: &str) -> Result<T, Problem> {
    text.parse()
        .map_err(|_| Problem::bad(format!("{what} goes by its number, and “{text}” is none.")))
}

impl Dashboard {
    async fn route(&self, view: View) -> Result<Response, Problem> {
        let path = view.path.clone();
        match Vec::from_iter(path.split('/').filter(|part| !part.is_empty()))[..] {
            [] => {
                let waiting = self.waiting_of_open_runs().await?;
                self.render(view, move |connection, view| {
                    pages::night::page(connection, view, &waiting)
                })
                .await
            }
            ["alerts"] => self.render(view, pages::alerts::page).await,
            ["alerts", id] => {
                let id = number(id, "An alert")?;
                self.render(view, move |connection, view| {
                    pages::alert::page(connection, view, id)
                })
                .await
            }
            ["series"] => self.render(view, pages::series::page).await,
            ["series", id] => {
                let id = number(id, "A series")?;
                self.render(view, move |connection, view| {
                    pages::history::page(connection, view, id)
                })
                .await
            }
            ["architectures"] => self.render(view, pages::architectures::page).await,
            ["runs"] => {
                let waiting = self.waiting_of_open_runs().await?;
                self.render(view, move |connection, view| {
                    pages::runs::page(connection, view, &waiting)
                })
                .await
            }
            ["runs", id] => {
                let (id, waiting) = (number(id, "A run")?, self.waiting_of_open_runs().await?);
                self.render(view, move |connection, view| {
                    pages::run::page(connection, view, id, &waiting)
                })
                .await
            }
            ["runs", run, "cells", cell, ref row @ ..] if row.len() <= 1 => {
                let cell = crate::scheduler::CellId {
                    run: number(run, "A run")?,
                    number: number(cell, "A cell")?,
                };
                let key = ResultKey {
                    cell,
                    row: row.first().map_or(Ok(0), |row| number(row, "A row"))?,
                };
                let explained = self
                    .explainer
                    .explain(&self.coordinator.0, cell, view.is_export())
                    .await;
                self.render(view, move |connection, view| {
                    pages::cell::page(connection, view, key, explained.as_deref())
                })
                .await
            }
            ["compare"] => self.render(view, pages::compare::page).await,
            ["fleet"] => {
                let fleet = self.fleet().await?;
                self.render(view, move |connection, view| {
                    pages::fleet::page(connection, view, &fleet)
                })
                .await
            }
            ["schedules"] => {
                let is_served = self.is_served();
                self.render(view, move |connection, view| {
                    pages::schedules::page(connection, view, is_served)
                })
                .await
            }
            _ => Err(Problem::missing(format!(
                "There is no page at {path}. The links above lead to all that there are."
            ))),
        }
    }

    async fn render(
        &self,
        view: View,
        page: impl FnOnce(&Connection, &View) -> Result<Page, Problem> + Send + 'static,
    ) -> Result<Response, Problem> {
        let _turn = self.turns.acquire().await;
        let store = &self.coordinator.0.store;
        let response = store.read(move |connection| {
            Ok(page(connection, &view).and_then(|page| view.respond(page)))
        });
        response.await?.inspect_err(|problem| {
            problem
                .store_error
                .iter()
                .for_each(|error| store.notice(error))
        })
    }
}

#[derive(serde::Deserialize)]
struct Triage {
    state: String,
    #[serde(default)]
    note: String,
}

async fn triage(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<access::Caller>,
    uri: Uri,
    form: Result<Form<Triage>, axum::extract::rejection::FormRejection>,
) -> Result<Redirect, Problem> {
    let alert = number(
        uri.path().rsplit('/').next().unwrap_or_default(),
        "An alert",
    )?;
    let Form(Triage { state, note }) =
        form.map_err(|rejection| Problem::bad(rejection.body_text()))?;
    let mut request = tonic::Request::new(v1::TriageAlertRequest {
        alert,
        state,
        note: note.replace("\r\n", "\n"),
    });
    request.extensions_mut().insert(caller);
    dashboard.coordinator.triage_alert(request).await?;
    Ok(Redirect::to(&format!("/alerts/{alert}")))
}
