//! Finds a command's token and certificate authority. A token is never an argument, which other users could read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpfleet_proto::{Bearer, Credentials};

use crate::arguments::Global;
use crate::failure::Failure;
use crate::system::variable;

const MAX_FILE_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The files that `--credentials`, `--token-file` and `--ca-file` name, or else their variables.
pub struct CredentialPaths {
    pub credentials: Option<PathBuf>,
    pub token: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

impl CredentialPaths {
    pub(super) fn find(options: &Global) -> Self {
        Self {
            credentials: option_or_variable(&options.credentials_file, "WARPFLEET_CREDENTIALS"),
            token: option_or_variable(&options.token_file, "WARPFLEET_TOKEN_FILE"),
            authority: option_or_variable(&options.ca_file, "WARPFLEET_CA_FILE"),
        }
    }
}

fn option_or_variable(option: &Option<PathBuf>, name: &str) -> Option<PathBuf> {
    option.clone().or_else(|| variable(name).map(PathBuf::from))
}

/// All that it takes to call one coordinator.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CredentialsFile {
    pub coordinator: Option<String>,
    pub token: Option<String>,
    /// The certificate authority, in PEM form.
    pub ca: Option<String>,
}

impl CredentialsFile {
    /// A token or an authority that is given by itself replaces the one in the credentials file.
    pub(super) fn load(paths: &CredentialPaths) -> Result<Self, Failure> {
        let mut file = match &paths.credentials {
            Some(path) => Self::read(path)?,
            None => Self::default(),
        };
        if let Some(path) = &paths.token {
            file.token = Some(read_text(path)?);
        } else if let Some(token) = variable("WARPFLEET_TOKEN") {
            file.token = Some(token.to_string_lossy().into());
        }
        if let Some(path) = &paths.authority {
            file.ca = Some(read_text(path)?);
        }
        Ok(file)
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        let text = read_text(path)?;
        // The parser's own message is not shown, because it would quote the line with the token.
        let file: Self = toml::from_str(&text).map_err(|error| match error.span() {
            Some(span) => malformed(path, &format!(", line {}", line_number(&text, span.start))),
            None => malformed(path, ""),
        })?;
        if file.token.is_none() && file.coordinator.is_none() {
            return Err(malformed(path, " has no token"));
        }
        Ok(file)
    }

    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        let text = toml::to_string(self).map_err(|error| Failure::Failed(error.to_string()))?;
        write_secret(path, &text)
    }

    /// Validates the token and the authority, and puts them into the form that a connection needs.
    pub fn for_grpc(&self) -> Result<Credentials, Failure> {
        let bearer = match &self.token {
            Some(token) => Bearer::new(token.trim()),
            None => Some(Bearer::default()),
        };
        let Some(bearer) = bearer else {
            return Err(Failure::BadInput(
                "the token is empty, or is not one word; a TOML file goes in --credentials".into(),
            ));
        };
        if let Some(pem) = &self.ca
            && !pem.contains("-----BEGIN CERTIFICATE-----")
        {
            return Err(Failure::BadInput(
                "the certificate authority is no certificate in PEM form".into(),
            ));
        }
        Ok(Credentials {
            bearer,
            authority: self.ca.clone(),
        })
    }
}

fn malformed(path: &Path, detail: &str) -> Failure {
    let shape = "a credentials file is TOML with the strings `coordinator`, `token` and `ca`";
    Failure::BadInput(format!(
        "{}{detail}: {shape}; a bare token goes in --token-file",
        path.display()
    ))
}

fn line_number(text: &str, offset: usize) -> usize {
    let earlier_bytes = text.bytes().take(offset);
    earlier_bytes.filter(|&byte| byte == b'\n').count() + 1
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text))
        .map_err(|error| Failure::BadInput(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).into())
}

/// Writes a new file that only its owner can read. It never replaces a file.
pub fn write_secret(path: &Path, text: &str) -> Result<(), Failure> {
    write_private_file(path, text).map_err(|error| Failure::cannot_write(path, &error))
}

fn write_private_file(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}
