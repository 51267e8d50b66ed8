//! Answers the recorder's requests while the program is paused.

use std::{env, io};

use crate::connection::{self, Connection, ConnectionGuard};
use crate::driver::{self, Handle};
use crate::wire::{Answer, Bytes, Event, Request};
use crate::{cupti, images};

#[derive(PartialEq)]
pub enum Next {
    RunOn,
    ReportEnd,
}

/// `module` is that of the launch's kernel. If the recorder has gone, the connection is closed for good.
pub fn report_and_serve(guard: &mut ConnectionGuard, event: &Event, module: Handle) -> Next {
    let Some(connection) = guard.as_mut() else {
        return Next::RunOn;
    };
    let served = connection
        .report(event)
        .and_then(|()| serve(connection, module));
    served.unwrap_or_else(|_| {
        connection::close(guard);
        Next::RunOn
    })
}

fn serve(connection: &mut Connection, module: Handle) -> io::Result<Next> {
    loop {
        let answer = match connection.receive()? {
            Request::Proceed => return Ok(Next::RunOn),
            Request::ProceedAndReport => return Ok(Next::ReportEnd),
            Request::Synchronise => driver::synchronise().map(|()| {
                cupti::flush_times();
                Answer::Done
            }),
            Request::ReadMemory { address, bytes } => {
                driver::read_memory(address, bytes).map(|contents| Answer::Memory {
                    contents: Bytes(contents),
                })
            }
            Request::FindVariable { name } => match driver::variable(module, &name) {
                Some(range) => Ok(Answer::Variable {
                    address: range.start,
                    bytes: range.end - range.start,
                }),
                None => Err(format!("the module has no variable {name}")),
            },
            Request::ReadImage => Ok(Answer::Image {
                image: Bytes(
                    images::find(module)
                        .map(|image| image.bytes.to_vec())
                        .unwrap_or_default(),
                ),
                triton_cache: triton_cache(),
            }),
        };
        connection.send(&answer.unwrap_or_else(|text| Answer::Failed { text }))?;
    }
}

/// This is read in the program, since `torch.compile` sets the variable while it runs.
fn triton_cache() -> String {
    env::var("TRITON_CACHE_DIR").unwrap_or_else(|_| {
        let home = env::var("TRITON_HOME").or(env::var("HOME"));
        format!("{}/.triton/cache", home.unwrap_or_default())
    })
}
