//! Loads shared libraries, and declares their functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
/// What a function gives if its library lacks it. It is `CUDA_ERROR_NOT_FOUND`.
pub const NOT_FOUND: c_int = 500;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: *const c_void, information: *mut [*const c_void; 4]) -> c_int;
}

/// A library is never unloaded.
#[derive(Clone, Copy)]
pub struct Library {
    handle: usize,
}

impl Library {
    pub fn load(name: &CStr) -> Option<Self> {
        Self::open(name, RTLD_LAZY)
    }

    pub fn already_loaded(name: &CStr) -> Option<Self> {
        Self::open(name, RTLD_LAZY | RTLD_NOLOAD)
    }

    fn open(name: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the name ends in a NUL, and only NVIDIA's libraries are named.
        let handle = NonNull::new(unsafe { dlopen(name.as_ptr(), flags) })?;
        Some(Self {
            handle: handle.as_ptr() as usize,
        })
    }

    /// `name` must end in a NUL.
    pub fn symbol(self, name: &str) -> Option<NonNull<c_void>> {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        // SAFETY: the handle is from `dlopen`, and the name ends in a NUL.
        NonNull::new(unsafe { dlsym(self.handle as *mut c_void, name.as_ptr()) })
    }
}

/// Whether the address lies in the program's file or in a library's.
pub fn is_in_loaded_file(address: *const u8) -> bool {
    let mut information = [null(); 4];
    // SAFETY: `Dl_info` has four pointers, and the address is not read.
    unsafe { dladdr(address.cast(), &raw mut information) != 0 }
}

/// Declares functions of the library that `$library` gives. Each returns a status, which is 0 for success.
macro_rules! functions {
    ($library:expr; $(fn $name:ident($($parameter:ident: $type:ty),* $(,)?);)*) => {$(
        #[allow(non_snake_case)]
        pub unsafe fn $name($($parameter: $type),*) -> std::ffi::c_int {
            type Function = unsafe extern "C" fn($($type),*) -> std::ffi::c_int;
            let symbol = $library.and_then(|library| library.symbol(concat!(stringify!($name), "\0")));
            match symbol {
                // SAFETY: the type is that of the library's header, and the caller keeps the function's contract.
                Some(symbol) => unsafe {
                    std::mem::transmute::<*mut std::ffi::c_void, Function>(symbol.as_ptr())($($parameter),*)
                },
                None => crate::library::NOT_FOUND,
            }
        }
    )*};
}

pub(crate) use functions;
