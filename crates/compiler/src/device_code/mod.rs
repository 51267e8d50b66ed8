//! Takes the code of the wanted kernels out of a program, since NVRTC refuses even a declaration for the host.
//!
//! `unit` reads the files, `pieces` and `outline` list their declarations, `selection` decides which of those stay,
//! and `edits` rewrites the files. The rule throughout is that a mistake must make the compiler fail, and must
//! never make it compile something else. `conditions` guards the one case in which it would not fail.

mod conditions;
mod edits;
mod failures;
mod libraries;
mod outline;
mod pieces;
mod prelude;
mod selection;
mod unit;

use std::collections::{BTreeMap, BTreeSet};

use warpfleet_matrix::Error;
use warpfleet_model::Build;

use self::conditions::Conditions;
use self::edits::{AS_UNDER_NVCC, Edits};
use self::libraries::matches;
use self::outline::{Kind, Outline};
pub(crate) use self::selection::unqualified;
use self::selection::{Fate, Lessons, Selection};
use self::unit::{Include, Target, Unit};
use crate::includes::{has_opaque_option, search_folders};
use crate::source::DirectiveKind;

/// cuBLAS and PyTorch include these headers of CUDA's, and kernels rely on that.
const BROUGHT_HEADERS: [(&str, &str); 3] = [
    (
        "cuda_fp16.h",
        "half half2 __half* __float2half* __floats2half* __hadd* __hmul* __hfma*",
    ),
    (
        "cuda_bf16.h",
        "nv_bfloat16* __nv_bfloat16* __bfloat16* __float2bfloat16*",
    ),
    ("cuComplex.h", "cuComplex cuFloatComplex cuDoubleComplex"),
];
const BROUGHT_HEADER: &str = "warpfleet_cuda_types.h";
pub(crate) const PRELUDE_HEADER: &str = "warpfleet_prelude.h";

/// Whether a source compiles without this header, if its kernels do not use it.
pub fn is_known_header(name: &str) -> bool {
    !matches!(Target::of_foreign(name), Target::Other)
}

pub(crate) struct Program {
    unit: Unit,
    outline: Outline,
    kernels: Vec<String>,
    options: Vec<String>,
    lessons: Lessons,
    /// The log of the attempt after which an item was forbidden, by the item's position.
    refusals: BTreeMap<usize, String>,
}

/// What NVRTC is given in one attempt.
pub(crate) struct DeviceCode {
    pub source: String,
    /// The texts of the user's headers by their paths, and of ours by their names.
    pub headers: BTreeMap<String, String>,
    /// It includes a large library.
    pub is_slow_to_parse: bool,
    fates: Vec<Fate>,
    /// A library for kernels is left out, and another attempt could have it.
    lacks_device_library: bool,
    shares_functions_with_other_kernels: bool,
}

impl Program {
    pub fn read(build: &Build, kernels: &[String]) -> Result<Self, Error> {
        let unit = Unit::read(&build.source, &search_folders(build)).map_err(Error::new)?;
        Ok(Self {
            outline: Outline::of(&unit),
            unit,
            kernels: kernels.into(),
            options: build.options.clone(),
            lessons: Lessons::default(),
            refusals: BTreeMap::new(),
        })
    }

    /// Fails if the result might be another kernel than nvcc's.
    pub fn device_code(&self) -> Result<DeviceCode, Error> {
        let Self { unit, outline, .. } = self;
        let define_values: Vec<_> = self
            .options
            .iter()
            .filter_map(|option| Some(option.strip_prefix("-D")?.split_once('=')?.1.to_owned()))
            .collect();
        let selection = Selection::new(unit, outline, &self.lessons, &self.kernels, &define_values);
        let conditions = Conditions::find(unit, outline, &selection);
        let given = self.given_macros();
        conditions.check(&given)?;

        let mut names: BTreeSet<_> = selection.names.iter().copied().collect();
        names.extend(conditions.tested.keys());
        let mut edits: Vec<_> = unit.files.iter().map(Edits::new).collect();
        for (item, &fate) in outline.items.iter().zip(&selection.fates) {
            if item
                .parent
                .is_none_or(|parent| selection.fates[parent] == Fate::Kept)
            {
                edits[item.file].apply_fate(item, fate);
            }
        }
        // A fragment that nothing needs has lost its code, and is still included for its macros.
        let items = outline.items.iter().zip(&selection.fates);
        let kept_fragments: BTreeSet<_> = items
            .filter(|&(item, &fate)| item.kind == Kind::Fragment && fate == Fate::Kept)
            .map(|(item, _)| item.file)
            .collect();
        let dropped_includes: BTreeSet<_> = outline
            .fragment_includes
            .iter()
            .filter(|include| {
                kept_fragments.contains(&include.fragment) && !selection.compiles(include)
            })
            .map(|include| include.place)
            .collect();

        let mut lacks_device_library = false;
        let mut is_slow_to_parse = unit.has_libraries();
        for include in unit.own_includes() {
            let replacement = if dropped_includes.contains(&include.place) {
                Some(String::new())
            } else {
                self.in_place_of(include, &names)
            };
            if let Some(text) = replacement {
                let directive = &unit.files[include.place.file].directives[include.place.directive];
                edits[include.place.file].replace(directive.range.clone(), text);
                lacks_device_library |= matches!(include.target, Target::DeviceLibrary(library) if library.is_for_nvrtc);
            } else {
                is_slow_to_parse |= matches!(include.target, Target::DeviceLibrary(_));
            }
        }

        // The source's own definition would only get a warning from a second one, unless an `#if` asks for that.
        let mut foreign_names = names.clone();
        foreign_names.retain(|name| !unit.is_macro(name) || conditions.tested.contains_key(name));
        let prelude = prelude::write(&foreign_names, unit, outline, &given);
        let mut headers = BTreeMap::from([
            (
                PRELUDE_HEADER.into(),
                format!("#define {AS_UNDER_NVCC} 1\n{prelude}"),
            ),
            (BROUGHT_HEADER.into(), self.brought_headers(&names)),
        ]);
        for (file, mut edits) in edits.into_iter().enumerate() {
            if !unit.is_library(file) {
                edits.define_platform();
                headers.insert(unit.files[file].path.clone(), edits.finish());
            }
        }
        Ok(DeviceCode {
            source: headers.remove(&unit.files[0].path).unwrap_or_default(),
            headers,
            is_slow_to_parse,
            lacks_device_library,
            shares_functions_with_other_kernels: selection.shares_functions_with_other_kernels(),
            fates: selection.fates,
        })
    }

