use std::path::PathBuf;
use std::process::Command;

fn main() {
    let libraries = torch_folder().join("lib");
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
    // An installer builds against a torch that it then deletes, and torch-sys keeps pointing there.
    println!("cargo::rerun-if-changed={}", libraries.display());
    println!("cargo::rustc-link-search=native={}", libraries.display());
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    println!("cargo::metadata=torch_lib={}", libraries.display());
}

/// The torch package of the first Python on PATH, which is also the one that torch-sys takes.
fn torch_folder() -> PathBuf {
    let script = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0], end='')";
    let found = Command::new("python3")
        .args(["-c", script])
        .output()
        .expect("python3 is on PATH");
    assert!(
        found.status.success(),
        "python3 has no torch: run `make build`, or activate .venv"
    );
    String::from_utf8(found.stdout)
        .expect("the path is UTF-8")
        .into()
}
