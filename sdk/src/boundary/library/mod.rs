//! What a plugin needs only as a loaded library: the handshake, a runtime, logs, and hooks on the
//! ways in which the system could call it after it is closed.

mod heap;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod hooks;
mod logs;
pub(crate) mod runtime;

use std::ffi::c_void;
use std::mem::MaybeUninit;

use aalis_abi::{Handler, Host, Sink, WakerTable, contain};
pub use heap::LibraryHeap;
pub(crate) use logs::refresh as refresh_logs;

use super::runtime::Runtime;
use super::scope::KERNEL;
use crate::Plugin;

/// The host's name for this library.
#[derive(Clone, Copy)]
struct Token(*const c_void);

// SAFETY: it is only ever passed back to the host, which takes it on any thread.
unsafe impl Send for Token {}
// SAFETY: as above.
unsafe impl Sync for Token {}

/// The library's side of the handshake.
///
/// # Safety
/// Only the host may call it, once.
pub unsafe fn attach(
    host: &Host,
    out: &mut MaybeUninit<Handler>,
    error: Sink<'_>,
    plugin: fn() -> Plugin,
    threads: usize,
) -> bool {
    let token = Token(host.library);
    // Before anything that touches a thread-local.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Ok(table) = host.table() {
        hooks::install(table, token);
    }
    let attached = contain(|| -> Result<Handler, String> {
        let kernel = host.table()?;
        KERNEL.get_or_init(|| kernel);
        // SAFETY: it is this library's token.
        unsafe { host.table::<WakerTable>()?.install(token.0) };
        let plugin = plugin();
        let set_up = || {
            // A host without logs is a quiet host, but a working one.
            if let Ok(table) = host.table() {
                logs::install(table, token);
            }
            runtime::start(threads).map_err(|error| format!("its runtime did not start: {error}"))
        };
        // SAFETY: it runs none of the author's code, and makes no payload.
        unsafe { heap::inside_image(set_up) }?;
        Ok(plugin.into_handler(&Runtime::Library))
    });
    let attached = attached.unwrap_or_else(|panic| Err(panic.to_string()));
    error.report(attached).map(|handler| out.write(handler)).is_some()
}

/// Exports a plugin from a `cdylib`.
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($plugin:path, $manifest:expr, $threads:expr) => {
        const _: () = {
            use $crate::__private::abi;

            #[cfg(panic = "abort")]
            compile_error!("a panic would end the whole host: remove `panic = \"abort\"` from the profile");

            #[global_allocator]
            static HEAP: $crate::__private::library::LibraryHeap = $crate::__private::library::LibraryHeap;

            #[unsafe(no_mangle)]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__aalis"))]
            #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".aalis"))]
            static AALIS_MANIFEST: [u8; $manifest.len()] = *$manifest.first_chunk().unwrap();

            unsafe extern "C" fn attach(
                host: &abi::Host,
                out: &mut ::core::mem::MaybeUninit<abi::Handler>,
                error: abi::Sink<'_>,
            ) -> bool {
                // SAFETY: only the host has this function.
                unsafe { $crate::__private::library::attach(host, out, error, $plugin, $threads) }
            }

            #[unsafe(no_mangle)]
            static AALIS_EXPORT: abi::Export = abi::Export::new(abi::Attach(attach));
        };

        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        mod aalis_hooks {
            $crate::__hook!(
                __cxa_thread_atexit_impl pthread_key_create pthread_key_delete pthread_setspecific
                pthread_create sigaction signal socketpair
            );
        }
    };
}

/// Defines each C function as a hidden symbol that jumps to its hook. The library's own std then
/// binds to the hook, and nothing outside the library sees it.
#[doc(hidden)]
#[macro_export]
macro_rules! __hook {
    ($($name:ident)*) => {$(
        #[cfg(target_arch = "x86_64")]
        $crate::__hook!(@"jmp" $name);
        #[cfg(target_arch = "aarch64")]
        $crate::__hook!(@"b" $name);
    )*};
    (@$jump:literal $name:ident) => {
        ::core::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\""),
            // Weak, as std declares one of them; with LTO a mismatch draws a warning.
            concat!(".weak ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            ".p2align 2",
            concat!(stringify!($name), ": ", $jump, " {}"),
            ".popsection",
            sym $crate::__private::library::hooks::$name,
        );
    };
}
