//! Evaluates the generated fills of buffers, and single values, in an element's type.

use warpfleet_model::{BlobId, ElementType, Fill, bits_from};

use super::Resolver;
use crate::benchmark::{NormalSpec, RandomSpec};
use crate::error::{Error, Result};
use crate::expression::{Expression, Scope};
use crate::value::Value;

/// A normal fill must leave room in its type for values this many deviations from the mean.
const NORMAL_REACH: f64 = 6.0;

impl Resolver<'_> {
    pub(super) fn formula_fill(
        &self,
        formula: &Expression,
        element: ElementType,
        length: u64,
    ) -> Result<Fill> {
        if !formula.reads_index() {
            let bits = element_bits(formula, element, self.scope)?;
            // People write `nan` for an output, which then needs the same guard against being left unwritten.
            let is_nan = element.to_float(bits).is_nan();
            return Ok(if is_nan {
                Fill::Poison
            } else {
                Fill::Constant(bits)
            });
        }

        // The back ends do not check a formula, so a few elements are tried here to catch the usual faults.
        let sample_indices = (0..length.min(3)).chain([length / 2, length - 1]);
        for index in sample_indices {
            let value = formula.evaluate_at_index(self.scope, index)?;
            encode_element(&value, element)
                .map_err(|cause| formula.error(format!("{cause} at i = {index}")))?;
        }
        Ok(Fill::Formula(formula.to_formula(self.scope, element)?))
    }

    pub(super) fn random_fill(
        &self,
        spec: &RandomSpec,
        buffer_name: &str,
        element: ElementType,
    ) -> Result<Fill> {
        let seed = self.seed(spec.seed.as_ref(), buffer_name)?;

        if let Some((type_min, type_max)) = element.integer_range() {
            let low = self
                .integer_bound(spec.min.as_ref(), element)?
                .unwrap_or(type_min);
            let high = self
                .integer_bound(spec.max.as_ref(), element)?
                .unwrap_or(type_max);
            if low <= high {
                return Ok(Fill::RandomInteger {
                    seed,
                    low: low as u64,
                    span: (high - low) as u64,
                });
            }
        } else {
            let low = self.float_bound(spec.min.as_ref(), element)?.unwrap_or(0.0);
            let high = self.float_bound(spec.max.as_ref(), element)?.unwrap_or(1.0);
            if low < high && (high - low).is_finite() {
                return Ok(Fill::RandomFloat { seed, low, high });
            }
        }

        let bound = spec.min.as_ref().or(spec.max.as_ref());
        Err(Error {
            at: bound.map(|bound| bound.at.clone()),
            message: "no value lies between `min` and `max`".into(),
        })
    }

    fn seed(&self, stated: Option<&Expression>, buffer_name: &str) -> Result<u64> {
        let text = match stated {
            Some(seed) => seed
                .integer_in(self.scope, "a seed", 0..=u64::MAX)?
                .to_string(),
            None => buffer_name.to_owned(),
        };
        // The seed is hashed, because the generator's streams for neighbouring seeds would be related.
        let BlobId(hash) = BlobId::of(text.as_bytes());
        Ok(bits_from(&hash[..8]))
    }

    fn integer_bound(
        &self,
        bound: Option<&Expression>,
        element: ElementType,
    ) -> Result<Option<i128>> {
        let Some(bound) = bound else {
            return Ok(None);
        };
        Ok(Some(
            element.to_integer(element_bits(bound, element, self.scope)?),
        ))
    }

    /// The bound must fit in the type, but is not rounded to it.
    fn float_bound(&self, bound: Option<&Expression>, element: ElementType) -> Result<Option<f64>> {
        let Some(bound) = bound else {
            return Ok(None);
        };
        element_bits(bound, element, self.scope)?;
        Ok(Some(bound.real(self.scope)?))
    }

    pub(super) fn normal_fill(
        &self,
        spec: &NormalSpec,
        buffer_name: &str,
        element: ElementType,
    ) -> Result<Fill> {
        if !element.is_float() {
            return Err(spec.at.error(format!(
                "a normal fill needs a floating-point type, not {element}"
            )));
        }
        let mean = self
            .float_bound(spec.mean.as_ref(), element)?
            .unwrap_or(0.0);
        let deviation = match &spec.deviation {
            Some(deviation) => deviation.non_negative(self.scope, "deviation")?,
            None => 1.0,
        };
        let reach = (mean.abs() + NORMAL_REACH * deviation).min(f64::MAX);
        encode_element(&Value::Real(reach), element).map_err(|cause| {
            spec.at
                .error(format!("{cause}, and a normal fill reaches that far"))
        })?;

        let seed = self.seed(spec.seed.as_ref(), buffer_name)?;
        Ok(Fill::Normal {
            seed,
            mean,
            deviation,
        })
    }
}

/// Evaluates the expression, and encodes its value as one element.
pub(super) fn element_bits(
    expression: &Expression,
    element: ElementType,
    scope: &Scope<'_>,
) -> Result<u64> {
    let value = expression.evaluate(scope)?;
    encode_element(&value, element).map_err(|cause| expression.error(cause))
}

/// The bits of the value in this type, if it fits.
fn encode_element(value: &Value, element: ElementType) -> Result<u64, String> {
    if let Some((min, max)) = element.integer_range() {
        let integer = value.to_integer()?;
        if (min..=max).contains(&integer) {
            return Ok(element.bits_of_integer(integer));
        }
    } else {
        let real = value.to_real()?;
        let bits = element.bits_of_float(real);
        let saturates = element
            .float8()
            .is_some_and(|format| real.abs() > format.max_finite().into());
        if element.to_float(bits).is_finite() == real.is_finite() && !saturates {
            return Ok(bits);
        }
    }
    Err(format!("overflow: {value} does not fit in {element}"))
}
