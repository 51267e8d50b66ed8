//! Keeps other sites from reading the dashboard, from acting on it, and from putting anything into it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use warpfleet_dashboard::Problem;
use warpfleet_proto::is_loopback;

use crate::tls::Tls;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_ADDRESS_BYTES: usize = 16 << 10;

/// The names under which the dashboard answers, besides those of loopback.
pub struct HostNames {
    pub hosts: Vec<String>,
    pub tls: Option<Tls>,
}

impl HostNames {
    /// Unknown names are refused to prevent DNS rebinding: any site can point a name of its own at 127.0.0.1,
    /// and would then count as the same origin.
    fn contain(&self, host_header: &str) -> bool {
        let Ok(authority) = host_header.parse::<Authority>() else {
            return false;
        };
        let name = authority.host().trim_matches(['[', ']']);
        is_loopback(name)
            || self
                .hosts
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
            || self.tls.as_ref().is_some_and(|tls| tls.is_for(name))
    }
}

pub async fn guard(State(names): State<Arc<HostNames>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&request, &names) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(request: &Request, names: &HostNames) -> Option<Response> {
    let host = header_text(request.headers(), "host").unwrap_or_default();
    if !names.contain(host) {
        let advice = "This dashboard does not answer under that name. Open it as localhost, or start it with --http-host NAME.\n";
        return Some((StatusCode::FORBIDDEN, advice).into_response());
    }

    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    if !only_reads && is_from_another_site(request.headers(), host) {
        let problem = Problem::new(
            StatusCode::FORBIDDEN,
            "Another site sent this form, so nothing was done.",
        );
        return Some(problem.into_response());
    }

    let address = request.uri().path_and_query()?;
    if address.as_str().len() > MAX_ADDRESS_BYTES {
        let problem = Problem::new(
            StatusCode::URI_TOO_LONG,
            format!("An address may have {MAX_ADDRESS_BYTES} bytes."),
        );
        return Some(problem.into_response());
    }
    None
}

/// A browser sends `Sec-Fetch-Site` or `Origin` with every POST, so a request with neither does not come from
/// a web page.
fn is_from_another_site(headers: &HeaderMap, host: &str) -> bool {
    if let Some(site) = header_text(headers, "sec-fetch-site") {
        return site != "same-origin";
    }
    let Some(origin) = header_text(headers, "origin") else {
        return false;
    };
    origin
        .split_once("://")
        .is_none_or(|(_, authority)| authority != host)
}

/// A header that is not ASCII counts as empty.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}
