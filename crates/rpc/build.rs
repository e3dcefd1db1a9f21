//! Generates the gRPC code. `protox` parses the protocol, so the build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["launcher.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?)
}