    /// The files as they are. There is none unless the parser has had trouble, and no header must be left out.
    pub fn unedited(&self) -> Option<DeviceCode> {
        let is_unclear = |kind| matches!(kind, Kind::Unclear { .. } | Kind::UnclearHostFunction);
        let has_hidden_files = has_opaque_option(&self.options)
            || self
                .unit
                .files
                .iter()
                .flat_map(|file| &file.directives)
                .any(|directive| matches!(directive.kind, DirectiveKind::Include(None)));
        let is_worth_trying = self.unit.host_libraries().next().is_none()
            && (has_hidden_files || self.outline.items.iter().any(|item| is_unclear(item.kind)));
        is_worth_trying.then(|| DeviceCode {
            source: self.unit.files[0].text.clone(),
            headers: BTreeMap::from([(PRELUDE_HEADER.into(), String::new())]),
            is_slow_to_parse: false,
            fates: Vec::new(),
            lacks_device_library: false,
            shares_functions_with_other_kernels: false,
        })
    }

    /// The headers of the C library and of CUDA that the source names, and for which NVRTC may need a stand-in.
    pub fn headers_with_stand_ins(&self) -> BTreeSet<&str> {
        self.unit
            .own_includes()
            .filter(|include| matches!(include.target, Target::StandIn))
            .map(|include| include.header.name.as_str())
            .collect()
    }

    /// Whether this is the path of the source, or of a header that is edited with it.
    pub fn has_own_file(&self, path: &str) -> bool {
        self.own_file(path).is_some()
    }

    fn own_file(&self, path: &str) -> Option<usize> {
        let mut files = self.unit.own_files();
        files.find(|&file| self.unit.files[file].path.trim_start_matches("./") == path)
    }

    fn given_macros(&self) -> Vec<&str> {
        let settings = self.options.iter().filter_map(|option| {
            let prefixes = ["-D", "-U", "--define-macro", "--undefine-macro"];
            prefixes
                .iter()
                .find_map(|prefix| option.strip_prefix(prefix))
        });
        settings
            .filter_map(|setting| {
                setting
                    .trim_start_matches([' ', '='])
                    .split(['=', '('])
                    .next()
            })
            .collect()
    }

    /// Gives the text that replaces an `#include`, unless that stays as it is.
    fn in_place_of(&self, include: &Include, names: &BTreeSet<&str>) -> Option<String> {
        match include.target {
            Target::File(file) if !self.unit.is_library(file) => {
                Some(format!("#include \"{}\"", self.unit.files[file].path))
            }
            Target::HostLibrary(library) if library.brings_cuda_types => {
                Some(format!("#include <{BROUGHT_HEADER}>"))
            }
            Target::HostLibrary(_) => Some(String::new()),
            Target::DeviceLibrary(library) => {
                let is_needed = names.iter().any(|name| library.has_name(name))
                    || (library.is_for_nvrtc
                        && (self.lessons.keeps_device_libraries || self.unit.has_libraries()));
                (!is_needed).then(String::new)
            }
            Target::File(_) | Target::StandIn | Target::Other => None,
        }
    }

    fn brought_headers(&self, names: &BTreeSet<&str>) -> String {
        let mut text = String::new();
        for (header, patterns) in BROUGHT_HEADERS {
            let is_wanted = |name: &&str| matches(patterns, name) && !self.outline.declares(name);
            if names.iter().any(is_wanted) {
                // A variable may be called `half` too, on a machine without CUDA's headers.
                text += &format!("#if __has_include(<{header}>)\n#include <{header}>\n#endif\n");
            }
        }
        text
    }
}
