//! Works out, from the common options and the environment, which database or coordinator a command uses.

mod credentials;

use std::path::PathBuf;

use warpfleet_coordinator::Role;
use warpfleet_proto::{Channel, root_cause};
use warpfleet_store::daemon_address;

pub use self::credentials::{CredentialPaths, CredentialsFile, write_secret};
use crate::arguments::{DEFAULT_ADDRESS, Global};
use crate::client::Client;
use crate::failure::Failure;
use crate::output::Format;
use crate::system::folders::data_folder;
use crate::system::variable;

/// What every command is given.
pub struct Context {
    pub format: Format,
    pub credential_paths: CredentialPaths,
    pub credentials: CredentialsFile,
    /// The options that another command must repeat to reach the same results.
    pub source_options: Vec<String>,
    /// The value of `--coordinator`.
    coordinator_option: Option<String>,
    /// The value of `--db`.
    database_option: Option<PathBuf>,
}

impl Context {
    pub fn new(options: Global) -> Result<Self, Failure> {
        let credential_paths = CredentialPaths::find(&options);
        Ok(Self {
            format: options.format,
            credentials: CredentialsFile::load(&credential_paths)?,
            credential_paths,
            source_options: source_options(&options),
            coordinator_option: options.coordinator,
            database_option: options.db,
        })
    }

    /// The path of the database, which need not exist.
    pub fn database(&self) -> Result<PathBuf, Failure> {
        if let Some(path) = &self.database_option {
            return Ok(path.clone());
        }
        match variable("WARPFLEET_DB") {
            Some(path) => Ok(path.into()),
            None => Ok(data_folder()?.join("warpfleet.db")),
        }
    }

    /// Refuses a `--db` that does not exist, since its name may be mistyped. The default database may be missing.
    pub fn existing_database(&self) -> Result<PathBuf, Failure> {
        let path = self.database()?;
        if self.database_option.is_some() && !path.exists() {
            return Err(Failure::BadInput(format!(
                "there is no database {}; `warpfleet run` makes one",
                path.display()
            )));
        }
        Ok(path)
    }

    /// The database, for a command that works on the file itself and so cannot use a coordinator.
    pub fn local_database(&self, command: &str) -> Result<PathBuf, Failure> {
        match self.named_coordinator() {
            Some(url) => Err(Failure::BadInput(format!(
                "`{command}` works on a database file, not on {url}: name one with --db"
            ))),
            None => self.database(),
        }
    }

    /// The URL that the user has given. Options come first, then the variable, then the credentials file.
    pub fn named_coordinator(&self) -> Option<String> {
        if let Some(url) = &self.coordinator_option {
            return Some(url.clone());
        }
        if self.database_option.is_some() {
            return None;
        }
        match variable("WARPFLEET_COORDINATOR") {
            Some(url) => Some(url.to_string_lossy().into()),
            None => self.credentials.coordinator.clone(),
        }
    }

    /// The URL of the coordinator that was named, or else of the daemon that serves the database.
    pub fn fleet_url(&self) -> Option<String> {
        self.named_coordinator()
            .or_else(|| daemon_address(&self.database().ok()?))
    }

    /// The URL for a command that cannot work without a daemon.
    pub fn daemon_url(&self) -> Result<String, Failure> {
        if let Some(url) = self.fleet_url() {
            return Ok(url);
        }
        match &self.database_option {
            None => Ok(DEFAULT_ADDRESS.into()),
            Some(path) => Err(Failure::Failed(format!(
                "no coordinator serves {}: start one, or use `warpfleet run`",
                path.display()
            ))),
        }
    }

    /// Connects to the daemon if there is one, and otherwise serves the database inside this process.
    pub async fn client(&self) -> Result<Client, Failure> {
        match self.fleet_url() {
            Some(url) => self.connect(&url).await,
            None => Client::in_process(&self.existing_database()?, Role::Reader).await,
        }
    }

    pub async fn connect_to_daemon(&self) -> Result<Client, Failure> {
        self.connect(&self.daemon_url()?).await
    }

    pub async fn connect(&self, url: &str) -> Result<Client, Failure> {
        let credentials = self.credentials.for_grpc()?;
        let endpoint = credentials.endpoint(url).map_err(Failure::BadInput)?;
        match credentials.connect(&endpoint).await {
            Ok(channel) => Ok(Client::new(channel)),
            Err(error) => Err(cannot_reach(url, &root_cause(&error))),
        }
    }

    /// Returns a channel that connects with its first call.
    pub fn lazy_channel(&self, url: &str) -> Result<Channel, Failure> {
        let credentials = self.credentials.for_grpc()?;
        let endpoint = credentials.endpoint(url).map_err(Failure::BadInput)?;
        Ok(credentials.connect_lazily(&endpoint))
    }
}

fn source_options(options: &Global) -> Vec<String> {
    let mut words = Vec::new();
    if let Some(url) = &options.coordinator {
        words.extend(["--coordinator".into(), url.clone()]);
    }
    for (name, path) in [
        ("--db", &options.db),
        ("--credentials", &options.credentials_file),
        ("--token-file", &options.token_file),
        ("--ca-file", &options.ca_file),
    ] {
        if let Some(path) = path {
            words.extend([name.into(), path.to_string_lossy().into()]);
        }
    }
    words
}

fn cannot_reach(url: &str, cause: &str) -> Failure {
    let advice = if cause.contains("certificate") {
        "--credentials or --ca-file names its authority, and the URL must have one of its certificate's names"
    } else if cause.contains("corrupt message") {
        "it does not seem to use TLS"
    } else if cause.contains("another user") {
        "give one with --credentials, or run your own coordinator on another port"
    } else {
        "is `warpfleet coordinator` running?"
    };
    Failure::Failed(format!(
        "cannot reach a coordinator at {url}: {cause}; {advice}"
    ))
}
