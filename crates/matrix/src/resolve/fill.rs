//! A buffer's length and contents for one cell.

use warpfleet_model::{BlobId, Buffer, ElementType, Fill};

use super::Resolver;
use crate::artifacts::DataFile;
use crate::benchmark::{BufferSpec, FillSpec};
use crate::document::path_from;
use crate::error::{Error, Result};
use crate::expression::{Expression, Template};
use crate::value::Value;

/// Far beyond any GPU, yet small enough that sizes in bytes can be added up.
const MAX_LENGTH: u64 = 1 << 56;

/// The value in the type's bits, if it fits.
pub(super) fn bits(value: &Value, element: ElementType) -> Result<u64, String> {
    let bits = match element.integer_range() {
        Some((least, most)) => Some(value.to_integer()?)
            .filter(|value| (least..=most).contains(value))
            .map(|value| element.bits_of_integer(value)),
        None => Some(element.bits_of_float(value.to_real()?))
            .filter(|&bits| element.to_float(bits).is_finite()),
    };
    bits.ok_or_else(|| format!("overflow: {value} does not fit in {element}"))
}

impl Resolver<'_> {
    pub(super) fn describe_buffer(&self, name: &str, spec: &BufferSpec) -> Result<Buffer> {
        let element = self.element(&spec.element)?;
        let stated = spec
            .length
            .as_ref()
            .map(|length| length.whole(self.scope, "a buffer's length", 1..=MAX_LENGTH));
        let stated = stated.transpose()?;
        let mut length = stated.unwrap_or(1);
        let fill = match &spec.fill {
            FillSpec::Poison => Fill::Poison,
            FillSpec::Zero => Fill::Constant(0),
            FillSpec::Index => Fill::Index,
            FillSpec::Random { min, max, seed } => {
                let seed = match seed {
                    Some(seed) => seed.whole(self.scope, "a seed", 0..=u64::MAX)?.to_string(),
                    None => name.to_owned(),
                };
                // Hashed, because the generator's streams for neighbouring seeds would be related.
                let seed = BlobId::of(seed.as_bytes())
                    .0
                    .first_chunk()
                    .map_or(0, |&bytes| u64::from_le_bytes(bytes));
                self.random(element, seed, min.as_ref(), max.as_ref())?
            }
            FillSpec::File(path) => {
                let file = self.data_file(path, element, stated)?;
                length = file.length;
                Fill::Data(file.blob)
            }
            FillSpec::Cycle(values) => {
                length = stated.unwrap_or(values.len() as u64);
                Fill::Cycle(
                    values
                        .iter()
                        .map(|value| self.constant(value, element))
                        .collect::<Result<_>>()?,
                )
            }
            FillSpec::Formula(formula) if formula.reads_index() => {
                for index in (0..length.min(3)).chain([length / 2, length - 1]) {
                    let value = formula.at_index(self.scope, index)?;
                    bits(&value, element)
                        .map_err(|cause| formula.error(format!("{cause} at i = {index}")))?;
                }
                Fill::Formula(formula.to_formula(self.scope, element)?)
            }
            FillSpec::Formula(constant) => Fill::Constant(self.constant(constant, element)?),
        };
        Ok(Buffer {
            name: name.into(),
            element,
            length,
            fill,
            is_symbol: false,
        })
    }

    fn constant(&self, expression: &Expression, element: ElementType) -> Result<u64> {
        bits(&expression.evaluate(self.scope)?, element).map_err(|cause| expression.error(cause))
    }

    fn random(
        &self,
        element: ElementType,
        seed: u64,
        min: Option<&Expression>,
        max: Option<&Expression>,
    ) -> Result<Fill> {
        let fill = match element.integer_range() {
            Some((least, most)) => {
                let bound = |bound: &Expression| {
                    self.constant(bound, element)
                        .map(|bits| element.to_integer(bits))
                };
                let (low, high) = (min.map_or(Ok(least), bound)?, max.map_or(Ok(most), bound)?);
                (low <= high).then(|| Fill::RandomInteger {
                    seed,
                    low: low as u64,
                    span: (high - low) as u64,
                })
            }
            None => {
                let bound = |bound: &Expression| {
                    self.constant(bound, element)
                        .and_then(|_| bound.real(self.scope))
                };
                let (low, high) = (min.map_or(Ok(0.0), bound)?, max.map_or(Ok(1.0), bound)?);
                (low < high && (high - low).is_finite()).then_some(Fill::RandomFloat {
                    seed,
                    low,
                    high,
                })
            }
        };
        let at = min.or(max).map(|bound| bound.at.clone());
        fill.ok_or(Error {
            at,
            message: "no value lies between `min` and `max`".into(),
        })
    }

    pub(super) fn data_file(
        &self,
        path: &Template,
        element: ElementType,
        length: Option<u64>,
    ) -> Result<DataFile> {
        let name = path_from(&self.benchmark.path, &path.render(self.scope)?);
        let file = self
            .artifacts
            .data(&name)
            .map_err(|message| path.at.error(message))?;
        // NumPy has no bfloat16, so people save its bits.
        if file.element != element
            && (file.element, element) != (ElementType::U16, ElementType::Bf16)
        {
            return Err(path.at.error(format!(
                "{name} holds {}, but the buffer's type is {element}",
                file.element
            )));
        }
        match length {
            Some(length) if length != file.length => Err(path.at.error(format!(
                "{name} holds {} elements, but the buffer's length is {length}",
                file.length
            ))),
            _ => Ok(file),
        }
    }
}
