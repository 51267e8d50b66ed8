//! `token`: who may call.

use std::path::Path;

use serde_json::json;
use warpfleet_coordinator::{NO_SUCH_TOKEN, Role};
use warpfleet_proto::v1::tokens_client::TokensClient;
use warpfleet_proto::{Channel, required, v1};
use warpfleet_results::records::adoption_command;

use crate::arguments::{Global, TokenAction};
use crate::credentials::{CredentialsFile, write_secret};
use crate::destination::require_outside_database;
use crate::failure::Failure;
use crate::output::{self, Format, Listing};
use crate::{connection, note};

const COLUMNS: &[&str] = &[
    "name",
    "role",
    "allow_programs",
    "created_at",
    "revoked_at",
    "expires_at",
    "author",
];

/// Whoever can write the file needs no token, which is the way back in when all are lost.
async fn client(global: &Global, may_make_file: bool) -> Result<TokensClient<Channel>, Failure> {
    let channel = match global.named_coordinator() {
        Some(url) => global.connect(&url).await?,
        None if may_make_file => {
            connection::start_inside(&global.database()?, Role::Reader).await?
        }
        None => connection::start_inside(&global.existing_database()?, Role::Reader).await?,
    };
    Ok(TokensClient::new(channel))
}

pub async fn token(global: &Global, action: Option<TokenAction>) -> Result<(), Failure> {
    match action.unwrap_or(TokenAction::List) {
        TokenAction::Create {
            name,
            role,
            allow_programs,
            expires,
            output,
        } => {
            let lifetime_s = expires.map(|lifetime| lifetime.as_secs());
            let request = v1::CreateTokenRequest {
                name,
                role,
                allow_programs,
                lifetime_s,
            };
            create(
                global,
                &mut client(global, true).await?,
                request,
                output.as_deref(),
            )
            .await
        }
        TokenAction::List => {
            let answer = client(global, false)
                .await?
                .list_tokens(v1::ListTokensRequest {})
                .await?;
            print(global, &answer.into_inner().tokens)
        }
        TokenAction::Revoke { name } => revoke(global, name).await,
    }
}

fn print(global: &Global, tokens: &[v1::Token]) -> Result<(), Failure> {
    let records = tokens.iter().map(|token| json!(token)).collect();
    let if_empty = "No tokens, so only the coordinator's own user and root are let in. `warpfleet token create` makes one.";
    Ok(Listing {
        name: "tokens",
        columns: COLUMNS,
        records,
        if_empty,
    }
    .print(global.format)?)
}

async fn revoke(global: &Global, name: String) -> Result<(), Failure> {
    let mut client = match client(global, false).await {
        Err(Failure::NoRoom(_)) => {
            if !warpfleet_coordinator::revoke_without_room(&global.database()?, &name)? {
                return Err(Failure::BadInput(NO_SUCH_TOKEN.into()));
            }
            note(
                "Revoked. The disk is full, so an alert will name the token's schedules once there is room.",
            );
            return Ok(());
        }
        client => client?,
    };
    let v1::RevokeTokenResponse {
        token,
        schedules,
        runs,
    } = client
        .revoke_token(v1::RevokeTokenRequest { name })
        .await?
        .into_inner();
    for schedule in &schedules {
        let command = adoption_command(schedule);
        note(format!(
            "Its schedule {} has stopped. With another token, `{command}` starts it again.",
            schedule.name
        ));
    }
    runs.iter()
        .for_each(|run| note(format!("Its run {run} is cancelled.")));
    print(global, &[required(token, "token")?])
}

async fn create(
    global: &Global,
    client: &mut TokensClient<Channel>,
    request: v1::CreateTokenRequest,
    path: Option<&Path>,
) -> Result<(), Failure> {
    let place = match global.named_coordinator() {
        Some(url) => url,
        None => global.database()?.display().to_string(),
    };
    // A token that could not be written down would be of no use.
    if let Some(path) = path {
        require_outside_database(global, path)?;
        write_secret(path, "")?;
        std::fs::remove_file(path)?;
    }
    let v1::CreateTokenResponse { token, secret } =
        client.create_token(request).await?.into_inner();
    let mut record = json!(required(token, "token")?);
    if let Some(path) = path {
        let coordinator = global
            .named_coordinator()
            .or(global.credentials.coordinator.clone());
        let rest = if coordinator.is_some() {
            ""
        } else {
            " --coordinator URL`, and with TLS `--ca-file ca.crt"
        };
        write_secret(
            path,
            &CredentialsFile {
                coordinator,
                token: Some(secret),
                ca: global.credentials.ca.clone(),
            }
            .text()?,
        )?;
        note(format!(
            "Wrote {0}, for {place}. Its holder needs `--credentials {0}{rest}`.",
            path.display()
        ));
        if global.format == Format::Json {
            output::print_json(&record)?;
        }
        return Ok(());
    }
    note(format!("This token for {place} is shown only once."));
    if global.format == Format::Json {
        record["token"] = secret.into();
        return Ok(output::print_json(&record)?);
    }
    Ok(output::print(|out| writeln!(out, "{secret}"))?)
}
