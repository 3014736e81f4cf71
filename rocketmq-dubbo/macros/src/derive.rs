//! `#[derive(Hessian)]`.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DataStruct, DeriveInput, Error, Fields, FieldsNamed, Path, Result};

use crate::attributes::{camel_case, default_root, java_name_option, parse_options, string};

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let mut input: DeriveInput = syn::parse2(item)?;
    let (mut class, mut root) = (None, default_root());
    parse_options(&input.attrs, "hessian", |key, option| {
        match key {
            "class" => class = Some(java_name_option(option)?),
            "crate" => root = string(option)?.parse()?,
            _ => return Err(option.error("expected `class` or `crate`")),
        }
        Ok(())
    })?;
    let name = &input.ident;
    let class = class.ok_or_else(|| {
        Error::new(
            name.span(),
            format!("name the Java class: `#[hessian(class = \"com.example.{name}\")]`"),
        )
    })?;
    let (write, read) = match &input.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => {
            pojo(&class, fields, &root)?
        }
        Data::Enum(constants) => java_enum(&class, constants, &root)?,
        _ => {
            return Err(Error::new(
                name.span(),
                "Java binds fields by name: use a struct with named fields, or an enum",
            ));
        }
    };
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(syn::parse_quote!(#root::Hessian));
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        impl #parameters #root::Hessian for #name #arguments #bounds {
            const JAVA_TYPE: #root::hessian::JavaType = #root::hessian::JavaType::named(#class);

            fn write(&self, writer: &mut #root::hessian::Writer<'_>) -> #root::hessian::Result<()> {
                #write
            }

            fn read<'input>(
                token: #root::hessian::Token<'input>,
                reader: &mut #root::hessian::Reader<'input>,
            ) -> #root::hessian::Result<Self> {
                #read
            }
        }
    })
}

/// The bodies of `write` and `read` for a struct.
fn pojo(class: &str, fields: &FieldsNamed, root: &Path) -> Result<(TokenStream, TokenStream)> {
    let (mut names, mut values, mut slots, mut arms, mut initializers) =
        (vec![], vec![], vec![], vec![], vec![]);
    for (index, field) in fields.named.iter().enumerate() {
        let (member, rust_type) = (field.ident.as_ref().expect("the fields are named"), &field.ty);
        let (mut name, mut default) = (camel_case(member), false);
        parse_options(&field.attrs, "hessian", |key, option| {
            match key {
                "name" => name = java_name_option(option)?,
                "default" => default = true,
                _ => return Err(option.error("expected `name` or `default`")),
            }
            Ok(())
        })?;
        if names.contains(&name) {
            return Err(Error::new(
                member.span(),
                format!("two fields are named `{name}` in Java"),
            ));
        }
        let slot = format_ident!("field_{index}");
        let read = quote_spanned!(rust_type.span()=> read::<#rust_type>);
        if default {
            arms.push(
                quote!(#name => reader.read::<Option<#rust_type>>().map(|value| #slot = value)),
            );
            initializers.push(quote!(#member: #slot.unwrap_or_default()));
        } else {
            arms.push(quote!(#name => reader.#read().map(|value| #slot = Some(value))));
            initializers.push(quote!(#member: #root::__private::required(#slot, #class, #name)?));
        }
        values.push(quote!(&self.#member));
        slots.push(slot);
        names.push(name);
    }
    let write = quote!(writer.pojo(#class, &[#(#names),*], [#(#values),*]));
    let read = quote! {
        #(let mut #slots = None;)*
        reader.fields(token, #class, |name, reader| match name {
            #(#arms,)*
            _ => reader.skip(),
        })?;
        Ok(Self { #(#initializers),* })
    };
    Ok((write, read))
}

/// The bodies of `write` and `read` for an enum.
fn java_enum(class: &str, constants: &DataEnum, root: &Path) -> Result<(TokenStream, TokenStream)> {
    let (mut variants, mut names) = (vec![], vec![]);
    let mut unknown = quote!(other => Err(#root::__private::unknown_constant(#class, other)));
    for variant in &constants.variants {
        if !matches!(variant.fields, Fields::Unit) {
            return Err(Error::new(
                variant.fields.span(),
                "a Java enum constant travels as its name alone, without fields",
            ));
        }
        let ident = &variant.ident;
        let mut name = ident.to_string().to_shouty_snake_case();
        parse_options(&variant.attrs, "hessian", |key, option| {
            match key {
                "name" => name = java_name_option(option)?,
                "other" => unknown = quote!(_ => Ok(Self::#ident)),
                _ => return Err(option.error("expected `name` or `other`")),
            }
            Ok(())
        })?;
        variants.push(ident);
        names.push(name);
    }
    let write = quote!(writer.constant(#class, match *self { #(Self::#variants => #names),* }));
    let read = quote! {
        match &*reader.wrapped_text(token, #class, "name")? {
            #(#names => Ok(Self::#variants),)*
            #unknown,
        }
    };
    Ok((write, read))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_java_cannot_hold_is_refused_with_the_reason() {
        for (item, reason) in [
            ("struct A { x: i32 }", "name the Java class"),
            ("#[hessian(class = \"a.A\")] struct A(i32);", "named fields"),
            ("#[hessian(class = \"a.A\")] enum A { B(i32) }", "without fields"),
            ("#[hessian(class = \"a.A<T>\")] struct A {}", "without generics"),
            (
                "#[hessian(class = \"a.A\")] struct A { #[hessian(name = \"y\")] x: i32, y: i32 }",
                "two fields",
            ),
        ] {
            let error = expand(item.parse().unwrap()).unwrap_err().to_string();
            assert!(error.contains(reason), "{item}: {error}");
        }
    }
}
