//! Compiles the library that the driver loads into a captured program. The binary holds it, because `cargo install`
//! installs nothing but binaries. Cargo cannot yet build one crate for another to embed, so this calls rustc itself.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=injection");
    println!("cargo::rerun-if-changed=src/wire");

    let library = PathBuf::from(env::var("OUT_DIR")?).join("injection.so");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["injection/lib.rs", "--crate-name", "warpfleet_injection"])
        .args(["--crate-type", "cdylib", "--edition", "2024"])
        .args(["-C", "opt-level=1", "-C", "strip=symbols"])
        .args(["--target", &env::var("TARGET")?])
        .arg("-o")
        .arg(library);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    if !rustc.status()?.success() {
        return Err("the injected library does not compile".into());
    }
    Ok(())
}
