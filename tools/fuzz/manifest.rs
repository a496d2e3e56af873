//! Reads any bytes as a manifest. The way in which its lines end makes no difference, and what it names can be shown.
#![no_main]

use clmux_config::discovery::manifest;
use clmux_config::text::shown;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for exists in [false, true] {
        let parsed = manifest::parse(bytes, |_| exists);
        let with_crlf = bytes.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b" \r\n"[..]);
        assert_eq!(manifest::parse(&with_crlf, |_| exists), parsed);
        let Ok(library) = parsed else { continue };
        let name = library.as_encoded_bytes();
        assert!(!name.is_empty() && !name.iter().any(|byte| b"\0\r\n".contains(byte)));
        assert_eq!(name.trim_ascii(), name);
        for text in [shown(&library).to_string(), manifest::name_of_library(&library)] {
            assert!(!text.is_empty() && !text.contains(char::is_control), "{text:?}");
        }
    }
});
