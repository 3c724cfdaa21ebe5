//! The attribute and derive macros of the Aalis SDK. Use them through `aalis_sdk`.

mod direct;
mod plugin;
mod service;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes an `async fn(Context)` or `async fn(Context, Config)` this crate's plugin.
///
/// The name and version come from Cargo. It also makes `pub fn plugin() -> Plugin`, for tests and
/// for static linking.
///
/// | Option | Meaning |
/// |---|---|
/// | `requires(A, B)` | Runs only while these services have providers |
/// | `optional(A, B)` | Starts after their providers and stops before them |
/// | `provides(A, B)` | The services that `apply` provides |
/// | `reusable` | May run as several instances |
/// | `core` | Cannot be disabled |
/// | `bounce` | Restarts when one of its services gets another winner |
/// | `threads = 4` | Its runtime's worker threads; 2 by default |
/// | `name = "x"`, `version = "1.0.0"` | In place of the package's |
/// | `embedded` | Only for static linking: exports nothing |
#[proc_macro_attribute]
pub fn plugin(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut parsed = plugin::Options::default();
    let parser = syn::meta::parser(|option| parsed.parse(&option));
    parse_macro_input!(options with parser);
    finish(plugin::expand(&parsed, &parse_macro_input!(item)))
}

/// Makes a trait a service: `#[service("name")]`.
///
/// Each method is `async fn(&self, ...) -> Result<T>`, with owned serde arguments. For a trait
/// `Greeter`, it makes the constant `Greeter` that names the service, and `GreeterClient` to call it.
///
/// `version = "1.2.0"` sets the contract's version, which is otherwise the package's. `hub = Entry`
/// makes it a hub, whose providers implement `fn entries(&self) -> &Entries<Entry>`. A method
/// `unregister_by_plugin(&self, id: String)` is called whenever a context has been disposed.
#[proc_macro_attribute]
pub fn service(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(service::expand(&parse_macro_input!(options), parse_macro_input!(item)))
}

/// Lets a payload cross between libraries by pointer, when both were built by one compiler from
/// the same definition.
///
/// It is never an error. The type still crosses as JSON if it has a field that is not `Direct`, its
/// own `Drop`, or a serde attribute that skips or converts.
#[proc_macro_derive(Direct, attributes(serde))]
pub fn direct(item: TokenStream) -> TokenStream {
    finish(direct::expand(parse_macro_input!(item)))
}

fn finish(expanded: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
