//! Wraps a kernel's body in a module and a launch.

use std::sync::atomic::AtomicBool;

use warpfleet_emulator::{Emulator, Explanation, Profile};
use warpfleet_model::{
    Argument, Blobs, Buffer, Call, ElementType, Fill, Launch, Measurement, Outcome, Reason,
};

/// A body finds its thread's number in the block in `%t` and in the grid in `%i`, the two buffers in `%out` and `%in`,
/// and their elements for the thread in `%to` and `%from`. The body starts on line 6.
const PROLOGUE: &str = ".visible .entry k(.param .u64 out, .param .u64 in) { .reg .pred %p<4>; .reg .b16 %h<4>; \
    .reg .b32 %t, %i, %r<8>; .reg .b64 %out, %in, %to, %from, %d<4>; .shared .align 16 .b8 tile[8192]; \
    ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; \
    mad.lo.u32 %i, %r0, %r1, %t; mad.wide.u32 %to, %i, 4, %out; mad.wide.u32 %from, %i, 4, %in; mov.u32 %r0, 0;";

#[derive(Default)]
pub struct Case {
    pub launch: Launch,
    pub blobs: Blobs,
}

pub fn profile(name: &str) -> Profile {
    Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == name)
        .expect("it is built in")
}

/// One timed call. `out` starts as zeros and `in` holds its indices; both have `length` words.
pub fn case(blocks: u32, threads: u32, length: u64, body: &str) -> Case {
    let buffer = |name: &str, fill| Buffer {
        name: name.into(),
        element: ElementType::U32,
        length,
        fill,
        is_symbol: false,
    };
    let mut case = Case::default();
    case.launch.buffers = vec![buffer("out", Fill::Constant(0)), buffer("in", Fill::Index)];
    case.launch.timed = vec![case.call("", blocks, threads, body)];
    case
}

/// What each thread of one block leaves in `%r0`.
pub fn results(threads: u32, body: &str) -> Vec<u32> {
    case(
        1,
        threads,
        threads.into(),
        &format!("{body} st.global.u32 [%to], %r0;"),
    )
    .output()
    .expect("it runs")
}

impl Case {
    /// `declarations` stand before the kernel, on one line.
    pub fn call(&mut self, declarations: &str, blocks: u32, threads: u32, body: &str) -> Call {
        let source = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n{declarations}\n{PROLOGUE}\n{body}\n}}"
        );
        Call {
            module: self.blobs.insert(source.into_bytes()),
            kernel: "k".into(),
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            dynamic_shared_bytes: 0,
            arguments: vec![Argument::buffer(0), Argument::buffer(1)],
            registers: None,
            grouping: Default::default(),
        }
    }

    pub fn run(&self, profile_name: &str) -> Outcome {
        Emulator::default().run(
            &self.launch,
            &self.blobs,
            &profile(profile_name),
            &AtomicBool::new(false),
        )
    }

    pub fn measure(&self, profile_name: &str) -> Measurement {
        self.run(profile_name).expect("it runs")
    }

    pub fn explain(&self, profile_name: &str) -> Result<Explanation, Reason> {
        Emulator::default().explain(
            &self.launch,
            &self.blobs,
            &profile(profile_name),
            &AtomicBool::new(false),
        )
    }

    pub fn output(&self) -> Result<Vec<u32>, Reason> {
        let buffers =
            Emulator::default().execute_in_full(&self.launch, &self.blobs, &profile("h100"))?;
        Ok(buffers[0]
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect())
    }
}

pub fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!(
        (actual / expected - 1.0).abs() <= share,
        "{actual} is not within {share} of {expected}"
    );
}
