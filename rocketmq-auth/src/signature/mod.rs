//! Signatures, as the official clients compute them.
//!
//! Remoting signs the values of the header's fields, in the order of their names, and then the
//! body. gRPC signs the text of `x-mq-date-time` and nothing else.

#[cfg(feature = "server")]
pub(crate) mod proof;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use rocketmq_remoting::{FieldSink, Fields};
use smallvec::SmallVec;

use crate::{Secret, named};

pub(crate) const ACCESS_KEY: &str = "AccessKey";
pub(crate) const SIGNATURE: &str = "Signature";
pub(crate) const SECURITY_TOKEN: &str = "SecurityToken";

named! {
    /// How signatures are computed. The official clients know only the default.
    #[derive(Default)]
    Algorithm {
        /// HMAC with SHA-1, whose collisions do not weaken it.
        #[default]
        HmacSha1 = "HmacSHA1",
        /// HMAC with SHA-256.
        HmacSha256 = "HmacSHA256",
        /// HMAC with MD5.
        HmacMd5 = "HmacMD5",
    }
}

/// A secret, with the part of the work done that does not depend on the request.
#[derive(Clone)]
pub(crate) enum Key {
    Sha1(Hmac<sha1::Sha1>),
    Sha256(Hmac<sha2::Sha256>),
    Md5(Hmac<md5::Md5>),
}

type Tag = SmallVec<[u8; 32]>;

impl Key {
    pub fn new(algorithm: Algorithm, secret: &Secret) -> Self {
        fn keyed<M: KeyInit>(secret: &Secret) -> M {
            M::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length")
        }
        match algorithm {
            Algorithm::HmacSha1 => Self::Sha1(keyed(secret)),
            Algorithm::HmacSha256 => Self::Sha256(keyed(secret)),
            Algorithm::HmacMd5 => Self::Md5(keyed(secret)),
        }
    }

    pub fn tag(&self, parts: &[&[u8]]) -> Tag {
        fn run(mut mac: impl Mac, parts: &[&[u8]]) -> Tag {
            parts.iter().for_each(|part| mac.update(part));
            Tag::from_slice(&mac.finalize().into_bytes())
        }
        match self {
            Self::Sha1(mac) => run(mac.clone(), parts),
            Self::Sha256(mac) => run(mac.clone(), parts),
            Self::Md5(mac) => run(mac.clone(), parts),
        }
    }

    /// Adds the signature to the fields of a remoting request.
    pub fn sign(&self, fields: &mut Fields, body: &[u8]) {
        let tag = self.tag(&[&SortedFields::of(fields).values(&[]), body]);
        let mut text = [0; 44];
        let length = STANDARD.encode_slice(tag, &mut text).expect("no tag is over 32 bytes");
        fields.put(SIGNATURE, str::from_utf8(&text[..length]).expect("Base64 is ASCII"));
    }
}

/// The fields of a remoting request, in the order in which they are signed.
pub(crate) struct SortedFields<'a> {
    fields: SmallVec<[(&'a str, &'a str); 20]>,
    signature: Option<&'a str>,
}

impl<'a> SortedFields<'a> {
    pub fn of(fields: &'a Fields) -> Self {
        let mut this = Self { fields: SmallVec::new(), signature: None };
        for (name, value) in fields.iter() {
            match name {
                SIGNATURE => this.signature = Some(value),
                _ => this.fields.push((name, value)),
            }
        }
        // The first letters nearly always decide, and comparing them needs no call.
        let initial = |name: &str| name.bytes().next();
        this.fields.sort_by(|(a, _), (b, _)| initial(a).cmp(&initial(b)).then_with(|| a.cmp(b)));
        this
    }

    fn values(&self, left_out: &[&str]) -> SmallVec<[u8; 512]> {
        let mut text = SmallVec::new();
        for (index, (name, value)) in self.fields.iter().enumerate() {
            // Java's binary header has each field twice, and the last one counts.
            let is_repeated = self.fields.get(index + 1).is_some_and(|(next, _)| next == name);
            if !is_repeated && !left_out.contains(name) {
                text.extend_from_slice(value.as_bytes());
            }
        }
        text
    }
}
