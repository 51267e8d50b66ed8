//! Stores a submission as a `warpfleet.v1.Submission`, so that it is versioned as the protocol is.

use prost::Message;
use rusqlite::types::{FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use warpfleet_model::Submission;
use warpfleet_proto::v1;

use crate::error::UnreadableSubmission;
use crate::sql::{FromColumn, ToColumn};

impl ToColumn for Submission {
    fn to_column(&self) -> ToSqlOutput<'_> {
        v1::Submission::from(self.clone()).encode_to_vec().into()
    }
}

impl FromColumn for Submission {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let message = v1::Submission::decode(value.as_blob()?).map_err(unreadable)?;
        message.try_into().map_err(unreadable)
    }
}

fn unreadable(cause: impl ToString) -> FromSqlError {
    FromSqlError::other(UnreadableSubmission(cause.to_string()))
}
