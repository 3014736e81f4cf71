//! The messages and stubs of `apache.rocketmq.v2`, generated from the files in `proto/`.

#![allow(missing_docs, unused_qualifications, clippy::large_enum_variant)]

tonic::include_proto!("apache.rocketmq.v2");

impl Resource {
    /// A topic or group outside any namespace.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Status {
    /// Success.
    pub fn ok() -> Self {
        Self { code: Code::Ok.into(), message: "OK".into() }
    }
}
