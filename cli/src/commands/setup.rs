//! `setup`: the certificates and the first tokens of a fleet.

use std::net::Ipv6Addr;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use warpfleet_agent::host_name;
use warpfleet_coordinator::Role;
use warpfleet_proto::v1;
use warpfleet_proto::v1::tokens_client::TokensClient;

use crate::arguments::{Global, Setup};
use crate::credentials::{CredentialsFile, write_secret};
use crate::failure::Failure;
use crate::{connection, note};

const YEARS: i32 = 10;
const CERTIFICATE_FILES: [&str; 3] = ["ca.crt", "coordinator.crt", "coordinator.key"];
/// Each is also its token's name.
const ROLES: [&str; 2] = ["admin", "agent"];

/// The authority's key is not kept, so it can never vouch for another server.
fn certificates(hosts: &[String]) -> Result<[String; 3], rcgen::Error> {
    let year = i32::from(
        jiff::Timestamp::now()
            .to_zoned_datetime(jiff::tz::TimeZone::UTC)
            .year(),
    );
    let parameters = |names: Vec<String>, title: String| {
        let mut parameters = CertificateParams::new(names)?;
        parameters
            .distinguished_name
            .push(DnType::CommonName, title);
        (parameters.not_before, parameters.not_after) = (
            rcgen::date_time_ymd(year - 1, 1, 1),
            rcgen::date_time_ymd(year + YEARS, 12, 31),
        );
        Ok::<_, rcgen::Error>(parameters)
    };
    let mut authority = parameters(Vec::new(), "Warpfleet authority".into())?;
    (authority.is_ca, authority.key_usages) = (
        IsCa::Ca(BasicConstraints::Constrained(0)),
        vec![KeyUsagePurpose::KeyCertSign],
    );
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let names = hosts
        .iter()
        .cloned()
        .chain(["localhost", "127.0.0.1", "::1"].map(Into::into));
    let (mut server, key) = (
        parameters(names.collect(), "Warpfleet coordinator".into())?,
        KeyPair::generate()?,
    );
    (
        server.extended_key_usages,
        server.use_authority_key_identifier_extension,
    ) = (vec![ExtendedKeyUsagePurpose::ServerAuth], true);
    Ok([
        authority.pem(),
        server.signed_by(&key, &authority)?.pem(),
        key.serialize_pem(),
    ])
}

pub async fn setup(
    global: &Global,
    Setup {
        mut hosts,
        port,
        dir,
    }: Setup,
) -> Result<(), Failure> {
    let database = global.own_database("setup")?;
    hosts.extend(hosts.is_empty().then(host_name));
    let folder = dir.unwrap_or_else(|| database.with_file_name(""));
    let [certificate_files, token_files] = [
        CERTIFICATE_FILES.map(|name| folder.join(name)).to_vec(),
        ROLES
            .map(|role| folder.join(format!("{role}.toml")))
            .to_vec(),
    ];
    if let Some(file) = certificate_files
        .iter()
        .chain(&token_files)
        .find(|file| file.exists())
    {
        return Err(Failure::BadInput(format!(
            "{} exists already; remove it, or name another --dir",
            file.display()
        )));
    }
    let texts = certificates(&hosts)
        .map_err(|error| Failure::BadInput(format!("cannot make a certificate: {error}")))?;
    let mut client = TokensClient::new(connection::start_inside(&database, Role::Reader).await?);
    let tokens = client
        .list_tokens(v1::ListTokensRequest {})
        .await?
        .into_inner()
        .tokens;
    if let Some(token) = tokens
        .iter()
        .find(|token| token.revoked_at.is_none() && ROLES.contains(&token.name.as_str()))
    {
        return Err(Failure::BadInput(format!(
            "there is a token `{}` already; revoke it to set the fleet up anew",
            token.name
        )));
    }
    std::fs::create_dir_all(&folder)
        .map_err(|error| Failure::Failed(format!("cannot make {}: {error}", folder.display())))?;
    certificate_files
        .iter()
        .zip(&texts)
        .try_for_each(|(file, text)| write_secret(file, text))?;
    let host = hosts[0]
        .parse::<Ipv6Addr>()
        .map_or_else(|_| hosts[0].clone(), |address| format!("[{address}]"));
    for (role, file) in ROLES.into_iter().zip(&token_files) {
        let secret = client
            .create_token(v1::CreateTokenRequest {
                name: role.into(),
                role: role.into(),
                ..Default::default()
            })
            .await?
            .into_inner()
            .secret;
        let coordinator = Some(format!("https://{host}:{port}"));
        write_secret(
            file,
            &CredentialsFile {
                coordinator,
                token: Some(secret),
                ca: Some(texts[0].clone()),
            }
            .text()?,
        )?;
    }
    let [database, chain, key, admin, agent] = [
        &database,
        &certificate_files[1],
        &certificate_files[2],
        &token_files[0],
        &token_files[1],
    ]
    .map(|path| path.display());
    note(format!(
        "Made a certificate for {}, and the tokens `admin` and `agent`. Start the service next, or by hand:",
        hosts.join(", ")
    ));
    note(format!(
        "  warpfleet coordinator --db {database} --listen 0.0.0.0:{port} --tls-cert {chain} --tls-key {key}"
    ));
    note(format!(
        "  warpfleet agent --credentials {agent}    # on each GPU host, with a copy of that file"
    ));
    note(format!("  warpfleet agents --credentials {admin}"));
    Ok(())
}
