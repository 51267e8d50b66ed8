//! Finds folders of Python packages: the one that Warpfleet's wheel was installed into, and those of the user's Python.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// This file shows that a folder of packages has Warpfleet's wheel.
const FILE_OF_THE_WHEEL: &str = "warpfleet/py.typed";

/// Lists the wheel's own folder, the other folders that its environment sees, and those of the user's Python.
/// Starts Python to ask it.
pub fn python_package_folders() -> Vec<PathBuf> {
    let own_folder = own_package_folder();
    let own_python = own_folder
        .as_deref()
        .and_then(environment_of)
        .map(python_of);

    let mut folders = Vec::from_iter(own_folder);
    for python in own_python.into_iter().chain([users_python()]) {
        for folder in search_path_of(&python) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    folders
}

pub(crate) fn users_python() -> PathBuf {
    env::var_os("WARPFLEET_PYTHON")
        .filter(|value| !value.is_empty())
        .map_or_else(|| PathBuf::from("python3"), PathBuf::from)
}

/// Gives the folder of packages that this binary was installed with, if it came in a wheel. Only the binary's
/// real path counts, so neither a link to it nor an environment that is not activated makes a difference.
pub(crate) fn own_package_folder() -> Option<PathBuf> {
    package_folder_of(&env::current_exe().ok()?)
}

/// Lists `root`, and the folders of Python packages in it if it is a Python environment or a part of one.
pub(crate) fn with_package_folders(root: &Path) -> Vec<PathBuf> {
    let mut python_folders = vec![root.to_owned()];
    for parent in ["", "lib", "lib64"] {
        for entry in root.join(parent).read_dir().into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with("python") {
                python_folders.push(entry.path());
            }
        }
    }
    python_folders.sort();

    let mut folders = vec![root.to_owned()];
    for python_folder in python_folders {
        folders.push(python_folder.join("site-packages"));
        folders.push(python_folder.join("dist-packages"));
    }
    folders
}

/// Gives the first two numbers of an installed package's version, such as `13.0`. The name has underscores.
pub(crate) fn installed_release(package_folder: &Path, package: &str) -> Option<String> {
    let prefix = format!("{package}-");
    package_folder.read_dir().ok()?.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let version = name.strip_prefix(&prefix)?.strip_suffix(".dist-info")?;
        Some(version.split('.').take(2).collect::<Vec<_>>().join("."))
    })
}

/// Gives the command that installs packages into this folder, if the folder belongs to an environment.
pub(crate) fn install_command(package_folder: &Path) -> Option<String> {
    let environment = environment_of(package_folder)?;
    let pip = environment.join("bin/pip");
    if pip.is_file() {
        return Some(format!("{} install", shell_word(&pip)));
    }

    // The environments that pipx and uv make have no pip of their own.
    if environment.join("pipx_metadata.json").is_file() {
        let name = Path::new(environment.file_name()?);
        return Some(format!("pipx runpip {} install", shell_word(name)));
    }
    let settings = std::fs::read_to_string(environment.join("pyvenv.cfg")).ok()?;
    let is_from_uv = settings.lines().any(|line| line.starts_with("uv = "));
    let python = shell_word(&python_of(environment));
    is_from_uv.then(|| format!("uv pip install --python {python}"))
}

/// Installers put a wheel's binary into `PREFIX/bin`. Its packages go into `PREFIX/lib/python3.N/site-packages`
/// or, with `pip install --target`, into `PREFIX` itself.
fn package_folder_of(binary: &Path) -> Option<PathBuf> {
    with_package_folders(binary.parent()?.parent()?)
        .into_iter()
        .find(|folder| folder.join(FILE_OF_THE_WHEEL).is_file())
}

/// An environment's packages are in `lib/python3.N/site-packages`.
fn environment_of(package_folder: &Path) -> Option<&Path> {
    let is_site =
        package_folder.ends_with("site-packages") || package_folder.ends_with("dist-packages");
    package_folder.ancestors().nth(3).filter(|_| is_site)
}

fn python_of(environment: &Path) -> PathBuf {
    environment.join("bin/python3")
}

/// The list is empty if there is no such Python.
fn search_path_of(python: &Path) -> Vec<PathBuf> {
    let mut command = Command::new(python);
    command.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
    let Ok(output) = command.stdin(Stdio::null()).output() else {
        return Vec::new();
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| !line.is_empty())
        .map(PathBuf::from)
        .collect()
}

/// Quotes a path if a shell would not take it as it is.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-+@".contains(letter);
    if text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    const SITE: &str = "env/lib/python3.12/site-packages";

    fn folder_with(files: &[(&str, &str)]) -> TempDir {
        let root = TempDir::new().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_binary_leads_to_the_folder_that_has_its_wheel() {
        for folder in [
            SITE,
            "env/lib64/python3.9/site-packages",
            "env/lib/python3.11/dist-packages",
            "env",
        ] {
            let root = folder_with(&[
                ("env/lib/python3.10/site-packages/numpy/py.typed", ""),
                (&format!("{folder}/{FILE_OF_THE_WHEEL}"), ""),
            ]);

            let found = package_folder_of(&root.path().join("env/bin/warpfleet"));

            assert_eq!(found, Some(root.path().join(folder)));
        }
    }

    #[test]
    fn a_binary_that_came_in_no_wheel_has_no_folder() {
        let root = folder_with(&[(&format!("{SITE}/numpy/py.typed"), "")]);

        let found = package_folder_of(&root.path().join("env/bin/warpfleet"));

        assert_eq!(found, None);
    }

    #[track_caller]
    fn check_command(file: (&str, &str), package_folder: &str, expected: Option<&str>) {
        let root = folder_with(&[file]);
        let command = install_command(&root.path().join(package_folder));
        let command = command.map(|text| text.replace(root.path().to_str().unwrap(), ""));
        assert_eq!(command.as_deref(), expected);
    }

    #[test]
    fn each_kind_of_environment_has_its_installer() {
        check_command(("env/bin/pip", ""), SITE, Some("/env/bin/pip install"));
        check_command(
            ("env/pipx_metadata.json", "{}"),
            SITE,
            Some("pipx runpip env install"),
        );
        check_command(
            ("env/pyvenv.cfg", "home = /usr/bin\nuv = 0.9.0\n"),
            SITE,
            Some("uv pip install --python /env/bin/python3"),
        );
        check_command(("env/pyvenv.cfg", "home = /usr/bin\n"), SITE, None);
        check_command(("env/bin/pip", ""), "env/made/by/target", None);
        check_command(
            ("it's mine/bin/pip", ""),
            "it's mine/lib/python3.12/site-packages",
            Some(r"'/it'\''s mine/bin/pip' install"),
        );
    }

    #[test]
    fn a_release_is_read_from_the_package_of_that_very_name() {
        let root = folder_with(&[
            ("nvidia_cuda_nvcc_cu12-12.9.86.dist-info/RECORD", ""),
            ("nvidia_cuda_nvcc-13.5.79.post1.dist-info/RECORD", ""),
        ]);

        let release_of = |package| installed_release(root.path(), package);

        assert_eq!(release_of("nvidia_cuda_nvcc").as_deref(), Some("13.5"));
        assert_eq!(release_of("nvidia_cuda_runtime"), None);
    }
}
