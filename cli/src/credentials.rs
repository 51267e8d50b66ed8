//! Where a command finds its token and its certificate authority. Never in an argument, which others could read.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpfleet_proto::{Bearer, Credentials};

use crate::arguments::Global;
use crate::connection::variable;
use crate::failure::Failure;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// All that it takes to call one coordinator.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CredentialsFile {
    pub coordinator: Option<String>,
    pub token: Option<String>,
    /// As PEM.
    pub ca: Option<String>,
}

fn read(path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text));
    read.map_err(|error| Failure::BadInput(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Only its owner can read it. Never replaces a file.
pub fn write_secret(path: &Path, text: &str) -> Result<(), Failure> {
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    let written = file.and_then(|mut file| {
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())
    });
    written.map_err(|error| Failure::Failed(format!("cannot write {}: {error}", path.display())))
}

impl Global {
    /// Those of `--credentials`, `--token-file` and `--ca-file`, or else of their variables.
    pub fn credential_files(&self) -> [Option<PathBuf>; 3] {
        [
            (&self.credentials_file, "WARPFLEET_CREDENTIALS"),
            (&self.token_file, "WARPFLEET_TOKEN_FILE"),
            (&self.ca_file, "WARPFLEET_CA_FILE"),
        ]
        .map(|(option, name)| option.clone().or_else(|| variable(name).map(PathBuf::from)))
    }
}

impl CredentialsFile {
    /// A token or an authority that is named by itself beats the file's.
    pub fn find(global: &Global) -> Result<Self, Failure> {
        let [credentials_file, token_file, ca_file] = global.credential_files();
        let mut found = credentials_file
            .map(|path| Self::read(&path))
            .transpose()?
            .unwrap_or_default();
        if let Some(path) = token_file {
            found.token = Some(read(&path)?);
        } else if let Some(token) = variable("WARPFLEET_TOKEN") {
            found.token = Some(token.to_string_lossy().into());
        }
        if let Some(path) = ca_file {
            found.ca = Some(read(&path)?);
        }
        Ok(found)
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        // The parser's own message would quote the line with the token.
        let malformed = |place: String| {
            let shape =
                "a credentials file is TOML with the strings `coordinator`, `token` and `ca`";
            Failure::BadInput(format!(
                "{}{place}: {shape}; a bare token goes in --token-file",
                path.display()
            ))
        };
        let text = read(path)?;
        let line_of = |at: usize| {
            format!(
                ", line {}",
                text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
            )
        };
        let file: Self = toml::from_str(&text).map_err(|error| {
            malformed(
                error
                    .span()
                    .map(|span| line_of(span.start))
                    .unwrap_or_default(),
            )
        })?;
        if file.token.is_some() || file.coordinator.is_some() {
            Ok(file)
        } else {
            Err(malformed(" has no token".into()))
        }
    }

    pub fn text(&self) -> Result<String, Failure> {
        toml::to_string(self).map_err(|error| Failure::Failed(error.to_string()))
    }

    pub fn credentials(&self) -> Result<Credentials, Failure> {
        let malformed = || {
            Failure::BadInput(
                "the token is empty, or is not one word; a TOML file goes in --credentials".into(),
            )
        };
        let bearer = self
            .token
            .as_ref()
            .map(|token| Bearer::new(token.trim()).ok_or_else(malformed))
            .transpose()?;
        if self
            .ca
            .as_ref()
            .is_some_and(|pem| !pem.contains("-----BEGIN CERTIFICATE-----"))
        {
            return Err(Failure::BadInput(
                "the certificate authority is no certificate in PEM form".into(),
            ));
        }
        Ok(Credentials {
            bearer: bearer.unwrap_or_default(),
            authority: self.ca.clone(),
        })
    }
}
