//! Resolves the paths by which one file names another. They are text with forward slashes on every system.

/// Joins a relative `path` to the folder of `file`, in which it was written.
pub(crate) fn resolve_path(file: &str, path: &str) -> String {
    let path = path.replace('\\', "/");
    let path = path.trim_start_matches("./");
    match file.rsplit_once('/') {
        Some((folder, _)) if !path.starts_with('/') => format!("{folder}/{path}"),
        _ => path.into(),
    }
}
