//! What a build or a program can see, as arguments to bubblewrap. All that is not listed here is hidden.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use warpfleet_cuda::Card;
use warpfleet_model::{ComputeCapability, Program};

use super::account::{Account, PASSWD};
use super::bubblewrap::Arguments;
use super::cache::Entry;
use super::shared_files::{SharedFiles, canonical_paths};
use super::{capture, devices, working_folder};

const ISOLATION_OPTIONS: [&str; 10] = [
    "--unshare-all",
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];
/// Every sandbox can read these paths. From /etc, the list has only what compilers, loaders and TLS need,
/// since the rest can hold secrets.
const SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/sys",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/os-release",
    "/etc/localtime",
    PASSWD,
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/nvcc.profile",
    "/etc/nv_tegra_release",
    "/etc/OpenCL",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
];
/// These variables are passed on as they are, since they say where this machine's tools are.
const TOOL_VARIABLES: [&str; 6] = [
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "CUDA_HOME",
    "CMAKE_PREFIX_PATH",
    "PYTHONPATH",
];
const PROXY_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];
/// These folders end the sandbox's `PATH`.
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/cuda/bin";
/// A build and its command see the same working folder, since builds write its path into what they make.
const WORKING_FOLDER: &str = "/work";

pub struct Sandbox {
    shared_paths: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
    inherited_variables: BTreeMap<&'static str, OsString>,
    builds_have_network: bool,
    account: Account,
}

/// What a sandbox is for, which decides what else it can see.
pub enum Purpose<'a> {
    /// Finding out whether sandboxes work on this machine.
    SelfTest,
    /// A step of a build, for a GPU of this architecture or for the host.
    Build(Option<ComputeCapability>),
    Run {
        program: &'a Program,
        build: &'a Entry,
        card: Option<&'a Card>,
    },
}

/// A path that is shared with the sandbox.
struct Mount<'a> {
    /// Where the sandbox sees it.
    inside: &'a Path,
    /// Its canonical path on this machine.
    real: PathBuf,
}

impl Sandbox {
    pub fn new(
        extra_paths: Vec<PathBuf>,
        secrets: Vec<PathBuf>,
        builds_have_network: bool,
    ) -> Result<Self, String> {
        let mut shared_paths: Vec<_> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();
        for path in extra_paths {
            let real = check_shareable(&path, &secrets).map_err(|cause| {
                format!("cannot share {} with programs: {cause}", path.display())
            })?;
            // A path that leads through a link is shared under both of its names.
            if let Ok(as_given) = std::path::absolute(&path)
                && as_given != real
                && !as_given.iter().any(|part| part == "..")
            {
                shared_paths.push(as_given);
            }
            shared_paths.push(real);
        }
        Ok(Self {
            inherited_variables: inherited_variables(&shared_paths),
            shared_paths,
            secrets,
            builds_have_network,
            account: Account::of_this_process(),
        })
    }

    /// The variables that every sandbox gets from this process.
    pub fn inherited_variables(&self) -> &BTreeMap<&'static str, OsString> {
        &self.inherited_variables
    }

    pub fn shared_paths(&self) -> &[PathBuf] {
        &self.shared_paths
    }

    pub fn shared_files(&self) -> SharedFiles {
        SharedFiles::new(&self.shared_paths, &self.secrets)
    }

    pub fn builds_have_network(&self) -> bool {
        self.builds_have_network
    }

    /// Gives bubblewrap's arguments for running `command` in `scratch`. For a program's run, this
    /// also fills the working folder from its build.
    pub fn arguments(
        &self,
        scratch: &Entry,
        purpose: &Purpose<'_>,
        command: &[String],
    ) -> io::Result<Vec<OsString>> {
        let mut arguments = Arguments::default();
        arguments.extend(ISOLATION_OPTIONS);
        arguments.mount("--bind", scratch.tree(), WORKING_FOLDER);
        arguments.mount("--bind", scratch.tmp(), "/tmp");
        arguments.mount("--bind", scratch.shm(), "/dev/shm");

        let mounts = self.existing_mounts();
        add_shared_paths(&mut arguments, &mounts);
        self.hide_secrets(&mut arguments, &mounts);

        for (name, value) in &self.inherited_variables {
            arguments.set_variable(name, value);
        }
        arguments.set_variable("HOME", "/tmp");
        arguments.set_variable("LANG", "C.UTF-8");
        self.add_account(&mut arguments, scratch)?;

        match *purpose {
            Purpose::SelfTest => {}
            Purpose::Build(architecture) => self.add_for_build(&mut arguments, architecture),
            Purpose::Run {
                program,
                build,
                card,
            } => {
                if card.is_some() {
                    self.uncover_driver(&mut arguments);
                }
                if program.captured_kernels.is_some() {
                    capture::add_tools(&mut arguments)?;
                }
                add_for_program(&mut arguments, scratch, program, build)?;
                add_card(&mut arguments, card)?;
            }
        }

        // /dev and / are tmpfs mounts. They are made read-only, because files written there would take
        // memory that no limit counts.
        arguments.extend(["--remount-ro", "/dev", "--remount-ro", "/"]);
        arguments.extend(["--chdir", WORKING_FOLDER, "--"]);
        arguments.extend(command);
        Ok(arguments.words)
    }

    fn existing_mounts(&self) -> Vec<Mount<'_>> {
        let mut mounts = Vec::new();
        for path in &self.shared_paths {
            if let Ok(real) = path.canonicalize() {
                mounts.push(Mount { inside: path, real });
            }
        }
        mounts
    }

    /// Covers each secret with something empty, in every place where a mount would show it.
    fn hide_secrets(&self, arguments: &mut Arguments, mounts: &[Mount<'_>]) {
        let secrets = canonical_paths(&self.secrets);
        for secret in &secrets {
            if secrets
                .iter()
                .any(|other| is_strictly_inside(secret, other))
            {
                continue;
            }
            for mount in mounts {
                let Ok(relative) = secret.strip_prefix(&mount.real) else {
                    continue;
                };
                let place = mount.inside.join(relative);
                if secret.is_dir() {
                    arguments.option("--tmpfs", &place);
                    arguments.option("--remount-ro", &place);
                } else {
                    arguments.mount("--ro-bind", "/dev/null", &place);
                }
            }
        }
    }

    fn add_account(&self, arguments: &mut Arguments, scratch: &Entry) -> io::Result<()> {
        arguments.set_variable("USER", &self.account.name);
        arguments.set_variable("LOGNAME", &self.account.name);
        if let Some(passwd) = &self.account.passwd {
            fs::write(scratch.passwd_file(), passwd)?;
            arguments.mount("--ro-bind", scratch.passwd_file(), PASSWD);
        }
        Ok(())
    }

    /// A build may need the toolkit's stubs, but they would hide the driver from a program.
    fn uncover_driver(&self, arguments: &mut Arguments) {
        let Some(search_path) = self.inherited_variables.get("LD_LIBRARY_PATH") else {
            return;
        };
        let folders = env::split_paths(search_path).filter(|folder| !holds_driver_stub(folder));
        if let Ok(search_path) = env::join_paths(folders) {
            arguments.set_variable("LD_LIBRARY_PATH", search_path);
        }
    }

    fn add_for_build(&self, arguments: &mut Arguments, architecture: Option<ComputeCapability>) {
        // A build sees no GPU, so CMake and PyTorch cannot ask one for its architecture.
        if let Some(architecture) = architecture {
            arguments.set_variable("CUDAARCHS", architecture.number().to_string());
            arguments.set_variable("TORCH_CUDA_ARCH_LIST", architecture.to_string());
        }
        if self.builds_have_network {
            arguments.extend(["--share-net"]);
            for name in PROXY_VARIABLES {
                if let Some(value) = env::var_os(name) {
                    arguments.set_variable(name, value);
                }
            }
        }
    }
}

