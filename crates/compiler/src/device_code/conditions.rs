//! Finds the `#if`s that steer the compiled code, and that nvcc might decide otherwise.
//!
//! The compiler takes an unknown macro for 0 without a word, so this is the one way in which a header that is left
//! out could change a kernel unnoticed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use warpfleet_matrix::{Error, Location};

use super::libraries::may_come_from_host_compiler;
use super::outline::Outline;
use super::prelude;
use super::selection::{Fate, Selection};
use super::unit::{Place, Target, Unit, words_of};
use crate::nvrtc::stand_in_for;
use crate::source::{DirectiveKind, HeaderName, SourceFile};

/// The directives that decide about the compiled code.
pub struct Conditions<'a> {
    unit: &'a Unit,
    /// The groups of each file.
    groups: Vec<Vec<Group>>,
    places: BTreeSet<Place>,
    /// Each name that they test, also through macros, with a directive that does so.
    pub tested: BTreeMap<&'a str, Place>,
    /// The files that add something to the compiled code.
    steered_files: BTreeSet<usize>,
}

/// An `#if` with its other branches.
struct Group {
    range: Range<usize>,
    /// The positions of the `#if` and of each `#elif` and `#else`.
    directives: Vec<usize>,
}

impl<'a> Conditions<'a> {
    pub fn find(unit: &'a Unit, outline: &Outline, selection: &Selection<'_>) -> Self {
        let mut conditions = Self {
            unit,
            groups: unit.files.iter().map(groups_of).collect(),
            places: BTreeSet::new(),
            tested: BTreeMap::new(),
            steered_files: BTreeSet::new(),
        };
        let mut steered = Vec::new();
        for (item, &fate) in outline.items.iter().zip(&selection.fates) {
            match fate {
                Fate::Kept => steered.push((item.file, item.range.clone())),
                Fate::Declared => steered.push((item.file, item.range.start..item.head_end)),
                Fate::Removed | Fate::Forbidden => {}
            }
        }
        for name in &selection.names {
            steered.extend(
                unit.places_of_macro(name)
                    .iter()
                    .map(|&place| extent(unit, place)),
            );
        }
        for file in unit.own_files() {
            let source = &unit.files[file];
            for directive in &source.directives {
                if directive.keyword == "pragma" && directive.first_operand(&source.text) == "pack"
                {
                    steered.push((file, directive.range.clone()));
                }
            }
        }

        while let Some((file, range)) = steered.pop() {
            if !unit.is_library(file) {
                steered.extend(conditions.add_around(file, &range));
            }
        }
        conditions
    }

    /// Adds the conditions in and around a range. Returns the directives on which those depend in turn.
    fn add_around(&mut self, file: usize, range: &Range<usize>) -> Vec<(usize, Range<usize>)> {
        let unit = self.unit;
        let source = &unit.files[file];
        let mut dependencies = Vec::new();
        if self.steered_files.insert(file) {
            for include in &unit.includes {
                if matches!(include.target, Target::File(included) if included == file) {
                    dependencies.push(extent(unit, include.place));
                }
            }
        }

        let overlaps =
            |group: &&Group| group.range.start < range.end && range.start < group.range.end;
        for group in self.groups[file].iter().filter(overlaps) {
            for &directive in &group.directives {
                let place = Place { file, directive };
                if !self.places.insert(place) {
                    continue;
                }
                let operands = words_of(&source.directives[directive].operands, &source.text);
                for name in unit.with_expansions(operands) {
                    if self.tested.insert(name, place).is_none() {
                        let definitions = unit.places_of_macro(name).iter();
                        dependencies.extend(definitions.map(|&place| extent(unit, place)));
                    }
                }
            }
        }
        dependencies
    }

    /// Fails if nvcc might decide one of the conditions otherwise. `given` are the macros that options set.
    pub fn check(&self, given: &[&str]) -> Result<(), Error> {
        for &place in &self.places {
            if let Some(header) = self.probed_host_header(place) {
                return Err(self.location(place).error(format!(
                    "the kernel depends on whether there is a header {header}, which only nvcc can tell"
                )));
            }
        }
        for (&name, &place) in &self.tested {
            if !given.contains(&name)
                && let Some(origin) = self.foreign_origin(name)
                && !self.is_own_macro(name)
            {
                return Err(self.location(place).error(format!(
                    "the kernel depends on `{name}`, which nvcc may get from {origin}. NVRTC compiles without \
                     that, so set `{name}` under `defines`, or add `-U{name}` to `options`, or install nvcc"
                )));
            }
        }
        Ok(())
    }

