//! NVRTC, loaded from a path. cudarc can only search for it by name, and PyPI's copy is on no search path.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, Symbol};

type Handle = *mut c_void;

pub struct Nvrtc {
    library: Library,
    _builtins: Vec<Library>,
    pub version: (i32, i32),
    /// As in `sm_86`, ascending.
    pub architectures: Vec<u32>,
}

#[derive(Default)]
pub struct Program<'a> {
    pub source: &'a str,
    /// For messages.
    pub path: &'a str,
    pub options: &'a [String],
    /// Kernels as C++ spells them.
    pub names: &'a [String],
    /// Each is a name for `#include`, and its text.
    pub headers: &'a [(String, &'a str)],
}

#[derive(Debug, Default)]
pub struct Compiled {
    pub ptx: String,
    /// Empty unless the options name a real architecture.
    pub cubin: Vec<u8>,
    /// The entry for each name that was asked for.
    pub entries: Vec<String>,
    pub log: String,
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

fn c_strings(texts: &[impl AsRef<str>]) -> Result<Vec<CString>, String> {
    texts
        .iter()
        .map(|text| {
            CString::new(text.as_ref())
                .map_err(|_| "the source or an option holds a NUL byte".into())
        })
        .collect()
}

fn succeeded(status: c_int, what: &str) -> Result<(), String> {
    if status == 0 {
        Ok(())
    } else {
        Err(format!("{what} failed with status {status}"))
    }
}

impl Nvrtc {
    /// `path` may be a bare file name, for the system's loader to find.
    pub fn load(path: &Path) -> Result<Self, String> {
        // NVRTC opens its built-ins by name, which succeeds anywhere once they are loaded.
        let siblings = path
            .parent()
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten();
        let builtins = siblings.filter(|entry| {
            entry
                .file_name()
                .to_string_lossy()
                .starts_with("libnvrtc-builtins.so.")
        });
        // SAFETY: NVIDIA's libraries have no preconditions for loading.
        let open = |path: &Path, flags| unsafe { Library::open(Some(path), flags) };
        let _builtins = builtins
            .filter_map(|entry| open(&entry.path(), RTLD_LAZY | RTLD_GLOBAL).ok())
            .collect();
        let library = open(path, RTLD_LAZY)
            .map_err(|error| format!("cannot load {}: {error}", path.display()))?;
        let mut nvrtc = Self {
            library,
            _builtins,
            version: (0, 0),
            architectures: Vec::new(),
        };

        let (mut version, mut count) = ((0, 0), 0);
        // SAFETY: the types are those of nvrtc.h, and the list is as long as NVRTC says.
        unsafe {
            nvrtc.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(
                "nvrtcVersion",
            )?(&raw mut version.0, &raw mut version.1);
            nvrtc.function::<unsafe extern "C" fn(*mut c_int) -> c_int>(
                "nvrtcGetNumSupportedArchs",
            )?(&raw mut count);
            let mut architectures = vec![0; count.max(0) as usize];
            nvrtc.function::<unsafe extern "C" fn(*mut u32) -> c_int>("nvrtcGetSupportedArchs")?(
                architectures.as_mut_ptr(),
            );
            (nvrtc.version, nvrtc.architectures) = (version, architectures);
        }
        Ok(nvrtc)
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F>(&self, name: &str) -> Result<Symbol<F>, String> {
        // SAFETY: the caller's promise.
        unsafe { self.library.get(name) }
            .map_err(|_| format!("this NVRTC is too old: it lacks {name}"))
    }

    /// An error is the compiler's log.
    pub fn compile(&self, program: &Program<'_>) -> Result<Compiled, String> {
        type Texts = *const *const c_char;
        type Create = unsafe extern "C" fn(
            *mut Handle,
            *const c_char,
            *const c_char,
            c_int,
            Texts,
            Texts,
        ) -> c_int;
        let (options, names) = (c_strings(program.options)?, c_strings(program.names)?);
        let main = c_strings(&[program.source, program.path])?;
        let (header_names, header_texts): (Vec<_>, Vec<_>) =
            program.headers.iter().cloned().unzip();
        let headers = [c_strings(&header_texts)?, c_strings(&header_names)?];
        let ([texts, paths], mut handle) =
            (headers.each_ref().map(|texts| pointers(texts)), null_mut());
        // SAFETY: the types are those of nvrtc.h, the texts end in NULs, and the program is destroyed after its use.
        unsafe {
            let create = self.function::<Create>("nvrtcCreateProgram")?;
            let destroy =
                self.function::<unsafe extern "C" fn(*mut Handle) -> c_int>("nvrtcDestroyProgram")?;
            let (source, path) = (main[0].as_ptr(), main[1].as_ptr());
            let status = create(
                &raw mut handle,
                source,
                path,
                texts.len() as c_int,
                texts.as_ptr(),
                paths.as_ptr(),
            );
            succeeded(status, "nvrtcCreateProgram")?;
            let compiled = self.compile_program(handle, &options, &names);
            destroy(&raw mut handle);
            compiled
        }
    }

    /// # Safety
    /// `program` must be live.
    unsafe fn compile_program(
        &self,
        program: Handle,
        options: &[CString],
        names: &[CString],
    ) -> Result<Compiled, String> {
        type AddName = unsafe extern "C" fn(Handle, *const c_char) -> c_int;
        type Compile = unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> c_int;
        type Lowered = unsafe extern "C" fn(Handle, *const c_char, *mut *const c_char) -> c_int;
        let options = pointers(options);
        let text = |bytes: Vec<u8>| {
            String::from_utf8_lossy(&bytes)
                .trim_end_matches('\0')
                .to_owned()
        };
        // SAFETY: the types are those of nvrtc.h, the texts end in NULs, and a lowered name lives as long as its program.
        unsafe {
            for name in names {
                succeeded(
                    self.function::<AddName>("nvrtcAddNameExpression")?(program, name.as_ptr()),
                    "nvrtcAddNameExpression",
                )?;
            }
            let status = self.function::<Compile>("nvrtcCompileProgram")?(
                program,
                options.len() as c_int,
                options.as_ptr(),
            );
            let log = text(self.product(program, "nvrtcGetProgramLog")?);
            succeeded(status, "NVRTC")
                .map_err(|failure| if log.is_empty() { failure } else { log.clone() })?;
            let mut entries = Vec::new();
            for name in names {
                let mut entry = null();
                succeeded(
                    self.function::<Lowered>("nvrtcGetLoweredName")?(
                        program,
                        name.as_ptr(),
                        &raw mut entry,
                    ),
                    "nvrtcGetLoweredName",
                )?;
                entries.push(CStr::from_ptr(entry).to_string_lossy().into());
            }
            Ok(Compiled {
                ptx: text(self.product(program, "nvrtcGetPTX")?),
                cubin: self.product(program, "nvrtcGetCUBIN")?,
                entries,
                log,
            })
        }
    }

    /// # Safety
    /// `program` must be live, and `getter` a function that fills a buffer of the size that `{getter}Size` gives.
    unsafe fn product(&self, program: Handle, getter: &str) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the caller's promise.
        unsafe {
            let get_size = self.function::<unsafe extern "C" fn(Handle, *mut usize) -> c_int>(
                &format!("{getter}Size"),
            )?;
            succeeded(get_size(program, &raw mut size), getter)?;
            let mut bytes = vec![0; size];
            if size > 0 {
                succeeded(
                    self.function::<unsafe extern "C" fn(Handle, *mut u8) -> c_int>(getter)?(
                        program,
                        bytes.as_mut_ptr(),
                    ),
                    getter,
                )?;
            }
            Ok(bytes)
        }
    }
}
