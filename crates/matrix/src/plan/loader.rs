//! Reads matrix files, and the benchmark files that they use, into a plan.

use std::collections::HashMap;
use std::sync::Arc;

use warpfleet_model::{Build, has_extension};
use warpfleet_wording::not_among;

use super::{Entry, Plan, ReadFile};
use crate::axis::Setting;
use crate::benchmark::{self, Benchmark};
use crate::built_in;
use crate::document::{Document, Fields, Node};
use crate::error::{Error, Location, Result};
use crate::expression::Expression;
use crate::paths::resolve_path;
use crate::question::Question;
use crate::targets::Pattern;

pub(crate) const MATRIX_KEYS: &[&str] = &["name", "project", "targets", "each_device", "benchmark"];
pub(crate) const ENTRY_KEYS: &[&str] = &["use", "axes", "where", "targets", "question"];
const MISSPELT_MATRIX_KEYS: &[&str] = &["benchmarks", "target"];
const MAX_ENTRIES: usize = 1000;

pub(super) struct Loader<'a> {
    read: ReadFile<'a>,
    /// The benchmarks by path, so that one that is used several times is read once.
    loaded: HashMap<String, LoadedBenchmark>,
    plan: Plan,
}

#[derive(Clone)]
struct File {
    path: String,
    text: String,
}

struct LoadedBenchmark {
    benchmark: Arc<Benchmark>,
    file: File,
}

impl<'a> Loader<'a> {
    pub fn new(read: ReadFile<'a>) -> Self {
        Self {
            read,
            loaded: HashMap::new(),
            plan: Plan::default(),
        }
    }

    pub fn load(mut self, roots: &[String]) -> Result<Plan> {
        let mut names = Vec::new();
        for root in roots {
            names.push(self.add_root(root)?);
        }
        self.plan.name = names.join(" + ");
        Ok(self.plan)
    }

    /// Opens a built-in, or a file whose path is written in the file `named_in`.
    fn open(&mut self, name: &str, named_in: &str) -> Result<File, String> {
        let path = built_in::path(name).unwrap_or_else(|| resolve_path(named_in, name));
        if let Some(loaded) = self.loaded.get(&path) {
            return Ok(loaded.file.clone());
        }

        let looks_like_path = name.contains(['/', '\\', '.']);
        match (self.read)(&path) {
            Ok(text) => Ok(File { path, text }),
            Err(message) if looks_like_path => Err(message),
            Err(_) => Err(not_among("benchmark", name, built_in::NAMES)),
        }
    }

    /// Adds the entries of a matrix or a benchmark file, and returns its name.
    fn add_root(&mut self, root: &str) -> Result<String> {
        if Build::is_compiled(root) || Build::is_cubin(root) || has_extension(root, "ptx") {
            let message =
                "this is a kernel's source; `warpfleet init` writes a benchmark file for it";
            return Err(Location::new(root, None).error(message));
        }

        let file = self.open(root, "").map_err(Error::new)?;
        let document = Document::parse(&file.path, &file.text)?;
        if is_matrix(document.root()) {
            return self.add_matrix(&file.path, &document.root().fields(&[MATRIX_KEYS])?);
        }

        let benchmark = self.load_benchmark(&file)?;
        let name = benchmark.name().to_owned();
        self.add_entry(Entry::new(benchmark, Location::new(&file.path, None)))?;
        Ok(name)
    }

    /// Returns the matrix's name.
    fn add_matrix(&mut self, path: &str, matrix: &Fields<'_>) -> Result<String> {
        let project = matrix.optional("project", Node::name)?.unwrap_or_default();
        if !self.plan.entries.is_empty() && self.plan.project != project {
            let node = matrix.get("project").unwrap_or(matrix.table);
            return Err(node.error("the files of one run must belong to one project"));
        }
        self.plan.project = project;
        self.plan.each_device |= matrix.optional("each_device", Node::flag)?.unwrap_or(false);

        let default_targets = Pattern::read_all(matrix)?;
        let tables = matrix.list("benchmark", MAX_ENTRIES, |node| node.fields(&[ENTRY_KEYS]))?;
        if tables.is_empty() {
            return Err(matrix
                .table
                .error("a matrix needs a [[benchmark]] with `use`"));
        }
        for fields in &tables {
            let mut entry = self.read_entry(path, fields)?;
            if entry.targets.is_empty() {
                entry.targets = default_targets.clone();
            }
            self.add_entry(entry)?;
        }

        let name = matrix.optional("name", Node::name)?;
        Ok(name.unwrap_or_else(|| file_stem(path).to_owned()))
    }

    fn read_entry(&mut self, matrix_path: &str, fields: &Fields<'_>) -> Result<Entry> {
        let used = fields.require("use")?;
        let file = self
            .open(used.text()?, matrix_path)
            .map_err(|message| used.error(message))?;

        let mut entry = Entry::new(self.load_benchmark(&file)?, used.at());
        entry.targets = Pattern::read_all(fields)?;
        entry.override_axes(&Setting::read_all(fields)?)?;
        entry.filter =
            Expression::read_optional(fields, "where", &mut entry.benchmark.names.clone())?;
        entry.question =
            fields.optional("question", |node| Question::read(node, &entry.benchmark))?;
        Ok(entry)
    }

    fn load_benchmark(&mut self, file: &File) -> Result<Arc<Benchmark>> {
        if let Some(loaded) = self.loaded.get(&file.path) {
            return Ok(loaded.benchmark.clone());
        }

        let document = Document::parse(&file.path, &file.text)?;
        let root = document.root();
        if is_matrix(root) {
            return Err(root.error("this is a matrix, but `use` needs a benchmark file"));
        }

        let benchmark = Arc::new(Benchmark::read(&file.path, root)?);
        let loaded = LoadedBenchmark {
            benchmark: benchmark.clone(),
            file: file.clone(),
        };
        self.loaded.insert(file.path.clone(), loaded);
        Ok(benchmark)
    }

    fn add_entry(&mut self, entry: Entry) -> Result<()> {
        let name = entry.benchmark.name();
        let path = &entry.benchmark.path;
        for earlier in &self.plan.entries {
            if earlier.benchmark.name() == name && earlier.benchmark.path != *path {
                return Err(entry.at.error(format!(
                    "{path} and {} are both called `{name}`, so their results would mix",
                    earlier.benchmark.path
                )));
            }
        }
        if self.plan.entries.len() == MAX_ENTRIES {
            return Err(entry
                .at
                .error(format!("a run may have {MAX_ENTRIES} benchmarks at most")));
        }
        self.plan.entries.push(entry);
        Ok(())
    }
}

/// A file is a matrix if it has more keys of a matrix than of a benchmark. Counting them lets a file
/// with one misspelt key still get the right suggestion.
fn is_matrix(root: Node<'_>) -> bool {
    let matrix_keys = count_keys(root, MATRIX_KEYS) + count_keys(root, MISSPELT_MATRIX_KEYS);
    matrix_keys > count_keys(root, &benchmark::KEYS.concat())
}

fn count_keys(table: Node<'_>, keys: &[&str]) -> usize {
    keys.iter().filter(|key| table.has_key(key)).count()
}

fn file_stem(path: &str) -> &str {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    file_name.trim_end_matches(".toml")
}
