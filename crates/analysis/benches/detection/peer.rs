//! Runs another project's detector through `peers.py`, so that all detectors are scored by the same
//! code on the same series.

use std::error::Error;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/detection/peers.py");

pub struct Peer {
    pub name_and_version: String,
    process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    pub fn start(name: &str) -> Result<Self, Box<dyn Error>> {
        let mut process = Command::new("python3")
            .args([SCRIPT, name])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let input = process.stdin.take().ok_or("no pipe to the peer")?;
        let stdout = process.stdout.take().ok_or("no pipe from the peer")?;

        let mut output = BufReader::new(stdout).lines();
        let name_and_version = output.next().ok_or("the peer did not start")??;
        Ok(Self {
            name_and_version,
            process,
            input,
            output,
        })
    }

    /// Sends the times as one line. The peer answers with a line of the changes' indices.
    pub fn detect(&mut self, times: &[f64]) -> Vec<usize> {
        let mut line: String = times.iter().map(|time| format!("{time} ")).collect();
        line.push('\n');
        self.input
            .write_all(line.as_bytes())
            .expect("the peer reads");

        let answer = self
            .output
            .next()
            .and_then(Result::ok)
            .expect("the peer answers");
        answer
            .split_whitespace()
            .map(|index| index.parse().expect("the peer answers with indices"))
            .collect()
    }

    /// Closes the peer's input, and waits for it to exit.
    pub fn finish(mut self) -> Result<(), Box<dyn Error>> {
        drop(self.input);
        self.process.wait()?;
        Ok(())
    }
}
