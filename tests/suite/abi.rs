//! The exports and the rows, against sources that do not share our table.

use crate::support::*;
use object::read::elf::{Dyn, ElfFile, ProgramHeader, Sym};
use object::{Endianness, elf};
use std::collections::BTreeSet;
use std::path::Path;

#[cfg(target_pointer_width = "64")]
type Header = elf::FileHeader64<Endianness>;
#[cfg(target_pointer_width = "32")]
type Header = elf::FileHeader32<Endianness>;

/// Each defined symbol, as `name@@VERSION`.
fn exports(path: &Path) -> BTreeSet<String> {
    let bytes = std::fs::read(path).unwrap();
    let file = ElfFile::<Header>::parse(&*bytes).unwrap();
    let (endian, symbols) = (file.endian(), file.elf_dynamic_symbol_table());
    let versions = file.elf_section_table().versions(endian, &*bytes).unwrap().unwrap();
    let defined = symbols
        .enumerate()
        .filter(|(_, symbol)| !symbol.is_undefined(endian) && symbol.st_shndx(endian) != elf::SHN_ABS);
    let describe = |(index, symbol)| {
        let version = versions.version_index(endian, index);
        let node = versions.version(version.index()).unwrap().map_or(&b""[..], |node| node.name());
        let name = symbols.symbol_name(endian, symbol).unwrap();
        format!(
            "{}{}{}",
            name.escape_ascii(),
            if version.is_hidden() { "@" } else { "@@" },
            node.escape_ascii()
        )
    };
    defined.map(describe).collect()
}

#[test]
fn exactly_the_rows_are_exported_with_their_versions() {
    let version = |function: Function| f32::from(function.row().export.as_ref().unwrap().version) / 10.0;
    let wanted: BTreeSet<_> = Function::exported()
        .map(|function| format!("{}@@OPENCL_{:.1}", function.name(), version(function)))
        .collect();
    assert_eq!(wanted.len(), 134);
    assert_eq!(exports(&library()), wanted);
}

#[test]
#[ignore = "needs Debian's ocl-icd"]
fn the_exports_are_those_of_ocl_icd_and_one_more() {
    let mut wanted = exports(&ocl_icd());
    wanted.insert("clGetKernelSuggestedLocalWorkSize@@OPENCL_3.1".into());
    assert_eq!(exports(&library()), wanted);
}

/// The sizes of a C function's parameters.
trait Signature {
    fn sizes() -> Vec<usize>;
}

macro_rules! signatures {
    ($($param:ident)*) => {
        impl<R, $($param),*> Signature for Option<unsafe extern "C" fn($($param),*) -> R> {
            fn sizes() -> Vec<usize> {
                vec![$(size_of::<$param>()),*]
            }
        }
        signatures!(@next $($param)*);
    };
    (@next) => {};
    (@next $first:ident $($rest:ident)*) => { signatures!($($rest)*); };
}
signatures!(A B C D E G H I J K L M N O);

#[test]
fn slots_and_parameters_agree_with_opencl_sys() {
    use opencl_sys::cl_icd::cl_icd_dispatch;
    fn sizes<S: Signature>(_: impl Fn(&cl_icd_dispatch) -> &S) -> Vec<usize> {
        S::sizes()
    }
    let size =
        |param: &api::Parameter| if let api::Kind::Value(value) = param.kind { value.size() } else { WORD };
    macro_rules! compare {
        ($($name:ident $facts:tt $params:tt -> $result:expr;)*) => {$(
            assert_eq!(Function::$name.slot() * WORD, std::mem::offset_of!(cl_icd_dispatch, $name), stringify!($name));
            assert_eq!(Function::$name.row().params.iter().map(size).collect::<Vec<_>>(), sizes(|table| &table.$name), stringify!($name));
        )*};
    }
    exported!(compare);
    assert_eq!(api::SLOTS * WORD, size_of::<cl_icd_dispatch>());
}

#[test]
fn struct_layouts_agree_with_opencl_sys() {
    use api::Layout::*;
    use opencl_sys::*;
    let sizes = [
        size_of::<cl_buffer_region>(),
        size_of::<cl_image_desc>(),
        size_of::<cl_image_format>(),
        size_of::<cl_name_version>(),
    ];
    assert_eq!([BufferRegion, ImageDesc, ImageFormat, NameVersion].map(api::Layout::size), sizes);
    assert_eq!(ImageDesc.members().last().unwrap().2, std::mem::offset_of!(cl_image_desc, buffer));
}

#[test]
fn the_library_is_a_hardened_guest() {
    let bytes = std::fs::read(library()).unwrap();
    let file = ElfFile::<Header>::parse(&*bytes).unwrap();
    let endian = file.endian();
    let (dynamic, link) = file.elf_section_table().dynamic(endian, &*bytes).unwrap().unwrap();
    let strings = file.elf_section_table().strings(endian, &*bytes, link).unwrap();
    let tagged = |tag| dynamic.iter().filter(move |entry| entry.d_tag(endian) == tag);
    let names = |tag| {
        tagged(tag)
            .map(|entry| entry.string(endian, strings).unwrap().escape_ascii().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(elf::DT_SONAME), ["libOpenCL.so.1"]);
    for needed in names(elf::DT_NEEDED) {
        // Before glibc 2.34, the last three were libraries of their own.
        let allowed = ["libc.so", "libgcc_s.so", "ld-linux", "libdl.so", "libpthread.so", "librt.so"];
        assert!(allowed.iter().any(|allowed| needed.starts_with(allowed)), "{needed}");
    }
    assert!(tagged(elf::DT_FLAGS).any(|entry| entry.d_val(endian) & 8 != 0), "no BIND_NOW");

    let segments =
        |kind| file.elf_program_headers().iter().filter(move |segment| segment.p_type(endian) == kind);
    assert_eq!(segments(elf::PT_GNU_RELRO).count(), 1);
    assert_eq!(
        segments(elf::PT_GNU_STACK).map(|stack| stack.p_flags(endian)).collect::<Vec<_>>(),
        [elf::PF_R | elf::PF_W]
    );
}

#[test]
#[ignore = "needs the release build in CLMUX_TEST_LIBRARY"]
fn the_released_library_is_under_three_megabytes() {
    let bytes = std::fs::read(library()).unwrap();
    let file = ElfFile::<Header>::parse(&*bytes).unwrap();
    let endian = file.endian();
    // What is left after stripping is what gets loaded, and a page of headers.
    let loaded = file.elf_program_headers().iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    let stripped =
        loaded.map(|segment| segment.p_offset(endian) + segment.p_filesz(endian)).max().unwrap() + 4096;
    assert!(stripped < 3_000_000, "{stripped} bytes");
}
