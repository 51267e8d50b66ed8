//! Reads a source and every header of the user's that it may include, whatever its `#if`s say.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::libraries::{DeviceLibrary, HostLibrary};
use crate::includes::MAX_FILES;
use crate::nvrtc::stand_in_for;
use crate::source::{DirectiveKind, HeaderName, Macro, SourceFile, Token};

/// The source comes first among the files. A file's position there is its number.
pub struct Unit {
    pub files: Vec<SourceFile>,
    pub includes: Vec<Include>,
    /// Every definition of each macro.
    macros: HashMap<String, Vec<Place>>,
    /// The files of libraries that are written for NVRTC, such as CUTLASS. They are compiled as they are.
    library_files: BTreeSet<usize>,
}

/// A directive, by the number of its file and its position among that file's directives.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub directive: usize,
}

pub struct Include {
    pub place: Place,
    pub header: HeaderName,
    pub target: Target,
}

pub enum Target {
    File(usize),
    HostLibrary(&'static HostLibrary),
    DeviceLibrary(&'static DeviceLibrary),
    /// NVRTC is given a text of ours in its place.
    StandIn,
    /// It is one of CUDA's, or else NVRTC reports it as missing if it gets there.
    Other,
}

impl Unit {
    /// `folders` are the user's, in the order in which they are searched.
    pub fn read(source: &str, folders: &[PathBuf]) -> Result<Self, String> {
        let mut unit = Self {
            files: vec![SourceFile::read(source)?],
            includes: Vec::new(),
            macros: HashMap::new(),
            library_files: BTreeSet::new(),
        };
        let mut numbers = HashMap::from([(real_path(Path::new(source)), 0)]);
        let mut file = 0;
        while file < unit.files.len() {
            for directive in 0..unit.files[file].directives.len() {
                let place = Place { file, directive };
                match &unit.files[file].directives[directive].kind {
                    DirectiveKind::Define(Macro { name, .. }) | DirectiveKind::Undefine(name) => {
                        unit.macros.entry(name.clone()).or_default().push(place);
                    }
                    DirectiveKind::Include(Some(header)) => {
                        let header = header.clone();
                        let target = match find(&unit.files[file], &header, folders) {
                            Some(path) => Target::File(unit.add_file(&path, &mut numbers)?),
                            None => Target::of_foreign(&header.name),
                        };
                        unit.includes.push(Include {
                            place,
                            header,
                            target,
                        });
                    }
                    _ => {}
                }
            }
            file += 1;
        }
        unit.find_libraries(folders);
        Ok(unit)
    }

    fn add_file(
        &mut self,
        path: &Path,
        numbers: &mut HashMap<PathBuf, usize>,
    ) -> Result<usize, String> {
        let number = *numbers.entry(real_path(path)).or_insert(self.files.len());
        if number >= MAX_FILES {
            return Err(format!("the source includes over {MAX_FILES} files"));
        }
        if number == self.files.len() {
            self.files.push(SourceFile::read(&path.to_string_lossy())?);
        }
        Ok(number)
    }

    /// A folder is a library for NVRTC if one of its headers asks whether NVRTC is the compiler.
    fn find_libraries(&mut self, folders: &[PathBuf]) {
        let paths: Vec<_> = self
            .files
            .iter()
            .map(|file| real_path(Path::new(&file.path)))
            .collect();
        for folder in folders.iter().map(|folder| real_path(folder)) {
            let members: Vec<_> = (0..paths.len())
                .filter(|&file| paths[file].starts_with(&folder))
                .collect();
            let knows_nvrtc = |&file: &usize| self.files[file].text.contains("__CUDACC_RTC__");
            if !members.contains(&0) && members.iter().any(knows_nvrtc) {
                self.library_files.extend(members);
            }
        }
    }

    pub fn is_library(&self, file: usize) -> bool {
        self.library_files.contains(&file)
    }

    pub fn has_libraries(&self) -> bool {
        !self.library_files.is_empty()
    }

    /// The numbers of the files that are edited for NVRTC.
    pub fn own_files(&self) -> impl Iterator<Item = usize> {
        (0..self.files.len()).filter(|&file| !self.is_library(file))
    }

    pub fn own_includes(&self) -> impl Iterator<Item = &Include> {
        self.includes
            .iter()
            .filter(|include| !self.is_library(include.place.file))
    }

    pub fn host_libraries(&self) -> impl Iterator<Item = (&HeaderName, &'static HostLibrary)> {
        self.own_includes()
            .filter_map(|include| match include.target {
                Target::HostLibrary(library) => Some((&include.header, library)),
                _ => None,
            })
    }

    /// Lists each `#define` and `#undef` of a name.
    pub fn places_of_macro(&self, name: &str) -> &[Place] {
        self.macros.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn definitions_of(&self, name: &str) -> impl Iterator<Item = Definition<'_>> {
        self.places_of_macro(name).iter().filter_map(|&place| {
            let file = &self.files[place.file];
            match &file.directives[place.directive].kind {
                DirectiveKind::Define(definition) => Some(Definition {
                    place,
                    definition,
                    source: &file.text,
                }),
                _ => None,
            }
        })
    }

    pub fn is_macro(&self, name: &str) -> bool {
        self.definitions_of(name).next().is_some()
    }

    /// Adds every word that the macros among `words` may expand to.
    pub fn with_expansions<'a>(
        &'a self,
        words: impl IntoIterator<Item = &'a str>,
    ) -> BTreeSet<&'a str> {
        let mut all = BTreeSet::new();
        let mut unexpanded: Vec<_> = words.into_iter().collect();
        while let Some(word) = unexpanded.pop() {
            if all.insert(word) {
                unexpanded.extend(self.definitions_of(word).flat_map(Definition::words));
            }
        }
        all
    }
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub place: Place,
    pub definition: &'a Macro,
    pub source: &'a str,
}

impl<'a> Definition<'a> {
    pub fn texts(self) -> Vec<&'a str> {
        let body = self.definition.body.iter();
        body.map(|token| token.text(self.source)).collect()
    }

    /// The words of the body, without the macro's parameters.
    pub fn words(self) -> impl Iterator<Item = &'a str> {
        words_of(&self.definition.body, self.source)
            .filter(move |word| !self.definition.has_parameter(word))
    }
}

pub fn words_of<'a>(tokens: &'a [Token], source: &'a str) -> impl Iterator<Item = &'a str> {
    let words = tokens.iter().filter(|token| token.is_word());
    words.map(|token| token.text(source))
}

impl Target {
    pub fn of_foreign(name: &str) -> Self {
        if stand_in_for(name).is_some() {
            Self::StandIn
        } else if let Some(library) = DeviceLibrary::of_header(name) {
            Self::DeviceLibrary(library)
        } else if let Some(library) = HostLibrary::of_header(name) {
            Self::HostLibrary(library)
        } else {
            Self::Other
        }
    }
}

fn find(includer: &SourceFile, header: &HeaderName, folders: &[PathBuf]) -> Option<PathBuf> {
    includer.header_beside(header).or_else(|| {
        if HostLibrary::is_never_read(&header.name) {
            return None;
        }
        let mut paths = folders.iter().map(|folder| folder.join(&header.name));
        paths.find(|path| path.is_file() && !is_program(path))
    })
}

/// A program that was built from `vector.cu` may lie beside it, and is not what `#include <vector>` means.
fn is_program(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let is_executable = path
        .metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0);
    is_executable && path.extension().is_none()
}

fn real_path(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    path.canonicalize().unwrap_or(path)
}
