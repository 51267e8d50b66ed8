//! Copies one commit's files, or a repository's history, into a local folder.

use std::path::Path;

use crate::dates::set_mtimes;
use crate::process::{command, run};

const SHA256_HEX_DIGITS: usize = 64;
/// Git takes this depth for the whole history. Unlike `--unshallow`, it is no error if that is there already.
const WHOLE_HISTORY: &str = "--depth=2147483647";

/// Fills an empty folder with the commit and its submodules, without their history.
pub async fn check_out(url: &str, commit: &str, folder: &Path) -> Result<(), String> {
    let object_format = if commit.len() == SHA256_HEX_DIGITS {
        "--object-format=sha256"
    } else {
        "--object-format=sha1"
    };
    let steps: [&[&str]; 5] = [
        &["init", "--quiet", object_format],
        &["remote", "add", "--", "origin", url],
        &[
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-auto-gc",
            "--",
            "origin",
            commit,
        ],
        &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
        &[
            "submodule",
            "--quiet",
            "update",
            "--init",
            "--recursive",
            "--depth=1",
        ],
    ];

    for arguments in steps {
        run(folder, arguments)
            .await
            .map_err(|error| format!("cannot fetch {commit} from {url}: {error}"))?;
    }
    Ok(())
}

/// Fetches the history of what `check_out` has put into the folder, and sets the files' mtimes by it.
/// Old versions of the files are left out if the server supports that.
pub async fn date_by_remote_history(folder: &Path) -> Result<(), String> {
    let print_paths = "printf '%s\\0' \"$displaypath\"";
    let list_submodules = [
        "submodule",
        "--quiet",
        "foreach",
        "--recursive",
        print_paths,
    ];
    let submodules = run(folder, &list_submodules).await?;

    for path in ["."].into_iter().chain(submodules.split_terminator('\0')) {
        date_repository(&folder.join(path))
            .await
            .map_err(|error| format!("cannot fetch the history of the source: {error}"))?;
    }
    Ok(())
}

async fn date_repository(folder: &Path) -> Result<(), String> {
    let head = run(folder, &["rev-parse", "HEAD"]).await?;
    let fetch = [
        "fetch",
        "--quiet",
        WHOLE_HISTORY,
        "--filter=blob:none",
        "--no-auto-gc",
        "--no-tags",
        "--no-recurse-submodules",
        "--",
        "origin",
        head.trim(),
    ];
    run(folder, &fetch).await?;

    let owned_folder = folder.to_owned();
    tokio::task::spawn_blocking(move || {
        set_mtimes(|| command(&owned_folder), "HEAD", &owned_folder, None)
    })
    .await
    .map_err(|error| error.to_string())?
    .map_err(|error| error.to_string())?;

    // A build that asks git would otherwise be told that the files have changed.
    run(folder, &["update-index", "-q", "--refresh"]).await?;
    Ok(())
}

/// Fills an empty folder with the commits of every branch. Their files' contents are left out if the
/// server supports that.
pub async fn clone_history(url: &str, folder: &Path) -> Result<(), String> {
    let arguments = [
        "clone",
        "--quiet",
        "--bare",
        "--filter=blob:none",
        "--",
        url,
        ".",
    ];
    run(folder, &arguments)
        .await
        .map_err(|error| format!("cannot fetch {url}: {error}"))?;
    Ok(())
}
