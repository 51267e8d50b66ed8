//! Tests of the way from files on disk to launches. They use the emulator where only a result can
//! show that a launch is right.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod built_ins;
mod cuda_sources;
mod files;
mod fixtures;
mod init;
mod loops;
mod pointers;
mod tensor_maps;
mod values;
mod whole_programs;
