use std::env;
use std::path::PathBuf;

fn main() {
    let libraries =
        PathBuf::from(env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys found libtorch"));
    let mut bridge = cc::Build::new();
    bridge.cpp(true).std("c++17").warnings(false).opt_level(1);
    bridge
        .include(libraries.join("../include"))
        .file("bridge/operators.cpp");

    println!("cargo::rustc-check-cfg=cfg(cuda)");
    if libraries.join("libtorch_cuda.so").exists() {
        // The wheel's CUDA headers are in the `nvidia` packages beside it.
        bridge
            .include(libraries.join("../../nvidia/cu13/include"))
            .file("bridge/cuda.cpp");
        println!("cargo::rustc-cfg=cuda");
        println!("cargo::rustc-link-lib=c10_cuda");
    }
    bridge.compile("bridge");

    println!("cargo::rerun-if-changed=bridge");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    println!("cargo::metadata=torch_lib={}", libraries.display());
}
