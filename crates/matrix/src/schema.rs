//! A JSON Schema for editors, built from the same lists of keys that the reader accepts.
//!
//! `schemars` would need a second set of structs to derive it from, which could drift from the reader.

use serde_json::{Map, Value, json};
use strum::VariantArray;
use warpfleet_model::{ElementType, Metric};

use crate::axis::RANGE_KEYS;
use crate::benchmark::{
    self, ARGUMENT_KEYS, CALL_KEYS, CHECK_KEYS, PART_KEYS, PLACE_KEYS, POINTER_KEYS, STEP_KEYS,
    TENSOR_MAP_KEYS, VARIANT_KEYS,
};
use crate::built_in;
use crate::plan::{ENTRY_KEYS, MATRIX_KEYS};
use crate::question::QUESTION_KEYS;

pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Warpfleet matrix or benchmark",
        "anyOf": [reference("benchmark"), reference("matrix")],
        "definitions": {
            "benchmark": table_with(benchmark::KEYS, &["name"]),
            "matrix": table_with(&[MATRIX_KEYS], &["benchmark"]),
            "entry": table_with(&[ENTRY_KEYS], &["use"]),
            "question": table_with(&[QUESTION_KEYS], &["ask", "answer"]),
            "variant": table_with(&[CALL_KEYS, STEP_KEYS, VARIANT_KEYS], &[]),
            "call": table_with(&[CALL_KEYS, STEP_KEYS], &[]),
            "check": table_with(&[CALL_KEYS, STEP_KEYS, CHECK_KEYS], &[]),
            "part": table_with(&[PART_KEYS], &["file"]),
            "argument": {"anyOf": [table_with(ARGUMENT_KEYS, &["name"]), {"type": "string"}]},
            "tensor_map": table_with(&[TENSOR_MAP_KEYS], &["buffer", "shape", "box"]),
            "placed_tensor_map": table_with(&[TENSOR_MAP_KEYS, PLACE_KEYS], &["buffer", "shape", "box"]),
            "pointer": {"anyOf": [table_with(&[POINTER_KEYS], &["buffer"]), reference("argument")]},
            "constexpr": {"anyOf": [
                {"type": ["string", "number", "boolean"]},
                {"type": "array", "items": reference("constexpr")},
                table_with(&[&["python"]], &["python"]),
            ]},
            "range": table_with(&[RANGE_KEYS], &["from", "to"]),
        },
    })
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// A table that may have these keys and no others.
fn table_with(keys: &[&[&str]], required: &[&str]) -> Value {
    let mut properties = Map::new();
    for key in keys.concat() {
        properties.insert(key.into(), key_schema(key));
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// A table whose keys the user chooses.
fn table_of(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

fn one_or_many(item: Value) -> Value {
    json!({"anyOf": [{"type": "array", "items": item}, item]})
}

/// Any text is valid, and an editor offers these values for completion.
fn suggested(values: impl IntoIterator<Item = impl ToString>) -> Value {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    json!({"anyOf": [{"enum": values}, {"type": "string"}]})
}

fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

/// The schema is null for a key that is missing here, which a test watches for.
fn key_schema(key: &str) -> Value {
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean"});
    let expression = json!({"type": ["string", "number", "boolean"]});
    let shape = json!({"anyOf": [{"type": "array", "items": expression, "minItems": 1, "maxItems": 3}, expression]});
    let duration = json!({"type": ["string", "number"]});

    match key {
        "name" => described(text, "The name that results and messages use."),
        "description" => described(text, "One line above the table."),
        "guessed" => described(
            json!({"type": "object", "additionalProperties": text}),
            "What `init` has guessed, and why. Results are marked until these lines are deleted.",
        ),
        "project" => described(text, "Keeps two teams' results apart."),
        "targets" => described(
            one_or_many(suggested(["gpu:*", "emulated:*", "host:*"])),
            "gpu:MODEL, emulated:PROFILE or host:NAME, with * as a wildcard.",
        ),
        "each_device" => described(
            flag,
            "Run on every single card, not on one card of each model.",
        ),
        "benchmark" => described(one_or_many(reference("entry")), "The benchmarks to run."),
        "use" => described(
            suggested(built_in::NAMES),
            "A built-in's name, or a benchmark file's path from this file.",
        ),
        "question" => described(
            reference("question"),
            "A question that is answered after the tables, from the run's results.",
        ),
        "ask" => described(text, "The question."),
        "cells" => described(
            table_of(table_of(expression)),
            "Names for the cells that the answer quotes, each with the axis values that pick it.",
        ),
        "answer" => described(
            text,
            "One sentence for each target, in which {CELL} is a time and {CELL.METRIC} another figure.",
        ),
        "reason" => described(text, "The explanation, which follows the answers."),
        "axes" => described(
            table_of(json!({"anyOf": [{"type": "array"}, reference("range"), expression]})),
            "Each combination is a cell. Axes in one key, as in \"a,b\", move together.",
        ),
        "from" => described(expression, "The first value."),
        "to" => described(expression, "No value is above this."),
        "step" => described(expression, "Added each time; 1 by default."),
        "times" => described(expression, "Multiplied each time."),
        "let" => described(table_of(expression), "Named expressions."),
        "where" => described(expression, "Only the cells for which this is true are run."),
        "require" => described(
            table_of(expression),
            "Conditions that every cell must meet, each under its meaning in words.",
        ),
        "variants" => described(
            table_of(reference("variant")),
            "Named alternatives, which become the axis `variant`.",
        ),
        "source" => described(
            one_or_many(text),
            "A .cu, .py, .ptx or .cubin file, in which {expression} is replaced; or a program's folder or git URL.",
        ),
        "command" => described(
            one_or_many(expression),
            "A program and its arguments, in place of a kernel. {expression} is replaced.",
        ),
        "build" => described(
            one_or_many(one_or_many(expression)),
            "The command that builds the program, or a list of commands.",
        ),
        "revision" => described(
            text,
            "The branch, tag or whole commit hash of a program's git source.",
        ),
        "env" => described(
            table_of(expression),
            "Variables for the program's command. {expression} is replaced.",
        ),
        "output" => described(
            text,
            "The file that the program writes its results to; standard output by default.",
        ),
        "capture" => described(
            json!({"anyOf": [flag, one_or_many(text)]}),
            "Capture the command, and time each of its kernels, or those with these names.",
        ),
        "prefix" => described(
            text,
            "What the names of the program's rows start with; the benchmark's name by default.",
        ),
        "build_time_limit" => described(
            duration,
            "Fetching and building the program may take this long; \"1h\" by default.",
        ),
        "tuning" => described(
            one_or_many(text),
            "Axes of which history, alerts and comparisons follow the fastest value.",
        ),
        "kernel" => described(
            text,
            "The kernel's name, with any template arguments. {expression} is replaced.",
        ),
        "grid" => described(shape, "Blocks along x, y and z."),
        "block" => described(shape, "Threads along x, y and z."),
        "cluster" => described(shape, "Blocks in a cluster along x, y and z."),
        "constexprs" => described(
            table_of(reference("constexpr")),
            "A Triton kernel's keyword arguments: expressions, \"'text'\", \"None\", \"tl.float16\" or lists.",
        ),
        "python" => described(
            text,
            "Python that is evaluated in the kernel's file. {expression} is replaced.",
        ),
        "num_warps" => described(
            expression,
            "The warps of a Triton kernel's block; 4 by default.",
        ),
        "num_stages" => described(
            expression,
            "The depth of a Triton kernel's pipelines; 3 by default.",
        ),
        "num_ctas" => described(
            expression,
            "The blocks in the cluster that runs each of a Triton kernel's programs.",
        ),
        "maxnreg" => described(
            expression,
            "The most registers for a Triton kernel's thread; 0 sets no limit.",
        ),
        "cooperative" => described(flag, "Launch so that the whole grid can synchronise."),
        "shared_bytes" => described(expression, "Dynamic shared memory for each block."),
        "carve_out" => described(
            expression,
            "The percentage of the most shared memory that an SM sets aside; the rest is L1.",
        ),
        "repeat" => described(expression, "The calls run this many times, as one."),
        "index" => described(text, "A name for the number of the loop's round, from 0."),
        "swap" => described(
            one_or_many(text),
            "Buffers whose names change places after each round.",
        ),
        "buffers" => described(
            one_or_many(reference("argument")),
            "Buffers for arguments and pointers to name.",
        ),
        "registers" => described(expression, "Registers for each thread, for the emulator."),
        "args" => described(
            one_or_many(reference("argument")),
            "One for each parameter. A bare name passes one that is described elsewhere.",
        ),
        "constants" => described(
            one_or_many(reference("argument")),
            "The contents of __constant__ and __device__ variables.",
        ),
        "setup" => described(
            one_or_many(reference("call")),
            "Calls that run once beforehand, untimed.",
        ),
        "calls" => described(
            one_or_many(reference("call")),
            "Several calls that run one after another, as one.",
        ),
        "type" => described(
            suggested(ElementType::VARIANTS),
            "The type of the value or of the elements.",
        ),
        "value" => described(
            one_or_many(expression),
            "A scalar's value, or \"null\" for a null pointer.",
        ),
        "length" => described(expression, "A buffer's elements."),
        "fill" => described(
            json!({"anyOf": [{"enum": ["zero", "index", "random", "normal", "inf", "-inf", "nan"]}, one_or_many(expression)]}),
            "Also a number, a list, an expression of i or a .npy file. Outputs need none.",
        ),
        "min" => described(expression, "The least random value."),
        "max" => described(
            expression,
            "The greatest random integer, or the bound that random floats stay under.",
        ),
        "mean" => described(expression, "The mean of a normal fill; 0 by default."),
        "deviation" => described(
            expression,
            "The standard deviation of a normal fill; 1 by default.",
        ),
        "offset" => described(expression, "The distance into the buffer, in its elements."),
        "pointers" => described(
            one_or_many(reference("pointer")),
            "The pointers that the buffer holds.",
        ),
        "tensor_maps" => described(
            one_or_many(reference("placed_tensor_map")),
            "The tensor maps that the buffer holds.",
        ),
        "at" => described(
            expression,
            "The byte at which the entry starts; by default it follows the one before.",
        ),
        "count" => described(
            expression,
            "The entry stands for this many pointers, numbered by i.",
        ),
        "file" => described(
            text,
            "A .npy file with the right contents of a part of the buffer.",
        ),
        "seed" => described(
            expression,
            "Buffers with one seed get the same random values. By default the name is the seed.",
        ),
        "refill" => described(flag, "Restore the buffer before each sample."),
        "fields" => described(
            one_or_many(reference("argument")),
            "The members of a struct that is passed by value.",
        ),
        "align" => described(
            expression,
            "The alignment of a struct or a tensor map, if it asks for more than the usual.",
        ),
        "tensor_map" => described(
            json!({"allOf": [reference("tensor_map")]}),
            "A CUtensorMap that is passed by value.",
        ),
        "buffer" => described(
            json!({"allOf": [reference("argument")]}),
            "The buffer that is pointed into, or its name.",
        ),
        "shape" => described(
            one_or_many(expression),
            "The tensor's elements along each dimension, innermost first.",
        ),
        "strides" => described(
            one_or_many(expression),
            "In bytes, for the dimensions after the first; dense by default.",
        ),
        "box" => described(
            one_or_many(expression),
            "The elements of one copy along each dimension, innermost first.",
        ),
        "element_strides" => described(
            one_or_many(expression),
            "A copy takes every nth element along each dimension; 1 by default.",
        ),
        "swizzle" => described(
            expression,
            "The span of the swizzle in shared memory: 0 (the default), 32, 64 or 128 bytes.",
        ),
        "out_of_bounds" => described(
            suggested(["zero", "nan"]),
            "What a copy reads outside the tensor; zero by default.",
        ),
        "l2_promotion" => described(
            expression,
            "L2 fetches this much at a time: 0 (the default), 64, 128 or 256 bytes.",
        ),
        "compiler" => described(
            suggested(["auto", "nvcc"]),
            "By default, nvcc compiles only what NVRTC cannot.",
        ),
        "options" => described(
            one_or_many(text),
            "For the compiler, such as --use_fast_math.",
        ),
        "defines" => described(
            table_of(expression),
            "Macros: expressions of the axes, or text.",
        ),
        "include" => described(
            one_or_many(text),
            "Folders with headers or Python modules, from this file.",
        ),
        "bytes" => described(expression, "What one launch reads and writes, for GB/s."),
        "operations" => described(
            expression,
            "What one launch computes, for rates. For TFLOP/s, a multiply-add counts as two.",
        ),
        "check" => described(
            json!({"allOf": [reference("check")]}),
            "How the output is verified.",
        ),
        "outputs" => described(
            one_or_many(text),
            "The buffers to hold against the reference's; by default all that both get.",
        ),
        "expected" => described(
            table_of(one_or_many(json!({"anyOf": [text, reference("part")]}))),
            "A .npy file for each buffer whose right contents are known.",
        ),
        "absolute" => described(expression, "The absolute tolerance; 0 by default."),
        "relative" => described(expression, "The relative tolerance; 0 by default."),
        "cache" => described(
            suggested(["cold", "warm"]),
            "The state of L2 when a sample starts; cold by default.",
        ),
        "precision" => described(
            text,
            "Sample until the 95% interval is this narrow; \"0.5%\" by default.",
        ),
        "budget" => described(
            duration,
            "Sample for no longer than this; \"1s\" by default.",
        ),
        "sustain" => described(
            duration,
            "Load the GPU with the kernel for this long, and time it under that load.",
        ),
        "time_limit" => described(
            duration,
            "One launch may take this long; \"20s\" by default, and \"10m\" for a program.",
        ),
        "show" => described(
            one_or_many(json!({"enum": Metric::all().map(Metric::name).collect::<Vec<_>>()})),
            "The figures in the table.",
        ),
        "slowdown_across" => described(
            one_or_many(text),
            "Slowdown is against the fastest cell that differs in these axes alone.",
        ),
        "threshold" => described(
            text,
            "The least change that is listed and raises an alert; \"1%\" by default.",
        ),
        "earlier_axes" => described(
            table_of(expression),
            "For a new axis, the value that older results had.",
        ),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_key_is_described() {
        let schema = super::json_schema().to_string();
        assert!(!schema.contains(":null"), "{schema}");
    }
}
