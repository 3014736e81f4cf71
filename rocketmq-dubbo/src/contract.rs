//! What a consumer and a provider agree on, whichever protocol is between them.

use std::borrow::Cow;
use std::fmt;

use crate::hessian::{self, Hessian, JavaType, Reader, Token, Value, Writer};

/// How calls travel between a consumer and a provider. It displays as its scheme.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// `dubbo://`: Dubbo's own frames.
    Dubbo,
    /// `tri://`: unary gRPC over HTTP/2, with Hessian inside.
    #[cfg(feature = "triple")]
    Triple,
}

impl Protocol {
    /// Those that this build speaks, the fastest first.
    pub const ALL: &[Self] = &[
        Self::Dubbo,
        #[cfg(feature = "triple")]
        Self::Triple,
    ];

    /// Its name in URLs.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Dubbo => "dubbo",
            #[cfg(feature = "triple")]
            Self::Triple => "tri",
        }
    }

    /// The protocol with this name, or why this build has none.
    pub fn from_scheme(scheme: &str) -> Result<Self, &'static str> {
        match Self::ALL.iter().find(|known| known.scheme().eq_ignore_ascii_case(scheme)) {
            Some(&protocol) => Ok(protocol),
            None if scheme == "tri" => Err("Triple needs the Cargo feature `triple`"),
            None => Err("the protocol must be dubbo or tri"),
        }
    }

    /// The port that Java gives it.
    pub fn default_port(self) -> u16 {
        if self == Self::Dubbo { 20880 } else { 50051 }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.scheme())
    }
}

/// Names one export of an interface. It displays as Java's `group/interface:version`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ServiceKey {
    interface: String,
    group: Option<String>,
    version: Option<String>,
}

impl ServiceKey {
    /// An interface with no group and no version.
    pub fn new(interface: impl Into<String>) -> Self {
        Self { interface: interface.into(), group: None, version: None }
    }

    /// Sets the group. An empty one is none.
    #[must_use]
    pub fn with_group(self, group: &str) -> Self {
        Self { group: real_group(group).map(Into::into), ..self }
    }

    /// Sets the version. An empty one, or `0.0.0`, is none.
    #[must_use]
    pub fn with_version(self, version: &str) -> Self {
        Self { version: real_version(version).map(Into::into), ..self }
    }

    /// The Java interface.
    pub fn interface(&self) -> &str {
        &self.interface
    }

    /// The group.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// The version.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether it stands for several exports, with `*` or a list of groups.
    pub(crate) fn is_pattern(&self) -> bool {
        self.group().is_some_and(|group| group.contains(['*', ','])) || self.version() == Some("*")
    }

    /// Whether a request with this group and version, as they were sent, is for this export.
    pub(crate) fn answers(&self, group: &str, version: &str) -> bool {
        self.group() == real_group(group)
            && self.version() == real_version(version).filter(|&version| version != "*")
    }
}

fn real_group(group: &str) -> Option<&str> {
    Some(group).filter(|group| !group.is_empty())
}

fn real_version(version: &str) -> Option<&str> {
    Some(version).filter(|version| !matches!(*version, "" | "0.0.0"))
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.group().map_or(Ok(()), |group| write!(f, "{group}/"))?;
        f.write_str(&self.interface)?;
        self.version().map_or(Ok(()), |version| write!(f, ":{version}"))
    }
}

/// A Java method. It displays as `name(long, byte[])`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Method {
    name: String,
    parameter_types: Vec<String>,
    descriptor: String,
    idempotent: bool,
    one_way: bool,
}

