//! Lays out what a 32-bit process has passed as a 64-bit one would have, so that no user of a call needs to know.

use clmux_api::{Kind, Layout, Shape, Type, shape_of};

const NARROW: usize = 4;

fn is_word(value: Type) -> bool {
    matches!(value, Type::Size | Type::Pointer | Type::String | Type::WordConstant | Type::Handle(_))
}

/// The type of the values behind a pointer, where the call says it.
fn element(kind: Kind, words: &[u64]) -> Option<Type> {
    match kind {
        Kind::Sources | Kind::Binaries(_) => Some(Type::Pointer),
        Kind::Setting(name) | Kind::Answer(name) => {
            match shape_of(Type::Uint.narrow(words[usize::from(name)])) {
                Shape::One(value) | Shape::Many(value) | Shape::Pairs(value) => Some(value),
                Shape::Text | Shape::Unknown => None,
            }
        }
        _ => kind.element(),
    }
}

/// Each member of a struct that has words in it is 32 bits wide in such a process.
fn structs(layout: Layout, bytes: &[u8]) -> Vec<u8> {
    let widen = |narrow: &[u8]| {
        let mut wide = vec![0; layout.size()];
        for ((_, member, offset), value) in layout.members().zip(Type::Uint.values(narrow)) {
            wide[offset..][..member.size()].copy_from_slice(&member.bytes_of(value));
        }
        wide
    };
    bytes.chunks_exact(NARROW * layout.members().count()).flat_map(widen).collect()
}

/// The bytes behind a pointer of this kind, unless they are the same in both layouts.
pub fn argument<'a>(kind: Kind, words: &[u64], bytes: impl FnOnce() -> Option<&'a [u8]>) -> Option<Vec<u8>> {
    match element(kind, words)? {
        Type::Struct(layout) if layout.members().any(|(_, member, _)| is_word(member)) => {
            Some(structs(layout, bytes()?))
        }
        value if is_word(value) => {
            // A list of properties may have -1 in it.
            let is_signed = |word| matches!(kind, Kind::Properties(_)) && word == u64::from(u32::MAX);
            let words = Type::Uint.values(bytes()?).map(|word| if is_signed(word) { u64::MAX } else { word });
            Some(words.flat_map(u64::to_ne_bytes).collect())
        }
        _ => None,
    }
}
