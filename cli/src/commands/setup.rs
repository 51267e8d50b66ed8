//! `setup`: makes the certificates and the first tokens of a fleet.

use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use warpfleet_agent::host_name;
use warpfleet_coordinator::Role;
use warpfleet_model::TokenRole;

use crate::arguments::Setup;
use crate::client::{Client, TokenRequest};
use crate::console::note;
use crate::context::{Context, CredentialsFile, write_secret};
use crate::failure::Failure;

const CERTIFICATE_YEARS: i32 = 10;
/// Each of these roles gets a token, which is named after the role.
const ROLES: [TokenRole; 2] = [TokenRole::Admin, TokenRole::Agent];

pub async fn setup(context: &Context, options: Setup) -> Result<(), Failure> {
    let database = context.local_database("setup")?;
    let mut hosts = options.hosts;
    if hosts.is_empty() {
        hosts.push(host_name());
    }
    let files = Files::in_folder(options.dir.unwrap_or_else(|| database.with_file_name("")));

    // No certificate, key or token is written until all checks have passed.
    files.require_absent()?;
    let certificates = Certificates::generate(&hosts)
        .map_err(|error| Failure::BadInput(format!("cannot make a certificate: {error}")))?;
    let client = Client::in_process(&database, Role::Reader).await?;
    require_unused_token_names(&client).await?;

    files.write_certificates(&certificates)?;
    for role in ROLES {
        let request = TokenRequest {
            name: role.to_string(),
            role,
            allow_programs: false,
            lifetime: None,
        };
        let credentials = CredentialsFile {
            coordinator: Some(coordinator_url(&hosts[0], options.port)),
            token: Some(client.create_token(request).await?.secret),
            ca: Some(certificates.authority.clone()),
        };
        credentials.write(&files.credentials_of(role))?;
    }

    note(format!(
        "Made a certificate for {}, and the tokens `admin` and `agent`. Start the service next, or by hand:",
        hosts.join(", ")
    ));
    print_next_commands(&database, options.port, &files);
    Ok(())
}

async fn require_unused_token_names(client: &Client) -> Result<(), Failure> {
    let names = ROLES.map(|role| role.to_string());
    for token in client.tokens().await? {
        if token.revoked_at.is_none() && names.contains(&token.name) {
            return Err(Failure::BadInput(format!(
                "there is a token `{}` already; revoke it to set the fleet up anew",
                token.name
            )));
        }
    }
    Ok(())
}

fn coordinator_url(host: &str, port: u16) -> String {
    match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("https://[{address}]:{port}"),
        Err(_) => format!("https://{host}:{port}"),
    }
}

fn print_next_commands(database: &Path, port: u16, files: &Files) {
    note(format!(
        "  warpfleet coordinator --db {} --listen 0.0.0.0:{port} --tls-cert {} --tls-key {}",
        database.display(),
        files.certificate.display(),
        files.key.display()
    ));
    note(format!(
        "  warpfleet agent --credentials {}    # on each GPU host, with a copy of that file",
        files.credentials_of(TokenRole::Agent).display()
    ));
    note(format!(
        "  warpfleet agents --credentials {}",
        files.credentials_of(TokenRole::Admin).display()
    ));
}

/// The paths of the files that `setup` writes.
struct Files {
    folder: PathBuf,
    authority: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
}

impl Files {
    fn in_folder(folder: PathBuf) -> Self {
        Self {
            authority: folder.join("ca.crt"),
            certificate: folder.join("coordinator.crt"),
            key: folder.join("coordinator.key"),
            folder,
        }
    }

    fn credentials_of(&self, role: TokenRole) -> PathBuf {
        self.folder.join(format!("{role}.toml"))
    }

    fn require_absent(&self) -> Result<(), Failure> {
        let credentials = ROLES.map(|role| self.credentials_of(role));
        for file in [&self.authority, &self.certificate, &self.key]
            .into_iter()
            .chain(&credentials)
        {
            if file.exists() {
                return Err(Failure::BadInput(format!(
                    "{} exists already; remove it, or name another --dir",
                    file.display()
                )));
            }
        }
        Ok(())
    }

    fn write_certificates(&self, certificates: &Certificates) -> Result<(), Failure> {
        std::fs::create_dir_all(&self.folder).map_err(|error| {
            Failure::Failed(format!("cannot make {}: {error}", self.folder.display()))
        })?;
        write_secret(&self.authority, &certificates.authority)?;
        write_secret(&self.certificate, &certificates.server)?;
        write_secret(&self.key, &certificates.server_key)
    }
}

/// All three texts are in PEM form. The authority's key is not kept, so it can never vouch for another server.
struct Certificates {
    authority: String,
    server: String,
    server_key: String,
}

impl Certificates {
    fn generate(hosts: &[String]) -> Result<Self, rcgen::Error> {
        let mut authority = parameters("Warpfleet authority", Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut names = hosts.to_vec();
        names.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        let mut server = parameters("Warpfleet coordinator", names)?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let server_key = KeyPair::generate()?;

        Ok(Self {
            authority: authority.pem(),
            server: server.signed_by(&server_key, &authority)?.pem(),
            server_key: server_key.serialize_pem(),
        })
    }
}

fn parameters(
    common_name: &str,
    host_names: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let year = i32::from(Timestamp::now().to_zoned_datetime(TimeZone::UTC).year());
    let mut parameters = CertificateParams::new(host_names)?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, common_name);
    parameters.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
    parameters.not_after = rcgen::date_time_ymd(year + CERTIFICATE_YEARS, 12, 31);
    Ok(parameters)
}
