//! Tells the worker binary where libtorch will be when it runs.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let Ok(built_against) = env::var("DEP_CCTOP_BRIDGE_TORCH_LIB") else {
        return;
    };
    let folders = if env::var_os("CARGO_FEATURE_WHEEL").is_some() {
        let on_mac = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "macos");
        let origin = if on_mac { "@loader_path" } else { "$ORIGIN" };
        (10..=14)
            .map(|minor| format!("{origin}/../lib/python3.{minor}/site-packages/torch/lib"))
            .collect()
    } else {
        vec![built_against]
    };
    for folder in folders {
        println!("cargo::rustc-link-arg-bin=cctop-worker=-Wl,-rpath,{folder}");
    }
}
