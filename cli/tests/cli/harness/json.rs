//! Picking values out of the commands' JSON.

use serde_json::Value;

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn results(run: &Value) -> &[Value] {
    items(&run["results"])
}

/// One field of each of a run's results.
pub fn column(run: &Value, field: &str) -> Vec<Value> {
    results(run)
        .iter()
        .map(|result| result[field].clone())
        .collect()
}

/// Some fields of an object, as a list.
pub fn fields(object: &Value, names: &[&str]) -> Value {
    names.iter().map(|&name| object[name].clone()).collect()
}

/// Some fields of each object in a list, as a list of lists.
pub fn pick(list: &Value, names: &[&str]) -> Value {
    items(list).iter().map(|item| fields(item, names)).collect()
}

/// The only result that has these axes, which are written as `blocks=8 pitch=padded`.
#[track_caller]
pub fn find_result<'a>(run: &'a Value, axes: &str) -> &'a Value {
    let found: Vec<_> = results(run)
        .iter()
        .filter(|result| has_axes(result, axes))
        .collect();
    assert_eq!(found.len(), 1, "{axes}");
    found[0]
}

fn has_axes(result: &Value, axes: &str) -> bool {
    axes.split(' ').all(|pair| {
        let (axis, value) = pair.split_once('=').unwrap();
        result["axes"][axis].to_string().trim_matches('"') == value
    })
}
