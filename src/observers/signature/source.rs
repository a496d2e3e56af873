//! Reads a kernel's parameters from OpenCL C. There is no preprocessor here, so it gives up where one could matter.

use super::{AddressSpace, Declaration};
use clmux_views::parameter::Numeric;
use std::collections::BTreeSet;

/// Stands for a whole directive among the tokens.
const DIRECTIVE: &str = "#";

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_word_part)
}

pub fn is_image(type_name: &str) -> bool {
    type_name.ends_with("_t")
        && ["image1d", "image2d", "image3d"].iter().any(|kind| type_name.starts_with(kind))
}

/// Words, literals, line ends and single characters, without blanks and comments.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
            match text.as_bytes() {
                [b'/', b'/', ..] => text = &text[text.find('\n')?..],
                [b'/', b'*', ..] => text = text[2..].split_once("*/")?.1,
                _ => break,
            }
        }
        let length = match text.chars().next()? {
            quote @ ('"' | '\'') => {
                let mut is_escaped = false;
                let end = text[1..].find(|c| {
                    let is_end = c == '\n' || (c == quote && !is_escaped);
                    is_escaped = c == '\\' && !is_escaped;
                    is_end
                })?;
                1 + end + usize::from(text[1 + end..].starts_with(quote))
            }
            first if is_word_part(first) => text.find(|c| !is_word_part(c)).unwrap_or(text.len()),
            first => first.len_utf8(),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// A source, with its directives set apart.
#[derive(Default)]
struct Unit<'a> {
    code: Vec<&'a str>,
    macros: BTreeSet<&'a str>,
    /// Whether there is text that we do not see.
    has_include: bool,
    /// By each directive's place in `code`, how many conditionals are open after it.
    depths: Vec<(usize, i32)>,
}

impl<'a> Unit<'a> {
    fn new(source: &'a str, options: &'a str) -> Self {
        let mut unit = Self { has_include: options.contains("-include"), ..Self::default() };
        let defined = options.split("-D").skip(1).map(|rest| rest.trim_start_matches([' ', '\t', '"', '\'']));
        unit.macros.extend(defined.filter_map(|rest| tokens(rest).next()));
        let (mut tokens, mut depth) = (tokens(source), 0);
        while let Some(token) = tokens.next() {
            if token == DIRECTIVE {
                match tokens.by_ref().take_while(|token| *token != "\n").collect::<Vec<_>>()[..] {
                    ["define", name, ..] => _ = unit.macros.insert(name),
                    ["include", ..] => unit.has_include = true,
                    ["if" | "ifdef" | "ifndef", ..] => depth += 1,
                    ["endif", ..] => depth -= 1,
                    _ => {}
                }
                unit.depths.push((unit.code.len(), depth));
            }
            unit.code.extend(Some(token).filter(|token| *token != "\n"));
        }
        unit
    }

    /// The tokens between the parentheses of the only definition of a function.
    fn parameter_list(&self, name: &str) -> Option<&[&'a str]> {
        let mentions = || (1..self.code.len()).filter(|at| self.code[*at] == name);
        let mut definitions = mentions().filter_map(|at| {
            let rest = self.code[at + 1..].strip_prefix(&["("]).filter(|_| self.code[at - 1] == "void")?;
            let end = rest.iter().position(|token| *token == ")")?;
            (rest.get(end + 1) != Some(&";")).then(|| (at, &rest[..end]))
        });
        let (at, list) = definitions.next().filter(|_| definitions.next().is_none())?;
        // The branch that was compiled may have it from a macro or a header.
        let is_conditional =
            self.depths.iter().rfind(|(place, _)| *place < at).is_some_and(|last| last.1 != 0);
        let may_have_twin = is_conditional && (self.has_include || mentions().count() > 1);
        (!may_have_twin && !list.iter().chain([&name]).any(|token| self.macros.contains(token)))
            .then_some(list)
    }

    /// Whether this source makes `name` a struct or a number, and nowhere anything else.
    fn is_value_type(&self, name: &str) -> bool {
        let mut before = self.code.windows(3).filter(|three| three[1..] == [name, ";"]).peekable();
        before.peek().is_some() && before.all(|three| three[0] == "}" || Numeric::named(three[0]).is_some())
    }

