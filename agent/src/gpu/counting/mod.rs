//! Reads the hardware's counters for a launch that has been timed.
//!
//! That happens in a process of its own, so whatever goes wrong there costs only the counters. `tools` finds
//! Nsight Compute and CUPTI, `process` starts the process, and `serve` is what runs inside it.

mod metrics;
mod ncu;
mod process;
mod serve;
mod tools;

use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use warpfleet_model::hardware::{
    CallCounters, Counting, CountingRequest, HardwareCounters, MAX_COUNTED_NAME_BYTES,
};
use warpfleet_model::{Blobs, Launch};
use warpfleet_wording::duration;

use self::process::Workplace;
pub use self::serve::{COUNTING_COMMAND, serve_as_counter};
use self::serve::{CuptiAnswer, Task};
pub use self::tools::{CountingTool, find_counting_tools, find_cupti};

/// Each quantity is counted this often, which shows how much it varies.
const REPEATS: u32 = 3;
/// A launch that is longer than this is counted once less.
const LONG_LAUNCH_NS: f64 = 0.5e9;
/// A launch that is longer than this is not counted, since that takes dozens of runs.
const LONGEST_LAUNCH_NS: f64 = 5e9;
/// A tool gets this long to start, and then the launch's own time `MOST_RUNS` times.
const START_TIME_LIMIT: Duration = Duration::from_secs(120);
const MOST_RUNS: u32 = 250;
const MAX_PROBLEM_CHARS: usize = 400;

const PERMISSION_ADVICE: &str = "the driver lets only administrators read counters. To allow all users, put \
    `options nvidia NVreg_RestrictProfilingToAdminUsers=0` into /etc/modprobe.d/nvidia-counters.conf on the host, \
    rebuild the initramfs and reboot; the agent's service needs that. Otherwise run as root, \
    in a container with --cap-add SYS_ADMIN";
const BUSY_ADVICE: &str = "another profiler or a monitor is using the counters; \
    if that is DCGM, `dcgmi profile --pause` frees them";

/// A launch that has been timed, and is now to be counted.
pub(super) struct Subject<'a> {
    pub gpu_uuid: &'a str,
    pub launch: &'a Launch,
    pub blobs: &'a Blobs,
    pub request: &'a CountingRequest,
    pub time_ns: f64,
}

impl Subject<'_> {
    /// The tools to try. An error says why the launch cannot be counted.
    pub async fn tools(&self) -> Result<Vec<CountingTool>, String> {
        self.admit()?;
        let tools = tokio::task::spawn_blocking(find_counting_tools).await;
        tools.map_err(|error| error.to_string())?
    }

    /// Tries each tool in turn. Even if `stop` is cancelled, this returns only once the tool has left the GPU.
    pub async fn count(&self, tools: &[CountingTool], stop: &CancellationToken) -> Counting {
        let time_limit = START_TIME_LIMIT + Duration::from_nanos(self.time_ns as u64) * MOST_RUNS;
        let mut problems = Vec::new();
        for tool in tools {
            let workplace = Workplace::new(time_limit, stop.clone())?;
            let counted = match tool {
                CountingTool::NsightCompute(program) => ncu::count(program, self, &workplace).await,
                CountingTool::Cupti(library) => count_with_cupti(library, self, &workplace).await,
            };
            match counted {
                Ok(counters) => return Ok(counters),
                Err(_) if stop.is_cancelled() => return Err("its agent was interrupted".into()),
                Err(problem) => {
                    tracing::info!(%tool, problem, "cannot count");
                    problems.push(format!("{tool}: {problem}"));
                }
            }
        }
        Err(advice_for(&problems))
    }

    fn admit(&self) -> Result<(), String> {
        if self.time_ns > LONGEST_LAUNCH_NS {
            return Err(format!(
                "counting would run it dozens of times; choose a size that takes under {}",
                duration(LONGEST_LAUNCH_NS)
            ));
        }
        Ok(())
    }

    fn task(&self) -> Task {
        let is_long = self.time_ns > LONG_LAUNCH_NS;
        Task {
            gpu_uuid: self.gpu_uuid.into(),
            repeats: if is_long { REPEATS - 1 } else { REPEATS },
            ..Task::default()
        }
    }
}

async fn count_with_cupti(
    library: &Path,
    subject: &Subject<'_>,
    workplace: &Workplace,
) -> Counting {
    let task = Task {
        cupti: Some(library.into()),
        ..subject.task()
    };
    workplace.set_task(&task, subject.launch, subject.blobs)?;
    workplace.run_alone().await?;

    let answer = CuptiAnswer::read(workplace.folder()).map_err(|error| error.to_string())?;
    let calls = metrics::calls_from(subject.launch, task.repeats, &answer.calls)?;
    Ok(counted_by(answer.tool, calls))
}

/// Long names are cut, because the coordinator refuses a result that is too large.
fn counted_by(tool: String, mut calls: Vec<CallCounters>) -> HardwareCounters {
    for call in &mut calls {
        call.kernel
            .truncate(call.kernel.floor_char_boundary(MAX_COUNTED_NAME_BYTES));
        for line in &mut call.lines {
            let excess_bytes = line.file.len().saturating_sub(MAX_COUNTED_NAME_BYTES);
            line.file
                .drain(..line.file.ceil_char_boundary(excess_bytes));
        }
    }
    HardwareCounters {
        tool,
        counted_in_run: None,
        calls,
    }
}

/// Gives the cure if a tool's problem has a known one, and otherwise each tool's problem.
fn advice_for(problems: &[String]) -> String {
    let all = problems.join("; ");
    if all.contains("ERR_NVGPUCTRPERM") || all.contains("INSUFFICIENT_PRIVILEGES") {
        return PERMISSION_ADVICE.into();
    }
    if all.contains("HARDWARE_BUSY") || all.contains("driver resource was unavailable") {
        return BUSY_ADVICE.into();
    }

    let mut shortened: Vec<String> = Vec::new();
    for problem in problems {
        shortened.push(problem.chars().take(MAX_PROBLEM_CHARS).collect());
    }
    shortened.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_launch_is_counted_less_often_and_a_very_long_one_not_at_all() {
        let repeats = |time_ns| {
            let subject = Subject {
                gpu_uuid: "",
                launch: &Launch::default(),
                blobs: &Blobs::default(),
                request: &CountingRequest::default(),
                time_ns,
            };
            subject.admit().map(|()| subject.task().repeats)
        };
        assert_eq!(repeats(1e6), Ok(3));
        assert_eq!(repeats(2e9), Ok(2));
        assert!(repeats(6e9).unwrap_err().ends_with("takes under 5.00 s"));
    }
}
