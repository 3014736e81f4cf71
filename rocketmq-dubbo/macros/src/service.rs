//! Writes the trait, its client and its provider binding.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Path, parse_quote};

use crate::interface::{Interface, Method};

pub fn expand(interface: Interface) -> TokenStream {
    [definition(&interface), client(&interface), binding(&interface)].into_iter().collect()
}

/// The generated type that sits beside a parent trait.
fn sibling(parent: &Path, suffix: &str) -> Path {
    let mut path = parent.clone();
    let name = &mut path.segments.last_mut().expect("a path has a segment").ident;
    *name = format_ident!("{name}{suffix}");
    path
}

fn optional(text: &Option<LitStr>) -> TokenStream {
    text.as_ref().map_or(quote!(None), |text| quote!(Some(#text)))
}

fn service_key(Interface { root, name, group, version, .. }: &Interface) -> TokenStream {
    let (group, version) = (group.iter(), version.iter());
    quote!(#root::ServiceKey::new(#name) #(.with_group(#group))* #(.with_version(#version))*)
}

fn value_type(method: &Method, root: &Path) -> TokenStream {
    let output = &method.output;
    quote_spanned!(output.span()=> <#output as #root::provider::Returns>::Value)
}

fn method_spec(method: &Method, root: &Path) -> TokenStream {
    let Method { name, idempotent, one_way, .. } = method;
    let parameters = method.parameters.iter().map(|parameter| &parameter.java_type);
    quote! {
        #root::Method::new(#name)
            #(.parameter(const { #parameters }))*
            .idempotent(#idempotent)
            .one_way(#one_way)
    }
}

/// The trait, with the bounds that let calls run on any thread.
fn definition(interface: &Interface) -> TokenStream {
    let mut definition = interface.definition.clone();
    definition.colon_token.get_or_insert_default();
    definition.supertraits.extend::<[syn::TypeParamBound; 3]>([
        parse_quote!(Send),
        parse_quote!(Sync),
        parse_quote!('static),
    ]);
    for method in &interface.methods {
        let (mut function, output) = (method.definition.clone(), &method.output);
        if function.sig.asyncness.take().is_some() {
            function.sig.output =
                parse_quote!(-> impl ::core::future::Future<Output = #output> + Send);
            function.default = function.default.map(|body| parse_quote!({ async move #body }));
        }
        definition.items.push(function.into());
    }
    quote!(#definition)
}

fn client(interface: &Interface) -> TokenStream {
    let Interface { root, retry_reads, .. } = interface;
    let (visibility, name) = (&interface.definition.vis, &interface.definition.ident);
    let client = format_ident!("{name}Client");
    let summary = format!(
        "Calls [`{name}`], which is `{}` in Java. Clones share one reference.",
        interface.name
    );
    let (key, retry_property) = (service_key(interface), optional(&interface.retry_property));
    let specs = interface.methods.iter().map(|method| method_spec(method, root));
    let calls = interface.methods.iter().enumerate().map(|(index, method)| {
        let (function, value) = (&method.definition.sig.ident, value_type(method, root));
        let docs =
            method.definition.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let names: Vec<_> = method.parameters.iter().map(|parameter| &parameter.name).collect();
        let types = method.parameters.iter().map(|parameter| &parameter.rust_type);
        quote! {
            #(#docs)*
            pub fn #function(&self, #(#names: #types),*) -> #root::Call<#value> {
                self.invokers[#index].call() #(.argument(#names))*
            }
        }
    });

    let parents: Vec<_> =
        interface.parents.iter().map(|parent| sibling(parent, "Client")).collect();
    let accessors: Vec<Ident> =
        (interface.parents.iter().filter_map(|parent| parent.segments.last()))
            .map(|parent| format_ident!("as_{}", parent.ident.to_string().to_snake_case()))
            .collect();
    let deref = parents.first().zip(accessors.first()).map(|(parent, accessor)| {
        quote! {
            impl ::core::ops::Deref for #client {
                type Target = #parent;

                fn deref(&self) -> &#parent {
                    &self.#accessor
                }
            }
        }
    });

    quote! {
        #[doc = #summary]
        #[derive(Clone)]
        #[allow(dead_code)]
        #visibility struct #client {
            invokers: ::std::sync::Arc<[#root::consumer::Invoker]>,
            #(#accessors: #parents,)*
        }

        #[allow(dead_code, clippy::too_many_arguments)]
        impl #client {
            /// The group, version and retry policy that the trait declares.
            pub fn reference_spec() -> #root::consumer::ReferenceSpec {
                let mut spec = #root::consumer::ReferenceSpec::new(#key);
                spec.retry_reads = #retry_reads;
                spec.retry_property = #retry_property;
                spec
            }

            /// Refers to the service as the trait declares it.
            pub async fn connect(consumer: &#root::Consumer) -> ::core::result::Result<Self, #root::CallError> {
                Ok(Self::from_reference(&consumer.reference(Self::reference_spec()).await?))
            }

            /// Calls through a reference with settings of its own.
            pub fn from_reference(reference: &#root::consumer::Reference) -> Self {
                Self {
                    invokers: ::std::sync::Arc::new([#(reference.method(#specs)),*]),
                    #(#accessors: #parents::from_reference(reference),)*
                }
            }

            #(
                /// The methods inherited from this parent.
                pub fn #accessors(&self) -> &#parents {
                    &self.#accessors
                }
            )*

            #(#calls)*
        }

        #deref
    }
}

fn binding(interface: &Interface) -> TokenStream {
    let root = &interface.root;
    let (visibility, name) = (&interface.definition.vis, &interface.definition.ident);
    let binding = format_ident!("{name}Binding");
    let summary = format!("Exports an implementation of [`{name}`] as `{}`.", interface.name);
    let key = service_key(interface);
    let parents = interface.parents.iter().map(|parent| sibling(parent, "Binding"));
    let methods = interface.methods.iter().map(|method| {
        let (function, spec) = (&method.definition.sig.ident, method_spec(method, root));
        let values: Vec<_> =
            (0..method.parameters.len()).map(|index| format_ident!("argument_{index}")).collect();
        let call = quote!(<T as #name>::#function(&this, #(#values),*));
        let work = match method.definition.sig.asyncness {
            Some(_) => quote!(future(async move { #call.await })),
            None => quote!(blocking(move || #call)),
        };
        quote! {
            let this = implementation.clone();
            let service = service.method(#spec, move |_arguments| {
                #(let #values = _arguments.read()?;)*
                let this = this.clone();
                Ok(#root::provider::Work::#work)
            });
        }
    });
    quote! {
        #[doc = #summary]
        #[allow(dead_code)]
        #visibility struct #binding;

        #[allow(dead_code)]
        impl #binding {
            /// The service that answers calls with `implementation`.
            pub fn of(implementation: impl #name) -> #root::provider::Service {
                Self::shared(::std::sync::Arc::new(implementation))
            }

            /// The same, for an implementation that is also used elsewhere.
            pub fn shared<T: #name>(implementation: ::std::sync::Arc<T>) -> #root::provider::Service {
                let service = #root::provider::Service::new(#key);
                #(let service = service.inherit(#parents::shared(implementation.clone()));)*
                #(#methods)*
                service
            }
        }
    }
}
