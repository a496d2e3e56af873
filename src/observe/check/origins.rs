//! Where in the program an object is made.

use crate::api::Function;
use crate::observe::interned::Interned;
use crate::sys::image;
use crate::sys::published::Chain;

struct Site {
    return_address: usize,
    function: Function,
    text: &'static Interned,
}

/// The places seen so far. Each is described when it is first seen, while its library is still loaded.
static SITES: [Chain<Site>; 256] = [const { Chain::new() }; 256];

/// The call and its place, as text.
pub fn origin(function: Function, caller: usize) -> Option<&'static Interned> {
    let return_address = Some(caller).filter(|caller| *caller != 0).or_else(image::caller)?;
    let sites = &SITES[return_address % SITES.len()];
    let known = sites.iter().find(|site| (site.return_address, site.function) == (return_address, function));
    known.map(|site| site.text).or_else(|| {
        let text = format!("{} at {}", function.name(), image::describe_call(return_address));
        let text = Interned::new(text.as_bytes());
        Some(sites.push(Site { return_address, function, text }).text)
    })
}
