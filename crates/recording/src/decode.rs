//! Reads the fields of a record. `None` always means that the record is damaged.

use crate::format::{LONG_NUMBER, MAX_PARTS, RECORD_HEAD, field};
use clmux_api::{Function, Object};
use clmux_views::events::{Command, Field, Note, Times};
use clmux_views::names::{Id, Name, Noun};

/// A record's kind, and how many bytes follow its head.
#[inline]
pub fn head(bytes: &[u8]) -> Option<(u8, usize)> {
    let [kind, a, b, c] = *bytes.first_chunk::<RECORD_HEAD>()?;
    Some((kind, u32::from_le_bytes([a, b, c, 0]) as usize))
}

/// What is left of a record.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let first = *self.0.split_off_first()?;
        let Some(more) = first.checked_sub(LONG_NUMBER) else { return Some(first.into()) };
        Some(self.take(u64::from(more) + 1)?.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    #[inline]
    pub fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut values = [0; N];
        for value in &mut values {
            *value = self.number()?;
        }
        Some(values)
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    /// Text of clmux's own, which a view writes as it is.
    fn words(&mut self) -> Option<&'a str> {
        let is_plain = |text: &&str| {
            text.len() <= 64
                && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte))
        };
        str::from_utf8(self.text()?).ok().filter(is_plain)
    }

    fn optional(&mut self) -> Option<Option<&'a [u8]>> {
        Some(if self.number()? == 0 { None } else { Some(self.text()?) })
    }

    pub fn name(&mut self) -> Option<Name<'a>> {
        const MAX_TITLE: usize = 1024;
        // Only memory objects have nouns that are not in the specification.
        let noun = Noun::named(self.text()?).unwrap_or(Noun::of(Object::Mem));
        let number = self.number().filter(|number| *number < 1 << 56)?;
        let title = self.optional()?.map(|title| &title[..title.len().min(MAX_TITLE)]);
        Some(Name { id: Id::new(noun, number), title })
    }

    pub fn note(mut self) -> Option<Note<'a>> {
        let mut note = Note { title: self.words()?, text: self.optional()?, fields: Vec::new() };
        while !self.0.is_empty() && note.fields.len() < MAX_PARTS {
            let (name, code, mut value) = (self.words()?, self.number()?, Self(self.text()?));
            let value = match code {
                field::OBJECT => Field::Object(value.name()?),
                field::TEXT => Field::Text(value.text()?),
                field::NUMBER => Field::Number(value.number()?),
                field::STATUS => Field::Status(status(value.number()?)),
                field::TIME => Field::Time(value.number()?),
                _ => continue,
            };
            note.fields.push((name, value));
        }
        Some(note)
    }

    pub fn command(mut self, function: Function) -> Option<(Command<'a>, Result<Times, i32>)> {
        let [thread, entered, reached, returned, bytes, has_failed] = self.numbers()?;
        let [error, queued, start, end, launch, has_device] = self.numbers()?;
        let launch = self.optional()?.map(|kernel| (launch, kernel));
        let (queue, device) = (self.name()?, if has_device == 0 { None } else { Some(self.name()?) });
        let (thread, call) = (thread as u32, (reached, returned));
        let outcome = if has_failed == 0 { Ok(Times { queued, start, end }) } else { Err(status(error)) };
        Some((Command { function, launch, queue, device, thread, entered, call, bytes }, outcome))
    }
}

/// A status is stored with its sign turned, which makes most of them one byte.
pub fn status(number: u64) -> i32 {
    (number as i32).wrapping_neg()
}
