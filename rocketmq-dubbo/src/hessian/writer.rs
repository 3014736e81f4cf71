//! Writes values in the shortest form, as hessian-lite does.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Class, Encode, Error, Result, text};

/// Appends one Hessian stream to a buffer.
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// Classes of Rust types, by the addresses of their name and field list, with their indices.
    static_classes: SmallVec<[(&'static str, &'static [&'static str], usize); 4]>,
    class_count: usize,
    /// Few streams need these, so they are made on first use.
    tables: Option<Box<Tables>>,
    container_count: usize,
    generic: bool,
}

#[derive(Default)]
struct Tables {
    classes: Table<Class>,
    types: Table<str>,
}

/// Entries already sent. Looked up by address first, so that a long name is hashed only once.
struct Table<T: ?Sized> {
    by_address: HashMap<usize, (Arc<T>, usize)>,
    by_content: HashMap<Arc<T>, usize>,
}

impl<T: ?Sized> Default for Table<T> {
    fn default() -> Self {
        Self { by_address: HashMap::default(), by_content: HashMap::default() }
    }
}

impl<T: ?Sized + Hash + Eq> Table<T> {
    /// The index of `entry`, which becomes `next` if it is new.
    fn index(&mut self, entry: &Arc<T>, next: usize) -> usize {
        let by_content = || (entry.clone(), *self.by_content.entry(entry.clone()).or_insert(next));
        self.by_address.entry(Arc::as_ptr(entry).addr()).or_insert_with(by_content).1
    }
}

impl<'a> Writer<'a> {
    /// Starts a stream at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self {
            out,
            static_classes: SmallVec::new(),
            class_count: 0,
            tables: None,
            container_count: 0,
            generic: false,
        }
    }

    /// Writes `null`.
    pub fn null(&mut self) {
        self.out.push(b'N');
    }

    /// Writes a `boolean`.
    pub fn bool(&mut self, value: bool) {
        self.out.push(if value { b'T' } else { b'F' });
    }

    /// Writes an `int`.
    pub fn int(&mut self, value: i32) {
        match value {
            -0x10..=0x2F => self.compact::<1>(value, 0x90),
            -0x800..=0x7FF => self.compact::<2>(value, 0xC8),
            -0x40000..=0x3FFFF => self.compact::<3>(value, 0xD4),
            _ => self.tagged(b'I', &value.to_be_bytes()),
        }
    }

    /// Writes a `long`.
    pub fn long(&mut self, value: i64) {
        match i32::try_from(value) {
            Ok(value @ -0x8..=0xF) => self.compact::<1>(value, 0xE0),
            Ok(value @ -0x800..=0x7FF) => self.compact::<2>(value, 0xF8),
            Ok(value @ -0x40000..=0x3FFFF) => self.compact::<3>(value, 0x3C),
            Ok(value) => self.tagged(0x59, &value.to_be_bytes()),
            Err(_) => self.tagged(b'L', &value.to_be_bytes()),
        }
    }

    /// Writes a `double`. Unlike Java, it keeps the sign of a negative zero.
    pub fn double(&mut self, value: f64) {
        let is = |candidate: f64| candidate.to_bits() == value.to_bits();
        let thousandths = (value * 1000.0) as i32;
        match value as i16 {
            0 if is(0.0) => self.out.push(0x5B),
            1 if is(1.0) => self.out.push(0x5C),
            whole @ -0x80..=0x7F if is(whole.into()) => self.tagged(0x5D, &[whole as u8]),
            whole if is(whole.into()) => self.tagged(0x5E, &whole.to_be_bytes()),
            _ if is(0.001 * f64::from(thousandths)) => {
                self.tagged(0x5F, &thousandths.to_be_bytes())
            }
            _ => self.tagged(b'D', &value.to_be_bytes()),
        }
    }

    /// Writes a `java.util.Date`, given in milliseconds since 1970.
    pub fn date(&mut self, millis: i64) {
        match i32::try_from(millis / 60_000) {
            Ok(minutes) if millis % 60_000 == 0 => self.tagged(0x4B, &minutes.to_be_bytes()),
            _ => self.tagged(0x4A, &millis.to_be_bytes()),
        }
    }

    /// Writes a string.
    #[inline]
    pub fn string(&mut self, value: &str) {
        if value.len() < 32 && value.is_ascii() {
            return self.tagged(value.len() as u8, value.as_bytes());
        }
        text::encode(value, self.out);
    }

    pub(super) fn utf16(&mut self, units: &[u16]) {
        text::encode_units(units, self.out);
    }

    /// Writes a `byte[]`.
    pub fn binary(&mut self, mut bytes: &[u8]) {
        // The slack is for what follows, which would otherwise move the whole buffer.
        self.out.reserve(bytes.len() + bytes.len() / 0x4000 + 256);
        while let Some((chunk, rest @ [_, ..])) = bytes.split_at_checked(u16::MAX.into()) {
            self.tagged(b'A', &u16::MAX.to_be_bytes());
            self.out.extend_from_slice(chunk);
            bytes = rest;
        }
        match bytes.len() as u16 {
            length @ 0..=15 => self.compact::<1>(length.into(), 0x20),
            length @ 16..=1023 => self.compact::<2>(length.into(), 0x34),
            length => self.tagged(b'B', &length.to_be_bytes()),
        }
        self.out.extend_from_slice(bytes);
    }

    /// Begins a list. Exactly `length` values must follow.
    pub fn begin_list(&mut self, class: Option<&Arc<str>>, length: usize) -> Result<()> {
        self.container_count += 1;
        let (short, long) = if class.is_some() { (0x70, 0x56) } else { (0x78, 0x58) };
        self.out.push(if length < 8 { short + length as u8 } else { long });
        class.map_or(Ok(()), |class| self.type_name(class))?;
        if length < 8 { Ok(()) } else { self.count(length) }
    }

    /// Writes a map whose keys and values `write_entries` supplies in turn.
    pub fn map(
        &mut self,
        class: Option<&Arc<str>>,
        write_entries: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.container_count += 1;
        self.out.push(if class.is_some() { b'M' } else { b'H' });
        class.map_or(Ok(()), |class| self.type_name(class))?;
        write_entries(self)?;
        self.out.push(b'Z');
        Ok(())
    }

    /// Writes an instance of a JDK class, which even a generic call receives as an object.
    pub(super) fn object(
        &mut self,
        class: &'static str,
        fields: &'static [&'static str],
        values: &[&dyn Encode],
    ) -> Result<()> {
        let same = |(name, names, _): &&(&str, &[&str], usize)| {
            std::ptr::eq(*name, class) && std::ptr::eq(*names, fields)
        };
        let index = self.static_classes.iter().find(same).map_or(self.class_count, |entry| entry.2);
        if index == self.class_count {
            self.static_classes.push((class, fields, index));
            self.define(class, fields)?;
        }
        self.instance(index)?;
        let generic = std::mem::take(&mut self.generic);
        let written = values
            .iter()
            .zip(fields)
            .try_for_each(|(value, name)| value.encode(self).map_err(|error| error.within(name)));
        self.generic = generic;
        written
    }

    /// Writes an instance of an application's class, with one value for each field.
    pub fn pojo<const N: usize>(
        &mut self,
        class: &'static str,
        fields: &'static [&'static str; N],
        values: [&dyn Encode; N],
    ) -> Result<()> {
        if !self.generic {
            return self.object(class, fields, &values);
        }
        self.map(None, |writer| {
            writer.string("class");
            writer.string(class);
            fields.iter().zip(values).try_for_each(|(name, value)| {
                writer.string(name);
                value.encode(writer)
            })
        })
    }

    /// Writes the constant `name` of the enum `class`.
    pub fn constant(&mut self, class: &'static str, name: &str) -> Result<()> {
        if self.generic {
            Text(name).encode(self)
        } else {
            self.object(class, &["name"], &[&Text(name)])
        }
    }

    /// Writes `value` as a generic caller expects it: objects as maps, enums and local times as text.
    pub(crate) fn generalize(&mut self, value: &dyn Encode) -> Result<()> {
        self.generic = true;
        let written = value.encode(self);
        self.generic = false;
        written
    }

    /// The buffer, for a caller that patches what it wrote.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        self.out
    }

    pub(super) fn is_generic(&self) -> bool {
        self.generic
    }

    pub(super) fn begin_object(&mut self, class: &Arc<Class>) -> Result<()> {
        let index = self.tables.get_or_insert_default().classes.index(class, self.class_count);
        if index == self.class_count {
            self.define(class.name(), class.fields())?;
        }
        self.instance(index)
    }

    /// How many containers have begun, which is the number that the next one gets.
    pub(super) fn container_count(&self) -> usize {
        self.container_count
    }

    pub(super) fn reference(&mut self, number: usize) -> Result<()> {
        if number >= self.container_count {
            return Err(Error::mismatch("a reference to a container that has not begun"));
        }
        self.out.push(b'Q');
        self.count(number)
    }

    fn define(&mut self, class: &str, fields: &[impl AsRef<str>]) -> Result<()> {
        self.class_count += 1;
        self.out.push(b'C');
        self.string(class);
        self.count(fields.len())?;
        fields.iter().for_each(|field| self.string(field.as_ref()));
        Ok(())
    }

    fn instance(&mut self, class_index: usize) -> Result<()> {
        self.container_count += 1;
        self.out.push(if class_index < 16 { 0x60 + class_index as u8 } else { b'O' });
        if class_index < 16 { Ok(()) } else { self.count(class_index) }
    }

    fn type_name(&mut self, name: &Arc<str>) -> Result<()> {
        let types = &mut self.tables.get_or_insert_default().types;
        let next = types.by_content.len();
        match types.index(name, next) {
            known if known < next => self.count(known),
            _ => Text(name).encode(self),
        }
    }

    fn count(&mut self, count: usize) -> Result<()> {
        let count =
            count.try_into().map_err(|_| Error::mismatch("more items than Java can count"))?;
        self.int(count);
        Ok(())
    }

    /// The low `N` bytes of `value`, with the first added to the tag `zero`.
    #[inline]
    fn compact<const N: usize>(&mut self, value: i32, zero: u8) {
        let mut bytes = value.to_be_bytes();
        bytes[4 - N] = bytes[4 - N].wrapping_add(zero);
        self.out.extend_from_slice(&bytes[4 - N..]);
    }

    #[inline]
    fn tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        self.out.extend_from_slice(bytes);
    }
}

/// A borrowed string that can be written.
pub(super) struct Text<'a>(pub &'a str);

impl Encode for Text<'_> {
    fn encode(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.string(self.0);
        Ok(())
    }
}
