//! Turns the `.proto` files into Rust without protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = [
        "agents",
        "edits",
        "fleet",
        "history",
        "schedules",
        "tokens",
        "worker",
    ]
    .map(|name| format!("warpfleet/v1/{name}.proto"));
    // Sorted maps encode the same way each time, which a launch's hash relies on.
    let builder = tonic_prost_build::configure().btree_map(".");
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
