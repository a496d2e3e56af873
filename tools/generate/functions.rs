//! Writes a row per function.

use crate::registry::{Registry, c_type, children, name};
use crate::{Result, overlay, pattern};
use roxmltree::Node;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// The kind that the overlay gives to a parameter.
fn rule(function: &str, param: &str, is_pointer: bool) -> Option<&'static str> {
    overlay(include_str!("params.txt")).find_map(|line| {
        let [functions, params, kind] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let for_pointers = !["Value(Execution)", "skip"].contains(&kind);
        let applies = pattern::matches(functions, function) && pattern::matches(params, param);
        (applies && for_pointers == is_pointer).then_some(kind)
    })
}

fn kind(registry: &mut Registry, function: &str, params: &[Node], index: usize) -> Result<String> {
    let (param, c_type) = (name(params[index]), c_type(params[index]));
    let pointee = c_type.strip_suffix('*');
    let mut kind = match (rule(function, param, pointee.is_some()), pointee) {
        (Some("Properties"), Some(word)) => format!("Properties({})", registry.list_word(word)),
        (Some(kind), Some(pointee)) if kind.contains("(T") => {
            kind.replace("(T", &format!("({}", registry.api_type(pointee)?))
        }
        (Some(kind), _) => kind.to_string(),
        (None, None) => format!("Value({})", registry.api_type(&c_type)?),
        (None, Some(_)) => return Err(format!("params.txt does not describe {function}'s {param}").into()),
    };
    if kind.ends_with(",count)") {
        let count = index.checked_sub(1).filter(|count| name(params[*count]).starts_with("num_"));
        let count = count.ok_or(format!("no count stands before {function}'s {param}"))?;
        kind = kind.replace(",count)", &format!(",Arg({count}))"));
    }
    for (position, other) in params.iter().enumerate() {
        kind = kind.replace(&format!("@{})", name(*other)), &format!("{position})"));
    }
    if kind.contains('@') {
        return Err(format!("{function} lacks a parameter that {kind} names").into());
    }
    Ok(kind.replace(',', ", "))
}

/// The row of `command`. With `dropped`, it is the row of an older signature, which lacks those parameters.
fn row(registry: &mut Registry, command: Node, facts: &str, dropped: &[&str]) -> Result<String> {
    let proto = children(command, "proto").next().ok_or("a command has no prototype")?;
    let params: Vec<Node> =
        children(command, "param").filter(|param| !dropped.contains(&name(*param))).collect();
    let function = format!("{}{}", name(proto), if dropped.is_empty() { "" } else { "_older" });
    let mut cells = Vec::new();
    for (index, param) in params.iter().enumerate() {
        let word = if registry.base(&c_type(*param)) == "cl_ulong" { "u64" } else { "usize" };
        cells.push(format!("{}: {word} = {}", name(*param), kind(registry, &function, &params, index)?));
    }
    let result = match c_type(proto).as_str() {
        "cl_int" => "Status".into(),
        "void" => "Void".into(),
        other => registry.api_type(other)?,
    };
    Ok(format!("    {function} [{facts}] ({}) -> {result};\n", cells.join(", ")))
}

/// A macro that hands `rows` on: to its caller's macro, or first to `through`, which may add more.
fn table(doc: &str, macro_name: &str, rows: &str, through: Option<&str>) -> String {
    let next = through.map_or("$with! {".into(), |through| format!("$crate::{through}! {{ $with"));
    format!(
        "/// {doc}\n#[macro_export]\nmacro_rules! {macro_name} {{ ($with:ident $($before:tt)*) => {{ {next} $($before)*\n{rows}}} }} }}\n"
    )
}

pub fn write(registry: &mut Registry) -> Result<String> {
    let commands = children(registry.root, "commands").flat_map(|list| children(list, "command"));
    let mut commands: Vec<(&str, Node)> =
        commands.filter_map(|command| Some((name(children(command, "proto").next()?), command))).collect();
    let mut core = HashMap::new();
    for feature in children(registry.root, "feature") {
        let members = feature.descendants().filter(|node| node.has_tag_name("command"));
        core.extend(members.filter_map(|command| Some((name(command), feature.attribute("number")?))));
    }

    let (mut exported, mut direct3d, mut slots) = (String::new(), [String::new(), String::new()], 0);
    for (slot, line) in overlay(include_str!("slots.txt")).enumerate() {
        slots += 1;
        let words: Vec<&str> = line.split_whitespace().collect();
        let position = commands.iter().position(|(name, _)| *name == words[0]);
        let (function, command) = commands.remove(position.ok_or(format!("no command for {line}"))?);
        if words.contains(&"windows") {
            direct3d[0] += &row(registry, command, &format!("{slot} \"1.2\" extension object"), &[])?;
            direct3d[1] += &row(registry, command, "", &[])?;
            continue;
        }
        let (origin, version) = match core.get(function) {
            Some(version) => ("core", *version),
            None => ("extension", *words.get(1).ok_or(format!("{function} needs a symbol version"))?),
        };
        let route = if words.contains(&"hand") { "hand" } else { "object" };
        exported += &row(registry, command, &format!("{slot} \"{version}\" {origin} {route}"), &[])?;
    }

    let (mut by_address, mut older) = (String::new(), String::new());
    for (function, command) in commands {
        if core.contains_key(function) {
            return Err(format!("slots.txt lacks {function}").into());
        } else if rule(function, "-", false) != Some("skip") {
            by_address += &row(registry, command, "", &[])?;
        }
        let mut lines =
            overlay(include_str!("older.txt")).map(|line| line.split_whitespace().collect::<Vec<_>>());
        if let Some([_, extension, version, dropped @ ..]) =
            lines.find(|words| pattern::matches(words[0], function)).as_deref()
        {
            by_address += &row(registry, command, "", dropped)?;
            writeln!(
                older,
                "    Older {{ current: {function}, older: {function}_older, extension: \"{extension}\", until: {version} }},"
            )?;
        }
    }

    let rows = format!("{exported}{by_address}{}", direct3d[0]);
    let params: BTreeSet<&str> = rows.split([' ', '(']).filter_map(|word| word.strip_suffix(':')).collect();
    let params = params
        .into_iter()
        .collect::<Vec<_>>()
        .chunks(6)
        .map(|line| format!("    {}\n", line.join(" ")))
        .collect::<String>();
    let mut text = table("The names of all parameters.", "parameters", &params, None) + "\n";
    writeln!(text, "/// The length of a dispatch table.\npub const SLOTS: usize = {slots};\n")?;
    writeln!(text, "use super::{{Function::*, Older}};\n\npub static OLDER: &[Older] = &[\n{older}];\n")?;
    let doc = "Rows of `name [slot \"symbol version\" core|extension object|hand] (name: ABI type = kind, ..) -> type;`";
    writeln!(text, "{}", table(doc, "exported", &exported, Some("direct3d_exported")))?;
    text += &table(
        "The extension functions that programs get by address.",
        "by_address",
        &by_address,
        Some("direct3d_by_address"),
    );
    let places = [("exported", ["windows", "not(windows)"]), ("by_address", ["not(windows)", "windows"])];
    for ((place, systems), rows) in places.into_iter().zip(&direct3d) {
        for (system, rows) in systems.into_iter().zip([rows, ""]) {
            let doc =
                format!("Adds the Direct3D functions to `{place}!` on the systems where they belong there.");
            write!(text, "\n#[cfg({system})]\n{}", table(&doc, &format!("direct3d_{place}"), rows, None))?;
        }
    }
    Ok(text)
}
