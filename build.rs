//! CubeCL's compiler, our importers and our formats register themselves through `linkme`. GNU's
//! linker for Windows takes most of those entries for unused, and training then panics.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-windows-gnu")) {
        println!("cargo::rustc-link-arg=-Wl,--no-gc-sections");
    }
}
