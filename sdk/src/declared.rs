//! The one declaration of an event, a hook or a point.

use aalis_abi::{Kind, Name};

use crate::boundary::Shape;

/// A name, and the shape of what travels under it.
pub struct Declared<T> {
    pub(crate) name: Name<'static>,
    pub(crate) shape: Shape<T>,
}

impl<T: crate::Payload> Declared<T> {
    /// For the declaring macros.
    pub const fn new(kind: Kind, name: &'static str, shape: Shape<T>) -> Self {
        Self { name: Name::declared(kind, name, ""), shape }
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __shape {
    ($type:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Fallback as _;
        static CACHE: ::core::sync::atomic::AtomicU64 = ::core::sync::atomic::AtomicU64::new(0);
        $crate::__private::Shape::new($crate::__private::Probe::<$type>::DESCRIPTION, &CACHE)
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __declare {
    ($handle:ident $kind:ident $($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty = $text:expr);* $(;)?) => {$(
        $(#[$doc])*
        #[allow(non_upper_case_globals)]
        $visibility const $name: $crate::$handle<$type> = {
            use $crate::__private as __aalis;
            static DECLARED: __aalis::Declared<$type> =
                __aalis::Declared::new(__aalis::abi::Kind::$kind, $text, $crate::__shape!($type));
            $crate::$handle::new(&DECLARED)
        };
    )*};
}

/// Makes a handle `Copy` whatever its type parameter is.
macro_rules! copyable {
    ($handle:ident) => {
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $handle<T> {}
    };
}
pub(crate) use copyable;
