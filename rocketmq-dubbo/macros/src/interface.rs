//! Reads an annotated trait, and refuses what a Java interface cannot express.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, Ident, ItemTrait, LitStr, Pat, PatType, Path, Result, ReturnType, TraitItem,
    TraitItemFn, Type, TypeParamBound,
};

use crate::attributes::{
    camel_case, default_root, java_name, java_name_option, key, parse_options, string,
};

pub struct Interface {
    /// The trait, without our attributes.
    pub definition: ItemTrait,
    pub root: Path,
    pub name: String,
    pub group: Option<LitStr>,
    pub version: Option<LitStr>,
    pub retry_reads: bool,
    pub retry_property: Option<LitStr>,
    pub parents: Vec<Path>,
    pub methods: Vec<Method>,
}

pub struct Method {
    pub definition: TraitItemFn,
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub output: Type,
    pub idempotent: bool,
    pub one_way: bool,
}

pub struct Parameter {
    pub name: Ident,
    pub rust_type: Type,
    /// A constant expression.
    pub java_type: TokenStream,
}

fn refuse<T>(culprit: impl ToTokens, reason: &str) -> Result<T> {
    Err(Error::new_spanned(culprit, reason))
}

impl Interface {
    pub fn parse(options: TokenStream, item: TokenStream) -> Result<Self> {
        let mut this = Self {
            definition: syn::parse2(item)?,
            root: default_root(),
            name: String::new(),
            group: None,
            version: None,
            retry_reads: false,
            retry_property: None,
            parents: Vec::new(),
            methods: Vec::new(),
        };
        this.parse_options(options)?;
        if !this.definition.generics.params.is_empty() {
            return refuse(&this.definition.generics, "a Dubbo interface cannot be generic");
        }
        for bound in &this.definition.supertraits {
            if let TypeParamBound::Trait(parent) = bound
                && !parent
                    .path
                    .segments
                    .iter()
                    .any(|name| name.ident == "Send" || name.ident == "Sync")
            {
                this.parents.push(parent.path.clone());
            }
        }
        for item in std::mem::take(&mut this.definition.items) {
            let TraitItem::Fn(function) = item else {
                return refuse(item, "a Dubbo interface holds only methods");
            };
            let method = Method::parse(function, &this.root)?;
            if this.methods.iter().any(|earlier| earlier.signature() == method.signature()) {
                return refuse(
                    &method.definition.sig,
                    "another method has the same Java name and parameters",
                );
            }
            this.methods.push(method);
        }
        Ok(this)
    }

    fn parse_options(&mut self, options: TokenStream) -> Result<()> {
        let parser = syn::meta::parser(|option| {
            match key(&option).as_str() {
                "interface" => self.name = java_name_option(&option)?,
                "group" => self.group = Some(string(&option)?),
                "version" => self.version = Some(string(&option)?),
                "retry_reads" => self.retry_reads = true,
                "retry_property" => self.retry_property = Some(string(&option)?),
                "crate" => self.root = string(&option)?.parse()?,
                _ => {
                    let known = "`interface`, `group`, `version`, `retry_reads`, `retry_property` or `crate`";
                    return Err(option.error(format!("expected {known}")));
                }
            }
            Ok(())
        });
        parser.parse2(options)?;
        if self.name.is_empty() {
            let message = "name the Java interface: `interface = \"com.example.Catalog\"`";
            return Err(Error::new(Span::call_site(), message));
        }
        Ok(())
    }
}

