//! Lets this machine run programs, as far as its options say so.

use std::path::PathBuf;

use warpfleet_agent::{Machine, ProgramSettings, host_name};
use warpfleet_model::Target;

use crate::arguments::{Global, Programs};
use crate::connection::variable;
use crate::failure::Failure;
use crate::private::data_folder;

const DEFAULT_DISK_BYTES: u64 = 20 << 30;

impl Programs {
    pub fn host(&self) -> Target {
        Target::host(&self.offer_host.clone().flatten().unwrap_or_else(host_name))
    }

    pub fn require_allowed_for_host(&self) -> Result<(), Failure> {
        match self.offer_host.is_some() && !self.allow_programs {
            true => Err(Failure::BadInput(
                "a host runs nothing but programs, so --offer-host needs --allow-programs".into(),
            )),
            false => Ok(()),
        }
    }

    /// `own` is the folder in which builds are kept. No program may see it.
    pub fn equip(
        &self,
        global: &Global,
        machine: &mut Machine,
        own: PathBuf,
    ) -> Result<(), Failure> {
        let [credentials_file, token_file, _] = global.credential_files();
        let of_systemd = variable("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let secrets = [
            credentials_file,
            token_file,
            of_systemd,
            data_folder().ok(),
            global.database().ok(),
            Some(own.clone()),
        ];
        let settings = ProgramSettings {
            cache: own.join("programs"),
            shared: self
                .program_paths
                .iter()
                .filter(|path| !path.as_os_str().is_empty())
                .cloned()
                .collect(),
            secrets: secrets.into_iter().flatten().collect(),
            memory_bytes: self.program_memory,
            disk_bytes: self.program_disk.unwrap_or(DEFAULT_DISK_BYTES),
            builds_have_network: self.build_network,
        };
        let allowed = tokio::task::block_in_place(|| warpfleet_agent::Programs::allow(settings));
        machine.programs = Some(allowed.map_err(Failure::BadInput)?);
        machine.host = self.offer_host.is_some().then(|| self.host());
        Ok(())
    }

    /// For an agent that lives inside a command.
    pub fn equip_for_command(&self, global: &Global, machine: &mut Machine) -> Result<(), Failure> {
        let missing = || {
            Failure::Failed("there is no cache folder for builds, because HOME is not set".into())
        };
        self.equip(
            global,
            machine,
            dirs::cache_dir().ok_or_else(missing)?.join("warpfleet"),
        )
    }
}
