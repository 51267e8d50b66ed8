//! Joins a source and the user's headers into one text, with its `#if`s decided and its macros expanded.
//!
//! It reads no header of CUDA's or of the system's, which is good enough for a draft. Compiling does not use it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use warpfleet_compiler::is_known_header;
use warpfleet_compiler::source::{
    Directive, DirectiveKind, HeaderName, SourceFile, Token, annotation_length, closing_bracket,
    parse,
};

use super::declarations::Source;
use super::host_code::HostCode;

/// The source is read as for an A100.
const PREDEFINED: &str = "#define __CUDACC__ 1\n#define __NVCC__ 1\n#define __CUDA_ARCH__ 800\n\
    #define __CUDACC_VER_MAJOR__ 12\n#define CUDART_VERSION 12000\n#define CUDA_VERSION 12000\n\
    #define __cplusplus 201703\n#define __linux__ 1\n";
/// A missing header is looked for in these folders of the source's folder, and of a few folders above it.
const HEADER_FOLDERS: [&str; 6] = ["", "include", "inc", "Common", "common", "src"];
const MAX_FOLDERS_ABOVE: usize = 4;
const MAX_DEPTH: usize = 32;
/// Macros can double a text at each level.
const MAX_TOKENS: usize = 4_000_000;
/// The arguments of annotation number 3 are the elements of an array whose name is this and a 3.
pub const ANNOTATION_ARRAY: &str = "warpfleet_annotation_";

#[derive(Default)]
pub struct Preprocessed {
    pub text: String,
    /// They are taken out of the text, since the grammar knows only their usual places.
    pub annotations: Vec<Annotation>,
    /// The benchmark file must list these for the compiler to find the headers.
    pub include_folders: Vec<PathBuf>,
    /// The parts of the text that come from the source itself.
    pub own_parts: Vec<Range<usize>>,
}

pub struct Annotation {
    pub name: String,
    /// Where the token after it starts.
    pub offset: usize,
}

#[derive(Clone)]
struct Word {
    text: String,
    follows_space: bool,
    is_from_source: bool,
}

struct Replacement {
    parameters: Option<Vec<String>>,
    body: Vec<Word>,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// A later branch of this `#if` may still be taken.
    Waiting,
    Done,
}

#[derive(Default)]
struct Preprocessor {
    source_folder: PathBuf,
    include_folders: Vec<PathBuf>,
    macros: HashMap<String, Replacement>,
    included_once: HashSet<PathBuf>,
    output: Vec<Word>,
    tokens_made: usize,
}

pub fn preprocess(path: &str) -> Result<Preprocessed, String> {
    let mut preprocessor = Preprocessor {
        source_folder: Path::new(path).with_file_name(""),
        ..Preprocessor::default()
    };
    preprocessor.add_file(&SourceFile::new("", PREDEFINED.into()), 1)?;
    preprocessor.add_file(&SourceFile::read(path)?, 0)?;
    if preprocessor.tokens_made > MAX_TOKENS {
        return Err(format!("{path} expands to more than {MAX_TOKENS} tokens"));
    }
    Ok(Preprocessed {
        include_folders: preprocessor.include_folders,
        ..join(&preprocessor.output)
    })
}

impl Preprocessor {
    fn add_file(&mut self, file: &SourceFile, depth: usize) -> Result<(), String> {
        let mut branches = Vec::new();
        let mut tokens = file.tokens.as_slice();
        // A macro's arguments may have directives among them, so words are expanded only when macros change.
        let mut pending = Vec::new();
        self.tokens_made += file.tokens.len() + file.directives.len();
        for directive in &file.directives {
            let count = tokens.partition_point(|token| token.start < directive.range.start);
            let is_active = branches.iter().all(|&branch| branch == Branch::Taken);
            if is_active {
                pending.extend(words(&tokens[..count], &file.text));
            }
            tokens = &tokens[count..];

            match &directive.kind {
                DirectiveKind::If if is_active => branches.push(self.decide(directive, file)),
                DirectiveKind::If => branches.push(Branch::Done),
                DirectiveKind::Else => match branches.pop() {
                    Some(Branch::Waiting) => branches.push(self.decide(directive, file)),
                    Some(_) => branches.push(Branch::Done),
                    None => {}
                },
                DirectiveKind::EndIf => _ = branches.pop(),
                DirectiveKind::Other if directive.first_operand(&file.text) != "once" => {}
                _ if is_active => {
                    self.put_out(&std::mem::take(&mut pending), depth);
                    self.obey(directive, file, depth)?;
                }
                _ => {}
            }
        }
        pending.extend(words(tokens, &file.text));
        self.put_out(&pending, depth);
        Ok(())
    }