impl Method {
    fn parse(mut definition: TraitItemFn, root: &Path) -> Result<Self> {
        let (mut name, mut idempotent, mut one_way) =
            (camel_case(&definition.sig.ident), false, false);
        parse_options(&definition.attrs, "dubbo", |key, option| {
            match key {
                "name" => name = java_name_option(option)?,
                "idempotent" => idempotent = true,
                "one_way" => one_way = true,
                _ => return Err(option.error("expected `name`, `idempotent` or `one_way`")),
            }
            Ok(())
        })?;
        definition.attrs.retain(|attribute| !attribute.path().is_ident("dubbo"));

        let signature = &mut definition.sig;
        if !signature.generics.params.is_empty() {
            return refuse(
                &signature.generics,
                "a Dubbo method cannot be generic: use `Value` for any type",
            );
        }
        if !signature
            .receiver()
            .is_some_and(|this| this.reference.is_some() && this.mutability.is_none())
        {
            return refuse(
                &signature.ident,
                "a Dubbo method takes `&self`, since calls run at the same time",
            );
        }
        let output = match &signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, output) if one_way => {
                return refuse(output, "a one-way method returns nothing");
            }
            ReturnType::Type(_, output) => owned(output)?,
        };
        let parameters = signature.inputs.iter_mut().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(Parameter::parse(parameter, root)),
            FnArg::Receiver(_) => None,
        });
        let parameters = parameters.collect::<Result<_>>()?;
        Ok(Self { definition, name, parameters, output, idempotent, one_way })
    }

    fn signature(&self) -> (&str, Vec<String>) {
        (
            &self.name,
            self.parameters.iter().map(|parameter| parameter.java_type.to_string()).collect(),
        )
    }
}

impl Parameter {
    fn parse(parameter: &mut PatType, root: &Path) -> Result<Self> {
        let Pat::Ident(name) = &*parameter.pat else {
            return refuse(&parameter.pat, "give the parameter a plain name");
        };
        let rust_type = owned(&parameter.ty)?;
        let mut java_type =
            quote_spanned!(rust_type.span()=> <#rust_type as #root::Hessian>::JAVA_TYPE);
        parse_options(&parameter.attrs, "dubbo", |key, option| {
            java_type = match key {
                "boxed" => quote!(#java_type.boxed()),
                "java" => {
                    let literal = string(option)?;
                    let written = literal.value();
                    let element = java_name(written.trim_end_matches("[]"), &literal)?;
                    let dimensions = written.matches("[]").map(|_| quote!(.array()));
                    quote!(#root::hessian::JavaType::named(#element) #(#dimensions)*)
                }
                _ => return Err(option.error("expected `java` or `boxed`")),
            };
            Ok(())
        })?;
        parameter.attrs.retain(|attribute| !attribute.path().is_ident("dubbo"));
        Ok(Self { name: name.ident.clone(), rust_type, java_type })
    }
}

fn owned(rust_type: &Type) -> Result<Type> {
    match rust_type {
        Type::Reference(_) => refuse(
            rust_type,
            "values cross the network: use an owned type, such as `String` or `Bytes`",
        ),
        Type::ImplTrait(_) => {
            refuse(rust_type, "Java needs a concrete type here: use `Value` for any type")
        }
        _ => Ok(rust_type.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(options: &str, item: &str) -> String {
        let parsed = Interface::parse(options.parse().unwrap(), item.parse().unwrap());
        parsed.err().expect("the trait is refused").to_string()
    }

    #[test]
    fn a_trait_needs_its_java_name_and_known_options() {
        assert!(error("", "trait A {}").contains("name the Java interface"));
        assert!(error("interface = \"a.A\", retries = 2", "trait A {}").contains("`retry_reads`"));
    }

    #[test]
    fn what_java_cannot_express_is_refused_with_the_reason() {
        for (item, reason) in [
            ("trait A<T> {}", "cannot be generic"),
            ("trait A { type B; }", "only methods"),
            ("trait A { fn f<T>(&self, x: T); }", "cannot be generic"),
            ("trait A { fn f(&mut self); }", "takes `&self`"),
            ("trait A { fn f(&self, x: &str); }", "owned type"),
            ("trait A { #[dubbo(one_way)] fn f(&self) -> i32; }", "returns nothing"),
            ("trait A { fn f(&self, #[dubbo(java = \"List<X>\")] x: X); }", "without generics"),
            (
                "trait A { fn f(&self, x: i32); #[dubbo(name = \"f\")] fn g(&self, y: i32); }",
                "same Java name",
            ),
        ] {
            let error = error("interface = \"a.A\"", item);
            assert!(error.contains(reason), "{item}: {error}");
        }
    }
}
