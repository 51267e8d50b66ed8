//! Tests of the real binary, in real processes. They wait for conditions, never for time.
#![allow(clippy::unwrap_used)]

mod harness;

mod access;
mod alerts;
mod answers;
mod bisect;
mod browser;
mod calibration;
mod capture;
mod compare;
mod compilers;
mod counters;
mod dashboard;
mod editing;
mod explain;
mod faults;
mod files;
mod fleet;
mod history;
mod hosts;
mod import_formats;
mod local;
mod monitoring;
mod on_a_gpu;
mod operations;
mod owners;
mod programs;
mod questions;
mod releases;
mod restore;
mod sandbox;
mod schedules;
mod slurm;
mod storage;
mod timing;
mod triton;
mod tuning;
mod webhooks;