    fn put_out(&mut self, words: &[Word], depth: usize) {
        for mut word in self.expand(words, &mut Vec::new()) {
            word.is_from_source = depth == 0;
            self.output.push(word);
        }
    }

    fn obey(
        &mut self,
        directive: &Directive,
        file: &SourceFile,
        depth: usize,
    ) -> Result<(), String> {
        match &directive.kind {
            DirectiveKind::Define(definition) => {
                let replacement = Replacement {
                    parameters: definition.parameters.clone(),
                    body: words(&definition.body, &file.text),
                };
                self.macros.insert(definition.name.clone(), replacement);
            }
            DirectiveKind::Undefine(name) => _ = self.macros.remove(name),
            DirectiveKind::Include(Some(header)) => {
                if depth < MAX_DEPTH
                    && self.tokens_made <= MAX_TOKENS
                    && let Some(path) = self.find(header, file)
                    && !self.included_once.contains(&real_path(&path))
                {
                    self.add_file(&SourceFile::read(&path.to_string_lossy())?, depth + 1)?;
                }
            }
            DirectiveKind::Other => _ = self.included_once.insert(real_path(Path::new(&file.path))),
            _ => {}
        }
        Ok(())
    }

    fn find(&mut self, header: &HeaderName, includer: &SourceFile) -> Option<PathBuf> {
        let beside = includer.header_beside(header);
        if beside.is_some() || (is_known_header(&header.name) && !header.is_quoted) {
            return beside;
        }
        let holds_header = |folder: &Path| folder.join(&header.name).is_file();
        let mut known_folders = self.include_folders.clone();
        known_folders.push(self.source_folder.clone());
        if let Some(folder) = known_folders.iter().find(|folder| holds_header(folder)) {
            return Some(folder.join(&header.name));
        }

        for above in real_path(&self.source_folder)
            .ancestors()
            .take(MAX_FOLDERS_ABOVE + 1)
        {
            // The system's and CUDA's own headers are none of the project's.
            let mut candidates =
                HEADER_FOLDERS
                    .iter()
                    .map(|name| above.join(name))
                    .filter(|folder| {
                        !folder.join("stdio.h").exists() && !folder.join("cuda_runtime.h").exists()
                    });
            if let Some(folder) = candidates.find(|folder| holds_header(folder)) {
                self.include_folders.push(folder.clone());
                return Some(folder.join(&header.name));
            }
            if above.join(".git").exists() {
                break;
            }
        }
        None
    }

    fn decide(&mut self, directive: &Directive, file: &SourceFile) -> Branch {
        let is_defined = self
            .macros
            .contains_key(directive.first_operand(&file.text));
        let holds = match directive.keyword.as_str() {
            "else" => true,
            "ifdef" | "elifdef" => is_defined,
            "ifndef" | "elifndef" => !is_defined,
            _ => self.holds(words(&directive.operands, &file.text)),
        };
        if holds {
            Branch::Taken
        } else {
            Branch::Waiting
        }
    }

    fn holds(&mut self, mut condition: Vec<Word>) -> bool {
        let mut is_operand_of_defined = false;
        for word in &mut condition {
            if word.text == "defined" {
                word.text.clear();
                is_operand_of_defined = true;
            } else if is_operand_of_defined && word.text != "(" {
                word.text = u8::from(self.macros.contains_key(&word.text)).to_string();
                is_operand_of_defined = false;
            }
        }
        let mut condition = self.expand(&condition, &mut Vec::new());
        for word in &mut condition {
            if word
                .text
                .starts_with(|first: char| first.is_alphabetic() || first == '_')
            {
                word.text = u8::from(word.text == "true").to_string();
            }
        }

        let declaration = Preprocessed {
            text: format!("const bool condition = {};", join(&condition).text),
            ..Preprocessed::default()
        };
        let tree = parse(&declaration.text);
        let value = HostCode::new(&Source::new(&declaration, &tree)).constant("condition");
        value.is_some_and(|value| value.integer() != 0)
    }

    /// `open_macros` are those whose own bodies are being expanded.
    fn expand(&mut self, words: &[Word], open_macros: &mut Vec<String>) -> Vec<Word> {
        let mut expanded = Vec::new();
        let mut position = 0;
        while position < words.len() && self.tokens_made <= MAX_TOKENS {
            let name = &words[position].text;
            let may_expand = !open_macros.contains(name) && open_macros.len() < MAX_DEPTH;
            let replaced = may_expand.then(|| self.replace(&words[position..], open_macros));
            let Some((length, mut body)) = replaced.flatten() else {
                expanded.push(words[position].clone());
                position += 1;
                continue;
            };
            self.tokens_made += body.len() + length;
            if let Some(first) = body.first_mut() {
                first.follows_space = true;
            }
            open_macros.push(name.clone());
            expanded.extend(self.expand(&body, open_macros));
            open_macros.pop();
            position += length;
        }
        expanded
    }

