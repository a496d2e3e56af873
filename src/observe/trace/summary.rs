//! The `summary` view: counts while the program runs, and a table when it ends.

use super::layout;
use super::line::Line;
use super::threads::{THREADS, Thread};
use crate::api::{Args, Function, Param, Type, constants::CL_IMAGE_ELEMENT_SIZE, query};
use crate::observe::call::{Array, Call, ask};
use crate::observe::tracking;
use crate::sys::contained;
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thread writes a tally, so it needs no atomic additions; the atomics let the report read it.
#[derive(Default)]
pub struct Tally {
    calls: AtomicU64,
    errors: AtomicU64,
    total: AtomicU64,
    longest: AtomicU64,
    bytes: AtomicU64,
}

#[inline(always)]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).saturating_add(amount), Relaxed);
}

impl Tally {
    #[inline(always)]
    pub fn count(&self, nanoseconds: u64, has_failed: bool, bytes: u64) {
        add(&self.calls, 1);
        add(&self.errors, has_failed.into());
        add(&self.total, nanoseconds);
        add(&self.bytes, bytes);
        self.longest.store(self.longest.load(Relaxed).max(nanoseconds), Relaxed);
    }

    pub fn merge(&self, other: &Self) {
        [
            (&self.calls, &other.calls),
            (&self.errors, &other.errors),
            (&self.total, &other.total),
            (&self.bytes, &other.bytes),
        ]
        .into_iter()
        .for_each(|(sum, part)| add(sum, part.load(Relaxed)));
        self.longest.fetch_max(other.longest.load(Relaxed), Relaxed);
    }

    pub fn clear(&self) {
        [&self.calls, &self.errors, &self.total, &self.longest, &self.bytes]
            .into_iter()
            .for_each(|counter| counter.store(0, Relaxed));
    }
}

/// Where a function's arguments say how much it reads, writes, copies, fills or maps.
#[derive(Clone, Copy)]
pub enum Moves {
    Nothing,
    Size(usize),
    /// A region of bytes, or of pixels of the image at the second position.
    Region(usize, Option<usize>),
}

impl Moves {
    pub fn of(function: Function) -> Self {
        let name = function.name().to_ascii_lowercase();
        let moves = name.starts_with("clenqueue")
            && ["read", "write", "copy", "cpy", "fill", "memset", "map"]
                .iter()
                .any(|verb| name.contains(verb));
        let image = [Param::image, Param::src_image, Param::dst_image]
            .into_iter()
            .find_map(|param| function.position(param));
        match (function.position(Param::size), function.position(Param::region)) {
            (Some(size), _) if moves => Self::Size(size),
            (_, Some(region)) if moves => Self::Region(region, image),
            _ => Self::Nothing,
        }
    }

    #[inline(always)]
    pub fn bytes(self, args: &Args, has_failed: bool) -> u64 {
        match self {
            _ if has_failed => 0,
            Self::Nothing => 0,
            Self::Size(at) => args[at],
            Self::Region(at, image) => region_bytes(args, at, image),
        }
    }
}

#[inline(never)]
fn region_bytes(args: &Args, at: usize, image: Option<usize>) -> u64 {
    let pixel = image.map_or(1, |image| {
        query::number::<usize>(ask(Function::clGetImageInfo, [args[image], CL_IMAGE_ELEMENT_SIZE.into()]))
            .unwrap_or(0)
    });
    let region = Array { element: Type::Size, address: args[at] as usize, count: 3 };
    if region.address == 0 { 0 } else { region.values().fold(pixel as u64, u64::saturating_mul) }
}

/// Times a call that takes the short way.
pub struct Stopwatch {
    thread: &'static Thread,
    tally: &'static Tally,
    moves: Moves,
    start: u64,
}

impl Stopwatch {
    /// Fills `place`, if the call is traced.
    #[inline(never)]
    pub fn start(place: &mut Option<Self>, function: Function, args: &Args) {
        contained(
            #[inline(always)]
            || {
                let tracer = crate::observe::tracer()?;
                let (thread, lane) =
                    tracer.place_of(tracking::identify(&mut Call::new(function, args, 0)))?;
                let (tally, moves) =
                    (&lane.tallies[function as usize], tracer.functions[function as usize].moves);
                *place = Some(Self { thread, tally, moves, start: thread.clock.now() });
                Some(())
            },
        );
    }

    #[inline(never)]
    pub fn stop(&self, args: &Args, has_failed: bool) {
        contained(
            #[inline(always)]
            || {
                self.tally.count(
                    self.thread.clock.now() - self.start,
                    has_failed,
                    self.moves.bytes(args, has_failed),
                )
            },
        );
    }
}

/// Tallies by driver and by what they count.
pub type Rows = HashMap<(&'static str, String), Tally>;

/// Lays out rows by driver, the most time first.
pub fn table(title: &str, what: &str, rows: &Rows) -> Vec<String> {
    let time = |nanoseconds| {
        let mut line = Line::default();
        layout::duration(&mut line, nanoseconds);
        String::from_utf8_lossy(line.bytes()).into_owned()
    };
    let rows = rows
        .iter()
        .sorted_by_cached_key(|((driver, name), tally)| (*driver, u64::MAX - tally.total.load(Relaxed), name))
        .collect_vec();
    let mut cells =
        vec![["driver", what, "calls", "errors", "total", "mean", "longest", "bytes"].map(String::from)];
    cells.extend(rows.into_iter().map(|((driver, name), tally)| {
        let [calls, errors, total, longest, bytes] =
            [&tally.calls, &tally.errors, &tally.total, &tally.longest, &tally.bytes]
                .map(|counter| counter.load(Relaxed));
        [
            driver.to_string(),
            name.clone(),
            calls.to_string(),
            errors.to_string(),
            time(total),
            time(total / calls.max(1)),
            time(longest),
            bytes.to_string(),
        ]
    }));
    let widths: [usize; 8] =
        std::array::from_fn(|column| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let lay_out = |row: &[String; 8]| {
        let cell = |(column, (text, width)): (usize, (&String, usize))| {
            if column < 2 { format!("{text:<width$}") } else { format!("{text:>width$}") }
        };
        row.iter().zip(widths).enumerate().map(cell).collect::<Vec<_>>().join("  ")
    };
    std::iter::once(format!("clmux: {title} of process {}", crate::sys::process_id()))
        .chain(cells.iter().map(lay_out))
        .collect()
}

/// The calls of all threads, living and ended.
pub fn calls() -> Rows {
    let mut rows = Rows::new();
    for lane in THREADS.iter().flat_map(|thread| thread.lanes.iter()) {
        for (function, tally) in
            Function::ALL.iter().zip(&lane.tallies).filter(|(_, tally)| tally.calls.load(Relaxed) > 0)
        {
            rows.entry((lane.name(), function.name().into())).or_default().merge(tally);
        }
    }
    rows
}
