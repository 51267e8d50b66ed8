//! Decides what becomes of each declaration, by following names from the wanted kernels.
//!
//! Names are matched without their scopes, so a name brings all of its overloads and specialisations with it. Whatever
//! is wrongly left out is then missing altogether, which the compiler reports.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use super::libraries::is_namespace_of_cuda;
use super::outline::{FragmentInclude, HostFunction, Item, Kind, Outline};
use super::unit::{Definition, Unit, words_of};
use crate::source::{Token, tokenize};

/// What becomes of an item, from the least of it to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Removed,
    /// Its names are declared as something unusable, so that they still hide the same names further out.
    Forbidden,
    /// A function of the host's is declared for the device, without its body. It then takes part in overload
    /// resolution and in `decltype` as it does under nvcc, and a call of it fails.
    Declared,
    Kept,
}

/// What earlier attempts to compile have shown.
#[derive(Default)]
pub struct Lessons {
    /// The names that the compiler has missed. Macros can paste names that stand nowhere in the source.
    pub missed_names: BTreeSet<String>,
    /// The most that can become of an item that did not compile, by its position.
    pub limits: BTreeMap<usize, Fate>,
    pub keeps_device_libraries: bool,
    pub keeps_all_kernels: bool,
}

pub struct Selection<'a> {
    unit: &'a Unit,
    outline: &'a Outline,
    lessons: &'a Lessons,
    /// There is one for each item.
    pub fates: Vec<Fate>,
    /// The words in what is compiled, and in the macros that it uses.
    pub names: HashSet<&'a str>,
    /// Those of `names` that may be called.
    called: HashSet<&'a str>,
    /// The names of the classes and templates that the files declare.
    own_names: HashSet<&'a str>,
    keeps_all_kernels: bool,
    /// One of the macros in use pastes tokens, and so may call a function whose name is not among `names`.
    pastes_names: bool,
}

impl<'a> Selection<'a> {
    /// `roots` are pieces of code that the files do not hold: the kernels' names, and the values of defines.
    pub fn new(
        unit: &'a Unit,
        outline: &'a Outline,
        lessons: &'a Lessons,
        kernels: &'a [String],
        roots: &'a [String],
    ) -> Self {
        let primary_items = outline.items.iter().filter(|item| !item.is_specialisation);
        let mut selection = Self {
            unit,
            outline,
            lessons,
            fates: vec![Fate::Removed; outline.items.len()],
            names: HashSet::new(),
            called: HashSet::new(),
            own_names: primary_items
                .flat_map(|item| &item.names)
                .map(String::as_str)
                .collect(),
            keeps_all_kernels: lessons.keeps_all_kernels || !finds_all(kernels, outline),
            pastes_names: false,
        };
        for root in kernels.iter().chain(roots) {
            selection.add_tokens(&tokenize(root), root);
        }
        // A function of the host's with a kernel's name would make that name ambiguous.
        for kernel in kernels {
            selection.called.remove(unqualified(kernel));
        }
        for name in &lessons.missed_names {
            selection.add_name(name);
            selection.called.insert(name);
        }
        while selection.add_needed_items() {}
        selection
    }

    /// Whether a kernel that is left out mentions one of the device functions that are compiled.
    pub fn shares_functions_with_other_kernels(&self) -> bool {
        let items = || self.outline.items.iter().zip(&self.fates);
        let has_functions =
            items().any(|(item, &fate)| item.kind == Kind::DeviceFunction && fate == Fate::Kept);
        has_functions
            && items().any(|(item, &fate)| item.kind == Kind::Kernel && fate != Fate::Kept)
    }

    /// Whether the code around the directive is compiled.
    pub fn compiles(&self, include: &FragmentInclude) -> bool {
        let directive = &self.unit.files[include.place.file].directives[include.place.directive];
        include
            .enclosing_item
            .is_none_or(|position| match self.fates[position] {
                Fate::Kept => true,
                Fate::Declared => directive.range.start < self.outline.items[position].head_end,
                Fate::Removed | Fate::Forbidden => false,
            })
    }

