//! An OpenCL program's side, for use inside `Machine::run`.
//!
//! Calls are untyped, and as unsafe as they are in C: a test that passes a bad pointer crashes its own
//! child process, which is sometimes the point.

use super::api::{self, Kind, Object, Type, query};
use super::*;
use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The size of a handle.
pub const WORD: usize = size_of::<usize>();

macro_rules! say {
    ($($format:tt)*) => { $crate::support::write_to(1, &(format!($($format)*) + "\n")) };
}

/// Calls an export, and gives the word that it returns.
macro_rules! call {
    ($name:ident($($arg:expr),*)) => {
        $crate::support::invoke($crate::support::Function::$name, &[$($crate::support::Word::word($arg)),*])
    };
}

/// Calls an export, and gives its status.
macro_rules! status {
    ($($call:tt)*) => { call!($($call)*) as i32 };
}

/// Calls an export that must succeed.
macro_rules! must {
    ($($call:tt)*) => { assert_eq!(status!($($call)*), 0, "{}", stringify!($($call)*)) };
}

/// Calls an export that creates something. `errcode_ret` is added here.
macro_rules! create {
    ($name:ident($($arg:expr),*)) => {{
        let mut status = i32::MIN;
        let handle = call!($name($($arg,)* &mut status));
        assert_eq!(handle == 0, status != 0, "{} gave {handle:#x} and {status}", stringify!($name));
        if status == 0 { Ok(handle) } else { Err(status) }
    }};
}

/// What can be an argument.
pub trait Word {
    fn word(self) -> u64;
}

macro_rules! words {
    ($($number:ty)*) => { $(impl Word for $number { fn word(self) -> u64 { self as u64 } })* };
}
words!(i32 u32 usize);

impl Word for u64 {
    fn word(self) -> u64 {
        self
    }
}

impl<T: ?Sized> Word for &T {
    fn word(self) -> u64 {
        std::ptr::from_ref(self).cast::<u8>() as u64
    }
}

impl<T: ?Sized> Word for &mut T {
    fn word(self) -> u64 {
        std::ptr::from_mut(self).cast::<u8>() as u64
    }
}

static LOADER: OnceLock<PathBuf> = OnceLock::new();

pub(super) fn use_loader(path: &Path) {
    LOADER.set(path.into()).unwrap();
}

pub fn open_library(path: impl AsRef<OsStr>, flags: i32) -> usize {
    // SAFETY: the path is a C string, and names a library that the test has chosen.
    unsafe { libc::dlopen(c_string(path).as_ptr(), libc::RTLD_NOW | flags) as usize }
}

pub fn symbol(library: usize, name: &str) -> usize {
    // SAFETY: the library is open, and the name is a C string.
    unsafe { libc::dlsym(library as *mut _, c_string(name).as_ptr()) as usize }
}

/// The address of an export. The loader is in the global scope, as if the program were linked to it.
pub fn export(function: Function) -> usize {
    static EXPORTS: OnceLock<Vec<usize>> = OnceLock::new();
    let open = || {
        let loader = open_library(loader_path(), libc::RTLD_GLOBAL);
        assert_ne!(loader, 0, "cannot open {LOADER:?}");
        Function::exported().map(|function| symbol(loader, function.name())).collect()
    };
    EXPORTS.get_or_init(open)[function as usize]
}

pub fn invoke_at(address: usize, function: Function, args: &[u64]) -> usize {
    assert_eq!(args.len(), function.row().params.len(), "{function:?}");
    assert_ne!(address, 0, "{function:?}");
    // SAFETY: see the top of this file.
    unsafe { function.invoke(address, args) }
}

pub fn invoke(function: Function, args: &[u64]) -> usize {
    invoke_at(export(function), function, args)
}

pub fn platforms() -> Vec<usize> {
    query::handles(|args| invoke(Function::clGetPlatformIDs, &args)).unwrap_or_default()
}

pub fn devices(platform: usize, device_type: u64) -> Result<Vec<usize>, i32> {
    query::handles(|[room, list, count]| call!(clGetDeviceIDs(platform, device_type, room, list, count)))
}

pub fn info(function: Function, object: usize, name: u32) -> Result<Vec<u8>, i32> {
    query::bytes(|[size, value, ret]| invoke(function, &[object as u64, name.into(), size, value, ret]))
}

pub fn number<T: Default + Copy>(function: Function, object: usize, name: u32) -> Result<T, i32> {
    query::number(|[size, value, ret]| invoke(function, &[object as u64, name.into(), size, value, ret]))
}

pub fn text(function: Function, object: usize, name: u32) -> String {
    String::from_utf8_lossy(query::until_nul(&info(function, object, name).unwrap())).into()
}

pub fn platform_name(platform: usize) -> String {
    text(Function::clGetPlatformInfo, platform, CL_PLATFORM_NAME)
}

pub fn device_name(device: usize) -> String {
    text(Function::clGetDeviceInfo, device, CL_DEVICE_NAME)
}

pub fn context_devices(context: usize) -> Vec<usize> {
    query::words(&info(Function::clGetContextInfo, context, CL_CONTEXT_DEVICES).unwrap()).collect()
}

/// A property list that names a platform.
pub fn naming(platform: usize) -> [usize; 3] {
    [CL_CONTEXT_PLATFORM as usize, platform, 0]
}

