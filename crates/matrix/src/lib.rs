//! Turns matrix and benchmark files into cells, and cells into launches.
//!
//! `Plan::load` reads the files, `Plan::place` chooses targets and gives the `Cells`, and `Cells::resolve`
//! turns one cell into a launch. This crate does no I/O: the caller supplies the files' text, and supplies
//! compiled modules and data through `Artifacts`.

mod artifacts;
mod axis;
mod benchmark;
pub mod built_in;
mod cells;
mod document;
mod error;
mod expression;
mod paths;
mod plan;
mod question;
mod resolve;
mod schema;
mod submitted;
mod targets;
mod triton_call;
mod type_names;
mod value;

pub use artifacts::{Artifacts, Unavailable};
pub use axis::{AxisListing, MAX_CELLS};
pub use benchmark::{MAX_GUESSES, NVCC_OPTION, ProgramOrigin};
pub use cells::{Cell, Cells, Resolved};
pub use document::MAX_DOCUMENT_BYTES;
pub use error::{Error, Location};
pub use expression::is_free_name;
pub use plan::{Plan, Request};
pub use question::{AnswerPart, Question};
pub use schema::json_schema;
pub use submitted::SubmittedMatrix;
pub use targets::matches_target;
pub use triton_call::{PythonTensor, PythonValue, TritonCall};
pub use type_names::{ValueType, element_type};
