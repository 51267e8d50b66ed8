//! Rewrites a file for NVRTC. Every line keeps its number, so errors and explanations name the user's own lines.

use std::ops::Range;

use super::libraries::is_defined_by_nvcc;
use super::outline::{Item, Kind};
use super::selection::Fate;
use crate::source::{DirectiveKind, SourceFile};

/// A condition tests this macro in place of one that only nvcc defines. CUDA's own headers must not see those.
pub const AS_UNDER_NVCC: &str = "WARPFLEET_AS_UNDER_NVCC";

pub struct Edits<'a> {
    file: &'a SourceFile,
    /// Each range is replaced by the text, and by as many line ends as it held.
    replacements: Vec<(Range<usize>, String)>,
}

impl<'a> Edits<'a> {
    pub fn new(file: &'a SourceFile) -> Self {
        Self {
            file,
            replacements: Vec::new(),
        }
    }

    pub fn replace(&mut self, range: Range<usize>, text: String) {
        self.replacements.push((range, text));
    }

    fn insert(&mut self, at: usize, text: String) {
        self.replace(at..at, text);
    }

    /// Directives stay, since a `#define` in `main` still holds after it. Only pragmas for a statement go.
    fn remove(&mut self, range: Range<usize>) {
        let directives = &self.file.directives;
        let first = directives.partition_point(|directive| directive.range.start < range.start);
        let mut start = range.start;
        for directive in &directives[first..] {
            if directive.range.start >= range.end {
                break;
            }
            let is_for_statement = directive.keyword == "pragma"
                && matches!(
                    directive.first_operand(&self.file.text),
                    "unroll"
                        | "nounroll"
                        | "omp"
                        | "GCC"
                        | "nv_exec_check_disable"
                        | "hd_warning_disable"
                );
            if !is_for_statement {
                self.replace(start..directive.range.start, String::new());
                start = directive.range.end;
            }
        }
        self.replace(start..range.end, String::new());
    }

    pub fn apply_fate(&mut self, item: &Item, fate: Fate) {
        match (fate, item.kind) {
            (Fate::Kept, Kind::HostFunction(function)) => {
                self.insert(function.specifiers_at, "__device__ ".into());
            }
            (Fate::Kept, _) => {
                if let Some(keyword) = &item.const_keyword {
                    self.replace(keyword.clone(), "constexpr".into());
                }
            }
            (Fate::Declared, kind) => {
                if let Kind::HostFunction(function) = kind {
                    self.insert(function.specifiers_at, "__device__ ".into());
                }
                if item.head_end < item.range.end {
                    self.insert(item.head_end, ";".into());
                    self.remove(item.head_end..item.range.end);
                }
            }
            (Fate::Forbidden, _) => {
                // A class that had a constructor must still have one.
                let result = if item.parent.is_some() { "" } else { "void " };
                // The lengths keep these apart. With two overloads, the compiler's first error names the culprit.
                let lengths = format!("[{}][{}]", item.file + 1, item.range.start + 1);
                for name in &item.names {
                    for element in ["char", "int"] {
                        let declaration =
                            format!("__device__ {result}{name}({element} (*){lengths}) = delete;");
                        self.insert(item.range.start, declaration);
                    }
                }
                self.remove(item.range.clone());
            }
            (Fate::Removed, _) => self.remove(item.range.clone()),
        }
    }

    /// Makes the conditions and the macros see the platform as they do under nvcc.
    pub fn define_platform(&mut self) {
        for directive in &self.file.directives {
            let (tokens, is_condition) = match &directive.kind {
                DirectiveKind::If | DirectiveKind::Else => (&directive.operands, true),
                DirectiveKind::Define(definition) => (&definition.body, false),
                _ => continue,
            };
            for token in tokens {
                let name = token.text(&self.file.text);
                // A macro may carry GCC's version into the code, where 1 would be wrong.
                if is_defined_by_nvcc(name) || (is_condition && name == "__GNUC__") {
                    self.replace(token.range(), AS_UNDER_NVCC.into());
                }
            }
        }
    }

    pub fn finish(mut self) -> String {
        self.replacements
            .sort_by_key(|(range, _)| (range.start, range.end));
        let source = &self.file.text;
        let mut edited = String::with_capacity(source.len());
        let mut done = 0;
        for (range, text) in self.replacements {
            if range.start < done {
                continue;
            }
            edited += &source[done..range.start];
            edited += &text;
            edited.extend(source[range.clone()].matches('\n'));
            done = range.end;
        }
        edited + &source[done..]
    }
}
