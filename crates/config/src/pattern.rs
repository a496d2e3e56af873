//! Globs, and the comma-separated lists of them that the variables share.

/// Whether `name` matches `glob`, in any letter case. `*` is any run of characters and `?` is any one.
pub fn matches(glob: &str, name: &str) -> bool {
    let lower = |text: &str| text.to_ascii_lowercase().chars().collect::<Vec<char>>();
    let (glob, name) = (lower(glob), lower(name));
    let (mut g, mut n) = (0, 0);
    // Where to resume after a mismatch: only the latest `*` ever needs to take one more character.
    let mut retry = None;
    while n < name.len() {
        match (glob.get(g), retry) {
            (Some('*'), _) => (g, retry) = (g + 1, Some((g + 1, n + 1))),
            (Some(&c), _) if c == '?' || c == name[n] => (g, n) = (g + 1, n + 1),
            (_, Some((after_star, next))) => (g, n, retry) = (after_star, next, Some((after_star, next + 1))),
            (_, None) => return false,
        }
    }
    glob[g..].iter().all(|c| *c == '*')
}

/// The items of a comma-separated list, trimmed. A comma in parentheses belongs to its item, as in a
/// device called `llvmpipe (LLVM 15.0.6, 256 bits)`.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let separates = move |c| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// A list of terms that keep things, in order, and of `!` terms that drop them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub keep: Vec<String>,
    pub drop: Vec<String>,
}

impl Selection {
    pub fn parse(list: &str) -> Self {
        let mut selection = Self::default();
        for item in items(list) {
            match item.strip_prefix('!') {
                Some(term) => selection.drop.push(term.trim().into()),
                None => selection.keep.push(item.into()),
            }
        }
        selection
    }

    pub fn is_empty(&self) -> bool {
        self.keep.is_empty() && self.drop.is_empty()
    }

    /// The position of the first keeping term that `fits`, or `None` if the thing is not selected.
    /// With no keeping term, all that is not dropped has rank 0.
    pub fn rank(&self, fits: impl Fn(&str) -> bool) -> Option<usize> {
        if self.drop.iter().any(|term| fits(term)) {
            None
        } else if self.keep.is_empty() {
            Some(0)
        } else {
            self.keep.iter().position(|term| fits(term))
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.keep.iter().chain(&self.drop).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_whole_names_in_any_case() {
        for (glob, name) in [("pocl", "PoCL"), ("*", ""), ("p*l", "pool-l"), ("a?c*", "abc"), ("*ab", "aab")]
        {
            assert!(matches(glob, name), "{glob} {name}");
        }
        for (glob, name) in [("poc", "pocl"), ("?", ""), ("a*b", "abc"), ("", "a")] {
            assert!(!matches(glob, name), "{glob} {name}");
        }
    }

    #[test]
    fn a_selection_ranks_by_first_term_and_drops_win() {
        let selection = Selection::parse(" b , a*,! ab ,, x (1, 2)");
        let rank = |name| selection.rank(|term| matches(term, name));
        assert_eq!(["b", "aa", "ab", "c", "X (1, 2)"].map(rank), [Some(0), Some(1), None, None, Some(2)]);
    }
}
