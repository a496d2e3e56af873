//! What every subcommand does when its output cannot be written.

use crate::support::*;

const PRINTING: [&str; 13] = [
    "--help",
    "--version",
    "list",
    "list --json",
    "doctor",
    "snapshot",
    "man",
    "completions bash",
    "drivers list",
    "drivers disable a",
    "drivers enable a",
    "install --prefix prefix",
    "install --prefix prefix --uninstall",
];

#[test]
fn a_full_disk_is_an_error_and_no_panic() {
    let machine = Machine::of(&["a"]);
    for line in PRINTING {
        let outcome = machine.shell(&format!("clmux {line} > /dev/full"));
        assert_eq!(outcome.status.code(), Some(2), "{line}");
        assert_has(&outcome.stderr, "clmux: cannot write the output: No space left");
    }
    for (line, status) in [("list", 2), ("nonsense", 2), ("drivers disable b", 2), ("run ./nothing", 127)] {
        assert_eq!(
            machine.shell(&format!("clmux {line} &> /dev/full")).status.code(),
            Some(status),
            "{line}"
        );
    }
}

#[test]
fn a_closed_stdout_or_a_reader_that_has_gone_ends_it_quietly() {
    let machine = Machine::of(&["a"]);
    for redirection in [">&-", ">&3"] {
        for line in PRINTING {
            let outcome = machine.shell(&format!("exec 3> >(:); wait $!; clmux {line} {redirection}"));
            assert_eq!(outcome.stderr, "", "{line} {redirection}");
        }
    }
}