/// A `cl_image_desc`. The eighth word has its two counts, which are a word each on a 32-bit system.
pub fn image_description(words: [usize; 9]) -> Vec<usize> {
    [&words[..8], &[0][..usize::from(WORD == 4)], &words[8..]].concat()
}

/// The arguments as they reach the function, whose words may be narrower.
pub fn as_passed(function: Function, args: &[u64]) -> Vec<u64> {
    let is_wide = |param: &api::Parameter| matches!(param.kind, Kind::Value(value) if value.size() == 8);
    let narrow = |(param, arg): (_, &u64)| if is_wide(param) { *arg } else { *arg as usize as u64 };
    function.row().params.iter().zip(args).map(narrow).collect()
}

/// One object of each common type, on a platform's first device.
#[derive(Clone, Copy)]
pub struct Session {
    pub platform: usize,
    pub device: usize,
    pub context: usize,
    pub queue: usize,
    pub buffer: usize,
    pub program: usize,
    pub kernel: usize,
}

impl Session {
    pub fn on(platform: usize) -> Self {
        let device = devices(platform, CL_DEVICE_TYPE_ALL).unwrap()[0];
        let context = create!(clCreateContext(0, 1, &device, 0, 0)).unwrap();
        let queue = create!(clCreateCommandQueue(context, device, 0)).unwrap();
        let buffer = create!(clCreateBuffer(context, CL_MEM_READ_WRITE, 256, 0)).unwrap();
        let source = c"kernel void triple(global int *x) { x[get_global_id(0)] *= 3; }";
        let program = create!(clCreateProgramWithSource(context, 1, &source.as_ptr(), 0)).unwrap();
        must!(clBuildProgram(program, 0, 0, 0, 0, 0));
        let kernel = create!(clCreateKernel(program, c"triple")).unwrap();
        Self { platform, device, context, queue, buffer, program, kernel }
    }

    pub fn first() -> Self {
        Self::on(platforms()[0])
    }

    pub fn all() -> Vec<Self> {
        platforms().into_iter().map(Self::on).collect()
    }

    pub fn launch(&self) {
        self.launch_into(0);
    }

    /// Launches the kernel, and gives its event.
    pub fn launch_with_event(&self) -> usize {
        let mut event = 0usize;
        self.launch_into((&mut event).word());
        event
    }

    fn launch_into(&self, event: u64) {
        must!(clSetKernelArg(self.kernel, 0, WORD, &self.buffer));
        must!(clEnqueueNDRangeKernel(self.queue, self.kernel, 1, 0, &64usize, 0, 0, 0, event));
    }

    /// Runs the kernel on a real driver, and checks what it computed.
    pub fn compute(&self) {
        let mut numbers: [i32; 64] = std::array::from_fn(|index| index as i32);
        must!(clEnqueueWriteBuffer(self.queue, self.buffer, 1, 0, 256, &numbers, 0, 0, 0));
        self.launch();
        must!(clEnqueueReadBuffer(self.queue, self.buffer, 1, 0, 256, &mut numbers, 0, 0, 0));
        assert_eq!(numbers, std::array::from_fn(|index| 3 * index as i32));
    }

    /// Harmless arguments for any function.
    pub fn plain_arguments(&self, function: Function) -> Vec<u64> {
        let handle = |object| match object {
            Object::Platform => self.platform,
            Object::Device => self.device,
            Object::Context => self.context,
            Object::Queue => self.queue,
            Object::Program => self.program,
            Object::Kernel => self.kernel,
            _ => self.buffer,
        } as u64;
        let argument = |param: &api::Parameter| match param.kind {
            Kind::Value(Type::Handle(object)) => handle(object),
            Kind::List(Type::Handle(object), _) => (&*Box::leak(Box::new([handle(object); 3]))).word(),
            Kind::Value(Type::Pointer) | Kind::Callback | Kind::Data(_) | Kind::OutData(_) => 0,
            Kind::Value(value) if value != Type::String => 1,
            _ => Box::leak(Box::new([0u64; 32])).word(),
        };
        function.row().params.iter().map(argument).collect()
    }

    pub fn release(self) {
        must!(clReleaseKernel(self.kernel));
        must!(clReleaseProgram(self.program));
        must!(clReleaseMemObject(self.buffer));
        must!(clReleaseCommandQueue(self.queue));
        must!(clReleaseContext(self.context));
    }
}

/// The hooks of a mock that the loader has opened.
pub struct Spy(usize);

impl Spy {
    /// `None` if the mock called `name` is not loaded.
    pub fn on(name: &str) -> Option<Self> {
        let path = std::env::current_dir().unwrap().join(format!("lib/lib{name}.so"));
        Some(open_library(path, libc::RTLD_NOLOAD)).filter(|library| *library != 0).map(Self)
    }

    fn ask(&self, hook: &str, argument: usize) -> u64 {
        // SAFETY: each hook takes one word.
        unsafe { std::mem::transmute::<usize, extern "C" fn(usize) -> u64>(symbol(self.0, hook))(argument) }
    }

    pub fn echo(&self, base: usize) {
        self.ask("clmux_mock_echo", base);
    }

    pub fn count(&self, function: Function) -> u64 {
        (self.ask("clmux_mock_count", function as usize) as usize) as u64
    }

    pub fn arguments(&self, count: usize) -> Vec<u64> {
        (0..count).map(|position| self.ask("clmux_mock_argument", position)).collect()
    }
}

pub fn loader_path() -> &'static Path {
    LOADER.get().expect("calls belong inside Machine::run")
}
