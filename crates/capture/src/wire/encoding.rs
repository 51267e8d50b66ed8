//! Encodes the messages as bytes. The injected library can use no other crate, and both ends are always of one build.

use std::io::{self, Read, Write};

/// No more than this is allocated on the word of a length alone.
const MAX_RESERVED_BYTES: u64 = 1 << 30;

pub trait Wire: Sized {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()>;
    fn read_from(input: &mut impl Read) -> io::Result<Self>;
}

/// Unlike a `Vec<u8>`, these travel in one piece.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
                out.write_all(&self.to_le_bytes())
            }

            fn read_from(input: &mut impl Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                input.read_exact(&mut bytes)?;
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )*};
}
integers!(u8, u32, u64);

impl Wire for bool {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        u8::from(*self).write_to(out)
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        Ok(u8::read_from(input)? != 0)
    }
}

impl Wire for Bytes {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        (self.0.len() as u64).write_to(out)?;
        out.write_all(&self.0)
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        let length = u64::read_from(input)?;
        let mut bytes = Vec::with_capacity(length.min(MAX_RESERVED_BYTES) as usize);
        if input.take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self(bytes))
    }
}

impl Wire for String {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        Bytes(self.as_bytes().into()).write_to(out)
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        Self::from_utf8(Bytes::read_from(input)?.0).map_err(io::Error::other)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).write_to(out)?;
        self.iter().try_for_each(|item| item.write_to(out))
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        let length = u64::read_from(input)?;
        (0..length).map(|_| T::read_from(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.is_some().write_to(out)?;
        self.iter().try_for_each(|item| item.write_to(out))
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        bool::read_from(input)?
            .then(|| T::read_from(input))
            .transpose()
    }
}

impl Wire for [u32; 3] {
    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.iter().try_for_each(|side| side.write_to(out))
    }

    fn read_from(input: &mut impl Read) -> io::Result<Self> {
        Ok([
            u32::read_from(input)?,
            u32::read_from(input)?,
            u32::read_from(input)?,
        ])
    }
}

/// Defines a struct that travels as its fields, in order.
macro_rules! record {
    ($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl Wire for $name {
            fn write_to(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
                $(self.$field.write_to(out)?;)*
                Ok(())
            }

            fn read_from(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                Ok(Self { $($field: Wire::read_from(input)?,)* })
            }
        }
    };
}

/// Defines an enum that travels as its variant's number, and then that variant's fields.
macro_rules! choice {
    ($(#[$attribute:meta])* pub enum $name:ident {
        $($(#[$variant_attribute:meta])* $variant:ident $({ $($field:ident: $type:ty),* })? = $number:literal,)*
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($(#[$variant_attribute])* $variant $({ $($field: $type),* })?,)*
        }

        impl Wire for $name {
            fn write_to(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        u8::write_to(&$number, out)?;
                        $($($field.write_to(out)?;)*)?
                    })*
                }
                Ok(())
            }

            fn read_from(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                match u8::read_from(input)? {
                    $($number => Ok(Self::$variant $({ $($field: Wire::read_from(input)?),* })?),)*
                    _ => Err(std::io::ErrorKind::InvalidData.into()),
                }
            }
        }
    };
}

pub(super) use {choice, record};
