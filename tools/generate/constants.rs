//! Writes the constants, their names, and the type that each query answers with.

use crate::registry::{Registry, camel_case, children, name};
use crate::{Result, overlay};
use roxmltree::Node;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

fn value(constant: Node) -> Option<i64> {
    if let Some(bit) = constant.attribute("bitpos") {
        return Some(1 << bit.parse::<u32>().ok()?);
    }
    let text = constant.attribute("value")?;
    match text.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Each value in `blocks` with its names, the shortest first: a core name is shorter than its extension's.
fn by_value<'a>(blocks: impl IntoIterator<Item = Node<'a, 'a>>) -> BTreeMap<i64, Vec<&'a str>> {
    let mut values = BTreeMap::<i64, Vec<&str>>::new();
    for constant in blocks.into_iter().flat_map(|block| children(block, "enum")) {
        if let Some(value) = value(constant) {
            values.entry(value).or_default().push(name(constant));
        }
    }
    values.values_mut().for_each(|names| names.sort_by_key(|name| name.len()));
    values
}

fn shapes(registry: &mut Registry) -> Result<HashMap<String, String>> {
    let (mut shapes, mut shape) = (HashMap::new(), String::new());
    for line in overlay(include_str!("answers.txt")) {
        if line.starts_with(' ') {
            shapes.extend(line.split_whitespace().map(|name| (format!("CL_{name}"), shape.clone())));
        } else if line == "char[]" {
            shape = "Text".into();
        } else if let Some(word) = line.strip_prefix("list of ") {
            shape = format!("Pairs({})", registry.list_word(word));
        } else if let Some(element) = line.strip_suffix("[]") {
            shape = format!("Many({})", registry.api_type(element)?);
        } else {
            shape = format!("One({})", registry.api_type(line)?);
        }
    }
    Ok(shapes)
}

fn declare(text: &mut String, rust_type: &str, values: &BTreeMap<i64, Vec<&str>>) -> std::fmt::Result {
    let mut all = values.iter().flat_map(|(value, names)| names.iter().map(move |name| (name, value)));
    all.try_for_each(|(name, value)| match rust_type {
        "i32" => writeln!(text, "pub const {name}: i32 = {value};"),
        _ => writeln!(text, "pub const {name}: {rust_type} = {value:#x};"),
    })
}

fn pairs(values: &BTreeMap<i64, Vec<&str>>) -> String {
    values.values().map(|names| format!("    ({0} as i64, \"{0}\"),\n", names[0])).collect()
}

pub fn write(registry: &mut Registry) -> Result<String> {
    let mut shapes = shapes(registry)?;
    let blocks =
        |wanted: fn(&str) -> bool| children(registry.root, "enums").filter(move |block| wanted(name(*block)));
    let statuses = by_value(blocks(|block| block.starts_with("ErrorCodes")));
    let numbered = by_value(blocks(|block| {
        block.starts_with("enums.") || ["cl_platform_info", "cl_device_info"].contains(&block)
    }));

    let mut text = String::from(
        "#![allow(dead_code, non_upper_case_globals, clippy::enum_variant_names)]\n\
         use self::Group::*;\nuse super::{Layout::*, Named, Object::*, Shape::*, Type::*};\n\n",
    );
    declare(&mut text, "i32", &statuses)?;
    writeln!(
        text,
        "\n/// Every status, by value.\npub static STATUSES: &[(i64, &str)] = &[\n{}];\n",
        pairs(&statuses)
    )?;
    declare(&mut text, "u32", &numbered)?;
    writeln!(
        text,
        "\n/// The constants whose numbers are unique across the API, by value.\npub static NAMED: &[Named] = &["
    )?;
    for names in numbered.values() {
        let found: Vec<String> = names.iter().filter_map(|name| shapes.remove(*name)).collect();
        let shape = found.first().map_or("Unknown", String::as_str);
        writeln!(text, "    Named {{ value: {0}, name: \"{0}\", shape: {shape} }},", names[0])?;
    }
    writeln!(text, "];\n")?;
    if let Some(stray) = shapes.keys().next() {
        return Err(format!("answers.txt names {stray}, which is not a numbered constant").into());
    }

    registry.groups.insert("clCommandExecutionStatus".into());
    let (mut variants, mut members) = (String::new(), String::new());
    for group in &registry.groups {
        let values = by_value(registry.block(group));
        declare(&mut text, if registry.base(group) == "cl_ulong" { "u64" } else { "i32" }, &values)?;
        writeln!(variants, "    {},", camel_case(group))?;
        writeln!(members, "&[\n{}],", pairs(&values))?;
    }
    writeln!(text, "\n/// A set of flags, or an enum of small numbers.")?;
    writeln!(text, "#[derive(Clone, Copy, Debug, PartialEq, Eq)]\npub enum Group {{\n{variants}}}\n")?;
    writeln!(
        text,
        "/// The members of each `Group`, by value.\npub static GROUPS: &[&[(i64, &str)]] = &[\n{members}];"
    )?;
    Ok(text)
}
