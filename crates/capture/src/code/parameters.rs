//! Finds the names and types of a kernel's parameters, as far as its mangled name or Triton's files tell them.

use std::sync::LazyLock;

use cpp_demangle::{DemangleOptions, Symbol};
use regex::Regex;
use warpfleet_matrix::ValueType;
use warpfleet_model::{ElementType, ParameterKind};

#[derive(Clone, Debug, PartialEq)]
pub struct ParameterFacts {
    pub name: String,
    pub declared: Declared,
    /// What the PTX says, if there is any.
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Declared {
    Unknown,
    Value(ValueType),
    Pointer {
        /// Bytes and vectors of integers often carry other data, so they count as unknown.
        element: Option<ElementType>,
        is_constant: bool,
    },
}

/// Describes each of a kernel's `count` parameters.
pub fn parameter_facts(kernel: &str, triton_ir: Option<&str>, count: usize) -> Vec<ParameterFacts> {
    let mut facts = Vec::from_iter((0..count).map(|index| ParameterFacts {
        name: format!("arg{index}"),
        declared: Declared::Unknown,
        kind: ParameterKind::Untyped,
    }));

    let cpp_types = cpp_parameter_types(kernel).filter(|types| types.len() == count);
    for (parameter, text) in facts.iter_mut().zip(cpp_types.unwrap_or_default()) {
        parameter.declared = declared_in_cpp(&text);
    }

    // Triton adds its hidden parameters behind these.
    static TRITON_PARAMETER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"%(\w+): (!tt\.ptr<)?(\w*)").expect("it is valid"));
    let signature =
        triton_ir.and_then(|ir| ir.lines().find(|line| line.contains("tt.func public")));
    for (parameter, found) in facts
        .iter_mut()
        .zip(TRITON_PARAMETER.captures_iter(signature.unwrap_or_default()))
    {
        parameter.name = found[1].into();
        parameter.declared = declared(&found[3], found.get(2).is_some(), false);
    }
    facts
}

fn cpp_parameter_types(mangled: &str) -> Option<Vec<String>> {
    let symbol = Symbol::new(mangled)
        .ok()
        .filter(|_| mangled.starts_with("_Z"))?;
    let signature = symbol.demangle(&DemangleOptions::new()).ok()?;

    // The list is read from its end, since the name before it may have brackets of any kind.
    let list = signature.strip_suffix(')')?;
    let mut types = Vec::new();
    let mut end = list.len();
    let mut depth = 0;
    for (at, character) in list.char_indices().rev() {
        if depth == 0 && "(,".contains(character) {
            types.insert(0, list[at + 1..end].trim().to_owned());
            end = at;
            if character == '(' {
                return Some(types);
            }
        }
        depth += i32::from(")>]}".contains(character)) - i32::from("(<[{".contains(character));
    }
    None
}

fn declared_in_cpp(text: &str) -> Declared {
    let qualifiers = ["const", "volatile", "restrict"];
    let pointee = text.rsplit_once('*').map(|(pointee, _)| pointee);
    let words = pointee.unwrap_or(text).split_whitespace();
    let name = Vec::from_iter(words.filter(|word| !qualifiers.contains(word))).join(" ");
    declared(
        &name,
        pointee.is_some(),
        pointee.is_some_and(|pointee| pointee.ends_with("const")),
    )
}

fn declared(type_name: &str, is_pointer: bool, is_constant: bool) -> Declared {
    let known_name = match type_name {
        "long" => "i64",
        "unsigned long" => "u64",
        "c10::Half" => "f16",
        "c10::BFloat16" => "bf16",
        other => other,
    };
    let value_type = ValueType::parse(known_name).ok();
    if !is_pointer {
        return value_type.map_or(Declared::Unknown, Declared::Value);
    }
    let telling = value_type.filter(|known| {
        known.element.is_float() || (known.lanes == 1 && known.element.bytes() >= 4)
    });
    Declared::Pointer {
        element: telling.map(|known| known.element),
        is_constant,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(kernel: &str, triton_ir: Option<&str>, count: usize) -> String {
        let describe_one = |facts: &ParameterFacts| match facts.declared {
            Declared::Unknown => format!("{}: ?", facts.name),
            Declared::Value(value) => format!("{}: {}x{}", facts.name, value.element, value.lanes),
            Declared::Pointer {
                element,
                is_constant,
            } => format!("{}: *{element:?} {is_constant}", facts.name),
        };
        Vec::from_iter(
            parameter_facts(kernel, triton_ir, count)
                .iter()
                .map(describe_one),
        )
        .join(", ")
    }

    #[test]
    fn a_mangled_name_gives_the_types() {
        assert_eq!(
            describe("_Z1kIfEvPKT_PPS0_4PairIiiE4dim3mP5uint4", None, 6),
            "arg0: *Some(F32) true, arg1: *None false, arg2: ?, arg3: u32x3, arg4: u64x1, arg5: *None false"
        );
        assert_eq!(describe("f", None, 1), "arg0: ?");
    }

    #[test]
    fn tritons_form_gives_names_too() {
        let ir = "module {\n  tt.func public @k(%x: !tt.ptr<bf16> {tt.divisibility = 16 : i32} loc(\"x\"(#loc)), \
                  %d: !tt.tensordesc<tensor<16x16xf16>>, %n: i32) {";
        assert_eq!(
            describe("k", Some(ir), 4),
            "x: *Some(Bf16) false, d: ?, n: i32x1, arg3: ?"
        );
    }
}
