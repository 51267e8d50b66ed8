//! Snapshots of all that a user sees: output, exit statuses, pages, SQL views, webhooks and gRPC.
//!
//! Each test drives the `warpfleet` binary as a black box and compares a transcript with the file
//! of that name in `expected/`. The tests need git, but no GPU, compiler, sandbox or network.
//!
//! After an intended change, update the files and review the difference:
//!
//! ```sh
//! INSTA_UPDATE=always cargo test --test snapshots
//! git diff cli/tests/snapshots/expected
//! ```
//!
//! To test another binary, such as an earlier release, set `WARPFLEET_TEST_BINARY` to its
//! absolute path.
#![allow(clippy::unwrap_used)]

mod alerts;
mod bad_input;
mod dashboard;
mod database;
mod grpc;
mod harness;
mod help;
mod import;
mod local;
mod operations;
mod webhooks;
