//! What a build or a program can see, as arguments to bubblewrap. All that is not listed here is hidden.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use warpfleet_model::ComputeCapability;
use warpfleet_proto::v1;

use super::cache::{Entry, PARTS};
use super::working_folder;

/// Of /etc, only what compilers, loaders and certificates need: the rest can hold secrets.
const SYSTEM: &str = "/usr /opt /bin /sbin /lib /lib32 /lib64 /sys /nix/store \
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/os-release /etc/localtime \
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/nvcc.profile /etc/OpenCL \
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust";
/// They say where this machine's tools are.
const INHERITED: [&str; 7] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "CUDA_HOME",
    "CMAKE_PREFIX_PATH",
    "PYTHONPATH",
];
const PROXIES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];
const LAST_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/cuda/bin";
/// The same in a build and in its command, since builds write their folder into what they make.
const WORK: &str = "/work";
const DRIVER_DEVICES: [&str; 5] = [
    "nvidiactl",
    "nvidia-uvm",
    "nvidia-uvm-tools",
    "nvidia-caps",
    "dxg",
];

pub struct Sandbox {
    shared: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
    inherited: BTreeMap<&'static str, OsString>,
    builds_have_network: bool,
}

pub enum Access<'a> {
    Trial,
    Build(Option<ComputeCapability>),
    Command {
        built: &'a Entry,
        output: Option<&'a str>,
        variables: &'a BTreeMap<String, String>,
        card: Option<&'a v1::CardReport>,
    },
}

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<std::ffi::OsStr>]) {
        self.0.push(option.into());
        self.0
            .extend(values.iter().map(|value| value.as_ref().to_owned()));
    }
}

impl Sandbox {
    pub fn new(
        extra: Vec<PathBuf>,
        secrets: Vec<PathBuf>,
        builds_have_network: bool,
    ) -> Result<Self, String> {
        let mut shared = Vec::from_iter(SYSTEM.split_whitespace().map(PathBuf::from));
        for path in extra {
            let refusal = |why: &dyn ToString| {
                format!(
                    "cannot share {} with programs: {}",
                    path.display(),
                    why.to_string()
                )
            };
            let real = path.canonicalize().map_err(|error| refusal(&error))?;
            if secrets
                .iter()
                .flat_map(|secret| secret.canonicalize())
                .any(|secret| real.starts_with(secret))
            {
                return Err(refusal(&"it holds this agent's own files"));
            }
            if [WORK, "/tmp", "/proc", "/dev"]
                .iter()
                .any(|own| Path::new(own).starts_with(&real))
            {
                return Err(refusal(
                    &"the sandbox has a folder of its own there; name one inside it",
                ));
            }
            let named = std::path::absolute(&path)
                .ok()
                .filter(|named| !named.iter().any(|part| part == ".."));
            shared.extend(
                named
                    .filter(|named| *named != real)
                    .into_iter()
                    .chain([real]),
            );
        }
        let mut inherited = BTreeMap::from_iter(
            INHERITED
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        // So that this process finds the compilers that a build will.
        let path = inherited.remove("PATH").unwrap_or_default();
        let visible = std::env::split_paths(&path)
            .filter(|folder| shared.iter().any(|shared| folder.starts_with(shared)));
        inherited.extend(
            std::env::join_paths(visible.chain(std::env::split_paths(LAST_PATH)))
                .map(|path| ("PATH", path)),
        );
        Ok(Self {
            shared,
            secrets,
            inherited,
            builds_have_network,
        })
    }

    pub fn inherited(&self) -> &BTreeMap<&'static str, OsString> {
        &self.inherited
    }

