//! The socket to the recorder. Whoever holds its lock also holds up the launches and copies of all other threads.

use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, mem, process};

use crate::wire::{Event, SOCKET_VARIABLE, Wire};

static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);
/// Events wait here for the next launch. They may come from inside the driver, where waiting for the socket could deadlock.
static QUEUE: Mutex<Vec<Event>> = Mutex::new(Vec::new());
/// The process that has the connection, or 0 if none has. A forked child must leave it alone.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub type ConnectionGuard = MutexGuard<'static, Option<Connection>>;

pub struct Connection {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
}

impl Connection {
    /// Sends the queued events, and then `event`.
    pub fn report(&mut self, event: &Event) -> io::Result<()> {
        self.write_queued()?;
        self.send(event)
    }

    fn write_queued(&mut self) -> io::Result<()> {
        let queued = mem::take(&mut *locked(&QUEUE));
        queued
            .iter()
            .try_for_each(|event| event.write_to(&mut self.writer))
    }

    pub fn send(&mut self, message: &impl Wire) -> io::Result<()> {
        message.write_to(&mut self.writer)?;
        self.writer.flush()
    }

    pub fn receive<T: Wire>(&mut self) -> io::Result<T> {
        T::read_from(&mut self.reader)
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether there is a recorder.
pub fn open() -> bool {
    let path = env::var_os(SOCKET_VARIABLE).unwrap_or_default();
    let Ok(socket) = UnixStream::connect(path) else {
        return false;
    };
    let Ok(same_socket) = socket.try_clone() else {
        return false;
    };
    *lock() = Some(Connection {
        reader: BufReader::new(socket),
        writer: BufWriter::new(same_socket),
    });
    OWNER.store(process::id(), Ordering::Relaxed);
    true
}

pub fn close(guard: &mut ConnectionGuard) {
    OWNER.store(0, Ordering::Relaxed);
    **guard = None;
}

pub fn is_open_in_this_process() -> bool {
    OWNER.load(Ordering::Relaxed) == process::id()
}

pub fn lock() -> ConnectionGuard {
    locked(&CONNECTION)
}

/// An event that only repeats the one before it is dropped, so that copies without launches do not fill the memory.
pub fn queue(event: Event) {
    let mut queue = locked(&QUEUE);
    if is_open_in_this_process() && queue.last() != Some(&event) {
        queue.push(event);
    }
}

pub fn send_queued() {
    if let Some(connection) = lock().as_mut() {
        _ = connection
            .write_queued()
            .and_then(|()| connection.writer.flush());
    }
}
