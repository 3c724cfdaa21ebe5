//! `#[derive(Direct)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Meta, Result, Token, parse_quote};

/// The serde attributes under which a value comes back from JSON as it went in.
const LOSSLESS: [&str; 13] = [
    "alias",
    "bound",
    "content",
    "crate",
    "default",
    "deny_unknown_fields",
    "expecting",
    "rename",
    "rename_all",
    "rename_all_fields",
    "tag",
    "transparent",
    "untagged",
];
const LOSSLESS_SKIPS: [&str; 4] =
    ["Option::is_none", "Vec::is_empty", "String::is_empty", "BTreeMap::is_empty"];

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let structure = match &item.data {
        Data::Struct(data) => {
            let members = data.fields.members();
            let fields = fields(&data.fields)?;
            quote!(#fields #(fingerprint.note(::core::mem::offset_of!(Self, #members));)*)
        }
        Data::Enum(data) => {
            let mut variants = TokenStream::new();
            for variant in &data.variants {
                let (name, attributes) = (variant.ident.to_string(), attributes(&variant.attrs)?);
                let discriminant = variant.discriminant.iter().map(|(_, value)| value);
                let fields = fields(&variant.fields)?;
                variants.extend(quote! {
                    fingerprint.note(("variant", #name));
                    #(fingerprint.note((#discriminant) as i128);)*
                    #attributes #fields
                });
            }
            variants
        }
        Data::Union(_) => {
            return Err(Error::new_spanned(&item.ident, "a union cannot be a payload"));
        }
    };
    let (name, text, attributes) = (&item.ident, item.ident.to_string(), attributes(&item.attrs)?);
    item.generics
        .type_params_mut()
        .for_each(|parameter| parameter.bounds.push(parse_quote!(::aalis_sdk::Direct)));
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #generics ::aalis_sdk::Direct for #name #arguments #bounds {
            fn describe(fingerprint: &mut ::aalis_sdk::Fingerprint) {
                #[allow(unused_imports)]
                use ::aalis_sdk::__private::Fallback as _;
                if ::aalis_sdk::__private::Probe::<Self>::HAS_DROP {
                    fingerprint.disqualify();
                }
                fingerprint.note(#text);
                #attributes #structure
            }
        }
    })
}

fn fields(fields: &Fields) -> Result<TokenStream> {
    let mut notes = TokenStream::new();
    for (field, member) in fields.iter().zip(fields.members()) {
        let (name, ty, attributes) =
            (member.to_token_stream().to_string(), &field.ty, attributes(&field.attrs)?);
        notes.extend(quote! {
            fingerprint.note(("field", #name));
            #attributes
            ::aalis_sdk::__private::Probe::<#ty>::DESCRIPTION.note(fingerprint);
        });
    }
    Ok(notes)
}

fn attributes(attributes: &[Attribute]) -> Result<TokenStream> {
    let mut notes = TokenStream::new();
    for attribute in attributes {
        if attribute.path().is_ident("serde") {
            let options =
                attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
            if !options.iter().all(is_lossless) {
                notes.extend(quote!(fingerprint.disqualify();));
            }
        } else if !attribute.path().is_ident("repr") {
            continue;
        }
        let text = attribute.meta.to_token_stream().to_string();
        notes.extend(quote!(fingerprint.note(#text);));
    }
    Ok(notes)
}

fn is_lossless(option: &Meta) -> bool {
    match option {
        Meta::NameValue(skip) if skip.path.is_ident("skip_serializing_if") => {
            LOSSLESS_SKIPS.contains(&skip.value.to_token_stream().to_string().trim_matches('"'))
        }
        option => LOSSLESS.iter().any(|name| option.path().is_ident(name)),
    }
}
