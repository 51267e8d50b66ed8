//! Evaluates a tensor map for the cell, and holds it to the driver's rules.

use warpfleet_model::TensorMap;

use super::Resolver;
use super::pointer::Address;
use crate::benchmark::{ArgumentSpec, ByteCount, TensorMapSpec};
use crate::error::Result;
use crate::expression::Expression;
use crate::value::Value;

impl<'a> Resolver<'a> {
    pub(super) fn tensor_map(
        &mut self,
        argument: &ArgumentSpec,
        spec: &'a TensorMapSpec,
    ) -> Result<TensorMap> {
        let map = self.unvalidated_tensor_map(spec)?;
        self.validated(argument, map)
    }

    pub(super) fn unvalidated_tensor_map(&mut self, spec: &'a TensorMapSpec) -> Result<TensorMap> {
        let Address {
            buffer,
            offset_bytes,
            ..
        } = self.address_in_buffer(&spec.buffer, spec.offset.as_ref())?;
        let element = match &spec.element {
            Some(template) => self.element_type(template)?,
            None => self.launch.buffers[buffer].element,
        };
        let shape = self.sides(&spec.shape, "a side of `shape`", u64::MAX)?;
        let strides = match &spec.strides {
            Some(strides) => self.sides(strides, "a stride", u64::MAX)?,
            None => TensorMap::dense_strides(element, &shape),
        };
        let element_strides = match &spec.element_strides {
            Some(strides) => self.sides(strides, "an element stride", u32::MAX)?,
            None => vec![1; shape.len()],
        };

        Ok(TensorMap {
            at_byte: 0,
            buffer,
            offset_bytes,
            element,
            shape,
            strides,
            box_shape: self.sides(&spec.box_shape, "a side of `box`", u32::MAX)?,
            element_strides,
            swizzle_bytes: self.byte_count(&spec.swizzle, "`swizzle`")?,
            fills_with_nan: spec.fills_with_nan,
            l2_promotion_bytes: self.byte_count(&spec.l2_promotion, "`l2_promotion`")?,
        })
    }

    pub(super) fn validated(&self, argument: &ArgumentSpec, map: TensorMap) -> Result<TensorMap> {
        map.validate(&self.launch.buffers[map.buffer])
            .map_err(|cause| {
                let name = &argument.name;
                argument
                    .at
                    .error(format!("in the tensor map `{name}`, {cause}"))
            })?;
        Ok(map)
    }

    /// Only the type's range is checked here, since the map knows the narrower limits.
    fn sides<T>(&self, sides: &[Expression], what: &str, max: T) -> Result<Vec<T>>
    where
        T: Copy + Default + Into<i128> + TryFrom<i128>,
    {
        sides
            .iter()
            .map(|side| side.integer_in(&self.call_scope, what, T::default()..=max))
            .collect()
    }

    /// An axis may hold the names too.
    fn byte_count(&self, count: &ByteCount, what: &str) -> Result<u32> {
        let expression = match count {
            ByteCount::Named(bytes) => return Ok(*bytes),
            ByteCount::Computed(expression) => expression,
        };
        if let Value::Text(name) = expression.evaluate(self.scope)?
            && let Some(bytes) = ByteCount::parse_name(&name)
        {
            return Ok(bytes);
        }
        expression.integer_in(self.scope, what, 0..=u32::MAX)
    }
}
