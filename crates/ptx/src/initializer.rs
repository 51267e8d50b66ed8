//! Parses a variable's initial values into its bytes and relocations.

use crate::error::Result;
use crate::expression::Constant;
use crate::lexer::Token;
use crate::tokens::Tokens;
use crate::{MAX_SOURCE_BYTES, Relocation, Type, Variable};

/// An address is unknown until the module is loaded, so these bits hold its place.
const ADDRESS_PLACEHOLDER: u64 = 0;

impl Tokens<'_> {
    /// Parses what follows the `=` of a declaration.
    pub fn initializer(&mut self, variable: &mut Variable, dimensions: &[u64]) -> Result<()> {
        if variable.element == Type::Opaque {
            return self.skip_past("}");
        }
        self.initial_values(variable, dimensions)?;

        // An array that was declared with `[]` takes its length from its values.
        let given_bytes = variable.initial_bytes.len() as u64;
        if variable.length == Some(0) {
            variable.length = Some(given_bytes.div_ceil(variable.bytes_per_item()));
        }

        if given_bytes > variable.bytes() {
            let message = format!("`{}` has more initial values than elements", variable.name);
            return Err(self.error(message));
        }
        Ok(())
    }

    /// Parses one value, or a list in braces whose entries may be lists themselves.
    fn initial_values(&mut self, variable: &mut Variable, dimensions: &[u64]) -> Result<()> {
        if !self.eat("{")? {
            return self.initial_value(variable);
        }

        let row_dimensions = dimensions.get(1..).unwrap_or_default();
        let mut row_bytes = variable.bytes_per_item();
        for &size in row_dimensions {
            row_bytes = row_bytes.saturating_mul(size);
        }

        while !self.eat("}")? {
            let is_row = self.at("{");
            let start = variable.initial_bytes.len() as u64;
            self.nested(|tokens| tokens.initial_values(variable, row_dimensions))?;
            if is_row {
                self.pad_row(variable, start.saturating_add(row_bytes))?;
            }

            if !self.at("}") && !self.eat(",")? {
                return Err(self.expected("`,` or `}`"));
            }
        }
        Ok(())
    }

    /// Completes a short row with zeros. The module's padding is limited, because a few characters
    /// could otherwise ask for gigabytes.
    fn pad_row(&mut self, variable: &mut Variable, row_end: u64) -> Result<()> {
        let padding = row_end.saturating_sub(variable.initial_bytes.len() as u64);
        self.padding_bytes = self.padding_bytes.saturating_add(padding);
        if self.padding_bytes > MAX_SOURCE_BYTES as u64 {
            let message = format!("the initial values of `{}` are too large", variable.name);
            return Err(self.error(message));
        }

        if padding > 0 {
            variable.initial_bytes.resize(row_end as usize, 0);
        }
        Ok(())
    }

    fn initial_value(&mut self, variable: &mut Variable) -> Result<()> {
        let bits = self.initial_bits(variable)?;
        let bytes = u128::from(bits).to_le_bytes();
        let size = variable.element.bytes() as usize;
        variable.initial_bytes.extend(&bytes[..size]);
        Ok(())
    }

    fn initial_bits(&mut self, variable: &mut Variable) -> Result<u64> {
        if let Token::Name(_) = self.next {
            self.relocation(variable, u64::MAX)?;
            return Ok(ADDRESS_PLACEHOLDER);
        }

        let constant = self.constant()?;
        if let Constant::Integer(mask) = constant
            && self.eat("(")?
        {
            let bits = self.masked_bits(variable, mask as u64)?;
            self.expect(")")?;
            return Ok(bits);
        }
        Ok(bits_as_type(constant, variable.element))
    }

    /// Parses the `x` of `0xff00(x)`, which selects the mask's bits from an address or an integer.
    fn masked_bits(&mut self, variable: &mut Variable, mask: u64) -> Result<u64> {
        if let Token::Name(_) = self.next {
            self.relocation(variable, mask)?;
            return Ok(ADDRESS_PLACEHOLDER);
        }

        let selected = self.integer()? as u64 & mask;
        Ok(selected.unbounded_shr(mask.trailing_zeros()))
    }

    /// Parses an address, such as `generic(table) + 4`, and adds it to the variable's relocations.
    fn relocation(&mut self, variable: &mut Variable, mask: u64) -> Result<()> {
        let mut symbol = self.name()?;
        let is_generic = symbol == "generic" && self.eat("(")?;
        if is_generic {
            symbol = self.name()?;
            self.expect(")")?;
        }
        let offset = self.optional_offset()?;

        variable.relocations.push(Relocation {
            at_byte: variable.initial_bytes.len(),
            symbol: symbol.to_owned(),
            offset,
            is_generic,
            mask,
        });
        Ok(())
    }
}

/// Converts the constant if `element` is `f32` or `f64`. Any other type takes its bits unchanged.
fn bits_as_type(constant: Constant, element: Type) -> u64 {
    match (constant, element) {
        (Constant::Integer(value), Type::F32) => (value as f32).to_bits().into(),
        (Constant::Integer(value), Type::F64) => (value as f64).to_bits(),
        (Constant::Integer(value), _) => value as u64,
        (Constant::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (Constant::F32(bits), _) => bits.into(),
        (Constant::F64(value), Type::F32) => (value as f32).to_bits().into(),
        (Constant::F64(value), _) => value.to_bits(),
    }
}
