//! An answer's bytes as readable JSON, and back. A string ends at its NUL; what does not fit its type is kept as bytes.

use super::json::{Json, brief};
use crate::api::constants::{Group, NAMED};
use crate::api::{Shape, Type, constant, query, shape_of, status_name, status_named};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::LazyLock;

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

fn named_or_number(name: Option<&str>, number: impl Into<Value>) -> Value {
    name.map_or(number.into(), Value::from)
}

fn write_text(bytes: &[u8]) -> Option<Value> {
    Some(str::from_utf8(query::until_nul(bytes)).ok()?.into())
}

fn write_value(kind: Type, bytes: &[u8]) -> Option<Value> {
    let bytes = bytes.get(..kind.size())?;
    let number = kind.values(bytes).next().unwrap_or(0);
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

/// A whole number in decimal, or after `0x`.
fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim();
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    hex.map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

/// A whole number that fits `size` bytes: a JSON number, or a string that has one.
fn read_number(value: Json, size: usize) -> Result<u64> {
    let number = value.to::<u64>().or_else(|| parse_number(&value.to::<String>()?));
    number
        .filter(|number| size == 8 || number >> (8 * size) == 0)
        .with_context(|| format!("{value} is not a whole number of at most {} bits", 8 * size))
}

/// The constant that has this name, in any letter case.
fn constant_named(name: &str) -> Option<u32> {
    static BY_NAME: LazyLock<HashMap<String, u32>> =
        LazyLock::new(|| NAMED.iter().map(|named| (named.name.to_ascii_uppercase(), named.value)).collect());
    let name = name.trim().to_ascii_uppercase();
    // A snapshot may use an extension's name for what has since become core.
    BY_NAME.get(&name).or_else(|| BY_NAME.get(name.strip_suffix("_KHR")?)).copied()
}

/// A constant of this group or, with none, of the whole API: its name in any letter case, or its number.
fn read_constant(value: Json, group: Option<Group>, size: usize) -> Result<u64> {
    let is_name = |text: &String| !text.trim().starts_with(|c: char| c.is_ascii_digit());
    let Some(name) = value.to::<String>().filter(is_name) else {
        let negative = value.to::<i32>().filter(|number| *number < 0);
        return negative.map_or_else(|| read_number(value, size), |number| Ok(number as u64));
    };
    let found = match group {
        Some(group) => group
            .members()
            .iter()
            .find(|member| member.1.eq_ignore_ascii_case(name.trim()))
            .map(|member| member.0 as u64),
        None => constant_named(&name).map(u64::from),
    };
    found.with_context(|| format!("{value} is not a name that is known here"))
}

fn read_text(value: Json) -> Result<Vec<u8>> {
    let text: String = value.to().with_context(|| format!("{value} is not a string"))?;
    Ok((text + "\0").into())
}

fn read_value(kind: Type, value: Json) -> Result<Vec<u8>> {
    let size = kind.size();
    let number = match kind {
        Type::Byte | Type::Uint | Type::Size | Type::Ulong => read_number(value, size)?,
        Type::Bool => value.to::<bool>().with_context(|| format!("{value} is not true or false"))?.into(),
        Type::Int | Type::Constant | Type::WordConstant => read_constant(value, None, size)?,
        Type::Flags(group) if value.is_list() => {
            let mut bits = 0;
            value.each_item(|_, flag| read_constant(flag, Some(group), size).map(|flag| bits |= flag))?;
            bits
        }
        Type::Enum(group) | Type::Flags(group) => read_constant(value, Some(group), size)?,
        Type::Version => {
            let text: String = value.to().unwrap_or_default();
            match text.trim().splitn(3, '.').map(|part| part.parse::<u64>().ok()).collect::<Vec<_>>()[..] {
                [Some(major @ 0..1024), Some(minor @ 0..1024), Some(patch @ 0..4096)] => {
                    major << 22 | minor << 12 | patch
                }
                _ => bail!("{value} is not a version such as \"3.0.0\""),
            }
        }
        Type::Chars => {
            let mut text = read_text(value)?;
            ensure!(text.len() <= size + 1, "{value} is longer than {size} bytes");
            text.resize(size, 0);
            return Ok(text);
        }
        Type::Struct(layout) => {
            let mut bytes = vec![0; size];
            for (name, member, offset) in layout.members() {
                let given = value.get(name)?.with_context(|| format!("{value} has no \"{name}\""))?;
                bytes[offset..][..member.size()].copy_from_slice(&read_value(member, given).context(name)?);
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

fn read_bytes(hex: Json) -> Option<Vec<u8>> {
    let hex = hex.to::<String>().filter(|hex| hex.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

/// Whether an answer means something only in the process that got it.
pub fn holds_addresses(shape: Shape) -> bool {
    matches!(shape, Shape::One(kind) | Shape::Many(kind) if matches!(kind, Type::Handle(_) | Type::Pointer | Type::String))
}

/// The reverse of `write`.
pub fn read(key: &str, value: Json) -> Result<(u32, Result<Vec<u8>, i32>)> {
    let name = constant_named(key).or_else(|| parse_number(key)?.try_into().ok());
    let name = name.with_context(|| format!("\"{}\" is not a name that is known here", brief(key)))?;
    let shape = shape_of(name.into());
    ensure!(!holds_addresses(shape), "this query answers with addresses, which a snapshot cannot hold");
    if let Some(error) = value.get("error")? {
        let named = error.to::<String>().and_then(|name| status_named(&name));
        let status = named.or_else(|| error.to()).filter(|status| *status != 0);
        return Ok((name, Err(status.with_context(|| format!("{error} is not an OpenCL error"))?)));
    }
    let bytes = match (value.get("bytes")?, shape) {
        (Some(hex), _) => read_bytes(hex).context("\"bytes\" takes pairs of hexadecimal digits")?,
        (None, Shape::Text) => read_text(value)?,
        (None, Shape::One(kind)) => read_value(kind, value)?,
        (None, Shape::Many(kind) | Shape::Pairs(kind)) => {
            let mut bytes = Vec::new();
            value.each_item(|index, item| {
                bytes.extend(read_value(kind, item).with_context(|| format!("item {index}"))?);
                Ok(())
            })?;
            bytes
        }
        (None, Shape::Unknown) => read_value(Type::Void, value)?,
    };
    Ok((name, Ok(bytes)))
}
