//! What the file of a program or a library says about it.

use object::{Architecture, Object};
use std::path::Path;

pub fn architecture(path: &Path) -> Option<Architecture> {
    // Opening a pipe would wait for a writer.
    let file = path.is_file().then(|| std::fs::File::open(path).ok()).flatten()?;
    Some(object::File::parse(&object::ReadCache::new(file)).ok()?.architecture())
}

pub fn own_architecture() -> Option<Architecture> {
    Some(object::File::parse(crate::carried::MOCK).ok()?.architecture())
}

/// The libraries from which it imports something.
pub fn needs(path: &Path) -> Vec<Vec<u8>> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let file = object::File::parse(&*bytes).ok();
    let imports = file.iter().flat_map(|file| file.imports()).flatten().flatten();
    itertools::Itertools::unique(imports.map(|import| import.library().to_vec())).collect()
}
