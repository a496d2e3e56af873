//! A call's arguments as safe values: what a view or an observer reads, from a live call or a recorded one.

use super::constants::{CL_DEVICE_PARTITION_BY_NAMES_EXT, CL_SUCCESS};
use super::{Function, Kind, Layout, Object, Param, Shape, Type, shape_of};

pub trait Arguments {
    fn function(&self) -> Function;

    /// The arguments as the program gave them.
    fn words(&self) -> &[u64];

    /// What lies behind the pointer at this position: as many bytes as its row says, or the first `limit` of them.
    /// A string comes without its NUL. It is `None` for NULL, for memory that cannot be read, and for an output that
    /// the call has not written.
    fn bytes(&self, at: usize, limit: usize) -> Option<&[u8]>;

    /// The same for one item of a list of sources, binaries or strings.
    fn item(&self, at: usize, index: usize, limit: usize) -> Option<&[u8]>;

    /// The string at an address that a query has answered with.
    fn string_at(&self, address: u64, limit: usize) -> Option<&[u8]>;

    /// What the function returned. It is zero until then.
    fn result(&self) -> u64;

    fn status(&self) -> i32;

    /// Whether it failed, also where there is no status to say so.
    #[inline]
    fn has_failed(&self) -> bool {
        self.status() != CL_SUCCESS
            || (self.result() == 0
                && matches!(self.function(), Function::clSVMAlloc | Function::clSVMAllocARM))
    }

    #[inline]
    fn kind(&self, at: usize) -> Kind {
        self.function().row().params[at].kind
    }

    /// The argument with this name, without the bits that its type leaves undefined.
    fn get(&self, param: Param) -> Option<u64> {
        let at = self.function().position(param)?;
        Some(if let Kind::Value(value) = self.kind(at) {
            value.narrow(self.words()[at])
        } else {
            self.words()[at]
        })
    }

    /// All that lies behind the pointer with this name.
    fn behind(&self, param: Param) -> Option<&[u8]> {
        self.bytes(self.function().position(param)?, usize::MAX)
    }

    /// The numbers or handles behind the pointer with this name.
    fn list(&self, param: Param) -> Option<Vec<u64>> {
        let at = self.function().position(param)?;
        Some(self.kind(at).element()?.values(self.bytes(at, usize::MAX)?).collect())
    }

    /// Visits each handle in the input at this position, with the type that it should have, until `visit` gives
    /// something. A kernel's argument has no type: it may be any object, or a number.
    #[inline]
    fn find_handle<T>(
        &self,
        at: usize,
        mut visit: impl FnMut(Option<Object>, usize) -> Option<T>,
    ) -> Option<T> {
        let word = Some(self.words()[at]).filter(|word| *word != 0)?;
        let mut each = |object, element: Type, bytes: &[u8]| {
            element
                .values(bytes)
                .filter(|handle| *handle != 0)
                .find_map(|handle| visit(object, handle as usize))
        };
        match self.kind(at) {
            Kind::Value(Type::Handle(object)) => visit(Some(object), word as usize),
            Kind::List(Type::Handle(object), _) => {
                each(Some(object), Type::Pointer, self.bytes(at, usize::MAX)?)
            }
            Kind::Bytes if self.words()[at - 1] == Type::Pointer.size() as u64 => {
                each(None, Type::Pointer, self.bytes(at, usize::MAX)?)
            }
            Kind::Ref(Type::Struct(Layout::ImageDesc)) => {
                let (.., offset) = Layout::ImageDesc.members().last()?;
                each(Some(Object::Mem), Type::Pointer, self.bytes(at, usize::MAX)?.get(offset..)?)
            }
            Kind::Properties(word) => properties(word, self.bytes(at, usize::MAX)?).find_map(|property| {
                let (Shape::One(element) | Shape::Many(element)) = property.shape else { return None };
                (element == Type::Handle(Object::Device))
                    .then(|| each(Some(Object::Device), word, property.values))?
            }),
            _ => None,
        }
    }
}

/// One entry of a property list.
pub struct Property<'a> {
    pub key: u64,
    /// Its value, or the values of a list within the list, each as wide as the list's words.
    pub values: &'a [u8],
    pub shape: Shape,
    /// How many bytes of the list it takes.
    pub size: usize,
}

/// The entries of the property list that starts `bytes`, as far as they lie within them.
pub fn properties(word: Type, mut bytes: &[u8]) -> impl Iterator<Item = Property<'_>> {
    std::iter::from_fn(move || {
        let key = word.values(bytes).next().filter(|key| *key != 0)?;
        let (shape, rest) = (shape_of(key), &bytes[word.size()..]);
        let end = if key == CL_DEVICE_PARTITION_BY_NAMES_EXT.into() { word.narrow(u64::MAX) } else { 0 };
        let is_list = matches!(shape, Shape::Many(_));
        let count = if is_list { word.values(rest).take_while(|value| *value != end).count() } else { 1 };
        let size = bytes.len().min((1 + count + usize::from(is_list)) * word.size());
        bytes = &bytes[size..];
        Some(Property { key, values: &rest[..rest.len().min(count * word.size())], shape, size })
    })
}
