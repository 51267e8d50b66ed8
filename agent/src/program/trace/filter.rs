//! The system calls at which a build is stopped, and the seccomp filter that stops it.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long};

/// This machine's `AUDIT_ARCH` value from `linux/audit.h`.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};
/// The offsets of two fields of the kernel's `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;

#[derive(Clone, Copy)]
pub enum Call {
    /// The first argument is a path.
    Path,
    /// The arguments start with a folder's descriptor and a path.
    PathInFolder,
    ListFolder,
    Connect,
    Ptrace,
    /// The call may open files in a way that cannot be followed.
    Opaque,
}

const WATCHED_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::PathInFolder),
    (libc::SYS_openat2, Call::PathInFolder),
    (libc::SYS_newfstatat, Call::PathInFolder),
    (libc::SYS_statx, Call::PathInFolder),
    (libc::SYS_faccessat, Call::PathInFolder),
    (libc::SYS_faccessat2, Call::PathInFolder),
    (libc::SYS_readlinkat, Call::PathInFolder),
    (libc::SYS_execveat, Call::PathInFolder),
    (libc::SYS_execve, Call::Path),
    (libc::SYS_chdir, Call::Path),
    (libc::SYS_getdents64, Call::ListFolder),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_ptrace, Call::Ptrace),
    (libc::SYS_io_uring_setup, Call::Opaque),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Call::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Call::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Call::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Call::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, Call::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_getdents, Call::ListFolder),
];

/// A 32-bit program numbers its calls differently, so all of them are opaque.
pub fn identify(architecture: u32, number: u64) -> Call {
    for &(watched, call) in WATCHED_CALLS {
        if Some(architecture) == ARCHITECTURE && watched as u64 == number {
            return call;
        }
    }
    Call::Opaque
}

/// The filter in classic BPF, as bubblewrap reads it. Returns `None` for a kind of processor whose calls
/// are not listed here.
pub fn seccomp_program() -> Option<Vec<u8>> {
    let mut program = Program::default();
    program.load(ARCHITECTURE_OFFSET);
    program.skip_if_equal(ARCHITECTURE?, 1);
    program.answer(libc::SECCOMP_RET_TRACE);

    program.load(NUMBER_OFFSET);
    for (index, &(number, _)) in WATCHED_CALLS.iter().enumerate() {
        // A match skips the remaining comparisons, and the answer that follows them.
        program.skip_if_equal(number as u32, (WATCHED_CALLS.len() - index) as u8);
    }
    program.answer(libc::SECCOMP_RET_ALLOW);
    program.answer(libc::SECCOMP_RET_TRACE);
    Some(program.bytes)
}

#[derive(Default)]
struct Program {
    bytes: Vec<u8>,
}

impl Program {
    fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, 0, offset);
    }

    fn skip_if_equal(&mut self, value: u32, instructions: u8) {
        self.push(BPF_JMP | BPF_JEQ, instructions, value);
    }

    fn answer(&mut self, action: u32) {
        self.push(BPF_RET, 0, action);
    }

    /// Appends one `sock_filter`.
    fn push(&mut self, code: u32, skip_if_true: u8, operand: u32) {
        self.bytes.extend((code as u16).to_ne_bytes());
        self.bytes.extend([skip_if_true, 0]);
        self.bytes.extend(operand.to_ne_bytes());
    }
}
