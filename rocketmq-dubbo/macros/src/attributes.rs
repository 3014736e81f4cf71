//! Parsing that both macros share.

use heck::ToLowerCamelCase;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, Ident, LitStr, Path, Result};

/// Parses each option of every `#[name(...)]` among `attributes`.
pub fn parse_options(
    attributes: &[Attribute],
    name: &str,
    mut parse: impl FnMut(&str, &ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    let mut ours = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    ours.try_for_each(|attribute| {
        attribute.parse_nested_meta(|option| parse(&key(&option), &option))
    })
}

pub fn key(option: &ParseNestedMeta) -> String {
    option.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

pub fn string(option: &ParseNestedMeta) -> Result<LitStr> {
    option.value()?.parse()
}

/// Where `rocketmq_dubbo` is, unless a `crate` option says otherwise.
pub fn default_root() -> Path {
    syn::parse_quote!(::rocketmq_dubbo)
}

pub fn camel_case(name: &Ident) -> String {
    name.unraw().to_string().to_lower_camel_case()
}

/// Checks that `name`, which was written in `literal`, is made of Java identifiers.
pub fn java_name(name: &str, literal: &LitStr) -> Result<String> {
    let is_identifier = |part: &str| {
        part.starts_with(|first: char| !first.is_numeric())
            && part.chars().all(|letter| letter.is_alphanumeric() || "_$".contains(letter))
    };
    if name.split('.').all(is_identifier) {
        return Ok(name.to_owned());
    }
    let message = "expected a Java name without generics, such as `com.example.Order`";
    Err(Error::new(literal.span(), message))
}

pub fn java_name_option(option: &ParseNestedMeta) -> Result<String> {
    let literal = string(option)?;
    java_name(&literal.value(), &literal)
}