    /// Returns whether it has added any. It goes backwards, since a name is declared before it is used.
    fn add_needed_items(&mut self) -> bool {
        let mut has_added = false;
        for (position, item) in self.outline.items.iter().enumerate().rev() {
            if self.fates[position] != Fate::Removed {
                continue;
            }
            let limit = self.lessons.limits.get(&position).copied();
            let fate = self.fate_of(item).min(limit.unwrap_or(Fate::Kept));
            self.fates[position] = fate;
            has_added |= fate != Fate::Removed;
            match fate {
                Fate::Kept => self.add_without_members(position),
                Fate::Declared => self.add_range(item.file, item.range.start..item.head_end),
                Fate::Removed | Fate::Forbidden => {}
            }
        }
        has_added
    }

    fn fate_of(&self, item: &Item) -> Fate {
        if item
            .parent
            .is_some_and(|parent| self.fates[parent] != Fate::Kept)
        {
            return Fate::Removed;
        }
        let is_named = item.names.iter().any(|name| self.names.contains(&**name));
        let is_needed = match item.kind {
            Kind::HostFunction(function) => return self.fate_of_host_function(item, function),
            Kind::HostVariable if is_named && item.qualifiers.is_empty() => return Fate::Forbidden,
            Kind::HostVariable | Kind::UnclearHostFunction => false,
            Kind::Fragment => {
                let mut includes = self.outline.fragment_includes.iter();
                includes.any(|include| include.fragment == item.file && self.compiles(include))
            }
            Kind::Kernel => is_named || self.keeps_all_kernels,
            Kind::Instantiation { is_kernel } => is_kernel && self.keeps_all_kernels,
            // A benchmark may set a variable by its name.
            Kind::DeviceVariable | Kind::Unclear { .. } => true,
            // A library may find a function by the types of its arguments, as it does `swap`.
            Kind::DeviceFunction => {
                is_named
                    || self.pastes_names
                    || self.is_in_needed_class(item)
                    || self.head_mentions_needed_class(item)
                    || self.specialises_library(item)
                    || (item.is_implicit && item.qualifiers.is_empty())
            }
            Kind::Constant | Kind::Type => {
                is_named
                    || self.specialises_library(item)
                    || item.is_implicit
                    || self.includes_needed_enumerator(item)
            }
            Kind::StaticAssertion => self
                .head_words(item)
                .any(|word| self.names.contains(word) && self.is_own(word)),
            Kind::UsingNamespace => self
                .unit
                .with_expansions(item.names.iter().map(String::as_str))
                .into_iter()
                .any(|name| {
                    is_namespace_of_cuda(name)
                        || self.outline.namespaces.contains(name)
                        || self.own_names_include_alias(name)
                        || self.unit.has_libraries()
                }),
        };
        if is_needed { Fate::Kept } else { Fate::Removed }
    }

    fn fate_of_host_function(&self, item: &Item, function: HostFunction) -> Fate {
        let is_called = item.names.iter().any(|name| self.called.contains(&**name));
        let is_member = item.parent.is_some();
        if function.is_constexpr && (is_called || self.is_implicitly_usable(item)) {
            // Its value may size an array, and is the same on both sides.
            Fate::Kept
        } else if item.qualifiers.is_empty() && (is_called || (item.is_implicit && is_member)) {
            Fate::Declared
        } else {
            Fate::Removed
        }
    }

    fn is_implicitly_usable(&self, item: &Item) -> bool {
        item.is_implicit
            && (item.parent.is_some()
                || self.is_in_needed_class(item)
                || self.head_mentions_needed_class(item))
    }

    fn includes_needed_enumerator(&self, item: &Item) -> bool {
        self.outline.fragment_includes.iter().any(|include| {
            let enclosing = include
                .enclosing_item
                .map(|position| &self.outline.items[position]);
            let fragment = &self.unit.files[include.fragment];
            enclosing.is_some_and(|enclosing| std::ptr::eq(enclosing, item))
                && self.head_words(item).any(|word| word == "enum")
                && words_of(&fragment.tokens, &fragment.text).any(|word| self.names.contains(word))
        })
    }

    fn is_own(&self, name: &str) -> bool {
        self.own_names.contains(name) || self.unit.is_macro(name)
    }

    fn own_names_include_alias(&self, name: &str) -> bool {
        let mut items = self.outline.items.iter();
        items.any(|item| item.kind == Kind::Type && item.declares(name))
    }

    fn is_needed_class(&self, name: &str) -> bool {
        self.names.contains(name)
            && self.own_names.contains(name)
            && self.outline.items.iter().any(|item| {
                let has_body = item.head_end < item.range.end;
                item.kind == Kind::Type && has_body && item.declares(name)
            })
    }

