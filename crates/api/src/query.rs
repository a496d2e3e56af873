//! Both sides of the two-step protocol that every query follows: ask for the size, then for the value.

use super::constants::{CL_INVALID_VALUE, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS};

/// The largest answer that is fetched. A driver that claims more is not believed.
const MAX_ANSWER: usize = 64 << 20;

fn checked(status: usize) -> Result<(), i32> {
    if status as i32 == CL_SUCCESS { Ok(()) } else { Err(status as i32) }
}

/// Fetches an answer. `call` gets `param_value_size`, `param_value` and `param_value_size_ret`.
pub fn bytes(call: impl Fn([u64; 3]) -> usize) -> Result<Vec<u8>, i32> {
    let mut size = 0usize;
    checked(call([0, 0, &raw mut size as u64]))?;
    if size > MAX_ANSWER {
        return Err(CL_OUT_OF_HOST_MEMORY);
    }
    let mut answer = vec![0; size];
    if size > 0 {
        checked(call([size as u64, answer.as_mut_ptr() as u64, 0]))?;
    }
    Ok(answer)
}

/// Fetches a string, without its NUL.
pub fn string(call: impl Fn([u64; 3]) -> usize) -> Result<Vec<u8>, i32> {
    let mut answer = bytes(call)?;
    answer.truncate(until_nul(&answer).len());
    Ok(answer)
}

/// Fetches one integer or handle.
pub fn number<T: Default + Copy>(call: impl Fn([u64; 3]) -> usize) -> Result<T, i32> {
    let mut value = T::default();
    checked(call([size_of::<T>() as u64, &raw mut value as u64, 0])).map(|()| value)
}

/// Fetches a list of handles. `call` gets the capacity, the list and the address of the count.
pub fn handles(call: impl Fn([u64; 3]) -> usize) -> Result<Vec<usize>, i32> {
    let mut count = 0u32;
    checked(call([0, 0, &raw mut count as u64]))?;
    if count as usize > MAX_ANSWER / size_of::<usize>() {
        return Err(CL_OUT_OF_HOST_MEMORY);
    }
    let mut list = vec![0; count as usize];
    if count > 0 {
        checked(call([count.into(), list.as_mut_ptr() as u64, 0]))?;
    }
    Ok(list)
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, std::ffi::CStr::to_bytes)
}

/// The version in a platform's or a device's answer, as 12 for `OpenCL 1.2`. Zero if there is none.
pub fn version(answer: &[u8]) -> u8 {
    match answer.strip_prefix(b"OpenCL ") {
        Some([major @ b'1'..=b'9', b'.', minor @ b'0'..=b'9', ..]) => (major - b'0') * 10 + (minor - b'0'),
        _ => 0,
    }
}

/// The handles in an answer.
pub fn words(answer: &[u8]) -> impl Iterator<Item = usize> {
    answer.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word))
}

/// Answers a query with `answer`.
///
/// # Safety
/// `value` is NULL or has room for `capacity` bytes, and `size_ret` is NULL or writable.
pub unsafe fn give_bytes(answer: &[u8], capacity: usize, value: usize, size_ret: usize) -> i32 {
    if value != 0 && capacity < answer.len() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller's promise, and the test of the capacity above.
    unsafe {
        if value != 0 {
            answer.as_ptr().copy_to_nonoverlapping(value as *mut u8, answer.len());
        }
        if size_ret != 0 {
            (size_ret as *mut usize).write_unaligned(answer.len());
        }
    }
    CL_SUCCESS
}

/// Answers a request for a list of handles; `if_none` is the status for an empty one.
///
/// # Safety
/// `list` is NULL or has room for `capacity` handles, and `count_ret` is NULL or writable.
#[inline]
pub unsafe fn give_handles(
    found: &[usize],
    capacity: u32,
    list: usize,
    count_ret: usize,
    if_none: i32,
) -> i32 {
    if if list == 0 { count_ret == 0 } else { capacity == 0 } {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller's promise; no more is copied than the list has room for and `found` has.
    unsafe {
        if count_ret != 0 {
            (count_ret as *mut u32).write_unaligned(found.len() as u32);
        }
        if found.is_empty() {
            return if_none;
        }
        if list != 0 {
            let size = found.len().min(capacity as usize) * size_of::<usize>();
            found.as_ptr().cast::<u8>().copy_to_nonoverlapping(list as *mut u8, size);
        }
    }
    CL_SUCCESS
}
