//! `BigDecimal` and `BigInteger`.

use std::borrow::Cow;

use bigdecimal::num_bigint::{BigUint, Sign};

use super::scalars::parse;
use super::{BigDecimal, BigInt, Error, Hessian, JavaType, Reader, Result, Token, Writer};

pub(super) const DECIMAL: &str = "java.math.BigDecimal";
pub(super) const INTEGER: &str = "java.math.BigInteger";

/// Converting between binary and decimal takes quadratic time, so numbers have a limit.
const MAX_DIGITS: usize = 20_000;

fn check_digits(digits: usize) -> Result<()> {
    if digits > MAX_DIGITS {
        return Err(Error::mismatch(format!("a number of more than {MAX_DIGITS} digits")));
    }
    Ok(())
}

/// The decimal text of any kind of number. Generic callers send whichever kind they have.
pub(super) fn number_text<'a>(
    token: Token<'a>,
    reader: &mut Reader<'a>,
    expected: &str,
) -> Result<Cow<'a, str>> {
    let text = match token {
        Token::Int(value) => value.to_string().into(),
        Token::Long(value) => value.to_string().into(),
        Token::Double(value) => value.to_string().into(),
        Token::Object(ref class) if class.name() == INTEGER => {
            BigInt::read(token, reader)?.to_string().into()
        }
        other => reader.wrapped_text(other, expected, "value")?,
    };
    check_digits(text.len()).map(|()| text)
}

impl Hessian for BigDecimal {
    const JAVA_TYPE: JavaType = JavaType::named(DECIMAL);

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        let (unscaled, scale) = self.as_bigint_and_scale();
        if i32::try_from(scale).is_err() {
            return Err(Error::mismatch(format!("a scale of {scale} does not fit {DECIMAL}")));
        }
        // As Java prints it. Both forms keep the scale, on which its `equals` depends.
        let digits = unscaled.magnitude().to_string();
        let (exponent, (first, rest)) = (digits.len() as i64 - 1 - scale, digits.split_at(1));
        let text = if scale >= 0 && exponent >= -6 {
            self.to_plain_string()
        } else {
            let sign = if self.sign() == Sign::Minus { "-" } else { "" };
            let point = if rest.is_empty() { "" } else { "." };
            format!("{sign}{first}{point}{rest}E{exponent:+}")
        };
        writer.object(DECIMAL, &["value"], &[&text])
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        parse(&number_text(token, reader, DECIMAL)?)
    }
}

#[derive(crate::Hessian)]
#[hessian(class = "java.math.BigInteger")]
struct Magnitude {
    signum: i32,
    /// The most significant word comes first.
    mag: Box<[i32]>,
}

impl Hessian for BigInt {
    const JAVA_TYPE: JavaType = JavaType::named(INTEGER);

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        let signum = self.sign().cmp(&Sign::NoSign) as i32;
        let mag: Box<[i32]> = self.iter_u32_digits().rev().map(u32::cast_signed).collect();
        writer.object(INTEGER, &["signum", "mag"], &[&signum, &mag])
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        if !matches!(&token, Token::Object(class) if class.name() == INTEGER) {
            return parse(&number_text(token, reader, INTEGER)?);
        }
        let Magnitude { signum, mag } = Magnitude::read(token, reader)?;
        check_digits(mag.len() * 9)?;
        let words = mag.iter().rev().map(|word| word.cast_unsigned()).collect();
        Ok(Self::from_biguint(
            if signum < 0 { Sign::Minus } else { Sign::Plus },
            BigUint::new(words),
        ))
    }
}
