//! Generates the gRPC messages and stubs. `protox` parses the files, so `protoc` is not needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::grpc::codec::Codec")
        .bytes(".")
        .btree_map(".")
        .compile_fds(protox::compile(["service.proto"], ["proto"])?)?;
    Ok(())
}
