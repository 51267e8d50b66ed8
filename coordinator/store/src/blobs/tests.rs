//! Uploads blobs, reads them back and sweeps them away.

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;
use warpfleet_model::{BlobId, UtcTime};

use super::chunker::MAX_CHUNK_BYTES;
use super::*;
use crate::runs::{self, NewRun};
use crate::{StoreError, in_memory};

fn random_bytes(seed: u64, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn upload(connection: &Connection, bytes: &[u8], piece_bytes: usize) -> BlobId {
    let blob = begin(connection).unwrap();
    let mut chunker = Chunker::default();
    for piece in bytes.chunks(piece_bytes) {
        append(connection, blob, &chunker.push(piece).unwrap()).unwrap();
    }
    append(connection, blob, &chunker.finish().unwrap()).unwrap();
    finish(connection, blob, BlobId::of(bytes)).unwrap();
    BlobId::of(bytes)
}

fn stored_bytes(connection: &Connection) -> u32 {
    let query = "SELECT coalesce(sum(length(compressed)), 0) FROM chunks";
    connection.query_row(query, [], |row| row.get(0)).unwrap()
}

fn sweep_after(connection: &Connection, minutes: i64) {
    let then = UtcTime::from(Timestamp::now() + SignedDuration::from_mins(minutes));
    for blob in sweep::unwanted(connection, then).unwrap() {
        sweep::drop_if_unwanted(connection, blob, then).unwrap();
        while sweep::delete_piece(connection, blob).unwrap() {}
    }
}

#[test]
fn a_blob_reads_as_it_was_written_whatever_its_size_and_its_pieces() {
    let connection = in_memory();
    let mut random = fastrand::Rng::with_seed(1);
    for size in [
        0,
        1,
        MAX_CHUNK_BYTES - 1,
        MAX_CHUNK_BYTES,
        MAX_CHUNK_BYTES + 1,
        1_500_000,
    ] {
        for bytes in [random_bytes(size as u64, size), vec![0; size]] {
            let id = upload(&connection, &bytes, random.usize(1000..1 << 20));
            assert_eq!(read(&connection, id, usize::MAX).unwrap(), Some(bytes));
        }
    }
}

#[test]
fn near_copies_are_stored_once_and_outlive_each_other() {
    let connection = in_memory();
    let original = random_bytes(2, 8 << 20);
    let mut shifted = original.clone();
    shifted.splice(1000..1000, *b"four");
    let first = upload(&connection, &original, 1 << 20);
    let second = upload(&connection, &shifted, 77_777);
    assert!(stored_bytes(&connection) < (8 << 20) + 2 * MAX_CHUNK_BYTES as u32);

    let user_of_second = NewRun {
        repeated_blobs: [second].into(),
        ..NewRun::default()
    };
    runs::insert(&connection, &user_of_second).unwrap();
    sweep_after(&connection, 59);
    assert_eq!(missing(&connection, &[first, second]).unwrap(), []);
    sweep_after(&connection, 61);
    assert_eq!(missing(&connection, &[first, second]).unwrap(), [first]);
    assert_eq!(
        read(&connection, second, usize::MAX).unwrap(),
        Some(shifted)
    );
}

#[test]
fn an_upload_that_was_given_up_leaves_nothing_and_cannot_be_finished() {
    let connection = in_memory();
    let blob = begin(&connection).unwrap();
    let bytes = random_bytes(3, 1 << 20);
    append(&connection, blob, &Chunker::default().push(&bytes).unwrap()).unwrap();
    sweep_after(&connection, 9);
    assert!(keep_alive(&connection, blob).unwrap());
    assert!(stored_bytes(&connection) > 0);

    sweep_after(&connection, 11);
    assert!(!keep_alive(&connection, blob).unwrap());
    assert_eq!(stored_bytes(&connection), 0);
}

#[test]
fn a_changed_chunk_is_damage() {
    let connection = in_memory();
    let id = upload(&connection, b"one thing", 100);
    let other = zstd::bulk::compress(b"another", 0).unwrap();
    connection
        .execute("UPDATE chunks SET compressed = ?", [other])
        .unwrap();
    assert!(matches!(
        read(&connection, id, 100).unwrap_err().into(),
        StoreError::Damaged(_)
    ));
}
