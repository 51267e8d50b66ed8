//! Keeps other sites from reading the dashboard, from acting on it, and from putting anything into it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use warpfleet_proto::is_loopback;

use super::view::Problem;
use crate::Tls;

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_ADDRESS_BYTES: usize = 16 << 10;

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Besides loopback's.
pub struct Names {
    pub hosts: Vec<String>,
    pub tls: Option<Tls>,
}

/// Any site can point a name of its own at 127.0.0.1, and would then count as the same origin.
fn is_known(host: &str, Names { hosts, tls }: &Names) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        is_loopback(name)
            || hosts.iter().any(|known| known.eq_ignore_ascii_case(name))
            || tls.iter().any(|tls| tls.is_for(name))
    })
}

/// A browser sends one of these two with every POST, so a request with neither is a program's.
fn is_from_elsewhere(headers: &HeaderMap, host: &str) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, authority)| authority != host),
        (None, None) => false,
    }
}

pub async fn guard(State(names): State<Arc<Names>>, request: Request, next: Next) -> Response {
    let host = text(request.headers(), "host").unwrap_or_default();
    let mut response = if !is_known(host, &names) {
        let advice = "This dashboard does not answer under that name. Open it as localhost, or start it with --http-host NAME.\n";
        (StatusCode::FORBIDDEN, advice).into_response()
    } else if ![Method::GET, Method::HEAD].contains(request.method())
        && is_from_elsewhere(request.headers(), host)
    {
        Problem::new(
            StatusCode::FORBIDDEN,
            "Another site sent this form, so nothing was done.",
        )
        .into_response()
    } else if request
        .uri()
        .path_and_query()
        .is_some_and(|address| address.as_str().len() > MAX_ADDRESS_BYTES)
    {
        Problem::new(
            StatusCode::URI_TOO_LONG,
            format!("An address may have {MAX_ADDRESS_BYTES} bytes."),
        )
        .into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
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
