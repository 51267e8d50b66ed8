//! Memory on the device, and host memory that kernels can reach.

use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys;

use super::{Result, query};

/// Some bytes on the device. A stale span can spoil a result or poison the context, but not the host's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub address: u64,
    pub bytes: usize,
}

impl Span {
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        let offset = offset.min(self.bytes);
        Self {
            address: self.address + offset as u64,
            bytes: bytes.min(self.bytes - offset),
        }
    }
}

pub struct Allocation(Span, PhantomData<*const ()>);

impl Allocation {
    pub fn new(bytes: usize) -> Result<Self> {
        // SAFETY: the pointer is to a live address.
        let address = query(0, |address| unsafe {
            sys::cuMemAlloc_v2(address, bytes.max(1))
        })?;
        Ok(Self(Span { address, bytes }, PhantomData))
    }

    pub fn span(&self) -> Span {
        self.0
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this owns the allocation, and the driver waits for the work that uses it.
        unsafe { sys::cuMemFree_v2(self.0.address) };
    }
}

/// Words that a running kernel and the host both see. They last as long as the process.
pub struct HostWords<const N: usize> {
    words: *mut [u64; N],
    pub device_address: u64,
}

impl<const N: usize> HostWords<N> {
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is to a live pointer.
        let words = query(null_mut(), |words| unsafe {
            sys::cuMemHostAlloc(words, 8 * N, sys::CU_MEMHOSTALLOC_DEVICEMAP)
        })?;
        // SAFETY: `words` was just allocated as mapped memory.
        let device_address = query(0, |address| unsafe {
            sys::cuMemHostGetDevicePointer_v2(address, words, 0)
        })?;
        let words = Self {
            words: words.cast(),
            device_address,
        };
        (0..N).for_each(|index| words.set(index, 0));
        Ok(words)
    }

    pub fn get(&self) -> [u64; N] {
        // SAFETY: the memory is never freed, is page-aligned, and any bits are valid.
        unsafe { self.words.read_volatile() }
    }

    pub fn set(&self, index: usize, value: u64) {
        // SAFETY: as in `get`, and the indexing is checked.
        unsafe { (&raw mut (*self.words)[index]).write_volatile(value) }
    }
}
