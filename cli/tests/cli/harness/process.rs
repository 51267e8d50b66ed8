//! Child processes, and what they print.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

/// A running process, which is killed when this value is dropped.
pub struct Process {
    /// It is `None` only once `end` has taken it.
    child: Option<Child>,
}

#[derive(Debug)]
pub struct Ended {
    /// It is `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run_to_end(command: &mut Command) -> Ended {
    Process::start(command).end()
}

impl Process {
    /// Starts a command and captures its output.
    pub fn start(command: &mut Command) -> Self {
        Self::start_uncaptured(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// Starts a command whose output goes wherever the caller has sent it.
    pub fn start_uncaptured(command: &mut Command) -> Self {
        Self {
            child: Some(command.spawn().unwrap()),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(self.child.as_ref().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Makes writes beyond this size fail in every file. `None` lifts the limit.
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        let limit = Rlimit {
            current: bytes,
            maximum: None,
        };
        prlimit(Some(self.pid()), Resource::Fsize, limit).unwrap();
    }

    /// Makes every disk look full to this process.
    pub fn fill_disk(&self) {
        self.limit_file_size(Some(0));
    }

    pub fn free_disk(&self) {
        self.limit_file_size(None);
    }

    pub fn stdout(&mut self) -> &mut ChildStdout {
        self.child.as_mut().unwrap().stdout.as_mut().unwrap()
    }

    /// Takes standard error, which can be done only once.
    pub fn take_log(&mut self) -> impl Iterator<Item = String> + use<> {
        let stderr = self.child.as_mut().unwrap().stderr.take().unwrap();
        BufReader::new(stderr).lines().map_while(Result::ok)
    }

    /// Waits for a line of standard error that has these words, and returns what follows them.
    pub fn wait_for_log(&mut self, words: &str) -> String {
        let mut lines = self.take_log();
        let rest = lines
            .find_map(|line| text_after(&line, words))
            .expect(words);

        // The later lines are read and dropped, so that the process never blocks on a full pipe.
        std::thread::spawn(move || lines.count());
        rest
    }

    /// Waits for a line of standard error that has these words, and returns the URL after them.
    pub fn wait_for_url(&mut self, words: &str) -> String {
        let rest = self.wait_for_log(words);
        rest.split(' ').next().unwrap().to_owned()
    }

    /// Waits for the process to end.
    pub fn end(mut self) -> Ended {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        Ended {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Sends SIGTERM, and waits for the process to end.
    pub fn terminate(self) -> Ended {
        self.signal(Signal::TERM);
        self.end()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

impl Ended {
    /// Asserts the exit status, and that standard error has these words.
    #[track_caller]
    pub fn expect(self, status: i32, words: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(words),
            "expected the status {status} and {words:?}, but got {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        self.expect(status, "")
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_status(0)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn text_after(line: &str, words: &str) -> Option<String> {
    let (_, rest) = line.split_once(words)?;
    Some(rest.to_owned())
}
