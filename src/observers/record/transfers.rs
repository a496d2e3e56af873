//! The host's data in reads, writes and maps, and the moment at which it can be taken. No command is ever waited for.

use super::writer::{Content, Part};
use super::{Recorder, gaps, shared};
use crate::api::{Arguments, Function, Kind, Param, constants::*};
use crate::observe::Call;
use crate::observe::host::Rows;
use crate::observe::model::order::{self, Position};
use crate::observe::thread::Thread;
use crate::sys::lock::Lock;
use clmux_recording::format::Role;
use clmux_views::names::Id;
use std::collections::{BTreeMap, VecDeque};

/// How many commands' data is waited for. Past that, the oldest is given up.
const MAX_PENDING: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Why {
    /// The driver has yet to fill it.
    Read,
    /// A write's source, which an earlier read has yet to fill.
    Fed,
    /// A write's source, which has been taken, but which the host may fill until it sets a user event.
    Gated { offset: u64, is_read_into: bool },
}

struct Pending {
    rows: Rows,
    position: Position,
    /// Where in the file the offset of its data goes.
    slot: u64,
    why: Why,
}

/// A mapping's memory object, unless it is SVM, and its address.
type Key = (Option<Id>, u64);

struct Mapped {
    rows: Rows,
    is_written: bool,
    position: Option<Position>,
}

#[derive(Default)]
pub struct Transfers {
    /// Its lock is held while data is taken, so no thread learns of a command's end and frees the memory meanwhile.
    pending: Lock<VecDeque<Pending>>,
    /// One region may be mapped several times.
    mapped: Lock<BTreeMap<Key, Vec<Mapped>>>,
}

/// What is to be done about a part once its call has been written.
pub struct Deferred(Vec<(usize, Rows, Why)>);

pub fn is_relevant(function: Function) -> bool {
    let has_data =
        function.row().params.iter().any(|param| matches!(param.kind, Kind::Data(_) | Kind::OutData(_)));
    has_data || ["Map", "Unmap", "clSetUserEventStatus"].iter().any(|word| function.name().contains(word))
}

fn is_over(position: Option<&Position>) -> bool {
    position.is_none_or(|position| position.is_over() == Some(true))
}

impl Transfers {
    pub fn forget(&self) {
        self.pending.with(std::mem::take);
        self.mapped.with(std::mem::take);
    }

    pub fn is_being_read_into(&self, rows: &Rows) -> bool {
        let overlaps = |other: &Pending| other.why == Why::Read && other.rows.overlaps(rows);
        self.pending.with(|pending| pending.iter().any(overlaps)) == Some(true)
    }

    /// Takes the data of the commands that the host now knows to be over.
    pub fn settle(&self, recorder: &Recorder, thread: &Thread) {
        self.pending.with(|pending| {
            pending.retain(|item| {
                let is_over = item.position.is_over();
                match (is_over, item.why) {
                    (Some(false), _) | (Some(true), Why::Gated { .. }) | (None, Why::Read) => {}
                    (None, _) => recorder.output.mark_gap(gaps::LATE_SOURCE),
                    _ => {
                        _ = recorder
                            .store(thread, &item.rows)
                            .map(|offset| recorder.output.patch(item.slot, offset))
                    }
                }
                is_over == Some(false)
            })
        });
    }

    /// Looks again at the sources of the writes that a user event may be about to let go.
    fn open_gate(&self, recorder: &Recorder, thread: &Thread) {
        self.pending.with(|pending| {
            for item in pending {
                let Why::Gated { offset, is_read_into } = &mut item.why else { continue };
                match recorder.store(thread, &item.rows).filter(|now| now != offset) {
                    Some(_) if *is_read_into => recorder.output.mark_gap(gaps::LATE_SOURCE),
                    Some(now) => {
                        *offset = now;
                        recorder.output.patch(item.slot, now)
                    }
                    None => {}
                }
            }
        });
    }

    /// A command is about to write to these rows, so what was there for an earlier one cannot be had afterwards.
    fn overwrite(&self, recorder: &Recorder, rows: &Rows) {
        self.pending.with(|pending| {
            pending.retain_mut(|item| match &mut item.why {
                _ if !item.rows.overlaps(rows) => true,
                Why::Gated { is_read_into, .. } => {
                    *is_read_into = true;
                    true
                }
                why => {
                    (*why == Why::Fed).then(|| recorder.output.mark_gap(gaps::LATE_SOURCE));
                    false
                }
            })
        });
    }

    /// The mapping that an unmap ends.
    fn key_of_unmap(call: &Call) -> Option<Key> {
        let address = call.get(Param::mapped_ptr).or(call.get(Param::svm_ptr));
        Some((
            call.known(Param::memobj).map(|object| object.id),
            address.filter(|_| call.function().name().contains("Unmap"))?,
        ))
    }

