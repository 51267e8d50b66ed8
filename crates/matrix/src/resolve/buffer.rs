//! Adds buffers to a launch, with their lengths and fills for the cell.

use warpfleet_model::{Buffer, DataFile, ElementType, Fill};
use warpfleet_wording::not_among;

use super::Resolver;
use super::fill::element_bits;
use crate::benchmark::{ArgumentKind, ArgumentSpec, BufferSpec, FillSpec};
use crate::error::Result;
use crate::expression::Template;
use crate::paths::resolve_path;
use crate::type_names::ValueType;

/// This is far beyond any GPU, yet small enough that sizes in bytes can be added up.
pub(super) const MAX_LENGTH: u64 = 1 << 56;

impl<'a> Resolver<'a> {
    pub(super) fn find_buffer(&self, name: &str) -> Option<usize> {
        self.launch
            .buffers
            .iter()
            .position(|buffer| buffer.name == name)
    }

    /// Returns the index of the buffer. The first argument with a given name adds the buffer, and later
    /// arguments with that name must describe the same buffer.
    pub(super) fn add_buffer(
        &mut self,
        argument: &'a ArgumentSpec,
        spec: &'a BufferSpec,
    ) -> Result<usize> {
        let name = &argument.name;
        if let Some(index) = self.find_buffer(name) {
            let is_same_spec = std::ptr::eq(self.buffer_specs[index], argument);
            if is_same_spec || self.describes_again(index, argument, spec)? {
                return Ok(index);
            }
            let message =
                format!("another buffer is called `{name}`; to pass that one, write \"{name}\"");
            return Err(argument.at.error(message));
        }

        let index = self.launch.buffers.len();
        self.launch.buffers.push(self.buffer(name, spec)?);
        self.buffer_specs.push(argument);
        if spec.refill {
            self.launch.refilled.push(index);
        }
        Ok(index)
    }

    /// Slots are not compared, so a buffer that has any must come from the same line of the file.
    fn describes_again(
        &self,
        index: usize,
        argument: &ArgumentSpec,
        spec: &BufferSpec,
    ) -> Result<bool> {
        let first = self.buffer_specs[index];
        let first_has_slots =
            matches!(&first.kind, ArgumentKind::Buffer(first) if !first.slots.is_empty());
        let has_slots = first_has_slots || !spec.slots.is_empty();
        Ok((!has_slots || first.at == argument.at)
            && self.launch.buffers[index] == self.buffer(&argument.name, spec)?)
    }

    /// Adds a buffer whose contents go into the modules' variable of the same name.
    pub(super) fn add_constant(&mut self, constant: &'a ArgumentSpec) -> Result<()> {
        let ArgumentKind::Buffer(spec) = &constant.kind else {
            return Ok(());
        };
        let index = self.add_buffer(constant, spec)?;
        self.launch.buffers[index].is_symbol = true;

        let name = &constant.name;
        let variables = self.symbols().filter(|symbol| symbol.name == *name);
        let Some(capacity) = variables.map(|symbol| symbol.bytes).min() else {
            let known = self.symbols().map(|symbol| &symbol.name);
            return Err(constant.at.error(not_among(
                "__constant__ or __device__ variable",
                name,
                known,
            )));
        };

        let bytes = self.launch.buffers[index].bytes();
        if bytes > capacity {
            return Err(constant
                .at
                .error(format!("`{name}` holds {capacity} bytes, not {bytes}")));
        }
        Ok(())
    }

    pub(super) fn item_type(&self, spec: &BufferSpec) -> Result<ValueType> {
        match &spec.element {
            Some(template) => self.value_type(template),
            None => Ok(ValueType {
                element: ElementType::U64,
                lanes: 1,
            }),
        }
    }

    /// A buffer of vectors becomes one of their lanes. `link_buffers` adds the pointers that it holds.
    fn buffer(&self, name: &str, spec: &BufferSpec) -> Result<Buffer> {
        let item = self.item_type(spec)?;
        let element = item.element;
        let lanes = item.lanes as u64;
        let stated_length = match &spec.length {
            Some(length) => {
                Some(lanes * length.integer_in(self.scope, "a buffer's length", 1..=MAX_LENGTH)?)
            }
            None => None,
        };

        // Without a stated length, a file, a list or the slots give one.
        let mut length = match stated_length {
            Some(length) => length,
            None => lanes * self.bytes_of_slots(&spec.slots)?.div_ceil(item.bytes()) as u64,
        };
        let fill = match &spec.fill {
            FillSpec::Poison if spec.slots.is_empty() => Fill::Poison,
            FillSpec::Poison | FillSpec::Zero => Fill::Constant(0),
            FillSpec::Index => Fill::Index,
            FillSpec::Random(random) => self.random_fill(random, name, element)?,
            FillSpec::Normal(normal) => self.normal_fill(normal, name, element)?,
            FillSpec::Formula(formula) => self.formula_fill(formula, element, length)?,
            FillSpec::File(path) => {
                let file = self.data_file(path, element, stated_length)?;
                if !file.length.is_multiple_of(lanes) {
                    return Err(path.at.error(format!(
                        "the file's {} elements do not divide into vectors of {lanes}",
                        file.length
                    )));
                }
                length = file.length;
                Fill::Data(file.blob)
            }
            FillSpec::Cycle(values) => {
                length = stated_length.unwrap_or((values.len() as u64).next_multiple_of(lanes));
                let bits = values
                    .iter()
                    .map(|value| element_bits(value, element, self.scope));
                Fill::Cycle(bits.collect::<Result<_>>()?)
            }
        };
        Ok(Buffer::new(name, element, length, fill))
    }

    /// Looks up a `.npy` file, and checks that it suits a buffer of this type and length.
    pub(super) fn data_file(
        &self,
        template: &Template,
        element: ElementType,
        length: Option<u64>,
    ) -> Result<DataFile> {
        let at = &template.at;
        let path = resolve_path(&self.benchmark.path, &template.render(self.scope)?);
        let file = self
            .artifacts
            .data(&path)
            .map_err(|message| at.error(message))?;

        // NumPy has no bfloat16 and no floats of eight bits, so people save their bits.
        let holds_bits = matches!(
            (file.element, element),
            (ElementType::U16, ElementType::Bf16)
                | (ElementType::U8, ElementType::E4m3 | ElementType::E5m2)
        );
        if file.element != element && !holds_bits {
            return Err(at.error(format!(
                "{path} holds {}, but the buffer's type is {element}",
                file.element
            )));
        }
        if let Some(length) = length
            && length != file.length
        {
            return Err(at.error(format!(
                "{path} holds {} elements, but the buffer's length is {length}",
                file.length
            )));
        }
        Ok(file)
    }
}
