//! Reads any bytes as a recording, with all of its data, and lays each record out.
#![no_main]

use clmux_api::Arguments;
use clmux_recording::format::Role;
use clmux_recording::{Record, Recording, Result, includes, parameters};
use clmux_views::layout::{Ending, Format, Layout};
use clmux_views::{hints, line::Line, summary::Summary, timeline::Tracks};
use std::sync::LazyLock;

static LAYOUTS: LazyLock<[Layout; 2]> =
    LazyLock::new(|| [Format::Text { has_colour: false }, Format::Json].map(|format| Layout::new(format, 0)));

fn read(recording: &Recording) -> Result<()> {
    let (mut reader, mut line, mut tracks) = (recording.read(), Line::default(), Tracks::default());
    let (mut calls, mut source) = (Summary::default(), Vec::new());
    let layouts = LAYOUTS.each_ref().map(|layout| (layout, layout.label(1, 1, "driver", 0)));
    while let Some(entry) = reader.next_entry()? {
        match &entry.record {
            Record::Call(call) => {
                for (layout, label) in &layouts {
                    layout.opening(&mut line, label, call.entered, *call, *call);
                    let time = call.outcome.map(|outcome| outcome.time);
                    layout.outcome(&mut line, *call, *call, Ending { mark: None, time });
                }
                if hints::is_telling(*call) {
                    calls.hints.see(*call, entry.time);
                }
                for role in [Role::INPUT, Role::OUTPUT, Role::MAPPED] {
                    call.parts(role).for_each(|(.., data)| _ = data.in_pieces(|_| {}));
                }
                call.parameters().for_each(|(_, text)| _ = parameters::decode(text));
                call.item(2, 0, 1 << 16).inspect(|text| source = text.to_vec());
                _ = includes::flatten(&source, call);
            }
            Record::Note(note) => {
                layouts.iter().for_each(|(layout, label)| layout.note(&mut line, label, entry.time, note))
            }
            Record::Command(command, outcome) => {
                let mut summary = Summary::default();
                summary.count_command("driver", command, *outcome);
                summary.text("");
                outcome.iter().for_each(|times| _ = tracks.draw(1, "driver", command, *times));
            }
            _ => {}
        }
    }
    calls.text("");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("clmux-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    _ = Recording::open(&path).and_then(|recording| read(&recording));
    std::fs::remove_file(path).unwrap();
});
