//! Where the program's own data lies in the host's memory.

use super::call::Call;
use super::live::Live;
use crate::api::{Arguments, Extent, Kind, Layout, Param, Type, constants::*};
use crate::sys::memory::Copier;
use std::ops::Range;

/// Rows of equal width, in slices. Its data is those rows with nothing between them.
#[derive(Clone, Copy, PartialEq)]
pub struct Rows {
    address: u64,
    /// The bytes in a row, the rows in a slice, and the slices.
    counts: [u64; 3],
    /// From row to row, and from slice to slice.
    pitches: [u64; 2],
}

impl Rows {
    pub fn plain(address: u64, length: u64) -> Self {
        Self { address, counts: [length, 1, 1], pitches: [length; 2] }
    }

    pub fn of_bytes(bytes: Range<u64>) -> Self {
        Self::plain(bytes.start, bytes.end.saturating_sub(bytes.start))
    }

    /// A pitch of zero leaves no room between.
    pub fn new(address: u64, counts: [u64; 3], [row, slice]: [u64; 2]) -> Self {
        let row = if row == 0 { counts[0] } else { row };
        Self {
            address,
            counts,
            pitches: [row, if slice == 0 { row.saturating_mul(counts[1]) } else { slice }],
        }
    }

    /// A region of an image. The layers of a 1D array are its rows, and lie a slice apart.
    fn of_image(
        image: Live,
        address: u64,
        [width, height, depth]: [u64; 3],
        [row, slice]: [u64; 2],
    ) -> Option<Self> {
        let is_layered = image.number(CL_MEM_TYPE)? == CL_MEM_OBJECT_IMAGE1D_ARRAY.into() && slice != 0;
        let width = width.checked_mul(image.number(CL_IMAGE_ELEMENT_SIZE)?)?;
        Some(Self::new(address, [width, height, depth], [if is_layered { slice } else { row }, slice]))
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn length(&self) -> u64 {
        self.counts.into_iter().fold(1, u64::saturating_mul)
    }

    fn place(&self, [byte, row, slice]: [u64; 3]) -> u64 {
        let steps = [byte, row.saturating_mul(self.pitches[0]), slice.saturating_mul(self.pitches[1])];
        steps.into_iter().fold(self.address, u64::saturating_add)
    }

    /// The same shape, starting at this byte, row and slice.
    pub fn moved_to(self, origin: [u64; 3]) -> Self {
        Self { address: self.place(origin), ..self }
    }

    /// Its rows, which ascend if a driver has accepted them.
    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        let [width, rows, slices] = self.counts;
        (0..slices).flat_map(move |slice| {
            (0..rows).map(move |row| self.place([0, row, slice])..self.place([width, row, slice]))
        })
    }

    /// From its first byte to its last, with all that lies between the rows.
    pub fn span(&self) -> Range<u64> {
        let [width, rows, slices] = self.counts;
        self.address..self.place([width, rows.saturating_sub(1), slices.saturating_sub(1)])
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.span().start < other.span().end && other.span().start < self.span().end
    }

    /// Fills `room` with its data from `position` on. `None` if that cannot be read now.
    pub fn copy(&self, mut position: u64, mut room: &mut [u8]) -> Option<()> {
        let ([width, rows, _], mut copier) = (self.counts, Copier::default());
        while !room.is_empty() {
            let (byte, row) = (position.checked_rem(width)?, position / width);
            let piece = room.split_off_mut(..(width - byte).min(room.len() as u64) as usize)?;
            let address = self.place([byte, row.checked_rem(rows)?, row / rows]);
            copier.copy(address.try_into().ok()?, piece)?;
            position += piece.len() as u64;
        }
        Some(())
    }
}

impl Call<'_> {
    pub fn three(&self, param: Param) -> Option<[u64; 3]> {
        self.list(param)?.first_chunk().copied()
    }

    /// The data behind the pointer at this position. That of a new memory object is known once the object is made.
    pub fn rows(&self, at: usize) -> Option<Rows> {
        let (Kind::Data(extent) | Kind::OutData(extent)) = self.kind(at) else { return None };
        let (words, address) = (self.words(), self.words()[at]);
        match extent {
            Extent::Length(length) => Some(Rows::plain(address, words[usize::from(length)])),
            Extent::Rectangle => {
                let rows = Rows::new(address, self.three(Param::region)?, [words[at - 2], words[at - 1]]);
                Some(rows.moved_to(self.three(Param::host_origin)?))
            }
            Extent::Pixels => Rows::of_image(
                self.live(Param::image)?,
                address,
                self.three(Param::region)?,
                [words[at - 2], words[at - 1]],
            ),
            Extent::Colour => {
                let order = Layout::ImageFormat
                    .member(&self.live(Param::image)?.ask(CL_IMAGE_FORMAT).ok()?, "order")?;
                Some(Rows::plain(address, if order == CL_DEPTH.into() { 4 } else { 16 }))
            }
            Extent::Contents => self
                .get(Param::size)
                .map(|size| Rows::plain(address, size))
                .or_else(|| self.new_image(address)),
        }
    }

    fn new_image(&self, address: u64) -> Option<Rows> {
        let described = |member| Layout::ImageDesc.member(self.behind(Param::image_desc)?, member);
        let either = |member, param| described(member).or(self.get(param)).unwrap_or(0);
        let [width, height, depth] =
            [("width", Param::image_width), ("height", Param::image_height), ("depth", Param::image_depth)]
                .map(|(member, param)| either(member, param));
        let image = self.made()?;
        let region = match image.number(CL_MEM_TYPE)? as u32 {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, described("array_size")?, 1],
            CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, described("array_size")?],
            CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
            _ => [width, 1, 1],
        };
        let pitches =
            [either("row_pitch", Param::image_row_pitch), either("slice_pitch", Param::image_slice_pitch)];
        Rows::of_image(image, address, region, pitches)
    }

    /// What a successful map has mapped.
    pub fn mapped_rows(&self) -> Option<Rows> {
        let Some(size) = self.get(Param::size) else {
            let pitch =
                |param| self.behind(param).and_then(|pitch| Type::Size.values(pitch).next()).unwrap_or(0);
            let pitches = [Param::image_row_pitch, Param::image_slice_pitch].map(pitch);
            return Rows::of_image(
                self.live(Param::image)?,
                self.result(),
                self.three(Param::region)?,
                pitches,
            );
        };
        Some(Rows::plain(self.get(Param::svm_ptr).unwrap_or(self.result()), size))
    }
}
