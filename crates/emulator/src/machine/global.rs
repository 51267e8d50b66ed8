//! Holds global and constant memory.
//!
//! Only the pages that were written exist. Everything else is computed from each buffer's fill.

use warpfleet_model::{Blobs, Buffer, Contents, Reason, ReasonCode};

use super::words::{extract, insert};
use crate::address_space::{REGION_SPACING, address_of_region, offset_in_region, region_at};
use crate::lanes::{Mask, Row, first_lane, lanes_of};
use crate::tensor_map::{MAP_ALIGNMENT, MAP_BYTES, Map};

/// Pages are small, because a scattered store creates a page for each lane.
const PAGE_BYTES: u64 = 256;
const PAGES_PER_TABLE: usize = 1024;
const MAX_WRITTEN_BYTES: usize = 1 << 30;
/// A page table holds this for a page that was never written. No real page has this index.
const NO_PAGE: usize = 0;

type Page = [u64; PAGE_BYTES as usize / 8];
/// Holds each page's index in `GlobalMemory::pages`.
type PageTable = [u32; PAGES_PER_TABLE];

/// A buffer, a module's variable or a call's parameters.
pub struct Region<'a> {
    buffer: &'a Buffer,
    pub bytes: u64,
    element_bytes: u32,
    fill: Contents<'a>,
    page_tables: Vec<Option<Box<PageTable>>>,
    /// The contents are not what a GPU would have, because some values or blocks were skipped.
    pub is_stale: bool,
    /// The current call has read the region.
    pub was_read: bool,
    /// The current call has written the region.
    pub was_written: bool,
    /// Something was written to the region before the current call.
    was_written_earlier: bool,
}

pub struct GlobalMemory<'a> {
    pub regions: Vec<Region<'a>>,
    pages: Vec<Page>,
    page_table_bytes: usize,
    /// The pages before this index are never changed: a write makes a copy first.
    first_writable_page: usize,
    /// The entries of the page tables that were replaced during the current trial.
    replaced_pages: Option<Vec<ReplacedPage>>,
    /// How many writes have changed a value.
    pub change_count: u64,
    /// The current call has read something stale, so what it writes is stale too.
    pub has_read_stale: bool,
}

struct ReplacedPage {
    region: usize,
    offset: u64,
    old_page: usize,
}

impl<'a> Region<'a> {
    fn new(buffer: &'a Buffer, blobs: &'a Blobs) -> Result<Self, Reason> {
        Ok(Self {
            buffer,
            bytes: buffer.bytes().min(REGION_SPACING),
            element_bytes: buffer.element.bytes() as u32,
            fill: buffer.contents(blobs)?,
            page_tables: Vec::new(),
            is_stale: false,
            was_read: false,
            was_written: false,
            was_written_earlier: false,
        })
    }

    /// The buffer, if the region held nothing but its fill when the current call began.
    pub fn untouched_buffer(&self) -> Option<&Buffer> {
        (!self.was_written_earlier).then_some(self.buffer)
    }

    #[inline]
    fn page_at(&self, offset: u64) -> usize {
        let page = (offset / PAGE_BYTES) as usize;
        match self.page_tables.get(page / PAGES_PER_TABLE) {
            Some(Some(table)) => table[page % PAGES_PER_TABLE] as usize,
            _ => NO_PAGE,
        }
    }

    /// Computes at least `bytes` bytes of the fill, from an aligned offset.
    #[inline]
    fn read_fill(&self, offset: u64, bytes: u32) -> u64 {
        // The size of an element is a power of two, so shifts and masks stand in for divisions.
        let element_shift = self.element_bytes.trailing_zeros();
        let first = offset >> element_shift;
        if bytes <= self.element_bytes {
            let offset_in_element = offset & u64::from(self.element_bytes - 1);
            return extract(self.fill.element(first), offset_in_element);
        }

        let mut word = 0;
        for index in 0..bytes >> element_shift {
            let element = self.fill.element(first + u64::from(index));
            word |= element << (8 * self.element_bytes * index);
        }
        word
    }
}