    fn declaration(&self, tokens: &[&str]) -> Option<Declaration> {
        use AddressSpace::*;
        let (name, tokens) = tokens.split_last().filter(|(name, _)| is_word(name))?;
        let (mut space, mut words) = (Private, Vec::new());
        let (mut is_pointer, mut is_const, mut is_written) = (false, false, false);
        for token in tokens {
            match token.strip_prefix("__").unwrap_or(token) {
                "restrict" | "restrict__" | "volatile" | "private" | "read_only" => {}
                "const" => is_const |= !is_pointer,
                _ if is_pointer => return None,
                "*" => is_pointer = true,
                "global" => space = Global,
                "constant" => space = Constant,
                "local" => space = Local,
                "write_only" | "read_write" => is_written = true,
                _ if is_word(token) => words.push(*token),
                _ => return None,
            }
        }
        let mut type_name = match words[..] {
            ["unsigned"] => "uint".into(),
            ["unsigned", word @ ("char" | "short" | "int" | "long")]
            | ["unsigned", word @ ("short" | "long"), "int"] => format!("u{word}"),
            ["signed", word @ ("char" | "short" | "int" | "long")] | [word @ ("short" | "long"), "int"] => {
                word.into()
            }
            [kind @ ("struct" | "union" | "enum"), tag] => format!("{kind} {tag}"),
            [word] if Numeric::named(word).is_some() || is_image(word) => word.into(),
            [word @ ("void" | "sampler_t" | "queue_t")] => word.into(),
            [word] if !self.has_include && (is_pointer || self.is_value_type(word)) => word.into(),
            _ => return None,
        };
        let (address_space, is_const) = match space {
            _ if is_image(&type_name) => (Global, !is_written),
            _ if is_pointer == (space == Private) => return None,
            _ => (space, is_pointer && (is_const || space == Constant)),
        };
        type_name.extend(is_pointer.then_some('*'));
        Some(Declaration { name: (*name).into(), type_name, address_space, is_const })
    }
}

pub(super) fn declarations(source: &str, options: &str, kernel: &str) -> Option<Vec<Declaration>> {
    let source = source.replace("\\\r\n", "").replace("\\\n", "");
    let unit = Unit::new(&source, options);
    match unit.parameter_list(kernel)? {
        [] | ["void"] => Some(Vec::new()),
        list => list.split(|token| *token == ",").map(|tokens| unit.declaration(tokens)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str) -> Option<String> {
        let parameters = super::super::lasting(declarations(source, "-w -D REAL=float -DN", "k")?)?;
        Some(crate::text::list(parameters))
    }

    #[test]
    fn a_plain_declaration_is_read() {
        let source = "// void k(int a) {\n#define A \\\n void k(int b) {\ntypedef struct { int a; } Pair;
            constant char s[] = \"\\\" void k(int c) { /*\"; kernel void k(global float4*, int);
            __kernel void k(__global const float4 *restrict a, /* int b, */ unsigned int n, // é
                global int *const c, local T *d, Pair e, write_only image2d_t f) { k(1); }";
        let expected = "global const float4* a, uint n, global int* c, local T* d, Pair e, image2d_t f";
        assert_eq!(read(source).as_deref(), Some(expected));
    }

    #[test]
    fn what_the_preprocessor_could_change_is_not() {
        for source in [
            "kernel void k(global REAL *a) {}",
            "#define float double\nkernel void k(float a) {}",
            "#define k j\nkernel void k(float a) {}",
            "kernel void k(int a\n#if N\n, int b\n#endif\n) {}",
            "#if N\nkernel void k(int a) {}\n#else\nkernel void k(float a) {}\n#endif",
            "#if N\nKERNEL(k)\n#else\nkernel void k(float a) {}\n#endif",
            "#include \"t.h\"\nkernel void k(global T *a) {}",
            "typedef global int *P; kernel void k(P a) {}",
            "kernel void k(ARGS(a)) {}",
            "kernel void k(int a /*",
        ] {
            assert_eq!(read(source), None, "{source}");
        }
    }
}
