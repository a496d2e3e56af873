mod adapters;
mod devices;
pub(crate) mod registry;

use crate::About;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{FileExt as _, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::LibraryLoader::{GetModuleFileNameW, GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};
use windows_sys::w;

/// What stands between the paths of a list.
pub const LIST_SEPARATOR: char = ';';

/// The name that has these bytes, which are UTF-8. `OsStr::as_encoded_bytes` goes the other way.
pub fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Text as the system takes it: UTF-16, and a NUL.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// The text up to the first NUL.
fn from_wide(text: &[u16]) -> OsString {
    OsString::from_wide(text.split(|unit| *unit == 0).next().unwrap_or_default())
}

/// The first address of each program and library in this process.
pub fn modules() -> Vec<usize> {
    let (mut modules, mut size) = (vec![0usize; 4096], 0);
    // SAFETY: the list has that size, and a handle is a word.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr().cast(),
            size_of_val(&modules[..]) as u32,
            &mut size,
        )
    };
    modules.truncate(size as usize / size_of::<usize>());
    modules
}

/// The file of one of them, or nothing.
pub fn module_path(module: usize) -> PathBuf {
    let mut path = vec![0; registry::LONGEST];
    // SAFETY: the buffer has that room, and an unknown handle only gives an error.
    unsafe { GetModuleFileNameW(module as _, path.as_mut_ptr(), path.len() as u32) };
    from_wide(&path).into()
}

/// The same methods as on Unix, except that they move the file's position.
pub trait FileExt {
    fn read_at(&self, room: &mut [u8], offset: u64) -> Result<usize>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()>;

    fn read_exact_at(&self, room: &mut [u8], offset: u64) -> Result<()> {
        // A file on a disk gives less than it is asked for only at its end.
        if self.read_at(room, offset)? == room.len() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

impl FileExt for File {
    fn read_at(&self, room: &mut [u8], offset: u64) -> Result<usize> {
        self.seek_read(room, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => done += written,
            }
        }
        Ok(())
    }
}

pub fn about(file: &File) -> Result<About> {
    let (handle, mut facts) = (file.as_raw_handle(), BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the handle is open, and the facts are writable.
    unsafe {
        if GetFileType(handle) != FILE_TYPE_DISK {
            return Ok(About { identity: (u64::MAX, handle as u64), length: 0, is_file: false });
        } else if GetFileInformationByHandle(handle, &mut facts) == 0 {
            return Err(Error::last_os_error());
        }
    }
    let whole = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    Ok(About {
        identity: (facts.dwVolumeSerialNumber.into(), whole(facts.nFileIndexHigh, facts.nFileIndexLow)),
        length: whole(facts.nFileSizeHigh, facts.nFileSizeLow),
        is_file: facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY == 0,
    })
}

pub fn about_path(path: &Path) -> Result<About> {
    // Opening a named pipe would use up the connection that its reader is waiting for.
    if path.as_os_str().as_encoded_bytes().starts_with(br"\\.\") {
        return Ok(About { identity: (u64::MAX, u64::MAX), length: 0, is_file: false });
    }
    about(&File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
}

/// Opens a file for reading, which never waits here.
pub fn open_at_once(path: &Path) -> Result<File> {
    File::open(path)
}

/// Makes a file that only its owner and the system can open. It fails if something is there already.
pub fn create_private(path: &Path) -> Result<File> {
    let mut rules =
        SECURITY_ATTRIBUTES { nLength: size_of::<SECURITY_ATTRIBUTES>() as u32, ..Default::default() };
    // SAFETY: both texts end in a NUL, the descriptor is freed after its one use, and the `File` owns the new handle.
    unsafe {
        let descriptor = &mut rules.lpSecurityDescriptor;
        let text = w!("D:P(A;;FA;;;OW)(A;;FA;;;SY)");
        if ConvertStringSecurityDescriptorToSecurityDescriptorW(text, SDDL_REVISION_1, descriptor, null_mut())
            == 0
        {
            return Err(Error::last_os_error());
        }
        let (access, sharing) =
            (GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
        let handle = CreateFileW(
            wide(path).as_ptr(),
            access,
            sharing,
            &rules,
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        );
        let error = Error::last_os_error();
        LocalFree(rules.lpSecurityDescriptor);
        if handle == INVALID_HANDLE_VALUE { Err(error) } else { Ok(File::from_raw_handle(handle)) }
    }
}

/// Makes a folder, and those above it. They have the rights of their parent, so each file needs its own.
pub fn create_private_folders(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path)
}

/// Whether it is a regular file. Who may put one into a folder is for that folder's rights to say here.
pub fn is_own_file(file: &File, _: &Path) -> Result<bool> {
    Ok(about(file)?.is_file)
}

/// A user's folders are private here, and an elevated process reads none.
pub fn foreign_owner(_: &Path, _: u32) -> Option<u32> {
    None
}

/// This process's integrity level, if it can be had.
fn integrity() -> Option<u32> {
    let (mut token, mut label) = (null_mut(), [0usize; 32]);
    // SAFETY: the outputs are writable, and the label holds the identifier that it points to.
    unsafe {
        (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token) != 0).then_some(())?;
        let _token = std::os::windows::io::OwnedHandle::from_raw_handle(token);
        let (room, size) = (label.as_mut_ptr(), size_of_val(&label) as u32);
        (GetTokenInformation(token, TokenIntegrityLevel, room.cast(), size, &mut 0) != 0).then_some(())?;
        let identifier = (*room.cast::<TOKEN_MANDATORY_LABEL>()).Label.Sid;
        Some(*GetSidSubAuthority(identifier, u32::from(*GetSidSubAuthorityCount(identifier)).checked_sub(1)?))
    }
}

/// Whether the process has more rights than the user's other programs, which can change its variables.
///
/// Wine gives every process a high level, and has no such border.
pub fn is_elevated() -> bool {
    const MEDIUM: u32 = 0x2000;
    !is_wine() && integrity().is_none_or(|level| level > MEDIUM)
}

pub fn is_wine() -> bool {
    // SAFETY: both names end in a NUL, and that library is in every process.
    unsafe { GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), c"wine_get_version".as_ptr().cast()) }
        .is_some()
}
