//! Global and constant memory. Only pages that were written exist; the rest is computed from each buffer's fill.

use warpfleet_model::{Blobs, Buffer, Contents, Reason, ReasonCode};

use super::words::{extract, insert};

/// Regions lie this far apart, so that an access beyond one never lands in another.
const REGION_BITS: u32 = 40;
/// Small, because a scatter touches one page for each lane.
const PAGE_BYTES: u64 = 256;
const PAGES_IN_TABLE: usize = 1024;
const MAX_WRITTEN_BYTES: usize = 1 << 30;

type Page = [u64; PAGE_BYTES as usize / 8];
/// For each page, its number in `pages`; 0 if it was never written.
type Table = Box<[u32; PAGES_IN_TABLE]>;

pub fn address_of_region(region: usize) -> u64 {
    (region as u64 + 1) << REGION_BITS
}

/// May be out of range.
pub fn region_at(address: u64) -> usize {
    ((address >> REGION_BITS) as usize).wrapping_sub(1)
}

fn offset_at(address: u64) -> u64 {
    address % (1 << REGION_BITS)
}

/// A buffer, a module's variable or a call's parameters.
pub struct Region<'a> {
    pub buffer: &'a Buffer,
    pub bytes: u64,
    element_bytes: u32,
    contents: Contents<'a>,
    tables: Vec<Option<Table>>,
    /// Its contents are not what a GPU would have, since a sample left work undone.
    pub is_stale: bool,
    /// By the current call.
    pub was_read: bool,
    pub was_written: bool,
}

pub struct GlobalMemory<'a> {
    pub regions: Vec<Region<'a>>,
    pages: Vec<Page>,
    table_bytes: usize,
    /// How many writes have changed a value.
    pub changes: u64,
    /// The current call has read something stale, so what it writes is stale too.
    pub has_read_stale: bool,
}

impl Region<'_> {
    #[inline]
    fn page(&self, offset: u64) -> usize {
        let page = (offset / PAGE_BYTES) as usize;
        let table = self
            .tables
            .get(page / PAGES_IN_TABLE)
            .and_then(Option::as_ref);
        table.map_or(0, |table| table[page % PAGES_IN_TABLE] as usize)
    }

    /// At least `bytes` bytes of the fill, from an aligned offset.
    #[inline]
    fn generate(&self, offset: u64, bytes: u32) -> u64 {
        let size = self.element_bytes;
        let index = offset >> size.trailing_zeros();
        if bytes <= size {
            return extract(self.contents.element(index), offset & u64::from(size - 1));
        }
        let parts = 0..bytes >> size.trailing_zeros();
        parts.fold(0, |word, part| {
            word | self.contents.element(index + u64::from(part)) << (8 * size * part)
        })
    }
}

impl<'a> GlobalMemory<'a> {
    pub fn new(buffers: &'a [Buffer], blobs: &'a Blobs) -> Result<Self, Reason> {
        let region = |buffer: &'a Buffer| {
            Ok(Region {
                buffer,
                bytes: buffer.bytes().min(1 << REGION_BITS),
                element_bytes: buffer.element.bytes() as u32,
                contents: buffer.contents(blobs)?,
                tables: Vec::new(),
                is_stale: false,
                was_read: false,
                was_written: false,
            })
        };
        let regions = buffers.iter().map(region).collect::<Result<_, Reason>>()?;
        Ok(Self {
            regions,
            pages: vec![[0; _]],
            table_bytes: 0,
            changes: 0,
            has_read_stale: false,
        })
    }

    #[inline]
    pub fn holds(&self, address: u64, bytes: u32) -> bool {
        self.regions
            .get(region_at(address))
            .is_some_and(|region| offset_at(address) + u64::from(bytes) <= region.bytes)
    }

    /// Says where an address lies that `holds` refused.
    pub fn describe(&self, address: u64) -> String {
        // An address that is nearer to the next region came from a negative index.
        let nearest = region_at(address.wrapping_add(1 << (REGION_BITS - 1)));
        match self.regions.get(nearest) {
            Some(Region { buffer, bytes, .. }) => {
                let offset = address.wrapping_sub(address_of_region(nearest)) as i64;
                format!(
                    "byte {offset} of `{}`, which has {bytes} bytes",
                    buffer.name
                )
            }
            None => format!("address {address:#x}, which is in no buffer"),
        }
    }

    /// The address must be held and aligned. Bits above the element's are arbitrary.
    #[inline]
    pub fn read(&self, address: u64, bytes: u32) -> u64 {
        let (region, offset) = (&self.regions[region_at(address)], offset_at(address));
        match region.page(offset) {
            0 => region.generate(offset, bytes),
            page => extract(self.pages[page][(offset % PAGE_BYTES / 8) as usize], offset),
        }
    }

    /// The address must be held and aligned.
    #[inline]
    pub fn write(&mut self, address: u64, bytes: u32, value: u64) {
        let (region, offset) = (region_at(address), offset_at(address));
        let page = match self.regions[region].page(offset) {
            0 => self.make_page(region, offset),
            page => page,
        };
        let word = &mut self.pages[page][(offset % PAGE_BYTES / 8) as usize];
        let new = insert(*word, offset, bytes, value);
        self.changes += u64::from(std::mem::replace(word, new) != new);
    }

    fn make_page(&mut self, region: usize, offset: u64) -> usize {
        let (region, page) = (&mut self.regions[region], offset / PAGE_BYTES);
        self.pages.push(std::array::from_fn(|word| {
            region.generate(page * PAGE_BYTES + 8 * word as u64, 8)
        }));
        let (table, entry) = (
            page as usize / PAGES_IN_TABLE,
            page as usize % PAGES_IN_TABLE,
        );
        if region.tables.len() <= table {
            self.table_bytes += (table + 1 - region.tables.len()) * size_of::<Option<Table>>();
            region.tables.resize(table + 1, None);
        }
        let table = region.tables[table].get_or_insert_with(|| {
            self.table_bytes += size_of::<[u32; PAGES_IN_TABLE]>();
            Box::new([0; _])
        });
        table[entry] = self.pages.len() as u32 - 1;
        self.pages.len() - 1
    }

    pub fn check_size(&self) -> Result<(), Reason> {
        if size_of_val(&self.pages[..]) + self.table_bytes > MAX_WRITTEN_BYTES {
            let text = format!(
                "the emulator would have to keep more than {} MiB of output",
                MAX_WRITTEN_BYTES >> 20
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        Ok(())
    }

    /// Writes as much of `bytes` as the region holds from `address` on.
    pub fn write_bytes(&mut self, address: u64, bytes: &[u8]) {
        for (address, &byte) in (address..).zip(bytes) {
            if self.holds(address, 1) {
                self.write(address, 1, byte.into());
            }
        }
    }

    /// A region's first bytes.
    pub fn bytes(&self, region: usize, count: u64) -> Vec<u8> {
        let words =
            (0..count.div_ceil(8)).map(|word| self.read(address_of_region(region) + 8 * word, 8));
        words
            .flat_map(u64::to_le_bytes)
            .take(count as usize)
            .collect()
    }
}
