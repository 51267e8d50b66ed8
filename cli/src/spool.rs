//! Keeps messages that may be too many for memory. Beyond a few megabytes they go to a temporary file without a name.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use prost::Message;
use tempfile::SpooledTempFile;

const BYTES_IN_MEMORY: usize = 16 << 20;

pub struct Spool<M> {
    file: RefCell<SpooledTempFile>,
    message: PhantomData<M>,
}

/// Where a message lies in its spool.
#[derive(Clone, Copy)]
pub struct Place {
    offset: u64,
    length: usize,
}

fn explained(error: io::Error) -> io::Error {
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

    pub fn push(&mut self, message: &M) -> io::Result<Place> {
        let bytes = message.encode_to_vec();
        let file = self.file.get_mut();
        let offset = file.seek(SeekFrom::End(0)).map_err(explained)?;
        file.write_all(&bytes).map_err(explained)?;
        Ok(Place {
            offset,
            length: bytes.len(),
        })
    }

    pub fn get(&self, place: Place) -> io::Result<M> {
        let mut bytes = vec![0; place.length];
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(place.offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(explained)?;
        M::decode(bytes.as_slice()).map_err(|error| explained(error.into()))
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
        let mut places = Vec::new();
        for message in &messages {
            places.push(spool.push(message).unwrap());
            assert_eq!(spool.get(places[0]).unwrap(), messages[0]);
        }
        assert!(spool.file.borrow().is_rolled());
        assert!(
            places
                .iter()
                .zip(&messages)
                .rev()
                .all(|(&place, message)| spool.get(place).unwrap() == *message)
        );
    }
}
