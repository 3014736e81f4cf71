//! Java exceptions, whether caught from a provider or thrown at a consumer.

use std::fmt;

use super::{Class, Hessian, JavaType, Reader, Result, Token, Value, Writer};

/// A Java `Throwable`.
///
/// A Java consumer must have the class, and Dubbo 3.2 and later must also allow it: that holds for
/// the usual `java.lang` exceptions and for those in the interface's `throws` clauses.
#[derive(Debug, Clone, PartialEq)]
pub struct JavaException {
    /// The full class name.
    pub class: String,
    /// What `getMessage` returns.
    pub message: Option<String>,
    /// What `getCause` returns.
    pub cause: Option<Box<JavaException>>,
    /// Where it was thrown, innermost frame first.
    pub stack_trace: Box<[StackFrame]>,
    /// Its other fields: those of the subclass, and `suppressedExceptions` if there are any.
    pub fields: Vec<(String, Value)>,
}

/// A line of a Java stack trace.
#[derive(Debug, Clone, PartialEq, Eq, crate::Hessian)]
#[hessian(class = "java.lang.StackTraceElement")]
pub struct StackFrame {
    /// The class that was running.
    pub declaring_class: String,
    /// Its method.
    pub method_name: String,
    /// Its source file, if known.
    pub file_name: Option<String>,
    /// The line in that file, or a negative number.
    pub line_number: i32,
}

impl JavaException {
    /// An exception of the given class.
    pub fn new(class: impl Into<String>, message: impl fmt::Display) -> Self {
        let message = Some(message.to_string());
        Self {
            class: class.into(),
            message,
            cause: None,
            stack_trace: Box::default(),
            fields: Vec::new(),
        }
    }

    /// A `java.lang.RuntimeException`, which every consumer accepts.
    pub fn runtime(message: impl fmt::Display) -> Self {
        Self::new("java.lang.RuntimeException", message)
    }

    /// A `java.lang.IllegalArgumentException`.
    pub fn illegal_argument(message: impl fmt::Display) -> Self {
        Self::new("java.lang.IllegalArgumentException", message)
    }

    /// Sets the cause.
    #[must_use]
    pub fn with_cause(self, cause: Self) -> Self {
        Self { cause: Some(Box::new(cause)), ..self }
    }

    /// Sets a field that the exception's class declares.
    #[must_use]
    pub fn with_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    /// A field that the exception's class declares.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.iter().rfind(|(field, _)| field == name).map(|(_, value)| value)
    }

    /// This exception, then its cause, and so on.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |exception| exception.cause.as_deref())
    }
}

impl Hessian for JavaException {
    const JAVA_TYPE: JavaType = JavaType::named("java.lang.Throwable");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        let own_fields = self.fields.iter().map(|(name, _)| name.as_str());
        let fields = ["detailMessage", "cause", "stackTrace"].into_iter().chain(own_fields);
        writer.begin_object(&Class::new(&self.class, fields))?;
        self.message.write(writer)?;
        self.cause.write(writer)?;
        self.stack_trace.write(writer)?;
        self.fields.iter().try_for_each(|(_, value)| value.write(writer))
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        let Token::Object(class) = &token else { return Err(token.unexpected("an exception")) };
        let mut exception = Self { message: None, ..Self::new(class.name(), "") };
        reader.spend(class.name().len() + class.fields().iter().map(String::len).sum::<usize>())?;
        reader.fields(token, "an exception", |name, reader| {
            match name {
                "detailMessage" => exception.message = reader.read()?,
                // Java marks "no cause" by pointing the field at the exception itself.
                "cause" => exception.cause = reader.read_unless_enclosing()?,
                "stackTrace" => {
                    exception.stack_trace = reader.read::<Option<_>>()?.unwrap_or_default()
                }
                _ => match reader.read_unless_enclosing()?.unwrap_or_default() {
                    Value::List(_, none) if none.is_empty() && name == "suppressedExceptions" => {}
                    value => exception.fields.push((name.into(), value)),
                },
            }
            Ok(())
        })?;
        Ok(exception)
    }
}

/// Prints as Java's `toString` does. The alternate form, `{:#}`, adds the causes.
impl fmt::Display for JavaException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.class)?;
        if let Some(message) = &self.message {
            write!(f, ": {message}")?;
        }
        match &self.cause {
            Some(cause) if f.alternate() => write!(f, "\nCaused by: {cause:#}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for JavaException {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}
