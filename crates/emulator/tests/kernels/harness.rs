//! Wraps the body of a kernel, written in PTX, in a module and a launch.

use std::sync::atomic::AtomicBool;

use warpfleet_emulator::{Emulator, Explanation, Profile};
use warpfleet_model::{
    Argument, Blobs, Buffer, Call, ElementType, Fill, Launch, Measurement, Outcome, Reason,
};

/// Sets up these registers for a body:
///
/// - `%t` and `%i` hold the thread's index in its block and in the grid.
/// - `%out` and `%in` point to the two buffers.
/// - `%to` and `%from` point to the thread's own word in those buffers.
/// - `%r0` is zero.
///
/// The prologue is a single line, so that the body starts on line 6 of the module.
const PROLOGUE: &str = "{ \
    .reg .pred %p<4>; \
    .reg .b16 %h<4>; \
    .reg .b32 %t, %i, %r<8>; \
    .reg .b64 %out, %in, %to, %from, %d<4>; \
    .shared .align 16 .b8 tile[8192]; \
    ld.param.u64 %out, [out]; \
    ld.param.u64 %in, [in]; \
    mov.u32 %t, %tid.x; \
    mov.u32 %r0, %ctaid.x; \
    mov.u32 %r1, %ntid.x; \
    mad.lo.u32 %i, %r0, %r1, %t; \
    mad.wide.u32 %to, %i, 4, %out; \
    mad.wide.u32 %from, %i, 4, %in; \
    mov.u32 %r0, 0;";

/// A kernel's text and the sizes to launch it with.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    declarations: &'a str,
    further_parameters: &'a str,
    body: &'a str,
    blocks: u32,
    threads: u32,
    buffer_words: u64,
}

/// A kernel that runs as one thread on buffers of one word, until its methods say otherwise.
pub fn kernel(body: &str) -> Kernel<'_> {
    Kernel {
        declarations: "",
        further_parameters: "",
        body,
        blocks: 1,
        threads: 1,
        buffer_words: 1,
    }
}

impl<'a> Kernel<'a> {
    /// The declarations stand before the kernel. Any line break in them moves the body down.
    pub fn declarations(self, declarations: &'a str) -> Self {
        Self {
            declarations,
            ..self
        }
    }

    /// The text follows the two buffers' parameters, and so starts with a comma.
    pub fn further_parameters(self, further_parameters: &'a str) -> Self {
        Self {
            further_parameters,
            ..self
        }
    }

    pub fn blocks(self, blocks: u32) -> Self {
        Self { blocks, ..self }
    }

    pub fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    pub fn buffer_words(self, buffer_words: u64) -> Self {
        Self {
            buffer_words,
            ..self
        }
    }

    /// Makes a launch with this kernel as its one timed call. The buffer `out` starts as zeros, and
    /// each word of `in` holds its own index.
    pub fn case(self) -> Case {
        let mut case = Case::default();
        case.launch.buffers = vec![
            self.buffer("out", Fill::Constant(0)),
            self.buffer("in", Fill::Index),
        ];
        case.launch.timed = vec![case.add_module(self)];
        case
    }

    pub fn measure(self, profile_name: &str) -> Measurement {
        self.case().measure(profile_name)
    }

    fn buffer(self, name: &str, fill: Fill) -> Buffer {
        Buffer {
            name: name.into(),
            element: ElementType::U32,
            length: self.buffer_words,
            fill,
            is_symbol: false,
            relocations: Default::default(),
        }
    }
}

#[derive(Default)]
pub struct Case {
    pub launch: Launch,
    pub blobs: Blobs,
}

impl Case {
    /// Stores the kernel's module, and returns a call of the kernel on this case's two buffers.
    pub fn add_module(&mut self, kernel: Kernel) -> Call {
        let Kernel {
            declarations,
            further_parameters,
            body,
            ..
        } = kernel;
        let entry =
            format!(".visible .entry k(.param .u64 out, .param .u64 in{further_parameters})");
        let header = ".version 8.0\n.target sm_90\n.address_size 64";
        let source = format!("{header}\n{declarations}\n{entry} {PROLOGUE}\n{body}\n}}");
        Call {
            module: self.blobs.insert(source.into_bytes()),
            kernel: "k".into(),
            grid: [kernel.blocks, 1, 1],
            block: [kernel.threads, 1, 1],
            dynamic_shared_bytes: 0,
            arguments: vec![Argument::buffer(0), Argument::buffer(1)],
            registers: None,
            grouping: Default::default(),
            carve_out: None,
        }
    }

    pub fn run(&self, profile_name: &str) -> Outcome {
        let profile = profile(profile_name);
        Emulator::default().run(&self.launch, &self.blobs, &profile, &AtomicBool::new(false))
    }

    pub fn measure(&self, profile_name: &str) -> Measurement {
        self.run(profile_name).expect("the kernel should run")
    }

    pub fn explain(&self, profile_name: &str) -> Explanation {
        let profile = profile(profile_name);
        Emulator::default()
            .explain(&self.launch, &self.blobs, &profile, &AtomicBool::new(false))
            .expect("the kernel should run")
    }

    /// The words of the buffer `out` after the launch.
    pub fn output(&self) -> Result<Vec<u32>, Reason> {
        let buffers =
            Emulator::default().execute_in_full(&self.launch, &self.blobs, &profile("h100"))?;
        let (words, _rest) = buffers[0].as_chunks();
        Ok(words.iter().copied().map(u32::from_le_bytes).collect())
    }
}

pub fn profile(name: &str) -> Profile {
    Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == name)
        .expect("the profile should be built in")
}

/// Runs `body` in one block, and returns what each thread leaves in `%r0`.
pub fn results(threads: u32, body: &str) -> Vec<u32> {
    let body = format!("{body} st.global.u32 [%to], %r0;");
    let case = kernel(&body)
        .threads(threads)
        .buffer_words(threads.into())
        .case();
    case.output().expect("the kernel should run")
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, relative_tolerance: f64) {
    assert!(
        (actual / expected - 1.0).abs() <= relative_tolerance,
        "{actual} is not within {relative_tolerance} of {expected}"
    );
}
