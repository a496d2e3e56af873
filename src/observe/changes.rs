//! The ways in which an observer may change a call or answer it, and the making of the call with those changes.

use super::call::Call;
use super::live::Owned;
use super::pipeline::{Event, publish};
use crate::api::{
    Args, Arguments, Count, Extent, Function, Kind, MAX_PARAMS, Param, Type, constants::*, properties, query,
};
use crate::driver::Platform;
use crate::sys::lock::Lock;
use crate::sys::{self, published::keep};
use clmux_views::events::Note;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};

/// What the program gets in place of the driver's answer.
pub enum Answer {
    /// The call misuses an object.
    Refused(i32),
    /// The user has asked for this failure.
    Injected(i32),
    /// What the driver would have said if it were not being watched.
    Status(i32),
    /// The same, for a query.
    Bytes(Vec<u8>),
    /// The same, for a call that makes an object.
    Object(Owned),
    /// The same, for `clSVMAlloc`.
    Svm(std::sync::Arc<super::padded::Padded>),
}

/// What the driver gets in place of one of the program's arguments.
pub enum Replacement<'a> {
    /// For a number or flags. One that says how long a pointer's memory is changes only with that memory.
    Number(u64),
    /// For a string, or for all of a program's sources.
    Text(&'a [u8]),
    /// For a property list with its closing zero, a struct, a list of numbers or data.
    Bytes(&'a [u8]),
    /// For a handle, or for a whole list of them.
    Objects(&'a [super::live::Live<'a>]),
}

#[derive(Default)]
pub(super) struct Changes {
    pub answer: Option<Answer>,
    pub words: Vec<(usize, u64)>,
    /// What those words point to.
    memory: Vec<Vec<u64>>,
    wants_event: bool,
    /// The event that a command has given to us, and not to the program.
    event: usize,
}

impl Changes {
    /// The address of a lasting copy.
    fn copy(&mut self, bytes: &[u8]) -> u64 {
        let word =
            |chunk: &[u8]| u64::from_ne_bytes(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0)));
        self.memory.push(bytes.chunks(8).map(word).chain([0]).collect());
        self.memory.last().map_or(0, |memory| memory.as_ptr() as u64)
    }
}

