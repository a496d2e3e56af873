//! Records that are not calls: build logs, a context's messages, and the loader's explanations.

use super::layout::Layout;
use super::line::Line;
use super::values::Writer;
use super::{Tracer, View};
use crate::api::{Function, Param, constants::*, query};
use crate::driver::Platform;
use crate::observe::call::{Call, ask, ask_handles};
use crate::observe::record::LOG_SHOWN;
use crate::observe::{objects, tracking};
use crate::sys::{contained, published::Published};
use crate::text::Shown;
use std::ffi::{CStr, c_char};

/// A note's text is cut after this many bytes.
const MAX_NOTE: usize = 64 << 10;

pub enum Field<'a> {
    Object(usize),
    Name(&'a [u8]),
    Number(u64),
}

impl<const JSON: bool> Writer<JSON> {
    fn fields(&mut self, fields: &[(&str, Field)]) {
        for (index, (name, field)) in fields.iter().enumerate() {
            if index > 0 {
                self.comma();
            }
            self.key(name);
            match field {
                Field::Object(handle) => self.handle(*handle as u64),
                Field::Name(name) => self.string(name, MAX_NOTE),
                Field::Number(number) => self.0.number(*number),
            }
        }
    }
}

/// The program whose build log says why `call` has failed.
fn unbuilt_program(call: &Call) -> Option<usize> {
    let was_tried = matches!(
        call.status,
        CL_BUILD_PROGRAM_FAILURE
            | CL_COMPILE_PROGRAM_FAILURE
            | CL_LINK_PROGRAM_FAILURE
            | CL_INVALID_BUILD_OPTIONS
            | CL_INVALID_COMPILER_OPTIONS
            | CL_INVALID_LINKER_OPTIONS
            | CL_INVALID_BINARY
    );
    let program = match call.function {
        Function::clBuildProgram | Function::clCompileProgram if was_tried => call.args[0] as usize,
        Function::clLinkProgram if was_tried => call.result,
        // A build with a callback may return at once and fail later. This is then the first call to fail.
        Function::clCreateKernel | Function::clCreateKernelsInProgram
            if call.status == CL_INVALID_PROGRAM_EXECUTABLE && !call.subject?.has(LOG_SHOWN) =>
        {
            call.args[0] as usize
        }
        _ => 0,
    };
    (program != 0).then_some(program)
}

impl Tracer {
    /// Writes a note. For people, `text` follows on lines of its own, each behind a bar.
    pub(super) fn note(
        &self,
        title: &str,
        platform: Option<&'static Platform>,
        fields: &[(&str, Field)],
        text: Option<&[u8]>,
    ) {
        let (thread, mut line) = (self.thread(), Line::default());
        let (lane, now) = (self.lane(thread, platform), thread.clock.now());
        if !lane.is_selected || self.view == View::Summary {
            return;
        }
        self.layout.head(&mut line, &self.head(&self.layout.name(&format!("({title})")), thread, lane, now));
        if self.layout.is_json() {
            let out = Writer::<true>::on(&mut line);
            out.fields(fields);
            if let Some(text) = text {
                out.seam();
                out.0.push(if fields.is_empty() { "\"text\":" } else { ",\"text\":" });
                out.string(text, MAX_NOTE);
            }
            if self.layout == Layout::Json {
                line.close();
                line.push(",\"note\":true,\"status\":null");
            }
            self.layout.json_end(&mut line, now, None);
        } else {
            line.push(if fields.is_empty() { "" } else { " " });
            Writer::<false>::on(&mut line).fields(fields);
            let text = text.unwrap_or_default().trim_ascii_end();
            for part in
                text[..text.len().min(MAX_NOTE)].split(|byte| *byte == b'\n').filter(|_| !text.is_empty())
            {
                line.push(format!("\n    | {}", Shown(part.trim_ascii_end())));
            }
            line.push(if text.len() > MAX_NOTE { "...[cut]" } else { "" });
        }
        self.sink.append(&mut line);
    }

    fn show_build_logs(&self, program: usize, platform: Option<&'static Platform>) {
        for device in ask_handles(Function::clGetProgramInfo, program, CL_PROGRAM_DEVICES) {
            let query = ask(
                Function::clGetProgramBuildInfo,
                [program as u64, device as u64, CL_PROGRAM_BUILD_LOG.into()],
            );
            let log = query::string(query).unwrap_or_default();
            if !log.trim_ascii().is_empty() {
                let fields = [("program", Field::Object(program)), ("device", Field::Object(device))];
                self.note("build log", platform, &fields, Some(&log));
                objects::find(program).inspect(|record| record.set(LOG_SHOWN, true));
            }
        }
    }

    /// Follows a failed call with what else is known about the cause.
    #[cold]
    pub(super) fn explain(&self, call: &Call) {
        if call.intervention.is_some() {
            return;
        }
        if let Some(program) = unbuilt_program(call) {
            self.show_build_logs(program, call.platform);
        }
        let has_slot = call.status == CL_INVALID_OPERATION && call.function.row().export.is_some();
        let owner = call.subject.filter(|_| has_slot).and_then(|subject| {
            tracking::owner_of(subject.handle.load(std::sync::atomic::Ordering::Relaxed))
        });
        if let Some(Err(fault)) = owner.map(|owner| owner.vet(call.function)) {
            self.note(
                "loader",
                call.platform,
                &[],
                Some(format!("this driver has no {}: {fault}", call.function.name()).as_bytes()),
            );
        }
    }
}

type Notify = unsafe extern "C-unwind" fn(*const c_char, usize, usize, usize);

/// The programs' callbacks that have a listener in front of them. The listener's own address says which
/// one it stands for, so the program's `user_data` goes through untouched and nothing needs freeing.
static CALLBACKS: [Published<(usize, &Platform)>; LISTENERS.len()] =
    [const { Published::none() }; LISTENERS.len()];

macro_rules! listeners {
    ($($which:literal)*) => { [$(listen::<$which>),*] };
}
const LISTENERS: [Notify; 32] =
    listeners!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

unsafe extern "C-unwind" fn listen<const WHICH: usize>(
    message: *const c_char,
    private: usize,
    size: usize,
    data: usize,
) {
    // SAFETY: these are the driver's arguments.
    unsafe { hear(WHICH, message, private, size, data) }
}

#[inline(never)]
unsafe fn hear(which: usize, message: *const c_char, private: usize, size: usize, data: usize) {
    let Some(&(callback, platform)) = CALLBACKS[which].get() else { return };
    // SAFETY: the driver passes a C string, and the program's callback has this signature.
    unsafe {
        let text = message.as_ref().map(|message| CStr::from_ptr(message).to_bytes());
        contained(|| {
            crate::observe::tracer()
                .inspect(|tracer| tracer.note("context message", Some(platform), &[], text))
        });
        std::mem::transmute::<usize, Notify>(callback)(message, private, size, data);
    }
}

/// Puts a listener in front of a new context's error callback.
pub fn listen_in(call: &mut Call) -> Option<()> {
    let (at, platform) = (call.function.position(Param::pfn_notify)?, call.platform?);
    let callback = Some(call.args[at] as usize).filter(|callback| *callback != 0)?;
    let is_ours = |known: &(usize, &Platform)| known.0 == callback && known.1.handle == platform.handle;
    let which = CALLBACKS.iter().position(|slot| is_ours(slot.get_or_keep((callback, platform))))?;
    call.swap = Some((at, LISTENERS[which] as usize as u64));
    Some(())
}
