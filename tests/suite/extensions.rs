//! Extension functions by name.

use crate::support::*;
use std::ffi::CStr;

fn with_suffix(suffix: &str, offers: &[&str]) -> Mock {
    let mock = Mock::bare().line("platform").says(CL_PLATFORM_ICD_SUFFIX_KHR, suffix);
    offers.iter().fold(mock, |mock, name| mock.line(&format!("extension {name}")))
}

/// The name of the mock that an address is in.
fn owner(address: usize) -> String {
    // SAFETY: `dladdr` fills in the zeroed description, whose path is a C string.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).to_string_lossy())
    };
    path.map_or("nobody".into(), |path| path.rsplit("/lib").next().unwrap().replace(".so", ""))
}

#[test]
fn a_name_goes_to_the_drivers_with_its_suffix() {
    let machine = Machine::new();
    machine.driver("a", with_suffix("", &["clBothMESA", "clPlain"]));
    machine.driver("b", with_suffix("MESA", &["clBothMESA", "clFirstMESA", "clStrayNV"]));
    machine.driver("c", with_suffix("MESA", &["clBothMESA", "clSecondMESA"]));
    machine
        .run(|| {
            let names = [
                c"clBothMESA",
                c"clFirstMESA",
                c"clSecondMESA",
                c"clPlain",
                c"clStrayNV",
                c"",
                c"clIcdGetPlatformIDsKHR",
            ];
            let owners = names.map(|name| owner(call!(clGetExtensionFunctionAddress(name))));
            assert_eq!(owners, ["b", "b", "c", "a", "nobody", "nobody", "nobody"]);
            assert_eq!(call!(clGetExtensionFunctionAddress(0)), 0);

            let asked = platforms().into_iter().chain([0]);
            let owners: Vec<_> = asked
                .map(|platform| {
                    owner(call!(clGetExtensionFunctionAddressForPlatform(platform, c"clBothMESA")))
                })
                .collect();
            assert_eq!(owners, ["a", "b", "c", "a"]);
            assert_eq!(call!(clGetExtensionFunctionAddressForPlatform(0, 0)), 0);
        })
        .ok();
}

#[test]
fn an_extension_with_a_slot_is_the_loaders_export() {
    Machine::of(&["a"])
        .run(|| {
            for function in Function::exported() {
                let name = c_string(function.name());
                let wanted =
                    if function.row().export.as_ref().unwrap().is_core { 0 } else { export(function) };
                assert_eq!(call!(clGetExtensionFunctionAddress(&*name)), wanted, "{function:?}");
                assert_eq!(
                    call!(clGetExtensionFunctionAddressForPlatform(platforms()[0], &*name)),
                    wanted,
                    "{function:?}"
                );
            }
        })
        .ok();
}

#[test]
fn the_loader_names_itself_even_with_no_driver() {
    Machine::new()
        .run(|| {
            let address = call!(clGetExtensionFunctionAddress(c"clGetICDLoaderInfoOCLICD"));
            // SAFETY: the specification gives the function this signature.
            let ask = unsafe {
                std::mem::transmute::<usize, extern "C" fn(u32, usize, usize, usize) -> usize>(address)
            };
            let ask = |name, size: u64, value: u64, ret: u64| {
                ask(name, size as usize, value as usize, ret as usize)
            };
            let answer = |name| {
                api::query::string(|[size, value, ret]| ask(name, size, value, ret))
                    .map(|text| String::from_utf8(text).unwrap())
            };
            assert_eq!(
                [1, 2, 3].map(|name| answer(name).unwrap()),
                ["OpenCL 3.1", env!("CARGO_PKG_VERSION"), "clmux"]
            );
            assert_eq!(answer(5), Err(CL_INVALID_VALUE));
            assert_eq!(ask(3, 2, (&mut [0u8; 2]).word(), 0) as i32, CL_INVALID_VALUE);
        })
        .ok();
}
