//! The HTTP port: the dashboard's pages behind their guards, with `/metrics` and `/health`.

mod backend;
mod browser_guard;
mod metrics;
mod token_guard;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware;
use axum::routing::get;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use warpfleet_dashboard::Explainer;
use warpfleet_proto::Credentials;
use warpfleet_store::Store;

use self::backend::DashboardBackend;
use self::browser_guard::HostNames;
use super::Port;
use crate::coordinator::Coordinator;

impl Coordinator {
    /// Serves requests whose `Host` is a loopback name, one of `hosts`, or a name in the port's certificate.
    /// Never returns.
    ///
    /// If another process is the daemon for this database, the dashboard asks it about the fleet with
    /// `credentials`.
    pub async fn serve_dashboard(
        self,
        port: Port,
        hosts: Vec<String>,
        credentials: Credentials,
        explainer: Arc<dyn Explainer>,
    ) {
        let backend = DashboardBackend {
            coordinator: self.clone(),
            credentials,
        };
        let host_names = Arc::new(HostNames {
            hosts,
            tls: port.tls.clone(),
        });
        // A layer guards only the routes above it, so `/health` needs neither a token nor a known name.
        let router = warpfleet_dashboard::router(self.store.clone(), backend, explainer)
            .route("/metrics", get(metrics::scrape).with_state(self.clone()))
            .layer(middleware::from_fn_with_state(
                self.access.clone(),
                token_guard::guard,
            ))
            .layer(middleware::from_fn_with_state(
                host_names,
                browser_guard::guard,
            ))
            .route("/health", get(health).with_state(self.store.clone()));

        let mut http = Builder::new(TokioExecutor::new()).http1_only();
        http.http1().timer(TokioTimer::new());
        port.serve(router, "http/1.1", http).await;
    }
}

async fn health(State(store): State<Arc<Store>>) -> (StatusCode, String) {
    match store.health() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}
