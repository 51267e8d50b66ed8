//! Programs on the wire.

use warpfleet_model::{Program, Source, is_commit};

use super::{Malformed, blob_id, duration, ensure, required};
use crate::v1;
use crate::v1::program::{Capture, Checkout, Command, Source as WireSource};

impl From<&Program> for v1::Program {
    fn from(program: &Program) -> Self {
        let source = match program.source.clone() {
            Source::Nothing => None,
            Source::Archive(id) => Some(WireSource::ArchiveBlob(id.0.into())),
            Source::Git { url, commit } => Some(WireSource::Checkout(Checkout { url, commit })),
        };
        Self {
            source,
            build: program.build.iter().map(|step| command_of(step)).collect(),
            build_time_limit_s: program.build_limit.as_secs_f64(),
            command: Some(command_of(&program.command)),
            variables: program.variables.clone(),
            output: program.output.clone(),
            capture: program
                .captured_kernels
                .clone()
                .map(|kernel_patterns| Capture { kernel_patterns }),
        }
    }
}

impl TryFrom<v1::Program> for Program {
    type Error = Malformed;

    fn try_from(program: v1::Program) -> Result<Self, Malformed> {
        let source = match program.source {
            None => Source::Nothing,
            Some(WireSource::ArchiveBlob(id)) => Source::Archive(blob_id(&id)?),
            Some(WireSource::Checkout(Checkout { url, commit })) => {
                ensure(is_commit(&commit), "a commit must be a whole hash")?;
                Source::Git { url, commit }
            }
        };
        let mut build = Vec::new();
        for step in program.build {
            build.push(words_of(step)?);
        }
        Ok(Self {
            source,
            build,
            build_limit: duration(program.build_time_limit_s)?,
            command: words_of(required(program.command, "program's command")?)?,
            variables: program.variables,
            output: program.output,
            captured_kernels: program.capture.map(|capture| capture.kernel_patterns),
        })
    }
}

fn command_of(words: &[String]) -> Command {
    Command {
        words: words.into(),
    }
}

fn words_of(command: Command) -> Result<Vec<String>, Malformed> {
    ensure(!command.words.is_empty(), "a command is empty")?;
    Ok(command.words)
}
