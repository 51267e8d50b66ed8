//! Has the driver encode a tensor map, since only the driver knows the format.

use warpfleet_model::{ElementType, Reason, TensorMap};

use super::sys::{
    self, CUtensorMapDataType as DataType, CUtensorMapFloatOOBfill as OutOfBounds,
    CUtensorMapInterleave as Interleave, CUtensorMapL2promotion as Promotion,
    CUtensorMapSwizzle as Swizzle,
};
use super::{Result, query};

/// `address` is that of the map's tensor.
pub fn encode_tensor_map(map: &TensorMap, address: u64) -> Result<[u8; TensorMap::BYTES]> {
    let shape = padded(&map.shape);
    let strides = padded(&map.strides);
    let box_shape = padded(&map.box_shape);
    let element_strides = padded(&map.element_strides);
    let out_of_bounds = if map.fills_with_nan {
        OutOfBounds::CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
    } else {
        OutOfBounds::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
    };

    let blank = sys::EncodedTensorMap([0; TensorMap::BYTES]);
    // SAFETY: the result is aligned, and each list has as many entries as the driver ever reads.
    let encoded = query(blank, |encoded| unsafe {
        sys::cuTensorMapEncodeTiled(
            encoded,
            data_type(map.element),
            map.shape.len().min(TensorMap::MAX_DIMENSIONS) as u32,
            address,
            shape.as_ptr(),
            strides.as_ptr(),
            box_shape.as_ptr(),
            element_strides.as_ptr(),
            Interleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle(map.swizzle_bytes),
            promotion(map.l2_promotion_bytes),
            out_of_bounds,
        )
    });
    match encoded {
        Ok(sys::EncodedTensorMap(bytes)) => Ok(bytes),
        Err(reason) => {
            let text = format!("cannot encode a tensor map: {reason}");
            Err(Reason::new(reason.code, text))
        }
    }
}

fn padded<T: Copy + Default>(values: &[T]) -> [T; TensorMap::MAX_DIMENSIONS] {
    std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
}

/// A type that the driver lacks is copied as unsigned integers of its size.
fn data_type(element: ElementType) -> DataType {
    use ElementType::*;

    match element {
        I8 | U8 | E4m3 | E5m2 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        I16 | U16 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        I32 => DataType::CU_TENSOR_MAP_DATA_TYPE_INT32,
        U32 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        I64 => DataType::CU_TENSOR_MAP_DATA_TYPE_INT64,
        U64 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT64,
        F16 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        Bf16 => DataType::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        F32 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        F64 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
    }
}

fn swizzle(bytes: u32) -> Swizzle {
    match bytes {
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        128 => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
    }
}

fn promotion(bytes: u32) -> Promotion {
    match bytes {
        64 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
        128 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        256 => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        _ => Promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
    }
}
