//! Keeps messages that may be too many for memory. Beyond a few megabytes, they go to an unnamed temporary file.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use prost::Message;
use tempfile::SpooledTempFile;

const BYTES_IN_MEMORY: usize = 16 << 20;

pub(super) struct Spool<M> {
    file: RefCell<SpooledTempFile>,
    message: PhantomData<M>,
}

/// Where a message lies in its spool.
#[derive(Clone, Copy)]
pub(super) struct SpoolEntry {
    offset: u64,
    length: usize,
}

fn with_advice(error: io::Error) -> io::Error {
    let folder = tempfile::env::temp_dir();
    io::Error::other(format!(
        "cannot use a temporary file in {}: {error}; TMPDIR names another folder",
        folder.display()
    ))
}

impl<M: Message + Default> Spool<M> {
    pub fn new() -> Self {
        Self {
            file: RefCell::new(SpooledTempFile::new(BYTES_IN_MEMORY)),
            message: PhantomData,
        }
    }

    pub fn push(&mut self, message: &M) -> io::Result<SpoolEntry> {
        let bytes = message.encode_to_vec();
        let file = self.file.get_mut();
        let offset = file.seek(SeekFrom::End(0)).map_err(with_advice)?;
        file.write_all(&bytes).map_err(with_advice)?;
        Ok(SpoolEntry {
            offset,
            length: bytes.len(),
        })
    }

    pub fn get(&self, entry: SpoolEntry) -> io::Result<M> {
        let mut bytes = vec![0; entry.length];
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(entry.offset))
            .map_err(with_advice)?;
        file.read_exact(&mut bytes).map_err(with_advice)?;
        M::decode(bytes.as_slice()).map_err(|error| with_advice(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_back_in_any_order_from_memory_and_from_the_file() {
        let messages = [
            "a".repeat(5),
            String::new(),
            "b".repeat(BYTES_IN_MEMORY),
            "c".repeat(7),
        ];
        let mut spool = Spool::new();
        let mut entries = Vec::new();
        for message in &messages {
            entries.push(spool.push(message).unwrap());
            assert_eq!(spool.get(entries[0]).unwrap(), messages[0]);
        }
        assert!(spool.file.borrow().is_rolled());
        for (&entry, message) in entries.iter().zip(&messages).rev() {
            assert!(spool.get(entry).unwrap() == *message);
        }
    }
}
