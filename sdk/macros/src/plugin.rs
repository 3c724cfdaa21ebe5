//! `#[plugin]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ItemFn, LitInt, Result, Token};

const LISTS: [&str; 3] = ["requires", "optional", "provides"];
const FLAGS: [&str; 3] = ["reusable", "core", "bounce"];

#[derive(Default)]
pub struct Options {
    name: Option<Expr>,
    version: Option<Expr>,
    threads: Option<usize>,
    embedded: bool,
    lists: [Vec<Expr>; 3],
    flags: [bool; 3],
}

impl Options {
    pub fn parse(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        let key = option.path.require_ident()?.to_string();
        if let Some(list) = LISTS.iter().position(|list| *list == key) {
            let services;
            syn::parenthesized!(services in option.input);
            self.lists[list].extend(Punctuated::<Expr, Token![,]>::parse_terminated(&services)?);
        } else if let Some(flag) = FLAGS.iter().position(|flag| *flag == key) {
            self.flags[flag] = true;
        } else {
            match key.as_str() {
                "name" => self.name = Some(option.value()?.parse()?),
                "version" => self.version = Some(option.value()?.parse()?),
                "threads" => {
                    let threads: std::num::NonZero<usize> =
                        option.value()?.parse::<LitInt>()?.base10_parse()?;
                    self.threads = Some(threads.get());
                }
                "embedded" => self.embedded = true,
                _ => {
                    let known = [LISTS, FLAGS].concat().join(", ");
                    return Err(option.error(format!(
                        "expected one of: {known}, threads, name, version, embedded"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The calls that write the manifest's JSON.
    fn manifest(&self) -> TokenStream {
        let or_cargo = |value: &Option<Expr>, variable| {
            value.as_ref().map_or_else(|| quote!(env!(#variable)), |value| quote!(#value))
        };
        let (name, version) =
            (or_cargo(&self.name, "CARGO_PKG_NAME"), or_cargo(&self.version, "CARGO_PKG_VERSION"));
        let lists = LISTS.iter().zip(&self.lists).map(|(key, services)| {
            let open = format!(",\"{key}\":[");
            let commas = (0..services.len()).map(|index| if index == 0 { "" } else { "," });
            quote!(.raw(#open) #(.raw(#commas).contract(#services))* .raw("]"))
        });
        let flags = FLAGS.iter().zip(self.flags).map(|(key, value)| format!(",\"{key}\":{value}"));
        quote!(::aalis_sdk::__private::Json::manifest(#name, #version) #(#lists)* #(.raw(#flags))* .raw("}"))
    }
}

pub fn expand(options: &Options, function: &ItemFn) -> Result<TokenStream> {
    let (signature, apply) = (&function.sig, &function.sig.ident);
    let constructor = match (signature.asyncness, signature.inputs.len()) {
        (Some(_), 1) => quote!(new),
        (Some(_), 2) => quote!(with_config),
        _ => {
            let message =
                "a plugin is `async fn(ctx: Context)` or `async fn(ctx: Context, config: Config)`";
            return Err(Error::new_spanned(signature, message));
        }
    };
    let (manifest, threads) = (options.manifest(), options.threads.unwrap_or(2));
    let export = (!options.embedded).then(|| {
        quote! {
            #[cfg(not(test))]
            ::aalis_sdk::__export!(plugin, AALIS_MANIFEST_JSON, #threads);
        }
    });
    Ok(quote! {
        #function

        const AALIS_MANIFEST_JSON: &[u8] = {
            use ::aalis_sdk::__private::Json;
            const fn write<const N: usize>() -> Json<N> {
                #manifest
            }
            &write::<{ write::<0>().len }>().bytes
        };

        /// This crate's plugin, to link statically or to test.
        pub fn plugin() -> ::aalis_sdk::Plugin {
            ::aalis_sdk::Plugin::#constructor("", #apply).declared_by(AALIS_MANIFEST_JSON)
        }

        #export
    })
}