    fn foreign_origin(&self, name: &str) -> Option<String> {
        if prelude::always_defines(name) || self.has_stand_in_with(name) {
            return None;
        }
        let mut libraries = self.unit.host_libraries();
        if let Some((header, _)) = libraries.find(|(_, library)| library.may_define(name)) {
            return Some(header.to_string());
        }
        let is_for_nvrtc = self.tested.contains_key("__CUDACC_RTC__");
        (may_come_from_host_compiler(name) && !is_for_nvrtc && self.needs_value_of(name))
            .then(|| "the host's compiler".into())
    }

    /// That the host's compiler is like GCC is known, but not its version.
    fn needs_value_of(&self, name: &str) -> bool {
        name != "__GNUC__"
            || self.places.iter().any(|place| {
                let source = &self.unit.files[place.file];
                let directive = &source.directives[place.directive];
                let words: Vec<_> = words_of(&directive.operands, &source.text).collect();
                let mentions = words.iter().filter(|&&word| word == name).count();
                let tests = words
                    .windows(2)
                    .filter(|pair| *pair == ["defined", name])
                    .count();
                !directive.keyword.ends_with("def") && mentions > tests
            })
            || self.tested.keys().any(|tested| {
                let mut definitions = self.unit.definitions_of(tested);
                definitions.any(|definition| definition.words().any(|word| word == name))
            })
    }

    fn has_stand_in_with(&self, name: &str) -> bool {
        let definition = format!("#define {name} ");
        self.unit.own_includes().any(|include| {
            let family = prelude::family_of(name);
            family.contains(&include.header.name.as_str())
                && stand_in_for(&include.header.name).is_some_and(|text| text.contains(&definition))
        })
    }

    /// An include guard is the source's own, and so is a macro that it defines without first asking for it.
    fn is_own_macro(&self, name: &str) -> bool {
        self.unit.definitions_of(name).any(|found| {
            let (file, range) = extent(self.unit, found.place);
            let source = &self.unit.files[file];
            let is_guard = found.place.directive <= 2
                && found.definition.body.is_empty()
                && found.definition.parameters.is_none();
            let is_fallback = self.groups[file]
                .iter()
                .filter(|group| group.range.contains(&range.start))
                .flat_map(|group| &group.directives)
                .flat_map(|&directive| {
                    words_of(&source.directives[directive].operands, &source.text)
                })
                .any(|word| word == name);
            is_guard || !is_fallback
        })
    }

    /// Finds a `__has_include` of a header that nvcc may find and NVRTC does not.
    fn probed_host_header(&self, place: Place) -> Option<HeaderName> {
        let source = &self.unit.files[place.file];
        let text = &source.text[source.directives[place.directive].range.clone()];
        text.split("__has_include").skip(1).find_map(|operand| {
            let header = HeaderName::parse(operand.trim_start_matches([' ', '\t', '(']))?;
            let target = Target::of_foreign(&header.name);
            let is_foreign = matches!(target, Target::HostLibrary(_) | Target::StandIn);
            (is_foreign && source.header_beside(&header).is_none()).then_some(header)
        })
    }

    fn location(&self, place: Place) -> Location {
        let (file, range) = extent(self.unit, place);
        let source = &self.unit.files[file];
        Location::new(&source.path, Some(source.line_of(range.start)))
    }
}

/// The file and the bytes of a directive.
fn extent(unit: &Unit, place: Place) -> (usize, Range<usize>) {
    let directive = &unit.files[place.file].directives[place.directive];
    (place.file, directive.range.clone())
}

fn groups_of(file: &SourceFile) -> Vec<Group> {
    let mut open: Vec<Group> = Vec::new();
    let mut closed = Vec::new();
    for (position, directive) in file.directives.iter().enumerate() {
        match directive.kind {
            DirectiveKind::If => open.push(Group {
                range: directive.range.clone(),
                directives: vec![position],
            }),
            DirectiveKind::Else => {
                if let Some(group) = open.last_mut() {
                    group.directives.push(position);
                }
            }
            DirectiveKind::EndIf => closed.extend(open.pop().map(|group| Group {
                range: group.range.start..directive.range.end,
                ..group
            })),
            _ => {}
        }
    }
    closed
}
