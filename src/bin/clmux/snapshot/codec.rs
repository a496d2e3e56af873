//! An answer's bytes as readable JSON, and back. A string ends at its NUL; what does not fit its type is kept as bytes.

use crate::api::constants::{Group, NAMED};
use crate::api::{Shape, Type, constant, query, shape_of, status_name, status_named};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn named_or_number(name: Option<&str>, number: impl Into<Value>) -> Value {
    name.map_or(number.into(), Value::from)
}

fn write_text(bytes: &[u8]) -> Option<Value> {
    Some(str::from_utf8(query::until_nul(bytes)).ok()?.into())
}

fn write_value(kind: Type, bytes: &[u8]) -> Option<Value> {
    let bytes = bytes.get(..kind.size())?;
    // SAFETY: the slice is as long as the type.
    let number = unsafe { kind.read(bytes.as_ptr() as usize) };
    Some(match kind {
        Type::Byte | Type::Uint | Type::Size | Type::Ulong => number.into(),
        Type::Int => (number as i32).into(),
        Type::Bool if number <= 1 => (number == 1).into(),
        Type::Chars => write_text(bytes)?,
        Type::Version => format!("{}.{}.{}", number >> 22, number >> 12 & 0x3ff, number & 0xfff).into(),
        Type::Constant | Type::WordConstant => {
            named_or_number(constant(number).map(|named| named.name), number)
        }
        Type::Enum(group) => named_or_number(group.name_of((number as i32).into()), number as i32),
        Type::Flags(group) => (0..64)
            .map(|bit| 1u64 << bit)
            .filter(|flag| number & flag != 0)
            .map(|flag| named_or_number(group.name_of(flag as i64), flag))
            .collect(),
        Type::Struct(layout) => Value::Object(
            layout
                .members()
                .map(|(name, member, offset)| Some((name.into(), write_value(member, &bytes[offset..])?)))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

fn write_shape(shape: Shape, bytes: &[u8]) -> Option<Value> {
    match shape {
        Shape::Text => write_text(bytes).filter(|_| bytes.contains(&0)),
        Shape::One(kind) => write_value(kind, bytes).filter(|_| bytes.len() == kind.size()),
        Shape::Many(kind) | Shape::Pairs(kind) => {
            bytes.chunks(kind.size()).map(|item| write_value(kind, item)).collect()
        }
        Shape::Unknown => None,
    }
}

/// A query's key and value in a snapshot.
pub fn write(name: u32, answer: &Result<Vec<u8>, i32>) -> (String, Value) {
    let value = match answer {
        Ok(bytes) => {
            write_shape(shape_of(name.into()), bytes).unwrap_or_else(|| json!({"bytes": hex(bytes)}))
        }
        Err(status) => json!({"error": named_or_number(status_name(*status), *status)}),
    };
    (constant(name.into()).map_or(format!("{name:#06x}"), |named| named.name.into()), value)
}

/// A whole number that fits `size` bytes: a JSON number, or a string in decimal or after `0x`.
fn read_number(value: &Value, size: usize) -> Result<u64> {
    let from_text = |text: &str| {
        text.strip_prefix("0x").map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
    };
    let number = value.as_u64().or_else(|| from_text(&value.as_str()?.trim().to_ascii_lowercase()));
    number
        .filter(|number| size == 8 || number >> (8 * size) == 0)
        .with_context(|| format!("{value} is not a whole number of at most {} bits", 8 * size))
}

/// A constant of this group or, with none, of the whole API: its name in any letter case, or its number.
fn read_constant(value: &Value, group: Option<Group>, size: usize) -> Result<u64> {
    let Some(name) =
        value.as_str().map(str::trim).filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()))
    else {
        return value
            .as_i64()
            .filter(|number| (i32::MIN.into()..0).contains(number))
            .map_or_else(|| read_number(value, size), |number| Ok(number as u64));
    };
    let found = match group {
        Some(group) => group
            .members()
            .iter()
            .find(|member| member.1.eq_ignore_ascii_case(name))
            .map(|member| member.0 as u64),
        None => {
            // A snapshot may use an extension's name for what has since become core.
            let spellings = [name, name.strip_suffix("_KHR").unwrap_or(name)];
            spellings
                .iter()
                .find_map(|name| NAMED.iter().find(|named| named.name.eq_ignore_ascii_case(name)))
                .map(|named| named.value.into())
        }
    };
    found.with_context(|| format!("{value} is not a name that is known here"))
}

fn read_text(value: &Value) -> Result<Vec<u8>> {
    let text = value.as_str().with_context(|| format!("{value} is not a string"))?;
    Ok([text.as_bytes(), b"\0"].concat())
}

fn read_value(kind: Type, value: &Value) -> Result<Vec<u8>> {
    let size = kind.size();
    let number = match kind {
        Type::Byte | Type::Uint | Type::Size | Type::Ulong => read_number(value, size)?,
        Type::Bool => value.as_bool().with_context(|| format!("{value} is not true or false"))?.into(),
        Type::Int | Type::Constant | Type::WordConstant => read_constant(value, None, size)?,
        Type::Enum(group) => read_constant(value, Some(group), size)?,
        Type::Flags(group) => {
            let flags = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            flags
                .iter()
                .try_fold(0, |bits, flag| read_constant(flag, Some(group), size).map(|flag| bits | flag))?
        }
        Type::Version => match value
            .as_str()
            .unwrap_or_default()
            .split('.')
            .map(|part| part.parse::<u64>().ok())
            .collect::<Vec<_>>()[..]
        {
            [Some(major @ 0..1024), Some(minor @ 0..1024), Some(patch @ 0..4096)] => {
                major << 22 | minor << 12 | patch
            }
            _ => bail!("{value} is not a version such as \"3.0.0\""),
        },
        Type::Chars => {
            let mut text = read_text(value)?;
            ensure!(text.len() <= size + 1, "{value} is longer than {size} bytes");
            text.resize(size, 0);
            return Ok(text);
        }
        Type::Struct(layout) => {
            let mut bytes = vec![0; size];
            for (name, member, offset) in layout.members() {
                bytes[offset..][..member.size()]
                    .copy_from_slice(&read_value(member, &value[name]).context(name)?);
            }
            return Ok(bytes);
        }
        _ => bail!("this query can only be given as {{\"bytes\": \"..\"}}"),
    };
    Ok(match size {
        1 => vec![number as u8],
        4 => (number as u32).to_ne_bytes().into(),
        _ => number.to_ne_bytes().into(),
    })
}

fn read_bytes(hex: &Value) -> Option<Vec<u8>> {
    let hex = hex.as_str().filter(|hex| hex.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

/// The reverse of `write`.
pub fn read(key: &str, value: &Value) -> Result<(u32, Result<Vec<u8>, i32>)> {
    let name = read_constant(&key.into(), None, 4)? as u32;
    let shape = shape_of(name.into());
    ensure!(
        !super::holds_addresses(shape),
        "this query answers with addresses, which a snapshot cannot hold"
    );
    if let Some(error) = value.get("error") {
        let status = error.as_str().and_then(status_named).or_else(|| error.as_i64()?.try_into().ok());
        return Ok((
            name,
            Err(status
                .filter(|status| *status != 0)
                .with_context(|| format!("{error} is not an OpenCL error"))?),
        ));
    }
    let bytes = match shape {
        _ if value.get("bytes").is_some() => {
            read_bytes(&value["bytes"]).context("\"bytes\" takes pairs of hexadecimal digits")?
        }
        Shape::Text => read_text(value)?,
        Shape::One(kind) => read_value(kind, value)?,
        Shape::Many(kind) | Shape::Pairs(kind) => {
            let items =
                value.as_array().with_context(|| format!("{value} is not a list"))?.iter().enumerate();
            items
                .map(|(index, item)| read_value(kind, item).with_context(|| format!("item {index}")))
                .collect::<Result<Vec<_>>>()?
                .concat()
        }
        Shape::Unknown => read_value(Type::Void, value)?,
    };
    Ok((name, Ok(bytes)))
}
