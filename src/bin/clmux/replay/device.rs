//! The devices of the process that replays, and the one place where it calls the loader.

use crate::api::{self, Function, StatusText, constants::*, query};
use crate::opencl::{self, OpenCl};
use crate::{carried, probe};
use anyhow::{Context, Result};
use std::cell::OnceCell;
use std::fmt;

/// A call that the driver has turned down. Unlike any other error, it is a result of the replay.
#[derive(Debug)]
pub struct Failure {
    pub function: Function,
    pub status: i32,
    pub build_log: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} returned {}", self.function.name(), StatusText(self.status))
    }
}

impl std::error::Error for Failure {}

pub struct Device {
    cl: &'static OpenCl,
    device: opencl::Device<'static>,
    platform: u64,
    addresses: Vec<OnceCell<Option<usize>>>,
    extensions: String,
    pub driver: String,
    pub name: String,
}

/// Opens the loader, and gives the devices that it shows.
pub fn all() -> Result<Vec<&'static Device>> {
    // SAFETY: this process runs under clmux, which is what that name then opens.
    let cl: &OpenCl = Box::leak(Box::new(unsafe { OpenCl::open(&carried::loader()?)? }));
    let platforms = cl.platforms().unwrap_or_default();
    let report = cl.loader_info(api::REPORT_QUERY).context("the loader gave no report")?;
    let report: probe::Report = serde_json::from_slice(&report)?;
    let mut all = Vec::new();
    for (platform, driver) in platforms.into_iter().zip(report.platform_drivers) {
        all.extend(platform.devices(CL_DEVICE_TYPE_ALL).unwrap_or_default().into_iter().map(|device| {
            &*Box::leak(Box::new(Device {
                cl,
                device,
                platform: platform.handle() as u64,
                addresses: vec![OnceCell::new(); Function::ALL.len()],
                extensions: device.info().text(CL_DEVICE_EXTENSIONS),
                driver: driver.clone(),
                name: device.info().text(CL_DEVICE_NAME),
            }))
        }));
    }
    Ok(all)
}

impl Device {
    pub fn handle(&self) -> u64 {
        self.device.handle() as u64
    }

    pub fn info(&self) -> opencl::Info<'static> {
        self.device.info()
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.split(' ').any(|extension| extension == name)
    }

    pub fn has_usm(&self) -> bool {
        self.has_extension("cl_intel_unified_shared_memory")
    }

    fn address(&self, function: Function) -> Option<usize> {
        *self.addresses[function as usize].get_or_init(|| {
            if function.row().export.is_some() {
                return self.cl.address(function);
            }
            let name = format!("{}\0", function.name());
            let look_up = Function::clGetExtensionFunctionAddressForPlatform;
            // SAFETY: the platform is live, and the name is a C string.
            Some(unsafe { look_up.invoke(self.address(look_up)?, &[self.platform, name.as_ptr() as u64]) })
                .filter(|address| *address != 0)
        })
    }

    /// The signature that this device's driver has for `function`, which may be an older one.
    pub fn signature(&self, function: Function) -> Function {
        let Some(row) = api::OLDER.iter().find(|row| [row.current, row.older].contains(&function)) else {
            return function;
        };
        let extensions = self.info().ask(CL_DEVICE_EXTENSIONS_WITH_VERSION).unwrap_or_default();
        if row.applies_to(&extensions) == Some(true) { row.older } else { row.current }
    }

    /// Makes a call, with `errcode_ret` added if the function has one.
    ///
    /// # Safety
    /// `args` are valid for `function`, and its objects belong to this device's platform.
    pub unsafe fn call(&self, function: Function, args: &[u64]) -> Result<u64, Failure> {
        let failure = |status| Failure { function, status, build_log: String::new() };
        let address = self.address(function).ok_or_else(|| failure(CL_INVALID_OPERATION))?;
        let (mut errcode, mut all) = (CL_SUCCESS, [0; api::MAX_PARAMS + 1]);
        all[..args.len()].copy_from_slice(args);
        all[args.len()] = &raw mut errcode as u64;
        let count = args.len() + usize::from(function.errcode().is_some());
        // SAFETY: the caller's promise, and the error code is writable.
        let result = unsafe { function.invoke(address, &all[..count]) };
        match (function.row().result, errcode) {
            (api::Type::Status, _) if result as i32 != CL_SUCCESS => Err(failure(result as i32)),
            (api::Type::Pointer | api::Type::Handle(_), CL_SUCCESS) if result == 0 => {
                Err(failure(CL_OUT_OF_RESOURCES))
            }
            (_, CL_SUCCESS) => Ok(result as u64),
            (_, status) => Err(failure(status)),
        }
    }

    /// Fetches the answer to a query.
    ///
    /// # Safety
    /// `args` are valid as those of `function` that come before `param_value_size`.
    pub unsafe fn ask(&self, function: Function, args: &[u64]) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise, and `bytes` passes a valid buffer.
        let call = |rest: [u64; 3]| unsafe { self.call(function, &[args, &rest].concat()) };
        query::bytes(|rest| call(rest).map_or_else(|failure| failure.status as usize, |_| 0)).ok()
    }
}

/// Sizes, handles or addresses, as a call takes a list of them.
pub fn words(list: impl IntoIterator<Item = u64>) -> Vec<usize> {
    list.into_iter().map(|word| word as usize).collect()
}

/// A list as the count and the address that a call takes.
pub fn counted<T>(list: &[T]) -> [u64; 2] {
    [list.len() as u64, if list.is_empty() { 0 } else { list.as_ptr() as u64 }]
}

pub fn text(answer: Option<Vec<u8>>) -> String {
    String::from_utf8_lossy(query::until_nul(&answer.unwrap_or_default())).into()
}