impl Call<'_> {
    pub(super) fn changes(&mut self) -> &mut Changes {
        self.changes.get_or_insert_default()
    }

    /// Keeps the call from the driver. The first answer counts, and one that does not suit the function is dropped.
    pub fn answer(&mut self, answer: Answer) {
        let suits = match &answer {
            Answer::Refused(status) | Answer::Injected(status) | Answer::Status(status) => {
                *status != CL_SUCCESS
            }
            Answer::Bytes(_) => {
                self.plan.length.is_some_and(|at| matches!(self.kind(at - 1), Kind::Answer(_)))
            }
            Answer::Svm(_) => self.function == Function::clSVMAlloc,
            Answer::Object(object) => self.function.row().result == Type::Handle(object.live().object),
        };
        if suits && !self.has_returned {
            self.changes().answer.get_or_insert(answer);
        }
    }

    /// Gives the driver another argument. `None` if the replacement does not suit the parameter.
    pub fn replace(&mut self, param: Param, replacement: Replacement) -> Option<()> {
        use {Kind::*, Replacement as With};
        let (at, params) = (self.function.position(param)?, self.function.row().params);
        let length_of = |other: usize| match params[other].kind {
            List(_, Count::Arg(at) | Count::Dimensions(at))
            | OutList(_, Count::Arg(at) | Count::Dimensions(at)) => Some(at.into()),
            Data(Extent::Length(at)) | OutData(Extent::Length(at)) | Binaries(at) => Some(at.into()),
            Sources | Bytes | Setting(_) | Found(_) | Answer(_) => Some(other - 1),
            _ => None,
        };
        let users_of =
            |length: usize| (0..params.len()).filter(|other| length_of(*other) == Some(length)).count();
        let has_shaped_data = params.iter().any(|param| matches!(param.kind, Data(extent) | OutData(extent) if !matches!(extent, Extent::Length(_))));
        let own_length = length_of(at).filter(|length| users_of(*length) == 1);
        let (kind, present) = (params[at].kind, self.bytes(at, usize::MAX).map(<[u8]>::len));
        let changes = self.changes();
        let words = match (kind, replacement) {
            (Value(Type::Pointer | Type::String | Type::Handle(_)), With::Number(_)) => return None,
            (Value(_), With::Number(number)) if users_of(at) == 0 && !has_shaped_data => vec![(at, number)],
            (Value(Type::String), With::Text(text)) => {
                vec![(at, changes.copy(CString::new(text).ok()?.as_bytes_with_nul()))]
            }
            (Sources, With::Text(text)) => {
                let address = changes.copy(text);
                let [texts, lengths] =
                    [address, text.len() as u64].map(|word| changes.copy(&Type::Size.bytes_of(word)));
                vec![(at - 1, 1), (at, texts), (at + 1, lengths)]
            }
            (Properties(word), With::Bytes(list)) => {
                let end = properties(word, list).map(|property| property.size).sum::<usize>();
                (end + word.size() == list.len()).then(|| vec![(at, changes.copy(list))])?
            }
            (Data(Extent::Length(_)) | Bytes, With::Bytes(data))
                if !params[0].name.text().ends_with("queue") =>
            {
                vec![(own_length?, data.len() as u64), (at, changes.copy(data))]
            }
            (Ref(_) | List(Type::Size, _), With::Bytes(bytes))
                if present == Some(bytes.len()) && !has_shaped_data =>
            {
                vec![(at, changes.copy(bytes))]
            }
            (Value(Type::Handle(object)), With::Objects([live]))
                if live.object == object && !has_shaped_data =>
            {
                vec![(at, live.handle() as u64)]
            }
            (List(Type::Handle(object), _), With::Objects(list))
                if list.iter().all(|live| live.object == object) =>
            {
                let handles: Vec<u8> = list.iter().flat_map(|live| live.handle().to_ne_bytes()).collect();
                vec![
                    (own_length?, list.len() as u64),
                    (at, if list.is_empty() { 0 } else { changes.copy(&handles) }),
                ]
            }
            _ => return None,
        };
        changes.words.extend(words);
        Some(())
    }

    /// Makes a command give an event even if the program has not asked for one.
    pub fn ask_for_event(&mut self) {
        // This one must fail without an event.
        if self.plan.event.is_some_and(|at| self.args[at] == 0) && self.function != Function::clEnqueueMarker
        {
            self.changes().wants_event = true;
        }
    }

    /// The handle of a successful command's event, whoever asked for it.
    pub(super) fn event_handle(&self) -> Option<usize> {
        let own = self.changes.as_ref().map(|changes| changes.event as u64);
        let given = || Type::Pointer.values(self.bytes(self.plan.event?, usize::MAX)?).next();
        given().or(own).filter(|event| *event != 0).map(|event| event as usize)
    }

    /// A reference to a successful command's event.
    pub fn take_event(&mut self) -> Option<Owned> {
        match self.changes.as_mut().map_or(0, |changes| std::mem::take(&mut changes.event)) {
            0 => self.event()?.retain(),
            // SAFETY: the driver has given this reference to us alone.
            event => Some(unsafe { Owned::new(event, crate::api::Object::Event) }),
        }
    }

    /// Changes the number in an output that the driver has written.
    pub fn amend(&mut self, param: Param, change: impl FnOnce(u64) -> u64) -> Option<()> {
        let at = self.function.position(param).filter(|at| self.kind(*at).is_output())?;
        let old = self.bytes(at, usize::MAX)?;
        let word = [Type::Uint, Type::Ulong].into_iter().find(|word| word.size() == old.len())?;
        let new = word.bytes_of(change(word.values(old).next()?));
        // SAFETY: the driver has just written as many bytes there.
        unsafe { new.as_ptr().copy_to_nonoverlapping(self.args[at] as *mut u8, new.len()) };
        Some(())
    }

    /// Has the messages of a new context published as notes, and then passed to the program's callback if it gave one.
    pub fn listen_to_context(&mut self) -> Option<()> {
        self.plan.makes.filter(|noun| noun.object() == crate::api::Object::Context)?;
        let (at, platform) = (self.function.position(Param::pfn_notify)?, self.platform()?);
        let (callback, data) = (self.args[at], self.args[at + 1]);
        // Data without a callback is an error, which the driver has to see.
        let key = (callback != 0 || data == 0).then_some([callback, data, platform.handle as u64])?;
        let new = || keep(Listener { callback: callback as usize, data: data as usize, platform });
        let listener = LISTENERS.with(|listeners| *listeners.entry(key).or_insert_with(new))?;
        self.changes()
            .words
            .extend([(at, listen as *const () as u64), (at + 1, std::ptr::from_ref(listener) as u64)]);
        Some(())
    }

    /// In `clSetEventCallback`, has `work` run just before the program's callback.
    pub(super) fn precede_callback(&mut self, work: Box<dyn FnOnce() + Send>) {
        if let (Function::clSetEventCallback, &[_, _, callback @ (1..), data], false) =
            (self.function, self.args, self.is_answered())
        {
            // It is freed when the driver calls back, which it does once.
            let prelude =
                Box::into_raw(Box::new(Prelude { work, callback: callback as usize, data: data as usize }));
            self.changes().words.extend([(2, precede as *const () as u64), (3, prelude as u64)]);
        }
    }

    /// Makes the call through `forward`, or gives the program an observer's answer, and notes what came of it.
    #[inline(always)]
    pub(super) fn make(&mut self, forward: &dyn Fn(&Args) -> usize) {
        let (plan, mut own_status, mut own_length) = (self.plan, CL_SUCCESS, 0usize);
        // The observers need a status and a length also where the program has passed NULL for them.
        let lent = [
            plan.errcode.filter(|at| self.args[*at] == 0).map(|at| (at, &raw mut own_status as u64)),
            plan.length
                .filter(|at| self.args[*at] == 0 && self.args[at - 1] != 0)
                .map(|at| (at, &raw mut own_length as u64)),
        ];
        let mut copy;
        let mut passed = self.args;
        if self.changes.is_some() || lent != [None; 2] {
            copy = [0; MAX_PARAMS];
            copy[..passed.len()].copy_from_slice(passed);
            lent.into_iter().flatten().for_each(|(at, word)| copy[at] = word);
            if let Some(changes) = &mut self.changes {
                changes.words.iter().for_each(|(at, word)| copy[*at] = *word);
                plan.event
                    .filter(|_| changes.wants_event)
                    .into_iter()
                    .for_each(|at| copy[at] = &raw mut changes.event as u64);
            }
            passed = &copy[..passed.len()];
        }
        self.result = if self.is_answered() { self.give_answer(passed) } else { forward(passed) };
        self.has_returned = true;
        // A handle says nothing: a failed link gives a program, and PoCL a context for no device.
        let read = |at: usize, word: Type| word.values(self.memory(passed[at], word.size())?).next();
        let status = match plan.errcode {
            Some(at) => read(at, Type::Status).unwrap_or(0) as i32,
            None if plan.returns_status => self.result as i32,
            None => self.status,
        };
        let length =
            plan.length.filter(|_| status == CL_SUCCESS).and_then(|at| read(at, self.kind(at).element()?));
        (self.status, self.length) = (status, length.unwrap_or(0) as usize);
    }

    /// Ends the call as a driver would, and gives the word to return.
    #[cold]
    fn give_answer(&mut self, passed: &Args) -> usize {
        let (function, length) = (self.function, self.plan.length);
        let Some(answer) = &mut self.changes().answer else { return 0 };
        // SAFETY: the promise made to `Call::new` covers the outputs and the callback, and `answer` took only what suits.
        unsafe {
            let status = match *answer {
                Answer::Refused(status) | Answer::Injected(status) | Answer::Status(status) => status,
                Answer::Bytes(ref bytes) => {
                    let at = length.unwrap_or(2);
                    return query::give_bytes(
                        bytes,
                        passed[at - 2] as usize,
                        passed[at - 1] as usize,
                        passed[at] as usize,
                    ) as usize;
                }
                Answer::Svm(ref padded) => return padded.address().unwrap_or(0),
                Answer::Object(ref mut object) => {
                    function.fail(passed, CL_SUCCESS);
                    return object.give_away();
                }
            };
            if let Some(count) = length.map(|at| passed[at] as *mut u32).filter(|count| !count.is_null())
                && matches!(status, CL_DEVICE_NOT_FOUND | CL_PLATFORM_NOT_FOUND_KHR)
            {
                count.write_unaligned(0);
            }
            // A build that was tried reports its end, and the program may be waiting for that.
            if let (Function::clBuildProgram, CL_BUILD_PROGRAM_FAILURE)
            | (Function::clCompileProgram, CL_COMPILE_PROGRAM_FAILURE) = (function, status)
                && let &[program, .., notify, data] = passed
                && let Some(notify) = std::mem::transmute::<
                    usize,
                    Option<extern "system-unwind" fn(usize, usize)>,
                >(notify as usize)
            {
                notify(program as usize, data as usize);
            }
            self.status = status;
            function.fail(passed, status)
        }
    }

    /// Gives up an event that no observer has taken.
    #[inline]
    pub(super) fn finish(&mut self) {
        if self.changes.as_ref().is_some_and(|changes| changes.event != 0) && !self.has_failed() {
            self.take_event();
        }
    }
}

