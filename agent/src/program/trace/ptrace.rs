//! The few requests of ptrace that tracing a build takes. Only the thread that has attached may make them.
//!
//! The safe wrappers in `nix` cannot pass on a real-time signal, which glibc sends between threads.

use std::io;

use libc::{c_int, c_long};
use rustix::process::{Pid, WaitOptions, wait};

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_EXITKILL;
/// These requests are from `linux/ptrace.h`. Each C library gives them another type.
const CONTINUE: c_long = 7;
const SEIZE: c_long = 0x4206;
const LISTEN: c_long = 0x4208;
const GET_SYSCALL_INFO: c_long = 0x420e;

pub struct Stopped {
    pub pid: Pid,
    pub cause: Stop,
}

#[derive(Clone, Copy)]
pub enum Stop {
    /// The seccomp filter has matched.
    SystemCall,
    NewProgram,
    /// The process is about to get this signal.
    Signal(c_int),
    /// A signal such as `SIGSTOP` has suspended the process.
    Suspended,
    Other,
}

/// The start of the kernel's `ptrace_syscall_info`, as it is at a seccomp stop.
#[repr(C)]
#[derive(Default)]
pub struct SystemCall {
    _kind: [u8; 4],
    pub architecture: u32,
    _instruction_pointer: u64,
    _stack_pointer: u64,
    pub number: u64,
    pub arguments: [u64; 6],
}

pub fn attach(pid: Pid) -> io::Result<()> {
    request(SEIZE, pid, OPTIONS)
}

/// Waits until one of this thread's processes stops. Returns `None` once all have ended.
pub fn next_stop() -> Option<Stopped> {
    // Without `__WNOTHREAD`, this would also collect the children of the agent's other threads.
    let options = WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);
    loop {
        let (pid, status) = rustix::io::retry_on_intr(|| wait(options)).ok()??;
        let Some(signal) = status.stopping_signal() else {
            continue;
        };
        let cause = match status.as_raw() >> 16 {
            0 => Stop::Signal(signal),
            libc::PTRACE_EVENT_SECCOMP => Stop::SystemCall,
            libc::PTRACE_EVENT_EXEC => Stop::NewProgram,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Stop::Suspended,
            _ => Stop::Other,
        };
        return Some(Stopped { pid, cause });
    }
}

impl Stopped {
    /// Lets the process go on as it would without a tracer.
    pub fn resume(self) {
        // This fails only if the process has been killed meanwhile.
        _ = match self.cause {
            Stop::Signal(signal) => request(CONTINUE, self.pid, signal),
            Stop::Suspended => request(LISTEN, self.pid, 0),
            _ => request(CONTINUE, self.pid, 0),
        };
    }
}

pub fn system_call(pid: Pid) -> io::Result<SystemCall> {
    let mut call = SystemCall::default();
    let pid = c_long::from(pid.as_raw_pid());
    let size = size_of::<SystemCall>();
    // SAFETY: The kernel writes at most `size` bytes, and any bytes make a valid `SystemCall`.
    check(unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, pid, size, &raw mut call) })?;
    Ok(call)
}

fn request(request: c_long, pid: Pid, number: c_int) -> io::Result<()> {
    let pid = c_long::from(pid.as_raw_pid());
    let number = c_long::from(number);
    // SAFETY: `SEIZE`, `CONTINUE` and `LISTEN` take a number, and touch no memory of this process.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0_usize, number) })
}

fn check(result: c_long) -> io::Result<()> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