    pub fn before(&self, recorder: &Recorder, call: &Call, parts: &mut Vec<Part>) -> Option<()> {
        if call.function() == Function::clSetUserEventStatus {
            self.open_gate(recorder, call.thread);
        }
        let outputs = (0..call.words().len()).filter(|at| matches!(call.kind(*at), Kind::OutData(_)));
        outputs.filter_map(|at| call.rows(at)).for_each(|rows| self.overwrite(recorder, &rows));

        // The driver may end any of the mappings at this address, so the widest that can be written is taken.
        let key = Self::key_of_unmap(call)?;
        let (rows, is_written, is_ready) = self.mapped.with(|mapped| {
            let widest = mapped.get(&key)?.iter().max_by_key(|one| (one.is_written, one.rows.length()))?;
            Some((widest.rows, widest.is_written, is_over(widest.position.as_ref())))
        })??;
        if is_written && (!is_ready || self.is_being_read_into(&rows)) {
            recorder.output.mark_gap(gaps::EARLY_UNMAP);
        } else if is_written {
            parts.push(Part::new(Role::MAPPED, 0, Content::Host(rows)));
        }
        self.overwrite(recorder, &rows);
        Some(())
    }

    /// Adds the parts of a call that has succeeded.
    pub fn after(&self, recorder: &Recorder, call: &Call, parts: &mut Vec<Part>) -> Deferred {
        let (mut deferred, is_over) = (Vec::new(), is_over(call.position.as_ref()) || call.is_blocking());
        let mut add = |role, key, rows: Rows, why: Option<Why>| {
            let is_later = matches!(why, Some(Why::Read | Why::Fed));
            deferred.extend(why.map(|why| (parts.len(), rows, why)));
            parts.push(Part::new(
                role,
                key,
                if is_later { Content::Later(rows.length()) } else { Content::Host(rows) },
            ));
        };
        for (at, param) in call.function().row().params.iter().enumerate() {
            let is_copied_at_once = matches!(param.name, Param::pattern | Param::fill_color);
            let address = call.words()[at];
            let is_ours =
                matches!(param.name, Param::src_ptr | Param::dst_ptr) && shared::is_allocated(address);
            if !matches!(param.kind, Kind::Data(_) | Kind::OutData(_)) || address == 0 || is_ours {
                continue;
            }
            if shared::has_any() && shared::is_aliased(call, param.name, address) {
                recorder.output.mark_gap(gaps::ALIAS);
            }
            let Some(rows) = call.rows(at) else {
                recorder.output.mark_gap(gaps::UNREADABLE);
                continue;
            };
            let is_for_later = call.function().name().starts_with("clCommand") && !is_copied_at_once;
            let (role, why) = match param.kind {
                _ if is_for_later => {
                    recorder.output.mark_gap(gaps::HOST_IN_COMMAND_BUFFER);
                    continue;
                }
                Kind::OutData(_) => (Role::OUTPUT, (!is_over).then_some(Why::Read)),
                _ if is_over || is_copied_at_once => (Role::INPUT, None),
                _ if self.is_being_read_into(&rows) || shared::may_change(&rows) => {
                    (Role::INPUT, Some(Why::Fed))
                }
                _ => {
                    (Role::INPUT, order::is_gated().then_some(Why::Gated { offset: 0, is_read_into: false }))
                }
            };
            add(role, at as u64, rows, why);
        }
        if let Some(key) = Self::key_of_unmap(call) {
            self.mapped.with(|mapped| {
                let left = mapped.get_mut(&key)?;
                // One that can be written stays the longest, and drivers do not count the maps of SVM.
                left.sort_by_key(|one| !one.is_written);
                left.pop();
                (left.is_empty() || key.0.is_none()).then(|| mapped.remove(&key))
            });
        } else if let Some(flags) =
            call.get(Param::map_flags).or(call.get(Param::svm_ptr).and(call.get(Param::flags)))
        {
            let Some(rows) = call.mapped_rows() else {
                recorder.output.mark_gap(gaps::UNREADABLE);
                return Deferred(deferred);
            };
            // Drivers take a map with no flags for one that reads and writes.
            if flags == 0 || flags & CL_MAP_READ != 0 {
                add(Role::MAPPED, 0, rows, (!is_over).then_some(Why::Read));
            }
            let key = (
                call.known(Param::buffer).or(call.known(Param::image)).map(|object| object.id),
                rows.address(),
            );
            let position = call.position.clone().filter(|_| !is_over);
            let one = Mapped { rows, is_written: flags != CL_MAP_READ, position };
            self.mapped.with(|mapped| mapped.entry(key).or_default().push(one));
        }
        Deferred(deferred)
    }

    /// Waits for the data of those parts that have none yet.
    pub fn defer(&self, recorder: &Recorder, call: &Call, deferred: Deferred, parts: &[Part]) -> Option<()> {
        for (at, rows, mut why) in deferred.0 {
            let ((slot, stored), position) = (parts[at].stored?, call.position.clone()?);
            if let Why::Gated { offset, .. } = &mut why {
                *offset = stored;
            }
            let oldest = self.pending.with(|pending| {
                pending.push_back(Pending { rows, position, slot, why });
                (pending.len() > MAX_PENDING).then(|| pending.pop_front())?
            });
            oldest
                .flatten()
                .filter(|oldest| oldest.why != Why::Read)
                .inspect(|_| recorder.output.mark_gap(gaps::LATE_SOURCE));
        }
        Some(())
    }
}
