//! What only a real GPU can show. The effects' sizes are those of an H100 or an H200.
//!
//! Run these tests one at a time: `cargo test -p warpfleet on_a_gpu -- --ignored --test-threads 1`

mod built_ins;
mod capture;
mod counters;
mod host;
mod launches;
mod loops;
mod tensor_maps;
mod timing;
mod tracking;
