//! A run's results in each format.

use std::io;

use warpfleet_matrix::Metric;
use warpfleet_results::{Results, csv, records};

use super::comparison::Comparison;
use super::{Format, markdown, print, terminal};

/// `show` replaces the benchmarks' own metrics in tables, unless it is empty. Only JSON asks for each cell's samples.
pub fn print_results(
    results: &Results,
    samples_ns: &dyn Fn(usize) -> io::Result<Vec<f64>>,
    format: Format,
    show: &[Metric],
) -> io::Result<()> {
    let mut comparisons = results
        .benchmarks
        .iter()
        .filter_map(|benchmark| Comparison::new(results, benchmark, show));
    print(|out| match format {
        Format::Json => records::write_json(out, results, samples_ns),
        Format::Csv => csv::write_results(out, results),
        Format::Table | Format::Markdown => {
            let write = if format == Format::Table {
                terminal::write_comparison
            } else {
                markdown::write_comparison
            };
            comparisons.try_for_each(|comparison| write(out, &comparison))?;
            writeln!(out, "{}", format.prose(&results.summary()))
        }
    })
}
