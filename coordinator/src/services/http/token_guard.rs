//! Lets viewers read the dashboard, and submitters act on it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use warpfleet_model::TokenRole;

use crate::access::Access;
use crate::error::{Error, ErrorKind};
use crate::services::admission::admit;

const PASSWORD_PROMPT: &str = "Basic realm=\"Warpfleet: any name, and a token as the password\"";

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let needed = match head.method {
        Method::GET | Method::HEAD => TokenRole::Viewer,
        _ => TokenRole::Submitter,
    };
    match admit(&access, &mut head, Some(needed)).await {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(refusal) => refusal_response(&refusal),
    }
}

fn refusal_response(refusal: &Error) -> Response {
    let text = format!("Refused: {refusal}.\n");
    match refusal.kind {
        ErrorKind::Unauthenticated => {
            let text = text + "Give any name, and a token as the password.\n";
            (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, PASSWORD_PROMPT)],
                text,
            )
                .into_response()
        }
        ErrorKind::Forbidden => (StatusCode::FORBIDDEN, text).into_response(),
        ErrorKind::RateLimited => (
            StatusCode::TOO_MANY_REQUESTS,
            [(header::RETRY_AFTER, "1")],
            text,
        )
            .into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
    }
}
