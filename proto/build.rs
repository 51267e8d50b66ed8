//! Turns the `.proto` files into Rust without protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = [
        "agents",
        "fleet",
        "history",
        "schedules",
        "tokens",
        "worker",
    ]
    .map(|name| format!("warpfleet/v1/{name}.proto"));
    // Sorted maps encode the same way each time, which a launch's hash relies on.
    let mut builder = tonic_prost_build::configure().btree_map(".");
    // These have the same fields in gRPC as in JSON.
    for message in ["Alert", "AlertCell", "AlertEvent", "Token"] {
        builder = builder.type_attribute(
            format!(".warpfleet.v1.{message}"),
            "#[derive(serde::Serialize)]",
        );
    }
    for field in ["axes", "best_before", "best_after"] {
        let as_object = format!(
            r#"#[serde(rename = "{field}", serialize_with = "crate::serialize_json_text")]"#
        );
        builder =
            builder.field_attribute(format!(".warpfleet.v1.AlertCell.{field}_json"), as_object);
    }
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler
        .include_imports(true)
        .include_source_info(true)
        .open_files(files)?;
    let descriptors = std::path::Path::new(&std::env::var("OUT_DIR")?).join("descriptors.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    builder.compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
