//! Reads any bytes as a snapshot. Each answer that is accepted can be written down, and is then read as the same.
#![no_main]
#![allow(dead_code)]

// The reader is a part of the command, which has no library to depend on.
#[path = "../../src/bin/clmux/snapshot/codec.rs"]
mod codec;
#[path = "../../src/bin/clmux/snapshot/identifiers.rs"]
mod identifiers;
#[path = "../../src/bin/clmux/snapshot/json.rs"]
mod json;
#[path = "../../src/bin/clmux/snapshot/read.rs"]
mod read;

use clmux_api as api;
use clmux_config::discovery::manifest;
use json::Json;

/// Visits every member at every depth, since any of them could be an answer.
fn rewrite_answers(value: Json, depth: usize) -> anyhow::Result<()> {
    if depth > 5 {
        return Ok(());
    } else if value.is_list() {
        return value.each_item(|_, item| rewrite_answers(item, depth + 1));
    }
    _ = value.each_member(|key, member| {
        if let Ok((name, answer)) = codec::read(key, member) {
            let rewrite = |answer| {
                let (key, value) = codec::write(name, answer);
                let again = codec::read(&key, Json::parse(value.to_string().as_bytes()).unwrap()).unwrap();
                assert_eq!(again.0, name);
                (value, again.1)
            };
            // What follows the end of a text is dropped, so the bytes themselves may differ.
            let (written, again) = rewrite(&answer);
            assert_eq!(written, rewrite(&again).0, "{key}");
        }
        rewrite_answers(member, depth + 1)
    });
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = read::platforms(bytes).map_err(|error| format!("{error:#}"));
    _ = Json::parse(bytes).and_then(|snapshot| rewrite_answers(snapshot, 0));
});
