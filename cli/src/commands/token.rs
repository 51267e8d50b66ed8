//! `token`: makes, lists and revokes the tokens that let callers in.

use std::path::Path;

use serde::Serialize;
use strum::VariantNames;
use warpfleet_coordinator::{NO_SUCH_TOKEN, Role};
use warpfleet_model::{Token, TokenRole};
use warpfleet_wording::not_among;

use super::destination::require_outside_database;
use crate::arguments::TokenAction;
use crate::client::{Client, CreatedToken, TokenRequest};
use crate::console::note;
use crate::context::{Context, CredentialsFile, write_secret};
use crate::failure::Failure;
use crate::output::{self, Column, Field, Format, Listing};

pub async fn token(context: &Context, action: Option<TokenAction>) -> Result<(), Failure> {
    match action.unwrap_or(TokenAction::List) {
        TokenAction::Create {
            name,
            role,
            allow_programs,
            expires,
            output,
        } => {
            let request = TokenRequest {
                name,
                role: parse_role(&role)?,
                allow_programs,
                lifetime: expires,
            };
            create(context, request, output.as_deref()).await
        }
        TokenAction::List => print_tokens(&connect(context).await?.tokens().await?, context.format),
        TokenAction::Revoke { name } => revoke(context, name).await,
    }
}

fn parse_role(text: &str) -> Result<TokenRole, Failure> {
    text.trim()
        .parse()
        .map_err(|_| Failure::BadInput(not_among("role", text, TokenRole::VARIANTS)))
}

/// Unless a coordinator is named, this opens the file itself, even if a daemon serves it.
///
/// Whoever can write the file therefore needs no token, which is the way back in when all tokens are lost.
async fn connect(context: &Context) -> Result<Client, Failure> {
    match context.named_coordinator() {
        Some(url) => context.connect(&url).await,
        None => Client::in_process(&context.existing_database()?, Role::Reader).await,
    }
}

async fn create(
    context: &Context,
    request: TokenRequest,
    file: Option<&Path>,
) -> Result<(), Failure> {
    // This connects as `connect` does, but makes the database if it is missing.
    let client;
    let fleet;
    if let Some(url) = context.named_coordinator() {
        client = context.connect(&url).await?;
        fleet = url;
    } else {
        let database = context.database()?;
        client = Client::in_process(&database, Role::Reader).await?;
        fleet = database.display().to_string();
    }

    let Some(path) = file else {
        let created = client.create_token(request).await?;
        note(format!("This token for {fleet} is shown only once."));
        return print_secret(&created, context.format);
    };
    require_writable(context, path)?;
    let created = client.create_token(request).await?;
    write_credentials(context, created.secret, path, &fleet)?;
    if context.format == Format::Json {
        output::print_json(&created.token)?;
    }
    Ok(())
}

/// This is tried before a token is made, since a token that could not be written down would be of no use.
fn require_writable(context: &Context, path: &Path) -> Result<(), Failure> {
    require_outside_database(context, path)?;
    write_secret(path, "")?;
    Ok(std::fs::remove_file(path)?)
}

/// `fleet` is the URL or the database that the token is for.
fn write_credentials(
    context: &Context,
    secret: String,
    path: &Path,
    fleet: &str,
) -> Result<(), Failure> {
    let credentials = CredentialsFile {
        coordinator: context
            .named_coordinator()
            .or(context.credentials.coordinator.clone()),
        token: Some(secret),
        ca: context.credentials.ca.clone(),
    };
    credentials.write(path)?;

    let path = path.display();
    let needed = match credentials.coordinator {
        Some(_) => format!("`--credentials {path}`"),
        None => {
            format!("`--credentials {path} --coordinator URL`, and with TLS `--ca-file ca.crt`")
        }
    };
    note(format!(
        "Wrote {path}, for {fleet}. Its holder needs {needed}."
    ));
    Ok(())
}

#[derive(Serialize)]
struct TokenWithSecret<'a> {
    #[serde(flatten)]
    description: &'a Token,
    #[serde(rename = "token")]
    secret: &'a str,
}

fn print_secret(created: &CreatedToken, format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        output::print_json(&TokenWithSecret {
            description: &created.token,
            secret: &created.secret,
        })?;
    } else {
        output::print(|out| writeln!(out, "{}", created.secret))?;
    }
    Ok(())
}

async fn revoke(context: &Context, name: String) -> Result<(), Failure> {
    let client = match connect(context).await {
        Ok(client) => client,
        Err(Failure::NoRoom(_)) => return revoke_on_full_disk(context, &name),
        Err(failure) => return Err(failure),
    };

    let revocation = client.revoke_token(name).await?;
    for schedule in &revocation.stopped_schedules {
        note(format!(
            "Its schedule {} has stopped. With another token, `{}` starts it again.",
            schedule.name,
            schedule.adoption_command()
        ));
    }
    for run in &revocation.cancelled_runs {
        note(format!("Its run {run} is cancelled."));
    }
    print_tokens(&[revocation.token], context.format)
}

fn revoke_on_full_disk(context: &Context, name: &str) -> Result<(), Failure> {
    let has_found_token =
        warpfleet_store::revocations::revoke_without_room(&context.database()?, name)?;
    if !has_found_token {
        return Err(Failure::BadInput(NO_SUCH_TOKEN.into()));
    }
    note(
        "Revoked. The disk is full, so an alert will name the token's schedules once there is room.",
    );
    Ok(())
}

fn print_tokens(tokens: &[Token], format: Format) -> Result<(), Failure> {
    let listing = Listing::<Token> {
        name: "tokens",
        columns: vec![
            Column::new("name", |token| Field::text(&token.name)),
            Column::new("role", |token| Field::text(token.role)),
            Column::named("allow programs", "allow_programs", |token| {
                Field::Flag(token.allow_programs)
            }),
            Column::named("created", "created_at", |token| {
                Field::TimeOfDay(token.created_at)
            }),
            Column::named("revoked", "revoked_at", |token| {
                Field::optional(token.revoked_at, Field::TimeOfDay)
            }),
            Column::named("expires", "expires_at", |token| {
                Field::optional(token.expires_at, Field::TimeOfDay)
            }),
            Column::new("author", |token| {
                Field::optional(token.author.as_ref(), Field::text)
            }),
        ],
        if_empty: "No tokens, so only the coordinator's own user and root are let in. `warpfleet token create` makes one.",
    };
    Ok(listing.print(tokens, format)?)
}
