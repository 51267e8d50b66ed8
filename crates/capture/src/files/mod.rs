//! Writes replays into a folder as benchmark files, with their code and their data.

mod arguments;
mod benchmark;
mod buffers;
mod source;
mod triton;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use npyz::{DType, WriteOptions, WriterBuilder};
use warpfleet_model::{BlobId, ElementType};

pub(crate) use self::benchmark::{CallCode, Heading, write_benchmark};
pub use self::source::SourceFiles;

/// No kernel's short name has a hyphen like this, so no benchmark file takes it.
pub const MATRIX_FILE: &str = "all-kernels.toml";
/// So many digits of a hash name a file.
const NAME_DIGITS: usize = 16;

/// Files are named by their contents, so benchmarks share the ones that they have in common.
pub(crate) struct Folder {
    path: PathBuf,
    max_bytes: u64,
    /// The size of each file, by its path in the folder.
    sizes: HashMap<String, u64>,
    /// The files since the last `keep`.
    pending: Vec<String>,
}

impl Folder {
    pub fn new(path: &Path, max_bytes: u64) -> Self {
        Self {
            path: path.into(),
            max_bytes,
            sizes: HashMap::new(),
            pending: Vec::new(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    pub fn keep(&mut self) {
        self.pending.clear();
    }

    /// Deletes the files that were added since the last `keep`.
    pub fn discard(&mut self) {
        for name in self.pending.drain(..) {
            _ = fs::remove_file(self.path.join(&name));
            self.sizes.remove(&name);
        }
    }

    /// Returns the file's path in the folder.
    fn add_code(&mut self, bytes: &[u8], extension: &str) -> Result<String, String> {
        let name = format!(
            "code/{}.{extension}",
            &BlobId::of(bytes).to_string()[..NAME_DIGITS]
        );
        self.add(name, bytes.len(), |out| out.write_all(bytes))
    }

    /// Writes a `.npy` file, and returns its path in the folder.
    fn add_data(
        &mut self,
        id: BlobId,
        bytes: &[u8],
        element: ElementType,
    ) -> Result<String, String> {
        let name = format!("data/{}-{element}.npy", &id.to_string()[..NAME_DIGITS]);
        self.add(name, bytes.len(), |out| {
            let length = (bytes.len() / element.bytes()) as u64;
            let dtype = DType::Plain(numpy_type(element).parse().map_err(io::Error::other)?);
            WriteOptions::new_header_only()
                .dtype(dtype)
                .shape(&[length])
                .writer(&mut *out)
                .write_header_only()?;
            out.write_all(bytes)
        })
    }

    pub fn add_text(&mut self, name: &str, text: &str) -> Result<PathBuf, String> {
        self.add(name.into(), text.len(), |out| {
            out.write_all(text.as_bytes())
        })?;
        Ok(self.path.join(name))
    }

    fn add(
        &mut self,
        name: String,
        bytes: usize,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<String, String> {
        if self.sizes.contains_key(&name) {
            return Ok(name);
        }
        if self.bytes() + bytes as u64 > self.max_bytes {
            return Err(format!(
                "the files would pass the limit of {}; choose fewer kernels, or raise --max-size",
                ByteSize(self.max_bytes)
            ));
        }
        self.sizes.insert(name.clone(), bytes as u64);
        self.pending.push(name.clone());

        let path = self.path.join(&name);
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            let mut out = BufWriter::new(File::create(&path)?);
            write(&mut out)?;
            out.flush()
        };
        create().map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(name)
    }
}

/// NumPy has no bfloat16 and no floats of eight bits, so their bits are saved.
fn numpy_type(element: ElementType) -> String {
    let kind = match element {
        ElementType::F16 | ElementType::F32 | ElementType::F64 => 'f',
        signed if signed.is_signed_integer() => 'i',
        _ => 'u',
    };
    format!("<{kind}{}", element.bytes())
}

/// The text of a matrix that runs these benchmarks.
pub(crate) fn matrix_text(benchmarks: &[&str]) -> String {
    let mut text = String::from("name = \"capture\"\n");
    for benchmark in benchmarks {
        text += &format!(
            "\n[[benchmark]]\nuse = {}\n",
            quoted(&format!("{benchmark}.toml"))
        );
    }
    text
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A TOML list on one line.
fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
    )
}

/// A TOML list with a line for each item.
fn long_list(items: &[String], indent: &str) -> String {
    let lines: String = items
        .iter()
        .map(|item| format!("{indent}  {item},\n"))
        .collect();
    format!("[\n{lines}{indent}]")
}

fn key_text(name: &str) -> String {
    let is_bare = name
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || character == '_');
    if is_bare { name.into() } else { quoted(name) }
}