/// What stands in front of an event's callback.
struct Prelude {
    work: Box<dyn FnOnce() + Send>,
    callback: usize,
    data: usize,
}

unsafe extern "system-unwind" fn precede(event: usize, status: i32, prelude: Box<Prelude>) {
    let Prelude { work, callback, data } = *prelude;
    sys::catch_panic(work);
    // SAFETY: the program's callback has this signature.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "system-unwind" fn(usize, i32, usize)>(callback)(
            event, status, data,
        )
    }
}

/// A context's error callback, which may be NULL.
struct Listener {
    callback: usize,
    data: usize,
    platform: &'static Platform,
}

/// A driver never says when it is done with a callback, so each different one stays.
static LISTENERS: Lock<BTreeMap<[u64; 3], &'static Listener>> = Lock::new(BTreeMap::new());

unsafe extern "system-unwind" fn listen(message: *const c_char, private: usize, size: usize, data: usize) {
    // Oclgrind passes the user's data in the place of its private information.
    let is_meant = |listener: &&Listener| [private, data].contains(&std::ptr::from_ref(*listener).addr());
    let Some(listener) = LISTENERS.with(|all| all.values().copied().find(is_meant)).flatten() else { return };
    let [private, data] = [private, data]
        .map(|word| if word == std::ptr::from_ref(listener).addr() { listener.data } else { word });
    type Notify = unsafe extern "system-unwind" fn(*const c_char, usize, usize, usize);
    // SAFETY: the driver passes a C string, and the program's callback has this signature.
    unsafe {
        let text = message.as_ref().map_or(&[][..], |message| CStr::from_ptr(message).to_bytes());
        sys::catch_panic(|| {
            publish(Some(listener.platform), &Event::Note(Note::new("context message", text)))
        });
        if let Some(callback) = std::mem::transmute::<usize, Option<Notify>>(listener.callback) {
            callback(message, private, size, data);
        }
    }
}
