//! `#[service]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{
    Attribute, Error, FnArg, GenericArgument, Ident, ItemTrait, LitStr, Pat, PathArguments, Result,
    ReturnType, Token, TraitItem, TraitItemFn, Type, parse_quote,
};

pub struct Options {
    name: LitStr,
    version: Option<LitStr>,
    hub: Option<Type>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = input
            .parse()
            .map_err(|e| Error::new(e.span(), "name the service: #[service(\"name\")]"))?;
        let mut options = Self { name, version: None, hub: None };
        while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            let (key, _): (Ident, Token![=]) = (input.parse()?, input.parse()?);
            match key.to_string().as_str() {
                "version" => options.version = Some(input.parse()?),
                "hub" => options.hub = Some(input.parse()?),
                _ => return Err(Error::new(key.span(), "expected `version` or `hub`")),
            }
        }
        Ok(options)
    }
}

struct Method {
    docs: Vec<Attribute>,
    name: Ident,
    parameters: Vec<Ident>,
    types: Vec<Type>,
    reply: Type,
}

impl Method {
    /// Reads an `async fn`, and rewrites it to promise a future that is `Send`.
    fn take(function: &mut TraitItemFn) -> Result<Self> {
        let signature = &mut function.sig;
        let takes_ref =
            signature.receiver().is_some_and(|r| r.reference.is_some() && r.mutability.is_none());
        let reply = reply_type(&signature.output)
            .filter(|_| takes_ref && signature.generics.params.is_empty());
        let Some(reply) = reply.cloned() else {
            return Err(Error::new_spanned(
                signature,
                "a service's method is `async fn name(&self, ...) -> Result<T>`",
            ));
        };
        let (mut parameters, mut types) = (Vec::new(), Vec::new());
        for input in &signature.inputs {
            let FnArg::Typed(input) = input else { continue };
            match (&*input.pat, &*input.ty) {
                (_, Type::Reference(_)) => {
                    return Err(Error::new_spanned(
                        &input.ty,
                        "an argument must own its data: take a `String` or a `Vec`, not a reference",
                    ));
                }
                (Pat::Ident(name), ty) => {
                    (parameters.push(name.ident.clone()), types.push(ty.clone()))
                }
                (pattern, _) => {
                    return Err(Error::new_spanned(pattern, "give this parameter a plain name"));
                }
            };
        }
        signature.asyncness = None;
        let ReturnType::Type(_, result) = &signature.output else { unreachable!("it has a reply") };
        signature.output = parse_quote!(-> impl ::core::future::Future<Output = #result> + Send);
        function.default = function.default.take().map(|body| parse_quote!({ async move #body }));
        let is_doc = |attribute: &&Attribute| attribute.path().is_ident("doc");
        let docs = function.attrs.iter().filter(is_doc).cloned().collect();
        Ok(Self { docs, name: function.sig.ident.clone(), parameters, types, reply })
    }

    /// Its arguments' struct and description, its client's method, and its provider's match arm.
    fn expand(&self, service: &Ident) -> [TokenStream; 3] {
        let Self { docs, name, parameters, types, reply } = self;
        let text = name.unraw().to_string();
        let (arguments, method) =
            (format_ident!("{text}_arguments"), format_ident!("{text}_method"));
        let id = format_ident!("{text}_id");
        [
            quote! {
                #[derive(::aalis_sdk::serde::Serialize, ::aalis_sdk::serde::Deserialize, ::aalis_sdk::Direct)]
                #[serde(crate = "::aalis_sdk::serde")]
                struct #arguments { #(#parameters: #types),* }

                const #id: u64 = __aalis::abi::method::id(#text);
                static #method: __aalis::Method<#arguments, #reply> =
                    __aalis::Method::new(#text, ::aalis_sdk::__shape!(#arguments), ::aalis_sdk::__shape!(#reply));
            },
            quote! {
                #(#docs)*
                #[inline]
                pub fn #name(&self, #(#parameters: #types),*)
                -> impl ::core::future::Future<Output = ::aalis_sdk::Result<#reply>> + Send + '_ {
                    self.0.invoke(&#method, #arguments { #(#parameters),* })
                }
            },
            quote! {
                #id => {
                    let arguments = request.arguments(&#method)?;
                    let result = <Implementation as #service>::#name(service, #(arguments.#parameters),*).await;
                    request.reply(&#method, result)
                }
            },
        ]
    }
}

/// The `T` of `-> Result<T>`.
fn reply_type(output: &ReturnType) -> Option<&Type> {
    let ReturnType::Type(_, result) = output else { return None };
    let Type::Path(result) = &**result else { return None };
    let result = result.path.segments.last().filter(|last| last.ident == "Result")?;
    let PathArguments::AngleBracketed(arguments) = &result.arguments else { return None };
    match arguments.args.iter().collect::<Vec<_>>()[..] {
        [GenericArgument::Type(reply)] => Some(reply),
        _ => None,
    }
}

fn hub_methods(entry: &Type) -> Vec<TraitItem> {
    let methods: ItemTrait = parse_quote! {
        trait Hub {
            /// Where the hub keeps what plugins register.
            fn entries(&self) -> &::aalis_sdk::Entries<#entry>;

            #[doc(hidden)]
            async fn hub_add(&self, entry: ::aalis_sdk::HubEntry<#entry>) -> ::aalis_sdk::Result<()> {
                self.entries().insert(entry);
                Ok(())
            }

            #[doc(hidden)]
            async fn hub_remove(&self, name: String, token: u64) -> ::aalis_sdk::Result<()> {
                self.entries().remove(&name, token);
                Ok(())
            }

            /// Forgets the entries of a context that has been disposed.
            async fn unregister_by_plugin(&self, id: String) -> ::aalis_sdk::Result<()> {
                self.entries().remove_owner(&id);
                Ok(())
            }
        }
    };
    methods.items
}

pub fn expand(options: &Options, mut item: ItemTrait) -> Result<TokenStream> {
    let mut methods = Vec::new();
    let declared = item.items.len();
    item.items.extend(options.hub.iter().flat_map(hub_methods));
    for (index, member) in item.items.iter_mut().enumerate() {
        match member {
            TraitItem::Fn(function) if function.sig.asyncness.is_some() => {
                methods.push(Method::take(function)?)
            }
            _ if index >= declared => {}
            member => return Err(Error::new_spanned(member, "a service has only `async fn`s")),
        }
    }
    item.supertraits.extend::<[syn::TypeParamBound; 3]>([
        parse_quote!(Send),
        parse_quote!(Sync),
        parse_quote!('static),
    ]);

    let (service, visibility, name) = (&item.ident, &item.vis, &options.name);
    let client = format_ident!("{service}Client");
    let version =
        options.version.as_ref().map_or_else(|| quote!(env!("CARGO_PKG_VERSION")), |v| quote!(#v));
    let sweeps = methods.iter().any(|method| method.name == "unregister_by_plugin");
    let parts: Vec<_> = methods.iter().map(|method| method.expand(service)).collect();
    let [descriptions, calls, arms] =
        [0, 1, 2].map(|part| parts.iter().map(move |parts| &parts[part]));
    let constant_doc = format!("Names the service `{}`: see [`trait@{service}`].", name.value());
    let client_doc = format!("Calls one provider of [`trait@{service}`].");
    let hub = options.hub.iter().map(|entry| {
        quote! {
            impl ::aalis_sdk::Hub for #client {
                type Entry = #entry;

                async fn add(self, entry: ::aalis_sdk::HubEntry<#entry>) -> ::aalis_sdk::Result<()> {
                    self.hub_add(entry).await
                }

                async fn remove(self, name: String, token: u64) -> ::aalis_sdk::Result<()> {
                    self.hub_remove(name, token).await
                }
            }
        }
    });
    Ok(quote! {
        #item

        #[doc = #constant_doc]
        #[allow(non_upper_case_globals)]
        #visibility const #service: ::aalis_sdk::Service<#client> = ::aalis_sdk::Service::new(#name, #version);

        #[doc = #client_doc]
        #[derive(Clone, Copy, Debug)]
        #visibility struct #client(::aalis_sdk::Provider);

        #[allow(non_camel_case_types, non_upper_case_globals, dead_code)]
        const _: () = {
            use ::aalis_sdk::__private as __aalis;

            #(#descriptions)*

            impl #client {
                #(#calls)*
            }

            impl ::core::ops::Deref for #client {
                type Target = ::aalis_sdk::Provider;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }

            impl ::aalis_sdk::Client for #client {
                const SWEEPS: bool = #sweeps;

                #[inline]
                fn new(provider: ::aalis_sdk::Provider) -> Self {
                    Self(provider)
                }
            }

            impl<Implementation: #service> ::aalis_sdk::Serve<Implementation> for #client {
                #[inline(always)]
                async fn serve<'a>(service: &'a Implementation, mut request: __aalis::Request<'a>) -> __aalis::abi::Outcome {
                    match request.method() {
                        #(#arms)*
                        _ => __aalis::unsupported(),
                    }
                }
            }

            #(#hub)*
        };
    })
}
