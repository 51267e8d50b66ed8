//! The options of the commands that correct the history.

use clap::{Args, Subcommand};
use warpfleet_model::{ImportId, RunId, SeriesId};

use super::SeriesFilter;

#[derive(Args)]
pub struct DryRun {
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Consent {
    #[command(flatten)]
    pub trial: DryRun,
    /// Do it, although it cannot be undone
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum ImportAction {
    /// Take out the points that an import added
    Undo {
        import: ImportId,
        #[command(flatten)]
        trial: DryRun,
    },
}

#[derive(Subcommand)]
pub enum RunAction {
    /// Take a tracked run out of the history; its results stay, and can be compared
    Forget {
        run: RunId,
        #[command(flatten)]
        trial: DryRun,
    },
}

#[derive(Subcommand)]
pub enum SeriesAction {
    /// List series with their ids
    List(SeriesFilter),
    /// Give series another benchmark, target, method or axes
    Rename {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        trial: DryRun,
        #[command(flatten)]
        names: NewNames,
    },
    /// Rename series, and join those that then have the same name
    Merge {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        consent: Consent,
        /// Join this series, in place of new names
        #[arg(long, value_name = "ID", conflicts_with = "NewNames")]
        into: Option<SeriesId>,
        #[command(flatten)]
        names: NewNames,
    },
    /// Delete series, or only their imported points; runs and their results stay
    Delete {
        #[command(flatten)]
        selection: Selection,
        /// Delete only imported points
        #[arg(long)]
        imported: bool,
        /// Only those of this date or later, such as 2026-03-01
        #[arg(long, value_name = "DATE", requires = "imported")]
        since: Option<String>,
        /// Only those before this date
        #[arg(long, value_name = "DATE", requires = "imported")]
        before: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
#[command(mut_arg("benchmarks", |benchmarks| benchmarks.help("Names, with * as a wildcard")))]
pub struct Selection {
    #[command(flatten)]
    pub filter: SeriesFilter,
    /// Only this timing method
    #[arg(long, value_name = "NAME")]
    pub method: Option<String>,
    /// Only these series, as `warpfleet series` numbers them
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    pub ids: Vec<SeriesId>,
}

#[derive(Args)]
#[command(next_help_heading = "New names")]
pub struct NewNames {
    /// The benchmark; a program's rows keep their own part of the name
    #[arg(long, value_name = "NAME")]
    pub to: Option<String>,
    /// The target, such as gpu:a100-sxm4-80gb
    #[arg(long, value_name = "NAME")]
    pub to_target: Option<String>,
    /// The timing method
    #[arg(long, value_name = "NAME")]
    pub to_method: Option<String>,
    /// Give an axis another name
    #[arg(long, value_name = "OLD=NEW")]
    pub rename_axis: Vec<String>,
    /// Add an axis, or give it another value
    #[arg(long, value_name = "NAME=VALUE")]
    pub set_axis: Vec<String>,
    /// Leave an axis out
    #[arg(long, value_name = "NAME")]
    pub drop_axis: Vec<String>,
}

#[derive(Subcommand)]
pub enum ProjectAction {
    /// List the projects, with the branch that each tracks
    List,
    /// Give a project another name, in its series, runs, alerts and schedules
    Rename {
        /// '' stands for the files that name no project
        project: String,
        new_name: String,
        #[command(flatten)]
        trial: DryRun,
    },
    /// Move all that a project has into another, and join their equal series
    Merge {
        project: String,
        /// The project that stays
        #[arg(long, value_name = "PROJECT")]
        into: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a project's series and schedules; its runs and their results stay
    Delete {
        project: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Choose the branch whose runs count in a project's history from now on
    SetBranch {
        branch: String,
        /// Needed if there are several projects
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// Needed if the project's programs come from several repositories
        #[arg(long, value_name = "URL")]
        repository: Option<String>,
    },
}