/// Gives the canonical path, or says why it must not be shared.
fn check_shareable(path: &Path, secrets: &[PathBuf]) -> Result<PathBuf, String> {
    let real = path.canonicalize().map_err(|error| error.to_string())?;
    if canonical_paths(secrets)
        .iter()
        .any(|secret| real.starts_with(secret))
    {
        return Err("it holds this agent's own files".into());
    }
    let own_folders = [WORKING_FOLDER, "/tmp", "/proc", "/dev"];
    if own_folders
        .iter()
        .any(|folder| Path::new(folder).starts_with(&real))
    {
        return Err("the sandbox has a folder of its own there; name one inside it".into());
    }
    Ok(real)
}

fn inherited_variables(shared_paths: &[PathBuf]) -> BTreeMap<&'static str, OsString> {
    let mut variables = BTreeMap::new();
    for name in TOOL_VARIABLES {
        if let Some(value) = env::var_os(name) {
            variables.insert(name, value);
        }
    }

    // `PATH` keeps only the folders that a sandbox can see. With it, this process finds the same compilers as a build.
    let own_path = env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = env::split_paths(&own_path).collect();
    folders.retain(|folder| shared_paths.iter().any(|shared| folder.starts_with(shared)));
    folders.extend(env::split_paths(FALLBACK_PATH));
    if let Ok(path) = env::join_paths(folders) {
        variables.insert("PATH", path);
    }
    variables
}

fn add_shared_paths(arguments: &mut Arguments, mounts: &[Mount<'_>]) {
    for mount in mounts {
        let is_covered = mounts
            .iter()
            .any(|other| is_strictly_inside(mount.inside, other.inside));
        if !is_covered {
            arguments.mount("--ro-bind", &mount.real, mount.inside);
        }
    }
}

fn add_for_program(
    arguments: &mut Arguments,
    scratch: &Entry,
    program: &Program,
    build: &Entry,
) -> io::Result<()> {
    let large_files =
        working_folder::fill(&scratch.tree(), &build.tree(), program.output.as_deref())?;
    for file in large_files {
        arguments.mount(
            "--ro-bind",
            build.tree().join(&file),
            Path::new(WORKING_FOLDER).join(&file),
        );
    }
    // The program's variables are passed with `--setenv`. In bubblewrap's own environment, one such as
    // `LD_PRELOAD` would act outside the sandbox.
    for (name, value) in &program.variables {
        arguments.set_variable(name, value);
    }
    Ok(())
}

fn add_card(arguments: &mut Arguments, card: Option<&Card>) -> io::Result<()> {
    let Some(card) = card else {
        arguments.set_variable("CUDA_VISIBLE_DEVICES", "");
        return Ok(());
    };
    arguments.set_variable("CUDA_VISIBLE_DEVICES", &card.visible_name);
    for device in devices::needed_by(card.minor_number, Path::new("/dev"))? {
        arguments.mount("--dev-bind-try", &device, &device);
    }
    Ok(())
}

/// Whether this is the CUDA toolkit's folder of libraries that serve only for linking.
fn holds_driver_stub(folder: &Path) -> bool {
    folder.ends_with("stubs") && folder.join("libcuda.so").exists()
}

fn is_strictly_inside(path: &Path, folder: &Path) -> bool {
    path != folder && path.starts_with(folder)
}
