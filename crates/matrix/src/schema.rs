//! A JSON Schema for editors, built from the very lists of keys that the reader accepts.

use serde_json::{Map, Value, json};
use strum::VariantArray;
use warpfleet_model::ElementType;

use crate::axis::RANGE_KEYS;
use crate::benchmark::{self, ARGUMENT_KEYS, CALL_KEYS, CHECK_KEYS, VARIANT_KEYS};
use crate::plan::{ENTRY_KEYS, MATRIX_KEYS};
use crate::{METRICS, built_in};

pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Warpfleet matrix or benchmark",
        "anyOf": [reference("benchmark"), reference("matrix")],
        "definitions": {
            "benchmark": table(benchmark::KEYS, &["name"]),
            "matrix": table(&[MATRIX_KEYS], &["benchmark"]),
            "entry": table(&[ENTRY_KEYS], &["use"]),
            "variant": table(&[CALL_KEYS, VARIANT_KEYS], &[]),
            "call": table(&[CALL_KEYS], &[]),
            "check": table(&[CALL_KEYS, CHECK_KEYS], &[]),
            "argument": {"anyOf": [table(&[ARGUMENT_KEYS], &["name"]), {"type": "string"}]},
            "range": table(&[RANGE_KEYS], &["from", "to"]),
        },
    })
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn table(keys: &[&[&str]], required: &[&str]) -> Value {
    let property = |key: &str| {
        let (mut schema, description) = key_schema(key)?;
        schema["description"] = description.into();
        Some(schema)
    };
    let properties: Map<_, _> = keys
        .concat()
        .into_iter()
        .map(|key| (key.into(), property(key).into()))
        .collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// One value alone counts as a list of one.
fn list(item: Value) -> Value {
    json!({"anyOf": [{"type": "array", "items": item}, item]})
}

fn map(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

/// These, for completion, or any other text.
fn suggested(values: impl IntoIterator<Item = impl ToString>) -> Value {
    json!({"anyOf": [{"enum": values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>()}, {"type": "string"}]})
}

fn key_schema(key: &str) -> Option<(Value, &'static str)> {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let expression = json!({"type": ["string", "number", "boolean"]});
    let shape = json!({"anyOf": [{"type": "array", "items": expression, "minItems": 1, "maxItems": 3}, expression]});
    let time = json!({"type": ["string", "number"]});
    Some(match key {
        "name" => (text, "The name that results and messages use."),
        "description" => (text, "One line above the table."),
        "project" => (text, "Keeps two teams' results apart."),
        "targets" => (
            list(suggested(["gpu:*", "emulated:*", "host:*"])),
            "gpu:MODEL, emulated:PROFILE or host:NAME, with * as a wildcard.",
        ),
        "each_device" => (
            flag,
            "Run on every single card, not on one card of each model.",
        ),
        "benchmark" => (list(reference("entry")), "The benchmarks to run."),
        "use" => (
            suggested(built_in::NAMES),
            "A built-in's name, or a benchmark file's path from this file.",
        ),
        "axes" => (
            map(json!({"anyOf": [{"type": "array"}, reference("range"), expression]})),
            "Each combination is a cell. Axes in one key, as in \"a,b\", move together.",
        ),
        "from" => (expression, "The first value."),
        "to" => (expression, "No value is above this."),
        "step" => (expression, "Added each time; 1 by default."),
        "times" => (expression, "Multiplied each time."),
        "let" => (map(expression), "Named expressions."),
        "where" => (expression, "Only the cells for which this is true are run."),
        "require" => (
            map(expression),
            "Conditions that every cell must meet, each under its meaning in words.",
        ),
        "variants" => (
            map(reference("variant")),
            "Named alternatives, which become the axis `variant`.",
        ),
        "source" => (
            text,
            "A .cu, .ptx or .cubin file, in which {expression} is replaced; or a program's folder or git URL.",
        ),
        "command" => (
            list(expression),
            "A program and its arguments, in place of a kernel. {expression} is replaced.",
        ),
        "build" => (
            list(list(expression)),
            "The command that builds the program, or a list of commands.",
        ),
        "revision" => (
            text,
            "The branch, tag or whole commit hash of a program's git source.",
        ),
        "env" => (
            map(expression),
            "Variables for the program's command. {expression} is replaced.",
        ),
        "output" => (
            text,
            "The file that the program writes its results to; standard output by default.",
        ),
        "prefix" => (
            text,
            "What the names of the program's rows start with; the benchmark's name by default.",
        ),
        "build_time_limit" => (
            time,
            "Fetching and building the program may take this long; \"1h\" by default.",
        ),
        "tuning" => (
            list(text),
            "Axes of which history, alerts and comparisons follow the fastest value.",
        ),
        "kernel" => (
            text,
            "The kernel's name, with any template arguments. {expression} is replaced.",
        ),
        "grid" => (shape, "Blocks along x, y and z."),
        "block" => (shape, "Threads along x, y and z."),
        "cluster" => (shape, "Blocks in a cluster along x, y and z."),
        "cooperative" => (flag, "Launch so that the whole grid can synchronise."),
        "shared_bytes" => (expression, "Dynamic shared memory for each block."),
        "registers" => (expression, "Registers for each thread, for the emulator."),
        "args" => (
            list(reference("argument")),
            "One for each parameter. A bare name passes one that is described elsewhere.",
        ),
        "constants" => (
            list(reference("argument")),
            "The contents of __constant__ and __device__ variables.",
        ),
        "setup" => (
            list(reference("call")),
            "Calls that run once beforehand, untimed.",
        ),
        "calls" => (
            list(reference("call")),
            "Several calls that run one after another, as one.",
        ),
        "type" => (
            suggested(ElementType::VARIANTS),
            "The type of the value or of the elements.",
        ),
        "value" => (
            list(expression),
            "A scalar's value, or \"null\" for a null pointer.",
        ),
        "length" => (expression, "A buffer's elements."),
        "fill" => (
            json!({"anyOf": [{"enum": ["zero", "index", "random"]}, list(expression)]}),
            "Also a number, a list, an expression of i or a .npy file. Outputs need none.",
        ),
        "min" => (expression, "The least random value."),
        "max" => (
            expression,
            "The greatest random integer, or the bound that random floats stay under.",
        ),
        "seed" => (
            expression,
            "Buffers with one seed get the same random values. By default the name is the seed.",
        ),
        "refill" => (flag, "Restore the buffer before each sample."),
        "fields" => (
            list(reference("argument")),
            "The members of a struct that is passed by value.",
        ),
        "align" => (
            expression,
            "The struct's alignment, if it asks for more than its members do.",
        ),
        "options" => (list(text), "For the compiler, such as --use_fast_math."),
        "defines" => (map(expression), "Macros: expressions of the axes, or text."),
        "include" => (list(text), "Folders with headers, from this file."),
        "bytes" => (expression, "What one launch reads and writes, for GB/s."),
        "operations" => (expression, "What one launch computes, for rates."),
        "check" => (
            json!({"allOf": [reference("check")]}),
            "How the output is verified.",
        ),
        "outputs" => (
            list(text),
            "The buffers to hold against the reference's; by default all that both get.",
        ),
        "expected" => (
            map(text),
            "A .npy file for each buffer whose right contents are known.",
        ),
        "absolute" => (expression, "The absolute tolerance; 0 by default."),
        "relative" => (expression, "The relative tolerance; 0 by default."),
        "cache" => (
            suggested(["cold", "warm"]),
            "The state of L2 when a sample starts; cold by default.",
        ),
        "precision" => (
            text,
            "Sample until the 95% interval is this narrow; \"0.5%\" by default.",
        ),
        "budget" => (time, "Sample for no longer than this; \"1s\" by default."),
        "time_limit" => (
            time,
            "One launch may take this long; \"20s\" by default, and \"10m\" for a program.",
        ),
        "show" => (
            list(json!({"enum": METRICS.iter().map(|metric| metric.name).collect::<Vec<_>>()})),
            "The figures in the table.",
        ),
        "slowdown_across" => (
            list(text),
            "Slowdown is against the fastest cell that differs in these axes alone.",
        ),
        "threshold" => (
            text,
            "The least change that is listed and raises an alert; \"1%\" by default.",
        ),
        "earlier_axes" => (
            map(expression),
            "For a new axis, the value that older results had.",
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_key_is_described() {
        let schema = super::json_schema().to_string();
        assert!(!schema.contains(":null"), "{schema}");
    }
}
