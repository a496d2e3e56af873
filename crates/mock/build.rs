//! Binds the mock's own symbols within it: its exports have the names of a loader's.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
}
