//! The handshake: the one symbol that a library exports, and how it gets the host's tables.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::{
    CheckingGlobals, check_layout_compatibility_with_globals,
};
use abi_stable::type_layout::{TLField, TLFieldOrFunction as Part, TLFunction, TypeLayout};

use crate::{ABI_VERSION, Handler, Sink, Text};

/// The name of the library's `static` [`Export`].
pub const EXPORT_SYMBOL: &str = "AALIS_EXPORT";

#[repr(C)]
pub struct Export {
    /// First in every version.
    pub abi: u32,
    /// The layout of [`Attach`].
    pub layout: Layout,
    pub attach: Attach,
}

/// Called once, before any other code of the plugin. Writes the plugin's handler, or shows an
/// error and returns `false`.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Attach(pub unsafe extern "C" fn(&Host, &mut MaybeUninit<Handler>, Sink<'_>) -> bool);

impl Export {
    pub const fn new(attach: Attach) -> Self {
        Self { abi: ABI_VERSION, layout: Layout::of::<Attach>(), attach }
    }

    /// Checks that the library means the same by the handshake, and then makes it.
    ///
    /// # Safety
    /// The library must stay mapped while the handler lives, and `host` must keep its promises.
    pub unsafe fn attach(&self, host: &Host) -> Result<Handler, String> {
        if self.abi != ABI_VERSION {
            return Err(format!(
                "it has ABI version {}, and this host has {ABI_VERSION}",
                self.abi
            ));
        }
        // SAFETY: the library is mapped.
        unsafe { Layout::of::<Attach>().check("the handshake", self.layout) }?;
        let mut handler = MaybeUninit::uninit();
        // SAFETY: the layouts agree, and a plugin that returns `true` has written its handler.
        unsafe {
            match Sink::capture(|error| (self.attach.0)(host, &mut handler, error)) {
                (true, _) => Ok(handler.assume_init()),
                (false, error) => Err(error),
            }
        }
    }
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Host {
    /// Names this library to the tables. Valid while it is mapped.
    pub library: *const c_void,
    /// Returns a table that lives for good, or null with an error.
    pub table: unsafe extern "C" fn(id: Text<'_>, Layout, error: Sink<'_>) -> *const c_void,
}

impl Host {
    /// Asks for a table. The error says whether the host lacks it or lays it out differently.
    pub fn table<T: Table>(&self) -> Result<&'static T, String> {
        // SAFETY: the host has checked the layout of any table that it returns.
        unsafe {
            let ask = |error: Sink<'_>| (self.table)(T::ID.into(), Layout::of::<T>(), error);
            let (table, error) = Sink::capture(ask);
            table.cast::<T>().as_ref().ok_or(error)
        }
    }
}

/// A group of host functions, frozen under its id.
pub trait Table: StableAbi + Sync + 'static {
    const ID: &str;
}

/// One side's description of a type.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Layout(*const c_void);

// SAFETY: it points to constant data.
unsafe impl Sync for Layout {}

impl Layout {
    pub const fn of<T: StableAbi>() -> Self {
        Self(std::ptr::from_ref(T::LAYOUT).cast())
    }

    /// Compares the host's layout of `what` with the plugin's.
    ///
    /// # Safety
    /// The library that `plugin` came from must be mapped.
    pub unsafe fn check(self, what: &str, plugin: Self) -> Result<(), String> {
        // SAFETY: both were made by `of`. Fresh globals keep no reference past this call.
        let [host, plugin] = [self, plugin].map(|side| unsafe { &*side.0.cast::<TypeLayout>() });
        let checked =
            check_layout_compatibility_with_globals(host, plugin, &CheckingGlobals::new());
        checked.map_err(|errors| {
            // The full report runs to hundreds of lines. Its innermost difference is enough.
            let innermost = errors.errors.iter().rev().max_by_key(|error| error.stack_trace.len());
            let parts = innermost.and_then(|error| error.stack_trace.last());
            let [host, plugin] = match parts.map(|parts| (parts.expected, parts.found)) {
                Some((Part::Field(host), Part::Field(plugin))) => [host, plugin].map(|f| outline(f.layout())),
                Some((Part::Function(host), Part::Function(plugin))) => [host, plugin].map(signature),
                _ => [host, plugin].map(outline),
            };
            format!("it lays out {what} differently: the host has `{host}`, and the plugin has `{plugin}`")
        })
    }
}

/// A type with its fields, its size and its crate, on one line.
fn outline(layout: &TypeLayout) -> String {
    let field = |field: TLField| format!("{}: {}", field.name(), type_name(field));
    let fields: Vec<_> = layout.get_fields().into_iter().flatten().map(field).collect();
    let (name, size, (package, version)) =
        (layout.full_type(), layout.size(), layout.package_and_version());
    format!("{name} {{ {} }} ({size} bytes, {package} {version})", fields.join(", "))
}

fn type_name(field: TLField) -> String {
    field.function_range().iter().next().map_or_else(|| field.full_type().to_string(), signature)
}

fn signature(function: TLFunction) -> String {
    let parameters =
        function.param_type_layouts.iter().map(|layout| layout().full_type().to_string());
    let result = function
        .return_type_layout()
        .map_or("()".into(), |layout| layout().full_type().to_string());
    format!("fn({}) -> {result}", parameters.collect::<Vec<_>>().join(", "))
}
