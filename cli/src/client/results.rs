//! Fetches a run's results, page by page.

use std::io;

use warpfleet_model::{CellResult, RunId};
use warpfleet_proto::{Malformed, v1};
use warpfleet_results::{Pool, Results};

use super::spool::{Spool, SpoolEntry};
use super::{Client, with_retries};
use crate::failure::Failure;

/// The samples of a run's results. They are spooled, because they can be many times as large as all the rest.
pub struct Samples {
    spool: Spool<v1::Measurement>,
    /// There is one entry for each result.
    entries: Vec<SpoolEntry>,
}

impl Samples {
    /// The samples of the result at this index of `Results::cells`.
    pub fn of_cell(&self, index: usize) -> io::Result<Vec<f64>> {
        Ok(self.spool.get(self.entries[index])?.samples_ns)
    }

    fn take_from(&mut self, result: &mut CellResult) -> io::Result<()> {
        let mut message = v1::Measurement::default();
        if let Ok(measurement) = &mut result.outcome {
            message.samples_ns = std::mem::take(&mut measurement.samples_ns);
        }
        self.entries.push(self.spool.push(&message)?);
        Ok(())
    }
}

impl Client {
    /// Fetches a run's results without their samples. Without an id, the run is the newest.
    pub async fn results(&self, run: Option<RunId>) -> Result<Results, Failure> {
        self.fetch_results(run, &mut Pool::default(), None).await
    }

    /// Does what `results` does, but saves memory: runs that are fetched with the same `pool` share one
    /// copy of equal axes, names and texts.
    pub async fn pooled_results(&self, run: RunId, pool: &mut Pool) -> Result<Results, Failure> {
        self.fetch_results(Some(run), pool, None).await
    }

    pub async fn results_with_samples(
        &self,
        run: Option<RunId>,
    ) -> Result<(Results, Samples), Failure> {
        let mut samples = Samples {
            spool: Spool::new(),
            entries: Vec::new(),
        };
        let results = self
            .fetch_results(run, &mut Pool::default(), Some(&mut samples))
            .await?;
        Ok((results, samples))
    }

    async fn fetch_results(
        &self,
        run: Option<RunId>,
        pool: &mut Pool,
        mut samples: Option<&mut Samples>,
    ) -> Result<Results, Failure> {
        let mut results = Results::from(self.run_details(run).await?);

        let mut next_cell = Some(0);
        while let Some(first_cell) = next_cell {
            let request = v1::ListResultsRequest {
                run: results.run.id.0,
                first_cell,
                with_samples: samples.is_some(),
            };
            let page =
                with_retries(async || self.fleet_service().list_results(request).await).await?;
            for message in page.results {
                let mut result = CellResult::try_from(message)?;
                if let Some(samples) = &mut samples {
                    samples.take_from(&mut result)?;
                }
                results
                    .push(result, pool)
                    .map_err(|error| Malformed::new(error.to_string()))?;
            }
            // A cursor that does not advance would make this loop endless.
            next_cell = page.next_cell.filter(|&next| next > first_cell);
        }

        results.complete();
        Ok(results)
    }
}