    fn is_in_needed_class(&self, item: &Item) -> bool {
        item.qualifiers
            .iter()
            .any(|name| self.is_needed_class(name))
    }

    fn head_mentions_needed_class(&self, item: &Item) -> bool {
        self.head_words(item).any(|word| self.is_needed_class(word))
    }

    /// A library may use a specialisation of its template although the source never names that template.
    fn specialises_library(&self, item: &Item) -> bool {
        let is_specialisation = item.is_specialisation || {
            let mut words = self.tokens_in(item.file, &item.range).iter();
            let source = &self.unit.files[item.file].text;
            words
                .by_ref()
                .take(3)
                .map(|token| token.text(source))
                .eq(["template", "<", ">"])
        };
        is_specialisation
            && item.qualifiers.first().is_none_or(|first| first != "std")
            && !item
                .names
                .iter()
                .any(|name| self.own_names.contains(&**name))
    }

    fn head_words(&self, item: &Item) -> impl Iterator<Item = &'a str> + use<'a> {
        let tokens = self.tokens_in(item.file, &(item.range.start..item.head_end));
        words_of(tokens, &self.unit.files[item.file].text)
    }

    fn tokens_in(&self, file: usize, range: &Range<usize>) -> &'a [Token] {
        let tokens = &self.unit.files[file].tokens;
        let first = tokens.partition_point(|token| token.start < range.start);
        let end = tokens.partition_point(|token| token.start < range.end);
        &tokens[first..end.max(first)]
    }

    fn add_without_members(&mut self, position: usize) {
        let item = &self.outline.items[position];
        let mut start = item.range.start;
        for member in &self.outline.items[position + 1..] {
            if member.parent != Some(position) {
                break;
            }
            self.add_range(item.file, start..member.range.start);
            start = member.range.end;
        }
        self.add_range(item.file, start..item.range.end);
    }

    fn add_range(&mut self, file: usize, range: Range<usize>) {
        let source = &self.unit.files[file];
        self.add_tokens(self.tokens_in(file, &range), &source.text);
        // `#pragma unroll` takes a constant.
        let first = source
            .directives
            .partition_point(|directive| directive.range.start < range.start);
        for directive in &source.directives[first..] {
            if directive.range.start >= range.end {
                break;
            }
            if directive.keyword == "pragma" {
                self.add_tokens(&directive.operands, &source.text);
            }
        }
    }

    fn add_tokens(&mut self, tokens: &[Token], source: &'a str) {
        for (index, token) in tokens.iter().enumerate() {
            if token.is_word() {
                self.add_name(token.text(source));
                let next = tokens.get(index + 1).map(|next| next.text(source));
                if matches!(next, Some("(" | "<")) {
                    self.called.insert(token.text(source));
                }
            }
        }
    }

    fn add_name(&mut self, name: &'a str) {
        if self.names.insert(name) && self.unit.is_macro(name) {
            let words = self.unit.with_expansions([name]);
            let mut definitions = words.iter().flat_map(|word| self.unit.definitions_of(word));
            self.pastes_names |= definitions.any(pastes_tokens);
            self.names.extend(&words);
            self.called.extend(words);
        }
    }
}

/// The `##` in `, ## __VA_ARGS__` only removes the comma.
fn pastes_tokens(definition: Definition<'_>) -> bool {
    let texts = definition.texts();
    texts
        .windows(3)
        .any(|three| matches!(three, [left, "#", "#"] if *left != ","))
}

/// Without names, or with a mangled, misspelt or pasted one, the module gets every kernel.
fn finds_all(kernels: &[String], outline: &Outline) -> bool {
    let is_found = |kernel: &String| {
        let mut items = outline.items.iter();
        items.any(|item| item.kind == Kind::Kernel && item.declares(unqualified(kernel)))
    };
    !kernels.is_empty() && kernels.iter().all(is_found)
}

/// Gives `scale` for `app::scale<float>`.
pub fn unqualified(kernel: &str) -> &str {
    let kernel = kernel.rsplit("<unnamed>::").next().unwrap_or(kernel);
    let path = kernel.split('<').next().unwrap_or(kernel);
    path.rsplit("::").next().unwrap_or(path).trim()
}