#[inline]
fn word_in_page(offset: u64) -> usize {
    (offset % PAGE_BYTES / 8) as usize
}

impl<'a> GlobalMemory<'a> {
    pub fn new(buffers: &'a [Buffer], blobs: &'a Blobs) -> Result<Self, Reason> {
        let regions = buffers
            .iter()
            .map(|buffer| Region::new(buffer, blobs))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            regions,
            // The first page is a dummy, so that no page that is in use has the index `NO_PAGE`.
            pages: vec![Page::default()],
            page_table_bytes: 0,
            first_writable_page: NO_PAGE + 1,
            replaced_pages: None,
            change_count: 0,
            has_read_stale: false,
        })
    }

    /// Forgets which regions the previous call has used.
    pub fn start_call(&mut self) {
        self.has_read_stale = false;
        for region in &mut self.regions {
            region.was_read = false;
            region.was_written = false;
            region.was_written_earlier = !region.page_tables.is_empty();
        }
    }

    /// Runs `trial`, and then takes back what it wrote. Regions that have become stale stay so. Trials do
    /// not nest.
    pub fn on_trial<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        self.first_writable_page = self.pages.len();
        self.replaced_pages = Some(Vec::new());
        let result = trial(self);

        for replaced in self.replaced_pages.take().unwrap_or_default() {
            self.map_page(replaced.region, replaced.offset, replaced.old_page);
        }
        self.pages.truncate(self.first_writable_page);
        self.first_writable_page = NO_PAGE + 1;
        result
    }

    pub fn region_sizes(&self) -> Vec<u64> {
        self.regions.iter().map(|region| region.bytes).collect()
    }

    #[inline]
    pub fn holds(&self, address: u64, bytes: u32) -> bool {
        let end = offset_in_region(address) + u64::from(bytes);
        self.regions
            .get(region_at(address))
            .is_some_and(|region| end <= region.bytes)
    }

    pub fn may_have_been_written_by_this_call(&self, address: u64) -> bool {
        self.regions.get(region_at(address)).is_some_and(|region| {
            region.was_written && region.page_at(offset_in_region(address)) != NO_PAGE
        })
    }

    /// Says where an illegal address lies, for a message.
    pub fn describe(&self, address: u64) -> String {
        // An address that is nearer to the start of the next region is taken for a negative index into that
        // region.
        let nearest = region_at(address.wrapping_add(REGION_SPACING / 2));
        let Some(Region { buffer, bytes, .. }) = self.regions.get(nearest) else {
            return format!("address {address:#x}, which is in no buffer");
        };
        let offset = address.wrapping_sub(address_of_region(nearest)) as i64;
        format!(
            "byte {offset} of `{}`, which has {bytes} bytes",
            buffer.name
        )
    }

    /// The address must be in bounds and aligned. The result's bits above `bytes` are arbitrary.
    #[inline]
    pub fn read(&self, address: u64, bytes: u32) -> u64 {
        let region = &self.regions[region_at(address)];
        let offset = offset_in_region(address);
        match region.page_at(offset) {
            NO_PAGE => region.read_fill(offset, bytes),
            page => extract(self.pages[page][word_in_page(offset)], offset),
        }
    }

    /// Reads for each lane in `mask`, as `read` does. The other lanes must have addresses in bounds too.
    pub fn read_row(&self, addresses: &Row, mask: Mask, bytes: u32, loaded: &mut Row) {
        let first = addresses[first_lane(mask)];
        let region = &self.regions[region_at(first)];
        let differing_bits = addresses
            .iter()
            .fold(0, |bits, address| bits | (address ^ first));
        let reads_only_the_fill = differing_bits < REGION_SPACING && region.page_tables.is_empty();
        if reads_only_the_fill && bytes == region.element_bytes && mask.count_ones() > 8 {
            let element_shift = bytes.trailing_zeros();
            let indices = addresses.map(|address| offset_in_region(address) >> element_shift);
            *loaded = region.fill.elements(&indices);
            return;
        }
        for lane in lanes_of(mask) {
            loaded[lane] = self.read(addresses[lane], bytes);
        }
    }

    /// The address must be in bounds and aligned.
    #[inline]
    pub fn write(&mut self, address: u64, bytes: u32, value: u64) {
        let region = region_at(address);
        let offset = offset_in_region(address);
        let mut page = self.regions[region].page_at(offset);
        if page < self.first_writable_page {
            page = self.add_page(region, offset, page);
        }

        let word = &mut self.pages[page][word_in_page(offset)];
        let old = *word;
        *word = insert(old, offset, bytes, value);
        self.change_count += u64::from(*word != old);
    }

    /// Creates the page around `offset` from `old_page` or from the region's fill, and returns its index.
    fn add_page(&mut self, region: usize, offset: u64, old_page: usize) -> usize {
        let page_start = offset - offset % PAGE_BYTES;
        let contents = match old_page {
            NO_PAGE => std::array::from_fn(|word| {
                self.regions[region].read_fill(page_start + 8 * word as u64, 8)
            }),
            _ => self.pages[old_page],
        };
        let index = self.pages.len();
        self.pages.push(contents);
        self.map_page(region, offset, index);
        if let Some(replaced_pages) = &mut self.replaced_pages {
            replaced_pages.push(ReplacedPage {
                region,
                offset,
                old_page,
            });
        }
        index
    }

    fn map_page(&mut self, region: usize, offset: u64, index: usize) {
        let region = &mut self.regions[region];
        let page_number = offset / PAGE_BYTES;
        let table_number = page_number as usize / PAGES_PER_TABLE;
        if region.page_tables.len() <= table_number {
            let added = table_number + 1 - region.page_tables.len();
            self.page_table_bytes += added * size_of::<Option<Box<PageTable>>>();
            region.page_tables.resize(table_number + 1, None);
        }
        let table = region.page_tables[table_number].get_or_insert_with(|| {
            self.page_table_bytes += size_of::<PageTable>();
            Box::new([NO_PAGE as u32; PAGES_PER_TABLE])
        });
        table[page_number as usize % PAGES_PER_TABLE] = index as u32;
    }

    /// Fails if the written pages take too much of the host's memory.
    pub fn check_size(&self) -> Result<(), Reason> {
        if self.pages.len() * size_of::<Page>() + self.page_table_bytes > MAX_WRITTEN_BYTES {
            let text = format!(
                "the emulator would have to keep more than {} MiB of output",
                MAX_WRITTEN_BYTES >> 20
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        Ok(())
    }

    /// Writes as much of `bytes` as the region holds from `start` on.
    pub fn write_bytes(&mut self, start: u64, bytes: &[u8]) {
        for (address, &byte) in (start..).zip(bytes) {
            if self.holds(address, 1) {
                self.write(address, 1, byte.into());
            }
        }
    }

    /// Returns `None` unless there is a valid tensor map with `rank` dimensions at `address`.
    pub fn tensor_map(&self, address: u64, rank: usize) -> Option<Map> {
        if !self.holds(address, MAP_BYTES as u32) || !address.is_multiple_of(MAP_ALIGNMENT) {
            return None;
        }
        let mut bytes = [0; MAP_BYTES];
        for (word, address) in bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip((address..).step_by(8))
        {
            *word = self.read(address, 8).to_le_bytes();
        }
        Map::read(&bytes, rank)
    }

    /// Reads `count` bytes of one region.
    pub fn read_bytes(&self, address: u64, count: u64) -> Vec<u8> {
        let skipped = address % 8;
        let start = address - skipped;
        (0..(skipped + count).div_ceil(8))
            .flat_map(|word| self.read(start + 8 * word, 8).to_le_bytes())
            .skip(skipped as usize)
            .take(count as usize)
            .collect()
    }
}
