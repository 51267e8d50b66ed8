//! Why a request cannot be answered, and the page that says so.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::html;
use warpfleet_store::{SqlError, StoreError};

use crate::html::{frame, values};

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    pub(crate) text: String,
    /// The error is kept so that the store can be told of a damaged file or a full disk.
    pub(crate) store_error: Option<Box<StoreError>>,
}

impl Problem {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            store_error: None,
        }
    }

    pub(crate) fn bad_request(text: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub(crate) fn not_found(text: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, text)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or("Error");
        let body = html! {
            h1 { (title) }
            p { (values::message(&self.text)) }
            p { a href="/" { "Back to last night" } }
        };
        let document = frame::site("", title, body);
        (self.status, Html(document.into_string())).into_response()
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            text: error.to_string(),
            store_error: Some(Box::new(error)),
        }
    }
}

impl From<SqlError> for Problem {
    fn from(error: SqlError) -> Self {
        StoreError::from(error).into()
    }
}
