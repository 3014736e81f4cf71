//! Just enough of fastjson2's binary form to read a string.
//!
//! Dubbo 3.2 sends error replies and READONLY in that form, even to a Hessian2 consumer.

use bytes::Buf;

pub const ID: u8 = 23;

pub fn string(body: &[u8]) -> Option<String> {
    let mut rest = body.get(4..)?; // After Dubbo's own length.
    let tag = rest.try_get_u8().ok()?;
    let length = if let 0x49..=0x78 = tag { i32::from(tag - 0x49) } else { length(&mut rest)? };
    let bytes = rest.get(..usize::try_from(length).ok()?)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match tag {
        0x49..=0x79 => Some(bytes.iter().copied().map(char::from).collect()),
        0x7A => Some(String::from_utf8_lossy(bytes).into()),
        0x7C => Some(utf16(u16::from_le_bytes)),
        0x7B | 0x7D => Some(utf16(u16::from_be_bytes)),
        _ => None,
    }
}

fn length(rest: &mut &[u8]) -> Option<i32> {
    match i32::from(rest.try_get_u8().ok()?) {
        tag @ 0x00..=0x2F => Some(tag),
        tag @ 0x30..=0x3F => Some((tag - 0x38) << 8 | i32::from(rest.try_get_u8().ok()?)),
        tag @ 0x40..=0x47 => Some((tag - 0x44) << 16 | i32::from(rest.try_get_u16().ok()?)),
        0x48 => rest.try_get_i32().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_long_and_wide_strings_are_read() {
        let long = [&[0, 0, 1, 47, 0x79, 0x39, 44][..], &[b'x'; 300]].concat();

        assert_eq!(string(&[0, 0, 0, 2, 0x4A, b'R']).unwrap(), "R");
        assert_eq!(string(&long).unwrap(), "x".repeat(300));
        assert_eq!(string(&[0, 0, 0, 4, 0x7C, 2, 0x2D, 0x4E]).unwrap(), "中");
        assert_eq!(string(&long[..100]), None);
        assert_eq!(string(&[0, 0, 0, 1, 0xAF]), None);
    }
}
