//! Says whether two results agree, and where they do not.

use super::element::{Class, Element};
use clap::Args;
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Copy, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Tolerance {
    /// Floating-point values agree if they are this close [default: by their type and typical size]
    #[arg(long, value_name = "NUMBER", value_parser = not_negative)]
    absolute: Option<f64>,
    /// They also agree if they differ by this share of the larger one [default: 1e-4 for float]
    #[arg(long, value_name = "NUMBER", value_parser = not_negative)]
    relative: Option<f64>,
    /// Results count as being at least this large.
    #[arg(skip)]
    floor: f64,
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("it has to be a number, and not a negative one")
}

/// How far apart two values of one buffer may be.
#[derive(Clone, Copy)]
pub struct Bounds {
    element: Element,
    pub absolute: f64,
    pub relative: f64,
}

/// Some of the values in `data` that are not zero, evenly spread.
fn sample(element: Element, data: &[u8]) -> impl Iterator<Item = f64> {
    let values = data.chunks_exact(element.size).step_by((data.len() / element.size / 1024) | 1);
    values.map(move |bytes| element.number(Element::bits(bytes)).abs()).filter(|value| *value != 0.0)
}

/// Whether a value is one that a computation gives. Small integers, taken as floats, are far outside this range.
fn is_ordinary(value: f64) -> bool {
    value == 0.0 || (1e-20..1e20).contains(&value.abs())
}

/// The lower half of a computed double is noise, which half of the time is neither an ordinary float nor a small integer.
fn may_hold_doubles(data: &[u8]) -> bool {
    let halves = data
        .chunks_exact(8)
        .step_by((data.len() / 8 / 1024) | 1)
        .map(|bytes| Element::bits(&bytes[..4]) as u32);
    let halves: Vec<u32> = halves.filter(|half| *half != 0).collect();
    let is_noise =
        |half: &u32| !is_ordinary(f32::from_bits(*half).into()) && (*half as i32).unsigned_abs() >= 1 << 24;
    halves.len() < 32 || halves.iter().any(is_noise)
}

/// The median size of the values that are not zero.
pub fn typical_size(element: Element, data: &[u8]) -> Option<f64> {
    let mut sizes: Vec<f64> = sample(element, data).filter(|size| size.is_finite()).collect();
    let middle = sizes.len() / 2;
    (!sizes.is_empty()).then(|| *sizes.select_nth_unstable_by(middle, f64::total_cmp).1)
}

impl Tolerance {
    /// For results that come from values of this size. Where those cancel, nothing but their rounding errors is left.
    pub fn beside(self, size: f64) -> Self {
        Self { floor: size.min(1.0), ..self }
    }

    pub fn bounds(self, element: Element, expected: &[u8]) -> Bounds {
        let relative = match (element.class, element.size) {
            (Class::Float, 2) => 1e-2,
            (Class::Float, 4) => 1e-4,
            (Class::Float, _) => 1e-10,
            _ => 0.0,
        };
        let absolute = self.absolute.unwrap_or_else(|| match element.class {
            Class::Unorm | Class::Snorm => 1.5 * element.step(),
            // A sum that comes out near zero carries the rounding errors of its terms, which are as large as its neighbours.
            Class::Float => {
                // A buffer that is mostly a mark for "no value", such as `FLT_MAX`, has no such neighbours.
                let size = typical_size(element, expected).filter(|size| *size < 1e20);
                relative / 10.0 * size.unwrap_or(0.0).max(self.floor)
            }
            _ => 0.0,
        });
        Bounds { element, absolute, relative: self.relative.unwrap_or(relative) }
    }

    /// The bounds for floats and for doubles in memory of unknown type.
    pub fn guesses(self, expected: &[u8]) -> [Bounds; 2] {
        let [floats, doubles] = [4, 8].map(|size| self.bounds(Element::new(Class::Float, size), expected));
        // A double's tolerance would hide almost any change to an integer or a float in its lower half.
        let exact = Bounds { absolute: 0.0, relative: 0.0, ..doubles };
        [floats, if may_hold_doubles(expected) { doubles } else { exact }]
    }
}

impl Bounds {
    fn allow(self, expected: &[u8], actual: &[u8]) -> bool {
        let [a, b] = [expected, actual].map(|bytes| self.element.number(Element::bits(bytes)));
        let distance = (a - b).abs();
        a == b
            || (a.is_nan() && b.is_nan())
            || (distance.is_finite() && distance <= self.absolute.max(self.relative * a.abs().max(b.abs())))
    }

    /// Whether the values around the byte at `at` are ordinary ones, and close.
    fn allow_guess(self, expected: &[u8], actual: &[u8], at: usize) -> bool {
        let start = at - at % self.element.size;
        let [Some(a), Some(b)] = [expected, actual].map(|data| data.get(start..start + self.element.size))
        else {
            return false;
        };
        [a, b].iter().all(|bytes| is_ordinary(self.element.number(Element::bits(bytes)))) && self.allow(a, b)
    }
}

