//! Finds the user at the other end of a loopback connection, in the kernel's table of sockets.
//!
//! Without tokens, this is all that a coordinator and its callers know of each other.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use hyper_util::rt::TokioIo;
use procfs::net::TcpState;
use tokio::net::TcpStream;
use tonic::transport::Uri;

const ROOT: u32 = 0;
/// The table is read in pieces while it changes, so one reading can miss a socket.
const MAX_READINGS: usize = 3;

pub fn is_own_user_or_root(user: u32) -> bool {
    user == ROOT || user == rustix::process::geteuid().as_raw()
}

/// A connected socket, named by its own address and by its peer's.
#[derive(PartialEq, Eq, Hash)]
struct Connection {
    local: SocketAddr,
    remote: SocketAddr,
}

impl Connection {
    fn new(local: SocketAddr, remote: SocketAddr) -> Self {
        Self {
            local: canonical(local),
            remote: canonical(remote),
        }
    }
}

struct Listener {
    address: SocketAddr,
    user: u32,
}

/// An IPv6 socket shows an IPv4 address as `::ffff:a.b.c.d`. This returns the plain IPv4 form, so that the
/// two compare as equal.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

struct SocketTable {
    read_at: Instant,
    users_by_connection: HashMap<Connection, u32>,
    listeners: Vec<Listener>,
}

impl SocketTable {
    fn read() -> io::Result<Self> {
        let mut table = Self {
            read_at: Instant::now(),
            users_by_connection: HashMap::new(),
            listeners: Vec::new(),
        };
        let process = procfs::process::Process::myself().map_err(io::Error::other)?;
        let ipv4_sockets = process.tcp().map_err(io::Error::other)?;
        // A kernel without IPv6 has no second table.
        let ipv6_sockets = process.tcp6().unwrap_or_default();

        for socket in ipv4_sockets.into_iter().chain(ipv6_sockets) {
            // A socket that its process has closed has no inode, and would pass for root's.
            if socket.inode == 0 {
                continue;
            }
            if socket.state == TcpState::Listen {
                table.listeners.push(Listener {
                    address: canonical(socket.local_address),
                    user: socket.uid,
                });
            } else {
                let connection = Connection::new(socket.local_address, socket.remote_address);
                table.users_by_connection.insert(connection, socket.uid);
            }
        }
        Ok(table)
    }

    /// Gives a table that was read after `moment`.
    ///
    /// Reading is slow on a machine with many sockets, so connections that arrive together share one reading.
    fn read_after(moment: Instant) -> io::Result<Arc<Self>> {
        static NEWEST: Mutex<Option<Arc<SocketTable>>> = Mutex::new(None);
        let mut newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = &*newest
            && table.read_at > moment
        {
            return Ok(table.clone());
        }
        let table = Arc::new(Self::read()?);
        *newest = Some(table.clone());
        Ok(table)
    }

    fn user_listening_at(&self, server: SocketAddr) -> Option<u32> {
        let server = canonical(server);
        let on_that_address = self
            .listeners
            .iter()
            .find(|listener| listener.address == server);
        let on_all_addresses = self.listeners.iter().find(|listener| {
            listener.address.port() == server.port() && listener.address.ip().is_unspecified()
        });
        // The kernel, too, prefers a listener on the exact address to one on the wildcard address.
        Some(on_that_address.or(on_all_addresses)?.user)
    }
}

fn find_user(
    mut not_before: Instant,
    find: impl Fn(&SocketTable) -> Option<u32>,
) -> io::Result<u32> {
    for _ in 0..MAX_READINGS {
        let table = SocketTable::read_after(not_before)?;
        if let Some(user) = find(&table) {
            return Ok(user);
        }
        not_before = table.read_at;
    }
    Err(io::Error::other(
        "the socket is not in this machine's table",
    ))
}

/// Finds the user who has connected from `client` to `server`. This call blocks.
pub fn user_of_client(
    client: SocketAddr,
    server: SocketAddr,
    accepted_at: Instant,
) -> io::Result<u32> {
    let connection = Connection::new(client, server);
    find_user(accepted_at, |table| {
        table.users_by_connection.get(&connection).copied()
    })
}

/// Finds the user who listens at `server`. This call blocks.
fn user_of_listener(server: SocketAddr, connected_at: Instant) -> io::Result<u32> {
    find_user(connected_at, |table| table.user_listening_at(server))
}

/// Connects only to a coordinator that this process's own user runs, or root.
///
/// Any user may listen on a free port, and could then receive a submitter's kernels or give an agent work.
/// Root may call any user's coordinator. But once a connector has reached one other user, it refuses all
/// further ones, so that nobody can take over the port before a reconnection.
#[derive(Clone, Default)]
pub(crate) struct OwnUserConnector {
    first_other_user: Arc<OnceLock<u32>>,
}

impl OwnUserConnector {
    pub async fn connect(self, uri: Uri) -> io::Result<TokioIo<TcpStream>> {
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, uri.port_u16().unwrap_or(80))).await?;
        stream.set_nodelay(true)?;

        let server = stream.peer_addr()?;
        let connected_at = Instant::now();
        let user =
            tokio::task::spawn_blocking(move || user_of_listener(server, connected_at)).await??;
        if !self.trusts(user) {
            return Err(io::Error::other(format!(
                "another user of this machine (uid {user}) listens there, and calling another user's coordinator takes a token"
            )));
        }
        Ok(TokioIo::new(stream))
    }

    fn trusts(&self, user: u32) -> bool {
        if is_own_user_or_root(user) {
            return true;
        }
        rustix::process::geteuid().is_root() && *self.first_other_user.get_or_init(|| user) == user
    }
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
