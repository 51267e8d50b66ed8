//! Reads NumPy's `.npy` files.

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use warpfleet_model::ElementType;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The header of an array of plain numbers is one dictionary that holds one tuple.
const BRACKETS_OF_A_PLAIN_HEADER: usize = 2;

#[derive(Debug, PartialEq)]
pub struct Array {
    pub element: ElementType,
    /// The elements, little-endian and in row-major order.
    pub bytes: Vec<u8>,
}

pub fn parse(file: &[u8]) -> Result<Array, String> {
    check_header(file)?;
    let mut data = file;
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|error| format!("it is not a .npy file ({error})"))?;

    let dtype = header.dtype();
    let DType::Plain(stored_type) = &dtype else {
        return Err(describe_unsupported(&dtype));
    };
    let element = element_type(stored_type).ok_or_else(|| describe_unsupported(&dtype))?;
    check_length(data, header.shape(), element)?;

    let mut bytes = match header.order() {
        Order::Fortran => to_row_major(data, header.shape(), element.bytes()),
        Order::C => data.to_vec(),
    };
    if stored_type.endianness() == Endianness::Big {
        for element_bytes in bytes.chunks_exact_mut(element.bytes()) {
            element_bytes.reverse();
        }
    }
    Ok(Array { element, bytes })
}

/// Guards `npyz`, which believes the header's stated length, and recurses into brackets without a limit.
fn check_header(file: &[u8]) -> Result<(), String> {
    let text = header_text(file).ok_or("its header is cut short")?;
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    if brackets > BRACKETS_OF_A_PLAIN_HEADER {
        return Err("its elements are records, not plain integers or floats".into());
    }
    Ok(())
}

/// Returns `None` if the file is shorter than its header says. A file with no header has an empty text.
fn header_text(file: &[u8]) -> Option<&[u8]> {
    let Some([major_version, _minor_version, rest @ ..]) = file.strip_prefix(MAGIC) else {
        return Some(&[]);
    };
    // The length has two bytes in version 1 of the format, and four in later versions.
    if *major_version == 1
        && let Some((length, text)) = rest.split_first_chunk()
    {
        return text.get(..u16::from_le_bytes(*length).into());
    }
    match rest.split_first_chunk() {
        Some((length, text)) => text.get(..u32::from_le_bytes(*length) as usize),
        None => Some(&[]),
    }
}

fn element_type(stored_type: &TypeStr) -> Option<ElementType> {
    let letter = match stored_type.type_char() {
        TypeChar::Int => 'i',
        TypeChar::Uint | TypeChar::Bool => 'u',
        TypeChar::Float => 'f',
        _ => return None,
    };
    let bits = stored_type.size_field().saturating_mul(8);
    format!("{letter}{bits}").parse().ok()
}

fn describe_unsupported(dtype: &DType) -> String {
    format!(
        "its elements are {}, not plain integers or floats",
        dtype.descr()
    )
}

fn check_length(data: &[u8], shape: &[u64], element: ElementType) -> Result<(), String> {
    let mut needed = element.bytes() as u64;
    for &side in shape {
        needed = needed.saturating_mul(side);
    }
    if needed != data.len() as u64 || needed == 0 {
        return Err(format!(
            "its shape {shape:?} needs {needed} bytes of data, and it has {}",
            data.len()
        ));
    }
    Ok(())
}

/// `numpy.save` writes a transposed array in column-major order, but the user still expects row-major
/// order.
fn to_row_major(data: &[u8], shape: &[u64], element_bytes: usize) -> Vec<u8> {
    // Dimensions of size 1 affect no index. They are dropped for speed, since a header may list very
    // many.
    let sides: Vec<_> = shape
        .iter()
        .map(|&side| side as usize)
        .filter(|&side| side > 1)
        .collect();
    let mut row_major = Vec::with_capacity(data.len());
    for index in 0..data.len() / element_bytes {
        let start = column_major_index(index, &sides) * element_bytes;
        row_major.extend_from_slice(&data[start..start + element_bytes]);
    }
    row_major
}

fn column_major_index(row_major_index: usize, sides: &[usize]) -> usize {
    let mut rest = row_major_index;
    let mut index = 0;
    for &side in sides.iter().rev() {
        index = index * side + rest % side;
        rest /= side;
    }
    index
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use super::*;

    fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!(
            "{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n"
        );
        let mut file = b"\x93NUMPY\x01\x00".to_vec();
        file.extend((header.len() as u16).to_le_bytes());
        file.extend(header.bytes());
        file.extend(data);
        file
    }

    #[track_caller]
    fn check(file: &[u8], element: ElementType, bytes: &[u8]) {
        let expected = Array {
            element,
            bytes: bytes.into(),
        };
        assert_eq!(parse(file), Ok(expected));
    }

    fn error(file: &[u8]) -> String {
        parse(file).unwrap_err()
    }

    #[test]
    fn every_layout_gives_the_elements_as_numpy_shows_them() {
        let little_endian = file("<f2", "False", "(2,)", &[1, 2, 3, 4]);
        check(&little_endian, ElementType::F16, &[1, 2, 3, 4]);

        let big_endian = file(">i2", "False", "(2,)", &[1, 2, 3, 4]);
        check(&big_endian, ElementType::I16, &[2, 1, 4, 3]);

        let column_major = file("|u1", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]);
        check(&column_major, ElementType::U8, &[1, 2, 3, 4, 5, 6]);

        let one_boolean = file("|b1", "False", "()", &[1]);
        check(&one_boolean, ElementType::U8, &[1]);
    }

    #[test]
    fn a_faulty_file_is_refused_with_the_cause() {
        assert_snapshot!(
            error(&file("<f4", "False", "(2,)", &[0; 7])),
            @"its shape [2] needs 8 bytes of data, and it has 7"
        );
        assert_snapshot!(
            error(&file("<f4", "False", "(4294967296, 4294967296)", &[])),
            @"its shape [4294967296, 4294967296] needs 18446744073709551615 bytes of data, and it has 0"
        );
        assert_snapshot!(
            error(&file("<c8", "False", "(1,)", &[0; 8])),
            @"its elements are '<c8', not plain integers or floats"
        );
        assert_snapshot!(
            error(&file("<f4", "False", &"(".repeat(50_000), &[])),
            @"its elements are records, not plain integers or floats"
        );
        assert_snapshot!(error(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), @"its header is cut short");
        assert!(error(b"1,2,3\n4,5,6\n").contains("not a .npy file"));
    }
}
