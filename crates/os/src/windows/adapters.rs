//! Asks the graphics kernel (DXGK) for each adapter's driver, and DXGI for the adapters' order.

use super::from_wide;
use super::registry::{LONGEST, System};
use std::ffi::OsString;
use std::mem::transmute;
use std::ptr::null_mut;
use windows_sys::Wdk::Graphics::Direct3D::*;
use windows_sys::Win32::Foundation::LUID;
use windows_sys::Win32::System::Registry::{REG_MULTI_SZ, REG_SZ};
use windows_sys::core::GUID;

type Call<T> = unsafe extern "system" fn(*mut T) -> i32;

fn number(identifier: LUID) -> u64 {
    u64::from(identifier.HighPart as u32) << 32 | u64::from(identifier.LowPart)
}

/// The value of this name and type in the adapter's key.
///
/// # Safety
/// `query` is `D3DKMTQueryAdapterInfo`.
unsafe fn value(
    query: Call<D3DKMT_QUERYADAPTERINFO>,
    adapter: u32,
    name: &[u16],
    kind: u32,
) -> Option<OsString> {
    // In a virtual machine, a path into the host's driver store has to be translated.
    const TRANSLATE_PATH: u32 = 1;
    let mut question = D3DDDI_QUERYREGISTRY_INFO {
        QueryType: D3DDDI_QUERYREGISTRY_ADAPTERKEY,
        ValueType: kind,
        ..Default::default()
    };
    question.QueryFlags.Anonymous.Value = TRANSLATE_PATH;
    question.ValueName[..name.len()].copy_from_slice(name);
    // The answer runs on past the end of the question.
    let mut room = vec![D3DDDI_QUERYREGISTRY_INFO::default(); 2 + 2 * LONGEST / size_of_val(&question)];
    room[0] = question;
    let (size, room) = (size_of_val(&room[..]) as u32, room.as_mut_ptr());
    let mut request = D3DKMT_QUERYADAPTERINFO {
        hAdapter: adapter,
        Type: KMTQAITYPE_QUERYREGISTRY,
        pPrivateDriverData: room.cast(),
        PrivateDriverDataSize: size,
    };
    // SAFETY: the caller's promise. The room has that size, of which no more is read.
    unsafe {
        (query(&mut request) >= 0 && (*room).Status == D3DDDI_QUERYREGISTRY_STATUS_SUCCESS).then(|| {
            let length = ((*room).OutputValueSize as usize / 2).min(LONGEST);
            from_wide(std::slice::from_raw_parts((&raw const (*room).Anonymous).cast(), length))
        })
    }
}

/// The adapters that have a value of this name.
pub fn naming(name: &[u16]) -> Option<Vec<(u64, OsString)>> {
    let system = System::open("gdi32.dll")?;
    // SAFETY: the functions have these types. The list has the room that the first call has asked for.
    unsafe {
        let list = *system.function::<Call<D3DKMT_ENUMADAPTERS2>>("D3DKMTEnumAdapters2")?;
        let query = *system.function("D3DKMTQueryAdapterInfo")?;
        let close = *system.function::<Call<D3DKMT_CLOSEADAPTER>>("D3DKMTCloseAdapter")?;
        let mut all = D3DKMT_ENUMADAPTERS2 { NumAdapters: 0, pAdapters: null_mut() };
        (list(&mut all) >= 0).then_some(())?;
        let mut adapters = vec![D3DKMT_ADAPTERINFO::default(); all.NumAdapters as usize];
        all.pAdapters = adapters.as_mut_ptr();
        (list(&mut all) >= 0).then_some(())?;
        let read = |adapter: &D3DKMT_ADAPTERINFO| {
            let library = [REG_SZ, REG_MULTI_SZ]
                .into_iter()
                .find_map(|kind| value(query, adapter.hAdapter, name, kind));
            close(&mut D3DKMT_CLOSEADAPTER { hAdapter: adapter.hAdapter });
            Some((number(adapter.AdapterLuid), library?))
        };
        Some(adapters.iter().take(all.NumAdapters as usize).filter_map(read).collect())
    }
}

/// A reference to a COM object, whose first word points to its methods.
struct Object(*mut *const usize);

impl Object {
    /// # Safety
    /// The object's interface has a method of this number.
    unsafe fn method(&self, number: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { *(*self.0).add(number) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        const RELEASE: usize = 2;
        // SAFETY: every interface has this method, and the reference is ours.
        unsafe { transmute::<usize, Call<*const usize>>(self.method(RELEASE))(self.0) };
    }
}

/// `DXGI_ADAPTER_DESC`.
#[repr(C)]
struct Description {
    name: [u16; 128],
    numbers: [u32; 4],
    memory: [usize; 3],
    identifier: LUID,
}

/// The identifiers of the adapters, in DXGI's order.
pub fn preferred() -> Option<Vec<u64>> {
    const FACTORY: GUID = GUID::from_u128(0x7b7166ec_21c7_44ae_b21a_c9ae321ae369);
    const ENUM_ADAPTERS: usize = 7;
    const GET_DESC: usize = 8;
    type Raw = *mut *const usize;
    type Create = unsafe extern "system" fn(&GUID, &mut Raw) -> i32;
    type Enumerate = unsafe extern "system" fn(Raw, u32, &mut Raw) -> i32;
    type Describe = unsafe extern "system" fn(Raw, &mut Description) -> i32;
    let (system, mut raw) = (System::open("dxgi.dll")?, null_mut());
    // SAFETY: `IDXGIFactory` and `IDXGIAdapter` have these methods, and a description is only integers.
    unsafe {
        let factory = (system.function::<Create>("CreateDXGIFactory")?(&FACTORY, &mut raw) >= 0)
            .then(|| Object(raw))?;
        let enumerate = transmute::<usize, Enumerate>(factory.method(ENUM_ADAPTERS));
        let adapters = (0..u32::MAX)
            .map_while(|index| (enumerate(factory.0, index, &mut raw) >= 0).then(|| Object(raw)));
        let identify = |adapter: Object| {
            let mut description = std::mem::zeroed();
            (transmute::<usize, Describe>(adapter.method(GET_DESC))(adapter.0, &mut description) >= 0)
                .then(|| number(description.identifier))
        };
        let identifiers = adapters.filter_map(identify).collect();
        Some(identifiers)
    }
}
