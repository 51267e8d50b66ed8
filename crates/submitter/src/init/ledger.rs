//! Collects the axes and the guesses of a benchmark file while its values are written.

use std::collections::BTreeMap;

use super::formula::Formula;

#[derive(Default)]
pub struct Ledger {
    /// The values of each axis, as TOML.
    pub axes: BTreeMap<String, String>,
    /// Each subject with the reason why it was guessed.
    guesses: BTreeMap<String, String>,
    /// Guesses of one kind about several arguments, by their subject and their reason.
    shared_guesses: BTreeMap<(&'static str, &'static str), Vec<String>>,
}

impl Ledger {
    /// Gives the formula as a value in TOML.
    pub fn write(&mut self, formula: &Formula) -> String {
        for (name, values) in &formula.axes {
            let values: Vec<_> = values.iter().map(i64::to_string).collect();
            self.axes.insert(name.clone(), values.join(", "));
        }
        self.guesses.extend(formula.guesses.clone());
        formula.to_toml()
    }

    pub fn write_list(&mut self, formulas: &[Formula]) -> String {
        let values: Vec<_> = formulas.iter().map(|formula| self.write(formula)).collect();
        format!("[{}]", values.join(", "))
    }

    pub fn guess(&mut self, subject: &str, reason: &str) {
        self.guesses.insert(subject.into(), reason.into());
    }

    pub fn guess_about(&mut self, argument: &str, subject: &'static str, reason: &'static str) {
        self.shared_guesses
            .entry((subject, reason))
            .or_default()
            .push(argument.into());
    }

    pub fn guesses(&self) -> BTreeMap<String, String> {
        let mut guesses = self.guesses.clone();
        for (&(subject, reason), arguments) in &self.shared_guesses {
            guesses.insert(
                subject.into(),
                format!("{reason}: {}", arguments.join(", ")),
            );
        }
        guesses
    }
}
