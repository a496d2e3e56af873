//! `CLMUX_TRACE`. `records` has a record for each call, `counts` makes the summary, and `sink` gets both to the user.

mod counts;
mod filter;
mod records;
mod sink;

pub use counts::Counts;
pub use filter::driver_name;
pub use records::Records;

use crate::driver::{DRIVERS, Platform};
use crate::observe::thread::Thread;
use crate::sys::{self, published::keep};
use crate::{log, settings};
use clmux_config::modes::{View, Views};
use clmux_views::events::Note;
use clmux_views::layout::{Format, Label, Layout};
use clmux_views::line::Line;
use filter::Filter;
use sink::Sink;

/// What the views share.
pub struct Trace {
    pub views: Views,
    pub filter: Filter,
    layout: Layout,
    sink: Sink,
}

impl Trace {
    pub fn open() -> Option<&'static Self> {
        let by_ocl_icd =
            || Views { records: (log::debug_bits() & 4 != 0).then_some(View::Calls), has_summary: false };
        let views = Some(log::choice(&settings::CLMUX_TRACE, Views::parse).unwrap_or_else(by_ocl_icd))
            .filter(|views| views.is_on())?;
        let sink = Sink::open(views.records)?;
        let format = match views.records {
            Some(View::Json) => Format::Json,
            Some(View::Timeline) => Format::Timeline,
            _ => Format::Text {
                has_colour: sink.is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            },
        };
        Some(keep(Self {
            views,
            filter: Filter::new(),
            layout: Layout::new(format, sys::clock::monotonic()),
            sink,
        }))
    }

    fn label(&self, thread: &Thread, platform: Option<&Platform>) -> Label {
        let name = filter::driver_name(platform);
        let number = DRIVERS.iter().skip_while(|other| other.name != name).count();
        self.layout.label(sys::process_id(), thread.id, name, number)
    }

    fn write_note(&self, label: &Label, now: u64, note: &Note) {
        let mut line = Line::default();
        self.layout.note(&mut line, label, now, note);
        self.sink.append(&mut line);
    }
}
