//! Copies one commit's files, or a repository's history, into a local folder.

use std::path::Path;

use crate::process::run;

const SHA256_HEX_DIGITS: usize = 64;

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

/// Fills an empty folder with the commits of every branch. Their files are left out if the server
/// supports that.
pub async fn clone_history(url: &str, folder: &Path) -> Result<(), String> {
    let arguments = [
        "clone",
        "--quiet",
        "--bare",
        "--filter=tree:0",
        "--",
        url,
        ".",
    ];
    run(folder, &arguments)
        .await
        .map_err(|error| format!("cannot fetch {url}: {error}"))?;
    Ok(())
}
