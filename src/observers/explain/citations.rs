//! The lines of a source that a build log cites. Some compilers give only their numbers, in a file that is gone.

use itertools::Itertools;

const MAX_CITATIONS: usize = 20;

/// Of a long line, this many characters are shown on either side of the column.
const REACH: usize = 80;

/// Whether drivers call the program's own source so. Any other file is a header.
fn is_own_source(file: &str) -> bool {
    let name = file.rsplit(['/', ' ', '=']).next().unwrap_or(file);
    matches!(name, "input.cl" | "<kernel>" | "<source>" | "<stdin>" | "CompileSource")
        || (name.ends_with(".cl") && (name.starts_with("tempfile_") || name.starts_with("OCL")))
}

/// The line and the column of the first `FILE:LINE:COLUMN` in a message.
fn citation(message: &str) -> Option<(usize, usize)> {
    let (file, line, column) = message.split(':').tuple_windows().find_map(|(file, line, rest)| {
        Some((file, line.parse().ok()?, rest.split(' ').next()?.parse().ok()?))
    })?;
    is_own_source(file).then_some((line, column))
}

/// Each cited line that the log does not quote itself, with a mark under the column.
pub fn lines(log: &[u8], source: &[u8]) -> String {
    let (log, source) = (String::from_utf8_lossy(log), String::from_utf8_lossy(source));
    let lines: Vec<&str> = source.lines().collect();
    let renumbers = |line: &&str| {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        directive.starts_with("line") || directive.starts_with(|c: char| c.is_ascii_digit())
    };
    if lines.iter().any(renumbers) {
        return String::new();
    }
    let show = |(number, column): (usize, usize)| {
        let line =
            lines.get(number.checked_sub(1)?).filter(|line| !log.contains(line.trim()))?.replace('\t', " ");
        let before = line.get(..column.checked_sub(1)?)?.chars().count();
        let shown: String = line.chars().take(before + REACH).skip(before.saturating_sub(REACH)).collect();
        Some(format!("{number:>5}: {shown}\n{:1$}^", "", 7 + before.min(REACH)))
    };
    log.lines().filter_map(citation).unique().take(MAX_CITATIONS).filter_map(show).join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lines_of_the_source_itself_are_shown() {
        let lines = |log: &str, source: &str| super::lines(log.as_bytes(), source.as_bytes());
        let log = "error: /a/tempfile_x.cl:2:4 <Spelling=/a/tempfile_x.cl:1:1>: no\nerror: /a/b.h:1:1: no\n\
                   input.cl:0:1: no\ninput.cl:9:1: no\ninput.cl:1:99: no";
        assert_eq!(lines(log, "first;\n\tx y;"), "    2:  x y;\n          ^");
        assert_eq!(lines(log, "#line 7\n\tx y;"), "");
        assert_eq!(lines("input.cl:1:3: error: no\nx y;\n  ^", "x y;"), "");
    }
}
