//! Lists, arrays, sets and maps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock};

use super::{Hessian, JavaType, Reader, Result, Token, Value, Writer};

// Java's linked collections keep the order in which ours are written, and need no `Comparable`.
static LINKED_SET: LazyLock<Arc<str>> = LazyLock::new(|| "java.util.LinkedHashSet".into());
static LINKED_MAP: LazyLock<Arc<str>> = LazyLock::new(|| "java.util.LinkedHashMap".into());

fn write_list<'i, T: Hessian>(
    class: Option<&Arc<str>>,
    mut items: impl ExactSizeIterator<Item = &'i T>,
    writer: &mut Writer<'_>,
) -> Result<()> {
    writer.begin_list(class, items.len())?;
    items.try_for_each(|item| item.write(writer))
}

fn write_map<'i, K: Hessian, V: Hessian>(
    class: Option<&Arc<str>>,
    mut entries: impl Iterator<Item = (&'i K, &'i V)>,
    writer: &mut Writer<'_>,
) -> Result<()> {
    writer.map(class, |writer| {
        entries.try_for_each(|(key, value)| key.write(writer).and_then(|()| value.write(writer)))
    })
}

fn read_map<'a, K: Hessian, V: Hessian, M: FromIterator<(K, V)>>(
    token: Token<'a>,
    reader: &mut Reader<'a>,
) -> Result<M> {
    let Token::Map { .. } = token else { return Err(token.unexpected("a map")) };
    reader.collect(None, |reader| Ok((reader.read()?, reader.read()?))).map(M::from_iter)
}

impl<T: Hessian> Hessian for Vec<T> {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.List");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        write_list(None, self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        let Token::List { length, .. } = token else { return Err(token.unexpected("a list")) };
        reader.collect(length, Reader::read)
    }
}

/// A Java array.
impl<T: Hessian> Hessian for Box<[T]> {
    const JAVA_TYPE: JavaType = T::JAVA_TYPE.array();

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        // For a generic caller the items may be maps, which an array of their class would not hold.
        let untyped = writer.is_generic() && !T::JAVA_TYPE.is_simple();
        let array = if untyped { Value::JAVA_TYPE.array() } else { Self::JAVA_TYPE };
        write_list(Some(&array.list_class().into()), self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        Vec::read(token, reader).map(Into::into)
    }
}

impl<T: Hessian + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static> Hessian
    for HashSet<T, S>
{
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Set");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        write_list(Some(&LINKED_SET), self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        Vec::read(token, reader).map(Self::from_iter)
    }
}

impl<T: Hessian + Ord> Hessian for BTreeSet<T> {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Set");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        write_list(Some(&LINKED_SET), self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        Vec::read(token, reader).map(Self::from_iter)
    }
}

impl<K, V, S> Hessian for HashMap<K, V, S>
where
    K: Hessian + Eq + Hash,
    V: Hessian,
    S: BuildHasher + Default + Send + Sync + 'static,
{
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Map");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        write_map(None, self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        read_map(token, reader)
    }
}

impl<K: Hessian + Ord, V: Hessian> Hessian for BTreeMap<K, V> {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Map");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        write_map(Some(&LINKED_MAP), self.iter(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        read_map(token, reader)
    }
}
