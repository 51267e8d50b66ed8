//! NumPy's `.npy` files as little-endian elements in row-major order.

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use warpfleet_model::ElementType;

/// One dictionary with one tuple.
const BRACKETS_OF_A_PLAIN_HEADER: usize = 2;

pub fn elements(file: &[u8]) -> Result<(ElementType, Vec<u8>), String> {
    // The parser believes the header's stated length, and recurses without a limit.
    let header_text = match file.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => rest.get(..u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => {
            rest.get(..u32::from_le_bytes([a, b, c, d]) as usize)
        }
        _ => Some(&[][..]),
    };
    let header_text = header_text.ok_or("its header is cut short")?;
    if header_text
        .iter()
        .filter(|byte| b"([{".contains(byte))
        .count()
        > BRACKETS_OF_A_PLAIN_HEADER
    {
        return Err("its elements are records, not plain integers or floats".into());
    }
    let mut data = file;
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|error| format!("it is not a .npy file ({error})"))?;
    let unfit = || {
        format!(
            "its elements are {}, not plain integers or floats",
            header.dtype().descr()
        )
    };
    let DType::Plain(dtype) = header.dtype() else {
        return Err(unfit());
    };
    let letter = match dtype.type_char() {
        TypeChar::Int => 'i',
        TypeChar::Uint | TypeChar::Bool => 'u',
        TypeChar::Float => 'f',
        _ => return Err(unfit()),
    };
    let element: ElementType = format!("{letter}{}", dtype.size_field().saturating_mul(8))
        .parse()
        .map_err(|_| unfit())?;
    let (size, shape) = (element.bytes(), header.shape());
    let bytes = shape
        .iter()
        .fold(size as u64, |bytes, &side| bytes.saturating_mul(side));
    if bytes != data.len() as u64 || bytes == 0 {
        return Err(format!(
            "its shape {shape:?} needs {bytes} bytes of data, and it has {}",
            data.len()
        ));
    }
    let mut data = if header.order() == Order::Fortran {
        to_row_major(data, shape, size)
    } else {
        data.to_vec()
    };
    if dtype.endianness() == Endianness::Big {
        data.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok((element, data))
}

/// `numpy.save` writes a transposed array column by column, which its owner never sees.
fn to_row_major(data: &[u8], shape: &[u64], size: usize) -> Vec<u8> {
    let sides: Vec<_> = shape
        .iter()
        .map(|&side| side as usize)
        .filter(|&side| side > 1)
        .collect();
    let stored_at = |index: usize| {
        sides
            .iter()
            .rev()
            .fold((index, 0), |(rest, at), &side| {
                (rest / side, at * side + rest % side)
            })
            .1
    };
    (0..data.len() / size)
        .flat_map(|index| &data[stored_at(index) * size..][..size])
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(
        descr: &str,
        fortran: &str,
        shape: &str,
        data: &[u8],
    ) -> Result<(ElementType, Vec<u8>), String> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        elements(
            &[
                b"\x93NUMPY\x01\x00",
                &(header.len() as u16).to_le_bytes()[..],
                header.as_bytes(),
                data,
            ]
            .concat(),
        )
    }

    #[test]
    fn every_layout_gives_the_elements_as_numpy_shows_them() {
        assert_eq!(
            read("<f2", "False", "(2,)", &[1, 2, 3, 4]),
            Ok((ElementType::F16, vec![1, 2, 3, 4]))
        );
        assert_eq!(
            read(">i2", "False", "(2,)", &[1, 2, 3, 4]),
            Ok((ElementType::I16, vec![2, 1, 4, 3]))
        );
        assert_eq!(
            read("|u1", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]),
            Ok((ElementType::U8, vec![1, 2, 3, 4, 5, 6]))
        );
        assert_eq!(
            read("|b1", "False", "()", &[1]),
            Ok((ElementType::U8, vec![1]))
        );
    }

    #[test]
    fn a_faulty_file_is_refused_with_the_cause() {
        assert!(
            read("<f4", "False", "(2,)", &[0; 7])
                .unwrap_err()
                .contains("needs 8 bytes")
        );
        assert!(
            read("<f4", "False", "(4294967296, 4294967296)", &[])
                .unwrap_err()
                .contains("bytes of data")
        );
        assert!(
            read("<c8", "False", "(1,)", &[0; 8])
                .unwrap_err()
                .contains("not plain")
        );
        assert!(
            read("<f4", "False", &"(".repeat(50_000), &[])
                .unwrap_err()
                .contains("not plain")
        );
        assert!(
            elements(b"1,2,3\n4,5,6\n")
                .unwrap_err()
                .contains("not a .npy file")
        );
        assert!(
            elements(b"\x93NUMPY\x02\x00\xff\xff\xff\xff")
                .unwrap_err()
                .contains("cut short")
        );
    }
}
