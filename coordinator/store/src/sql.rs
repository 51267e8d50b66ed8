//! Converts the model's types to and from SQL values.
//!
//! The model does not depend on rusqlite, so its types cannot have rusqlite's traits. To bind one
//! of them, wrap it in `Sql`. To read one, call `row.decode`. `Json` and `row.json` do the same for
//! columns that hold JSON.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, Null, ToSqlOutput, ValueRef};
use rusqlite::{Row, RowIndex, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;
use warpfleet_model::{
    AgentId, AlertCause, AlertCellId, AlertEventId, AlertEventKind, AlertId, AlertKind, AlertState,
    Axes, BlobId, ChangeCause, ImportId, LeaseId, Method, Novelty, ResultId, ResultStatus, RunId,
    RunState, SeriesId, TokenId, TokenRole, TrackingOutcome, UtcTime,
};

use crate::branches::Choice;
use crate::{SqlError, SqlResult};

pub trait ToColumn {
    fn to_column(&self) -> ToSqlOutput<'_>;
}

pub trait FromColumn: Sized {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self>;
}

/// A value of the model as a parameter or a column.
pub struct Sql<T>(pub T);

impl<T: ToColumn> ToSql for Sql<T> {
    fn to_sql(&self) -> SqlResult<ToSqlOutput<'_>> {
        Ok(self.0.to_column())
    }
}

impl<T: FromColumn> FromSql for Sql<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::from_column(value).map(Self)
    }
}

/// A value as a parameter or a column of JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> SqlResult<ToSqlOutput<'_>> {
        let json = serde_json::to_string(&self.0).map_err(cannot_bind)?;
        Ok(json.into())
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let value = serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)?;
        Ok(Self(value))
    }
}

/// The error for a value that cannot be put into the form that the database holds.
pub fn cannot_bind(cause: impl std::error::Error + Send + Sync + 'static) -> SqlError {
    SqlError::ToSqlConversionFailure(cause.into())
}

/// Reads the model's types and JSON columns, which `Row::get` cannot.
///
/// A column is found by its name or its position. A name is searched for anew in each row, so the
/// queries that read a great many rows use positions.
pub trait RowExt {
    fn decode<T: FromColumn>(&self, column: impl RowIndex) -> SqlResult<T>;

    fn json<T: DeserializeOwned>(&self, column: impl RowIndex) -> SqlResult<T>;

    /// Reads NULL as an empty list or map.
    fn json_or_default<T: DeserializeOwned + Default>(&self, column: impl RowIndex)
    -> SqlResult<T>;
}

impl RowExt for Row<'_> {
    fn decode<T: FromColumn>(&self, column: impl RowIndex) -> SqlResult<T> {
        let Sql(value) = self.get(column)?;
        Ok(value)
    }

    fn json<T: DeserializeOwned>(&self, column: impl RowIndex) -> SqlResult<T> {
        let Json(value) = self.get(column)?;
        Ok(value)
    }

    fn json_or_default<T: DeserializeOwned + Default>(
        &self,
        column: impl RowIndex,
    ) -> SqlResult<T> {
        match self.get(column)? {
            Some(Json(value)) => Ok(value),
            None => Ok(T::default()),
        }
    }
}

impl<T: ToColumn> ToColumn for &T {
    fn to_column(&self) -> ToSqlOutput<'_> {
        T::to_column(self)
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    fn to_column(&self) -> ToSqlOutput<'_> {
        match self {
            Some(value) => value.to_column(),
            None => Null.into(),
        }
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Null => Ok(None),
            _ => T::from_column(value).map(Some),
        }
    }
}

macro_rules! stored_as_integer {
    ($($id:ident),*) => {$(
        impl ToColumn for $id {
            fn to_column(&self) -> ToSqlOutput<'_> {
                self.0.into()
            }
        }

        impl FromColumn for $id {
            fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

stored_as_integer!(
    AlertCellId,
    AlertEventId,
    AlertId,
    ImportId,
    ResultId,
    RunId,
    SeriesId,
    TokenId
);

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl ToColumn for $name {
            fn to_column(&self) -> ToSqlOutput<'_> {
                self.to_string().into()
            }
        }

        impl FromColumn for $name {
            fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    )*};
}

stored_as_text!(
    AlertCause,
    AlertEventKind,
    AlertKind,
    AlertState,
    ChangeCause,
    Choice,
    Novelty,
    ResultStatus,
    RunState,
    TokenRole,
    TrackingOutcome,
    UtcTime
);

macro_rules! stored_as_uuid_bytes {
    ($($id:ident),*) => {$(
        impl ToColumn for $id {
            fn to_column(&self) -> ToSqlOutput<'_> {
                self.0.as_bytes().as_slice().into()
            }
        }

        impl FromColumn for $id {
            fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
                let bytes = FromSql::column_result(value)?;
                Ok(Self(Uuid::from_bytes(bytes)))
            }
        }
    )*};
}

stored_as_uuid_bytes!(AgentId, LeaseId);

/// A count.
impl FromColumn for u64 {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::try_from(value.as_i64()?).map_err(FromSqlError::other)
    }
}

impl ToColumn for BlobId {
    fn to_column(&self) -> ToSqlOutput<'_> {
        self.0.as_slice().into()
    }
}

impl ToColumn for Method {
    fn to_column(&self) -> ToSqlOutput<'_> {
        self.name().into()
    }
}

impl FromColumn for Method {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str().map(Self::from)
    }
}

impl ToColumn for Axes {
    fn to_column(&self) -> ToSqlOutput<'_> {
        self.to_json().into()
    }
}

impl FromColumn for Axes {
    fn from_column(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::from_json(value.as_str()?).map_err(FromSqlError::other)
    }
}

/// The start of a span of time. `None` is stored as the empty string, which sorts before every
/// time.
pub struct Since(pub Option<UtcTime>);

impl ToSql for Since {
    fn to_sql(&self) -> SqlResult<ToSqlOutput<'_>> {
        match &self.0 {
            Some(time) => Ok(time.to_column()),
            None => Ok("".into()),
        }
    }
}

impl FromSql for Since {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        if value.as_str()?.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(UtcTime::from_column(value)?)))
    }
}
