//! Series that a matrix used to have results in, and in which its last run has none.

use std::collections::{BTreeMap, HashMap, HashSet};

use warpfleet_model::{AlertKind, Axes, AxesKey, BeforeAfter, Presentation, Run};
use warpfleet_store::alerts::{AlertedCell, NewAlert, NewCell};
use warpfleet_store::expected::ResultOutline;
use warpfleet_store::points::StoredPoint;
use warpfleet_store::runs::RunTarget;
use warpfleet_store::series::StoredSeries;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AbsenceKind {
    /// The series' program has run, but has not reported its row.
    Vanished,
    /// The matrix no longer has the series' benchmark, axis values or target.
    Dropped,
    /// The series belongs to another matrix of the same name.
    OfOtherMatrix,
}

pub struct Absence {
    pub series: StoredSeries,
    pub kind: AbsenceKind,
    pub last_point: Option<StoredPoint>,
    pub alerted_cells: Vec<AlertedCell>,
}

impl Absence {
    pub fn from_other_matrix(series: StoredSeries) -> Self {
        Self {
            series,
            kind: AbsenceKind::OfOtherMatrix,
            last_point: None,
            alerted_cells: Vec::new(),
        }
    }
}

/// What a finished run consists of.
pub struct RunContents {
    is_scheduled: bool,
    targets: HashSet<String>,
    /// The programs, by the names in their files.
    programs: HashMap<String, Presentation>,
    cells_with_rows: HashSet<ProgramCell>,
    /// The results without a time, by benchmark.
    untimed: HashMap<String, Vec<ResultOutline>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ProgramCell {
    program: String,
    /// The values of the axes in the program's file, apart from its tuning axes.
    axes: AxesKey,
    target: String,
}

impl RunContents {
    pub fn new(
        run: &Run,
        targets: Vec<RunTarget>,
        benchmarks: Vec<Presentation>,
        results: Vec<ResultOutline>,
    ) -> Self {
        let mut contents = Self {
            is_scheduled: run.schedule.is_some(),
            targets: targets
                .into_iter()
                .map(|stored| stored.target.name)
                .collect(),
            programs: HashMap::new(),
            cells_with_rows: HashSet::new(),
            untimed: HashMap::new(),
        };
        for benchmark in benchmarks {
            if let Some(program) = benchmark.program.clone() {
                contents.programs.insert(program, benchmark);
            }
        }
        for result in results {
            if let Some(program) = &result.program {
                let cell = contents.cell_of(program, &result.axes, &result.target);
                contents.cells_with_rows.extend(cell);
            }
            if !result.has_time {
                contents
                    .untimed
                    .entry(result.benchmark.clone())
                    .or_default()
                    .push(result);
            }
        }
        contents
    }

    /// The cell that a row with these axes comes from. Returns `None` if the run has no such program.
    fn cell_of(&self, program: &str, row_axes: &Axes, target: &str) -> Option<ProgramCell> {
        let benchmark = self.programs.get(program)?;
        let mut axes = benchmark.series_axes(row_axes);
        axes.retain(|name, _| {
            benchmark
                .declared_axes
                .iter()
                .flatten()
                .any(|declared| declared == name)
        });
        Some(ProgramCell {
            program: program.into(),
            axes: axes.key(),
            target: target.into(),
        })
    }

    /// Says why the run has no result in the series. Returns `None` if that is no news of its own.
    pub fn absence_of(&self, series: &StoredSeries) -> Option<AbsenceKind> {
        let identity = &series.identity;
        let declared_as = series.declared_as.as_ref().unwrap_or(&identity.benchmark);
        if !self.targets.contains(&identity.target) {
            // Other runs may come from any machine, and have whichever hardware that machine has.
            return (self.is_scheduled || identity.is_emulated()).then_some(AbsenceKind::Dropped);
        }

        // A program that fails gives no rows, and configurations that fail have series of their own.
        let failures = [declared_as, &identity.benchmark].map(|name| self.untimed.get(name));
        let has_failed = failures.into_iter().flatten().flatten().any(|result| {
            result.target == identity.target && result.axes.first_conflict(&identity.axes).is_none()
        });
        let cell = self.cell_of(declared_as, &identity.axes, &identity.target);
        if has_failed {
            None
        } else if cell.is_some_and(|cell| self.cells_with_rows.contains(&cell)) {
            Some(AbsenceKind::Vanished)
        } else {
            Some(AbsenceKind::Dropped)
        }
    }
}

/// Returns one alert for the rows that have vanished, and one for the cells that were dropped.
pub fn missing_alerts(run: &Run, absences: &[Absence]) -> Vec<NewAlert> {
    let mut alerts = BTreeMap::new();
    for absence in absences {
        let is_known = absence
            .alerted_cells
            .iter()
            .any(|cell| cell.alert.kind == AlertKind::Missing);
        let Some(point) = absence.last_point.as_ref().filter(|_| !is_known) else {
            continue;
        };
        let Some(result) = point.result else {
            continue;
        };

        let alert = alerts
            .entry(absence.kind)
            .or_insert_with(|| missing_alert(run, absence.kind, point));
        alert.cells.push(NewCell {
            series: absence.series.id,
            source: String::new(),
            result,
            earlier_result: None,
            position: point.position,
            times_ns: None,
            is_confirmed: true,
            is_of_card: false,
            is_of_launch: false,
            evidence: vec![
                "If that is intended, accept this alert. If it was renamed, `warpfleet series merge` continues its history."
                    .into(),
            ],
        });
    }
    alerts.into_values().collect()
}

fn missing_alert(run: &Run, kind: AbsenceKind, last_point: &StoredPoint) -> NewAlert {
    let statement = match (kind, &run.schedule) {
        (AbsenceKind::Vanished, _) => "Its program no longer reports it.".into(),
        (_, Some(schedule)) => {
            format!("The schedule {schedule} no longer runs it.")
        }
        (_, None) => format!("The matrix {} no longer has it.", run.name),
    };
    let topic = match kind {
        AbsenceKind::Vanished => format!("rows absent from run {}", run.id),
        _ => format!("cells absent from run {}", run.id),
    };
    NewAlert {
        run: Some(run.id),
        schedule: run.schedule.clone(),
        commits: BeforeAfter {
            before: last_point.commit.clone(),
            after: run
                .revision
                .as_ref()
                .map(|revision| revision.commit.clone()),
        },
        ..NewAlert::new(&run.project, AlertKind::Missing, topic, statement)
    }
}
