//! The files of this machine that a sandbox can read.

use std::path::{Path, PathBuf};

pub struct SharedFiles {
    /// The shared paths. Each has the same name in a sandbox as on this machine, and need not exist.
    roots: Vec<PathBuf>,
    real_roots: Vec<PathBuf>,
    real_secrets: Vec<PathBuf>,
}

impl SharedFiles {
    pub fn new(roots: &[PathBuf], secrets: &[PathBuf]) -> Self {
        Self {
            roots: roots.into(),
            real_roots: canonical_paths(roots),
            real_secrets: canonical_paths(secrets),
        }
    }

    pub fn has_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root == path)
    }

    /// The canonical form of the path, unless it leads to nothing that a sandbox can see.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let is_shared = self.real_roots.iter().any(|root| real.starts_with(root));
        let is_secret = self.real_secrets.iter().any(|path| real.starts_with(path));
        (is_shared && !is_secret).then_some(real)
    }
}

/// Leaves out the paths that do not exist.
pub fn canonical_paths(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect()
}
