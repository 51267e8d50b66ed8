//! Learns from an attempt to compile what the next should have, and explains the last attempt's error.

use std::collections::BTreeSet;

use warpfleet_matrix::{Error, Location};
use warpfleet_ptx::cpp_name;

use super::outline::{Item, Kind};
use super::selection::Fate;
use super::{DeviceCode, Program, unqualified};
use crate::log::{self, Diagnostic};
use crate::source::tokenize;

/// An error lists no more of the headers that were left out.
const MAX_LISTED_HEADERS: usize = 6;

impl Program {
    /// Returns whether another attempt would differ.
    pub fn learn_from_failure(&mut self, code: &DeviceCode, log: &str) -> bool {
        let errors: Vec<_> = log::errors(log).collect();
        if self.add_missed_names(code, &errors) {
            return true;
        }
        if code.lacks_device_library && errors.iter().any(is_about_unknown_name) {
            self.lessons.keeps_device_libraries = true;
            return true;
        }

        let mut failed = BTreeSet::new();
        for error in errors
            .iter()
            .filter(|error| !error.text.contains("assertion failed"))
        {
            failed.extend(self.item_at(&error.at, code));
        }
        // An item that is not even well formed can cause errors in the items after it.
        let is_unclear = |&position: &usize| {
            self.outline.items[position].kind == Kind::Unclear { is_vital: false }
        };
        if failed.iter().any(is_unclear) {
            failed.retain(is_unclear);
        }
        let mut has_learnt = false;
        for position in failed {
            if let Some(limit) =
                next_lesser_fate(&self.outline.items[position], code.fates[position])
            {
                self.lessons.limits.insert(position, limit);
                self.refusals.entry(position).or_insert_with(|| log.into());
                has_learnt = true;
            }
        }
        has_learnt
    }

    /// Returns whether another attempt should have all kernels, as nvcc's module does.
    ///
    /// The compiler fits a function that it does not inline to all of its callers.
    pub fn learn_from_success(&mut self, code: &DeviceCode, ptx: &str) -> bool {
        let own_function = |line: &str| line.starts_with(".func") && line.contains(" _Z");
        let is_needed = code.shares_functions_with_other_kernels && ptx.lines().any(own_function);
        self.lessons.keeps_all_kernels |= is_needed;
        is_needed
    }