    /// The program's variables are arguments too, since in bubblewrap's own environment they would act outside.
    pub fn command(
        &self,
        scratch: &Entry,
        access: &Access<'_>,
        words: &[String],
    ) -> io::Result<Vec<OsString>> {
        let mut all = Arguments::default();
        all.0.extend(
            "--unshare-all --unshare-user --cap-drop ALL --new-session --die-with-parent --proc /proc --dev /dev"
                .split(' ')
                .map(Into::into),
        );
        for (part, place) in PARTS.into_iter().zip([WORK, "/tmp", "/dev/shm"]) {
            all.add("--bind", &[&scratch.folder.join(part), &place]);
        }
        self.share(&mut all);
        let own = [("HOME", "/tmp"), ("LANG", "C.UTF-8")]
            .map(|(name, value)| (name, OsString::from(value)));
        self.inherited
            .clone()
            .into_iter()
            .chain(own)
            .for_each(|(name, value)| all.add("--setenv", &[&name, &value]));
        match access {
            Access::Trial => {}
            Access::Build(architecture) => self.for_build(&mut all, *architecture),
            Access::Command {
                built,
                output,
                variables,
                card,
            } => {
                for large in working_folder::fill(&scratch.tree(), &built.tree(), *output)? {
                    all.add(
                        "--ro-bind",
                        &[&built.tree().join(&large), &Path::new(WORK).join(&large)],
                    );
                }
                variables
                    .iter()
                    .for_each(|(name, value)| all.add("--setenv", &[name, value]));
                all.add(
                    "--setenv",
                    &[
                        &"CUDA_VISIBLE_DEVICES",
                        &card.map_or("", |card| &card.visible_name),
                    ],
                );
                card.map(devices)
                    .transpose()?
                    .iter()
                    .flatten()
                    .for_each(|device| all.add("--dev-bind-try", &[device, device]));
            }
        }
        // These two are in memory that nothing would count.
        all.0.extend(
            [
                "--remount-ro",
                "/dev",
                "--remount-ro",
                "/",
                "--chdir",
                WORK,
                "--",
            ]
            .map(Into::into),
        );
        all.0.extend(words.iter().map(Into::into));
        Ok(all.0)
    }

    fn share(&self, all: &mut Arguments) {
        let shared = Vec::from_iter(
            self.shared
                .iter()
                .filter_map(|path| Some((path, path.canonicalize().ok()?))),
        );
        let is_inside_another = |path: &PathBuf| {
            shared
                .iter()
                .any(|&(other, _)| other != path && path.starts_with(other))
        };
        shared
            .iter()
            .filter(|(path, _)| !is_inside_another(path))
            .for_each(|(path, real)| all.add("--ro-bind", &[real, path]));
        let secrets = Vec::from_iter(self.secrets.iter().flat_map(|secret| secret.canonicalize()));
        for secret in secrets.iter().filter(|&secret| {
            !secrets
                .iter()
                .any(|other| other != secret && secret.starts_with(other))
        }) {
            for place in shared
                .iter()
                .filter_map(|(path, real)| Some(path.join(secret.strip_prefix(real).ok()?)))
            {
                if secret.is_dir() {
                    all.add("--tmpfs", &[&place]);
                    all.add("--remount-ro", &[&place]);
                } else {
                    all.add("--ro-bind", &[&"/dev/null", &place]);
                }
            }
        }
    }

    fn for_build(&self, all: &mut Arguments, architecture: Option<ComputeCapability>) {
        // A build sees no GPU, so CMake and PyTorch cannot ask one.
        if let Some(architecture) = architecture {
            all.add(
                "--setenv",
                &[&"CUDAARCHS", &architecture.number().to_string()],
            );
            all.add(
                "--setenv",
                &[&"TORCH_CUDA_ARCH_LIST", &architecture.to_string()],
            );
        }
        if self.builds_have_network {
            all.add("--share-net", &[]);
            let proxies = PROXIES
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            proxies.for_each(|(name, value)| all.add("--setenv", &[&name, &value]));
        }
    }
}

/// Where the driver does not say which file is the card's, CUDA_VISIBLE_DEVICES alone hides the others.
fn devices(card: &v1::CardReport) -> io::Result<Vec<PathBuf>> {
    let is_wanted = |name: &str| match name
        .strip_prefix("nvidia")
        .and_then(|number| number.parse::<u32>().ok())
    {
        Some(number) => card.minor_number.is_none_or(|own| own == number),
        None => DRIVER_DEVICES.contains(&name),
    };
    let all = Path::new("/dev").read_dir()?.flatten();
    Ok(all
        .filter(|entry| entry.file_name().to_str().is_some_and(is_wanted))
        .map(|entry| entry.path())
        .collect())
}
