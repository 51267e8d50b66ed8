//! `results`: prints the cells of a run that have ended.

use std::io;

use warpfleet_model::RunId;
use warpfleet_results::{Results, csv, records};

use crate::arguments::Show;
use crate::client::Client;
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{self, Format};

pub async fn results(context: &Context, run: Option<RunId>, show: &Show) -> Result<(), Failure> {
    print(&context.client().await?, run, context.format, show).await
}

/// Without an id, this prints the newest run.
pub async fn print(
    client: &Client,
    run: Option<RunId>,
    format: Format,
    show: &Show,
) -> Result<(), Failure> {
    match format {
        Format::Json => {
            let (results, samples) = client.results_with_samples(run).await?;
            output::print(|out| {
                records::write_json(out, &results, &|index| samples.of_cell(index))
            })?;
        }
        Format::Csv => {
            let results = client.results(run).await?;
            output::print(|out| csv::write_results(out, &results))?;
        }
        Format::Table | Format::Markdown => {
            print_tables(&client.results(run).await?, format, show)?
        }
    }
    Ok(())
}

pub fn print_tables(results: &Results, format: Format, show: &Show) -> io::Result<()> {
    if results.has_repeats() {
        note(
            "warning: this run repeats cells, perhaps of two revisions, and a table has only the last of each; --format json has all",
        );
    }
    output::print_result_tables(results, format, &show.metrics)
}
