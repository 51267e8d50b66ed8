//! Programs on the wire.

use warpfleet_model::{Program, Source, is_commit};

use crate::v1::program::{Checkout, Command, Source as WireSource};
use crate::{Malformed, blob_id, duration, ensure, required, v1};

impl From<&Program> for v1::Program {
    fn from(program: &Program) -> Self {
        let command = |words: &Vec<String>| Command {
            words: words.clone(),
        };
        Self {
            source: match program.source.clone() {
                Source::Nothing => None,
                Source::Archive(id) => Some(WireSource::ArchiveBlob(id.0.into())),
                Source::Git { url, commit } => Some(WireSource::Checkout(Checkout { url, commit })),
            },
            build: program.build.iter().map(command).collect(),
            build_time_limit_s: program.build_limit.as_secs_f64(),
            command: Some(command(&program.command)),
            variables: program.variables.clone(),
            output: program.output.clone(),
        }
    }
}

impl TryFrom<v1::Program> for Program {
    type Error = Malformed;

    fn try_from(wire: v1::Program) -> Result<Self, Malformed> {
        let words =
            |Command { words }| ensure(!words.is_empty(), "a command is empty").map(|()| words);
        Ok(Self {
            source: match wire.source {
                None => Source::Nothing,
                Some(WireSource::ArchiveBlob(id)) => Source::Archive(blob_id(&id)?),
                Some(WireSource::Checkout(Checkout { url, commit })) => {
                    ensure(is_commit(&commit), "a commit must be a whole hash")
                        .map(|()| Source::Git { url, commit })?
                }
            },
            build: wire
                .build
                .into_iter()
                .map(words)
                .collect::<Result<_, _>>()?,
            build_limit: duration(wire.build_time_limit_s)?,
            command: words(required(wire.command, "program's command")?)?,
            variables: wire.variables,
            output: wire.output,
        })
    }
}
