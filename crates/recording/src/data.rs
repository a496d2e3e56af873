//! Data that is read only when it is asked for.

use crate::decode::{self, Fields};
use crate::format::{MAX_BLOCK, RECORD_HEAD, kind};
use crate::{Error, Result, hash};
use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

/// The open file.
pub(crate) struct Store {
    file: Mutex<File>,
    pub size: u64,
}

impl Store {
    pub fn new(file: File, size: u64) -> Self {
        Self { file: Mutex::new(file), size }
    }

    /// So many bytes, or those that there are.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.saturating_sub(offset).min(length as u64) as usize];
        if !bytes.is_empty() {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// The kind and the body of the record at this offset.
    fn record(&self, offset: u64) -> Result<(u8, Vec<u8>)> {
        let (kind, length) = decode::head(&self.read(offset, RECORD_HEAD)?).ok_or(Error::Missing)?;
        let body = self.read(offset + RECORD_HEAD as u64, length)?;
        if body.len() == length { Ok((kind, body)) } else { Err(Error::Missing) }
    }
}

/// The bytes of a block, if they have its hash.
fn unpack(mut fields: Fields<'_>) -> Option<Cow<'_, [u8]>> {
    let (_, expected) = (fields.number()?, fields.take(16)?);
    let length = fields.number().filter(|length| (1..=MAX_BLOCK as u64).contains(length))? as usize;
    let mut bytes = Cow::Borrowed(fields.0);
    if bytes.len() != length {
        bytes = Cow::Owned(vec![0; length]);
        lz4_flex::block::decompress_into(fields.0, bytes.to_mut()).ok().filter(|got| *got == length)?;
    }
    (hash(&bytes).to_le_bytes() == expected).then_some(bytes)
}

#[derive(Clone)]
pub(crate) enum Place {
    Here(Vec<u8>),
    Stored(Arc<Store>, u64),
}

/// Some of the program's data. It stays good after its call and its reader have gone.
#[derive(Clone)]
pub struct Data {
    /// As the file says. `read` finds out whether there is as much.
    pub length: u64,
    pub(crate) place: Place,
}

impl Data {
    /// Whether it never reached the file: the program did not wait for its command, or ended first.
    pub fn is_missing(&self) -> bool {
        matches!(self.place, Place::Stored(_, 0))
    }

    /// Gives `take` all of it, in order and in pieces of at most a block.
    pub fn in_pieces(&self, mut take: impl FnMut(&[u8])) -> Result<()> {
        let (store, offset) = match &self.place {
            Place::Here(bytes) => {
                take(bytes);
                return Ok(());
            }
            Place::Stored(_, 0) => return Err(Error::Missing),
            Place::Stored(store, offset) => (store, *offset),
        };
        let mut left = self.length;
        let mut block = |offset, (kind, body): (u8, Vec<u8>)| {
            let bytes =
                unpack(Fields(&body)).filter(|bytes| kind == kind::BLOCK && bytes.len() as u64 <= left);
            let bytes = bytes.ok_or(Error::Damaged(offset))?;
            left -= bytes.len() as u64;
            take(&bytes);
            Ok::<_, Error>(())
        };
        match store.record(offset)? {
            (kind::LIST, body) => {
                let mut fields = Fields(&body);
                fields.number();
                while let Some(offset) = fields.number() {
                    block(offset, store.record(offset)?)?;
                }
            }
            record => block(offset, record)?,
        }
        if left == 0 { Ok(()) } else { Err(Error::Damaged(offset)) }
    }

    /// Fills `room`, which is exactly as long.
    pub fn read_into(&self, mut room: &mut [u8]) -> Result<()> {
        if room.len() as u64 != self.length {
            return Err(Error::Missing);
        }
        self.in_pieces(|piece| _ = room.split_off_mut(..piece.len()).map(|room| room.copy_from_slice(piece)))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let length = usize::try_from(self.length).ok();
        length
            .and_then(|length| bytes.try_reserve_exact(length).ok())
            .ok_or(Error::TooMuch("data in one piece"))?;
        self.in_pieces(|piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }
}
