//! Shows where in an image the differences lie.

use anyhow::Result;

/// The slices of an image lie below each other.
pub struct Picture {
    width: usize,
    differs: Vec<bool>,
}

impl Picture {
    pub fn new([width, height, depth]: [u64; 3]) -> Self {
        Self { width: width as usize, differs: vec![false; (width * height * depth) as usize] }
    }

    pub fn mark(&mut self, pixel: usize) {
        self.differs[pixel] = true;
    }

    /// For a terminal: `#` where all pixels differ, `+` where some do, and `.` where none does.
    pub fn lines(&self) -> Vec<String> {
        let height = self.differs.len() / self.width;
        let across = self.width.div_ceil(64).max(height.div_ceil(32));
        let cell = |rows: &[bool], x: usize| {
            let pixels = || rows.chunks(self.width).flat_map(|row| &row[x..self.width.min(x + across)]);
            match (pixels().any(|differs| *differs), pixels().all(|differs| *differs)) {
                (false, _) => '.',
                (true, false) => '+',
                (true, true) => '#',
            }
        };
        // A character is about twice as high as it is wide.
        let bands = self.differs.chunks(2 * across * self.width);
        bands.map(|rows| (0..self.width).step_by(across).map(|x| cell(rows, x)).collect()).collect()
    }

    /// At full size, with the pixels that differ in white.
    pub fn png(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let (width, height) = (self.width.try_into()?, (self.differs.len() / self.width).try_into()?);
        let pixels: Vec<u8> = self.differs.iter().map(|differs| if *differs { 255 } else { 0 }).collect();
        let mut writer = png::Encoder::new(&mut file, width, height).write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(file)
    }
}
