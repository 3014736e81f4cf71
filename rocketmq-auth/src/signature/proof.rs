//! Checking the signature of a request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rocketmq_remoting::Frame;
use subtle::ConstantTimeEq;

use super::{ACCESS_KEY, Key, SECURITY_TOKEN, SortedFields};

/// Clients up to this version (4.9.3) add this field after they have signed.
const LATE_FIELD: (i32, &str) = (399, "_UNIQUE_KEY_QUERY");

/// The user that a request names, and the evidence for it.
pub(crate) struct Proof<'a> {
    pub user: &'a str,
    evidence: Evidence<'a>,
}

#[expect(clippy::large_enum_variant, reason = "it lives on the stack, for one request")]
enum Evidence<'a> {
    Remoting(SortedFields<'a>, &'a Frame),
    Grpc { signature: &'a str, date_time: &'a str },
}

impl<'a> Proof<'a> {
    pub fn remoting(request: &'a Frame) -> Option<Self> {
        let sorted = SortedFields::of(&request.fields);
        let &(_, user) = sorted
            .fields
            .iter()
            .take_while(|(name, _)| *name <= ACCESS_KEY)
            .last()
            .filter(|(name, _)| *name == ACCESS_KEY)?;
        Some(Self { user, evidence: Evidence::Remoting(sorted, request) })
    }

    /// Reads `MQv2-HMAC-SHA1 Credential=user/…, SignedHeaders=…, Signature=hex`.
    pub fn grpc(authorization: &'a str, date_time: &'a str) -> Option<Self> {
        let (_, parameters) = authorization.split_once(' ')?;
        let parameter =
            |name| parameters.split(',').find_map(|each| each.trim().strip_prefix(name));
        let (user, signature) =
            (parameter("Credential=")?.split('/').next()?, parameter("Signature=")?);
        Some(Self { user, evidence: Evidence::Grpc { signature, date_time } })
    }

    /// Whether `key` made the signature. The time taken says nothing of the right one.
    pub fn is_by(&self, key: &Key) -> bool {
        let mut claimed = [0; 33];
        match &self.evidence {
            Evidence::Grpc { signature, date_time } => {
                let expected = key.tag(&[date_time.as_bytes()]);
                let claimed = &mut claimed[..expected.len()];
                hex::decode_to_slice(signature, claimed).is_ok() && expected.ct_eq(claimed).into()
            }
            Evidence::Remoting(sorted, request) => {
                let signature = sorted.signature.unwrap_or_default();
                let Ok(length) = STANDARD.decode_slice(signature, &mut claimed) else {
                    return false;
                };
                let matches = |left_out: &[&str]| -> bool {
                    key.tag(&[&sorted.values(left_out), &request.body])
                        .ct_eq(&claimed[..length])
                        .into()
                };
                let matches_without = |name| request.fields.get(name).is_some() && matches(&[name]);
                matches(&[])
                    // Go sends its token without signing it.
                    || matches_without(SECURITY_TOKEN)
                    || request.version <= LATE_FIELD.0 && matches_without(LATE_FIELD.1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rocketmq_remoting::FieldSink;

    use super::*;
    use crate::Algorithm;
    use crate::signature::SIGNATURE;

    fn key(algorithm: Algorithm) -> Key {
        Key::new(algorithm, &"Jefe".into())
    }

    fn verifies(algorithm: Algorithm, version: i32, fields: &[(&str, &str)]) -> bool {
        let mut request = Frame { version, body: "for nothing?".into(), ..Frame::default() };
        fields.iter().for_each(|(name, value)| request.fields.put(name, value));
        Proof::remoting(&request).is_some_and(|proof| proof.is_by(&key(algorithm)))
    }

    /// In order these spell the text of the second test case of RFCs 2202 and 4231.
    const FIELDS: [(&str, &str); 3] = [("b", "want "), ("AccessKey", "what "), ("a", "do ya ")];
    const SHA1: &str = "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79";

    fn base64(tag: &str) -> String {
        STANDARD.encode(hex::decode(tag).unwrap())
    }

    #[test]
    fn each_algorithm_gives_the_published_tag() {
        for (algorithm, tag) in [
            (Algorithm::HmacSha1, SHA1),
            (Algorithm::HmacMd5, "750c783e6ab0b503eaa86e310a5db738"),
            (
                Algorithm::HmacSha256,
                "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
            ),
        ] {
            let signed = |tag| {
                verifies(algorithm, 500, &[&FIELDS[..], &[(SIGNATURE, &base64(tag))]].concat())
            };
            assert!(signed(tag) && !signed(&tag[..8]) && !signed(""), "{algorithm}");
        }
    }

    #[test]
    fn only_the_fields_that_clients_leave_unsigned_may_be_added() {
        let with = |version, extra| {
            let signature = base64(SHA1);
            verifies(
                Algorithm::HmacSha1,
                version,
                &[&FIELDS[..], &[extra, (SIGNATURE, &signature)]].concat(),
            )
        };
        assert!(with(500, (SECURITY_TOKEN, "from Go")));
        assert!(with(500, FIELDS[0]));
        assert!(with(399, (LATE_FIELD.1, "true")));
        assert!(!with(401, (LATE_FIELD.1, "true")));
        assert!(!with(500, ("b", "another topic")));
        assert!(!with(500, ("topic", "another topic")));
    }

    #[test]
    fn a_grpc_signature_is_hex_of_either_case() {
        for (tag, is_right) in
            [(SHA1, true), (&SHA1.to_uppercase(), true), (&SHA1[..38], false), ("", false)]
        {
            let header = format!(
                "MQv2-HMAC-SHA1 Credential=shop//Rocketmq, SignedHeaders=x-mq-date-time, Signature={tag}"
            );
            let proof = Proof::grpc(&header, "what do ya want for nothing?").unwrap();
            assert_eq!((proof.user, proof.is_by(&key(Algorithm::HmacSha1))), ("shop", is_right));
        }
    }
}