    fn add_missed_names(&mut self, code: &DeviceCode, errors: &[Diagnostic<'_>]) -> bool {
        let mut has_added = false;
        for error in errors.iter().filter(|error| is_about_unknown_name(error)) {
            for name in quoted_names(error.text) {
                let mut items = self.outline.items.iter().zip(&code.fates);
                if items.any(|(item, &fate)| fate == Fate::Removed && item.declares(name)) {
                    has_added |= self.lessons.missed_names.insert(name.into());
                }
            }
        }
        has_added
    }

    /// Finds the innermost compiled item in this line. Among neighbours in one line, it takes the host's.
    fn item_at(&self, at: &Location, code: &DeviceCode) -> Option<usize> {
        let file = self.own_file(&at.file)?;
        let mut lines = self.unit.files[file].text.split_inclusive('\n');
        let start: usize = lines
            .by_ref()
            .take(at.line?.checked_sub(1)?)
            .map(str::len)
            .sum();
        let end = start + lines.next()?.len();

        let items = self.outline.items.iter().enumerate();
        let candidates = items.filter(|&(position, item)| {
            let is_in_line = item.file == file && item.range.start < end && start < item.range.end;
            is_in_line && code.fates[position] >= Fate::Declared
        });
        let (position, _) = candidates.max_by_key(|&(position, item)| {
            let is_host_function = matches!(item.kind, Kind::HostFunction(_));
            (
                is_host_function,
                next_lesser_fate(item, code.fates[position]).is_some(),
            )
        })?;
        Some(position)
    }

    /// Gives the compiler's error, with what the edits may have to do with it.
    pub fn explain_failure(&self, code: &DeviceCode, last_log: &str) -> Error {
        // If the kernel does need what was given up, then the error in that is the one to mend.
        let mut log = last_log;
        for _ in 0..self.refusals.len() {
            match self
                .culprit(code, log)
                .and_then(|position| self.refusals.get(&position))
            {
                Some(earlier_log) => log = earlier_log,
                None => break,
            }
        }

        let mut error = log::to_error(log);
        let culprit = self
            .culprit(code, log)
            .filter(|position| !self.refusals.contains_key(position));
        let Some(item) = culprit.map(|position| &self.outline.items[position]) else {
            return self.with_missing_headers(error, log);
        };
        let file = &self.unit.files[item.file];
        let at = Location::new(&file.path, Some(file.line_of(item.range.start)));
        let name = item.names.join("` or `");
        if item.kind != Kind::HostVariable {
            return at.error(format!(
                "the kernel calls `{name}`, which is a function of the host; it needs `__device__`"
            ));
        }
        error.message = format!(
            "the kernel uses `{name}`, which is a variable of the host\n  {}",
            at.error("it is neither constant nor `__device__`")
        );
        error
    }

    /// Finds the item that the first error names, among those that were given up or made unusable.
    fn culprit(&self, code: &DeviceCode, log: &str) -> Option<usize> {
        let first_line = log::first_error_line(&log::to_error(log));
        let unresolved = first_line
            .split_once("Unresolved extern function '")
            .map(|(_, name)| cpp_name(name.trim_end_matches('\'')));
        let names = quoted_names(&first_line);

        let mut items = self.outline.items.iter().enumerate();
        items.position(|(position, item)| match code.fates[position] {
            // What an unclear item declares is not known, so any of its words counts.
            Fate::Removed if item.names.is_empty() && self.refusals.contains_key(&position) => {
                let text = &self.unit.files[item.file].text[item.range.clone()];
                tokenize(text)
                    .iter()
                    .any(|token| names.contains(&token.text(text)))
            }
            Fate::Forbidden => names.iter().any(|name| item.declares(name)),
            Fate::Declared => unresolved
                .as_ref()
                .is_some_and(|name| item.declares(unqualified(name))),
            Fate::Removed | Fate::Kept => false,
        })
    }

    fn with_missing_headers(&self, mut error: Error, log: &str) -> Error {
        let mut headers: Vec<_> = self.unit.host_libraries().collect();
        // A library's header says more than the C library's do.
        headers.sort_by_key(|(header, library)| (!library.brings_cuda_types, &header.name));
        headers.dedup_by_key(|(header, _)| &header.name);
        if headers.is_empty()
            || !log::errors(log)
                .next()
                .as_ref()
                .is_some_and(is_about_unknown_name)
        {
            return error;
        }

        let mut list: Vec<_> = headers
            .iter()
            .map(|(header, _)| header.to_string())
            .collect();
        if list.len() > MAX_LISTED_HEADERS {
            list.truncate(MAX_LISTED_HEADERS);
            list.push("others".into());
        }
        error.message += &format!(
            "\n  NVRTC compiles without the host's headers: {}. A kernel that uses them needs nvcc.",
            list.join(", ")
        );
        error
    }
}

/// What can become of an item that does not compile. Returns `None` if the kernels might then compile to something else.
fn next_lesser_fate(item: &Item, fate: Fate) -> Option<Fate> {
    match item.kind {
        Kind::HostFunction(_) if fate == Fate::Kept && item.qualifiers.is_empty() => {
            Some(Fate::Declared)
        }
        Kind::HostFunction(function) if function.is_virtual => None,
        Kind::HostFunction(function) if function.is_constructor && item.parent.is_some() => {
            Some(Fate::Forbidden)
        }
        Kind::HostFunction(_) | Kind::StaticAssertion | Kind::Unclear { is_vital: false } => {
            Some(Fate::Removed)
        }
        Kind::Constant | Kind::DeviceVariable | Kind::Type => {
            let has_plain_name =
                !item.is_specialisation && !item.is_implicit && item.qualifiers.is_empty();
            has_plain_name.then_some(Fate::Forbidden)
        }
        _ => None,
    }
}

fn is_about_unknown_name(error: &Diagnostic<'_>) -> bool {
    let complaints = [
        "is undefined",
        "has no member",
        "is not a template",
        "must be a class or namespace name",
        "must be a namespace name",
    ];
    complaints
        .iter()
        .any(|complaint| error.text.contains(complaint))
}

/// Gives `f` and `x` for `function "app::f(int)" hides "x"`.
fn quoted_names(text: &str) -> Vec<&str> {
    let quotations = text.split('"').skip(1).step_by(2);
    quotations
        .map(|quotation| unqualified(quotation.split('(').next().unwrap_or(quotation)))
        .collect()
}
