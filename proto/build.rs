//! Turns the `.proto` files into Rust without protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["agents", "fleet", "history", "schedules", "worker"].map(|name| format!("warpfleet/v1/{name}.proto"));
    // Sorted maps encode the same way each time, which a launch's hash relies on.
    let mut builder = tonic_prost_build::configure().btree_map(".");
    // An alert has the same fields in gRPC, in the command's JSON and in a webhook's.
    for message in ["Alert", "AlertCell", "AlertEvent"] {
        builder = builder.type_attribute(format!(".warpfleet.v1.{message}"), "#[derive(serde::Serialize)]");
    }
    let as_object = r#"#[serde(rename = "axes", serialize_with = "crate::serialize_json_text")]"#;
    builder = builder.field_attribute(".warpfleet.v1.AlertCell.axes_json", as_object);
    builder.compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