impl Method {
    /// A method with no parameters yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            parameter_types: Vec::new(),
            descriptor: String::new(),
            idempotent: false,
            one_way: false,
        }
    }

    /// `$echo`, with which every service returns its one argument.
    pub fn echo() -> Self {
        Self::new("$echo").parameter(Value::JAVA_TYPE).idempotent(true)
    }

    /// `$invoke`, which takes a method's name, its parameter types and its arguments.
    pub fn generic() -> Self {
        let (string, object) = (String::JAVA_TYPE, Value::JAVA_TYPE);
        Self::new("$invoke").parameter(string).parameter(string.array()).parameter(object.array())
    }

    /// Adds a parameter, by its declared type without generics: `long`, `byte[]`, `java.util.List`.
    #[must_use]
    pub fn parameter(mut self, java_type: impl fmt::Display) -> Self {
        let name = java_type.to_string();
        self.descriptor += &hessian::descriptor(&[&name]);
        self.parameter_types.push(name);
        self
    }

    /// Declares whether running the method twice does no harm, so that a call may be repeated.
    #[must_use]
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent, ..self }
    }

    /// Declares whether a call is done once it is written, with no reply.
    #[must_use]
    pub fn one_way(self, one_way: bool) -> Self {
        Self { one_way, ..self }
    }

    /// The Java name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameter types, as in Java source.
    pub fn parameter_types(&self) -> &[String] {
        &self.parameter_types
    }

    /// The parameter types as the dubbo protocol sends them: `J[B`.
    pub fn descriptor(&self) -> &str {
        &self.descriptor
    }

    /// Whether a call may be repeated.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent
    }

    /// Whether a call gets no reply.
    pub fn is_one_way(&self) -> bool {
        self.one_way
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.parameter_types.join(", "))
    }
}

/// Named values that travel beside a call or its reply, such as a trace id.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attachments(Vec<(Cow<'static, str>, Value)>);

impl Attachments {
    /// Sets an attachment.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        let key = key.into();
        self.0.retain(|(other, _)| *other != key);
        self.0.push((key.into(), value.into()));
    }

    /// Adds a received attachment. It hides any earlier one with its key.
    pub(crate) fn push(&mut self, key: &str, value: Value) {
        const USUAL: [&str; 7] =
            ["path", "interface", "version", "timeout", "remote.application", "group", "dubbo"];
        let usual = USUAL.into_iter().find(|&usual| usual == key);
        self.0.push((usual.map_or_else(|| key.to_owned().into(), Cow::Borrowed), value));
    }

    /// An attachment of any type.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().rfind(|(other, _)| other == key).map(|(_, value)| value)
    }

    /// An attachment that is a string, as nearly all are.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Every attachment.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// Writes a map of the protocol's own entries, then these.
    pub(crate) fn write_after(
        &self,
        own: &[(&str, &str)],
        writer: &mut Writer<'_>,
    ) -> hessian::Result<()> {
        writer.map(None, |writer| {
            for (key, value) in own {
                writer.string(key);
                writer.string(value);
            }
            self.iter().try_for_each(|(key, value)| {
                writer.string(key);
                value.write(writer)
            })
        })
    }
}

impl Hessian for Attachments {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Map");

    fn write(&self, writer: &mut Writer<'_>) -> hessian::Result<()> {
        self.write_after(&[], writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> hessian::Result<Self> {
        let mut attachments = Self(Vec::with_capacity(8));
        reader.fields(token, "the attachments", |key, reader| {
            let value = match reader.short_ascii() {
                Some(text) => text.into(),
                None => reader.read()?,
            };
            attachments.push(key, value);
            Ok(())
        })?;
        Ok(attachments)
    }
}

/// A provider's verdict on a request. An exception from the method itself still has status `OK`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status(pub u8);

impl Status {
    /// The method ran.
    pub const OK: Self = Self(20);
    /// The request could not be decoded. Java also says this of an unknown service or method.
    pub const BAD_REQUEST: Self = Self(40);
    /// The result could not be encoded, or is too large.
    pub const BAD_RESPONSE: Self = Self(50);
    /// There is no such service or method.
    pub const SERVICE_NOT_FOUND: Self = Self(60);
    /// The call failed outside the method: a wrong group or token, or a filter's exception.
    pub const SERVICE_ERROR: Self = Self(70);
    /// The provider could not dispatch the call.
    pub const SERVER_ERROR: Self = Self(80);
    /// The provider is at its limit, and did not run the call.
    pub const OVERLOADED: Self = Self(100);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}", self.0)
    }
}
