//! Remembers what each module and library was loaded from. Only that image has the PTX.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, slice};

use crate::connection::locked;
use crate::driver::Handle;
use crate::library::is_in_loaded_file;

const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
const FATBIN_MAGIC: u32 = 0xba55_ed50;
/// nvcc's `__fatBinC_Wrapper_t` starts with this, and has the fatbin's address at byte 8.
const WRAPPER_MAGIC: u32 = 0x4662_43b1;

static IMAGES: Mutex<BTreeMap<Handle, Arc<Image>>> = Mutex::new(BTreeMap::new());
static LOAD_COUNT: AtomicU64 = AtomicU64::new(0);

pub struct Image {
    /// Unlike a handle, this is never used again for another module.
    pub number: u64,
    /// A library may load hundreds of megabytes of fatbins from its own file, which need no copy.
    pub bytes: Cow<'static, [u8]>,
}

/// `start` must be an image that the driver has accepted.
pub unsafe fn note_memory(handle: Handle, start: *const u8) {
    // SAFETY: the caller promises that, and a loaded file stays until its modules are unloaded.
    let bytes = unsafe { image_at(start) };
    if bytes.starts_with(&FATBIN_MAGIC.to_le_bytes()) && is_in_loaded_file(bytes.as_ptr()) {
        insert(handle, Cow::Borrowed(bytes));
    } else {
        insert(handle, Cow::Owned(bytes.into()));
    }
}

pub fn note_file(handle: Handle, path: &str) {
    insert(handle, fs::read(path).unwrap_or_default().into());
}

/// Gives a library's module the library's image.
pub fn note_part(module: Handle, library: Handle) {
    if let Some(image) = find(library) {
        locked(&IMAGES).insert(module, image);
    }
}

/// Forgets the image under all of its handles.
pub fn forget(handle: Handle) {
    if let Some(image) = find(handle) {
        locked(&IMAGES).retain(|_, other| other.number != image.number);
    }
}

pub fn find(handle: Handle) -> Option<Arc<Image>> {
    locked(&IMAGES).get(&handle).cloned()
}

fn insert(handle: Handle, bytes: Cow<'static, [u8]>) {
    let number = LOAD_COUNT.fetch_add(1, Ordering::Relaxed);
    locked(&IMAGES).insert(handle, Arc::new(Image { number, bytes }));
}

/// The driver is given no length, so each format has to tell its own.
unsafe fn image_at(start: *const u8) -> &'static [u8] {
    // SAFETY: each field lies in the header that the magic number announces, and the driver has read as far.
    unsafe {
        let length = match field::<u32>(start, 0) {
            WRAPPER_MAGIC => return image_at(field(start, 8)),
            FATBIN_MAGIC => usize::from(field::<u16>(start, 6)) + field::<usize>(start, 8),
            ELF_MAGIC => {
                // A cubin ends with its table of program headers or with that of section headers.
                let table_end = |offset_at, entry_bytes_at: usize| {
                    let entry_bytes = usize::from(field::<u16>(start, entry_bytes_at));
                    let entries = usize::from(field::<u16>(start, entry_bytes_at + 2));
                    field::<usize>(start, offset_at) + entry_bytes * entries
                };
                table_end(0x20, 0x36).max(table_end(0x28, 0x3a))
            }
            _ => CStr::from_ptr(start.cast()).count_bytes(),
        };
        slice::from_raw_parts(start, length)
    }
}

unsafe fn field<T>(start: *const u8, at_byte: usize) -> T {
    // SAFETY: the caller knows that the field is there.
    unsafe { start.add(at_byte).cast::<T>().read_unaligned() }
}