    /// If the words start with a macro, counts the words of that use, and gives the macro's body with its arguments.
    fn replace(
        &mut self,
        words: &[Word],
        open_macros: &mut Vec<String>,
    ) -> Option<(usize, Vec<Word>)> {
        let replacement = self.macros.get(&words[0].text)?;
        let template = replacement.body.clone();
        let Some(parameters) = replacement.parameters.clone() else {
            return Some((1, template));
        };
        words.get(1).filter(|next| next.text == "(")?;
        let close = closing_bracket(words[1..].iter().map(|word| word.text.as_str()))? + 1;
        let arguments = split_arguments(&words[2..close], parameters.len());

        let mut body: Vec<Word> = Vec::new();
        let mut hashes = 0;
        for (position, word) in template.iter().enumerate() {
            if word.text == "#" {
                hashes += 1;
                continue;
            }
            let is_pasted = hashes > 0
                || template
                    .get(position + 1)
                    .is_some_and(|next| next.text == "#");
            let mut inserted = match parameters.iter().position(|name| *name == word.text) {
                Some(_) if hashes == 1 => vec![Word {
                    text: "\"\"".into(),
                    ..*word
                }],
                Some(index) if is_pasted => arguments[index].to_vec(),
                Some(index) => {
                    // The empty name counts the depth, and leaves the macro free to be used in its own arguments.
                    open_macros.push(String::new());
                    let argument = self.expand(arguments[index], open_macros);
                    open_macros.pop();
                    argument
                }
                None => vec![word.clone()],
            };
            self.tokens_made += inserted.len();
            if let Some(first) = inserted.first_mut() {
                first.follows_space = word.follows_space;
            }
            if hashes == 2
                && let Some(last) = body.last_mut()
            {
                match (last.text.as_str(), inserted.is_empty()) {
                    (",", true) => _ = body.pop(),
                    (",", false) | (_, true) => {}
                    _ => last.text += &inserted.remove(0).text,
                }
            }
            body.extend(inserted);
            hashes = 0;
        }
        Some((close + 1, body))
    }
}

/// Gives exactly `count` arguments. The last takes all that is left, as `...` does.
fn split_arguments(words: &[Word], count: usize) -> Vec<&[Word]> {
    let mut depth = 0;
    let is_separator = |word: &Word| {
        depth += i32::from(word.text == "(") - i32::from(word.text == ")");
        depth == 0 && word.text == ","
    };
    let mut arguments: Vec<_> = words.splitn(count, is_separator).collect();
    arguments.resize(count, &[]);
    arguments
}

fn words(tokens: &[Token], source: &str) -> Vec<Word> {
    let word = |(index, token): (usize, &Token)| Word {
        text: token.text(source).into(),
        follows_space: index == 0 || tokens[index - 1].end < token.start,
        is_from_source: false,
    };
    tokens.iter().enumerate().map(word).collect()
}

fn join(words: &[Word]) -> Preprocessed {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    let mut joined = Preprocessed::default();
    let mut arrays = String::new();
    let mut position = 0;
    while let Some(word) = words.get(position) {
        // Some editors write a launch as `<< <grid, block >> >`.
        let completes_chevron = matches!(
            texts[..=position],
            [.., "<", "<", "<"] | [.., ">", ">", ">"]
        );
        if word.follows_space && !completes_chevron && !joined.text.ends_with(' ') {
            joined.text.push(' ');
        }
        let start = joined.text.len();
        if let Some(length) = annotation_length(&texts[position..]) {
            let is_for_launch = matches!(texts[position], "__launch_bounds__" | "__cluster_dims__");
            if is_for_launch {
                let arguments = words[position + 2..position + length - 1].iter();
                let spaced = arguments
                    .flat_map(|word| [if word.follows_space { " " } else { "" }, &word.text]);
                let number = joined.annotations.len();
                arrays += &format!(
                    "\nconst int {ANNOTATION_ARRAY}{number}[] = {{{}}};",
                    String::from_iter(spaced)
                );
            }
            if !joined.text.ends_with(' ') {
                joined.text.push(' ');
            }
            joined.annotations.push(Annotation {
                name: word.text.clone(),
                offset: joined.text.len(),
            });
            position += length;
            continue;
        }

        joined.text += &word.text;
        match joined.own_parts.last_mut() {
            Some(part) if word.is_from_source && part.end + 1 >= start => {
                part.end = joined.text.len()
            }
            _ if word.is_from_source => joined.own_parts.push(start..joined.text.len()),
            _ => {}
        }
        position += 1;
    }
    joined.text += &arrays;
    joined
}

fn real_path(path: &Path) -> PathBuf {
    Path::new(".").join(path).canonicalize().unwrap_or_default()
}
