//! Which user of this machine is at the other end of a loopback connection, by the kernel's table of sockets.
//!
//! Without tokens, this is all that a coordinator and its callers know of each other.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use hyper_util::rt::TokioIo;
use procfs::net::{TcpNetEntry, TcpState};
use tokio::net::TcpStream;
use tonic::transport::Uri;

const ROOT: u32 = 0;
/// The table is read in pieces while it changes, so one reading can miss a socket.
const READINGS: usize = 3;

pub fn is_own_user_or_root(user: u32) -> bool {
    user == ROOT || user == rustix::process::geteuid().as_raw()
}

struct Table {
    read_at: Instant,
    /// By a socket's own address and its peer's.
    connected: HashMap<(SocketAddr, SocketAddr), u32>,
    listening: Vec<(SocketAddr, u32)>,
}

/// An IPv4 address has a second spelling in an IPv6 socket.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

impl Table {
    fn read() -> io::Result<Self> {
        let mut table = Self {
            read_at: Instant::now(),
            connected: HashMap::new(),
            listening: Vec::new(),
        };
        let process = procfs::process::Process::myself().map_err(io::Error::other)?;
        // A kernel without IPv6 has no second table.
        let sockets = process
            .tcp()
            .map_err(io::Error::other)?
            .into_iter()
            .chain(process.tcp6().unwrap_or_default());
        // A socket that its process has closed has no inode, and shows as root's.
        for TcpNetEntry {
            local_address,
            remote_address,
            state,
            uid,
            ..
        } in sockets.filter(|it| it.inode != 0)
        {
            if state == TcpState::Listen {
                table.listening.push((canonical(local_address), uid));
            } else {
                table
                    .connected
                    .insert((canonical(local_address), canonical(remote_address)), uid);
            }
        }
        Ok(table)
    }

    /// Connections that arrive together share one reading, which takes as long as the machine has sockets.
    fn read_after(moment: Instant) -> io::Result<Arc<Self>> {
        static NEWEST: Mutex<Option<Arc<Table>>> = Mutex::new(None);
        let mut newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        match &*newest {
            Some(table) if table.read_at > moment => Ok(table.clone()),
            _ => Ok(newest.insert(Self::read()?.into()).clone()),
        }
    }
}

fn look_up<T>(mut not_before: Instant, find: impl Fn(&Table) -> Option<T>) -> io::Result<T> {
    for _ in 0..READINGS {
        let table = Table::read_after(not_before)?;
        if let Some(found) = find(&table) {
            return Ok(found);
        }
        not_before = table.read_at;
    }
    Err(io::Error::other(
        "the socket is not in this machine's table",
    ))
}

/// Blocks.
pub fn user_of_client(
    client: SocketAddr,
    server: SocketAddr,
    accepted_at: Instant,
) -> io::Result<u32> {
    look_up(accepted_at, |table| {
        table
            .connected
            .get(&(canonical(client), canonical(server)))
            .copied()
    })
}

/// Blocks.
fn user_of_listener(server: SocketAddr, connected_at: Instant) -> io::Result<u32> {
    let server = canonical(server);
    look_up(connected_at, |table| {
        let on_port = table
            .listening
            .iter()
            .filter(|(address, _)| address.port() == server.port());
        let matching =
            on_port.filter(|(address, _)| *address == server || address.ip().is_unspecified());
        // The kernel prefers a socket with the very address to one that listens on all.
        matching
            .min_by_key(|(address, _)| address.ip().is_unspecified())
            .map(|&(_, user)| user)
    })
}

/// Connects only to a coordinator of one's own or of root, since any user may listen on a free port, and would then be
/// sent one's kernels or could give one's agent work. Root may call any user's, but stays with the first that it meets.
pub(crate) async fn connect_to_own(
    uri: Uri,
    first_user: Arc<OnceLock<u32>>,
) -> io::Result<TokioIo<TcpStream>> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, uri.port_u16().unwrap_or(80))).await?;
    stream.set_nodelay(true)?;
    let server = stream.peer_addr()?;
    let connected_at = Instant::now();
    let user =
        tokio::task::spawn_blocking(move || user_of_listener(server, connected_at)).await??;
    let is_root = rustix::process::geteuid().is_root();
    if is_own_user_or_root(user) || (is_root && *first_user.get_or_init(|| user) == user) {
        return Ok(TokioIo::new(stream));
    }
    Err(io::Error::other(format!(
        "another user of this machine (uid {user}) listens there, and calling another user's coordinator takes a token"
    )))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_ends_are_known_while_they_are_open_and_a_closed_one_is_nobodys() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        let own = rustix::process::geteuid().as_raw();
        assert_eq!(user_of_client(client, server, Instant::now()).unwrap(), own);
        assert_eq!(user_of_listener(server, Instant::now()).unwrap(), own);
        drop(stream);
        assert!(user_of_client(client, server, Instant::now()).is_err());
    }
}
