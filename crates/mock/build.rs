//! Binds the mock's own symbols within it: its exports have the names of a loader's.

fn main() {
    if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    }
}
