//! Reads the registry, and gathers what the other sources say.

use super::{adapters, devices, from_wide, wide};
use crate::registered::{Drivers, LAYERS, VENDORS, Value};
use libloading::os::windows::{LOAD_LIBRARY_SEARCH_SYSTEM32, Library, Symbol};
use std::ffi::OsString;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, ERROR_SUCCESS};
use windows_sys::Win32::System::Registry::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, IsWow64Process};

/// No path is longer, and no value's name.
pub(super) const LONGEST: usize = 32 << 10;

/// A library of the system's that is opened only while drivers are looked for. An older Windows lacks some functions.
pub(super) struct System(Library);

impl System {
    pub fn open(name: &str) -> Option<Self> {
        // SAFETY: only the system's own folder is searched.
        unsafe { Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_SYSTEM32) }.ok().map(Self)
    }

    /// # Safety
    /// `T` is the function's type, and it is not called after this library is dropped.
    pub unsafe fn function<T>(&self, name: &str) -> Option<Symbol<T>> {
        // SAFETY: the caller's promise.
        unsafe { self.0.get(name) }.ok()
    }
}

/// An open key.
pub(super) struct Key(pub HKEY);

impl Key {
    /// A string, or the first of several.
    pub fn text(&self, name: &[u16]) -> Option<OsString> {
        let (mut text, mut size) = (vec![0u16; LONGEST], 2 * LONGEST as u32);
        let types = RRF_RT_REG_SZ | RRF_RT_REG_MULTI_SZ;
        // SAFETY: the name ends in a NUL, and the buffer has that size.
        let status = unsafe {
            RegGetValueW(
                self.0,
                null(),
                name.as_ptr(),
                types,
                null_mut(),
                text.as_mut_ptr().cast(),
                &mut size,
            )
        };
        (status == ERROR_SUCCESS).then(|| from_wide(&text))
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        // SAFETY: the key is open, and ours.
        unsafe { RegCloseKey(self.0) };
    }
}

/// A 32-bit process gets its own view of the key.
fn values(path: &str) -> Vec<Value> {
    let mut key = null_mut();
    // SAFETY: the path ends in a NUL, and the key is writable.
    if unsafe { RegOpenKeyExW(HKEY_LOCAL_MACHINE, wide(path).as_ptr(), 0, KEY_READ, &mut key) }
        != ERROR_SUCCESS
    {
        return Vec::new();
    }
    let (key, mut name) = (Key(key), vec![0u16; LONGEST]);
    let read = |index| {
        let (mut length, mut kind, mut number, mut size) = (LONGEST as u32, 0, 0u32, 4);
        // SAFETY: each output is writable, and has the room that is stated for it.
        unsafe {
            let mut ask = |data, size| {
                RegEnumValueW(key.0, index, name.as_mut_ptr(), &mut length, null(), &mut kind, data, size)
            };
            let status = ask((&raw mut number).cast(), &raw mut size);
            // Where the data does not fit, the name may be missing too.
            let has_name = status == ERROR_SUCCESS
                || (status == ERROR_MORE_DATA && {
                    RegEnumValueW(
                        key.0,
                        index,
                        name.as_mut_ptr(),
                        &mut (LONGEST as u32),
                        null(),
                        null_mut(),
                        null_mut(),
                        null_mut(),
                    ) == ERROR_SUCCESS
                });
            has_name.then(|| Value {
                library: from_wide(&name),
                number: (status == ERROR_SUCCESS && kind == REG_DWORD).then_some(number),
            })
        }
    };
    (0..u32::MAX).map_while(read).collect()
}

/// The library in Microsoft's package, which runs OpenCL on Direct3D 12.
fn package() -> Option<PathBuf> {
    type List = unsafe extern "system" fn(*const u16, *mut u32, *mut *mut u16, *mut u32, *mut u16) -> u32;
    type Locate = unsafe extern "system" fn(*const u16, *mut u32, *mut u16) -> u32;
    let (system, family) = (System::open("kernel32.dll")?, wide("Microsoft.D3DMappingLayers_8wekyb3d8bbwe"));
    let (mut names, mut texts, mut folder) = ([null_mut(); 64], vec![0; LONGEST], vec![0; LONGEST]);
    let mut count = names.len() as u32;
    // SAFETY: the functions have these types, each output has the room that is stated for it, and the names lie in `texts`.
    let is_found = unsafe {
        let (list, locate) = (
            system.function::<List>("GetPackagesByPackageFamily")?,
            system.function::<Locate>("GetPackagePathByFullName")?,
        );
        list(family.as_ptr(), &mut count, names.as_mut_ptr(), &mut (LONGEST as u32), texts.as_mut_ptr())
            == ERROR_SUCCESS
            && count > 0
            && locate(names[0], &mut (LONGEST as u32), folder.as_mut_ptr()) == ERROR_SUCCESS
    };
    let processor = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    is_found.then(|| PathBuf::from(from_wide(&folder)).join(processor).join("OpenCLOn12.dll"))
}

pub fn drivers() -> Drivers {
    let mut is_emulated = 0;
    // SAFETY: the answer is writable.
    unsafe { IsWow64Process(GetCurrentProcess(), &mut is_emulated) };
    let name = wide(if is_emulated != 0 { "OpenCLDriverNameWow" } else { "OpenCLDriverName" });
    let adapters = adapters::naming(&name).unwrap_or_default();
    // DXGI is slow to start, and one adapter needs no order.
    let preferred = (adapters.len() > 1).then(adapters::preferred).flatten().unwrap_or_default();
    let displays = devices::displays(&name).unwrap_or_default();
    Drivers { adapters, preferred, displays, package: package(), vendors: values(VENDORS) }
}

pub fn layers() -> Vec<Value> {
    values(LAYERS)
}
