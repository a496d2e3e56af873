//! From what Windows has registered to the drivers and layers to try, in the Khronos loader's order.

use super::{Candidate, Source};
use crate::verdict::Skip;
use clmux_os::os_string;
use clmux_os::registered::{Device, Drivers, Value};
use itertools::Itertools;
use std::ffi::OsString;

pub const ADAPTER: &str = "a graphics adapter's driver";
pub const DEVICE: &str = "a display device's driver";
pub const PACKAGE: &str = "the OpenCLOn12 package";
pub const VENDORS: &str = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors";
pub const LAYERS: &str = r"HKLM\SOFTWARE\Khronos\OpenCL\Layers";

fn is_separator(byte: &u8) -> bool {
    matches!(byte, b'\\' | b'/')
}

/// Whether the file that a name means depends on the program's current folder.
fn is_relative(name: &[u8]) -> bool {
    match name {
        [first, second, ..] if is_separator(first) && is_separator(second) => false,
        [_, b':', third, ..] => !is_separator(third),
        _ => name.iter().any(is_separator),
    }
}

fn candidate(place: &'static str, library: OsString, skip: Option<Skip>) -> Candidate {
    let bytes = library.as_encoded_bytes();
    let file = os_string(bytes.rsplit(is_separator).next().unwrap_or_default());
    let relative =
        is_relative(bytes).then_some(Skip::Invalid("its path depends on the program's current folder"));
    Candidate {
        skip: skip.or(relative),
        library: Some(library),
        ..Candidate::from_library(file, Source::Registered(place))
    }
}

const NOT_A_NUMBER: Skip = Skip::Invalid("its value is not a DWORD");

/// A display's own key counts, and otherwise the first of its components that has one.
fn of_display(display: Device) -> Option<Candidate> {
    let ready_first = display.components.into_iter().sorted_by_key(|component| component.needs_restart);
    let mut named = ready_first.filter_map(|component| Some((component.library?, component.needs_restart)));
    let (library, needs_restart) =
        display.library.map(|library| (library, false)).or_else(|| named.next())?;
    let is_waiting = needs_restart || display.needs_restart;
    Some(candidate(
        DEVICE,
        library,
        is_waiting.then_some(Skip::Invalid("its device is waiting for Windows to restart")),
    ))
}

pub fn drivers(all: Drivers) -> Vec<Candidate> {
    let rank = |identifier| {
        all.preferred.iter().position(|preferred| *preferred == identifier).unwrap_or(usize::MAX)
    };
    let adapters = all.adapters.into_iter().sorted_by_key(|(identifier, _)| rank(*identifier));
    let vendor = |Value { library, number }| {
        let skip =
            number.map_or(Some(NOT_A_NUMBER), |number| (number != 0).then_some(Skip::Disabled(number)));
        candidate(VENDORS, library, skip)
    };
    let found = adapters
        .map(|(_, library)| candidate(ADAPTER, library, None))
        .chain(all.displays.into_iter().filter_map(of_display))
        .chain(all.package.map(|library| candidate(PACKAGE, library.into(), None)))
        .chain(all.vendors.into_iter().map(vendor));
    // A GPU's driver is usually in two of these places.
    found
        .unique_by(|found| {
            (found.library.as_ref().map(|library| library.to_ascii_lowercase()), found.skip.is_some())
        })
        .collect()
}

/// The lowest number is the nearest to the drivers.
pub fn layers(values: Vec<Value>) -> Vec<Candidate> {
    let layer =
        |Value { library, number }| candidate(LAYERS, library, number.is_none().then_some(NOT_A_NUMBER));
    values.into_iter().sorted_by_key(|value| value.number).map(layer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(library: &str, number: Option<u32>) -> Value {
        Value { library: library.into(), number }
    }

    fn device(library: Option<&str>, needs_restart: bool, components: Vec<Device>) -> Device {
        Device { library: library.map(OsString::from), needs_restart, components }
    }

    /// Each name, with the word for why it is skipped.
    fn outline(found: Vec<Candidate>) -> String {
        let word = |found: &Candidate| {
            found.skip.as_ref().map(|skip| format!(":{}", skip.code())).unwrap_or_default()
        };
        found.iter().map(|found| found.name.clone() + &word(found)).join(" ")
    }

    #[test]
    fn adapters_come_first_in_the_preferred_order_and_each_library_once() {
        let found = drivers(Drivers {
            adapters: vec![(1, r"C:\a.dll".into()), (2, r"C:\b.dll".into()), (3, r"C:\c.DLL".into())],
            preferred: vec![9, 3, 2],
            displays: vec![
                device(Some(r"c:\A.dll"), false, vec![]),
                device(Some(r"C:\d.dll"), false, vec![]),
            ],
            package: Some(r"C:\p\OpenCLOn12.dll".into()),
            vendors: vec![value("e.dll", Some(0)), value(r"C:\d.dll", Some(0))],
        });
        assert_eq!(outline(found), "c b a d OpenCLOn12 e");
    }

    #[test]
    fn a_component_stands_in_for_its_display_unless_a_restart_is_due() {
        let parts = || {
            vec![
                device(Some("old.dll"), true, vec![]),
                device(None, false, vec![]),
                device(Some("new.dll"), false, vec![]),
            ]
        };
        let of = |display| outline(drivers(Drivers { displays: vec![display], ..Drivers::default() }));
        assert_eq!(of(device(None, false, parts())), "new");
        assert_eq!(of(device(Some("own.dll"), false, parts())), "own");
        assert_eq!(of(device(None, true, parts())), "new:failed");
        assert_eq!(of(device(None, false, vec![])), "");
    }

    #[test]
    fn only_a_zero_enables_a_driver_and_no_path_may_be_relative() {
        let names = [r"\\host\share\a.dll", "C:/b.dll", r"x\c.dll", r"\d.dll", "C:e.dll"];
        let mut vendors: Vec<_> = names.into_iter().map(|name| value(name, Some(0))).collect();
        vendors.extend([value("f.dll", Some(1)), value("g.dll", None)]);
        let found = outline(drivers(Drivers { vendors, ..Drivers::default() }));
        assert!(
            found.starts_with("a b c:failed d:failed ") && found.ends_with("e:failed f:off g:failed"),
            "{found}"
        );
    }

    #[test]
    fn layers_go_by_their_numbers() {
        let values = vec![value("a.dll", Some(7)), value("b.dll", Some(2)), value("c.dll", None)];
        assert_eq!(outline(layers(values)), "c:failed b a");
    }
}
