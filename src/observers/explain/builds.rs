//! The log of a build that has failed.

use super::citations;
use crate::api::{Arguments, Function, Param, constants::*, query};
use crate::observe::live::Live;
use crate::observe::{Call, Event, model, publish};
use clmux_views::events::{Field, Note};

/// Goes with a program whose latest log is in the trace.
struct LogShown;

/// A new build has a new log.
pub fn begin(call: &Call) {
    call.known(Param::program).and_then(|program| program.with(|entry| entry.detach::<LogShown>()));
}

/// The program whose build log says why `call` has failed.
fn unbuilt_program<'a>(call: &'a Call) -> Option<Live<'a>> {
    let was_tried = matches!(
        call.status(),
        CL_BUILD_PROGRAM_FAILURE
            | CL_COMPILE_PROGRAM_FAILURE
            | CL_LINK_PROGRAM_FAILURE
            | CL_INVALID_BUILD_OPTIONS
            | CL_INVALID_COMPILER_OPTIONS
            | CL_INVALID_LINKER_OPTIONS
            | CL_INVALID_BINARY
    );
    match call.function() {
        Function::clBuildProgram | Function::clCompileProgram if was_tried => call.live(Param::program),
        Function::clLinkProgram if was_tried => call.made(),
        // A build with a callback may return at once and fail later. This is then the first call to fail.
        Function::clCreateKernel | Function::clCreateKernelsInProgram
            if call.status() == CL_INVALID_PROGRAM_EXECUTABLE =>
        {
            call.subject()?
                .with(|entry| entry.attachment::<LogShown>().is_none())?
                .then(|| call.live(Param::program))?
        }
        _ => None,
    }
}

pub fn show_logs(call: &Call) -> Option<()> {
    let program = unbuilt_program(call)?;
    let known = model::find(call.thread, program.handle())?;
    for device in program.related(CL_PROGRAM_DEVICES) {
        let log = program.ask_on(device, CL_PROGRAM_BUILD_LOG).unwrap_or_default();
        let log = query::until_nul(&log);
        if !log.trim_ascii().is_empty() {
            let mut fields = vec![("program", Field::Object(known.name()))];
            fields.extend(
                model::find(call.thread, device.handle())
                    .map(|device| ("device", Field::Object(device.name()))),
            );
            publish(call.platform(), &Event::Note(Note { title: "build log", fields, text: Some(log) }));
            let cited = citations::lines(log, &program.text(CL_PROGRAM_SOURCE).unwrap_or_default());
            if !cited.is_empty() {
                publish(call.platform(), &Event::Note(Note::new("cited source", cited.as_bytes())));
            }
            known.with(|entry| entry.attachment::<LogShown>().is_none().then(|| entry.attach(LogShown)));
        }
    }
    Some(())
}