/// Bytes count as being of unknown type if they hold floats, as they do where a library passes all matrices as `uchar *`.
pub fn as_used(element: Element, data: &[u8]) -> Element {
    let holds = |size| {
        let sizes: Vec<f64> = sample(Element::new(Class::Float, size), data).collect();
        // Bytes that are all alike, as in a grey picture, can look like floats too.
        let is_varied = data.chunks_exact(4).any(|word| word[0].abs_diff(word[3]) > 64);
        is_varied
            && sizes.iter().filter(|size| (1e-10..1e10).contains(*size)).count() * 100 > sizes.len() * 98
    };
    if element.size == 1 && (holds(4) || holds(8)) { Element::UNKNOWN } else { element }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Value {
    /// Counted in single values, not in vectors or pixels.
    pub index: usize,
    pub expected: String,
    pub actual: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Difference {
    pub differing: usize,
    pub total: usize,
    pub first: Value,
    pub worst: Value,
}

impl Difference {
    /// Compares two results of one length, and tells `mark` the offset of each value that differs.
    pub fn between(
        expected: &[u8],
        actual: &[u8],
        element: Element,
        tolerance: Tolerance,
        mut mark: impl FnMut(usize),
    ) -> Option<Self> {
        const BLOCK: usize = 256;
        let (size, bounds) = (element.size, tolerance.bounds(element, expected));
        let guesses = (element.class == Class::Unknown).then(|| tolerance.guesses(expected));
        let pair = |at: usize| [expected, actual].map(|data| &data[at..data.len().min(at + size)]);
        let agrees = |at: usize| {
            let [a, b] = pair(at);
            a == b
                || (element.is_padded && at / size % 4 == 3)
                || match element.class {
                    Class::Signed | Class::Unsigned => false,
                    Class::Unknown => {
                        guesses.iter().flatten().any(|guess| guess.allow_guess(expected, actual, at))
                    }
                    _ => bounds.allow(a, b),
                }
        };
        let blocks =
            expected.chunks(BLOCK).zip(actual.chunks(BLOCK)).enumerate().filter(|(_, (a, b))| a != b);
        let offsets =
            blocks.flat_map(|(index, (block, _))| (index * BLOCK..).take(block.len()).step_by(size));
        let (mut differing, mut first, mut worst) = (0, None, (-1.0, 0));
        for at in offsets.filter(|at| !agrees(*at)) {
            let [a, b] = pair(at).map(|bytes| element.number(Element::bits(bytes)));
            let distance = if (a - b).is_nan() { f64::INFINITY } else { (a - b).abs() };
            if distance > worst.0 {
                worst = (distance, at);
            }
            differing += 1;
            first.get_or_insert(at);
            mark(at);
        }
        let value = |at: usize| {
            let [expected, actual] = pair(at).map(|bytes| element.text(Element::bits(bytes)));
            Value { index: at / size, expected, actual }
        };
        Some(Self {
            differing,
            total: expected.len().div_ceil(size),
            first: value(first?),
            worst: value(worst.1),
        })
    }

    /// The lines of a report. `sides` says where each of two values comes from, as in "on pocl:0".
    pub fn lines(&self, sides: [&str; 2], place: impl Fn(usize) -> String) -> [String; 3] {
        let line = |which: &str, value: &Value| {
            let Value { index, expected, actual } = value;
            format!("{which} {}: {expected} {}, {actual} {}", place(*index), sides[0], sides[1])
        };
        let verb = if self.differing == 1 { "differs" } else { "differ" };
        [
            format!("{} of {} values {verb}", self.differing, self.total),
            line("first", &self.first),
            line("worst", &self.worst),
        ]
    }
}

/// Makes `expected` agree with `actual` wherever neither has been written: where `actual` still has its fill, and
/// `expected` has its own, if that is known. Bytes are judged in groups, since a written value may contain a fill's byte.
/// It says whether there was any such byte.
pub fn excuse_unwritten(expected: &mut [u8], actual: &[u8], fills: (Option<u8>, u8), group: usize) -> bool {
    const PAGE: usize = 4096;
    let is_excused = |(a, b): (&u8, &u8)| a == b || (*b == fills.1 && fills.0.is_none_or(|fill| fill == *a));
    let [their_page, own_page] = [fills.0.unwrap_or(0), fills.1].map(|fill| [fill; PAGE]);
    let mut has_excused = false;
    for (expected, actual) in expected.chunks_mut(PAGE).zip(actual.chunks(PAGE)).filter(|(a, b)| a != b) {
        let is_blank = actual == own_page && (fills.0.is_none() || expected == their_page);
        let group = if is_blank { PAGE } else { group };
        for (expected, actual) in expected.chunks_mut(group).zip(actual.chunks(group)).filter(|(a, b)| a != b)
        {
            if is_blank || expected.iter().zip(actual).all(is_excused) {
                expected.copy_from_slice(actual);
                has_excused = true;
            }
        }
    }
    has_excused
}
