use super::*;
use crate::header::SendMessage;
use crate::{FieldSink, Fields, Language, RequestCode};

fn framed(encoding: u8, header: &[u8]) -> BytesMut {
    let length = header.len() as u32;
    let prefix = [(length + 4).to_be_bytes(), (u32::from(encoding) << 24 | length).to_be_bytes()];
    [prefix.as_flattened(), header].concat()[..].into()
}

fn read(mut input: BytesMut) -> Result<Frame, FrameError> {
    let mut frame = Frame::default();
    assert!(decode(&mut input, &mut frame)?, "the frame is complete");
    assert!(input.is_empty());
    Ok(frame)
}

fn read_json(header: &str) -> Result<Frame, FrameError> {
    read(framed(0, header.as_bytes()))
}

fn written(encoding: Encoding, code: i32, remark: &str, fields: &Fields) -> BytesMut {
    let mut out = Vec::new();
    encode(&mut out, Head { encoding, code, opaque: -7, flag: 2, remark }, fields, &["bo", "dy"])
        .unwrap();
    out[..].into()
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let alphabet =
        ['a', 'b', ' ', '"', '\\', '/', '\u{1}', '\n', '\u{7f}', 'é', '中', '🚀', '}', ','];
    (0..random.usize(..24)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

fn random_fields(random: &mut fastrand::Rng) -> Fields {
    let mut fields = Fields::default();
    for index in 0..random.usize(..5) {
        fields.put(&format!("{index}{}", random_text(random)), &random_text(random));
    }
    fields
}

#[test]
fn a_java_send_is_read_into_its_typed_header() {
    let frame = read_json(
        r#"{"code":310,"extFields":{"a":"g","b":"t","e":"3","g":"1700000000000",
        "i":"TAGS\u0001\ud83d\ude80\u0002","k":"false","m":"false"},"flag":0,"language":"JAVA",
        "opaque":12,"serializeTypeCurrentRPC":"JSON","version":515}"#,
    )
    .unwrap();
    assert_eq!(frame.request_code(), Some(RequestCode::SendV2));
    assert_eq!((frame.language, frame.opaque, frame.version), (Language::Java, 12, 515));
    let expected = SendMessage {
        producer_group: "g",
        topic: "t",
        queue_id: 3,
        born_timestamp: 1_700_000_000_000,
        properties: "TAGS\u{1}🚀\u{2}",
        ..Default::default()
    };
    assert_eq!(frame.header(), Ok(expected));
}

#[test]
fn bare_numbers_nulls_long_names_and_unknown_members_are_accepted() {
    let frame = read_json(
        "{ \"new\" : [1, {\"a\":\"]\"}], \"code\" : 10, \"remark\":null, \"language\":\"COBOL\",
        \"extFields\":{\"queueId\":-1,\"batch\":\"1\",\"topic\":\"\\ud83dx\",\"flag\":null}}\n",
    )
    .unwrap();
    let expected =
        SendMessage { queue_id: -1, batch: true, topic: "\u{fffd}x", ..Default::default() };
    assert_eq!(frame.header(), Ok(expected));
    assert_eq!(read_json(r#"{"code":34,"extFields":null}"#).unwrap().fields.iter().count(), 0);
}

#[test]
fn of_a_member_that_is_repeated_the_last_counts() {
    let frame = read_json(
        r#"{"code":1,"remark":"a","extFields":{"a":"1"},"code":2,"remark":"b","extFields":{"b":"2"}}"#,
    )
    .unwrap();

    assert_eq!((frame.code, &*frame.remark), (2, "b"));
    assert!(frame.fields.iter().eq([("b", "2")]));
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    let frame = read_json(r#"{"code":310,"extFields":{"e":"three"}}"#).unwrap();
    let error = frame.header::<SendMessage>().unwrap_err().to_string();
    assert_eq!(error, r#"header field `e` must be a 32-bit integer, not "three""#);
}

#[test]
fn a_binary_header_has_javas_layout() {
    let mut fields = Fields::default();
    fields.put("k", "v");
    let expected = b"\0\0\0\x26\x01\0\0\x1e\0\x0b\x0c\x02\x03\xff\xff\xff\xf9\0\0\0\x02\
        \0\0\0\x01r\0\0\0\x08\0\x01k\0\0\0\x01vbody";
    assert_eq!(written(Encoding::Binary, 11, "r", &fields), expected[..]);
}

#[test]
fn every_code_survives_the_two_bytes_of_a_binary_header() {
    for &code in RequestCode::ALL {
        let frame = read(written(Encoding::Binary, code as i32, "", &Fields::default())).unwrap();
        assert_eq!(frame.request_code(), Some(code));
    }
}

#[test]
fn any_text_survives_both_encodings_and_serde_json_agrees_on_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (remark, fields) = (random_text(&mut random), random_fields(&mut random));
        let ours = written(Encoding::Json, 1, &remark, &fields);
        let value: serde_json::Value = serde_json::from_slice(&ours[8..ours.len() - 4]).unwrap();
        let theirs = framed(0, &serde_json::to_vec_pretty(&value).unwrap());

        for bytes in [ours, theirs, written(Encoding::Binary, 1, &remark, &fields)] {
            let frame = read(bytes).unwrap();
            assert_eq!((frame.code, frame.opaque, frame.flag, &frame.remark), (1, -7, 2, &remark));
            assert!(frame.fields.iter().eq(fields.iter()), "{frame:?} is not {fields:?}");
        }
    }
}

#[test]
fn an_incomplete_frame_is_left_alone_and_a_damaged_one_never_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut frame = Frame::default();
    for round in 0..20_000 {
        let encoding = [Encoding::Json, Encoding::Binary][round % 2];
        let mut bytes = written(encoding, 1, "é", &random_fields(&mut random));
        let cut = random.usize(..bytes.len());
        let mut start = BytesMut::from(&bytes[..cut]);
        assert_eq!((decode(&mut start, &mut frame), start.len()), (Ok(false), cut));

        bytes[cut] = [random.u8(..), b'\\', b'"', b'u', b'{'][random.usize(..5)];
        if decode(&mut bytes, &mut frame) == Ok(true) {
            frame.fields.iter().for_each(drop);
        }
    }
}

#[test]
fn bad_lengths_and_encodings_are_refused_before_the_rest_arrives() {
    let refusal = |prefix: &[u8]| decode(&mut prefix.into(), &mut Frame::default()).unwrap_err();
    assert_eq!(refusal(b"\x01\0\0\0"), FrameError::TooLong(MAX_FRAME_BYTES + 4));
    assert_eq!(refusal(b"\0\0\0\x03"), FrameError::MalformedHeader);
    assert_eq!(refusal(b"\0\0\0\x08\0\0\0\x05"), FrameError::MalformedHeader);
    assert_eq!(refusal(b"\0\x40\0\0\0\x20\0\0"), FrameError::HeaderTooLong(2 << 20));
    assert_eq!(refusal(b"\0\0\0\x08\x02\0\0\0"), FrameError::UnknownEncoding(2));
}

#[test]
fn json_that_is_not_a_header_is_refused() {
    for header in
        ["", "{}", "[]", r#"{"code":1}x"#, r#"{"code":1,}"#, r#"{"code":"x"}"#, r#"{"code":1"#]
    {
        assert_eq!(read_json(header).unwrap_err(), FrameError::MalformedHeader, "{header}");
    }
}
