//! All that is known of how a result came about, for telling what changed.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};
use warpfleet_matrix::{axes_key, covers};
use warpfleet_proto::v1;

use super::results::ResultKey;
use super::series::Axes;
use super::{Json, json, results, runs};
use crate::scheduler::CellId;

#[derive(Clone, Debug)]
pub struct Provenance {
    pub result: i64,
    pub cell: CellId,
    pub row: u32,
    pub is_of_program: bool,
    /// The values of its tuning axes, if it stands for its series as the fastest.
    pub best: Option<Axes>,
    pub ended_at: String,
    pub launch_hash: Vec<u8>,
    pub revision: Option<v1::Revision>,
    pub environment: BTreeMap<String, String>,
    pub outcome: v1::Outcome,
}

impl Provenance {
    pub fn key(&self) -> ResultKey {
        ResultKey {
            cell: self.cell,
            row: self.row,
        }
    }

    pub fn fact(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }
}

pub fn of_result(connection: &Connection, result: i64) -> Result<Provenance> {
    let mut statement = connection.prepare_cached(
        "SELECT results.*, NULL AS samples_ns, git_commit, git_branch, git_dirty
         FROM results JOIN runs ON runs.id = run_id WHERE results.id = ?",
    )?;
    statement.query_row([result], |row| {
        let (key, environment) = (
            ResultKey::read(row)?,
            json::<BTreeMap<String, String>>(row, "environment")?,
        );
        // That of a program's own repository.
        let own = environment.get("commit").map(|commit| v1::Revision {
            commit: commit.clone(),
            ..Default::default()
        });
        Ok(Provenance {
            result,
            cell: key.cell,
            row: key.row,
            is_of_program: row.get::<_, Option<String>>("program")?.is_some(),
            best: row.get::<_, Option<_>>("best")?.map(|Json(best)| best),
            ended_at: row.get("ended_at")?,
            launch_hash: row.get("launch_hash")?,
            revision: own.or(runs::revision(row)?),
            environment,
            outcome: results::outcome(row)?,
        })
    })
}

/// The result beside `winner`, in its run and on its card, with the configuration that won before.
pub fn of_rival(
    connection: &Connection,
    winner: &Provenance,
    earlier: &Provenance,
) -> Result<Option<Provenance>> {
    let Some(wanted) = earlier
        .best
        .as_ref()
        .filter(|&best| winner.best.as_ref().map(axes_key) != Some(axes_key(best)))
    else {
        return Ok(None);
    };
    let mut statement = connection.prepare_cached(
        "SELECT other.id, other.axes FROM results AS own JOIN results AS other USING (run_id, series_id, target_position)
         WHERE own.id = ? AND other.status = 'ok'",
    )?;
    let others = statement
        .query_map([winner.result], |row| row.try_into())?
        .collect::<Result<Vec<(i64, Json<Axes>)>>>()?;
    let rival = others.iter().find(|(_, Json(axes))| covers(axes, wanted));
    rival
        .map(|&(result, _)| of_result(connection, result))
        .transpose()
}
