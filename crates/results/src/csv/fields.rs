//! Walks over the fields of any record that implements `Serialize`.
//!
//! Turning each record into a `serde_json::Value` would do the same, but would build a hash map for
//! each of an export's million records, twice.

use serde::Serialize;
use serde::ser::{Error as _, Impossible, SerializeMap, SerializeStruct, Serializer};
use serde_json::{Error, Result, Value};

pub(super) trait FieldVisitor {
    fn visit(&mut self, name: &str, value: &impl Serialize) -> Result<()>;
}

/// Fails unless the record serializes as a struct or a map.
pub(super) fn visit_fields(record: &impl Serialize, visitor: &mut impl FieldVisitor) -> Result<()> {
    record.serialize(Fields {
        visitor,
        key: String::new(),
    })
}

struct Fields<'a, V> {
    visitor: &'a mut V,
    /// The key of the map entry whose value comes next.
    key: String,
}

impl<V: FieldVisitor> SerializeStruct for Fields<'_, V> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: ?Sized + Serialize>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<()> {
        self.visitor.visit(name, &value)
    }

    fn end(self) -> Result<()> {
        Ok(())
    }
}

/// A struct with a flattened field serializes as a map.
impl<V: FieldVisitor> SerializeMap for Fields<'_, V> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: ?Sized + Serialize>(&mut self, key: &T) -> Result<()> {
        let Value::String(key) = serde_json::to_value(key)? else {
            return Err(not_a_record());
        };
        self.key = key;
        Ok(())
    }

    fn serialize_value<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<()> {
        self.visitor.visit(&self.key, &value)
    }

    fn end(self) -> Result<()> {
        Ok(())
    }
}

fn not_a_record() -> Error {
    Error::custom("a record must be a struct, or a map with names as its keys")
}

/// `Serializer` needs a type for each compound shape, such as a list. This type stands for the refused
/// shapes.
type Refused = Impossible<(), Error>;

/// Declares methods of `Serializer` that fail, whatever their arguments are.
macro_rules! refuse {
    ($($method:ident $(<$value:ident>)? ($($argument:ty),*) -> $output:ty;)*) => {
        $(
            fn $method $(<$value: ?Sized + Serialize>)? (self, $(_: $argument),*) -> Result<$output> {
                Err(not_a_record())
            }
        )*
    };
}

impl<V: FieldVisitor> Serializer for Fields<'_, V> {
    type Ok = ();
    type Error = Error;
    type SerializeStruct = Self;
    type SerializeMap = Self;
    type SerializeSeq = Refused;
    type SerializeTuple = Refused;
    type SerializeTupleStruct = Refused;
    type SerializeTupleVariant = Refused;
    type SerializeStructVariant = Refused;

    fn serialize_struct(self, _name: &'static str, _length: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_map(self, _length: Option<usize>) -> Result<Self> {
        Ok(self)
    }

    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _name: &'static str,
        record: &T,
    ) -> Result<()> {
        record.serialize(self)
    }

    refuse! {
        serialize_bool(bool) -> ();
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_u8(u8) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_char(char) -> ();
        serialize_str(&str) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_some<T>(&T) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_unit_variant(&'static str, u32, &'static str) -> ();
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> ();
        serialize_seq(Option<usize>) -> Refused;
        serialize_tuple(usize) -> Refused;
        serialize_tuple_struct(&'static str, usize) -> Refused;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Refused;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Refused;
    }
}
