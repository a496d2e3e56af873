//! Reads JSON where it lies. A tree of values would take some sixty times the size of the text.

use anyhow::{Result, bail, ensure};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;

/// The text of one well-formed value.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

/// Hands each part of a list or an object to a function until that fails. A list's keys are empty.
struct Walk<F>(F);

impl<'a, F: FnMut(&str, Json<'a>) -> Result<()>> Visitor<'a> for Walk<F> {
    type Value = Result<()>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Result<()>, A::Error> {
        let mut outcome = Ok(());
        while let Some(item) = items.next_element::<&RawValue>()? {
            outcome = outcome.and_then(|()| self.0("", Json(item.get())));
        }
        Ok(outcome)
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Result<()>, A::Error> {
        let mut outcome = Ok(());
        while let Some((key, value)) = members.next_entry::<String, &RawValue>()? {
            outcome = outcome.and_then(|()| self.0(&key, Json(value.get())));
        }
        Ok(outcome)
    }
}

impl<'a> Json<'a> {
    pub const NULL: Self = Self("null");

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self(serde_json::from_slice::<&RawValue>(bytes)?.get()))
    }

    /// The value as a string, a number or a `bool`, if it is one.
    pub fn to<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    fn walk(self, visit: impl FnMut(&str, Self) -> Result<()>) -> Result<()> {
        serde_json::Deserializer::from_str(self.0).deserialize_any(Walk(visit))?
    }

    /// Visits a list's items, each with its index.
    pub fn each_item(self, mut visit: impl FnMut(usize, Self) -> Result<()>) -> Result<()> {
        ensure!(self.is_list(), "{self} is not a list");
        let mut count = 0;
        self.walk(|_, item| {
            count += 1;
            visit(count - 1, item)
        })
    }

    pub fn each_member(self, visit: impl FnMut(&str, Self) -> Result<()>) -> Result<()> {
        ensure!(self.0.starts_with('{'), "{self} is not an object");
        self.walk(visit)
    }

    /// A member, if this is an object that has it.
    pub fn get(self, wanted: &str) -> Result<Option<Self>> {
        let mut found = None;
        if self.0.starts_with('{') {
            self.walk(|key, value| {
                ensure!(key != wanted || found.replace(value).is_none(), "\"{key}\" is given twice");
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// These members of an object that has no other.
    pub fn only<const N: usize>(self, keys: [&str; N]) -> Result<[Option<Self>; N]> {
        let mut found = [None; N];
        self.each_member(|key, value| {
            let Some(at) = keys.iter().position(|known| *known == key) else {
                bail!("\"{}\" is not one of {}", brief(key), keys.join(", "))
            };
            ensure!(found[at].replace(value).is_none(), "\"{key}\" is given twice");
            Ok(())
        })?;
        Ok(found)
    }
}

/// As much of a text as a message can take.
pub fn brief(text: &str) -> String {
    text.char_indices().nth(100).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&brief(self.0))
    }
}
