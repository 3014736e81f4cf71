//! Java's type names, and the descriptors by which Dubbo tells overloads apart.

use std::fmt;

use super::{Error, Result};

/// Each primitive's name, descriptor letter and box.
const PRIMITIVES: [(&str, char, &str); 9] = [
    ("boolean", 'Z', "java.lang.Boolean"),
    ("byte", 'B', "java.lang.Byte"),
    ("char", 'C', "java.lang.Character"),
    ("short", 'S', "java.lang.Short"),
    ("int", 'I', "java.lang.Integer"),
    ("long", 'J', "java.lang.Long"),
    ("float", 'F', "java.lang.Float"),
    ("double", 'D', "java.lang.Double"),
    ("void", 'V', "java.lang.Void"),
];

/// A Java type without its generics. It displays as in source: `long`, `com.acme.Order[]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JavaType {
    element: &'static str,
    dimensions: usize,
    boxed: bool,
}

impl JavaType {
    /// A primitive, or a class by its full name.
    pub const fn named(name: &'static str) -> Self {
        Self { element: name, dimensions: 0, boxed: false }
    }

    /// An array of this type.
    pub const fn array(self) -> Self {
        Self { dimensions: self.dimensions + 1, ..self }
    }

    /// The box of a primitive. Any other type stays as it is.
    pub const fn boxed(self) -> Self {
        Self { boxed: self.boxed || self.dimensions == 0, ..self }
    }

    fn element(self) -> &'static str {
        let primitive = PRIMITIVES.iter().find(|(name, ..)| self.boxed && *name == self.element);
        primitive.map_or(self.element, |(.., class)| class)
    }

    /// Whether its elements are primitives, their boxes or strings.
    pub(super) fn is_simple(self) -> bool {
        self.element == "java.lang.String"
            || PRIMITIVES.iter().any(|(name, ..)| *name == self.element)
    }

    /// The name that marks a Hessian list as this array type.
    pub(super) fn list_class(self) -> String {
        let element = match self.element() {
            "java.lang.String" => "string",
            "java.lang.Object" => "object",
            "java.util.Date" => "date",
            other => other,
        };
        "[".repeat(self.dimensions) + element
    }
}

impl fmt::Display for JavaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.element(), "[]".repeat(self.dimensions))
    }
}

/// The descriptor of a parameter list. Names are as in source, or as `Class.getName` gives them.
pub(crate) fn descriptor(type_names: &[impl AsRef<str>]) -> String {
    let mut descriptor = String::new();
    let slashed = |letter| if letter == '.' { '/' } else { letter };
    for name in type_names {
        let mut name = name.as_ref();
        while let Some(element) = name.strip_suffix("[]") {
            descriptor.push('[');
            name = element;
        }
        match PRIMITIVES.iter().find(|(primitive, ..)| *primitive == name) {
            Some((_, letter, _)) => descriptor.push(*letter),
            None if name.starts_with('[') => descriptor.extend(name.chars().map(slashed)),
            None => descriptor += &format!("L{};", name.replace('.', "/")),
        }
    }
    descriptor
}

/// How many parameters a descriptor lists.
pub(crate) fn parameter_count(descriptor: &str) -> Result<usize> {
    let malformed =
        || Error::malformed(format!("`{}` is not a descriptor", super::excerpt(descriptor)));
    let mut letters = descriptor.bytes();
    let mut count = 0;
    while let Some(letter) = letters.next() {
        match letter {
            b'[' if letters.len() > 0 => continue,
            b'L' => _ = letters.find(|&letter| letter == b';').ok_or_else(malformed)?,
            b'Z' | b'B' | b'C' | b'S' | b'I' | b'J' | b'F' | b'D' => {}
            _ => return Err(malformed()),
        }
        count += 1;
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_lists_the_parameters_and_can_be_counted() {
        let descriptor = descriptor(&["long", "byte[]", "com.acme.Order[][]", "[Ljava.lang.Long;"]);

        assert_eq!(descriptor, "J[B[[Lcom/acme/Order;[Ljava/lang/Long;");
        assert_eq!(parameter_count(&descriptor), Ok(4));
        assert!(["Lcom/acme", "J[", "Q"].iter().all(|bad| parameter_count(bad).is_err()));
    }

    #[test]
    fn only_a_primitive_is_boxed() {
        let long = JavaType::named("long");

        assert_eq!(long.boxed().to_string(), "java.lang.Long");
        assert_eq!(long.array().boxed().to_string(), "long[]");
        assert_eq!(long.boxed().array().to_string(), "java.lang.Long[]");
    }
}
