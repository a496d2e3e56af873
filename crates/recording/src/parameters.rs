//! A kernel's parameters as text: a line for each, with its address space, 1 if it is `const`, its name and its type.

use clmux_views::parameter::{AddressSpace, Numeric, Parameter};

const SPACES: [(AddressSpace, &str); 4] = [
    (AddressSpace::Private, "private"),
    (AddressSpace::Global, "global"),
    (AddressSpace::Constant, "constant"),
    (AddressSpace::Local, "local"),
];

pub fn encode(parameters: &[Parameter]) -> String {
    let line = |parameter: &Parameter| {
        let space =
            SPACES.iter().find(|(space, _)| *space == parameter.address_space).map_or("", |(_, word)| word);
        format!("{space} {} {} {}\n", u8::from(parameter.is_const), parameter.name, parameter.type_name)
    };
    parameters.iter().map(line).collect()
}

pub fn decode(text: &[u8]) -> Option<Vec<Parameter<'_>>> {
    let text = str::from_utf8(text)
        .ok()
        .filter(|text| text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')))?;
    let parameters = text.lines().map(|line| {
        let mut words = line.splitn(4, ' ');
        let (space, is_const, name, type_name) =
            (words.next()?, words.next()? == "1", words.next()?, words.next()?);
        let address_space = SPACES.iter().find(|(_, word)| *word == space)?.0;
        Some(Parameter { name, type_name, address_space, is_const, numeric: Numeric::named(type_name) })
    });
    parameters.collect()
}
