//! Links the functions that `serve` runs next to each other, as `link-order.ld` lists them.
//!
//! Linux loads a program's code 64 KiB or more at a time. Spread among the code of the other
//! commands, those functions would keep nearly the whole program in memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=link-order.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // The default linkers, lld and GNU ld, can read the script. mold and gold cannot.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let is_default_linker = variable("RUSTC_LINKER").is_empty()
        && !flags.contains("linker")
        && !flags.contains("link-arg");
    if variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("PROFILE") == "release"
        && is_default_linker
    {
        let folder = variable("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{folder}/link-order.ld");
    }
}
