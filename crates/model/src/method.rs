//! How a result was timed. Results that were timed in different ways never share a series.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::Cache;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// An agent timed a kernel, with the L2 cache in this state.
    Kernel(Cache),
    /// This is the method of a program's cell as a whole, and of rows that name none.
    Program,
    /// A program or an imported file named its own method, such as `nvbench`.
    Other(String),
}

impl Method {
    pub fn name(&self) -> &str {
        match self {
            Self::Kernel(Cache::Cold) => "cold",
            Self::Kernel(Cache::Warm) => "warm",
            Self::Program => "program",
            Self::Other(name) => name,
        }
    }

    /// Whether the time is a kernel's as an agent measures it, which is steadier than a program's own.
    ///
    /// An imported history may spell `cold` and `warm` in any letter case.
    pub fn is_kernel_timing(&self) -> bool {
        self.name().parse::<Cache>().is_ok()
    }
}

impl From<&str> for Method {
    fn from(name: &str) -> Self {
        match name {
            "cold" => Self::Kernel(Cache::Cold),
            "warm" => Self::Kernel(Cache::Warm),
            "program" => Self::Program,
            _ => Self::Other(name.into()),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(formatter)
    }
}

impl Serialize for Method {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
